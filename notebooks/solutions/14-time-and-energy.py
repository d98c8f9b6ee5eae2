"""Solutions to chapter 14."""

from itertools import product
from math import ceil, inf


# 14.1
def least_cycles(macs: int, moved: int, peak: float, bandwidth: float) -> float:
    return max(macs / peak, moved / bandwidth)


# 14.2  Solve batch * ins * outs >= ridge * 2 * (ins * outs + batch * (ins + outs)) for the batch.
def batch_for_ridge(ins: int, outs: int, ridge: float) -> float:
    spare_macs = ins * outs - ridge * 2 * (ins + outs)  # of one item, after its own bytes
    return ceil(ridge * 2 * ins * outs / spare_macs) if spare_macs > 0 else inf


# 14.3  This is a knapsack problem, on which greedy choices can fail. It is small, so try all.
def choose_plans(menus: list[list[tuple[int, int]]], deadline: int) -> list[int]:
    def total(chosen: tuple[int, ...], which: int) -> int:
        return sum(menu[place][which] for menu, place in zip(menus, chosen))

    every = product(*(range(len(menu)) for menu in menus))
    in_time = [chosen for chosen in every if total(chosen, 0) <= deadline]
    return list(min(in_time, key=lambda chosen: total(chosen, 1)))
