"""The layouts that a plan wants and leaves, told in terms of the user's own tensors.

An operation's two operands and its result are `which` 0, 1 and 2. After the rewrites, each has a
`role`.
"""

from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convlab._support import require_memory
from convlab.conv import Array, Shape, shapes
from convlab.conv.geometry import Line
from convlab.planner import FIELD, INPUT, WEIGHTS, Effort, Plan
from convlab.planner.rewriting import rewrites
from convlab.planner.rewriting.problem import Problem
from convlab.planner.rewriting.rewrites import pick, unmerge
from convlab.planner.target import tile_number
from convlab.simulator.layouts.layout import Layout, linear_tiles
from convlab.simulator.layouts.regions import Regions, overlap, places
from convlab.simulator.layouts.tiling import OUTPUT, Tiling, shape_of

# A gradient is the forward pass of tensors with their first three axes in another order. For each
# tensor, this is the way back.
OWN_ORDER = {
    "forward": [(0, 1, 2), (0, 1, 2), (0, 1, 2)],
    "input_gradient": [(0, 1, 2), (0, 2, 1), (0, 1, 2)],
    "weight_gradient": [(2, 1, 0), (2, 0, 1), (1, 2, 0)],
}


class Spread(NamedTuple):
    """A tensor's place on the chip, as a compiled network keeps it."""

    regions: Regions
    grouping: tuple[int, ...] | None = None  # None stands for whichever a plan wants
    element_bytes: int = 0


class Repeats(NamedTuple):
    """A rewrite that repeats elements is undone into two more axes, of rows and of columns.

    Where a row meets a column is the element of `line` at the sum of their positions, or a zero.
    """

    axis: int | None  # the tensor's own axis that holds `line`, if it still has one
    line: Line
    rows: range
    columns: range

    def copies(self, rows: Array, columns: Array, held: Any) -> Array:
        """In each box of rows and columns, the copies of the elements in the interval `held`."""
        outer, inner = self.rows, self.columns
        if len(outer) > len(inner):  # either may be very long, so go through the other
            outer, inner, rows, columns = inner, outer, columns, rows
        every, positions = np.arange(self.line.size), np.arange(inner.start, inner.stop, inner.step)
        found = np.zeros(rows.shape[1])
        for row, position in enumerate(outer):
            indices = pick(every, 0, self.line, position + positions, -1)
            real = np.flatnonzero(indices >= 0)
            start, stop = overlap(places(real, columns), places(indices[real], held))
            found += (stop - start) * ((rows[0] <= row) & (row < rows[1]))
        return found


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
    regions, _ = undone(plan, which)
    for axis, live in live_indices(plan, which).items():  # an idle element joins a neighbour
        every = np.arange(shape[axis])
        if not np.array_equal(live, every):
            nearest = places(live, [every, every + 1])[0].clip(max=len(live) - 1)
            regions = regions.take(axis, nearest)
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
    output = np.zeros(shape_of(problem, OUTPUT), bool)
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
        is_idle: Any = np.ones(tiles.shape, bool)
        is_idle[..., *np.ix_(*live_indices(plan, which).values())] = False
        tiles[is_idle] = linear_tiles((count,), plan.tiles_used)
    return tiles


@lru_cache(maxsize=64)
def undone(plan: Plan, which: int) -> tuple[Regions, list[Repeats]]:
    """Who stores a rewritten tensor, told along its own axes, with the groups apart."""
    role, repeats = (*plan.scheme.roles, OUTPUT)[which], list[Repeats]()
    regions: Any = Tiling(plan).holders(role)
    for rewrite, before in reversed(list(zip(plan.rewrites, plan.rewritten.problems[1:]))):
        if isinstance(rewrite, rewrites.SwapOperands):
            regions, role = regions.swapaxes(0, 2 if role == OUTPUT else 1), which
        elif isinstance(rewrite, rewrites.CombineGroups):
            regions = _uncombined(regions, rewrite.factor, shape_of(before, role), role)
        elif isinstance(rewrite, rewrites.FlattenDims) and role != WEIGHTS:
            regions = rewrite.output(before, regions, None)
        elif isinstance(rewrite, rewrites.EXPANSIONS) and any(rewrite.efforts(before)):
            for dim in sorted(rewrite.dims, reverse=True):
                regions = _unexpanded(regions, rewrite, before, FIELD + dim, role, repeats)
    order = [*OWN_ORDER[plan.operation][which], *range(FIELD, regions.ndim)]
    return regions.transpose(order), repeats


def live_indices(plan: Plan, which: int) -> dict[int, Array]:
    """Along each axis of the field, counted from the end, the indices that some product uses."""
    live, dilated = {}, plan.rewritten.problems[len(plan.request.automatic_rewrites) + 1].axes
    for axis, lines in enumerate(plan.rewritten.problems[0].axes, start=-plan.params.rank):
        live[axis] = np.arange(lines[which].indices.start, lines[which].indices.stop)
        if dilated[axis][which].size < len(live[axis]):  # an output with zeros between its values
            live[axis] = live[axis][np.subtract(lines.input.positions, lines.output.positions[0])]
        if (plan.operation, which) == ("input_gradient", 1):  # which meets the taps in reverse
            live[axis] = live[axis][::-1]
    return live


def _uncombined(regions: Regions, factor: int, shape: Shape, role: int) -> Regions:
    if role != WEIGHTS:
        return regions.reshape(shape[0], -1, *shape[2:]).take(1, np.arange(shape[1]))
    blocks = regions.reshape(-1, factor, shape[1], factor, *shape[2:])
    diagonal = blocks.along(1, factor, overlap(blocks.edges[1], blocks.edges[3])).without(3)
    return diagonal.reshape(-1, *shape[1:]).take(0, np.arange(shape[0]))


def _unexpanded(
    regions: Any, rewrite: Any, before: Problem, axis: int, role: int, repeats: list[Repeats]
) -> Any:
    """Take out of the channels what expandDims or outChanFlattenDims put there."""
    (inputs, taps, outputs), last = before.axes[axis - FIELD], regions.ndim
    is_im2col = isinstance(rewrite, rewrites.ExpandDims)
    line, rows = (inputs, taps) if is_im2col else (taps, inputs)
    if role == OUTPUT and is_im2col:
        return regions
    if role != (INPUT if is_im2col else WEIGHTS):  # this tensor is only reshaped
        repeats[:] = [each._replace(axis=None) if each.axis == axis else each for each in repeats]
        size = (outputs if role == OUTPUT else rows).size
        regions = unmerge(regions, 2, size, to=-1)
        return regions.swapaxes(axis, last).without(last)
    columns = outputs if is_im2col else outputs.mirrored()
    repeats.append(Repeats(axis, line, rows.positions, columns.positions))
    regions = unmerge(regions, 2, rows.size, to=-1)
    if is_im2col:
        return regions.reshape(*regions.shape, 1).swapaxes(axis, last + 1)
    return unmerge(regions, 1, outputs.size, to=-1)
