"""A run beside the reference, and where in its result the wrong values lie."""

from dataclasses import replace
from typing import Any

import numpy as np

from convlab.conv import Array
from convlab.simulator.comparison import Comparison
from convlab.views.pictures.chip import Bins
from convlab.views.pictures.gauges import Banner
from convlab.views.pictures.strips import SYMBOLS, subscript
from convlab.views.scene import Grid, Part, Picture, Row, Swatch
from convlab.views.scene.parts import PAGE_WIDTH, Image

SIZE = 280
RIGHT, WRONG = Swatch("output", 0.2), Swatch("error", 0.85)
LEGEND = {"agrees with the reference": RIGHT, "wrong": WRONG}
MOST_ACROSS, MOST_PIXELS = 64, 140
MOST_NUMBERED = 12  # the longest side of a plane whose values are written in its cells


def draw_comparison(comparison: Comparison) -> Picture:
    """A run beside the reference, and where they differ."""
    if not comparison.expected.size:
        return Picture(repr(comparison), verdict(comparison))
    mistakes = WrongValues(comparison)
    planes, title = mistakes.planes(SIZE, 1.5 * SIZE), "From the reference"
    if isinstance(got := planes[0], Grid):
        plain = replace(got, name="expected", colour="muted", strength=0.08, title=title)
        planes.append(replace(plain, text=numbers(mistakes.expected)))
    else:
        planes.insert(1, mistakes.image(mistakes.expected, SIZE, title))
    return Picture(
        repr(comparison),
        verdict(comparison),
        Row(*planes, gap=32),
        *mistakes.overview(),
        legend=LEGEND,
        caption=f"No plane has more wrong values than {mistakes.name}."
        * bool(comparison.wrong.any()),
        links=(
            [("wrong", n), ("expected", n)] for n in range(mistakes.got.size * mistakes.is_small)
        ),
    )


def marked(name: str, wrong: Array, **looks: Any) -> Grid:
    """A grid in the legend's two colours. `looks` are more of `Grid`'s keywords."""
    colours = np.where(wrong, WRONG.colour, RIGHT.colour)
    strength = np.where(wrong, WRONG.strength, RIGHT.strength)
    return Grid(name, wrong.shape, colours, strength=strength, **looks)


class WrongValues:
    """A plane is the last two axes of the result. The one on show has the most wrong values."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.counts = comparison.wrong.sum(axis=(-2, -1))
        self.index = tuple(map(int, np.unravel_index(self.counts.argmax(), self.counts.shape)))
        self.symbol = SYMBOLS[comparison.run.plan.operation][2]
        self.name = subscript(self.symbol, self.index)
        self.got, self.expected = comparison.run.output[self.index], comparison.expected[self.index]
        self.is_small = max(self.got.shape) <= MOST_NUMBERED

    def planes(self, size: float, alone: float) -> list[Part]:
        """The tiles' numbers, marked; or, if they are too many, an image and then the marks."""
        title = f"From the tiles: {self.name}"
        if self.is_small:
            return [self.plane(alone, title)]
        return [self.image(self.got, size, title), self.plane(size, "Compared, value by value")]

    def overview(self) -> list[Grid]:
        """A cell for each plane, or nothing if there is only one."""
        if self.counts.size == 1:
            return []
        counts = self.counts.reshape(-1, self.counts.shape[-1])
        rows, columns = Bins(len(counts), 16), Bins(counts.shape[1], MOST_ACROSS)
        wrong = columns.total(rows.total(counts), axis=1)
        notes = [
            [
                f"{self._planes(rows, row, across)}: {wrong[row, column]:,} wrong."
                for column, across in enumerate(columns.slices())
            ]
            for row in range(len(rows))
        ]
        is_by_channel = self.counts.ndim == 2 and self.symbol != "dw"
        return [
            marked(
                "planes",
                wrong,
                notes=notes,
                title="Every plane of the result"
                + (": batch down, channels across" if is_by_channel else ""),
                cell=min(PAGE_WIDTH // len(columns), 160 // len(rows), 24),
            )
        ]

    def plane(self, size: float, title: str) -> Grid:
        wrong = self.comparison.wrong[self.index]
        rows, columns = (Bins(length, MOST_ACROSS) for length in wrong.shape)
        wrong = columns.largest(rows.largest(wrong), axis=1)
        return marked(
            "wrong",
            wrong,
            text=numbers(self.got) if self.is_small else "",
            notes=self._notes(wrong, rows, columns),
            title=title,
            cell=min(size / max(wrong.shape), 36),
        )

    def image(self, plane: Array, size: float, title: str) -> Image:
        """Greys are always on the reference's scale, so that two images can be compared."""
        finite = self.expected[np.isfinite(self.expected)]
        lowest, highest = finite.min(initial=0), finite.max(initial=0)
        longest = max(plane.shape)
        counts = [max(length * min(longest, MOST_PIXELS) // longest, 1) for length in plane.shape]
        places = (np.arange(count) * length // count for count, length in zip(counts, plane.shape))
        greys = (plane[np.ix_(*places)].clip(lowest, highest) - lowest) / (highest - lowest or 1)
        return Image(greys, size * counts[1] / max(counts), title)

    def _planes(self, rows: Bins, row: int, across: str) -> str:
        first = np.unravel_index(rows.firsts[row], self.counts.shape[:-1] or (1,))
        name = subscript(self.symbol, [*first[: self.counts.ndim - 1], across])
        return name + f" and up to {rows.each - 1} more rows of planes" * (rows.each > 1)

    def _notes(self, wrong: Array, rows: Bins, columns: Bins) -> Array:
        notes = np.full(wrong.shape, "", object)
        down, across = rows.slices(), columns.slices()
        for row, column in np.argwhere(wrong | self.is_small).tolist():
            name = subscript(self.symbol, (*self.index, down[row], across[column]))
            got, expected = self.got[row, column], self.expected[row, column]
            notes[row, column] = (
                f"{name} is {got:g}, and the reference has {expected:g}."
                if rows.each == columns.each == 1
                else f"{name} has wrong values."
            )
        return notes


def verdict(comparison: Comparison) -> Banner:
    if comparison.wrong.any():
        return Banner(f"✗ {comparison!r}")
    return (
        Banner(repr(comparison), "muted")
        if comparison.unchecked
        else Banner(f"✓ {comparison!r}", "output")
    )


def numbers(values: Array) -> Array:
    return np.char.mod("%.3g", values + 0.0)  # adding zero turns -0 into 0
