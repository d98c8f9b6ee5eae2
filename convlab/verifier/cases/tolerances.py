"""How far from the expected answer rounding can take a right kernel. See docs/verify.md."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from convlab.conv.formats import FORMATS
from convlab.conv.operations import Array
from convlab.conv.quantization import by_channel
from convlab.verifier.cases.layers import terms
from convlab.verifier.cases.precision import Precision, holds, is_whole, peak, whole_limit

if TYPE_CHECKING:
    from convlab.verifier.cases.case import Case

FLOAT = FORMATS["float"]
# A float64 FFT leaves traces about this far below its largest result, even where the answer is 0.
FLOAT64_DUST = 2.0**-40
# Roundoffs of float for the user's own function: a few steps, each a few units in the last place.
FUNCTION_ROUNDOFFS = 32
# Roundoffs of float in a multiplier: its product and quotient, the sum's conversion and scaling.
MULTIPLIER_ROUNDOFFS = 6
FINEST_UNIT = 2.0**-12  # of weights that are scaled down to suit an activation; normal in half


def of(case: "Case") -> Array | float:
    """The most that each element of a right kernel's result can differ from the expected one."""
    if case.fusion.quantization:
        return _near_ties(case)
    if case.fusion.reference:
        return _beside_reference(case)
    error = _of_sums(case)
    return _after_activation(case, error) if case.fusion.activation else error


def _of_sums(case: "Case") -> Array | float:
    precision, (first, second, *rest) = case.precision, case.operands
    # Whole multiples of a power of two add up just as whole numbers do.
    unit = _unit(second, *rest) if case.fusion.activation else 1.0
    largest_product, bias = peak(first) * peak(second), max(map(peak, rest), default=0.0)
    largest_sum = largest_product * terms(case.params, case.operation) + bias
    whole = not precision.inexact and is_whole(first, *(each / unit for each in (second, *rest)))
    whole = whole and max(largest_product, bias) <= unit * whole_limit(precision.dtype)
    exact_sum, exact_result = (
        unit * whole_limit(n) for n in (precision.accumulator, precision.output)
    )

    error: Any = FLOAT64_DUST * largest_sum
    if not whole or largest_sum > exact_sum:
        magnitudes = replace(case, operands=tuple(map(np.abs, case.operands))).sums
        count = replace(case, operands=tuple(1.0 * (each != 0) for each in case.operands)).sums
        exact = whole & (magnitudes <= exact_sum)
        error += np.where(exact, 0, _summing_error(precision, magnitudes, count, case.sums))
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


def _summing_error(precision: Precision, magnitudes: Array, count: Array, total: Array) -> Array:
    """A bound that holds for every order of summing `count` products."""
    operand, accumulator = FORMATS[precision.dtype], FORMATS[precision.accumulator]
    # No partial sum is larger than all the terms of one sign together. Each addition loses at
    # most one unit in the last place of that: two roundoffs, as some hardware rounds towards zero.
    one_sign = (magnitudes + np.abs(total)) / 2
    additions = np.expm1(np.minimum(2 * accumulator.roundoff * count, 50)) * one_sign
    products = 5 * operand.roundoff * magnitudes  # both operands cut short, the product rounded
    underflow = count * 2.0 ** max(operand.lowest_exponent, accumulator.lowest_exponent)
    return additions + products + underflow


def _after_activation(case: "Case", error: Array | float) -> Array:
    """What the error in the sums becomes, and the activation's own rounding."""
    moved = np.fmax(
        *(np.abs(case.finished(case.sums + e) - case.expected) for e in (error, -error))
    )
    roundoff, size = _coarsest(case.precision), np.abs(case.expected)
    if clamp := case.fusion.clamp:  # which is exact, unless a bound is a number such as 0.1
        is_exact = all(holds(name, np.array(clamp)) for name in case.types)
        return moved + (0 if is_exact else 2 * roundoff * size)
    # Near zero, functions such as GELU subtract numbers that are near 1.
    size = np.maximum(size, np.minimum(np.abs(case.sums), 1))
    within_float = FUNCTION_ROUNDOFFS * FLOAT.roundoff * np.maximum(size, 1)
    return moved + 4 * roundoff * size + within_float


def _beside_reference(case: "Case") -> Array:
    """An estimate: the convolution's own error for both of the two, and a few steps after it."""
    positive = replace(case, operands=tuple(map(np.abs, case.operands)))
    scale = max(peak(each[np.isfinite(each)]) for each in (positive.expected, case.expected))
    gain = max(scale / (peak(positive.sums) or 1), 1)
    steps = 2 * _coarsest(case.precision) + FUNCTION_ROUNDOFFS * FLOAT.roundoff
    return 2 * gain * peak(_of_sums(case)) + steps * (np.abs(case.expected) + scale)


def _coarsest(precision: Precision) -> float:
    return max(FORMATS[name].roundoff for name in (precision.accumulator, precision.output))


def _near_ties(case: "Case") -> Array | float:
    """Nothing, except one step where working in float could tip a rounding the other way."""
    q, fusion = case.q, case.fusion
    if not fusion.requantizes or not case.has_usual_shape:
        return 0.0
    is_curved = bool(fusion.activation and not fusion.clamp)
    factors = (q.x_scale * np.asarray(q.w_scale, float), q.multiplier, np.array(1 / q.y_scale))
    has_round_scales = all(holds("float", each) for each in factors) and not is_curved
    products = case.sums * by_channel(q.multiplier, case.sums.ndim)
    is_exact = has_round_scales & (FLOAT.round(products) == products)
    if is_exact.all():
        return 0.0
    slack = FLOAT.roundoff * (FUNCTION_ROUNDOFFS if is_curved else MULTIPLIER_ROUNDOFFS)
    low, high = (
        fusion.finish(case.sums, q._replace(y_scale=q.y_scale * (1 + each)))
        for each in (slack, -slack)
    )
    return np.where(is_exact, 0, np.abs(high - low))
