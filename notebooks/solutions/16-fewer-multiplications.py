"""Solutions to chapter 16."""

from collections.abc import Callable, Sequence
from math import ceil


def multiplications(rows: int, columns: int, in_channels: int, out_channels: int, m: int) -> int:
    blocks = ceil(rows / m) * ceil(columns / m)
    return blocks * (m + 2) ** 2 * in_channels * out_channels


# Both outputs share d1·(g0 + g1). y0 also needs (d0 − d1)·g0, and y1 needs (d2 − d1)·g1.
two_taps = (
    [[1, 1, 0], [0, 1, 1]],
    [[1, 0], [1, 1], [0, 1]],
    [[1, -1, 0], [0, 1, 0], [0, -1, 1]],
)


def long_signal(x: list[int], g: list[int], block: Callable) -> list[float]:
    count, filled = len(x) - 2, [*x, 0]
    outputs = [y for start in range(0, count, 2) for y in block(filled[start : start + 4], g)]
    return outputs[:count]


def same_by_fft(x: list[int], g: list[int], circular: Callable) -> Sequence[float]:
    # With this many places, no window reaches from one end of x round to the other.
    full = circular([*x] + [0] * (len(g) - 1), [*g[::-1]] + [0] * (len(x) - 1))
    return full[len(g) // 2 :][: len(x)]
