"""Solutions to chapter 02."""

import numpy as np

import convlab as cl

Pair = tuple[int, int]


# 2.1  One window at the start, and one more for each whole step that still fits.
def output_length(size: int, kernel: int, stride: int, padding: int, dilation: int) -> int:
    span = (kernel - 1) * dilation + 1
    return 1 + (size + 2 * padding - span) // stride


# 2.2
def transform(
    values: np.ndarray, truncation: Pair, dilation: int, padding: Pair, flip: bool
) -> np.ndarray:
    kept = values[truncation[0] : len(values) - truncation[1]]  # not :-0, which keeps nothing
    dilated = np.zeros((len(kept) - 1) * dilation + 1)
    dilated[::dilation] = kept
    padded = np.pad(dilated, padding)
    return padded[::-1] if flip else padded


# 2.3  With kernel - 1 zeros, the first window just reaches x[0]. Each zero less crops one output.
def upsample(size: int, kernel: int, stride: int, crop: int) -> cl.ConvParams:
    padding = kernel - 1 - crop
    return cl.ConvParams(
        size, kernel, input_dilation=stride, input_padding=padding, kernel_flip=True
    )
