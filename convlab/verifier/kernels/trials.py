"""Run a kernel on a case, say what came of it, and keep the record."""

import linecache
import re
import sysconfig
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from convlab.conv import FORMATS, Array, ConvParams, Shape, shapes
from convlab.conv.padding_modes import can_fill
from convlab.verifier.cases import Case, CaseMaker, NoAnswer, peak, rms, terms
from convlab.verifier.cases.case import detached
from convlab.verifier.cases.layers import Supports, spend, steps
from convlab.verifier.cases.promises import Adapter

Kernel = Callable[..., Any]
LIBRARIES = tuple(map(sysconfig.get_path, ("stdlib", "purelib")))
TIGHT = 1e-3  # of the largest value: a tolerance below this hides nothing that matters
REORDERED = 1e-5  # of the largest value: how far a wrong sum may move when its order changes
USUAL_ROUNDOFFS = 4  # for each rounding, in an estimate; right sums measure well under 1
UNWRITTEN = 7777  # what memory that the kernel never wrote is likely to hold
MOST_RECALLED = 256
RERUNS, PATIENT_RERUNS = 12, 60
STATEFUL = "it keeps state: the same call gives other results after other calls"
UNREPEATABLE = "it is not repeatable: the same calls give other results from run to run"
MOST_HANGS = 8  # each one costs a whole timeout
UNFILLED = "it returned the right values, but did not leave them in out"
OVERWRITTEN = "its result was right, but the next call overwrote it"
TOO_LOOSE = "the tolerance for rounding could explain any output, even zeros or a shifted answer"
NOT_FINITE = "the right answer is NaN, or too large for the result's type"
UNLIKE_ROUNDING = "the errors are within the worst case, but far larger than rounding usually makes"


class KernelFailure(Exception):
    """A call that gave no result. It becomes a `Trial` of this `kind`."""

    def __init__(self, kind: str, message: str, line: str = "") -> None:
        super().__init__(message)
        self.kind, self.line = kind, line


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """A case, what the kernel gave for it, and what is wrong with that, if anything.

    `kind` is "values", "shape", "exception", "crash", "hang", "output" (nothing usable came back)
    or "operand" (one was changed). It is empty if the kernel was right. `line` is the user's
    line of code that raised.
    """

    case: Case
    got: Array | None
    kind: str = ""
    message: str = ""
    line: str = ""

    @property
    def params(self) -> ConvParams:
        return self.case.params

    @property
    def operands(self) -> tuple[Array, ...]:
        return self.case.stored

    @property
    def expected(self) -> Array:
        return self.case.expected

    @property
    def failed(self) -> bool:
        return bool(self.kind)

    @property
    def result(self) -> Array:
        """`got`, where there is known to be one."""
        assert self.got is not None
        return self.got

    @property
    def error(self) -> Array:
        return self.result - self.expected

    @cached_property
    def wrong(self) -> Array:
        """For each expected element, whether the kernel failed to give it."""
        case, got = self.case, self.got
        if got is None or got.shape != case.expected.shape:
            return np.ones(case.expected.shape, bool)
        wrong = differs(got, case.expected, case.tolerance) & case.is_answerable
        if wrong.any() and not case.promise.quantization:
            # Digits beyond float32's are not asked for, so they cannot count against a kernel.
            with np.errstate(over="ignore"):
                wrong &= differs(got.astype(np.float32), case.expected, case.tolerance)
        if case.has_special_values:
            # They must reach each sum that has them in a product, and may spread further, as in an
            # FFT. A clamp may turn them into one of its bounds.
            bounds = [np.isclose(got, end, rtol=2**-8, atol=0) for end in case.promise.clamp or ()]
            is_special = np.any([~np.isfinite(got), *bounds], axis=0)
            return ~is_special & (wrong | ~np.isfinite(case.sums))
        return wrong

    @cached_property
    def doubt(self) -> str:
        """Why a result that is within the tolerance shows nothing, if it does not."""
        case, expected = self.case, self.expected
        if self.failed:
            return ""
        if not case.is_answerable.all():
            return NOT_FINITE
        is_exempt = case.promise.quantization or case.has_special_values or not expected.any()
        if is_exempt or peak(case.tolerance) < TIGHT * peak(expected):
            return ""
        precision = case.promise.precision
        names = precision.dtype, precision.accumulator, precision.output
        stored, summed, result = (USUAL_ROUNDOFFS * FORMATS[name].roundoff for name in names)
        for nonsense in (np.zeros(expected.shape), np.roll(expected, 1)):
            is_unlike = differs(nonsense, expected, 2 * result * np.abs(expected)).any()
            if is_unlike and not differs(nonsense, expected, case.tolerance).any():
                return TOO_LOOSE
        growth = np.sqrt(terms(case.params, case.operation))
        usual = stored + summed * growth + result + precision.transform_error
        size = max(rms(expected), rms(case.operands[0]) * rms(case.operands[1]) * growth)
        return UNLIKE_ROUNDING if rms(self.error) > usual * size else ""

    def __repr__(self) -> str:
        return f"{self.params!r}: {self.message or 'right'}"


def differs(got: Array, expected: Array, tolerance: Array | float) -> Array:
    with np.errstate(invalid="ignore"):
        return ~(np.abs(got - expected) <= tolerance)


def as_array(result: Any, shape: Shape) -> Array:
    values = np.asarray(detached(result))
    if isinstance(result, list) and not values.size and values.shape == shape[: values.ndim]:
        return values.reshape(shape)  # an empty list cannot show the axes inside it
    return values.astype(np.float64) if values.dtype == object and values.ndim else values


def judge(case: Case, result: Any) -> Trial:
    """Compare whatever a kernel returned with the reference."""
    expected = case.expected
    try:
        got = as_array(result, expected.shape).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        message = f"returned {result!r:.60}, which is no array of real numbers ({error})"
        return Trial(case, None, "output", message)
    if got.shape != expected.shape:
        return Trial(case, got, "shape", f"the result has shape {got.shape}, not {expected.shape}")
    trial = Trial(case, got)
    if not (wrong := trial.wrong).any():
        return trial
    first = tuple(int(index) for index in np.unravel_index(wrong.argmax(), wrong.shape))
    message = f"{wrong.sum():,} of {wrong.size:,} values wrong"
    for name, count in (("NaN", np.isnan(got).sum()), ("infinite", np.isinf(got).sum())):
        message += f", {count:,} {name}" if count else ""
    message += f"; at {list(first)} expected {expected[first]:.10g}, got {got[first]:.10g}"
    return Trial(case, got, "values", message)


def call(kernel: Kernel, case: Case, operands: Sequence[Array], keywords: dict[str, Any]) -> Any:
    """Only the kernel's NotImplementedError, and the user's interrupt, get past unchanged."""
    views = {"views": case.views} if case.views and isinstance(kernel, Adapter) else {}
    # np.empty hands out the memory that was freed last, which could hold the right answer.
    shape = shapes(case.params, case.operation)[2]
    [np.full(shape, UNWRITTEN, dtype) for dtype in (np.float32, np.float64) * 2]
    try:
        with np.errstate(all="ignore"):  # hard data makes overflows and NaNs on purpose
            result = kernel(case.params, *operands, **keywords, **views)
    except (NotImplementedError, KernelFailure):
        raise
    except (Exception, SystemExit) as error:
        raise KernelFailure("exception", *_describe(error)) from None
    return keywords.get("out") if result is None else result


def attempt(kernel: Kernel, case: Case, is_probe: bool) -> Trial:
    """Call the kernel, and judge all that it did. An experiment is about its last call alone."""
    case.expected  # noqa: B018  (a reference that skips the case spares the kernel from it)
    handed, keywords = case.arguments()
    assumes = case.promise.assumes
    kept = earlier = None
    try:
        if case.before:
            arrays, others = case.before.arguments()
            earlier = judge(case.before, kept := call(kernel, case.before, arrays, others))
            for index, name in enumerate(case.named_operands):
                if name not in ("w", "bias") or "constant_weights" not in assumes:
                    arrays[index][...] = handed[index]  # as an optimiser or a data loader does
                    handed[index] = arrays[index]
        trial = judge(case, call(kernel, case, handed, keywords))
    except KernelFailure as failure:
        return Trial(case, None, failure.kind, str(failure), failure.line)
    if trial.failed:
        return trial
    if "out" in keywords and (filled := judge(case, keywords["out"])).failed:
        return replace(filled, message=f"{UNFILLED}: {filled.message}")
    for (name, before), after in zip(case.named_operands.items(), handed):
        if not np.array_equal(before, after.astype(np.float64), equal_nan=True):
            return Trial(case, trial.got, "operand", f"the kernel changed its operand {name}")
    if earlier and earlier.failed:
        return earlier if is_probe else trial
    if earlier and "copied_result" not in assumes:
        now = judge(replace(earlier.case, style=case.style, seed=case.seed), kept)
        return replace(now, message=f"{OVERWRITTEN}: {now.message}") if now.failed else trial
    return trial


def _describe(error: BaseException) -> tuple[str, str]:
    """What was raised and where; and that line of code, with the integers that it names."""
    frames = [
        (frame, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if not Path(frame.f_code.co_filename).is_relative_to(Path(__file__).parents[2])
    ]
    # The deepest line of the user's own, or else the first in a library.
    theirs = [each for each in frames if not each[0].f_code.co_filename.startswith(LIBRARIES)]
    place = line = ""
    for frame, number in theirs[-1:] or frames[:1]:
        path = frame.f_code.co_filename
        file = "" if "ipykernel" in path or path[:1] == "<" else f" of {Path(path).name}"
        place = f" in {frame.f_code.co_name}, line {number}{file}"
        line = linecache.getline(path, number).strip()
        named = {word: frame.f_locals.get(word) for word in re.findall(r"\w+", line)}
        values = [f"{word} = {n}" for word, n in named.items() if isinstance(n, Integral)]
        line += f"  # with {', '.join(values)}" * bool(values)
    return f"raised {type(error).__name__}{place}: {error!s:.400}", line


def alike(one: Trial | None, other: Trial | None) -> bool:
    """Whether two results of one case are no further apart than two orders of summing could be."""
    if not (one and other) or one.kind != "values" or other.kind != "values":
        return (one and one.kind) == (other and other.kind)
    first, second = (np.nan_to_num(each.result).clip(-1e38, 1e38) for each in (one, other))
    reordered = 0 if one.case.promise.quantization else REORDERED * peak(first)
    allowed = 2 * peak(np.nan_to_num(one.case.tolerance, posinf=0)) + reordered
    return not differs(first, second, allowed).any()


def fails(trial: Trial | None) -> bool:
    return trial is not None and trial.failed


def passes(trial: Trial | None) -> bool:
    return trial is not None and not trial.failed


def objection(params: ConvParams, make: CaseMaker, supports: Supports) -> str:
    """Why this layer should not be run, or nothing if it should."""
    too_short = f"the input is too short for {make.padding_mode} padding"
    return supports.objection(params) or ("" if can_fill(params, make.padding_mode) else too_short)


class Bench:
    """Everything seen of one kernel so far, and the means to see more.

    Without a kernel it only holds results that were captured elsewhere, and runs nothing.
    """

    def __init__(self, kernel: Kernel | None, make: CaseMaker, supports: Supports) -> None:
        self.kernel, self.make, self.supports = kernel, make, supports
        self.is_live = kernel is not None
        self.failures: list[Trial] = []
        self.passes: list[ConvParams] = []
        self.skips: Counter[str] = Counter()
        self.doubts: Counter[str] = Counter()  # results that neither passed nor failed
        self.last_skip = ""
        self.has_seen_a_sum = False  # right answers that are all zeros, or empty, show nothing
        self.styles: set[str] = set()  # the kinds of data that were tried
        self.tries = 1  # of each case, until it fails: more for a kernel that is not repeatable
        self.hangs = 0
        self.recall = lru_cache(MOST_RECALLED)(self.try_out)  # for experiments that recur

    def run(self, params: ConvParams | None, style: str = "digits", draw: int = 0) -> Trial | None:
        """Try these parameters and record the outcome."""
        trial = self.try_out(params, style, draw)
        return trial and self.record(trial)

    def try_out(
        self, params: ConvParams | None, style: str = "digits", draw: int = 0
    ) -> Trial | None:
        """Try these parameters off the record. None means that they were not run."""
        if params is None or not self.is_live:
            return None
        if reason := objection(params, self.make, self.supports):
            self.skip(reason)
            return None
        for _ in range(self.tries):
            trial = self.ask(partial(self.make, params, style, draw))
            if not passes(trial):
                break
        return trial

    def ask(self, case: Case | Callable[[], Case]) -> Trial | None:
        """Try a case off the record. The user's reference may skip one while it is being made."""
        if self.kernel is None or self.hangs >= MOST_HANGS:
            return None
        try:
            spend(steps((made := case() if callable(case) else case).params))
            trial = attempt(self.kernel, made, is_probe=callable(case))  # else an experiment
        except NotImplementedError as refusal:
            self.skip(f"{refusal!s:.100}" or "NotImplementedError")
            return None
        except NoAnswer:
            if not self.failures:  # otherwise the verdict is settled, and is worth more
                raise
            return None
        self.hangs += trial.kind == "hang"
        return trial

    def history(self, trial: Trial) -> str:
        """STATEFUL or UNREPEATABLE, if the same call does not always give the same result."""
        case = trial.case
        other = self.make(case.params, draw=case.seed - self.make.seed + 1)
        # A rare race may take many runs to show again.
        runs: list[Trial | None] = []
        while len(runs) < (RERUNS if any(map(fails, runs)) else PATIENT_RERUNS):
            self.ask(other)
            runs.append(self.ask(case))
        if all(alike(each, runs[0]) for each in runs):
            return "" if alike(trial, runs[0]) else STATEFUL
        # A race loses or doubles terms, which zeros hide. Old values show on zeros, and steadily.
        zeros = case.with_operands(*(np.zeros(each.shape) for each in case.operands))
        blanks = [self.ask(zeros) for _ in range(RERUNS)]
        is_steady = all(alike(each, blanks[-1]) for each in blanks[RERUNS // 2 :])
        return STATEFUL if fails(blanks[0]) and is_steady else UNREPEATABLE

    def skip(self, reason: str) -> None:
        self.skips[reason] += 1
        self.last_skip = reason

    def record(self, trial: Trial) -> Trial:
        self.styles.add(trial.case.style)
        if trial.failed:
            self.failures.append(trial)
        elif trial.doubt:
            self.doubts[trial.doubt] += 1
        else:
            self.passes.append(trial.params)
            if trial.params.macs and not self.has_seen_a_sum and not trial.case.has_special_values:
                self.has_seen_a_sum = bool(trial.expected.any() and trial.case.shows_input)
        return trial
