"""Which tile stores each element, when a tensor is laid out for a plan.

Every block is dealt out, in equal runs, among the tiles that use it. Operands are dealt in
grains: the groups and input channels of one grouping always stay together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convlab.conv.operations import Array
from convlab.planner import reduction
from convlab.planner.rewritten import INPUT
from convlab.simulator.layout import tile_type
from convlab.simulator.tiling import Tiling


class Blocks(NamedTuple):
    """A tensor cut into blocks. All three broadcast to its shape."""

    first_tile: Array  # the lowest of the tiles that use an element's block
    place: Array  # where the element comes within the block
    size: Array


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
    blocks = _blocks(tiling, cuts)
    return blocks.first_tile + sharers[blocks.place * len(sharers) // blocks.size]


def output_owners(tiling: Tiling) -> Array:
    """The tile that is left with each element of the rewritten output, once it is reduced."""
    grouping, problem = tiling.plan.grouping, tiling.scheme.form.problem
    cuts = [
        (tiling.batch.edges, 1),
        (tiling.groups.edges * grouping.groups, 0),
        (tiling.out_channels.edges * grouping.out_channels, -1),
        *zip((cut.edges for cut in tiling.field), tiling.field_axes),
    ]
    blocks, adders = _blocks(tiling, cuts), _tiles_along(tiling, [*tiling.kernel_axes, -2])
    piece = reduction.Stage(1, 1).piece(blocks.size, len(adders)).astype(blocks.place.dtype)
    owners = blocks.first_tile + adders[blocks.place // piece]
    return owners[:, : problem.groups, : problem.out_channels]


def _blocks(tiling: Tiling, cuts: Sequence[tuple[Array, int]]) -> Blocks:
    """`cuts` has, for each axis of a tensor, its chunks' edges and their axis of the grid."""
    first_tile, place, size = np.zeros((), tile_type(tiling.grid.size)), np.array(0), np.array(1)
    for edges, grid_axis in cuts:
        lengths, tiles = np.diff(edges), _tiles_along(tiling, [grid_axis])
        part = np.repeat(np.arange(len(lengths)), lengths)
        length = lengths[part]
        if len(set(length)) == 1:  # no need to hold the same number for every element
            length = length[:1]
        # Serial steps come round to the same tiles again.
        first_tile = first_tile[..., None] + tiles[part % len(tiles)]
        place = place[..., None] * length + (np.arange(len(part)) - edges[part])
        size = size[..., None] * length
    return Blocks(first_tile, place, size)


def _tiles_along(tiling: Tiling, grid_axes: Sequence[int]) -> Array:
    """The tiles that differ from tile 0 only along these axes of the grid."""
    grid = tiling.grid
    free = {axis % grid.ndim for axis in grid_axes}
    tiles = grid[tuple(slice(None) if axis in free else 0 for axis in range(grid.ndim))]
    return tiles.ravel().astype(tile_type(grid.size))
