"""Mistakes in adding up: too few bits, and slices that are lost or counted twice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from convlab.conv.formats import FORMATS
from convlab.conv.operations import TENSORS, Array
from convlab.conv.quantization import RANGES, by_channel
from convlab.verifier.cases.layers import Size, terms
from convlab.verifier.cases.precision import Precision, holds, is_whole, peak, whole_limit
from convlab.verifier.diagnosis.loops import Loop, split_shape, summed_loops
from convlab.verifier.diagnosis.names import Explanation
from convlab.verifier.kernels.bench import Bench
from convlab.verifier.kernels.trials import Trial, fails, judge, passes

PROJECTIONS = 6  # random directions, in all of which a lost run must match the error
LONGEST_SUM = 4200  # of 1 and -1 whose partial sums stay whole in bfloat16
LONGEST_SEARCH = 50_000  # terms, among which to look for a lost run
SHORT_SUM = 50  # terms, up to which the worst case of rounding is a strict test
CAPTURED_ERROR = 0.1  # of the largest value: more than this does not look like rounding
MOST_SLICED = 12  # failures to look for a lost run in
WIDER = 8  # more results, so that a run of terms does not match by chance
FEW_WRONG = 4  # values: with fewer, some run of terms matches a captured error by chance
MOST_RUNS, LEAST_STOPS = 20_000, 16  # weighed in all, and at the least for each start
WHOLE_LEEWAY = 0.05  # of a count of biases that is fitted to rounded results


def narrow_accumulator(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """Wrong only when sums grow large, and then by no more than a narrower type explains."""
    if bench.make.fusion.requantizes or any(trial.kind != "values" for trial in failures):
        return
    short = [t for t in failures if terms(t.params, t.case.operation) < LONGEST_SUM]
    for trial in short[:2] + short[-2:]:
        if any(fails(bench.try_out(trial.params, "signs", draw)) for draw in (0, 1)):
            return
    # If only operands with many bits go wrong, they are what is rounded, and not the sums.
    is_integer = bool(bench.make.fusion.quantization)
    telling = [t for t in failures if is_integer or t.case.style == "given" or _has_few_bits(t)]
    # The bound on rounding is a strict test only for short sums.
    is_tested = (
        bench.is_live or sum(terms(t.params, t.case.operation) < SHORT_SUM for t in telling) > 1
    )
    for name in ("float",) if is_integer else ("half", "tf32", "bfloat16") if telling else ():
        if all(_is_rounding(trial, name, is_tested) for trial in telling):
            is_last_step = all(_is_rounded_result(trial, name) for trial in telling)
            what = "the finished sums were" if is_last_step else "the sums were"
            yield Explanation("narrow-accumulator", f"it is wrong as if {what} rounded to {name}")
            return
    for bits in range(8, 32) if telling else ():
        if all(_is_overflow(trial, bits) for trial in telling):
            yield Explanation("narrow-accumulator", f"the sums overflow as {bits}-bit integers do")
            return


def _has_few_bits(trial: Trial) -> bool:
    is_wide = trial.case.style.startswith(("wide", "real"))  # a few can be round by chance
    return not is_wide and all(holds("bfloat16", each) for each in trial.case.operands)


def _is_rounded_result(trial: Trial, name: str) -> bool:
    return bool(np.all(FORMATS[name].round(trial.expected) == trial.got))


def _is_rounding(trial: Trial, name: str, is_tested: bool) -> bool:
    assert trial.got is not None
    fusion = replace(trial.case.fusion, quantization=None)
    narrow = replace(
        trial.case, precision=Precision(name, accumulator=name, output=name), fusion=fusion
    )
    could_overflow = _magnitudes(trial) > FORMATS[name].largest
    got = np.where(could_overflow & ~np.isfinite(trial.got), trial.expected, trial.got)
    if judge(narrow, got).failed:
        return False
    if is_tested:
        return True
    # The bound on a long sum lets almost anything through, so captured data must also look rounded.
    wrong, right = got[trial.wrong], trial.expected[trial.wrong]
    if is_whole(*trial.case.operands):
        return holds(name, wrong) and bool(np.all(np.abs(wrong) >= whole_limit(name) / 2))
    typical = 4 * FORMATS[name].roundoff * np.sqrt(terms(trial.params, trial.case.operation))
    return holds(name, wrong) and peak(wrong - right) <= min(typical, CAPTURED_ERROR) * peak(
        trial.expected
    )


def _is_overflow(trial: Trial, bits: int) -> bool:
    assert trial.got is not None
    limit, errors = 2 ** (bits - 1), (trial.got - trial.expected)[trial.wrong]
    # The bias may be added inside the narrow sum, or after it.
    held = (trial.got, trial.got - trial.case.with_bias(np.zeros(trial.got.shape)))
    peaks = [top for each in held if (top := peak(each[trial.wrong])) <= limit]
    if not peaks or (_magnitudes(trial)[trial.wrong] < limit).any():
        return False
    return bool(np.all(errors % 2**bits == 0) or max(peaks) >= limit - 1)


def _magnitudes(trial: Trial) -> Array:
    return replace(trial.case, operands=tuple(map(np.abs, trial.case.operands))).sums


class Miscount(NamedTuple):
    """Terms `start` up to `stop` of a loop's `length` are counted `times` times, and not once."""

    loop: Loop
    start: int
    stop: int
    length: int
    times: int

    def __str__(self) -> str:
        fate = "are left out of the sum" if self.times == 0 else "are added twice"
        return f"of {self.length} {self.loop.label}, {self.start} to {self.stop - 1} {fate}"


def split_reduction(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """A run of the summed channels is lost or doubled, or the bias comes once for each slice."""
    if any(trial.kind != "values" for trial in failures):
        return
    if _bias_is_repeated(bench, failures):
        yield Explanation("split-reduction", "the bias is added again as the sum grows longer")
        return
    operation = bench.make.operation
    for loop in summed_loops(operation)[: 3 if operation == "weight_gradient" else 2]:
        # With a single channel, a run of terms is a run of taps: not a matter of slices.
        sliced = [
            trial for trial in _only_longer(bench, failures, loop) if loop.size.of(trial.params) > 1
        ]
        sliced = [_widened(bench, trial) for trial in sliced[:MOST_SLICED]]
        found = [(trial, each) for trial in sliced if (each := _miscount(trial, loop))]
        partial = [(trial, each) for trial, each in found if _spares_some(trial, each)]
        if _is_off_by_one([each for _, each in partial]):
            return
        if not bench.is_live and len(found) < len(sliced) / 2:
            continue
        for trial, miscount in sorted(partial, key=lambda pair: pair[1].stop - pair[1].start == 1):
            fresh = [bench.try_out(trial.params, draw=draw) for draw in (1, 2, 3)]
            is_sure = all(again and _is_miscounted(again, miscount) for again in fresh)
            if is_sure or (not bench.is_live and trial.wrong.sum() >= FEW_WRONG):
                yield Explanation("split-reduction", str(miscount), is_sure)
                return


def later_slices(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """The first slice of a sum is right, and whatever comes after it goes wrong, in any way."""
    loop, smallest = summed_loops(bench.make.operation)[0], failures[0]
    first = loop.length(smallest.params) - 1
    if first < 2 or any(t.kind != "values" or loop.length(t.params) <= first for t in failures):
        return
    axes = loop.axes if loop.size.name == "batch" else (2,)
    in_first_operand = loop._replace(tensor=TENSORS[bench.make.operation][0], axes=axes)
    for length in (first + 2, 2 * first, 2 * first + 1):
        trial = bench.try_out(loop.size.set(smallest.params, length))
        if not trial or not trial.failed:
            return
        case = trial.case
        for operand, each in enumerate((in_first_operand, loop)):
            case = case.scaled(operand, each.spread(case.params, each.places(case.params) < first))
        if not passes(bench.ask(case)):
            return
    evidence = f"the first {first} {loop.label} are summed rightly, and those after them are not"
    yield Explanation("split-reduction", evidence)


def _only_longer(bench: Bench, failures: Sequence[Trial], loop: Loop) -> list[Trial]:
    """Where there is a choice, the failures that differ from the smallest only in this loop."""
    smallest = failures[0].params
    return [
        trial
        for trial in failures
        if not bench.is_live or loop.size.set(trial.params, loop.size.of(smallest)) == smallest
        if loop.length(trial.params) <= LONGEST_SEARCH
    ]


def _widened(bench: Bench, trial: Trial) -> Trial:
    """The same sum for more results: by chance, many runs of terms can match a single one."""
    size = Size("in_channels" if trial.case.operation == "input_gradient" else "out_channels")
    wider = bench.try_out(size.set(trial.params, size.of(trial.params) + WIDER))
    return wider if wider and wider.kind == "values" else trial


def _spares_some(trial: Trial, miscount: Miscount) -> bool:
    """Whether some terms are counted rightly, which tells a slice from the whole sum."""
    return not _is_miscounted(trial, miscount._replace(start=0, stop=miscount.length))


def _is_off_by_one(miscounts: Sequence[Miscount]) -> bool:
    """Whether it is always just the first term or the last, in sums of odd and even length."""
    at_an_end = all(each.stop == 1 or each.start == each.length - 1 for each in miscounts)
    return at_an_end and len({each.length % 2 for each in miscounts}) == 2


def _miscount(trial: Trial, loop: Loop) -> Miscount | None:
    """The one run of terms whose loss or doubling gives the kernel's result, if there is one."""
    error, is_seen = _error_in_sums(trial)
    if not np.isfinite(error).all():
        return None
    directions = np.random.default_rng(0).standard_normal((PROJECTIONS, *error.shape)) * is_seen
    seen = directions.reshape(PROJECTIONS, -1) @ error.ravel()
    shares = np.stack([_shares(trial, loop, direction) for direction in directions], axis=1)
    totals = np.vstack([np.zeros(PROJECTIONS), np.cumsum(shares, axis=0)])
    for times in (0, 2):
        start, stop = _nearest_run(totals, seen / (times - 1))
        miscount = Miscount(loop, start, stop, len(shares), times)
        if _is_miscounted(trial, miscount):
            return miscount
    return None


def _error_in_sums(trial: Trial) -> tuple[Array, Array | bool]:
    """The error before any scaling, and where no clamp hides it."""
    case, error = trial.case, trial.got - trial.expected
    if not (case.fusion.clamp or case.fusion.requantizes):
        return error, True
    low, high = (case.finished(np.full(error.shape, end)) for end in map(float, RANGES["int32"]))
    is_seen = np.all([(low < each) & (each < high) for each in (trial.got, trial.expected)], axis=0)
    multiplier = by_channel(case.q.multiplier, error.ndim) if case.fusion.requantizes else 1
    return error / multiplier, is_seen


def _nearest_run(totals: Array, wanted: Array) -> tuple[int, int]:
    """The two running totals whose difference is nearest to `wanted`."""
    order = np.argsort(totals[:, 0])
    starts = np.arange(len(totals))[:, None]
    # Sorting on one projection leaves a few stops to weigh for each start. Rounding can put the
    # true one some way off, so short sums weigh them all.
    reach = max(MOST_RUNS // len(totals), LEAST_STOPS)
    nearby = np.searchsorted(totals[order, 0], totals[:, :1] + wanted[0])
    offsets = np.arange(-min(reach, len(totals)), min(reach, len(totals)))
    stops = order[np.clip(nearby + offsets, 0, len(totals) - 1)]
    distances = np.abs(totals[stops] - totals[starts] - wanted).sum(axis=2)
    best = np.argmin(np.where(stops > starts, distances, np.inf))
    return int(best // stops.shape[1]), int(stops.flat[best])


def _shares(trial: Trial, loop: Loop, direction: Array) -> Array:
    """What each step of the loop adds to the result's component in one direction.

    That is the second operand times the component's gradient with respect to it, so one more
    convolution gives all the shares at once.
    """
    case, params, (first, second, *_) = trial.case, trial.params, trial.case.operands
    operation, *operands = {
        "forward": ("weight_gradient", first, direction),
        "input_gradient": ("weight_gradient", direction, first),
        "weight_gradient": ("forward", first, direction),
    }[case.operation]
    slope = replace(case, operation=operation).convolved(params, *operands)
    index = np.broadcast_to(loop.places(params), split_shape(params, loop.tensor))
    return np.bincount(index.ravel(), (slope * second).ravel())


def _is_miscounted(trial: Trial, miscount: Miscount) -> bool:
    index = miscount.loop.places(trial.params)
    counts = np.where((miscount.start <= index) & (index < miscount.stop), miscount.times, 1)
    wrong = trial.case.scaled(1, miscount.loop.spread(trial.params, counts))
    return not judge(wrong, trial.got).failed


def _bias_is_repeated(bench: Bench, failures: Sequence[Trial]) -> bool:
    """Whether the error is a whole number of biases, which grows with the summed channels."""
    size = summed_loops(bench.make.operation)[0].size
    offsets: dict[int, float] = {}
    for trial in failures:
        assert trial.got is not None
        error, has_bias = trial.got - trial.expected, trial.case.has_bias
        bias = trial.case.with_bias(np.zeros(error.shape))
        if not np.isfinite(error).all() or (has_bias and not bias.any()):
            return False
        # Without a bias operand, a kernel may have one of its own: any constant for each channel.
        pattern = bias if has_bias else error[:1, :, *[slice(1)] * (error.ndim - 2)]
        times = np.sum(error * pattern) / max(np.sum(pattern**2 * np.ones(error.shape)), 1e-300)
        if judge(trial.case, trial.got - times * pattern).failed:
            return False
        offsets[size.of(trial.params)] = times if has_bias else abs(error.flat[0])
    counts = [offsets[length] for length in sorted(offsets)]
    if bench.make.bias and min(offsets) > 1:
        return all(count > 0.5 and abs(count - round(count)) < WHOLE_LEEWAY for count in counts)
    return counts == sorted(counts) and len(set(counts)) > 2 and min(offsets) > 1
