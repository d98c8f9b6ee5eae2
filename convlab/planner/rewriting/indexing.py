"""The few array moves that all rewrites are made of."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from convlab.conv.geometry import Line
from convlab.conv.operations import Array


def pick(values: Array, axis: int, line: Line, positions: Array, fill: Any) -> Array:
    """Replace `axis` by the elements of `line` at `positions`, and `fill` where it has none."""
    index, between = np.divmod(positions - line.positions[0], line.step)
    missing = (between != 0) | (index < 0) | (index >= line.size)
    picked = np.take(values, index, axis, mode="clip")
    picked[(slice(None),) * axis + (missing,)] = fill
    return picked


def merge(values: Array, axis: int, into: int) -> Array:
    """Fold `axis` into the earlier axis `into`, as its faster-changing part."""
    values = np.moveaxis(values, axis, into + 1)
    return values.reshape(*values.shape[:into], -1, *values.shape[into + 2 :])


def unmerge(values: Array, axis: int, size: int, to: int) -> Array:
    """Undo `merge`: take a faster-changing part of this `size` out of `axis`."""
    values = values.reshape(*values.shape[:axis], -1, size, *values.shape[axis + 1 :])
    return np.moveaxis(values, axis + 1, to)


def round_up(values: Array, multiples: Mapping[int, int], fill: Any) -> Array:
    """Pad the end of each of these axes until its size is a multiple of the number given."""
    widths = [(0, -size % multiples.get(axis, 1)) for axis, size in enumerate(values.shape)]
    return np.pad(values, widths, constant_values=fill) if np.any(widths) else values
