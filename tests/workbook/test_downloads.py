"""Whose each file is. No kernel runs here: a notebook earns the marks that its code lists."""

import io
import re
import zipfile

import pytest

from convlab.workbook.grading import download, marking
from convlab.workbook.grading.judging import Marked
from convlab.workbook.grading.submissions import Course, companions
from tests.chapters import CHAPTERS, NOTEBOOKS
from tests.workbook.classes import grade, notebook, table

ONE, TWO = "01-convolution.ipynb", "02-transforms.ipynb"
ATTEMPT = "attempt_2026-01-30-15-00-00"
GRADESCOPE = """
submission_5:
  :submitters:
  - {":name": A B, ":sid": 0071, ":email": a@example.org}
  - {":name": C D, ":sid": "", ":email": c@example.org}
  :created_at: !ruby/object:Time 2026-01-30
"""


@pytest.fixture(autouse=True)
def no_kernels(monkeypatch):
    def mark(task, _):
        earned = re.findall(rf"earns ({task.chapter}\.\S+)", "\n".join(task.code))
        return Marked(dict.fromkeys(earned))

    monkeypatch.setattr(marking, "mark", mark)
    monkeypatch.setattr(marking, "find_sandbox", lambda _: None)


def earning(*numbers):
    return notebook(*(f'check("{number}", ...)  # earns {number}' for number in numbers))


def usual(name):
    return earning("2.1" if "transforms" in name else "1.1") if ".ipynb" in name.lower() else ""


def zipped(files, **options):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", **options) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def unpacked(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            (folder / name).mkdir(exist_ok=True)
        else:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def marked(tmp_path, files, form="folder"):
    source = tmp_path / "download"
    if form == "zip":
        source = unpacked(tmp_path, {"download.zip": zipped(files)}) / "download.zip"
    else:
        unpacked(source, files)
    result = grade(source, "-o", tmp_path / "marks.csv")
    assert result.exit_code == 0, result.output
    return table(tmp_path / "marks.csv"), result.output


# Each row's name, id and total, with its files.
PLATFORMS = {
    "Canvas": {
        ("a", "71", 2): [f"a_71_9001_{ONE}", f"a_71_9002_{TWO}", "a_71_9003_a.pdf"],
        ("a", "75", 1): ["a_75_9007_hw_1_2_final.ipynb"],
        ("b", "72", 1): [f"b_LATE_72_9004_{ONE}"],
        ("de_la_c--d", "73", 0): ["de_la_c--d_late_73_9005_work.py"],
        ("e", "74", 0): ["e_74_text.html"],
        ("'76", "76", 1): [f"LATE_76_9008_{ONE}"],
    },
    "Canvas, anonymous": {
        ("anon_k9PwT", "anon_k9PwT", 1): ["anon_k9PwT_9003_1_work.ipynb", "anon_k9PwT_9004_a.py"],
        ("anon_12345", "anon_12345", 1): [f"LATE_anon_12345_9005_{ONE}"],
        ("anon_Zx81b", "anon_Zx81b", 0): ["anon_Zx81b_text.html"],
    },
    "Moodle, groups": {
        ("Team 1", "12", 1): [f"Team 1_12_assignsubmission_file/{ONE}"],
        ("Default group", "", 1): [
            f"Default group_assignsubmission_file/{n}" for n in (ONE, "a.py")
        ],
    },
    "Moodle": {
        ("A B", "71", 2): [
            f"A B_71_assignsubmission_file_/{ONE}",
            f"A B_71_assignsubmission_file_/b_1_2_{TWO}",
            "A B_71_assignsubmission_onlinetext_/onlinetext.html",
        ],
        ("A B", "72", 1): [f"A B_72_assignsubmission_file/{ONE}"],
        ("Zoë 李", "73", 1): [f"Zoë 李_73_assignsubmission_file_{ONE}"],
    },
    "Blackboard": {
        ("A B", "a_b", 2): [f"HW_1_a_b_{ATTEMPT}{end}" for end in (".txt", f"_{ONE}", f"_{TWO}")],
        ("c_b", "c_b", 1): [f"HW_1_c_b_{ATTEMPT}_{ONE}"],
        ("d", "d", 0): [f"HW_1_d_{ATTEMPT}_essay.docx"],
    },
    "Brightspace": {
        ("A B", "71", 2): [
            f"71-900 - A B - Sep 29, 2026 417 PM/{ONE}",
            f"71-900 - A B - Oct 1, 2026 4_17 PM/{TWO}",
        ],
        ("C - D", "72", 1): [f"72-900 - C - D - 01 January 2026 1000 AM - my - {ONE}"],
    },
    "Gradescope": {
        ("A B", "'0071", 1): [f"export/submission_5/{ONE}"],
        ("C D", "c@example.org", 1): [f"export/submission_5/{ONE}"],
    },
    "Sakai": {
        ("B, A", "ab1", 1): [f"HW/B, A(ab1)/Submission attachment(s)/{ONE}"],
        ("D, C", "cd2", 0): ["HW/D, C(cd2)/comments.txt"],
    },
    "ILIAS": {
        ("B A", "71", 2): [f"HW/Abgaben/B_A_ab2s_71/{name}" for name in (ONE, TWO)],
        ("D C", "72", 1): [f"HW/Abgaben/Team 3/D_C_cd2s_72/{ONE}"],
    },
    "nbgrader": {
        ("a", "a", 2): [f"submitted/a/ps1/{ONE}", f"submitted/a/ps2/{TWO}"],
        ("b", "b", 1): [f"submitted/b/ps1/{ONE}"],
    },
    "nbgrader exchange": {("a", "a", 1): [f"a+ps1+2026-01-30 15.00.00 UTC+x7/{ONE}"]},
    "GitHub Classroom": {
        ("a-b", "a-b", 2): [f"hw-1-submissions/hw-1-a-b/{name}" for name in (ONE, f"more/{TWO}")],
        ("c", "c", 0): ["hw-1-submissions/hw-1-c/README.md"],
    },
}
SPECIAL = {
    "Blackboard": {f"HW_1_a_b_{ATTEMPT}.txt": "Name: A B (a_b)\r\nAssignment: HW_1\r\n"},
    "Brightspace": {"index.html": ""},
    "Gradescope": {"export/submission_metadata.yml": GRADESCOPE},
    "Sakai": {"HW/grades.csv": ""},
}


@pytest.mark.parametrize("form", ["folder", "zip", "folder in a folder", "zip in a folder"])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_platforms_download_gives_one_row_for_each_student(tmp_path, platform, form):
    expected = PLATFORMS[platform]
    files = {name: usual(name) for names in expected.values() for name in names}
    files |= SPECIAL.get(platform, {})
    if form == "folder in a folder":
        files = {f"cs_101_2026_hw (1)/{name}": content for name, content in files.items()}
    if form == "zip in a folder":
        files = {"cs_101_2026_hw.zip": zipped(files)}
    rows, _ = marked(tmp_path, files, form)
    found = {(row["student"], row["id"], int(row["total"])): row for row in rows}
    assert len(rows) == len(expected) and found.keys() == expected.keys()
    for key, row in found.items():
        assert row["platform"] == platform.partition(",")[0]
        assert all(name in row["files"] + row["other_files"] for name in expected[key])
        assert bool(row["late"]) == ("_late_" in f"_{expected[key][0].lower()}")


@pytest.mark.parametrize("form", ["folder", "zip"])
@pytest.mark.parametrize(
    "students",
    [
        {f"a/{ONE}": "a", "b/convlab-workbook/final (2).ipynb": "b", "b/data/x.csv": "b"},
        {f"a_{ONE}": "a", "01-Convolution - b.IPYNB": "b", "ç.ipynb.json": "ç", "a.pdf": "a"},
        {"week/a.ipynb": "week/a", "week/b.ipynb": "week/b", "week/c.docx": "week/c"},
        {f"a/{ONE}": "a", "a/01-convolution-Copy1.ipynb": "a/Copy1"},
        {"a.ipynb": "a.ipynb", "a/x.ipynb": "a/x.ipynb"},
        {"a/01-convolution-Copy1.ipynb": "a", f"a/{TWO}": "a"},
        {"a_01-convolution-Copy1.ipynb": "a", "a_02-transforms (1).ipynb": "a"},
        {f"submissions/a_{ONE}": "a", f"submissions/b_{TWO}": "b"},
        {f"week/a_{ONE}": "week/a", f"week/b_{TWO}": "week/b"},
        {f"week/a/{ONE}": "week/a", "week/b/essay.docx": "week/b", "week/c/": "week/c"},
        {"a.ipynb": "a", "b.py": "b", "c.rar": "c", "roster.csv": "", "a_notes.pdf": "", ONE: ""},
        # These only look like a platform's names.
        {"hw_1_2_a.ipynb": "hw_1_2_a", "hw_1_2_b.ipynb": "hw_1_2_b"},
        {f"{name}.ipynb": name for name in ("hw_1_1001_a", "hw_1_1002_b")},
        {f"{name}.ipynb": name for name in ("hw_1_1001_a", "hw_1_1002_b", "HW_1_1003_c")},
        {f"submissions/{name}.ipynb": name for name in ("hw_1_7_a", "hw_1_8_b", "hw_2_9_a")},
        {"a/hw_1_2026_final.ipynb": "a", "b/hw_1_2026_final.ipynb": "b"},
        {f"cs_101_2026_x/{name}/{ONE}": f"cs_101_2026_x/{name}" for name in "ab"},
        {f"submitted/group/{name}/{ONE}": f"group/{name}" for name in "ab"},
        {f"a (1)/{ONE}": "a (1)", f"b/{ONE}": "b"},
    ],
)
def test_plain_names(tmp_path, students, form):
    litter = [".ipynb_checkpoints/a-checkpoint.ipynb", "__MACOSX/a/x.ipynb"]
    rows, _ = marked(tmp_path, {name: usual(name) for name in [*students, *litter]}, form)
    found = {
        file.lstrip("'"): row["student"]
        for row in rows
        for file in filter(None, f"{row['files']} | {row['other_files']}".split(" | "))
    }
    assert found == {name.rstrip("/"): student for name, student in students.items()}


def test_a_whole_workbook_is_one_student_whatever_its_files_are_called(tmp_path):
    paths = [*CHAPTERS, NOTEBOOKS / "demo.ipynb"]
    unpacked(tmp_path, {f"a/{n:02}.ipynb": path.read_bytes() for n, path in enumerate(paths)})
    found = Course().submissions(tmp_path)
    assert {student.name for each in found for student in each.students} == {"a"}
    numbers = [int(path.name[:2]) for path in CHAPTERS[1:]]
    assert [each.chapter for each in found] == [None, *numbers, None]


def test_strays_in_a_platforms_download_are_listed_and_given_to_nobody(tmp_path):
    names = [f"a_71_9001_{ONE}", f"b_72_9002_{ONE}", "a.ipynb", "b.pdf"]
    rows, output = marked(tmp_path, {name: usual(name) for name in names})
    assert [(row["student"], row["total"]) for row in rows[2:]] == [("", "1"), ("", "0")]
    assert all("cannot be told" in row["notes"] for row in rows[2:])
    assert "2 students" in output and "a.ipynb, b.pdf" in output


def test_the_last_attempt_counts_and_otherwise_the_best_copy(tmp_path):
    files = {
        f"71-9 - A - Sep 29, 2026 117 PM/{ONE}": earning("1.1", "1.2"),
        f"71-9 - A - Sep 29, 2026 1007 PM/{ONE}": earning("1.3"),
        f"72-9 - B - Sep 29, 2026 117 PM/{ONE}": earning("1.1"),
        "72-9 - B - Sep 29, 2026 117 PM/copy.ipynb": earning("1.1", "1.2"),
    }
    (a, b), _ = marked(tmp_path, files)
    assert (a["total"], a["exercise_1.3"], b["total"]) == ("1", "1", "2")
    assert "not counted" in a["notes"] and "would get 2 marks" in a["notes"]


def test_no_notebook_is_ignored_without_a_word(tmp_path):
    files = {
        f"a/{ONE}": earning("1.1", "1.2", "2.1"),
        "a/mine.ipynb": earning("41.1"),
        "a/sketch.ipynb": notebook("1 + 1"),
        "b/own.ipynb": notebook('cl.check("2.1", double)'),
    }
    (a, b), output = marked(tmp_path, files)
    for words in ("also has checks of 2", "no checks for chapter 41", "no known chapter"):
        assert words in a["notes"]
    assert "not those of the known chapter 2" in b["notes"] and "exercise_2.1" not in b
    assert "a/mine.ipynb, a/sketch.ipynb, b/own.ipynb" in output


def test_students_own_zip_files_are_opened(tmp_path):
    work = zipped({f"work/{ONE}": earning("1.1"), "work/data/x.csv": "1"})
    files = {"a.zip": work, "b.zip": work, f"b/{ONE}": earning("1.1"), "c.zip": work[:99]}
    rows, _ = marked(tmp_path, files)
    assert [row["student"] + row["total"] for row in rows] == ["a1", "b1", "c0"]
    assert "not a readable zip file" in rows[2]["notes"]
    found = Course().submissions(tmp_path / "download")
    assert companions(found[0], found) == {"data/x.csv": b"1"}


def test_a_module_in_a_shared_folder_goes_with_those_who_import_it(tmp_path):
    uses = notebook("import helpers", 'check("1.1", ...)')
    rows, _ = marked(tmp_path, {"a.ipynb": uses, "b.ipynb": earning("1.1"), "helpers.py": ""})
    assert [(r["student"], r["other_files"]) for r in rows] == [("a", "helpers.py"), ("b", "")]


def test_one_name_in_two_spellings_is_one_student(tmp_path):
    content = zipped({f"Zo??/{ONE}": earning("1.1"), f"Zoe\u0308\\{TWO}": earning("2.1")})
    unpacked(tmp_path, {"x.zip": content.replace(b"Zo??", "Zoë".encode())})  # UTF-8, unflagged
    assert grade(tmp_path / "x.zip", "-o", tmp_path / "marks.csv").exit_code == 0
    assert [(r["student"], r["total"]) for r in table(tmp_path / "marks.csv")] == [("Zoë", "2")]


def test_what_an_archive_may_not_hold_is_listed_and_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "LARGEST_COMPANION", 9)
    files = {
        "../out.py": "",
        f"{tmp_path}/out.py": "",
        "large.py": "1" * 10,
        "1.zip": zipped({"2.zip": zipped({"3.zip": zipped({"x.py": ""})})}),
        "odd.zip": zipped({"x.py": ""}, compression=zipfile.ZIP_BZIP2),
        "damaged.zip": zipped({"x.py": "right"}).replace(b"right", b"wrong"),
    }
    unpacked(tmp_path, {"in/a.zip": zipped(files)})
    found = download.Download(tmp_path / "in").files
    assert len(found) == len(files) and all(each.problem for each in found)
    assert all(each.path.parts[0] == "a.zip" and ".." not in each.path.parts for each in found)
    assert [path.name for path in tmp_path.rglob("*")] == ["in", "a.zip"]


@pytest.mark.parametrize("limit", ["MOST_FILES", "MOST_UNPACKED"])
def test_a_download_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(download, limit, 2)
    unpacked(tmp_path, {"a.zip": zipped({"x.py": "1", "y.py": "2", "z.py": "3"})})
    result = grade(tmp_path)
    assert result.exit_code == 2 and "over 2 " in result.output


def test_a_shared_folder_gives_a_student_what_their_code_names_but_nothing_of_anothers(tmp_path):
    code = notebook("import helpers, os", "import b", "open('b_data.csv')", 'check("1.1", ...)')
    files = {"a.ipynb": code, "b.ipynb": earning("1.1"), "helpers.py": "open('table.csv')"}
    unpacked(tmp_path, files | dict.fromkeys(["table.csv", "roster.csv", "b.py", "b_data.csv"], ""))
    found = Course().submissions(tmp_path)
    assert companions(found[0], found).keys() == {"helpers.py", "table.csv"}


def test_gradescopes_names_need_no_libyaml_and_are_never_lost_in_silence(tmp_path, monkeypatch):
    monkeypatch.delattr("yaml.CBaseLoader", raising=False)
    files = {f"submission_5/{ONE}": earning("1.1"), "submission_metadata.yml": GRADESCOPE}
    assert [row["student"] for row in marked(tmp_path, files)[0]] == ["A B", "C D"]
    _, output = marked(tmp_path, files | {"submission_metadata.yml": "- cut"})
    assert "not readable: submission_metadata.yml" in output


def test_each_run_draws_a_seed_of_its_own(tmp_path):
    seeds = {marked(tmp_path, {"a.ipynb": earning("1.1")})[0][0]["seed"] for _ in range(3)}
    assert len(seeds) == 3 and not list(tmp_path.glob("*.earlier*"))


def test_a_gradebook_is_never_replaced(tmp_path):
    gradebook = "student,essay,total\na,7,7\n"
    unpacked(tmp_path, {"a.ipynb": earning("1.1"), "marks.csv": gradebook})
    result = grade(tmp_path)
    assert result.exit_code == 2 and "marks.csv would be lost" in result.output
    assert (tmp_path / "marks.csv").read_text() == gradebook


@pytest.mark.parametrize("more", ["", ',"id","platform","late","other_files"', None])
def test_marks_of_a_release_or_with_corrections_are_kept_beside_the_new(tmp_path, more):
    unpacked(tmp_path, {"a.ipynb": earning("1.1")})
    grade(tmp_path)
    old = f'"student","exercise_1.1","total","seed","files","notes"{more}\r\n'.encode()
    if more is None:
        old = (tmp_path / "marks.csv").read_bytes().replace(b",0,", b",1,")
    (tmp_path / "marks.csv").write_bytes(old)
    assert grade(tmp_path).exit_code == grade(tmp_path).exit_code == 0
    assert (tmp_path / "marks.csv.earlier").read_bytes() == old
    assert [row["total"] for row in table(tmp_path / "marks.csv")] == ["1"]


@pytest.mark.parametrize("handed_in", [f"a/{ONE}", "a.zip"])
def test_the_sandbox_has_to_hide_a_file_that_is_really_there(tmp_path, monkeypatch, handed_in):
    private = []
    monkeypatch.setattr(marking, "find_sandbox", private.extend)
    unpacked(tmp_path, {handed_in: usual(handed_in) or zipped({ONE: usual(ONE)})})
    marking.Marks(tmp_path, tmp_path / "marks.csv", [], None, 0).run(10, 1, trust=False)
    assert private == [tmp_path / handed_in]
