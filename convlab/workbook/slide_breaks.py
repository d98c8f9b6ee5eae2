"""Cut a notebook into slides, in the metadata that nbconvert and JupyterLab use."""

import re

from nbformat import NotebookNode

SLIDE_LINES, LINE_LENGTH = 16, 90


def add_slide_breaks(notebook: NotebookNode) -> None:
    """Give a slide type to each cell that has none. An author's own choices stay."""
    used, previous = 0, None
    for cell in notebook.cells:
        lines = _lines(cell)
        chosen = _slide_type(cell, previous, is_full=used + lines > SLIDE_LINES)
        chosen = cell.metadata.setdefault("slideshow", {}).setdefault("slide_type", chosen)
        if chosen not in ("skip", "notes"):
            used, previous = lines + (0 if chosen.endswith("slide") else used), cell


def _slide_type(cell: NotebookNode, previous: NotebookNode | None, is_full: bool) -> str:
    is_text = cell.cell_type == "markdown"
    if previous is None or (is_text and re.search(r"^#{1,3} ", cell.source, re.MULTILINE)):
        return "slide"
    if not is_text and re.fullmatch(r"((import|from) .*\s*)*", cell.source):
        return "skip"
    if is_full or (is_text and previous.cell_type == "code"):
        return "subslide"
    # The room must have time to predict before it sees the answer.
    return "fragment" if "**Predict" in previous.source else "-"


def _lines(cell: NotebookNode) -> int:
    """Roughly how much of a slide the cell takes. A picture takes one to itself."""
    texts = [cell.source]
    for output in cell.get("outputs", []):
        if "image/png" in output.get("data", {}):
            return SLIDE_LINES
        texts.append(output.get("text") or output.get("data", {}).get("text/plain", ""))
    return sum(len(line) // LINE_LENGTH + 1 for text in texts for line in text.splitlines())
