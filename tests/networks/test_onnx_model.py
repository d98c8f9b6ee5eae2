"""Whole graphs: shapes, weights, what is left out, and damage."""

import random
from contextlib import suppress
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import convlab as cl
from tests.networks.onnx_models import model, node, onnx, read, whole_numbers

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
LAYER_COUNTS = {
    "bvlc_alexnet": 8,
    "densenet121": 121,
    "inception_v1": 58,
    "inception_v2": 70,
    "resnet50": 54,
    "shufflenet": 50,
    "squeezenet": 26,
    "vgg19": 19,
    "zfnet512": 8,
}
WEIGHTS = whole_numbers(4, 3, 3, 3)


def conv(source="x", weights="w"):
    return node("Conv", [source, weights], ["y"])


def classifier(shape):
    """A convolution, a flattening that the graph computes from shapes, and a dense layer."""
    nodes = [
        conv(),
        node("GlobalAveragePool", ["y"], ["pooled"]),
        node("Shape", ["pooled"], ["sizes"], end=1),
        node("Concat", ["sizes", "rest"], ["target"], axis=0),
        node("Reshape", ["pooled", "target"], ["flat"]),
        node("MatMul", ["flat", "dense"], ["z"]),
    ]
    return model(nodes, {"x": shape}, {"w": WEIGHTS, "rest": [-1], "dense": whole_numbers(4, 10)})


@pytest.mark.parametrize("name", LAYER_COUNTS)
def test_the_light_models_load_at_any_batch(name):
    network = cl.read_network(LIGHT / f"light_{name}.onnx", batch=3)
    assert len(network) == LAYER_COUNTS[name]
    assert {layer.params.batch for layer in network} == {3}
    assert all(layer.weights.shape == layer.params.weights_shape for layer in network)
    nodes = onnx.load(LIGHT / f"light_{name}.onnx").graph.node
    assert len(network) + sum(network.left_out.values()) == len(nodes)


def test_the_built_in_resnet50_is_onnxs():
    theirs = cl.read_network(LIGHT / "light_resnet50.onnx")
    ours = cl.read_network("resnet50")
    assert sorted(repr(layer.params) for layer in ours) == sorted(
        repr(layer.params) for layer in theirs
    )


@pytest.mark.parametrize("symbol", ["N", None, -1])
def test_a_symbolic_batch_is_one_unless_it_is_set(tmp_path, symbol):
    network = read(classifier((symbol, 3, 8, 8)), tmp_path)
    assert [layer.params.batch for layer in network] == [1, 1]
    assert "batch is symbolic" in network.notes[0]
    assert "1 GlobalAveragePool" in network.notes[-1]
    network = read(classifier((symbol, 3, 8, 8)), tmp_path, batch=5)
    assert [layer.params.batch for layer in network] == [5, 5]


def test_another_symbolic_size_asks_for_the_input_shape(tmp_path):
    built = classifier(("N", 3, "height", "width"))
    with pytest.raises(cl.ConvLabError, match=r"\(N, 3, height, width\).*input_shape="):
        read(built, tmp_path)
    for shape in [(2, 3, 9, 7), {"x": [2, 3, 9, 7]}]:
        assert read(built, tmp_path, input_shape=shape)[0].params.input_shape == (2, 3, 9, 7)
    with pytest.raises(cl.ConvLabError, match="3 dimensions"):
        read(built, tmp_path, input_shape=(3, 9, 7))


def test_after_an_unknown_operator_the_file_or_the_user_gives_the_shape(tmp_path):
    parts = [node("Mystery", ["x"], ["m"], domain="custom"), conv("m")], {"x": ("N", 9)}
    network = read(model(*parts, {"w": WEIGHTS}, declared={"m": ("N", 3, 5, 5)}), tmp_path, batch=2)
    assert network[0].params.input_shape == (2, 3, 5, 5)
    assert network.left_out == {"custom.Mystery": 1}
    with pytest.raises(cl.ConvLabError, match="input_shape={'m'"):
        read(model(*parts, {"w": WEIGHTS}), tmp_path)
    assert len(read(model(*parts, {"w": WEIGHTS}), tmp_path, input_shape={"m": (1, 3, 4, 4)})) == 1


def test_sizes_are_computed_by_the_models_own_opset(tmp_path):
    """Unsqueeze's axes later became an input, and LessOrEqual had no rule for shapes."""
    nodes = [
        node("Shape", ["x"], ["sizes"]),
        node("Gather", ["sizes", "zero"], ["batch"]),
        node("Unsqueeze", ["batch"], ["first"], axes=[0]),
        node("Concat", ["first", "rest"], ["target"], axis=0),
        node("LessOrEqual", ["x", "x"], ["mask"]),
        node("Where", ["mask", "x", "x"], ["masked"]),
        node("Reshape", ["masked", "target"], ["image"]),
        conv("image"),
    ]
    built = model(nodes, {"x": ("N", 60)}, {"w": WEIGHTS, "zero": 0, "rest": [3, 4, 5]}, opset=12)
    assert read(built, tmp_path, batch=2)[0].params.input_shape == (2, 3, 4, 5)


def test_one_shape_settles_inputs_that_share_their_symbols(tmp_path):
    nodes = [node("Mul", ["mask", "x"], ["masked"]), conv("masked")]
    inputs = {"mask": ("N", 1, 1, "width"), "x": ("N", 3, "height", "width")}
    network = read(model(nodes, inputs, {"w": WEIGHTS}), tmp_path, input_shape=(2, 3, 4, 5))
    assert (network[0].params.input_shape, network.notes) == ((2, 3, 4, 5), ("Left out: 1 Mul.",))
    inputs["mask"] = ("N", 1, 1, "length")
    with pytest.raises(cl.ConvLabError, match=r"mask \(N, 1, 1, length\), x .* as a dict"):
        read(model(nodes, inputs, {"w": WEIGHTS}), tmp_path, input_shape=(2, 3, 4, 5))


def test_a_size_that_depends_on_data_is_asked_for_where_it_arises(tmp_path):
    nodes = [
        node("NonZero", ["x"], ["found"]),
        node("Shape", ["found"], ["sizes"]),
        node("Concat", ["front", "sizes"], ["target"], axis=0),
        node("ConstantOfShape", ["target"], ["image"]),
        conv("image"),
    ]
    built = model(nodes, {"x": (1, 9, 9)}, {"w": WEIGHTS, "front": [1, 3]})
    with pytest.raises(cl.ConvLabError, match=r"NonZero .* input_shape={'found': \(3, \?\)}"):
        read(built, tmp_path)
    assert read(built, tmp_path, input_shape={"found": (3, 7)})[0].params.field == (3, 7)


def test_the_only_input_is_data_even_on_the_right_of_a_product(tmp_path):
    built = model([node("MatMul", ["w", "x"], ["y"])], {"x": ("N", 3, 5)}, {"w": WEIGHTS[0, 0]})
    assert read(built, tmp_path, batch=2).macs == 2 * 3 * 3 * 5


def test_weights_that_are_inputs_keep_their_shape(tmp_path):
    [layer] = read(model([conv()], {"x": (4, 3, 8, 8), "w": WEIGHTS.shape}), tmp_path, batch=2)
    assert (layer.params.batch, layer.params.out_channels, layer.weights) == (2, 4, None)


def test_weights_are_followed_through_constant_nodes(tmp_path):
    stored = onnx.numpy_helper.from_array(WEIGHTS.transpose(3, 2, 1, 0).astype(np.int8))
    nodes = [
        node("Constant", [], ["codes"], value=stored),
        node("DequantizeLinear", ["codes", "scale"], ["real"]),
        node("Transpose", ["real"], ["w"]),
        conv(),
    ]
    for opset in (10, 17, 21):
        built = model(nodes, {"x": (1, 3, 8, 8)}, {"scale": np.float32(0.5)}, opset)
        np.testing.assert_array_equal(read(built, tmp_path)[0].weights[0], WEIGHTS / 2)


def test_external_weights_may_be_missing(tmp_path):
    built = model([conv()], {"x": (1, 3, 8, 8)}, {"w": WEIGHTS})
    path = tmp_path / "model.onnx"
    onnx.save(built, path, save_as_external_data=True, location="weights", size_threshold=0)
    np.testing.assert_array_equal(cl.read_network(path)[0].weights[0], WEIGHTS)
    (tmp_path / "weights").unlink()
    network = cl.read_network(path)
    assert (network[0].weights, network[0].params.kernel) == (None, (3, 3))
    assert "External weights are missing" in network.notes[0]


@pytest.mark.parametrize(
    ("dtype", "expected", "notes"),
    [(np.float16, "half", 0), (np.float64, "float", 1), (ml_dtypes.bfloat16, "half", 1)],
)
def test_types(tmp_path, dtype, expected, notes):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    built = model([conv()], {"x": (1, 3, 8, 8)}, {"w": WEIGHTS.astype(dtype)}, element_type=code)
    network = read(built, tmp_path)
    assert (network[0].params.input_type, len(network.notes)) == (expected, notes)
    np.testing.assert_array_equal(network[0].weights[0], WEIGHTS)


def test_functions_are_opened_and_branches_are_counted(tmp_path):
    opsets = [onnx.helper.make_opsetid("", 17)]
    block = onnx.helper.make_function("own", "Block", ["x", "w"], ["y"], [conv()], opsets)
    branch = model([conv()], {}).graph
    nodes = [
        node("Block", ["x", "w"], ["first"], domain="own"),
        node("If", ["flag"], ["second"], then_branch=branch, else_branch=branch),
    ]
    built = model(nodes, {"x": (1, 3, 8, 8), "flag": ()}, {"w": WEIGHTS}, functions=[block])
    network = read(built, tmp_path)
    assert (len(network), network.left_out) == (1, {"If": 1, "Conv inside If": 2})


@pytest.mark.parametrize(("flag", "field"), [(True, (6, 6)), (False, (8, 8))])
def test_a_branch_that_is_decided_is_followed(tmp_path, flag, field):
    branches = {
        "then_branch": model([node("Conv", ["x", "own"], ["a"])], {}, {"own": WEIGHTS[:3]}).graph,
        "else_branch": model([node("Relu", ["x"], ["b"])], {}).graph,
    }
    nodes = [node("If", ["flag"], ["chosen"], **branches), conv("chosen")]
    network = read(model(nodes, {"x": (1, 3, 8, 8)}, {"w": WEIGHTS, "flag": flag}), tmp_path)
    assert (len(network), network[-1].params.field) == (1 + flag, field)


def test_a_huge_computed_constant_is_not_computed(tmp_path):
    nodes = [node("Tile", ["seed", "repeats"], ["w"]), conv()]
    constants = {"seed": WEIGHTS, "repeats": [2**40, 1, 1, 1]}
    [layer] = read(model(nodes, {"x": (1, 3, 8, 8)}, constants), tmp_path)
    assert (layer.params.out_channels, layer.weights) == (2**42, None)


def test_damage_is_refused_or_harmless(tmp_path):
    content, path = classifier(("N", 3, 8, 8)).SerializeToString(), tmp_path / "damaged.onnx"
    for broken in (b"", b"not a model", content[:-9], content[: len(content) // 2]):
        path.write_bytes(broken)
        with pytest.raises(cl.ConvLabError, match="not an ONNX model, or it is damaged"):
            cl.read_network(path)
    generator = random.Random(0)
    for _ in range(400):
        changed = bytearray(content)
        changed[generator.randrange(len(content))] = generator.randrange(256)
        path.write_bytes(changed)
        with suppress(cl.ConvLabError):
            assert repr(cl.read_network(path)).startswith("damaged")


def test_too_many_layers(tmp_path):
    with pytest.raises(cl.ConvLabError, match="10,001 layers, over the limit of 10,000"):
        read(model([conv()] * 10_001, {"x": (1, 3, 8, 8)}, {"w": WEIGHTS}), tmp_path)


def test_the_gates_of_a_recurrent_layer_are_said_to_be_left_out():
    weights = {"w": whole_numbers(1, 20, 4), "r": whole_numbers(1, 20, 5)}
    lstm = model([node("LSTM", [*"xwr"], ["y"], hidden_size=5)], {"x": (3, 2, 4)}, weights)
    gates = cl.read_network(lstm).left_out
    assert (gates["Sigmoid inside LSTM"], gates["Tanh inside LSTM"]) == (3 * 3, 3 * 2)
