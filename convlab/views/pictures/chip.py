"""A target's tiles as a grid of cells, and the binning that keeps any grid small enough to draw."""

from collections.abc import Callable, Iterable, Sequence
from math import ceil, sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlab._support import counted
from convlab.conv import Array
from convlab.views.scene import Cell, Grid, Swatch
from convlab.views.scene.palette import SERIES
from convlab.views.scene.parts import HALF_PAGE, Frame

MOST_CELLS = 2048
ALWAYS_WHOLE = 64  # a larger target that is mostly idle is drawn without its idle tiles
SPECTRUM = [SERIES[number] for number in (0, 3, 6, 4, 1, 2, 7, 5)]
IDLE = Swatch("muted", 0.06)


class Bins:
    """`count` things in at most `most` cells, so that a cell may stand for several neighbours."""

    def __init__(self, count: int, most: int) -> None:
        self.count, self.each = count, max(-(-count // most), 1)
        self.firsts = np.arange(0, count, self.each)

    def __len__(self) -> int:
        return len(self.firsts)

    def total(self, values: ArrayLike, axis: int = 0) -> Array:
        return np.add.reduceat(np.asarray(values), self.firsts, axis, dtype=np.int64)


def as_slice(start: int, stop: int) -> str:
    return str(start) if stop - start == 1 else f"{start}:{stop}"


class Chip:
    """Tiles in reading order. On a very large target, each cell stands for a run of them.

    `used` is how many of the first tiles matter. Rows hold whole `run`s of tiles if they can.
    """

    def __init__(
        self,
        tiles: int,
        name: str = "tiles",
        width: float = HALF_PAGE,
        height: float = 230,
        *,
        used: int = 0,
        run: int = 1,
    ) -> None:
        drawn = used if tiles > ALWAYS_WHOLE and 0 < used < tiles / 2 else tiles
        self.name, self.tiles, self.bins = name, tiles, Bins(drawn, MOST_CELLS)
        self.columns = _columns(len(self.bins), run if self.bins.each == 1 else 1)
        self.rows = ceil(len(self.bins) / self.columns)
        self.cell = min(width // self.columns, height // self.rows, 52)

    def grid(
        self,
        title: str,
        colour: ArrayLike,
        strength: ArrayLike,
        note: Callable[[int], str],
        faulty: Sequence[int] = (),
        **looks: Any,
    ) -> Grid:
        """`colour` and `strength` are one value, or one for each of the first tiles. A tile with no
        strength is idle. A cell shows the strongest of its tiles."""
        drawn, each = self.bins.count, self.bins.each
        colours = np.resize(np.asarray(colour, object), self.tiles)
        strengths = np.zeros(self.tiles)
        strengths[: np.size(strength) if np.ndim(strength) else None] = strength
        is_idle = strengths == 0
        colours[is_idle], strengths[is_idle] = IDLE.colour, IDLE.strength
        colours[list(faulty)], strengths[list(faulty)] = "error", 1
        padded = np.pad(strengths[:drawn], (0, -drawn % each))
        shown = self.bins.firsts + padded.reshape(-1, each).argmax(axis=1)
        left_out = f"Not drawn: {counted(self.tiles - drawn, 'unused tile')}."
        return Grid(
            self.name,
            (self.rows, self.columns),
            self._filled(colours[shown], ""),
            strength=self._filled(strengths[shown], 0),
            notes=self._filled([note(tile) for tile in shown.tolist()], ""),
            text=self._filled(shown.astype(str), "") if self.cell >= 20 else "",
            title=title + f" ({each} tiles a cell)" * (each > 1),
            remark=left_out * (drawn < self.tiles),
            cell=self.cell,
            **looks,
        )

    def cells(self, tiles: Iterable[int] | Array) -> list[Cell]:
        indices = {int(tile) // self.bins.each for tile in tiles if tile < self.bins.count}
        return [(self.name, index) for index in indices]

    def tile_at(self, row: int, column: int) -> int:
        return min((row * self.columns + column) * self.bins.each, self.bins.count - 1)

    def frames(self, tiles: Iterable[int], colour: str = "ink") -> list[Frame]:
        places = (divmod(index, self.columns) for _, index in self.cells(tiles))
        return [Frame(range(row, row + 1), range(at, at + 1), colour) for row, at in places]

    def _filled(self, values: ArrayLike, blank: object) -> Array:
        spare = np.full(self.rows * self.columns - len(self.bins), blank)
        return np.concatenate([values, spare]).reshape(self.rows, self.columns)


def series(numbers: ArrayLike, count: int = 0) -> Array:
    """A colour for each of `count` parts. Where they are too many, neighbours share one: colours
    that came round again would be confetti, and bands show the structure."""
    count = count or int(np.max(numbers, initial=0)) + 1
    if count <= len(SERIES):
        return np.array(SERIES)[np.asarray(numbers)]
    return np.array(SPECTRUM)[np.asarray(numbers) * len(SPECTRUM) // count]


def shades(amounts: Array, darkest: float = 0.5) -> Array:
    """Strengths in proportion to `amounts`, in which even a little differs from nothing."""
    share = amounts / max(amounts.max(initial=0), 1)
    return np.where(amounts > 0, 0.12 + (darkest - 0.12) * share, 0)


def _columns(cells: int, run: int) -> int:
    """Somewhat wider than high, in whole runs, and with no ragged last row if that can be had."""
    least = ceil(sqrt(cells))
    return min(
        range(least, min(2 * least, cells) + 1),
        key=lambda count: (
            min(count % run, run % count) > 0,
            cells % count > 0,
            abs(count - 1.2 * least),
        ),
    )
