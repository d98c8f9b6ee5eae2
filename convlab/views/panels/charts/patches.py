"""Charts made only of rectangles. Unlike a `Chart`'s, each one can be hovered and clicked."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from convlab.views.scene.marks import Box, Cells, Label, Mark, text_width
from convlab.views.scene.parts import Block, Cell, Column

TEXT_SIZE = 13


class Patch(NamedTuple):
    """A rectangle, from one value to another on each scale."""

    across: tuple[float, float]
    up: tuple[float, float]
    colour: str
    strength: float = 0.85
    note: str = ""
    text: str = ""  # written on it, if there is room


class Scale(NamedTuple):
    """An axis. `start` is at the left or the bottom, and may be the greater end."""

    start: float
    stop: float
    ticks: Mapping[float, str]
    label: str = ""

    def share(self, value: float) -> float:
        return min(max((value - self.start) / (self.stop - self.start), 0), 1)


def counting(most: float, label: str = "", ticks: int = 6) -> Scale:
    """A scale from 0 to `most`, with ticks at round whole numbers."""
    most = max(most, 1)
    places = MaxNLocator(ticks, integer=True, steps=[1, 2, 5, 10]).tick_values(0, most)
    unit, letter = (1e6, "M") if places[1] >= 1e6 else (1, "")
    words = {place: f"{place / unit:,.0f}{letter}" for place in places if place <= most}
    return Scale(0, most, words, label)


@dataclass
class Patches:
    """`width` and `height` are those of the area between the axes, which starts at `left`.

    Each patch is a grid of one cell, whose name is `name`, a space and its index.
    """

    name: str
    patches: Sequence[Patch]
    across: Scale
    up: Scale
    width: float
    height: float
    _: KW_ONLY
    left: float = 64
    title: str = ""
    markers: Sequence[tuple[float, str]] = ()  # labelled upright lines
    pointer: tuple[float, float] | None = None  # a place to point down at
    ruled: bool = False  # with a tick at each label on the left
    selectable: bool = False

    def __getitem__(self, index: int) -> Cell:
        return f"{self.name} {index}", 0

    def lay_out(self) -> Block:
        bottom = self._y(self.up.start)
        marks = [*self._axes(), *map(self._cell, range(len(self.patches))), *self._markers()]
        below = 22 * bool(self.across.ticks) + 20 * bool(self.across.label)
        return Column(
            _Ready(Block(self.left + self.width + 24, bottom + below + 2, marks)), title=self.title
        ).lay_out()

    def _x(self, value: float) -> float:
        return self.left + self.width * self.across.share(value)

    def _y(self, value: float) -> float:
        top = 24 if self.markers or self.up.label else 6
        return top + self.height * (1 - self.up.share(value))

    def _axes(self) -> list[Mark]:
        bottom = self._y(self.up.start)
        marks: list[Mark] = []
        if self.across.ticks or self.ruled:
            marks.append(_line(self.left, bottom, self.width, 1, "muted"))
        for value, words in self.across.ticks.items():
            marks.append(_line(self._x(value), bottom, 1, 5, "muted"))
            marks.append(_label(self._x(value), bottom + 19, words, "middle"))
        for value, words in self.up.ticks.items():
            marks.append(_label(self.left - 8, self._y(value) + 4, words, "end"))
            if self.ruled and value != self.up.start:
                marks.append(_line(self.left - 4, self._y(value), 4, 1, "muted"))
        middle = self.left + self.width / 2
        baseline = bottom + 17 + 22 * bool(self.across.ticks)
        marks.append(Label(middle, baseline, self.across.label, TEXT_SIZE, "ink", "middle"))
        return [*marks, Label(0, 12, self.up.label, TEXT_SIZE)]

    def _markers(self) -> list[Mark]:
        marks: list[Mark] = []
        if self.pointer:
            across, up = self.pointer
            marks.append(Label(self._x(across), self._y(up), "▼", 15, "ink", "middle"))
        for value, words in self.markers:
            half = text_width(words, TEXT_SIZE) / 2
            middle = min(max(self._x(value), self.left + half), self.left + self.width + 20 - half)
            marks.append(_line(self._x(value) - 1, 18, 2, self.height + 6, "ink"))
            marks.append(Label(middle, 12, words, TEXT_SIZE, "ink", "middle"))
        return marks

    def _cell(self, index: int) -> Cells:
        patch = self.patches[index]
        left, right = sorted(map(self._x, patch.across))
        top, bottom = sorted(map(self._y, patch.up))
        width, height = max(right - left, 0.5), max(bottom - top, 0.5)
        has_room = text_width(patch.text, TEXT_SIZE) + 6 <= width and height >= TEXT_SIZE + 2
        gap = min(height / 7, 3)  # a cell is drawn this much smaller than its place in a grid
        return Cells(
            left - gap / 2,
            top - gap / 2,
            name=self[index][0],
            columns=1,
            cell_width=width + gap,
            cell_height=height + gap,
            text_size=TEXT_SIZE,
            colours=[patch.colour],
            strengths=[patch.strength],
            hollow=[False],
            texts=[patch.text if has_room else ""],
            notes=[patch.note],
            selectable=self.selectable,
        )


class _Ready(NamedTuple):
    block: Block

    def lay_out(self) -> Block:
        return self.block


def _line(x: float, y: float, width: float, height: float, colour: str) -> Box:
    return Box(x, y, width, height, colour, strength=1, line=0)


def _label(x: float, y: float, words: str, anchor: str) -> Label:
    return Label(x, y, words, 12, "muted", anchor)
