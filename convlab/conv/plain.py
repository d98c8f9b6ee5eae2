"""The reference, written to be read.

It builds every stage as an array, and measures those arrays for its sizes. From the parameters it
takes only the numbers that the user wrote, so it shares no arithmetic with the code that it checks.
"""

import numpy as np

from convlab.conv.operations import Array
from convlab.conv.params import ConvParams
from convlab.conv.transforms import Transform


def transform(values: Array, axis: int, how: Transform) -> Array:
    """Truncate, dilate, pad and flip one axis."""
    values = np.moveaxis(values, axis, 0)
    kept = values[how.truncation[0] : len(values) - how.truncation[1]]
    dilated = max((len(kept) - 1) * how.dilation + 1, 0)
    result = np.zeros((how.padding[0] + dilated + how.padding[1], *values.shape[1:]))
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
    x, w = _inputs(params, x), _weights(params, w)
    y = np.zeros((params.batch, params.groups, params.out_channels, *_positions(x, w)))
    for tap in np.ndindex(w.shape[3:]):
        y += np.einsum("bgi...,goi->bgo...", x[_window(tap, y)], w[..., *tap])
    y = np.pad(y[_kept(params, y)], [(0, 0)] * 3 + list(params.output_padding))
    return y.reshape(params.batch, params.groups * params.out_channels, *y.shape[3:])


def input_gradient(params: ConvParams, dy: Array, w: Array) -> Array:
    shape = (params.batch, params.groups * params.in_channels, *params.field)
    dx, w = _inputs(params, np.zeros(shape)), _weights(params, w)
    dy = _at_every_position(params, dy, _positions(dx, w))
    for tap in np.ndindex(w.shape[3:]):
        dx[_window(tap, dy)] += np.einsum("bgo...,goi->bgi...", dy, w[..., *tap])
    for axis, settings in enumerate(params.settings):
        dx = untransform(dx, 3 + axis, settings.input, settings.input_size)
    return dx.reshape(shape)


def weight_gradient(params: ConvParams, x: Array, dy: Array) -> Array:
    shape = (params.groups, params.out_channels, params.in_channels, *params.kernel)
    x, dw = _inputs(params, x), _weights(params, np.zeros(shape))
    dy = _at_every_position(params, dy, _positions(x, dw))
    field = tuple(range(3, dw.ndim))
    for tap in np.ndindex(dw.shape[3:]):
        dw[..., *tap] = np.einsum("bgi...,bgo...->goi...", x[_window(tap, dy)], dy).sum(field)
    for axis, settings in enumerate(params.settings):
        dw = untransform(dw, 3 + axis, settings.kernel, settings.kernel_size)
    return dw


def _inputs(params: ConvParams, x: Array) -> Array:
    x = np.reshape(x, (params.batch, params.groups, params.in_channels, *params.field))
    for axis, settings in enumerate(params.settings):
        x = transform(x, 3 + axis, settings.input)
    return x


def _weights(params: ConvParams, w: Array) -> Array:
    for axis, settings in enumerate(params.settings):
        w = transform(w, 3 + axis, settings.kernel)
    return w


def _positions(x: Array, w: Array) -> list[int]:
    """In how many places the kernel fits on the input, along each axis."""
    return [size - taps + 1 for size, taps in zip(x.shape[3:], w.shape[3:])]


def _window(tap: tuple[int, ...], y: Array) -> tuple:
    """The inputs that one tap passes over as the kernel slides."""
    return ..., *(slice(start, start + count) for start, count in zip(tap, y.shape[3:]))


def _kept(params: ConvParams, y: Array) -> tuple:
    """The positions that are left after the output's truncation and stride."""
    axes = zip(params.output_truncation, params.stride, y.shape[3:])
    return ..., *(slice(lower, size - upper, stride) for (lower, upper), stride, size in axes)


def _at_every_position(params: ConvParams, dy: Array, positions: list[int]) -> Array:
    """The output's padding, stride and truncation run backwards. A skipped position gets zero."""
    dy = np.reshape(dy, (params.batch, params.groups, params.out_channels, *np.shape(dy)[2:]))
    axes = zip(params.output_padding, dy.shape[3:])
    inside: tuple = (..., *(slice(lower, size - upper) for (lower, upper), size in axes))
    spread = np.zeros((*dy.shape[:3], *positions))
    spread[_kept(params, spread)] = dy[inside]
    return spread
