"""Solutions to chapter 12."""

from typing import Any

import numpy as np

import convlab as cl

# 12.1  Nothing is symmetric: there are several taps, and the sides and the axes differ.
telling_layer = cl.ConvParams((3, 4), (2, 2), input_padding=((1, 0), (0, 0)), stride=(1, 2))


# 12.2
def blocks(count: int, size: int) -> list[tuple[int, int]]:
    return [(start, min(start + size, count)) for start in range(0, count, size)]


# 12.3  Each tap meets a strided slice of the padded input, one element for each output.
def my_kernel(params: cl.ConvParams, x: np.ndarray, w: np.ndarray) -> np.ndarray:
    x = np.pad(x, [(0, 0), (0, 0), *params.input_padding])
    x = x.reshape(params.batch, params.groups, params.in_channels, *x.shape[2:])
    y = np.zeros((params.batch, params.groups, params.out_channels, *params.output_field))
    (down, across), (rows, columns) = params.stride, params.output_field
    for tap in np.ndindex(params.kernel):
        top, left = np.multiply(tap, params.kernel_dilation)
        met = x[..., top::down, left::across][..., :rows, :columns]
        y += np.einsum("bgirc,goi->bgorc", met, w[..., *tap])
    return y.reshape(params.output_shape)


# 12.4  Take the zero point off before padding, add the bias before the ReLU, and round to even.
def mended(
    params: cl.ConvParams, x: np.ndarray, w: np.ndarray, bias: np.ndarray, q: Any
) -> np.ndarray:
    x = np.pad(x.astype(np.int32) - q.x_zero_point, [(0, 0), (0, 0), *params.input_padding])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[-1], axis=2)
    sums = np.einsum("bipk,oik->bop", windows, w[0].astype(np.int32) - q.w_zero_point)
    sums = np.maximum(sums + bias[:, None], 0)
    y = np.rint(sums * (q.x_scale * q.w_scale / q.y_scale)) + q.y_zero_point
    return np.clip(y, 0, 255).astype(np.uint8)
