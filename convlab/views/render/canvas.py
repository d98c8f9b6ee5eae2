"""The live drawing: a picture as JSON, and the widget that hands it to `canvas.js`."""

import json
import re
from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import Any

import PIL.Image
from anywidget import AnyWidget
from traitlets import Unicode

from convlab.views.render.still import chart_svg
from convlab.views.scene.marks import Cells, Mark, Plot, Raster
from convlab.views.scene.palette import DEEP, THEMES, css_variables
from convlab.views.scene.parts import Cell
from convlab.views.scene.picture import Picture

_FOLDER = Path(__file__).parent
_NAMES = {colour: name for name, colour in THEMES["light"].items()}


class Canvas(AnyWidget):
    """Draws `scene`. While there is a `problem`, it is written above the faded scene."""

    _esm = (_FOLDER / "canvas.js").read_text("utf-8")
    _css = css_variables() + (_FOLDER / "canvas.css").read_text("utf-8")

    # JSON text, because ipywidgets would search every element of a dict for binary buffers.
    scene = Unicode().tag(sync=True)
    problem = Unicode().tag(sync=True)

    def __init__(self, picture: Picture) -> None:
        # The first scene goes with the widget itself. Sent after it, it could come too late.
        super().__init__(scene=_as_json(picture))

    def show(self, picture: Picture) -> None:
        with self.hold_sync():
            self.scene, self.problem = _as_json(picture), ""


def _as_json(picture: Picture) -> str:
    return json.dumps(scene(picture), separators=(",", ":"))


def scene(picture: Picture) -> dict[str, Any]:
    """The picture as plain data, with its cells numbered straight through all its grids."""
    width, height, marks = picture.lay_out()
    firsts, count = {}, 0
    for mark in marks:
        if isinstance(mark, Cells):
            assert mark.name not in firsts, f"two grids are called {mark.name!r}"
            firsts[mark.name] = count
            count += len(mark.colours)

    def numbered(cells: list[Cell]) -> list[int]:
        return [firsts[name] + index for name, index in cells]

    return {
        "description": picture.description,
        "caption": picture.caption,
        "width": width,
        "height": height,
        "deep": DEEP,
        "marks": [_plain(mark) for mark in marks],
        "lit": numbered(picture.lit),
        "links": [[numbered(cells), numbered(to)] for cells, to in picture.links],
    }


def _plain(mark: Mark) -> dict[str, Any]:
    data = vars(mark) | {"kind": type(mark).__name__}
    if isinstance(mark, Cells):
        data["gap"] = mark.gap
    if isinstance(mark, Raster):
        file = BytesIO()
        PIL.Image.fromarray(mark.pixels).save(file, "png", compress_level=1)
        data["pixels"] = f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"
    if isinstance(mark, Plot):
        data["draw"] = re.sub(r"(?<=: )#[0-9a-f]{6}", _variable, chart_svg(mark))
    return data


def _variable(colour: re.Match[str]) -> str:
    """Turn a chart's colour back into its name, so that the chart follows the page's theme."""
    return f"var(--cl-{_NAMES[colour[0]]})" if colour[0] in _NAMES else colour[0]
