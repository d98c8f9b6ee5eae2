"""Compare a run with the reference, allowing for exactly the rounding that its plan does."""

from dataclasses import dataclass
from functools import cached_property
from math import expm1, log1p

import numpy as np

from convlab._support.drawing import Drawable
from convlab._support.validation import require
from convlab.conv import reference
from convlab.conv.formats import FORMATS
from convlab.conv.operations import Array
from convlab.planner.plan import Plan
from convlab.planner.schedule import reduction
from convlab.planner.schedule.partition import largest_work
from convlab.simulator.run import Run


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Drawable):
    """True if every output is within its tolerance of the reference."""

    run: Run
    expected: Array
    tolerance: Array

    @cached_property
    def error(self) -> Array:
        with np.errstate(invalid="ignore"):
            return np.abs(self.run.output - self.expected)

    @cached_property
    def wrong(self) -> Array:
        """A mask of the outputs that rounding cannot explain. NaN and infinity are among them."""
        return ~(np.isfinite(self.error) & (self.error <= self.tolerance))

    @property
    def ok(self) -> bool:
        return not self.wrong.any()

    @property
    def is_exact(self) -> bool:
        return not self.error.any()

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        total = self.expected.size
        if self.is_exact:
            return f"All {total:,} values equal the reference exactly."
        if self.ok:
            return f"All {total:,} values are within rounding error of the reference."
        first = tuple(map(int, np.argwhere(self.wrong)[0]))
        return (
            f"{self.wrong.sum():,} of {total:,} values are wrong. The first is at {first}: "
            f"{self.run.output[first]:g}, where the reference has {self.expected[first]:g}."
        )


def compare(run: Run) -> Comparison:
    """Check a run against the reference, on the operands as the tiles held them.

    The tolerance is a worst case. Each rounding on the way to an output may be off by its
    format's roundoff times the sum of the absolute products. Whole numbers that a format can
    hold are not rounded at all, so small integer data must match exactly.
    """
    require(Run, run, "convlab.simulate")
    plan, compute = run.plan, getattr(reference, run.plan.operation)
    with np.errstate(invalid="ignore", over="ignore"):
        expected = compute(plan.params, *run.operands)
        magnitude = compute(plan.params, *map(np.abs, run.operands))
        is_whole = all(np.array_equal(operand, np.rint(operand)) for operand in run.operands)

        def slack(kind: str, roundings: float, size: Array) -> Array:
            form = FORMATS[kind]
            roundoff = form.roundoff * (2 if run.is_stochastic and kind == "half" else 1)
            growth = expm1(min(roundings * log1p(roundoff), 50))
            is_exact = (size == 0) | (is_whole & (size <= 1 / form.roundoff))
            return np.where(is_exact, 0, growth * size + roundings * form.smallest)

        tolerance = sum(slack(kind, count, magnitude) for kind, count in _roundings(plan).items())
        if plan.scheme.casts_operands:
            tolerance = tolerance + _underflow_in_cast(run)
        tolerance = tolerance + slack(plan.params.output_type, 1, np.abs(expected) + tolerance)
    return Comparison(run, expected, np.asarray(tolerance))


def _roundings(plan: Plan) -> dict[str, float]:
    """How often, in each type, the longest path to an output is rounded before the last cast."""
    if plan.is_empty:
        return {}
    scheme, splits = plan.scheme, plan.partition
    work = largest_work(scheme, splits)
    terms = work.in_groups * plan.grouping.in_channels * np.prod(work.taps)
    halves = 0.0
    if plan.partials_type == "half":
        passes = scheme.passes(work) / (work.groups * work.out_groups)
        halves += passes + 2 * (splits.in_serial - 1)
    if scheme.travel_type == "half":
        halves += len(
            reduction.stages(splits.depth, plan.request.options.enable_multi_stage_reduce)
        )
    return {"float": terms + splits.depth + splits.in_serial, "half": halves}


def _underflow_in_cast(run: Run) -> Array:
    """Scaled quarters can be too small for half, which then loses what the reference keeps."""
    compute, half = getattr(reference, run.plan.operation), FORMATS["half"]
    sizes = [np.abs(operand) for operand in run.operands]
    raised = [size + half.smallest * (half.round(size) != size) for size in sizes]
    return compute(run.plan.params, *raised) - compute(run.plan.params, *sizes)
