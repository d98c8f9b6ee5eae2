"""The layouts that a plan wants and leaves, told in terms of the user's own tensors."""

from functools import lru_cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from convlab._support import require_memory
from convlab.conv import Array, shapes
from convlab.planner import Effort, Plan
from convlab.planner.target import tile_number
from convlab.simulator.layouts import ownership
from convlab.simulator.layouts.layout import Layout, linear_tiles
from convlab.simulator.layouts.regions import Regions, places
from convlab.simulator.layouts.tiling import OUTPUT, Tiling


class Spread(NamedTuple):
    """A tensor's place on the chip, as a compiled network keeps it."""

    regions: Regions
    grouping: tuple[int, ...] | None = None  # None stands for whichever a plan wants
    element_bytes: int = 0


class Footprint(NamedTuple):
    """Masks of the elements that one tile reads, and of those that it adds to."""

    first: Array
    second: Array
    result: Array


def operand_layouts(plan: Plan) -> tuple[Layout, Layout]:
    """How the plan would have its two operands stored. They take no memory until looked at."""
    return _layout(plan, 0), _layout(plan, 1)


def result_layout(plan: Plan) -> Layout:
    """Where the plan leaves its result."""
    return _layout(plan, OUTPUT)


@lru_cache(maxsize=512)
def wanted(plan: Plan, which: int) -> Spread:
    """Where the plan would have an operand, or where it leaves its result."""
    shape, grouping = shapes(plan.params, plan.operation)[which], _grouping(plan, which)
    if grouping is None:
        return Spread(Regions.linear(shape, plan.tiles_holding))
    regions, _ = ownership.undone(plan, which)
    for axis, live in ownership.live(plan, which).items():  # an idle element joins a neighbour
        every = np.arange(shape[axis])
        regions = regions.take(axis, places(live, [every, every + 1])[0].clip(max=len(live) - 1))
    return Spread(regions.reshape(shape), grouping)


def is_as_wanted(plan: Plan, which: int, given: Layout | Spread) -> bool:
    if given.grouping not in (None, _grouping(plan, which)):
        return False
    if isinstance(given, Layout):
        return np.array_equal(given.tiles, _layout(plan, which).tiles)
    regions, tiles = wanted(plan, which).regions, plan.target.tiles
    if not np.array_equal(regions.counts(tiles), given.regions.counts(tiles)):
        return False
    return given.regions is regions or (given.regions & regions).sizes.sum() == prod(regions.shape)


def footprint(plan: Plan, tile: int) -> Footprint:
    """What a tile is given of each operand, halo included, and which results it works on."""
    check_tile(plan, tile)
    require_memory("a tile's footprint", sum(plan.request.elements))
    first, second, result = (np.zeros(shape, bool) for shape in shapes(plan.params, plan.operation))
    if tile >= plan.tiles_used:
        return Footprint(first, second, result)
    tiling, problem = Tiling(plan), plan.rewritten.problem
    needed = max(first.size, second.size) + 2 * (problem.input_elements + problem.weight_elements)
    require_memory("following every element through the rewrites", 8 * needed)
    for which, mask in enumerate((first, second)):
        role, sources = tiling.carry(which, np.arange(mask.size).reshape(mask.shape), -1)
        for step in range(plan.partition.steps):
            read = sources[tiling.block(role, step, tile)]
            mask.flat[read[read >= 0]] = True
    output = np.zeros(ownership.shape_of(problem, OUTPUT), bool)
    for step in range(plan.partition.steps):
        output[tiling.block(OUTPUT, step, tile)] = True
    return Footprint(first, second, plan.rewritten.carry_back(output, False))


def check_tile(plan: Plan, tile: object) -> int:
    return tile_number("a tile's number", tile, plan.target)


def _grouping(plan: Plan, which: int) -> tuple[int, ...] | None:
    """None if no layout can spare this tensor its rearrangement, so it is just spread evenly."""
    role, (groups, ins, outs) = (*plan.scheme.roles, OUTPUT)[which], plan.grouping
    if plan.is_empty or plan.scheme.efforts[role] == Effort.MOVE:
        return None
    return [(groups, ins), (groups, outs, ins), (groups, outs)][role]


def _layout(plan: Plan, which: int) -> Layout:
    shape, grouping = shapes(plan.params, plan.operation)[which], _grouping(plan, which)
    if grouping is None:
        return Layout.linear(shape, plan.tiles_holding)
    return Layout.lazy(shape, partial(_homes, plan, which), grouping)


def _homes(plan: Plan, which: int) -> Array:
    """Elements that take part in nothing are dealt out evenly, as a plan's memory counts them."""
    tiles = wanted(plan, which).regions.to_array()
    if count := plan.request.idle[which]:
        is_idle = np.ones(tiles.shape, bool)
        is_idle[..., *np.ix_(*ownership.live(plan, which).values())] = False
        tiles[is_idle] = linear_tiles((count,), plan.tiles_used)
    return tiles
