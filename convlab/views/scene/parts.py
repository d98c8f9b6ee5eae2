"""The parts that pictures are built from. Each lays itself out as marks."""

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field, replace
from math import inf, prod
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from convlab.views.scene.marks import Box, Cells, Label, Mark, Raster, rule, text_width
from convlab.views.scene.palette import RESTING

PAGE_WIDTH = 920  # rows and text wrap here
ROOM = ContextVar("room", default=PAGE_WIDTH)  # or sooner, while laying out for a narrow screen
HALF_PAGE = 432
TITLE_HEIGHT, ROW_HEIGHT = 24, 23
SOLID = 0.8  # the strength of a bar
SMALLEST_TEXT = 7  # cells that have no room for this are left blank
Cell = tuple[str, int]  # a grid's name, and an index into its cells, row by row
Segments = Sequence[tuple["str | Swatch", float]]  # the looks and amounts that make up a bar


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

    def lay_out(self) -> "Block":
        return self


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
        width = min(self.width, ROOM.get()) if self.width < inf else inf
        if self.code or self._measure(paragraph) <= width:
            return [paragraph]
        first, *words = paragraph.split(" ")
        lines = [first]
        for word in words:
            if self._measure(f"{lines[-1]} {word}") > width:
                lines.append(word)
            else:
                lines[-1] += f" {word}"
        return lines


def small(text: str, width: float = PAGE_WIDTH) -> Text:
    """Small print."""
    return Text(text, 13, "muted", width=width)


class Frame(NamedTuple):
    """An outline round a block of a grid's cells."""

    rows: range
    columns: range
    colour: str = "ink"


@dataclass
class Grid:
    """Cells that can be hovered, lit and selected. `name` must be unique in its picture.

    `colour`, `strength` (0 to 1), `hollow`, `text` and `notes` are each one value for all cells,
    a list of them row by row, or an array that broadcasts to `shape`. A cell whose colour is "" is
    left out. A hollow cell is a dashed outline: a zero that is stored nowhere. A note is shown
    while its cell is hovered.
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
    remark: str = ""  # in small print, underneath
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
        if self.remark:
            block = _stacked([block, small(self.remark, max(block.width, 240)).lay_out()], 3, 0)
        return titled(self.title, block)

    def _cells(self, x: float, y: float, across: float) -> Cells:
        def each(values: ArrayLike) -> list[Any]:
            is_whole = np.size(values) == prod(self.shape)
            return np.ravel(values if is_whole else np.broadcast_to(values, self.shape)).tolist()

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
class Bar:
    """Amounts laid end to end. In a `Table` it stretches. Past `full` it is drawn broken."""

    segments: Segments
    full: float  # the amount that fills the width
    width: float = 40
    _: KW_ONLY
    start: float = 0
    mark: float | None = None  # an amount at which an upright line crosses

    def lay_out(self) -> Block:
        total, scale = sum(amount for _, amount in self.segments), self.width / (self.full or 1)
        squeeze, x = self.width / max(total * scale, self.width), self.start * scale
        marks: list[Mark] = []
        for look, amount in self.segments:
            look = Swatch(look, SOLID) if isinstance(look, str) else look
            if length := amount * scale * squeeze:
                marks.append(Box(x, 3, max(length, 1), 17, look.colour, look.strength, line=0))
                x += length
        if total > self.full:
            marks += [rule(self.width - gap, 1, 3, 21, "paper") for gap in (22, 15)]
        if self.mark is not None:
            marks.append(rule(self.mark * scale - 1, 0, 2, ROW_HEIGHT, "ink"))
        return Block(self.width, ROW_HEIGHT, marks)


@dataclass
class Table:
    """Rows under a header, which may be empty. `align` has "<" or ">" for each column.

    An entry is a `Bar`, a `Text`, or anything else to be written plainly, an integer with commas.
    The last entry of a short row runs on through the remaining columns.
    """

    header: Sequence[object]
    rows: Sequence[Sequence[object]]
    align: str = ""
    _: KW_ONLY
    title: str = ""
    colours: Sequence[str] = ()  # of each row's plain entries
    width: float = PAGE_WIDTH  # that bars stretch it to
    gap: float = 22

    def lay_out(self) -> Block:
        rows = list(zip(self.rows, self.colours or ["ink"] * len(self.rows), strict=True))
        rows[:0] = [(self.header, "muted")] if self.header else []
        entries = [[_entry(entry, colour) for entry in row] for row, colour in rows]
        widths, top = self._widths(entries), 0.0
        marks: list[Mark] = []
        for row in entries:
            left, height = 0.0, float(ROW_HEIGHT)
            for entry, width, side in zip(row, widths, self.align.ljust(len(widths))):
                block = replace(entry, width=width).lay_out() if isinstance(entry, Bar) else entry
                on_right = side == ">" and len(row) == len(widths)
                for mark in block.at(left + width * on_right, top + (block is entry)):
                    if on_right and isinstance(mark, Label):
                        mark.anchor = "end"
                marks += block.marks
                left, height = left + width + self.gap, max(height, block.height)
            top += height
        width = sum(widths) + self.gap * (len(widths) - 1)
        marks += [rule(0, ROW_HEIGHT - 1, width, 1, "rule")] * bool(self.header)
        return titled(self.title, Block(max(width, 0), top, marks))

    def _widths(self, entries: list[list[Bar | Block]]) -> list[float]:
        widths, stretching = [0.0] * max(map(len, entries), default=0), set()
        for row in entries:
            for column, entry in enumerate(row if len(row) == len(widths) else row[:-1]):
                widths[column] = max(widths[column], entry.width)
                stretching |= {column} if isinstance(entry, Bar) else set()
        spare = max(min(self.width, ROOM.get()) - sum(widths) - self.gap * (len(widths) - 1), 0)
        for column in stretching:
            widths[column] += spare / len(stretching)
        return widths


def _entry(entry: object, colour: str) -> Bar | Block:
    if isinstance(entry, Bar):
        return entry
    words = f"{entry:,}" if isinstance(entry, int | np.integer) else str(entry)
    return (entry if isinstance(entry, Text) else Text(words, 14, colour, width=inf)).lay_out()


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
        return titled(self.title, Block(self.width, height, [raster, edge]))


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
    """Parts one above another, but for any that are None. `align` runs from 0 (left) to 1.

    It keeps at least `width` and `height`, so that its neighbours stay put as its content changes.
    """

    gap: float = 14

    def __init__(
        self,
        *parts: Part | None,
        gap: float | None = None,
        align: float = 0,
        title: str = "",
        width: float = 0,
        height: float = 0,
    ) -> None:
        self.parts = [part for part in parts if part is not None]
        self.gap = self.gap if gap is None else gap
        self.align, self.title, self.width, self.height = align, title, width, height

    def lay_out(self) -> Block:
        block = titled(self.title, self._arrange([part.lay_out() for part in self.parts]))
        return Block(max(block.width, self.width), max(block.height, self.height), block.marks)

    def _arrange(self, blocks: list[Block]) -> Block:
        return _stacked(blocks, self.gap, self.align)


class Row(Column):
    """Parts side by side, wrapping at the page's width. `align` runs from 0 (top) to 1 (bottom)."""

    gap = 24

    def _arrange(self, blocks: list[Block]) -> Block:
        lines: list[list[Block]] = [[]]
        for block in blocks:
            used = sum(earlier.width + self.gap for earlier in lines[-1])
            if lines[-1] and used + block.width > ROOM.get():
                lines.append([])
            lines[-1].append(block)
        return _stacked(map(self._line, lines), min(self.gap, 14), 0)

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


def titled(title: str, block: Block) -> Block:
    if not title:
        return block
    heading = Text(title, bold=True).lay_out()
    return _stacked([heading, block], TITLE_HEIGHT - 1.4 * 14, 0)
