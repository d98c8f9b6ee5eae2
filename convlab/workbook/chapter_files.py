"""Find chapters and their data, read them and run them."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from glob import glob
from pathlib import Path
from urllib.parse import unquote

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbconvert.filters import strip_ansi
from nbformat import NotebookNode

from convlab._support import ConvLabError, read_text, refusals_at
from convlab.saving import WIDGET_VIEW
from convlab.workbook.checking import CHECKS, SEED_VARIABLE, SOLUTIONS, WRONG_ANSWERS

CHAPTERS = "[0-9]*.ipynb"
LARGEST_NOTEBOOK = 64 * 2**20
SECONDS_FOR_A_CELL = 600
QUOTED = re.compile(r"""(?=(?:(["'`])|\()(.{1,200}?)(?(1)\1|\)))""")  # or in a link's brackets
IMPORTED = re.compile(r"^\s*(?:from +(\w+)|import +([\w., ]+))", re.MULTILINE)
MAGIC = re.compile(r"^\s*[%!]\w+ (.+)", re.MULTILINE)
WITHHELD = re.compile(rf"(?i)\..*|.*\.ipynb|({CHECKS}|{SOLUTIONS}|{WRONG_ANSWERS})(\.py)?")
MARKS_HEADER = re.compile(rb'(\xef\xbb\xbf)?"?student\W.*\Wtotal\W+seed\W+files\W+notes\b')


def find_chapters(names: Sequence[str], *folders: Path) -> list[Path]:
    """By path, number or the start of a name, in the first folder that has one. None means all."""

    def matching(name: str) -> list[Path]:
        if Path(name).is_file():
            return [Path(name)]
        start = name.zfill(2) if name.isdecimal() else name
        for folder in folders:
            if paths := [path for path in folder.glob(CHAPTERS) if path.name.startswith(start)]:
                return sorted(paths)
        raise ConvLabError(
            f"no chapter {start or 'NN-'}*.ipynb in {folders[0]}; give its number or its path"
        )

    return list(dict.fromkeys(path for name in names or [""] for path in matching(name)))


def read_notebook(path: Path, limit: int = LARGEST_NOTEBOOK) -> NotebookNode:
    with refusals_at(path):
        text = read_text(path, limit)
        try:
            return nbformat.reads(text, as_version=4)
        except (ValueError, AttributeError, nbformat.ValidationError):
            raise ConvLabError("this is not a notebook; give a file that Jupyter saved") from None


def source_of(notebook: NotebookNode, kind: str | None = None) -> str:
    """The text of its cells: all of them, or only "code" or "markdown"."""
    return "\n".join(cell.source for cell in notebook.cells if kind in (None, cell.cell_type))


def title_of(notebook: NotebookNode) -> str:
    """Its first heading, if it has one."""
    heading = re.search(r"^# +(.+)", source_of(notebook, "markdown"), re.MULTILINE)
    return heading[1].strip() if heading else ""


def without_notes(notebook: NotebookNode) -> NotebookNode:
    strip_widgets(notebook)  # their saved state holds the outputs of notes, and of deleted cells
    kinds = (cell.metadata.get("slideshow", {}).get("slide_type") for cell in notebook.cells)
    notebook.cells = [cell for cell, kind in zip(notebook.cells, kinds) if kind != "notes"]
    return notebook


def strip_widgets(notebook: NotebookNode) -> None:
    """Drop what only a running kernel can show, so that each picture's PNG shows instead."""
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(WIDGET_VIEW, None)


def chapter_data(path: Path) -> dict[str, Path]:
    """The files beside or below a notebook or module that it names, and those that they name.

    A lecturer's folder also holds answers and marks, so nothing goes along for just being there.
    """
    folder, found, unread = path.parent, {}, [path]
    while unread:
        for pattern in _patterns(unread.pop(), folder):
            for name in map(Path, glob(pattern, root_dir=folder, recursive=True)):
                is_withheld = any(map(WITHHELD.fullmatch, name.parts))
                if not is_withheld and name.as_posix() not in found and (folder / name).is_file():
                    found[name.as_posix()] = folder / name
                    unread += [folder / name] * (name.suffix == ".py")
    return {name: file for name, file in found.items() if not holds_marks(file)}


def holds_marks(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:  # whoever needs the file reports that
        return bool(MARKS_HEADER.match(file.readline(2**16)))
    return False


def _patterns(path: Path, folder: Path) -> set[str]:
    """The names that a module or notebook quotes, imports or gives to a magic, for `glob`."""
    is_module = path.suffix == ".py"
    text = read_text(path) if is_module else source_of(without_notes(read_notebook(path)))
    words = re.findall(r"[\w./-]+", " ".join(MAGIC.findall(text)))
    quoted = {*map(_as_pattern, [*words, *(name for _, name in QUOTED.findall(unquote(text)))])}
    quoted = {name for name in quoted if name and not Path(name).anchor and name[0] != "."}
    places = names = {name for name in quoted if re.fullmatch(r"[^*?]+|[^*?].*\.\w+", name)}
    inner = quoted | ({"*"} if re.search(r"\b(iterdir|listdir)\(", text) else set())
    while places := {each for each in places if ".." not in each and os.path.isdir(folder / each)}:
        names = names | (places := {f"{place}/{name}" for place in places for name in inner})
    modules = re.findall(r"(?:^|,) *(\w+)", ",".join(map("".join, IMPORTED.findall(text))))
    return names | {name + end for name in modules for end in (".py", "/**/*.py")}


def _as_pattern(name: str) -> str:
    """A field of an f-string is a wildcard, but f"s{n}.csv" must not take along scores.csv."""
    name = re.sub(r"^(\{.*?\}|\.)?/+", "", name).replace("[", "[[]")  # a folder is named apart
    return re.sub(r"\{.*?\}", "*", re.sub(r"(?<=[A-Za-z])\{.*?\}", "[0-9]*", name))


def execute(notebook: NotebookNode, path: Path, settings: Mapping[str, str]) -> None:
    """Run `notebook` in place, beside `path`, with `settings` added to its kernel's environment."""
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        timeout=SECONDS_FOR_A_CELL,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        extra_arguments=["--log-level=ERROR"],
    )
    environment = {name: value for name, value in os.environ.items() if name != SEED_VARIABLE}
    try:
        client.execute(cwd=path.parent, env=environment | dict(settings))
    except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
        raise ConvLabError(f"{path} failed, and is unchanged.\n{strip_ansi(str(error))}") from None
