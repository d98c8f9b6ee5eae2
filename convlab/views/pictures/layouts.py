"""Which tile holds each element of a tensor."""

from itertools import chain, product
from math import prod

import numpy as np

from convlab._support import counted, grouped
from convlab.conv import Array
from convlab.simulator import Layout, Tiled
from convlab.views.pictures.chip import Bins, Chip, series
from convlab.views.pictures.comparisons import numbers
from convlab.views.pictures.strips import subscript
from convlab.views.scene import Column, Grid, Part, Picture, Row, Swatch, Text, small
from convlab.views.scene.marks import text_width
from convlab.views.scene.palette import SERIES
from convlab.views.scene.parts import PAGE_WIDTH

MOST_ELEMENTS = 2**24  # beyond this, listing every element's tile would take too much memory
MOST_CELLS, MOST_PLANES, MOST_ACROSS = 2400, 12, 28
HEIGHT, GAP, LEGIBLE = 320, 14, 20
STRENGTH, PALE = 0.45, 0.1


def draw_layout(layout: Layout, what: str = "A layout", values: Array | None = None) -> Picture:
    """A layout: the tile of each element."""
    description, count = f"{what} of shape {layout.shape}", prod(layout.shape)
    if 0 < count <= MOST_ELEMENTS:
        return TensorMap(layout, values).picture(description)
    limit = f"; a picture can follow {MOST_ELEMENTS:,} at most" if count else ""
    return Picture(description, Text(f"{description}. It has {count:,} elements{limit}.", 15))


def draw_tiled(tiled: Tiled) -> Picture:
    """Tiled values: each written on the colour of its tile."""
    values = tiled.values if tiled.values.dtype.kind in "biuf" else None
    return draw_layout(tiled.layout, "Tiled values", values)


class TensorMap:
    """The first planes of a tensor. Cells show `values` if there are any, and otherwise tiles."""

    def __init__(self, layout: Layout, values: Array | None = None, tiles: int = 0) -> None:
        self.layout, self.values = layout, values
        self.held = np.bincount(layout.tiles.ravel(), minlength=tiles)
        self.chip = Chip(len(self.held), width=290, used=int(layout.tiles.max()) + 1)
        beside = max(self.chip.columns * self.chip.cell, 260 * (len(self.held) > 64))
        self.width = PAGE_WIDTH - 40 - beside
        self.leading = layout.shape[:-2]
        self.rows, self.columns = (Bins(size, MOST_ACROSS) for size in (1, 1, *layout.shape)[-2:])
        room = max(MOST_CELLS // (len(self.rows) * len(self.columns)), 1)
        count = min(prod(self.leading), room, MOST_PLANES)
        self.planes = [tuple(map(int, np.unravel_index(at, self.leading))) for at in range(count)]
        self.owners = [self._sample(layout.tiles, plane) for plane in self.planes]
        self.shown = np.unique(self.owners)
        # A tile with nothing on show is a pale shade of the last one that has something.
        ranks = np.searchsorted(self.shown, np.arange(len(self.held)), "right").clip(1) - 1
        self.colours, self.strengths = series(ranks, len(self.shown)), PALE * (self.held > 0)
        self.strengths[self.shown] = STRENGTH
        if len(self.shown) > len(SERIES):  # to tell apart the neighbours that share a colour
            self.strengths[self.shown[1::2]] = 0.7 * STRENGTH

    def picture(self, description: str, *below: Part | None) -> Picture:
        # As many planes side by side as still leaves their cells easy to read.
        counts = range(len(self.planes), 0, -1)
        abreast = max(counts, key=lambda count: min(self._cell(count), LEGIBLE))
        grids = [self._grid(number, self._cell(abreast)) for number in range(len(self.planes))]
        lines = [Row(*grids[at : at + abreast], gap=GAP) for at in range(0, len(grids), abreast)]
        title = f"{'Tile' if self.values is None else 'Value'} of each element"
        tensor = Column(*lines, self._omissions(), gap=8, title=title)
        chip = self.chip.grid("Tiles", self.colours, self.strengths, self._holding)
        result = Picture(description, Row(tensor, chip, gap=36), *below, caption=self._balance())
        if np.count_nonzero(self.held) > len(self.shown):
            result.legend["faint tile: its elements are not drawn"] = Swatch(self.colours[-1], PALE)
        owned = (zip(owners.flat, grid.where(True)) for grid, owners in zip(grids, self.owners))
        for tile, cells in grouped(chain(*owned)).items():
            result.link(cells + self.chip.cells([tile]))
        return result

    def _sample(self, tensor: Array, plane: tuple[int, ...]) -> Array:
        return np.atleast_2d(tensor[plane])[:: self.rows.each, :: self.columns.each]

    def _cell(self, abreast: int) -> int:
        """The size that cells can have with this many planes side by side."""
        lines = -(-len(self.planes) // abreast)
        across = (self.width + GAP) / abreast - GAP
        down = (HEIGHT + 28) / lines - 28
        if lines * abreast > 1 and across < text_width(subscript("", self.planes[-1]), 14, True):
            return 0  # there is no room for the planes' names
        return max(int(min(across / len(self.columns), down / len(self.rows), 30)), 3)

    def _grid(self, number: int, cell: int) -> Grid:
        plane, owners = self.planes[number], self.owners[number]
        places = product(self.rows.firsts.tolist(), self.columns.firsts.tolist())
        extra = max(2 - len(self.layout.shape), 0)  # the axes that a vector or a scalar lacks
        notes = [
            f"{subscript('Element ', (*plane, *place[extra:])).strip()} is on tile {tile}."
            for place, tile in zip(places, owners.flat)
        ]
        return Grid(
            f"plane {number}",
            owners.shape,
            self.colours[owners],
            strength=self.strengths[owners],
            text=owners if self.values is None else numbers(self._sample(self.values, plane)),
            notes=notes,
            title=subscript("", plane) if prod(self.leading) > 1 else "",
            cell=cell,
        )

    def _omissions(self) -> Text | None:
        words = []
        if len(self.planes) < prod(self.leading):
            words.append(f"Showing {len(self.planes)} of {prod(self.leading):,} planes.")
        for bins, name in ((self.rows, "row"), (self.columns, "column")):
            words += [f"One {name} in {bins.each:,} is drawn."] * (bins.each > 1)
        remark = " ".join([*words, "Take a slice to see others."])
        return small(remark, self.width) if words else None

    def _holding(self, tile: int) -> str:
        elsewhere = ", none of them drawn" if self.strengths[tile] == PALE else ""
        return f"Tile {tile} holds {counted(self.held[tile], 'element')}{elsewhere}."

    def _balance(self) -> str:
        used, grouping = self.held[self.held > 0], self.layout.grouping
        each = f"{used.min():,} to {used.max():,}" if np.ptp(used) else f"{used[0]:,}"
        words = f"{counted(used.sum(), 'element')} on {counted(len(used), 'tile')}"
        words += f", {each} on each." if len(used) > 1 else "."
        return words + (f" The grouping is {tuple(map(int, grouping))}." if grouping else "")
