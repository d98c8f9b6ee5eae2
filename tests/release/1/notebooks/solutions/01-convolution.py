"""Solutions to chapter 01."""

import numpy as np

# 1.1  The centre of the window is "here", so each output copies the input to its right.
shift_left = [[0, 0, 0], [0, 0, 1], [0, 0, 0]]


# 1.2
def count_macs(
    batch: int, in_channels: int, out_channels: int, groups: int, size: int, kernel: int
) -> int:
    outputs = batch * out_channels * (size - kernel + 1) ** 2
    return outputs * (in_channels // groups) * kernel**2


# 1.3
def convolve(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    batch, _, height, width = x.shape
    groups, outs, ins, tall, wide = w.shape
    y = np.zeros((batch, groups * outs, height - tall + 1, width - wide + 1))
    for sample, channel, row, column in np.ndindex(y.shape):
        group, out = divmod(channel, outs)
        channels = x[sample, group * ins : (group + 1) * ins]
        window = channels[:, row : row + tall, column : column + wide]
        y[sample, channel, row, column] = np.sum(window * w[group, out])
    return y
