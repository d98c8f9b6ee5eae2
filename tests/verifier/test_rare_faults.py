"""Faults that need rare data, a rare size or an earlier call, and answers that show nothing."""

from itertools import count

import numpy as np
import pytest

import convlab as cl
from convlab.verifier.cases.data import CaseMaker
from convlab.verifier.kernels.trials import Bench

FEATURES = ["input_padding", "uneven_padding", "kernel_dilation"]
PLAIN = cl.Supports(rank=2, only=FEATURES)
GENERAL = cl.Supports(rank=2, only=[*FEATURES, "batch", "groups", "stride"])
LAYER = cl.convolution((7, 6), 3, in_channels=5, out_channels=4, padding="same")
ONE_LAYER = {"layers": LAYER, "probes": False}
forward = cl.reference.forward


def same(values):
    return values


def integer(
    inputs=same, weights=same, sums=same, bias=same, multiplier=same, steps=same, is_raw=False
):
    """A right kernel, but for the stage that is replaced."""

    def kernel(params, x, w, b, q):
        w_zero_point = np.resize(q.w_zero_point, (*w.shape[:2], 1, 1, 1))
        x, w = inputs(x).astype(int) - q.x_zero_point, weights(w.astype(int)) - w_zero_point
        total = sums(forward(params, x, w).astype(int)) + bias(b)[:, None, None]
        if is_raw:
            return total
        scale = multiplier(q.x_scale * np.reshape(q.w_scale, (-1, 1, 1)) / q.y_scale)
        scaled = np.rint(total * scale).astype(int)
        return np.clip(steps(scaled) + q.y_zero_point, 0, 255)

    return kernel


def verified(output="uint8", **stages):
    kernel, scheme = integer(**stages, is_raw=output == "int32"), cl.Quantization(output=output)
    return cl.verify(kernel, quantization=scheme, bias=True, supports=PLAIN)


@pytest.mark.parametrize(
    "fault",
    [
        {"bias": lambda b: np.clip(b, -(2**23), 2**23)},
        {"bias": lambda b: b.astype(np.float32).astype(int), "output": "int32"},
        {"multiplier": lambda m: np.minimum(m, 4)},
        {"steps": lambda steps: steps.astype(np.int16).astype(int)},
    ],
    ids=["24-bit bias", "float bias", "small multiplier", "wraps before the clamp"],
)
def test_biases_and_multipliers_reach_far(fault):
    assert verified(**fault).failed


def test_a_small_error_beside_a_large_bias_is_no_stale_output():
    kernel = integer(bias=lambda b: b.astype(np.float32).astype(int), is_raw=True)
    scheme = cl.Quantization(output="int32")
    verdict = cl.verify(kernel, quantization=scheme, bias=True, supports=GENERAL)
    assert verdict.diagnoses == ["bias-index"]


@pytest.mark.parametrize(
    "sums", [lambda s: np.clip(s, -(2**15), 2**15 - 1), lambda s: (s + 2**23) % 2**24 - 2**23]
)
def test_an_overflow_before_the_bias_is_named(sums):
    assert verified("int32", sums=sums).diagnoses == ["narrow-accumulator"]


@pytest.mark.parametrize(
    "fault",
    [{"inputs": lambda x: x.astype(np.int8)}, {"weights": lambda w: np.maximum(w, -127)}],
    ids=["signed input", "no lowest weight"],
)
def test_misread_values_get_no_name_by_chance(fault):
    scheme = cl.Quantization(per_channel=True)
    verdict = cl.verify(integer(**fault), quantization=scheme, bias=True, supports=GENERAL)
    assert verdict.failed and not verdict.diagnoses


@pytest.mark.parametrize(
    "key",
    [
        lambda p: (p.input_shape, p.weights_shape, p.input_padding),
        lambda p: (p.input_shape, p.weights_shape, p.output_shape, p.kernel_dilation),
    ],
    ids=["without dilation", "without padding"],
)
def test_a_plan_kept_under_too_short_a_key_is_named(key):
    plans = {}

    def kernel(params, x, w):
        return forward(plans.setdefault(key(params), params), x, w)

    assert cl.verify(kernel, supports=PLAIN).diagnoses == ["stale-output"]


def test_a_bias_kept_from_an_earlier_call_is_named():
    biases = {}

    def kernel(params, x, w, bias):
        return forward(params, x, w) + biases.setdefault(params, bias)[:, None, None]

    assert cl.verify(kernel, supports=PLAIN, bias=True).diagnoses == ["stale-output"]


@pytest.mark.parametrize("wrong_call", range(4))
def test_no_call_goes_unjudged(wrong_call):
    calls = count()

    def kernel(params, x, w):
        return forward(params, x, w) + (next(calls) == wrong_call)

    assert cl.verify(kernel, **ONE_LAYER).failed


def test_an_experiment_is_not_spoilt_by_the_call_before_it():
    def kernel(params, x, w, bias):
        return forward(params, x, w) + 2 * bias[:, None, None]

    bench = Bench(kernel, CaseMaker(bias=True), PLAIN)
    assert not bench.ask(bench.make(LAYER, "again").scaled(2, 0)).failed


def rows_in_16_bits(params, x, w):
    return forward(params, x[:, :, np.arange(x.shape[2]).astype(np.uint16)], w)


def taps_in_8_bits(params, x, w):
    taps = np.arange(np.prod(params.kernel)).astype(np.uint8).reshape(params.kernel)
    return forward(params, x, w.reshape(*w.shape[:3], -1)[..., taps])


@pytest.mark.parametrize("kernel", [rows_in_16_bits, taps_in_8_bits])
def test_a_narrow_index_is_caught(kernel):
    assert cl.verify(kernel, supports=PLAIN).failed


def captured(kernel, **scales):
    random = np.random.default_rng(0)
    x, w = random.integers(0, 256, LAYER.input_shape), random.integers(-128, 128, (1, 4, 5, 3, 3))
    q = {"x_scale": 1, "x_zero_point": 120, "w_scale": 1, "w_zero_point": 0, "y_zero_point": 100}
    q, bias = q | scales, np.arange(4)
    y = kernel(LAYER, x, w, bias, type("Scales", (), q))
    return cl.diagnose(LAYER, x, w, y, bias=bias, quantization=cl.Quantization(), q=q)


def test_scattered_errors_in_a_capture_are_no_seam():
    kernel = integer(weights=lambda w: w.clip(-64, 63))
    for scale in (300, 500, 700, 1500, 3000, 20000, 50000):
        verdict = captured(kernel, y_scale=scale, w_zero_point=60)
        assert verdict.failed and "halo-seam" not in verdict.diagnoses


def test_an_answer_that_owes_nothing_to_the_input_is_no_pass():
    def constant(params, x, w):
        return np.full(params.output_shape, 2.0**30)

    assert captured(integer(), y_scale=1024).ok
    for verdict in (
        captured(integer(), y_scale=2**30),
        cl.verify(constant, reference=constant, **ONE_LAYER),
        cl.verify(constant, activation=(2**30, None), **ONE_LAYER),
    ):
        assert not verdict.ok and not verdict.failed


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("factor", [np.inf, np.nan])
def test_a_reference_that_is_not_finite_neither_passes_nor_blames_the_kernel(factor):
    verdict = cl.verify(forward, reference=lambda *each: forward(*each) * factor, **ONE_LAYER)
    assert not verdict.ok and not verdict.failed


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_activation_that_overflows_on_some_data_is_judged_on_the_rest():
    assert cl.verify(lambda *each: np.exp(forward(*each)), activation=np.exp, **ONE_LAYER).ok
    assert cl.verify(lambda *each: np.exp2(forward(*each)), activation=np.exp, **ONE_LAYER).failed


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_activation_that_gives_nan_does_not_make_a_kernel_look_unsteady():
    verdict = cl.verify(forward, activation=np.sqrt, **ONE_LAYER)
    assert verdict.failed and "stale-output" not in verdict.diagnoses


def test_a_reference_may_give_one_number():
    def highest(*arguments):
        return forward(*arguments).max()

    assert cl.verify(lambda *each: forward(*each).min(), reference=highest, **ONE_LAYER).failed
