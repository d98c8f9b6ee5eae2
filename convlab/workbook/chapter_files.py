"""Find chapters, read them and run them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbconvert.filters import strip_ansi
from nbformat import NotebookNode

from convlab._support.errors import ConvLabError, refusals_at
from convlab._support.files import read_text
from convlab.workbook.checking import RESULTS_VARIABLE, SEED_VARIABLE

CHAPTERS = "[0-9]*.ipynb"
LARGEST_NOTEBOOK = 64 * 2**20
SECONDS_FOR_A_CELL = 600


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


def read_notebook(path: Path) -> NotebookNode:
    with refusals_at(path):
        text = read_text(path, LARGEST_NOTEBOOK)
        try:
            return nbformat.reads(text, as_version=4)
        except (ValueError, AttributeError, nbformat.ValidationError):
            raise ConvLabError("this is not a notebook; give a file that Jupyter saved") from None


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
    marking = (SEED_VARIABLE, RESULTS_VARIABLE)
    environment = {name: value for name, value in os.environ.items() if name not in marking}
    try:
        client.execute(cwd=path.parent, env=environment | dict(settings))
    except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
        raise ConvLabError(f"{path} failed, and is unchanged.\n{strip_ansi(str(error))}") from None
