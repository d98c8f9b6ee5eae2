"""Share tiles out in proportion to weights."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from convlab._support.errors import ConvLabError
from convlab._support.validation import whole_number


def weighted_shares(weights: Sequence[int], total: int) -> list[int]:
    """Whole shares of `total`, none of them empty.

    Rounding the running sums, and not the shares, makes sure that they add up.
    """
    weights = [whole_number("a weight", weight) for weight in weights]
    whole = sum(weights)
    if not whole:
        raise ConvLabError("at least one weight must be above zero")
    if whole_number("total", total) < len(weights):
        raise ConvLabError(f"{len(weights)} shares need at least as many to share, not {total}")
    edges = [(2 * running * total + whole) // (2 * whole) for running in accumulate(weights)]
    shares = [stop - start for start, stop in pairwise([0, *edges])]
    for index in range(len(shares)):
        if not shares[index]:
            shares[shares.index(max(shares))] -= 1
            shares[index] = 1
    return shares


def tile_pair_shares(weights: Sequence[int], tiles: int) -> list[int]:
    """Shares of tiles that never part the two on one bus."""
    pairs, odd = divmod(whole_number("tiles", tiles), 2)
    if odd:
        raise ConvLabError(f"{tiles} tiles cannot be shared out in pairs; give an even number")
    return [2 * share for share in weighted_shares(weights, pairs)]


def share_of(shares: Sequence[int], element: int) -> int:
    """Which share an element falls in, when the shares are laid end to end."""
    if whole_number("element", element) >= sum(shares):
        raise ConvLabError(f"there is no element {element}; the shares hold {sum(shares)}, from 0")
    return bisect_right(list(accumulate(shares)), element)
