import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convlab as cl
from convlab.conv import plain
from convlab.conv.fast import products as fast
from convlab.conv.operations import OPERATIONS
from convlab.planner.request.options import TRAINING_PASSES

UNTOUCHED = {"disable_transformations": True, "method": "HMAC", "in_channels_per_group": 1}


def test_resnet_traces_stay_close_to_their_plans():
    layers = {layer.params for layer in cl.read_network("resnet50", dtype="half")}
    for params in sorted(layers, key=repr):
        for operation in OPERATIONS:
            plan = cl.plan(params, operation=operation, pass_=TRAINING_PASSES[operation])
            run = cl.simulate(plan, *cl.random_operands(params, operation))
            assert run.cycles == pytest.approx(plan.cycles, rel=0.1), plan
            assert run.temp_bytes <= plan.temp_bytes
            assert cl.compare(run)


def test_the_simulator_never_calls_the_reference(monkeypatch):
    for module in (fast, plain, cl.reference):
        monkeypatch.setattr(module, "forward", None)
    plan = cl.plan(cl.convolution(4, 2), cl.Target(tiles=3), field_split=(1, 3), **UNTOUCHED)
    assert cl.simulate(plan, [[[1, 2, 3, 4]]], [[[[1, 10]]]]).output.tolist() == [[[21, 32, 43]]]


def test_halos_travel_and_are_missed_when_dropped():
    plan = cl.plan(
        cl.convolution(6, 3, padding=1), cl.Target(tiles=2), field_split=(1, 2), **UNTOUCHED
    )
    x, w = [[[1, 2, 3, 4, 5, 6]]], [[[[1, 1, 1]]]]
    whole, dropped = cl.simulate(plan, x, w), cl.simulate(plan, x, w, drop_halos=True)
    assert whole.output.ravel().tolist() == [3, 6, 9, 12, 15, 11]
    assert dropped.output.ravel().tolist() == [3, 6, 5, 9, 15, 11]
    # Tile 0 stores two of the three weights. Each tile also needs one input of the other's.
    assert whole.trace.received[0].tolist() == whole.trace.sent[0, ::-1].tolist() == [8, 12]
    assert dropped.trace.received[0].tolist() == [4, 8]


def test_partial_sums_travel_and_are_reduced():
    params = cl.convolution(8, 1, in_channels=2)
    plan = cl.plan(params, cl.Target(tiles=3), in_channel_split=2, field_split=(1, 1), **UNTOUCHED)
    x, w = np.ones(params.input_shape), [[[[1], [10]]]]

    def output(**fault):
        return cl.simulate(plan, x, w, **fault).output.ravel().tolist()

    assert output() == output(dead_tiles=[2]) == [11] * 8
    assert output(skip_reduction=True) == [1] * 8
    # Each tile adds up half of the outputs. A dead one loses its products, and its half.
    assert output(dead_tiles=[0]) == [0] * 4 + [10] * 4
    assert output(dead_tiles=[1]) == [1] * 4 + [0] * 4
    trace = cl.simulate(plan, x, w).trace
    assert [step.kind for step in trace.steps] == ["compute", "exchange", "reduce"]
    assert trace.sent[1].tolist() == trace.received[1].tolist() == [16, 16, 0]
    assert trace.buffers(0, 1) == {"input block": 32, "weights block": 4, "partial sums": 32}


def test_a_plan_that_overflows_still_runs_and_names_the_tile():
    params = cl.convolution((16, 16), 3, in_channels=8, out_channels=8)
    with pytest.warns(cl.ConvLabWarning, match="does not fit"):
        plan = cl.plan(params, cl.Target(tiles=2, bytes_per_tile=1000))
    with pytest.warns(cl.ConvLabWarning, match=r"tile \d overflows: it needs [\d,]+ bytes"):
        run = cl.simulate(plan, *cl.random_operands(params))
    assert run.overflow.needed > run.temp_bytes
    assert cl.compare(run).is_exact


def test_bad_requests_are_refused():
    params = cl.convolution(8, 3)
    plan, (x, w) = cl.plan(params, cl.Target(tiles=4)), cl.random_operands(params)
    for message, arguments, keywords in [
        ("input has shape", (plan, w, x), {}),
        ("expected a Plan, not a ConvParams", (params, x, w), {}),
        ("no tile 4", (plan, x, w), {"dead_tiles": [4]}),
        ("at least 0", (plan, x, w), {"dead_tiles": [-1]}),
        ("unknown overflow", (plan, x, w), {"overflow": "wrap"}),
        ("quarter input", (plan, x, w), {"formats": ("F143", "F152")}),
    ]:
        with pytest.raises(cl.ConvLabError, match=message):
            cl.simulate(*arguments, **keywords)


@pytest.mark.filterwarnings("ignore:.*does not fit")
def test_a_huge_run_is_refused_before_anything_is_allocated():
    params = cl.convolution((50_000, 50_000), 1)
    plan = cl.plan(params, cl.Target(tiles=4), available_memory_proportion=10**9)
    with pytest.raises(cl.ConvLabError, match="memory limit"):
        cl.simulate(plan, np.broadcast_to(1.0, params.input_shape), np.ones(params.weights_shape))


@pytest.mark.parametrize("field", [(6, 5), ()])
@pytest.mark.parametrize("batch", [2, 0])
def test_a_training_step_equals_the_reference(field, batch):
    params = cl.convolution(
        field, 2, in_channels=4, out_channels=6, groups=2, batch=batch, stride=2
    )
    (x, w), bias = cl.random_operands(params), np.arange(6.0)
    step = cl.training_step(
        params, x, w, np.sign, bias, learning_rate=0.25, target=cl.Target(tiles=8)
    )
    output = cl.reference.forward(params, x, w, bias)
    weights, new_bias = cl.reference.update(params, x, np.sign(output), w, bias, learning_rate=0.25)
    assert_array_equal(step.output, output)
    assert_array_equal(step.input_gradient, cl.reference.input_gradient(params, np.sign(output), w))
    assert_array_equal(step.weights, weights)
    assert_array_equal(step.bias, new_bias)
    names = {each.name for each in step.trace.steps}
    assert not batch or {"add bias", "transpose weights", "update weights"} <= names


@pytest.mark.parametrize("groups", [(), (3,)])
def test_a_matmul_runs_as_a_convolution(groups):
    generator = np.random.default_rng(0)
    left, right = (generator.integers(-3, 4, (*groups, *shape)) for shape in [(5, 7), (7, 9)])
    options = {"fullyConnectedPass": "TRAINING_FWD", "inputRHSIsPreArranged": "true"}
    done = cl.simulate_matmul(left, right, cl.Target(tiles=8), options)
    assert_array_equal(done.output, left @ right)
    assert done.run.plan.options == {"pass": "FC_TRAINING_FWD"}
    assert done.without_effect == ("inputRHSIsPreArranged",)
    with pytest.raises(cl.ConvLabError, match="cannot multiply"):
        cl.simulate_matmul(right, left)
