"""One tile's part of each tensor: what it stores, what it fetches, and what it adds to."""

import numpy as np

from convlab.conv.operations import Array
from convlab.planner.plan import Plan
from convlab.simulator.layouts import placement
from convlab.views.panels.chip import Bins
from convlab.views.panels.tensors.strips import subscript
from convlab.views.scene import Column, Grid, Swatch, small

MOST_ACROSS = 28
SIZE = 136
ELSEWHERE, LACKING, FETCHED = (
    Swatch("rule", 0.15),
    Swatch("ink", hollow=True),
    Swatch("exchange", 0.4),
)
_TENSORS = {  # the symbols of the two operands and the result
    "forward": ("x", "w", "y"),
    "input_gradient": ("dy", "w", "dx"),
    "weight_gradient": ("x", "dy", "dw"),
}
_COLOURS = {"x": "input", "w": "kernel", "y": "output"}


class Footprints:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        layouts = (*placement.operand_layouts(plan), placement.result_layout(plan))
        self.owners = [layout.tiles for layout in layouts]

    def parts(self, tile: int, *, fetched: bool, summed: bool, finished: bool) -> list[Column]:
        """The tile's share of each tensor, once the run has got as far as the keywords say."""
        symbols, used = _TENSORS[self.plan.operation], placement.footprint(self.plan, tile)
        first, second, result = zip(symbols, (owners == tile for owners in self.owners), used)
        operands = [_operand(*first, fetched), _operand(*second, fetched)]
        return [*operands, _result(*result, summed, finished)]


def _operand(symbol: str, stored: Array, read: Array, fetched: bool) -> Column:
    words = (
        f"stores {stored.sum():,}\n{'fetched' if fetched else 'lacks'} {(read > stored).sum():,}"
    )
    return _part(symbol, stored, read, FETCHED if fetched else LACKING, words)


def _result(symbol: str, stored: Array, added: Array, summed: bool, finished: bool) -> Column:
    look, nothing = Swatch(_COLOURS[symbol[-1]], 0.25), np.zeros_like(stored)
    if finished:
        return _part(symbol, stored, nothing, look, f"keeps {stored.sum():,}\nfinished values")
    if summed:
        return _part(symbol, nothing, added, look, f"holds {added.sum():,}\npartial sums")
    return _part(symbol, nothing, added, LACKING, f"will add to {added.sum():,}\n")


def _part(symbol: str, kept: Array, used: Array, look: Swatch, words: str) -> Column:
    title, plane = _plane(symbol, np.where(kept, np.int8(2), used))
    rows, columns = (Bins(length, MOST_ACROSS) for length in plane.shape)
    plane = columns.largest(rows.largest(plane), axis=1)
    looks = (ELSEWHERE, look, Swatch(_COLOURS[symbol[-1]], 0.75))
    grid = Grid(
        symbol,
        plane.shape,
        np.array([each.colour for each in looks])[plane],
        strength=np.array([each.strength for each in looks])[plane],
        hollow=np.array([each.hollow for each in looks])[plane],
        title=title,
        cell=min(SIZE / max(plane.shape), 24),
    )
    return Column(grid, small(words), gap=4)


def _plane(symbol: str, states: Array) -> tuple[str, Array]:
    """A cell for each kernel of the weights. Of other tensors, the plane that matters most."""
    if symbol.endswith("w"):
        kernels = states.reshape(-1, states.shape[2], np.prod(states.shape[3:], dtype=int))
        return f"{symbol}, out × in", kernels.max(axis=2)
    totals = states.sum(axis=(-2, -1))
    index = tuple(map(int, np.unravel_index(totals.argmax(), totals.shape)))
    return subscript(symbol, index), states[index]
