"""Right 2-D kernels, for `mutation.py` to break.

The comment at the end of a line gives the line's roles, which decide what a fault in it may fairly
be called. Lines without a comment are not changed.
"""

# mypy: disable-error-code="assignment"

from typing import Any

import numpy as np
from numpy.typing import NDArray

import convlab as cl

Array = NDArray[Any]


def loops(params: cl.ConvParams, x: Array, w: Array) -> Array:
    """One tap of one group at a time, on just the outputs for which it is inside the input."""
    y = np.zeros(params.output_shape, np.float32)
    ins, outs = params.in_channels, params.out_channels
    (top, _), (left, _) = params.input_padding
    rows = np.arange(params.output_field[0]) * params.stride[0] - top  # window
    columns = np.arange(params.output_field[1]) * params.stride[1] - left  # window
    for group in range(params.groups):  # channels
        image = x[:, group * ins : (group + 1) * ins]  # channels
        result = y[:, group * outs : (group + 1) * outs]  # channels
        for i in range(params.kernel[0]):  # sum, window
            r = rows + i * params.kernel_dilation[0]  # window
            down = np.flatnonzero((r >= 0) & (r < params.field[0]))[:, None]  # border
            for j in range(params.kernel[1]):  # sum, window
                c = columns + j * params.kernel_dilation[1]  # window
                across = np.flatnonzero((c >= 0) & (c < params.field[1]))  # border
                taps = w[group, :, :, i, j]  # window, channels
                met = image[:, :, r[down], c[across]]  # window
                result[:, :, down, across] += np.einsum("bihw,oi->bohw", met, taps)  # sum
    return y


def im2col(params: cl.ConvParams, x: Array, w: Array, bias: Array) -> Array:
    """Gathers from flat planes, and makes one matrix product for each group."""
    batch, groups, ins, outs = params.batch, params.groups, params.in_channels, params.out_channels
    height, width = params.field
    i, j, row, column = np.ix_(*map(np.arange, (*params.kernel, *params.output_field)))
    r = row * params.stride[0] + i * params.kernel_dilation[0]  # window
    c = column * params.stride[1] + j * params.kernel_dilation[1]  # window
    r, c = r - params.input_padding[0][0], c - params.input_padding[1][0]  # window
    inside = (r >= 0) & (r < height) & (c >= 0) & (c < width)  # border
    offsets = np.where(inside, r * width + c, height * width)  # window, border
    planes = np.full((batch, groups, ins, height * width + 1), 0, np.float32)  # border
    planes[..., :-1] = x.reshape(batch, groups, ins, height * width)
    columns = planes.take(offsets, axis=-1, mode="clip")
    columns = columns.reshape(batch, groups, ins * i.size * j.size, row.size * column.size)
    y = w.reshape(groups, outs, ins * i.size * j.size) @ columns
    y += bias[np.arange(groups)[:, None] * outs + np.arange(outs)][..., None]  # bias
    return y.reshape(params.output_shape)


def blocked(params: cl.ConvParams, x: Array, w: Array, bias: Array) -> Array:
    """Strips of 64 columns with their halos, 32 filters at a time, over slices of 32 channels."""
    x = np.pad(x, [(0, 0), (0, 0), *params.input_padding])
    y = np.zeros(params.output_shape, np.float32)
    width, taps = params.output_field[1], params.kernel[1]
    for strip in range((width + 63) // 64):  # block
        left = strip * 64  # block
        right = min(left + 64, width)  # block
        halo = np.zeros((*x.shape[:3], right - left + taps - 1), np.float32)
        part = x[..., left : right + taps - 1]  # block, window
        halo[..., : part.shape[3]] = part[..., : halo.shape[3]]
        windows = np.lib.stride_tricks.sliding_window_view(halo, params.kernel, (2, 3))
        for first in range(0, params.out_channels, 32):  # block, channels
            filters = slice(first, first + 32)  # block, channels
            total = 0  # sum, bias
            for start in range(0, params.in_channels, 32):  # block, sum
                channels = slice(start, start + 32)  # block, sum
                weights = w[0, filters, channels]  # channels
                total += np.einsum("bihwkl,oikl->bohw", windows[:, channels], weights)  # sum
            total = total + bias[filters, None, None]  # bias
            y[:, filters, :, left:right] = np.maximum(total, 0)  # activation, block
    return y


def winograd(params: cl.ConvParams, x: Array, w: Array) -> Array:
    """F(2, 3) along the last axis, and a plain sum down the other."""
    rows, columns = params.output_field
    tiles = (columns + 1) // 2  # block
    x = np.pad(x, [(0, 0), (0, 0), *params.input_padding])
    x = np.pad(x, [(0, 0), (0, 0), (0, 0), (0, columns % 2)])
    y = np.zeros((params.batch, params.out_channels, rows, columns + columns % 2), np.float32)
    starts = np.arange(tiles) * 2  # block, window
    for i in range(3):  # sum, window
        a, b, c, d = (x[:, :, i : i + rows, starts + k] for k in range(4))  # window, block
        f, g, h = w[0, :, :, i, 0], w[0, :, :, i, 1], w[0, :, :, i, 2]  # window, channels
        data = a - c, b + c, c - b, b - d  # transform
        taps = f, (f + g + h) / 2, (f - g + h) / 2, h  # transform
        m = [np.einsum("bihw,oi->bohw", *pair) for pair in zip(data, taps)]
        y[..., starts] += m[0] + m[1] + m[2]  # transform, sum
        y[..., starts + 1] += m[1] - m[2] - m[3]  # transform, sum
    return y[..., :columns]


def integer(params: cl.ConvParams, x: Array, w: Array, bias: Array, q: Any) -> Array:
    """Multiplies the stored numbers, corrects for their zero points, and fuses a ReLU6."""
    x_zero, y_zero = q.x_zero_point, q.y_zero_point
    w_zero, w_scale, bias = (a[:, None, None] for a in (q.w_zero_point, q.w_scale, bias))
    fill = x_zero  # zero, border
    x = np.pad(x.astype(np.int64), [(0, 0), (0, 0), *params.input_padding], constant_values=fill)
    w = w[0].astype(np.int64)
    windows = np.lib.stride_tricks.sliding_window_view(x, params.kernel, (2, 3))
    windows = windows[:, :, :: params.stride[0], :: params.stride[1]]  # window
    count = params.in_channels * params.kernel[0] * params.kernel[1]  # zero
    x_sums, w_sums = windows.sum((1, 4, 5))[:, None], w.sum((1, 2, 3))[:, None, None]
    sums = np.einsum("bihwkl,oikl->bohw", windows, w)
    sums = sums - w_zero * x_sums - x_zero * w_sums + count * x_zero * w_zero  # zero, sum
    sums = sums + bias  # bias
    multiplier = q.x_scale * w_scale / q.y_scale  # scale
    y = np.rint(sums * multiplier) + y_zero  # scale, zero
    y = np.clip(y, y_zero, y_zero + np.rint(6 / q.y_scale))  # activation, zero, scale
    return np.clip(y, 0, 255).astype(np.uint8)  # scale


PADDED = ["batch", "input_padding", "uneven_padding"]
STRIDED = [*PADDED, "stride"]
GENERAL = [*STRIDED, "groups", "kernel_dilation"]
# Each kernel's options for `verify`, and the arguments of its `Supports`.
KERNELS: dict[Any, tuple[dict[str, Any], dict[str, Any]]] = {
    loops: ({}, {"only": GENERAL}),
    im2col: ({"bias": True}, {"only": GENERAL}),
    blocked: ({"bias": True, "activation": "relu"}, {"only": PADDED}),
    winograd: ({"precision": cl.Precision(inexact=True)}, {"only": PADDED, "kernel": 3}),
    integer: (
        {"bias": True, "activation": "relu6", "quantization": cl.Quantization(per_channel=True)},
        {"only": STRIDED},
    ),
}
