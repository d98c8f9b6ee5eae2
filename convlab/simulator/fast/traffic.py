"""Count the elements that each tile sends and receives, from who has what and who needs it."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from convlab.conv import Array, Shape
from convlab.planner import FIELD, WEIGHTS, Plan
from convlab.planner.schedule import reduction
from convlab.simulator.layouts.placement import live_indices, undone
from convlab.simulator.layouts.regions import Regions, overlap, places
from convlab.simulator.layouts.tiling import Extent, Tiling

Traffic = tuple[Array, Array]  # what each tile sends, and what it receives


class Delivery(NamedTuple):
    """One operand in one serial step, in grains for each tile."""

    stored: Array
    local: Array  # what it needs and has already
    sent: Array
    received: Array


class Addition(NamedTuple):
    """One stage of a reduction."""

    copy: Array  # for each tile: the new copy that it works on,
    piece: Extent  # the part of its block that it adds up,
    summed: Array  # and how many elements go into that
    traffic: Traffic


def delivery(tiling: Tiling, role: int, step: int) -> Delivery:
    """Give every tile its box. A grain that others need is sent once, however many they are."""
    splits, tiles = tiling.plan.partition, tiling.grid.size
    stored = tiling.owners(role, [step])
    needed = Regions(stored.shape, tiling.box(role, step), tiling.grid.ravel())
    if role == WEIGHTS:  # all the tiles that share a block read the whole of it
        own = stored.counts(tiles)
        return Delivery(own, own, own * (splits.positions > 1), needed.sizes - own)
    local = stored & needed
    readers = {}  # for each input along an axis, how many chunks of output and kernel read it
    for dim, cuts in enumerate(zip(tiling.field, tiling.kernel)):
        edges = tiling.input_extent(dim, *np.indices([cut.parts for cut in cuts]))
        begun, ended = (np.bincount(x.ravel(), None, stored.shape[FIELD + dim] + 1) for x in edges)
        readers[FIELD + dim] = np.cumsum(begun - ended)
    read = stored.counts(tiles, {axis: each > 0 for axis, each in readers.items()})
    private = local.counts(tiles, {axis: each == 1 for axis, each in readers.items()})
    sent, own = read - private * (splits.out_channels == 1), local.counts(tiles)
    return Delivery(stored.counts(tiles), own, sent, needed.sizes - own)


def gathering(tiling: Tiling, which: int, tiles: Array) -> Traffic:
    """From any tile for each element. That may leave no boxes to speak of, so follow each one."""
    role, sources = tiling.plan.rewritten.carry(which, tiles, -1)
    homes, total = tiling.holders(role).to_array(), tiling.plan.target.tiles
    is_sent = (sources != homes) & (sources >= 0)  # the zeros of padding are made on the spot
    return np.bincount(sources[is_sent], None, total), np.bincount(homes[is_sent], None, total)


def rearrangement(plan: Plan, which: int, outside: Regions) -> Traffic:
    """From `outside` to the plan's tiles. Each copy that a rewrite makes is sent by itself."""
    (inside, tables), tiles = undone(plan, which), plan.target.tiles
    for axis, live in live_indices(plan, which).items():
        outside = outside.take(axis, live)
    extra = (1,) * (len(plan.scheme.spans) - plan.params.rank)
    field = outside.shape[outside.ndim - plan.params.rank :]
    outside = outside.reshape(*inside.shape[:FIELD], *extra, *field)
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
    return sent - stayed, received - stayed


def sum_edges(stage: reduction.Stage) -> Array:
    """New copy n is the sum of the old ones from edge n up to edge n + 1."""
    before, after = int(stage.copies_before), int(stage.copies_after)
    return np.arange(after + 1) * before // after


def additions(tiling: Tiling, block: Array) -> Iterator[Addition]:
    """Follow each tile's `block` of partial sums through the stages of a reduction."""
    slot, depth = tiling.slot, tiling.plan.partition.depth
    copy, held = slot, Extent(np.zeros_like(block), block)
    for stage in tiling.scheme.stages(depth):
        edges, after = sum_edges(stage), int(stage.copies_after)
        new_copy, helper = np.divmod(slot, stage.helpers(depth).astype(int))
        piece = stage.piece(block, depth).astype(int) * (new_copy < after)
        new_copy = np.minimum(new_copy, after - 1)
        wanted = Extent(np.minimum(helper * piece, block), np.minimum((helper + 1) * piece, block))
        is_mine = (edges[new_copy] <= copy) & (copy < edges[new_copy + 1])
        local = Extent(*overlap(held, wanted)).size * is_mine
        summed = np.diff(edges)[new_copy] * wanted.size
        yield Addition(new_copy, wanted, summed, (held.size - local, summed - local))
        copy, held = new_copy, wanted
