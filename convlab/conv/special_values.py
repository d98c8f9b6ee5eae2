"""Infinities and NaNs, which reach just the results that they have a product in.

A zero of padding or dilation is no element, so it takes part in no product. Quick code multiplies
some of those zeros anyway. That is harmless until one meets an infinity, and makes a NaN.
"""

from collections.abc import Callable

import numpy as np

from convlab.conv.operations import Array


def with_special_values(
    convolve: Callable[[Array, Array], Array], first: Array, second: Array
) -> Array:
    """`convolve(first, second)`, with no NaN that only padding made, and with no warning."""
    with np.errstate(all="ignore"):
        result = convolve(first, second)
        # Either test will do, and the one that reads less comes first.
        if result.size < first.size + second.size and not np.isnan(result.max(initial=0)):
            return result
        if np.isfinite(first).all() and np.isfinite(second).all():
            return result
        special = [~np.isfinite(each) for each in (first, second)]

        def over_special_products(left: Array, right: Array) -> Array:
            return convolve(left * special[0], right) + convolve(left, right * special[1])

        # Such products add up to an infinity if all have one sign. Zero and NaN have none.
        count = over_special_products(np.ones_like(first), np.ones_like(second))
        signs = over_special_products(*(np.sign(np.nan_to_num(each)) for each in (first, second)))
        total = np.where(np.abs(signs) == count, signs * np.inf, np.nan)
        finite = convolve(np.where(special[0], 0, first), np.where(special[1], 0, second))
        return np.where(count == 0, finite, finite + total)
