"""What a verdict says of everyday mistakes is true, and leads to the wrong line."""

import numpy as np
import pytest

import convlab as cl
from convlab.views.render.canvas import scene
from convlab.views.showing import picture_of

forward = cl.reference.forward
PADDED = cl.Supports(rank=1, only=["batch", "stride", "input_padding", "uneven_padding"])
FORWARD = """
def kernel(params, x, w):
    y = np.zeros(params.output_shape)
    for o in range(y.shape[2]):
        total = 0
        for k in range(w.shape[3]):
            i = o * params.stride[0] + k - params.input_padding[0][0]
            if 0 <= i < x.shape[2]:
                total += x[:, :, i] @ w[0, :, :, k].T
        y[:, :, o] = total
    return y
"""
INPUT_GRADIENT = """
def kernel(params, dy, w):
    (length,), (stride,), ((left, right),) = params.field, params.stride, params.input_padding
    dx = np.zeros((len(dy), w.shape[2], left + length + right))
    for k, o in np.ndindex(w.shape[3], dy.shape[2]):
        dx[:, :, o * stride + k] += dy[:, :, o] @ w[0, :, :, k]
    return dx[:, :, left : left + length]
"""


def edited(source, *edits):
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    exec(source, names := {"np": np})
    return names["kernel"]


def verified(kernel, operation="forward", **options):
    return cl.verify(kernel, operation, supports=PADDED, progress=False, **options)


OUTPUTS_OUTSIDE = (
    "k, o in np.ndindex(w.shape[3], dy.shape[2])",
    "o, k in np.ndindex(dy.shape[2], w.shape[3])",
)


@pytest.mark.parametrize(
    ("operation", "source", "edits"),
    [
        ("forward", FORWARD, []),
        ("input_gradient", INPUT_GRADIENT, []),
        ("input_gradient", INPUT_GRADIENT, [OUTPUTS_OUTSIDE]),
    ],
)
def test_a_store_for_a_sum_is_named_without_a_caveat_on_padded_layers(operation, source, edits):
    verdict = verified(edited(source, ("+=", "="), *edits), operation)
    assert verdict.diagnoses == ["sum-overwritten"] and "not all" not in str(verdict)


def test_a_weight_gradient_that_stores_only_its_last_tap_has_no_overwritten_sum():
    def kernel(params, x, dy):
        dw = cl.reference.weight_gradient(params, x, dy)
        dw[..., :-1] = 0
        return dw

    verdict = verified(kernel, "weight_gradient")
    assert verdict.summary == "Taps 0, 1 get no products." and not verdict.diagnoses


def test_a_total_that_is_never_reset_is_told_whose_products_it_holds():
    kernel = edited(FORWARD, ("        total = 0\n", ""), ("    for o", "    total = 0\n    for o"))
    sentence = cl.products(kernel, cl.ConvParams(3, 2)).sentence
    assert "y[0, 0, 1] += x[0, 0, 0] * w[0, 0, 0, 0], which belongs in y[0, 0, 0];" in sentence


def test_a_wrong_weight_is_set_beside_the_product_that_is_missing():
    kernel = edited(FORWARD, ("k].T", "k]"))
    sentence = cl.products(kernel, cl.ConvParams(1, 1, in_channels=2, out_channels=2)).sentence
    assert "w[0, 1, 0, 0], where y[0, 0, 0] += x[0, 1, 0] * w[0, 0, 1, 0] is due" in sentence


def test_an_added_constant_has_no_products_but_is_written_out():
    verdict = verified(edited(FORWARD, ("total = 0", "total = 1")))
    assert verdict.products is None and not verdict.diagnoses
    assert verdict.summary.startswith("It does y[0, 0, 0] += 1, which is not due")
    (taps,) = (mark for mark in scene(picture_of(verdict))["marks"] if mark.get("name") == "w")
    assert "'+1', '0', '1', '2'" in str(taps)  # and not a second tap 1


def test_huge_junk_past_the_end_of_an_array_is_measured():
    def kernel(params, x, w):
        padded = np.pad(x, [(0, 0), (0, 0), *params.input_padding], constant_values=2.0**70)
        return forward(params.replace(field=padded.shape[2:], input_padding=0), padded, w)

    assert verified(kernel).diagnoses == ["padding-value"]


def test_patches_and_weights_that_are_flattened_in_different_orders_are_named():
    def kernel(params, x, w):
        return forward(params, x, w.reshape(*w.shape[:2], *w.shape[:1:-1]).swapaxes(2, 3))

    (found,) = verified(kernel).explanations
    assert found.evidence == "the weights are taken as (groups, out, *kernel, in)"


def test_an_input_gradient_that_is_sized_from_dy_is_shown_its_rule():
    sized = "    length = (dy.shape[2] - 1) * stride + w.shape[3] - left - right\n    dx ="
    verdict = verified(edited(INPUT_GRADIENT, ("    dx =", sized)), "input_gradient")
    assert verdict.diagnoses == ["output-size-rule"]
    assert "(output0 - 1) * stride0" in verdict.summary and "where field0 is due" in verdict.summary


def test_an_inverse_transform_of_the_wrong_length_is_no_remainder():
    def kernel(params, x, w):
        x = np.pad(x, [(0, 0), (0, 0), *params.input_padding])
        length, taps = x.shape[2], w.shape[3]
        spectra = (np.fft.rfft(each, length + taps - 1) for each in (x, w[0, :, :, ::-1]))
        y = np.fft.irfft(np.einsum("bif,oif->bof", *spectra))  # which is always of even length
        return y[..., taps - 1 : length : params.stride[0]]

    verdict = verified(kernel, precision=cl.Precision(inexact=True))
    assert verdict.failed and not verdict.diagnoses


@pytest.mark.parametrize("activation", [None, "relu"])
def test_a_wrong_formula_for_the_multiplier_is_not_taken_for_missing_products(activation):
    def kernel(params, x, w, q):
        sums = forward(params, x.astype(int) - q.x_zero_point, w.astype(int) - q.w_zero_point)
        steps = np.rint(sums * q.x_scale * q.w_scale * q.y_scale)
        return np.clip(steps + q.y_zero_point, q.y_zero_point if activation else 0, 255)

    verdict = verified(kernel, quantization=cl.Quantization(), activation=activation)
    assert verdict.summary.startswith("The products are right")
    assert verdict.diagnoses == ["requantization"]


def test_a_gradient_that_is_never_cleared_is_not_said_to_miss_new_values():
    totals = {}

    def kernel(params, x, dy):
        totals[params] = totals.get(params, 0) + cl.reference.weight_gradient(params, x, dy)
        return totals[params]

    (found,) = verified(kernel, "weight_gradient").explanations
    assert found.name == "stale-output" and "misses" not in found.evidence


def test_same_padding_that_crops_as_onnxruntimes_does_is_named():
    params = cl.convolution(5, 1, stride=5, padding="same")
    assert (
        "same-not-clamped" in cl.diagnose(params, [[[1, 2, 3, 4, 5]]], [[[[1]]]], [[[2]]]).diagnoses
    )
