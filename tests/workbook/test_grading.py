import csv
import json

import nbformat
import pytest
from typer.testing import CliRunner

from convlab.workbook import cli
from convlab.workbook.grading.submissions import find_submissions
from tests.chapters import CHAPTERS, NOTEBOOKS, chapter_path

SOLUTIONS = (NOTEBOOKS / "solutions/01-convolution.py").read_text("utf-8")
FIRST = """import convlab as cl
shift_left = [[0, 0, 0], [0, 0, 1], [0, 0, 0]]
cl.check("1.1", shift_left)"""
MARKS = ["exercise_1.1", "exercise_1.2", "exercise_1.3"]


def hand_in(path, *code, encoding="utf-8"):
    cells = [nbformat.v4.new_code_cell(source) for source in code]
    kernel = {"kernelspec": {"name": "conda-env-mine-py", "display_name": "Mine"}}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(nbformat.v4.new_notebook(cells=cells, metadata=kernel)), encoding)


def grade(folder, *options):
    arguments = ["grade", str(folder), "-o", str(folder / "marks.csv"), *map(str, options)]
    return CliRunner().invoke(cli.app, arguments, catch_exceptions=False)


def rows_of(folder, *options):
    assert grade(folder, *options).exit_code == 0
    with (folder / "marks.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


def marks(row):
    return "".join(row[column] or "-" for column in MARKS)


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("class")
    real = nbformat.read(chapter_path(1), as_version=4)
    real.cells.append(nbformat.v4.new_code_cell("from answers import *"))
    (folder / "whole").mkdir()
    nbformat.write(real, folder / "whole/homework.ipynb")
    (folder / "whole/answers.py").write_text(SOLUTIONS, "utf-8")
    hand_in(
        folder / "untidy_01-convolution.ipynb",
        "import os\nassert os.environ['CONVLAB_SEED'] == '42'\n" + SOLUTIONS,
        "import nothing_of_the_sort",
        "def broken(:",
        "input()",
        "raise SystemExit(1)",
        "os.environ['CONVLAB_SEED'] = '0'\nos.chdir('..')",
        FIRST,
        "shift_left = [[0, 0, 0], [1, 0, 0], [0, 0, 0]]",
    )
    hand_in(folder / "crash/01-convolution.ipynb", FIRST, "import os\nos._exit(1)", SOLUTIONS)
    (folder / "=cut 01-convolution.ipynb").write_text('{"cells": [{"cell_')
    (folder / "absent").mkdir()
    return rows_of(folder, "--seed", 42)


def test_a_real_chapter_is_marked_with_the_module_beside_it(marked):
    assert list(marked["whole"].items()) == [
        ("student", "whole"),
        *((column, "1") for column in MARKS),
        ("total", "3"),
        ("seed", "42"),
        ("files", "whole/homework.ipynb"),
        ("notes", ""),
    ]


def test_cells_that_raise_cost_nothing_and_the_last_answer_counts(marked):
    assert marks(marked["untidy"]) == "011"
    assert "4 cells raised, starting with ModuleNotFoundError" in marked["untidy"]["notes"]


def test_a_crash_keeps_the_marks_earned_before_it(marked):
    assert marks(marked["crash"]) == "100"
    assert "kernel died" in marked["crash"]["notes"]


def test_students_with_nothing_to_run_still_get_a_row(marked):
    assert marks(marked["'=cut"]) == "000" and "not a readable" in marked["'=cut"]["notes"]
    assert marks(marked["absent"]) == "---" and "no chapter" in marked["absent"]["notes"]


def test_a_hang_is_ended_and_other_chapters_are_not_run(tmp_path):
    hand_in(tmp_path / "slow.ipynb", "import time\nwhile True: time.sleep(1)", FIRST)
    hand_in(tmp_path / "other.ipynb", 'cl.check("2.1", ...)')
    rows = rows_of(tmp_path, "--timeout", 2, "--chapter", 1)
    assert marks(rows["slow"]) == "000" and "still running after 2 s" in rows["slow"]["notes"]
    assert marks(rows["other"]) == "---" and "none of these chapters" in rows["other"]["notes"]


@pytest.mark.parametrize(
    "students",
    [
        {"a/01-convolution.ipynb": "a", "b/convlab-workbook/final (2).ipynb": "b"},
        {"a_01-convolution.ipynb": "a", "01-Convolution - b.IPYNB": "b", "ç.ipynb.json": "ç"},
        {"week/a.ipynb": "week/a", "week/b.ipynb": "week/b"},
        {"a/01-convolution.ipynb": "a", "a/01-convolution-Copy1.ipynb": "a/Copy1"},
        {"a.ipynb": "a.ipynb", "a/x.ipynb": "a/x.ipynb"},
    ],
)
def test_each_notebook_gets_its_own_student(tmp_path, students):
    for name in [*students, ".ipynb_checkpoints/a-checkpoint.ipynb", "__MACOSX/a/x.ipynb"]:
        hand_in(tmp_path / name, FIRST, encoding="utf-8-sig")
    found = find_submissions(tmp_path)
    assert {each.file.as_posix(): each.student for each in found} == students
    assert {each.chapter for each in found} == {1}


def test_a_whole_workbook_is_one_student_whatever_its_files_are_called(tmp_path):
    (tmp_path / "a").mkdir()
    for index, path in enumerate([*CHAPTERS, NOTEBOOKS / "demo.ipynb"]):
        (tmp_path / f"a/{index:02}.ipynb").write_bytes(path.read_bytes())
    found = [(each.student, each.chapter) for each in find_submissions(tmp_path)]
    assert found == [("a", int(path.name[:2])) for path in CHAPTERS[1:]]


def test_refusals_come_before_anything_runs(tmp_path):
    assert "unpack any archives" in grade(tmp_path).output
    hand_in(tmp_path / "a.ipynb", FIRST)
    (tmp_path / "folder.csv").mkdir()
    for folder, options, words in [
        (tmp_path / "missing", [], "is not a folder"),
        (tmp_path, ["--chapter", 40], "40"),
        (tmp_path, ["-o", tmp_path / "a.ipynb"], "end --output with .csv"),
        (tmp_path, ["-o", tmp_path / "folder.csv"], "cannot write"),
    ]:
        result = grade(folder, *options)
        assert result.exit_code == 2 and words in result.output
