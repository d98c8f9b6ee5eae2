"""Which tile stores each element of a plan's tensors, as regions.

Every block is dealt out, in equal runs, among the tiles that use it. Operands are dealt in
grains: the groups and input channels of one grouping always stay together. An operation's two
operands and its result are `which` 0, 1 and 2. After the rewrites, each has a `role`.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from convlab.conv import Array, Shape
from convlab.planner import FIELD, INPUT, WEIGHTS, Plan
from convlab.planner.rewriting import rewrites
from convlab.planner.rewriting.problem import Problem
from convlab.planner.rewriting.rewrites import pick, unmerge
from convlab.planner.schedule.reduction import Stage
from convlab.simulator.layouts.regions import Regions, overlap
from convlab.simulator.layouts.tiling import OUTPUT, Tiling

# A rewrite that repeats elements is undone into two more axes. For each pair of indices along them,
# a table has the index along one of the layer's own axes, or -1 for a zero.
Tables = list[tuple[int | None, Array]]
# A gradient is the forward pass of tensors with their first three axes in another order. For each
# tensor, this is the way back.
OWN_ORDER = {
    "forward": [(0, 1, 2), (0, 1, 2), (0, 1, 2)],
    "input_gradient": [(0, 1, 2), (0, 2, 1), (0, 1, 2)],
    "weight_gradient": [(2, 1, 0), (2, 0, 1), (1, 2, 0)],
}


def owners(tiling: Tiling, role: int, steps: Sequence[int] = ()) -> Regions:
    """Who stores the grains of a rewritten tensor, or those that some serial steps use."""
    blocks, run = dealt(tiling, role, steps)
    return Regions.runs(tuple(blocks[:, 1].max(axis=1)), blocks, run, tiling.grid.size)


def dealt(tiling: Tiling, role: int, steps: Sequence[int] = ()) -> tuple[Array, Array]:
    """Each tile's block of a rewritten tensor in each serial step, and the run that it stores."""
    splits = tiling.plan.partition
    steps = steps or range((splits.in_serial, splits.steps, splits.out_serial)[role])
    blocks = np.stack([tiling.box(role, step) for step in steps], axis=2)
    if role == INPUT:  # which is stored without halos
        for dim, axis in enumerate(tiling.field_axes):
            blocks[FIELD + dim] = tiling.home_edges(dim)[tiling.coordinates[axis] + [[[0]], [[1]]]]
    # The tiles that share a block differ only along these axes of the grid.
    axes = [[*tiling.kernel_axes, -1], [1, *tiling.field_axes], [*tiling.kernel_axes, -2]][role]
    counts = [tiling.grid.shape[axis] for axis in axes]
    size = np.diff(blocks, axis=1).prod(axis=0, dtype=np.int64)  # even where an index has 32 bits
    turns = np.ravel_multi_index([tiling.coordinates[at] for at in axes], counts) + [[[0]], [[1]]]
    run = -(-turns * size // prod(counts))
    if role == OUTPUT:
        run = np.minimum(turns * Stage(1, 1).piece(size, prod(counts)), size)
    return blocks.reshape(len(blocks), 2, -1), run.reshape(2, -1).astype(int)


def holders(tiling: Tiling, role: int) -> Regions:
    """Who stores the single elements of a rewritten tensor, without the zeros that fill grains."""
    problem, grains = tiling.scheme.form.problem, owners(tiling, role)
    shape = shape_of(problem, role)
    edges = grains.edges * np.reshape(tiling.grain(role), (-1, 1, 1))
    regions = Regions.of(shape, edges.clip(max=np.reshape(shape, (-1, 1, 1))), grains.tiles)
    for axis in tiling.flipped(role):
        regions = regions.take(axis, np.arange(shape[axis])[::-1])
    return regions


@lru_cache(maxsize=64)
def undone(plan: Plan, which: int) -> tuple[Regions, Tables]:
    """The `holders` of a tensor, told along its own axes, with the groups apart."""
    role, tables = (*plan.scheme.roles, OUTPUT)[which], Tables()
    regions: Any = holders(Tiling(plan), role)
    for rewrite, before in reversed(list(zip(plan.rewrites, plan.rewritten.problems[1:]))):
        if isinstance(rewrite, rewrites.SwapOperands):
            regions, role = regions.swapaxes(0, 2 if role == OUTPUT else 1), which
        elif isinstance(rewrite, rewrites.CombineGroups):
            regions = _uncombined(regions, rewrite.factor, shape_of(before, role), role)
        elif isinstance(rewrite, rewrites.FlattenDims) and role != WEIGHTS:
            regions = rewrite.output(before, regions, None)
        elif isinstance(rewrite, rewrites.EXPANSIONS) and any(rewrite.efforts(before)):
            for dim in sorted(rewrite.dims, reverse=True):
                regions = _unexpanded(regions, rewrite, before, FIELD + dim, role, tables)
    order = [*OWN_ORDER[plan.operation][which], *range(FIELD, regions.ndim)]
    return regions.transpose(order), tables


def live(plan: Plan, which: int) -> dict[int, Array]:
    """Along each axis of the field, counted from the end, the indices that some product uses."""
    used, dilated = {}, plan.rewritten.problems[len(plan.request.automatic_rewrites) + 1].axes
    for axis, lines in enumerate(plan.rewritten.problems[0].axes, start=-plan.params.rank):
        used[axis] = np.asarray(lines[which].indices)
        if dilated[axis][which].size < len(used[axis]):  # an output with zeros between its values
            used[axis] = used[axis][np.subtract(lines.input.positions, lines.output.positions[0])]
        if (plan.operation, which) == ("input_gradient", 1):  # which meets the taps in reverse
            used[axis] = used[axis][::-1]
    return used


def shape_of(problem: Problem, role: int) -> Shape:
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
