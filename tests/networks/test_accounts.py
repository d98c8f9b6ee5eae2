"""The roofline and energy, against counts made by hand and by the plain machine."""

from dataclasses import FrozenInstanceError, asdict, replace
from math import inf

import numpy as np
import pytest

import convlab as cl
from convlab.conv.operations import OPERATIONS
from convlab.networks.accounts.energy import joules
from convlab.networks.accounts.ledger import step_counts
from convlab.planner.schedule import steps
from convlab.views.showing import picture_of

LAYER = cl.convolution((8, 8), 3, in_channels=16, out_channels=8, padding=1)
ONE, EIGHT = (cl.Target.named("mk2", tiles=tiles) for tiles in (1, 8))
FREE = dict.fromkeys(asdict(cl.EnergyPrices()), 0)
PLAIN = {"method": "AMP", "disable_transformations": True}


@pytest.fixture(scope="module")
def plan():
    return cl.plan(LAYER, EIGHT, field_split=(2, 2), in_channel_split=2, **PLAIN)


def run_of(plan, **faults):
    return cl.simulate(plan, *cl.random_operands(plan.params, plan.operation), **faults)


def test_intensity_counts_the_messages_of_the_plain_machine(plan):
    story = cl.simulate_plainly(plan, *cl.random_operands(LAYER))
    sent = sum(message.bytes for message in story.messages)
    assert cl.roofline(plan).intensity == cl.roofline(run_of(plan)).intensity == LAYER.macs / sent
    assert cl.energy(plan, FREE | {"exchange_byte": 3}).picojoules == 3 * sent


def test_one_tile_by_hand():
    """One pass of 8 by 8 float weights, past 12 positions."""
    layer = cl.convolution((3, 4), 1, in_channels=8, out_channels=8)
    plan = cl.plan(layer, ONE, **PLAIN)
    assert plan.grouping == (1, 8, 8)
    assert cl.energy(plan, off_chip=True).parts == pytest.approx(
        {
            "arithmetic": 12 * 64 * (3.7 + 0.9),
            "memory": 4 * (64 + 12 * 8 + 2 * 12 * 8) * 10 / 8,
            "exchange": 0,
            "dram": 4 * (96 + 64 + 96) * 1300 / 8,
        }
    )
    assert (cl.roofline(plan).intensity, cl.roofline(plan).bound_by) == (inf, "compute")


def test_zeros_of_padding_cost_energy_but_are_no_macs(plan):
    counts = cl.energy(plan).counts
    assert counts.multiplications == {"float": 64 * 9 * 16 * 8}
    assert counts.macs == 22 * 22 * 16 * 8
    assert counts.additions.total() == counts.multiplications.total() + 64 * 8  # the reduction


def test_a_run_pays_for_what_it_really_did(plan):
    whole, unreduced = cl.energy(plan), cl.energy(run_of(plan, skip_reduction=True))
    assert cl.energy(run_of(plan)).parts == whole.parts
    assert all(unreduced.parts[part] < whole.parts[part] for part in whole.parts if part != "dram")


@pytest.mark.parametrize("dtype", ["float", "half", "quarter"])
def test_any_plan_is_under_its_roof_and_does_all_its_products(dtype):
    random = np.random.default_rng(0)
    for _ in range(2):
        size, kernel, stride, groups, ins, outs = random.integers(1, (9, 4, 3, 4, 20, 20)).tolist()
        shape = {"in_channels": ins * groups, "out_channels": outs * groups, "groups": groups}
        layer = cl.convolution((size + 2, 7), kernel, **shape, stride=stride, dtype=dtype)
        planned = cl.plan_network([layer], EIGHT, training=True)
        for plan in planned.layers[0].plans.values():
            assert cl.energy(plan).counts.multiplications.total() >= layer.macs
            assert 0 < cl.roofline(plan).achieved <= cl.roofline(plan).roof
            assert cl.energy(plan).parts == cl.energy(run_of(plan)).parts


def test_every_step_that_a_tile_can_take_is_counted():
    deep = cl.plan(cl.matmul(1, 4096, 8), in_channel_split=128)
    inside = {step for step in steps.in_order(*deep.request.names) if step.kind != "exchange"}
    assert {step.name for step in inside - step_counts(deep).keys()} == {"transpose weights"}


def test_the_roofline_of_dram(plan):
    slow = cl.roofline(plan, dram_gb_per_second=0.133)
    assert slow.bytes == 4 * (1024 + 1152 + 512) and slow.bandwidth == pytest.approx(0.1)
    assert (slow.bound_by, slow.achieved) == ("DRAM", pytest.approx(0.1 * slow.intensity))
    fast = cl.roofline(plan, 1e6, off_chip="weights")
    assert (fast.bytes, fast.bound_by, fast.cycles) == (4 * 1152, "compute", plan.cycles)
    assert fast.peak == pytest.approx(8 * 16)


def test_a_network_is_the_sum_of_its_layers_even_if_they_share_a_name():
    layers = [cl.Layer("same", LAYER), cl.Layer("same", LAYER.replace(batch=2))]
    plans = [cl.plan(layer.params, EIGHT) for layer in layers]
    planned = cl.plan_network(layers, EIGHT)
    expected = sum(cl.energy(plan).picojoules for plan in plans)
    for work in (planned, plans, [run_of(plan) for plan in plans]):
        assert cl.energy(work).picojoules == pytest.approx(expected)
        assert len(cl.roofline(work).layers) == 2
    waits = sum(cl.roofline(plan, 1).cycles for plan in plans)
    assert cl.roofline(planned, 1).cycles == pytest.approx(waits)


def test_a_network_run_pays_for_its_other_operators_and_moves():
    digits = cl.digits()
    run = cl.run_network(digits.model, digits.images[:2], EIGHT)
    whole, spent = cl.roofline(run), cl.energy(run)
    assert (whole.cycles, whole.macs) == (run.cycles, sum(node.macs for node in run.nodes))
    assert whole.bytes == sum(node.trace.received.sum() for node in run.nodes)
    assert all(spent.layers[node.name].picojoules > 0 for node in run.nodes if node.cycles)
    assert spent.picojoules > cl.energy([p for node in run.nodes for p in node.plans]).picojoules
    assert "no dot" in picture_of(whole).parts[1].text


def test_multi_plans_training_steps_and_products():
    multi = cl.multi.plan([LAYER, LAYER], EIGHT, per_conv_reserved_tiles=4)
    run = cl.multi.simulate(multi, [cl.random_operands(LAYER)] * 2)
    assert (cl.roofline(multi).cycles, cl.roofline(run).cycles) == (multi.cycles, run.cycles)
    assert cl.roofline(multi).bytes == cl.roofline(run).bytes == run.trace.received.sum()
    operands = *cl.random_operands(LAYER), np.ones(LAYER.output_shape), np.ones(LAYER.bias_shape)
    step = cl.training_step(LAYER, *operands, learning_rate=1, target=EIGHT)
    assert cl.roofline(step).bytes == step.trace.received.sum()
    assert list(cl.energy(step).layers)[:3] == list(OPERATIONS)
    assert cl.roofline(cl.simulate_matmul(np.ones((2, 3)), np.ones((3, 4)), ONE)).macs == 24


def test_what_is_left_out_or_does_not_fit_is_said():
    impossible = cl.Layer("odd", LAYER, options={"planConstraints": {"method": {"type": "SLIC"}}})
    planned = cl.plan_network([impossible, cl.Layer("big", LAYER)], ONE.replace(bytes_per_tile=64))
    for result in (cl.energy(planned), cl.roofline(planned)):
        assert "Not counted: odd" in repr(result) and "not fit in memory: big" in repr(result)
        assert "Not counted: odd" in picture_of(result).parts[0].text
    with pytest.raises(cl.ConvLabError, match="nothing to count: odd"):
        cl.energy(cl.plan_network([impossible], ONE))


def test_an_empty_layer_costs_nothing():
    empty = cl.plan(LAYER.replace(batch=0))
    assert (cl.energy(empty).picojoules, cl.roofline(run_of(empty)).intensity) == (0, 0)
    for result in (cl.energy(empty), cl.roofline(empty), cl.roofline(cl.plan(LAYER, ONE))):
        picture_of(result).lay_out()


def test_prices_say_where_they_come_from():
    prices = cl.EnergyPrices().replace(float_add=0.1)
    assert all(source.startswith(("sourced", "assumed")) for source in prices.sources.values())
    assert "Horowitz" in prices.sources["float_multiply"]
    assert prices.sources["float_add"] == "assumed: your own figure"
    assert eval(f"cl.{prices!r}") == prices


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda plan: cl.energy(plan, {"exchange_bite": 1}), "did you mean 'exchange_byte'"),
        (lambda plan: cl.energy(plan, {"dram_byte": -1}), "dram_byte must be a number"),
        (lambda plan: cl.energy(plan, {"half_add": np.nan}), "half_add must be a number"),
        (lambda plan: cl.EnergyPrices(float_add=True), "float_add must be a number"),
        (lambda plan: cl.energy(plan, 3.7), "prices must be"),
        (lambda plan: cl.energy(plan, off_chip="weight"), "did you mean 'weights'"),
        (lambda plan: cl.energy(LAYER), "not a ConvParams; make one with convlab.plan"),
        (lambda plan: cl.energy(cl.read_network("resnet18")), "not a Network"),
        (lambda plan: cl.energy([]), "nothing to count"),
        (lambda plan: cl.roofline([plan, cl.plan(LAYER, ONE)]), "only on one target"),
        (lambda plan: cl.roofline(plan, 0), "dram_gb_per_second must be a number, above zero"),
        (lambda plan: cl.roofline(plan, off_chip="weights"), "give dram_gb_per_second"),
    ],
)
def test_refusals(plan, call, words):
    with pytest.raises(cl.ConvLabError, match=words):
        call(plan)


def test_joules_take_the_unit_that_suits_them():
    assert [joules(pj) for pj in (0, 2.5, 999.9, 1.234e7)] == ["0 pJ", "2.5 pJ", "1 nJ", "12.3 µJ"]


def test_results_cannot_be_changed_but_can_be_replaced(plan):
    roof, energy = cl.roofline(plan, 100), cl.energy(plan)
    [layer] = cl.plan_network([LAYER], EIGHT).layers
    for result, name in ((roof, "off_chip"), (roof, "cycles"), (energy, "parts"), (layer, "plans")):
        assert replace(result) == result
        with pytest.raises(FrozenInstanceError):
            setattr(result, name, ())
    assert replace(roof, dram_gb_per_second=50).bandwidth == roof.bandwidth / 2
    assert replace(energy, prices=cl.EnergyPrices(**FREE)).picojoules == 0
    assert replace(layer, plans={}).bottleneck == "none"
    energy.to_dict()["parts"].clear()
    assert energy.parts
