"""How an array lies in memory: with its channels last, or as a view of a buffer full of junk."""

from collections.abc import Callable

import numpy as np

from convlab.conv import Array, Shape

JUNK = (101, 87, 113, 95, 79, 121, 107)  # fits every type, and is unlike the data
CHANNELS_LAST = "channels_last"  # a view, like those in VIEWS, that depends on the tensor
_CHANNEL_AXIS = {"input": 1, "output": 1, "weights": 2, "bias": 0}


def to_channels_last(tensor: str, values: Array) -> Array:
    """(batch, *field, channels) or (groups, out, *kernel, in). A bias is unchanged."""
    return np.moveaxis(values, _CHANNEL_AXIS[tensor], -1)


def from_channels_last(tensor: str, values: Array) -> Array:
    return np.moveaxis(values, -1, _CHANNEL_AXIS[tensor])


def junk(shape: Shape | int, dtype: np.dtype | type) -> Array:
    return np.array(JUNK, dtype)[np.arange(np.prod(shape, dtype=int)).reshape(shape) % len(JUNK)]


def _strided(values: Array) -> Array:
    """Every other element of the last axis."""
    return junk((*values.shape[:-1], 2 * values.shape[-1]), values.dtype)[..., ::2]


def _offset(values: Array) -> Array:
    """Dense, but not at the start of its buffer, and so not aligned for vector loads."""
    return junk(values.size + 3, values.dtype)[3:].reshape(values.shape)


def _window(values: Array) -> Array:
    """Cut from an array that is larger along its second axis and its last."""
    wider = [axis in (1, values.ndim - 1) for axis in range(values.ndim)]
    whole = junk(tuple(np.add(values.shape, np.multiply(wider, 2))), values.dtype)
    return whole[tuple(slice(1, -1) if is_wider else slice(None) for is_wider in wider)]


def _permuted(values: Array, axis: int = 1) -> Array:
    """This axis is the innermost in memory, as the second is in PyTorch's channels_last."""
    axis = min(values.ndim - 1, axis)
    return np.moveaxis(junk(np.moveaxis(values, axis, -1).shape, values.dtype), -1, axis)


VIEWS: dict[str, Callable[[Array], Array]] = {
    "dense": lambda values: np.empty(values.shape, values.dtype),
    "strided": _strided,
    "offset": _offset,
    "window": _window,
    "transposed": lambda values: junk(values.shape[::-1], values.dtype).T,
    "permuted": _permuted,
}


def placed(values: Array, view: str, tensor: str = "input") -> Array:
    """A copy of `values`, as this kind of view."""
    view = view if values.size else "dense"
    is_last = view == CHANNELS_LAST
    copy = _permuted(values, _CHANNEL_AXIS[tensor]) if is_last else VIEWS[view](values)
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
