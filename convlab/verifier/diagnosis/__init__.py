"""Name the mistake behind a kernel's failures.

A known wrong variant that gives the kernel's own output is the best evidence, so those come first.
Failing that, the smallest case is stretched along each of its sizes, and the mistake is inferred
from where and when the results are wrong.
"""

from collections.abc import Sequence

from convlab.verifier.diagnosis.borders import appended_zeros, output_size, wrong_border
from convlab.verifier.diagnosis.names import Explanation
from convlab.verifier.diagnosis.remainders import tile_remainder
from convlab.verifier.diagnosis.reproduction import reproduce, reproduce_in_part
from convlab.verifier.diagnosis.seams import halo_seam
from convlab.verifier.diagnosis.sums import narrow_accumulator, split_reduction
from convlab.verifier.layers import Size, is_empty, sizes_of, work
from convlab.verifier.trials import Bench, Trial

# The first stage that names anything settles it. Within a stage, several names make a tie.
STAGES = (
    (narrow_accumulator,),
    (output_size, appended_zeros),
    (wrong_border, tile_remainder, split_reduction, halo_seam),
)
STRETCHES = (11, 23, 40, 75, 141, 264, 531)
MOST_WORK = 300_000  # for one experiment, unless the smallest failing case is near that already
MOST_FAILURES = 60


def explain(bench: Bench, smallest: Trial, probed: Sequence[Trial]) -> list[Explanation]:
    """`probed` holds the failures that were found first, before any shrinking."""
    if is_empty(smallest.params):
        return _empty_extent(bench)
    if smallest.kind in ("operand", "output", "hang"):
        return []
    probed = sorted(probed, key=lambda trial: work(trial.params))
    if found := reproduce(bench, _evidence(bench, smallest, probed)):
        return found
    if smallest.got is not None:
        stretched = _stretch(bench, smallest)
        failures = _evidence(bench, smallest, [*probed, *stretched])
        failures = [trial for trial in failures if trial.got is not None]
        for stage in STAGES:
            if found := [each for infer in stage for each in infer(bench, failures)]:
                return found
    return reproduce_in_part(
        bench, smallest, [trial for trial in probed if not is_empty(trial.params)]
    )


def _empty_extent(bench: Bench) -> list[Explanation]:
    if bench.is_live and all(map(is_empty, bench.passes)):
        return []
    return [Explanation("empty-extent", "it fails only when one of the sizes is zero")]


def _evidence(bench: Bench, smallest: Trial, chosen: Sequence[Trial]) -> list[Trial]:
    """The failures to account for, lightest first: those chosen, and some met while shrinking."""
    others = [trial for trial in bench.failures if trial not in chosen]
    trials = dict.fromkeys([smallest, *chosen, *others[: max(MOST_FAILURES - len(chosen), 5)]])
    kept = [trial for trial in trials if not is_empty(trial.params) and trial.kind != "operand"]
    return sorted(kept, key=lambda trial: work(trial.params))


def _stretch(bench: Bench, smallest: Trial) -> list[Trial]:
    """Grow each size in turn, then several at once, and return the failures."""
    params, sizes = smallest.params, sizes_of(smallest.params)
    field, (batch, _, ins, outs) = sizes[4:], sizes[:4]
    growths: list[dict[Size, int]] = [
        {size: length if length > size.of(params) else size.of(params) + length}
        for size in sizes
        for length in STRETCHES
    ]
    growths += [{size: size.of(params) + more} for size in (batch, ins, outs) for more in (1, 2)]
    growths += [{size: size.of(params) * 4 + 3} for size in sizes]
    for together in ([ins, outs], [outs, field[-1]], [ins, field[-1]], field[-2:]) if field else ():
        growths += [{size: size.of(params) + more for size in together} for more in (6, 36, 70)]
    growths.append({size: size.of(params) + 2 for size in sizes})
    failures = []
    for growth in growths if bench.is_live else ():
        grown = params
        for size, length in growth.items():
            grown = size.set(grown, length) or grown
        if work(grown) <= max(MOST_WORK, 5 * work(params)):
            trial = bench.run(bench.supports.nearest(grown), smallest.case.style)
            failures += [trial] if trial and trial.failed else []
    return failures
