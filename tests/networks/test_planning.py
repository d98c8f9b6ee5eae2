import csv
import json
from dataclasses import replace

import pytest

import convlab as cl
from convlab.networks import planning
from convlab.views.showing import picture_of
from tests.networks.onnx_models import model, node, whole_numbers

TARGET = cl.Target.named("mk2", tiles=8)
SMALL = cl.convolution((8, 8), 3, in_channels=4, out_channels=8, padding=1)
NAME = '=1+<b>$\\x$\n"'
LAYERS = [cl.Layer(NAME, SMALL), cl.Layer("dense", cl.matmul(2, 64, 10))]


def words(thing):
    return " ".join(getattr(mark, "text", "") for mark in picture_of(thing).lay_out().marks)


def test_inference_adds_up_each_layers_own_plan():
    planned = cl.plan_network(LAYERS, TARGET, available_memory_proportion=0.5)
    plans = [cl.plan(layer.params, TARGET, available_memory_proportion=0.5) for layer in LAYERS]
    assert [layer.plans for layer in planned.layers] == [{"forward": plan} for plan in plans]
    assert planned.cycles == sum(plan.cycles for plan in plans)
    assert planned.temp_bytes == max(plan.temp_bytes for plan in plans)
    peak = 16 * TARGET.tiles  # float MACs in a cycle
    assert planned.share_of_peak == pytest.approx(planned.network.macs / (peak * planned.cycles))


def test_training_includes_both_gradients_and_the_update():
    layer = cl.plan_network(LAYERS, TARGET, training=True).check().layers[0]
    assert list(layer.plans) == ["forward", "input_gradient", "weight_gradient"]
    assert layer.phases["update"] > 0
    assert layer.simulated_cycles > 0
    assert not layer.problem


def test_a_layer_that_does_not_fit_or_plan_leaves_the_others_alone():
    layers = [
        cl.Layer("tight", SMALL, options={"availableMemoryProportion": 1e-5}),
        cl.Layer("impossible", SMALL, options={"planConstraints": {"method": {"type": "SLIC"}}}),
        cl.Layer("wide", cl.convolution((512, 512), 1, in_channels=4, out_channels=4)),
        cl.Layer("fine", SMALL),
    ]
    planned = cl.plan_network(layers, TARGET)
    assert planned.to_dict()["do_not_fit"] == ["tight", "impossible", "wide"]
    assert [problem.split(": ")[:2] for problem in planned.problems] == [
        ["impossible", "not planned"]
    ]
    assert [layer.tensors_fit for layer in planned.layers[2:]] == [False, True]
    for verdict in (
        "does not fit",
        "not planned",
        "What fills the fullest tile",
        "convolutions and",
    ):
        assert verdict in words(planned)


def test_a_check_finds_a_wrong_result(monkeypatch):
    monkeypatch.setattr(planning, "simulate", lambda *given: cl.simulate(*given, dead_tiles=[0]))
    planned = cl.plan_network(LAYERS[:1], TARGET).check()
    assert "values are wrong" in planned.problems[0]
    assert "wrong result" in words(planned)


def test_a_misspelt_option_is_refused_once():
    with pytest.raises(cl.ConvLabError, match="did you mean 'partialsType'"):
        cl.plan_network(LAYERS, TARGET, {"partialType": "half"})


def test_saved_files_keep_names_as_text(tmp_path):
    planned = cl.plan_network(LAYERS, TARGET)
    planned.save(tmp_path / "plan.csv")
    planned.save(tmp_path / "plan.json")
    with (tmp_path / "plan.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["name"] == f"'{NAME}"
    assert sum(int(row["cycles"]) for row in rows) == planned.cycles
    document = json.loads((tmp_path / "plan.json").read_text())
    assert (document["version"], document["layers"][0]["name"]) == (1, NAME)
    assert cl.ConvParams.from_dict(document["layers"][0]["params"]) == SMALL


def test_networks_and_their_plans_draw_themselves():
    planned = cl.plan_network(LAYERS, TARGET)
    for thing in (planned, planned.network):
        assert "image/png" in thing._repr_mimebundle_()[0]
    long = replace(planned, layers=planned.layers * 50)
    assert "Of 100 layers" in words(long)


def test_an_onnx_model_plans_from_its_path():
    from tests.networks.test_onnx_model import LIGHT

    planned = cl.plan_network(LIGHT / "light_squeezenet.onnx")
    assert (len(planned.layers), planned.fits, planned.problems) == (26, True, [])


def test_plain_parameters_are_layers_too():
    first, second = cl.convolution(8, 3), cl.matmul(2, 3, 4)
    chip = cl.Target.named("mk2", tiles=4)
    for given, names in [
        ([first, cl.Layer("head", second)], ["layer1", "head"]),
        ({"a": first, "b": second}, ["a", "b"]),
    ]:
        planned = cl.plan_network(given, chip)
        assert [layer.name for layer in planned.network] == names
        assert planned.cycles == cl.plan(first, chip).cycles + cl.plan(second, chip).cycles
    assert cl.plan_network(first, chip).cycles == cl.plan(first, chip).cycles
    with pytest.raises(cl.ConvLabError, match="layer2 is a str; give a list of ConvParams"):
        cl.plan_network([first, "head"])


def test_a_network_without_layers_neither_fits_nor_passes():
    planned = cl.plan_network([], TARGET).check()
    assert not planned.fits and planned.problems and not planned.to_dict()["checked"]
    assert planned.summary().startswith("No convolution or matrix product was found")
    assert "nothing was planned" in words(planned)


def test_what_was_not_checked_comes_first():
    limit = cl.set_memory_limit(1000)
    try:
        planned = cl.plan_network(LAYERS[1:], TARGET).check()
    finally:
        cl.set_memory_limit(limit)
    assert planned.summary().startswith("Not checked: dense.") and planned.problems


def test_weights_that_overflow_the_chip_are_said_first_although_each_layer_fits():
    layers = [cl.matmul(1, 512, 512)] * 5
    planned = cl.plan_network(layers, TARGET)
    assert not planned.fits and all(layer.tensors_fit for layer in planned.layers)
    assert planned.summary().startswith("The weights alone, 5.0 MiB, overflow")
    assert "overflow the chip's 4.9 MiB" in words(planned)
    assert "overflow" not in cl.plan_network(layers[:4], TARGET).summary()


def test_each_layer_is_planned_for_the_room_that_the_other_weights_leave():
    wide = cl.convolution((28, 28), 3, in_channels=64, out_channels=64)
    layers, alone = [wide, cl.matmul(1, 512, 512)], cl.plan(wide, TARGET)
    others = 4 * 512 * 512 // TARGET.tiles
    roomy = cl.plan_network(layers, TARGET)
    assert roomy.layers[0].peak_bytes == alone.peak_bytes + others == roomy.peak_bytes
    assert "lower bound" in roomy.summary() and "compile_network" in roomy.summary()
    tight = cl.plan_network(layers, TARGET.replace(bytes_per_tile=roomy.peak_bytes - 1))
    assert tight.fits and tight.cycles > roomy.cycles


def test_training_keeps_every_input_and_a_gradient_of_every_weight():
    layer = cl.convolution((32, 32), 1, in_channels=16, out_channels=16, batch=4)
    assert cl.plan_network([layer] * 20, TARGET).fits
    planned = cl.plan_network([layer] * 20, TARGET, training=True)
    held = planned.layers[-1].contents
    assert held["saved inputs"] == 19 * 4 * 16 * 32 * 32 * 4 // TARGET.tiles
    assert held["other weight gradients"] == held["other weights"] == 19 * 16 * 16 * 4 // 8
    assert planned.layers[0].fits and not planned.fits
    assert planned.summary().startswith("It does not fit")


def test_a_network_with_products_that_were_not_counted_says_so_first_and_never_fits():
    planned = cl.plan_network(cl.Network("part", LAYERS, ["Batch 1."], uncounted=["loop"]), TARGET)
    assert not planned.fits and planned.summary().startswith("The totals are incomplete")
    assert planned.summary().endswith("Batch 1.")


def test_a_plan_opens_in_pandas():
    planned = cl.plan_network(LAYERS, TARGET)
    frame = planned.to_frame()
    assert list(frame["name"]) == [NAME, "dense"] and frame["cycles"].sum() == planned.cycles


def test_a_check_that_could_not_tell_zeros_from_the_answer_says_so():
    nothing = cl.ConvParams(2, 1, input_truncation=[(0, 2)], input_padding=[(1, 1)])
    planned = cl.plan_network({"blank": nothing, "empty": SMALL.replace(batch=0)}, TARGET).check()
    assert planned.summary().startswith("Not checked: empty. Checked only in part: blank.")
    assert [problem[:18] for problem in planned.problems] == ["empty: not checked"]


def attention_between_layers(*absent):
    """Two 8 by 8 matrices of weights, and 64 keys. The `absent` have shapes only."""
    nodes = [node("MatMul", ["x", "u"], ["q"]), node("Transpose", ["q"], ["k"])]
    nodes += [node("MatMul", ["q", "k"], ["s"]), node("MatMul", ["s", "q"], ["a"])]
    nodes += [node("MatMul", ["a", "w"], ["y"])]
    built = model(nodes, {"x": (64, 8)}, dict.fromkeys("uw", whole_numbers(8, 8)))
    for tensor in built.graph.initializer:
        if tensor.name in absent:
            tensor.ClearField("raw_data")
            tensor.data_location = tensor.EXTERNAL
    return cl.read_network(built)


@pytest.mark.parametrize("absent", ["", "w", "uw"])
def test_unread_weights_count_and_keys_and_values_do_not(absent):
    assert cl.plan_network(attention_between_layers(*absent), TARGET).weight_bytes == 2 * 64 * 4


def test_an_input_may_be_weights_unless_it_is_a_stack_of_matrices():
    for shape, due in (((8, 8), 256), ((2, 8, 8), 0)):
        built = model([node("MatMul", ["x", "w"], ["y"])], {"x": (2, 4, 8), "w": shape})
        assert cl.plan_network(cl.read_network(built), TARGET).weight_bytes == due


def test_layers_without_values_do_not_fit_because_another_has_them():
    known = cl.Layer("known", SMALL, cl.random_operands(SMALL)[1])
    assert not cl.plan_network([known, *[cl.matmul(1, 512, 512)] * 5], TARGET).fits


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_modules_weights_are_what_does_not_follow_from_its_input(device):
    torch = pytest.importorskip("torch")

    class Masked(torch.nn.TransformerEncoderLayer):
        def forward(self, x):
            y = super().forward(x) @ (2 * self.linear1.weight)
            return y @ y.mT

    module = Masked(8, 2, 8, batch_first=True, device=device)
    network = cl.read_network(module, torch.zeros(2, 32, 8, device=device))
    assert cl.plan_network(network, TARGET).weight_bytes == (3 + 1 + 2 + 1) * 64 * 4


@pytest.mark.parametrize(
    ("operator", "w", "x", "settings"),
    [
        ("MatMul", (64, 32), (32, 2), {}),
        ("MatMul", (64, 32), (3, 32, 2), {}),  # the layer has a copy of W for each sample
        ("MatMul", (2, 32, 32), (32,), {}),
        ("Gemm", (32, 64), (32, 2), {"transA": 1}),
    ],
)
def test_weights_on_the_left_count(operator, w, x, settings):
    nodes = [node(operator, ["w", "x"], ["y"], **settings)]
    network = cl.read_network(model(nodes, {"x": x}, {"w": whole_numbers(*w)}))
    assert cl.plan_network(network, TARGET).weight_bytes == 2048 * 4
    assert cl.plan_network(network.with_params(input_type="half"), TARGET).weight_bytes == 2048 * 2


def chain_of_left_weights(as_inputs=False):
    nodes = [node("MatMul", [f"w{at}", f"x{at}"], [f"x{at + 1}"]) for at in range(8)]
    weights = {f"w{at}": whole_numbers(64, 64) for at in range(8)}
    inputs = {"x0": (64, 1)} | dict.fromkeys(weights if as_inputs else (), (64, 64))
    return cl.read_network(model(nodes, inputs, {} if as_inputs else weights))


@pytest.mark.parametrize("as_inputs", [False, True])
def test_weights_on_the_left_that_overflow_do_not_fit(as_inputs):
    target = TARGET.replace(bytes_per_tile=12_000)
    planned = cl.plan_network(chain_of_left_weights(as_inputs), target)
    assert all(layer.tensors_fit for layer in planned.layers)
    assert not planned.fits and not planned.weights_fit


def test_training_saves_the_activation_and_not_the_weights_on_its_left():
    held = cl.plan_network(chain_of_left_weights(), TARGET, training=True).layers[-1].contents
    assert held["saved inputs"] == 7 * 64 * 4 // TARGET.tiles
    assert held["other weights"] == held["other weight gradients"] == 7 * 4096 * 4 // TARGET.tiles


def test_an_input_that_has_met_weights_is_no_weight_itself():
    nodes = [node("MatMul", ["x", "w"], ["q"]), node("Transpose", ["q"], ["k"])]
    nodes += [node("MatMul", ["x", "k"], ["y"])]
    built = model(nodes, {"x": (64, 8)}, {"w": whole_numbers(8, 8)})
    assert cl.plan_network(cl.read_network(built), TARGET).weight_bytes == 64 * 4


def test_weights_with_a_low_rank_update_count():
    nodes = [node("MatMul", ["b", "a"], ["update"]), node("Add", ["w", "update"], ["merged"])]
    nodes += [node("MatMul", ["x", "merged"], ["y"])]
    weights = {"w": whole_numbers(32, 32), "b": whole_numbers(32, 1), "a": whole_numbers(1, 32)}
    network = cl.read_network(model(nodes, {"x": (2, 32)}, weights))
    assert cl.plan_network(network, TARGET).weight_bytes == (1024 + 32 + 32) * 4


def test_an_einsums_weights_may_be_an_input():
    built = model([node("Einsum", "xw", "y", equation="bi,oi->bo")], {"x": (2, 8), "w": (4, 8)})
    assert cl.plan_network(cl.read_network(built), TARGET).weight_bytes == 32 * 4


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("shape", "multiply"),
    [
        ((32,), lambda torch, w, x: w @ x),
        ((32, 2), lambda torch, w, x: (2 * w) @ x),
        ((3, 32, 2), lambda torch, w, x: w @ x),  # PyTorch's kernel gets these the other way round
        ((3, 32, 2), lambda torch, w, x: torch.bmm(w.expand(3, -1, -1), x)),
        ((3, 32, 2), lambda torch, w, x: torch.einsum("oi,bin->bon", w, x)),
        ((32, 2), lambda torch, w, x: torch.addmm(x[0], w, x)),
        ((2, 32), lambda torch, w, x: torch.nn.functional.linear(w, x)),
    ],
)
def test_a_modules_weights_on_the_left_count(shape, multiply, device):
    torch = pytest.importorskip("torch")

    class Left(torch.nn.Linear):
        def forward(self, x):
            return multiply(torch, self.weight, x)

    network = cl.read_network(Left(32, 64, device=device), torch.zeros(shape, device=device))
    assert cl.plan_network(network, TARGET).weight_bytes == 2048 * 4


def test_attention_among_learned_queries_adds_no_weights():
    nodes = [node("MatMul", ["learned", "w"], ["q"]), node("Transpose", ["q"], ["k"])]
    nodes += [node("MatMul", ["q", "k"], ["s"]), node("Add", ["s", "x"], ["y"])]
    weights = {"learned": whole_numbers(64, 8), "w": whole_numbers(8, 8)}
    network = cl.read_network(model(nodes, {"x": (64, 64)}, weights))
    assert cl.plan_network(network, TARGET).weight_bytes == (512 + 64) * 4


def chain_of_one_matrix():
    nodes = [node("MatMul", [f"x{at}", "w"], [f"x{at + 1}"]) for at in range(8)]
    return cl.read_network(model(nodes, {"x0": (1, 64)}, {"w": whole_numbers(64, 64)}))


def test_shared_weights_count_once_in_a_network_and_in_any_part_of_it():
    network, size = chain_of_one_matrix(), 64 * 64 * 4
    for layers in (network, network[3:], network[-1:]):
        planned = cl.plan_network(layers, TARGET)
        assert planned.weight_bytes == size
        assert not any("other weights" in layer.contents for layer in planned.layers)
    assert cl.plan_network([*network, *network], TARGET).weight_bytes == 2 * size


@pytest.mark.parametrize("suffix", [".json", ".yaml", ".csv"])
@pytest.mark.parametrize("make", [chain_of_left_weights, chain_of_one_matrix])
def test_a_written_network_never_has_fewer_weights(make, suffix, tmp_path):
    cl.write_network(make(), path := tmp_path / f"layers{suffix}")
    before, after = (cl.plan_network(each, TARGET).weight_bytes for each in (make(), path))
    assert after >= before if suffix == ".csv" else after == before
