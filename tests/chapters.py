"""Where the chapters are, for the tests that read or run them."""

import ast
from pathlib import Path

import nbformat

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"
CHAPTERS = sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))


def chapter_path(number):
    (path,) = NOTEBOOKS.glob(f"{number:02}-*.ipynb")
    return path


def cells_of(path, kind):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == kind]


def is_parameters(cell):
    return "parameters" in cell.metadata.get("tags", [])


def parameters_of(path):
    """The shipped values. This fails unless there is one such cell, with a literal on each line."""
    (cell,) = filter(is_parameters, cells_of(path, "code"))
    return {
        (line.target if isinstance(line, ast.AnnAssign) else line.targets[0]).id: ast.literal_eval(
            line.value
        )
        for line in ast.parse(cell.source).body
    }
