"""Things that can be said about a failure whose mistake has no name."""

from collections.abc import Sequence

import numpy as np

from convlab.conv.operations import TENSORS, Array
from convlab.verifier.cases.layers import COUNTS, is_empty
from convlab.verifier.cases.layouts import from_channels_last, to_channels_last
from convlab.verifier.cases.precision import peak
from convlab.verifier.cases.supports import FEATURES
from convlab.verifier.kernels.trials import Bench, Trial, judge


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
        operands = ", ".join(failures[0].case.named_operands)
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
    if factor and all(_is_right(trial, got / factor) for trial, got in results):
        return f"the result is {factor:.7g} times the right one"
    if all(_is_right(trial, got - offset) for trial, got in results):
        return f"the result is the right one plus {offset:.7g}"
    if all(peak(got - trial.expected) < 0.02 * peak(trial.expected) for trial, got in results):
        return (
            "every error is small, as from rounding; if the kernel is meant to round its operands "
            'or to use a transform, say so with precision="tf32" or Precision(inexact=True)'
        )
    return ""


def _when_wrong(bench: Bench, failures: Sequence[Trial]) -> str:
    if not bench.is_live:
        return ""
    right, wrong = {p.rank for p in bench.passes}, {trial.params.rank for trial in failures}
    if right and right.isdisjoint(wrong):
        return (
            f"it fails only where the field does not have {' or '.join(map(str, sorted(right)))} "
            f"axes; if it is not meant for those, say so with Supports(rank={sorted(right)})"
        )
    needs = [name for name, has in FEATURES.items() if all(has(t.params) for t in failures)]
    for name in COUNTS:
        least = min(getattr(trial.params, name) for trial in failures)
        needs += [f"{name} of {least} or more"] * (least > 2)
    return f"every failing case has {', '.join(needs)}" if needs and bench.passes else ""
