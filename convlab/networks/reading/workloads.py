"""Timeloop's problems, one layer to a file, and ZigZag's workloads, which are lists of layers.

Both describe a layer as a nest of loops around `output[...] += input[...] * weights[...]`. Which
tensors a loop runs over says what it is, whatever it is called.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from convlab._support import ConvLabError, one_of, read_text, refusals_at, some
from convlab._support.documents import read_yaml
from convlab._support.validation import Count, Positive, validate, whole_number
from convlab.conv import ConvParams, convolution, matmul
from convlab.networks.network import Layer, Network, require_layer_count

Index = Mapping[str, int]  # a sum of loops, each times a step: 2 * P + R is {"P": 2, "R": 1}

ROLES = {  # by whether a loop runs over the input, the weights and the output
    (True, True, True): "groups",
    (True, False, True): "batch",  # or a position, if it slides a window
    (True, True, False): "in_channels",  # or a tap of that window
    (False, True, True): "out_channels",
}

# Timeloop
INCLUDE = re.compile(r"""^\{\{\s*include_text\(['"]([^'"]+)['"]\)\s*\}\}""", re.MULTILINE)
MOST_INCLUDES = 4
DEEP_MERGE = "<<<"
STRUCTURE = ("shape", "instance", "version", DEEP_MERGE)
PROBLEM_KEYS = {"shape", "instance", DEEP_MERGE, *"RSPQCKN"}
# The shapes that a problem may name without spelling them out.
NAMED_SHAPES = read_yaml("""
cnn_layer:
  dimensions: [R, S, P, Q, C, K, N]
  coefficients: [{name: Wstride}, {name: Hstride}, {name: Wdilation}, {name: Hdilation}]
  data_spaces:
    - {name: Weights, projection: [[[C]], [[K]], [[R]], [[S]]]}
    - name: Inputs
      projection: [[[N]], [[C]], [[R, Wdilation], [P, Wstride]], [[S, Hdilation], [Q, Hstride]]]
    - {name: Outputs, projection: [[[N]], [[K]], [[Q]], [[P]]], read_write: true}
gemm_ABZ:
  dimensions: [M, N, K]
  data_spaces:
    - {name: A, projection: [[[M]], [[K]]]}
    - {name: B, projection: [[[N]], [[K]]]}
    - {name: Z, projection: [[[M]], [[N]]], read_write: true}
""")

# ZigZag
TENSOR = r"([A-Z]\w*)((?:\[\w*\])+)"
EQUATION = re.compile(rf"{TENSOR}\+?={TENSOR}([*+]){TENSOR}")
# ZigZag writes pooling with a convolution's equation, so only its type tells it apart.
NO_PRODUCTS = re.compile(r"pool|max|add", re.IGNORECASE)


@dataclass(frozen=True)
class Nest:
    sizes: Mapping[str, int]
    input: Sequence[Index]
    weights: Sequence[Index]
    output: Sequence[Index]
    # Where a file says more of a window's input. Each is keyed by the loops of its index.
    fields: Mapping[frozenset[str], int] = field(default_factory=dict)
    paddings: Mapping[frozenset[str], tuple[int, int]] = field(default_factory=dict)

    def params(self) -> ConvParams:
        for loop in _loops([*self.input, *self.weights, *self.output]):
            if loop not in self.sizes:
                raise ConvLabError(f"the loop {loop} has no size; give it one")
        windows = [index for index in self.input if self._is_window(index)]
        plain = [index for index in self.input if index not in windows]
        for index in (*plain, *self.weights, *self.output):
            self._require_packed(index)
        groups, batch, ins, outs = (self._total(role, _loops(windows)) for role in ROLES.values())
        if not windows:
            return matmul(batch, ins, outs, groups=groups)
        order = _loops(self.output)
        windows.sort(key=lambda index: order.index(self._having("batch", index)[0]))
        size, kernel, stride, dilation, padding = zip(*map(self._axis, windows))
        geometry: dict[str, Any] = {"stride": stride, "dilation": dilation, "padding": padding}
        channels: dict[str, Any] = {"in_channels": groups * ins, "out_channels": groups * outs}
        return convolution(size, kernel, batch=batch, groups=groups, **geometry, **channels)

    def _role(self, loop: str) -> str | None:
        tensors = (self.input, self.weights, self.output)
        inputs, weights, outputs = (loop in _loops(tensor) for tensor in tensors)
        role = ROLES.get((inputs, weights, outputs))
        if role is None and self.sizes[loop] != 1:
            raise ConvLabError(
                f"the loop {loop} runs over fewer than two of the three tensors, so this is no "
                "convolution or matrix product; leave the layer out"
            )
        return role

    def _having(self, role: str, index: Index) -> list[str]:
        return [loop for loop in index if self._role(loop) == role]

    def _total(self, role: str, sliding: Sequence[str]) -> int:
        loops = (loop for loop in self.sizes if loop not in sliding and self._role(loop) == role)
        return prod(self.sizes[loop] for loop in loops)

    def _is_window(self, index: Index) -> bool:
        positions, taps = self._having("batch", index), self._having("in_channels", index)
        return (
            len(positions) == 1 and len(taps) <= 1 and (len(index) > 1 or 1 not in index.values())
        )

    def _require_packed(self, index: Index) -> None:
        """Loops may share an index as digits share a number, like a group and its channels."""
        span = 1
        for loop in sorted((loop for loop in index if self.sizes[loop] > 1), key=index.__getitem__):
            if index[loop] != span:
                written = " + ".join(f"{step} * {name}" for name, step in index.items())
                raise ConvLabError(
                    f"the index {written} is neither a window of the input nor a plain axis, so "
                    "convlab cannot read it as a convolution; leave the layer out"
                )
            span *= self.sizes[loop]

    def _axis(self, index: Index) -> tuple[int, int, int, int, tuple[int, int]]:
        [position], taps = self._having("batch", index), self._having("in_channels", index)
        self._require_packed({loop: 0 for loop in index if loop not in (position, *taps)})
        stride, outputs = index[position], self.sizes[position]
        kernel, dilation = (self.sizes[taps[0]], index[taps[0]]) if taps else (1, 1)
        reach = (outputs - 1) * stride + (kernel - 1) * dilation + 1
        padding = self.paddings.get(frozenset(index), (0, 0))
        size = self.fields.get(frozenset(index), reach - sum(padding))
        if not reach <= size + sum(padding) < reach + stride:
            raise ConvLabError(
                f"{outputs} outputs along {position} read {reach} inputs, but the file gives "
                f"{size} and a padding of {list(padding)}; correct one of them"
            )
        return size, kernel, stride, dilation, padding


def _loops(indices: Sequence[Index]) -> list[str]:
    return [loop for index in indices for loop in index]


class _Part(BaseModel):
    # Before version 0.4, keys had hyphens.
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), populate_by_name=True
    )


class _Coefficient(_Part):
    name: str
    default: Positive = 1


class _DataSpace(_Part):
    name: str
    projection: list[list[tuple[str] | tuple[str, str]]]  # indices, of terms: a loop and its step
    read_write: bool = False


class _Shape(_Part):
    dimensions: list[str]
    coefficients: list[_Coefficient] = []
    data_spaces: list[_DataSpace]


def with_includes(path: Path) -> str:
    """Timeloop's examples keep their common shape in another file, which each of them includes."""

    def included(found: re.Match[str]) -> str:
        with refusals_at(f"this Timeloop problem includes {found[1]}"):
            return read_text(path.parent / found[1])

    text = INCLUDE.sub(included, read_text(path), MOST_INCLUDES)
    if re.search(r"^problem:", text, re.MULTILINE) and re.search(r"^[^#\n]*\{[{%]", text, re.M):
        raise ConvLabError(
            "this Timeloop problem is a Jinja template, of which convlab follows only "
            "include_text; write its values out"
        )
    return text


def is_timeloop(document: Any) -> bool:
    problem = document.get("problem") if isinstance(document, Mapping) else None
    return isinstance(problem, Mapping) and bool(problem.keys() & PROBLEM_KEYS)


def read_timeloop(name: str, document: Mapping[str, Any]) -> Network:
    with refusals_at("this Timeloop problem"):
        problem = _merged(document["problem"].get(DEEP_MERGE), document["problem"])
        if isinstance(given := problem.get("shape") or "cnn_layer", str):
            given = NAMED_SHAPES[one_of("shape", given.replace("-", "_"), NAMED_SHAPES)]
        shape = validate(_Shape, given, "shape")
        instance = problem.get("instance", {})
        if not isinstance(instance, Mapping):
            raise ConvLabError(f"instance must be sizes by name, not {instance!r:.60}")
        values, unused = _values(shape, instance or problem)
        unused += [key for key in problem if instance and key not in STRUCTURE]
        params = _nest(shape, values).params()
    notes = ["Timeloop has no padding and no types, so the input is as large as the outputs need."]
    if not problem.get("shape"):
        notes.append("The problem has no shape, so it is a cnn-layer, as in Timeloop.")
    if unused:
        notes.append(f"Keys that were not used: {some(unused, most=10)}.")
    return Network(name, (Layer(name, params),), tuple(notes))


def _merged(base: Any, own: Any) -> Any:
    if not isinstance(base, Mapping) or not isinstance(own, Mapping):
        return own
    return {**base, **{key: _merged(base.get(key), value) for key, value in own.items()}}


def _values(shape: _Shape, instance: Mapping[str, Any]) -> tuple[dict[str, int], list[str]]:
    """The size of each loop and coefficient, and the instance's other keys."""
    values = {each.name: each.default for each in shape.coefficients}
    coefficients = {name.lower(): name for name in values}  # files write Hstride and HStride
    unused = []
    for key, value in instance.items():
        name = key if key in shape.dimensions else coefficients.get(str(key).lower())
        if name:
            values[name] = whole_number(key, value, minimum=1)
        elif key not in STRUCTURE:
            unused.append(key)
    if missing := [name for name in shape.dimensions if name not in values]:
        raise ConvLabError(f"it gives no size for {some(missing, most=10)}; add it, or the shape")
    return values, unused


def _nest(shape: _Shape, values: Mapping[str, int]) -> Nest:
    def indices(space: _DataSpace) -> list[Index]:
        steps = {each.name: values[each.name] for each in shape.coefficients}
        return [
            {
                loop: steps[one_of("coefficient", step[0], steps)] if step else 1
                for loop, *step in terms
            }
            for terms in space.projection
        ]

    def is_like_weights(space: _DataSpace) -> tuple[bool, bool]:
        """By having no window, then by name; failing both, the second operand is the weights."""
        is_plain = all(len(terms) == 1 for terms in space.projection)
        return is_plain, space.name.lower().startswith(("w", "filter"))

    operands = [space for space in shape.data_spaces if not space.read_write]
    results = [space for space in shape.data_spaces if space.read_write]
    if (len(operands), len(results)) != (2, 1):
        raise ConvLabError(
            f"it reads {len(operands)} tensors and writes {len(results)}, but a convolution or "
            "matrix product reads 2 and writes 1; check read_write, or leave the layer out"
        )
    sizes = {name: values[name] for name in shape.dimensions}
    inputs, weights = sorted(operands, key=is_like_weights)
    return Nest(sizes, indices(inputs), indices(weights), indices(results[0]))


class _Entry(BaseModel):
    id: int | None = None
    name: str | int | None = None
    operator_type: str = "Conv"
    equation: str
    dimension_relations: list[str] | None = None
    loop_dims: list[str]
    loop_sizes: list[Positive]
    operand_precision: dict[str, int] = {}
    pr_loop_dims: list[str] | None = None
    pr_loop_sizes: list[Positive] | None = None
    padding: list[tuple[Count, Count]] | None = None


def is_zigzag(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    keys = first.keys() if isinstance(first, Mapping) else set()
    return "params" not in keys and bool(keys & {"equation", "loop_dims", "operator_type"})


def read_zigzag(name: str, document: Any) -> Network:
    given = document if isinstance(document, list) else [document]
    require_layer_count(len(given))
    layers, left_out, bits = [], Counter[str](), set()
    for number, each in enumerate(given):
        place = f"entry {number + 1} of this ZigZag workload"
        entry = validate(_Entry, each, place)
        if NO_PRODUCTS.search(entry.operator_type):
            left_out[entry.operator_type] += 1
            continue
        with refusals_at(place):
            label = entry.name or f"Layer{number if entry.id is None else entry.id}"
            layers.append(Layer(str(label), _params(entry)))
        bits |= {size for key, size in entry.operand_precision.items() if key[:1] != "O"}
    if not layers:
        raise ConvLabError("this ZigZag workload has no convolution or matrix product; add one")
    note = (
        f"ZigZag gives operands a number of bits ({some(sorted(bits))}) and no type, so layers "
        "are read as float unless you give dtype."
    )
    return Network(name, tuple(layers), (note,) if bits else (), left_out)


def _params(entry: _Entry) -> ConvParams:
    parts = EQUATION.fullmatch("".join(entry.equation.upper().split()))
    if not parts or parts[5] != "*":
        raise ConvLabError(
            f"the equation {entry.equation!r:.80} is not a sum of products; write it like "
            "O[b][k]+=W[k][c]*I[b][c]"
        )
    # The weights are W or, where neither operand is, the one on the right.
    weights, inputs = (parts[4], parts[7]) if parts[3] == "W" else (parts[7], parts[4])
    related = dict(map(_relation, entry.dimension_relations or []))

    def indices(brackets: str) -> list[Index]:
        return [related.get(loop, {loop: 1}) for loop in re.findall(r"\w+", brackets)]

    def by_window(key: str) -> dict[frozenset[str], Any]:
        values = getattr(entry, key)
        named = _paired(entry.pr_loop_dims or [], values, key) if values else {}
        for unknown in named.keys() - related.keys():
            raise ConvLabError(f"pr_loop_dims has {unknown}, which no relation defines; add one")
        return {frozenset(related[loop]): value for loop, value in named.items()}

    sizes = _paired(entry.loop_dims, entry.loop_sizes, "loop_sizes")
    tensors = indices(inputs), indices(weights), indices(parts[2])
    return Nest(sizes, *tensors, by_window("pr_loop_sizes"), by_window("padding")).params()


def _relation(text: str) -> tuple[str, Index]:
    """Such as ix=2*ox+1*fx."""
    term = r"(?:(\d{1,9})\*)?([A-Z]\w*)"
    parts = re.fullmatch(rf"(\w+)={term}\+{term}", "".join(text.upper().split()))
    if not parts:
        raise ConvLabError(f"cannot read the relation {text!r:.60}; write it like ix=2*ox+1*fx")
    return parts[1], {parts[3]: int(parts[2] or 1), parts[5]: int(parts[4] or 1)}


def _paired(loops: list[str], values: list[Any], key: str) -> dict[str, Any]:
    paired = dict(zip(map(str.upper, loops), values))
    if not len(paired) == len(loops) == len(values):
        raise ConvLabError(
            f"{key} has {len(values)} entries for the loops {some(loops, 10)}; name each loop "
            "once, and give each one entry"
        )
    return paired
