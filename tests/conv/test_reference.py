import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal

import convlab as cl
from convlab.conv import plain
from tests.cases import rows
from tests.strategies import convolutions, operations


def test_all_reference_vectors_match_exactly():
    for row in rows("reference-vectors.jsonl"):
        params = cl.ConvParams.from_dict(row["params"])
        assert list(params.output_shape) == row["output_shape"]
        x = np.reshape(row["input"], params.input_shape)
        w = np.reshape(row["weights"], params.weights_shape)
        dy = np.reshape(row["output_gradient"], params.output_shape)
        results = {
            "output": cl.reference.forward(params, x, w, row["bias"]),
            "input_gradient": cl.reference.input_gradient(params, dy, w),
            "weight_gradient": cl.reference.weight_gradient(params, x, dy),
            "bias_gradient": cl.reference.bias_gradient(params, dy),
        }
        for name, result in results.items():
            assert result.ravel().tolist() == row[name], (name, params)


@given(convolutions(), operations)
def test_the_fast_reference_equals_the_plain_one(params, operation):
    operands = cl.random_operands(params, operation, integers=4)
    result = getattr(cl.reference, operation)(params, *operands)
    assert_array_equal(result, getattr(plain, operation)(params, *operands), strict=True)


@given(convolutions())
def test_the_gradients_are_adjoints_of_the_forward_pass(params):
    x, w = cl.random_operands(params, integers=4)
    dy, _ = cl.random_operands(params, "input_gradient", seed=1, integers=4)
    loss = np.sum(cl.reference.forward(params, x, w) * dy)
    assert np.sum(cl.reference.input_gradient(params, dy, w) * x) == loss
    assert np.sum(cl.reference.weight_gradient(params, x, dy) * w) == loss


@given(convolutions(), operations)
def test_every_operation_is_a_forward_convolution(params, operation):
    operands = cl.random_operands(params, operation, integers=4)
    arranged = cl.forward_operands(params, operation, *operands)
    output = plain.forward(cl.as_forward(params, operation), *arranged)
    expected = getattr(plain, operation)(params, *operands)
    assert_array_equal(cl.forward_result(params, operation, output), expected, strict=True)


def test_output_truncation_shifts_the_weight_gradient():
    params = cl.ConvParams((2, 2), 1, output_truncation=[(1, 0), (1, 0)], stride=3)
    assert cl.reference.weight_gradient(params, [[[[1, 2], [3, 4]]]], [[[[1]]]]).item() == 4


def test_update_steps_against_both_gradients_and_changes_no_argument():
    w, bias = np.array([[[[1.0, 1.0]]]]), np.array([5.0])
    new_w, new_bias = cl.reference.update(
        cl.ConvParams(3, 2), [[[1, 2, 3]]], [[[1, 10]]], w, bias, learning_rate=0.5
    )
    assert (new_w.ravel().tolist(), new_bias.tolist()) == ([-9.5, -15], [-0.5])
    assert (w.ravel().tolist(), bias.tolist()) == ([1, 1], [5])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((1, 3)), r"input has shape \(1, 3\).*\(1, 1, 3\)"),
        (np.zeros((1, 1, 3), complex), "real numbers"),
        ([[["a", "b", "c"]]], "real numbers"),
        ([[1], [1, 2]], "not a rectangular array"),
    ],
)
def test_unusable_arrays_are_refused(x, message):
    with pytest.raises(cl.ConvLabError, match=message):
        cl.reference.forward(cl.ConvParams(3, 2), x, np.zeros((1, 1, 1, 2)))


def test_work_over_the_memory_limit_is_refused_and_the_limit_can_be_moved():
    huge = cl.ConvParams((1, 1), 1, input_padding=10**6)
    with pytest.raises(cl.ConvLabError, match="memory limit of 4.0 GiB"):
        cl.reference.forward(huge, np.ones((1, 1, 1, 1)), np.ones((1, 1, 1, 1, 1)))
    small = cl.ConvParams(100, 1)
    operands = cl.random_operands(small)
    previous = cl.set_memory_limit(100)
    try:
        with pytest.raises(cl.ConvLabError, match="memory limit of 100 bytes"):
            cl.reference.forward(small, *operands)
    finally:
        cl.set_memory_limit(previous)
