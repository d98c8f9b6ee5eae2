"""Where a tensor lives, as a few boxes for each tile. Their number hardly grows with the batch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, prod
from typing import Any

import numpy as np

from convlab._support import require_memory
from convlab.conv import Array, Shape
from convlab.simulator.layouts.layout import even_shares


@dataclass(frozen=True, eq=False)
class Regions:
    """Each method with NumPy's name does to the boxes what NumPy would do to an array of tiles."""

    shape: Shape
    edges: Array  # axes × (start, stop) × boxes
    tiles: Array  # of each box

    @classmethod
    def of(cls, shape: Iterable[int], edges: Any, tiles: Array) -> "Regions":
        """Empty boxes are dropped."""
        edges = np.asarray(edges)
        is_real = (edges[:, 0] < edges[:, 1]).all(axis=0)
        return cls(tuple(map(int, shape)), edges.compress(is_real, axis=2), tiles[is_real])

    @classmethod
    def runs(cls, shape: Shape, blocks: Array, run: Array, tiles: int) -> "Regions":
        """The tiles take the `blocks` in turn, and store a `run` of each, counted in C order."""
        regions = cls.of([0], [run], np.arange(blocks.shape[2]))
        for start, stop in blocks[:0:-1]:
            regions = regions._split(0, (stop - start)[regions.tiles])
        edges = regions.edges + blocks[:, :1].take(regions.tiles, 2)
        return cls(shape, edges, regions.tiles % tiles)

    @classmethod
    def linear(cls, shape: Shape, tiles: int) -> "Regions":
        ends = np.append(0, even_shares(prod(shape), tiles).cumsum())
        return cls.of([prod(shape)], [[ends[:-1], ends[1:]]], np.arange(tiles)).reshape(shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @cached_property
    def sizes(self) -> Array:
        return (self.edges[:, 1] - self.edges[:, 0]).prod(axis=0, dtype=float)

    def counts(self, tiles: int, only: Mapping[int, Array] | None = None) -> Array:
        """The elements on each tile; with `only`, those whose index on some axes is marked True."""
        sizes = self.sizes
        for axis, marks in (only or {}).items():
            below, (start, stop) = np.append(0, marks.cumsum()), self.edges[axis]
            sizes = sizes / (stop - start) * (below[stop] - below[start])
        return np.bincount(self.tiles, sizes, tiles)

    def along(self, axis: int, size: int, extent: Any) -> "Regions":
        """With a new size for one axis, and a new start and stop on it for each box."""
        shape, edges = list(self.shape), self.edges.copy()
        shape[axis], edges[axis] = size, np.minimum(extent, size)
        return Regions.of(shape, edges, self.tiles)

    def take(self, axis: int, indices: Array) -> "Regions":
        """`indices` must only rise, or only fall."""
        if np.array_equal(indices, np.arange(self.shape[axis])):
            return self
        return self.along(axis, len(indices), places(indices, self.edges[axis]))

    def transpose(self, order: Sequence[int]) -> "Regions":
        return Regions(tuple(self.shape[at] for at in order), self.edges[list(order)], self.tiles)

    def swapaxes(self, one: int, other: int) -> "Regions":
        return self.transpose([{one: other, other: one}.get(at, at) for at in range(self.ndim)])

    def without(self, *axes: int) -> "Regions":
        """The boxes' shadows on the other axes, which may overlap."""
        return self.transpose([axis for axis in range(self.ndim) if axis not in axes])

    def reshape(self, *sizes: Any, most: float = inf) -> "Regions":
        """It raises OverflowError rather than make more than `most` boxes."""
        shape = np.broadcast_to(0, self.shape).reshape(*sizes).shape
        if shape == self.shape:
            return self
        if not prod(shape):
            return Regions(shape, np.zeros((len(shape), 2, 0), int), self.tiles[:0])
        regions = self.without(*np.flatnonzero(np.equal(self.shape, 1)))
        for axis, size in enumerate(size for size in shape if size > 1):
            while regions.shape[axis] % size:
                regions = regions._merged(axis, most)
            if regions.shape[axis] > size:
                regions = regions._split(axis, regions.shape[axis] // size)
        edges = np.tile([[0], [1]], (len(shape), 1, len(regions.tiles)))
        edges[np.greater(shape, 1)] = regions.edges
        return Regions(shape, edges, regions.tiles)

    def __getitem__(self, boxes: Array) -> "Regions":
        return Regions(self.shape, self.edges.take(boxes, 2), self.tiles[boxes])

    def pairs(self, other: "Regions", axis: int | None) -> tuple["Regions", "Regions"]:
        """Each box beside those of `other` that share its tile, and may meet it along `axis`."""
        length = 2 if axis is None else self.shape[axis] + 1
        mine, theirs = (  # as if the tiles lay one after another along that axis
            each.tiles * np.int64(length) + ([[0], [1]] if axis is None else each.edges[axis])
            for each in (self, other)
        )
        order = np.argsort(theirs[0], kind="stable")
        first = np.searchsorted(np.maximum.accumulate(theirs[1, order]), mine[0], "right")
        boxes, found = expanded(first, np.searchsorted(theirs[0, order], mine[1]))
        return self[boxes], other[order[found]]

    def __and__(self, other: "Regions") -> "Regions":
        """The elements that both have on the same tile."""
        a, b = self.pairs(other, other.most_cut(range(self.ndim)))
        edges = overlap(a.edges.swapaxes(0, 1), b.edges.swapaxes(0, 1)).swapaxes(0, 1)
        return Regions.of(self.shape, edges, a.tiles)

    def most_cut(self, axes: Iterable[int]) -> int | None:
        """The axis that best tells apart the boxes of a tile, going by the busiest one."""
        own = self.tiles == np.bincount(self.tiles, minlength=1).argmax()
        return max(axes, key=lambda axis: len(set(self.edges[axis, 0, own])), default=None)

    def rows(self, axes: Sequence[int]) -> "Regions":
        """Number the rows that run along `axes`. A box is a run of them that a tile has a part of.

        Any two runs are either apart or the same, and they come in order.
        """
        flat = self.without(*axes).reshape(-1)
        ends, most = np.unique(flat.edges), np.int64(flat.tiles.max(initial=0) + 1)
        boxes, runs = expanded(*places(ends, flat.edges[0]))
        runs, tiles = np.array(np.divmod(np.unique(runs * most + flat.tiles[boxes]), most), int)
        return Regions(flat.shape, np.array([[ends[runs], ends[runs + 1]]]), tiles)

    def to_array(self) -> Array:
        """The tile of every element. Boxes have few different shapes, and like ones go together."""
        tiles, lengths = np.zeros(prod(self.shape), np.int32), self.edges[:, 1] - self.edges[:, 0]
        corners, kinds = np.zeros((2, len(self.tiles)), int)  # where a box starts, and its shape
        for start, length, size in zip(self.edges[:, 0], lengths, self.shape):
            corners, kinds = corners * size + start, kinds * size + length - 1
        for kind, first in zip(*np.unique(kinds, return_index=True)):
            offsets, alike = np.zeros(1, int), kinds == kind
            for length, size in zip(lengths[:, first], self.shape):
                offsets = np.add.outer(offsets * size, np.arange(length)).ravel()
            tiles[corners[alike, None] + offsets] = self.tiles[alike, None]
        return tiles.reshape(self.shape)

    def _split(self, axis: int, inner: Any) -> "Regions":
        """Fold one axis into lines of length `inner`."""
        (first, last), (offset, rest) = np.divmod(self.edges[axis], inner)
        whole, zero = first + (offset > 0), 0 * first
        parts = [  # a run is the end of a line, some whole lines, and the start of another
            [[first, whole], [offset, np.where(first < last, inner, rest)]],
            [[whole, last], [zero, zero + inner]],
            [[np.maximum(last, whole), last + 1], [zero, rest]],
        ]
        both = Regions.of((0, 0), np.concatenate(parts, 2), np.tile(np.arange(len(first)), 3))
        old, size = self[both.tiles], int(np.max(inner, initial=1))
        shape = (*self.shape[:axis], self.shape[axis] // size, size, *self.shape[axis + 1 :])
        edges = np.concatenate([old.edges[:axis], both.edges, old.edges[axis + 1 :]])
        return Regions(shape, edges, old.tiles)

    def _merged(self, axis: int, most: float) -> "Regions":
        """Join an axis to the next. A box that does not span that one falls into its lines."""
        ((first, last), (start, stop)), inner = self.edges[axis : axis + 2], self.shape[axis + 1]
        is_whole = stop - start == inner
        if (last - first)[~is_whole].sum() > most:
            raise OverflowError
        boxes, lines = expanded(first, np.where(is_whole, first + 1, last))
        ends = np.where(is_whole[boxes], last[boxes] - 1, lines)
        extent = lines * inner + start[boxes], ends * inner + stop[boxes]
        return self.without(axis)[boxes].along(axis, self.shape[axis] * inner, extent)


def concatenate(parts: Sequence[Regions], axis: int) -> Regions:
    ends = np.cumsum([0, *(part.shape[axis] for part in parts)])
    parts = [x.along(axis, ends[-1], x.edges[axis] + at) for x, at in zip(parts, ends)]
    edges, tiles = zip(*((part.edges, part.tiles) for part in parts))
    return Regions(parts[0].shape, np.concatenate(edges, 2), np.concatenate(tiles))


def overlap(one: Any, other: Any) -> Array:
    """The start and the stop of what two intervals share, which are equal if that is nothing."""
    start = np.maximum(one[0], other[0])
    return np.array([start, np.maximum(np.minimum(one[1], other[1]), start)])


def places(indices: Array, extent: Any) -> Array:
    """For each interval, where `indices` enters it and leaves it. They only rise, or only fall."""
    if len(indices) and indices[0] > indices[-1]:
        return np.searchsorted(-indices, np.subtract(1, extent[::-1]))
    return np.searchsorted(indices, extent)


def expanded(start: Array, stop: Array) -> tuple[Array, Array]:
    """Every integer in these intervals, beside the number of its interval."""
    lengths = np.maximum(stop - start, 0)
    require_memory("following a layout that is in such small pieces", 200 * int(lengths.sum()))
    which = np.arange(len(lengths)).repeat(lengths)
    return which, np.arange(len(which)) + (stop - lengths.cumsum())[which]
