"""A small convolution with all its numbers showing, and every product written out."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, product
from math import prod
from operator import add
from typing import Any, NamedTuple

import numpy as np

from convlab._support import ConvLabError, counted
from convlab.conv import TENSORS, Array, ConvParams, operations, reference
from convlab.conv.operations import as_forward
from convlab.views.pictures.strips import (
    COLOURS,
    SYMBOLS,
    ZERO_NOTE,
    Strip,
    by,
    number,
    operand_strips,
    subscript,
)
from convlab.views.scene import Cell, Column, Grid, Part, Row, Text
from convlab.views.scene.parts import Frame

MOST_CELLS, MOST_PRODUCTS, MOST_TERMS = 1500, 8000, 27
Index = tuple[int, ...]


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
        self, name: str, colour: str, values: Array, names: Array, strips: list[Strip], cell: float
    ) -> None:
        self.colour, self.rank = colour, len(strips)
        # Inserted zeros all point at one element more, which is added at the end of each axis.
        more = [(0, 0)] * (values.ndim - self.rank) + [(0, 1)] * self.rank
        picks = np.ix_(*([-1 if at.index is None else at.index for at in row] for row in strips))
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
        parts: list[Part] = [
            Column(Text(self._heading(key), 12, "muted"), grid, gap=1)
            if len(self.grids) > 1
            else grid
            for key, grid in self.grids.items()
        ]
        rows = [Row(*parts[at : at + columns], gap=10) for at in range(0, len(parts), columns or 1)]
        return Column(*rows, gap=6, title=title)

    def _heading(self, key: Index) -> str:
        leading = self.values.ndim - self.rank
        symbol, _, index = max(np.ravel(self.names[key[:leading]]), default="").partition("[")
        parts = index.rstrip("]").split(", ")
        heading = subscript(symbol, parts[: len(parts) - self.rank])
        return heading + "".join(f", slice {depth}" for depth in key[leading:])


class Product(NamedTuple):
    """The places of two factors, and of the sum that they join."""

    first: Index
    second: Index
    result: Index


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
        strips = [operand_strips(params, axis) for axis in range(params.rank)]
        symbols = [prefix + symbol for symbol in SYMBOLS[operation]]
        colours = [COLOURS[tensor] for tensor in TENSORS[operation]]
        own_strips = [[axis[which] for axis in strips] for which in range(3)]
        self.tensors = [
            Tensor(*of, cell) for of in zip(symbols, colours, values, names, own_strips)
        ]
        self.first, self.second, self.result = self.tensors
        self.sums = {place: self._products(place) for place in self.result.elements()}
        self._write_notes()

    def links(self) -> list[list[Cell]]:
        """The two factors and the sum of each real product."""
        every = (places for products in self.sums.values() for places in products)
        return [self._cells(places) for places in every if self._term(places)]

    def focus(self, step: int) -> tuple[list[Cell], str]:
        """Frame the window of this step's result. Return the cells to light, and its sum."""
        if not self.sums:
            return [], "There is no output."
        result = list(self.sums)[step]
        corner = self._corner(result)
        spans = [range(at, at + size) for at, size in zip(corner, _lengths(self.params)[1])]
        rows, columns = [range(1), range(1), *spans][-2:]
        for places in self.sums[result]:
            window = Frame(rows, columns, self.second.colour)
            self.first.grids[places.first[: self.first.outer]].frames = [window]
        if self.params.rank == 1 and len(self.second.grids) == 1:  # put the kernel under its window
            for grid in self.second.grids.values():
                grid.label_width = corner[0] * grid.cell
        lit = chain(*map(self._cells, filter(self._term, self.sums[result])))
        return [*lit, self.result.cell(result)], self._sum(result)

    def changes(self) -> list[str]:
        """For each tensor, what has been done to it, in words to follow its name."""
        params, plain = self.params, ConvParams((1,) * self.params.rank, 1)
        verbs = {"truncation": "truncated", "dilation": "dilated", "stride": "stride {}"}
        verbs |= {"padding": "padded", "flip": "flipped"}
        words = dict.fromkeys(("input", "kernel", "output"), "")
        for tensor, (setting, verb) in product(words, verbs.items()):
            name = f"{tensor}_{setting}".replace("output_stride", "stride")
            if getattr(params, name, None) != getattr(plain, name, None):
                words[tensor] += f", {verb.format(by(params.stride))}"
        return list(words.values())

    def _cells(self, places: Product) -> list[Cell]:
        return [tensor.cell(place) for tensor, place in zip(self.tensors, places)]

    def _corner(self, result: Index) -> list[int]:
        lines = (axis.output for axis in self.params.axes)
        return [line.positions[line.indices.index(at)] for line, at in zip(lines, result[2:])]

    def _products(self, result: Index) -> list[Product]:
        params, corner = self.params, self._corner(result)
        group, channel = divmod(result[1], params.out_channels)
        taps = list(product(*(sorted(axis.kernel.positions) for axis in params.axes)))
        first = group * params.in_channels
        products = []
        for source, tap in product(range(params.in_channels), taps):
            read = result[0], first + source, *map(add, corner, tap)
            products.append(Product(read, (group, channel, source, *tap), result))
        return products

    def _term(self, places: Product) -> str:
        """The product in numbers, or nothing if it only multiplies an inserted zero."""
        if not (self.first.names[places.first] and self.second.names[places.second]):
            return ""
        factors = self.first.text[places.first], self.second.text[places.second]
        return "×".join(f"({text})" if text.startswith("−") else text for text in factors)

    def _sum(self, result: Index) -> str:
        terms = [term for places in self.sums[result] if (term := self._term(places))]
        name, total = self.result.names[result], self.result.text[result]
        steps = [name, _joined(terms, " + ", MOST_TERMS), total]
        zeros = len(self.sums[result]) - len(terms)
        remark = f", leaving out {counted(zeros, 'product')} with an inserted zero" if zeros else ""
        return " = ".join(filter(None, steps)) + remark

    def _write_notes(self) -> None:
        uses: list[dict[Index, list[str]]] = [defaultdict(list), defaultdict(list)]
        for result, products in self.sums.items():
            self.result.notes[result] = self._sum(result)
            for places in products:
                if term := self._term(places):
                    for used, place in zip(uses, places):
                        used[place].append(f"{self.result.names[result]} += {term}")
        for tensor, used in zip(self.tensors, uses):
            for place in tensor.elements():
                feeds = f"{counted(len(used[place]), 'sum')}: {_joined(used[place], ', ', 6)}"
                value = f"{tensor.names[place]} = {tensor.text[place]}"
                tensor.notes[place] = f"{value} joins {feeds if used[place] else 'no sum'}"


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
