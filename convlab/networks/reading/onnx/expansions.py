"""Operators that are written out in plainer ones, so that tiles can run their products."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.inliner import inline_selected_functions

from convlab._support import ConvLabError
from convlab.conv import Shape
from convlab.networks.network import require_layer_count
from convlab.networks.operators import protos
from convlab.networks.operators.protos import Opsets, attributes, name_of
from convlab.networks.reading.onnx.tensors import Facts

OPSET = 18  # of the nodes that a `Writer` makes
USUAL_ACTIVATIONS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"]}

Term = tuple[str, str]  # a tensor, and a letter for each of its axes


@dataclass
class Writer:
    """Call it with an operator and its inputs, which are names or constants, to add a node."""

    node: onnx.NodeProto  # the one that is being written out
    facts: Facts
    opsets: Opsets
    add: Callable[[onnx.NodeProto, Opsets], None]
    written: int = 0

    def __call__(self, operator: str, *inputs: Any, to: str = "", **settings: Any) -> str:
        return self.several(operator, inputs, [to], **settings)[0]

    def several(
        self, operator: str, inputs: Sequence[Any], outputs: Sequence[str], **settings: Any
    ) -> list[str]:
        self.written += 1
        label = f"{operator}_{self.written}"
        stem = f"{next(filter(None, self.node.output))}/{label}"
        names = [x if isinstance(x, str) else f"{stem}.in{at}" for at, x in enumerate(inputs)]
        for name, given in zip(names, inputs):
            if not isinstance(given, str):
                self.constant(name, given)
        results = [name or f"{stem}.{at}" for at, name in enumerate(outputs)]
        title = f"{name_of(self.node)}/{label}"
        self.add(helper.make_node(operator, names, results, title, **settings), {"": OPSET})
        return results

    def constant(self, name: str, given: Any) -> None:
        array = np.asarray(given, getattr(given, "dtype", np.int64))
        self.facts.store(name, numpy_helper.from_array(array))

    def split(self, name: str, parts: int | list[int], axis: int = -1) -> list[str]:
        """Into equal parts, or parts of given sizes. An absent tensor has absent parts."""
        if isinstance(parts, int):
            parts = [self.shape(name)[axis] // parts if name else 0] * parts
        blanks = [""] * len(parts)
        return self.several("Split", [name, parts], blanks, axis=axis) if name else blanks

    def shape(self, name: str) -> Shape:
        return self.facts.shape(name) or ()

    def reshaped(self, name: str, shape: Sequence[int], to: str = "") -> str:
        is_idle = self.shape(name) == tuple(shape) and not to
        return name if is_idle else self("Reshape", name, shape, to=to, allowzero=1)


def write_out(write: Writer) -> bool:
    """Add constants or plainer nodes in this one's place, if it calls for that."""
    node, facts = write.node, write.facts
    key, settings = protos.operator(node), attributes(node)
    inputs = list(filter(None, node.input))
    is_set = all(name in facts.constants for name in inputs[1:])
    if key == "Constant" and "value" in settings:  # which may lie in another file
        facts.store(node.output[0], settings["value"])
    elif key == "SequenceAt" and is_set and inputs[0] in facts.splits:
        member(write, facts.splits[inputs[0]])
    elif any(facts.shape(name) is None for name in inputs):
        return False
    elif key in ("Shape", "Size"):
        sizes = write.shape(inputs[0])[settings.get("start") : settings.get("end")]
        write.constant(node.output[0], sizes if key == "Shape" else prod(sizes))
    elif key == "CastLike" and inputs[0] in facts.constants:  # of the other it needs only the type
        settings["to"] = facts.types[inputs[1]].tensor_type.elem_type
        write.add(helper.make_node("Cast", inputs[:1], node.output, **settings), write.opsets)
    elif key in EXPANSIONS:
        protos.infer(node, {x: facts.types[x] for x in inputs}, {}, write.opsets)  # as a check
        EXPANSIONS[key](write)
    else:
        if key == "SplitToSequence" and is_set:
            facts.splits[node.output[0]] = node
        return False
    return True


def definition(write: Writer) -> None:
    """The nodes by which ONNX itself defines this one."""
    node, types = write.node, write.facts.types
    inputs = [helper.make_value_info(name, types[name]) for name in set(node.input) - {""}]
    opsets = [helper.make_opsetid("", write.opsets[""])]
    alone = helper.make_model(helper.make_graph([node], "node", inputs, []), opset_imports=opsets)
    inlined = inline_selected_functions(alone, [("", node.op_type)], inline_schema_functions=True)
    body = inlined.graph.node
    if body[0].op_type == node.op_type:
        raise ConvLabError("ONNX cannot write it out in other operators; export with opset 18")
    own = {name for inner in body for name in inner.output} - {"", *node.output}
    names = {name: f"{node.output[0]}/{name}" for name in own}
    for inner in body:
        inner.name = f"{name_of(node)}/{inner.output[0]}"
        write.add(protos.renamed(inner, names), write.opsets)


def member(write: Writer, split: onnx.NodeProto) -> None:
    """SplitToSequence and then SequenceAt, which is how PyTorch writes `chunk` and `unbind`."""
    settings, values = {"axis": 0, "keepdims": 1} | attributes(split), write.facts.constants
    whole, axis, [result] = split.input[0], settings["axis"], write.node.output
    lengths = values[split.input[1]] if any(split.input[1:]) else np.array(1)
    size = write.shape(whole)[axis]
    edges = np.cumsum([0, *lengths]) if lengths.ndim else [*range(0, size, lengths), size]
    at = range(len(edges) - 1)[values[write.node.input[1]].item()]
    is_kept = settings["keepdims"] or any(split.input[1:])
    piece = write("Slice", whole, [edges[at]], [edges[at + 1]], [axis], to=result * bool(is_kept))
    if not is_kept:
        write("Squeeze", piece, [axis], to=result)


def einsum(write: Writer) -> None:
    """From left to right, each pair of operands is one matrix product."""
    shapes = [write.shape(name) for name in write.node.input]
    subscripts, wanted = _subscripts(attributes(write.node)["equation"], shapes)
    sizes: dict[str, int] = {}
    terms = []
    for name, letters, shape in zip(write.node.input, subscripts, shapes):
        # An axis of one element only broadcasts, so it can go.
        axes = [(letter, size) for letter, size in zip(letters, shape, strict=True) if size != 1]
        if any(sizes.setdefault(letter, size) != size for letter, size in axes):
            raise ConvLabError(f"its equation does not suit the shapes {shapes}")
        name = write.reshaped(name, [size for _, size in axes])
        if len(distinct := dict(axes)) < len(axes):  # a letter that comes twice picks a diagonal
            grid = dict(zip(distinct, np.indices([*distinct.values()], np.int64)))
            name = write("GatherND", name, np.stack([grid[letter] for letter, _ in axes], -1))
        terms.append((name, "".join(distinct)))

    def arranged(term: Term, *groups: str) -> str:
        """With one axis for each group of letters. Any other letter is summed over."""
        (name, letters), order = term, "".join(groups)
        if spare := [axis for axis, letter in enumerate(letters) if letter not in order]:
            name = write("ReduceSum", name, spare, keepdims=0)
        kept = [letter for letter in letters if letter in order]
        if kept != list(order):
            name = write("Transpose", name, perm=[kept.index(letter) for letter in order])
        return write.reshaped(name, [prod(map(sizes.__getitem__, group)) for group in groups])

    def multiplied(left: Term, at: int) -> Term:
        right, later = terms[at], wanted + "".join(letters for _, letters in terms[at + 1 :])
        stack = "".join(x for x in left[1] if x in right[1] and x in later)
        inner = "".join(x for x in left[1] if x in right[1] and x not in later)
        rows = "".join(x for x in left[1] if x not in right[1] and x in later)
        columns = "".join(x for x in right[1] if x not in left[1] and x in later)
        pair = arranged(left, stack, rows, inner), arranged(right, stack, inner, columns)
        result, letters = write("MatMul" if inner else "Mul", *pair), stack + rows + columns
        return write.reshaped(result, [sizes[letter] for letter in letters]), letters

    last = reduce(multiplied, range(1, len(terms)), terms[0])
    result = arranged(last, *(letter for letter in wanted if letter in sizes))
    write.reshaped(result, [sizes.get(letter, 1) for letter in wanted], to=write.node.output[0])


def _subscripts(equation: str, shapes: Sequence[Shape]) -> tuple[list[str], str]:
    """The letters of the operands and of the result. Digits stand for the axes of an ellipsis."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    operands = [
        letters.replace("...", "9876543210"[10 - (len(shape) - len(letters.replace(".", ""))) :])
        for letters, shape in zip(given.split(","), shapes, strict=True)
    ]
    every = "".join(operands)
    if not arrow:
        wanted = "..." + "".join(sorted(x for x in every if x.isalpha() and every.count(x) == 1))
    return operands, wanted.replace("...", "".join(x for x in "9876543210" if x in every))


def recurrent(write: Writer) -> None:
    """LSTM, GRU and RNN: one product for all the inputs, and then one for each step's state."""
    settings, inputs = attributes(write.node), [*write.node.input, *[""] * 5][:8]
    for at in (0, 5, 6) if settings.get("layout") else ():  # these have the batch first
        inputs[at] = inputs[at] and write("Transpose", inputs[at], perm=[1, 0, 2])
    ways = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}
    strides, (steps, batch, _) = ways[settings.get("direction", "forward")], write.shape(inputs[0])
    for state in filter(None, inputs[5:7]):
        if write.shape(state)[0] != len(strides):
            raise ConvLabError(f"the state {state!r} needs one row for each direction")
    write.facts.steps += steps * len(strides)
    require_layer_count(write.facts.steps)
    activations = _activations(write, len(strides))
    found = [Direction(write, inputs, way, activations).states(x) for way, x in enumerate(strides)]
    for number, (name, parts) in enumerate(zip(write.node.output, zip(*found))):
        if name:  # first every step's state, and then the last ones
            shape = [*[steps][number:], len(strides), batch, write.shape(inputs[2])[-1]]
            rows = [row for step in zip(*parts) for row in step]
            whole = write("Concat", *rows, axis=0) if len(rows) > 1 else rows[0]
            if settings.get("layout"):
                order = [1, 0, 2] if number else [2, 0, 1, 3]
                write("Transpose", write.reshaped(whole, shape), perm=order, to=name)
            else:
                write.reshaped(whole, shape, to=name)


def _activations(write: Writer, directions: int) -> list[list[Callable[[str], str]]]:
    """For each direction. Those that take an alpha or a beta use up the lists of them in turn."""
    settings, usual = attributes(write.node), USUAL_ACTIVATIONS.get(write.node.op_type, ["Tanh"])
    numbers = {key: settings.get(f"activation_{key}", []) for key in ("alpha", "beta")}
    functions: list[Callable[[str], str]] = []
    for name in settings.get("activations", usual * directions):
        takes = onnx.defs.get_schema(name).attributes
        own = {key: left.pop(0) for key, left in numbers.items() if key in takes and left}
        functions.append(partial(write, name, **own))
    return [functions[way * len(usual) :][: len(usual)] for way in range(directions)]


class Direction:
    """`rnn`, `gru` and `lstm` each take one step, given what the input adds to the gates."""

    def __init__(self, write: Writer, inputs: list[str], way: int, functions: list) -> None:
        self.write, self.activations, self.settings = write, functions[way], attributes(write.node)
        self.x, self.lengths = inputs[0], inputs[4]
        self.number = write.facts.tensor(self.x).dtype.type
        own = (inputs[at] and write("Gather", inputs[at], way) for at in (1, 2, 3, 7, 5, 6))
        self.w, r, bias, peepholes, *starts = own
        self.starts, self.size = starts[: 1 + (write.node.op_type == "LSTM")], write.shape(r)[-1]
        self.input_bias, bias = write.split(bias, 2)
        self.peepholes, self.weights = write.split(peepholes, 3), [(r, bias)]
        if write.node.op_type == "GRU" and not self.settings.get("linear_before_reset"):
            sizes = [2 * self.size, self.size]
            self.weights = list(zip(*(write.split(x, sizes, axis=0) for x in (r, bias))))

    def states(self, stride: int) -> list[list[str]]:
        """The hidden state at every step, and then the last of each kind of state."""
        write, zero, (steps, batch, width) = self.write, self.number(0), self.write.shape(self.x)
        states = [write("Expand", name or zero, [batch, self.size]) for name in self.starts]
        rows = write.reshaped(self.x, [steps * batch, width])
        inputs = write.split(write("Gemm", rows, self.w, self.input_bias, transB=1), steps, axis=0)
        lengths, outputs = self.lengths and write.reshaped(self.lengths, [batch, 1]), [""] * steps
        if lengths and any(self.starts):  # as in onnxruntime, an empty sequence ends in zeros
            is_alive = write("Greater", lengths, np.int32(0))
            states = [write("Where", is_alive, state, zero) for state in states]
        advance = getattr(self, write.node.op_type.lower())
        for step in range(steps)[::stride]:
            before, states = states, advance(inputs[step], *states)
            outputs[step] = states[0]
            if lengths:  # a sequence that has ended gives zeros, and keeps its state
                is_alive = write("Greater", lengths, np.int32(step))
                outputs[step] = write("Where", is_alive, states[0], zero)
                states = [write("Where", is_alive, *pair) for pair in zip(states, before)]
        return [outputs, *([state] for state in states)]

    def product(self, state: str, part: int = 0) -> str:
        return self.write("Gemm", state, *self.weights[part], transB=1)

    def gate(self, which: int, total: str, term: str = "") -> str:
        total = self.write("Add", total, term) if term else total
        if limit := self.settings.get("clip"):
            total = self.write("Clip", total, self.number(-limit), self.number(limit))
        return self.activations[which](total)

    def rnn(self, x: str, hidden: str) -> list[str]:
        return [self.gate(0, x, self.product(hidden))]

    def gru(self, x: str, hidden: str) -> list[str]:
        write, given = self.write, self.write.split(x, 3)
        update, reset, *rest = write.split(self.product(hidden), 4 - len(self.weights))
        update, reset = self.gate(0, given[0], update), self.gate(0, given[1], reset)
        kept = write("Mul", reset, rest[0] if rest else hidden)
        new = self.gate(1, given[2], kept if rest else self.product(kept, 1))
        return [write("Add", new, write("Mul", update, write("Sub", hidden, new)))]

    def lstm(self, x: str, hidden: str, cell: str) -> list[str]:
        write, totals = self.write, self.write.split(self.write("Add", x, self.product(hidden)), 4)

        def opened(at: int) -> str:
            """ONNX orders the gates as input, output and forget."""
            peephole = self.peepholes[at]
            return self.gate(0, totals[at], peephole and write("Mul", peephole, cell))

        admit, is_coupled = opened(0), self.settings.get("input_forget")
        keep = write("Sub", self.number(1), admit) if is_coupled else opened(2)
        cell = write("Add", write("Mul", keep, cell), write("Mul", admit, self.gate(1, totals[3])))
        return [write("Mul", opened(1), self.activations[2](cell)), cell]


EXPANSIONS = {
    "Einsum": einsum,
    **dict.fromkeys(["LSTM", "GRU", "RNN"], recurrent),
    **dict.fromkeys(["Attention", "RotaryEmbedding"], definition),
}
