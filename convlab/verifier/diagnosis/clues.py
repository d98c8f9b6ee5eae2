"""Things that can be said about a failure whose mistake has no name."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from convlab._support.wording import some
from convlab.conv.operations import TENSORS, Array
from convlab.conv.params import ConvParams
from convlab.verifier.cases.layers import COUNTS, Size, is_empty
from convlab.verifier.cases.memory import from_channels_last, to_channels_last
from convlab.verifier.cases.precision import peak
from convlab.verifier.cases.supports import FEATURES
from convlab.verifier.kernels.bench import Bench
from convlab.verifier.kernels.trials import Trial, judge

SMALL_ERROR = 0.02  # of the largest value: bfloat16 operands, the coarsest in use, stay under this
TELLING_SHARE = 0.1  # of the right answers must lack a trait, for it to set the failures apart


def clues(bench: Bench) -> list[str]:
    failures = [trial for trial in bench.failures if not is_empty(trial.params)]
    if not failures:
        return []
    found = [_misfit(bench, failures), _how_wrong(failures), _when_wrong(bench, failures)]
    return [f"Clue: {clue}." for clue in found if clue]


def _misfit(bench: Bench, failures: Sequence[Trial]) -> str:
    """Signs that the kernel may be right, but expects another call or gives another layout."""
    operation = bench.make.operation
    if not bench.passes and all(t.message.startswith("raised TypeError") for t in failures):
        case = failures[0].case
        operands = ", ".join([*case.named_operands, *(f"{key}=" for key in case.arguments()[1])])
        return (
            f"no call succeeded; a kernel is called as kernel(params, {operands}), and other "
            "signatures need torch_kernel, jax_kernel or onnx_kernel"
        )
    results = [(trial, trial.got) for trial in failures if trial.got is not None]
    results = [(trial, got) for trial, got in results if trial.kind != "operand"]
    if not results or any(got.size != trial.expected.size for trial, got in results):
        return ""
    if all(_is_right(trial, got.reshape(trial.expected.shape)) for trial, got in results):
        return "the values are right and in the right order, so the result needs only a reshape"
    if all(_is_channels_last(trial, got, TENSORS[operation][2]) for trial, got in results):
        return "the values are right, but with the channels last"
    return ""


def _is_right(trial: Trial, got: Array) -> bool:
    return not judge(trial.case, got).failed


def _is_channels_last(trial: Trial, got: Array, tensor: str) -> bool:
    if not trial.case.has_usual_shape:
        return False
    shape = to_channels_last(tensor, trial.expected).shape
    return _is_right(trial, from_channels_last(tensor, got.reshape(shape)))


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
    if all(
        _is_right(t, got) or np.array_equal(got, np.maximum(t.expected, 0)) for t, got in results
    ):
        return 'negative results are zeros; if it is meant to fuse a ReLU, say activation="relu"'
    if factor and all(_is_right(trial, got / factor) for trial, got in results):
        return f"the result is {factor:.7g} times the right one"
    if all(_is_right(trial, got - offset) for trial, got in results):
        return f"the result is the right one plus {offset:.7g}"
    if trial.case.fusion.quantization:
        is_close = all(peak(got - trial.expected) <= 1 for trial, got in results)
        return "no result is off by more than 1; check the declared rounding" * is_close
    if all(
        peak(got - trial.expected) < SMALL_ERROR * peak(trial.expected) for trial, got in results
    ):
        return (
            "every error is small, as from rounding; if the kernel is meant to round its operands "
            'or to use a transform, say so with precision="tf32" or Precision(inexact=True)'
        )
    return ""


def _when_wrong(bench: Bench, failures: Sequence[Trial]) -> str:
    if not bench.is_live:
        return ""
    styles = {trial.case.style for trial in failures}
    if "digits" not in styles and bench.has_seen_a_sum:
        return f"it is right on single digits, and wrong on data that is {some(sorted(styles))}"
    right, wrong = {p.rank for p in bench.passes}, {trial.params.rank for trial in failures}
    if right and right.isdisjoint(wrong):
        return (
            f"it fails only where the field does not have {' or '.join(map(str, sorted(right)))} "
            f"axes; if it is not meant for those, say so with Supports(rank={sorted(right)})"
        )
    traits = dict(FEATURES)
    for size in map(Size, COUNTS):
        if (least := min(size.of(trial.params) for trial in failures)) > 2:
            traits[f"{size.name} of {least} or more"] = partial(_is_at_least, size, least)
    passes = [params for params in bench.passes if not is_empty(params)]
    needs = [
        name
        for name, has in traits.items()
        if all(has(trial.params) for trial in failures)
        and sum(not has(params) for params in passes) > TELLING_SHARE * len(passes)
    ]
    return f"every failing case has {', '.join(needs)}" if needs else ""


def _is_at_least(size: Size, least: int, params: ConvParams) -> bool:
    return size.of(params) >= least
