"""The live drawing: a picture as JSON, handed to `canvas.js` by a widget or by a plain page."""

import json
from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import Any

import PIL.Image
from anywidget import AnyWidget
from traitlets import Int, List, Unicode

from convlab.views.scene import Cell, Picture
from convlab.views.scene.marks import Cells, Mark, Raster
from convlab.views.scene.palette import DEEP, css_variables
from convlab.views.scene.parts import PAGE_WIDTH, ROOM

_SCRIPT = Path(__file__).with_suffix(".js").read_text("utf-8")
_STYLE = css_variables() + Path(__file__).with_suffix(".css").read_text("utf-8")
PAGE_ASSETS = f'<style>{_STYLE}</style>\n<script type="module">{_SCRIPT}</script>'


class Canvas(AnyWidget):
    """Draws `scene`. While there is a `problem`, it is written above the faded scene.

    The browser watches the `controls`, and says that it is waiting while they differ from the
    `settings` that were last answered. On a narrow screen it lowers `room`.
    """

    _esm = _SCRIPT + Path(__file__).with_name("live.js").read_text("utf-8")
    _css = _STYLE

    # JSON text, because ipywidgets would search every element of a dict for binary buffers.
    scene = Unicode().tag(sync=True)
    problem = Unicode().tag(sync=True)
    controls = List(Unicode()).tag(sync=True)
    settings: List[Any] = List().tag(sync=True)
    room = Int(PAGE_WIDTH).tag(sync=True)

    def __init__(self, picture: Picture, **traits: Any) -> None:
        # The first scene goes with the widget itself. Sent after it, it could come too late.
        super().__init__(scene=_as_json(picture), **traits)
        self._picture = picture
        self.observe(lambda _: self.show(self._picture, self.problem), "room")

    def show(self, picture: Picture, problem: str = "") -> None:
        with self.hold_sync():
            self._picture, self.scene, self.problem = picture, self.as_json(picture), problem

    def as_json(self, picture: Picture) -> str:
        token = ROOM.set(self.room)
        try:
            return _as_json(picture)
        finally:
            ROOM.reset(token)


def embedded(picture: Picture) -> str:
    """HTML for a page that also holds `PAGE_ASSETS`. Hovering works there, with no kernel."""
    data = _as_json(picture, has_kernel=False).replace("<", "\\u003c")  # so that text stays text
    return f'<div class="cl-embedded"><script type="application/json">{data}</script></div>'


def _as_json(picture: Picture, has_kernel: bool = True) -> str:
    return json.dumps(scene(picture, has_kernel), separators=(",", ":"))


def scene(picture: Picture, has_kernel: bool = True) -> dict[str, Any]:
    """The picture as plain data, with its cells numbered straight through all its grids."""
    width, height, marks = picture.lay_out()
    firsts, count = {}, 0
    for mark in marks:
        if isinstance(mark, Cells):
            assert mark.name not in firsts, f"two grids are called {mark.name!r}"
            firsts[mark.name] = count
            count += len(mark.colours)
            mark.selectable &= has_kernel

    def numbered(cells: list[Cell]) -> list[int]:
        return [firsts[name] + index for name, index in cells]

    return {
        "description": picture.description,
        "caption": f"{picture.caption} {picture.invitation * has_kernel}".strip(),
        "folded": picture.folded,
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
        data |= {"gap": mark.gap, "line": mark.line}
    if isinstance(mark, Raster):
        file = BytesIO()
        PIL.Image.fromarray(mark.pixels).save(file, "png", compress_level=1)  # quick, for a slider
        data["pixels"] = f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"
    return data
