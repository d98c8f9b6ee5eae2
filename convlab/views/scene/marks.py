"""What a picture comes down to: marks at known places, in pixels from its top left corner."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from convlab.conv import Array

Point = tuple[float, float]
Rectangle = tuple[float, float, float, float]  # x, y, width and height

# The widths of DejaVu Sans's characters, in thousandths of its size.
_WIDTHS = json.loads(Path(__file__).with_name("widths.json").read_text("utf-8"))
_MONOSPACED, _UNLISTED = 602, 1000


@dataclass
class Mark:
    x: float
    y: float


@dataclass
class Label(Mark):
    """One line of text. `y` is its baseline, and `anchor` says which part of it is at `x`."""

    text: str
    size: float = 14
    colour: str = "ink"
    anchor: str = "start"
    bold: bool = False
    code: bool = False


@dataclass
class Area(Mark):
    width: float
    height: float


@dataclass
class Box(Area):
    colour: str
    strength: float = 0
    line: float = 1
    dashed: bool = False
    resting: bool = False  # hidden while the pointer lights something else


def rule(x: float, y: float, width: float, height: float, colour: str) -> Box:
    """A level or upright line."""
    return Box(x, y, width, height, colour, strength=1, line=0)


@dataclass
class Stroke(Mark):
    """A line through points, which are measured from `x` and `y`."""

    points: Sequence[Point]
    colour: str
    dotted: bool = False


@dataclass
class Cells(Mark):
    """A grid's cells, row by row. With `places`, each has a rectangle of its own instead."""

    name: str
    columns: int
    cell_width: float
    cell_height: float
    text_size: float
    colours: list[str]
    strengths: list[float]
    hollow: list[bool]
    texts: list[str]
    notes: list[str]
    selectable: bool
    places: Sequence[Rectangle] = ()

    @property
    def gap(self) -> float:
        return min(self.cell_height / 8, self.cell_width / 8, 3)

    @property
    def line(self) -> float:
        return 0.5 if self.places else min(self.gap, 1)


@dataclass
class Raster(Area):
    pixels: Array  # uint8, grey or RGB


@lru_cache(maxsize=4096)
def text_width(text: str, size: float, bold: bool = False, code: bool = False) -> float:
    """The width in the stills' font. Browsers' fonts are no wider, so one layout serves both."""
    widths = _WIDTHS["bold" if bold else "regular"]
    return size * sum(_MONOSPACED if code else widths.get(each, _UNLISTED) for each in text) / 1000
