"""One question for a kernel, its right answer, and how far from that the kernel may be."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from convlab._support.errors import ConvLabError
from convlab.conv.formats import FORMATS
from convlab.conv.operations import Array, shapes
from convlab.conv.padding_modes import convolve
from convlab.conv.params import ConvParams
from convlab.conv.quantization import Scales, by_channel
from convlab.verifier.cases import budget, tolerances
from convlab.verifier.cases.fusion import Fusion
from convlab.verifier.cases.memory import placed
from convlab.verifier.cases.precision import Precision, storage

OPERAND_NAMES = {
    "forward": ("x", "w", "bias"),
    "input_gradient": ("dy", "w"),
    "weight_gradient": ("x", "dy"),
}
RESULT_NAMES = {"forward": "y", "input_gradient": "dx", "weight_gradient": "dw"}
WORKING_COPIES = 6  # operands and result, the kernel's own copies, and the tolerance


class NoAnswer(ConvLabError):
    """The user's reference failed, which says nothing about the kernel."""


@dataclass(frozen=True, eq=False)
class Case:
    """Parameters and float64 operands. A third operand is the bias.

    Quantised operands have their zero points taken off, so that a zero is a zero in every case.
    """

    params: ConvParams
    operation: str
    operands: tuple[Array, ...]
    precision: Precision
    style: str = "given"
    seed: int = 0
    fusion: Fusion = Fusion()
    q: Scales = Scales()
    views: tuple[str, ...] = ()  # how each operand lies in memory, if they need not be dense
    out: Array | None = None  # what the output buffer holds before the call, if there is one

    @cached_property
    def sums(self) -> Array:
        """The convolution and its bias, before anything is done with them."""
        return self.with_bias(self.convolved(self.params, *self.operands[:2]))

    @cached_property
    def expected(self) -> Array:
        return self._ask_reference() if self.fusion.reference else self.finished(self.sums)

    @cached_property
    def tolerance(self) -> Array | float:
        return tolerances.of(self)

    def convolved(self, params: ConvParams, first: Array, second: Array) -> Array:
        budget.spend(budget.steps(params, budget.REFERENCE_MACS_PER_STEP))
        return convolve(params, self.operation, first, second, self.fusion.padding_mode)

    def with_bias(self, sums: Array) -> Array:
        return sums + by_channel(self.operands[2], sums.ndim) if self.has_bias else sums

    def finished(self, sums: Array) -> Array:
        return self.fusion.finish(sums, self.q)

    @property
    def has_bias(self) -> bool:
        return len(self.operands) > 2

    @property
    def shows_input(self) -> bool:
        """Whether the answer would be another without the input, which a clamp may hide."""
        with suppress(NotImplementedError, NoAnswer):
            return not np.array_equal(self.expected, self.scaled(0, 0).expected)
        return True

    @cached_property
    def is_answerable(self) -> Array:
        """Where the answer fits the result's type. The user's function may overflow or give NaN."""
        if not self.fusion.has_function:
            return np.array(True)
        return np.abs(self.expected) <= FORMATS[self.precision.output].largest

    @property
    def has_usual_shape(self) -> bool:
        """The user's reference may give another, as when it pools."""
        return self.expected.shape == shapes(self.params, self.operation)[2]

    @property
    def types(self) -> tuple[str, ...]:
        return self.fusion.types(self.precision)

    @cached_property
    def stored(self) -> tuple[Array, ...]:
        """The numbers that the kernel is given, zero points and all."""
        if not self.fusion.quantization:
            return self.operands
        pairs = zip(self.operands, zero_points(self.params, self.q))
        return tuple(values + zero_point for values, zero_point in pairs)

    @property
    def named_operands(self) -> dict[str, Array]:
        return dict(zip(OPERAND_NAMES[self.operation], self.stored))

    def arguments(self) -> tuple[list[Array], dict[str, Any]]:
        """Fresh copies of what a kernel is called with, after the parameters."""
        typed = [values.astype(storage(name)) for values, name in zip(self.stored, self.types)]
        keywords: dict[str, Any] = {}
        if self.fusion.quantization:
            keywords["q"] = deepcopy(self.q)
        if self.out is not None:
            keywords["out"] = self.out.astype(storage(self.types[3]), order="C")
        return list(map(placed, typed, self.views or ["dense"] * 3)), keywords

    def cleared(self) -> "Case":
        return self if self.out is None else replace(self, out=np.zeros(self.out.shape))

    def with_operand(self, index: int, values: Array) -> "Case":
        return replace(self, operands=(*self.operands[:index], values, *self.operands[index + 1 :]))

    def scaled(self, index: int, factors: Any) -> "Case":
        """The same case with one operand multiplied, element by element."""
        return self.with_operand(index, self.operands[index] * factors)

    def _ask_reference(self) -> Array:
        reference = self.fusion.reference
        assert reference
        budget.spend(budget.steps(self.params))
        calm = replace(self.cleared(), views=())
        calm = calm if "out" in keywords_of(reference) else replace(calm, out=None)
        operands, keywords = calm.arguments()
        try:
            result = np.asarray(detached(reference(self.params, *operands, **keywords)))
            return result.astype(np.float64, casting="same_kind")
        except NotImplementedError:
            raise
        except Exception as error:
            raise NoAnswer(
                f"the reference gave no array for {self.params!r} ({type(error).__name__}: "
                f"{error!s:.200}); mend it, or leave such layers out with supports= or by raising "
                "NotImplementedError"
            ) from error


def zero_points(params: ConvParams, q: Scales) -> tuple[Any, ...]:
    """Of the input, the weights and the bias, in shapes that broadcast over them."""
    filters = params.weights_shape[:2] + (1,) * (1 + params.rank)
    is_per_channel = np.ndim(q.w_zero_point)
    return q.x_zero_point, q.w_zero_point.reshape(filters) if is_per_channel else q.w_zero_point, 0


def keywords_of(function: Callable[..., Any]) -> list[str]:
    """The parameters that a function names. Compiled functions do not say."""
    with suppress(ValueError):
        return list(inspect.signature(function).parameters)
    return []


def detached(values: Any) -> Any:
    """A PyTorch tensor in a form that NumPy takes, whatever its device and type. Others pass."""
    if not hasattr(values, "detach") or values.is_complex():
        return values
    values = (values.int_repr() if values.is_quantized else values).detach().cpu()
    return (values.float() if "bfloat16" in str(values.dtype) else values).numpy()
