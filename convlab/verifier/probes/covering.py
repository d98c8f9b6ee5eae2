"""Choose a few layers that between them have most combinations of features.

Large layers are slow, so only a few can be run. A path for large sizes still has to meet groups,
strides and the rest, together and apart.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations

from convlab.conv.params import ConvParams
from convlab.verifier.cases.layers import work
from convlab.verifier.cases.supports import FEATURES

FREE_WORK = 400  # below this, a lighter layer is no quicker to run


def varied(layers: Iterable[ConvParams]) -> Iterator[ConvParams]:
    """Each layer in turn is the one that adds the most new combinations for its work."""
    numbers: dict[tuple, int] = {}
    left = {
        params: sum(1 << numbers.setdefault(each, len(numbers)) for each in _combinations(params))
        for params in layers
    }
    cost = {params: max(work(params), FREE_WORK) ** 0.5 for params in left}
    while left:
        best = max(left, key=lambda params: left[params].bit_count() / cost[params])
        yield best
        covered = left[best]
        left = {params: new for params, bits in left.items() if (new := bits & ~covered)}


def _combinations(params: ConvParams) -> Iterator[tuple]:
    """Every two and three of the traits that a kernel might branch on."""
    traits = [name for name, has in FEATURES.items() if has(params)]
    traits += [f"no {name}" for name in ("groups", "stride", "input_padding") if name not in traits]
    traits += [f"{params.rank}-D", "taps" if min(params.kernel) > 1 else "one tap"]
    traits += [name for name in ("in_channels", "out_channels") if getattr(params, name) > 1]
    for count in (2, 3):
        yield from combinations(traits, count)
