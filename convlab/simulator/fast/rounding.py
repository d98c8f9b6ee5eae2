"""The rounding that tiles do. All values are held as float32, which can hold every format."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from convlab.conv import Array, Format

ROUNDED_AT_ONCE = 2**15  # small enough to stay in the processor's cache


@dataclass(frozen=True)
class Rounding:
    overflow: str | None = None  # None leaves each format to its own way
    seed: int | None = None  # for stochastic rounding

    @cached_property
    def generator(self) -> np.random.Generator | None:
        """A copy made by `dataclasses.replace` starts the same stream afresh."""
        return None if self.seed is None else np.random.default_rng(self.seed)

    def format(self, name: str) -> Format:
        return Format.named(name, overflow=None if name == "float" else self.overflow)

    def to(self, name: str, values: Array) -> Array:
        """Float32 `values` in the named type."""
        return values if name == "float" else convert(values, self.format(name), self.generator)


class NoRounding(Rounding):
    """For a replay in float64, which shows what the rounding changed."""

    def to(self, name: str, values: Array) -> Array:
        return values


def convert(values: Array, to: Format, generator: np.random.Generator | None = None) -> Array:
    """A rounded float32 copy of `values`."""
    if to.name == "float":
        return values.astype(np.float32)
    result = np.empty(values.shape, np.float32)
    flat, filled = values.ravel(), result.ravel()
    exact = np.float32 if values.dtype == np.float32 else np.float64
    scratch = np.empty((2, min(len(flat), ROUNDED_AT_ONCE)), exact)
    for start in range(0, len(flat), ROUNDED_AT_ONCE):
        some = flat[start : start + ROUNDED_AT_ONCE].astype(exact, copy=False)
        rounded = round_quickly(some, to, generator, scratch[:, : len(some)])
        filled[start : start + len(some)] = rounded
    return result


def round_quickly(
    values: Array, to: Format, generator: np.random.Generator | None, scratch: Iterable[Array]
) -> Array:
    """Do what `Format.round` does, but several times faster in the usual case.

    Adding a number that is just big enough pushes the unwanted bits off the end of the fraction,
    and the processor rounds them away. Subtracting it again leaves the rounded value. `scratch` has
    room for two copies of the values, because fresh memory would cost more than the arithmetic.
    """
    (power, rounded), bits = scratch, f"i{values.itemsize}"
    facts = np.finfo(values.dtype)
    np.bitwise_and(values.view(bits), (2**facts.nexp - 1) << facts.nmant, out=power.view(bits))
    if generator or to.is_quarter or float(power.max()) * 2 > to.largest:
        return to.round(values, generator).astype(values.dtype)
    power.clip(2.0**to.lowest_exponent, to.largest, out=power)
    power *= 1.5 * 2.0 ** (facts.nmant - to.fraction_bits)
    np.add(values, power, out=rounded)
    rounded -= power
    return rounded
