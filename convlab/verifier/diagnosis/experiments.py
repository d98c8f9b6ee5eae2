"""Change one thing about the failing cases, and see whether the kernel then gets them right."""

from collections.abc import Callable, Sequence

import numpy as np

from convlab.verifier.cases.case import Case
from convlab.verifier.kernels.bench import Bench
from convlab.verifier.kernels.trials import Trial, fails, passes

SAMPLE = 8  # failures: one or two could come right by luck of the data, but hardly all of these
VARIED = 3  # distinct values: more than a constant fill, or a clamp's two bounds, can give
Change = Callable[[Case], Case]


def sample(failures: Sequence[Trial]) -> list[Trial]:
    """Spread over the list, which has the lightest first."""
    return list(failures[:: -(-len(failures) // SAMPLE) or 1])


def is_varied(trial: Trial) -> bool:
    return trial.got is not None and len(np.unique(trial.got)) >= VARIED


def is_cured(bench: Bench, failures: Sequence[Trial], change: Change) -> bool:
    """Whether the kernel is right on every changed case that it accepts."""
    is_shown = False
    for trial in sample(failures):
        changed = bench.ask(change(trial.case))
        if fails(changed):
            return False
        is_shown |= passes(changed)
    return is_shown


def is_provoked(bench: Bench, failures: Sequence[Trial], change: Change) -> bool:
    """Whether the kernel is wrong on some changed case."""
    return any(fails(bench.ask(change(trial.case))) for trial in sample(failures))
