"""Which tile stores each element, when a tensor is laid out for a plan.

Every block is dealt out, in equal runs, among the tiles that use it. Operands are dealt in
grains: the groups and input channels of one grouping always stay together.
"""

from collections.abc import Sequence

import numpy as np

from convlab.conv.operations import Array
from convlab.planner.rewriting.rewritten import INPUT
from convlab.planner.schedule import reduction
from convlab.simulator.layouts.layout import tile_type
from convlab.simulator.layouts.tiling import Tiling

Cuts = Sequence[tuple[Array, int]]  # for each axis: its chunks' edges, and their axis of the grid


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
    if len(sharers) == 1:
        return _first_tiles(tiling, cuts)
    place, size = _places(cuts)
    return _first_tiles(tiling, cuts) + sharers[place * len(sharers) // size]


def output_owners(tiling: Tiling) -> Array:
    """The tile that is left with each element of the rewritten output, once it is reduced."""
    grouping, problem = tiling.plan.grouping, tiling.scheme.form.problem
    cuts = [
        (tiling.batch.edges, 1),
        (tiling.groups.edges * grouping.groups, 0),
        (tiling.out_channels.edges * grouping.out_channels, -1),
        *zip((cut.edges for cut in tiling.field), tiling.field_axes),
    ]
    (place, size), adders = _places(cuts), _tiles_along(tiling, [*tiling.kernel_axes, -2])
    piece = reduction.Stage(1, 1).piece(size, len(adders)).astype(place.dtype)
    owners = _first_tiles(tiling, cuts) + adders[place // piece]
    return owners[:, : problem.groups, : problem.out_channels]


def _first_tiles(tiling: Tiling, cuts: Cuts) -> Array:
    """For each element, the lowest of the tiles that use its block."""
    first = np.zeros((), tile_type(tiling.grid.size))
    for edges, grid_axis in cuts:
        # Serial steps come round to the same tiles again.
        tiles = np.resize(_tiles_along(tiling, [grid_axis]), len(edges) - 1)
        first = np.add.outer(first, np.repeat(tiles, np.diff(edges)))
    return first


def _places(cuts: Cuts) -> tuple[Array, Array]:
    """For each element, where it comes within its block, and the size of that block."""
    place, size = np.array(0), np.array(1)
    for edges, _ in cuts:
        lengths = np.diff(edges)
        start, length = np.repeat(edges[:-1], lengths), np.repeat(lengths, lengths)
        if length.min() == length.max():  # no need to hold the same number for every element
            length = length[:1]
        place = place[..., None] * length + (np.arange(len(start)) - start)
        size = size[..., None] * length
    return place, size


def _tiles_along(tiling: Tiling, grid_axes: Sequence[int]) -> Array:
    """The tiles that differ from tile 0 only along these axes of the grid."""
    grid = tiling.grid
    free = {axis % grid.ndim for axis in grid_axes}
    tiles = grid[tuple(slice(None) if axis in free else 0 for axis in range(grid.ndim))]
    return tiles.ravel().astype(tile_type(grid.size))
