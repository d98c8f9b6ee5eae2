"""Limits that a kernel has without meaning to: on a size, or to whole numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from convlab.conv.operations import TENSORS
from convlab.verifier.cases.precision import is_whole
from convlab.verifier.diagnosis.loops import Loop, result_loops, summed_loops
from convlab.verifier.diagnosis.names import Explanation
from convlab.verifier.kernels.bench import Bench
from convlab.verifier.kernels.trials import Trial, fails

BEYOND_BLOCKS = 4096  # no block or slice is this long, so a fault that starts here is a limit
LEAST_LIMIT = 127  # of a signed byte
BRACKET = 1.15  # a product of several sizes cannot be shrunk to within less than this of a limit
FEW_VALUES = 4  # fewer could all be whole by chance


def size_limit(
    bench: Bench, failures: Sequence[Trial], least: int = BEYOND_BLOCKS
) -> Iterator[Explanation]:
    """Right up to some length of a loop, and wrong at every length beyond it."""
    operation = bench.make.operation
    loops = results = result_loops(TENSORS[operation][2])
    if least >= BEYOND_BLOCKS and bench.is_live:
        loops = [*results, *summed_loops(operation), *result_loops(TENSORS[operation][0])]
    for loop in loops:
        shortest = min(loop.length(trial.params) for trial in failures)
        if shortest <= least:
            continue
        if not bench.is_live:
            limit = _start_of_errors(failures, loop)
        elif least >= BEYOND_BLOCKS or _start_of_errors(failures, loop):
            limit = _longest_pass(bench, failures[0], loop, shortest)
        else:
            continue
        if limit >= least:
            yield Explanation(
                "size-limit", f"it is right up to {limit:,} {loop.label}, and no further"
            )
            return


def small_size_limit(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    return size_limit(bench, failures, LEAST_LIMIT) if bench.is_live else iter(())


def _longest_pass(bench: Bench, smallest: Trial, loop: Loop, shortest_failure: int) -> int:
    """Or 0, if that is not where the failures start."""
    longest = max(map(loop.length, bench.passes), default=0)
    if not shortest_failure / BRACKET <= longest <= shortest_failure * BRACKET:
        return 0
    # Twice a whole number of blocks would be right again.
    doubled = loop.size.set(smallest.params, 2 * max(loop.size.of(smallest.params) - 1, 1))
    trial = bench.try_out(doubled, smallest.case.style)
    return min(longest, shortest_failure - 1) if trial is None or fails(trial) else 0


def _start_of_errors(failures: Sequence[Trial], loop: Loop) -> int:
    """The place in the loop from which most results are wrong, in all the failures. Or 0."""
    starts, shares = [], []
    for trial in failures:
        if trial.kind != "values":
            return 0
        places = loop.spread(trial.params, loop.places(trial.params))
        starts.append(int(places[trial.wrong].min()))
        shares.append(trial.wrong[places >= starts[-1]].mean())
    # An activation or a lucky zero can hide many errors, but not nearly all.
    is_sharp = np.median(starts) <= BRACKET * min(starts) and np.median(shares) > 1 / 3
    return min(starts) if is_sharp else 0


def integer_result(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """Right on whole numbers, and otherwise the fractions are gone."""
    if bench.make.fusion.quantization:
        return
    # NumPy refuses to add floats into a slice of integers, in these words.
    if all("Cannot cast ufunc" in t.message and "to dtype('int" in t.message for t in failures):
        yield Explanation("integer-result", "NumPy refuses to add fractions into its array")
    if any(t.kind != "values" or is_whole(t.expected) or not is_whole(t.got) for t in failures):  # type: ignore[arg-type]
        return
    is_near = all(np.abs(t.got - t.expected).max() < 1 for t in failures)
    is_shown = bench.has_seen_a_sum or is_near
    if is_shown and sum(int(np.sum(trial.got != 0)) for trial in failures) >= FEW_VALUES:
        yield Explanation(
            "integer-result", "every result is a whole number, even where it should not be"
        )
