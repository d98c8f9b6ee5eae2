"""How far from the reference a right run may be.

A worst case alone is no use for long sums: it grows until it is larger than the answer. So the
plan is replayed with no faults, once with its rounding and once with none. The difference is what
rounding really does to these sums, and nothing else: a mistake in the machine is in both replays,
and cancels. The worst case is then only a cap, which catches a mistake in the rounding itself.
"""

from dataclasses import replace
from math import expm1, log1p, prod, sqrt

import numpy as np

from convlab.conv import reference
from convlab.conv.formats import BYTES, FORMATS
from convlab.conv.operations import Array
from convlab.planner.plan import Plan
from convlab.planner.schedule.partition import largest_work
from convlab.simulator.fast.engine import Engine
from convlab.simulator.fast.rounding import NoRounding
from convlab.simulator.layouts.tiling import Tiling
from convlab.simulator.run import Run


def derive(run: Run, expected: Array) -> tuple[Array, Array]:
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
    # Whole numbers add up exactly in float32, in any order, so they need no margin.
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
        roundoff = form.roundoff * (2 if run.is_stochastic and kind == "half" else 1)
        growth = expm1(min(roundings * log1p(roundoff), 50))
        is_exact = (size == 0) | (is_whole & (size <= 1 / form.roundoff))
        return np.where(is_exact, 0, growth * size + roundings * paths * form.smallest)

    bound = sum(slack(kind, count, magnitude) for kind, count in _roundings(run.plan).items())
    if run.plan.scheme.casts_operands:
        bound = bound + _underflow_in_cast(run, magnitude)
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


def _underflow_in_cast(run: Run, magnitude: Array) -> Array:
    """Scaled quarters can be too small for half, which then loses what the reference keeps."""
    half, sizes = FORMATS["half"], [np.abs(operand) for operand in run.operands]
    raised = [size + half.smallest * (half.round(size) != size) for size in sizes]
    return getattr(reference, run.plan.operation)(run.plan.params, *raised) - magnitude
