"""Settle the sizes that an ONNX model leaves open, or that the user wants changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import onnx

from convlab._support import ConvLabError, is_list, one_of, whole_number
from convlab.conv import Shape
from convlab.networks.operators.protos import Sizes, attributes, nested, operator, renamed, sizes_of
from convlab.networks.operators.quantised import unwrap
from convlab.networks.operators.table import PRODUCTS
from convlab.networks.reading.onnx.tensors import Facts

InputShape = Sequence[int] | Mapping[str, Sequence[int]] | None
SHAPE_INPUTS = {"Reshape": 1, "Expand": 1, "Resize": 3}  # which input has the result's shape
BATCH_AXES = {"Conv": 0, "ConvTranspose": 0, "LSTM": 1, "GRU": 1, "RNN": 1}  # of the first input


def stated_shapes(graph: onnx.GraphProto) -> dict[str, list[int | str] | None]:
    """Of the inputs, with a word for each open size. Old models list their weights there too."""
    stored, shapes = {tensor.name for tensor in graph.initializer}, {}
    for name, kind in ((x.name, x.type.tensor_type) for x in graph.input if x.name not in stored):
        sizes = [x.dim_value if x.dim_value > 0 else x.dim_param or "?" for x in kind.shape.dim]
        shapes[name] = sizes if kind.HasField("shape") else None
    return shapes


def checked_shape(name: str, shape: Any) -> Shape:
    if not is_list(shape):
        raise ConvLabError(f"input_shape must list sizes, as (1, 3, 224, 224), not {shape!r}")
    return tuple(whole_number(f"each size of {name}", size) for size in shape)


class Inputs:
    """The `sizes` of a graph's inputs. The batch is the first size of the first that has any."""

    def __init__(self, graph: onnx.GraphProto, batch: int | None, given: InputShape) -> None:
        self.notes: list[str] = []
        self.symbols: dict[str, int] = {}
        self.stated = stated_shapes(graph)
        self.types = {value.name: value.type for value in graph.input if value.name in self.stated}
        # What the file says of other tensors.
        self.declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}
        # Some models take their weights as inputs too, and those have no batch.
        plain = [unwrap(node).plain for node in graph.node]
        layers = [node for node in plain if operator(node) in PRODUCTS]
        weights = {name for node in layers for at, name in enumerate(node.input) if at % 3}
        weights -= {name for node in layers for name in node.input[::3]}
        self.data = [name for name in self.types if name not in weights] or list(self.types)
        self.given = self._given_shapes(graph, given)
        main = next((name for name in self.data if self.stated[name] != []), "")
        fixed = _first(sizes_of(self.types[main], {})) if main else None
        # A batch may have been declared symbolic after an export that fixed it at 1.
        may_hide = batch is not None and any(x.op_type in SHAPE_INPUTS for x in graph.node)
        self.is_fixed, self.exported_batch = bool(fixed), fixed or int(may_hide)
        self._batches = {None, fixed, _first(self.given.get(main))}
        # Inputs share symbols, so those with a given shape go first and settle the others.
        in_order = sorted(self.types, key=lambda name: name not in self.given)
        settled = {name: self._settled(name, batch) for name in in_order}
        self.sizes = {name: settled[name] for name in self.types}
        self.batch = _first(self.sizes.get(main))

    def _given_shapes(self, graph: onnx.GraphProto, input_shape: Any) -> dict[str, Shape]:
        if input_shape is None:
            return {}
        if not isinstance(input_shape, Mapping):
            input_shape = {self._main_input(): input_shape}
        names = [*self.types, *(name for node in graph.node for name in node.output)]
        return {one_of("tensor", x, names): checked_shape(x, input_shape[x]) for x in input_shape}

    def _main_input(self) -> str:
        """The input that a lone shape is for: it has every open size that the others have."""
        symbols = {}
        for name in self.data:
            words = ((at, x) for at, x in enumerate(self.stated[name] or ()) if isinstance(x, str))
            symbols[name] = {(name, axis) if word == "?" else word for axis, word in words}
        every = set().union(*symbols.values())
        for name in self.data:
            if symbols[name] == every and (every or len(self.data) == 1):
                return name
        inputs = ", ".join(f"{name} {self._describe(name)}" for name in self.types)
        raise ConvLabError(
            f"the model's inputs are {inputs}; give input_shape as a dict from names to shapes"
        )

    def _settled(self, name: str, batch: int | None) -> Sizes | None:
        stated = sizes_of(self.types[name], self.symbols)
        sizes = self.given.get(name, stated)
        if stated is not None and sizes is not None and len(sizes) != len(stated):
            raise ConvLabError(
                f"input_shape gives {name} {len(sizes)} dimensions, but the model gives it "
                f"{len(stated)}: {self._describe(name)}"
            )
        if not sizes or name not in self.data:
            return sizes
        if batch is not None and sizes[0] in self._batches:
            sizes = (batch, *sizes[1:])
        elif sizes[0] is None:
            sizes = (1, *sizes[1:])
            self.notes.append("The batch is symbolic and is taken as 1; set it with batch=...")
        for size, dimension in zip(sizes, self.types[name].tensor_type.shape.dim):
            if dimension.dim_param and size is not None:
                self.symbols.setdefault(dimension.dim_param, size)
        if any(old not in (None, new) for old, new in zip(stated or (), sizes)):
            self.declared = {}  # it no longer holds
        return sizes

    def word_on(self, name: str) -> tuple[int, Sizes] | None:
        """A tensor's element type and shape, if the user or the file gives them."""
        kind = self.declared.get(name, onnx.TypeProto())
        sizes = self.given.get(name, sizes_of(kind, self.symbols))
        return None if sizes is None or None in sizes else (kind.tensor_type.elem_type or 1, sizes)

    def requests(self) -> dict[str, str]:
        """For each input that still has an open size, what to tell the user."""
        return {
            name: f"the input {name!r} has a symbolic size: {self._describe(name)}; give the input "
            "shape, as in input_shape="
            f"{self.given | {name: tuple(size or 224 for size in sizes or (1, 3, None, None))}}"
            for name, sizes in self.sizes.items()
            if sizes is None or None in sizes
        }

    def request(self, name: str, maker: str, sizes: Sizes | None) -> str:
        """What to tell the user of a tensor whose shape is unknown although its operands' are."""
        wanted = str(sizes).replace("None", "?") if sizes else "(...)"
        entries = [f"{key!r}: {shape}" for key, shape in (self.given | {name: wanted}).items()]
        return (
            f"it needs the shape of {name!r}, but the {maker} that makes it depends on the data, "
            f"or is unknown; fill it in: input_shape={{{', '.join(entries)}}}"
        )

    def _describe(self, name: str) -> str:
        words = ", ".join(map(str, self.stated[name] or ()))
        return f"({words})" if words else "no shape is stated"


def _first(sizes: Sizes | None) -> int | None:
    return sizes[0] if sizes else None


@dataclass
class NewBatch:
    """Gives another batch to a model that was exported for a fixed one.

    Its exporter has written the old batch into constants, and nothing marks them. So the model is
    imported at both batches, and each node must pass the new one on.
    """

    old: Facts
    new: Facts
    old_batch: int
    new_batch: int
    is_fixed: bool  # if not, only layers and Resize are checked, and nothing is replaced

    def changed_axes(self, name: str) -> list[int]:
        old, new = self.old.shape(name) or (), self.new.shape(name) or ()
        return [axis for axis, (before, after) in enumerate(zip(old, new)) if before != after]

    def patched(self, node: onnx.NodeProto) -> onnx.NodeProto:
        """The node with the new batch in its constant shape, where the old one's place is plain."""
        setting = "".join(node.input[SHAPE_INPUTS.get(node.op_type, len(node.input)) :][:1])
        sizes = self.new.values(setting)
        if not self.is_fixed or sizes is None or len(axes := self.changed_axes(node.input[0])) != 1:
            return node
        source, result = self.old.shape(node.input[0]) or (), self.old.shape(node.output[0]) or ()
        for axis in range(len(result) if len(sizes) == len(result) else 0):
            is_in_place = len(result) - axis == len(source) - axes[0]
            if node.op_type == "Reshape":  # which keeps the order of the elements
                is_in_place = prod(result[:axis]) == prod(source[: axes[0]])
            if is_in_place and result[axis] == self.old_batch:
                name, sizes = f"{node.output[0]} shape", np.array(sizes)
                sizes[axis] = self.new_batch
                self.new.store(name, onnx.numpy_helper.from_array(sizes))
                return renamed(node, {setting: name})
        return node

    def explained(self, node: onnx.NodeProto, cause: str) -> str:
        """A node that fails only at the new batch has the old one in it, or in a constant."""
        is_new = all(self.old.shape(name) is not None for name in node.output if name)
        remedy = (
            f"the model has a batch of {self.old_batch} baked in; export it with a dynamic batch, "
            "or keep that batch"
        )
        return f"{cause.partition('; ')[0]}: {remedy}" if is_new else cause

    def check(self, node: onnx.NodeProto) -> None:
        """Where the batch goes in, one axis of each result must grow in step with it."""
        sources = {x for inner in nested(node) for x in inner.input if x in self.new.types}
        # The batch may also arrive in a sequence, which has no shape.
        is_reached = any(self.changed_axes(x) or self.new.shape(x) is None for x in sources)
        if not is_reached or not (self.is_fixed or node.op_type in ("Resize", *BATCH_AXES)):
            return
        if self._is_astray(node):
            raise ConvLabError("the batch is not where this node needs it")
        is_total = node.op_type.startswith(("Reduce", "DynamicQuantize"))
        for name in node.output:
            old, new = self.old.shape(name), self.new.shape(name)
            if old is None or new is None or name in self.new.constants:
                continue
            is_in_step = prod(new) * self.old_batch == prod(old) * self.new_batch
            if not (is_in_step and len(old) == len(new)) and not (is_total and prod(new) == 1):
                raise ConvLabError(
                    f"its result goes from shape {old} to {new}, not to a batch of {self.new_batch}"
                )

    def _is_astray(self, node: onnx.NodeProto) -> bool:
        """Some nodes would mix samples up, and still give a result of the right size."""
        name, settings, axes = node.op_type, attributes(node), self.changed_axes(node.input[0])
        if not axes:
            return False
        if name in BATCH_AXES:
            return axes != [0 if settings.get("layout") else BATCH_AXES[name]]
        if name == "Reshape":  # it keeps the elements in order, so the batch cannot jump an axis
            spans = [*self._spans(node.input[0]), *self._spans(node.output[0])]
            return max(first for first, _ in spans) > min(last for _, last in spans)
        if name.startswith(("Gather", "Scatter")):
            first, indices = settings.get("axis", settings.get("batch_dims", 0)), node.input[1]
            depth = (self.new.shape(indices) or (1,))[-1] if name.endswith("ND") else 1
            indexed = range(len(self.new.shape(node.input[0]) or ()))[first:][:depth]
            if set(axes) & set(indexed):  # only indices that come from the shapes follow the batch
                return not (self.changed_axes(indices) and indices in self.new.constants)
            return name.startswith("Scatter") and not self.changed_axes(indices)
        return False

    def _spans(self, name: str) -> Iterator[tuple[int, int]]:
        """The fewest and the most blocks into which the axes outside the batch may cut a tensor."""
        shape = self.old.shape(name) or ()
        for axis in self.changed_axes(name):
            yield prod(shape[:axis]), prod(shape[: axis + 1]) // self.old_batch
