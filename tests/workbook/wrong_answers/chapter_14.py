from math import ceil, floor


def batch(rounding=ceil, size=2):
    def batch_for_ridge(ins, outs, ridge):
        return rounding(ridge * size * ins * outs / (ins * outs - ridge * size * (ins + outs)))

    return batch_for_ridge


def each_by_itself(key):
    return lambda menus, deadline: [menu.index(min(menu, key=key)) for menu in menus]


def first_come_first_served(menus, deadline):
    chosen = []
    for number, menu in enumerate(menus):
        left = deadline - sum(min(later)[0] for later in menus[number + 1 :])
        plan = min((plan for plan in menu if plan[0] <= left), key=lambda plan: plan[1])
        chosen.append(menu.index(plan))
        deadline -= plan[0]
    return chosen


WRONG = [
    ("14.1", lambda macs, moved, peak, rate: macs / peak + moved / rate, "overlap"),
    ("14.1", lambda macs, moved, peak, rate: min(macs / peak, moved / rate), "slower"),
    ("14.1", lambda macs, moved, peak, rate: macs / peak, "bytes take time"),
    ("14.1", lambda macs, moved, peak, rate: min(peak, rate * macs / moved), "That is the roof"),
    ("14.1", lambda macs, moved, peak, rate: max(macs // peak, moved // rate), "Do not round"),
    ("14.2", lambda ins, outs, ridge: 2 * ridge, "grow with the batch"),
    ("14.2", batch(size=1), "two bytes"),
    ("14.2", batch(floor), "Round up"),
    ("14.2", batch(lambda exact: int(exact) + 1), "exactly on the ridge"),
    ("14.2", batch(), "ceiling"),
    ("14.3", each_by_itself(lambda plan: plan[0]), "fastest"),
    ("14.3", each_by_itself(lambda plan: plan[1]), "all layers together"),
    ("14.3", first_come_first_served, "would do"),
    ("14.3", lambda menus, deadline: [min(menu) for menu in menus], "one position"),
]
