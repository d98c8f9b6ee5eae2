"""Read an ONNX model: walk its graph, and keep the nodes that are convolutions."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from convlab._support.errors import ConvLabError, refusals_at
from convlab._support.files import read_bytes
from convlab._support.validation import validate
from convlab._support.wording import some
from convlab.networks.network import Layer, MultiConv, Network, require_layer_count
from convlab.networks.reading.onnx.inputs import Inputs, InputShape
from convlab.networks.reading.onnx.layers import READERS, Attributes, Node
from convlab.networks.reading.onnx.tensors import Tensors, attributes, operator, subgraphs
from convlab.networks.reading.operators import Operand

LARGEST_MODEL = 2**31  # protobuf's own limit; larger models keep their weights in other files
MOST_NODES = 200_000


def read(path: Path, batch: int | None, input_shape: InputShape | None) -> Network:
    content = read_bytes(path, LARGEST_MODEL)
    try:
        return _walk(path, _parse(content), batch, input_shape)
    except ConvLabError:
        raise
    # Damaged bytes often still parse, into names that are not text or nodes without outputs.
    except (DecodeError, ValueError, TypeError, LookupError, RuntimeError) as error:
        raise ConvLabError(
            f"this is not an ONNX model, or it is damaged ({error}); export or download it again"
        ) from None


def _parse(content: bytes) -> onnx.ModelProto:
    model = onnx.load_model_from_string(content)
    if not model.graph.node or not (model.opset_import or model.ir_version in (1, 2)):
        raise ValueError("it has no nodes, or no operator set")
    if not model.opset_import:
        model.opset_import.add(version=1)
    nodes = _node_count(model)
    if nodes > MOST_NODES:
        raise ConvLabError(f"the model has {nodes:,} nodes, over the limit of {MOST_NODES:,}")
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    require_layer_count(sum(operator(node) in READERS for node in model.graph.node))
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
    tensors = Tensors(model, path.parent)
    inputs = Inputs(model.graph, tensors, batch, input_shape)
    layers: list[Layer] = []
    multi_convs, left_out = [], Counter[str]()
    for node in _running(model.graph, tensors):
        if operator(node) not in READERS:
            left_out.update([operator(node), *_nested(node)])
            inputs.before(node)
            tensors.follow(node)
            inputs.after(node)
            continue
        name = str(node.name or node.output[0])
        with refusals_at(f"{node.op_type} {name!r}"):
            given = validate(Attributes, _decoded(attributes(node)), "attributes")
            operands = [_operand(source, inputs) if source else None for source in node.input]
            outputs = READERS[operator(node)](Node(name, operands, given, inputs.notes))
        for output, (layer, shape) in zip(node.output, outputs, strict=True):
            tensors.declare(output, tensors.element_type(node.input[0]), shape)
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


def _running(graph: onnx.GraphProto, tensors: Tensors) -> Iterator[onnx.NodeProto]:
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


def _operand(name: str, inputs: Inputs) -> Operand:
    shape, values = inputs.tensors.shape(name), inputs.tensors.values.get(name)
    if shape is None:
        raise ConvLabError(inputs.request(name))
    dtype = onnx.helper.tensor_dtype_to_np_dtype(inputs.tensors.element_type(name))
    if values is not None and not np.issubdtype(values.dtype, np.number):
        values = values.astype(np.float32)  # bfloat16 and FP8, which NumPy does not know
    return Operand(shape, dtype.name, values)


def _decoded(value: Any) -> Any:
    """ONNX keeps text as bytes."""
    if isinstance(value, dict):
        return {key: _decoded(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_decoded(entry) for entry in value]
    return value.decode() if isinstance(value, bytes) else value
