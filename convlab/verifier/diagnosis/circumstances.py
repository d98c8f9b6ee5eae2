"""Mistakes that have to do with the call, and not the layer: views, old buffers, earlier calls."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from convlab.conv.operations import Array
from convlab.verifier.cases.case import Case, detached
from convlab.verifier.cases.memory import in_buffer, read_as_dense
from convlab.verifier.cases.precision import peak
from convlab.verifier.diagnosis.experiments import is_cured, is_varied, sample
from convlab.verifier.diagnosis.names import Explanation
from convlab.verifier.kernels.bench import Bench
from convlab.verifier.kernels.trials import UNFILLED, Trial, differs, judge

REORDERED = 1e-6  # of the largest value: how far a wrong sum may move when threads reorder it
LEAST_REPEATS = 3  # failures: fewer could all fall on a repeated shape by chance


def awkward_memory(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """The same numbers come out right once they are dense, or once the buffer is cleared."""
    if bench.make.strided and is_cured(bench, failures, lambda case: replace(case, views=())):
        yield Explanation("strides-ignored", "it is right on dense copies of the same operands")
    elif bench.make.strided and not bench.is_live:
        found = [ignored_strides(each, each.case.arguments()[0]) for each in sample(failures)]
        yield from filter(None, found[:1] if all(found) else [])
    if not bench.make.out:
        return
    if all(trial.message.startswith(UNFILLED) for trial in failures):
        yield Explanation("stale-output", "out is left holding its old values")
    elif is_cured(bench, failures, Case.cleared):
        yield Explanation("stale-output", "it is right when out holds zeros beforehand")


def ignored_strides(trial: Trial, given: Sequence[Any]) -> Explanation | None:
    """Whether reading some of these views as if they were dense gives the kernel's result."""
    case, views = trial.case, [np.asarray(detached(each)) for each in given]
    if trial.kind != "values":
        return None
    # A file holds a view's whole buffer, so a program may miss the offset too.
    for read in [read_as_dense] + [_from_the_start] * bool(case.views):
        changes = [read(view).astype(float) - view.astype(float) for view in views]
        misread = [index for index, change in enumerate(changes) if change.any()]
        for chosen in (each for n in (3, 2, 1) for each in combinations(misread, n)):
            operands = (a + changes[i] * (i in chosen) for i, a in enumerate(case.operands))
            if not judge(replace(case, operands=tuple(operands)), trial.got).failed:
                names = " and ".join(list(case.named_operands)[index] for index in chosen)
                return Explanation("strides-ignored", f"it reads the view of {names} as if dense")
    return None


def _from_the_start(view: Array) -> Array:
    return in_buffer(view)[0][: view.size].reshape(view.shape)


def earlier_calls(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """The result depends on something other than the arguments."""
    results = [trial for trial in failures if trial.kind == "values"]
    for trial in sample(results)[::2] if bench.is_live else ():
        case = trial.case
        other = bench.make(case.params, case.style, case.seed - bench.make.seed + 1)
        again = [bench.ask(each) for each in (case, other, case)][::2]
        if any(each and each.got is not None and _is_unlike(each, trial) for each in again):
            yield Explanation("stale-output", "the same call gives other results after other calls")
            return
    # A kernel that keeps something is right the first time that it meets a shape.
    met = {(params.input_shape, params.weights_shape) for params in bench.passes}
    are_met = all((t.params.input_shape, t.params.weights_shape) in met for t in failures)
    plain = sum(trial.case.style == "digits" for trial in failures)  # harder data always repeats
    if bench.is_live and are_met and plain >= LEAST_REPEATS:
        yield Explanation("stale-output", "it is wrong only on shapes that it has met before")
        return
    for trial in results[-1:] if bench.is_live else ():
        case = trial.case
        if case.params.weights_shape not in {params.weights_shape for params in bench.passes}:
            return
        if not is_varied(trial) or not judge(case.scaled(0, 0), trial.got).failed:
            return
        for index, name in enumerate(list(case.named_operands)[:2]):
            blank = bench.ask(case.scaled(index, 0))
            if blank and blank.got is not None and not _is_unlike(blank, trial):
                yield Explanation("stale-output", f"it keeps using an earlier call's {name}")
                return


def _is_unlike(one: Trial, other: Trial) -> bool:
    """Further apart than two orders of summing could be."""
    assert one.got is not None and other.got is not None
    if one.got.shape != other.got.shape:
        return True
    first, second = np.nan_to_num(one.got), np.nan_to_num(other.got)
    reordered = 0 if other.case.fusion.quantization else REORDERED * peak(first)
    allowed = 2 * peak(np.nan_to_num(other.case.tolerance, posinf=0)) + reordered
    return bool(differs(first, second, allowed).any())
