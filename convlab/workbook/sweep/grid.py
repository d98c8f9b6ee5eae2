"""Read a sweep file, and check every point of its grid before anything runs."""

import ast
import json
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from nbconvert.filters import ipython2python
from nbconvert.preprocessors import ClearOutputPreprocessor
from nbformat import NotebookNode
from pydantic import Field

from convlab._support.documents import read_document
from convlab._support.errors import ConvLabError, UnknownKey, one_of, refusals_at
from convlab._support.files import notebooks_folder, require_version
from convlab._support.validation import Count, Schema, validate
from convlab.planner import read_options
from convlab.workbook.chapter_files import read_notebook, source_of, title_of
from convlab.workbook.report_inputs import options_by_operation, read_layer, read_target
from convlab.workbook.reports import assignments, typed

SWEEP_VERSION = 1
MOST_RUNS = 10_000
RESULT = "result.json"
OUTPUTS = ("index.html", "results.csv", "results.json", "plot.png")  # of a whole sweep
# If a notebook calls one of these functions, we can check the keys of one of its parameters.
READERS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "read_layer": ("layer", read_layer),
    "read_target": ("target", read_target),
    "options_by_operation": ("options", options_by_operation),
    "plan_network": ("options", read_options),
}


class Axes(Schema):
    x: str | None = None
    y: str | None = None


class SweepFile(Schema):
    version: Count = SWEEP_VERSION
    notebook: str
    parameters: dict[str, Any] | None = None
    grid: dict[str, Any]
    files: list[str] = []
    timeout: float = Field(600, gt=0)
    plot: Axes = Axes()


class GridPoint(NamedTuple):
    varied: dict[str, Any]  # the grid's values here, under the grid's own keys
    parameters: dict[str, Any]  # everything that the notebook is given

    @property
    def label(self) -> str:
        return ", ".join(f"{key} = {as_text(value)}" for key, value in self.varied.items())


class Sweep:
    """A sweep file, with its notebook and every point of its grid."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with refusals_at(path):
            self.settings = _read_settings(path)
            self.notebook = _read_notebook(self.settings.notebook, path.parent)
            types, self.defaults = _declared(self.notebook)
            self.points = list(_points(self.settings, self.defaults))
            if "Report(" in (code := source_of(self.notebook, "code")):
                _check_values(self.points, types, code)
        self.title = title_of(self.notebook) or Path(self.settings.notebook).stem


def _read_settings(path: Path) -> SweepFile:
    document = read_document(path)
    if not isinstance(document, Mapping):
        raise ConvLabError("a sweep file needs the keys notebook and grid; add them")
    if isinstance(document.get("version"), int):
        require_version("sweep file", document["version"], SWEEP_VERSION)
    settings = validate(SweepFile, document, "sweep")
    for key, values in settings.grid.items():
        if not isinstance(values, list) or not values:
            raise ConvLabError(
                f"grid.{key} must be a list of values such as [1, 2], not {values!r:.60}; a fixed "
                "value goes under parameters, and a dotted key varies one key of a dict"
            )
        if key in (settings.parameters or {}):
            raise ConvLabError(f"{key} is under both parameters and grid; keep one")
    runs = prod(map(len, settings.grid.values()))
    if runs > MOST_RUNS:
        raise ConvLabError(
            f"the grid has {runs:,} points, over the limit of {MOST_RUNS:,}; split the sweep"
        )
    if settings.plot.x is not None:
        one_of("grid key for plot.x", settings.plot.x, settings.grid)
    return settings


def _read_notebook(name: str, folder: Path) -> NotebookNode:
    """A path from the sweep file's folder, or else the name of one of convlab's own reports."""
    own = {path.stem: path for path in (notebooks_folder() / "reports").glob("*.ipynb")}
    path = folder / Path(name).expanduser()
    if not path.suffix:
        path = own[one_of("report", name, own)]
    notebook = read_notebook(path, limit=256 * 2**20)  # stored pictures make a notebook large
    # An executed copy would bring the parameters and outputs of its own run along.
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in _tags(cell)]
    notebook.metadata.pop("widgets", None)
    return ClearOutputPreprocessor().preprocess(notebook, {})[0]


def _tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


def _declared(notebook: NotebookNode) -> tuple[dict[str, str | None], dict[str, Any]]:
    """The type of each parameter that it takes, and the default, if that is in plain values."""
    sources = [cell.source for cell in notebook.cells if "parameters" in _tags(cell)]
    if not sources:
        raise ConvLabError("the notebook has no cell tagged 'parameters'; tag one")
    source = ipython2python(sources[0])  # %magics become Python
    if not (types := assignments(source)):
        raise ConvLabError("the cell tagged 'parameters' sets none, or is not Python; fix it")
    defaults = dict.fromkeys(types)
    for statement in ast.parse(source).body:
        for name in assignments(ast.unparse(statement)):
            with suppress(ValueError, TypeError):
                defaults[name] = _plain(ast.literal_eval(getattr(statement, "value", "")))
    return types, defaults


def _check_values(points: list[GridPoint], types: Mapping[str, str | None], code: str) -> None:
    """Reject now what a notebook with this `code`, which uses `Report`, would reject as it runs."""
    distinct = {repr(pair): pair for point in points for pair in point.parameters.items()}
    for name, given in distinct.values():
        if kind := types[name]:
            with suppress(NameError):  # a type that only the running notebook knows
                _check_keys(name, typed(name, given, kind, dict(vars(typing))), code)


def _check_keys(name: str, value: Any, code: str) -> None:
    """A misspelt key spoils the sweep. A bad value may be one point's own, for it to report."""
    for call, (parameter, read) in READERS.items():
        if parameter == name and f"{call}(" in code and isinstance(value, dict):
            try:
                read(value)
            except ConvLabError as error:
                if isinstance(error, UnknownKey):
                    raise


def _points(settings: SweepFile, defaults: Mapping[str, Any]) -> Iterator[GridPoint]:
    fixed, grid = _plain(settings.parameters or {}), _plain(settings.grid)
    names = sorted({one_of("parameter", key.split(".")[0], defaults) for key in (*fixed, *grid)})
    if "result_path" in names:
        raise ConvLabError("the sweep sets result_path itself; leave it out")
    for values in product(*grid.values()):
        varied = dict(zip(grid, values))
        parameters = {name: deepcopy(defaults[name]) for name in names}
        # Whole values go in before the dotted keys that change parts of them.
        for key, value in sorted((fixed | varied).items(), key=lambda pair: pair[0].count(".")):
            _assign(parameters, key, deepcopy(value))
        yield GridPoint(varied, parameters)


def _assign(parameters: dict[str, Any], key: str, value: Any) -> None:
    """Set "options.partialsType", say, inside the dict `options`."""
    *outer, last = key.split(".")
    for part in outer:
        if parameters.get(part) is None:
            parameters[part] = {}
        if part == "target" and isinstance(parameters[part], str):
            parameters[part] = {"name": parameters[part]}
        if not isinstance(parameters[part], dict):
            raise ConvLabError(
                f"{key} changes a key of {part}, but {part} is {parameters[part]!r:.60}; "
                "write its keys and values out under parameters"
            )
        parameters = parameters[part]
    parameters[last] = value


def _plain(value: Any) -> Any:
    """As papermill will pass it: keys and dates become text."""
    return json.loads(json.dumps(value, default=str))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
