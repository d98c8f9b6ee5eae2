"""A node's values, apart from where they live and what they cost."""

import numpy as np

from convlab.conv import reference
from convlab.conv.operations import Array
from convlab.networks.running.differences import relative_error
from convlab.networks.running.graph import REAL_TYPES, Graph, Instruction, Values
from convlab.networks.running.products import Multiplication, multiply, products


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


def errors_from_float64(graph: Graph, inputs: Values, tensors: Values) -> dict[str, float]:
    """Work the network out again with no tiles, and see how far each node's `tensors` are off."""
    errors = {}

    def convolve(product: Multiplication, x: Array, w: Array) -> Array:
        return reference.forward(product.layer.params, x, w)

    def execute(each: Instruction, values: Values) -> list[Array]:
        if each.operator.kind == "product":
            layers = products(each, values, "float")
            results = [multiply(each, layer, values, convolve) for layer in layers]
        else:
            results = results_of(each, inputs_of(each, values, np.float64), values)
        exact = {
            name: result.astype(np.float64 if is_real(dtype) else dtype, copy=False)
            for result, (name, dtype) in zip(results, each.types.items())
        }
        errors[each.name] = max(relative_error(tensors[name], exact[name]) for name in exact)
        return list(exact.values())

    graph.walk(inputs, execute)
    return errors
