"""Calibrate targets against measured cycles, and test the fit on layers that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from tqdm import tqdm

from convlab._support.drawing import Drawable
from convlab._support.errors import ConvLabError
from convlab._support.validation import whole_number
from convlab.conv.operations import Array
from convlab.planner.calibration import fitting
from convlab.planner.calibration.measurement import Measurement
from convlab.planner.target import Target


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
    shapes = [each.shape for each in measurements]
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
    start, cycles = fitting.unfitted(target), np.array([each.cycles for each in own], float)
    first_terms = np.array([fitting.terms(each, start) for each in own], float)
    for each in compress(own, first_terms[:, 0] == 0):
        raise ConvLabError(f"{each.name} multiplies nothing; leave it out")
    predicted = np.zeros(len(own))
    for fold in tqdm([*folds, -1], desc=f"fitting {target.name}", disable=None):
        seen = fold_of != fold
        chip = fitting.fit(start, first_terms[seen], cycles[seen])
        # Other constants favour other plans, so plan again and fit once more.
        terms = np.array([fitting.terms(each, chip) for each in compress(own, seen)], float)
        chip = fitting.fit(chip, terms, cycles[seen])
        predicted[~seen] = [each.predicted(chip) for each in compress(own, ~seen)]
    return chip, predicted  # the last round held nothing out
