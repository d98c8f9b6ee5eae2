"""Name the mistake behind a kernel's failures.

A known wrong variant that gives the kernel's own output is the best evidence, so those come first.
Failing that, the smallest case is stretched along each of its sizes, and the mistake is inferred
from where and when the results are wrong. A kernel may have two mistakes, so each kind of evidence
is also sought among just the layers that are like the smallest, where the other may not show.
"""

from collections.abc import Sequence

from convlab.verifier.cases.layers import Size, is_empty, sizes_of, work
from convlab.verifier.cases.probes import relatives
from convlab.verifier.diagnosis.borders import appended_zeros, output_size, wrong_border
from convlab.verifier.diagnosis.names import Explanation
from convlab.verifier.diagnosis.remainders import refused_remainder, tile_remainder
from convlab.verifier.diagnosis.reproduction import reproduce, reproduce_in_part, suspects_nearby
from convlab.verifier.diagnosis.seams import halo_seam
from convlab.verifier.diagnosis.sums import later_slices, narrow_accumulator, split_reduction
from convlab.verifier.kernels.trials import Bench, Trial

# The first stage that names anything settles it. Within a stage, several names make a tie.
STAGES = (
    (narrow_accumulator,),
    (output_size, appended_zeros),
    (wrong_border, tile_remainder, split_reduction, halo_seam),
    (later_slices,),
)
STRETCHES = (11, 23, 40, 75, 141, 264, 531)
MOST_WORK = 300_000  # for one experiment, unless the smallest failing case is near that already
MOST_FAILURES = 60
RELATIVES = 24


def explain(bench: Bench, smallest: Trial, probed: Sequence[Trial]) -> list[Explanation]:
    """`probed` holds the failures that were found first, before any shrinking."""
    if is_empty(smallest.params):
        return _empty_extent(bench)
    if smallest.kind in ("operand", "output", "hang"):
        return []
    probed = sorted(probed, key=lambda trial: work(trial.params))
    if found := reproduce(bench, _evidence(bench, smallest, probed)):
        return found
    probed = [trial for trial in probed if not is_empty(trial.params)]
    if smallest.got is None:
        refused = refused_remainder(bench, _evidence(bench, smallest, probed))
        return list(refused) or reproduce_in_part(bench, smallest, probed)
    stretched = _stretch(bench, smallest)
    failures = _evidence(bench, smallest, [*probed, *stretched])
    kin = _kin(bench, smallest, stretched)
    if nearby := suspects_nearby(bench, smallest, kin):
        return reproduce_in_part(bench, smallest, probed, nearby)
    return (
        _infer(bench, failures) or reproduce_in_part(bench, smallest, probed) or _infer(bench, kin)
    )


def _infer(bench: Bench, failures: Sequence[Trial]) -> list[Explanation]:
    failures = [trial for trial in failures if trial.got is not None]
    for stage in STAGES if failures else ():
        if found := [each for infer in stage for each in infer(bench, failures)]:
            return found
    return []


def _kin(bench: Bench, smallest: Trial, stretched: Sequence[Trial]) -> list[Trial]:
    """Failures of other sizes and settings, with no feature that the smallest case lacks."""
    if not bench.is_live:
        return []
    layers = map(bench.supports.nearest, relatives(smallest.params, bench.make.seed, RELATIVES))
    trials = [
        bench.run(params, smallest.case.style) for params in layers if work(params) < MOST_WORK
    ]
    kin = [smallest, *stretched, *(trial for trial in trials if trial and trial.failed)]
    return sorted(kin, key=lambda trial: work(trial.params))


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
