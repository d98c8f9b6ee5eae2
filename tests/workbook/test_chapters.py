"""The rules that every chapter keeps. nbval checks that its stored outputs are true."""

import ast
import re
from collections import Counter
from pathlib import Path

import nbformat
import papermill
import pytest

from convlab.workbook.checking import exercises_of
from tests.chapters import CHAPTERS, cells_of, is_parameters, parameters_of

pytestmark = pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)

MOST_LINES = 6
MOST_LINES_OF_A_FUNCTION = 12  # a blank with its docstring, or a definition worth reading whole
MOST_LINES_OF_A_MODEL = 20  # from chapter 14 on, a chapter builds its subject in its own cells
MOST_PARAMETERS = 8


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
    longest = MOST_LINES_OF_A_MODEL if int(path.name[:2]) >= 14 else MOST_LINES_OF_A_FUNCTION
    for cell in cells_of(path, "code"):
        lines = [line for line in cell.source.splitlines() if line.strip()]
        defines = any(line.startswith(("def ", "class ")) for line in lines)
        most = MOST_PARAMETERS if is_parameters(cell) else longest if defines else MOST_LINES
        assert 1 <= len(lines) <= most, cell.source
        assert not re.search(r"matplotlib|\bplt\.", cell.source)


def test_opens_with_a_question_and_what_the_reader_will_learn(path):
    opening = cells_of(path, "markdown")[0].source
    assert opening.startswith(f"# {path.name[:2]} · ") and "?" in opening
    assert re.search(r"After this chapter you can:\**\n\n- .+\n- ", opening)


def test_ends_with_a_summary_and_further_reading(path):
    prose = "\n".join(cell.source for cell in cells_of(path, "markdown"))
    assert re.findall(r"^## (.+)", prose, re.M)[-2:] == ["Summary", "Further reading"]


def test_links_lead_somewhere(path):
    prose = "\n".join(cell.source for cell in cells_of(path, "markdown"))
    for link in re.findall(r"\]\((?!https?:)([^)#]+\.(?:ipynb|md))", prose):
        assert (path.parent / link).exists(), link


def test_has_parameters_that_papermill_can_read_and_the_chapter_uses(path):
    parameters = parameters_of(path)
    assert parameters and list(papermill.inspect_notebook(str(path))) == list(parameters)
    read = {
        node.id
        for cell in cells_of(path, "code")
        for node in ast.walk(ast.parse(cell.source))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    assert parameters.keys() <= read


def test_its_claims_are_tested(path):
    assert (Path(__file__).parents[1] / "claims" / f"chapter_{path.name[:2]}.py").exists()


def test_every_assert_says_what_it_means(path):
    for cell in cells_of(path, "code"):
        for node in ast.walk(ast.parse(cell.source)):
            assert not isinstance(node, ast.Assert) or node.msg, f"add a message:\n{cell.source}"


def names_set_by(node):
    """The notebook's variables that this code sets, leaving out those that only count a loop."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.Name):
        return {node.id} - {"_"} if isinstance(node.ctx, ast.Store) else set()
    counter = node.target if isinstance(node, ast.For | ast.comprehension) else None
    parts = (part for part in ast.iter_child_nodes(node) if part is not counter)
    return set().union(*map(names_set_by, parts))


def test_no_name_is_used_for_two_things(path):
    trees = [ast.parse(cell.source) for cell in cells_of(path, "code")]
    counters = {
        name
        for tree in trees
        for loop in tree.body
        if isinstance(loop, ast.For)
        for name in names_set_by(loop.target)
    }
    uses = Counter([*counters, *(name for tree in trees for name in names_set_by(tree))])
    assert [name for name, count in uses.items() if count > 1] == []


def test_uses_public_names_only(path):
    for cell in cells_of(path, "code"):
        assert not re.search(r"(from|import) convlab\.|\bcl\.[\w.]*\b_", cell.source), cell.source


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
