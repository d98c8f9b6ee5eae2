"""The importer: true shapes, a new batch, written-out operators, the host, and errors."""

import tracemalloc

import numpy as np
import pytest

import convlab as cl
from convlab.networks.reading.sources import load_model
from tests.networks.onnx_models import evaluated, model, node, onnx, whole_numbers

pytest.importorskip("onnxruntime")
from tests.networks.random_graphs import RandomGraph, build, with_onnxruntime  # noqa: E402

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def agreeing(nodes, feeds, constants=None, outputs="y", opset=17):
    """The graph, once its values have been compared with onnxruntime's."""
    constants = {name: np.asarray(values) for name, values in (constants or {}).items()}
    built = build(nodes, feeds, constants, outputs, opset)
    for got, wanted in zip(evaluated(built, feeds), with_onnxruntime(built, feeds), strict=True):
        np.testing.assert_allclose(got, wanted, atol=2e-5, rtol=1e-5, strict=True)
    return load_model(built).graph()


def macs(graph):
    return sum(each.layer.params.macs for node in graph.nodes for each in node.products())


def branch(*nodes):
    outputs = [onnx.helper.make_tensor_value_info(nodes[-1].output[0], 1, None)]
    return onnx.helper.make_graph(nodes, "branch", [], outputs)


@pytest.mark.parametrize("seed", range(100, 116))
def test_the_shapes_of_random_graphs_are_onnxruntimes(seed):
    random = RandomGraph(seed)
    graph = load_model(random.model).graph()
    assert all(graph.tensors[name].shape == x.shape for name, x in random.tensors.items())
    assert "host" not in [each.kind for each in graph.nodes]


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool", "LpPool"])
def test_no_window_starts_in_the_padding(pool):
    settings = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    nodes = [node(pool, ["x"], ["p"], **settings), node("Conv", ["p", "w"], ["y"])]
    built = model(nodes, {"x": (1, 1, 17, 17)}, {"w": normal(1, 1, 1, 1)}, opset=20)
    [wanted] = with_onnxruntime(built, {"x": normal(1, 1, 17, 17)})
    assert cl.read_network(built)[0].params.field == wanted.shape[2:] == (9, 9)


@pytest.mark.parametrize("way", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(
    ("pool", "kernel", "stride", "dilation"),
    [("MaxPool", 3, 1, 2), ("MaxPool", 2, 2, 3), ("AveragePool", 1, 5, 1)],
)
def test_same_pools(way, pool, kernel, stride, dilation):
    settings = {"kernel_shape": [kernel], "strides": [stride], "dilations": [dilation]}
    agreeing([node(pool, ["x"], ["y"], auto_pad=way, **settings)], {"x": normal(1, 2, 9)}, opset=19)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("last", [1.1, 2])
def test_a_scale_that_is_too_slight_to_change_a_size(mode, last):
    nodes = [node("Resize", ["x", "", "scales"], ["y"], mode=mode)]
    agreeing(nodes, {"x": normal(1, 1, 6, 6)}, {"scales": np.float32([1, 1, 1.1, last])})


def with_a_layer(first, constants):
    nodes = [first, node("Conv", ["a", "w"], ["y"])]
    return model(nodes, {"x": (1, 1, 4, 4)}, {"w": normal(2, 1, 1, 1)} | constants)


@pytest.mark.parametrize(
    ("first", "sizes"),
    [
        (node("Resize", ["x", "", "", "k"], ["a"]), [1, 1, 8, 8]),
        (node("Reshape", ["x", "k"], ["a"]), [1, 1, 2, 8]),
        (node("Reshape", ["x", "k"], ["a"]), [1, 1, -1, 8]),
        (node("Reshape", ["x", "k"], ["a"]), [-1, 1, 2, 8]),
        (node("Reshape", ["x", "k"], ["a"]), [0, 1, 2, -1]),
        (node("Expand", ["x", "k"], ["a"]), [1, 1, 4, 4]),
    ],
)
def test_a_new_batch_goes_into_constant_shapes(first, sizes):
    built, x = with_a_layer(first, {"k": sizes}), normal(4, 1, 4, 4)
    before = built.SerializeToString()
    assert cl.read_network(built, batch=4)[0].params.batch == 4
    graph = load_model(built).graph(batch=4)
    one_by_one = [with_onnxruntime(built, {"x": sample[None]})[0][0] for sample in x]
    np.testing.assert_allclose(graph.walk(graph.arrays(x))["y"], one_by_one, atol=1e-6)
    assert built.SerializeToString() == before


@pytest.mark.parametrize(
    ("first", "constants"),
    [
        (node("Slice", ["x", "zero", "one"], ["a"]), {"zero": [0], "one": [1]}),
        (node("Gather", ["x", "zero"], ["a"]), {"zero": [0]}),
        (node("Concat", ["x", "token"], ["a"], axis=2), {"token": normal(1, 1, 1, 4)}),
        (node("Concat", ["x", "token"], ["a"], axis=0), {"token": normal(1, 1, 4, 4)}),
        (node("ScatterND", ["x", "at", "v"], ["a"]), {"at": [[0, 0, 0]], "v": normal(1, 4)}),
        (node("Transpose", ["x"], ["a"], perm=[1, 3, 0, 2]), {"w": normal(2, 4, 1, 1)}),
    ],
    ids=lambda each: getattr(each, "op_type", ""),
)
def test_a_batch_that_is_baked_in_never_passes(first, constants):
    built = with_a_layer(first, constants)
    assert len(cl.read_network(built)) == 1
    for change in ({"batch": 4}, {"input_shape": (4, 1, 4, 4)}):
        with pytest.raises(cl.ConvLabError, match="export it with a dynamic batch"):
            cl.read_network(built, **change)
        with pytest.raises(cl.ConvLabError, match="export it with a dynamic batch"):
            load_model(built).graph(**change)


@pytest.mark.parametrize(
    "first", [node("Resize", ["x", "", "", "k"], ["a"]), node("Reshape", ["x", "rest"], ["a"])]
)
def test_a_batch_that_is_symbolic_in_name_only_never_passes(first):
    built = with_a_layer(first, {"k": [1, 1, 8, 8], "rest": [1, 1, -1, 4]})
    built.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    with pytest.raises(cl.ConvLabError, match="export it with a dynamic batch"):
        cl.read_network(built, batch=4)


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        ([node("Reshape", ["x", "k"], ["y"])], {"k": [3, -1]}),
        (  # as PyTorch writes x[arange(len(x)), x.argmax(1)]
            [
                node("ArgMax", ["x"], ["best"], axis=1, keepdims=0),
                node("Add", ["best", "starts"], ["at"]),
                node("Reshape", ["x", "k"], ["flat"]),
                node("Gather", ["flat", "at"], ["y"]),
            ],
            {"starts": [0], "k": [-1]},
        ),
    ],
)
def test_a_new_batch_never_mixes_samples_up(nodes, constants):
    loaded = load_model(model(nodes, {"x": (1, 3)}, constants))
    assert loaded.graph().batch == 1
    with pytest.raises(cl.ConvLabError, match="export it with a dynamic batch"):
        loaded.graph(batch=2)


def test_memory_does_not_grow_with_the_batch():
    nodes = [
        node("Shape", ["x"], ["sizes"]),
        node("Expand", ["one", "sizes"], ["mask"]),
        node("Neg", ["mask"], ["negative"]),
        node("Add", ["x", "negative"], ["a"]),
        node("MaxPool", ["a"], ["y"], kernel_shape=[2]),
    ]
    loaded = load_model(model(nodes, {"x": ("N", 8, 8)}, {"one": np.float32(1)}))
    loaded.graph(batch=1)
    tracemalloc.start()
    graph = loaded.graph(batch=10**6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert graph.tensors["y"].shape == (10**6, 8, 7) and peak < 10**6


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "mobilenetv2", "vgg16"])
def test_a_built_in_networks_graph_has_its_layers_and_no_values(name):
    graph = load_model(name).graph(batch=3)
    layers = [each.layer for node in graph.nodes for each in node.products()]
    listed = cl.read_network(name, batch=3)
    assert [(x.name, x.params) for x in layers] == [(x.name, x.params) for x in listed]
    with pytest.raises(cl.ConvLabError, match="shapes only"):
        graph.arrays(np.zeros((3, 3, 224, 224)))


@pytest.mark.parametrize(
    ("equation", "shapes", "count"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)], 2 * 3 * 4 * 5 * 6),
        ("...ij, ...jk", [(2, 1, 3, 4), (1, 5, 4, 2)], 2 * 5 * 3 * 4 * 2),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)], 2 * 3 * 4 + 2 * 4 * 5),
        ("iij,jk->ki", [(3, 3, 4), (4, 2)], 3 * 4 * 2),
        ("cb,ba", [(2, 3), (3, 4)], 2 * 3 * 4),
        ("ijk,jl->l", [(2, 3, 4), (3, 5)], 3 * 5),
        ("i,i", [(4,), (4,)], 4),
        ("i,j->ij", [(3,), (4,)], 0),
        ("ii", [(3, 3)], 0),
    ],
)
def test_einsum_is_matrix_products(equation, shapes, count):
    feeds = {f"x{at}": normal(*shape) for at, shape in enumerate(shapes)}
    graph = agreeing([node("Einsum", list(feeds), ["y"], equation=equation)], feeds)
    assert macs(graph) == count and "host" not in [each.kind for each in graph.nodes]


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "given", "settings"),
    [
        ("LSTM", "", {}),
        ("LSTM", "blhcp", {"clip": 0.7}),
        ("LSTM", "b", {"input_forget": 1}),
        ("GRU", "blh", {}),
        ("GRU", "bh", {"linear_before_reset": 1}),
        ("GRU", "", {"activations": ["HardSigmoid", "LeakyRelu"], "activation_alpha": [0.3, 0.1]}),
        ("RNN", "blh", {"activations": ["Relu"]}),
    ],
)
def test_recurrent_layers_are_matrix_products(operator, given, settings, direction):
    steps, batch, width, size = 4, 3, 2, 5
    ways, rows = 1 + (direction == "bidirectional"), size * {"LSTM": 4, "GRU": 3}.get(operator, 1)
    settings = {key: x * ways if isinstance(x, list) else x for key, x in settings.items()}
    if "activation_alpha" in settings:
        settings["activation_beta"] = [0.4] * ways
    constants = {"w": normal(ways, rows, width), "r": normal(ways, rows, size) / 2}
    constants |= {"b": normal(ways, 2 * rows), "p": normal(ways, 3 * size)}
    constants["l"] = np.int32([4, 0, 2])  # an empty sequence ends in zeros, whatever its start
    constants |= {"h": normal(ways, batch, size), "c": normal(ways, batch, size)}
    inputs = [*"xwr", *(x * (x in given) for x in "blhcp"[: 5 if operator == "LSTM" else 3])]
    outputs = "yzv" if operator == "LSTM" else "yz"
    layer = node(operator, inputs, outputs, hidden_size=size, direction=direction, **settings)
    graph = agreeing([layer], {"x": normal(steps, batch, width)}, constants, outputs)
    assert macs(graph) == ways * steps * batch * rows * (width + size)
    assert "host" not in [each.kind for each in graph.nodes]


def test_the_first_axis_of_a_sequence_is_not_taken_for_its_batch():
    weights = {"w": normal(1, 5, 3), "r": normal(1, 5, 5)}
    built = model([node("RNN", list("xwr"), ["y"], hidden_size=5)], {"x": (4, 1, 3)}, weights)
    assert cl.read_network(built).macs == 4 * 5 * 8
    with pytest.raises(cl.ConvLabError, match="batch is not where"):
        cl.read_network(built, batch=8)


def test_the_directions_of_a_state_are_not_taken_for_its_batch():
    layer = node("RNN", [*"twr", "", "", "h"], ["y"], hidden_size=5)
    nodes = [node("Transpose", ["x"], ["t"], perm=[1, 0, 2]), layer]
    weights = {"w": normal(1, 5, 3), "r": normal(1, 5, 5)}
    with pytest.raises(cl.ConvLabError, match="dynamic batch"):
        cl.read_network(model(nodes, {"x": (1, 4, 3), "h": (1, 1, 5)}, weights), batch=8)


def test_too_many_steps_are_rejected_before_they_are_written_out():
    weights = {"w": normal(1, 5, 3), "r": normal(1, 5, 5)}
    built = model([node("RNN", list("xwr"), ["y"], hidden_size=5)], {"x": (10**9, 1, 3)}, weights)
    with pytest.raises(cl.ConvLabError, match="over the limit of 10,000"):
        cl.read_network(built)


def test_attention_nodes_that_share_a_name_keep_their_own_tensors():
    nodes = [node("Attention", [x] * 3, [y], "same") for x, y in ("xa", "ay")]
    graph = load_model(model(nodes, {"x": (1, 2, 3, 4)}, opset=23)).graph()
    assert macs(graph) == 2 * 2 * (2 * 3 * 3 * 4)
    assert len({each.name for each in graph.nodes}) == len(graph.nodes)


def test_shapes_and_decided_branches_are_folded():
    sides = {"then_branch": "Neg", "else_branch": "Abs"}
    sides = {side: branch(node(operator, ["x"], ["inner"])) for side, operator in sides.items()}
    nodes = [node("Size", ["x"], ["size"]), node("Less", ["size", "three"], ["is_short"])]
    nodes += [node("If", ["is_short"], [name], **sides) for name in "yz"]
    for length, operator in ((2, "Neg"), (4, "Abs")):
        graph = agreeing(nodes, {"x": normal(length)}, {"three": 3}, "yz")
        assert [each.operator for each in graph.nodes] == [operator, "Identity"] * 2


@pytest.mark.parametrize("split", [(), (2,), ([1, 3, 1],)])
def test_a_member_of_a_split_sequence_is_cut_out_on_the_tiles(split):
    cut = node(
        "SplitToSequence", ["x", *["split"] * len(split)], ["all"], axis=1, keepdims=len(split)
    )
    nodes = [cut, node("SequenceAt", ["all", "at"], ["y"])]
    graph = agreeing(nodes, {"x": normal(3, 5)}, {"at": -2} | dict(zip(["split"], split)))
    assert graph.nodes[0].operator == "Slice"


def test_what_tiles_lack_runs_on_the_host_and_comes_back():
    nodes = [
        node("MaxPool", ["x"], ["pooled", "where"], kernel_shape=[2]),
        node("TopK", ["pooled", "k"], ["best", "at"]),
        node("MatMul", ["best", "w"], ["y"]),
    ]
    constants = {"k": [3], "w": normal(3, 2)}
    graph = agreeing(nodes, {"x": normal(1, 1, 9)}, constants, ["y", "where"])
    assert [each.kind for each in graph.nodes] == ["host", "host", "product"]
    assert not graph.incomplete


def test_the_indices_of_a_pool_count_from_the_start_of_the_tensor():
    nodes = [node("MaxPool", ["x"], ["y", "z"], kernel_shape=[2, 2])]
    agreeing(nodes, {"x": normal(2, 2, 4, 4)}, outputs="yz")


@pytest.mark.parametrize("opset", [11, 13])
def test_hardmax_follows_its_opset(opset):
    agreeing([node("Hardmax", ["x"], ["y"], axis=1)], {"x": normal(2, 4, 3)}, opset=opset)


@pytest.mark.parametrize("condition", ["", "yes"])
def test_a_loop_runs_on_the_host_with_or_without_a_condition(condition):
    body = onnx.parser.parse_graph("""
        body (int64 step, bool on, float[2, 2] a) => (bool still, float[2, 2] b, float[2, 2] c)
        { still = Identity(on)  b = MatMul(a, w)  c = Neg(a) }
    """)
    nodes = [node("Loop", ["trips", condition, "x"], ["y", "z"], body=body)]
    constants = {"trips": 3, "yes": True, "w": normal(2, 2)}
    assert agreeing(nodes, {"x": normal(2, 2)}, constants, "yz").uncounted == ("Loop 'y'",)


def test_a_product_whose_shape_depends_on_the_data_makes_the_totals_incomplete():
    nodes = [
        node("NonZero", ["x"], ["found"]),
        node("Cast", ["found"], ["real"], to=1),
        node("MatMul", ["w", "real"], ["many"], "product"),
        node("ReduceSum", ["many"], ["total"], keepdims=0),
        node("Softsign", ["total"], ["y"]),
    ]
    feeds, constants = {"x": np.float32([0, 1, 0, 2])}, {"w": normal(3, 1)}
    graph = agreeing(nodes, feeds, constants)
    assert [each.kind for each in graph.nodes] == ["host"] * 4 + ["elementwise"]
    assert "incomplete: products in MatMul 'product'" in graph.incomplete
    built = model(nodes, {"x": [4]}, constants, declared={"real": (1, 1)})
    assert load_model(built).graph().incomplete  # the file's word is not taken
    told = load_model(built).graph(input_shape={"found": (1, 3)})
    assert macs(told) == 9 and not told.incomplete
    with pytest.raises(
        cl.ConvLabError, match=r"'found' should have shape \(1, 3\), but has \(1, 2"
    ):
        told.walk(feeds)


def test_products_in_a_branch_that_the_data_decide_are_not_passed_over():
    sides = {"then_branch": branch(node("MatMul", ["x", "w"], ["a"]))}
    sides["else_branch"] = branch(node("Neg", ["x"], ["b"]))
    nodes = [node("If", ["flag"], ["y"], **sides)]
    feeds, constants = {"x": normal(2, 2), "flag": np.array(True)}, {"w": normal(2, 2)}
    assert agreeing(nodes, feeds, constants).uncounted == ("If 'y'",)
    network = cl.read_network(build(nodes, feeds, constants, "y", 17))
    assert "incomplete" in network.title and network.notes[0].startswith(
        "The totals are incomplete"
    )


@pytest.mark.parametrize(("dtype", "largest"), [("int32", 9), ("int32", 20_000), ("int64", 2**30)])
def test_a_product_of_integers_is_exact(dtype, largest):
    x, w = (RANDOM.integers(-largest, largest, shape).astype(dtype) for shape in ((2, 3), (3, 4)))
    built = build([node("MatMul", ["x", "w"], ["y"])], {"x": x}, {"w": w}, "y", 17)
    np.testing.assert_array_equal(evaluated(built, x)[0], x @ w, strict=True)


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (node("Relu", ["a"], ["y"], domain="mine"), "ONNX does not define this operator"),
        (node("Relu", ["a"], ["y"], slope=2), "slope"),
        (node("Conv", ["a", "w"], ["y"], activation="Relu"), "activation"),
        (node("Pad", ["a", "pads"], ["y"], mode="mirror"), "mode='mirror'"),
        (node("MaxPool", ["a"], ["y"]), "kernel_shape"),
        (node("BatchNormalization", list("assss"), list("ybc"), training_mode=1), "training"),
        (node("Cast", ["a"], ["y"], to=onnx.TensorProto.STRING), "type object"),
        (node("Cast", ["a"], ["y"], to=onnx.TensorProto.DOUBLE), 'float64.*pass dtype="float"'),
        (node("Neg", ["lost"], ["y"]), "no earlier node makes lost"),
        (node("Neg", ["x"], ["a"]), "made twice"),
        (node("Dropout", ["a", "half", "yes"], ["y"]), "training"),
        (node("MaxPool", ["a"], ["y"], kernel_shape=[5]), "window of 5"),
        (node("Conv", ["a", "w"], ["y"], group=2), "groups"),
        (node("Conv", ["a", "w", "half"], ["y"]), "bias has shape"),
        (node("Gather", ["a", "three"], ["y"]), "out of bounds"),
        (node("Resize", ["a", "", "scales"], ["y"]), "above 0"),
        (node("Add", ["a", "three"], ["y"]), "type"),
        (node("Add", ["w", "x"], ["y", "z"]), "output size"),
        (node("Concat", ["a", "w"], ["y"], axis=0), "dimension"),
        (node("Reshape", ["a", "three"], ["y"]), "cannot turn shape"),
        (node("Transpose", ["a"], ["y"], perm=[0, 1]), "cannot turn"),
        (node("Softmax", ["a"], ["y"], axis=3), "axis"),
        (node("PRelu", ["a", "scales"], ["y"]), "broadcast"),
        (node("BatchNormalization", ["a", *["scales"] * 4], ["y"]), "imension"),
        (node("LayerNormalization", ["a", "scales"], ["y"]), "broadcast"),
    ],
    ids=lambda each: getattr(each, "op_type", ""),
)
def test_an_invalid_node_is_named_before_anything_runs(last, words):
    last.name, x = "last", whole_numbers(1, 1, 4)
    constants = {"half": np.float32(0.5), "yes": True, "three": [3], "scales": x[0, 0, :3] * 0}
    constants |= {"w": x[..., :1], "s": x[0, 0, :1], "pads": [0] * 6}
    built = model([node("Conv", ["x", "w"], ["a"]), last], {"x": x.shape}, constants)
    with pytest.raises(cl.ConvLabError, match=f"(?s){last.op_type} 'last': .*{words}"):
        load_model(built).graph()


def test_a_model_in_training_mode_can_still_be_read():
    built = with_a_layer(node("Dropout", ["x", "r", "on"], ["a"]), {"r": normal(1)[0], "on": True})
    assert len(cl.read_network(built)) == 1


def test_one_error_lists_every_node_that_cannot_run():
    nodes = [node("Own", [f"x{n or ''}"], [f"x{n + 1}"], domain="mine") for n in range(12)]
    nodes += [node("Neg", ["x12"], ["fine"]), node("Relu", ["x"], ["y"], slope=1)]
    with pytest.raises(cl.ConvLabError) as caught:
        load_model(model(nodes, {"x": [4]})).graph()
    named = [each.output[0] for each in nodes if repr(each.output[0]) in str(caught.value)]
    assert named == [*(f"x{n}" for n in range(1, 13)), "y"]


def test_odd_tensors_run_on_the_tiles_too():
    x, w = np.int64([[2**30 + 1, 3]]), np.int64([[5], [-7]])
    nodes = [node("MatMul", ["x", "w"], ["y"]), node("Softsign", ["lone"], ["z"])]
    feeds = {"x": x, "lone": np.array(3, np.float32)}
    run = cl.run_network(build(nodes, feeds, {"w": w}, "yz", 17), feeds, dtype="half")
    assert [each.tolist() for each in run.outputs] == [(x @ w).tolist(), 0.75]
