"""A wrong last block, told from where and when the result is wrong."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from itertools import combinations, product
from operator import or_
from typing import NamedTuple

import numpy as np

from convlab.conv.operations import TENSORS, Array
from convlab.conv.params import ConvParams
from convlab.verifier.cases import budget
from convlab.verifier.cases.layers import is_empty, uses, work
from convlab.verifier.diagnosis.loops import Loop, result_loops, summed_loops
from convlab.verifier.diagnosis.names import Explanation
from convlab.verifier.kernels.bench import Bench
from convlab.verifier.kernels.trials import Trial, fails, judge, passes

POWERS = tuple(2**power for power in range(1, 11))
BLOCKS = tuple(sorted({*POWERS, 3, 5, 6, 7, 9, 10, 12, 14, 20, 24, 28, 48, 96, 100, 192}))
SMALL_BLOCKS = 16  # of BLOCKS: those tried on every axis of the field at once
PAIRED_POWERS = 6  # of POWERS: those tried on two loops at once
SIEVED = 32  # wrong elements of each failure that a blocking is first held against
CAPTURED_SHARE = 0.4  # of a remainder must be wrong, where no experiment can back it up
GROWTH = 8  # how much heavier than its start an experiment may be: four blocks, along two loops
MOST_WORK = 5_000_000  # for one experiment, unless the case that it starts from is near that


class Blocking(NamedTuple):
    loop: Loop
    block: int


def tile_remainder(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """Right whenever a size is a multiple of some block, and otherwise wrong only in the rest."""
    failures = [_filled_out(trial) for trial in failures]
    if any(trial.kind != "values" for trial in failures):
        return
    operation = bench.make.operation
    loops = result_loops(TENSORS[operation][2])
    blocks = _blocks(bench, failures[0], [*loops, *summed_loops(operation)])
    failures = sorted(failures, key=lambda trial: -trial.wrong.size)
    singles = [(Blocking(loop, block),) for block in blocks for loop in loops]
    candidates = singles + (_several_blockings(loops) if len(failures) > 1 else [])
    for trial in failures:
        candidates = candidates and _not_refuted(candidates, trial)
    lengths = cache(lambda loop: np.array([loop.length(trial.params) for trial in failures]))
    for blockings in candidates:
        # Unless some whole block came out right, there is nothing to show that blocks exist.
        has_block = [(lengths(loop) > block) | (lengths(loop) == 0) for loop, block in blockings]
        is_telling = np.all(has_block, axis=0)
        telling = [failures[index] for index in np.flatnonzero(is_telling)]
        if telling and _only_remainders_are_wrong(bench, failures, telling, blockings):
            cuts = " and ".join(f"{block} {loop.label}" for loop, block in blockings)
            yield Explanation("tile-remainder", f"only what blocks of {cuts} leave over is wrong")
            return
    summed = {loop: [loop.length(t.params) for t in failures] for loop in summed_loops(operation)}
    for block, loop in product(blocks, summed):
        if all(length % block for length in summed[loop]) and _remainder_of_sum_is_wrong(
            bench, failures, Blocking(loop, block)
        ):
            evidence = f"the sum is wrong in what blocks of {block} {loop.label} leave over"
            yield Explanation("tile-remainder", evidence)
            return


def refused_remainder(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """A kernel that raises or crashes just when a size is no multiple of some block."""
    operation, kind = bench.make.operation, failures[0].kind
    loops = [*result_loops(TENSORS[operation][2]), *summed_loops(operation)]
    passed = [params for params in bench.passes if not is_empty(params)]
    for block, loop in product(_blocks(bench, failures[0], loops), loops) if bench.is_live else ():
        if not all(loop.length(trial.params) % block for trial in failures):
            continue
        # With no result to show where it goes wrong, every right answer must agree as well.
        least = block if loop.length(failures[0].params) > block else 0
        if any(length > least and length % block for length in map(loop.length, passed)):
            continue
        if _is_periodic(bench, failures, [Blocking(loop, block)], lambda trial: trial.kind == kind):
            evidence = f"it gives no result when blocks of {block} {loop.label} leave some over"
            yield Explanation("tile-remainder", evidence)
            return


def _blocks(bench: Bench, smallest: Trial, loops: Sequence[Loop]) -> Sequence[int]:
    """The usual blocks, and any of which the smallest case may be one, with one left over."""
    if not bench.is_live:
        return POWERS[1:]
    return sorted({*BLOCKS, *(loop.length(smallest.params) - 1 for loop in loops)} - {-1, 0, 1})


def _filled_out(trial: Trial) -> Trial:
    """A result that stops short, with NaN for the part that was dropped."""
    if trial.got is None or trial.kind != "shape" or trial.got.ndim != trial.expected.ndim:
        return trial
    missing = np.subtract(trial.expected.shape, trial.got.shape)
    if missing.min() < 0:
        return trial
    return judge(trial.case, np.pad(trial.got, [(0, n) for n in missing], constant_values=np.nan))


def _several_blockings(loops: Sequence[Loop]) -> list[tuple[Blocking, ...]]:
    field = [loop for loop in loops if loop.label.endswith(" axis")]
    every_axis = [tuple(Blocking(loop, block) for loop in field) for block in BLOCKS[:SMALL_BLOCKS]]
    pairs = [
        (Blocking(one, first), Blocking(other, second))
        for first, second in product(POWERS[:PAIRED_POWERS], repeat=2)
        for one, other in combinations(loops, 2)
        if one.size != other.size
    ]
    return every_axis + pairs


def _not_refuted(
    candidates: list[tuple[Blocking, ...]], trial: Trial
) -> list[tuple[Blocking, ...]]:
    """A quick sieve, on a few of the wrong elements, which are the bits of one whole number."""
    wrong = np.flatnonzero(trial.wrong)
    sample = wrong[:: len(wrong) // SIEVED + 1]

    @cache
    def places(loop: Loop) -> tuple[list[int], int]:
        index = loop.places(trial.params)
        return loop.spread(trial.params, index).flat[sample].tolist(), loop.length(trial.params)

    @cache
    def in_remainder(blocking: Blocking) -> int:
        indices, length = places(blocking.loop)
        whole = length - length % blocking.block
        return sum(1 << bit for bit, index in enumerate(indices) if whole <= index < length)

    everything = (1 << len(sample)) - 1
    return [each for each in candidates if reduce(or_, map(in_remainder, each)) == everything]


def _only_remainders_are_wrong(
    bench: Bench, failures: Sequence[Trial], telling: Sequence[Trial], blockings: Sequence[Blocking]
) -> bool:
    def remainder(trial: Trial) -> Array:
        budget.spend(trial.wrong.size)
        return np.any([loop.remainder(trial.params, block) for loop, block in blockings], axis=0)

    def fits(trial: Trial) -> bool:
        trial = _filled_out(trial)
        return trial.kind == "values" and not (trial.wrong & ~remainder(trial)).any()

    if bench.is_live:
        is_shown = _is_periodic(bench, telling, blockings, fits)
    else:
        is_shown = any(
            t.wrong.sum() >= max(CAPTURED_SHARE * remainder(t).sum(), 2) for t in telling
        )
    return is_shown and all(map(fits, failures))


def _remainder_of_sum_is_wrong(bench: Bench, failures: Sequence[Trial], blocking: Blocking) -> bool:
    loop, block = blocking

    def is_dropped(trial: Trial) -> bool:
        without = trial.case.scaled(1, ~loop.remainder(trial.params, block))
        return not judge(without, trial.got).failed

    def fits(trial: Trial) -> bool:
        first_block = loop.spread(trial.params, loop.places(trial.params) < block)
        return is_dropped(trial) or passes(bench.ask(trial.case.scaled(1, first_block)))

    telling = [trial for trial in failures if loop.length(trial.params) > block]
    if not bench.is_live:
        # One capture cannot tell a lost ninth tap from what a block of eight leaves over.
        is_ambiguous = loop.size.name == "kernel" and len(failures) == 1
        return bool(telling) and not is_ambiguous and all(map(is_dropped, failures))
    if not telling or not fits(min(telling, key=lambda trial: work(trial.params))):
        return False
    return _is_periodic(bench, telling, [blocking], fits)


def _is_periodic(
    bench: Bench,
    telling: Sequence[Trial],
    blockings: Sequence[Blocking],
    fits: Callable[[Trial], bool],
) -> bool:
    """Two, three and four whole blocks must be right, and a remainder after them wrong again."""
    # With a dilated input, most output sizes cannot be had.
    start = min(telling, key=lambda t: (uses(t.params, "input_dilation"), work(t.params)))
    blockings = [each for each in blockings if each.loop.exists(start.params)]

    def run(more: int, keep_remainder: bool, draw: int = 0) -> Trial | None:
        params: ConvParams | None = start.params
        for index, (loop, block) in enumerate(blockings):
            count, left = divmod(loop.size.of(start.params), block)
            # Each loop has a turn at being the longest, or any fault that spares squares would fit.
            lead = 2 * (len(blockings) > 1 and index == more % len(blockings))
            size = (max(count, 1) + more + lead) * block + left * keep_remainder
            params = params and loop.size.set(params, size)
        is_affordable = params and work(params) <= max(MOST_WORK, GROWTH * work(start.params))
        return bench.recall(params, start.case.style, draw) if is_affordable else None

    whole = []
    for more in (1, 2, 3):
        whole.append(run(more, keep_remainder=False))
        if fails(whole[-1]):
            return False
    partial = [trial for more in (1, 2) if (trial := run(more, keep_remainder=True))]
    is_shown = any(map(passes, whole)) and all(t.failed and fits(t) for t in partial)
    # A fault that needs rare values can fall into that pattern by chance, but not on fresh data.
    return is_shown and any(fails(run(more, keep_remainder=True, draw=1)) for more in (1, 2))
