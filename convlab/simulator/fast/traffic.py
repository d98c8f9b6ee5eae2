"""Count the elements that each tile sends and receives, from who has what and who needs it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convlab.conv import Array
from convlab.planner import FIELD
from convlab.planner.schedule import reduction
from convlab.simulator.layouts.tiling import Extent, Tiling

COUNTED_AT_ONCE = 2**18


class Traffic(NamedTuple):
    sent: Array
    received: Array


class Delivery(NamedTuple):
    """One operand in one serial step, in grains for each tile."""

    stored: Array
    local: Array  # what it needs and has already
    sent: Array


class Addition(NamedTuple):
    """One stage of a reduction."""

    copy: Array  # for each tile: the new copy that it works on,
    piece: Extent  # the part of its block that it adds up,
    summed: Array  # and how many elements go into that
    traffic: Traffic


def count(tiles: Array, total: int) -> Array:
    """How often each of `total` tiles appears. Neighbours mostly share a tile, so count runs."""
    counts, tiles = np.zeros(total + 1), tiles.ravel(order="K")
    for start in range(0, len(tiles), COUNTED_AT_ONCE):
        some = tiles[start : start + COUNTED_AT_ONCE]
        ends = np.append(np.flatnonzero(some[1:] != some[:-1]), len(some) - 1)
        counts += np.bincount(some[ends] + 1, np.diff(ends, prepend=-1), total + 1)
    return counts[1:]  # the first place took the -1 of padding, which no tile stores


def delivery(owners: Array, box: list[Extent]) -> Delivery:
    """Give every tile its `box`. A grain that others need is sent once, however many they are."""
    tiles = len(box[0].start)
    reach = [slice(0, None)] * len(box)
    reach[1:3] = (slice(each.start.min(), each.stop.max()) for each in box[1:3])  # this serial step
    owners = owners[tuple(reach)]
    is_local, readers = np.ones(1, bool), np.full(1, float(tiles))
    for axis, (extent, size) in enumerate(zip(box, owners.shape)):
        index = (np.arange(size) + reach[axis].start).reshape(-1, *[1] * (len(box) - axis - 1))
        # Tiles form a grid, so the shares of them that reach a grain along each axis multiply.
        share = _reaching(extent, index) / tiles
        readers = readers * (share if np.ptp(share) else share[:1])
        # Only along the field can a grain lie outside the box of the tile that stores it.
        if axis >= FIELD and share.min() < 1:
            start, stop = (edge.take(owners) for edge in extent)
            is_local = is_local & (start <= index) & (index < stop)
    is_sent = np.rint(readers) > is_local
    stored = count(owners, tiles)
    return Delivery(stored, *(_count_where(mask, owners, stored) for mask in (is_local, is_sent)))


def rearrangement(sources: Array, destinations: Array, tiles: int) -> Traffic:
    """Move each element from its source tile, or make it if that is -1, on its destination."""
    arriving = count(destinations, tiles) * (sources.size // max(destinations.size, 1))
    # Two flat lists in the order that the sources have in memory are the quickest to go through.
    sources, ends = sources.copy("K"), np.empty_like(sources, destinations.dtype)
    ends[...] = destinations
    sources, ends = sources.ravel("K"), ends.ravel("K")
    stayed, made = count(ends[sources == ends], tiles), count(ends[sources < 0], tiles)
    return Traffic(count(sources, tiles) - stayed, arriving - made - stayed)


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
        overlap = np.minimum(held.stop, wanted.stop) - np.maximum(held.start, wanted.start)
        is_mine = (edges[new_copy] <= copy) & (copy < edges[new_copy + 1])
        local = np.maximum(overlap, 0) * is_mine
        summed = np.diff(edges)[new_copy] * wanted.size
        yield Addition(new_copy, wanted, summed, Traffic(held.size - local, summed - local))
        copy, held = new_copy, wanted


def _reaching(extent: Extent, index: Array) -> Array:
    """How many tiles' runs hold each index."""
    end = index.max(initial=0) + 1
    begun, ended = (np.bincount(edges, minlength=end)[:end] for edges in extent)
    return np.cumsum(begun - ended)[index]


def _count_where(mask: Array, owners: Array, stored: Array) -> Array:
    if np.all(mask) or not np.any(mask):
        return stored * np.all(mask)
    return count(owners[np.broadcast_to(mask, owners.shape)], len(stored))
