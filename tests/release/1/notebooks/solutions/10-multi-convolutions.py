"""Solutions to chapter 10."""

from collections.abc import Callable

import numpy as np


# 10.1
def parallel_cycles(table: np.ndarray) -> int:
    return table.max(axis=0).sum()


# 10.2  Groups are the second axis of an input or output, and the first of the weights.
def all_at_once(xs: list, ws: list, convolve: Callable) -> list:
    y = convolve(np.concatenate(xs, axis=1), np.concatenate(ws, axis=0))
    channels = [w.shape[0] * w.shape[1] for w in ws]
    return np.split(y, np.cumsum(channels)[:-1], axis=1)


# 10.3  Nothing but helping the slowest can shorten the wait, even if it takes several pairs.
def share_out(costs: list[Callable], tiles: int) -> list[int]:
    shares = [2] * len(costs)
    while sum(shares) + 2 <= tiles:
        slowest = np.argmax([cost(share) for cost, share in zip(costs, shares)])
        shares[slowest] += 2
    return shares
