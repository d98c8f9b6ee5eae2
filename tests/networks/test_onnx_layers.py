"""Each operator's values, against onnxruntime."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import convlab as cl
from tests.networks.onnx_models import forward, model, node, read, run, whole_numbers


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@st.composite
def conv_cases(draw, operator):
    """Attributes, each of which may be absent, and the shapes of input, weights and bias."""
    rank = draw(st.integers(1, 3))

    def numbers(low, high, count=rank):
        return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    kernel, (batch, ins, outs, groups) = numbers(1, 3), numbers(1, 3, 4)
    choices = {
        "group": groups,
        "kernel_shape": kernel,
        "strides": numbers(1, 3),
        "dilations": numbers(1, 2),
        "pads": numbers(0, 2, 2 * rank),
        "auto_pad": draw(st.sampled_from(["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])),
    }
    attributes = {key: value for key, value in choices.items() if draw(st.booleans())}
    if attributes.get("auto_pad", "NOTSET") != "NOTSET":
        attributes.pop("pads", None)
    groups, field = attributes.get("group", 1), numbers(5, 7)
    strides, dilations = (attributes.get(key, [1] * rank) for key in ("strides", "dilations"))
    is_same = "SAME" in attributes.get("auto_pad", "")
    weights = (groups * outs, ins, *kernel)
    if operator == "Conv":
        # onnxruntime refuses SAME with dilation, and crops where the stride exceeds the kernel.
        assume(not is_same or (max(dilations) == 1 and np.less_equal(strides, kernel).all()))
    else:
        weights = (groups * ins, outs, *kernel)
        if draw(st.booleans()):
            attributes["output_padding"] = [draw(st.integers(0, step - 1)) for step in strides]
        if draw(st.integers(0, 2)) == 0:
            attributes["output_shape"] = [
                (size - 1) * step + (taps - 1) * gap + 1 + draw(st.integers(-3, step - 1))
                for size, step, taps, gap in zip(field, strides, kernel, dilations)
            ]
    return attributes, (batch, groups * ins, *field), weights, draw(st.booleans()) * groups * outs


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
@settings(max_examples=200)
@given(data=st.data())
def test_convolutions_match_onnxruntime(folder, operator, data):
    attributes, shape, weights, biases = data.draw(conv_cases(operator))
    constants = {"w": whole_numbers(*weights)} | ({"b": whole_numbers(biases)} if biases else {})
    built = model([node(operator, ["x", *constants], ["y"], **attributes)], {"x": shape}, constants)
    x = whole_numbers(*shape)
    [layer] = read(built, folder)
    np.testing.assert_array_equal(forward(layer, x), run(built, x=x), strict=False)


@pytest.mark.parametrize(
    ("x", "w", "attributes", "expected"),
    [
        ([1, 2, 3], [1, 10], {"dilations": [2]}, [20, 31, 2]),
        ([1, 2, 3, 4], [1], {"strides": [4]}, [1]),
    ],
)
def test_same_padding_where_onnxruntime_is_no_guide(folder, x, w, attributes, expected):
    conv = node("Conv", ["x", "w"], ["y"], auto_pad="SAME_UPPER", **attributes)
    [layer] = read(model([conv], {"x": (1, 1, len(x))}, {"w": np.float32([[w]])}), folder)
    assert forward(layer, x).ravel().tolist() == expected


@pytest.mark.parametrize("addend", [None, (), (1,), (5,), (1, 5)])
@pytest.mark.parametrize(("left", "right"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gemm_matches_onnxruntime(folder, left, right, addend):
    x, w = whole_numbers(3, 4), whole_numbers(4, 5)
    constants = {"w": w.T if right else w}
    constants |= {} if addend is None else {"c": whole_numbers(*addend) + 7}
    gemm = node("Gemm", ["x", *constants], ["y"], transA=left, transB=right, alpha=0.5, beta=2.0)
    fed = x.T if left else x
    built = model([gemm], {"x": fed.shape}, constants)
    [layer] = read(built, folder)
    np.testing.assert_array_equal(forward(layer, x)[..., 0], run(built, x=fed))


def test_a_gemm_term_that_differs_by_row_is_no_bias(folder):
    constants = {"w": whole_numbers(4, 5), "c": whole_numbers(3, 5)}
    network = read(model([node("Gemm", ["x", "w", "c"], ["y"])], {"x": (3, 4)}, constants), folder)
    assert network[0].bias is None
    assert "differs by row" in network.notes[0]


@pytest.mark.parametrize(
    ("left", "right"),
    [((3, 4), (4, 5)), ((2, 3, 4), (4, 5)), ((4,), (4, 5)), ((3, 4), (4,)), ((4,), (4,))],
)
def test_matmul_matches_onnxruntime(folder, left, right):
    built = model([node("MatMul", ["x", "w"], ["y"])], {"x": left}, {"w": whole_numbers(*right)})
    x = whole_numbers(*left)
    [layer] = read(built, folder)
    np.testing.assert_array_equal(forward(layer, x).ravel(), run(built, x=x).ravel())


def test_stacked_matrices_are_groups(folder):
    x, w = whole_numbers(2, 6, 3, 4), whole_numbers(6, 4, 5)
    built = model([node("MatMul", ["x", "w"], ["y"])], {"x": x.shape}, {"w": w})
    [layer] = read(built, folder)
    assert layer.params == cl.matmul(2 * 3, 4, 5, groups=6)
    y = forward(layer, x.swapaxes(1, 2)).reshape(2, 3, 6, 5).swapaxes(1, 2)
    np.testing.assert_array_equal(y, run(built, x=x))


def test_multi_conv_is_its_convolutions(folder):
    constants = {"w0": whole_numbers(4, 2, 3, 2), "w1": whole_numbers(3, 5, 2)}
    constants |= {"b1": whole_numbers(3), "w2": whole_numbers(2, 3, 1)}
    inputs = {"x0": (1, 4, 8, 9), "x1": (2, 5, 7)}
    attributes = {"strides": [2, 1, 3], "dilations": [1, 2, 2], "pads": [0, 1, 2, 3, 1, 0]}
    attributes |= {"__available_memory": [0.6, 0.3], "__partials_type": ["half", "FLOAT"]}
    attributes |= {"numConvs": 2, "planType": "serial", "cycleBackOff": 0.2, "name": "both"}
    sources = ["x0", "w0", "", "x1", "w1", "b1"]
    multi = node("MultiConv", sources, ["y0", "y1"], domain="ai.graphcore", **attributes)
    network = read(model([multi, node("Conv", ["y1", "w2"], ["z"])], inputs, constants), folder)
    singles = [
        node(
            "Conv", sources[:2], ["y"], strides=[2, 1], dilations=[1, 2], pads=[0, 1, 2, 3], group=2
        ),
        node("Conv", sources[3:], ["y"], strides=[3], dilations=[2], pads=[1, 0]),
    ]
    for layer, single, (name, shape) in zip(network, singles, inputs.items()):
        x = whole_numbers(*shape)
        expected = run(model([single], {name: shape}, constants), **{name: x})
        np.testing.assert_array_equal(forward(layer, x), expected)
    assert network["both[1]"].options == {"availableMemoryProportion": 0.3, "partialsType": "float"}
    assert network.multi_convs == ((range(2), {"planType": "serial", "cycleBackOff": 0.2}),)
    assert network[2].params.input_shape == network[1].params.output_shape


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"strides": [0, 1]}, r"strides\[0\] must be at least 1"),
        ({"strides": [1]}, "strides has 1 entries"),
        ({"pads": [1, 1]}, "pads has 2 entries, but needs 4"),
        ({"group": 2}, "input has 3 channels"),
        ({"kernel_shape": [5, 5]}, "kernel_shape is"),
        ({"auto_pad": "SAME"}, "auto_pad must be"),
        ({"dilations": [9, 9]}, "kernel is 19 wide"),
    ],
)
def test_a_bad_attribute_names_its_node(folder, attributes, message):
    conv = node("Conv", ["x", "w"], ["y"], name="stem", **attributes)
    with pytest.raises(cl.ConvLabError, match=f"Conv 'stem': .*{message}"):
        read(model([conv], {"x": (1, 3, 8, 8)}, {"w": whole_numbers(4, 3, 3, 3)}), folder)


def test_no_memory_in_a_popart_model_asks_for_the_least(tmp_path):
    conv = node("Conv", ["x", "w"], ["y"], **{"__available_memory": 0.0})
    built = model([conv], {"x": (1, 4, 8)}, {"w": whole_numbers(4, 4, 3)})
    assert read(built, tmp_path)[0].options == {"availableMemoryProportion": "least"}
