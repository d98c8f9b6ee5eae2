import nbformat
import pytest

from convlab.workbook.chapter_files import chapter_data
from tests.workbook.classes import write

FILES = """signal.csv signal_1.csv grades.csv pool.png data/a.csv data/b.txt helpers.py table.json
data/deep/c.csv run(1).csv a[0].csv s1.csv scores.csv solutions.py
tools/__init__.py solutions/41-a.py checks/41-a.py 42-next.ipynb .secret.csv ../above.csv"""


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('np.loadtxt("signal.csv")', "signal.csv"),
        ("open('./data/a.csv')", "data/a.csv"),
        ("Load `signal.csv`. ![A pool](pool.png)", "signal.csv pool.png"),
        ('open(f"signal_{n}.csv")', "signal_1.csv"),
        ('DATA = Path("data")\nDATA / "a.csv"', "data/a.csv"),
        ('Path("data").glob("*.txt")', "data/b.txt"),
        ('os.listdir("data")', "data/a.csv data/b.txt"),
        ("from helpers import f\nimport tools", "helpers.py table.json tools/__init__.py"),
        ('frame.to_csv(f"{name}.csv"); f"s{n}"; "."; "/"; "*"', ""),
        ('{"data": 1}', ""),
        ('DATA = "data"\nopen(f"{DATA}/a.csv"), open(DATA + "/b.txt")', "data/a.csv data/b.txt"),
        ('os.path.join("data", "deep", "c.csv")', "data/deep/c.csv"),
        ('open("run(1).csv"), open("a[0].csv")', "run(1).csv a[0].csv"),
        ('open(f"s{n}.csv")', "s1.csv"),
        ("%run helpers.py\n!head ./signal.csv\n!ls / data .", "helpers.py table.json signal.csv"),
        ("import numpy as np, tools", "tools/__init__.py table.json"),
        ("Compare with `solutions.py`.", ""),
        ('"solutions/41-a.py" "checks/41-a.py" "42-next.ipynb" ".secret.csv" "../above.csv"', ""),
        ("import solutions", ""),
    ],
)
def test_only_what_a_chapter_names_goes_along(tmp_path, text, wanted):
    for name in FILES.split():
        write(tmp_path / "course" / name, 'open("table.json")')
    notes = {"slideshow": {"slide_type": "notes"}}
    cells = [
        nbformat.v4.new_code_cell(text),
        nbformat.v4.new_markdown_cell("See `grades.csv`.", metadata=notes),
    ]
    path = tmp_path / "course/41-a.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    assert set(chapter_data(path)) == set(wanted.split())


@pytest.mark.parametrize("name", ["marks.csv", "week-3.csv", "marks.csv.earlier"])
def test_marks_are_never_data_whatever_their_name(tmp_path, name):
    write(tmp_path / name, "student,exercise_41.1,total,seed,files,notes\nada,1,1,7,a.ipynb,\n")
    write(tmp_path / "heights.csv", "student,total\nada,170\n")
    cell = nbformat.v4.new_markdown_cell(f"Average `heights.csv`. Your mark goes to `{name}`.")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "41-a.ipynb")
    assert set(chapter_data(tmp_path / "41-a.ipynb")) == {"heights.csv"}
