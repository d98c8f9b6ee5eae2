"""Solutions to chapter 09."""

from math import ceil, log2

import numpy as np


# 9.1  There the gap is twice the term, so the sum is a tie, and rounds back to the even number.
def stalls_at(fraction_bits: int, term: float) -> float:
    return term * 2 ** (fraction_bits + 1)


# 9.2
def best_scale(values: np.ndarray) -> int:
    return ceil(log2(np.abs(values).max() / 240))


# 9.3  A tile adds 2 at a time, so its own sum is exact up to stalls_at(10, 2).
def safe_split(channels: int) -> int:
    return ceil(channels / 4096)


# 9.4  Pairwise summation: a split of the sum taken as far as it will go.
def careful_sum(terms: list[np.float16]) -> np.float16:
    if len(terms) == 1:
        return terms[0]
    middle = len(terms) // 2
    return careful_sum(terms[:middle]) + careful_sum(terms[middle:])
