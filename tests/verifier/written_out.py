"""Kernels that do their own arithmetic, as loops, im2col or blocks, each with optional faults."""

from functools import partial

import numpy as np

from tests.verifier.tools import FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT

WRONG, NAMELESS = [], []


def only(params, *settings, rank=None):
    """Skip a case that uses any per-axis setting but these."""
    text = repr(params)
    others = ("truncation", "dilation", "padding", "flip", "stride")
    named = [word.split("=")[0] for word in text.split() if "=" in word]
    if any(name.endswith(others) and name not in settings for name in named):
        raise NotImplementedError("unsupported setting")
    if rank not in (None, params.rank):
        raise NotImplementedError("unsupported rank")


def im2col(operation, params, a, b, fault=""):
    """2-D, by one matrix product for each group, in float32."""
    only(params, "input_padding", "stride", "kernel_dilation", rank=2)
    (height, width), (rows, columns) = params.field, params.output_field
    (top, bottom), (left, right) = params.input_padding
    strides = params.stride[::-1] if fault == "strides" else params.stride
    gaps = params.kernel_dilation[::-1] if fault == "dilations" else params.kernel_dilation
    top, left = {"offset": (bottom, right), "pad_list": (top, bottom)}.get(fault, (top, left))
    if fault == "ceil" and operation == FORWARD:
        rows, columns = (
            -((1 - axis.window_positions) // axis.stride) + 1 for axis in params.settings
        )
    i, j, row, column = np.ix_(*map(range, (*params.kernel, rows, columns)))
    y, x = row * strides[0] + i * gaps[0] - top, column * strides[1] + j * gaps[1] - left
    inside = (y >= 0) & (y < height) & (x >= 0) & ((x < width) | (fault == "no_right_check"))
    if fault == "clamp":
        y, x, inside = y.clip(0, height - 1), x.clip(0, width - 1), inside | True
    if fault == "seam":
        inside = inside & (y // 8 == np.minimum(row * strides[0], height - 1) // 8)
    offsets = np.where(inside & (y * width + x < height * width), y * width + x, height * width)
    taps, positions = params.kernel[0] * params.kernel[1], rows * columns
    offsets = offsets.reshape(taps, positions)
    batch, groups, ins, outs = params.batch, params.groups, params.in_channels, params.out_channels

    def columns_of(image):
        planes = image.reshape(batch, groups, ins, height * width)
        outside = np.full((batch, groups, ins, 1), -3 * (fault == "zero_point"), np.float32)
        return np.concatenate([planes, outside], -1)[..., offsets].reshape(
            batch, groups, ins * taps, positions
        )

    def matrix_of(weights):
        weights = weights[..., ::-1, ::-1] if fault == "flip" else weights
        if fault == "groups":
            weights = weights.reshape(outs, groups, ins * taps).swapaxes(0, 1)
        return weights.reshape(groups, outs, ins * taps)

    multiply = partial(blocked_product, fault=fault)
    if operation == FORWARD:
        return multiply(matrix_of(b), columns_of(a)).reshape(batch, groups * outs, rows, columns)
    dy = (a if operation == INPUT_GRADIENT else b).reshape(batch, groups, outs, positions)
    if operation == WEIGHT_GRADIENT:
        dw = multiply(dy, columns_of(a).swapaxes(2, 3)).sum(0).reshape(params.weights_shape)
        return dw[..., ::-1, ::-1] if fault == "flip" else dw
    spread = multiply(matrix_of(b).swapaxes(1, 2), dy).reshape(batch, groups, ins, taps, positions)
    dx = np.zeros((batch, groups, ins, height * width + 1), np.float32)
    np.add.at(dx, (..., offsets), spread)
    return dx[..., :-1].reshape(params.input_shape)


def blocked_product(left, right, fault):
    inner = left.shape[-1]
    total = left[..., :0] @ right[..., :0, :]
    block = 64
    for index, start in enumerate(range(0, inner, block)):
        stop = start + block
        if fault == "short_inner" and start and stop > inner:
            continue
        part = left[..., start:stop] @ right[..., start:stop, :]
        if fault == "half_partials":
            with np.errstate(over="ignore"):
                part = part.astype(np.float16)
        if fault != "second_slice" or index != 1:
            total = total + part
    if fault in ("short_columns", "short_both"):
        total[..., total.shape[-1] // 16 * 16 :] = 0
    if fault in ("short_rows", "short_both"):
        total[..., total.shape[-2] // 4 * 4 :, :] = 0
    return total


def stamping(operation, params, x, w, fault=""):
    """A 1-D transposed layer, as PyTorch's settings describe it: each input stamps the kernel."""
    only(params, "input_padding", "input_dilation", "kernel_dilation", "kernel_flip", rank=1)
    (step,), (gap,), (taps,), (size,) = (
        params.input_dilation,
        params.kernel_dilation,
        params.kernel,
        params.field,
    )
    span, ((lower, upper),) = (taps - 1) * gap + 1, params.input_padding
    crop, extra = span - 1 - lower, upper - lower
    if not params.kernel_flip[0] or crop < 0 or not 0 <= extra < step or not x.size * w.size:
        raise NotImplementedError
    full = np.zeros(
        (params.batch, params.groups, params.out_channels, (size - 1) * step + span + step)
    )
    x = x.reshape(params.batch, params.groups, params.in_channels, size)
    for tap in range(taps):
        place = (taps - 1 - tap if fault == "flip" else tap) * gap
        full[..., place::step][..., :size] += np.einsum("bgix,goi->bgox", x, w[..., tap])
    y = full[..., crop : crop + params.output_field[0]]
    if fault == "zeros":
        y[..., max(y.shape[-1] - extra, 0) :] = 0
    if fault == "no_extra":
        y = y[..., : max(y.shape[-1] - extra, 0)]
    return y.sum(1) if fault == "groups" else y.reshape(params.batch, -1, y.shape[-1])


def loops(operation, params, x, w, fault=""):
    """1-D and ungrouped, one output at a time."""
    only(params, "input_padding", "stride", "input_truncation", rank=1)
    if params.groups > 1:
        raise NotImplementedError
    ((cut, cut_upper),), ((pad, _),), (size,) = (
        params.input_truncation,
        params.input_padding,
        params.field,
    )
    y, count = np.zeros(params.output_shape, np.float32), params.output_field[0]
    for output in range(count):
        for tap in range(params.kernel[0]):
            index = cut + output * params.stride[0] + tap - pad
            if fault == "two_halves" and output == count // 2 - 1 and tap:
                continue
            if fault == "stale_halo" and output % 32 == 31 and tap == params.kernel[0] - 1 > 0:
                index -= 1
            if fault == "shifted":
                index += 1
            if cut <= index < size - cut_upper:
                y[..., output] += x[..., index] @ w[0, ..., tap].T
            elif fault == "flat" and index >= 0:
                offsets = np.arange(x.size).reshape(x.shape)[..., :1].sum(-1) + index
                y[..., output] += np.append(x, 0).take(offsets, mode="clip") @ w[0, ..., tap].T
            elif fault == "junk":
                y[..., output] += np.float32(np.sin(index * 7.0 + 1) * 50) * w[0, ..., tap].sum(-1)
    if fault == "int16":
        return y.astype(np.int64).astype(np.int16)
    if fault == "own_bias":
        return y + max(params.in_channels - 1, 0) // 16
    return y[::-1] if fault == "batch_reversed" else y


def add(name, kernel, fault, *operations):
    faulty = partial(kernel, fault=fault)
    faulty.__name__ = f"{kernel.__name__}_{fault}"
    (WRONG if name else NAMELESS).append((name, faulty, operations or (FORWARD,)))


ALL = (FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT)
add("axes-swapped", im2col, "strides", *ALL)
add("axes-swapped", im2col, "dilations", INPUT_GRADIENT)
add("padding-side", im2col, "offset", FORWARD, INPUT_GRADIENT)
add("pad-list-order", im2col, "pad_list", *ALL)
add("output-size-rule", im2col, "ceil")
add("border-overread", im2col, "no_right_check", *ALL)
add("padding-value", im2col, "clamp", *ALL)
add("padding-value", im2col, "zero_point", WEIGHT_GRADIENT)
add("halo-seam", im2col, "seam", *ALL)
add("kernel-flip", im2col, "flip", INPUT_GRADIENT)
add("group-weight-layout", im2col, "groups", FORWARD, INPUT_GRADIENT)
add("tile-remainder", im2col, "short_inner", *ALL)
add("tile-remainder", im2col, "short_columns", *ALL)
add("tile-remainder", im2col, "short_rows", *ALL)
add("tile-remainder", im2col, "short_both")
add("split-reduction", im2col, "second_slice", *ALL)
add("narrow-accumulator", im2col, "half_partials", *ALL)
add("kernel-flip", stamping, "flip")
add("output-padding-as-zeros", stamping, "zeros")
add("output-size-rule", stamping, "no_extra")
add("group-weight-layout", stamping, "groups")
add("halo-seam", loops, "two_halves")
add("halo-seam", loops, "stale_halo")
add("border-overread", loops, "flat")
add("padding-value", loops, "junk")
add("narrow-accumulator", loops, "int16")
add("split-reduction", loops, "own_bias")
add(None, loops, "shifted")
add(None, loops, "batch_reversed")
