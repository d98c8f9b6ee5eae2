"""Kernels that are right until an operand is tiny, or all zeros."""

import numpy as np
import pytest

import convlab as cl

forward = cl.reference.forward
PLAIN = cl.Supports(rank=1, only="batch")


def skipping_inputs(params, x, w, *bias):
    return forward(params, np.where(np.isclose(x, 0), 0, x), w, *bias)


def skipping_weights(params, x, w, *bias):
    return forward(params, x, np.where(np.abs(w) < 1e-3, 0, w), *bias)


def normalising_weights(params, x, w, *bias):
    largest = np.abs(w[np.isfinite(w)]).max(initial=0) if np.isfinite(w).any() else 1
    with np.errstate(all="ignore"):
        scale = 2 ** np.ceil(np.log2(largest))
        return forward(params, x, w / scale * scale, *bias)


def leaving_early(params, x, w, bias):
    return forward(params, x, w, bias) if x.any() or not x.size else np.zeros(params.output_shape)


@pytest.mark.parametrize(
    ("kernel", "bias", "words"),
    [
        (skipping_inputs, False, "tiny"),
        (skipping_weights, True, "tiny"),
        (normalising_weights, False, "second operand is all zeros"),
        (leaving_early, True, "first operand is all zeros"),
    ],
)
def test_they_fail_with_the_kind_of_data_and_no_guessed_name(kernel, bias, words):
    verdict = cl.verify(kernel, supports=PLAIN, bias=bias)
    assert not verdict.ok and words in verdict.summary and not verdict.diagnoses
    with pytest.raises(AssertionError):
        names = {"kernel": kernel}
        exec(verdict.pytest_case, names)
        next(test for name, test in names.items() if name.startswith("test"))()


def test_a_verdict_says_if_tiny_values_were_not_tried():
    assert "tiny" not in cl.verify(forward, supports=PLAIN).caveat
    in_half = cl.verify(forward, supports=PLAIN, precision="half")
    assert in_half.ok and "tiny values" in in_half.caveat
