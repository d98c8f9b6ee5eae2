"""Mistakes that have to do with the call, and not the layer; and clues to one that has no name."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from convlab._support import some
from convlab.conv import TENSORS
from convlab.verifier.cases import Case, is_empty, peak
from convlab.verifier.cases.case import detached
from convlab.verifier.cases.layers import FEATURES
from convlab.verifier.cases.memory import in_buffer, read_as_dense, to_channels_last
from convlab.verifier.diagnosis.evidence import Evidence, Explanation
from convlab.verifier.kernels import trials
from convlab.verifier.kernels.trials import UNREPEATABLE, Trial, alike, differs, judge

SMALL_ERROR = 0.02  # of the largest value: bfloat16 operands, the coarsest in use, stay under this
TELLING_SHARE = 0.1  # of the right answers must lack a trait, for it to set the failures apart
LEAST_REPEATS = 3  # failures: fewer could all fall on a repeated shape by chance


def awkward_arrays(evidence: Evidence) -> Iterator[Explanation]:
    """The same numbers come out right once they are finite, dense, or in a cleared buffer."""
    make, failures = evidence.make, evidence.failures
    if all(trial.case.has_special_values for trial in failures):
        yield Explanation("special-values", "it is wrong only if an operand holds NaN or infinity")
    elif make.strided and evidence.is_cured(lambda case: replace(case, views=(), before=None)):
        yield Explanation("strides-ignored", "it is right on dense copies of the same operands")
    elif make.strided and not evidence.bench.is_live:
        found = [ignored_strides(each, each.case.arguments()[0]) for each in evidence.sample]
        yield from filter(None, found[:1] if all(found) else [])
    if all(trial.message.startswith(trials.UNFILLED) for trial in failures):
        yield Explanation("stale-output", "out is left holding its old values")
    elif make.out and evidence.is_cured(Case.cleared):
        yield Explanation("stale-output", "it is right when out holds zeros beforehand")


def ignored_strides(trial: Trial, given: Sequence[Any]) -> Explanation | None:
    """Whether reading some of these views as if they were dense gives the kernel's result."""
    case, views = trial.case, [np.asarray(detached(each)) for each in given]
    reads = [read_as_dense] if trial.kind == "values" else []
    if reads and case.views:  # a file holds a view's whole buffer, so its offset can be missed too
        reads.append(lambda view: in_buffer(view)[0][: view.size].reshape(view.shape))
    for read, chosen in product(reads, product((0, 1), repeat=len(views))):
        changes = [(read(each).astype(float) - each) * on for each, on in zip(views, chosen)]
        if not judge(case.with_operands(*map(np.add, case.operands, changes)), trial.got).failed:
            names = " and ".join(name for name, on in zip(case.named_operands, chosen) if on)
            return Explanation("strides-ignored", f"it reads the view of {names} as if dense")
    return None


def earlier_calls(evidence: Evidence) -> Iterator[Explanation]:
    """The result depends on something other than the arguments."""
    bench, failures = evidence.bench, evidence.failures
    results = [trial for trial in evidence.sample if trial.kind == "values"]
    if not bench.is_live:
        return
    if all(trial.message.startswith(trials.OVERWRITTEN) for trial in failures):
        yield Explanation("stale-output", "it returns the same buffer from every call")
        return
    history = [bench.history(trial) for trial in results[:: len(results) // 2 + 1]]
    # A kernel that keeps something is right the first time that it meets a shape.
    met = {(params.input_shape, params.weights_shape) for params in bench.passes}
    are_met = all((t.params.input_shape, t.params.weights_shape) in met for t in failures)
    plain = sum(trial.case.style == "digits" for trial in failures)  # harder data always repeats
    is_suspect = any(history) and not are_met
    if UNREPEATABLE in history or (is_suspect and evidence.is_cured(lambda case: case)):
        yield Explanation("nondeterministic", UNREPEATABLE)
    elif all(trial.case.before for trial in failures):
        yield Explanation("stale-output", "it is wrong only when it gets the same arrays again")
    elif any(history) or (are_met and plain >= LEAST_REPEATS):
        yield Explanation("stale-output", "it keeps state: its result depends on earlier calls")
    elif are_met and results and len(np.unique((last := results[-1]).result)) > 2:
        for index, name in enumerate(last.case.named_operands):
            if alike(bench.ask(last.case.scaled(index, 0)), last) and name != "bias":
                yield Explanation("stale-output", f"it keeps using an earlier call's {name}")


def clues(evidence: Evidence) -> Iterator[str]:
    bench, failures, case = evidence.bench, evidence.failures, evidence.failures[0].case
    # With another signature, the call itself fails, or the parameters are taken for an array.
    misfits = ("raised TypeError", "'ConvParams' object")
    if not bench.passes and all(any(x in t.message for x in misfits) for t in failures):
        operands = ", ".join([*case.named_operands, *(f"{key}=" for key in case.arguments()[1])])
        yield (
            f"no call succeeded; a kernel is called as kernel(params, {operands}), and other "
            "signatures need torch_kernel, jax_kernel or onnx_kernel"
        )
    guesses = [_likenesses(trial) for trial in failures if trial.kind in ("values", "shape")]
    yield from [text for text in (guesses or [[]])[0] if all(text in each for each in guesses)][:1]
    passes = [params for params in bench.passes if not is_empty(params)] * bench.is_live
    right, styles = sorted({p.rank for p in passes}), {trial.case.style for trial in failures}
    lacking = {name: sum(not has(each) for each in passes) for name, has in FEATURES.items()}
    needs = [name for name, count in lacking.items() if count > TELLING_SHARE * len(passes)]
    needs = [name for name in needs if all(FEATURES[name](trial.params) for trial in failures)]
    if passes and "digits" not in styles:
        yield f"it is right on single digits, and wrong on data that is {some(sorted(styles))}"
    elif right and all(trial.params.rank not in right for trial in failures):
        yield f"if it is meant only for the ranks that pass, say so with Supports(rank={right})"
    elif needs:
        yield f"every failing case has {', '.join(needs)}"


def _likenesses(trial: Trial) -> list[str]:
    """Signs that the kernel may be right, under another promise or in another layout."""
    case, got, right = trial.case, trial.got, trial.expected
    if got is None or got.size != right.size or not case.has_usual_shape:
        return []
    last = to_channels_last(TENSORS[case.operation][2], right)
    exact = peak(case.tolerance)
    near = 1 if case.promise.quantization else SMALL_ERROR * peak(right)
    guesses = {
        "the values are right and in the right order, so it needs only a reshape": (right, exact),
        "the values are right, but with the channels last": (last, exact),
        'negative results are zeros; to fuse a ReLU, say activation="relu"': (right.clip(0), exact),
        "every error is small, as from rounding; check the declared rounding, or say "
        'precision="tf32" or Precision(inexact=True) if that is meant': (right, near),
    }
    flat = np.ravel(got)
    return [text for text, (y, most) in guesses.items() if not differs(flat, y.ravel(), most).any()]
