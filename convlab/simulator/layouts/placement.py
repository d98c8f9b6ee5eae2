"""The layouts that a plan wants and leaves, told in terms of the user's own tensors."""

from math import prod
from typing import NamedTuple

import numpy as np

from convlab._support import require_memory
from convlab.conv import Array, Shape, shapes
from convlab.planner import Effort, Plan
from convlab.planner.target import tile_number
from convlab.simulator.layouts import ownership
from convlab.simulator.layouts.layout import Layout, linear_tiles
from convlab.simulator.layouts.tiling import Extent, Tiling

RESULT = 2  # after the two operands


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
    return _layout(plan, RESULT)


def if_foreign(plan: Plan, which: int, given: Layout) -> Layout | None:
    """An operand's layout, or None if that is as `operand_layouts` has it."""
    check_tile(plan, given.tiles.max(initial=0))
    wanted = _layout(plan, which)
    is_grouped_so = given.grouping in (None, wanted.grouping)
    return None if is_grouped_so and np.array_equal(given.tiles, wanted.tiles) else given


def footprint(plan: Plan, tile: int) -> Footprint:
    """What a tile is given of each operand, halo included, and which results it works on."""
    check_tile(plan, tile)
    first, second, result = shapes(plan.params, plan.operation)
    require_memory("a tile's footprint", prod(first) + prod(second) + prod(result))
    masks = [np.zeros(shape, bool) for shape in (first, second, result)]
    if tile >= plan.tiles_used:
        return Footprint(*masks)
    tiling, steps = Tiling(plan), range(plan.partition.steps)
    for which in (0, 1):
        role, sources = _sources(tiling, which)
        for step in steps:
            read = sources[_block(tiling.box(role, step), tile)]
            masks[which].flat[read[read >= 0]] = True
    batch, groups, _, channels, _ = plan.rewritten.problem
    output = np.zeros((batch, groups, channels, *plan.scheme.whole.outputs), bool)
    for step in steps:
        output[_block(tiling.output_box(step), tile)] = True
    return Footprint(masks[0], masks[1], plan.rewritten.carry_back(output, False))


def check_tile(plan: Plan, tile: object) -> int:
    return tile_number("a tile's number", tile, plan.target)


def _layout(plan: Plan, which: int) -> Layout:
    shape, role = shapes(plan.params, plan.operation)[which], (*plan.scheme.roles, RESULT)[which]
    if plan.is_empty or plan.scheme.efforts[role] == Effort.MOVE:
        # No layout can spare this tensor its rearrangement, so it is just spread evenly.
        return Layout.linear(shape, plan.tiles_holding)
    groups, ins, outs = plan.grouping
    grouping = [(groups, ins), (groups, outs, ins), (groups, outs)][role]
    return Layout.lazy(shape, lambda: _spread_the_rest(_homes(plan, which, shape), plan), grouping)


def _homes(plan: Plan, which: int, shape: Shape) -> Array:
    """The tile that uses or makes each element, or -1 if none does."""
    tiling = Tiling(plan)
    if which == RESULT:
        return plan.rewritten.carry_back(ownership.output_owners(tiling), -1)
    role, sources = _sources(tiling, which)
    owners = ownership.operand_owners(tiling, role)[..., None, None]
    tiles = np.full(prod(shape) + 1, -1, owners.dtype)  # padding writes to the extra last place
    tiles[sources] = owners
    return tiles[:-1].reshape(shape)


def _sources(tiling: Tiling, which: int) -> tuple[int, Array]:
    """For each element of a rewritten operand, its flat index in the user's; -1 for padding."""
    plan = tiling.plan
    shape, problem = shapes(plan.params, plan.operation)[which], plan.rewritten.problem
    needed = prod(shape) + 2 * (problem.input_elements + problem.weight_elements)
    require_memory("following every element through the rewrites", 8 * needed)
    role, sources = plan.rewritten.carry(which, np.arange(prod(shape)).reshape(shape), -1)
    return role, tiling.in_grains(role, sources, -1)


def _spread_the_rest(tiles: Array, plan: Plan) -> Array:
    """Elements that take part in nothing still have to live somewhere."""
    if tiles.min() >= 0:
        return tiles
    tiles, idle = tiles.copy(), tiles < 0
    tiles[idle] = linear_tiles((int(idle.sum()),), plan.tiles_used)
    return tiles


def _block(box: list[Extent], tile: int) -> tuple[slice, ...]:
    return tuple(slice(extent.start[tile], extent.stop[tile]) for extent in box)
