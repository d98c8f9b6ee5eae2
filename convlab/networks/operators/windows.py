"""Pooling and resizing. Both work along one axis at a time, and each output reads a few inputs."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, Literal, NamedTuple

import numpy as np

from convlab._support import ConvLabError, require_memory
from convlab.conv import Array

Sizes = Sequence[int] | None


class Taps(NamedTuple):
    """Along one axis, what each output reads. Both tables are outputs x taps."""

    axis: int
    inputs: Array  # a tap that falls outside reads some other input of its window again
    weights: Array | None  # None asks for the largest


def apply(windows: Callable[..., list[Taps]], x: Array, *settings: Any, **attributes: Any) -> Array:
    for axis, inputs, weights in windows(x, *settings, **attributes):
        read = map(partial(np.take, x, axis=axis), inputs.T)
        if weights is None:
            x = reduce(np.maximum, read)
        else:
            weights = weights.T.astype(np.promote_types(x.dtype, np.float32))
            weights = weights.reshape(*weights.shape, *[1] * (x.ndim - axis - 1))
            # Zero times infinity must stay zero.
            x = reduce(np.add, (np.where(w, values, 0) * w for values, w in zip(read, weights)))
    return x


def pool(
    is_mean: bool,
    x: Array,
    *,
    kernel_shape: Sequence[int],
    strides: Sizes = None,
    dilations: Sizes = None,
    pads: Sizes = None,
    auto_pad: Literal["", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"] = "NOTSET",
    ceil_mode: Literal[0, 1] = 0,
    count_include_pad: Literal[0, 1] = 0,
    storage_order: int = 0,  # concerns only MaxPool's indices, which the host works out
    p: int = 2,  # as it does all of an LpPool
) -> list[Taps]:
    rank, windows = x.ndim - 2, list[Taps]()
    pads = pads if pads and auto_pad in ("", "NOTSET") else [0] * 2 * rank
    axes = x.shape[2:], kernel_shape, strides or [1] * rank, dilations or [1] * rank
    for size, taps, stride, gap, lower, upper in zip(*axes, pads[:rank], pads[rank:], strict=True):
        if min(taps, stride, gap) < 1 or min(lower, upper) < 0:
            raise ConvLabError("kernel_shape, strides and dilations start at 1, and pads at 0")
        span = (taps - 1) * gap + 1
        if auto_pad.startswith("SAME"):
            # onnxruntime pads as if there were no dilation; ONNX's tests overrule it for a mean.
            total = (size - 1) // stride * stride + (span if is_mean else taps) - size
            lower = int((total + (auto_pad == "SAME_LOWER")) / 2)
            upper = total - lower
        # Rounding up may add a window that hangs over the end, but none that starts in the padding.
        last = size + upper - span + ceil_mode * (stride - 1)
        require_memory("listing its windows", 32 * taps * (last + lower + stride) // stride)
        starts = np.arange(-lower, min(last, size - 1 if ceil_mode else last) + 1, stride)
        inputs = starts[:, None] + gap * np.arange(taps)
        is_real = (inputs >= 0) & (inputs < size)
        if not len(starts) or not is_real.any(axis=1).all():
            raise ConvLabError(
                f"a window of {span} does not suit an axis of {size} with pads {lower} and {upper}"
            )
        counted = (inputs < size + upper if count_include_pad else is_real).sum(1, keepdims=True)
        inputs = np.where(is_real, inputs, (inputs * is_real).max(axis=1, keepdims=True))
        windows.append(Taps(2 + len(windows), inputs, is_real / counted if is_mean else None))
    return windows


def resize(
    x: Array,
    roi: Array | None = None,  # concerns only tf_crop_and_resize
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    coordinate_transformation_mode: Literal[
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
    ] = "half_pixel",
    nearest_mode: Literal[
        "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
    ] = "round_prefer_floor",
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    axes: Sizes = None,
    antialias: Literal[0, 1] = 0,
    exclude_outside: Literal[0, 1] = 0,
    cubic_coeff_a: float = -0.75,
    extrapolation_value: float = 0,  # as roi
) -> list[Taps]:
    chosen = [range(x.ndim)[axis] for axis in axes or range(x.ndim)]
    before = np.array([x.shape[axis] for axis in chosen], np.float32)
    after, factors = _sizes_and_scales(before, scales, sizes, keep_aspect_ratio_policy)
    if (factors <= 0).any():
        raise ConvLabError(f"scales and sizes must be above 0, but the scales are {factors}")
    windows = []
    for axis, size, new_size, scale in zip(chosen, before, after, factors, strict=True):
        if scale == 1 or np.array_equal(before, after):  # the runtimes then just copy
            continue
        places = _places(size, new_size, scale, coordinate_transformation_mode)[:, None]
        if mode == "nearest":
            inputs, weights = _NEAREST[nearest_mode](places), None
        else:
            # Against aliasing, the filter widens as much as the picture shrinks.
            squeeze = min(scale, 1) if antialias else 1
            reach = int(np.ceil((1 if mode == "linear" else 2) / squeeze))
            inputs = np.floor(places) + np.arange(1 - reach, 1 + reach)
            weights = _filter(np.abs(inputs - places) * squeeze, mode, cubic_coeff_a)
            weights *= (inputs >= 0) & (inputs < size) if exclude_outside else 1
            weights /= weights.sum(axis=1, keepdims=True)
        windows.append(Taps(axis, inputs.clip(0, size - 1).astype(int), weights))
    return windows


def upsample(
    x: Array, scales: Any = None, *, mode: Literal["nearest", "linear"] = "nearest"
) -> list[Taps]:
    """Upsample, and Resize before opset 11."""
    settings: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": "asymmetric"}
    down, up = (resize(x, None, scales, nearest_mode=way, **settings) for way in ("ceil", "floor"))
    return [less if scales[less.axis] < 1 else more for less, more in zip(down, up)]


_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _sizes_and_scales(
    before: Array, scales: Array | None, sizes: Array | None, policy: str
) -> tuple[Array, Array]:
    """All is in float32, as in the runtimes, since it decides which way ties fall."""
    if sizes is None or not sizes.size:
        factors: Array = np.asarray(scales, np.float32)
        return np.floor(before * factors), factors
    factors = sizes.astype(np.float32) / before
    if policy == "stretch":
        return sizes.astype(np.float32), factors
    factors[:] = factors.min() if policy == "not_larger" else factors.max()
    return np.floor(before * factors + 0.5), factors


def _places(size: Any, new_size: Any, scale: Any, mode: str) -> Array:
    """Where each output lies among the inputs."""
    outputs: Array = np.arange(new_size, dtype=np.float32)
    if new_size == 1 and mode in ("align_corners", "pytorch_half_pixel"):
        return outputs
    if mode == "align_corners":
        return outputs * (size - 1) / (new_size - 1)
    if mode == "asymmetric":
        return outputs / scale
    centres: Array = (outputs + 0.5) / scale
    if mode == "half_pixel_symmetric":
        centres += size / 2 * (1 - new_size / (scale * size))
    return centres if mode == "tf_half_pixel_for_nn" else centres - 0.5


def _filter(distance: Array, mode: str, a: float) -> Array:
    if mode == "linear":
        return np.maximum(1 - distance, 0)
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, far * (distance < 2))
