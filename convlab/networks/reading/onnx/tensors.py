"""What is known of each tensor before the run: its type, its shape, and any constant values."""

from collections import UserDict
from collections.abc import Sequence
from copy import copy
from functools import cache
from math import prod
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.external_data_helper import uses_external_data

from convlab._support import ConvLabError, some
from convlab.conv import Array, Shape
from convlab.networks.graph import MissingValues, Node, Tensor, checked_results, failures_at
from convlab.networks.operators.protos import Sizes, nested, sizes_of, subgraphs
from convlab.networks.operators.table import MOVES

MOST_ELEMENTS = 2**29  # loaded from external files or computed, in all


class Constants(UserDict):
    """It holds a function for each, since shapes alone need the values of very few."""

    def __getitem__(self, name: str) -> Array:
        return self.data[name]()


class Facts:
    def __init__(self, graph: onnx.GraphProto, folder: Path) -> None:
        self.folder, self.constants, self._room = folder, Constants(), MOST_ELEMENTS
        self.types: dict[str, onnx.TypeProto] = {}
        self.splits: dict[str, onnx.NodeProto] = {}  # the nodes that made sequences
        self.stored: dict[str, list[str]] = {}  # a quantised weight's integers, scale and zero
        self.steps = 0  # of the recurrent layers so far
        self.unread: list[str] = []  # constants whose values were wanted, and could not be had
        for tensor in graph.initializer:
            self.store(tensor.name, tensor)
        for sparse in graph.sparse_initializer:  # shapes only
            self.store(sparse.values.name, absent(sparse.dims, sparse.values.data_type))

    def declare(self, name: str, element_type: int, sizes: Sequence[int | None] | None) -> None:
        self.types[name] = helper.make_tensor_type_proto(element_type, sizes)

    def store(self, name: str, tensor: onnx.TensorProto) -> None:
        def load() -> Array:
            is_external = uses_external_data(tensor)
            self._take_room(name, prod(tensor.dims) * is_external)
            try:  # a copy, because ONNX would keep the bytes of the file in the message too
                message = copy(tensor) if is_external else tensor
                return numpy_helper.to_array(message, str(self.folder))
            except Exception as error:  # ONNX raises five kinds for a tensor that it cannot load
                if is_external:
                    raise MissingValues(name) from None
                problem = f"tensor {name!r} is damaged ({error}); export it again"
                raise ConvLabError(problem) from None

        self.declare(name, tensor.data_type, tensor.dims)
        self.constants[name] = cache(load)

    def fold(self, node: Node) -> None:
        """Enter the node's results as constants. They are worked out only if they are asked for."""

        @cache
        def results() -> dict[str, Array]:
            values = {name: self.constants[name] for name in node.reads}
            size = sum(prod(tensor.shape or ()) for tensor in node.results.values())
            self._take_room(node.outputs[0], 0 if node.op_type == "ConstantOfShape" else size)
            with failures_at(f"{node.operator} {node.name!r}"):
                return checked_results(node, node.evaluate(values, None))

        for name, (shape, dtype) in node.results.items():
            self.constants[name] = lambda name=name: results()[name]  # type: ignore[misc]
            if shape is None and not dtype.hasobject:
                element_type = self.types[name].tensor_type.elem_type
                self.declare(name, element_type, self.constants[name].shape)
        # Weights that the model keeps quantised stay so, through any rearranging.
        if node.op_type == "DequantizeLinear":
            self.stored[node.outputs[0]] = list(node.reads)
        elif node.op_type in MOVES and node.inputs[0] in self.stored:
            self.stored |= dict.fromkeys(node.outputs, self.stored[node.inputs[0]])

    def _take_room(self, name: str, elements: int) -> None:
        """A few bytes of a file can ask for a tensor of any size."""
        if not 0 <= elements <= self._room:
            raise MissingValues(name)
        self._room -= elements

    def values(self, name: str) -> Array | None:
        try:
            return self.constants.get(name)
        except MissingValues as error:
            self.unread.append(str(error))
            return None

    def sizes(self, name: str) -> Sizes | None:
        return sizes_of(self.types[name], {}) if name in self.types else None

    def shape(self, name: str) -> Shape | None:
        """The sizes, if all of them are known."""
        sizes = self.sizes(name)
        return None if sizes is None or None in sizes else sizes  # type: ignore[return-value]

    def tensor(self, name: str) -> Tensor:
        """Whatever is no tensor of numbers, such as a sequence, is an object."""
        element_type = self.types[name].tensor_type.elem_type
        dtype = helper.tensor_dtype_to_np_dtype(element_type) if element_type else object
        return Tensor(self.shape(name), np.dtype(dtype))

    def read_by(self, node: onnx.NodeProto) -> dict[str, Tensor]:
        """Its inputs, and whatever its branches or its body take from outside."""
        if missing := [name for name in node.input if name and name not in self.types]:
            raise ConvLabError(f"no earlier node makes {some(missing)}; export the model again")
        names = [name for inner in nested(node) for name in inner.input]
        graphs = (graph for inner in nested(node) for graph in subgraphs(inner))
        names += [value.name for graph in graphs for value in graph.output]
        return {name: self.tensor(name) for name in names if name in self.types}


def absent(shape: Sequence[int], element_type: int = 1, name: str = "") -> onnx.TensorProto:
    """A tensor whose values lie in no file."""
    external = onnx.TensorProto.EXTERNAL
    return onnx.TensorProto(name=name, dims=shape, data_type=element_type, data_location=external)
