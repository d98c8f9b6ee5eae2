"""Calibrate targets against measured cycles, and test the fit on layers that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from convlab._support.drawing import Drawable
from convlab._support.errors import ConvLabError
from convlab._support.validation import whole_number
from convlab.conv.operations import OPERATIONS, Array
from convlab.conv.params import ConvParams
from convlab.planner.calibration import fitting
from convlab.planner.plan import Plan
from convlab.planner.planning import best_plan, make_request
from convlab.planner.request.options import TRAINING_PASSES, GivenOptions
from convlab.planner.target import Target


class Measurement(NamedTuple):
    name: str
    params: ConvParams
    target: Target
    cycles: float
    operation: str | None = None  # None is all three, as the passes of one training step
    options: GivenOptions = None

    def plans(self, target: Target) -> list[Plan]:
        passes = {self.operation: None} if self.operation else TRAINING_PASSES
        return [
            best_plan(
                make_request(self.params, target, self.options, operation, pass_=passes[operation])
            )
            for operation in OPERATIONS
            if operation in passes
        ]

    def predicted(self, target: Target) -> int:
        return sum(plan.cycles for plan in self.plans(target))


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
    """Deal the layer shapes into folds, and predict each fold from the others.

    Every fit starts from constants that have seen no measurement, so nothing leaks in through
    the built-in ones. A shape is held out on all targets at once.
    """
    folds = whole_number("folds", folds, minimum=2)
    shapes = list(dict.fromkeys(each.params.canonical() for each in measurements))
    dealt = np.random.default_rng(whole_number("seed", seed)).permutation(len(shapes)) % folds
    fold_of_shape = dict(zip(shapes, dealt))
    fold_of = [fold_of_shape[each.params.canonical()] for each in measurements]
    predicted, fitted = np.zeros(len(measurements)), []
    for target in dict.fromkeys(each.target for each in measurements):
        own = [number for number, each in enumerate(measurements) if each.target == target]
        own_folds = sorted({fold_of[number] for number in own})
        if len(own_folds) < 2:
            raise ConvLabError(
                f"{target!r} has too few layer shapes to hold any out; measure more of them"
            )
        start = fitting.unfitted(target)
        plans = {number: measurements[number].plans(start) for number in own}
        for number in own:
            if not sum(plan.cycles for plan in plans[number]):
                raise ConvLabError(f"{measurements[number].name} multiplies nothing; leave it out")
        for fold in tqdm([*own_folds, None], desc=f"fitting {target.name}", disable=None):
            seen = [number for number in own if fold_of[number] != fold]
            cycles = [measurements[number].cycles for number in seen]
            chip = fitting.fit(start, [plans[number] for number in seen], cycles)
            # Other constants favour other plans, so plan again and fit once more.
            chip = fitting.fit(chip, [measurements[number].plans(chip) for number in seen], cycles)
            for number in set(own) - set(seen):
                predicted[number] = measurements[number].predicted(chip)
        fitted.append(chip)  # from the last round, which held nothing out
    return Calibration(tuple(measurements), tuple(fitted), predicted)
