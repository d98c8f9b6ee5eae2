"""Run a kernel on a case, and say what came of it."""

import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from convlab.conv.operations import Array
from convlab.conv.params import ConvParams, Shape
from convlab.verifier.cases.case import Case, CaseMaker
from convlab.verifier.cases.precision import STORAGE, Precision
from convlab.verifier.cases.supports import Supports

Kernel = Callable[..., Any]
MOST_HANGS = 8  # each one costs a whole timeout


@dataclass(frozen=True, kw_only=True)
class Adapter:
    """A kernel that has to be told which operation it is doing, and in which types."""

    operation: str = "forward"
    precision: Precision = Precision()

    def bound(self, operation: str, precision: Precision) -> "Adapter":
        return replace(self, operation=operation, precision=precision)

    def __call__(self, params: ConvParams, *operands: Array) -> Any:
        raise NotImplementedError


class KernelFailure(Exception):
    """Raised on behalf of a kernel outside Python, to report a finding of this `kind`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """A case, what the kernel gave for it, and what is wrong with that, if anything.

    `kind` is "values", "shape", "exception", "crash", "hang", "output" (nothing usable came back)
    or "operand" (one was changed). It is empty if the kernel was right.
    """

    case: Case
    got: Array | None
    kind: str = ""
    message: str = ""

    @property
    def params(self) -> ConvParams:
        return self.case.params

    @property
    def operands(self) -> tuple[Array, ...]:
        return self.case.operands

    @property
    def expected(self) -> Array:
        return self.case.expected

    @property
    def failed(self) -> bool:
        return bool(self.kind)

    @cached_property
    def wrong(self) -> Array:
        """For each expected element, whether the kernel failed to give it."""
        if self.got is None or self.got.shape != self.expected.shape:
            return np.ones(self.expected.shape, bool)
        return differs(self.got, self.expected, self.case.tolerance)

    def __repr__(self) -> str:
        return f"{self.params!r}: {self.message or 'right'}"


def differs(got: Array, expected: Array, tolerance: Array | float) -> Array:
    # Digits beyond float32's are not asked for, so they cannot count against a kernel.
    with np.errstate(over="ignore", invalid="ignore"):
        error = np.fmin(np.abs(got - expected), np.abs(got.astype(np.float32) - expected))
    return ~(error <= tolerance)


def detached(values: Any) -> Any:
    """A PyTorch tensor in a form that NumPy takes, whatever its device and type. Others pass."""
    if not hasattr(values, "detach") or values.is_complex():
        return values
    return values.detach().cpu().double().numpy()


def _as_array(result: Any, shape: Shape) -> Array:
    values = np.asarray(detached(result))
    if isinstance(result, list) and not values.size and values.shape == shape[: values.ndim]:
        return values.reshape(shape)  # an empty list cannot show the axes inside it
    return values.astype(np.float64) if values.dtype == object and values.ndim else values


def judge(case: Case, result: Any) -> Trial:
    """Compare whatever a kernel returned with the reference."""
    try:
        got = _as_array(result, case.expected.shape).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        message = f"returned {result!r:.60}, which is no array of real numbers ({error})"
        return Trial(case, None, "output", message)
    expected = case.expected
    if got.shape != expected.shape:
        return Trial(case, got, "shape", f"the result has shape {got.shape}, not {expected.shape}")
    wrong = differs(got, expected, case.tolerance)
    if not wrong.any():
        return Trial(case, got)
    first = tuple(int(index) for index in np.argwhere(wrong)[0])
    message = f"{wrong.sum():,} of {wrong.size:,} values wrong"
    for name, count in (("NaN", np.isnan(got).sum()), ("infinite", np.isinf(got).sum())):
        message += f", {count:,} {name}" if count else ""
    message += f"; at {list(first)} expected {expected[first]:.9g}, got {got[first]:.9g}"
    return Trial(case, got, "values", message)


def attempt(kernel: Kernel, case: Case) -> Trial:
    """Call the kernel. Only its NotImplementedError, and the user's interrupt, get past."""
    handed = [values.astype(STORAGE[case.precision.dtype], order="C") for values in case.operands]
    try:
        result = kernel(case.params, *handed)
    except NotImplementedError:
        raise
    except KernelFailure as failure:
        return Trial(case, None, failure.kind, str(failure))
    except (Exception, SystemExit) as error:
        return Trial(case, None, "exception", _describe(error))
    trial = judge(case, result)
    for (name, before), after in zip(case.named_operands.items(), handed):
        if not np.array_equal(before, after.astype(np.float64)) and not trial.failed:
            return Trial(case, trial.got, "operand", f"the kernel changed its operand {name}")
    return trial


def _describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    ours = Path(__file__).parents[2]
    theirs = [frame for frame in frames if not Path(frame.filename).is_relative_to(ours)]
    place = f" in {theirs[0].name}, line {theirs[0].lineno}" if theirs else ""
    return f"raised {type(error).__name__}{place}: {error!s:.400}"


class Bench:
    """Everything seen of one kernel so far, and the means to see more.

    Without a kernel it only holds results that were captured elsewhere, and runs nothing.
    """

    def __init__(self, kernel: Kernel | None, make: CaseMaker, supports: Supports) -> None:
        self.kernel, self.make, self.supports = kernel, make, supports
        self.failures: list[Trial] = []
        self.passes: list[ConvParams] = []
        self.skips: Counter[str] = Counter()
        self.hangs = 0

    @property
    def is_live(self) -> bool:
        return self.kernel is not None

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
        if reason := self.supports.objection(params):
            self.skips[reason] += 1
            return None
        return self.ask(self.make(params, style, draw))

    def ask(self, case: Case) -> Trial | None:
        """Try a case whose data is already made, off the record."""
        if self.kernel is None or self.hangs >= MOST_HANGS:
            return None
        try:
            trial = attempt(self.kernel, case)
        except NotImplementedError as refusal:
            self.skips[f"{refusal!s:.100}" or "NotImplementedError"] += 1
            return None
        self.hangs += trial.kind == "hang"
        return trial

    def record(self, trial: Trial) -> Trial:
        if trial.failed:
            self.failures.append(trial)
        else:
            self.passes.append(trial.params)
        return trial


def fails(trial: Trial | None) -> bool:
    return trial is not None and trial.failed


def passes(trial: Trial | None) -> bool:
    return trial is not None and not trial.failed
