"""An ONNX model, from which a graph or a list of layers can be had at any batch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner

from convlab._support import ConvLabError, read_bytes, some, whole_number
from convlab.networks.graph import Graph, by_name, failures_at, is_real
from convlab.networks.network import Layer, MultiConv, Network, require_layer_count
from convlab.networks.operators import protos
from convlab.networks.operators.protos import operator
from convlab.networks.operators.quantised import unwrap
from convlab.networks.operators.table import PRODUCTS
from convlab.networks.reading.onnx.importer import Importer
from convlab.networks.reading.onnx.inputs import Inputs, InputShape, stated_shapes
from convlab.networks.reading.onnx.layers import Origins, layer_of, read_attributes

LARGEST_MODEL = 2**31  # protobuf's own limit; larger models keep their weights in other files
MOST_NODES = 200_000
# Damaged bytes often still parse, into names that are not text or nodes without outputs.
DAMAGED = "this is not an ONNX model, or it is damaged ({}); export or download it again"
INTEGER_PRODUCTS = "Products of integers are priced as float, which is exact up to 2²⁴."


class Model:
    """The shapes of an `example` settle its open sizes. If it `is_exported`, they are baked in."""

    def __init__(
        self, name: str, source: Path | onnx.ModelProto, example: Any, is_exported: bool = False
    ) -> None:
        self.name, self.is_exported = name, is_exported
        self.place = source if isinstance(source, Path) else name
        self.folder = source.parent if isinstance(source, Path) else Path()
        with failures_at(self.place, DAMAGED):
            self.proto = load(source)
        self.example = {} if example is None else by_name(example, stated_shapes(self.proto.graph))

    def graph(
        self, batch: int | None = None, input_shape: InputShape = None, dtype: str | None = None
    ) -> Graph:
        """With any `dtype`, the model may be in float64 or bfloat16 too."""
        batch = None if batch is None else whole_number("batch", batch)
        if input_shape is None or self.is_exported:  # an exported example has had it already
            others = dict(input_shape) if isinstance(input_shape, Mapping) else {}
            input_shape = others | {name: array.shape for name, array in self.example.items()}
        outputs = tuple(value.name for value in self.proto.graph.output)
        with failures_at(self.place, DAMAGED):
            inputs = Inputs(self.proto.graph, batch, input_shape)
            inputs.declared = {}  # memory must not be counted from a shape that may be out of date
            if any(kind.WhichOneof("value") != "tensor_type" for kind in inputs.types.values()):
                raise ConvLabError("one of its inputs is not a tensor; export the model without it")
            if requests := inputs.requests():
                raise ConvLabError(next(iter(requests.values())))
            found = Importer(self.proto, self.folder, inputs)
            read = {*outputs, *(name for node in found.nodes for name in node.reads)}
            found.require_no_faults(read, is_converted=dtype is not None)
            tensors = {name: found.facts.tensor(name) for name in found.facts.types}
            if missing := [x for x in outputs if x not in tensors or tensors[x].dtype.hasobject]:
                raise ConvLabError(f"the output {some(missing)} is not a tensor that a node makes")
        # A sequence whose members were all cut straight from its tensor is no longer needed.
        nodes = [x for x in found.nodes if x.op_type != "SplitToSequence" or x.outputs[0] in read]
        products = (x for x in nodes if x.kind == "product" and not x.is_quantised)
        has_integers = not all(is_real(tensors[node.inputs[0]].dtype) for node in products)
        remedies = [f"For {place}, {why}." for place, why in found.uncounted.items() if why][:1]
        notes = dict.fromkeys([*remedies, *inputs.notes, *[INTEGER_PRODUCTS] * has_integers])
        ends = self.name, inputs.batch, tuple(inputs.types), outputs
        facts = tensors, found.facts.constants, found.facts.stored
        return Graph(*ends, nodes, *facts, tuple(found.uncounted), tuple(notes))

    def network(self, batch: int | None, input_shape: InputShape) -> Network:
        """The graph's layers. Other nodes matter only for the shapes that they give those."""
        layers, multi_convs = list[Layer](), []
        with failures_at(self.place, DAMAGED):
            found = Importer(self.proto, self.folder, Inputs(self.proto.graph, batch, input_shape))
            if fixable := [(place, why) for place, why in found.uncounted.items() if why]:
                raise ConvLabError(": ".join(fixable[0]))
            facts, notes, origins = found.facts, found.inputs.notes, Origins(found.facts)
            for node in found.nodes:
                for product in node.multiplications:
                    layer = layer_of(node, product, facts, notes)
                    layers.append(origins.with_weights_marked(layer, node, *product.names[:2]))
                origins.follow(node)
                if node.op_type == "MultiConv":
                    positions = range(len(layers) - len(node.multiplications), len(layers))
                    multi_convs.append(MultiConv(positions, read_attributes(node).shared_options()))
            require_layer_count(len(layers))
        if facts.unread:
            notes.append(
                "External weights are missing or too large, so their layers have shapes only: "
                f"{some(dict.fromkeys(facts.unread))}."
            )
        rest = dict(found.left_out), tuple(multi_convs), tuple(found.uncounted)
        return Network(self.name, tuple(layers), tuple(dict.fromkeys(notes)), *rest)


def load(model: Path | onnx.ModelProto) -> onnx.ModelProto:
    """The model, within the limits, and with calls to its own functions written out."""
    if isinstance(model, Path):
        model = onnx.load_model_from_string(read_bytes(model, LARGEST_MODEL))
    if not model.graph.node or not (model.opset_import or model.ir_version in (1, 2)):
        raise ValueError("it has no nodes, or no operator set")
    if not model.opset_import:
        model.opset_import.add(version=1)
    if (nodes := _node_count(model)) > MOST_NODES:
        raise ConvLabError(f"the model has {nodes:,} nodes, over the limit of {MOST_NODES:,}")
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    require_layer_count(sum(operator(unwrap(node).plain) in PRODUCTS for node in model.graph.node))
    return model


def _node_count(model: onnx.ModelProto) -> int:
    """How many nodes there will be once calls to the model's own functions are written out."""
    bodies = {(function.domain, function.name): function.node for function in model.functions}
    counts: dict[tuple[str, str], int] = {}

    def count(node: onnx.NodeProto) -> int:
        key = (node.domain, node.op_type)
        if key not in counts:
            counts[key] = sum(map(count, bodies[key])) if key in bodies else 1
        return counts[key] + sum(count(x) for graph in protos.subgraphs(node) for x in graph.node)

    return sum(map(count, model.graph.node))
