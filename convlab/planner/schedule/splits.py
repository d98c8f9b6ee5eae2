"""The ways in which one dimension can be cut into equal chunks."""

from functools import lru_cache
from math import isqrt

import numpy as np

from convlab.conv.operations import Array


@lru_cache(maxsize=4096)
def useful_splits(size: int, most: int) -> Array:
    """The splits, up to `most`, that are the smallest to give their chunk size.

    Ten splits 4 or 5 ways, but never 6: chunks of two would leave the sixth tile idle.
    """
    small = np.arange(1, min(isqrt(size) + 1, most, size) + 1, dtype=np.float64)
    # Above the square root the useful splits thin out, so find them from their small chunks.
    splits = np.union1d(small, np.ceil(size / small)) if most > len(small) else small
    splits = splits[(splits <= most) & (np.ceil(size / np.ceil(size / splits)) == splits)]
    splits.flags.writeable = False
    return splits


def is_useful(size: int, split: int) -> bool:
    return -(-size // -(-size // split)) == split
