"""Where a tensor's elements live: a `Layout` alone, or `Tiled` values that have one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlab._support import ConvLabError, Drawable, require_memory, whole_number
from convlab.conv import Array, Shape
from convlab.planner.target import MOST_TILES


class Layout(Drawable):
    """The tile of every element, and how channels are grouped in a tile's memory.

    `grouping` is (groups, channels) for activations, and (groups, out channels, in channels) for
    weights. None stands for whichever grouping a plan wants.
    """

    def __init__(self, tiles: ArrayLike, grouping: Sequence[int] | None = None) -> None:
        numbers = _tile_numbers(tiles)
        self.shape: Shape = numbers.shape
        self.grouping = grouping and tuple(whole_number("grouping", size, 1) for size in grouping)
        self._make_tiles: Callable[[], Array] = lambda: numbers

    @classmethod
    def lazy(cls, shape: Shape, make: Callable[[], Array], grouping: Any = None) -> "Layout":
        """A layout that takes no memory until someone asks for its `tiles`."""
        layout = cls(0, grouping)
        layout.shape, layout._make_tiles = tuple(shape), make
        return layout

    @classmethod
    def linear(cls, shape: Shape, tiles: int) -> "Layout":
        """Deal the elements out in order, in runs of equal length."""
        count = whole_number("tiles", tiles, minimum=1)
        return cls.lazy(shape, lambda: linear_tiles(shape, count))

    @classmethod
    def on_tile(cls, shape: Shape, tile: int) -> "Layout":
        number = _tile_numbers(tile)
        return cls.lazy(shape, lambda: np.broadcast_to(number, shape))

    @cached_property
    def tiles(self) -> Array:
        """The tile of each element, as a read-only array of the tensor's shape."""
        require_memory("listing the tile of every element", 16 * prod(self.shape))
        tiles = np.asarray(self._make_tiles(), np.int32).view()  # wide enough to do sums with
        tiles.flags.writeable = False
        return tiles

    def elements_per_tile(self) -> Array:
        return np.bincount(self.tiles.ravel())

    def __getitem__(self, index: Any) -> "Layout":
        shape = np.broadcast_to(0, self.shape)[index].shape
        return Layout.lazy(shape, lambda: self.tiles[index], self.grouping)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Layout):
            return NotImplemented
        return self.grouping == other.grouping and np.array_equal(self.tiles, other.tiles)

    def __repr__(self) -> str:
        return f"<Layout of shape {self.shape}, grouping {self.grouping}>"


@dataclass(frozen=True, eq=False, repr=False)
class Tiled(Drawable):
    """Values together with their layout. Slices keep both."""

    values: Array
    layout: Layout

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", np.asarray(self.values))
        if not isinstance(self.layout, Layout):
            object.__setattr__(self, "layout", Layout(self.layout))
        if self.values.shape != self.layout.shape:
            raise ConvLabError(
                f"the values have shape {self.values.shape}, but the layout has "
                f"{self.layout.shape}; give one tile for each element"
            )

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    def __getitem__(self, index: Any) -> "Tiled":
        return Tiled(self.values[index], self.layout[index])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Tiled values of shape {self.shape}, grouping {self.layout.grouping}>"


def concatenate(tensors: Sequence[Any], axis: int) -> Any:
    """Join arrays, layouts or tiled values. Every element stays on its tile."""
    kinds = {type(tensor) if isinstance(tensor, Layout | Tiled) else None for tensor in tensors}
    others = {tuple(np.delete(np.shape(tensor), axis)) for tensor in tensors}
    if len(kinds) != 1 or len(others) != 1:
        raise ConvLabError(
            f"only tensors of one kind whose shapes agree apart from axis {axis} can be joined, "
            f"not {', '.join(f'{type(each).__name__} {np.shape(each)}' for each in tensors)}"
        )
    if kinds == {Tiled}:
        values = concatenate([tensor.values for tensor in tensors], axis)
        return Tiled(values, concatenate([tensor.layout for tensor in tensors], axis))
    if kinds != {Layout}:
        return np.concatenate(tensors, axis)
    shape = list(tensors[0].shape)
    shape[axis] = sum(layout.shape[axis] for layout in tensors)
    groupings = {layout.grouping for layout in tensors} - {None}
    return Layout.lazy(
        tuple(shape),
        lambda: np.concatenate([layout.tiles for layout in tensors], axis),
        tuple(np.gcd.reduce(list(groupings))) if groupings else None,  # all that they share
    )


def even_shares(elements: int, tiles: int) -> Array:
    return elements // tiles + (np.arange(tiles) < elements % tiles)


def linear_tiles(shape: Shape, tiles: int) -> Array:
    numbers = np.arange(tiles, dtype=np.int32)
    return np.repeat(numbers, even_shares(prod(shape), tiles)).reshape(shape)


def _tile_numbers(tiles: ArrayLike) -> Array:
    numbers = np.asarray(tiles)
    if numbers.dtype.kind not in "iuf" or np.any(numbers % 1 != 0):
        raise ConvLabError("tile numbers must be integers; round them, or divide with //")
    if numbers.size and not 0 <= numbers.min() <= numbers.max() < MOST_TILES:
        raise ConvLabError(
            f"tile numbers run from {numbers.min()} to {numbers.max()}, "
            f"but must be from 0 to {MOST_TILES - 1:,}"
        )
    return numbers.astype(np.int32)
