"""ZigZag's workloads: a list of layers, each with an equation and the sizes of its loops."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from convlab._support.errors import ConvLabError, refusals_at
from convlab._support.validation import Count, Positive, validate
from convlab._support.wording import some
from convlab.conv.params import ConvParams
from convlab.networks.network import Layer, Network, require_layer_count
from convlab.networks.reading.workloads.nest import Index, Nest

TENSOR = r"([A-Z]\w*)((?:\[\w*\])+)"
EQUATION = re.compile(rf"{TENSOR}\+?={TENSOR}([*+]){TENSOR}")
# ZigZag writes pooling with a convolution's equation, so only its type tells it apart.
NO_PRODUCTS = re.compile(r"pool|max|add", re.IGNORECASE)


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


def describes(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    keys = first.keys() if isinstance(first, Mapping) else set()
    return "params" not in keys and bool(keys & {"equation", "loop_dims", "operator_type"})


def read(name: str, document: Any) -> Network:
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
