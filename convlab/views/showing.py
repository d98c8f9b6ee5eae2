"""From any drawable thing to a notebook's output, or to a file."""

import os
from base64 import b64encode
from copy import copy
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_snake

from convlab._support import ConvLabError, one_of, write_file
from convlab.saving import HAS_STILL, WIDGET_VIEW
from convlab.views.interaction.explorer import Explorer
from convlab.views.pictures import DRAWN_IN
from convlab.views.pictures.gauges import Banner
from convlab.views.render.canvas import Canvas, embedded
from convlab.views.scene import Picture

FOR_A_PAGE = "CONVLAB_PAGE"  # set in the environment of a notebook that is run to be published
WAKE = "This is a saved picture of how the widget starts. Run the cells to wake it."


def picture_of(thing: object) -> Picture | None:
    if isinstance(thing, Explorer):
        return thing.picture
    if isinstance(thing, Picture):
        return thing
    for kind in type(thing).__mro__:
        for subject, names in DRAWN_IN.items():
            if kind.__name__ in names and kind.__module__.startswith("convlab."):
                module = import_module(f"convlab.views.pictures.{subject}")
                return getattr(module, f"draw_{to_snake(kind.__name__)}")(thing)
    return None


def mimebundle(thing: object) -> tuple[dict[str, Any], dict[str, Any]]:
    """Data and metadata for a notebook: a live widget, a PNG for when no kernel runs, and text."""
    data, picture = {"text/plain": repr(thing)}, picture_of(thing)
    if picture is None:
        return data, {}
    if os.environ.get(FOR_A_PAGE):
        return data | {"text/html": embedded(picture)}, {}
    widget = thing.widget if isinstance(thing, Explorer) else Canvas(picture)
    view = {WIDGET_VIEW: {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}}
    if not find_spec("matplotlib"):
        return data | view, {}
    from convlab.views.render import still

    words = picture.description
    if isinstance(thing, Explorer):
        picture, words = copy(picture), f"{words}. {WAKE}"
        picture.parts = [Banner(WAKE, "muted"), *picture.parts]
    data["image/png"] = b64encode(still.png(picture)).decode()
    width = round(picture.lay_out(with_caption=True).width)
    return data | view, {"image/png": {"width": width, "alt": words}, HAS_STILL: {}}


def save(thing: object, path: str | os.PathLike[str], *, theme: str = "light") -> None:
    """Save a widget, or anything that draws itself, as .png or .svg in the light or dark theme.

    A .gif holds every step of a widget that plays.
    """
    path = Path(path).expanduser()
    suffix = one_of("picture format", path.suffix.lower(), (".png", ".svg", ".gif"))
    picture = picture_of(thing)
    if picture is None:
        raise ConvLabError(
            f"a {type(thing).__name__} has no picture; save a widget from convlab.views, or "
            "something that draws itself, such as parameters, a plan or a run"
        )
    if not find_spec("matplotlib"):
        raise ConvLabError("saving a picture needs matplotlib; pip install matplotlib")
    from convlab.views.render import still

    if suffix == ".gif":
        content = still.gif(thing.frames() if isinstance(thing, Explorer) else [picture], theme)
    else:
        content = (still.png if suffix == ".png" else still.svg)(picture, theme)
    write_file(path, content, make_folders=False)
