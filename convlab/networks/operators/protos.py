"""Plain answers from ONNX's messages, and its own rules for the shapes of one node."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import onnx
from onnx import helper, numpy_helper

from convlab.conv import Array

Sizes = tuple[int | None, ...]  # None stands for a size that is not known
Opsets = Mapping[str, int]

NEWEST_OPSET = onnx.defs.onnx_opset_version()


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


def infer(
    node: onnx.NodeProto,
    types: Mapping[str, onnx.TypeProto],
    values: Mapping[str, Array],
    opsets: Opsets,
) -> dict[str, onnx.TypeProto]:
    """The types and shapes of a node's outputs, by ONNX's rules, which also check the node."""
    # The earliest versions of many operators have no rule for shapes, so take the next one's.
    for version in count(opsets[domain(node.domain)]):
        schema = onnx.defs.get_schema(node.op_type, version, domain(node.domain))
        if schema.has_type_and_shape_inference_function or version > NEWEST_OPSET:
            break
    stored = {name: numpy_helper.from_array(array) for name, array in values.items()}
    imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
    return onnx.shape_inference.infer_node_outputs(
        schema, node, dict(types), stored, opset_imports=imports
    )
