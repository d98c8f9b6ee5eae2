"""`compile_network` and `largest_batch`: their counts, fusion, the choice of plans, and advice."""

import re
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from onnx.helper import make_node as node

import convlab as cl
from convlab.networks.compiling.choosing import Chooser
from convlab.networks.compiling.schedule import Schedule
from tests.networks.by_elements import Count
from tests.networks.onnx_models import model, whole_numbers

pytest.importorskip("onnxruntime")
from tests.networks.random_graphs import RandomGraph, with_onnxruntime  # noqa: E402

DIGITS = cl.digits()


def chip(tiles, **fields):
    return cl.Target.named("mk2", tiles=tiles, **fields)


def digits(target, options=None, batch=10, **settings):
    return cl.compile_network(DIGITS.model, target, options, batch=batch, **settings)


def assert_as_counted_by_elements(net):
    due = Count(net)
    assert net.cycles == pytest.approx(due.cycles, rel=0.02)
    assert due.peak_bytes <= net.peak_bytes <= 1.02 * due.peak_bytes


@pytest.mark.parametrize("seed", range(16))
def test_random_graphs_are_counted_as_by_elements(seed):
    graph, target = RandomGraph(seed), chip((1, 3, 8, 32)[seed % 4])
    net = cl.compile_network(graph.model, target, example=graph.inputs, fuse=seed % 3 > 0)
    assert_as_counted_by_elements(net)


@pytest.mark.parametrize("room", [43_000, 54_000])
def test_a_cramped_network_fits_and_no_single_proportion_is_faster(room):
    net = digits(chip(16, bytes_per_tile=room))
    assert_as_counted_by_elements(net)
    fixed = [digits(net.target, {"availableMemoryProportion": p}) for p in (0.6, 0.375, 0.3)]
    assert net.fits and net.cycles <= min(each.cycles for each in fixed if each.fits)


def test_a_deep_cramped_network_is_no_slower_than_with_one_proportion():
    nodes = [node("Conv", [f"x{n}", f"w{n}"], [f"x{n + 1}"], pads=[1] * 4) for n in range(56)]
    weights = {f"w{n}": whole_numbers(24, 24, 3, 3) for n in range(56)}
    asked = model(nodes, {"x0": (2, 24, 8, 8)}, weights), chip(16, bytes_per_tile=105_700)
    net, fixed = (cl.compile_network(*asked, available_memory_proportion=p) for p in (None, 0.05))
    assert net.fits and fixed.fits and net.cycles <= fixed.cycles


def test_a_network_that_can_afford_no_luck_still_fits_where_one_proportion_does(monkeypatch):
    monkeypatch.setattr("convlab.networks.compiling.choosing.EFFORT", 0)
    cramped = chip(16, bytes_per_tile=39_000)
    assert digits(cramped, available_memory_proportion=0.41).fits and digits(cramped).fits


def test_the_steps_of_a_recurrent_layer_share_their_layouts():
    weights = {"w": whole_numbers(1, 32, 4), "r": whole_numbers(1, 32, 8)}
    lstm = model([node("LSTM", [*"xwr"], ["y"], hidden_size=8)], {"x": (6, 2, 4)}, weights)
    net = cl.compile_network(lstm, chip(4))
    *_, earlier, _, later, _ = (x for x in net.schedule.graph.nodes if x.op_type == "Tanh")
    spreads = [net.schedule.spreads[x.outputs[0]] for x in (earlier, later)]
    assert spreads[0].regions is spreads[1].regions  # so what is counted for one serves them all


def test_least_is_least():
    cramped = chip(16, bytes_per_tile=18_000)
    least, *others = (digits(cramped, available_memory_proportion=p) for p in ("least", 0.6, None))
    assert least.peak_bytes <= min(each.peak_bytes for each in others)


def test_least_mixes_the_plans_of_different_proportions(monkeypatch):
    nodes = [node("Conv", ["x", "v"], ["a"]), node("Relu", ["a"], ["b"])]
    nodes += [node("Conv", ["b", "w"], ["c"], pads=[1] * 4), node("Relu", ["c"], ["y"])]
    weights = {"v": whole_numbers(24, 16, 1, 1), "w": whole_numbers(8, 24, 3, 3)}
    asked = model(nodes, {"x": (1, 16, 12, 12)}, weights), chip(16, bytes_per_tile=9000)
    least = cl.compile_network(*asked, available_memory_proportion="least")
    assert_as_counted_by_elements(least)
    monkeypatch.setattr(Chooser, "_mixed", lambda self, best: best)
    unmixed = cl.compile_network(*asked, available_memory_proportion="least")
    assert least.peak_bytes < 0.9 * unmixed.peak_bytes


def test_least_is_least_on_a_chip_that_is_far_too_small():
    shapes = {"a": (24, 16, 3, 3), "b": (24, 24, 1, 1), "c": (8, 24, 1, 1), "d": (24, 8, 1, 1)}
    nodes = [
        node("Conv", ["x", "a"], ["1"], pads=[1] * 4),
        node("MaxPool", ["1"], ["2"], kernel_shape=[2, 2]),
        node("Conv", ["2", "b"], ["3"]),
        node("Add", ["3", "2"], ["4"]),
        node("Conv", ["4", "c"], ["5"]),
        node("MaxPool", ["5"], ["6"], kernel_shape=[2, 2]),
        node("Conv", ["6", "d"], ["7"]),
        node("Relu", ["7"], ["y"]),
    ]
    built = model(nodes, {"x": (2, 16, 12, 12)}, {x: whole_numbers(*y) for x, y in shapes.items()})
    least, *others = (
        cl.compile_network(built, chip(16, bytes_per_tile=4000), available_memory_proportion=p)
        for p in ("least", 1, 0.6, 0.3, 0.1)
    )
    assert least.peak_bytes <= min(each.peak_bytes for each in others)


def test_a_run_has_the_figures_of_what_was_compiled():
    net = digits(chip(8), batch=3, dtype="half")
    whole = cl.run_network(DIGITS.model, DIGITS.images[:3], chip(8), dtype="half")
    assert net.rows() == whole.rows() == net.run(DIGITS.images[:3]).rows()
    assert cl.energy(net).parts == cl.energy(whole).parts and cl.roofline(net).macs > 0
    assert net.samples_per_second == pytest.approx(3 * 1.33e9 / net.cycles)
    with pytest.raises(cl.ConvLabError, match=r"has shape \(2, 1, 16, 16\)"):
        net.run(DIGITS.images[:2])


def normalised(layer, *more, outputs=()):
    random = np.random.default_rng(0)
    names = ["scale", "shift", "mean", "variance"]
    constants = {name: random.uniform(0.5, 2, 8).astype(np.float32) for name in [*names, "bias"]}
    x = random.standard_normal((2, 8) if layer.op_type == "Gemm" else (2, 8, 5, 5), np.float32)
    w = random.standard_normal((8, 8, 3, 3)[: x.ndim], np.float32)
    nodes = [layer, node("BatchNormalization", ["sums", *names], ["norm"]), *more]
    built = model(nodes, {"x": x.shape}, constants | {"w": w, "halves": w[:, :4]})
    built.graph.output.extend(type(built.graph.output[0])(name=name) for name in outputs)
    return built, x


@pytest.mark.parametrize(
    "layer",
    [
        node("Conv", ["x", "w", "bias"], ["sums"]),
        node("Conv", ["x", "halves"], ["sums"], group=2),
        node("ConvTranspose", ["x", "halves"], ["sums"], group=2, strides=[2, 2]),
        node("Gemm", ["x", "w", "bias"], ["sums"], transB=1, alpha=0.5),
    ],
    ids=lambda each: each.op_type,
)
def test_a_folded_batch_normalisation_is_free_and_every_tensor_is_still_there(layer):
    built, x = normalised(layer, node("Relu", ["norm"], ["y"]))
    fused, apart = (cl.run_network(built, x, chip(4), fuse=fuse) for fuse in (True, False))
    np.testing.assert_allclose(fused.outputs[0], with_onnxruntime(built, {"x": x})[0], atol=1e-4)
    assert [*fused.tensors] == ["sums", "norm", "y"] and fused.first_difference(apart) is None
    assert fused.first_difference(fused.tensors | {"sums": fused.tensors["norm"]}) == "sums"
    assert fused["norm"].fused_into == "sums" and fused.cycles < apart.cycles - 671
    assert apart.weight_bytes.sum() - fused.weight_bytes.sum() >= 3 * 8 * 4
    assert_as_counted_by_elements(fused)


def test_a_layer_whose_sums_are_needed_is_not_scaled():
    built, x = normalised(node("Conv", ["x", "w"], ["sums"]), outputs=["sums"])
    fused, apart = (cl.run_network(built, x, chip(4), fuse=fuse) for fuse in (True, False))
    assert fused.weight_bytes.sum() == apart.weight_bytes.sum()
    assert fused.first_difference(apart, tolerance=0) is None


def test_folding_loses_none_of_the_weights_that_it_cannot_merge():
    def weight_bytes(*nodes):
        ones = {name: np.ones(8, np.float32) for name in "stmv"}
        matrices = {"w": whole_numbers(8, 8), "u": whole_numbers(8, 8), "c": whole_numbers(64, 8)}
        built = model(nodes, {"x": (64, 8)}, ones | matrices)
        return cl.compile_network(built, chip(4)).weight_bytes.sum()

    def layer(operands, result):
        sums = node("Gemm", [*operands], [result + "0"])
        return sums, node("BatchNormalization", [result + "0", *"stmv"], [result])

    assert weight_bytes(*layer("xwc", "y")) > 4 * (64 + 64 * 8)  # an addend for each sample
    assert weight_bytes(*layer("xw", "a"), *layer("au", "y")) == 2 * 4 * (64 + 8)  # two biases


def test_a_chain_is_one_pass_and_takes_the_place_only_of_a_dead_operand():
    silu = [node("Sigmoid", ["x"], ["gate"]), node("Mul", ["x", "gate"], ["y"])]
    net = cl.compile_network(model(silu, {"x": [400]}), chip(4))
    assert [step.name for step in net[0].trace.steps] == ["Sigmoid + Mul"]
    assert net.peak_bytes == 400
    assert cl.compile_network(model(silu, {"x": [400]}), chip(4), fuse=False).peak_bytes == 1200
    # A view of the operand is read later, so its memory is not free.
    view, join = node("Identity", ["x"], ["v"]), node("Concat", ["v", "y"], ["z"], axis=0)
    net = cl.compile_network(model([view, *silu, join], {"x": [400]}), chip(4))
    assert net["gate"].peak_bytes == 800


def test_plans_are_chosen_so_that_a_layout_need_not_move():
    nodes = [node("Conv", ["x", "w"], ["a"]), node("Conv", ["a", "w"], ["y"])]
    built = model(nodes, {"x": (4, 32, 16, 16)}, {"w": whole_numbers(32, 32, 1, 1)})
    chosen, fastest = (
        cl.compile_network(built, chip(8), {"availableMemoryProportion": share}, dtype="half")
        for share in (1, 0.99)
    )
    assert fastest["y"].trace.rearranged("input") and not chosen["y"].trace.rearranged("input")
    assert chosen.layout_gain == fastest.cycles - chosen.cycles > 0
    assert f"saves {chosen.layout_gain:,} cycles" in chosen.summary()


def test_a_shuffle_that_would_crumble_its_tensor_is_gathered():
    built = model([node("DepthToSpace", ["x"], ["y"], blocksize=2)], {"x": (1, 4, 4000, 4000)})
    net = cl.compile_network(built, chip(4))
    assert net["y"].trace.received.sum() == 4 * 4 * 4000**2 and not net.fits


def test_options_by_the_name_of_a_node():
    options = {"partialsType": "half", "conv3": {"partialsType": "float"}}
    net = digits(chip(8), options, batch=1, dtype="half")
    types = [net[name].plans[0].partials_type for name in ("conv2", "conv3")]
    assert types == ["half", "float"]
    for wrong, words in (({"conv33": {}}, "did you mean 'conv3'"), ({"conv3": {"a": 1}}, "'a'")):
        with pytest.raises(cl.ConvLabError, match=words):
            digits(chip(8), wrong)


def test_what_the_summary_says_would_fit_does():
    net = digits(chip(8, bytes_per_tile=40_000), batch=6)
    words = net.memory_summary()
    batch, tiles = map(int, re.search(r"batch of (\d+), or in half, or on (\d+) t", words).groups())
    assert not net.fits and batch == cl.largest_batch(DIGITS.model, net.target)
    assert digits(net.target, batch=batch).fits and not digits(net.target, batch=batch + 1).fits
    assert digits(net.target.replace(tiles=tiles), batch=6).fits
    assert digits(net.target, batch=6, dtype="half").fits
    assert f"runs {digits(net.target, batch=batch).samples_per_second:,.0f} samples a s" in words


def test_the_largest_batch_does_not_trust_a_rough_no(monkeypatch):
    built, target = (
        model([node("Relu", ["x"], ["y"])], {"x": ["n", 4]}),
        chip(4, bytes_per_tile=4000),
    )
    assert cl.largest_batch(built, target) == 1000
    monkeypatch.setattr(Chooser, "best", lambda self, **_: Schedule(self.task, {}))
    monkeypatch.setattr(Chooser, "shortfall", 1)
    assert cl.largest_batch(built, target) == 1000


def test_a_lone_number_as_the_first_input_does_not_hide_the_batch():
    built = model([node("Mul", ["time", "x"], ["y"])], {"time": [], "x": ["n", 4]})
    net = cl.compile_network(built, chip(4), batch=64)
    assert net.samples_per_second == pytest.approx(64 * 1.33e9 / net.cycles)


def test_a_model_without_a_batch_has_no_largest_one():
    with pytest.raises(cl.ConvLabError, match="grows with the batch"):
        cl.largest_batch(model([node("Relu", ["x"], ["y"])], {"x": []}), chip(4))


def test_no_batch_fits_a_chip_that_is_smaller_than_the_weights():
    assert cl.largest_batch("resnet50", chip(8), "half") == 0


def test_the_headline_names_what_is_not_priced():
    nodes = [node("TopK", ["x", "two"], ["top", "at"], "best"), node("Neg", ["top"], ["y"])]
    ran = cl.run_network(model(nodes, {"x": [5]}, {"two": [2]}), np.arange(5.0), chip(2))
    assert ran.outputs[0].tolist() == [-4, -3] and ran.fits
    assert ran.summary().startswith("On the host, and not priced: TopK 'best'.")
    assert "best (on the host)" in repr(cl.energy(ran))


def test_a_total_that_lacks_a_product_says_so_first_and_never_fits():
    nodes = [
        node("Compress", ["x", "mask"], ["some"], axis=0),
        node("MatMul", ["some", "x"], ["y"]),
    ]
    mask = [node("ReduceMax", ["x"], ["most"], axes=[1], keepdims=0)]
    mask.append(node("Cast", ["most"], ["mask"], to=9))
    net = cl.compile_network(model(mask + nodes, {"x": [4, 4]}), chip(2))
    assert "incomplete" in net.summary().partition(".")[0].lower()
    assert not net.fits and "It fits" not in net.summary()


def test_a_run_that_is_too_large_for_this_computer_is_rejected_before_it_starts(monkeypatch):
    monkeypatch.delattr("convlab.networks.compiling.choosing.Chooser.best")
    nodes, tall = [node("MatMul", ["x", "w"], ["y"])], whole_numbers(10**6, 1)
    with pytest.raises(cl.ConvLabError, match="over the memory limit.*compile_network"):
        cl.run_network(model(nodes, {"x": tall.shape}, {"w": tall.T}), tall)


def test_a_layer_that_multiplies_nothing_spreads_its_tensors_as_its_plan_does():
    misses = node("Conv", ["x", "w"], ["y"], strides=[3, 3], pads=[1, 1, 1, 1])
    built = model([misses], {"x": [64, 16, 1, 1]}, {"w": whole_numbers(32, 16, 1, 1)})
    net = cl.compile_network(built, chip(4))
    (plan,) = net[0].plans
    assert plan.is_empty and net.peak_bytes == plan.peak_bytes == 64 * 16 + 32 * 16 + 64 * 32


def test_nodes_cannot_be_changed_but_can_be_replaced():
    net = digits(cl.Target.named("mk2", tiles=4), batch=1)
    run = net.run(np.zeros(net.schedule.graph.tensors[net.schedule.graph.inputs[0]].shape))
    for each in (net[0], run[0]):
        renamed = replace(each, name="other")
        assert renamed.row() == each.row() | {"name": "other"} and len({each, renamed}) == 2
        with pytest.raises(FrozenInstanceError):
            each.peak_bytes = 0
