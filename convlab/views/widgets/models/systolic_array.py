"""Play a film of a systolic array: every register, in every cycle."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from convlab._support.errors import ConvLabError, one_of
from convlab._support.validation import whole_number
from convlab.conv.operations import Array
from convlab.views.interaction.controls import Player, choice
from convlab.views.interaction.explorer import Explorer
from convlab.views.scene import Column, Frame, Grid, Picture, Row, Swatch, small

EXHIBIT = 15, "A systolic array", "Play, and follow one sum from the top to the bottom."
MOST_SIDE, WAITING, LAST_TO_LEAVE = 32, 3, 10
# By what stays: the colours of what stays, what goes right and what goes down.
ROLES = {
    "weights": ("kernel", "input", "output"),
    "output": ("output", "input", "kernel"),
    "input": ("input", "kernel", "output"),
}
WORDS = {"input": "input", "kernel": "weight", "output": "sum"}


class Film(NamedTuple):
    """Arrays of cycles × rows × columns, in which NaN is an empty register."""

    stays: Array
    goes_right: Array
    goes_down: Array
    leaves: Array  # cycles × columns


class SystolicArray(Explorer[Film]):
    def __init__(self, films: dict[str, Film], stays: str, cycle: int) -> None:
        self._films, count = films, len(films[stays].stays)
        player = Player("cycle", count, min(cycle, count - 1), milliseconds=900)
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
            caption += (
                " The array is draining." if roles[0] == "output" else " The array is loading."
            )
        moves = ("stays", "goes right", "goes down")
        return Picture(
            f"A systolic array in which the {WORDS[roles[0]]}s stay. {caption}",
            Row(_array(film, now, roles, busy), _left(film.leaves[: now + 1]), gap=36),
            legend={f"{WORDS[role]}: {how}": Swatch(role, 0.5) for role, how in zip(roles, moves)},
            caption=caption,
            invitation="Point at a number.",
        )


def _array(film: Film, now: int, roles: tuple[str, ...], busy: Array) -> Grid:
    """Each cell is an arrow and three registers. Numbers that are about to enter wait outside."""
    rows, columns = busy.shape
    shape = (WAITING + 2 * rows, WAITING + 4 * columns)
    colour, text, notes = (np.full(shape, "", object) for _ in range(3))
    strength, frames = np.zeros(shape), []

    def put(place: tuple[int, int], role: str, number: float, note: str, depth: float) -> None:
        colour[place], notes[place] = role, f"An empty register for the {WORDS[role]}"
        if not np.isnan(number):
            text[place], notes[place], strength[place] = f"{number:g}", note, depth

    for row, column in np.ndindex(rows, columns):
        y, x = WAITING + 2 * row + 1, WAITING + 4 * column + 1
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
        queues = [((WAITING + 2 * row + 1, WAITING - wait), roles[1], number)
                  for row, number in enumerate(film.goes_right[now + wait, :, 0])]  # fmt: skip
        if roles[2] != "output":  # sums start from nothing
            queues += [((WAITING - wait, WAITING + 4 * column + 2), roles[2], number)
                       for column, number in enumerate(film.goes_down[now + wait, 0])]  # fmt: skip
        for place, role, number in queues:
            if not np.isnan(number):
                put(place, role, number, f"This {WORDS[role]} enters in cycle {now + wait}", 0.15)
    top = WAITING * (roles[2] == "output")  # no queue is above
    frames = [Frame(range(ys.start - top, ys.stop - top), xs, look) for ys, xs, look in frames]
    return Grid(
        "array",
        (shape[0] - top, shape[1]),
        colour[top:],
        strength=strength[top:],
        text=text[top:],
        notes=notes[top:],
        cell=min(32, 330 / shape[0]),
        cell_width=min(32, 620 / shape[1]),
        frames=frames,
    )


def _working(film: Film, now: int, row: int, column: int, roles: tuple[str, ...]) -> str:
    """How a busy cell made its sum, from the registers as they were filmed."""
    numbers = dict(zip(roles, (each[now, row, column] for each in film[:3])))
    if roles[0] == "output":
        before = film.stays[now - 1, row, column] if now else 0
    else:
        before = film.goes_down[now - 1, row - 1, column] if row and now else 0
    return (
        f"{np.nan_to_num(before):g} so far + input {numbers['input']:g} × weight "
        f"{numbers['kernel']:g} gives the sum {numbers['output']:g}"
    )


def _left(leaves: Array) -> Column:
    """What has dropped out of each column, with the gaps closed up."""
    lanes = [lane[~np.isnan(lane)] for lane in leaves.T]
    start = max(max(map(len, lanes)) - LAST_TO_LEAVE, 0)
    text = np.full((LAST_TO_LEAVE, len(lanes)), "", object)
    for column, lane in enumerate(lanes):
        text[: len(lane[start:]), column] = [f"{number:g}" for number in lane[start:]]
    grid = Grid(
        "left",
        text.shape,
        np.where(text == "", "", "output"),
        text=text,
        notes=[f"This sum left column {column}" for column in range(len(lanes))],
        cell=25,
        cell_width=min(40, 220 / len(lanes)),
    )
    return Column(
        small("the latest" if start else "the first at the top"),
        grid,
        gap=4,
        title="Finished sums",
    )


def _film(name: str, frames: Any) -> Film:
    try:
        stays, right, down, leaves = zip(*frames, strict=True)
        registers = np.array([stays, right, down], float)
        _, _, rows, columns = registers.shape
        left = np.array([np.broadcast_to(row, columns) for row in leaves], float)
    except (TypeError, ValueError):
        raise ConvLabError(
            f"{name} must be a list with, for each cycle, three arrays of the array's shape (what "
            "stays, goes right and goes down) and the row that leaves; NaN is an empty register"
        ) from None
    if not 1 <= min(rows, columns) <= max(rows, columns) <= MOST_SIDE:
        raise ConvLabError(
            f"the array is {rows} × {columns}, but sides of 1 to {MOST_SIDE} can be drawn"
        )
    return Film._make([*registers, left])


def _example() -> Film:
    """Loaded weights. Row m of the input reaches cell (k, n) after m + k + n cycles."""
    a, b = (np.random.default_rng(1).integers(1, 5, shape) for shape in ((6, 4), (4, 3)))
    cycle, k, n = np.indices((11, *b.shape))
    m = (cycle - k - n).clip(0, len(a) - 1)
    present = np.where(m == cycle - k - n, 1, np.nan)
    sums = np.cumsum(a[:, :, None] * b, axis=1)[m, k, n] * present
    return Film(1.0 * b[k, n], a[m, k] * present, sums, sums[:, -1])


def systolic_array(*, stays: str | None = None, cycle: int = 4, **films: Sequence) -> SystolicArray:
    """Play films, each under the name of what stays in it: `weights`, `output` or `input`.

    A film has an entry for each cycle: three arrays with a number for every cell (what stays, what
    goes right, and what goes down), and the row that leaves at the bottom. NaN is nothing.
    `value` is the entry on show.
    """
    read = {one_of("film", name, ROLES): _film(name, frames) for name, frames in films.items()}
    read = read or {"weights": _example()}
    shown = one_of("film", stays or next(iter(read)), read)
    return SystolicArray(read, shown, whole_number("cycle", cycle))
