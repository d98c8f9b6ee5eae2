"""Start a chapter: a notebook, its checks, its solutions and its wrong answers."""

import os
import re
from itertools import count
from pathlib import Path

import nbformat

from convlab._support.errors import ConvLabError
from convlab._support.files import write_file
from convlab.workbook.exercises import CHECKS, SOLUTIONS, WRONG_ANSWERS, numbered

TEMPLATE = Path(__file__).with_name("template")
NUMBER, TITLE = 41, "Your title"  # as they stand in the template
LONGEST_NAME = 60


def start_chapter(words: str, folder: Path) -> list[Path]:
    """`words` is a number and a title, or either: "41 Pooling", "41-pooling" or "Pooling"."""
    taken = numbered(folder / CHECKS)
    match = re.fullmatch(r"(?:(\d{1,4})(?:[-_ .·]+|$))?(.*?)(\.ipynb)?", " ".join(words.split()))
    assert match  # every part is optional
    number = int(match[1] or next(free for free in count(NUMBER) if free not in taken))
    title = match[2] or "My chapter"
    if title.islower() and " " not in title:  # a file's name, such as max-pooling
        title = re.sub("[-_]", " ", title).capitalize()
    stem = "-".join([f"{number:02}", *re.findall(r"[^\W_]+", title.lower()[:LONGEST_NAME])])

    files = {folder / f"{stem}.ipynb": _notebook(number, title)}
    for kind in (CHECKS, SOLUTIONS, WRONG_ANSWERS):
        source = (TEMPLATE / f"{kind.replace('-', '_')}.py").read_text("utf-8")
        files[folder / kind / f"{stem}.py"] = _renumbered(source, number)
    for path in (*taken.get(number, []), *files):
        if os.path.lexists(path):
            raise ConvLabError(f"{path} is there already; choose another number, or move it")
    for path, text in files.items():
        write_file(path, text.encode())
    return list(files)


def _notebook(number: int, title: str) -> str:
    notebook = nbformat.read(TEMPLATE / "chapter.ipynb", as_version=4)
    for cell in notebook.cells:
        source = _renumbered(cell.source, number)
        cell.source = source.replace(f"# {number} · {TITLE}", f"# {number:02} · {title}")
    return f"{nbformat.writes(notebook)}\n"


def _renumbered(text: str, number: int) -> str:
    return re.sub(rf"\b{NUMBER}\b", str(number), text)
