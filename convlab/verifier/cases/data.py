"""The data that a kernel is asked with."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil, isqrt, log2, prod

import numpy as np
from numpy.random import Generator

from convlab._support import whole_number
from convlab.conv import FORMATS, RANGES, Array, ConvParams, Scales, Shape, shapes
from convlab.conv.operations import require_room
from convlab.verifier.cases.case import FINEST_UNIT, SPECIAL_STYLES, Case, keywords_of, zero_points
from convlab.verifier.cases.layers import WORKING_COPIES, terms
from convlab.verifier.cases.memory import VIEWS, junk
from convlab.verifier.cases.promises import Promise, rms, whole_limit

# Kinds of data. All but "real" are integers, kept small enough to add up without rounding.
#   digits       single digits of either sign, never zero: every product counts
#   positive     nothing cancels, so sums grow until a narrow accumulator drops bits
#   wide_first   many bits in one operand, and 1 or -1 in the other: shows operands being rounded
#   real         fractions and zeros
#   signs        1 and -1, whose sums stay small; used to tell rounding from other faults
#   again        digits, in arrays that held others in the call before: shows what a kernel keeps
STYLES = ("digits", "positive", "wide_first", "wide_second", "real")
TINY = 2.0**-40  # and its square is still an ordinary float32
# Digits made faint: by what factors, for the two operands and the bias, and the same in words.
FAINT = {
    "tiny": ((TINY, TINY, TINY**2), "values are tiny: look for a threshold or an added epsilon"),
    "zero_first": ((0, 1, 1), "the first operand is all zeros"),
    "zero_second": ((1, 0, 1), "the second operand is all zeros"),
}
CURVED = 3  # activations such as GELU and the sigmoid do their bending within this of zero


@dataclass(eq=False)
class CaseMaker(Promise):
    """Makes cases. The same parameters, style and `seed + draw` always give the same case."""

    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.seed = whole_number("seed", self.seed)
        # Zero points and views depend on the seed alone, so that shrinking a case keeps them.
        self.varies_by_seed = self.strided or bool(self.quantization)
        # No integer is NaN, and nothing is known of what the user's function makes of one.
        is_finite = self.quantization or self.has_function or "finite_operands" in self.assumes
        self.special_styles = () if is_finite else SPECIAL_STYLES
        is_narrow = self.quantization or "half" in (*self.types, self.precision.accumulator)
        self.faint_styles = [] if self.has_function else list(FAINT)[1 if is_narrow else 0 :]
        self._summed_axis = 0 if self.operation == "weight_gradient" else 1
        # Sums of magnitudes up to this leave an error of 1 outside the tolerance.
        types = self.precision
        room = min(whole_limit(types.accumulator), int(FORMATS[types.output].largest) // 2)
        self._largest_sum = min(room, int(0.5 / types.transform_error)) if types.inexact else room

    def __call__(self, params: ConvParams, style: str = "digits", draw: int = 0) -> Case:
        require_room(params, "verifying this layer", WORKING_COPIES)
        if style == "again":
            case, before = self(params, draw=draw), self(params, draw=draw + 1)
            return replace(case, style=style, before=replace(before, views=case.views))
        if style in SPECIAL_STYLES:
            return _with_special_values(self(params, draw=draw), style)
        if style in FAINT:
            case = self(params, draw=draw)
            operands = tuple(map(np.multiply, case.operands, FAINT[style][0]))
            return replace(case, operands=operands, style=style)
        seed = self.seed + draw
        *needed, result_shape = shapes(params, self.operation)
        needed += [params.bias_shape] * self.bias
        generator = np.random.default_rng([seed, 0, *needed[0], *needed[1]])
        views = _views(seed, style)[: len(needed)] if self.strided else ()
        case = Case(self.precision.typed(params), self, (), style, seed, views=views)
        if self.quantization:
            case = quantized(case, generator, needed)
        elif style == "real":
            normal = (generator.standard_normal(shape) for shape in needed)
            sparse = (np.where(np.abs(values) < 0.2, 0, values) for values in normal)
            case = replace(case, operands=tuple(map(FORMATS[self.precision.dtype].round, sparse)))
        else:
            case = self._suited(replace(case, operands=self._whole(generator, needed, case)))
        if self.out:  # NaN shows a buffer that is "cleared" by multiplying it by zero
            is_its_own = self.reference and "out" not in keywords_of(self.reference)
            stale = junk(case.expected.shape if is_its_own else result_shape, float)
            is_nan = style == "real" and not self.quantization
            case = replace(case, out=stale * np.nan if is_nan else stale)
        return case

    def sweeps(self, params: ConvParams) -> int:
        """How many draws in a row it takes until every summed channel has had a number."""
        slots = self._slots(terms(params, self.operation) + 1)
        shape = shapes(params, self.operation)[0]
        each = prod(shape) // max(shape[self._summed_axis], 1)
        return ceil(slots / max(each, 1))

    def _whole(self, generator: Generator, needed: list[Shape], case: Case) -> tuple[Array, ...]:
        style, count = case.style, terms(case.params, self.operation) + 1
        product = max(min(self._largest_sum // count, whole_limit(self.precision.dtype)), 1)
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
        if (slots := self._slots(count)) > 1 and operands[0].size:
            operands[0] = self._thinned(generator, operands[0], slots, case.seed)
        return tuple(operands)

    def _slots(self, count: int) -> int:
        """Where even ones would add up to too much, only one number in this many is kept."""
        return ceil(2 * count / self._largest_sum) if count > self._largest_sum else 1

    def _thinned(self, generator: Generator, values: Array, slots: int, seed: int) -> Array:
        """The numbers kept are spread evenly over the channels, and move on with each seed."""
        channels = np.moveaxis(values, self._summed_axis, 0)
        ranks = np.arange(values.size).reshape(len(channels), -1)
        is_kept = (ranks + seed % slots * ranks.shape[1]) % slots == 0
        is_kept[[0, -1], 0] = True  # a loop's ends are what it most often loses
        is_kept = generator.permuted(is_kept, axis=1).reshape(channels.shape)
        return np.where(np.moveaxis(is_kept, 0, self._summed_axis), values, 0)

    def _suited(self, case: Case) -> Case:
        """With smaller weights, if a bounded activation would flatten nearly every sum."""
        is_curved = bool(self.activation and case.style != "positive")
        reach = self.clamp.reach if self.clamp else CURVED * is_curved
        if not reach or rms(case.sums) <= reach:
            return case
        unit = max(2 ** np.floor(np.log2(reach / rms(case.sums))), FINEST_UNIT)
        return replace(case, operands=(case.operands[0], *(a * unit for a in case.operands[1:])))


def _views(seed: int, style: str) -> tuple[str, ...]:
    """Any eight seeds in a row pair the two usual layouts in all four ways."""
    random = np.random.default_rng([seed, *style.encode()])
    views = random.choice(VIEWS, 3).tolist()
    if seed % 2 and style == "digits":
        views[:2] = ("channels_last" if seed & bit else "dense" for bit in (2, 4))
    return tuple(views)


def _with_special_values(case: Case, style: str) -> Case:
    index = SPECIAL_STYLES.index(style)
    values = case.operands[index].copy()
    places = np.random.default_rng(case.seed).permutation(values.size)[:2]
    values.flat[places] = [np.nan, np.inf][: len(places)]
    return replace(case.with_operand(index, values), style=style)


# For a quantised kernel the kinds of data keep their names, and mean:
#   digits       within 9 of the zero point, with a multiplier such as 1/4, so that ties are common
#   positive     at the ends of the range, all of a filter's weights at the same end
#   wide_first   the whole range in one operand, and 1 from the zero point in the other
#   real         the whole range in both, a large bias, and scales that are no round numbers
# Only some wide cases have an extreme multiplier or bias, as either hides small errors in the sums.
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


def quantized(case: Case, generator: Generator, needed: list[Shape]) -> Case:
    """Fill in a case's operands and `q`."""
    params, scheme = case.params, case.promise.quantization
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
    lows = (np.maximum(ends[0] - zero, -most) for ends, zero, most in zip(ranges, zeros, reach))
    highs = (np.minimum(ends[1] - zero, most) for ends, zero, most in zip(ranges, zeros, reach))
    operands = tuple(map(partial(_centred, generator), needed, lows, highs))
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
    reach = (case.promise.clamp.reach if case.promise.clamp else 0) or 6
    y_scale = 2.0 ** ceil(log2(reach / SPREAD))  # so that an activation's bounds are in range
    x_scale = 2.0 ** -int(generator.integers(1, 7))
    most = 2 if generator.random() < 0.1 else 0.5  # real layers seldom have a multiplier above 1
    multiplier = min(2 ** np.floor(np.log2(SPREAD / (rms(case.sums) or 1))), most)
    multiplier = EXTREME_MULTIPLIER if _is_extreme(case, "wide_first") else multiplier
    untidy = generator.uniform(1, 1.5, 2) if case.style == "real" else (1, 1)
    factors = generator.choice(ROUND_FACTORS, filters)
    w_scale = np.asarray(multiplier * factors * y_scale / x_scale / untidy[1], np.float32)
    x_scale, y_scale = (float(np.float32(scale * untidy[0])) for scale in (x_scale, y_scale))
    w_scales = w_scale if filters else float(w_scale)
    return case.q._replace(x_scale=x_scale, w_scale=w_scales, y_scale=y_scale)
