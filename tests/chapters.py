"""Where the chapters are, for the tests that read or run them."""

from pathlib import Path

import nbformat

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"
CHAPTERS = sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))


def chapter_path(number):
    (path,) = NOTEBOOKS.glob(f"{number:02}-*.ipynb")
    return path


def cells_of(path, kind):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == kind]
