"""Things that can be said about a failure whose mistake has no name."""

from collections.abc import Sequence

import numpy as np

from convlab.verifier.layers import COUNTS, is_empty
from convlab.verifier.precision import peak
from convlab.verifier.supports import FEATURES
from convlab.verifier.trials import Bench, Trial, judge


def clues(bench: Bench) -> list[str]:
    failures = [trial for trial in bench.failures if not is_empty(trial.params)]
    found = [_how_wrong(failures), _when_wrong(bench, failures)] if failures else []
    return [f"Clue: {clue}." for clue in found if clue]


def _how_wrong(failures: Sequence[Trial]) -> str:
    results = [(trial, trial.got) for trial in failures if trial.got is not None]
    if any(trial.kind != "values" or not np.isfinite(got).all() for trial, got in results):
        return ""
    if not results:
        return ""
    trial, got = max(results, key=lambda pair: pair[1].size)
    factor = np.sum(got * trial.expected) / (np.sum(trial.expected**2) or 1)
    offset = np.mean(got - trial.expected)
    if not any(got.any() for _, got in results):
        return "the result is all zeros"
    if factor and not any(judge(trial.case, got / factor).failed for trial, got in results):
        return f"the result is {factor:.7g} times the right one"
    if not any(judge(trial.case, got - offset).failed for trial, got in results):
        return f"the result is the right one plus {offset:.7g}"
    if all(peak(got - trial.expected) < 0.02 * peak(trial.expected) for trial, got in results):
        return (
            "every error is small, as from rounding; if the kernel is meant to round its operands "
            'or to use a transform, say so with precision="tf32" or Precision(inexact=True)'
        )
    return ""


def _when_wrong(bench: Bench, failures: Sequence[Trial]) -> str:
    if not bench.is_live:
        return ""
    needs = [name for name, has in FEATURES.items() if all(has(t.params) for t in failures)]
    for name in COUNTS:
        least = min(getattr(trial.params, name) for trial in failures)
        needs += [f"{name} of {least} or more"] * (least > 2)
    return f"every failing case has {', '.join(needs)}" if needs and bench.passes else ""
