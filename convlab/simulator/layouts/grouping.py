"""Split tensors into channel groupings and back, and tell the grouping from memory order.

As in PopLibs' internals, activations here are (groups, batch, *field, channels), and weights are
(groups, *kernel, out channels, in channels). Everything works on arrays, and on a `MemoryOrder`,
which has no data.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, prod
from typing import Any

import numpy as np

from convlab._support import ConvLabError, whole_number
from convlab.conv import Array, Shape

Strided = tuple[int, int]  # how many elements, and how far apart they lie in memory


@dataclass(frozen=True)
class MemoryOrder:
    """Where each element lies in memory. An axis is a nest of runs, the slowest first."""

    axes: tuple[tuple[Strided, ...], ...]

    @classmethod
    def of(cls, tensor: "Shape | Array | MemoryOrder") -> "MemoryOrder":
        """That of an array, or of a new tensor of this shape."""
        if isinstance(tensor, MemoryOrder):
            return tensor
        if isinstance(tensor, np.ndarray):
            runs = zip(tensor.shape, (stride // tensor.itemsize for stride in tensor.strides))
        else:
            runs = zip(tensor, (prod(tensor[axis + 1 :]) for axis in range(len(tensor))))
        return cls(tuple(_joined([run]) for run in runs))

    @property
    def shape(self) -> Shape:
        return tuple(prod(count for count, _ in runs) for runs in self.axes)

    def transpose(self, order: Sequence[int]) -> "MemoryOrder":
        return MemoryOrder(tuple(self.axes[axis] for axis in order))

    def reshape(self, shape: Sequence[int]) -> "MemoryOrder":
        left, axes = list(_joined([run for runs in self.axes for run in runs])), []
        for size in shape:
            runs = []
            while size > 1:
                count, stride = left.pop(0)
                taken = gcd(count, size)
                if taken not in (count, size):
                    raise ConvLabError(f"a run of {count} cannot be regrouped in {size}s in place")
                runs.append((taken, stride * (count // taken)))
                left[:0] = [(count // taken, stride)] * (taken < count)
                size //= taken
            axes.append(tuple(runs))
        return MemoryOrder(tuple(axes))


def split_activations(tensor: Any, groups: int, channels: int) -> Any:
    """(G, N, *field, C) as (G / groups, C / channels, N, *field, groups, channels)."""
    return _split(tensor, (groups, channels))


def unsplit_activations(tensor: Any) -> Any:
    return _unsplit(tensor, 2)


def split_weights(tensor: Any, groups: int, out_channels: int, in_channels: int) -> Any:
    """(G, *kernel, O, I) as (G / groups, O / out, I / in, *kernel, groups, out, in)."""
    return _split(tensor, (groups, out_channels, in_channels))


def unsplit_weights(tensor: Any) -> Any:
    return _unsplit(tensor, 3)


def activation_grouping(tensor: Array | MemoryOrder) -> tuple[int, ...]:
    """How many (groups, channels) lie together in memory."""
    return _detect(MemoryOrder.of(tensor), 2)


def weights_grouping(tensor: Array | MemoryOrder) -> tuple[int, ...]:
    """How many (groups, out channels, in channels) lie together in memory."""
    return _detect(MemoryOrder.of(tensor), 3)


def _split(tensor: Any, grouping: tuple[int, ...]) -> Any:
    middle = tensor.shape[1 : 1 - len(grouping)]
    sizes = (tensor.shape[0], *tensor.shape[1 - len(grouping) :])
    pairs = []
    for size, grain in zip(sizes, grouping):
        if size % whole_number("a grouping", grain, minimum=1):
            raise ConvLabError(f"{size} cannot be split into groupings of {grain}; pad it first")
        pairs.append((size // grain, grain))
    shape = (*pairs[0], *middle, *(size for pair in pairs[1:] for size in pair))
    return tensor.reshape(shape).transpose(_grouped_order(len(shape), len(grouping)))


def _unsplit(tensor: Any, grouped: int) -> Any:
    shape = tensor.shape
    sizes = [outer * inner for outer, inner in zip(shape[:grouped], shape[-grouped:])]
    order = np.argsort(_grouped_order(len(shape), grouped))
    return tensor.transpose(order).reshape((sizes[0], *shape[grouped:-grouped], *sizes[1:]))


def _grouped_order(rank: int, grouped: int) -> list[int]:
    """Send the outer half of each split axis to the front, and its inner half to the back."""
    first_channel = rank - 2 * (grouped - 1)
    outer = [0, *range(first_channel, rank, 2)]
    return [*outer, *range(2, first_channel), *(axis + 1 for axis in outer)]


def _detect(order: MemoryOrder, grouped: int) -> tuple[int, ...]:
    """Work outwards from the last axis, for as long as each continues the one before."""
    grouping, together = [], 1
    for axis in (*range(-1, -grouped, -1), 0):
        count, stride = order.axes[axis][-1] if order.axes[axis] else (1, together)
        grouping.append(count if stride == together else 1)
        together *= grouping[-1]
    return tuple(reversed(grouping))


def _joined(runs: list[Strided]) -> tuple[Strided, ...]:
    """Drop runs of one, and merge each run into the one before if it fills that one's gaps."""
    joined: list[Strided] = []
    for count, stride in runs:
        if joined and joined[-1][1] == count * stride:
            joined[-1] = (joined[-1][0] * count, stride)
        elif count != 1:
            joined.append((count, stride))
    return tuple(joined)
