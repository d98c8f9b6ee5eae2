"""A target's tiles as a grid of cells, and the binning that keeps any grid small enough to draw."""

from collections.abc import Callable, Iterable
from math import ceil, sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlab.conv.operations import Array
from convlab.views.scene import HALF_PAGE, Cell, Frame, Grid, Swatch
from convlab.views.scene.palette import SERIES

MOST_CELLS = 2048
IDLE = Swatch("muted", 0.06)


class Bins:
    """`count` things in at most `most` cells, so that a cell may stand for several neighbours."""

    def __init__(self, count: int, most: int) -> None:
        self.count, self.each = count, max(-(-count // most), 1)
        self.firsts = np.arange(0, count, self.each)

    def __len__(self) -> int:
        return len(self.firsts)

    def largest(self, values: ArrayLike, axis: int = 0) -> Array:
        return np.maximum.reduceat(np.asarray(values), self.firsts, axis)

    def total(self, values: ArrayLike, axis: int = 0) -> Array:
        return np.add.reduceat(np.asarray(values), self.firsts, axis, dtype=np.int64)

    def slices(self) -> list[str]:
        """What each cell stands for, as it would be written in an index."""
        firsts = self.firsts.tolist()
        return [as_slice(first, min(first + self.each, self.count)) for first in firsts]


def as_slice(start: int, stop: int) -> str:
    return str(start) if stop - start == 1 else f"{start}:{stop}"


class Chip:
    """Tiles in reading order. On a very large target, each cell stands for a run of them."""

    def __init__(
        self, tiles: int, name: str = "tiles", width: float = HALF_PAGE, height: float = 290
    ) -> None:
        self.name, self.tiles, self.bins = name, tiles, Bins(tiles, MOST_CELLS)
        self.columns = _columns(len(self.bins))
        self.rows = ceil(len(self.bins) / self.columns)
        self.cell = min(width // self.columns, height // self.rows, 52)

    def grid(
        self,
        title: str,
        colour: ArrayLike,
        strength: ArrayLike,
        note: Callable[[int], str],
        **looks: Any,
    ) -> Grid:
        """`colour` and `strength` are for each tile. A cell shows the strongest of its tiles."""
        strengths = np.broadcast_to(strength, self.tiles)
        padded = np.pad(strengths, (0, -self.tiles % self.bins.each), constant_values=-1)
        shown = self.bins.firsts + padded.reshape(len(self.bins), -1).argmax(axis=1)
        if self.bins.each > 1:
            title += f" ({self.bins.each} tiles a cell)"
        return Grid(
            self.name,
            (self.rows, self.columns),
            self._filled(np.broadcast_to(colour, self.tiles)[shown], ""),
            strength=self._filled(strengths[shown], 0),
            notes=self._filled([note(tile) for tile in shown.tolist()], ""),
            text=self._filled(shown.astype(str), "") if self.cell >= 20 else "",
            title=title,
            cell=self.cell,
            **looks,
        )

    def cells(self, tiles: Iterable[int] | Array) -> list[Cell]:
        return [(self.name, index) for index in {int(tile) // self.bins.each for tile in tiles}]

    def tile_at(self, row: int, column: int) -> int:
        return min((row * self.columns + column) * self.bins.each, self.tiles - 1)

    def frame(self, tile: int, colour: str = "ink") -> Frame:
        row, column = divmod(tile // self.bins.each, self.columns)
        return Frame(range(row, row + 1), range(column, column + 1), colour)

    def per_tile(self, amounts: ArrayLike) -> Array:
        """Amounts that stop at the last tile in use, with zeros for the rest."""
        return np.pad(amounts, (0, self.tiles - np.size(amounts)))

    def _filled(self, values: ArrayLike, blank: object) -> Array:
        spare = np.full(self.rows * self.columns - len(self.bins), blank)
        return np.concatenate([values, spare]).reshape(self.rows, self.columns)


def series(numbers: ArrayLike) -> Array:
    """A colour for each number. Neighbours differ, and so do numbers a whole palette apart."""
    rounds, places = np.divmod(numbers, len(SERIES))
    return np.array(SERIES)[(places + 3 * rounds) % len(SERIES)]


def shades(amounts: Array, darkest: float = 0.5) -> Array:
    """Strengths in proportion to `amounts`, in which even a little differs from nothing."""
    share = amounts / max(amounts.max(initial=0), 1)
    return np.where(amounts > 0, 0.12 + (darkest - 0.12) * share, IDLE.strength)


def _columns(cells: int) -> int:
    """Somewhat wider than high, with no ragged last row if that can be had."""
    least = ceil(sqrt(cells))
    whole = [count for count in range(least, min(2 * least, cells) + 1) if cells % count == 0]
    return min(whole or range(least, 2 * least), key=lambda count: abs(count - 1.2 * least))
