"""The reference, written to be read. It builds every stage, and shares no code with the rest."""

import numpy as np

from convlab.conv.operations import Array, merge_groups, split_groups
from convlab.conv.params import ConvParams
from convlab.conv.transforms import Transform


def transform(values: Array, axis: int, how: Transform) -> Array:
    """Truncate, dilate, pad and flip one axis."""
    values = np.moveaxis(values, axis, 0)
    kept = values[how.truncation[0] : len(values) - how.truncation[1]]
    result = np.zeros((how.length(len(values)), *values.shape[1:]))
    result[how.padding[0] :: how.dilation][: len(kept)] = kept
    return np.moveaxis(result[::-1] if how.flip else result, 0, axis)


def untransform(values: Array, axis: int, how: Transform, size: int) -> Array:
    """Send every element back to where `transform` took it from; what was truncated gets zero."""
    values = np.moveaxis(values, axis, 0)
    result = np.zeros((size, *values.shape[1:]))
    kept = result[how.truncation[0] : size - how.truncation[1]]
    kept[...] = (values[::-1] if how.flip else values)[how.padding[0] :: how.dilation][: len(kept)]
    return np.moveaxis(result, 0, axis)


def forward(params: ConvParams, x: Array, w: Array) -> Array:
    x, w = _transformed(params, "input", x), _transformed(params, "kernel", w)
    y = np.zeros((params.batch, params.groups, params.out_channels, *_positions(params)))
    for tap in np.ndindex(w.shape[3:]):
        y += np.einsum("bgi...,goi->bgo...", x[_window(params, tap)], w[..., *tap])
    for axis, size in enumerate(params.output_field):
        y = untransform(y, 3 + axis, _spreading(params, axis), size)
    return merge_groups(y)


def input_gradient(params: ConvParams, dy: Array, w: Array) -> Array:
    dy, w = _transformed(params, "output", dy), _transformed(params, "kernel", w)
    dx = _transformed(params, "input", np.zeros(params.input_shape))
    for tap in np.ndindex(w.shape[3:]):
        dx[_window(params, tap)] += np.einsum("bgo...,goi->bgi...", dy, w[..., *tap])
    for axis, settings in enumerate(params.settings):
        dx = untransform(dx, 3 + axis, settings.input, settings.input_size)
    return merge_groups(dx)


def weight_gradient(params: ConvParams, x: Array, dy: Array) -> Array:
    x, dy = _transformed(params, "input", x), _transformed(params, "output", dy)
    dw = _transformed(params, "kernel", np.zeros(params.weights_shape))
    field = tuple(range(3, dw.ndim))
    for tap in np.ndindex(dw.shape[3:]):
        dw[..., *tap] = np.einsum("bgi...,bgo...->goi...", x[_window(params, tap)], dy).sum(field)
    for axis, settings in enumerate(params.settings):
        dw = untransform(dw, 3 + axis, settings.kernel, settings.kernel_size)
    return dw


def _transformed(params: ConvParams, tensor: str, values: Array) -> Array:
    if tensor != "kernel":
        channels = params.in_channels if tensor == "input" else params.out_channels
        values = split_groups(values, params.groups, channels)
    for axis, settings in enumerate(params.settings):
        how = _spreading(params, axis) if tensor == "output" else getattr(settings, tensor)
        values = transform(values, 3 + axis, how)
    return values


def _spreading(params: ConvParams, axis: int) -> Transform:
    """The output's truncation, stride and padding run backwards: one value per window position."""
    settings = params.settings[axis]
    spread = Transform(settings.output_padding, settings.stride, (0, 0), flip=False)
    lower = settings.output_truncation[0]
    upper = settings.window_positions - lower - spread.length(params.output_field[axis])
    return spread._replace(padding=(lower, upper))


def _positions(params: ConvParams) -> list[int]:
    return [settings.window_positions for settings in params.settings]


def _window(params: ConvParams, tap: tuple[int, ...]) -> tuple:
    """The inputs that one tap passes over as the kernel slides."""
    return ..., *(slice(start, start + count) for start, count in zip(tap, _positions(params)))
