"""The chapters in JupyterLite, where Python runs in the reader's browser."""

import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import distribution, version
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import nbformat

from convlab._support.errors import ConvLabError
from convlab._support.files import write_file
from convlab._support.shipped import PACKAGE, notebooks_folder
from convlab.workbook.chapter_files import read_notebook
from convlab.workbook.publishing.book import copy_site

# Pyodide has these itself.
FROM_PYODIDE = ["numpy", "pydantic", "pyyaml", "tqdm"]
# These go into the site as they are installed here, since widgets must match their JavaScript.
FROM_HERE = ["anywidget", "comm", "ipywidgets", "psygnal"]
# Large, so only a chapter that has one of these words asks for the library.
ON_DEMAND = {"onnx": ["digits(", "run_network("], "pandas": ["to_frame("]}
KERNEL = {"name": "python", "display_name": "Python (Pyodide)", "language": "python"}


def require_lite(pyodide: Path | None) -> None:
    if pyodide and not (pyodide / "pyodide-lock.json").is_file():
        raise ConvLabError(f"{pyodide} has no pyodide-lock.json; give the unpacked distribution")
    if not find_spec("jupyterlite_pyodide_kernel"):
        raise ConvLabError('JupyterLite needs the lite extra; run `pip install ".[lite]"`')


def write_lite(folder: Path, paths: Sequence[Path], pyodide: Path | None) -> None:
    """Without a `pyodide` of your own, readers' browsers fetch it from its public network."""
    with TemporaryDirectory() as temporary:
        work = Path(temporary)
        for name, content in lite_sources(paths):
            write_file(work / name, content)
        if pyodide:
            copy_site(pyodide, work / "static" / "pyodide")
        command = [sys.executable, "-m", "jupyterlite_core", "build", "--no-sourcemaps"]
        command += ["--apps", "lab", "--output-dir", "site"]
        done = subprocess.run(
            command, cwd=work, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        if done.returncode:
            raise ConvLabError(f"JupyterLite could not build the site:\n{done.stdout[-2000:]}")
        copy_site(work / "site", folder)


def lite_sources(paths: Sequence[Path]) -> Iterator[tuple[str, bytes]]:
    """JupyterLite offers what is in `files` to the reader, and what is in `pypi` to `%pip`."""
    for path in paths:
        yield f"files/{path.name}", _with_install(path)
    for folder in {path.parent.resolve() for path in paths} - {notebooks_folder()}:
        yield from _tree(folder / "checks", "files/checks").items()  # a lecturer's own
    ours = _tree(PACKAGE, "convlab")
    ours = {name: content for name, content in ours.items() if not name.startswith("convlab/docs")}
    for part in ("checks", "digits"):
        ours |= _tree(notebooks_folder() / part, f"convlab/notebooks/{part}")
    yield _wheel("convlab", ours, [*FROM_PYODIDE, *FROM_HERE])
    for name in FROM_HERE:
        yield _wheel(name, _installed(name), [])


def _with_install(path: Path) -> bytes:
    notebook = read_notebook(path)
    code = "".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    wanted = [name for name, words in ON_DEMAND.items() if any(map(code.__contains__, words))]
    install = " ".join([f"%pip install -q convlab=={version('convlab')}", *wanted])
    notebook.cells.insert(1, nbformat.v4.new_code_cell(install, id="install"))
    notebook.metadata["kernelspec"] = KERNEL
    return nbformat.writes(notebook).encode()


def _tree(folder: Path, name: str) -> dict[str, bytes]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        f"{name}/{path.as_posix()}": (folder / path).read_bytes()
        for path in paths
        if path.suffix != ".pyc" and path.parts[0] != "notebooks"
    }


def _installed(name: str) -> dict[str, bytes]:
    """A library's own files and its licence, without what was compiled for this computer."""
    return {
        file.as_posix(): file.read_binary()
        for file in distribution(name).files or []
        if (file.parts[0] == name or "LICENSE" in file.name)
        and file.parts[0] != ".."
        and file.suffix not in (".pyc", ".so", ".pyd")
    }


def _wheel(name: str, files: Mapping[str, bytes], needs: Sequence[str]) -> tuple[str, bytes]:
    stem = f"{name}-{version(name)}"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version(name)}"]
    about = {
        "METADATA": [*metadata, *(f"Requires-Dist: {need}" for need in needs)],
        "WHEEL": ["Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any"],
        "RECORD": [f"{path},," for path in files],
    }
    with ZipFile(packed := BytesIO(), "w", ZIP_DEFLATED) as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)
        for path, lines in about.items():
            wheel.writestr(f"{stem}.dist-info/{path}", "\n".join(lines) + "\n")
    return f"pypi/{stem}-py3-none-any.whl", packed.getvalue()
