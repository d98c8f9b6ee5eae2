"""What outputs need: of one layer, of a layer shared among tiles, and of a stack of layers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain, product
from operator import getitem
from typing import NamedTuple

import numpy as np
from traitlets import dlink

from convlab._support import ConvLabError, counted, grouped, whole_number
from convlab.conv import Array, ConvParams, check_params
from convlab.views.interaction import Explorer, Subject, params_of, slider, span, subject
from convlab.views.pictures import strips
from convlab.views.pictures.strips import UNUSED, ZERO, Place, meetings, numbering, require_short
from convlab.views.scene import Cell, Column, Grid, Picture, Row, Swatch
from convlab.views.scene.parts import Frame

TENSORS = {"x": ("input", "Input x"), "w": ("kernel", "Kernel w"), "y": ("output", "Output y")}
WIDEST_PLANE = 20  # larger fields are drawn one axis at a time
MOST_TILES = 16
EXAMPLE = [ConvParams(21, 3, input_padding=1)] * 3
MOST_LAYERS = 16
MOST_HOVERED = 128  # beyond this width, a cone for every cell is too much to send


class Ranges(NamedTuple):
    """A range for each axis."""

    inputs: tuple[range, ...]
    taps: tuple[range, ...]
    outputs: tuple[range, ...]


class ranges(Explorer[Ranges]):
    """Select outputs, starting from one range for each axis, and see what they need.

    `value` has `inputs`, `taps` and `outputs`, each with a range for every axis.
    """

    def __init__(self, params: Subject = None, *outputs: range) -> None:
        self.params = params = params_of(params, ConvParams(12, 3, input_padding=1))
        require_short(params, 0)
        outputs = outputs or tuple(range(min(n, max(n // 8, 2))) for n in params.output_field)
        if len(outputs) != params.rank or not all(isinstance(at, range) and at for at in outputs):
            raise ConvLabError(
                f"cannot select {list(outputs)} from an output of {params.output_field}; "
                "give one range for each axis, none of them empty"
            )
        axes = range(params.rank)
        self._strips = [strips.operand_strips(params, require_short(params, axis)) for axis in axes]
        self._meetings = [meetings(axis) for axis in params.axes]
        is_plane = params.rank == 2 and max(map(len, chain(*self._strips))) <= WIDEST_PLANE
        self._views = {"": [0, 1]} if is_plane else {str(axis or ""): [axis] for axis in axes}
        labels = strips.axis_names(params.rank) if params.rank > 1 else ["outputs"]
        spans = {}
        for axis, (chosen, size) in enumerate(zip(outputs, params.output_field)):
            params.input_range(axis, chosen)  # rejects a range that leaves the output
            spans[f"outputs_{axis}"] = span(labels[axis], (chosen[0], chosen[-1]), 0, size - 1)
        super().__init__(**spans)

    def compute(self) -> Ranges:
        outputs = [range(first, last + 1) for first, last in map(self.__getitem__, self.controls)]
        return Ranges(
            tuple(self.params.input_range(axis, chosen) for axis, chosen in enumerate(outputs)),
            tuple(self.params.kernel_range(axis, chosen) for axis, chosen in enumerate(outputs)),
            tuple(outputs),
        )

    def select(self, grid: str, rows: range, columns: range) -> None:
        axes = self._views[grid.removeprefix("y")]
        for axis, chosen in zip(axes, (rows, columns)[-len(axes) :]):
            self.set(**{f"outputs_{axis}": (chosen[0], chosen[-1])})

    def draw(self, value: Ranges) -> Picture:
        parts, links = [], []
        for suffix, axes in self._views.items():
            grids = [self._grid(which, suffix, axes, value) for which in range(3)]
            parts.append(Row(*grids, gap=32) if len(axes) == 2 else Column(*grids, gap=8))
            links += self._links(grids, axes)
        x, w, y = map(_slices, "xwy", value)
        needs = f"{x} and {w}" if all(value.inputs) else "nothing: it reads only zeros"
        return Picture(
            f"The inputs and taps that {y} needs",
            *parts,
            legend={
                "input read": "input",
                "tap used": "kernel",
                "output selected": "output",
                "not needed": UNUSED,
                "inserted zero": ZERO,
                "range": Swatch("ink", 0),
            },
            caption=f"{y} needs {needs}.",
            invitation="Drag over the output to select another part.",
            links=links,
        )

    def _grid(self, which: int, suffix: str, axes: list[int], value: Ranges) -> Grid:
        symbol, (colour, title) = list(TENSORS.items())[which]
        own = [self._strips[axis][which] for axis in axes]
        other, verb = (0, "reads") if symbol == "y" else (2, "reaches")
        met = [grouped((at[which], at[other]) for at in self._meetings[axis]) for axis in axes]

        def note(place: Place) -> str:
            index = strips.element(place) or ()
            partners = _slices("xwy"[other], [found.get(at, []) for found, at in zip(met, index)])
            return f"{strips.subscript(symbol, index)} {verb} {partners}."

        widths = [len(strip) for strip in self._strips[axes[-1]]]
        across = min(38, 780 / sum(widths) if len(axes) == 2 else 900 / max(widths))
        title += f", axis {axes[0]}" * (len(self._views) > 1)
        grid = strips.plane(symbol + suffix, own, colour, notes=note, title=title, cell=across)
        if len(axes) == 2:
            labels = [["" if at.index is None else at.index for at in strip] for strip in own]
            grid.row_labels, grid.column_labels = labels
        else:
            numbers = numbering([slot.index for slot in own[0]], across)
            grid = replace(grid, cell=max(across, 28), cell_width=across, **numbers)
        needed = reduce(np.logical_and.outer, [self._needed(which, axis, value) for axis in axes])
        return _picked_out(replace(grid, selectable=symbol == "y"), needed, is_framed=True)

    def _needed(self, which: int, axis: int, value: Ranges) -> Array:
        """For each place along one axis of a tensor, whether the selected outputs need it."""
        chosen = value.outputs[axis]
        products = self._meetings[axis] if all(value.inputs) else []
        used = chosen if which == 2 else {at[which] for at in products if at[2] in chosen}
        return np.array([slot.index in used for slot in self._strips[axis][which]])

    def _links(self, grids: list[Grid], axes: list[int]) -> list[list[Cell]]:
        tensors = zip(*(self._strips[axis] for axis in axes))
        cells = [strips.cells_of(grid.name, own) for grid, own in zip(grids, tensors)]
        products = product(*(self._meetings[axis] for axis in axes))
        return [list(map(getitem, cells, zip(*meeting))) for meeting in products]


def _picked_out(grid: Grid, needed: Array, is_framed: bool) -> Grid:
    """Only the `needed` cells keep their colour. A frame runs from the first to the last."""
    grid.colour = np.where(needed, grid.colour, UNUSED.colour)
    grid.strength = np.where(needed, 0.45, UNUSED.strength)
    if is_framed and needed.any():
        rows, columns = (range(at.min(), at.max() + 1) for at in np.atleast_2d(needed).nonzero())
        grid.frames = [Frame(rows, columns)]
    return grid


def _slices(symbol: str, indices: Sequence[Sequence[int]]) -> str:
    """From the first index on each axis to the last."""
    if not all(indices):
        return "nothing"
    return strips.subscript(symbol, [f"{min(each)}:{max(each) + 1}" for each in indices])


class halos(Explorer[ConvParams]):
    """Split one axis of the output among `tiles`, by default four.

    `value` is the layer, and `outputs` and `inputs` hold a range for each tile.
    """

    def __init__(self, params: Subject = None, tiles: int | None = None, axis: int = 0) -> None:
        self._given = params = params_of(params, ConvParams(24, 3, input_padding=1))
        self._axis = axis = require_short(params, axis)
        tiles = min(4, params.output_field[axis]) if tiles is None else tiles
        sliders = subject.layer_sliders(params, "kernel", "stride", "dilation", axis=axis)
        tiles = whole_number("tiles", tiles, minimum=1)
        super().__init__(tiles=slider("tiles", tiles, 1, 12), **sliders)

    def compute(self) -> ConvParams:
        params, tiles = subject.adjusted(self._given, self.moved), self["tiles"]
        count = params.output_field[self._axis]
        if tiles > (most := min(count, MOST_TILES)):
            outputs = counted(count, "output")
            raise ConvLabError(f"{outputs} cannot be drawn on {tiles} tiles; use at most {most}")
        cuts = [count * tile // tiles for tile in range(tiles + 1)]
        self.outputs = list(map(range, cuts, cuts[1:]))
        self.inputs = [params.input_range(self._axis, share) for share in self.outputs]
        return params

    def draw(self, value: ConvParams) -> Picture:
        size, count = value.field[self._axis], value.output_field[self._axis]
        fetched = np.array([[index in share for index in range(size)] for share in self.inputs])
        owned = np.array([[index in share for index in range(count)] for share in self.outputs])
        copies = fetched.sum(0)
        across = min(34, 850 / max(size, count))
        tiles = [f"tile {tile}" for tile in range(len(fetched))]
        notes = [
            [f"Tile {tile} computes {_slices('y', [made])} from {_slices('x', [read])}."]
            for tile, (made, read) in enumerate(zip(self.outputs, self.inputs))
        ]

        def rows(name: str, title: str, colours: np.ndarray) -> Grid:
            return Grid(
                name,
                colours.shape,
                colours,
                notes=notes,
                title=title,
                cell=26 if len(tiles) < 7 else 20,
                cell_width=across,
                row_labels=tiles,
                strength=np.where(colours == "accent", 0.5, 0.2),
                **numbering(range(colours.shape[1]), across),
            )

        shared = np.where(copies > 1, "accent", "input")
        inputs = rows("x", "Inputs that each tile reads", np.where(fetched, shared, ""))
        outputs = rows("y", "Outputs that each tile computes", np.where(owned, "output", ""))
        total, distinct = int(copies.sum()), int(np.count_nonzero(copies))
        each_tile = np.eye(len(tiles), dtype=bool)[:, :, None]
        return Picture(
            f"The inputs that each of {counted(len(tiles), 'tile')} needs",
            outputs,
            inputs,
            legend={
                "output": Swatch("output", 0.2),
                "input for one tile": Swatch("input", 0.2),
                "halo: input for several tiles": "accent",
            },
            caption=f"The tiles read {counted(total, 'input')}, of which {distinct} are "
            f"different: the halos add {total / max(distinct, 1) - 1:.0%}.",
            links=(inputs.where(row & fetched) + outputs.where(row & owned) for row in each_tile),
        )


class receptive_field(Explorer[range]):
    """What one output sees through layers that feed each other. `value` is the range of inputs."""

    def __init__(self, layers: Iterable[ConvParams] | None = None, axis: int = 0) -> None:
        layers = _stack(EXAMPLE if layers is None else layers, axis)
        # Level 0 is the input, and level n the output of the n-th layer.
        self._sizes = [layers[0].field[axis], *(layer.output_field[axis] for layer in layers)]
        # _reach[top][level][output, element]: does that output of `top` depend on the element?
        self._reach: list[list[Array]] = [[np.eye(self._sizes[0], dtype=bool)]]
        for layer, size in zip(layers, self._sizes[1:]):
            reads = np.zeros((size, layer.field[axis]), np.float32)
            for source, _, output in meetings(layer.axes[axis]):
                reads[output, source] = 1
            below = [reads @ reach > 0 for reach in self._reach[-1]]
            self._reach.append([*below, np.eye(size, dtype=bool)])
        last = self._sizes[-1]
        layers_up = slider("layer", len(layers), 0, len(layers))
        outputs = slider("output", last // 2, 0, last - 1)
        dlink((layers_up, "value"), (outputs, "max"), lambda level: self._sizes[level] - 1)
        super().__init__(layer=layers_up, output=outputs)

    def compute(self) -> range:
        inputs = np.flatnonzero(self._reach[self["layer"]][0][self["output"]]).tolist()
        return range(inputs[0], inputs[-1] + 1) if inputs else range(0)

    def select(self, grid: str, rows: range, columns: range) -> None:
        self.set(layer=int(grid.removeprefix("level")), output=columns[0])

    def draw(self, value: range) -> Picture:
        grids = [self._grid(level) for level in range(len(self._sizes))]
        picture = Picture(
            f"The receptive field of {counted(len(grids) - 1, 'layer')}",
            Column(*grids[::-1], gap=8),
            legend={
                "input seen": "input",
                "output on the way": "output",
                "not seen": UNUSED,
                "receptive field": Swatch("ink", 0),
            },
            caption=self._sentence(self["layer"], self["output"]),
        )
        if max(self._sizes) <= MOST_HOVERED:
            for top, reaches in enumerate(self._reach):
                for output in range(self._sizes[top]):
                    cone = (grid.where(reach[output]) for grid, reach in zip(grids, reaches))
                    picture.link([grids[top][0, output]], to=sum(cone, []))
        return picture

    def _grid(self, level: int) -> Grid:
        size, reaches = self._sizes[level], self._reach[self["layer"]]
        seen = reaches[level][self["output"]] if level < len(reaches) else np.zeros(size, bool)
        across = min(850, 44 * self._sizes[0]) / size
        grid = Grid(
            f"level{level}",
            (1, size),
            "output" if level else "input",
            notes=[self._sentence(level, output) for output in range(size)],
            cell=min(28, 240 / len(self._sizes)),
            cell_width=across,
            row_labels=[f"layer {level}" if level else "input"],
            label_width=58,
            selectable=True,
            **numbering(range(size), across),
        )
        return _picked_out(grid, seen, is_framed=not level)

    def _sentence(self, level: int, output: int) -> str:
        inputs = np.flatnonzero(self._reach[level][0][output])
        if not level:
            return f"x[{output}] is an input."
        if not inputs.size:
            return f"Output {output} of layer {level} sees only zeros."
        return (
            f"Output {output} of layer {level} sees {counted(inputs.size, 'input')} in "
            f"x[{inputs[0]}:{inputs[-1] + 1}], a field {inputs[-1] + 1 - inputs[0]} wide."
        )


def _stack(given: Iterable[ConvParams], axis: int) -> list[ConvParams]:
    stack = [check_params(layer) for layer in (given if isinstance(given, Iterable) else [given])]
    whole_number("the number of layers", len(stack), 1, MOST_LAYERS)
    takes = [layer.field[require_short(layer, axis)] for layer in stack]
    for number, (layer, wanted) in enumerate(zip(stack, takes[1:]), start=1):
        if layer.output_field[axis] != wanted:
            raise ConvLabError(
                f"layer {number} gives {layer.output_field[axis]} outputs on axis {axis}, but "
                f"layer {number + 1} takes {wanted}; make its field match"
            )
    return stack
