"""One question for a kernel, its right answer, and how far from that the kernel may be."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from convlab._support import ConvLabError
from convlab.conv import FORMATS, TENSORS, Array, ConvParams, Scales, by_channel, shapes
from convlab.conv.padding_modes import convolve
from convlab.verifier.cases.layers import REFERENCE_MACS_PER_STEP, spend, steps, terms
from convlab.verifier.cases.memory import placed
from convlab.verifier.cases.promises import Promise, holds, is_whole, peak, storage, whole_limit

OPERAND_NAMES = {
    "forward": ("x", "w", "bias"),
    "input_gradient": ("dy", "w"),
    "weight_gradient": ("x", "dy"),
}
RESULT_NAMES = {"forward": "y", "input_gradient": "dx", "weight_gradient": "dw"}
SPECIAL_STYLES = ("nan_first", "nan_second")  # a NaN and an infinity in that operand
FLOAT = FORMATS["float"]
# A float64 FFT leaves traces about this far below its largest result, even where the answer is 0.
FLOAT64_DUST = 2.0**-40
# Roundoffs of float for the user's own function: a few steps, each a few units in the last place.
FUNCTION_ROUNDOFFS = 32
# Roundoffs of float in a multiplier: its product and quotient, the sum's conversion and scaling.
MULTIPLIER_ROUNDOFFS = 6
FINEST_UNIT = 2.0**-12  # of weights that are scaled down to suit an activation; normal in half


class NoAnswer(ConvLabError):
    """The user's reference failed, which says nothing about the kernel."""


@dataclass(frozen=True, eq=False)
class Case:
    """Parameters and float64 operands. A third operand is the bias.

    Quantised operands have their zero points taken off, so that a zero is a zero in every case.
    """

    params: ConvParams
    promise: Promise
    operands: tuple[Array, ...]
    style: str = "given"
    seed: int = 0
    q: Scales = Scales()
    views: tuple[str, ...] = ()  # how each operand lies in memory, if they need not be dense
    out: Array | None = None  # what the output buffer holds before the call, if there is one
    before: "Case | None" = None  # a call just before this one, in the very same arrays

    @property
    def operation(self) -> str:
        return self.promise.operation

    @cached_property
    def sums(self) -> Array:
        """The convolution and its bias, before anything is done with them."""
        return self.with_bias(self.convolved(self.params, *self.operands[:2]))

    @property
    def magnitudes(self) -> Array:
        """The sums if no term were negative."""
        return self.with_operands(*map(np.abs, self.operands)).sums

    @cached_property
    def expected(self) -> Array:
        return self._ask_reference() if self.promise.reference else self.finished(self.sums)

    @cached_property
    def tolerance(self) -> Array | float:
        """The most that rounding can move each element of a right result. See docs/verify.md."""
        if self.has_special_values:  # the elements that they do not reach are as without them
            finite = (np.nan_to_num(each, posinf=0) for each in self.operands)
            return self.with_operands(*finite).tolerance
        if self.promise.quantization:
            return _near_ties(self)
        if self.promise.reference:
            return _beside_reference(self)
        error = _of_sums(self)
        return _after_activation(self, error) if self.promise.activation else error

    def convolved(self, params: ConvParams, a: Array, b: Array, *, operation: str = "") -> Array:
        spend(steps(params, REFERENCE_MACS_PER_STEP))
        return convolve(params, operation or self.operation, a, b, self.promise.padding_mode)

    def with_bias(self, sums: Array) -> Array:
        return sums + by_channel(self.operands[2], sums.ndim) if self.has_bias else sums

    def finished(self, sums: Array) -> Array:
        return self.promise.finish(sums, self.q)

    @property
    def has_bias(self) -> bool:
        return len(self.operands) > 2

    @property
    def has_special_values(self) -> bool:
        return self.style in SPECIAL_STYLES

    @property
    def shows_input(self) -> bool:
        """Whether the answer would be another without the input, which a clamp may hide."""
        with suppress(NotImplementedError, NoAnswer):
            return not np.array_equal(self.expected, self.scaled(0, 0).expected)
        return True

    @cached_property
    def is_answerable(self) -> Array:
        """Where the answer fits the result's type. The user's function may overflow or give NaN."""
        if not self.promise.has_function:
            return np.array(True)
        return np.abs(self.expected) <= FORMATS[self.promise.precision.output].largest

    @property
    def has_usual_shape(self) -> bool:
        """The user's reference may give another, as when it pools."""
        return self.expected.shape == shapes(self.params, self.operation)[2]

    @cached_property
    def stored(self) -> tuple[Array, ...]:
        """The numbers that the kernel is given, zero points and all."""
        if not self.promise.quantization:
            return self.operands
        pairs = zip(self.operands, zero_points(self.params, self.q))
        return tuple(values + zero_point for values, zero_point in pairs)

    @property
    def named_operands(self) -> dict[str, Array]:
        return dict(zip(OPERAND_NAMES[self.operation], self.stored))

    def arguments(self) -> tuple[list[Array], dict[str, Any]]:
        """Fresh copies of what a kernel is called with, after the parameters."""
        types = list(map(storage, self.promise.types))
        typed = [values.astype(dtype) for values, dtype in zip(self.stored, types)]
        keywords: dict[str, Any] = {}
        if self.promise.quantization:
            keywords["q"] = deepcopy(self.q)
        if self.out is not None:
            keywords["out"] = self.out.astype(types[3], order="C")
        tensors = (*TENSORS[self.operation][:2], "bias")
        return list(map(placed, typed, self.views or ["dense"] * 3, tensors)), keywords

    def with_operands(self, *operands: Array) -> "Case":
        """The same layer and views with other numbers, in a call of its own."""
        return replace(self, operands=operands, style="given", before=None)

    def under(self, **options: Any) -> "Case":
        """The same numbers, for a kernel that promises something else."""
        return replace(self, promise=replace(self.promise, **options))

    def cleared(self) -> "Case":
        return self if self.out is None else replace(self, out=np.zeros(self.out.shape))

    def with_operand(self, index: int, values: Array) -> "Case":
        return replace(self, operands=(*self.operands[:index], values, *self.operands[index + 1 :]))

    def scaled(self, index: int, factors: Any) -> "Case":
        """The same case with one operand multiplied, element by element."""
        return self.with_operand(index, self.operands[index] * factors)

    def _ask_reference(self) -> Array:
        reference = self.promise.reference
        assert reference
        spend(steps(self.params))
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
                f"{error!s:.200}); fix it, or leave such layers out with supports= or by raising "
                "NotImplementedError"
            ) from error


def zero_points(params: ConvParams, q: Scales) -> tuple[Any, ...]:
    """Of the input, the weights and the bias, in shapes that broadcast over them."""
    filters = params.weights_shape[:2] + (1,) * (1 + params.rank)
    is_per_channel = np.ndim(q.w_zero_point)
    return q.x_zero_point, q.w_zero_point.reshape(filters) if is_per_channel else q.w_zero_point, 0


def keywords_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The parameters that a function names. Compiled functions do not say."""
    with suppress(ValueError):
        return dict(inspect.signature(function).parameters)
    return {}


def detached(values: Any) -> Any:
    """A PyTorch tensor in a form that NumPy takes, whatever its device and type. Others pass."""
    if not hasattr(values, "detach") or values.is_complex():
        return values
    values = (values.int_repr() if values.is_quantized else values).detach().cpu()
    return (values.float() if "bfloat16" in str(values.dtype) else values).numpy()


def _of_sums(case: Case) -> Array | float:
    precision, (first, second, *rest) = case.promise.precision, case.operands
    # Multiples of a power of two add up just as integers do.
    unit = _unit(second, *rest) if case.promise.activation else 1.0
    largest_product, bias = peak(first) * peak(second), max(map(peak, rest), default=0.0)
    largest_sum = largest_product * terms(case.params, case.operation) + bias
    whole = not precision.inexact and is_whole(first, *(each / unit for each in (second, *rest)))
    whole = whole and max(largest_product, bias) <= unit * whole_limit(precision.dtype)
    exact_sum = unit * whole_limit(precision.accumulator)
    exact_result = unit * whole_limit(precision.output)

    error: Any = FLOAT64_DUST * largest_sum
    if not whole or largest_sum > exact_sum:
        magnitudes = case.magnitudes
        exact = whole & (magnitudes <= exact_sum)
        error += np.where(exact, 0, _summing_error(case, magnitudes))
        error += precision.transform_error * max(peak(magnitudes), largest_product)
    elif largest_sum <= exact_result:
        return error
    # The result is rounded once, or twice if the bias is added afterwards.
    size = np.abs(case.sums) + bias + error
    fits = (error < unit / 2) & whole & (size <= exact_result)
    return error + np.where(fits, 0, 2 * FORMATS[precision.output].roundoff * size)


def _unit(*arrays: Array) -> float:
    unit = 1.0
    while unit > FINEST_UNIT and not is_whole(*(each / unit for each in arrays)):
        unit /= 2
    return unit


def _summing_error(case: Case, magnitudes: Array) -> Array:
    """A bound that holds for every order of summing the products that are not zero."""
    count = case.with_operands(*(1.0 * (each != 0) for each in case.operands)).sums
    precision = case.promise.precision
    operand, accumulator = FORMATS[precision.dtype], FORMATS[precision.accumulator]
    # No partial sum is larger than all the terms of one sign together. Each addition loses at
    # most one unit in the last place of that: two roundoffs, as some hardware rounds towards zero.
    one_sign = (magnitudes + np.abs(case.sums)) / 2
    additions = np.expm1(np.minimum(2 * accumulator.roundoff * count, 50)) * one_sign
    products = 5 * operand.roundoff * magnitudes  # both operands cut short, the product rounded
    underflow = count * 2.0 ** max(operand.lowest_exponent, accumulator.lowest_exponent)
    return additions + products + underflow


def _after_activation(case: Case, error: Array | float) -> Array:
    """What the error in the sums becomes, and the activation's own rounding."""
    ends = (case.finished(case.sums + each) for each in (error, -error))
    moved = np.fmax(*(np.abs(end - case.expected) for end in ends))
    roundoff, size = case.promise.precision.result_roundoff, np.abs(case.expected)
    if clamp := case.promise.clamp:  # which is exact, unless a bound is a number such as 0.1
        is_exact = all(holds(name, np.array(clamp)) for name in case.promise.types)
        return moved + (0 if is_exact else 2 * roundoff * size)
    # Near zero, functions such as GELU subtract numbers that are near 1.
    size = np.maximum(size, np.minimum(np.abs(case.sums), 1))
    within_float = FUNCTION_ROUNDOFFS * FLOAT.roundoff * np.maximum(size, 1)
    return moved + 4 * roundoff * size + within_float


def _beside_reference(case: Case) -> Array:
    """An estimate: the convolution's own error for both of the two, and a few steps after it."""
    positive = case.with_operands(*map(np.abs, case.operands))
    scale = max(peak(each[np.isfinite(each)]) for each in (positive.expected, case.expected))
    gain = max(scale / (peak(positive.sums) or 1), 1)
    steps = 2 * case.promise.precision.result_roundoff + FUNCTION_ROUNDOFFS * FLOAT.roundoff
    return 2 * gain * peak(_of_sums(case)) + steps * (np.abs(case.expected) + scale)


def _near_ties(case: Case) -> Array | float:
    """Nothing, except one step where working in float could tip a rounding the other way."""
    q, promise = case.q, case.promise
    if not promise.requantizes or not case.has_usual_shape:
        return 0.0
    is_curved = bool(promise.activation and not promise.clamp)
    factors = (q.x_scale * np.asarray(q.w_scale, float), q.multiplier, np.array(1 / q.y_scale))
    has_round_scales = all(holds("float", each) for each in factors) and not is_curved
    products = case.sums * by_channel(q.multiplier, case.sums.ndim)
    is_exact = has_round_scales & (FLOAT.round(products) == products)
    if is_exact.all():
        return 0.0
    slack = FLOAT.roundoff * (FUNCTION_ROUNDOFFS if is_curved else MULTIPLIER_ROUNDOFFS)
    low, high = (
        promise.finish(case.sums, q._replace(y_scale=q.y_scale * (1 + each)))
        for each in (slack, -slack)
    )
    return np.where(is_exact, 0, np.abs(high - low))
