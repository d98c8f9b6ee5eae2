"""Fit a target's constants to measured cycles.

With the plans held still, cycles are very nearly linear in the constants (or, for rates, in their
reciprocals), which makes a small least-squares problem. New constants can change which plans are
best, so fitting and planning take turns.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from convlab.conv.operations import Array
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
}
TYPICAL_ERROR = 0.05  # a layer that is further off than this, and than most, counts for less
CAUTION = 0.15  # doubling a constant must be worth as much as a 10% error on one layer
ITERATIONS = 30


def unfitted(target: Target) -> Target:
    """`target` with the constants that PopLibs' source suggests, which have seen no measurement."""
    return target.replace(**{name: start for name, (start, _, _) in CONSTANTS.items()})


def fit(target: Target, plans: Sequence[Sequence[Plan]], measured: Sequence[float]) -> Target:
    """`target` with the constants under which each set of plans best adds up to its measurement."""
    start, least, most = np.array(list(CONSTANTS.values()), float).T
    power = np.array([-1 if name.endswith("per_cycle") else 1 for name in CONSTANTS])
    now = np.array([getattr(target, name) for name in CONSTANTS])

    def totals(chip: Target) -> Array:
        return np.array([sum(repriced(plan, chip).cycles for plan in each) for each in plans])

    # The cycles that each constant accounts for: those that are added when its cost is doubled.
    total = totals(target)
    doubled = (target.replace(**{name: value}) for name, value in zip(CONSTANTS, now * 2.0**power))
    parts = np.transpose([totals(chip) - total for chip in doubled])
    rest = total - parts.sum(axis=1)

    logs = np.log(now)
    for _ in range(ITERATIONS):  # Gauss-Newton steps on relative errors
        scaled = parts * (np.exp(logs) / now) ** power
        predicted = rest + scaled.sum(axis=1)
        errors = np.log(predicted / measured)
        typical = max(TYPICAL_ERROR, np.median(np.abs(errors)))
        weights = (1 + (errors / typical) ** 2) ** -0.5
        slopes = scaled * power / predicted[:, None]
        matrix = np.vstack([slopes * weights[:, None], CAUTION * np.eye(len(now))])
        wanted = np.concatenate([-errors * weights, CAUTION * (np.log(start) - logs)])
        logs = np.clip(logs + np.linalg.lstsq(matrix, wanted)[0] / 2, np.log(least), np.log(most))
    return target.replace(**{name: float(f"{v:.3g}") for name, v in zip(CONSTANTS, np.exp(logs))})


def repriced(plan: Plan, target: Target) -> Plan:
    """The same choices, on a target with other constants."""
    request, old = replace(plan.request, target=target), plan.scheme.vertex
    if plan.is_empty:
        return plan
    vertex = next(
        new
        for new in METHODS[plan.method].vertices(request, plan.scheme.form.problem)
        if new._replace(pass_cycles=old.pass_cycles) == old
    )
    return Plan(replace(plan.scheme, request=request, vertex=vertex), plan.partition)
