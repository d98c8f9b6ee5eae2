"""Pack each point of a sweep with all that it depends on, and name it by a hash of that.

A run sees only what its job holds. So a job can go to a computer that has none of our files, and
a stored result is good for exactly as long as its job's hash stays the same.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any

import nbformat

import convlab
from convlab._support import ConvLabError, read_bytes, readable_bytes, refusals_at, write_output
from convlab._support.files import EARLIER, LEDGER, is_replaceable, require_version, spare_for
from convlab.workbook.reports import as_json
from convlab.workbook.sweep.grid import OUTPUTS, RESULT, Sweep

LARGEST_INPUTS = 4 * 2**30
RUN_VERSION = 1
RECORD = "convlab-run.json"

Record = dict[str, Any]


@dataclass(frozen=True)
class Job:
    key: str
    notebook: str
    parameters: dict[str, Any]
    inputs: dict[str, str]  # the digest of each file, by its path in the run's folder
    timeout: float
    code: str  # the digest of convlab itself
    title: str = ""


@dataclass
class Outcome:
    status: str  # "ok", "failed" or "timeout"
    error: str = ""
    seconds: float = 0
    result: dict[str, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)  # all that the run wrote, by path


def digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]


@cache
def code_digest() -> str:
    """A version number would miss the edits of someone who works on convlab itself."""
    package = Path(convlab.__file__).parent
    paths = (path.relative_to(package) for path in package.rglob("*.py"))
    names = sorted(path.as_posix() for path in paths if path.parts[0] != "notebooks")
    return digest("".join((package / name).read_text("utf-8") for name in names).encode())


class Packer:
    """Makes jobs. It reads each input file once, into `contents`, by its digest."""

    def __init__(self, sweep: Sweep, output: Path) -> None:
        self.sweep = sweep
        # These change from one run of the command to the next, so they must stay out of the hash.
        self.own = {sweep.path.resolve(), *(output.resolve() / name for name in ("runs", *OUTPUTS))}
        self.folder = sweep.path.parent
        self.contents: dict[str, bytes] = {}
        self._digest, self._external_weights = cache(self._read), cache(_external_weights)

    def jobs(self) -> list[Job]:
        notebook = nbformat.writes(self.sweep.notebook)
        cells = digest(json.dumps([cell.source for cell in self.sweep.notebook.cells]).encode())
        shared = dict(pair for name in self.sweep.settings.files for pair in self._all(name))
        jobs, timeout, defaults = [], self.sweep.settings.timeout, self.sweep.defaults
        default_files = {name: value for name, value in defaults.items() if self._names_file(value)}
        default_files.pop("result_path", None)
        for point in self.sweep.points:
            inputs = dict(shared)
            parameters = self._with_files(default_files | point.parameters, inputs)
            if "result_path" in defaults:
                parameters["result_path"] = RESULT
            everything = json.dumps([code_digest(), cells, parameters, sorted(inputs.items())])
            key = digest(everything.encode())
            title = ": ".join(filter(None, (self.sweep.title, point.label)))
            jobs.append(Job(key, notebook, parameters, inputs, timeout, code_digest(), title))
        return jobs

    def _all(self, name: str) -> Iterator[tuple[str, str]]:
        """A file, or every file of a folder, that the sweep lists under `files`."""
        path = self.folder / os.path.expanduser(name)
        place = PurePosixPath(name if _is_below(name) else path.resolve().name)
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            is_own = file != path and self.own & {file.resolve(), *file.resolve().parents}
            is_litter = {"__pycache__", LEDGER} & {*file.parts} or EARLIER.search(file.name)
            if not (is_own or is_litter or file.is_dir()):
                yield str(place / file.relative_to(path).as_posix()), self._digest(file)

    def _names_file(self, value: Any) -> bool:
        return isinstance(value, str) and os.path.isfile(self.folder / os.path.expanduser(value))

    def _with_files(self, value: Any, inputs: dict[str, str]) -> Any:
        """Any text that names a file makes it an input. Returns `value` as the run sees it."""
        if isinstance(value, dict):
            return {key: self._with_files(entry, inputs) for key, entry in value.items()}
        if isinstance(value, list):
            return [self._with_files(entry, inputs) for entry in value]
        if not self._names_file(value):
            return value
        path = self.folder / os.path.expanduser(value)
        if not _is_below(value):
            value = f"inputs/{digest(value.encode())}/{path.name}"
        for name in (path.name, *self._external_weights(path)):
            inputs[(Path(value).parent / name).as_posix()] = self._digest(path.parent / name)
        return value

    def _read(self, path: Path) -> str:
        held = sum(map(len, self.contents.values()))
        with refusals_at(path):
            if path.is_file() and held + path.stat().st_size > LARGEST_INPUTS:
                raise ConvLabError(
                    f"the sweep's input files are over the limit of "
                    f"{readable_bytes(LARGEST_INPUTS)} in all; split the sweep"
                )
            content = read_bytes(path, LARGEST_INPUTS)
        self.contents[key := digest(content)] = content
        return key


def _is_below(name: str) -> bool:
    """Does this path stay inside the folder that it starts from?"""
    return not (Path(name).anchor or name.startswith("~") or ".." in Path(name).parts)


def _external_weights(path: Path) -> list[str]:
    """The files beside an ONNX model in which it keeps weights."""
    names: set[str] = set()
    if path.suffix.lower() == ".onnx":
        with suppress(Exception):  # the run itself will say what is wrong with the model
            import onnx

            tensors = onnx.load(path, load_external_data=False).graph.initializer
            entries = (entry for tensor in tensors for entry in tensor.external_data)
            names = {entry.value for entry in entries if entry.key == "location"}
    return sorted(name for name in names if _is_below(name) and (path.parent / name).is_file())


def store(output: Path, job: Job, outcome: Outcome) -> Record:
    """Keep a run in the folder named by its hash. A kill leaves that either whole or absent."""
    record = {
        "format": "convlab-run",
        "version": RUN_VERSION,
        "status": outcome.status,
        "error": outcome.error,
        "seconds": outcome.seconds,
        "parameters": job.parameters,
        "result": outcome.result,
        "files": {name: len(content) for name, content in outcome.files.items()},
    }
    folder = output / "runs" / job.key
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        for name, content in (outcome.files | {RECORD: as_json(record)}).items():
            write_output(partial / name, content, partial)
        files = (path for path in folder.rglob("*") if path.is_file() and path.name != LEDGER)
        if not all(is_replaceable(path, folder) for path in files):  # someone worked in it
            print(f"Kept the earlier {folder} as {folder.rename(spare_for(folder)).name}.")
        shutil.rmtree(folder, ignore_errors=True)  # only now, so that a full disk leaves it whole
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return record


def finished(output: Path, key: str) -> Record | None:
    """The record of a run that succeeded, if all its files are still there."""
    folder = output / "runs" / key
    try:
        record = json.loads((folder / RECORD).read_bytes())
        version = int(record["version"])
        is_whole = version > RUN_VERSION or (
            record["status"] == "ok"
            and all((folder / at).stat().st_size == size for at, size in record["files"].items())
        )
    except (OSError, ValueError, LookupError, TypeError):
        return None
    with refusals_at(folder):
        require_version("run", version, RUN_VERSION)
    return record if is_whole else None
