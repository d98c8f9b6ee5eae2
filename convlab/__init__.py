"""Teach, and verify, how a convolution runs on a tiled accelerator.

The public names are listed in `__init__.pyi`, and each is loaded when it is first used. Read the
folders in the order that data flows: conv, planner, simulator, networks, verifier, views, workbook.
"""

import ast
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from convlab._support.moved import forward_released_paths

_HOMES = {
    imported.name: str(statement.module)
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for imported in statement.names
}
# `from convlab import *` should not need the widgets.
__all__ = sorted(_HOMES.keys() - {"views"})

forward_released_paths()


def __getattr__(name: str) -> Any:
    home = _HOMES.get(name, __name__)
    if home != __name__:
        globals()[name] = getattr(__import__(home, fromlist=[name]), name)
        return globals()[name]
    if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module 'convlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_HOMES)
