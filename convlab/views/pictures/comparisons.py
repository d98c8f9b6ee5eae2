"""A result beside the reference, and where its wrong values lie."""

from dataclasses import replace
from typing import Any

import numpy as np

from convlab.conv import Array
from convlab.simulator.comparison import Comparison
from convlab.views.pictures.chip import Bins
from convlab.views.pictures.gauges import Banner
from convlab.views.pictures.strips import SYMBOLS, by, subscript
from convlab.views.scene import Grid, Part, Picture, Row, Swatch
from convlab.views.scene.parts import PAGE_WIDTH, Image

SIZE = 280
RIGHT, WRONG = Swatch("output", 0.2), Swatch("error", 0.85)
LEGEND = {"agrees with the reference": RIGHT, "wrong": WRONG}
MOST_ACROSS, MOST_PIXELS = 64, 200
MOST_NUMBERED = 12  # the longest side of a plane whose values are written in its cells


def draw_comparison(comparison: Comparison) -> Picture:
    """A run beside the reference, and where they differ."""
    if not comparison.expected.size:
        return Picture(repr(comparison), verdict(comparison))
    mistakes = WrongValues(comparison)
    planes = mistakes.planes(SIZE, 1.5 * SIZE)
    title, links = "From the reference", []
    if isinstance(got := planes[0], Grid):
        plain = replace(got, name="expected", colour="muted", strength=0.08, title=title)
        planes.append(replace(plain, text=numbers(mistakes.expected)))
        links = list(zip(got.where(True), plain.where(True)))
    else:
        planes.insert(1, mistakes.image(mistakes.expected, SIZE, title))
    caption = f"No plane has more wrong values than {mistakes.name}." * bool(comparison.wrong.any())
    parts: list[Part] = [verdict(comparison), Row(*planes, gap=32), *mistakes.overview()]
    return Picture(repr(comparison), *parts, legend=LEGEND, caption=caption, links=links)


def marked(name: str, wrong: Array, colour: str = RIGHT.colour, **looks: Any) -> Grid:
    """A grid whose wrong cells stand out. `looks` are more of `Grid`'s keywords."""
    looks["strength"] = np.where(wrong, WRONG.strength, RIGHT.strength)
    return Grid(name, wrong.shape, np.where(wrong, WRONG.colour, colour), **looks)


def wrong_map(name: str, counts: Array, most_rows: int, symbol: str, index: tuple = ()) -> Grid:
    """Counts of the wrong values in `symbol[*index]`, with the last axis across and the others
    down. Where they are too many, a cell stands for a block of them."""
    width = counts.shape[-1]
    rows, columns = Bins(counts.size // width, most_rows), Bins(width, MOST_ACROSS)
    totals = columns.total(rows.total(counts.reshape(-1, width)), axis=1)
    notes = np.full(totals.shape, "", object)
    # A wrong cell has a note, and in a small map so has every other.
    down, across = np.nonzero(totals | (totals.size <= MOST_NUMBERED**2))
    firsts = np.unravel_index(rows.firsts[down] * width + columns.firsts[across], counts.shape)
    block = f"The {by((rows.each, columns.each))} block at " * (totals.size < counts.size)
    notes[down, across] = [
        f"{block}{subscript(symbol, (*index, *first))}: {total:,} wrong."
        for *first, total in np.transpose([*firsts, totals[down, across]]).tolist()
    ]
    return marked(name, totals, notes=notes)


class WrongValues:
    """A plane is the last two axes of the result. The one on show has the most wrong values."""

    def __init__(self, comparison: Comparison) -> None:
        self.counts = comparison.wrong.sum(axis=(-2, -1))
        self.index = np.unravel_index(self.counts.argmax(), self.counts.shape)
        self.symbol = SYMBOLS[comparison.run.plan.operation][2]
        self.name = subscript(self.symbol, self.index)
        whole = comparison.run.output, comparison.expected, comparison.wrong
        self.got, self.expected, self.wrong = (tensor[self.index] for tensor in whole)

    def planes(self, size: float, alone: float) -> list[Part]:
        """The tiles' numbers, marked; or, if they are too many, an image and then the marks."""
        marks = wrong_map("wrong", self.wrong, MOST_ACROSS, self.symbol, self.index)
        if marks.shape == self.wrong.shape:  # a cell is one value, so its note can tell it
            notes = np.asarray(marks.notes)
            for at in map(tuple, np.argwhere(notes).tolist()):
                name, got = subscript(self.symbol, (*self.index, *at)), self.got[at]
                notes[at] = f"{name} is {got:g}, and the reference has {self.expected[at]:g}."
        title, side = f"From the tiles: {self.name}", max(marks.shape)
        if side <= MOST_NUMBERED:
            return [replace(marks, title=title, text=numbers(self.got), cell=min(alone / side, 36))]
        marks = replace(marks, title="Compared, value by value", cell=size / side)
        return [self.image(self.got, size, title), marks]

    def overview(self) -> list[Grid]:
        """A cell for each plane, or nothing if there is only one."""
        if self.counts.size == 1:
            return []
        grid = wrong_map("planes", self.counts, 16, self.symbol)
        axes = ": batch down, channels across" * (self.counts.ndim == 2 and self.symbol != "dw")
        cell = min(PAGE_WIDTH // grid.shape[1], 160 // grid.shape[0], 24)
        return [replace(grid, title=f"Every plane of the result{axes}", cell=cell)]

    def image(self, plane: Array, size: float, title: str) -> Image:
        """Greys are always on the reference's scale, so that two images can be compared."""
        finite = self.expected[np.isfinite(self.expected)]
        lowest, highest = finite.min(initial=0), finite.max(initial=0)
        step = Bins(max(plane.shape), MOST_PIXELS).each
        greys = (plane[::step, ::step].clip(lowest, highest) - lowest) / (highest - lowest or 1)
        return Image(greys, size * greys.shape[1] / max(greys.shape), title)


def verdict(comparison: Comparison) -> Banner:
    if comparison.wrong.any():
        return Banner(f"✗ {comparison!r}")
    if comparison.unchecked:
        return Banner(repr(comparison), "muted")
    return Banner(f"✓ {comparison!r}", "output")


def numbers(values: Array) -> Array:
    return np.char.mod("%.3g", values + 0.0)  # adding zero turns -0 into 0
