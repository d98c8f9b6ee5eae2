"""The rules that every chapter keeps. nbval checks that its stored outputs are true."""

import ast
import re

import nbformat
import pytest

from convlab.workbook.exercises import exercises_of
from tests.chapters import CHAPTERS, cells_of

pytestmark = pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)

MOST_LINES = 6
MOST_LINES_OF_A_FUNCTION = 12  # a blank with its docstring, or a definition worth reading whole


def outputs_of(path):
    return [output for cell in cells_of(path, "code") for output in cell.outputs]


def test_is_valid_and_small(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    assert path.stat().st_size < 600_000


def test_was_run_from_top_to_bottom(path):
    counts = [cell.execution_count for cell in cells_of(path, "code")]
    assert counts == list(range(1, len(counts) + 1)), "run python -m convlab.workbook.refresh"
    for output in outputs_of(path):
        assert output.output_type != "error" and output.get("name") != "stderr"


def test_shows_its_pictures_without_a_kernel(path):
    assert "application/vnd.jupyter.widget" not in path.read_text("utf-8")
    assert any("image/png" in output.get("data", {}) for output in outputs_of(path))


def test_no_output_escapes_comparison(path):
    assert not re.search(r"nbval.(ignore|skip)", path.read_text("utf-8"), re.IGNORECASE)


def test_cells_are_short_and_hold_no_plotting_code(path):
    for cell in cells_of(path, "code"):
        lines = [line for line in cell.source.splitlines() if line.strip()]
        defines = any(line.startswith("def ") for line in lines)
        assert 1 <= len(lines) <= (MOST_LINES_OF_A_FUNCTION if defines else MOST_LINES), cell.source
        assert not re.search(r"matplotlib|\bplt\.", cell.source)


def test_opens_with_a_question_and_asserts_its_claims(path):
    opening = cells_of(path, "markdown")[0].source
    assert opening.startswith("# ") and "?" in opening
    assert any(re.search(r"^\s*assert ", cell.source, re.M) for cell in cells_of(path, "code"))


def test_asks_for_a_prediction_and_checks_three_exercises(path):
    chapter = int(path.name[:2])
    exercises = exercises_of(chapter)
    if chapter > 0:  # the tour only shows
        assert len(exercises) >= 3
        assert any("predict" in cell.source.lower() for cell in cells_of(path, "markdown"))
    code = "\n".join(cell.source for cell in cells_of(path, "code"))
    checked = re.findall(r'cl\.check\("([\d.]+)", (\w+)\)', code)
    assert checked == [(exercise.number, exercise.name) for exercise in exercises]


def test_exercises_are_handed_out_blank(path):
    cells = [cell for cell in cells_of(path, "code") if "cl.check(" in cell.source]
    for cell in cells:
        assert ast.parse(cell.source).body[-1].value.func.attr == "check"
        assert "not tried yet" in cell.outputs[-1].data["text/plain"]
