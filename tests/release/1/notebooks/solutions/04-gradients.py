"""Solutions to chapter 04."""

import numpy as np

import convlab as cl


# 4.1  Tap k meets every stride-th input, starting from x[k].
def weight_gradient(x: np.ndarray, dy: np.ndarray, kernel: int, stride: int) -> np.ndarray:
    return np.array([x[tap::stride][: len(dy)] @ dy for tap in range(kernel)])


# 4.2  Truncation removes windows, so it is subtracted.
def unvisited(windows: int, lower: int, upper: int, stride: int) -> int:
    return (windows - lower - upper - 1) % stride


# 4.3  Windows that the stride never reached still need their place at the upper end.
def backward_layer(size: int, kernel: int, stride: int, padding: int) -> cl.ConvParams:
    steps, left_over = divmod(size + 2 * padding - kernel, stride)
    lower = kernel - 1 - padding
    return cl.ConvParams(
        steps + 1,
        kernel,
        input_dilation=stride,
        input_padding=(lower, lower + left_over),
        kernel_flip=True,
    )
