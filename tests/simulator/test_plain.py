"""The plain machine hides nothing, and the fast one agrees with it."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import convlab as cl
from convlab.conv.operations import OPERATIONS
from convlab.simulator import plain
from convlab.simulator.fast import program
from convlab.simulator.fast.program import Program
from convlab.simulator.layouts.tiling import OUTPUT, Tiling
from convlab.simulator.refusals import _plain_work
from tests.strategies import any_plans

pytestmark = pytest.mark.filterwarnings("ignore::convlab.ConvLabWarning")

LAYER = cl.convolution((6, 6), 3, in_channels=4, out_channels=4, padding="same")
FOUR_TILES = cl.Target.named("mk2", tiles=4)


def is_quick(plan):
    work = _plain_work(plan)
    return work["values"] < 20_000 and work["passes"] < 500


def assert_machines_agree(plan, largest=1):
    operands = cl.random_operands(plan.params, plan.operation, integers=largest)
    story, run = cl.simulate_plainly(plan, *operands), cl.simulate(plan, *operands)
    assert_array_equal(run.output, story.output, strict=True)
    received = np.zeros(plan.target.tiles, int)
    for message in story.messages:
        assert message.sender != message.receiver and message.bytes > 0
        received[message.receiver] += message.bytes
    assert_array_equal(run.trace.received.sum(axis=0), received, "bytes received")
    return story


def positive_operands(plan):
    return [np.abs(each) + 1 for each in cl.random_operands(plan.params, plan.operation)]


@settings(max_examples=120)
@given(any_plans(), st.sampled_from([1, 60]))
def test_the_fast_machine_agrees_in_values_and_in_bytes_received(plan, largest):
    """Sums of products up to 60 × 60 are exact in float but not in half, so rounding shows."""
    assume(is_quick(plan))
    assert_machines_agree(plan, largest)


@settings(max_examples=80)
@given(any_plans())
def test_the_machines_store_each_element_on_the_same_tile(plan):
    assume(is_quick(plan))
    steps = [list(plain._tasks(plan, step)) for step in range(plan.partition.steps)]
    for which, layout in enumerate(cl.layouts.operand_layouts(plan)):
        exchange, numbers = plain.Exchange(set()), np.arange(layout.tiles.size)
        rewritten = plain._load(exchange, plan, steps, which, numbers.reshape(layout.shape))
        stored = (key for memory in exchange.memories.values() for key in memory)
        [operand] = {variable for variable, _ in stored} - {rewritten}
        assert len(operand.homes) >= len(numbers) - plan.request.idle[which]
        assert_array_equal(layout.tiles.flat[list(operand.homes)], list(operand.homes.values()))
    exchange = plain.Exchange(set())
    result = plain._run(exchange, plan, cl.random_operands(plan.params, plan.operation))
    finishers = Tiling(plan).owners(OUTPUT).to_array()
    assert all(finishers[index] == tile for index, tile in result.homes.items())


@pytest.mark.parametrize("depth", [5, 17, 130])
@pytest.mark.parametrize("partials", ["float", "half"])
def test_they_agree_on_reductions_of_one_two_and_three_stages(depth, partials):
    params = cl.matmul(7, 2 * depth, 4, dtype="half")
    options = {"partialsType": partials, "partialsType.interTile": "half"}
    chip = cl.Target.named("mk2", tiles=depth)
    plan = cl.plan(params, chip, options, method="VMAC", in_channel_split=depth)
    assert_machines_agree(plan, largest=40)


@pytest.mark.parametrize("key", ["inChanSplit", "outChanSplit"])
def test_they_agree_on_serial_steps(key):
    params = cl.convolution(9, 3, in_channels=64, out_channels=64, dtype="half")
    constraints = {"0": {"partition": {key: {"serial": 2, "parallel": 2}}}}
    plan = cl.plan(params, FOUR_TILES, {"planConstraints": constraints, "partialsType": "half"})
    assert plan.partition.steps == 2
    assert_machines_agree(plan, largest=30)


def test_a_fast_machine_that_sends_no_operands_is_caught(monkeypatch):
    plan = cl.plan(LAYER, FOUR_TILES)
    assert_machines_agree(plan)
    monkeypatch.setattr(Program, "_send_operands", lambda *_: None)
    monkeypatch.setattr(program, "LARGEST_REMEMBERED", 0)
    with pytest.raises(AssertionError, match="bytes received"):
        assert_machines_agree(plan)


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("split", [{"in_channel_split": 2}, {"swap_operands": True}])
def test_losing_any_message_changes_the_answer(operation, split):
    params = cl.convolution(6, 3, in_channels=4, out_channels=4, batch=4)
    plan = cl.plan(params, FOUR_TILES, operation=operation, method="HMAC", **split)
    operands = positive_operands(plan)
    story = cl.simulate_plainly(plan, *operands)
    assert_array_equal(story.output, getattr(cl.reference, operation)(params, *operands))
    assert story.messages
    for position in range(len(story.messages)):
        lossy = cl.simulate_plainly(plan, *operands, lose=[position])
        assert lossy.messages == story.messages
        assert np.all(lossy.output <= story.output) and np.any(lossy.output < story.output)


def test_a_tile_cannot_read_a_halo_that_it_was_not_sent(monkeypatch):
    plan = cl.plan(cl.convolution(400, 3), FOUR_TILES, {"planConstraints": {
        "0": {"transform": {"expandDims": [], "outChanFlattenDims": [], "swapOperands": False}}
    }})  # fmt: skip
    monkeypatch.setattr(plain, "_under_window", lambda span, outputs, taps: outputs)
    with pytest.raises(KeyError):
        cl.simulate_plainly(plan, *positive_operands(plan))


def test_an_empty_plan_sends_nothing():
    plan = cl.plan(LAYER.replace(in_channels=0), FOUR_TILES)
    story = cl.simulate_plainly(plan, *positive_operands(plan))
    assert_array_equal(story.output, np.zeros(LAYER.output_shape), strict=True)
    assert repr(story) == "<Story: 0 bytes in 0 messages>"


@pytest.mark.parametrize("lose", [[-1], [0.5], ["all"], [True], [5000], range(10**12)])
def test_a_message_that_does_not_exist_cannot_be_lost(lose):
    plan = cl.plan(LAYER, FOUR_TILES)
    with pytest.raises(cl.ConvLabError, match="lose"):
        cl.simulate_plainly(plan, *positive_operands(plan), lose=lose)


def test_a_large_plan_is_refused_before_its_operands_are_looked_at():
    plan = cl.plan(cl.convolution((56, 56), 3, in_channels=64, out_channels=64), FOUR_TILES)
    with pytest.raises(cl.ConvLabError, match=r"too large.*the limit is.*convlab\.simulate"):
        cl.simulate_plainly(plan, None, None)
