"""What a fused layer does to each sum, once the bias is added."""

from collections.abc import Callable
from math import inf
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from convlab._support.errors import ConvLabError, one_of
from convlab._support.validation import is_list
from convlab.conv.operations import Array


class Clamp(NamedTuple):
    """The activations that kernels usually fuse: values are held between two bounds."""

    low: float
    high: float

    def __call__(self, values: Array) -> Array:
        return np.clip(values, self.low, self.high)

    @property
    def reach(self) -> float:
        """How far from zero the further of its finite bounds is."""
        return max((abs(bound) for bound in self if abs(bound) < inf), default=0)

    @property
    def written(self) -> str | tuple[float | None, ...]:
        """As a user would give it."""
        names = {clamp: name for name, clamp in CLAMPS.items()}
        return names.get(self) or tuple(None if abs(bound) == inf else bound for bound in self)


Activation = Clamp | Callable[[Array], Array]
CLAMPS = {"relu": Clamp(0, inf), "relu6": Clamp(0, 6)}


def activation_of(given: Any) -> Activation | None:
    """Read a name, a function, or (low, high), in which None is no bound."""
    if given is None or callable(given):
        return given
    if isinstance(given, str):
        return CLAMPS[one_of("activation", given.lower(), CLAMPS)]
    if is_list(given) and len(given) == 2:
        low, high = (end if bound is None else bound for bound, end in zip(given, (-inf, inf)))
        if isinstance(low, Real) and isinstance(high, Real) and low < high:
            return Clamp(float(low), float(high))
    raise ConvLabError(
        'activation must be "relu", "relu6", a function, or (low, high) with low below high, '
        f"not {given!r:.60}"
    )
