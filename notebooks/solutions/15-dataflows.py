"""Solutions to chapter 15."""

from math import ceil


# 15.1  Loading, then waiting its turn in the stream, then the skew, then the journey along the row.
def meeting_cycle(m: int, k: int, n: int, rows: int) -> int:
    return rows + m + k + n


# 15.2  Each block of filters needs all the inputs, and each block of positions all the weights.
def traffic(m: int, k: int, n: int, rows: int, columns: int) -> tuple[int, int, int]:
    return m * k * ceil(n / columns), k * n * ceil(m / rows), m * n


# 15.3  An input rests for a cycle in each cell, so a sum overtakes one input at every step.
def cell(weight: float, x_in: float, sum_in: float, spare: float) -> tuple[float, float, float]:
    return spare, sum_in + weight * x_in, x_in
