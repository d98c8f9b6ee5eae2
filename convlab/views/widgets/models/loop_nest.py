"""Follow one multiplier through a matrix product, and count what it has to fetch."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from convlab._support.errors import ConvLabError
from convlab.conv.operations import Array
from convlab.views.interaction.controls import Player, choice
from convlab.views.interaction.explorer import Explorer
from convlab.views.scene import Bar, Column, Frame, Grid, Picture, Row, Table

EXHIBIT = 15, "Loop orders", "Play, then change the order. Which operand stays still?"
MOST_SIDE = 1024
# For each matrix: its title, its colour, and the places of its two counters in (m, k, n).
MATRICES = {
    "input": ("a[m, k]", "input", [0, 1]),
    "weight": ("b[k, n]", "kernel", [1, 2]),
    "sum": ("y[m, n]", "output", [0, 2]),
}


class LoopNest(Explorer[dict[str, int]]):
    def __init__(self, a: Array, b: Array, orders: dict[str, Array], step: int) -> None:
        self._a, self._b, self._orders = a, b, orders
        first = next(iter(orders))
        count = len(orders[first])
        super().__init__(
            order=choice("order", first, list(orders)),
            step=Player("MAC", count, min(step, count - 1)),
        )

    def compute(self) -> dict[str, int]:
        steps = self._orders[self["order"]]
        self.controls["step"].max = len(steps) - 1
        return {name: int(_fetches(self._so_far(), name).sum()) for name in MATRICES}

    def _so_far(self) -> Array:
        return self._orders[self["order"]][: self["step"] + 1]

    def draw(self, value: dict[str, int]) -> Picture:
        steps, a, b = self._so_far(), self._a, self._b
        y, (ms, ks, ns) = np.zeros((len(a), b.shape[1])), steps.T
        np.add.at(y, (ms, ns), a[ms, ks] * b[ks, ns])
        cell = min(32, 300 / max(len(a), len(b)), 430 / (len(b) + 2 * b.shape[1]))
        grids = [_matrix(name, each, steps, cell) for name, each in zip(MATRICES, (a, b, y))]
        m, k, n = steps[-1]
        kept = [name for name in MATRICES if not _fetches(steps, name)[-1]]
        return Picture(
            f"Order {self['order']}, after {len(steps)} MACs: fetches of {value}",
            Row(*grids, Column(self._tally("Fetches so far", steps), self._tally("At the end"))),
            caption=f"y[{m}, {n}] += a[{m}, {k}] × b[{k}, {n}] = {a[m, k]:g} × {b[k, n]:g}. "
            + (f"The {' and the '.join(kept)} stayed." if kept else "All three were fetched."),
            invitation="Point at a number.",
        )

    def _tally(self, title: str, steps: Array | None = None) -> Table:
        every = self._orders[self["order"]]
        rows = []
        for name, (_, colour, _) in MATRICES.items():
            count = int(_fetches(every if steps is None else steps, name).sum())
            rows.append([name, Bar([(colour, count)], len(every), 150), f"{count:,}"])
        return Table((), rows, "<<>", title=title, width=0, gap=12)


def _fetches(steps: Array, name: str) -> Array:
    """For each MAC, whether it needs another element of this matrix than the one before did."""
    return np.abs(np.diff(steps[:, MATRICES[name][2]], axis=0, prepend=-1)).sum(axis=1) > 0


def _matrix(name: str, values: Array, steps: Array, cell: float) -> Grid:
    """An element grows darker each time that it is fetched."""
    title, colour, counters = MATRICES[name]
    fetched = np.zeros(values.shape, int)
    np.add.at(fetched, tuple(steps[_fetches(steps, name)][:, counters].T), 1)
    row, column = steps[-1, counters].tolist()
    notes = [
        f"{title[0]}[{i}, {j}]: fetches so far, {fetched[i, j]}"
        for i, j in np.ndindex(*values.shape)
    ]
    return Grid(
        name,
        values.shape,
        colour,
        strength=0.65 - 0.6 * 0.7**fetched,
        text=np.char.mod("%g", values),
        notes=np.reshape(notes, values.shape),
        title=title,
        cell=cell,
        frames=[Frame(range(row, row + 1), range(column, column + 1))],
    )


def _checked(name: str, steps: Sequence[Sequence[int]], sizes: tuple[int, ...]) -> Array:
    table = np.array([tuple(step) for step in steps if np.shape(step) == (3,)])
    is_whole = len(table) == len(steps) > 0 and table.dtype.kind in "iu"
    if not is_whole or (table < 0).any() or (table >= sizes).any():
        raise ConvLabError(f"the order {name!r} must be a list of (m, k, n), each below {sizes}")
    return table.astype(int)


def loop_nest(
    a: ArrayLike = ((1, 2, 3), (4, 1, 2), (3, 4, 1), (2, 3, 4)),
    b: ArrayLike = ((1, 2), (3, 1), (2, 4)),
    orders: Mapping[str, Sequence[Sequence[int]]] | None = None,
    step: int = 5,
) -> LoopNest:
    """Step through `a @ b` in each of some `orders`: by name, the (m, k, n) of every MAC in turn.

    The default has an order for each operand that can stay. `value` is the fetches so far.
    """
    left, right = np.asarray(a, float), np.asarray(b, float)
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != len(right):
        raise ConvLabError(
            f"cannot multiply shapes {left.shape} and {right.shape}; give two matrices"
        )
    sizes = (*left.shape, right.shape[1])
    if not 1 <= min(sizes) <= max(sizes) <= MOST_SIDE:
        raise ConvLabError(f"M, K and N are {sizes}, but only 1 to {MOST_SIDE:,} can be drawn")
    if not orders:
        every = list(product(*map(range, sizes)))
        orders = {
            order: sorted(every, key=lambda at: [at["mkn".index(loop)] for loop in order])
            for order in ("knm", "mnk", "mkn")
        }
    checked = {str(name): _checked(name, steps, sizes) for name, steps in orders.items()}
    return LoopNest(left, right, checked, step)
