"""Padding modes, activations and quantisation, against sums done by hand and other libraries."""

from fractions import Fraction

import numpy as np
import pytest

import convlab as cl
from convlab.conv.activations import activation_of
from convlab.conv.operations import OPERATIONS
from convlab.conv.padding_modes import can_fill, convolve
from convlab.conv.quantization import ROUNDINGS, Scales


@pytest.mark.parametrize(
    ("mode", "y", "most"),
    [
        ("zeros", [210, 321, 32], 9),
        ("reflect", [212, 321, 232], 2),
        ("replicate", [211, 321, 332], 9),
        ("circular", [213, 321, 132], 3),
    ],
)
def test_padding_modes_by_hand(mode, y, most):
    x, w = np.array([[[1, 2, 3]]]), np.array([[[[1, 10, 100]]]])
    assert convolve(cl.convolution(3, 3, padding=1), "forward", x, w, mode).tolist() == [[y]]
    assert max(n for n in range(10) if can_fill(cl.convolution(3, 3, padding=n), mode)) == most


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_padding_modes_and_their_gradients_are_pytorchs(mode):
    torch = pytest.importorskip("torch")
    params = cl.convolution((5, 6), (2, 3), in_channels=2, stride=(2, 1), padding=[(1, 3), (2, 0)])
    x, w = cl.random_operands(params, integers=9)
    dy = cl.random_operands(params, "input_gradient", integers=9)[0]
    theirs = [torch.tensor(values, requires_grad=True) for values in (x, w)]
    padded = torch.nn.functional.pad(theirs[0], (2, 0, 1, 3), mode)
    y = torch.nn.functional.conv2d(padded, theirs[1][0], stride=(2, 1))
    wanted = y.detach(), *torch.autograd.grad(y, theirs, torch.tensor(dy))
    for operation, operands, right in zip(OPERATIONS, [(x, w), (dy, w), (x, dy)], wanted):
        assert np.array_equal(convolve(params, operation, *operands, mode), right)


@pytest.mark.parametrize(
    ("rounding", "quarters"),
    [
        ("half_even", [-2, -1, 0, 0, 1, 2, 2]),
        ("half_away", [-2, -1, -1, 1, 1, 2, 3]),
        ("tflite_single", [-1, -1, 0, 1, 1, 2, 3]),
        ("tflite_double", [-2, -1, -1, 1, 2, 2, 3]),
    ],
)
def test_roundings_by_hand(rounding, quarters):
    sums = np.array([-6.0, -5, -2, 2, 5, 6, 10])
    assert ROUNDINGS[rounding](sums, np.array(0.25)).tolist() == quarters


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("multiplier", [2.0**-40, 1e-7, 0.0031, 0.9999999999, 2.7])
def test_every_rounding_stays_near_the_exact_product(rounding, multiplier):
    sums = np.random.default_rng(0).integers(-(2**28), 2**28, 50)
    got = ROUNDINGS[rounding](sums.astype(float), np.array(multiplier))
    exact = [Fraction(multiplier) * int(each) for each in sums]
    assert max(abs(int(one) - other) for one, other in zip(got, exact)) < 1


def test_an_activation_is_about_real_numbers_and_the_result_saturates():
    q = Scales(x_scale=0.5, w_scale=0.25, y_scale=0.25, y_zero_point=7)
    sums = np.array([[[-90.0, 20, 100, 900]]])
    results = {
        None: [0, 17, 57, 255],
        "relu": [7, 17, 57, 255],
        "relu6": [7, 17, 31, 31],
        (-1, None): [3, 17, 57, 255],
        np.abs: [52, 17, 57, 255],
    }
    for activation, y in results.items():
        assert cl.Quantization().requantize(sums, q, activation_of(activation)).tolist() == [[y]]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cl.Quantization(input="int4"), "unknown input type"),
        (lambda: cl.Quantization(rounding="half-even"), "did you mean 'half_even'"),
        (lambda: activation_of("gelu"), "unknown activation"),
        (lambda: activation_of((6, 0)), "low below high"),
    ],
)
def test_refusals_say_why(call, words):
    with pytest.raises(cl.ConvLabError, match=words):
        call()
