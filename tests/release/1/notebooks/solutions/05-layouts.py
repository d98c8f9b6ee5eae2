"""Solutions to chapter 05."""

from math import ceil

import numpy as np


# 5.1  Memory has the shape (groupings, positions, grouping), and the last axis changes fastest.
def address(channel: int, position: int, positions: int, grouping: int) -> int:
    outer, inner = divmod(channel, grouping)
    return (outer * positions + position) * grouping + inner


# 5.2
def group_channels(x: np.ndarray, grouping: int) -> np.ndarray:
    padded = np.pad(x, ((0, -len(x) % grouping), (0, 0), (0, 0)))
    return padded.reshape(-1, grouping, *x.shape[1:]).transpose(0, 2, 3, 1)


# 5.3  Find each element's chunk along each axis. The three chunks are the digits of its tile.
def map_input(shape: tuple[int, ...], splits: tuple[int, ...], grouping: int) -> np.ndarray:
    channel, row, column = np.indices(shape)
    channel_chunk = channel // (grouping * ceil(shape[0] / grouping / splits[0]))
    row_chunk = row // ceil(shape[1] / splits[1])
    column_chunk = column // ceil(shape[2] / splits[2])
    return (row_chunk * splits[2] + column_chunk) * splits[0] + channel_chunk
