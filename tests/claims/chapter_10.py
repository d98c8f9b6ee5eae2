import numpy as np

import convlab as cl

SETTINGS = [
    {"field": (7, 5), "batch": 3, "copies": 1, "tiles": 9},
    {"field": (1, 1), "copies": 9, "tiles": 1472},
]


def always_combined_layers_keep_their_answers(outputs, pairs, tiny):
    for y, (x, w) in zip(outputs, pairs, strict=True):
        assert np.array_equal(y, cl.reference.forward(tiny, x, w))


def always_serial_plans_add_up_and_parallel_ones_wait(serial, parallel):
    assert serial.cycles == sum(plan.cycles for plan in serial.plans)
    assert parallel.cycles >= max(plan.cycles for plan in parallel.plans)
    assert all(first % 2 == 0 for first in parallel.first_tiles)


def always_a_dead_tile_spoils_one_convolution(run):
    assert [cl.compare(each).ok for each in run.runs] == [True, False, True, True]


def claim_16_times_the_tiles_are_about_twice_as_fast(scaling):
    assert round(scaling[0].cycles / scaling[-1].cycles) == 2


def claim_four_combined_cost_less_than_two(together, small):
    assert together.groups == 4 and together.macs == 4 * small.macs
    assert cl.plan(together).cycles < 2 * cl.plan(small).cycles


def claim_parallel_wins_on_a_whole_chip(block, serial, parallel):
    assert not cl.multi.can_combine(block)
    assert parallel.cycles < 0.8 * serial.cycles


def claim_serial_wins_with_fewer_tiles_or_a_larger_batch(block):
    few, batched = cl.Target.named("mk2", tiles=64), [layer.replace(batch=8) for layer in block]
    for case in [(block, few), (batched,)]:
        assert cl.multi.plan(*case, plan_type="serial").cycles < cl.multi.plan(*case).cycles


def claim_shares_by_work_beat_the_planner_and_can_be_beaten(block, mine, shares):
    trial = cl.views.share_tiles(block, mine.value.target)

    def cycles(more):
        trial.set(**{f"conv_{number}": shares[number] + more for number in (0, 2, 3)})
        return trial.value.cycles

    assert cycles(0) < min(0.8 * mine.value.cycles, trial.planned.cycles)
    assert min(cycles(2), cycles(4), cycles(6)) < cycles(0)


def claim_any_shares_give_the_right_answers(mine, operands):
    assert all(cl.compare(each).is_exact for each in cl.multi.simulate(mine.value, operands).runs)
