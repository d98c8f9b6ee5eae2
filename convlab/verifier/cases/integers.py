"""Data for a quantised kernel: zero points, 8-bit operands, and scales to suit their sums.

The kinds of data keep their names, and mean:

    digits       within 9 of the zero point, with a multiplier such as 1/4, so that ties are common
    positive     at the ends of the range, all of a filter's weights at the same end
    wide_first   the whole range in one operand, and 1 from the zero point in the other
    real         the whole range in both, a large bias, and scales that are no round numbers

Some wide cases are extreme as well, in their multiplier or their bias. Either hides small errors in
the sums, so the other cases are not.
"""

from dataclasses import replace
from math import ceil, log2

import numpy as np
from numpy.random import Generator

from convlab.conv.operations import Array
from convlab.conv.params import Shape
from convlab.conv.quantization import RANGES, Scales
from convlab.verifier.cases.case import Case, zero_points
from convlab.verifier.cases.layers import terms
from convlab.verifier.cases.precision import rms

# The furthest from its zero point that the input, the weights and the bias are.
REACH = {
    "digits": (9, 9, 99),
    "positive": (255, 255, 99),
    "wide_first": (255, 1, 999),
    "wide_second": (1, 255, 999),
    "real": (255, 255, 2**17),
    "signs": (1, 1, 9),
}
LONGEST_FULL_SUM = 2**14  # of products up to 255 * 255, with room to spare in int32
SPREAD = 100  # the most that typical results are from the zero point, so that only some saturate
EXTREME_EVERY = 3  # seeds
EXTREME_MULTIPLIER = 64  # takes results past 16 bits before their clamp
EXTREME_BIAS = 2**28  # more bits than float32 holds, and still no overflow beside the longest sum
# Scales are these times powers of two. Any right way of multiplying by them is exact.
ROUND_FACTORS = (1, 1, 1, 0.5, 0.5, 0.75, 0.625, 0.875)


def quantized(case: Case, generator: Generator, has_bias: bool) -> Case:
    """Fill in a case's operands and `q`."""
    params, scheme = case.params, case.fusion.quantization
    assert scheme
    steady = np.random.default_rng([case.seed, *case.style.encode()])  # the same for any shape
    x_range, (low, high) = RANGES[scheme.input], RANGES[scheme.weights]
    q = Scales(
        x_zero_point=int(_zero_point(steady, x_range)),
        y_zero_point=0 if scheme.is_raw else int(_zero_point(steady, RANGES[scheme.output])),
    )
    filters = params.bias_shape if scheme.per_channel else ()
    is_symmetric = steady.random() < 0.3 or scheme.symmetric
    middle = np.full(filters, (low + high + 1) // 2, np.int32)
    w_zero_point = middle if is_symmetric else _zero_point(steady.spawn(1)[0], (low, high), filters)
    q = q._replace(w_zero_point=w_zero_point if filters else int(w_zero_point))

    reach, zeros = REACH[case.style], zero_points(params, q)
    if terms(params, "forward") > LONGEST_FULL_SUM:
        reach = (min(reach[0], 9), *reach[1:])
    if _is_extreme(case, "wide_second"):
        reach = (*reach[:2], EXTREME_BIAS)
    ranges = x_range, (low + scheme.symmetric, high), RANGES["int32"]
    needed = [params.input_shape, params.weights_shape] + [params.bias_shape] * has_bias
    operands = tuple(
        _centred(
            generator, shape, np.maximum(ends[0] - zero, -most), np.minimum(ends[1] - zero, most)
        )
        for shape, ends, zero, most in zip(needed, ranges, zeros, reach)
    )
    if case.style == "positive":
        x, w, *bias = operands
        is_high = np.arange(params.out_channels).reshape(-1, *[1] * (w.ndim - 2)) % 2 == 0
        x_end = min(x_range[1] - zeros[0], reach[0])
        w_ends = np.where(is_high, ranges[1][1] - np.abs(w) % 3, ranges[1][0] + np.abs(w) % 3)
        operands = x_end - np.abs(x) % 3, w_ends - zeros[1], *bias
    case = replace(case, operands=operands, q=q)
    return replace(case, q=_with_scales(case, steady, filters))


def _is_extreme(case: Case, style: str) -> bool:
    return case.style == style and case.seed % EXTREME_EVERY == EXTREME_EVERY - 1


def _zero_point(generator: Generator, ends: tuple[int, int], shape: Shape = ()) -> Array:
    """Mostly well inside the range, but sometimes zero or an end."""
    special, chance = generator.choice([0, 0, ends[0], ends[1]]), generator.random()
    inside = generator.integers(ends[0] + 40, ends[1] - 40, shape)
    return np.where(chance < 0.15, special, inside).astype(np.int32)


def _centred(generator: Generator, shape: Shape, low: Array, high: Array) -> Array:
    """Numbers from `low` to `high`, with more than their share at the ends and few zeros."""
    overhang = (high - low) // 16
    values = np.clip(generator.integers(low - overhang, high + overhang + 1, shape), low, high)
    return np.where(values == 0, np.where(high > 0, high, low), values).astype(np.float64)


def _with_scales(case: Case, generator: Generator, filters: Shape) -> Scales:
    fusion = case.fusion
    reach = (fusion.clamp.reach if fusion.clamp else 0) or 6
    y_scale = 2.0 ** ceil(log2(reach / SPREAD))  # so that an activation's bounds are in range
    x_scale = 2.0 ** -int(generator.integers(1, 7))
    most = 2 if generator.random() < 0.1 else 0.5  # real layers seldom have a multiplier above 1
    multiplier = min(2 ** np.floor(np.log2(SPREAD / (rms(case.sums) or 1))), most)
    multiplier = EXTREME_MULTIPLIER if _is_extreme(case, "wide_first") else multiplier
    untidy = generator.uniform(1, 1.5, 2) if case.style == "real" else (1, 1)
    factors = generator.choice(ROUND_FACTORS, filters)
    w_scale = np.asarray(multiplier * factors * y_scale / x_scale / untidy[1], np.float32)
    x_scale, y_scale = (float(np.float32(scale * untidy[0])) for scale in (x_scale, y_scale))
    return case.q._replace(
        x_scale=x_scale, w_scale=w_scale if filters else float(w_scale), y_scale=y_scale
    )
