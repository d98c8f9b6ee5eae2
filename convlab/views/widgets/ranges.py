"""What outputs need: of one layer, of a layer shared among tiles, and of a stack of layers."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import chain, product
from operator import getitem
from typing import NamedTuple

import numpy as np
from traitlets import dlink

from convlab._support import ConvLabError, counted, whole_number
from convlab.conv import Array, ConvParams, check_params
from convlab.views import interaction
from convlab.views.pictures.strips import (
    UNUSED,
    ZERO,
    Place,
    Strip,
    axis_names,
    cells_of,
    element,
    meetings,
    numbering,
    operand_strips,
    plane,
    require_short,
    subscript,
)
from convlab.views.scene import Cell, Column, Grid, Part, Picture, Row, Swatch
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


class ranges(interaction.Explorer[Ranges]):
    """Select outputs, starting from one range for each axis, and see what they need.

    `value` has `inputs`, `taps` and `outputs`, each with a range for every axis.
    """

    def __init__(self, params: interaction.Subject = None, *outputs: range) -> None:
        self.params = params = interaction.params_of(params, ConvParams(12, 3, input_padding=1))
        require_short(params, 0)
        outputs = outputs or tuple(range(min(n, max(n // 8, 2))) for n in params.output_field)
        if len(outputs) != params.rank or not all(isinstance(at, range) and at for at in outputs):
            raise ConvLabError(
                f"cannot select {list(outputs)} from an output of {params.output_field}; "
                "give one range for each axis, none of them empty"
            )
        for axis, selection in enumerate(outputs):
            params.input_range(axis, selection)  # rejects a range that leaves the output
        self._partners = cache(self._find_partners)  # every repaint asks the same questions
        axes = range(params.rank)
        self._strips = [operand_strips(params, require_short(params, axis)) for axis in axes]
        self._meetings = [meetings(axis) for axis in params.axes]
        is_plane = params.rank == 2 and max(map(len, chain(*self._strips))) <= WIDEST_PLANE
        self._views = {"": [0, 1]} if is_plane else {str(axis or ""): [axis] for axis in axes}
        labels = axis_names(params.rank) if params.rank > 1 else ["outputs"]
        ends = [(chosen[0], chosen[-1]) for chosen in outputs]
        lasts = [size - 1 for size in params.output_field]
        super().__init__(
            **{f"outputs_{n}": interaction.span(labels[n], ends[n], 0, lasts[n]) for n in axes}
        )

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
        parts: list[Part] = []
        links: list[list[Cell]] = []
        for suffix, axes in self._views.items():
            grids = [self._grid(which, suffix, axes, value) for which in range(3)]
            parts.append(Row(*grids, gap=32) if len(axes) == 2 else Column(*grids, gap=8))
            links += self._links(grids, axes)
        x, w, y = (_slices(symbol, ranges) for symbol, ranges in zip("xwy", value))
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
        strips, outputs = [self._strips[axis][which] for axis in axes], value.outputs
        used = [
            {meeting[which] for meeting in self._meetings[axis] if meeting[2] in outputs[axis]}
            for axis in axes
        ]
        if symbol == "y":
            used = [set(outputs[axis]) for axis in axes]
        elif not all(value.inputs):
            used = [set() for _ in axes]

        def needed(place: Place) -> bool:
            return all(slot.index in indices for slot, indices in zip(place, used))

        widths = [len(strip) for strip in self._strips[axes[-1]]]
        across = min(38, 780 / sum(widths) if len(axes) == 2 else 900 / max(widths))
        grid = plane(
            symbol + suffix,
            strips,
            lambda place: colour if needed(place) else "muted",
            strength=lambda place: 0.45 if needed(place) else UNUSED.strength,
            notes=lambda place: self._note(which, axes, element(place) or ()),
            title=title + (f", axis {axes[0]}" if len(self._views) > 1 else ""),
            cell=across if len(axes) == 2 else max(across, 28),
            cell_width=across,
            selectable=symbol == "y",
        )
        if len(axes) == 2:
            labels = [["" if at.index is None else at.index for at in strip] for strip in strips]
            grid.row_labels, grid.column_labels = labels
        else:
            grid = replace(grid, **numbering([slot.index for slot in strips[0]], across))
        if all(used):
            spans = [_span(strip, value[which][axis]) for strip, axis in zip(strips, axes)]
            grid.frames = [Frame(spans[0] if len(axes) == 2 else range(1), spans[-1])]
        return grid

    def _note(self, which: int, axes: list[int], index: tuple[int, ...]) -> str:
        name = subscript("xwy"[which], index)
        symbol, verb = ("x", "reads") if which == 2 else ("y", "reaches")
        found = tuple(self._partners(which, axis, at) for axis, at in zip(axes, index))
        return f"{name} {verb} {_slices(symbol, found) if all(found) else 'nothing'}."

    def _find_partners(self, which: int, axis: int, index: int) -> range:
        if which == 2:
            return self.params.input_range(axis, outputs=index)
        return self.params.output_range(axis, **{("inputs", "taps")[which]: index})

    def _links(self, grids: list[Grid], axes: list[int]) -> list[list[Cell]]:
        strips = zip(*(self._strips[axis] for axis in axes))
        cells = [cells_of(grid.name, own) for grid, own in zip(grids, strips)]
        products = product(*(self._meetings[axis] for axis in axes))
        return [list(map(getitem, cells, zip(*meeting))) for meeting in products]


def _span(strip: Strip, indices: range) -> range:
    """The positions that a range of indices covers."""
    positions = [slot.position for slot in strip if slot.index in indices]
    return range(positions[0], positions[-1] + 1) if positions else range(0)


def _slices(symbol: str, ranges: tuple[range, ...]) -> str:
    return subscript(symbol, [f"{chosen.start}:{chosen.stop}" for chosen in ranges])


class halos(interaction.Explorer[ConvParams]):
    """Split one axis of the output among `tiles`, by default four.

    `value` is the layer, and `outputs` and `inputs` hold a range for each tile.
    """

    def __init__(
        self, params: interaction.Subject = None, tiles: int | None = None, axis: int = 0
    ) -> None:
        self._given = params = interaction.params_of(params, ConvParams(24, 3, input_padding=1))
        self._axis = axis = require_short(params, axis)
        tiles = min(4, params.output_field[axis]) if tiles is None else tiles
        sliders = interaction.layer_sliders(params, "kernel", "stride", "dilation", axis=axis)
        tiles = whole_number("tiles", tiles, minimum=1)
        super().__init__(tiles=interaction.slider("tiles", tiles, 1, 12), **sliders)

    def compute(self) -> ConvParams:
        params, tiles = interaction.adjusted(self._given, self.moved), self["tiles"]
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
            [f"Tile {tile} computes y[{made.start}:{made.stop}] from x[{read.start}:{read.stop}]."]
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


class receptive_field(interaction.Explorer[range]):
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
        layers_up = interaction.slider("layer", len(layers), 0, len(layers))
        outputs = interaction.slider("output", last // 2, 0, last - 1)
        dlink((layers_up, "value"), (outputs, "max"), lambda level: self._sizes[level] - 1)
        super().__init__(layer=layers_up, output=outputs)

    def compute(self) -> range:
        inputs = np.flatnonzero(self._reach[self["layer"]][0][self["output"]]).tolist()
        return range(inputs[0], inputs[-1] + 1) if inputs else range(0)

    def select(self, grid: str, rows: range, columns: range) -> None:
        self.set(layer=int(grid.removeprefix("level")), output=columns[0])

    def draw(self, value: range) -> Picture:
        grids = [self._grid(level) for level in range(len(self._sizes))]
        grids[0].frames = [Frame(range(1), value)] if value else []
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
        return Grid(
            f"level{level}",
            (1, size),
            np.where(seen, "output" if level else "input", "muted"),
            strength=np.where(seen, 0.45, UNUSED.strength),
            notes=[self._sentence(level, output) for output in range(size)],
            cell=min(28, 240 / len(self._sizes)),
            cell_width=across,
            row_labels=[f"layer {level}" if level else "input"],
            label_width=58,
            selectable=True,
            **numbering(range(size), across),
        )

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
