"""How an array lies in memory: with its channels last, or as a view of a buffer full of junk."""

import numpy as np

from convlab.conv import Array, Shape

JUNK = (101, 87, 113, 95, 79, 121, 107)  # fits every type, and is unlike the data
VIEWS = ("dense", "strided", "offset", "window", "transposed", "permuted", "channels_last")
_CHANNEL_AXIS = {"input": 1, "output": 1, "weights": 2, "bias": 0}


def to_channels_last(tensor: str, values: Array) -> Array:
    """(batch, *field, channels) or (groups, out, *kernel, in). A bias is unchanged."""
    return np.moveaxis(values, _CHANNEL_AXIS[tensor], -1)


def from_channels_last(tensor: str, values: Array) -> Array:
    return np.moveaxis(values, -1, _CHANNEL_AXIS[tensor])


def junk(shape: Shape | int, dtype: np.dtype | type) -> Array:
    return np.array(JUNK, dtype)[np.arange(np.prod(shape, dtype=int)).reshape(shape) % len(JUNK)]


def placed(values: Array, view: str, tensor: str = "input") -> Array:
    """A copy of `values`, as this kind of view."""
    shape, dtype, last = values.shape, values.dtype, values.ndim - 1
    if view == "dense" or not values.size:
        return values.copy()
    if view == "strided":  # every other element of the last axis
        copy = junk((*shape[:-1], 2 * shape[-1]), dtype)[..., ::2]
    elif view == "offset":  # not at the start of its buffer, and so not aligned for vector loads
        copy = junk(values.size + 3, dtype)[3:].reshape(shape)
    elif view == "window":  # cut from an array that is larger along its second axis and its last
        margins = [int(axis in (1, last)) for axis in range(values.ndim)]
        whole = junk(tuple(size + 2 * margin for size, margin in zip(shape, margins)), dtype)
        copy = whole[tuple(map(slice, margins, np.add(shape, margins)))]
    elif view == "transposed":
        copy = junk(shape[::-1], dtype).T
    else:  # the innermost axis is the channels, or the second, as in PyTorch's channels_last
        axis = min(last, _CHANNEL_AXIS[tensor] if view == "channels_last" else 1)
        copy = np.moveaxis(junk(np.moveaxis(values, axis, -1).shape, dtype), -1, axis)
    copy[...] = values
    return copy


def in_buffer(view: Array) -> tuple[Array, list[int], int]:
    """The flat buffer that holds a view from `placed`, and its strides and offset in elements."""
    buffer = (view if view.base is None else view.base).reshape(-1)
    offset = (view.ctypes.data - buffer.ctypes.data) // view.itemsize
    return buffer, [stride // view.itemsize for stride in view.strides], offset


def read_as_dense(view: Array) -> Array:
    """What a kernel sees if it takes the address of a view's first element, and not its strides."""
    first, end = np.lib.array_utils.byte_bounds(view)
    if view.ctypes.data != first or end - first < view.nbytes:  # that would leave its memory
        return view
    return np.lib.stride_tricks.as_strided(view, (view.size,), (view.itemsize,)).reshape(view.shape)
