"""Names that are read from how the values are wrong: the sum, and the steps that follow it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from convlab.conv import FORMATS, RANGES, ConvParams, Scales, by_channel
from convlab.verifier.cases import Case, Precision, is_whole, peak, terms
from convlab.verifier.cases.layers import spans
from convlab.verifier.cases.promises import holds, whole_limit
from convlab.verifier.diagnosis.evidence import Blocked, Evidence, Explanation
from convlab.verifier.kernels.trials import Trial, differs, fails, judge, passes
from convlab.verifier.products.measuring import calm

LONGEST_SEARCH = 3000  # terms, among which to look for a lost run
FEW_VALUES = 4  # fewer can be integers, or match some run of terms, by chance
MOST_SMALL_TERMS = 24  # of up to 2 * 2 each, which with a bias and a zero point stay under 127
NEAR_TIE = 0.1  # of a step: as far as a multiplier with only 12 bits can move a result


def split_reduction(evidence: Evidence) -> Iterator[Explanation]:
    """The products are right while a sum is short, and go wrong once it is longer than a slice."""
    found, smallest, start = evidence.products, evidence.failures[0], evidence.failures[0].params
    for loop in evidence.summed_loops if found else ():
        first = min(loop.length(trial.params) for trial in evidence.failures) - 1
        is_seam = loop.size.name == "output_field" and max(spans(start), default=1) > 1
        is_needed = loop.size.of(start) > 2 and loop.length(start) <= 1.15 * (first + 1)
        if is_needed and not is_seam and any(loop.length(p) < first for p in evidence.bench.passes):
            # If each slice adds a constant of its own, a longer sum is further off.
            longer = found and found.strays and evidence.resized({loop.size: 4 * first})
            if not longer or longer.kind != "values" or peak(longer.error) > peak(smallest.error):
                yield Explanation("split-reduction", f"it needs over {first} {loop.label}", True)
            return


def lost_run(evidence: Evidence) -> Iterator[Explanation]:
    """Without products: the result is that of a sum with one run of terms lost or doubled."""
    trial, is_sought = evidence.failures[-1], evidence.has_values and not evidence.products
    for loop in evidence.summed_loops if is_sought else ():
        if loop.size.of(trial.params) > 1 and (run := _miscounted(trial, loop)):
            (first, stop), length = run, loop.length(trial.params)
            text = f"of {length} {loop.label}, {first} to {stop - 1} are lost or added twice"
            yield Explanation("split-reduction", text)
            if stop == length and length - first < first & -first:  # whole blocks came before
                yield Explanation("tile-remainder", text)
            return


def _miscounted(trial: Trial, loop: Blocked) -> tuple[int, int] | None:
    """The one run of a loop's terms whose loss or doubling gives this result, if there is one."""
    case, params, places = trial.case, trial.params, loop.places(trial.params)
    if loop.length(params) > LONGEST_SEARCH or trial.wrong.sum() < FEW_VALUES:
        return None
    # Look along one random direction, where no clamp hides the error. A term's share in that is
    # the second operand times a gradient, so one convolution gives all the shares.
    (first, second, *_), bounds = case.operands, [*(case.promise.clamp or ())]
    is_hidden = np.isin(trial.result, bounds) | np.isin(trial.expected, bounds)
    direction = np.random.default_rng(0).standard_normal(is_hidden.shape) * ~is_hidden
    pair = (direction, first) if case.operation == "input_gradient" else (first, direction)
    operation = "forward" if case.operation == "weight_gradient" else "weight_gradient"
    shares = second * case.convolved(params, *pair, operation=operation)
    totals = np.cumsum([0, *np.bincount(places.ravel(), shares.ravel())])
    runs = np.where(np.tri(len(totals), dtype=bool), np.inf, totals - totals[:, None])
    for times in (0, 2):
        misses = np.abs(runs * (times - 1) - np.sum(direction * trial.error))
        for nearest in np.argsort(misses, axis=None)[:FEW_VALUES]:
            start, stop = divmod(int(nearest), len(totals))
            wrong = case.scaled(1, np.where((start <= places) & (places < stop), times, 1))
            if stop - start < len(totals) - 1 and not judge(wrong, trial.got).failed:
                return start, stop
    return None


def narrow_accumulator(evidence: Evidence) -> Iterator[Explanation]:
    """Wrong only when sums grow large, and then by no more than a narrower type explains."""
    bench, failures = evidence.bench, evidence.failures
    if bench.make.requantizes or evidence.products or not evidence.has_values:
        return
    # Sums of 1 and -1 stay small, so a fault that shows on them is no rounding.
    if any(fails(bench.try_out(failures[0].params, "signs", draw)) for draw in range(8)):
        return
    # If only operands with many bits go wrong, they are what is rounded, and not the sums.
    is_integer = bool(bench.make.quantization)
    telling = [t for t in failures if is_integer or not t.case.style.startswith(("wide", "real"))]
    for name in ("float",) if is_integer else ("half", "tf32", "bfloat16") if telling else ():
        if all(_is_rounding(trial, name, is_tested=bench.is_live) for trial in telling):
            yield Explanation("narrow-accumulator", f"it is wrong as if sums were held in {name}")
            return
    for bits in range(8, 32) if telling else ():
        if all(_is_overflow(trial, bits) for trial in telling):
            yield Explanation("narrow-accumulator", f"the sums overflow as {bits}-bit integers do")
            return


def _is_rounding(trial: Trial, name: str, is_tested: bool) -> bool:
    case = trial.case
    narrow = case.under(precision=Precision(name, accumulator=name, output=name), quantization=None)
    overflows = (case.magnitudes > FORMATS[name].largest) & ~np.isfinite(trial.result)
    got = np.where(overflows, trial.expected, trial.result)
    # The bound on a long sum lets almost anything through, so captured data must also look rounded.
    typical = min(4 * FORMATS[name].roundoff * np.sqrt(terms(case.params, case.operation)), 0.1)
    is_like = peak(got - trial.expected) <= typical * peak(trial.expected)
    if is_whole(*case.operands):
        is_like = np.abs(got[trial.wrong]).min() >= whole_limit(name) / 2
    return not judge(narrow, got).failed and (is_tested or (is_like and holds(name, got)))


def _is_overflow(trial: Trial, bits: int) -> bool:
    limit, got = 2 ** (bits - 1), trial.result
    # The bias may be added inside the narrow sum, or after it.
    held = (got, got - trial.case.with_bias(np.zeros(got.shape)))
    peaks = [top for each in held if (top := peak(each[trial.wrong])) <= limit]
    if not peaks or (trial.case.magnitudes[trial.wrong] < limit).any():
        return False
    return bool(np.all(trial.error % 2**bits == 0) or max(peaks) >= limit - 1)


def integer_result(evidence: Evidence) -> Iterator[Explanation]:
    """Right on integers, and otherwise the fractions are gone."""
    failures = evidence.failures
    # NumPy does not add floats into a slice of integers, and says so in these words.
    if all("Cannot cast ufunc" in t.message and "to dtype('int" in t.message for t in failures):
        yield Explanation("integer-result", "NumPy cannot add fractions into its array")
    elif evidence.has_values and sum(np.count_nonzero(t.result) for t in failures) >= FEW_VALUES:
        is_near = evidence.bench.has_seen_a_sum or all(peak(t.error) < 1 for t in failures)
        if is_near and all(is_whole(t.result) and not is_whole(t.expected) for t in failures):
            yield Explanation("integer-result", "results are integers where fractions are due")


def wrong_step(evidence: Evidence) -> Iterator[Explanation]:
    """Which fused step is wrong, told by making the steps harmless one at a time."""
    make, found, failures = evidence.make, evidence.products, evidence.failures
    if not evidence.has_values or (found and (found.wrong or found.strays)):
        return
    is_varied = any(len(np.unique(trial.result)) > 2 for trial in failures)
    if make.activation and all(_is_wrongly_activated(trial, is_varied) for trial in failures):
        yield Explanation("activation", "it is left out, or acts at other bounds")
    elif make.clamp and not make.quantization and evidence.is_cured(_unclamped):
        yield Explanation("activation", "it is right whenever no partial sum needs clamping")
    elif make.bias and evidence.is_cured(lambda case: case.scaled(2, 0)):
        otherwise = Explanation("bias-index", "it is right if the bias is zero", bool(found))
        yield next(split_reduction(evidence), otherwise)
    elif make.quantization and evidence.is_cured(partial(_small, 0, 16)):
        yield from _wrong_integers(evidence)


def _wrong_integers(evidence: Evidence) -> Iterator[Explanation]:
    start = evidence.failures[0].params
    lone = ConvParams([8] * start.rank, 1, out_channels=32)  # whose sums are single products
    tests = {
        Explanation("zero-point", "small sums go wrong once there are zero points"): (3, 16),
        Explanation("requantization", "small sums are right only if scaling is exact"): (0, 3),
    }
    if found := [e for e, how in tests.items() if not evidence.is_cured(partial(_small, *how))]:
        yield from found
    elif evidence.make.requantizes and all(map(_is_only_scaling, evidence.failures)):
        yield Explanation("requantization", "it is wrong only at ties, or where it saturates")
    elif evidence.make.requantizes and _has_coarse_multiplier(evidence):
        yield Explanation("requantization", "it is right if the multiplier is a power of two")
    elif 2 <= terms(start, "forward") <= 4 and passes(evidence.bench.try_out(lone, "real")):
        pairs = Explanation("pair-saturation", "large products are right alone, but not in pairs")
        yield next(narrow_accumulator(evidence), pairs)


def _is_wrongly_activated(trial: Trial, is_varied: bool) -> bool:
    """Whether each wrong value is the bare sum, or that sum clamped at the result's own ends."""
    bare = trial.case.under(activation=None)
    clamped = np.clip(bare.expected, trial.result.min(), trial.result.max())
    is_clamped = is_varied and not differs(trial.result, clamped, bare.tolerance).any()
    return is_clamped or not (trial.wrong & judge(bare, trial.got).wrong).any()


def _unclamped(case: Case) -> Case:
    """Positive numbers, so small that the clamp changes nothing."""
    assert case.promise.clamp
    first, *rest = map(np.abs, case.operands)
    room = case.promise.clamp.high / (peak(case.magnitudes) or 1)
    factor = 2 ** np.floor(np.log2(room)) if 0 < room < 1 else 1
    return case.with_operands(first, *(each * factor for each in rest))


def _small(zero_point: int, sixteenths: int, case: Case) -> Case:
    """The same layer on small positive numbers, with this zero point and multiplier."""
    scheme, q, generator = case.promise.quantization, calm(case).q, np.random.default_rng(case.seed)
    assert scheme
    x, *rest = (generator.integers(1, 3, each.shape).astype(float) for each in case.operands)
    x *= generator.random(x.shape) * terms(case.params, "forward") < MOST_SMALL_TERMS
    # Each channel, and each tensor, differs from the next.
    steps = 1 + 2 * (np.arange(np.size(q.w_scale)).reshape(np.shape(q.w_scale)) % 2)
    w_scale = q.w_scale * (1 if sixteenths == 16 else steps * sixteenths / 16)
    w_zero = q.w_zero_point + 2 * zero_point * steps * (not scheme.symmetric)
    y_zero = 0 if scheme.is_raw else 4 * zero_point
    both = 1 if sixteenths == 16 else 2  # which a right multiplier cancels
    q = Scales(both * q.x_scale, zero_point, w_scale, w_zero, both * q.y_scale, y_zero)
    return replace(case.with_operands(x, *rest), q=q)


def _is_only_scaling(trial: Trial) -> bool:
    case = trial.case
    scaled = case.sums * by_channel(case.q.multiplier, case.sums.ndim)
    is_near_tie = (np.abs(scaled % 1 - 0.5) <= NEAR_TIE) & (np.abs(trial.error) <= 1)
    is_saturated = np.isin(trial.expected, RANGES[case.promise.types[3]])
    return not (trial.wrong & ~is_near_tie & ~is_saturated).any()


def _has_coarse_multiplier(evidence: Evidence) -> bool:
    """Whether the failures beyond ties go with the multiplier's digits, and not with the sums."""
    cases = [trial.case for trial in evidence.failures if not _is_only_scaling(trial)]
    # A wrong sum shows under one of the two: the lower saturates no more, the higher is no coarser.
    changed = (_by_power_of_two(case, way) for case in cases for way in (np.floor, np.ceil))
    return all(passes(evidence.bench.ask(case)) for case in changed)


def _by_power_of_two(case: Case, rounding: Callable) -> Case:
    """The same sums, under a nearby multiplier that needs no digits."""
    power = np.asarray(2 ** rounding(np.log2(case.q.multiplier)), np.float32)
    q = case.q._replace(x_scale=case.q.y_scale, w_scale=power if power.ndim else float(power))
    return replace(case, q=q)
