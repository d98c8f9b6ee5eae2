"""Look for a known wrong convolution that gives what the kernel gave."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from convlab.conv.operations import Array, as_forward, forward_operands, forward_result, shapes
from convlab.conv.params import ConvParams
from convlab.conv.quantization import RANGES
from convlab.verifier.cases import budget
from convlab.verifier.cases.case import Case, NoAnswer
from convlab.verifier.cases.fusion import Fusion
from convlab.verifier.cases.layers import NEUTRAL, uses, work
from convlab.verifier.cases.precision import peak
from convlab.verifier.diagnosis.names import Explanation
from convlab.verifier.diagnosis.variants import VARIANTS
from convlab.verifier.diagnosis.variants.rewiring import Rewiring, Variant
from convlab.verifier.kernels.bench import Bench
from convlab.verifier.kernels.trials import Trial, differs

MOST_PASSES = 120  # of the kernel's right answers, to hold against each variant
HEAVY = 10**6  # work, above which a right answer is too slow to hold against every variant
STEPS_PER_READING = 1500  # building a variant's parameters, on average
MANY = 8  # failures: fewer can all fit a variant by chance, above all if they are zeros or errors
FRESH = 3  # draws of data to try; or captured cases, of which the later ones count as fresh
# A kernel with two mistakes. The second is sought among the lightest few failures that are left.
# It must explain several, and a fair share of those that it touches; or else most of them all.
LIGHTEST, SEVERAL, FAIR_SHARE, MOST = 6, 5, 0.35, 0.6
MOST_NAMESAKES = 4  # variants of one name that fit; dozens may, and each is slow to confirm
CONTRADICTIONS = (1, 4, 16)  # right answers that a name may fail to predict, tried in turn


class Suspect(NamedTuple):
    """A variant, at work either in the layer itself or in its gradient's own convolution."""

    variant: Variant
    in_gradient: bool = False

    def readings(self, params: ConvParams, operation: str) -> tuple[ConvParams, str, Iterator]:
        if self.in_gradient:
            params, operation = as_forward(params, operation), "forward"
        return params, operation, iter(self.variant.rewire(params))

    def results(self, case: Case, like: Array) -> Iterator[Array]:
        """What each reading of the variant gives, if that is as large as `like`."""
        if self.variant.recompute:
            result = self.variant.recompute(case)
            yield from [result] if result is not None and result.shape == like.shape else []
            return
        budget.spend(STEPS_PER_READING)
        params, operation, rewirings = self.readings(case.params, case.operation)
        inner = case
        if self.in_gradient:
            operands = forward_operands(case.params, case.operation, *case.operands)
            inner = replace(case, params=params, operation=operation, operands=operands)
        for rewiring in rewirings:
            shape = rewiring.result_shape(params, operation)
            # A weight gradient may come back in the wrong layout's shape.
            is_relaid = operation == "weight_gradient" and rewiring.weights is not None
            if self.in_gradient and case.operation == "weight_gradient":
                if shape == params.output_shape and like.shape == case.params.weights_shape:
                    yield forward_result(case.params, case.operation, rewiring.compute(inner))
            elif shape == like.shape or (is_relaid and sorted(shape or ()) == sorted(like.shape)):
                result = rewiring.compute(inner)
                yield from [result.reshape(like.shape)] if result.size == like.size else []
            elif shape and not case.has_usual_shape:  # only the user's reference can tell
                yield from [each for each in [rewiring.compute(inner)] if each.shape == like.shape]

    def gives(self, case: Case, result: Array) -> bool:
        # A wrong sum rounds at other places. But one step of an integer is too much to allow.
        is_exact = case.fusion.quantization and np.shape(case.tolerance) in ((), result.shape)
        tolerance = case.tolerance if is_exact else peak(case.tolerance)
        with suppress(NotImplementedError, NoAnswer):
            wrongs = self.results(case, result)
            return any(_is_same(result, wrong, tolerance) for wrong in wrongs)
        return False

    def first_reading(self, params: ConvParams, operation: str) -> tuple[Rewiring | None, bool]:
        """The plainest reading, and whether it has the wrong shape or cannot be run at all."""
        params, operation, rewirings = self.readings(params, operation)
        first = next(rewirings, None)
        right = shapes(params, operation)[2]
        return first, first is not None and first.result_shape(params, operation) != right

    def breaks(self, params: ConvParams, operation: str) -> bool:
        return self.first_reading(params, operation)[1]

    def explains(self, trial: Trial) -> bool:
        if trial.got is None:
            return self.breaks(trial.params, trial.case.operation)
        return self.gives(trial.case, trial.got)

    def touches(self, bench: Bench, trial: Trial) -> bool:
        if self.variant.recompute:
            return not self.gives(trial.case, trial.expected)
        return self.affects(bench, trial.params)

    def affects(self, bench: Bench, params: ConvParams) -> bool:
        """Whether a kernel with this mistake would have to fail here."""
        if self.variant.recompute:  # whether it shows depends on the data, which was not kept
            return False
        if self.first_reading(params, bench.make.operation)[0] is None:
            return False
        case = bench.make(params)
        return not self.gives(case, case.expected)


def _is_same(one: Array, other: Array, tolerance: Array | float) -> bool:
    is_different = differs(one, other, tolerance)
    return bool(np.isnan(one[is_different]).all() and np.isnan(other[is_different]).all())


def _is_telling(trial: Trial) -> bool:
    """Whether a result holds more than zeros and saturated values."""
    ends = RANGES.get(trial.case.types[3], ())
    return trial.got is not None and not np.isin(trial.got, (0, *ends)).all()


def reproduce(bench: Bench, failures: Sequence[Trial]) -> list[Explanation]:
    """The mistakes that account for every one of these failures."""
    with_results = [trial for trial in failures if trial.got is not None]
    if not any(map(_is_telling, with_results)) and len(failures) < MANY:
        return []  # too many mistakes can give such results
    if not with_results:
        return _from_exceptions(bench, failures)
    # A wrong kernel often raises on top of its mistake, so its results are what counts.
    suspects = _explaining(bench, with_results)
    if not suspects:
        return []
    fresh = _fresh_failures(bench, with_results)
    suspects = [suspect for suspect in suspects if all(map(suspect.explains, fresh))]
    if bench.is_live and not fresh:
        return []
    suspects = _least_contradicted(bench, suspects, bench.passes)
    # Among captured results, every further case is fresh data.
    is_fresh = bool(fresh) or len(with_results) >= FRESH
    return _explanations(suspects, "" if is_fresh else ", going by the captured data", is_fresh)


def suspects_nearby(bench: Bench, smallest: Trial, kin: Sequence[Trial]) -> list[Suspect]:
    """The mistakes that account for all `kin`: failures with no feature that the smallest lacks."""
    results = [trial for trial in kin if trial.got is not None]
    if sum(map(_is_telling, results)) < MANY:
        return []
    suspects = _explaining(bench, results)
    lacked = [name for name in NEUTRAL if not uses(smallest.params, name)]
    passes = [params for params in bench.passes if not any(uses(params, n) for n in lacked)]
    return _least_contradicted(bench, suspects, passes)


def reproduce_in_part(
    bench: Bench, smallest: Trial, probed: Sequence[Trial], nearby: Sequence[Suspect] = ()
) -> list[Explanation]:
    """Those `nearby`, and mistakes that account for many of the other failures."""
    probed = list(filter(_is_telling, probed))
    # Layers with few features can fit several mistakes, which the others tell apart.
    reach = {each: sum(map(each.explains, probed)) for each in nearby}
    nearby = [each for each in nearby if reach[each] == max(reach.values())]
    caveat = "; that accounts for the smallest case and those like it, but not for all"
    found = _explanations(nearby, caveat, reproduced=True)
    probed = [trial for trial in probed if not any(each.explains(trial) for each in nearby)]
    hits: dict[Suspect, list[Trial]] = {}
    for suspect in _suspects(bench) if len(probed) >= MANY else ():
        if not suspect.variant.is_blunt and any(map(suspect.explains, probed[:LIGHTEST])):
            hits[suspect] = [trial for trial in probed if suspect.explains(trial)]
    for suspect in sorted(hits, key=lambda suspect: -len(hits[suspect])):
        explained = [trial for trial in hits[suspect] if trial in probed]
        if len(explained) < SEVERAL or suspect.variant.name in [each.name for each in found]:
            continue
        touched = sum(suspect.touches(bench, trial) for trial in probed)
        is_main = not found and len(explained) >= MOST * len(probed)
        # Any fault that leaves zeros at the end agrees with this mistake now and then.
        is_telling = suspect.variant.name != "output-padding-as-zeros"
        is_telling &= bool(found) or suspect.explains(smallest)
        is_telling &= len(explained) >= FAIR_SHARE * touched
        if not is_main and not (is_telling and _is_seldom_wrong(bench, suspect, bench.passes)):
            continue
        if all(map(suspect.explains, _fresh_failures(bench, explained))):
            caveat = f"; that accounts for {len(explained)} of the failing cases, but not for all"
            found += _explanations([suspect], caveat, reproduced=True)
            probed = [trial for trial in probed if trial not in explained]
    return found


def _from_exceptions(bench: Bench, failures: Sequence[Trial]) -> list[Explanation]:
    """Wrong settings give arrays that do not fit each other or dy, so a kernel may only raise."""
    if len(failures) < MANY:
        return []
    suspects = [
        suspect
        for suspect in _suspects(bench)
        if bench.make.operation != "forward" or suspect.variant.name.startswith("setting-")
        if all(map(suspect.explains, failures))
        and not any(suspect.breaks(params, bench.make.operation) for params in bench.passes)
    ]
    caveat = "; the kernel raises just where that would change a shape"
    return _explanations(suspects if bench.passes else [], caveat, reproduced=False)


def _suspects(bench: Bench) -> list[Suspect]:
    # Input gradients are commonly written as a forward convolution, which can have its own faults.
    # In a weight gradient's, dy stands for the weights, and only a flip keeps its meaning.
    flips = [variant for variant in VARIANTS if variant.name == "kernel-flip"]
    rewirings = [variant for variant in VARIANTS if not variant.recompute]
    inner = {"input_gradient": rewirings, "weight_gradient": flips}.get(bench.make.operation, [])
    inner = inner if bench.make.fusion == Fusion() else []
    return [*map(Suspect, VARIANTS), *(Suspect(each, True) for each in inner)]


def _explaining(bench: Bench, failures: Sequence[Trial]) -> list[Suspect]:
    found: list[Suspect] = []
    for suspect in _suspects(bench):
        namesakes = sum(each.variant.name == suspect.variant.name for each in found)
        if namesakes < MOST_NAMESAKES and all(map(suspect.explains, failures)):
            found.append(suspect)
    return found


def _fresh_failures(bench: Bench, failures: Sequence[Trial]) -> list[Trial]:
    chosen = [*failures[:2], failures[len(failures) // 2]]
    for draw in range(1, FRESH + 1):  # some mistakes need luck, such as a tie, to show
        trials = [bench.try_out(old.params, old.case.style, draw) for old in chosen]
        if failed := [trial for trial in trials if trial and trial.failed]:
            return failed
    return []


def _is_seldom_wrong(
    bench: Bench, suspect: Suspect, passes: Sequence[ConvParams], allowed: int = 1
) -> bool:
    """Right answers can come by luck of the data, so even at best one contradiction is let go."""
    passes = [params for params in passes[:MOST_PASSES] if work(params) < HEAVY]
    contradictions = (params for params in passes if suspect.affects(bench, params))
    return next(islice(contradictions, allowed, None), None) is None


def _least_contradicted(
    bench: Bench, suspects: Sequence[Suspect], passes: Sequence[ConvParams]
) -> list[Suspect]:
    """Of several names, those that the kernel's right answers speak against least."""
    for allowed in CONTRADICTIONS if len({each.variant.name for each in suspects}) > 1 else ():
        kept: dict[str, Suspect] = {}
        for each in suspects:
            if each.variant.name not in kept and _is_seldom_wrong(bench, each, passes, allowed):
                kept[each.variant.name] = each
        if kept:
            return list(kept.values())
    return list(suspects)


def _explanations(suspects: Sequence[Suspect], caveat: str, reproduced: bool) -> list[Explanation]:
    found: dict[str, Explanation] = {}
    sharp = [each for each in suspects if not each.variant.is_blunt]
    for (name, description, *_), in_gradient in sharp or suspects:
        place = "in the convolution that gives the gradient, " * in_gradient
        found.setdefault(name, Explanation(name, place + description + caveat, reproduced))
    return list(found.values())
