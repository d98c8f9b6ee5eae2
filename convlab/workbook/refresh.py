"""Rerun chapters and store their outputs:  python -m convlab.workbook.refresh [01 02 ...]"""

from pathlib import Path
from typing import Annotated

import nbformat
import typer

from convlab._support import ConvLabError
from convlab._support.files import replace_file
from convlab.workbook.chapter_files import execute, find_chapters, read_notebook, strip_widgets
from convlab.workbook.cli import Command
from convlab.workbook.publishing.chapter import add_slide_breaks

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
app = typer.Typer(add_completion=False)


@app.command(cls=Command)
def refresh(
    chapters: Annotated[
        list[str] | None, typer.Argument(help="Numbers, names or paths; all chapters if none.")
    ] = None,
    folder: Annotated[Path, typer.Option(help="Where the chapters are.")] = Path("notebooks"),
) -> None:
    """Rerun chapters and store their outputs, with slide breaks and without widget state."""
    for path in find_chapters(chapters or [], folder):
        notebook, before = read_notebook(path), path.read_bytes()
        execute(notebook, path, {})
        add_slide_breaks(notebook)
        strip_widgets(notebook)
        notebook.metadata = nbformat.from_dict(METADATA)  # nothing may depend on this computer
        if path.read_bytes() != before:
            raise ConvLabError(f"{path} was saved while it ran, and is unchanged; refresh it again")
        replace_file(path, f"{nbformat.writes(notebook)}\n".encode())
        typer.echo(f"{path}: {path.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    app()
