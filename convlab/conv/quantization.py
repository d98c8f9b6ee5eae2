"""A convolution in 8-bit integers.

A stored integer n stands for the real number (n - zero point) * scale. So a quantised layer is an
ordinary convolution between two steps:

    sums = convolve(x - x_zero_point, w - w_zero_point) + bias
    y = clamp(round(sums * x_scale * w_scale / y_scale) + y_zero_point)

Padding stands for a real zero, so in the stored input it is the zero point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from convlab._support import ConvLabError, flag, one_of
from convlab.conv.activations import Activation, Clamp
from convlab.conv.formats import type_name
from convlab.conv.operations import Array

RANGES = {"uint8": (0, 255), "int8": (-128, 127), "int32": (-(2**31), 2**31 - 1)}


class Scales(NamedTuple):
    """A layer's `q`, under QLinearConv's names. The two for `w` may have a value per channel."""

    x_scale: float = 1.0
    x_zero_point: int = 0
    w_scale: Any = 1.0
    w_zero_point: Any = 0
    y_scale: float = 1.0
    y_zero_point: int = 0

    @property
    def multiplier(self) -> Array:
        """How many steps of the output one unit of a sum is worth."""
        return self.x_scale * np.asarray(self.w_scale, np.float64) / self.y_scale


def half_even(sums: Array, multiplier: Array) -> Array:
    """ONNX and PyTorch: 0.5 becomes 0, and 1.5 becomes 2."""
    return np.rint(sums * multiplier)


def half_away(sums: Array, multiplier: Array) -> Array:
    """C's round: 0.5 becomes 1, and -0.5 becomes -1."""
    return np.sign(sums) * np.floor(np.abs(sums * multiplier) + 0.5)


def tflite_single(sums: Array, multiplier: Array) -> Array:
    """Multiply by a 31-bit fraction and shift right, with ties going up."""
    fraction, exponent = _fixed_point(multiplier)
    return _shifted(sums.astype(np.int64) * fraction, 31 - exponent)


def tflite_double(sums: Array, multiplier: Array) -> Array:
    """Round after the fraction, and again after the power of two: 5 / 4 becomes 3 / 2, then 2."""
    fraction, exponent = _fixed_point(multiplier)
    high = _shifted((sums.astype(np.int64) << np.maximum(exponent, 0)) * fraction, 31)
    return np.sign(high) * _shifted(np.abs(high), np.maximum(-exponent, 0))


def _fixed_point(multiplier: Array) -> tuple[Array, Array]:
    """The multiplier as fraction / 2 ** 31 * 2 ** exponent."""
    fraction, exponent = np.frexp(multiplier)
    return np.floor(fraction * 2**31 + 0.5).astype(np.int64), exponent.astype(np.int64)


def _shifted(values: Array, bits: Any) -> Array:
    """Divide by 2 ** bits, to the nearest integer."""
    return ((2 * values >> bits) + 1) >> 1


ROUNDINGS: dict[str, Callable[[Array, Array], Array]] = {
    rounding.__name__: rounding for rounding in (half_even, half_away, tflite_single, tflite_double)
}


@dataclass(frozen=True)
class Quantization:
    """What an integer kernel takes and gives.

    `input` and `weights` are "uint8" or "int8". So is `output`, or "int32" for the raw sums.
    With `per_channel`, each output channel's weights have their own scale and zero point.
    `rounding` is "half_even", "half_away", "tflite_single" or "tflite_double".
    `symmetric` weights have their zero point in the middle of the range, and never the lowest
    value: for int8 that is 0, and -127 to 127.
    """

    input: str = "uint8"
    weights: str = "int8"
    output: str = "uint8"
    per_channel: bool = False
    rounding: str = "half_even"
    symmetric: bool = False

    def __post_init__(self) -> None:
        for name in ("input", "weights", "output"):
            known = RANGES if name == "output" else ("uint8", "int8")
            word = one_of(f"{name} type", type_name(getattr(self, name)), known)
            object.__setattr__(self, name, word)
        for name in ("per_channel", "symmetric"):
            object.__setattr__(self, name, flag(name, getattr(self, name)))
        one_of("rounding", self.rounding, ROUNDINGS)

    @property
    def is_raw(self) -> bool:
        return self.output == "int32"

    def requantize(self, sums: Array, q: Scales, activation: Activation | None = None) -> Array:
        """The output for these sums, which have the bias in them and their channels on axis 1.

        An activation is about the real numbers that the sums stand for, unless they stay raw.
        """
        if self.is_raw:
            return np.rint(activation(sums)) if activation else sums
        multiplier = by_channel(q.multiplier, sums.ndim)
        if activation and not isinstance(activation, Clamp):
            sums, multiplier = activation(sums * multiplier * q.y_scale), np.array(1 / q.y_scale)
        steps = ROUNDINGS[self.rounding](sums, multiplier)
        if isinstance(activation, Clamp):  # a kernel rounds the bounds, and clamps integers
            rounded = half_even if self.rounding == "half_even" else half_away
            steps = np.clip(steps, *rounded(np.array(activation), np.array(1 / q.y_scale)))
        return np.clip(steps + q.y_zero_point, *RANGES[self.output]).astype(np.float64)

    def require_fusable(self, activation: Activation | None) -> None:
        is_fixed_point = self.rounding.startswith("tflite") and not self.is_raw
        if is_fixed_point and activation and not isinstance(activation, Clamp):
            raise ConvLabError(
                f"{self.rounding} rounding works on whole sums, so it can fuse only a clamp; give "
                "the activation as (low, high), or the whole layer as reference="
            )

    def __str__(self) -> str:
        weights = f"{self.weights} weights" + " by channel" * self.per_channel
        result = "raw int32 sums" if self.is_raw else f"{self.output} results, {self.rounding}"
        return f"{self.input} input, {weights}, {result}"


def by_channel(values: Any, ndim: int) -> Array:
    """One value, or one for each channel, in a shape that broadcasts over an output."""
    return np.reshape(values, (-1,) + (1,) * (ndim - 2))
