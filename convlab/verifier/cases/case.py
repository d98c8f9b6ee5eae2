"""One question for a kernel, and the data that it is asked with."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt

import numpy as np

from convlab.conv import reference
from convlab.conv.formats import FORMATS
from convlab.conv.operations import Array, require_room, shapes
from convlab.conv.params import ConvParams, Shape
from convlab.verifier.cases.layers import terms
from convlab.verifier.cases.precision import Precision, tolerance, whole_limit

OPERAND_NAMES = {
    "forward": ("x", "w", "bias"),
    "input_gradient": ("dy", "w"),
    "weight_gradient": ("x", "dy"),
}
RESULT_NAMES = {"forward": "y", "input_gradient": "dx", "weight_gradient": "dw"}
# Kinds of data. All but "real" are whole numbers, kept small enough to add up without rounding.
#   digits       single digits of either sign, never zero: every product counts
#   positive     nothing cancels, so sums grow until a narrow accumulator drops bits
#   wide_first   many bits in one operand, and 1 or -1 in the other: shows operands being rounded
#   real         fractions and zeros
#   signs        1 and -1, whose sums stay small; used to tell rounding from other faults
STYLES = ("digits", "positive", "wide_first", "wide_second", "real")
WORKING_COPIES = 6  # operands and result, the kernel's own copies, and the tolerance


@dataclass(frozen=True, eq=False)
class Case:
    """Parameters and float64 operands. A third operand is the bias."""

    params: ConvParams
    operation: str
    operands: tuple[Array, ...]
    precision: Precision
    style: str = "given"

    @cached_property
    def expected(self) -> Array:
        return getattr(reference, self.operation)(self.params, *self.operands)

    @cached_property
    def tolerance(self) -> Array | float:
        return tolerance(self.precision, self.params, self.operation, self.operands, self.expected)

    @property
    def named_operands(self) -> dict[str, Array]:
        return dict(zip(OPERAND_NAMES[self.operation], self.operands))

    def scaled(self, operand: int, factors: Array) -> "Case":
        """The same case with one operand multiplied, element by element."""
        operands = list(self.operands)
        operands[operand] = operands[operand] * factors
        return replace(self, operands=tuple(operands))


@dataclass(frozen=True)
class CaseMaker:
    """Makes cases. The same parameters, style and `draw` always give the same data."""

    operation: str
    precision: Precision
    bias: bool
    seed: int

    def __call__(self, params: ConvParams, style: str = "digits", draw: int = 0) -> Case:
        require_room(params, "verifying this layer", WORKING_COPIES)
        needed = list(shapes(params, self.operation)[:2]) + [params.bias_shape] * self.bias
        generator = np.random.default_rng([self.seed, draw, *needed[0], *needed[1]])
        if style == "real":
            operands = [self._real(generator, shape) for shape in needed]
        else:
            operands = self._whole(generator, needed, style, terms(params, self.operation) + 1)
        params = self.precision.typed(params)
        return Case(params, self.operation, tuple(operands), self.precision, style)

    def _real(self, generator: np.random.Generator, shape: Shape) -> Array:
        values = generator.standard_normal(shape)
        return FORMATS[self.precision.dtype].round(np.where(np.abs(values) < 0.2, 0, values))

    def _whole(
        self, generator: np.random.Generator, needed: list[Shape], style: str, count: int
    ) -> list[Array]:
        room = self._largest_sum()
        product = max(min(room // count, whole_limit(self.precision.dtype)), 1)
        if style == "digits":  # where it can, stay clear of the result's rounding too
            product = max(min(product, whole_limit(self.precision.output) // count), 1)
        largest = {
            "digits": [min(isqrt(product), 9)] * 3,
            "positive": [min(isqrt(product), 63)] * 3,
            "wide_first": [min(product, 2**16), 1, 1],
            "wide_second": [1, min(product, 2**16), 1],
            "signs": [1, 1, 1],
        }[style]
        operands = []
        for shape, top in zip(needed, largest):
            values = generator.integers(1, top + 1, shape).astype(np.float64)
            signs = 1 if style == "positive" else 2 * generator.integers(0, 2, shape) - 1
            operands.append(values * signs)
        if count > room:  # even ones would add up to too much, so most become zeros
            operands[0] = np.where(generator.random(needed[0]) < room / count / 2, operands[0], 0)
        return operands

    def _largest_sum(self) -> int:
        """Sums of magnitudes up to this leave an error of 1 outside the tolerance."""
        precision = self.precision
        room = min(whole_limit(precision.accumulator), int(FORMATS[precision.output].largest) // 2)
        if precision.inexact:
            return min(room, int(0.5 / precision.transform_error))
        return room
