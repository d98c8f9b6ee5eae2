"""A layer number by number: the sliding window, its channels, and its two gradients."""

from math import prod
from operator import add
from typing import Any

import numpy as np

from convlab._support import ConvLabError, counted, whole_number
from convlab.conv import OPERATIONS, TENSORS, ConvParams, checked, convolution, reference
from convlab.conv.operations import as_forward
from convlab.views.interaction import Explorer, Player, Subject, params_of, slider, subject
from convlab.views.pictures.layers import miniature, remark
from convlab.views.pictures.strips import SYMBOLS, ZERO, by
from convlab.views.pictures.worked import Worked, extents, fits, require_drawable, small_numbers
from convlab.views.scene import Column, Grid, Part, Picture, Row, Swatch, Table, Text, small

WIDTH, HEIGHT = 780, 480  # that the cells may take up
SMALLEST_CELL, LARGEST_CELL = 24, 44
EXAMPLE = convolution((8, 8), 3, in_channels=6, out_channels=6, groups=2)
MOST = 16  # channels drawn along each side
# Of the three passes: the size that a column aims for, and may stretch to; and its least cell.
COLUMN_WIDTH, COLUMN_HEIGHT, MOST_HEIGHT, SMALLEST_IN_COLUMN = 280, 340, 620, 22
LEGEND = {"x and dx": "input", "w and dw": "kernel", "y and dy": "output"}


class sliding_window(Explorer[ConvParams]):
    """Play through a convolution. Hover on any number to see its partners and its sum.

    Without `x` and `w`, small numbers are made up, and a large layer is shown in miniature.
    `value` is the layer on show, and `x`, `w` and `y` are its tensors.
    """

    def __init__(
        self, params: Subject = None, x: Any = None, w: Any = None, *, step: int = 0
    ) -> None:
        self._given = given = params_of(params, ConvParams((5, 5), 3))
        is_made_up = x is None and w is None
        self.value = params = miniature(given, _is_legible) if is_made_up else given
        require_drawable(params)
        self.x = small_numbers(params, "input") if x is None else checked(params, "input", x)
        self.w = small_numbers(params, "weights") if w is None else checked(params, "weights", w)
        self.y = reference.forward(params, self.x, self.w)
        super().__init__(step=Player("step", len(self._worked().sums), whole_number("step", step)))

    def draw(self, value: ConvParams) -> Picture:
        worked = self._worked()
        lit, caption = worked.focus(self["step"])
        for place in list(worked.sums)[self["step"] + 1 :]:  # the window has not been there yet
            worked.result.text[place] = ""
        titles = map(add, ("Input x", "Weights w", "Output y"), worked.changes())
        tensors = [t.part(title, n) for t, title, n in zip(worked.tensors, titles, _abreast(value))]
        parts: list[Part] = [Row(*tensors, gap=36) if value.rank == 2 else Column(*tensors, gap=8)]
        if value != self._given:
            parts.append(small(remark(self._given, value)))
        legend: dict[str, str | Swatch] = {"input": "input", "weight": "kernel", "output": "output"}
        if any("" in tensor.names for tensor in worked.tensors):
            legend["inserted zero"] = ZERO
        description = f"A kernel of {by(value.kernel)} sliding over an input of {by(value.field)}"
        links = worked.links()
        return Picture(description, *parts, legend=legend, caption=caption, lit=lit, links=links)

    def _worked(self) -> Worked:
        cell = max(_room_for_a_cell(self.value), SMALLEST_CELL)
        return Worked(self.value, "forward", self.x, self.w, cell)


def _abreast(params: ConvParams) -> list[int]:
    """How many planes of each tensor go side by side: a volume's slices, or a filter's channels."""
    if params.rank > 2:
        return [planes for planes, _, _ in extents(params)]
    return [1, params.in_channels, 1]


def _room_for_a_cell(params: ConvParams) -> int:
    """The tensors of a 2-D layer are side by side, and those of others one above another."""
    widths, heights = [], []
    for (planes, rows, columns), abreast in zip(extents(params), _abreast(params)):
        widths.append(abreast * columns)
        heights.append(planes / max(abreast, 1) * (rows + 0.5 * (planes > 1)))  # with headings
    across, down = (sum(widths), max(heights)) if params.rank == 2 else (max(widths), sum(heights))
    return int(min(WIDTH / max(across, 1), HEIGHT / max(down, 1), LARGEST_CELL))


def _is_legible(params: ConvParams) -> bool:
    return fits(params) and _room_for_a_cell(params) >= SMALLEST_CELL


class channels(Explorer[ConvParams]):
    """How channels, groups and batch shape a layer. `value` is the layer."""

    def __init__(self, params: Subject = None) -> None:
        self._given = params = params_of(params, EXAMPLE)
        super().__init__(
            in_channels=slider("in channels", params.input_shape[1], 1, 12),
            out_channels=slider("out channels", params.output_shape[1], 1, 12),
            groups=slider("groups", params.groups, 1, 12),
            batch=slider("batch", params.batch, 1, 8),
        )

    def compute(self) -> ConvParams:
        shared = convolution(1, 1, **{name: self[name] for name in self.controls})
        if not shared.macs:
            raise ConvLabError("there is nothing to draw; give at least one channel and sample")
        return self._given.replace(**{name: getattr(shared, name) for name in self.controls})

    def draw(self, value: ConvParams) -> Picture:
        outs, ins = (np.arange(min(self[name], MOST)) for name in ("out_channels", "in_channels"))
        joined = np.equal.outer(outs // value.out_channels, ins // value.in_channels)
        cell = min(32, 420 // max(len(outs), len(ins)))
        reaches = counted(value.out_channels, "output channel")
        reads = counted(value.in_channels, "input channel")
        inputs = Grid("x", (1, len(ins)), "input", text=ins, cell=cell)
        inputs.notes = [f"Input channel {source} feeds {reaches}." for source in ins]
        outputs = Grid("y", (len(outs), 1), "output", text=outs, cell=cell)
        outputs.notes = [f"Output channel {target} adds up {reads}." for target in outs]
        colours = np.where(joined, "kernel", "muted")
        kernels = Grid("w", joined.shape, colours, strength=0.35, hollow=~joined, cell=cell)
        kernels.notes = [_channel_note(value, target, source) for target in outs for source in ins]
        matrix = Column(inputs, Row(kernels, outputs, gap=8), gap=8, title="Channels")
        cut = max(self["out_channels"], self["in_channels"]) > MOST
        return Picture(
            f"{self['in_channels']} channels feeding {self['out_channels']}, "
            f"in {counted(value.groups, 'group')}",
            Row(matrix, _sizes(value), gap=48),
            small(f"Only the first {MOST} channels are drawn.") if cut else None,
            legend={
                "input channel": "input",
                f"one kernel of {by(value.kernel) or 1}": "kernel",
                "output channel": "output",
                "no connection": ZERO,
            },
            caption=f"Each output channel adds up {reads}. Every sample uses the same weights.",
            links=(
                [inputs[0, across], kernels[down, across], outputs[down, 0]]
                for down, across in np.argwhere(joined)
            ),
        )


def _channel_note(params: ConvParams, target: int, source: int) -> str:
    group, row = divmod(target, params.out_channels)
    other, column = divmod(source, params.in_channels)
    if group != other:
        return f"Input channel {source} and output channel {target} are in different groups."
    return f"w[{group}, {row}, {column}] carries input channel {source} to output channel {target}."


def _sizes(params: ConvParams) -> Table:
    shapes = {"x": params.input_shape, "w": params.weights_shape, "y": params.output_shape}
    rows = [(name, shape, prod(shape)) for name, shape in shapes.items()]
    return Table(("", "shape", "count"), [*rows, ("MACs", "", params.macs)], "<<>", title="Sizes")


class passes(Explorer[ConvParams]):
    """The forward pass, input gradient and weight gradient side by side. `value` is the layer."""

    def __init__(self, params: Subject = None) -> None:
        given = params_of(params, ConvParams(5, 3))
        self._start = start = miniature(given, _are_legible, most_channels=1)
        self._remark = remark(given, start)
        names = ("size", "kernel", "stride", "padding", "dilation")
        super().__init__(**subject.layer_sliders(start, *names))

    def compute(self) -> ConvParams:
        return subject.adjusted(self._start, self.moved)

    def draw(self, value: ConvParams) -> Picture:
        require_drawable(value)
        across, down = _cells_in_a_column(value)
        cell = max(min(COLUMN_HEIGHT // down, 38 if value.rank < 2 else 30), SMALLEST_IN_COLUMN)
        # The cells shrink before a pass would wrap, out of sight of the sliders.
        cell = min(cell, COLUMN_WIDTH / across)
        links, columns, lit = [], [], []
        for operation in OPERATIONS:
            first, second = (small_numbers(value, tensor) for tensor in TENSORS[operation][:2])
            worked = Worked(value, operation, first, second, cell, prefix=f"{operation}-")
            cells, words = worked.focus(len(worked.sums) // 2)
            links += worked.links()
            lit += cells
            columns.append(_column(operation, worked, words))
        return Picture(
            f"The three passes of a kernel of {by(value.kernel)} on an input of {by(value.field)}",
            _lined_up(columns),
            small(self._remark) if self._remark else None,
            legend={**LEGEND, "inserted zero": ZERO},
            caption=f"Each pass does the same {counted(value.macs, 'real product')}.",
            lit=lit,
            links=links,
        )


def _cells_in_a_column(params: ConvParams) -> tuple[int, float]:
    """Across and down. Each pass has a column, in which its tensors line up with the others'."""
    passes = [extents(as_forward(params, operation)) for operation in OPERATIONS]
    across = max(columns for tensors in passes for _, _, columns in tensors)
    down = sum(max(planes * (rows + 0.5) for planes, rows, _ in row) for row in zip(*passes))
    return max(across, 1), max(down, 1)


def _are_legible(params: ConvParams) -> bool:
    across, down = _cells_in_a_column(params)
    has_room = min(COLUMN_WIDTH / across, MOST_HEIGHT / down) >= SMALLEST_IN_COLUMN
    return has_room and all(fits(as_forward(params, operation)) for operation in OPERATIONS)


def _column(operation: str, worked: Worked, words: str) -> list[Part]:
    verbs = ("over", "slide", "to get")
    abreast = 2 if worked.params.rank > 2 else 1
    drawn = [tensor.part("", abreast) for tensor in worked.tensors]
    parts = [
        Column(Text(f"{verb} {symbol}{changes}", width=COLUMN_WIDTH), planes, gap=3)
        for verb, symbol, changes, planes in zip(verbs, SYMBOLS[operation], worked.changes(), drawn)
    ]
    total = small(words.replace("= ", "=\N{NO-BREAK SPACE}"), COLUMN_WIDTH)
    return [Text(operation.replace("_", " ").capitalize(), 16, bold=True), *parts, total]


def _lined_up(columns: list[list[Part]]) -> Row:
    heights = [max(part.lay_out().height for part in row) for row in zip(*columns)]
    padded = (
        [Column(part, width=COLUMN_WIDTH, height=height) for part, height in zip(column, heights)]
        for column in columns
    )
    return Row(*(Column(*parts, gap=10) for parts in padded), gap=30)
