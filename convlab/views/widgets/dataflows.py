"""Machines that the reader builds in cells: a loop nest, and a systolic array."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from convlab._support import ConvLabError, counted, grouped, one_of, whole_number
from convlab.conv import Array
from convlab.views.interaction import Explorer, Player, choice
from convlab.views.pictures.strips import matrix, paged
from convlab.views.scene import Bar, Grid, Picture, Row, Swatch, Table
from convlab.views.scene.palette import SERIES
from convlab.views.scene.parts import Frame

LONGEST_LOOP = 1024
# For each matrix: its title, its colour, and the places of its two counters in (m, k, n).
MATRICES = {
    "input": ("a[m, k]", "input", [0, 1]),
    "weight": ("b[k, n]", "kernel", [1, 2]),
    "sum": ("y[m, n]", "output", [0, 2]),
}
MOST_SIDE, WAITING = 32, 3
# By what stays: the colours of what stays, what goes right and what goes down.
ROLES = {
    "weights": ("kernel", "input", "output"),
    "output": ("output", "input", "kernel"),
    "input": ("input", "kernel", "output"),
}
WORDS = {"input": "input", "kernel": "weight", "output": "sum"}
MOST_LABELS = 32


class loop_nest(Explorer[dict[str, int]]):
    """Step through `a @ b` in each of some `orders`: by name, the (m, k, n) of every MAC in turn.

    The default has an order for each operand that can stay. `value` is the fetches so far.
    """

    def __init__(
        self,
        a: ArrayLike = ((1, 2, 3), (4, 1, 2), (3, 4, 1), (2, 3, 4)),
        b: ArrayLike = ((1, 2), (3, 1), (2, 4)),
        orders: Mapping[str, Sequence[Sequence[int]]] | None = None,
        step: int = 5,
    ) -> None:
        self._a, self._b = a, b = np.asarray(a, float), np.asarray(b, float)
        if a.ndim != 2 or b.ndim != 2 or a.shape[1] != len(b):
            raise ConvLabError(f"cannot multiply shapes {a.shape} and {b.shape}; give two matrices")
        sizes = (*a.shape, b.shape[1])
        for name, size in zip("MKN", sizes):
            whole_number(name, size, 1, LONGEST_LOOP)
        orders = orders or {
            order: sorted(np.ndindex(sizes), key=itemgetter(*map("mkn".index, order)))
            for order in ("knm", "mnk", "mkn")
        }
        self._orders = {str(name): _checked(name, steps, sizes) for name, steps in orders.items()}
        name, steps = next(iter(self._orders.items()))
        order = choice("order", name, list(self._orders))
        super().__init__(order=order, step=Player("MAC", len(steps), step))

    def compute(self) -> dict[str, int]:
        self._every = self._orders[self["order"]]
        self.controls["step"].max = len(self._every) - 1
        self._steps = self._every[: self["step"] + 1]
        return _counts(self._steps)

    def draw(self, value: dict[str, int]) -> Picture:
        steps, a, b = self._steps, self._a, self._b
        y, (ms, ks, ns) = np.zeros((len(a), b.shape[1])), steps.T
        np.add.at(y, (ms, ns), a[ms, ks] * b[ks, ns])
        grids = [_matrix(name, each, steps) for name, each in zip(MATRICES, (a, b, y))]
        m, k, n = steps[-1]
        kept = [name for name in MATRICES if not _fetches(steps, name)[-1]]
        rows = [
            [name, Bar([(MATRICES[name][1], value[name])], len(self._every), 90), value[name], last]
            for name, last in _counts(self._every).items()
        ]
        tally = Table(["fetches", "", "so far", "at the end"], rows, "<<>>", width=0, gap=12)
        return Picture(
            f"Order {self['order']}, after {len(steps)} MACs: fetches of {value}",
            Row(*grids, tally, gap=18),
            caption=f"y[{m}, {n}] += a[{m}, {k}] × b[{k}, {n}] = {a[m, k]:g} × {b[k, n]:g}. "
            + (f"The {' and the '.join(kept)} stayed." if kept else "All three were fetched."),
            invitation="Point at a number.",
        )


def _counts(steps: Array) -> dict[str, int]:
    return {name: int(_fetches(steps, name).sum()) for name in MATRICES}


def _fetches(steps: Array, name: str) -> Array:
    """For each MAC, whether it needs another element of this matrix than the one before did."""
    return np.abs(np.diff(steps[:, MATRICES[name][2]], axis=0, prepend=-1)).sum(axis=1) > 0


def _matrix(name: str, values: Array, steps: Array) -> Grid:
    """An element grows darker each time that it is fetched."""
    title, colour, counters = MATRICES[name]
    fetched = np.zeros(values.shape, int)
    np.add.at(fetched, tuple(steps[_fetches(steps, name)][:, counters].T), 1)

    def note(*place: int) -> str:
        return f"{title[0]}{list(place)}: fetches so far, {fetched[place]}"

    strength = 0.65 - 0.6 * 0.7**fetched
    grid = matrix(name, values, colour, note, strength=strength, title=title, cell=30)
    return paged(grid, steps[-1, counters].tolist(), rows=10, columns=6)


def _checked(name: str, steps: Sequence[Sequence[int]], sizes: tuple[int, ...]) -> Array:
    table = np.array([tuple(step) for step in steps if np.shape(step) == (3,)])
    is_whole = len(table) == len(steps) > 0 and table.dtype.kind in "iu"
    if not is_whole or (table < 0).any() or (table >= sizes).any():
        raise ConvLabError(f"the order {name!r} must be a list of (m, k, n), each below {sizes}")
    return table.astype(int)


class Film(NamedTuple):
    """Arrays of cycles × rows × columns, in which NaN is an empty register."""

    stays: Array
    goes_right: Array
    goes_down: Array
    output: Array  # all that has left the array so far, added up
    missing: Array  # how many terms each of those sums still lacks


class systolic_array(Explorer[Film]):
    """Play films, each under the name of what stays in it: `weights`, `output` or `input`.

    A film has an entry for each cycle, with the fields of a `Film`; the last may be left out.
    `value` is the entry on show.
    """

    def __init__(self, *, stays: str | None = None, cycle: int = 4, **films: Sequence) -> None:
        films = films or {"weights": _example()}
        self._films = {one_of("film", name, ROLES): _film(name, films[name]) for name in films}
        stays = one_of("film", stays or next(iter(films)), films)
        count, cycle = len(self._films[stays].stays), whole_number("cycle", cycle)
        player = Player("cycle", count, cycle, milliseconds=900)
        super().__init__(stays=choice("what stays", stays, list(films)), cycle=player)

    def arrange(self, controls: dict[str, Any]) -> list[Any]:
        return [controls["stays"]] * (len(self._films) > 1) + [controls["cycle"]]

    def compute(self) -> Film:
        film = self._films[self["stays"]]
        self.controls["cycle"].max = len(film.stays) - 1
        return Film._make(each[self["cycle"]] for each in film)

    def draw(self, value: Film) -> Picture:
        film, now, roles = self._films[self["stays"]], self["cycle"], ROLES[self["stays"]]
        busy = ~np.isnan(value.stays + value.goes_right + value.goes_down)
        caption = f"Cycle {now}: {busy.sum()} of {busy.size} cells multiply."
        if not busy.any():
            caption += " The array is loading or emptying."
        moves = ("stays", "goes right", "goes down")
        legend = {f"{WORDS[role]}: {how}": Swatch(role, 0.5) for role, how in zip(roles, moves)}
        return Picture(
            f"A systolic array in which the {WORDS[roles[0]]}s stay. {caption}",
            Row(_array(film, now, roles, busy), _output(film, now), gap=36),
            legend=legend | {"partial sum": Swatch("output", 0.12)},
            caption=caption,
            invitation="Point at a number.",
        )


def _array(film: Film, now: int, roles: tuple[str, ...], busy: Array) -> Grid:
    """Each cell is an arrow and three registers. Numbers that are about to enter wait outside."""
    rows, columns = busy.shape
    top = 0 if roles[2] == "output" else WAITING  # sums start from nothing, and have no queue
    shape = (top + 2 * rows, WAITING + 4 * columns)
    colour, text, notes = (np.full(shape, "", object) for _ in range(3))
    strength, frames = np.zeros(shape), []

    def put(place: tuple[int, int], role: str, number: float, note: str, depth: float) -> None:
        colour[place], notes[place] = role, f"An empty register for the {WORDS[role]}"
        if not np.isnan(number):
            text[place], notes[place], strength[place] = f"{number:g}", note, depth

    for row, column in np.ndindex(rows, columns):
        y, x = top + 2 * row + 1, WAITING + 4 * column + 1
        numbers = dict(zip(roles, (each[now, row, column] for each in film[:3])))
        for offset, role in enumerate(WORDS):
            note = f"Cell ({row}, {column}) holds the {WORDS[role]} {numbers[role]:g}"
            if busy[row, column]:
                note = f"Cell ({row}, {column}): {_working(film, now, row, column, roles)}"
            put((y, x + offset), role, numbers[role], note, 0.5)
        for place, arrow in (((y, x - 1), "→"), ((y - 1, x + list(WORDS).index(roles[2])), "↓")):
            colour[place], text[place] = "paper", arrow
        outline = "ink" if busy[row, column] else "rule"
        frames.append(Frame(range(y, y + 1), range(x, x + 3), outline))
    for wait in range(1, min(WAITING, len(film.stays) - 1 - now) + 1):
        left = film.goes_right[now + wait, :, 0]
        above = film.goes_down[now + wait, 0] if top else []
        queues = [(top + 2 * row + 1, WAITING - wait, roles[1], n) for row, n in enumerate(left)]
        queues += [(top - wait, WAITING + 4 * at + 2, roles[2], n) for at, n in enumerate(above)]
        for y, x, role, number in queues:
            if not np.isnan(number):
                put((y, x), role, number, f"This {WORDS[role]} enters in cycle {now + wait}", 0.15)
    grid = Grid("array", shape, colour, strength=strength, text=text, notes=notes, frames=frames)
    return replace(grid, cell=min(32, 330 / shape[0]), cell_width=min(32, 600 / shape[1]))


def _working(film: Film, now: int, row: int, column: int, roles: tuple[str, ...]) -> str:
    """How a busy cell made its sum: from its own of the cycle before, or that of the cell above."""
    numbers = dict(zip(roles, (each[now, row, column] for each in film[:3])))
    if roles[0] == "output":
        before = film.stays[now - 1, row, column] if now else 0
    else:
        before = film.goes_down[now - 1, row - 1, column] if row and now else 0
    return (
        f"{np.nan_to_num(before):g} so far + input {numbers['input']:g} × weight "
        f"{numbers['kernel']:g} gives the sum {numbers['output']:g}"
    )


def _output(film: Film, now: int) -> Grid:
    """Partial sums are pale. The last sum to arrive is framed."""
    sums, missing = film.output[now], film.missing[now]

    def note(*place: int) -> str:
        if np.isnan(sums[place] + missing[place]):
            return "Nothing has arrived here yet." * bool(np.isnan(sums[place]))
        to_come = f"a partial sum, with {counted(int(missing[place]), 'term')} to come"
        return f"y{list(place)} is {to_come if missing[place] else 'finished'}."

    strength = np.where(np.isnan(sums), 0, np.where(missing > 0, 0.12, 0.6))
    grid = matrix("y", sums, "output", note, strength=strength, title="Output", cell=26)
    seen = np.nan_to_num(film.output[: now + 1], nan=0.5)
    _, *latest = [(0, 0, 0), *np.argwhere(np.diff(seen, axis=0)).tolist()][-1]
    grid = paged(grid, latest, rows=10, columns=8)
    return replace(grid, frames=[]) if np.isnan(sums).all() else grid


def _film(name: str, frames: Any) -> Film:
    try:
        stays, right, down, output, *missing = zip(*frames, strict=True)
        registers = np.array([stays, right, down], float)
        _, _, rows, columns = registers.shape
        sums = np.array(np.broadcast_arrays(*map(np.atleast_2d, output)), float)
        lacking = np.broadcast_to(missing[0] if missing else np.nan, sums.shape)
    except (TypeError, ValueError):
        raise ConvLabError(
            f"{name} must be a list with, for each cycle, three arrays of the array's shape (what "
            "stays, goes right and goes down) and the output; NaN is an empty register"
        ) from None
    if not 1 <= min(rows, columns) <= max(rows, columns) <= MOST_SIDE:
        raise ConvLabError(f"the array is {rows} × {columns}; give sides of 1 to {MOST_SIDE}")
    return Film._make([*registers, sums, lacking])


def _example() -> list[tuple]:
    """Loaded weights. Row m of the input reaches cell (k, n) after m + k + n cycles."""
    a, b = (np.random.default_rng(1).integers(1, 5, shape) for shape in ((6, 4), (4, 3)))
    cycle, k, n = np.indices((11, *b.shape))
    m = (cycle - k - n).clip(0, len(a) - 1)
    present = np.where(m == cycle - k - n, 1, np.nan)
    sums = np.cumsum(a[:, :, None] * b, axis=1)[m, k, n] * present
    has_left = cycle[:, :1] >= np.indices((len(a), b.shape[1])).sum(axis=0) + len(b) - 1
    y = np.where(has_left, a @ b, np.nan)
    return list(zip(b[k, n], a[m, k] * present, sums, y, len(b) * ~has_left))


def labels(**arrays: ArrayLike) -> Picture:
    """2-D arrays of text, side by side. Cells that share a word light up together.

    A cell takes the colour of its first word, or grey if it has several that colour cells.
    """
    grids, homes = [], []
    texts = {name: np.char.strip(np.asarray(array, str)) for name, array in arrays.items()}
    firsts = sorted({text.split()[0] for each in texts.values() for text in each.flat if text})
    colours = {word: SERIES[place % len(SERIES)] for place, word in enumerate(firsts)}
    for name, text in texts.items():
        if text.ndim != 2 or not 1 <= min(text.shape) <= max(text.shape) <= MOST_LABELS:
            raise ConvLabError(
                f"{name} has shape {text.shape}; give two sides of 1 to {MOST_LABELS}"
            )
        looks = []
        for index, words in enumerate(map(str.split, text.flat)):
            own = [colours[word] for word in words if word in colours]
            looks.append(own[0] if len(own) == 1 else "muted")
            homes += [(word, (name, index)) for word in words]
        title, shown = name.replace("_", " "), np.char.replace(text, " ", "")
        grids.append(Grid(name, text.shape, looks, strength=0.35, text=shown, title=title))
    names = ", ".join(grid.title for grid in grids)
    links = grouped(homes).values()
    return Picture(f"Labels: {names}", Row(*grids), invitation="Point at a cell.", links=links)
