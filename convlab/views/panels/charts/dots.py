"""Charts of dots and lines. They repaint much faster than a `Chart`, and can be hovered."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil, dist, floor, log10
from typing import NamedTuple

import numpy as np

from convlab.views.panels.charts.patches import TEXT_SIZE, Patches, Scale
from convlab.views.scene.marks import Box, Cells, Label, Mark, text_width
from convlab.views.scene.parts import Block, Column

Point = tuple[float, float]
DOT, FRAME, DOTTED_EVERY = 10, 22, 7  # pixels


class Logarithmic(Scale):
    """A scale on which equal distances are equal ratios."""

    def share(self, value: float) -> float:
        within = min(max(value, self.start), self.stop)
        return log10(within / self.start) / log10(self.stop / self.start)


def ratios(low: float, high: float, words: Callable[[float], str], label: str = "") -> Logarithmic:
    """A logarithmic scale with at most eight ticks, at round numbers."""
    powers = range(floor(log10(low)), ceil(log10(high)) + 1)
    for multiples in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        every = [multiple * 10.0**power for power in powers for multiple in multiples]
        if len(ticks := [tick for tick in every if low <= tick <= high]) <= 8:
            break
    ticks = ticks[:: ceil(len(ticks) / 8) or 1]
    return Logarithmic(low, high, {tick: words(tick) for tick in ticks}, label)


class Series(NamedTuple):
    """Points, joined by a dotted line or by solid stairs. Each point with a note gets a dot."""

    points: Sequence[Point]
    colour: str
    notes: Sequence[str] = ()
    join: str = "dotted"  # or "stairs", or "" for none
    name: str = ""  # written after its last point


@dataclass
class Dots(Patches):
    """Lines, drawn over any patches. A dot that is off the scale is an arrow at its edge."""

    lines: Sequence[Series] = ()
    framed: Point | None = None
    limit: float | None = None  # all to the right of it is shaded

    def lay_out(self) -> Block:
        width, height, axes = Patches.lay_out(replace(self, title=""))
        rules = [
            _stroke((self.left, y), self.width, 1, "rule") for y in map(self._y, self.up.ticks)
        ]
        joins = [mark for line in self.lines for mark in self._joins(line)]
        marks = [*rules, *self._shading(), *axes, *joins, *self._dots(), *self._names()]
        if self.framed:
            x, y = self._place(self.framed)
            marks.append(Box(x - FRAME / 2, y - FRAME / 2, FRAME, FRAME, "ink", line=2))
        width += max(text_width(line.name, TEXT_SIZE) for line in self.lines) if self.lines else 0
        return Column(_Ready(Block(width, height, marks)), title=self.title).lay_out()

    def _place(self, point: Point) -> Point:
        return self._x(point[0]), self._y(point[1])

    def _shading(self) -> Iterator[Mark]:
        if self.limit is not None:
            x, top = self._place((self.limit, self.up.stop))
            yield Box(x, top, self.left + self.width - x, self.height, "error", 0.1, line=0)
            yield _stroke((x - 1, top), 2, self.height, "error")

    def _joins(self, line: Series) -> Iterator[Mark]:
        places = list(map(self._place, line.points))
        if line.join == "stairs":
            for (x, y), (next_x, next_y) in pairwise(places):
                yield _stroke((x, y - 1), next_x - x + 1, 2, line.colour)
                yield _stroke((next_x - 1, min(y, next_y)), 2, abs(next_y - y), line.colour)
        elif line.join and places:
            travelled = np.cumsum([0, *(dist(*pair) for pair in pairwise(places))])
            stops = np.arange(0, travelled[-1], DOTTED_EVERY)
            xs, ys = (np.interp(stops, travelled, each).tolist() for each in zip(*places))
            yield from (_stroke((x - 1.5, y - 1.5), 3, 3, line.colour) for x, y in zip(xs, ys))

    def _dots(self) -> Iterator[Mark]:
        for number, line in enumerate(self.lines):
            for index, (point, note) in enumerate(zip(line.points, line.notes)):
                x, y = self._place(point)
                beyond = "▲" if point[1] > self.up.stop else "▼" if point[1] < self.up.start else ""
                yield Cells(
                    x - DOT / 2,
                    y - DOT / 2,
                    name=f"{self.name} line {number} dot {index}",
                    columns=1,
                    cell_width=DOT,
                    cell_height=DOT,
                    text_size=DOT,
                    colours=[line.colour],
                    strengths=[0 if beyond else 1],
                    hollow=[False],
                    texts=[beyond],
                    notes=[note],
                    selectable=self.selectable,
                )

    def _names(self) -> Iterator[Label]:
        """Each is level with its line's end, unless it must make room for another."""
        named = sorted((self._y(line.points[-1][1]), line.name) for line in self.lines if line.name)
        baseline, step = -np.inf, TEXT_SIZE + 2
        for to_come, (y, name) in zip(reversed(range(len(named))), named):
            lowest = self._y(self.up.start) - step * to_come
            baseline = max(min(y, lowest) + 4, baseline + step)
            yield Label(self.left + self.width + 4, baseline, name, TEXT_SIZE)


class _Ready(NamedTuple):
    block: Block

    def lay_out(self) -> Block:
        return self.block


def _stroke(corner: Point, width: float, height: float, colour: str) -> Box:
    return Box(*corner, width, height, colour, strength=1, line=0)
