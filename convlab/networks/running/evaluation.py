"""A node's values, apart from where they live and what they cost."""

from collections.abc import Sequence
from math import prod

import numpy as np

from convlab._support.errors import ConvLabError
from convlab._support.limits import require_memory
from convlab.conv import reference
from convlab.conv.operations import Array
from convlab.networks.running.differences import node_errors
from convlab.networks.running.graph import REAL_TYPES, Graph, Instruction, Values
from convlab.networks.running.nodes import NodeRun
from convlab.networks.running.products import Convolve, Multiplication, multiply, products


def is_real(dtype: np.dtype) -> bool:
    return dtype.name in REAL_TYPES


def inputs_of(each: Instruction, values: Values, working_type: type) -> list[Array | None]:
    """What the plain operator is given. Real numbers are all in the type that it works in."""
    if each.unwrapped.operands:
        return [each.unwrapped.real(which, values) for which in range(len(each.node.input))]
    inputs = (values[name] if name else None for name in each.node.input)
    return [
        array.astype(working_type, copy=False)
        if array is not None and is_real(array.dtype)
        else array
        for array in inputs
    ]


def results_of(each: Instruction, inputs: list[Array | None], values: Values) -> list[Array]:
    results = each.compute(inputs)
    return [each.unwrapped.coded(results[0], values)] if each.unwrapped.operands else results


def rehearse(graph: Graph, inputs: Values) -> None:
    """Meet faults in shapes and settings before anything is planned. Layers sum to zero here."""
    made_up, is_faithful = set[str](), True

    def zeros(product: Multiplication, x: Array, w: Array) -> Array:
        shape = product.layer.params.output_shape
        require_memory("its result", 4 * prod(shape))
        return np.zeros(shape, np.float32)

    def execute(each: Instruction, values: Values) -> list[Array]:
        nonlocal is_faithful
        if each.operator.kind != "elementwise":  # whose settings change no shape
            harmless = () if each.node.op_type == "NonZero" else each.data_names
            is_faithful &= made_up.isdisjoint(set(each.node.input).difference(harmless))
        if each.operator.kind == "product" or made_up.intersection(each.reads):
            made_up.update(each.types)
        return _without_tiles(each, values, zeros, np.float32)

    try:
        graph.walk(inputs, execute)
    except ConvLabError:
        if is_faithful:  # otherwise those zeros may be to blame, and only the run can tell
            raise


def errors_from_float64(graph: Graph, inputs: Values, nodes: Sequence[NodeRun]) -> dict[str, float]:
    """Work the network out again with no tiles, and see how far each node is off."""
    errors, by_name = dict[str, float](), {node.name: node for node in nodes}

    def convolve(product: Multiplication, x: Array, w: Array) -> Array:
        return reference.forward(product.layer.params, x, w)

    def execute(each: Instruction, values: Values) -> list[Array]:
        exact = _without_tiles(each, values, convolve, np.float64)
        errors.update(node_errors([by_name[each.name]], dict(zip(each.types, exact))))
        return exact

    graph.walk(inputs, execute)
    return errors


def _without_tiles(
    each: Instruction, values: Values, convolve: Convolve, working_type: type
) -> list[Array]:
    if each.operator.kind == "product":
        layers = products(each, values, "float")
        results = [multiply(each, layer, values, convolve) for layer in layers]
    else:
        results = results_of(each, inputs_of(each, values, working_type), values)
    return [
        result.astype(working_type if is_real(dtype) else dtype, copy=False)
        for result, dtype in zip(results, each.types.values())
    ]
