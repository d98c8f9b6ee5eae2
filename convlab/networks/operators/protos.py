"""One ONNX node: plain answers from its message, and ONNX's own rules for its shapes and values.

The reference implementation is corrected where it would give a wrong answer and no error.
"""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops import op_loop, op_max_pool
from onnx.shape_inference import infer_node_outputs

from convlab.conv import Array

Sizes = tuple[int | None, ...]  # None stands for a size that is not known
Opsets = Mapping[str, int]
Types = dict[str, onnx.TypeProto]  # by the tensors' names


def domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def operator(node: onnx.NodeProto) -> str:
    """The operator's name, with its domain unless that is ONNX's own."""
    return f"{domain(node.domain)}.{node.op_type}".removeprefix(".")


def name_of(node: onnx.NodeProto) -> str:
    return str(node.name or next(filter(None, node.output), ""))


def place_of(node: onnx.NodeProto) -> str:
    return f"{operator(node)} {name_of(node)!r}"


def attributes(node: onnx.NodeProto) -> dict:
    return {each.name: _decoded(helper.get_attribute_value(each)) for each in node.attribute}


def _decoded(value: Any) -> Any:
    """ONNX keeps text as bytes."""
    if isinstance(value, list):
        return [_decoded(entry) for entry in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def nested(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """The node, and every node in its branches or its body."""
    yield node
    for graph in subgraphs(node):
        for inner in graph.node:
            yield from nested(inner)


def renamed(node: onnx.NodeProto, names: Mapping[str, str]) -> onnx.NodeProto:
    """A copy, in which some tensors have other names."""
    copy = onnx.NodeProto.FromString(node.SerializeToString())
    for inner in nested(copy):
        for tensors in (inner.input, inner.output):
            tensors[:] = [names.get(name, name) for name in tensors]
        for value in (value for graph in subgraphs(inner) for value in graph.output):
            value.name = names.get(value.name, value.name)
    return copy


def sizes_of(kind: onnx.TypeProto, symbols: Mapping[str, int]) -> Sizes | None:
    """The sizes in a declared type. Exporters mark an open size by a name, by -1, or not at all."""
    if not kind.tensor_type.HasField("shape"):
        return None
    return tuple(
        size.dim_value
        if size.HasField("dim_value") and size.dim_value >= 0
        else symbols.get(size.dim_param)
        for size in kind.tensor_type.shape.dim
    )


def infer(node: onnx.NodeProto, types: Types, values: Mapping[str, Array], opsets: Opsets) -> Types:
    """The types and shapes of a node's outputs, by ONNX's rules, which also check the node."""
    # The earliest versions of many operators have no rule for shapes, so take the next one's.
    for version in count(opsets[domain(node.domain)]):
        schema = onnx.defs.get_schema(node.op_type, version, domain(node.domain))
        if schema.has_type_and_shape_inference_function or version > onnx.defs.onnx_opset_version():
            break
    stored = {name: numpy_helper.from_array(array) for name, array in values.items()}
    imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
    return infer_node_outputs(schema, node, types, stored, opset_imports=imports)


class Loop(op_loop.Loop):
    """ONNX's takes a missing condition for false, and loses an axis of the steps' results."""

    def _run(self, trips: Any, is_on: Any = None, *states: Any, context: Any, **_: Any) -> tuple:  # type: ignore[override]
        is_on, steps = np.array(True) if is_on is None else is_on, []
        body: Any = self.body  # type: ignore[attr-defined]
        for step in count() if trips is None else range(trips.item()):
            if not is_on:
                break
            given = dict(zip(body.input_names, (np.array(step), is_on, *states)))
            is_on, *results = body.run(None, context | given)
            states = tuple(results[: self.N])
            steps.append(results[self.N :])
        return (*states, *(np.array([step[at] for step in steps]) for at in range(self.K)))


class MaxPool(op_max_pool.MaxPool):
    """ONNX's shortcut for a stride of 1 counts its indices within one channel."""

    def _run(self, x: Any, **attributes: Any) -> Any:  # type: ignore[override]
        return self._max_pool(x, **attributes)


def evaluator(node: onnx.NodeProto, types: Types, opsets: Opsets) -> Any:
    """Given a bare node, the reference would go by the newest opset."""
    inputs = [helper.make_value_info(*pair) for pair in types.items()]
    graph = helper.make_graph([node], "node", inputs, [])
    return ReferenceEvaluator(graph, opsets=dict(opsets), new_ops=[Loop, MaxPool])
