"""The regions in which a plan wants its operands and leaves its result, and its trace from them.

`simulator.layouts` answers the same questions element by element, and the tests compare the two.
A layer's input, weights and output are `which` 0, 1 and 2. After the rewrites, each has a `role`.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convlab.conv import Array, Shape, shapes
from convlab.networks.compiling.regions import Regions, overlap, places
from convlab.planner import FIELD, INPUT, WEIGHTS, Effort, Plan
from convlab.planner.rewriting import rewrites
from convlab.planner.rewriting.problem import Problem
from convlab.planner.rewriting.rewrites import pick, unmerge
from convlab.planner.schedule.reduction import Stage
from convlab.simulator import Tiling, Trace
from convlab.simulator.fast.program import Program
from convlab.simulator.fast.traffic import Delivery, Traffic

OUTPUT = 2
# A rewrite that repeats elements is undone into two more axes. For each pair of indices along them,
# a table has the index along one of the layer's own axes, or -1 for a zero.
Tables = list[tuple[int | None, Array]]


class Spread(NamedTuple):
    """A tensor's place on the chip."""

    regions: Regions
    grouping: tuple[int, ...] | None = None  # None stands for whichever a plan wants
    element_bytes: int = 0


@lru_cache(maxsize=512)
def wanted(plan: Plan, which: int) -> Spread:
    """Where the plan would have an operand, or where it leaves its result."""
    shape, role = shapes(plan.params, "forward")[which], (*plan.scheme.roles, OUTPUT)[which]
    if plan.is_empty or plan.scheme.efforts[role] == Effort.MOVE:
        return Spread(Regions.linear(shape, plan.tiles_holding))
    regions, _ = _undone(plan, which)
    for axis, live in _live(plan, which).items():  # an idle element lies with a live neighbour
        every = np.arange(shape[axis])
        regions = regions.take(axis, places(live, [every, every + 1])[0].clip(max=len(live) - 1))
    groups, ins, outs = plan.grouping
    groupings = (groups, ins), (groups, outs, ins), (groups, outs)
    return Spread(regions.reshape(shape), groupings[role])


def is_as_wanted(plan: Plan, which: int, given: Spread) -> bool:
    regions, grouping, _ = wanted(plan, which)
    mine, theirs = (each.counts(plan.target.tiles) for each in (regions, given.regions))
    if given.grouping not in (None, grouping) or not np.array_equal(mine, theirs):
        return False
    return given.regions is regions or (given.regions & regions).sizes.sum() == prod(regions.shape)


@lru_cache(maxsize=256)  # networks repeat their layers
def trace_of(plan: Plan, *given: Spread) -> Trace:
    """What `simulate` would count, with the two operands where they are."""
    if plan.is_empty:
        return Trace((), np.zeros(plan.target.tiles, int))
    foreign: Any = [None if is_as_wanted(plan, *each) else each[1] for each in enumerate(given)]
    return FromRegions(Tiling(plan)).trace(foreign)


class FromRegions(Program):
    """The simulator's program, with every count of elements taken from regions."""

    def _stored(self, role: int) -> Array:
        start, stop = _dealt(self.tiling, role)[1].reshape(2, -1, self.tiles)
        return (stop - start).sum(axis=0)

    def _real(self, which: int) -> Array:
        return _undone(self.plan, which)[0].counts(self.tiles)

    def _moved_in(self, which: int, given: Any) -> tuple[Array, Traffic]:
        regions = (given or wanted(self.plan, which)).regions
        return regions.counts(self.target.tiles), _moved(self.plan, which, regions)

    def _moved_out(self) -> Traffic:
        return Traffic(*_moved(self.plan, OUTPUT, wanted(self.plan, OUTPUT).regions)[::-1])

    def _delivery(self, role: int, step: int) -> Delivery:
        is_full = all(
            np.all(a.size == b.size) for a, b in zip(*map(self.tiling.channels, (0, step)))
        )
        return _delivered(self.tiling, role, 0 if is_full else step)


@lru_cache(maxsize=4)  # all serial steps but the last few are alike
def _delivered(tiling: Tiling, role: int, step: int) -> Delivery:
    blocks, run = _dealt(tiling, role, [step])
    splits, tiles = tiling.plan.partition, tiling.grid.size
    count, shape = run[1] - run[0], tuple(blocks[:, 1].max(axis=1))
    if role == WEIGHTS:  # all the tiles that share a block read the whole of it
        return Delivery(count, count, count * (splits.positions > 1))
    stored = Regions.runs(shape, blocks, run, tiles)
    local = stored & Regions(shape, np.array(tiling.box(role, step)), tiling.grid.ravel())
    readers = {}  # for each input along an axis, how many chunks of output and kernel read it
    for dim, cuts in enumerate(zip(tiling.field, tiling.kernel)):
        edges = tiling.input_extent(dim, *np.indices([cut.parts for cut in cuts]))
        begun, ended = (np.bincount(x.ravel(), None, shape[FIELD + dim] + 1) for x in edges)
        readers[FIELD + dim] = np.cumsum(begun - ended)
    read = stored.counts(tiles, {axis: each > 0 for axis, each in readers.items()})
    private = local.counts(tiles, {axis: each == 1 for axis, each in readers.items()})
    sent = read - private * (splits.out_channels == 1)
    return Delivery(count, local.counts(tiles), sent)


def _dealt(tiling: Tiling, role: int, steps: Sequence[int] = ()) -> tuple[Array, Array]:
    """Each tile's block of a rewritten tensor in each serial step, and the run that it stores."""
    splits = tiling.plan.partition
    steps = steps or range((splits.in_serial, splits.steps, splits.out_serial)[role])
    box = [tiling.output_box(at) if role == OUTPUT else tiling.box(role, at) for at in steps]
    blocks: Array = np.stack(box, axis=2)
    if role == INPUT:  # which is stored without halos
        for dim, axis in enumerate(tiling.field_axes):
            blocks[FIELD + dim] = tiling.home_edges(dim)[tiling.coordinates[axis] + [[[0]], [[1]]]]
    # The tiles that share a block differ only along these axes of the grid.
    axes = [[*tiling.kernel_axes, -1], [1, *tiling.field_axes], [*tiling.kernel_axes, -2]][role]
    counts, size = [tiling.grid.shape[axis] for axis in axes], np.diff(blocks, axis=1).prod(axis=0)
    turns = np.ravel_multi_index([tiling.coordinates[at] for at in axes], counts) + [[[0]], [[1]]]
    run = -(-turns * size // prod(counts))
    if role == OUTPUT:
        run = np.minimum(turns * Stage(1, 1).piece(size, prod(counts)).astype(int), size)
    return blocks.reshape(len(blocks), 2, -1), run.reshape(2, -1)


@lru_cache(maxsize=64)
def _undone(plan: Plan, which: int) -> tuple[Any, Tables]:
    """Who stores a rewritten tensor, told along the layer's own axes, with the groups apart."""
    role, tiling, tables = (*plan.scheme.roles, OUTPUT)[which], Tiling(plan), Tables()
    (groups, ins, _), problem = plan.grouping, plan.scheme.form.problem
    shape, grain = _shape(problem, role), [(1, groups, ins), (groups, 1, ins), (1, 1, 1)][role]
    parts = Regions.runs(shape, *_dealt(tiling, role), plan.tiles_used)
    parts.edges[:FIELD] *= np.reshape(grain, (-1, 1, 1))
    unpadded = parts.edges.clip(max=np.reshape(shape, (-1, 1, 1)))
    regions: Any = Regions.of(shape, unpadded, parts.tiles)
    for axis, lines in enumerate(problem.axes, start=FIELD):
        if role != OUTPUT and lines[role].step < 0:
            regions = regions.take(axis, np.arange(shape[axis])[::-1])
    for rewrite, before in reversed(list(zip(plan.rewrites, plan.rewritten.problems[1:]))):
        if isinstance(rewrite, rewrites.SwapOperands):
            regions, role = regions.swapaxes(0, 2 if role == OUTPUT else 1), which
        elif isinstance(rewrite, rewrites.CombineGroups):
            regions = _uncombined(regions, rewrite.factor, _shape(before, role), role)
        elif isinstance(rewrite, rewrites.FlattenDims) and role != WEIGHTS:
            regions = rewrite.output(before, regions, None)
        elif isinstance(rewrite, rewrites.EXPANSIONS) and any(rewrite.efforts(before)):
            for dim in sorted(rewrite.dims, reverse=True):
                regions = _unexpanded(regions, rewrite, before, FIELD + dim, role, tables)
    return regions, tables


def _shape(problem: Problem, role: int) -> Shape:
    batch, groups, ins, outs, axes = problem
    leading = [(batch, groups, ins), (groups, outs, ins), (batch, groups, outs)][role]
    return (*leading, *(lines[role].size for lines in axes))


def _uncombined(regions: Regions, factor: int, shape: Shape, role: int) -> Regions:
    if role != WEIGHTS:
        return regions.reshape(shape[0], -1, *shape[2:]).take(1, np.arange(shape[1]))
    blocks = regions.reshape(-1, factor, shape[1], factor, *shape[2:])
    diagonal = blocks.along(1, factor, overlap(blocks.edges[1], blocks.edges[3])).without(3)
    return diagonal.reshape(-1, *shape[1:]).take(0, np.arange(shape[0]))


def _unexpanded(
    regions: Any, rewrite: Any, before: Problem, axis: int, role: int, tables: Tables
) -> Any:
    """Take out of the channels what expandDims or outChanFlattenDims put there."""
    (inputs, taps, outputs), last = before.axes[axis - FIELD], regions.ndim
    is_im2col = isinstance(rewrite, rewrites.ExpandDims)
    line, rows = (inputs, taps) if is_im2col else (taps, inputs)
    if role == OUTPUT and is_im2col:
        return regions
    if role != (INPUT if is_im2col else WEIGHTS):  # this tensor is only reshaped
        tables[:] = [(None if at == axis else at, table) for at, table in tables]
        size = (outputs if role == OUTPUT else rows).size
        regions = unmerge(regions, 2, size, to=-1)
        return regions.swapaxes(axis, last).without(last)
    positions = (np.add if is_im2col else np.subtract).outer(rows.positions, outputs.positions)
    tables.append((axis, pick(np.arange(line.size), 0, line, positions, -1)))
    regions = unmerge(regions, 2, rows.size, to=-1)
    if is_im2col:
        return regions.reshape(*regions.shape, 1).swapaxes(axis, last + 1)
    return unmerge(regions, 1, outputs.size, to=-1)


def _live(plan: Plan, which: int) -> dict[int, Array]:
    """Along each axis of the field, counted from the end, the indices that some product uses."""
    live, dilated = {}, plan.rewritten.problems[len(plan.request.automatic_rewrites) + 1].axes
    for axis, lines in enumerate(plan.rewritten.problems[0].axes, start=-plan.params.rank):
        live[axis] = np.asarray(lines[which].indices)
        if dilated[axis][which].size < len(live[axis]):  # an output with zeros between its values
            live[axis] = live[axis][np.subtract(lines.input.positions, lines.output.positions[0])]
    return live


def _moved(plan: Plan, which: int, outside: Regions) -> Traffic:
    """From `outside` to the plan's tiles. Each copy that a rewrite makes is sent by itself."""
    (inside, tables), tiles = _undone(plan, which), plan.target.tiles
    for axis, live in _live(plan, which).items():
        outside = outside.take(axis, live)
    extra = (1,) * (len(plan.scheme.spans) - plan.params.rank)
    outside = outside.reshape(*inside.shape[:FIELD], *extra, *outside.shape[2 + (which == 1) :])

    plain = set(range(outside.ndim)).difference(at for at, _ in tables)

    def common(outer: Regions, inner: Regions) -> Array:
        """For each tile, how many elements of the rewritten tensor both give to it."""
        outer, inner = outer.pairs(inner, inner.most_cut(plain))
        sizes = prod(np.diff(overlap(outer.edges[at], inner.edges[at]), axis=0)[0] for at in plain)
        for number, (at, table) in enumerate(tables):
            (first, last), columns = inner.edges[outer.ndim + 2 * number :][:2]
            found, held = 0, [0, 1] if at is None else outer.edges[at]
            for row, indices in enumerate(table):
                real = np.flatnonzero(indices >= 0)
                start, stop = overlap(places(real, columns), places(indices[real], held))
                found += (stop - start) * ((first <= row) & (row < last))
            sizes = sizes * found
        return np.bincount(inner.tiles, sizes, tiles)

    def everywhere(shape: Shape) -> Regions:
        return Regions(shape, np.outer(shape, [0, 1])[..., None].repeat(tiles, 2), np.arange(tiles))

    sent, received = outside.counts(tiles), inside.counts(tiles)
    if tables:
        sent = common(outside, everywhere(inside.shape))
        received = common(everywhere(outside.shape), inside)
    stayed = common(outside, inside)
    return Traffic(sent - stayed, received - stayed)
