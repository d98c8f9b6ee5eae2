"""An ONNX model, from which a graph or a list of layers can be had at any batch.

One pass folds constants, decides branches, and finds every shape. ONNX can infer a whole graph at
once, but then stops at PopART's MultiConv, disagrees with onnxruntime about pools and transposed
layers, and loses shapes that the graph itself computes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from onnx import helper

from convlab._support import ConvLabError, read_bytes, some, whole_number
from convlab.networks.graph import Graph, Node, by_name, failures_at, is_real
from convlab.networks.network import Layer, MultiConv, Network, require_layer_count
from convlab.networks.operators import protos
from convlab.networks.operators.protos import Opsets, operator, place_of
from convlab.networks.operators.quantised import unwrap
from convlab.networks.operators.table import PRODUCTS
from convlab.networks.reading.onnx.expansions import EXPANSIONS, Writer, write_out
from convlab.networks.reading.onnx.inputs import Inputs, InputShape, NewBatch, stated_shapes
from convlab.networks.reading.onnx.layers import Origins, layer_of, read_attributes
from convlab.networks.reading.onnx.nodes import holds_products, is_defined, make_node, obstacle
from convlab.networks.reading.onnx.tensors import Facts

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


class Importer:
    """Faults are gathered, not raised, since one who wants only the layers can ignore most."""

    def __init__(self, model: onnx.ModelProto, folder: Path, inputs: Inputs) -> None:
        self.facts, self.inputs = Facts(model.graph, folder), inputs
        self.nodes: list[Node] = []
        self.faults = defaultdict[str, list[str]](list)  # for each cause, the nodes that have it
        self.uncounted: dict[str, str] = {}  # with what the user can do about it, if anything
        self.left_out = Counter[str]()
        self._lost = inputs.requests()  # for each tensor that lacks a shape, the reason
        self._names = Counter[str]()
        self._outer = {name for node in model.graph.node for name in node.output}
        for name, sizes in inputs.sizes.items():
            self.facts.declare(name, inputs.types[name].tensor_type.elem_type, sizes)
        self._batch = None
        if (before := inputs.exported_batch) and inputs.batch not in (None, before):
            old = Importer(model, folder, Inputs(model.graph, before, inputs.given)).facts
            self._batch = NewBatch(old, self.facts, before, inputs.batch or 0, inputs.is_fixed)
        opsets = {protos.domain(each.domain): each.version for each in model.opset_import}
        self._add_all(model.graph.node, opsets)

    def require_no_faults(self, read: set[str], is_converted: bool) -> None:
        """The error lists every node that cannot run. Those with one cause share a sentence."""
        for node in self.nodes:
            if cause := obstacle(node, read, is_converted):
                self.faults[cause].append(f"{node.operator} {node.name!r}")
        if sentences := [f"{', '.join(nodes)}: {cause}. " for cause, nodes in self.faults.items()]:
            raise ConvLabError(f"{''.join(sentences)}docs/operators.md lists what is handled")

    def _add_all(self, nodes: Iterable[onnx.NodeProto], opsets: Opsets) -> None:
        for node in nodes:
            before, place = len(self.nodes), place_of(node)
            try:
                with failures_at(place):
                    if operator(node) == "If" and node.input[0] in self.facts.constants:
                        self._add_all(self._branch(node), opsets)
                        continue
                    self._add(self._batch.patched(node) if self._batch else node, opsets)
                    if self._batch:
                        self._batch.check(node)
            except ConvLabError as error:
                cause = str(error).removeprefix(f"{place}: ")
                cause = self._batch.explained(node, cause) if self._batch else cause
                self.faults[cause].append(place)
                self._lose(node, f"it follows {place}: {cause}")
                if self.uncounted.get(place):
                    self.uncounted[place] = cause
            if not any(each.multiplications for each in self.nodes[before:]):
                own, *inner = map(operator, protos.nested(node))
                self.left_out.update([own, *(f"{each} inside {node.op_type}" for each in inner)])

    def _branch(self, node: onnx.NodeProto) -> list[onnx.NodeProto]:
        """The nodes that take the place of an If whose condition is known."""
        side = "then_branch" if self.facts.constants[node.input[0]] else "else_branch"
        branch = protos.attributes(node)[side]
        nodes = [helper.make_node("Constant", [], [t.name], value=t) for t in branch.initializer]
        nodes += branch.node
        own = {name for inner in nodes for name in inner.output if name}
        clashes = (name for name in own if name in self.facts.types or name in self._outer)
        names = {name: f"{node.output[0]}/{name}" for name in clashes}
        results = [names.get(value.name, value.name) for value in branch.output]
        return [protos.renamed(inner, names) for inner in nodes] + [
            helper.make_node("Identity", [inner], [outer], protos.name_of(node))
            for inner, outer in zip(results, node.output, strict=True)
        ]

    def _add(self, written: onnx.NodeProto, opsets: Opsets) -> None:
        facts, reads = self.facts, self.facts.read_by(written)
        if made := [name for name in written.output if name in facts.types]:
            raise ConvLabError(f"{made[0]!r} is made twice; export the model again")
        reason = next((self._lost[name] for name in reads if name in self._lost), "")
        if is_defined(written) and not all(facts.types[x].WhichOneof("value") for x in reads):
            self._lose(written, reason)  # after a fault, not even the types are known
        elif not write_out(Writer(written, facts, opsets, self._add)):
            node = make_node(written, facts, opsets)
            if node.kind == "constant" and not node.fault:
                facts.fold(node)
            else:
                self._settle(written, reason, is_counted=node.kind == "product")
                self._keep(node)

    def _keep(self, node: Node) -> None:
        self._names[node.name] += 1
        node.name += f"#{self._names[node.name]}" if self._names[node.name] > 1 else ""
        scales = [part for name in node.reads for part in self.facts.stored.get(name, ())[1:]]
        node.reads |= {name: self.facts.tensor(name) for name in scales}
        node.results = {name: self.facts.tensor(name) for name in node.results}
        self.nodes.append(node)

    def _lose(self, node: onnx.NodeProto, reason: str) -> None:
        for name in filter(None, node.output):
            self.facts.types[name] = onnx.TypeProto()
            self.facts.constants.data.pop(name, None)
        self._settle(node, reason, is_counted=False)

    def _settle(self, node: onnx.NodeProto, reason: str, is_counted: bool) -> None:
        """Where a shape could not be worked out, take the user's word for it, or note the cause."""
        facts = self.facts
        if holds_products(node) and not is_counted:
            is_layer = operator(unwrap(node).plain) in (*PRODUCTS, *EXPANSIONS)
            self.uncounted[place_of(node)] = reason if is_layer else ""
        for name in filter(None, node.output):
            element_type, sizes = facts.types[name].tensor_type.elem_type, facts.sizes(name)
            if facts.shape(name) is not None:
                if reason and element_type == onnx.TensorProto.INT64:  # it may hold unknown sizes
                    self._lost[name] = reason
            elif word := self.inputs.word_on(name):
                facts.declare(name, element_type or word[0], word[1])
            else:
                self._lost[name] = reason or self.inputs.request(name, operator(node), sizes)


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
