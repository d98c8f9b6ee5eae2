"""Count the elements that each tile sends and receives, from who has what and who needs it."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convlab.conv import Array, Shape
from convlab.planner import FIELD, WEIGHTS, Plan
from convlab.planner.schedule import reduction
from convlab.simulator.layouts.placement import live_indices, undone
from convlab.simulator.layouts.regions import Regions, overlap
from convlab.simulator.layouts.tiling import Extent, Tiling

Traffic = tuple[Array, Array]  # what each tile sends, and what it receives
COUNTED_AT_ONCE = 2**18  # single elements, which take 8 bytes each to count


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
    if role == WEIGHTS:  # all the tiles that share a block read the whole of it
        blocks, (start, stop) = tiling.dealt(role, [step])
        own = (stop - start).astype(float)
        block = np.diff(blocks, axis=1).prod(axis=(0, 1), dtype=float)
        return Delivery(own, own, own * (splits.positions > 1), block - own)
    stored = tiling.owners(role, [step])
    needed = Regions(stored.shape, tiling.box(role, step), tiling.grid.ravel())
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
    plan, total = tiling.plan, tiling.plan.target.tiles
    homes = tiling.holders(plan.scheme.roles[which]).to_array()
    _, sources = plan.rewritten.carry(which, tiles, -1)
    sent, received = np.zeros((2, total))
    in_runs: Any = ["external_loop", "buffered"]
    for source, home in np.nditer([sources, homes], in_runs, buffersize=COUNTED_AT_ONCE):
        is_sent = (source != home) & (source >= 0)  # the zeros of padding are made on the spot
        sent += np.bincount(source[is_sent], minlength=total)
        received += np.bincount(home[is_sent], minlength=total)
    return sent, received


def rearrangement(plan: Plan, which: int, outside: Regions) -> Traffic:
    """From `outside` to the plan's tiles. Each copy that a rewrite makes is sent by itself."""
    (inside, repeats), tiles = undone(plan, which), plan.target.tiles
    for axis, live in live_indices(plan, which).items():
        outside = outside.take(axis, live)
    extra = (1,) * (len(plan.scheme.spans) - plan.params.rank)
    field = outside.shape[outside.ndim - plan.params.rank :]
    outside = outside.reshape(*inside.shape[:FIELD], *extra, *field)
    plain = set(range(outside.ndim)).difference(each.axis for each in repeats)

    def common(outer: Regions, inner: Regions) -> Array:
        """For each tile, how many elements of the rewritten tensor both give to it."""
        outer, inner = outer.pairs(inner, inner.most_cut(plain))
        sizes = prod(np.diff(overlap(outer.edges[at], inner.edges[at]), axis=0)[0] for at in plain)
        for number, each in enumerate(repeats):
            rows, columns = inner.edges[outer.ndim + 2 * number :][:2]
            held = [0, 1] if each.axis is None else outer.edges[each.axis]
            sizes = sizes * each.copies(rows, columns, held)
        return np.bincount(inner.tiles, sizes, tiles)

    def everywhere(shape: Shape) -> Regions:
        return Regions(shape, np.outer(shape, [0, 1])[..., None].repeat(tiles, 2), np.arange(tiles))

    sent, received = outside.counts(tiles), inside.counts(tiles)
    if repeats:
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
