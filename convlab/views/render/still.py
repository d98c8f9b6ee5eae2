"""Draw a picture with matplotlib, without pyplot and without changing its settings."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from io import BytesIO

import numpy as np
import PIL.Image
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D

from convlab._support import one_of
from convlab.views.scene import Cell, Picture
from convlab.views.scene.marks import Box, Cells, Label, Raster, Stroke, text_width
from convlab.views.scene.palette import DEEP, LIT, THEMES

Colours = Mapping[str, str]
POINTS_PER_INCH = 72  # at this resolution, one of matplotlib's points is one of our pixels
SHARPNESS = 2  # a PNG's pixels for each of ours
FRAME_TIME = 600  # milliseconds, in a GIF
DASHES = (0, (3, 2))


def png(picture: Picture, theme: str = "light") -> bytes:
    """The picture with a palette, which makes the file about a third of the size."""
    file = BytesIO()
    _quantised(_bitmap(picture, theme)).save(file, "png")
    return file.getvalue()


def gif(frames: Sequence[Picture], theme: str = "light") -> bytes:
    bitmaps = [_bitmap(frame, theme) for frame in frames]
    size = (max(image.width for image in bitmaps), max(image.height for image in bitmaps))
    pages = [PIL.Image.new("RGB", size, THEMES[theme]["paper"]) for _ in bitmaps]
    for page, bitmap in zip(pages, bitmaps):
        page.paste(bitmap)
    first, *others = map(_quantised, pages)
    file = BytesIO()
    first.save(file, "gif", save_all=True, append_images=others, duration=FRAME_TIME, loop=0)
    return file.getvalue()


def svg(picture: Picture, theme: str = "light") -> bytes:
    file, unsigned = BytesIO(), dict.fromkeys(("Date", "Creator", "Type", "Format"))
    with _figure(picture, theme) as figure:
        figure.savefig(file, format="svg", metadata=unsigned)
    return file.getvalue()


def _bitmap(picture: Picture, theme: str) -> PIL.Image.Image:
    with _figure(picture, theme) as figure:
        figure.set_dpi(POINTS_PER_INCH * SHARPNESS)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return PIL.Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _quantised(image: PIL.Image.Image) -> PIL.Image.Image:
    """Coverage keeps rare colours, such as a legend's, which a median cut would lose."""
    return image.quantize(128, PIL.Image.Quantize.MAXCOVERAGE)


@contextmanager
def _figure(picture: Picture, theme: str) -> Iterator[Figure]:
    colours = THEMES[one_of("theme", theme, THEMES)]
    *size, marks = picture.lay_out(with_caption=True)
    width, height = np.ceil(size)
    with style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "convlab"}]):
        inches = (width / POINTS_PER_INCH, height / POINTS_PER_INCH)
        figure = Figure(inches, dpi=POINTS_PER_INCH, facecolor=colours["paper"])
        page = figure.add_axes((0, 0, 1, 1))
        page.set_axis_off()
        for order, mark in enumerate(marks):
            match mark:
                case Cells():
                    _cells(page, mark, set(picture.lit), colours, order)
                case Label():
                    _label(page, mark, colours, order)
                case Box():
                    _box(page, mark, colours, order)
                case Stroke():
                    points = np.add(mark.points, (mark.x, mark.y))
                    dashes = ":" if mark.dotted else "-"
                    page.plot(*points.T, dashes, color=colours[mark.colour], lw=2.5, zorder=order)
                case Raster():
                    extent = (mark.x, mark.x + mark.width, mark.y + mark.height, mark.y)
                    look = {"extent": extent, "interpolation": "none", "zorder": order}
                    page.imshow(mark.pixels, "gray", vmin=0, vmax=255, **look)  # type: ignore[arg-type]
        page.set(xlim=(0, width), ylim=(height, 0), aspect="auto")
        yield figure


def font(size: float, bold: bool = False, code: bool = False) -> FontProperties:
    family = "DejaVu Sans Mono" if code else "DejaVu Sans"
    return FontProperties(family=[family], size=size, weight="bold" if bold else "normal")


def _label(page: Axes, label: Label, colours: Colours, order: int) -> None:
    page.text(
        label.x,
        label.y,
        label.text,
        color=colours[label.colour],
        fontproperties=font(label.size, label.bold, label.code),
        horizontalalignment={"start": "left", "middle": "center", "end": "right"}[label.anchor],
        parse_math=False,
        zorder=order,
    )


def _box(page: Axes, box: Box, colours: Colours, order: int) -> None:
    rectangle = Rectangle((box.x, box.y), box.width, box.height, linewidth=box.line, zorder=order)
    rectangle.set(
        facecolor=to_rgba(colours[box.colour], box.strength),
        edgecolor=colours[box.colour],
        linestyle=DASHES if box.dashed else "solid",
    )
    page.add_artist(rectangle)


def _cells(page: Axes, cells: Cells, lit: set[Cell], colours: Colours, order: int) -> None:
    """Two collections for the whole grid: an artist for each cell would be ten times slower."""
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
    squares, fills, edges, widths, dashes, words, inks = [], [], [], [], [], [], []
    for index, name in enumerate(cells.colours):
        if not name:
            continue
        if cells.places:
            corner, size = np.reshape(cells.places[index], (2, 2))
        else:
            size = np.array([cells.cell_width, cells.cell_height])
            corner = divmod(index, cells.columns)[::-1] * size
        centre = (cells.x, cells.y) + corner + size / 2
        is_lit, hollow = (cells.name, index) in lit, cells.hollow[index]
        strength = 0 if hollow else max(cells.strengths[index], LIT * is_lit)
        squares.append(centre + corners * (size - cells.gap))
        fills.append(to_rgba(colours[name], strength))
        edges.append(to_rgba(colours["ink"]) if is_lit else to_rgba(colours[name], 0.6))
        widths.append(cells.line * (1.5 if is_lit else 1))
        dashes.append(DASHES if hollow else "solid")
        if cells.texts[index].strip():
            move = Affine2D().scale(cells.text_size, -cells.text_size).translate(*centre)
            words.append(_outline(cells.texts[index]).transformed(move))
            inks.append(colours["muted" if hollow else "paper" if strength > DEEP else "ink"])
    if squares:
        shapes = PolyCollection(squares, facecolors=fills, edgecolors=edges)
        shapes.set(linewidth=widths, linestyle=dashes, zorder=order)
        page.add_collection(shapes, autolim=False)
        letters = PathCollection(words, facecolors=inks, linewidths=0, zorder=order)
        page.add_collection(letters, autolim=False)


@lru_cache(maxsize=4096)
def _outline(text: str) -> Path:
    """The shape of `text` at size 1, centred on the origin."""
    vertices, codes = text_to_path.get_text_path(font(1), text, ismath=False)
    centre = (text_width(text, 1) / 2, 0.36)
    return Path(np.array(vertices) / text_to_path.FONT_SCALE - centre, codes)
