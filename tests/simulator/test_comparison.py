"""`compare` passes every right run, and nothing that it cannot see."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convlab as cl
from convlab.simulator.fast import engine
from tests.strategies import any_plans

pytestmark = pytest.mark.filterwarnings("ignore::convlab.ConvLabWarning", "error::RuntimeWarning")

CHIP = cl.Target.named("c600", tiles=8)
DATA = {
    "whole": lambda normal: np.rint(2 * normal),
    "ones": np.ones_like,
    "normal": lambda normal: normal,
    "positive": np.abs,
    "small": lambda normal: normal / 64,
}


def long_sums(dtype, partials="half"):
    """Each result is a sum of 12,544 products."""
    params = cl.convolution((56, 56), 3, in_channels=4, batch=4, padding="same", dtype=dtype)
    return cl.plan(params, CHIP, operation="weight_gradient", partials_type=partials)


def one_sum(terms, dtype="half", columns=1, split=1):
    """VMAC rounds after every term, so its sums stall soonest."""
    params, fixed = cl.matmul(1, terms, columns, dtype=dtype), {"swap_operands": False}
    return cl.plan(
        params, CHIP, method="VMAC", partials_type="half", in_channel_split=split, **fixed
    )


def operands(plan, data):
    return [DATA[data](x) for x in cl.random_operands(plan.params, plan.operation, integers=None)]


def with_output(comparison, output):
    return replace(comparison, run=replace(comparison.run, output=output))


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize(("dtype", "seed"), [("float", None), ("half", 3), ("quarter", None)])
def test_long_sums_pass_when_right_and_fail_with_a_dead_tile_or_chip(dtype, seed, data):
    plan = long_sums(dtype)
    values = operands(plan, data)
    right = cl.compare(cl.simulate(plan, *values, stochastic_seed=seed))
    assert right
    for dead in ([plan.tiles_used - 1], range(8)):
        faulty = cl.simulate(plan, *values, stochastic_seed=seed, dead_tiles=dead)
        assert replace(right, run=faulty).wrong.any()
    assert not with_output(right, np.roll(right.run.output, 1, axis=-1))
    assert not with_output(right, np.roll(right.expected, 1, axis=-1))


@pytest.mark.parametrize("scale", [1e-18, 1, 1e15])
def test_a_million_floats_of_any_size_are_told_from_zero(scale):
    plan = cl.plan(cl.matmul(1, 10**6, 1), CHIP, in_channel_split=1)
    right = cl.compare(cl.simulate(plan, *(scale * x for x in operands(plan, "normal"))))
    assert right and not right.unchecked
    assert with_output(right, 0.99 * right.expected).wrong.all()


def test_a_stalled_sum_passes_and_a_dead_tile_in_it_does_not():
    plan = one_sum(6000, split=2)
    run = cl.simulate(plan, *operands(plan, "ones"))
    assert run.output == 4096 and cl.compare(run)
    assert not cl.compare(cl.simulate(plan, *operands(plan, "ones"), dead_tiles=[1]))


def test_the_underflows_of_many_tiles_add_up():
    """Every product is one and a half of half's least value, and is rounded up on its own tile."""
    plan = one_sum(8, split=8)
    x, w = operands(plan, "ones")
    run = cl.simulate(plan, x * 1.5 * 2**-12, w * 2**-12)
    assert run.output == 16 * 2**-24 and cl.compare(run)


def test_a_tolerance_that_would_let_a_shifted_answer_in_says_so_first():
    plan = one_sum(3000, columns=2)
    x, w = operands(plan, "ones")
    w[0, 0, :8] = 0
    right = cl.compare(cl.simulate(plan, x, w))
    assert right and repr(right).startswith("Not fully checked") and "shifted" in right.unchecked
    shifted = with_output(right, right.expected[:, ::-1])
    assert not shifted and not shifted.wrong.any() and "cannot be told" in repr(shifted)


@pytest.mark.parametrize(("scale", "why"), [(1e-5, "told from zeros"), (1e-9, "rounded to zero")])
def test_an_answer_that_underflows_to_zeros_is_no_pass(scale, why):
    plan = one_sum(16, columns=4)
    comparison = cl.compare(cl.simulate(plan, *(scale * x for x in operands(plan, "normal"))))
    assert not comparison and not comparison.is_exact
    assert repr(comparison).startswith("Nothing was checked") and why in repr(comparison)


def test_an_empty_result_is_no_pass_and_a_result_of_zeros_is_no_bare_one():
    def compared(**sizes):
        params = cl.convolution(5, 3).replace(**sizes)
        return cl.compare(cl.simulate(cl.plan(params, CHIP), *cl.random_operands(params)))

    empty, zeros = compared(batch=0), compared(in_channels=0)
    assert not empty and not empty.is_exact and repr(empty).startswith("Nothing was checked")
    assert zeros and repr(zeros).startswith("Not fully checked: the reference is all zeros")


def test_a_mistake_in_the_machine_is_not_taken_for_rounding(monkeypatch):
    """The replays make the same mistake, and the worst case is far too loose to see it."""
    as_rows, plan = engine._as_rows, long_sums("half")
    monkeypatch.setattr(engine, "_as_rows", lambda values, n: as_rows(values * 1.0625, n))
    assert not cl.compare(cl.simulate(plan, *operands(plan, "normal")))


def test_a_mistake_in_the_rounding_is_not_allowed_for(monkeypatch):
    plan = one_sum(16, columns=32)
    monkeypatch.setattr(engine, "round_quickly", lambda values, *_: np.rint(values))
    assert not cl.compare(cl.simulate(plan, *operands(plan, "normal")))


@settings(max_examples=60)
@given(any_plans(), st.sampled_from(list(DATA)), st.sampled_from([None, 0]))
def test_any_plan_passes_and_its_dead_chip_does_not(plan, data, seed):
    right = cl.compare(cl.simulate(plan, *operands(plan, data), stochastic_seed=seed))
    assert not right.wrong.any()
    assert right or not right.run.output.any()
    assert not with_output(right, np.zeros_like(right.expected)) or not right.expected.any()


@settings(max_examples=60)
@given(any_plans(), st.integers(0, 1), st.sampled_from([np.inf, -np.inf, np.nan]), st.data())
def test_a_special_value_reaches_just_the_results_that_it_has_a_product_in(
    plan, which, value, data
):
    values = [np.abs(each) + 1 for each in cl.random_operands(plan.params, plan.operation)]
    place = data.draw(st.integers(0, values[which].size - 1))
    reference = getattr(cl.reference, plan.operation)
    before = reference(plan.params, *values)
    values[which].flat[place] += 1
    expected = np.where(reference(plan.params, *values) > before, value, before)
    values[which].flat[place] = value
    np.testing.assert_array_equal(reference(plan.params, *values), expected)
    assert not cl.compare(cl.simulate(plan, *values)).wrong.any()


def test_infinities_and_nans_get_true_answers():
    params = cl.convolution(9, 2)
    x = np.array([[[-np.inf, 1, 2, np.inf, -np.inf, 3, 4, np.nan, 5]]])
    right = cl.compare(cl.simulate(cl.plan(params, CHIP), x, np.ones(params.weights_shape)))
    expected = [-np.inf, 3, np.inf, np.nan, -np.inf, 7, np.nan, np.nan]
    np.testing.assert_array_equal(right.expected.ravel(), expected)
    assert right.is_exact and "hide the sums of 6" in right.unchecked
    assert "inf, where the reference has -inf" in repr(with_output(right, np.abs(right.expected)))
    nothing = cl.compare(cl.simulate(right.run.plan, x * np.nan, np.ones(params.weights_shape)))
    assert not nothing and "all NaN" in repr(nothing)


@pytest.mark.parametrize("rate", [np.nan, np.inf, [np.nan], 10**400, "0.1", None, True])
def test_a_learning_rate_that_is_no_finite_number_is_refused_by_name(rate):
    params = cl.convolution(5, 3)
    (x, w), dy = cl.random_operands(params), np.ones(params.output_shape)
    with pytest.raises(cl.ConvLabError, match="learning_rate"):
        cl.reference.update(params, x, dy, w, learning_rate=rate)
    with pytest.raises(cl.ConvLabError, match="learning_rate"):
        cl.training_step(params, x, w, dy, learning_rate=rate, target=CHIP)


def test_a_training_step_on_infinities_leaks_no_warning():
    params = cl.convolution(5, 3)
    x, w, dy = (np.full(shape, np.inf) for shape in ((1, 1, 5), (1, 1, 1, 3), (1, 1, 3)))
    step = cl.training_step(params, x, w, dy, [-np.inf], learning_rate=0, target=CHIP)
    weights, bias = cl.reference.update(params, x, dy, w, [np.inf], learning_rate=1)
    assert all(np.isnan(each).all() for each in (step.output, step.weights, weights, bias))
