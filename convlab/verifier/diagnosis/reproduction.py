"""Look for a known wrong convolution that gives what the kernel gave."""

from collections.abc import Sequence
from functools import partial
from itertools import filterfalse, islice

import numpy as np

from convlab.conv import RANGES, ConvParams
from convlab.verifier.cases import NEUTRAL, CaseMaker, uses, work
from convlab.verifier.diagnosis.evidence import Evidence, Explanation
from convlab.verifier.diagnosis.variants import Variant, arithmetic
from convlab.verifier.diagnosis.variants.settings import SETTING_VARIANTS
from convlab.verifier.diagnosis.variants.tensors import TENSOR_VARIANTS
from convlab.verifier.kernels.trials import Bench, Trial
from convlab.verifier.probes.families import relatives

MOST_PASSES, HEAVY = 120, 10**6  # right answers to hold against a variant, and the most work in one
MANY = 8  # failures: fewer can all fit a variant by chance, above all if they are zeros or errors
# These throw so much away that on small layers they fit by chance, so they give way to any other.
BLUNT = ("setting-ignored", "setting-shared", "loop-index", "sum-overwritten")
MOST_NAMESAKES = 4  # variants of one name that fit; dozens may, and each is slow to confirm


def reproduce(evidence: Evidence) -> list[Explanation]:
    """The mistakes that account for the failures."""
    bench, failures = evidence.bench, evidence.failures
    return _explanations(_explaining(bench, failures, bench.passes), failures, bench)


def reproduce_nearby(evidence: Evidence) -> list[Explanation]:
    """A kernel may have two mistakes. Layers with only the smallest case's features show one."""
    bench, smallest = evidence.bench, evidence.failures[0]
    layers = map(bench.supports.nearest, relatives(smallest.params, bench.make.seed))
    trials = (bench.try_out(p, smallest.case.style) for p in layers if work(p) < HEAVY)
    kin = [smallest, *(trial for trial in trials if trial and trial.kind in ("values", "shape"))]
    lacked = [name for name in NEUTRAL if not uses(smallest.params, name)]
    passes = [params for params in bench.passes if not any(uses(params, name) for name in lacked)]
    if sum(map(_is_telling, kin)) < MANY or not (first := _explaining(bench, kin, passes)):
        return []
    # Layers with few features can fit several mistakes, which the other failures tell apart.
    reach = [sum(map(each.explains, evidence.failures)) for each in first]
    first = [each for each, count in zip(first, reach) if count == max(reach)]
    rest = [trial for trial in evidence.failures if not first[0].explains(trial)]
    rest = [trial for trial in rest if not first[0].affects(bench.make, trial.params)]
    second = _explaining(bench, rest, bench.passes) if len(rest) > 2 else []
    return _explanations(first + second, kin, bench, "; that explains some failures, but not all")


def _is_telling(trial: Trial) -> bool:
    """Whether a result holds more than zeros and saturated values, which many mistakes give."""
    ends = RANGES.get(trial.case.promise.types[3], ())
    return trial.got is not None and not np.isin(trial.got, (0, *ends)).all()


def _explaining(bench: Bench, failures: Sequence[Trial], passes: list[ConvParams]) -> list[Variant]:
    """The variants that give the first failure and nearly all others: a slice may broadcast."""
    # A wrong kernel often raises on top of its mistake, so its results are what counts.
    results = [trial for trial in failures if trial.got is not None]
    operation = bench.make.operation
    if not any(map(_is_telling, results)) and len(failures) < MANY:
        return []
    if not results:  # the line that raised says more, unless dy is what does not fit
        suspects = _suspects(bench.make) if passes and operation != "forward" else []
        found = [each for each in suspects if all(map(each.explains, failures))]
        return [each for each in found if not any(each.breaks(p, operation) for p in passes)]
    fresh = [bench.try_out(t.params, t.case.style, 1) for t in results[:: len(results) // 3 + 1]]
    results += [trial for trial in fresh if trial and trial.kind in ("values", "shape")]
    found = []
    for suspect in _suspects(bench.make):
        namesakes = sum(each.name == suspect.name for each in found)
        if namesakes < MOST_NAMESAKES and suspect.explains(results[0]):
            misses = filterfalse(suspect.explains, results)
            found += [] if any(islice(misses, len(results) // MANY, None)) else [suspect]
    # Of several names, keep those that the right answers speak against least. Those can come by
    # luck of the data, so even at best one contradiction is let go.
    passes = [params for params in passes[:MOST_PASSES] if work(params) < HEAVY]
    for allowed in (1, 4, 16) if len({each.name for each in found}) > 1 else ():
        against = [filter(partial(each.affects, bench.make), passes) for each in found]
        if kept := [s for s, each in zip(found, against) if not any(islice(each, allowed, None))]:
            return kept
    return found


def _suspects(make: CaseMaker) -> list[Variant]:
    rewirings = SETTING_VARIANTS + TENSOR_VARIANTS
    if make.operation != "forward":  # a gradient sums over other axes of the weights
        rewirings = tuple(each for each in rewirings if each.name != "sum-overwritten")
    # Input gradients are commonly written as a forward convolution, which can have its own faults.
    # In a weight gradient's, dy stands for the weights, and only a flip keeps its meaning.
    flips = tuple(variant for variant in rewirings if variant.name == "kernel-flip")
    inner = {"input_gradient": rewirings, "weight_gradient": flips}.get(make.operation, ())
    inside = [each._replace(in_gradient=True) for each in inner if not make.is_fused]
    return [*rewirings, *arithmetic.variants(make), *inside]


def _explanations(
    suspects: Sequence[Variant], failures: Sequence[Trial], bench: Bench, caveat: str = ""
) -> list[Explanation]:
    # Among captured results, every further case is fresh data.
    is_sure = sum(trial.got is not None for trial in failures) >= (1 if bench.is_live else 3)
    found: dict[str, Explanation] = {}
    sharp = [each for each in suspects if each.name not in BLUNT]
    for name, description, *_, in_gradient in sharp or suspects:
        place = "in the convolution that gives the gradient, " * in_gradient
        found.setdefault(name, Explanation(name, place + description + caveat, is_sure))
    return list(found.values())
