"""The operators for which ONNX's own implementation is too slow, or wrong in some opset.

Inputs are the positional arguments, and attributes the keywords. What was an attribute in old
opsets and is an input in new ones thus arrives either way. Anything else is an error.
"""

import math
from typing import Any, Literal

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype
from onnx.numpy_helper import to_array

from convlab.conv import Array, by_channel
from convlab.networks.operators.quantised import saturated

Reduction = Literal["none", "add", "mul", "max", "min"]
_COMBINE: dict = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
_GRID = np.linspace(0, 6, 6 * 1024 + 1)  # beyond 6, erf is 1 to the last bit
_ERF = np.array([math.erf(point) for point in _GRID])
_SLOPE = 2 / math.sqrt(math.pi) * np.exp(-(_GRID**2))


def erf(x: Array) -> Array:
    """Three terms of Taylor's series about the nearest point of a table: good to 1e-10."""
    size = np.minimum(np.abs(x), 6)
    point = np.rint(np.fmin(size, 6) * 1024).astype(np.intp)
    rest = size - _GRID[point]
    return np.copysign(_ERF[point] + _SLOPE[point] * rest * (1 - _GRID[point] * rest), x)


def gelu(x: Array, *, approximate: Literal["none", "tanh"] = "none") -> Array:
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x / 2 * (1 + erf(x / math.sqrt(2)))


def is_training(ratio: Any = None, training_mode: Any = False) -> bool:
    return bool(training_mode and ratio != 0)


def dropout(
    x: Array, *settings: Any, ratio: Any = 0, seed: int = 0, is_test: Literal[1] = 1
) -> Array:
    if is_training(*settings):
        raise ValueError("it is in training mode, and so random")
    return x


def softmax(x: Array, *, axis: int = -1) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def log_softmax(x: Array, *, axis: int = -1) -> Array:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def hardmax(x: Array, *, axis: int = -1) -> Array:
    return np.indices(x.shape, sparse=True)[axis] == x.argmax(axis, keepdims=True)


def flattened(function: Any, x: Array, *, axis: int = 1) -> Array:
    """Before opset 13, a softmax covers all axes from `axis` on."""
    return function(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))).reshape(x.shape)


def batch_norm(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,  # concerns only training
    training_mode: Literal[0] = 0,
    spatial: Literal[1] = 1,
) -> Array:
    factor = scale / np.sqrt(variance + epsilon)
    return x * by_channel(factor, x.ndim) + by_channel(bias - mean * factor, x.ndim)


def group_norm(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> Array:
    groups = x.reshape(len(x), num_groups, -1)
    groups = groups - groups.mean(-1, keepdims=True)
    groups /= np.sqrt((groups**2).mean(-1, keepdims=True) + epsilon)
    # Before opset 21, the channels of a group share one scale and one bias.
    scale, bias = (by_channel(np.repeat(v, x.shape[1] // len(v)), x.ndim) for v in (scale, bias))
    return groups.reshape(x.shape) * scale + bias


def quantise(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,  # concerns only codes of FP8
    precision: Literal[0, 1] = 0,
) -> Array:
    dtype = tensor_dtype_to_np_dtype(output_dtype) if output_dtype else np.dtype(np.uint8)
    codes = np.rint(x / _along(scale, x, axis, block_size))
    if zero_point is not None:
        codes, dtype = codes + _along(zero_point, x, axis, block_size), zero_point.dtype
    return saturated(codes, dtype)


def dequantise(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,  # the caller rounds to it
) -> Array:
    codes = x.astype(np.promote_types(scale.dtype, np.float32))
    if zero_point is not None:
        codes -= _along(zero_point, x, axis, block_size)
    return codes * _along(scale, x, axis, block_size)


def _along(numbers: Array, x: Array, axis: int, block_size: int) -> Array:
    """Scales or zero points: one for the tensor, for each index of an axis, or for each block."""
    if numbers.size == 1:
        return numbers.reshape(())
    if block_size:
        return np.take(numbers, np.arange(x.shape[axis]) // block_size, axis)
    return numbers.reshape(x.shape[axis], *[1] * (x.ndim - 1 - axis % x.ndim))


def filled(shape: Array, *, value: Any = None) -> Array:
    """ConstantOfShape. However large it is, it takes no memory."""
    return np.broadcast_to(np.float32(0) if value is None else to_array(value).ravel()[0], shape)


def squeeze(x: Array, axes: Any = None) -> Array:
    return np.squeeze(x, None if axes is None or not np.size(axes) else tuple(np.ravel(axes)))


def slice_(x: Array, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Array:
    return x[slices(x.shape, starts, ends, axes, steps)]


def slices(shape: tuple, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> tuple:
    index = [slice(None)] * len(shape)
    axes = range(len(starts)) if axes is None else axes
    steps = [1] * len(starts) if steps is None else steps
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards, Python takes a start before the beginning for nothing at all.
        index[axis] = slice(max(int(start), -shape[axis]), int(end), int(step))
    return tuple(index)


def pad(
    x: Array,
    pads: Any,
    value: Any = None,
    axes: Any = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Array:
    """Negative pads crop."""
    widths = np.zeros((x.ndim, 2), int)
    widths[slice(None) if axes is None else axes] = np.reshape(pads, (2, -1)).T
    added, crops = np.maximum(widths, 0), np.maximum(-widths, 0)
    kept = tuple(slice(lower, -upper or None) for lower, upper in crops)
    if mode != "constant":
        return np.pad(x[kept], added, mode)
    fill = np.ravel(value)[0] if value is not None and np.size(value) else 0
    return np.pad(x, added, constant_values=fill)[kept]


def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return x[_index(indices, axis)]


def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: Reduction = "none"
) -> Array:
    places = np.stack(np.broadcast_arrays(*_index(indices, axis)), -1)
    return scatter_nd(x, places, updates, reduction=reduction)


def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: Reduction = "none") -> Array:
    result, index = x.copy(), tuple(np.moveaxis(indices, -1, 0))
    if reduction == "none":
        result[index] = updates
    else:
        _COMBINE[reduction].at(result, index, updates)
    return result


def _index(indices: Array, axis: int) -> tuple[Array, ...]:
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return tuple(index)
