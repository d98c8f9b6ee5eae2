"""Solutions to chapter 07."""

from math import ceil

import numpy as np


# 7.1
def real_share(in_channels: int, out_channels: int) -> float:
    passes = ceil(in_channels / 16) * ceil(out_channels / 8)
    return in_channels * out_channels / (passes * 16 * 8)


# 7.2  Each group's weights go on the diagonal, and the rest stays zero.
def merge_groups(w: np.ndarray) -> np.ndarray:
    groups, outs, ins, taps = w.shape
    merged = np.zeros((1, groups * outs, groups * ins, taps))
    for group in range(groups):
        merged[0, group * outs : (group + 1) * outs, group * ins : (group + 1) * ins] = w[group]
    return merged


# 7.3  One row for each weight: the inputs that it passes over, which are a strided slice.
def im2col(x: np.ndarray, kernel: tuple[int, int], stride: int) -> np.ndarray:
    channels, height, width = x.shape
    tall, wide = kernel
    rows = [
        x[channel, i : height - tall + 1 + i : stride, j : width - wide + 1 + j : stride].ravel()
        for channel, i, j in np.ndindex(channels, tall, wide)
    ]
    return np.array(rows)
