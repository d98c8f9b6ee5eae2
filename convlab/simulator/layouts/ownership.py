"""Which tile stores each element, when a tensor is laid out for a plan.

Every block is dealt out, in equal runs, among the tiles that use it. Operands are dealt in
grains: the groups and input channels of one grouping always stay together.
"""

from collections.abc import Callable, Sequence

import numpy as np

from convlab.conv import Array
from convlab.planner import INPUT
from convlab.planner.schedule import reduction
from convlab.simulator.layouts.layout import tile_type
from convlab.simulator.layouts.tiling import Tiling

Chunks = Sequence[tuple[Array, int]]  # for each axis: its chunks' edges, and their axis of the grid


def operand_owners(tiling: Tiling, role: int) -> Array:
    """The tile of each grain of the rewritten input or weights."""
    ins = (tiling.in_channels.edges, -2)
    if role == INPUT:
        homes = [(tiling.home_edges(dim), axis) for dim, axis in enumerate(tiling.field_axes)]
        cuts = [(tiling.batch.edges, 1), (tiling.groups.edges, 0), ins, *homes]
        sharers = _tiles_along(tiling, [*tiling.kernel_axes, -1])
    else:
        outs = (tiling.out_channels.edges * tiling.plan.grouping.out_channels, -1)
        taps = zip((cut.edges for cut in tiling.kernel), tiling.kernel_axes)
        cuts = [(tiling.groups.edges, 0), outs, ins, *taps]
        sharers = _tiles_along(tiling, [1, *tiling.field_axes])
    return _dealt(tiling, cuts, sharers, lambda place, size: place * len(sharers) // size)


def output_owners(tiling: Tiling) -> Array:
    """The tile that is left with each element of the rewritten output, once it is reduced."""
    grouping, problem = tiling.plan.grouping, tiling.scheme.form.problem
    cuts = [
        (tiling.batch.edges, 1),
        (tiling.groups.edges * grouping.groups, 0),
        (tiling.out_channels.edges * grouping.out_channels, -1),
        *zip((cut.edges for cut in tiling.field), tiling.field_axes),
    ]
    adders = _tiles_along(tiling, [*tiling.kernel_axes, -2])

    def adder(place: Array, size: Array) -> Array:
        return place // reduction.Stage(1, 1).piece(size, len(adders)).astype(place.dtype)

    owners = _dealt(tiling, cuts, adders, adder)
    return owners[:, : problem.groups, : problem.out_channels]


def _dealt(
    tiling: Tiling, cuts: Chunks, sharers: Array, choose: Callable[[Array, Array], Array]
) -> Array:
    """The tile of each element. `choose` picks a sharer from its place in its block, and that size.

    Blocks of one shape are dealt alike, so we deal one of each shape and then repeat them.
    """
    chunks = [edges[1:] - edges[:-1] for edges, _ in cuts]
    shapes = [np.array(sorted(set(lengths.tolist()))) for lengths in chunks]
    place, size = np.zeros((), np.int64), np.ones((), np.int64)
    for lengths in shapes:
        length = lengths.repeat(lengths)
        place = place[..., None] * length + np.concatenate([np.arange(n) for n in lengths])
        size = size[..., None] * length
    owners = sharers[choose(place, size)]
    for axis in reversed([axis for axis, lengths in enumerate(chunks) if len(lengths) > 1]):
        (edges, grid_axis), lengths, distinct = cuts[axis], chunks[axis], shapes[axis]
        starts = (distinct.cumsum() - distinct)[distinct.searchsorted(lengths)]
        owners = owners.take(np.arange(edges[-1]) + (starts - edges[:-1]).repeat(lengths), axis)
        # Each chunk has its own tiles, but serial steps come round to the same ones again.
        tiles = _tiles_along(tiling, [grid_axis]).take(np.arange(len(lengths)), mode="wrap")
        owners += tiles.repeat(lengths).reshape(-1, *[1] * (len(cuts) - axis - 1))
    return owners


def _tiles_along(tiling: Tiling, grid_axes: Sequence[int]) -> Array:
    """The tiles that differ from tile 0 only along these axes of the grid."""
    grid = tiling.grid
    free = {axis % grid.ndim for axis in grid_axes}
    tiles = grid[tuple(slice(None) if axis in free else 0 for axis in range(grid.ndim))]
    return tiles.ravel().astype(tile_type(grid.size))
