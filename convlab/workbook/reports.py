"""Check a report notebook's parameters, and write its result as JSON.

papermill only warns about a misspelt parameter, and passes `-p check false` as the true string
"false". So a report gives every parameter a type in its cell tagged `parameters`:

    tiles: Optional[int] = None
    result_path: Optional[str] = None

Its next cell is `report = Report("layer", globals())`, and its last `report.finish(cycles=...)`.
`int | None` works too, but papermill cannot read it, and wrongly warns of an unknown parameter.
"""

import ast
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from inspect import formatannotation
from pathlib import Path
from tempfile import TemporaryDirectory
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import to_json

from convlab._support import ConvLabError, one_of, write_output
from convlab._support.documents import read_yaml
from convlab._support.files import is_replaceable, require_replaceable, spare_for

__all__ = ["Report"]

FORMAT, RESULT_VERSION = "convlab-report", 1
ENVELOPE = ("format", "version", "report", "ok", "failures", "parameters")  # in every result
INJECTED = "# Parameters\n"  # how papermill starts the cell that it adds


class Report:
    """One run of a report notebook. `variables` is the notebook's `globals()`.

    Making it rejects unknown parameters and wrong types, and turns text such as "false" or
    "[1, 2]" into the declared type, in place.
    """

    def __init__(self, name: str, variables: dict[str, Any]) -> None:
        cells = variables.get("In", [])  # IPython keeps the source of every cell that has run
        types = {key: kind for cell in cells for key, kind in assignments(cell).items() if kind}
        self.name = name
        self.parameters = {key: variables[key] for key in types if key in variables}
        self._keeps_earlier = False
        if isinstance(path := self.parameters.get("result_path"), str) and path:
            self._start_result(Path(path).expanduser())
        for cell in cells:
            for key in assignments(cell) if cell.startswith(INJECTED) else ():
                one_of("parameter", key, types)
        for key, value in self.parameters.items():
            variables[key] = self.parameters[key] = typed(key, value, types[key], variables)

    def _start_result(self, path: Path) -> None:
        if path.is_file() and not is_replaceable(path):
            # An earlier release, which kept no ledger, may have written this and what goes with it.
            self._keeps_earlier = f'"format": "{FORMAT}"'.encode() in path.read_bytes()
        self.claim(path)
        if path.is_file():  # if this run fails, an earlier result must not pass for its own
            path.replace(spare_for(path))

    def claim(self, path: str | Path | None) -> None:
        """Before any work, stop if writing to `path` would lose a file."""
        if not path:
            return
        texts = {key: value for key, value in self.parameters.items() if isinstance(value, str)}
        same = [key for key in texts if os.path.realpath(texts[key]) == os.path.realpath(path)]
        if len(same) > 1:
            raise ConvLabError(f"{same[1]} is the same file as {same[0]}; choose another path")
        if not self._keeps_earlier:
            require_replaceable(Path(path).expanduser())

    def save(self, path: str | Path | None, write: Callable[[Path], object]) -> None:
        """If there is a `path`, put there what a function such as `plan.save` writes."""
        if path:
            with TemporaryDirectory() as folder:
                write(draft := Path(folder, Path(path).name))
                write_output(Path(path).expanduser(), draft.read_bytes())

    def finish(self, *, failures: Iterable[str] | None = None, **results: Any) -> None:
        """Write `results` to `result_path`, if there is one. Any `failures` then fail the run."""
        # An empty list of failures is a verdict in itself, unless the results with it are empty.
        is_hollow = is_empty(results) and (bool(results) or failures is None)
        failures = [failures] if isinstance(failures, str) else list(failures or ())
        if is_hollow and not failures:
            failures = ["nothing was checked, since the report has no result"]
        values = (FORMAT, RESULT_VERSION, self.name, not failures, failures, self.parameters)
        document = dict(zip(ENVELOPE, values))
        if taken := sorted(document.keys() & results.keys()):
            raise ConvLabError(f"every result already has the key {taken[0]!r}; use another name")
        if self.parameters.get("result_path"):
            path = Path(self.parameters["result_path"]).expanduser()
            # Back in its place, it is replaced in one step or, if the disk is full, left whole.
            if (earlier := spare_for(path)).is_file() and not path.exists():
                earlier.replace(path)
            write_output(path, as_json(document | results))
        if failures:
            raise ConvLabError(f"the {self.name} report failed: " + "; ".join(failures))


def is_empty(value: Any) -> bool:
    """Is there no single value in it, however deep one looks?"""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple | set):
        return all(map(is_empty, value))
    return value is None or getattr(value, "size", 1) == 0


def assignments(source: str) -> dict[str, str | None]:
    """The names that a cell assigns, each with the text of its type if it has one."""
    found: dict[str, str | None] = {}
    with suppress(SyntaxError):  # a cell that could not run assigned nothing
        for statement in ast.parse(source).body:
            match statement:
                case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation):
                    found[name] = ast.unparse(annotation)
                case ast.Assign(targets=targets):
                    for node in (node for target in targets for node in ast.walk(target)):
                        if isinstance(node, ast.Name):
                            found.setdefault(node.id, None)
    return found


def typed(name: str, value: Any, kind: str, names: dict[str, Any]) -> Any:
    """`value` as the type that the text `kind` spells, given the notebook's `names`."""
    # Inside a tuple, any class will do as a type: pydantic rejects a config for a bare dataclass.
    wrapped = eval(f"tuple[{kind}]", names)
    adapter = TypeAdapter(wrapped, config=ConfigDict(arbitrary_types_allowed=True))
    # Where either text or a dict will do, text in braces is a dict.
    is_dict = isinstance(value, str) and value.startswith("{") and "dict" in kind
    for reading in (_unquoted(value), value) if is_dict else (value, _unquoted(value)):
        with suppress(ValidationError):
            return adapter.validate_python((reading,), strict=True)[0]
    [wanted] = get_args(wrapped)
    choices = get_args(wanted) if get_origin(wanted) in (Union, UnionType) else [wanted]
    words = " or ".join(formatannotation(choice) for choice in choices).replace("NoneType", "None")
    raise ConvLabError(
        f"parameter {name} must be {words}, not the {type(value).__name__} {value!r:.60}"
    )


def _unquoted(value: Any) -> Any:
    """What `value` would be if papermill had not passed it, or its entries, as text."""
    if isinstance(value, str):
        with suppress(ConvLabError):
            value = read_yaml(re.sub(r"^\((.*)\)$", r"[\1]", value))  # a tuple is a list
    return [_unquoted(entry) for entry in value] if isinstance(value, list | tuple) else value


def as_json(document: Mapping[str, Any]) -> bytes:
    """Strict JSON: NumPy values become plain ones, and NaN and infinity become null."""
    return to_json(document, indent=2, inf_nan_mode="null", fallback=_plain) + b"\n"


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
