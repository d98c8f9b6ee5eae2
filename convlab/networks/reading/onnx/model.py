"""An ONNX model, from which a graph or a list of layers can be had at any batch."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner

from convlab._support import ConvLabError, read_bytes, some, whole_number
from convlab.networks.graph import Graph, by_name, failures_at, is_real, require_shape
from convlab.networks.network import Layer, MultiConv, Network, require_layer_count
from convlab.networks.operators.protos import operator, place_of, subgraphs
from convlab.networks.operators.quantised import unwrap
from convlab.networks.operators.table import PRODUCTS
from convlab.networks.reading.onnx.importer import Importer
from convlab.networks.reading.onnx.inputs import Inputs, InputShape, inputs_of, stated_sizes
from convlab.networks.reading.onnx.layers import layer_of, read_attributes
from convlab.networks.reading.onnx.nodes import obstacle

LARGEST_MODEL = 2**31  # protobuf's own limit; larger models keep their weights in other files
MOST_NODES = 200_000
# Damaged bytes often still parse, into names that are not text or nodes without outputs.
DAMAGED = "this is not an ONNX model, or it is damaged ({}); export or download it again"
INTEGER_PRODUCTS = "Products of integers are priced as float, which is exact up to 2²⁴."


class Model:
    """The shapes of an `example` settle its open sizes. If it `is_exported`, they are baked in."""

    def __init__(
        self, name: str, source: Path | onnx.ModelProto, example: Any, is_exported: bool
    ) -> None:
        self.name, self.is_exported = name, is_exported
        self.place = source if isinstance(source, Path) else name
        self.folder = source.parent if isinstance(source, Path) else Path()
        with failures_at(self.place, DAMAGED):
            self.proto = load(source)
        declared = inputs_of(self.proto.graph)
        self.example = {} if example is None else by_name(example, list(declared))
        for key, array in self.example.items():
            if declared[key].tensor_type.HasField("shape"):
                require_shape(key, array.shape, stated_sizes(declared[key]))

    def graph(
        self,
        batch: int | None = None,
        input_shape: InputShape | None = None,
        dtype: str | None = None,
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
            _require_no_faults(found, read, is_converted=dtype is not None)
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
        facts = tensors, found.facts.constants, found.stored
        return Graph(*ends, nodes, *facts, tuple(found.uncounted), tuple(notes))

    def network(self, batch: int | None, input_shape: InputShape | None) -> Network:
        """The graph's layers. Other nodes matter only for the shapes that they give those."""
        layers, multi_convs, computed = list[Layer](), [], set[str]()
        with failures_at(self.place, DAMAGED):
            found = Importer(self.proto, self.folder, Inputs(self.proto.graph, batch, input_shape))
            if fixable := [(place, why) for place, why in found.uncounted.items() if why]:
                raise ConvLabError(": ".join(fixable[0]))
            facts, notes = found.facts, found.inputs.notes
            for node in found.nodes:
                layers += [layer_of(node, x, facts, computed, notes) for x in node.multiplications]
                if node.multiplications or computed & node.reads.keys():
                    computed.update(node.results)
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


def _require_no_faults(found: Importer, read: set[str], is_converted: bool) -> None:
    """The error lists every node that cannot run. Those with one cause share a sentence."""
    places = defaultdict(list)
    for written, cause in found.faults:
        places[cause].append(place_of(written))
    for node in found.nodes:
        places[obstacle(node, read, is_converted)].append(f"{node.operator} {node.name!r}")
    if sentences := [f"{', '.join(nodes)}: {cause}. " for cause, nodes in places.items() if cause]:
        raise ConvLabError(f"{''.join(sentences)}docs/operators.md lists what is handled")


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
        return counts[key] + sum(count(inner) for graph in subgraphs(node) for inner in graph.node)

    return sum(map(count, model.graph.node))
