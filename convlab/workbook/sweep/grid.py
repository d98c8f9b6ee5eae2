"""Read a sweep file, and check every point of its grid before anything runs."""

import ast
import json
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from nbconvert.filters import ipython2python
from nbformat import NotebookNode
from pydantic import Field

from convlab._support.documents import read_document
from convlab._support.errors import ConvLabError, UnknownKey, one_of, refusals_at
from convlab._support.files import notebooks_folder, require_version
from convlab._support.validation import Count, Schema, validate
from convlab.planner import read_options
from convlab.workbook.chapter_files import read_notebook, title_of
from convlab.workbook.report_inputs import options_by_operation, read_layer, read_target
from convlab.workbook.reports import assignments, typed
from convlab.workbook.sweep.pages import as_text

SWEEP_VERSION = 1
MOST_RUNS = 10_000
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


@dataclass(frozen=True)
class GridPoint:
    varied: dict[str, Any]  # the grid's values here, under the grid's own keys
    parameters: dict[str, Any]  # everything that the notebook is given

    @property
    def label(self) -> str:
        return ", ".join(f"{key} = {as_text(value)}" for key, value in self.varied.items())


@dataclass(frozen=True)
class Sweep:
    path: Path
    settings: SweepFile
    notebook: NotebookNode
    title: str
    defaults: dict[str, Any]  # of every parameter that the notebook takes
    points: list[GridPoint]


def read_sweep(path: Path) -> Sweep:
    with refusals_at(path):
        document = read_document(path)
        if not isinstance(document, Mapping):
            raise ConvLabError("a sweep file needs the keys notebook and grid; add them")
        if isinstance(document.get("version"), int):
            require_version("sweep file", document["version"], SWEEP_VERSION)
        settings = validate(SweepFile, document, "sweep")
        _check_grid(settings)
        notebook = _read_notebook(settings.notebook, path.parent)
        declared = Declared(notebook)
        points = list(_points(settings, declared))
    title = title_of(notebook) or Path(settings.notebook).stem
    return Sweep(path, settings, notebook, title, declared.defaults, points)


def _check_grid(settings: SweepFile) -> None:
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


def _read_notebook(name: str, folder: Path) -> NotebookNode:
    """A path from the sweep file's folder, or else the name of one of convlab's own reports."""
    own = {path.stem: path for path in (notebooks_folder() / "reports").glob("*.ipynb")}
    path = folder / Path(name).expanduser()
    if not path.suffix:
        path = own[one_of("report", name, own)]
    notebook = read_notebook(path, limit=256 * 2**20)  # stored pictures make a notebook large
    # An executed copy would bring the parameters and outputs of its own run along.
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in _tags(cell)]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
    notebook.metadata.pop("widgets", None)
    return notebook


def _tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


class Declared:
    """The parameters that a notebook takes."""

    def __init__(self, notebook: NotebookNode) -> None:
        sources = [cell.source for cell in notebook.cells if "parameters" in _tags(cell)]
        if not sources:
            raise ConvLabError("the notebook has no cell tagged 'parameters'; tag one")
        self.source = ipython2python(sources[0])  # %magics become Python
        self.types = assignments(self.source)
        if not self.types:
            raise ConvLabError("the cell tagged 'parameters' sets none, or is not Python; fix it")
        self.defaults = {name: self._default(name) for name in self.types}
        code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
        self.is_report = "Report(" in code
        self.readers = [reader for call, reader in READERS.items() if f"{call}(" in code]
        self._checked: set[str] = set()

    def _default(self, name: str) -> Any:
        """The parameter's default, if it is written out in plain values."""
        for statement in ast.parse(self.source).body:
            if name in assignments(ast.unparse(statement)):
                with suppress(ValueError, TypeError):
                    return _plain(ast.literal_eval(getattr(statement, "value", "")))
        return None

    def check(self, name: str, value: Any) -> None:
        """Reject now what `Report` would reject in every run."""
        kind, case = self.types[name], f"{name}={value!r}"
        if self.is_report and kind and case not in self._checked:
            self._checked.add(case)
            with suppress(NameError):  # a type that only the running notebook knows
                self._check_keys(name, typed(name, value, kind, dict(vars(typing))))

    def _check_keys(self, name: str, value: Any) -> None:
        """A misspelt key spoils the sweep. A bad value may be one point's own, for it to report."""
        for parameter, read in self.readers:
            if parameter == name and isinstance(value, dict):
                try:
                    read(value)
                except ConvLabError as error:
                    if isinstance(error, UnknownKey):
                        raise


def _points(settings: SweepFile, declared: Declared) -> Iterator[GridPoint]:
    fixed, grid = _plain(settings.parameters or {}), _plain(settings.grid)
    names = {key.split(".")[0] for key in (*fixed, *grid)}
    for name in sorted(names):
        one_of("parameter", name, declared.types)
    if "result_path" in names:
        raise ConvLabError("the sweep sets result_path itself; leave it out")
    defaults = {name: declared.defaults[name] for name in names}
    for values in product(*grid.values()):
        varied = dict(zip(grid, values))
        parameters = deepcopy(defaults)
        # Whole values go in before the dotted keys that change parts of them.
        for key, value in sorted((fixed | varied).items(), key=lambda pair: pair[0].count(".")):
            _assign(parameters, key, deepcopy(value))
        for name, value in parameters.items():
            declared.check(name, value)
        yield GridPoint(varied, dict(sorted(parameters.items())))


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
