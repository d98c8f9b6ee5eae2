"""A lecturer's own chapter, from nothing to marks."""

import nbformat
import pytest
from nbclient import NotebookClient

import convlab as cl
from tests.workbook.classes import command, grade, hand_in, table, write

IMPORTS = "from convlab.exercises import Wrong, exercise, expect, expect_on_all\n"
SHIFT_LEFT = [[0, 0, 0], [0, 0, 1], [0, 0, 0]]


def checking(number, body="expect(answer(7), 14, 'double(7)', hint='Multiply.')", name="double"):
    return f"{IMPORTS}@exercise({number!r}, 'Title')\ndef {name}(answer, random):\n    {body}\n"


def twice(n):
    return 2 * n


@pytest.fixture(autouse=True)
def course(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("chapter", ["0", "1", "07", "13", "41", "101"])
def test_any_number_will_do_and_edits_show_at_once(course, chapter):
    path, number = course / f"checks/{chapter}-mine.py", f"{int(chapter)}.1"
    write(path, checking(number))
    assert cl.check(number, twice) and "Multiply." in cl.check(number, abs).message
    write(path, checking(number).replace("14", "21"))
    assert not cl.check(number, twice)


def test_a_shipped_chapter_works_beside_another_of_its_number(course):
    write(course / "checks/01-mine.py", checking("1.1"))
    variables = {"cl": cl, "shift_left": SHIFT_LEFT, "double": twice}
    assert eval('cl.check("1.1", shift_left) and cl.check("1.1", double)', variables)
    with pytest.raises(cl.ConvLabError, match="chapter 1 has '1.1'$"):
        cl.check("1.2", twice)


def test_an_exercise_can_be_added_to_a_shipped_chapter(course):
    write(course / "checks/01-more.py", checking("1.9"))
    assert cl.check("1.9", twice) and cl.check("1.1", SHIFT_LEFT)


def test_checks_import_their_own_modules_afresh(course):
    write(course / "checks/41-a.py", "from wanted import N\n" + checking("41.1").replace("14", "N"))
    for wanted in (14, 15):
        write(course / "checks/wanted.py", f"N = {wanted}")
        assert bool(cl.check("41.1", twice)) == (wanted == 14)
    with pytest.raises(ImportError):
        import wanted


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def broken(:", "SyntaxError"),
        ("\nimport nothing_of_the_sort", "line 2: ModuleNotFoundError"),
        ("raise SystemExit", "SystemExit"),
        ("", "no function under @exercise"),
        (checking(41.1), "text such as '41.1'"),
        (checking("42.1"), "not of chapter 41"),
        (checking("41.1") * 2, "already defined"),
        (checking("41.1", "expect(answer(1), 2, ''); expekt()"), "line 4: NameError"),
        (checking("41.1", "random.randint(3)"), "AttributeError"),
        (checking("41.1", "expect(answer(1), 2)"), "TypeError"),
        (checking("41.1", "answer(n for n in 'ab')"), "cannot be copied"),
        (checking("41.1", "return answer(1) == 3"), "returned False"),
        (checking("41.1", "expect_on_all(answer, abs, [], 'double')"), "no case"),
    ],
)
def test_a_broken_file_is_the_lecturers_fault(course, source, words):
    write(course / "checks/41-mine.py", source)
    with pytest.raises(cl.ConvLabError, match=f"41-mine.py.*{words}.*not in the answer"):
        cl.check("41.1", twice)


@pytest.mark.parametrize("body", ["a, b = answer(1)", "answer(1).shape", "assert answer(1) == 3"])
def test_an_unforeseen_answer_is_still_the_students(course, body):
    write(course / "checks/41-mine.py", checking("41.1", body))
    assert cl.check("41.1", twice).status == "wrong"


@pytest.mark.parametrize(
    ("words", "stem"),
    [(["13", 'Max "pooling"'], "13-max-pooling"), (["7-a-b"], "07-a-b"), (["3D"], "41-3d")],
)
def test_a_new_chapter_passes_its_own_trial_and_overwrites_nothing(course, words, stem):
    assert command("new", *words).exit_code == 0
    assert [path.stem for path in course.rglob("*.*")] == [stem] * 4
    result = command("try")
    assert result.exit_code == 0 and result.output.count("ok ") == 2
    assert "is there already" in command("new", stem[:2], "Other").output


@pytest.mark.parametrize(
    ("folder", "old", "new", "words"),
    [
        ("solutions", "+ 1", "+ 2", "the solution does not pass"),
        ("solutions", "def moving_average", "def other", "defines moving_average"),
        ("wrong-answers", "size - width", "size - width + 1", "wrong answer 1 passes"),
        ("checks", "counts too", "too", "lacks 'first window counts'"),
        ("checks", "(2, 3, 5)", "()", "it accepts nonsense"),
        ("checks", "answer(x, width),", "answer(x, width) * 0 + sums / width,", "accepts zeros"),
    ],
)
def test_the_trial_can_fail(course, folder, old, new, words):
    command("new", "41", "A")
    path = course / folder / "41-a.py"
    write(path, path.read_text().replace(old, new))
    result = command("try", 41)
    assert result.exit_code == 1 and words in result.output


def test_trying_nothing_is_refused():
    assert command("try").exit_code == 2


@pytest.mark.parametrize("number", ['"41.33"', "41.2"])
def test_the_trial_skips_no_wrong_answer(course, number):
    command("new", "41", "A")
    write(course / "wrong-answers/41-a.py", f"WRONG = [({number}, abs, '')]")
    result = command("try")
    assert result.exit_code == 2 and f"numbered {eval(number)!r}" in result.output


def test_the_trial_finds_an_exercise_that_no_student_could_answer(course):
    command("new", "41", "A")
    write(course / "checks/41-b.py", checking("41.3"))
    write(course / "solutions/41-b.py", "double = lambda n: 2 * n")
    result = command("try")
    assert result.exit_code == 1 and "neither checks 41.3 nor mentions double" in result.output


def test_a_chapters_data_goes_along_and_its_answers_may_have_any_name(course):
    load = "import convlab as cl\nfactor = int(open('signal.csv').read())"
    answer = "twice = lambda n: factor * n\ncl.check('41.1', twice)\ntwice = None"
    hand_in(course / "41-a.ipynb", load)
    write(course / "signal.csv", "2")
    write(course / "gradebook.csv", "2")
    scored = "expect(answer(1), 2, ''); return Correct('', None, {'cycles': 8})"
    hidden = "from convlab.exercises import Correct\n" + checking("41.2", scored)
    write(course / "checks/41-a.py", checking("41.1") + hidden)
    hand_in(course / "in/a/x.ipynb", load, answer)
    hand_in(course / "in/b/x.ipynb", load.replace("signal", "gradebook"), answer)
    assert grade(course / "in", "--checks", "checks").exit_code == 0
    a, b = table(course / "in/marks.csv")
    assert (a["total"], a["notes"], a["scores"]) == ("2", "", "Exercise 41.2: cycles 8")
    assert b["total"] == "0" and "FileNotFoundError" in b["notes"]


def test_from_nothing_to_marks(course):
    command("new", "2", "Mine")  # a number that a shipped chapter has
    notebook = nbformat.read("02-mine.ipynb", as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell("import os\nos.chdir('..')"))
    NotebookClient(notebook).execute()
    assert nbformat.writes(notebook).count("○ Exercise 2.2: not tried yet.") == 2

    public = (course / "checks/02-mine.py").read_text()
    write(course / "private/02-mine.py", public)
    hidden = checking("2.3", "expect(answer(2, 5), 0, 'it')", "count_windows")
    hidden += checking("2.4", "expect(answer(5, 5), 1, 'it')", "count_windows")
    write(course / "private/02-hidden.py", hidden + checking("2.5", "oops", "count_windows"))
    code = [cell.source for cell in notebook.cells[1:] if cell.cell_type == "code"]
    hand_in(course / "in/a/x.ipynb", *code, (course / "solutions/02-mine.py").read_text())
    hand_in(course / "in/b/x.ipynb", *(source.replace("return ...", "return 0") for source in code))
    write(course / "in/b/checks/02-mine.py", checking("2.1", "pass", "count_windows"))

    refused = grade(course / "in")
    assert refused.exit_code == 2 and "give --checks" in refused.output
    result = grade(course / "in", "--checks", "private")
    assert result.exit_code == 1 and result.output.startswith("Exercise 2.5 could not be checked")
    a, b = table(course / "in/marks.csv")
    assert [a[f"exercise_2.{n}"] for n in range(1, 6)] == ["1", "1", "0", "1", ""]
    assert [b[f"exercise_2.{n}"] for n in range(1, 6)] == ["0", "0", "1", "0", ""]


def test_broken_checks_stop_marking_before_it_starts(course):
    hand_in(course / "in/a.ipynb", 'cl.check("41.1", double)')
    assert "no file of checks" in grade(course / "in", "--checks", "absent").output
    write(course / "checks/41-mine.py", "1 / 0")
    result = grade(course / "in", "--checks", course)
    assert result.exit_code == 2 and "line 1: ZeroDivisionError" in result.output
    assert not (course / "in/marks.csv").exists()


OWN_PUZZLE = """import convlab as cl
@cl.tile_puzzle("41.1", "Title", drawn={"n": 2}, scored={"n": 8}, unseen={"n": [3]}, par=(0, 0, 0))
def double(random, n):
    x = random.integers(1, 99, n)
    return {"start": [{"x": x}], "end": [{"y": 2 * x}], "hint": "nougat"}
"""


def test_a_student_may_run_the_lecturers_puzzle_before_checking_it(course):
    write(course / "checks/41-a.py", OWN_PUZZLE)
    answer = """import cloudpickle, convlab as cl
puzzle = cl.puzzle("41.1")
def double(tile): tile.memory["y"] = tile.memory["x"] * 2
assert [puzzle.run(double, scored).peak_bytes for scored in (False, True)] == [16, 64]
assert b"nougat" not in cloudpickle.dumps([puzzle, puzzle.task()]) and not puzzle.unseen
cl.check("41.1", double)"""
    hand_in(course / "class/a.ipynb", answer)
    assert grade(course / "class", "--checks", course).exit_code == 0
    (row,) = table(course / "class/marks.csv")
    assert (row["total"], row["notes"]) == ("1", "")
