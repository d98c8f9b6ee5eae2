"""Rerun chapters and store their outputs:  python -m convlab.workbook.refresh [01 02 ...]"""

import os
from pathlib import Path
from typing import Annotated

import nbformat
import typer
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode

from convlab._support.files import replace_file
from convlab.views.showing import WIDGET_VIEW
from convlab.workbook.checking import RESULTS_VARIABLE, SEED_VARIABLE

CHAPTERS = "[0-9]*.ipynb"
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
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        timeout=600,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
    )
    marking = (SEED_VARIABLE, RESULTS_VARIABLE)
    environment = {name: value for name, value in os.environ.items() if name not in marking}
    client.execute(cwd=path.parent, env=environment)
    strip_widgets(notebook)
    notebook.metadata = nbformat.from_dict(METADATA)
    replace_file(path, f"{nbformat.writes(notebook)}\n".encode())


def main(
    chapters: Annotated[
        list[str] | None, typer.Argument(help="Numbers, names or paths; all chapters if none.")
    ] = None,
    folder: Annotated[Path, typer.Option(help="Where the chapters are.")] = Path("notebooks"),
) -> None:
    """Rerun chapters and store their outputs, without widget state."""
    for path in [path for name in chapters or [""] for path in _matching(name, folder)]:
        try:
            refresh(path)
        except CellExecutionError as error:
            typer.echo(f"{path} failed, and is unchanged.\n{error}", err=True)
            raise typer.Exit(1) from None
        typer.echo(f"{path}: {path.stat().st_size / 1000:.0f} kB")


def _matching(name: str, folder: Path) -> list[Path]:
    if Path(name).is_file():
        return [Path(name)]
    start = name.zfill(2) if name.isdecimal() else name
    paths = [path for path in sorted(folder.glob(CHAPTERS)) if path.name.startswith(start)]
    if not paths:
        raise typer.BadParameter(f"no chapter {start}*.ipynb in {folder}; check --folder")
    return paths


if __name__ == "__main__":
    typer.run(main)
