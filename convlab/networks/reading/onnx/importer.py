"""The one pass over an ONNX model: fold constants, decide branches, and find every shape.

ONNX can infer a whole graph at once, but then stops at PopART's MultiConv, disagrees with
onnxruntime about pools and transposed layers, and loses shapes that the graph itself computes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnx import helper

from convlab._support import ConvLabError
from convlab.networks.graph import Node, failures_at
from convlab.networks.operators import protos
from convlab.networks.operators.protos import Opsets, operator, place_of
from convlab.networks.operators.quantised import unwrap
from convlab.networks.operators.table import PRODUCTS
from convlab.networks.reading.onnx.expansions import EXPANSIONS, Writer, write_out
from convlab.networks.reading.onnx.inputs import Inputs, NewBatch
from convlab.networks.reading.onnx.nodes import holds_products, is_defined, make_node, obstacle
from convlab.networks.reading.onnx.tensors import Facts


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
            added, (own, *inner) = self.nodes[before:], map(operator, protos.nested(node))
            if is_layer := any(x.multiplications for x in added):  # or several, as an LSTM is
                inner = [each.operator for each in added if each.kind not in ("product", "view")]
            self.left_out.update([own] * (not is_layer) + [f"{x} inside {own}" for x in inner])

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
