from functools import partial

import numpy as np
import pytest

import convlab as cl
from convlab.conv.operations import OPERATIONS
from convlab.verifier.cases.data import STYLES, CaseMaker
from convlab.verifier.cases.promises import storage
from convlab.verifier.kernels.trials import judge
from tests.verifier import kernels, written_out

PRECISIONS = [
    cl.Precision("float"),
    cl.Precision("tf32"),
    cl.Precision("half"),
    cl.Precision("half", accumulator="float"),
    cl.Precision("half", accumulator="float", output="float"),
    cl.Precision("bfloat16"),
    cl.Precision("bfloat16", accumulator="float"),
]
ORDERS = {
    "forwards": lambda terms: np.add.accumulate(terms)[-1],
    "backwards": lambda terms: np.add.accumulate(terms[::-1])[-1],
    "negatives first": lambda terms: np.add.accumulate(np.sort(terms, axis=0))[-1],
    "pairwise": lambda terms: pairwise(terms),
}


def pairwise(terms):
    while len(terms) > 1:
        half = len(terms) // 2
        terms = np.concatenate([terms[:half] + terms[half : 2 * half], terms[2 * half :]])
    return terms[0]


@pytest.mark.parametrize("precision", PRECISIONS, ids=str)
def test_a_right_sum_passes_in_any_order_for_any_seed(precision):
    for seed in range(20):
        length = (1, 2, 9, 27, 100, 255, 257, 600, 2050, 4104)[seed % 10]
        params = cl.matmul(6, length, 1)
        for style in STYLES:
            case = CaseMaker("forward", precision, bias=True, seed=seed)(params, style)
            x, w, bias = (a.astype(storage(precision.dtype)) for a in case.operands)
            terms = np.vstack([(x[..., 0] * w[0, 0, :, 0]).T, np.tile(bias, 6)])
            for name, add in ORDERS.items():
                y = add(terms.astype(storage(precision.accumulator)))
                trial = judge(case, y.astype(storage(precision.output)).reshape(6, 1, 1))
                assert not trial.failed, (seed, style, name, trial)


@pytest.mark.parametrize(("seed", "operation"), list(enumerate(OPERATIONS)))
def test_a_right_float32_kernel_passes(seed, operation):
    verdict = cl.verify(partial(written_out.im2col, operation), operation, seed)
    assert verdict.ok and verdict.passed > 500 and verdict.largest["terms in a sum"] > 2048


@pytest.mark.parametrize("precision", [*PRECISIONS, cl.Precision("half", inexact=True)], ids=str)
def test_one_dropped_tap_is_caught_in_a_long_sum(precision):
    params = cl.convolution((7, 7), 3, in_channels=512, out_channels=2, padding=1)
    case = CaseMaker("forward", precision)(params)
    without = kernels.last_tap_dropped("forward", params, *case.operands)
    assert judge(case, without.astype(storage(precision.output))).failed
    assert not judge(case, case.expected.astype(storage(precision.output))).failed


def test_one_dropped_tap_is_outside_the_half_tolerance_on_real_data():
    params = cl.convolution((7, 7), 3, in_channels=4)
    x, w = (a.astype(np.float16) for a in cl.random_operands(params, integers=None))
    y = kernels.last_tap_dropped("forward", params, x, w)
    assert not cl.diagnose(params, x, w, y, precision="half").ok


def test_a_tolerance_that_would_pass_anything_is_refused():
    params = cl.matmul(2, 5000, 2)
    x, w = cl.random_operands(params, integers=None)
    with pytest.raises(cl.ConvLabError, match="could explain any output"):
        cl.diagnose(params, x, w, cl.reference.forward(params, x, w), precision="half")


def test_half_results_fail_unless_declared():
    def kernel(params, x, w):
        with np.errstate(over="ignore"):
            return cl.reference.forward(params, x, w).astype(np.float16)

    options = {"layers": cl.convolution(5, 3, in_channels=8), "probes": False}
    assert cl.verify(kernel, **options).diagnoses == ["narrow-accumulator"]
    assert cl.verify(kernel, precision="half", **options).ok


def test_a_float32_fft_has_to_be_declared_inexact():
    def kernel(params, x, w):
        spectra = np.fft.rfft(x), np.fft.rfft(w[0], x.shape[-1]).conj()
        y = np.fft.irfft(np.einsum("bif,oif->bof", *spectra), x.shape[-1])
        return y[..., : params.output_field[0]]

    supports = cl.Supports(rank=1, only="batch")
    assert cl.verify(kernel, supports=supports, precision=cl.Precision(inexact=True)).ok
    assert "inexact=True" in " ".join(cl.verify(kernel, supports=supports).notes)
