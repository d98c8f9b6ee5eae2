"""Timeloop's problems, one layer to a file, and ZigZag's workloads, which are lists of layers.

Both describe a layer as a nest of loops around `output[...] += input[...] * weights[...]`. Which
tensors a loop runs over says what it is, whatever it is called.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import starmap
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, Field

from convlab._support import ConvLabError, one_of, read_text, refusals_at, some
from convlab._support.documents import read_yaml
from convlab._support.validation import Count, Positive, validate, whole_number
from convlab.conv import ConvParams, Pair, convolution, matmul
from convlab.networks.network import Layer, Network, require_layer_count

ROLES: dict[tuple, str] = {  # by whether a loop runs over the input, the weights and the output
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


class Axis(NamedTuple):
    """Along each axis of a tensor, the index is a sum of loops, each times a step."""

    steps: Mapping[str, int]  # 2 * P + R is {"P": 2, "R": 1}
    size: int | None = None  # where a file says more of a window's input
    padding: Pair = (0, 0)


def _params(sizes: Mapping[str, int], tensors: Sequence[list[Axis]]) -> ConvParams:
    """From the size of each loop, and the axes of the input, the weights and the output."""
    loops = [[loop for axis in tensor for loop in axis.steps] for tensor in tensors]
    if missing := [loop for each in loops for loop in each if loop not in sizes]:
        raise ConvLabError(f"the loop {missing[0]} has no size; give it one")
    roles = {loop: ROLES.get(tuple(loop in each for each in loops)) for loop in sizes}
    if strays := [loop for loop in sizes if sizes[loop] > 1 and not roles[loop]]:
        raise ConvLabError(
            f"the loop {strays[0]} runs over fewer than two of the three tensors, so this is no "
            "convolution or matrix product; leave the layer out"
        )
    windows, still = [], dict(sizes)  # the loops that slide no window
    for axis in tensors[0]:
        positions = [loop for loop in axis.steps if roles[loop] == "batch"]
        taps = [loop for loop in axis.steps if roles[loop] == "in_channels"]
        if len(positions) == 1 and len(taps) <= 1 and list(axis.steps.values()) != [1]:
            windows.append((loops[2].index(positions[0]), _window(axis, sizes, *positions, *taps)))
            still |= dict.fromkeys(axis.steps, 1)
        else:
            _require_packed(axis.steps, sizes)
    for axis in tensors[1] + tensors[2]:
        _require_packed(axis.steps, sizes)
    totals = (prod(still[x] for x in still if roles[x] == role) for role in ROLES.values())
    groups, batch, ins, outs = totals
    if not windows:
        return matmul(batch, ins, outs, groups=groups)
    size, kernel, stride, dilation, padding = zip(*(window for _, window in sorted(windows)))
    geometry: dict[str, Any] = {"stride": stride, "dilation": dilation, "padding": padding}
    channels: dict[str, Any] = {"in_channels": groups * ins, "out_channels": groups * outs}
    return convolution(size, kernel, batch=batch, groups=groups, **geometry, **channels)


def _window(axis: Axis, sizes: Mapping[str, int], position: str, tap: str | None = None) -> tuple:
    """The input's size, and the kernel, stride, dilation and padding."""
    _require_packed({loop: 0 for loop in axis.steps if loop not in (position, tap)}, sizes)
    stride, outputs = axis.steps[position], sizes[position]
    kernel, dilation = (1, 1) if tap is None else (sizes[tap], axis.steps[tap])
    reach = (outputs - 1) * stride + (kernel - 1) * dilation + 1
    size = axis.size or reach - sum(axis.padding)
    if not reach <= size + sum(axis.padding) < reach + stride:
        raise ConvLabError(
            f"{outputs} outputs along {position} read {reach} inputs, but the file gives "
            f"{size} and a padding of {list(axis.padding)}; correct one of them"
        )
    return size, kernel, stride, dilation, axis.padding


def _require_packed(steps: Mapping[str, int], sizes: Mapping[str, int]) -> None:
    """Loops may share an index as digits share a number, like a group and its channels."""
    span = 1
    for loop in sorted(steps, key=steps.__getitem__):
        if sizes[loop] > 1 and steps[loop] != span:
            written = " + ".join(f"{step} * {name}" for name, step in steps.items())
            raise ConvLabError(
                f"the index {written} is neither a window of the input nor a plain axis, so "
                "convlab cannot read it as a convolution; leave the layer out"
            )
        span *= sizes[loop]


class _Coefficient(BaseModel):
    name: str
    default: Positive = 1


class _DataSpace(BaseModel):
    name: str
    projection: list[list[tuple[str] | tuple[str, str]]]  # indices, of terms: a loop and its step
    read_write: bool = Field(False, validation_alias=AliasChoices("read_write", "read-write"))


class _Shape(BaseModel):
    dimensions: list[str]
    coefficients: list[_Coefficient] = []
    # Before version 0.4, keys had hyphens.
    spaces: list[_DataSpace] = Field(validation_alias=AliasChoices("data_spaces", "data-spaces"))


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
        params, unused = _timeloop_params(shape, instance or problem)
        unused += [key for key in problem if instance and key not in STRUCTURE]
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


def _timeloop_params(shape: _Shape, instance: Mapping[str, Any]) -> tuple[ConvParams, list[str]]:
    """The layer, and the instance's keys that are neither loops nor coefficients."""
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
    sizes = {name: values[name] for name in shape.dimensions}
    return _params(sizes, _timeloop_tensors(shape, values)), unused


def _timeloop_tensors(shape: _Shape, values: Mapping[str, int]) -> list[list[Axis]]:
    """The axes of the input, the weights and the output."""
    operands = [space for space in shape.spaces if not space.read_write]
    results = [space for space in shape.spaces if space.read_write]
    if (len(operands), len(results)) != (2, 1):
        raise ConvLabError(
            f"it reads {len(operands)} tensors and writes {len(results)}, but a convolution or "
            "matrix product reads 2 and writes 1; check read_write, or leave the layer out"
        )
    steps = {each.name: values[each.name] for each in shape.coefficients}

    def term(loop: str, by: str | None = None) -> tuple[str, int]:
        return loop, 1 if by is None else steps[one_of("coefficient", by, steps)]

    def is_like_weights(space: _DataSpace) -> tuple[bool, bool]:
        """By having no window, then by name; failing both, the second operand is the weights."""
        is_plain = all(len(terms) == 1 for terms in space.projection)
        return is_plain, space.name.lower().startswith(("w", "filter"))

    spaces = sorted(operands, key=is_like_weights) + results
    return [[Axis(dict(starmap(term, terms))) for terms in space.projection] for space in spaces]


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
            layers.append(Layer(str(label), _zigzag_params(entry)))
        bits |= {size for key, size in entry.operand_precision.items() if key[:1] != "O"}
    if not layers:
        raise ConvLabError("this ZigZag workload has no convolution or matrix product; add one")
    note = (
        f"ZigZag gives operands a number of bits ({some(sorted(bits))}) and no type, so layers "
        "are read as float unless you give dtype."
    )
    return Network(name, tuple(layers), (note,) if bits else (), left_out)


def _zigzag_params(entry: _Entry) -> ConvParams:
    parts = EQUATION.fullmatch("".join(entry.equation.upper().split()))
    if not parts or parts[5] != "*":
        raise ConvLabError(
            f"the equation {entry.equation!r:.80} is not a sum of products; write it like "
            "O[b][k]+=W[k][c]*I[b][c]"
        )
    # The weights are W or, where neither operand is, the one on the right.
    weights, inputs = (parts[4], parts[7]) if parts[3] == "W" else (parts[7], parts[4])
    related = dict(map(_relation, entry.dimension_relations or []))
    fields = _paired(entry.pr_loop_dims or [], entry.pr_loop_sizes, "pr_loop_sizes")
    pads = _paired(entry.pr_loop_dims or [], entry.padding, "padding")
    for unknown in {*fields, *pads} - related.keys():
        raise ConvLabError(f"pr_loop_dims has {unknown}, which no relation defines; add one")
    tensors = [
        [Axis(related.get(x, {x: 1}), fields.get(x), pads.get(x, (0, 0))) for x in names]
        for names in (re.findall(r"\w+", brackets) for brackets in (inputs, weights, parts[2]))
    ]
    return _params(_paired(entry.loop_dims, entry.loop_sizes, "loop_sizes"), tensors)


def _relation(text: str) -> tuple[str, dict[str, int]]:
    """Such as ix=2*ox+1*fx."""
    term = r"(?:(\d{1,9})\*)?([A-Z]\w*)"
    parts = re.fullmatch(rf"(\w+)={term}\+{term}", "".join(text.upper().split()))
    if not parts:
        raise ConvLabError(f"cannot read the relation {text!r:.60}; write it like ix=2*ox+1*fx")
    return parts[1], {parts[3]: int(parts[2] or 1), parts[5]: int(parts[4] or 1)}


def _paired(loops: list[str], values: list[Any] | None, key: str) -> dict[str, Any]:
    paired = dict(zip(map(str.upper, loops), values or ()))
    if values and not len(paired) == len(loops) == len(values):
        raise ConvLabError(
            f"{key} has {len(values)} entries for the loops {some(loops, 10)}; name each loop "
            "once, and give each one entry"
        )
    return paired
