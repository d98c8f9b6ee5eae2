"""Settle the sizes that an ONNX model leaves open, or that the user wants changed."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import onnx

from convlab._support.errors import ConvLabError, one_of
from convlab._support.validation import is_list, whole_number
from convlab.conv.params import Shape
from convlab.networks.reading.onnx.layers import READERS
from convlab.networks.reading.onnx.quantised import unwrap
from convlab.networks.reading.onnx.tensors import TensorFacts, operator, sizes_of

InputShape = Sequence[int] | Mapping[str, Sequence[int]]


class Inputs:
    """Declares a graph's inputs to `tensors`, and later fills gaps that inference leaves."""

    def __init__(
        self,
        graph: onnx.GraphProto,
        tensors: TensorFacts,
        batch: int | None,
        input_shape: InputShape | None,
    ) -> None:
        self.tensors = tensors
        self.notes: list[str] = []
        self.symbols: dict[str, int] = {}
        # For each tensor that lacks a size, the tensor where that size was first lost.
        self.origins: dict[str, str] = {}
        self.makers: dict[str, str] = {}  # the operator that made each of the latter
        self.declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}
        self.inputs = {
            value.name: value.type for value in graph.input if value.name not in tensors.types
        }
        # Some models take their weights as inputs too, and those have no batch.
        plain = [unwrap(node).plain for node in graph.node]
        layers = [node for node in plain if operator(node) in READERS]
        weights = {name for node in layers for at, name in enumerate(node.input) if at % 3}
        weights -= {name for node in layers for name in node.input[::3]}
        self.data = [name for name in self.inputs if name not in weights] or list(self.inputs)
        self.given = self._given_shapes(graph, input_shape)
        self.fixed_batch = next(iter(self.data and self._sizes(self.data[0]) or ()), None)
        # Inputs share symbols, so those with a given shape go first and settle the others.
        in_order = sorted(self.data, key=lambda name: name not in self.given)
        settled = {name: self._settled(name, batch) for name in in_order}
        for name, kind in self.inputs.items():
            sizes = settled.get(name) or self.given.get(name) or self._sizes(name)
            tensors.declare(name, kind.tensor_type.elem_type, sizes)
            if tensors.shape(name) is None:
                self.origins[name] = name
        self.batch = next(iter(self.data and settled[self.data[0]] or ()), None)

    def _given_shapes(self, graph: onnx.GraphProto, input_shape: Any) -> dict[str, Shape]:
        if input_shape is None:
            return {}
        if not isinstance(input_shape, Mapping):
            input_shape = {self._main_input(): input_shape}
        names = [*self.inputs, *(name for node in graph.node for name in node.output)]
        shapes = {}
        for name, shape in input_shape.items():
            if not is_list(shape):
                raise ConvLabError(
                    f"input_shape must list sizes, as (1, 3, 224, 224), not {shape!r}"
                )
            place = f"each size of {one_of('tensor', name, names)}"
            shapes[name] = tuple(whole_number(place, size) for size in shape)
        return shapes

    def _main_input(self) -> str:
        """The input that a lone shape is for: it has every open size that the others have."""
        symbols = {
            name: {
                size.dim_param or (name, axis)
                for axis, size in enumerate(self.inputs[name].tensor_type.shape.dim)
                if size.dim_value <= 0
            }
            for name in self.data
        }
        every = set().union(*symbols.values())
        for name in self.data:
            if symbols[name] == every and (every or len(self.data) == 1):
                return name
        inputs = ", ".join(f"{name} {self._describe(name)}" for name in self.inputs)
        raise ConvLabError(
            f"the model's inputs are {inputs}; give input_shape as a dict from names to shapes"
        )

    def _sizes(self, name: str) -> tuple[int | None, ...] | None:
        return sizes_of(self.inputs[name], self.symbols)

    def _settled(self, name: str, batch: int | None) -> list[int | None] | None:
        stated = self._sizes(name)
        sizes: list[int | None] = list(self.given.get(name, stated or ()))
        if stated is not None and len(sizes) != len(stated):
            raise ConvLabError(
                f"input_shape gives {name} {len(sizes)} dimensions, but the model gives it "
                f"{len(stated)}: {self._describe(name)}"
            )
        if not sizes:
            return None
        if batch is not None and (name in self.given or sizes[0] in (None, self.fixed_batch)):
            sizes[0] = batch
        elif sizes[0] is None:
            sizes[0] = 1
            self.notes.append("The batch is symbolic and is taken as 1; set it with batch=...")
        for size, dimension in zip(sizes, self.inputs[name].tensor_type.shape.dim):
            if dimension.dim_param and size is not None:
                self.symbols.setdefault(dimension.dim_param, size)
        if any(old not in (None, new) for old, new in zip(stated or (), sizes)):
            self.declared = {}  # what the file says of other tensors no longer holds
        return sizes

    def before(self, node: onnx.NodeProto) -> None:
        """An exporter writes a fixed batch into every Reshape, so a new batch must go there too."""
        if node.op_type != "Reshape" or self.fixed_batch in (None, self.batch):
            return
        values, shape = self.tensors.values, self.tensors.shape(node.input[0])
        target = values.get(node.input[-1], np.zeros(0)).tolist()
        if node.input[0] in values or not shape or not target:
            return
        if (shape[0], target[0]) == (self.batch, self.fixed_batch):
            node.input[-1] = f"{node.output[0]} shape"
            new = np.array([self.batch, *target[1:]], np.int64)
            self.tensors.store(node.input[-1], onnx.numpy_helper.from_array(new))

    def after(self, node: onnx.NodeProto) -> None:
        """Where inference fell short, take the user's word for a shape, or else the file's."""
        tensors = self.tensors
        for name in node.output:
            kind = self.declared.get(name, onnx.TypeProto())
            stated = sizes_of(kind, self.symbols) if tensors.shape(name) is None else None
            if name in self.given or (stated is not None and None not in stated):
                element_type = tensors.element_type(name) or kind.tensor_type.elem_type
                sizes = self.given.get(name, stated)
                tensors.declare(name, element_type or onnx.TensorProto.FLOAT, sizes)
        if node.op_type == "Reshape":
            old, new = tensors.shape(node.input[0]), tensors.shape(node.output[0])
            if old is not None and new is not None and prod(old) != prod(new):
                del tensors.types[node.output[0]]
                self.notes.append(f"A Reshape cannot turn {old} into {new}.")
        self._trace_lost_sizes(node)

    def _trace_lost_sizes(self, node: onnx.NodeProto) -> None:
        """A size that is not known spreads through shapes, and through whole-number values."""
        tensors = self.tensors
        inherited = next((self.origins[name] for name in node.input if name in self.origins), None)
        for name in filter(None, node.output):
            if tensors.shape(name) is None:
                self.origins[name], self.makers[name] = inherited or name, operator(node)
            elif inherited and name not in self.given and self._could_hold_sizes(name):
                self.origins[name] = inherited

    def _could_hold_sizes(self, name: str) -> bool:
        return self.tensors.element_type(name) == onnx.TensorProto.INT64

    def request(self, name: str) -> str:
        """What to tell the user when a layer needs the unknown shape of tensor `name`."""
        origin = self.origins.get(name, name)
        open_inputs = [source for source in self.inputs if source in self.origins]
        # An open input is the likeliest cause even where the trail ends before it.
        origin = origin if origin in open_inputs else next(iter(open_inputs), origin)
        sizes = self.tensors.sizes(origin)
        if origin in self.inputs:
            example = {origin: tuple(size or 224 for size in sizes or (1, 3, None, None))}
            return (
                f"the input {origin!r} has a symbolic size: {self._describe(origin)}; give the "
                f"input shape, as in input_shape={self.given | example}"
            )
        wanted = str(sizes).replace("None", "?") if sizes else "(...)"
        entries = [f"{key!r}: {shape}" for key, shape in (self.given | {origin: wanted}).items()]
        remedy = f"fill it in: input_shape={{{', '.join(entries)}}}"
        if self.fixed_batch not in (None, self.batch):
            remedy = f"keep the model's batch of {self.fixed_batch}, or {remedy}"
        return (
            f"it needs the shape of {origin!r}, but the {self.makers.get(origin, 'operator')} that "
            f"makes it depends on the data, is unknown, or does not suit these sizes; {remedy}"
        )

    def _describe(self, name: str) -> str:
        dimensions = self.inputs[name].tensor_type.shape.dim
        words = [str(size.dim_param or max(size.dim_value, 0) or "?") for size in dimensions]
        return f"({', '.join(words)})" if words else "no shape is stated"
