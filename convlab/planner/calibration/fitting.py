"""Fit a target's constants to measured cycles.

With the plans held still, cycles are very nearly linear in the constants (or, for rates, in their
reciprocals), which makes a small least-squares problem. New constants can change which plans are
best, so fitting and planning take turns.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from convlab.conv.operations import Array
from convlab.planner.calibration.measurement import Measurement
from convlab.planner.methods import METHODS
from convlab.planner.plan import Plan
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


def unfitted(target: Target) -> Target:
    """`target` with the round figures that a fit starts from."""
    return target.replace(**{name: start for name, (start, _, _) in CONSTANTS.items()})


def terms(measurement: Measurement, target: Target) -> list[int]:
    """Its cycles on `target`, and then the part of them that each constant accounts for."""
    plans = measurement.plans(target)
    total, *doubled = (
        measurement.total([repriced(plan, chip) for plan in plans])
        for chip in (target, *_doubled(target))
    )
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
    if plan.is_empty or target == plan.target:
        return plan
    request, old = replace(plan.request, target=target), plan.scheme.vertex
    vertex = next(
        new
        for new in METHODS[plan.method].vertices(request, plan.scheme.form.problem)
        if new._replace(pass_cycles=old.pass_cycles) == old
    )
    return Plan(replace(plan.scheme, request=request, vertex=vertex), plan.partition)
