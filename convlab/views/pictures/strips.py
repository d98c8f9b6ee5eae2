"""A tensor's axes as rows of cells, taken from the geometry, with long ones cut in the middle."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from convlab._support import ConvLabError, whole_number
from convlab.conv import Array, Axis, ConvParams, Line
from convlab.views.scene import Cell, Grid, Swatch
from convlab.views.scene.parts import Frame

ZERO = Swatch("muted", hollow=True)
UNUSED = Swatch("muted", strength=0.08)
ZERO_NOTE = "A zero that padding or dilation inserted. It is stored nowhere."
MOST_MEETINGS = 20_000
LONGEST_STRIP = 600
NARROWEST_NUMBERED = 22  # of the cells that have room for their index
COLOURS = {"input": "input", "weights": "kernel", "output": "output", "bias": "accent"}
SYMBOLS = {  # of each operation's two operands and its result
    "forward": ("x", "w", "y"),
    "input_gradient": ("dy", "w", "dx"),
    "weight_gradient": ("x", "dy", "dw"),
}


class Slot(NamedTuple):
    """A place along an axis. It holds the element `index`, or a zero if that is None."""

    position: int
    index: int | None  # type: ignore[assignment]


CUT = Slot(-1, None)  # stands for the middle of a long axis
Strip = list[Slot]
Place = tuple[Slot, ...]  # one slot for each axis drawn


def strip(line: Line, length: int, most: int | None = None) -> Strip:
    """The `length` places that `line` is spread over, cut down to `most` of them."""

    def slot(position: int) -> Slot:
        live = position in line.positions
        return Slot(position, line.indices[line.positions.index(position)] if live else None)

    if most is None or length <= most:
        return [slot(position) for position in range(length)]
    tail = most // 3
    return [*map(slot, range(most - tail - 1)), CUT, *map(slot, range(length - tail, length))]


def operand_strips(params: ConvParams, axis: int, most: int | None = None) -> list[Strip]:
    """Input and kernel once transformed, and the output as it is stored."""
    settings, (inputs, taps, outputs) = params.settings[axis], params.axes[axis]
    return [
        strip(inputs, settings.input.length(inputs.size), most),
        strip(taps, settings.kernel.length(taps.size), most),
        strip(outputs._replace(positions=outputs.indices), outputs.size, most),
    ]


def element(place: Place) -> tuple[int, ...] | None:
    """The index of the element at `place`, or None for a zero."""
    indices = tuple(slot.index for slot in place if slot.index is not None)
    return indices if len(indices) == len(place) else None


def cells_of(name: str, strips: Sequence[Strip]) -> dict[tuple[int, ...], Cell]:
    """The cell of each real element, in the grid that `plane` makes."""
    indices = enumerate(map(element, product(*strips)))
    return {index: (name, number) for number, index in indices if index is not None}


def plane(
    name: str,
    strips: Sequence[Strip],
    colour: str | Callable[[Place], str],
    **looks: Any,
) -> Grid:
    """A grid of up to two strips. Any look may be a function of a real element's place."""
    shape = (len(strips[0]) if len(strips) == 2 else 1, len(strips[-1]) if strips else 1)
    cells = list(product(*strips))

    def each(look: Any, zero: Any, cut: Callable[[Place], Any]) -> Any:
        real = look if callable(look) else lambda _: look
        values = [
            cut(at) if CUT in at else zero if element(at) is None else real(at) for at in cells
        ]
        return np.reshape(values, shape)

    looks["text"] = each(looks.get("text", ""), "", _dots)
    looks["notes"] = each(looks.get("notes", ""), ZERO_NOTE, lambda _: "")
    if "strength" in looks:
        looks["strength"] = each(looks["strength"], 0, lambda _: 0)
    colours = each(colour, "muted", lambda _: "paper")
    return Grid(name, shape, colours, hollow=each(False, True, lambda _: False), **looks)


def number(value: float) -> str:
    digits = 6 if value % 1 == 0 else 3
    return "" if np.isnan(value) else f"{value + 0.0:.{digits}g}".replace("-", "−")


def matrix(name: str, values: Array, colour: str, note: Callable, **looks: Any) -> Grid:
    """Numbers in a grid, the larger ones darker. `note` is given a cell's row and column."""
    sizes = np.abs(np.nan_to_num(values))
    notes = np.reshape([note(*place) for place in np.ndindex(values.shape)], values.shape)
    text, strength = np.vectorize(number)(values), 0.08 + 0.5 * sizes / (sizes.max() or 1)
    looks = {"text": text, "strength": strength, "notes": notes} | looks
    return Grid(name, values.shape, colour, **looks)


def paged(grid: Grid, cell: Sequence[int], rows: int, columns: int) -> Grid:
    """The page of a matrix that holds this cell, which is framed. Any size stays legible."""
    (row, column), (down, across) = cell, map(range, grid.shape)
    down, across = down[row - row % rows :][:rows], across[column - column % columns :][:columns]
    for look in ("text", "strength", "notes"):
        setattr(grid, look, np.asarray(getattr(grid, look))[np.ix_(down, across)])
    grid.remark = f"part of {by(grid.shape)}" * (grid.shape != (len(down), len(across)))
    grid.shape, grid.row_labels, grid.column_labels = (len(down), len(across)), down, across
    row, column = row % rows, column % columns
    grid.frames = [Frame(range(row, row + 1), range(column, column + 1))]
    return grid


def numbering(indices: Sequence[int | None], across: float) -> dict[str, Any]:
    """`Grid`'s keywords for columns this wide: each index in its cell, or round ones above."""
    if across >= NARROWEST_NUMBERED:
        return {"text": ["" if index is None else str(index) for index in indices]}
    every = next(step for step in (5, 10, 20, 50) if step * across >= 40 or step == 50)
    labels = ["" if index is None or index % every else index for index in indices]
    return {"text": "", "column_labels": labels}


def _dots(place: Place) -> str:
    return "" if place.count(CUT) == 2 else "…" if place[-1] == CUT else "⋮"


def meetings(axis: Axis) -> list[tuple[int, int, int]]:
    """The (input, tap, output) indices of every product along one axis."""
    if axis.kernel.count * axis.output.count > MOST_MEETINGS:
        raise ConvLabError(
            f"{axis.output.count:,} outputs of {axis.kernel.count:,} taps are too many to draw "
            f"(the limit is {MOST_MEETINGS:,} products along an axis); use a smaller field"
        )
    inputs = dict(zip(axis.input.positions, axis.input.indices))
    return [
        (inputs[start + offset], tap, output)
        for output, start in zip(axis.output.indices, axis.output.positions)
        for tap, offset in zip(axis.kernel.indices, axis.kernel.positions)
        if start + offset in inputs
    ]


def checked_axis(params: ConvParams, axis: int) -> int:
    if whole_number("axis", axis) >= params.rank:
        raise ConvLabError(f"there is no axis {axis} to draw; the field has {params.rank}")
    return int(axis)


def axis_names(rank: int) -> list[str]:
    named = {1: ["positions"], 2: ["rows", "columns"], 3: ["planes", "rows", "columns"]}
    return named.get(rank) or [f"axis {axis}" for axis in range(rank)]


def subscript(symbol: str, index: Sequence[object] | None) -> str:
    return f"{symbol}[{', '.join(map(str, index))}]" if index else symbol


def by(sizes: Sequence[int]) -> str:
    return "×".join(map(str, sizes))


def require_short(params: ConvParams, axis: int) -> int:
    """Return `axis` if it can be drawn whole, and raise an error otherwise."""
    size, outputs = params.field[checked_axis(params, axis)], params.output_field[axis]
    drawn = params.settings[axis].input.length(size)
    # Padding may take as much room again, so that any usual layer of the longest size is drawn.
    if not 1 <= min(size, outputs) <= max(size, outputs, drawn // 2) <= LONGEST_STRIP:
        raise ConvLabError(
            f"axis {axis} has {size:,} inputs ({drawn:,} with inserted zeros) and {outputs:,} "
            f"outputs, but a drawing needs from 1 to {LONGEST_STRIP} of each; change the field"
        )
    return int(axis)
