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


def loops(params: cl.ConvParams, x: Array, w: Array, bias: Array) -> Array:
    """Shifts and adds slices, whose bounds are worked out so that no padding is ever stored."""

    def reach(axis: int, tap: int) -> tuple[slice, slice]:
        step, size = params.stride[axis], params.field[axis]
        offset = tap * params.kernel_dilation[axis] - params.input_padding[axis][0]  # window
        first = max(0, (step - 1 - offset) // step)  # border, window
        stop = min(params.output_field[axis], (size - 1 - offset) // step + 1)  # border, window
        count = max(stop - first, 0)
        start = first * step + offset  # window
        return slice(first, first + count), slice(start, start + count * step, step)

    groups, ins, outs = params.groups, params.in_channels, params.out_channels
    x = x[:, np.arange(groups)[:, None] * ins + np.arange(ins)]  # channels
    y = np.zeros((params.batch, groups, outs, *params.output_field), np.float32)
    for tap in range(params.kernel[0] * params.kernel[1]):  # sum, window
        i, j = tap // params.kernel[1], tap % params.kernel[1]  # window
        (rows, down), (columns, across) = reach(0, i), reach(1, j)  # window
        products = np.einsum("bgihw,goi->bgohw", x[..., down, across], w[..., i, j])  # window
        y[..., rows, columns] += products  # sum
    return y.reshape(params.output_shape) + bias[:, None, None]  # bias


def im2col(params: cl.ConvParams, x: Array, w: Array) -> Array:
    """Copies into a padded, channels-last image, and gathers a row of patches for each output."""
    (top, bottom), (left, right) = params.input_padding
    height, width = params.field
    groups, ins, outs = params.groups, params.in_channels, params.out_channels
    pitch = left + width + right
    shape = params.batch, top + height + bottom, pitch, groups * ins
    image = np.full(shape, 0, np.float32)  # border
    image[:, top : top + height, left : left + width] = x.transpose(0, 2, 3, 1)  # window, border
    place, tap = np.arange(np.prod(params.output_field)), np.arange(np.prod(params.kernel))
    row, column = place // params.output_field[1], place % params.output_field[1]  # window
    i, j = tap // params.kernel[1], tap % params.kernel[1]  # window
    corners = row * params.stride[0] * pitch + column * params.stride[1]  # window
    steps = i * params.kernel_dilation[0] * pitch + j * params.kernel_dilation[1]  # window
    patches = image.reshape(params.batch, -1, groups * ins).take(
        corners[:, None] + steps, axis=1, mode="wrap"
    )
    y = np.zeros((params.batch, place.size, groups * outs), np.float32)
    for group in range(groups):  # channels
        mine = patches[..., group * ins : group * ins + ins]  # channels
        matrix = w[group].transpose(2, 3, 1, 0).reshape(tap.size * ins, outs)
        product = mine.reshape(params.batch, place.size, -1) @ matrix
        y[..., group * outs : group * outs + outs] = product  # channels
    return y.transpose(0, 2, 1).reshape(params.output_shape)


def blocked(params: cl.ConvParams, x: Array, w: Array, bias: Array) -> Array:
    """Bands of 48 rows with their halos, and a product in panels of 24 filters by 128 terms."""
    x = np.pad(x, [(0, 0), (0, 0), *params.input_padding])
    y = np.zeros(params.output_shape, np.float32)
    height, outs, matrix = params.output_field[0], params.out_channels, w.reshape(w.shape[1], -1)
    depth = matrix.shape[1]
    for top in range(0, height, 48):  # block
        rows = min(48, height - top)  # block
        band = np.zeros((*x.shape[:2], rows + params.kernel[0] - 1, x.shape[3]), np.float32)
        loaded = x[:, :, top : top + rows + params.kernel[0] - 1]  # block, window
        band[:, :, : loaded.shape[2]] = loaded[:, :, : band.shape[2]]
        windows = np.lib.stride_tricks.sliding_window_view(band, params.kernel, (2, 3))
        packed = windows.transpose(0, 2, 3, 1, 4, 5).reshape(-1, depth)
        for panel in range((outs - 1) // 24 + 1):  # block, channels
            filters = slice(panel * 24, (panel + 1) * 24)  # block, channels
            total = np.zeros((len(packed), 1), np.float32) + bias[filters]  # bias
            for part in range((depth + 127) // 128):  # block, sum
                terms = slice(part * 128, part * 128 + 128)  # block, sum
                total += packed[:, terms] @ matrix[filters, terms].T  # sum
            total = np.clip(total, 0, 6)  # activation
            total = total.reshape(params.batch, rows, y.shape[3], -1).transpose(0, 3, 1, 2)
            y[:, filters, top : top + rows] = total  # block
    return y


def winograd(params: cl.ConvParams, x: Array, w: Array) -> Array:
    """F(2 x 2, 3 x 3). Each transform works along the first axis, and is applied twice."""

    def of_data(d: Array) -> Array:
        parts = d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]  # transform
        return np.stack(parts, axis=1)

    def of_taps(g: Array) -> Array:
        ends = g[0] + g[2]  # transform
        parts = g[0], (ends + g[1]) / 2, (ends - g[1]) / 2, g[2]  # transform
        return np.stack(parts, axis=1)

    def of_products(m: Array) -> Array:
        parts = m[0] + m[1] + m[2], m[1] - m[2] - m[3]  # transform, sum
        return np.stack(parts, axis=1)

    height, width = params.output_field
    x = np.pad(x, [(0, 0), (0, 0), *params.input_padding])
    x = np.pad(x, [(0, 0), (0, 0), (0, 3), (0, 3)]).transpose(2, 3, 0, 1)
    i, j, row, column = np.ix_(*map(np.arange, (4, 4, (height + 1) // 2, (width + 1) // 2)))
    tiles = x[row * 2 + i, column * 2 + j]  # block, window
    data, taps = of_data(of_data(tiles)), of_taps(of_taps(w[0].transpose(2, 3, 0, 1)))
    y = of_products(of_products(np.einsum("klrcbi,kloi->klrcbo", data, taps)))
    y = y.transpose(4, 5, 2, 0, 3, 1).reshape(*params.output_shape[:2], 2 * row.size, -1)
    return y[:, :, :height, :width]  # block, window


def integer(params: cl.ConvParams, x: Array, w: Array, bias: Array, q: Any) -> Array:
    """Folds the input's zero point into the bias, scales in fixed point, and fuses a ReLU."""
    x_zero, w_zero, y_zero = q.x_zero_point, q.w_zero_point[:, None, None, None], q.y_zero_point
    w = w[0].astype(np.int64) - w_zero  # zero
    folded = bias - x_zero * w.sum((1, 2, 3))  # zero, bias
    padding = [(0, 0), (0, 0), *params.input_padding]
    x = np.pad(x.astype(np.int64), padding, constant_values=x_zero)  # zero, border
    windows = np.lib.stride_tricks.sliding_window_view(x, params.kernel, (2, 3))
    windows = windows[:, :, 0 :: params.stride[0], 0 :: params.stride[1]]  # window
    sums = np.tensordot(windows, w, ((1, 4, 5), (1, 2, 3)))
    sums += folded  # zero, bias, sum
    fraction, exponent = np.frexp(q.x_scale * np.float64(q.w_scale) / q.y_scale)  # scale
    multiplier = np.rint(fraction * 2**31).astype(np.int64)  # scale
    shift = 31 - exponent.astype(np.int64)  # scale
    steps = (sums * multiplier + (1 << (shift - 1))) >> shift  # scale
    steps = np.maximum(steps, 0)  # activation
    y = np.minimum(steps + y_zero, 255)  # scale, zero
    return y.astype(np.uint8).transpose(0, 3, 1, 2)


def per_tap_dw(params: cl.ConvParams, x: Array, dy: Array) -> Array:
    """A weight gradient: dy times the inputs that each tap met, four batch items at once."""
    groups, ins, outs = params.groups, params.in_channels, params.out_channels
    height, width = params.output_field
    x = np.pad(x, [(0, 0), (0, 0), *params.input_padding])
    dw = np.zeros(params.weights_shape, np.float32)
    for first in range(0, params.batch, 4):  # block, sum
        items = slice(first, min(first + 4, params.batch))  # block, sum
        for group in range(groups):  # channels
            mine = x[items, group * ins : (group + 1) * ins]  # channels
            errors = dy[items, group * outs : (group + 1) * outs]  # channels
            for i in range(params.kernel[0]):  # window
                rows = (
                    np.arange(height) * params.stride[0] + i * params.kernel_dilation[0]
                )  # window
                for j in range(params.kernel[1]):  # window
                    left = j * params.kernel_dilation[1]  # window
                    met = mine[:, :, rows, left :: params.stride[1]][..., :width]  # window
                    dw[group, :, :, i, j] += np.einsum("bohw,bihw->oi", errors, met)  # sum, window
    return dw


def col2im_dx(params: cl.ConvParams, dy: Array, w: Array) -> Array:
    """An input gradient: a product in slices of 16 filters, stamped into a padded image and cut."""
    (top, bottom), (left, right) = params.input_padding
    height, width = params.field
    batch, groups, outs = params.batch, params.groups, params.out_channels
    dy = dy.reshape(batch, groups, outs, *params.output_field)
    stamps = np.zeros((batch, groups, *w.shape[2:], *params.output_field), np.float32)
    for part in range((outs + 15) // 16):  # block, sum
        some = slice(16 * part, 16 * part + 16)  # block, sum
        stamps += np.einsum("bgohw,goikl->bgiklhw", dy[:, :, some], w[:, some])  # sum
    padded = top + height + bottom, left + width + right  # window, border
    image = np.zeros((batch, groups, params.in_channels, *padded), np.float32)
    row, column = np.ix_(*map(np.arange, params.output_field))
    for i in range(params.kernel[0]):  # window, sum
        down = row * params.stride[0] + i * params.kernel_dilation[0]  # window
        for j in range(params.kernel[1]):  # window, sum
            across = column * params.stride[1] + j * params.kernel_dilation[1]  # window
            image[..., down, across] += stamps[:, :, :, i, j]  # sum, window
    dx = image[..., top : top + height, left : left + width]  # window, border
    return dx.reshape(batch, -1, *dx.shape[3:])


def line_buffer(params: cl.ConvParams, x: Array, w: Array, bias: Array) -> Array:
    """Streams rows through a ring of as many lines as it has taps, and sizes its own output."""
    (top, bottom), (left, right) = params.input_padding
    (height, width), (tall, wide) = params.field, params.kernel
    count = (left + width + right - wide) // params.stride[1] + 1  # window
    ring = np.zeros((tall, *x.shape[:2], left + width + right), np.float32)
    taps = np.arange(count)[:, None] * params.stride[1] + np.arange(wide)  # window
    lines = []
    for row in range(top + height + bottom):  # window, border
        source = row - top  # window, border
        line = x[:, :, source] if 0 <= source < height else 0  # border, window
        ring[row % tall, :, :, left : left + width] = line  # window, border
        start = row - tall + 1  # window
        if start >= 0 and start % params.stride[0] == 0:  # window
            window = ring[(start + np.arange(tall)) % tall][..., taps]  # window
            lines.append(np.einsum("kbicl,oikl->boc", window, w[0]) + bias[:, None])  # bias
    return np.stack(lines, axis=2)


def upsampled_dx(params: cl.ConvParams, dy: Array, w: Array) -> Array:
    """An input gradient as a forward pass: dy is spread by the stride, and the taps reversed."""
    (top, _), (left, _) = params.input_padding
    (height, width), (tall, wide) = params.field, params.kernel
    down, across = params.stride
    reach = height + top + tall + dy.shape[2] * down, width + left + wide + dy.shape[3] * across
    spread = np.zeros((*dy.shape[:2], *reach), np.float32)
    rows = tall - 1 + np.arange(dy.shape[2]) * down  # window
    columns = wide - 1 + np.arange(dy.shape[3]) * across  # window
    spread[:, :, rows[:, None], columns] = dy
    dx = np.zeros(params.input_shape, np.float32)
    for i in range(tall):  # window, sum
        for j in range(wide):  # window, sum
            met = spread[:, :, top + i :, left + j :][:, :, :height, :width]  # window, border
            taps = w[0, :, :, tall - 1 - i, wide - 1 - j]  # window
            dx += np.einsum("bohw,oi->bihw", met, taps)  # sum
    return dx


def row_products(params: cl.ConvParams, x: Array, w: Array) -> Array:
    """Multiplies each tap with the whole image, 8 channels at a time, and shifts and adds those."""
    x = np.pad(x, [(0, 0), (0, 0), *params.input_padding])
    planes = np.zeros((len(x), w.shape[1], *params.kernel, *x.shape[2:]), np.float32)
    for first in range(0, params.in_channels, 8):  # block, sum
        some = slice(first, first + 8)  # block, sum
        planes += np.einsum("bihw,oikl->boklhw", x[:, some], w[0, :, some])  # sum
    height = x.shape[2] - (params.kernel[0] - 1) * params.kernel_dilation[0]  # window
    width = x.shape[3] - (params.kernel[1] - 1) * params.kernel_dilation[1]  # window
    y = np.zeros((*planes.shape[:2], height, width), np.float32)
    for i, j in np.ndindex(params.kernel):
        top, left = i * params.kernel_dilation[0], j * params.kernel_dilation[1]  # window
        y += planes[:, :, i, j, top : top + height, left : left + width]  # window, sum
    return y[:, :, :: params.stride[0], :: params.stride[1]]  # window


def patches_dw(params: cl.ConvParams, x: Array, dy: Array) -> Array:
    """A weight gradient: each row of outputs gathers its patches, and adds one product."""
    x = np.pad(x, [(0, 0), (0, 0), *params.input_padding])
    tall, wide = params.kernel
    down, across = params.stride
    columns = np.arange(dy.shape[3])[:, None] * across  # window
    columns = columns + np.arange(wide) * params.kernel_dilation[1]  # window
    dw = np.zeros((dy.shape[1], x.shape[1], tall, wide), np.float32)
    for row in range(dy.shape[2]):  # window, sum
        rows = row * down + np.arange(tall) * params.kernel_dilation[0]  # window
        patches = x[:, :, rows][..., columns]
        for item in range(params.batch):  # sum
            dw += np.einsum("oc,ikcl->oikl", dy[item, :, row], patches[item])  # sum
    return dw[None]


def scattered(params: cl.ConvParams, x: Array, w: Array, bias: Array) -> Array:
    """Input-stationary: each tap's products are added into a full result, which is then cut."""
    (top, bottom), (left, right) = params.input_padding
    (height, width), (tall, wide) = params.field, params.kernel
    size = top + height + bottom + tall, left + width + right + wide
    full = np.zeros((len(x), len(bias), *size), np.float32)
    for i in range(tall):  # window, sum
        row = top + tall - 1 - i  # window, border
        for j in range(wide):  # window, sum
            column = left + wide - 1 - j  # window, border
            products = np.einsum("bihw,oi->bohw", x, w[0, :, :, i, j])  # window
            full[:, :, row : row + height, column : column + width] += products  # window, sum
    y = full[:, :, tall - 1 : top + height + bottom, wide - 1 : left + width + right]  # window
    y = y[:, :, :: params.stride[0], :: params.stride[1]]  # window
    return y + bias[:, None, None]  # bias


def polyphase(params: cl.ConvParams, x: Array, w: Array, bias: Array) -> Array:
    """Splits the image and the taps by their phase in the stride, and adds the unstrided parts."""
    x = np.pad(x, [(0, 0), (0, 0), *params.input_padding])
    (height, width), (down, across) = params.output_field, params.stride
    y = np.zeros(params.output_shape, np.float32)
    y += bias[:, None, None]  # bias
    for row in range(min(down, params.kernel[0])):  # window, sum
        for column in range(min(across, params.kernel[1])):  # window, sum
            image = x[:, :, row::down, column::across]  # window
            taps = w[0, :, :, row::down, column::across]  # window
            tall, wide = taps.shape[2:]
            image = image[:, :, : height + tall - 1, : width + wide - 1]  # window
            windows = np.lib.stride_tricks.sliding_window_view(image, (tall, wide), (2, 3))
            y += np.einsum("bihwkl,oikl->bohw", windows, taps)  # sum
    return y


def gathered_dx(params: cl.ConvParams, dy: Array, w: Array) -> Array:
    """An input gradient: each input finds the output that met it under each tap, if one did."""

    def met(axis: int, tap: int) -> tuple[Array, Array]:
        step, count = params.stride[axis], params.output_field[axis]
        place = np.arange(params.field[axis]) + params.input_padding[axis][0]  # window
        start = place - tap * params.kernel_dilation[axis]  # window
        output = start // step  # window
        is_met = (start % step == 0) & (output >= 0) & (output < count)  # window, border
        return output.clip(0, count - 1), is_met  # window, border

    ins, outs = params.in_channels, params.out_channels
    dx = np.zeros(params.input_shape, np.float32)
    for i, j in np.ndindex(params.kernel):
        (rows, has_row), (columns, has_column) = met(0, i), met(1, j)  # window
        errors = np.where(has_row[:, None] & has_column, dy[:, :, rows[:, None], columns], 0)
        for group in range(params.groups):  # channels
            mine = errors[:, group * outs : (group + 1) * outs]  # channels
            products = np.einsum("bohw,oi->bihw", mine, w[group, :, :, i, j])  # window
            dx[:, group * ins : (group + 1) * ins] += products  # channels, sum
    return dx


PADDED = ["batch", "input_padding", "uneven_padding"]
STRIDED = [*PADDED, "stride"]
GENERAL = [*STRIDED, "groups", "kernel_dilation"]
FIXED_POINT = cl.Quantization(per_channel=True, rounding="tflite_single")
# Each kernel's options for `verify`, and the arguments of its `Supports`.
KERNELS: dict[Any, tuple[dict[str, Any], dict[str, Any]]] = {
    loops: ({"bias": True}, {"only": GENERAL}),
    im2col: ({}, {"only": GENERAL}),
    blocked: ({"bias": True, "activation": "relu6"}, {"only": PADDED}),
    winograd: ({"precision": cl.Precision(inexact=True)}, {"only": PADDED, "kernel": 3}),
    integer: ({"bias": True, "activation": "relu", "quantization": FIXED_POINT}, {"only": STRIDED}),
    per_tap_dw: ({"operation": "weight_gradient"}, {"only": GENERAL}),
    col2im_dx: ({"operation": "input_gradient"}, {"only": GENERAL}),
    line_buffer: ({"bias": True}, {"only": STRIDED}),
    upsampled_dx: ({"operation": "input_gradient"}, {"only": STRIDED}),
    row_products: ({}, {"only": [*STRIDED, "kernel_dilation"]}),
    patches_dw: ({"operation": "weight_gradient"}, {"only": [*STRIDED, "kernel_dilation"]}),
    scattered: ({"bias": True}, {"only": STRIDED}),
    polyphase: ({"bias": True}, {"only": STRIDED}),
    gathered_dx: ({"operation": "input_gradient"}, {"only": GENERAL}),
}
# The verifier was tuned on mutants of the others. After tuning it on these, write new ones.
HELD_OUT = [polyphase, gathered_dx]
