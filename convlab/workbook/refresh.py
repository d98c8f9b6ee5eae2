"""Rerun chapters and store their outputs:  python -m convlab.workbook.refresh [01 02 ...]"""

from pathlib import Path
from typing import Annotated

import nbformat
import typer
from nbformat import NotebookNode

from convlab._support.errors import ConvLabError
from convlab._support.files import replace_file
from convlab.views.showing import WIDGET_VIEW
from convlab.workbook.chapter_files import execute, find_chapters, read_notebook
from convlab.workbook.slide_breaks import add_slide_breaks

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def strip_widgets(notebook: NotebookNode) -> None:
    """Drop what only a running kernel can show, so that each picture's PNG shows instead."""
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(WIDGET_VIEW, None)


def refresh(path: Path) -> None:
    """Run one notebook in place. Nothing stored depends on the time or on this computer."""
    notebook = read_notebook(path)
    execute(notebook, path, {})
    add_slide_breaks(notebook)
    strip_widgets(notebook)
    notebook.metadata = nbformat.from_dict(METADATA)
    replace_file(path, f"{nbformat.writes(notebook)}\n".encode())


def main(
    chapters: Annotated[
        list[str] | None, typer.Argument(help="Numbers, names or paths; all chapters if none.")
    ] = None,
    folder: Annotated[Path, typer.Option(help="Where the chapters are.")] = Path("notebooks"),
) -> None:
    """Rerun chapters and store their outputs, with slide breaks and without widget state."""
    try:
        paths = find_chapters(chapters or [], folder)
    except ConvLabError as error:
        raise typer.BadParameter(str(error)) from None
    for path in paths:
        try:
            refresh(path)
        except ConvLabError as error:
            typer.echo(error, err=True)
            raise typer.Exit(1) from None
        typer.echo(f"{path}: {path.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    typer.run(main)
