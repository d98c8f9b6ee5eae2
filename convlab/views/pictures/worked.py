"""A small convolution with all its numbers showing, and every product written out."""

from collections.abc import Sequence
from itertools import chain, product
from math import prod
from operator import add
from typing import Any

import numpy as np

from convlab._support import ConvLabError, counted, grouped
from convlab.conv import TENSORS, Array, ConvParams, operations, reference
from convlab.conv.operations import as_forward
from convlab.views.pictures.layers import corner_of, tensor_strips, transforms
from convlab.views.pictures.strips import COLOURS, SYMBOLS, ZERO_NOTE, Strip, number, subscript
from convlab.views.scene import Cell, Column, Grid, Part, Row, Text
from convlab.views.scene.parts import Frame

MOST_CELLS, MOST_PRODUCTS, MOST_TERMS = 1500, 8000, 27
VERBS = {"truncation": "truncated", "dilation": "dilated", "padding": "padded"}
Index = tuple[int, ...]
Product = tuple[Index, Index, Index]  # the places of two factors, and of the sum that they join


def _lengths(params: ConvParams) -> list[list[int]]:
    inputs = [axis.input.length(axis.input_size) for axis in params.settings]
    taps = [axis.kernel.length(axis.kernel_size) for axis in params.settings]
    return [inputs, taps, list(params.output_field)]


def extents(params: ConvParams) -> list[tuple[int, int, int]]:
    """The planes, rows and columns that are drawn of the input, the weights and the output."""
    leading = (params.input_shape[:2], params.weights_shape[:3], params.output_shape[:2])
    fields = ([1, 1, *field] for field in _lengths(params))
    return [
        (prod(planes) * prod(field[:-2]), field[-2], field[-1])
        for planes, field in zip(leading, fields)
    ]


def fits(params: ConvParams) -> bool:
    products = prod(params.output_shape) * params.in_channels * prod(params.kernel)
    return sum(map(prod, extents(params))) <= MOST_CELLS and products <= MOST_PRODUCTS


def require_drawable(params: ConvParams) -> None:
    if not fits(params):
        raise ConvLabError(
            f"this layer is too large to draw number by number (the limits are {MOST_CELLS:,} "
            f"cells and {MOST_PRODUCTS:,} products); use a smaller field, kernel or channel count"
        )


def small_numbers(params: ConvParams, tensor: str) -> Array:
    """Values that can be multiplied in the head, and are the same on every computer."""
    cycle = {
        "input": [3, 1, 4, 1, 5, 2, 6, 2, 3, 5, 4],
        "weights": [1, 2, -1, 3, -2, 1, 2, -1, 3, 1, -2],
    }
    return np.resize(cycle.get(tensor, [2, 1, 3, -1, 1]), getattr(params, f"{tensor}_shape")) * 1.0


class Tensor:
    """One operand or result with its transforms done, as a grid for each plane.

    `values`, `names`, `text` and `notes` have an entry for each place. Inserted zeros have no name.
    """

    def __init__(
        self, name: str, colour: str, values: Array, names: Array, axes: list[Strip], cell: float
    ) -> None:
        self.colour, self.rank = colour, len(axes)
        # Inserted zeros all point at one element more, which is added at the end of each axis.
        more = [(0, 0)] * (values.ndim - self.rank) + [(0, 1)] * self.rank
        picks = np.ix_(*([-1 if at.index is None else at.index for at in row] for row in axes))
        index: Any = (..., *picks)
        self.values = np.pad(values, more)[index]
        self.names = np.pad(names, more, constant_values="")[index]
        self.text = np.vectorize(number, [object])(self.values)
        self.notes = np.full(self.values.shape, ZERO_NOTE, object)
        self.outer = values.ndim - min(self.rank, 2)  # the axes that choose a plane
        self.grids: dict[Index, Grid] = {}
        for count, key in enumerate(np.ndindex(self.values.shape[: self.outer])):
            arrays = self.names, self.text, self.notes
            named, text, notes = (np.atleast_2d(each[*key, ...]) for each in arrays)
            looks: dict[str, Any] = {"hollow": named == "", "text": text, "notes": notes}
            colours = np.where(named == "", "muted", colour)
            self.grids[key] = Grid(f"{name}{count or ''}", text.shape, colours, cell=cell, **looks)

    def cell(self, place: Index) -> Cell:
        row, column = (0, 0, *place[self.outer :])[-2:]
        return self.grids[place[: self.outer]][row, column]

    def elements(self) -> list[Index]:
        """The place of every real element."""
        return list(map(tuple, np.argwhere(self.names != "").tolist()))

    def part(self, title: str, columns: int = 1) -> Part:
        """The planes, `columns` to a row, each under its index if there are several."""
        parts = [Column(self._heading(key), grid, gap=1) for key, grid in self.grids.items()]
        rows = [Row(*parts[at : at + columns], gap=10) for at in range(0, len(parts), columns or 1)]
        return Column(*rows, gap=6, title=title)

    def _heading(self, key: Index) -> Text | None:
        if len(self.grids) == 1:
            return None
        leading = self.values.ndim - self.rank
        symbol, _, index = max(np.ravel(self.names[key[:leading]]), default="").partition("[")
        parts = index.rstrip("]").split(", ")
        heading = subscript(symbol, parts[: len(parts) - self.rank])
        return Text(heading + "".join(f", slice {depth}" for depth in key[leading:]), 12, "muted")


class Worked:
    """One operation of a layer, drawn as the forward convolution that computes it."""

    def __init__(
        self,
        layer: ConvParams,
        operation: str,
        first: Array,
        second: Array,
        cell: float,
        prefix: str = "",
    ) -> None:
        self.params = params = as_forward(layer, operation)
        require_drawable(params)
        values = [*operations.forward_operands(layer, operation, first, second)]
        values.append(reference.forward(params, *values))
        names = _names(layer, operation, params)
        axes = tensor_strips(params, range(params.rank))
        symbols = [prefix + symbol for symbol in SYMBOLS[operation]]
        colours = [COLOURS[tensor] for tensor in TENSORS[operation]]
        self.tensors = [Tensor(*of, cell) for of in zip(symbols, colours, values, names, axes)]
        self.first, self.second, self.result = self.tensors
        self.sums = {place: self._products(place) for place in self.result.elements()}
        self._write_notes()

    def links(self) -> list[list[Cell]]:
        """The two factors and the sum of each real product."""
        return [cells for result in self.sums for cells in self._cells(result)]

    def focus(self, step: int) -> tuple[list[Cell], str]:
        """Frame the window of this step's result. Return the cells to light, and its sum."""
        if not self.sums:
            return [], "There is no output."
        result = list(self.sums)[step]
        corner = corner_of(self.params, result[2:])
        spans = [range(at, at + size) for at, size in zip(corner, _lengths(self.params)[1])]
        rows, columns = [range(1), range(1), *spans][-2:]
        for read, _, _ in self.sums[result]:
            window = Frame(rows, columns, self.second.colour)
            self.first.grids[read[: self.first.outer]].frames = [window]
        if self.params.rank == 1 and len(self.second.grids) == 1:  # put the kernel under its window
            for grid in self.second.grids.values():
                grid.label_width = corner[0] * grid.cell
        return [*chain(*self._cells(result)), self.result.cell(result)], self.result.notes[result]

    def changes(self) -> list[str]:
        """For each tensor, what has been done to it, in words to follow its name."""
        return [
            "".join(f", {VERBS.get(setting, words)}" for setting, words in done.items())
            for done in transforms(self.params)
        ]

    def _cells(self, result: Index) -> list[list[Cell]]:
        real = (places for places, term in self.sums[result].items() if term)
        return [list(map(Tensor.cell, self.tensors, places)) for places in real]

    def _products(self, result: Index) -> dict[Product, str]:
        """Each product in numbers, or nothing if it only multiplies an inserted zero."""
        params, corner = self.params, corner_of(self.params, result[2:])
        group, channel = divmod(result[1], params.out_channels)
        taps = product(*(sorted(axis.kernel.positions) for axis in params.axes))
        products = {}
        for source, tap in product(range(params.in_channels), taps):
            first = result[0], group * params.in_channels + source, *map(add, corner, tap)
            second = group, channel, source, *tap
            factors = self.first.text[first], self.second.text[second]
            term = "×".join(f"({text})" if text.startswith("−") else text for text in factors)
            is_real = self.first.names[first] and self.second.names[second]
            products[first, second, result] = term if is_real else ""
        return products

    def _sum(self, result: Index) -> str:
        terms = list(filter(None, self.sums[result].values()))
        name, total = self.result.names[result], self.result.text[result]
        steps = [name, _joined(terms, " + ", MOST_TERMS), total]
        zeros = len(self.sums[result]) - len(terms)
        remark = f", leaving out {counted(zeros, 'product')} with an inserted zero" if zeros else ""
        return " = ".join(filter(None, steps)) + remark

    def _write_notes(self) -> None:
        for result in self.sums:
            self.result.notes[result] = self._sum(result)
        names = self.result.names
        real = [(at, term) for terms in self.sums.values() for at, term in terms.items() if term]
        for which, tensor in enumerate(self.tensors[:2]):
            uses = grouped((at[which], f"{names[at[2]]} += {term}") for at, term in real)
            for place in tensor.elements():
                own = uses.get(place, [])
                feeds = f"{counted(len(own), 'sum')}: {_joined(own, ', ', 6)}" if own else "no sum"
                tensor.notes[place] = f"{tensor.names[place]} = {tensor.text[place]} joins {feeds}"


def _joined(terms: Sequence[str], separator: str, most: int) -> str:
    return separator.join([*terms[:most], "…"] if len(terms) > most else terms)


def _names(layer: ConvParams, operation: str, params: ConvParams) -> list[Array]:
    """What the reader calls each element, arranged as the forward convolution `params` has it."""
    names = []
    for symbol, tensor in zip(SYMBOLS[operation], TENSORS[operation]):
        shape = getattr(layer, f"{tensor}_shape")
        leading = len(shape) - layer.rank
        skip = leading if prod(shape[:leading]) == 1 else 0  # y[2] is easier than y[0, 0, 2]
        words = [subscript(symbol, index[skip:]) for index in np.ndindex(shape)]
        names.append(np.array(words, object).reshape(shape))
    order = np.arange(prod(params.output_shape)).reshape(params.output_shape)
    result = np.empty(order.size, object)
    result[operations.forward_result(layer, operation, order)] = names[2]
    operands = [
        operations.forward_operand(layer, operation, which, names[which]) for which in (0, 1)
    ]
    return [*operands, result.reshape(order.shape)]
