"""Arithmetic that works alike on one number and on an array of them.

The search prices arrays of candidate partitions, and the simulator prices arrays of real tiles,
with the same functions. Counts are held as float64: they stay exact up to 2**53, divide fast,
and cannot wrap round as integers would.
"""

from math import prod
from typing import Any

import numpy as np

Amount = Any  # an integer, or an array of them
SLACK = 1 + 1e-9  # so that rounding in a bound never drops a tie


def ceil_divide(amount: Amount, parts: Amount) -> Amount:
    return np.ceil(amount / parts)


def round_up_to(amount: Amount, multiple: Amount) -> Amount:
    return amount if multiple == 1 else ceil_divide(amount, multiple) * multiple


def product(*factors: Amount) -> Amount:
    """Multiply the plain numbers first, so that each array is passed over only once."""
    return prod(sorted(factors, key=lambda factor: isinstance(factor, np.ndarray)), start=1.0)
