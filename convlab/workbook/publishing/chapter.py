"""A chapter made ready for a page that has no kernel."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from html import escape
from pathlib import Path

from nbconvert.filters import markdown2html_mistune, strip_ansi
from nbformat import NotebookNode

from convlab.workbook.chapter_files import execute, read_notebook
from convlab.workbook.slide_breaks import add_slide_breaks

# With this in a kernel's environment, a picture is data that the page draws and lights by itself.
AS_PAGE = {"CONVLAB_PAGE": "1"}


@dataclass(frozen=True)
class Chapter:
    path: Path
    cells: Sequence[NotebookNode]

    @property
    def title(self) -> str:
        texts = (cell.source for cell in self.cells if cell.cell_type == "markdown")
        headings = (line for text in texts for line in text.splitlines() if line.startswith("# "))
        return next(headings, self.path.stem).removeprefix("# ")


def prepared(paths: Sequence[Path], run: bool) -> Iterator[Chapter]:
    """Without `run`, pictures are the stills that the notebooks store."""

    def prepare(path: Path) -> Chapter:
        notebook = read_notebook(path)
        add_slide_breaks(notebook)
        if run:
            execute(notebook, path, AS_PAGE)
        return Chapter(path, notebook.cells)

    pool = ThreadPoolExecutor(os.cpu_count())  # each thread only waits for a kernel
    try:
        yield from pool.map(prepare, paths)
    finally:
        pool.shutdown(cancel_futures=True)


def outputs_as_html(cell: NotebookNode) -> list[str]:
    return [f'<div class="output">{_as_html(output)}</div>' for output in cell.get("outputs", [])]


def _as_html(output: NotebookNode) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return str(data["text/html"])
    if "text/markdown" in data:
        return markdown2html_mistune(data["text/markdown"])
    text = data.get("text/plain") or output.get("text") or "\n".join(output.get("traceback", []))
    for kind in data.keys() & {"image/png", "image/jpeg"}:
        width = output.metadata.get(kind, {}).get("width", "")
        source = f"data:{kind};base64,{''.join(data[kind].split())}"
        return f'<img src="{escape(source)}" width="{escape(str(width))}" alt="{escape(text)}">'
    return f"<pre>{escape(strip_ansi(text))}</pre>"
