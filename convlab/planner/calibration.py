"""Fit a target's constants to measured cycles, and test the fit on layers that it has not seen.

With the plans held still, cycles are very nearly linear in the constants (or, for rates, in their
reciprocals), which makes a small least-squares problem. New constants can change which plans are
best, so fitting and planning take turns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from convlab._support import ConvLabError, Drawable, whole_number
from convlab.conv import Array, ConvParams
from convlab.planner.arithmetic import ceil_divide
from convlab.planner.cost import prices
from convlab.planner.methods import METHODS
from convlab.planner.plan import Plan
from convlab.planner.planning import best_plan, make_request
from convlab.planner.request.options import TRAINING_PASSES, GivenOptions, read_options
from convlab.planner.target import Target

# The constants to fit: where a fit starts, and the least and most that would be plausible.
CONSTANTS = {
    "sync_cycles": (150, 20, 1000),
    "vertex_cycles": (200, 50, 1000),
    "worker_cycles": (110, 30, 400),
    "row_cycles": (95, 20, 300),
    "rearrange_cycles_per_element": (1.25, 0.25, 4),
    "reduce_bytes_per_cycle": (4, 1, 16),
    "dilation_cycles": (190, 20, 2000),
}
POWERS = np.array([-1 if name.endswith("per_cycle") else 1 for name in CONSTANTS])
TYPICAL_ERROR = 0.1  # a layer that is further off than this, and than most, counts for less
CAUTION = 0.07  # doubling a constant must be worth as much as a 5% error on one layer
ITERATIONS = 30


class Measurement(NamedTuple):
    name: str
    params: ConvParams
    target: Target
    cycles: float
    operation: str | None = None  # None is all three, as the passes of one training step
    options: GivenOptions = None
    adds_result: bool = False  # whether the result is then scaled and added to another tensor

    @property
    def is_matmul(self) -> bool:
        return {*self.params.field, *self.params.kernel} == {1}

    def plans(self, target: Target) -> list[Plan]:
        prefix = "FC_" if self.is_matmul else ""
        passes: dict[str, str | None] = {op: prefix + name for op, name in TRAINING_PASSES.items()}
        if self.operation:
            is_unnamed = read_options(self.options).pass_ == "NONE"
            passes = {self.operation: "NONE_MATMUL" if self.is_matmul and is_unnamed else None}
        return [
            best_plan(make_request(self.params, target, self.options, operation, pass_=name))
            for operation, name in passes.items()
        ]

    def total(self, plans: list[Plan]) -> int:
        cycles, last = sum(plan.cycles for plan in plans), plans[-1]
        if self.adds_result and cycles:
            share = ceil_divide(last.request.elements[2], last.tiles_used)
            cycles += int(prices.add(last.target, share * last.request.output_bytes))
        return cycles

    def predicted(self, target: Target) -> int:
        return self.total(self.plans(target))


def terms(measurement: Measurement, target: Target) -> list[int]:
    """Its cycles on `target`, and then the part of them that each constant accounts for."""
    plans = measurement.plans(target)
    total = measurement.total(plans)
    doubled = (measurement.total([repriced(p, chip) for p in plans]) for chip in _doubled(target))
    return [total, *(cycles - total for cycles in doubled)]


@lru_cache
def _doubled(target: Target) -> list[Target]:
    """For each constant, the target on which its cost is doubled."""
    pairs = zip(CONSTANTS, POWERS)
    return [target.replace(**{name: getattr(target, name) * 2.0**power}) for name, power in pairs]


def fit(target: Target, rows: Array, measured: Array) -> Target:
    """`target` with the constants that bring each row of `terms` closest to its measurement."""
    start, least, most = np.array(list(CONSTANTS.values()), float).T
    now = np.array([getattr(target, name) for name in CONSTANTS])
    parts = rows[:, 1:]
    rest = rows[:, 0] - parts.sum(axis=1)
    logs = np.log(now)
    for _ in range(ITERATIONS):  # Gauss-Newton steps on relative errors
        scaled = parts * (np.exp(logs) / now) ** POWERS
        predicted = rest + scaled.sum(axis=1)
        errors = np.log(predicted / measured)
        typical = max(TYPICAL_ERROR, np.median(np.abs(errors)))
        weights = (1 + (errors / typical) ** 2) ** -0.5
        slopes = scaled * POWERS / predicted[:, None]
        matrix = np.vstack([slopes * weights[:, None], CAUTION * np.eye(len(now))])
        wanted = np.concatenate([-errors * weights, CAUTION * (np.log(start) - logs)])
        logs = np.clip(logs + np.linalg.lstsq(matrix, wanted)[0] / 2, np.log(least), np.log(most))
    return target.replace(**{name: float(f"{v:.3g}") for name, v in zip(CONSTANTS, np.exp(logs))})


def repriced(plan: Plan, target: Target) -> Plan:
    """The same choices, on a target with other constants."""
    if plan.is_empty:
        return plan
    request, old = replace(plan.request, target=target), plan.scheme.vertex
    vertex = next(
        new
        for new in METHODS[plan.method].vertices(request, plan.scheme.form.problem)
        if new._replace(pass_cycles=old.pass_cycles) == old
    )
    return Plan(replace(plan.scheme, request=request, vertex=vertex), plan.partition)


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Drawable):
    measurements: tuple[Measurement, ...]
    targets: tuple[Target, ...]  # each fitted to all of its measurements
    predicted: Array  # each by constants that were fitted without its layer's shape

    @property
    def errors(self) -> Array:
        """Relative errors of the predictions."""
        return self.predicted / [each.cycles for each in self.measurements] - 1

    @property
    def median_error(self) -> float:
        return float(np.median(np.abs(self.errors)))

    @property
    def error_at_90th_percentile(self) -> float:
        return float(np.percentile(np.abs(self.errors), 90))

    def __repr__(self) -> str:
        summary = (
            f"On unseen shapes, {len(self.predicted)} estimates are off by {self.median_error:.1%} "
            f"at the median and {self.error_at_90th_percentile:.1%} at the 90th percentile."
        )
        return "\n".join([summary, *(repr(target) for target in self.targets)])


def cross_validate(measurements: Sequence[Measurement], folds: int, seed: int) -> Calibration:
    """Cross-validation by layer shape: predict each fold from the others.

    Every fit starts from constants that have seen no measurement, so nothing leaks in through
    the built-in ones. A shape is held out on all targets at once.
    """
    folds = whole_number("folds", folds, minimum=2)
    # What must be held out together: the same layer, however it is written or typed.
    in_float = (m.params.replace(input_type="float", output_type="float") for m in measurements)
    shapes = [params.canonical() for params in in_float]
    distinct = list(dict.fromkeys(shapes))
    dealt = np.random.default_rng(whole_number("seed", seed)).permutation(len(distinct)) % folds
    fold_of_shape = dict(zip(distinct, dealt))
    fold_of = np.array([fold_of_shape[shape] for shape in shapes])
    predicted, fitted = np.zeros(len(measurements)), []
    for target in dict.fromkeys(each.target for each in measurements):
        is_own = np.array([each.target == target for each in measurements])
        own = list(compress(measurements, is_own))
        chip, predicted[is_own] = _hold_out(target, own, fold_of[is_own])
        fitted.append(chip)
    return Calibration(tuple(measurements), tuple(fitted), predicted)


def _hold_out(target: Target, own: list[Measurement], fold_of: Array) -> tuple[Target, Array]:
    """The target fitted to all of its measurements, and each predicted without its fold."""
    folds = sorted(set(fold_of))
    if len(folds) < 2:
        raise ConvLabError(
            f"{target!r} has too few layer shapes to hold any out; measure more of them"
        )
    start = target.replace(**{name: guess for name, (guess, _, _) in CONSTANTS.items()})
    cycles = np.array([each.cycles for each in own], float)
    first_terms = np.array([terms(each, start) for each in own], float)
    for each in compress(own, first_terms[:, 0] == 0):
        raise ConvLabError(f"{each.name} multiplies nothing; leave it out")
    predicted = np.zeros(len(own))
    for fold in tqdm([*folds, -1], desc=f"fitting {target.name}", disable=None):
        seen = fold_of != fold
        chip = fit(start, first_terms[seen], cycles[seen])
        # Other constants favour other plans, so plan again and fit once more.
        rows = np.array([terms(each, chip) for each in compress(own, seen)], float)
        chip = fit(chip, rows, cycles[seen])
        predicted[~seen] = [each.predicted(chip) for each in compress(own, ~seen)]
    return chip, predicted  # the last round held nothing out
