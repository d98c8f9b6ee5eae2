"""Scales, and charts of rectangles, lines and dots. What has a note can be hovered and clicked."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from math import ceil, floor, inf, log10
from typing import NamedTuple

from convlab.views.scene.marks import Box, Cells, Label, Mark, Point, Stroke, rule, text_width
from convlab.views.scene.parts import ROOM, Block, Cell, Swatch, titled

TEXT_SIZE, FRAME = 13, 22  # pixels
Words = Callable[[float], str]


class Scale(NamedTuple):
    """`start` is at the left or the bottom, and may be the greater end."""

    start: float
    stop: float
    ticks: Mapping[float, str]
    label: str = ""
    warp: Callable[[float], float] = float  # such as log10, for which equal ratios are equally far
    ruled: bool = True  # as the upright scale of a chart, with a faint line at each tick

    def share(self, value: float) -> float:
        """From 0 to 1. A value beyond an end is drawn at that end."""
        low, high = sorted((self.start, self.stop))
        start, here = self.warp(self.start), self.warp(min(max(value, low), high))
        return (here - start) / (self.warp(self.stop) - start)

    def along(self, left: float, y: float, width: float) -> list[Mark]:
        """The scale as the bottom edge of a chart, without words that would overlap others."""
        marks: list[Mark] = [rule(left, y, width, 1, "muted")] if self.ticks else []
        taken = -inf
        for value in sorted(self.ticks, key=self.share):
            x, half = left + width * self.share(value), text_width(self.ticks[value], 12) / 2
            marks.append(rule(x, y, 1, 5, "muted"))
            if x - half >= taken:
                marks.append(Label(x, y + 19, self.ticks[value], 12, "muted", "middle"))
                taken = x + half + 4
        baseline = y + 17 + 22 * bool(self.ticks)
        return [*marks, Label(left + width / 2, baseline, self.label, 13, anchor="middle")]


def compact(value: float) -> str:
    """Such as 1.5k or 20M."""
    thousands = min(int(log10(max(abs(value), 1)) // 3), 5)
    return f"{value / 1000**thousands + 0.0:g}{' kMGTP'[thousands]}".strip().replace("-", "−")


def spanning(low: float, high: float, label: str = "", words: Words = compact) -> Scale:
    """A linear scale that ends at the round numbers just outside `low` and `high`."""
    step = _round_step((high - low or abs(high) or 1) / 5)
    first = floor(low / step)
    ticks = [step * count for count in range(first, max(ceil(high / step), first + 1) + 1)]
    return Scale(ticks[0], ticks[-1], {tick: words(tick) for tick in ticks}, label)


def counting(most: float, label: str = "", ticks: int = 6) -> Scale:
    """A scale from 0 to `most`, with ticks at round integers."""
    most = max(most, 1)
    step = int(_round_step(max(most / ticks, 1)))
    words: Words = compact if step >= 10**6 else "{:,}".format
    return Scale(0, most, {tick: words(tick) for tick in range(0, int(most) + 1, step)}, label)


def ratios(low: float, high: float, label: str = "", words: Words = compact) -> Scale:
    """A logarithmic scale with at most eight ticks, at round numbers."""
    powers = range(floor(log10(low)), ceil(log10(high)) + 1)
    for multiples in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        every = [multiple * 10.0**power for power in powers for multiple in multiples]
        if len(ticks := [tick for tick in every if low <= tick <= high]) <= 8:
            break
    ticks = ticks[:: ceil(len(ticks) / 8) or 1]
    return Scale(low, high, {tick: words(tick) for tick in ticks}, label, log10)


def around(
    values: Sequence[float], label: str = "", is_logarithmic: bool = True, words: Words = compact
) -> Scale:
    """A scale with room for a dot at each of `values`."""
    low, high = min(values), max(values)
    if is_logarithmic:
        return ratios(low / 1.3, high * 1.3, label, words)
    return spanning(low, high, label, words)


def categories(names: Sequence[str]) -> Scale:
    """Rows from the top down. Row n reaches from n to n + 1."""
    return Scale(len(names), 0, {row + 0.5: name for row, name in enumerate(names)}, ruled=False)


def _round_step(least: float) -> float:
    power = 10 ** floor(log10(least))
    return next(power * multiple for multiple in (1, 2, 5, 10, 20) if power * multiple >= least)


class Patch(NamedTuple):
    """A rectangle, from one value to another on each scale."""

    across: tuple[float, float]
    up: tuple[float, float]
    colour: str
    strength: float = 0.85
    note: str = ""
    text: str = ""  # written on it, if there is room
    brief: str = ""  # written instead, if there is room only for this


class Series(NamedTuple):
    """Points and the line that joins them. Each point that has a note gets a dot."""

    points: Sequence[Point]
    colour: str
    notes: Sequence[str] = ()
    join: str = "dotted"  # or "solid", "stairs", or "" for none
    name: str = ""  # written beside the chart, level with the last point


def columns(stacks: Iterable[Iterable[tuple[float, Swatch, str]]], first: int = 0) -> list[Patch]:
    """Column n stands between n and n + 1. Each layer is an amount, its look and its note."""
    patches = []
    for column, layers in enumerate(stacks, first):
        across, height = (column + 0.1, column + 0.9), 0.0
        for amount, look, note in layers:
            if amount:
                up = height, height + amount
                patches.append(Patch(across, up, look.colour, look.strength, note))
            height += amount
    return patches


@dataclass
class Chart:
    """`width` and `height` are those of the area between the axes, which starts at `left`.

    The patches with notes are the one row of a grid called `name`, and the dots of "`name` dots".
    """

    name: str
    across: Scale
    up: Scale
    width: float
    height: float
    _: KW_ONLY
    patches: Sequence[Patch] = ()
    lines: Sequence[Series] = ()
    left: float = 64
    title: str = ""
    markers: Sequence[tuple[float, str]] = ()  # labelled upright lines
    labels: Sequence[tuple[Point, str]] = ()  # words that stand on a point
    framed: Point | None = None
    limit: float | None = None  # all to the right of it is shaded
    dot: float = 10
    selectable: bool = False

    def __getitem__(self, patch: int) -> Cell:
        return self.name, patch

    def lay_out(self) -> Block:
        if self.width > (room := ROOM.get() - self.left):
            return replace(self, width=room).lay_out()
        marks = [*self._axes(), *self._patches(), *self._joins(), *self._dots(), *self._remarks()]
        names = max((text_width(line.name, TEXT_SIZE) for line in self.lines), default=0)
        below = 22 * bool(self.across.ticks) + 20 * bool(self.across.label)
        size = self.left + self.width + 24 + names, self._y(self.up.start) + below + 2
        return titled(self.title, Block(*size, marks))

    def _x(self, value: float) -> float:
        return self.left + self.width * self.across.share(value)

    def _y(self, value: float) -> float:
        top = 24 if self.markers or self.up.label else 6
        return top + self.height * (1 - self.up.share(value))

    def _place(self, point: Point) -> Point:
        return self._x(point[0]), self._y(point[1])

    def _axes(self) -> Iterator[Mark]:
        for value, words in self.up.ticks.items():
            yield Label(self.left - 8, self._y(value) + 4, words, 12, "muted", "end")
            if self.up.ruled:
                yield rule(self.left, self._y(value), self.width, 1, "rule")
        yield from self.across.along(self.left, self._y(self.up.start), self.width)
        yield Label(0, 12, self.up.label, TEXT_SIZE)
        if self.limit is not None and self.limit < self.across.stop:
            x, top = self._place((self.limit, self.up.stop))
            yield Box(x, top, self.left + self.width - x, self.height, "error", 0.1, line=0)
            yield rule(x - 1, top, 2, self.height, "error")

    def _patches(self) -> list[Mark]:
        boxes, cells = list[Mark](), []
        for across, up, colour, strength, note, *texts in self.patches:
            (left, right), (top, bottom) = sorted(map(self._x, across)), sorted(map(self._y, up))
            width, height = max(right - left, 0.5), max(bottom - top, 0.5)
            room = width - 6 if height >= TEXT_SIZE + 2 else 0
            text = next((text for text in texts if text_width(text, TEXT_SIZE) <= room), "")
            if note:
                cells.append(((left, top, width, height), colour, strength, text, note))
            else:
                boxes.append(Box(left, top, width, height, colour, strength, line=0))
        return boxes + self._cells(self.name, TEXT_SIZE, cells)

    def _dots(self) -> list[Mark]:
        """A dot that is off the scale is an arrow at its edge."""
        cells = []
        for line in self.lines:
            for point, note in zip(line.points, line.notes):
                x, y = (centre - self.dot / 2 for centre in self._place(point))
                arrow = "▲" if point[1] > self.up.stop else "▼" if point[1] < self.up.start else ""
                square = x, y, self.dot, self.dot
                cells.append((square, line.colour, 0 if arrow else 1, arrow, note))
        return self._cells(f"{self.name} dots", self.dot, cells)

    def _cells(self, name: str, text_size: float, cells: list) -> list[Mark]:
        if not cells:
            return []
        places, colours, strengths, texts, notes = map(list, zip(*cells))
        looks = colours, strengths, [False] * len(cells), texts, notes
        return [Cells(0, 0, name, len(cells), 0, 0, text_size, *looks, self.selectable, places)]

    def _joins(self) -> Iterator[Mark]:
        for line in self.lines:
            places = list(map(self._place, line.points))
            if line.join == "stairs":
                corners = [((end[0], start[1]), end) for start, end in pairwise(places)]
                places[1:] = [place for pair in corners for place in pair]
            if line.join and places:
                yield Stroke(0, 0, places, line.colour, dotted=line.join == "dotted")

    def _remarks(self) -> Iterator[Mark]:
        right = self.left + self.width
        for point, words in self.labels:
            yield Label(*self._place(point), words, TEXT_SIZE, anchor="middle")
        for value, words in self.markers:
            half = text_width(words, TEXT_SIZE) / 2
            middle = min(max(self._x(value), self.left + half), right + 20 - half)
            yield rule(self._x(value) - 1, 18, 2, self.height + 6, "ink")
            yield Label(middle, 12, words, TEXT_SIZE, anchor="middle")
        if self.framed:
            x, y = self._place(self.framed)
            yield Box(x - FRAME / 2, y - FRAME / 2, FRAME, FRAME, "ink", line=2)
        # A line's name is level with its end, unless it must make room for another.
        named = sorted((self._y(line.points[-1][1]), line.name) for line in self.lines if line.name)
        baseline, step = -inf, TEXT_SIZE + 2
        for to_come, (y, name) in zip(reversed(range(len(named))), named):
            baseline = max(min(y, self._y(self.up.start) - step * to_come) + 4, baseline + step)
            yield Label(right + 4, baseline, name, TEXT_SIZE)
