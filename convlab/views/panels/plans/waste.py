"""Padding waste: the weights that a method loads for one pass, and how much of its work is real."""

from math import prod

import numpy as np

from convlab._support.wording import counted
from convlab.conv.operations import Array, shapes
from convlab.planner.plan import Plan
from convlab.planner.rewriting.rewritten import WEIGHTS
from convlab.views.scene import Column, Grid, Row, Swatch, Text, small

MOST_WEIGHTS = 5_000_000  # followed through the rewrites, to see which places stay empty
MOST_COLUMNS = 32
CELL = 10
PALE = 0.45
LEGEND: dict[str, str | Swatch] = {
    "weight": Swatch("kernel", 0.8),
    "zero, multiplied all the same": Swatch("rule", PALE),
}


def passes(plan: Plan) -> int:
    """How many sets of weights a tile would load if it did the whole layer by itself."""
    return int(plan.scheme.passes(plan.scheme.whole))


def positions(plan: Plan) -> int:
    """How many output positions would then stream past each."""
    whole = plan.scheme.whole
    return int(whole.batch) * prod(map(int, plan.scheme.positions(whole)))


def real_share(plan: Plan) -> float:
    """The layer's own multiply-accumulates, over all that the method performs."""
    places = prod(plan.grouping) * prod(plan.scheme.taps_per_pass)
    return plan.params.macs / (passes(plan) * positions(plan) * places)


def end_passes(plan: Plan) -> dict[str, Array]:
    """Which places hold a weight in the first pass, and in the last if that is different.

    Rows are groups and then output channels. Columns are taps and then input channels.
    A layer that is too large to follow gives nothing.
    """
    which = plan.scheme.roles.index(WEIGHTS)
    shape = shapes(plan.params, plan.operation)[which]
    if max(prod(shape), plan.rewritten.problem.weight_elements) > MOST_WEIGHTS:
        return {}
    _, is_real = plan.rewritten.carry(which, np.ones(shape, bool), False)
    groups, ins, outs = plan.grouping
    sizes = (groups, outs, ins, *plan.scheme.taps_per_pass)

    def one_pass(starts: list[int]) -> Array:
        block = is_real[tuple(slice(start, start + size) for start, size in zip(starts, sizes))]
        block = np.pad(block, [(0, size - had) for size, had in zip(sizes, block.shape)])
        return np.moveaxis(block, 2, -1).reshape(groups * outs, -1)

    first = one_pass([0] * len(sizes))
    last = one_pass([(count - 1) // size * size for count, size in zip(is_real.shape, sizes)])
    return {"first": first} if np.array_equal(first, last) else {"first": first, "last": last}


def pass_card(name: str, plan: Plan, width: float) -> Column:
    """The counts of the whole layer, above grids called "`name` first" and "`name` last"."""
    share, ends = real_share(plan), end_passes(plan)
    counts = f"{passes(plan):,} pass{'' if passes(plan) == 1 else 'es'}"
    counts += f"\nof {counted(positions(plan), 'position')}"
    abreast = len(ends) == 2 and width >= 200
    room = (width - 10) / 2 if abreast else width
    grids = [_drawn(name, plan, *end, room) for end in ends.items()]
    return Column(
        Text(f"{share:.{0 if share >= 0.1 else 1}%} real products", 15, width=width),
        small(counts, width),
        (Row if abreast else Column)(*grids, gap=10)
        if ends
        else small("Too many weights to draw.", width),
        gap=4,
    )


def _drawn(name: str, plan: Plan, end: str, is_real: Array, width: float) -> Column:
    shown = is_real[:, :MOST_COLUMNS]
    grid = Grid(
        f"{name} {end}",
        shown.shape,
        np.where(shown, "kernel", "rule"),
        strength=np.where(shown, 0.8, PALE),
        notes=f"{plan.method} takes {_holding(plan)} in a pass. In the {end}, {is_real.sum():,} "
        f"of {is_real.size:,} places hold a weight.",
        cell=min(CELL, width / shown.shape[1]),
    )
    cut = "" if shown.size == is_real.size else f", first {MOST_COLUMNS} of {is_real.shape[1]:,}"
    return Column(grid, Text(f"{end} pass{cut}", 12, "muted", width=width), gap=2)


def _holding(plan: Plan) -> str:
    groups, ins, outs = plan.grouping
    counts = {
        "group": groups,
        "output channel": outs,
        "tap": prod(plan.scheme.taps_per_pass),
        "input channel": ins,
    }
    return (
        " × ".join(counted(count, noun) for noun, count in counts.items() if count > 1)
        or "one weight"
    )
