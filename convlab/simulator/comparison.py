"""Compare a run with the reference, and say what the comparison could not see.

How far off may a right run be?
A worst case alone is no use for long sums: it grows until it is larger than the answer. So the
plan is replayed with no faults, once with its rounding and once with none. The difference is what
rounding really does to these sums, and nothing else: a mistake in the machine is in both replays,
and cancels. The worst case is then only a cap, which catches a mistake in the rounding itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import expm1, log1p, prod, sqrt

import numpy as np

from convlab._support import ConvLabError, Drawable, require
from convlab.conv import BYTES, FORMATS, Array, reference
from convlab.planner import Plan
from convlab.planner.schedule.partition import largest_work
from convlab.simulator.fast.engine import Engine
from convlab.simulator.fast.rounding import NoRounding
from convlab.simulator.layouts.tiling import Tiling
from convlab.simulator.run import Run


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Drawable):
    """True if every output is within its tolerance of the reference, and that shows something."""

    run: Run
    expected: Array
    tolerance: Array
    sound: Array | None = None  # what the plan gives with no faults

    @cached_property
    def error(self) -> Array:
        """An infinity or a NaN that the reference has too is no error."""
        got, expected = self.run.output, self.expected
        is_same = (got == expected) | (np.isnan(got) & np.isnan(expected))
        return np.abs(np.subtract(got, expected, out=np.zeros(is_same.shape), where=~is_same))

    @cached_property
    def wrong(self) -> Array:
        """A mask of the outputs that rounding cannot explain."""
        return ~(np.isfinite(self.error) & (self.error <= self.tolerance))

    @property
    def ok(self) -> bool:
        return not (self.wrong.any() or self._no_verdict)

    @property
    def is_exact(self) -> bool:
        return self.ok and not self.error.any()

    @property
    def unchecked(self) -> str:
        """What this comparison could not see, as a sentence; empty if there is no such thing."""
        if self._no_verdict:
            return f"Nothing was checked: {self._no_verdict}."
        gaps = []
        if not self.expected.any():
            gaps.append("the reference is all zeros, which a dead chip gives too")
        if names := " or ".join(dict.fromkeys(name for name, _ in self._decoys)):
            gaps.append(
                f"this plan's rounding errors are so large that {names} would be within them"
            )
        if count := np.sum(~np.isfinite(self.expected)):
            gaps.append(f"infinities or NaNs hide the sums of {count:,} of the values")
        return f"Not fully checked: {'; '.join(gaps)}." if gaps else ""

    @cached_property
    def _no_verdict(self) -> str:
        """Why an output with no wrong value would still prove nothing."""
        if not self.expected.size:
            return "the result has no values"
        if np.isnan(self.expected).all():
            return "the reference is all NaN; look for operands that are NaN or too large to store"
        if self.run.vanished:
            return f"every element of the {self.run.vanished} was rounded to zero; scale it up"
        right = [self.expected] if self.sound is None else [self.expected, self.sound]
        for name, decoy in self._decoys:
            if self._distance(decoy) <= min(map(self._distance, right)):
                return (
                    f"with rounding errors this large, the output cannot be told from {name}; "
                    "scale the data, or use float"
                )
        return ""

    @cached_property
    def _decoys(self) -> list[tuple[str, Array]]:
        """The plainly wrong answers that the tolerance is too loose to refuse."""
        if not self.tolerance.any():
            return []
        truth = np.where(np.isfinite(self.expected), self.expected, 0)
        return [
            (name, decoy)
            for name, decoy in _wrong_answers(truth)
            if np.all(np.abs(decoy - truth) <= self.tolerance) and np.any(decoy != truth)
        ]

    def _distance(self, answer: Array) -> float:
        is_finite = np.isfinite(self.expected)
        return float(np.abs(self.run.output[is_finite] - answer[is_finite]).sum())

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        total = self.expected.size
        if self.wrong.any():
            first = tuple(map(int, np.argwhere(self.wrong)[0]))
            got, due = self.run.output[first], self.expected[first]
            digits = next((n for n in range(6, 17) if f"{got:.{n}g}" != f"{due:.{n}g}"), 17)
            return (
                f"{self.wrong.sum():,} of {total:,} values are wrong. The first is at {first}: "
                f"{got:.{digits}g}, where the reference has {due:.{digits}g}."
            )
        if self._no_verdict:
            return self.unchecked
        agree = "are within rounding error of the reference"
        agree = "equal the reference exactly" if self.is_exact else agree
        return f"{self.unchecked} All {total:,} values {agree}.".strip()


def compare(run: Run) -> Comparison:
    """Check a run against the reference, on the operands as the tiles held them.

    Each output is allowed the error that the plan's rounding really makes in its sum. Integers
    that a format can hold are not rounded at all, so small integer data must match exactly. A
    comparison that could see nothing is false, and `unchecked` says why.
    """
    require(Run, run, "convlab.simulate")
    expected = getattr(reference, run.plan.operation)(run.plan.params, *run.operands)
    if np.shape(run.output) != expected.shape:
        raise ConvLabError(
            f"the output has shape {np.shape(run.output)}, but its plan gives {expected.shape}"
        )
    with np.errstate(invalid="ignore", over="ignore"):
        return Comparison(run, expected, *_tolerance(run, expected))


def _wrong_answers(truth: Array) -> Iterator[tuple[str, Array]]:
    yield "zeros", np.zeros(truth.shape)
    for axis in np.flatnonzero(np.array(truth.shape) > 1):
        for step in (1, -1):
            yield "a shifted answer", np.roll(truth, step, axis)


def _tolerance(run: Run, expected: Array) -> tuple[Array, Array]:
    """Each output's tolerance, and what a run with no faults gives. `run.output` is not read."""
    plan = run.plan
    if plan.is_empty:
        return np.zeros(expected.shape), expected
    magnitude = getattr(reference, plan.operation)(plan.params, *map(np.abs, run.operands))
    is_whole = all(np.array_equal(operand, np.rint(operand)) for operand in run.operands)
    cap = np.where(np.isfinite(expected), _worst_case(run, expected, magnitude, is_whole), 0)
    if not cap.any():
        return cap, expected
    tiling = Tiling(plan)
    sound = Engine(tiling, replace(run.rounding)).execute(*run.operands)
    unrounded = Engine(tiling, NoRounding()).execute(*(x.astype(float) for x in run.operands))
    sound = np.where(np.isfinite(sound), sound, unrounded)  # an overflow is no rounding error
    # Integers add up exactly in float32, in any order, so they need no margin.
    is_certain = is_whole & (magnitude <= 1 / FORMATS["float"].roundoff)
    margin = np.where(is_certain, 0, _margin(plan, sound, magnitude))
    return np.fmin(cap, np.abs(sound - unrounded) + margin), sound


def _margin(plan: Plan, sound: Array, magnitude: Array) -> Array:
    """Room for a matrix product that adds its terms in another order than the replay's did."""
    terms = plan.rewritten.problem.in_channels * plan.rewritten.problem.taps
    size = np.maximum(np.abs(sound), magnitude / sqrt(terms))  # of a sum on the way, roughly
    coarsest = FORMATS[min(plan.scheme.travel_type, plan.params.output_type, key=BYTES.__getitem__)]
    # Float errors add up like a random walk, and may tip a coarser rounding or two the other way.
    relative = 2 * sqrt(terms) * FORMATS["float"].roundoff + 4 * coarsest.roundoff
    return relative * size + coarsest.smallest


def _worst_case(run: Run, expected: Array, magnitude: Array, is_whole: bool) -> Array:
    """Each rounding may be off by its format's roundoff times the sum of the absolute products."""
    # An underflow is off by a fixed amount instead, so those of all tiles and steps add up.
    shares = run.plan.partition.depth * run.plan.partition.in_serial

    def slack(kind: str, roundings: float, size: Array, paths: int = shares) -> Array:
        form = FORMATS[kind]
        roundoff = form.roundoff * (2 if run.rounding.generator and kind == "half" else 1)
        growth = expm1(min(roundings * log1p(roundoff), 50))
        is_exact = (size == 0) | (is_whole & (size <= 1 / form.roundoff))
        return np.where(is_exact, 0, growth * size + roundings * paths * form.smallest)

    bound = sum(slack(kind, count, magnitude) for kind, count in _roundings(run.plan).items())
    if run.plan.scheme.casts_operands:
        # Scaled quarters can be too small for half, which then loses what the reference keeps.
        half, sizes = FORMATS["half"], map(np.abs, run.operands)
        raised = [size + half.smallest * (half.round(size) != size) for size in sizes]
        bound += getattr(reference, run.plan.operation)(run.plan.params, *raised) - magnitude
    return bound + slack(run.plan.params.output_type, 1, np.abs(expected) + bound, paths=1)


def _roundings(plan: Plan) -> dict[str, float]:
    """How often, in each type, the longest path to an output is rounded before the last cast."""
    scheme, splits = plan.scheme, plan.partition
    work = largest_work(scheme, splits)
    terms = work.in_groups * plan.grouping.in_channels * prod(work.taps)
    halves = 0.0
    if plan.partials_type == "half":
        halves += work.in_groups * prod(scheme.tap_steps(work)) + 2 * (splits.in_serial - 1)
    if scheme.travel_type == "half":
        halves += len(scheme.stages(splits.depth))
    return {"float": terms + splits.depth + splits.in_serial, "half": halves}
