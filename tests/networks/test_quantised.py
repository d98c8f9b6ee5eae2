"""Quantised models, in the forms that onnxruntime's quantiser writes."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node as node

import convlab as cl

quantization = pytest.importorskip("onnxruntime.quantization")
from tests.networks.random_graphs import build, with_onnxruntime  # noqa: E402

CHIP = cl.Target.named("mk2", tiles=4)
DIGITS = cl.digits()
FEEDS = {"image": DIGITS.images[:4]}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"image": DIGITS.images[100:132]}])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_each_form_is_read_and_runs_to_within_one_step(form, per_channel, tmp_path):
    path, unsigned = tmp_path / "quantised.onnx", quantization.QuantType.QUInt8
    # Where processors lack VNNI, onnxruntime's own sums saturate unless weights have 7 bits.
    settings = {"per_channel": per_channel, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(DIGITS.model, path, weight_type=unsigned, **settings)
    else:
        settings |= {"quant_format": quantization.QuantFormat[form], "activation_type": unsigned}
        quantization.quantize_static(DIGITS.model, path, Calibration(), **settings)
    layers, originals = cl.read_network(path), cl.read_network(DIGITS.model)
    assert [layer.params for layer in layers] == [layer.params for layer in originals]
    for layer, original in zip(layers, originals) if form != "dynamic" else ():
        np.testing.assert_allclose(layer.weights, original.weights, atol=0.05)
        np.testing.assert_allclose(layer.bias, original.bias, atol=0.001)

    run, [wanted] = cl.run_network(path, FEEDS, CHIP), with_onnxruntime(path, FEEDS)
    assert np.abs(run.outputs[0] - wanted).max() <= 1.01 * np.ptp(wanted) / 128
    assert np.mean(np.isclose(run.outputs[0], wanted, atol=1e-3)) > 0.8
    assert run.weight_bytes.sum() < 1.1 * sum(layer.weights.size for layer in originals)


def codes(random, dtype, *shape):
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def test_integer_sums_are_exact_beyond_what_float_can_hold():
    random = np.random.default_rng(0)
    x, w = (codes(random, np.uint8, *shape) | 128 for shape in ((3, 4001), (4001, 5)))
    built = build([node("MatMulInteger", ["x", "w"], ["y"])], {"x": x}, {"w": w}, ["y"], 13)
    run, exact = cl.run_network(built, x, CHIP), x.astype(int) @ w.astype(int)
    assert exact.min() > 2**24 and np.array_equal(run.outputs[0], exact)
    assert len(run["y"].plans) > 1 and run.first_difference({"y": exact + 1}) == "y"


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("operator", "operands", "attributes"),
    [
        ("Add", 2, {}),
        ("Mul", 2, {}),
        ("Concat", 2, {"axis": 1}),
        ("Sigmoid", 1, {}),
        ("LeakyRelu", 1, {"alpha": 0.2}),
        ("GlobalAveragePool", 1, {"channels_last": 0}),
        ("AveragePool", 1, {"kernel_shape": [2, 2]}),
        ("Softmax", 1, {"axis": 1, "opset": 13}),
        ("Softmax", 1, {"axis": 3, "opset": 11}),
    ],
)
def test_the_operators_between_quantised_layers(operator, operands, attributes, dtype):
    random = np.random.default_rng(1)
    feeds = {name: codes(random, dtype, 1, 4, 5, 5) for name in "ab"[:operands]}
    constants = {"as": np.float32(0.011), "bs": np.float32(0.007), "ys": np.float32(1 / 256)}
    lowest = np.iinfo(dtype).min
    constants |= {"az": dtype(lowest + 90), "bz": dtype(20), "yz": dtype(lowest)}
    constants = {name: np.asarray(value) for name, value in constants.items()}
    inputs = [name + part for name in feeds for part in ("", "s", "z")]
    inputs = ["ys", "yz", *inputs] if operator == "Concat" else [*inputs, "ys", "yz"]
    nodes = [node(f"QLinear{operator}", inputs, ["y"], domain="com.microsoft", **attributes)]
    built = build(nodes, feeds, constants, ["y"], 13)
    [got], [wanted] = cl.run_network(built, feeds, CHIP).outputs, with_onnxruntime(built, feeds)
    assert np.ptp(got) > 4 and np.abs(got - wanted).max() <= 1


def test_what_is_not_a_number_takes_the_lowest_code():
    x, numbers = np.float32([np.nan, 1]), {"s": np.ones((), "f"), "z": np.zeros((), "i1")}
    built = build([node("QuantizeLinear", list("xsz"), ["y"])], {"x": x}, numbers, ["y"], 13)
    assert cl.run_network(built, x, CHIP).outputs[0].tolist() == [-128, 1]


@pytest.mark.parametrize("operator", ["Identity", "Transpose"])
def test_weights_take_the_room_of_their_codes_and_their_scales(operator):
    nodes = [
        node("DequantizeLinear", ["codes", "scales"], ["real"]),
        node(operator, ["real"], ["w"]),
        node("MatMul", ["x", "w"], ["y"]),
    ]
    x, numbers = np.ones(16, "f"), {"codes": np.ones((16, 16), "i1"), "scales": np.ones(16, "f")}
    run = cl.run_network(build(nodes, {"x": x}, numbers, ["y"], 13), x, CHIP)
    assert run.weight_bytes.sum() == 16 * 16 + 4 * 16


def test_a_layout_that_is_not_handled_is_refused():
    x, numbers = np.ones((1, 2, 2, 3), np.uint8), {"s": np.ones((), "f"), "z": np.ones((), "u1")}
    pool = node("QLinearGlobalAveragePool", list("xszsz"), ["y"], domain="com.microsoft")
    pool.attribute.append(onnx.helper.make_attribute("channels_last", 1))
    with pytest.raises(cl.ConvLabError, match="channels_last=1 is not handled"):
        cl.run_network(build([pool], {"x": x}, numbers, ["y"], 13), x, CHIP)
