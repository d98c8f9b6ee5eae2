"""Read an ONNX model: walk its graph, and keep the nodes that are convolutions."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from convlab._support.errors import ConvLabError, refusals_at
from convlab._support.files import read_bytes
from convlab._support.wording import some
from convlab.networks.network import Layer, MultiConv, Network, require_layer_count
from convlab.networks.reading.onnx.inputs import Inputs, InputShape
from convlab.networks.reading.onnx.layers import READERS, Node, read_attributes
from convlab.networks.reading.onnx.quantised import Unwrapped, result_type, unwrap
from convlab.networks.reading.onnx.tensors import TensorFacts, attributes, operator, subgraphs
from convlab.networks.reading.operators import Operand

LARGEST_MODEL = 2**31  # protobuf's own limit; larger models keep their weights in other files
MOST_NODES = 200_000


def read(path: Path, batch: int | None, input_shape: InputShape | None) -> Network:
    with damage_refused():
        return _walk(path, load(path), batch, input_shape)


@contextmanager
def damage_refused() -> Iterator[None]:
    try:
        yield
    except ConvLabError:
        raise
    # Damaged bytes often still parse, into names that are not text or nodes without outputs.
    except (DecodeError, ValueError, TypeError, LookupError, RuntimeError) as error:
        raise ConvLabError(
            f"this is not an ONNX model, or it is damaged ({error}); export or download it again"
        ) from None


def load(source: Path | onnx.ModelProto) -> onnx.ModelProto:
    """The model, within the limits, and with calls to its own functions written out."""
    if isinstance(source, Path):
        source = onnx.load_model_from_string(read_bytes(source, LARGEST_MODEL))
    model = source
    if not model.graph.node or not (model.opset_import or model.ir_version in (1, 2)):
        raise ValueError("it has no nodes, or no operator set")
    if not model.opset_import:
        model.opset_import.add(version=1)
    nodes = _node_count(model)
    if nodes > MOST_NODES:
        raise ConvLabError(f"the model has {nodes:,} nodes, over the limit of {MOST_NODES:,}")
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    require_layer_count(sum(operator(unwrap(node).plain) in READERS for node in model.graph.node))
    return model


def _node_count(model: onnx.ModelProto) -> int:
    """How many nodes there will be once calls to the model's own functions are written out."""
    bodies = {(function.domain, function.name): function.node for function in model.functions}
    counts: dict[tuple[str, str], int] = {}

    def count(node: onnx.NodeProto) -> int:
        key = (node.domain, node.op_type)
        if key not in counts:
            counts[key] = sum(map(count, bodies[key])) if key in bodies else 1
        return counts[key] + sum(count(inner) for graph in subgraphs(node) for inner in graph.node)

    return sum(map(count, model.graph.node))


def _walk(
    path: Path, model: onnx.ModelProto, batch: int | None, input_shape: InputShape | None
) -> Network:
    tensors = TensorFacts(model, path.parent)
    inputs = Inputs(model.graph, tensors, batch, input_shape)
    layers: list[Layer] = []
    multi_convs, left_out = [], Counter[str]()
    for written in _running(model.graph, tensors):
        unwrapped = unwrap(written)
        node, name = unwrapped.plain, str(written.name or written.output[0])
        if operator(node) not in READERS:
            left_out.update([operator(written), *_nested(node)])
            _follow(unwrapped, inputs)
            continue
        with refusals_at(f"{written.op_type} {name!r}"):
            given = read_attributes(node)
            operands = [_operand(unwrapped, which, inputs) for which in range(len(node.input))]
            outputs = READERS[operator(node)](Node(name, operands, given, inputs.notes))
        for output, (layer, shape) in zip(node.output, outputs, strict=True):
            tensors.declare(output, result_type(unwrapped, tensors), shape)
            layers.append(layer)
        if node.op_type == "MultiConv":
            positions = range(len(layers) - len(outputs), len(layers))
            multi_convs.append(MultiConv(positions, given.shared_options()))
    require_layer_count(len(layers))
    notes = list(dict.fromkeys(inputs.notes))
    if tensors.unread:
        notes.append(
            "External weights are missing or too large, so their layers have shapes only: "
            f"{some(tensors.unread)}."
        )
    return Network(path.stem, tuple(layers), tuple(notes), dict(left_out), tuple(multi_convs))


def _running(graph: onnx.GraphProto, tensors: TensorFacts) -> Iterator[onnx.NodeProto]:
    """The nodes in order. An If that sizes or constants decide gives way to its branch."""
    for node in graph.node:
        if operator(node) != "If" or node.input[0] not in tensors.values:
            yield node
            continue
        branch = attributes(node)["then_branch" if tensors.values[node.input[0]] else "else_branch"]
        for tensor in branch.initializer:
            tensors.store(tensor.name, tensor)
        yield from _running(branch, tensors)
        for inner, outer in zip(branch.output, node.output):
            yield onnx.helper.make_node("Identity", [inner.name], [outer])


def _nested(node: onnx.NodeProto) -> Iterator[str]:
    """Operators in a branch or a loop. How often they run depends on the data."""
    for inner in (inner for graph in subgraphs(node) for inner in graph.node):
        yield f"{operator(inner)} inside {node.op_type}"
        yield from _nested(inner)


def _follow(node: Unwrapped, inputs: Inputs) -> None:
    plain, tensors = node.plain, inputs.tensors
    if node.operands:  # ONNX has a rule for the plain operator, and only for real numbers
        element_type = result_type(node, tensors)
        for which, name in enumerate(plain.input):
            plain.input[which] = f"{name} as real numbers"
            tensors.declare(plain.input[which], onnx.TensorProto.FLOAT, tensors.sizes(name))
    inputs.before(plain)
    tensors.follow(plain)
    inputs.after(plain)
    if node.operands:
        tensors.declare(plain.output[0], element_type, tensors.sizes(plain.output[0]))


def _operand(node: Unwrapped, which: int, inputs: Inputs) -> Operand | None:
    name, tensors = node.plain.input[which], inputs.tensors
    if not name:
        return None
    shape, values = tensors.shape(name), tensors.values.get(name)
    if shape is None:
        raise ConvLabError(inputs.request(name))
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensors.element_type(name))
    if node.operands:
        try:
            values = node.real(which, tensors.values)
        except KeyError:  # the codes, or a scale, are known only once the model runs
            values = None
    elif values is not None and not np.issubdtype(values.dtype, np.number):
        values = values.astype(np.float32)  # bfloat16 and FP8, which NumPy does not know
    return Operand(shape, dtype.name, values)
