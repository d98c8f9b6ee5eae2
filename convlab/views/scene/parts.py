"""The parts that pictures are built from. Each lays itself out as marks."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from convlab.views.scene.marks import Box, Cells, DrawChart, Label, Mark, Plot, Raster, text_width
from convlab.views.scene.palette import RESTING

PAGE_WIDTH = 920  # rows and text wrap here
TITLE_HEIGHT = 24
SMALLEST_TEXT = 7  # cells that have no room for this are left blank
Cell = tuple[str, int]  # a grid's name, and an index into its cells, row by row


class Block(NamedTuple):
    """A part, laid out with its top left corner at the origin."""

    width: float
    height: float
    marks: list[Mark]

    def at(self, x: float, y: float) -> list[Mark]:
        for mark in self.marks:
            mark.x += x
            mark.y += y
        return self.marks


class Part(Protocol):
    def lay_out(self) -> Block: ...


@dataclass
class Text:
    """Text that wraps at `width`. With `code` it is monospaced and breaks only at newlines."""

    text: str
    size: float = 14
    colour: str = "ink"
    _: KW_ONLY
    bold: bool = False
    code: bool = False
    width: float = PAGE_WIDTH

    def lay_out(self) -> Block:
        lines = [line for paragraph in self.text.split("\n") for line in self._wrap(paragraph)]
        step = 1.4 * self.size
        style = (self.size, self.colour, "start", self.bold, self.code)
        labels: list[Mark] = [
            Label(0, row * step + 1.05 * self.size, line, *style) for row, line in enumerate(lines)
        ]
        return Block(max(map(self._measure, lines)), len(lines) * step, labels)

    def _measure(self, line: str) -> float:
        return text_width(line, self.size, self.bold, self.code)

    def _wrap(self, paragraph: str) -> list[str]:
        first, *words = [paragraph] if self.code else paragraph.split(" ")
        lines = [first]
        for word in words:
            if self._measure(f"{lines[-1]} {word}") > self.width:
                lines.append(word)
            else:
                lines[-1] += f" {word}"
        return lines


class Frame(NamedTuple):
    """An outline round a block of a grid's cells."""

    rows: range
    columns: range
    colour: str = "ink"


@dataclass
class Grid:
    """Cells that can be hovered, lit and selected. `name` must be unique in its picture.

    `colour`, `strength` (0 to 1), `hollow`, `text` and `notes` are each one value for all cells,
    or an array that broadcasts to `shape`. A cell whose colour is "" is left out. A hollow cell is
    a dashed outline: a zero that is stored nowhere. A note is shown while its cell is hovered.
    """

    name: str
    shape: tuple[int, int]
    colour: ArrayLike
    _: KW_ONLY
    strength: ArrayLike = RESTING
    hollow: ArrayLike = False
    text: ArrayLike = ""
    notes: ArrayLike = ""
    title: str = ""
    cell: float = 34
    cell_width: float | None = None
    row_labels: Sequence[object] = ()
    label_width: float = 0  # the least room for row labels, to line up grids in a column
    column_labels: Sequence[object] = ()
    frames: list[Frame] = field(default_factory=list)
    selectable: bool = False

    def __getitem__(self, place: tuple[int, int]) -> Cell:
        return self.name, int(place[0] * self.shape[1] + place[1])

    def where(self, mask: ArrayLike) -> list[Cell]:
        indices = np.flatnonzero(np.broadcast_to(mask, self.shape))
        return [(self.name, index) for index in indices.tolist()]

    def lay_out(self) -> Block:
        across, down = self.cell_width or self.cell, self.cell
        widths = [text_width(str(label), 12) + 6 for label in self.row_labels]
        left = max([self.label_width, *widths])
        top = 17 if len(self.column_labels) else 0
        marks: list[Mark] = [self._cells(left, top, across)]
        for row, label in enumerate(self.row_labels):
            marks.append(Label(left - 5, (row + 0.5) * down + top + 4, str(label), *_AXIS, "end"))
        for column, label in enumerate(map(str, self.column_labels)):
            if label:
                marks.append(Label(left + (column + 0.5) * across, 12, label, *_AXIS, "middle"))
        for rows, columns, colour in self.frames:
            corner = (left + columns.start * across, top + rows.start * down)
            size = (len(columns) * across, len(rows) * down)
            marks.append(Box(*corner, *size, colour, line=3, resting=True))
        block = Block(left + self.shape[1] * across, top + self.shape[0] * down, marks)
        return _titled(self.title, block)

    def _cells(self, x: float, y: float, across: float) -> Cells:
        def each(values: ArrayLike) -> list[Any]:
            return np.broadcast_to(values, self.shape).ravel().tolist()

        texts = [str(text) for text in each(self.text)]
        widest = max((text_width(text, 1) for text in set(texts)), default=0)
        filling = across / max(widest, 0.1)
        fitting = max(0.8 * filling, min(0.92 * filling, 10))  # small text gives up its margins
        size = min(0.47 * self.cell, 16, fitting)
        return Cells(
            x,
            y,
            name=self.name,
            columns=self.shape[1],
            cell_width=across,
            cell_height=self.cell,
            text_size=size,
            colours=each(self.colour),
            strengths=each(np.clip(np.nan_to_num(self.strength), 0, 1).round(2)),
            hollow=each(self.hollow),
            texts=texts if size >= SMALLEST_TEXT else [""] * len(texts),
            notes=each(self.notes),
            selectable=self.selectable,
        )


_AXIS = (12, "muted")


@dataclass
class Table:
    """Rows of text under a header. `align` has "<" or ">" for each column; "<" is the default."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    align: str = ""
    _: KW_ONLY
    title: str = ""
    colours: Sequence[str] = ()  # of each row's text

    def lay_out(self) -> Block:
        marks: list[Mark] = []
        colours = ["muted", *(self.colours or ["ink"] * len(self.rows))]
        left, step = 0.0, 23
        for column, entries in enumerate(zip(self.header, *self.rows, strict=True)):
            width = max(text_width(str(entry), 14) for entry in entries)
            on_right = self.align[column : column + 1] == ">"
            x, anchor = (left + width, "end") if on_right else (left, "start")
            for row, entry in enumerate(entries):
                marks.append(Label(x, row * step + 16, str(entry), 14, colours[row], anchor))
            left += width + 22
        marks.append(Box(0, step - 1, left - 22, 1, "rule", strength=1, line=0))
        return _titled(self.title, Block(left - 22, step * (len(self.rows) + 1), marks))


@dataclass
class Image:
    """Pixels from 0 (black) to 1, as (rows, columns) or (rows, columns, 3), `width` wide."""

    pixels: ArrayLike
    width: float
    title: str = ""

    def lay_out(self) -> Block:
        pixels = (255 * np.clip(np.nan_to_num(self.pixels), 0, 1)).round().astype(np.uint8)
        height = self.width * pixels.shape[0] / pixels.shape[1]
        raster = Raster(0, 0, self.width, height, pixels)
        edge = Box(0, 0, self.width, height, "rule")  # white or black would melt into the page
        return _titled(self.title, Block(self.width, height, [raster, edge]))


@dataclass
class Chart:
    """A matplotlib chart. `draw(axes, colours)` must take every colour from `colours`.

    The margins (left, top, right, bottom) hold the ticks and labels. They are fixed, so that the
    axes keep still while a slider moves.
    """

    draw: DrawChart
    width: float = 560
    height: float = 280
    _: KW_ONLY
    title: str = ""
    margins: tuple[float, float, float, float] = (68, 8, 16, 46)

    def lay_out(self) -> Block:
        plot = Plot(0, 0, self.width, self.height, self.draw, self.margins)
        return _titled(self.title, Block(self.width, self.height, [plot]))


@dataclass
class Swatch:
    """A legend's sample of a cell."""

    colour: str
    strength: float = 0.6
    hollow: bool = False

    def lay_out(self) -> Block:
        strength = 0 if self.hollow else self.strength
        return Block(14, 14, [Box(0, 0, 14, 14, self.colour, strength, dashed=self.hollow)])


class Column:
    """Parts one above another. `align` runs from 0 (left) to 1 (right)."""

    def __init__(self, *parts: Part, gap: float = 14, align: float = 0, title: str = "") -> None:
        self.parts, self.gap, self.align, self.title = parts, gap, align, title

    def lay_out(self) -> Block:
        blocks = [part.lay_out() for part in self.parts]
        return _titled(self.title, _stacked(blocks, self.gap, self.align))


class Row:
    """Parts side by side, wrapping at the page's width. `align` runs from 0 (top) to 1 (bottom)."""

    def __init__(self, *parts: Part, gap: float = 24, align: float = 0, title: str = "") -> None:
        self.parts, self.gap, self.align, self.title = parts, gap, align, title

    def lay_out(self) -> Block:
        lines: list[list[Block]] = [[]]
        for block in (part.lay_out() for part in self.parts):
            used = sum(earlier.width + self.gap for earlier in lines[-1])
            if lines[-1] and used + block.width > PAGE_WIDTH:
                lines.append([])
            lines[-1].append(block)
        return _titled(self.title, _stacked(map(self._line, lines), min(self.gap, 14), 0))

    def _line(self, blocks: list[Block]) -> Block:
        height = max((block.height for block in blocks), default=0)
        marks, x = [], 0.0
        for block in blocks:
            marks += block.at(x, self.align * (height - block.height))
            x += block.width + self.gap
        return Block(max(x - self.gap, 0), height, marks)


def _stacked(parts: Iterable[Block], gap: float, align: float) -> Block:
    blocks = list(parts)
    width = max((block.width for block in blocks), default=0)
    marks, y = [], 0.0
    for block in blocks:
        marks += block.at(align * (width - block.width), y)
        y += block.height + gap
    return Block(width, max(y - gap, 0), marks)


def _titled(title: str, block: Block) -> Block:
    if not title:
        return block
    heading = Text(title, bold=True).lay_out()
    return _stacked([heading, block], TITLE_HEIGHT - 1.4 * 14, 0)
