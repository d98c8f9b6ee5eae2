"""Kernels as people ship them, quantised or fused, each with optional faults."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided

import convlab as cl

PLAIN_2D = cl.Supports(
    rank=2,
    only=["batch", "groups", "stride", "input_padding", "uneven_padding", "kernel_dilation"],
    where=lambda params: params.macs < 300_000,
)
LAYERS = [
    cl.convolution(
        (5, 6), (2, 3), in_channels=6, out_channels=4, groups=2, padding=[(1, 0), (2, 1)]
    ),
    cl.convolution((4, 7), 3, in_channels=40, out_channels=3, batch=2, stride=(1, 2), padding=1),
]
# Faults that only a few probes show, or that have no name, take seconds.
SLOW = {
    "pairs",
    "odd_pairs",
    "remainder",
    "int16",
    "seven_bits",
    "bias_per_slice",
    "lost_slice",
    "one_side",
    "times_zero",
}
WRONG = []  # (the name that it must get, kernel, options of verify)


def products(params, x, w):
    """(batch, groups * out, rows, columns, taps, in), from an input that is already padded."""
    rows, columns = (
        np.add.outer(np.arange(size) * step, np.arange(taps) * gap)
        for size, step, taps, gap in zip(
            params.output_field, params.stride, params.kernel, params.kernel_dilation
        )
    )
    x = x.reshape(params.batch, params.groups, params.in_channels, *x.shape[2:])
    met = x[..., rows[:, None, :, None], columns[None, :, None, :]]
    return np.einsum("bgirckl,goikl->bgorckli", met, w).reshape(*params.output_shape, -1)


def padded(params, x, **how):
    return np.pad(x, [(0, 0), (0, 0), *params.input_padding], **how)


def each_channel(values):
    return np.reshape(values, (-1, 1, 1))


def integer(params, x, w, bias=0, *, q, fault="", clamp=None, output="uint8"):
    """Multiplies the stored numbers, and corrects for the zero points afterwards."""
    x = padded(
        params, x.astype(np.int64), constant_values=0 if fault == "pads_with_0" else q.x_zero_point
    )
    w, w_zero = w.astype(np.int64), each_channel(q.w_zero_point)
    x = x.clip(0, 127) if fault == "seven_bits" else x
    terms = products(params, x, w[..., ::-1] if fault == "flip" else w)
    count = terms.shape[-1]
    if fault == "pairs":
        terms = np.add.reduceat(terms, np.arange(0, count, 2), axis=-1).clip(-32768, 32767)
    if fault == "odd_pairs" and count > 1:
        terms = np.add.reduceat(terms, [0, *range(1, count, 2)], axis=-1).clip(-32768, 32767)
    sums = terms.sum(-1) - w_zero * products(params, x, np.ones_like(w)).sum(-1)
    sums -= q.x_zero_point * each_channel(w.sum((2, 3, 4)))
    sums += (params.in_channels if fault == "cross_term" else count) * q.x_zero_point * w_zero
    sums += each_channel(
        np.tile(bias[: params.out_channels], params.groups) if fault == "first_bias" else bias
    )
    sums = sums.astype(np.int16) if fault == "int16" else sums
    if output == "int32":
        return sums.astype(np.int32)
    scale = np.ravel(q.w_scale)[0] if fault == "first_scale" else each_channel(q.w_scale)
    multiplier = np.float32(q.x_scale) * np.float32(scale) / np.float32(q.y_scale)
    multiplier = np.float16(multiplier) if fault == "half_multiplier" else multiplier
    y = sums.astype(np.float32) * multiplier
    y = (np.floor(y + 0.5) if fault == "half_up" else np.rint(y)) + q.y_zero_point
    if clamp:
        bounds = np.rint(np.divide(clamp, q.y_scale)) + q.y_zero_point * (fault != "clamps_at_0")
        y = y.clip(*bounds)
    y = y if fault == "wraps" else y.clip(np.iinfo(output).min, np.iinfo(output).max)
    if fault == "remainder":
        y[:, max(y.shape[1] // 8 * 8, 8) :] = 0
    return y.astype(np.int64).astype(output)


def fused(params, x, w, bias=0, *, fault="", activate=lambda y: y, mode="constant", out=None):
    if fault == "dense_weights":
        w = as_strided(w, (w.size,), (w.itemsize,)).reshape(w.shape)
    if fault == "memory_order":
        x = x.ravel("K").reshape(x.shape)
    if fault == "one_side":
        wide = np.pad(
            x, [(0, 0), (0, 0), *((low + 1, high) for low, high in params.input_padding)], mode
        )
        x = wide[..., :-1, :-1] if np.any(params.input_padding) else x
    else:
        x = padded(params, x, mode="symmetric" if fault == "symmetric" else mode)
    w = w.copy() if fault == "lost_slice" else w
    if fault == "lost_slice":
        w[:, :, 16:32] = 0
    terms, bias = products(params, x, w[..., ::-1] if fault == "flip" else w), each_channel(bias)
    if fault == "bias_per_slice":
        bias = bias * -(-params.in_channels // 16)
    if fault == "tail_bias":
        bias = bias * each_channel(np.arange(len(bias)) < max(len(bias) // 4 * 4, 4))
    if fault == "each_term":
        terms = activate(terms)
    y = activate(terms.sum(-1)) + bias if fault == "early" else activate(terms.sum(-1) + bias)
    if fault == "depthwise" and params.groups > 1 and params.in_channels == 1:
        y = terms.sum(-1) + bias
    if fault == "last_column":
        y[..., -1] = (terms.sum(-1) + bias)[..., -1]
    if out is not None:
        out[...] = {"adds": out + y, "times_zero": 0 * out + y, "unfilled": out}.get(fault, y)
    return y if out is None or fault == "unfilled" else out


def relu(y):
    return np.maximum(y, 0)


def gelu(y):
    return 0.5 * y * (1 + np.tanh(0.7978845608 * (y + 0.044715 * y**3)))


def with_scratch():
    scratch = {}

    def kernel(params, x, w):
        total = scratch.setdefault(params, np.zeros(params.output_shape))
        total += cl.reference.forward(params, x, w)
        return total.copy()

    return kernel


def with_packed_weights():
    packed = {}
    return lambda params, x, w: cl.reference.forward(params, x, packed.setdefault(params, w.copy()))


def limited(params, x, w, axis, most=2**15):
    y = cl.reference.forward(params, x, w)
    (y.reshape(-1) if axis is None else y.swapaxes(0, axis))[most:] = 0
    return y


def short_sums(params, x, w):
    return cl.reference.forward(
        params, x, w * (np.arange(w.shape[2]) < 2**16).reshape(-1, *[1] * params.rank)
    )


def add(name, kernel, fault, options, **arguments):
    faulty = partial(kernel, fault=fault, **arguments)
    faulty.__name__ = f"{kernel.__name__}_{fault}"
    WRONG.append((name, faulty, {"supports": PLAIN_2D, **options}))


INT8 = {"quantization": cl.Quantization(per_channel=True), "bias": True}
RAW = {"quantization": cl.Quantization(output="int32")}
RELU = {"activation": "relu", "bias": True}
add("zero-point", integer, "pads_with_0", INT8)
add("requantization", integer, "half_up", INT8)
add("pair-saturation", integer, "pairs", RAW, output="int32")
add("activation", fused, "depthwise", RELU, activate=relu)
add("bias-index", integer, "first_bias", INT8)
add("padding-mode", fused, "symmetric", {"padding_mode": "reflect"})
add("strides-ignored", fused, "dense_weights", {"strided": True})
add("stale-output", fused, "adds", {"out": True})
add("zero-point", integer, "cross_term", INT8)
add("requantization", integer, "first_scale", INT8)
add("requantization", integer, "wraps", INT8)
add("requantization", integer, "half_multiplier", INT8)
add("pair-saturation", integer, "odd_pairs", INT8)
add("activation", integer, "clamps_at_0", INT8 | {"activation": "relu6"}, clamp=(0, 6))
add("kernel-flip", integer, "flip", INT8)
add("tile-remainder", integer, "remainder", INT8)
add("narrow-accumulator", integer, "int16", INT8)
add("narrow-accumulator", integer, "int16", RAW, output="int32")
add(None, integer, "seven_bits", INT8)
add("activation", fused, "early", {"activation": gelu, "bias": True}, activate=gelu)
add("activation", fused, "each_term", RELU, activate=relu)
add("activation", fused, "last_column", RELU, activate=relu)
add("activation", fused, "", {"activation": "relu6"}, activate=relu)
add("bias-index", fused, "tail_bias", RELU, activate=relu)
add("split-reduction", fused, "bias_per_slice", RELU, activate=relu)
add("split-reduction", fused, "lost_slice", RELU, activate=relu)
add(
    "kernel-flip",
    fused,
    "flip",
    {"activation": gelu, "padding_mode": "circular"},
    activate=gelu,
    mode="wrap",
)
add("kernel-flip", fused, "flip", {"reference": partial(fused, activate=np.abs)}, activate=np.abs)
add("padding-mode", fused, "one_side", {"padding_mode": "circular"}, mode="wrap")
add("padding-mode", fused, "", {"padding_mode": "replicate"})
add("strides-ignored", fused, "memory_order", {"strided": True})
add("stale-output", fused, "times_zero", {"out": True})
add("stale-output", fused, "unfilled", {"out": True})
