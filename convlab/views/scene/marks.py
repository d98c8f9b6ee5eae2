"""What a picture comes down to: marks at known places, in pixels from its top left corner."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from convlab.conv.operations import Array

DrawChart = Callable[[Axes, Mapping[str, str]], object]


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


@dataclass
class Cells(Mark):
    """A grid's cells, row by row."""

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

    @property
    def gap(self) -> float:
        return min(self.cell_height / 8, self.cell_width / 8, 3)


@dataclass
class Raster(Area):
    pixels: Array  # uint8, grey or RGB


@dataclass
class Plot(Area):
    draw: DrawChart
    margins: tuple[float, float, float, float]  # left, top, right, bottom


def font(size: float, bold: bool = False, code: bool = False) -> FontProperties:
    family = "DejaVu Sans Mono" if code else "DejaVu Sans"
    return FontProperties(family=[family], size=size, weight="bold" if bold else "normal")


def text_width(text: str, size: float, bold: bool = False, code: bool = False) -> float:
    """The width in the stills' font. Browsers' fonts are no wider, so one layout serves both."""
    return size * sum(_advance(character, bold, code) for character in text)


@cache
def _advance(character: str, bold: bool, code: bool) -> float:
    def width(text: str) -> float:
        return text_to_path.get_text_width_height_descent(text, font(100, bold, code), False)[0]

    # A character is measured between two others, or else its side bearings would not count.
    return (width(f"|{character}|") - width("||")) / 100 if character.isprintable() else 0.6
