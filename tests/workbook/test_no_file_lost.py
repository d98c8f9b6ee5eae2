"""Commands and reports replace only what convlab wrote and nobody has changed since."""

import json
import shutil
from pathlib import Path

import nbformat
import papermill
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from typer.testing import CliRunner

import convlab as cl
from convlab._support.files import require_replaceable, write_output
from convlab.workbook.cli import app
from convlab.workbook.publishing import book, chapter
from convlab.workbook.publishing.book import write_sources
from convlab.workbook.sweep.grid import OUTPUTS, Sweep
from convlab.workbook.sweep.jobs import Outcome, Packer, store
from tests.chapters import NOTEBOOKS
from tests.workbook.sweeps import runs, sweep, write_sweep
from tests.workbook.test_own_chapters import checking
from tests.workbook.test_reports import start

RELEASED = Path(__file__).with_name("released")  # folders as the releases wrote them
NOTES = {"slideshow": {"slide_type": "notes"}}


def convlab(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def holding(word, folder):
    files = everything(folder).items()
    return [path for path, content in files if word.encode() in content or word in path.name]


def test_the_rule(tmp_path):
    path = tmp_path / "out.csv"
    for content in (b"first", b"second", b"first"):
        require_replaceable(path)
        write_output(path, content)
    assert list(tmp_path.glob("out*")) == [path]
    for other in (shutil.copy(path, tmp_path / "copy.csv"), put(path, "edited")):
        with pytest.raises(cl.ConvLabError, match=f"{other.name} would be lost"):
            require_replaceable(other)


def test_a_file_that_changes_during_the_work_is_kept_and_so_is_every_earlier_one(tmp_path):
    for text in ("one", "two"):
        write_output(put(tmp_path / "out.csv", text), b"new")
    kept = {path.name: path.read_text() for path in tmp_path.glob("out*")}
    assert kept == {"out.csv": "new", "out.csv.earlier": "one", "out.csv.earlier-1": "two"}


@pytest.mark.parametrize("name", [*OUTPUTS, "runs/README.txt"])
def test_a_sweep_stops_at_a_project_that_has_runs_of_its_own(tmp_path, name):
    put(tmp_path / "out/runs/today/events.out.tfevents")
    put(tmp_path / "out" / name)
    before = everything(tmp_path / "out")
    result = sweep(write_sweep(tmp_path, grid={}))
    assert result.exit_code == 2 and Path(name).name in result.output
    assert everything(tmp_path / "out") == before


@pytest.mark.parametrize("release", ["1.0", "1.1"])
def test_a_releases_sweep_goes_on_and_loses_nothing(tmp_path, release):
    shutil.unpack_archive(RELEASED / f"sweep-{release}.zip", tmp_path)
    before, path = everything(tmp_path / "out"), tmp_path / "sweep.yaml"
    assert sweep(path).exit_code == 0
    assert [run["result"]["cycles"]["forward"] for run in runs(path)] == [1, 2]
    assert "2 ok; 2 reused" in sweep(path).output
    assert set(before.values()) <= set(everything(tmp_path / "out").values())
    put(tmp_path / "out/results.csv", "with my remarks")
    assert "results.csv would be lost" in sweep(path).output


def test_a_run_that_someone_worked_in_is_kept_when_it_runs_again(tmp_path):
    [job] = Packer(Sweep(write_sweep(tmp_path, grid={})), tmp_path).jobs()
    outcome = Outcome("failed", files={"report.ipynb": b"{}"})
    for _ in range(2):
        store(tmp_path, job, outcome)
    assert len(list(tmp_path.glob("runs/*"))) == 1
    put(tmp_path / "runs" / job.key / "report.ipynb", "debugged")
    store(tmp_path, job, outcome)
    assert holding("debugged", tmp_path / "runs")


@pytest.mark.parametrize(
    ("report", "name", "paths"),
    [
        ("network", "res.csv", {"result_path": "res.json"}),
        ("run", "trace.json", {"trace_path": "trace.json"}),
    ],
)
def test_a_report_stops_at_a_file_that_it_would_replace(tmp_path, report, name, paths):
    put(tmp_path / name)
    notebook = NOTEBOOKS / "reports" / f"{report}.ipynb"
    with pytest.raises(papermill.PapermillExecutionError, match=f"{name} would be lost"):
        papermill.execute_notebook(notebook, None, paths, cwd=tmp_path, progress_bar=False)
    assert everything(tmp_path) == {tmp_path / name: b"mine"}


def test_a_result_replaces_neither_another_file_nor_one_that_ends_in_earlier(tmp_path):
    with pytest.raises(cl.ConvLabError, match="mine.json would be lost"):
        start(result_path=str(put(tmp_path / "mine.json")))
    put(tmp_path / "res.json.earlier")
    for cycles in range(3):
        start(result_path=str(tmp_path / "res.json"))[0].finish(cycles=cycles)
    assert len(holding("mine", tmp_path)) == 2 and len(list(tmp_path.glob("res*"))) == 2


def test_a_report_keeps_what_a_release_wrote_beside_what_it_writes(tmp_path):
    path, table = tmp_path / "res.json", put(tmp_path / "res.csv", "name\n")
    old = Path(shutil.copy(NOTEBOOKS.parent / "tests/release/1/layer-result.json", path))
    before = {old.read_bytes(), table.read_bytes()}
    for cycles in range(3):
        report, _ = start(result_path=str(path))
        report.claim(table)
        report.save(table, lambda draft, cycles=cycles: draft.write_text(str(cycles)))
        report.finish(cycles=cycles)
    assert (json.loads(path.read_text())["cycles"], table.read_text()) == (2, "2")
    assert {each.read_bytes() for each in tmp_path.glob("*.earlier*")} == before


def test_cases_are_exported_only_to_an_empty_folder(tmp_path):
    put(tmp_path / "manifest.json")
    with pytest.raises(cl.ConvLabError, match="not an empty folder"):
        cl.export_cases(tmp_path, limit=1)
    assert everything(tmp_path) == {tmp_path / "manifest.json": b"mine"}


@pytest.fixture
def course(tmp_path, monkeypatch):
    """Two chapters of a lecturer's own. A manual of one page keeps Sphinx quick."""
    put(tmp_path / "shipped/README.md", "# convlab\n\nA course.\n\n[Manual](docs/manual.md)")
    put(tmp_path / "shipped/docs/manual.md", "# Manual")
    monkeypatch.setattr(book, "shipped", lambda name: tmp_path / "shipped" / name)
    kept = [
        new_markdown_cell("# Kept"),
        new_markdown_cell("Say nougat, and show ![](nougat.png)", metadata=NOTES),
        new_code_cell("print('nougat')", metadata=NOTES),
        new_code_cell("signal = open('data/signal.csv')\ncl.check('41.1', signal)"),
    ]
    for name, cells in {"41-kept": kept, "42-answers": [new_markdown_cell("marzipan")]}.items():
        put(tmp_path / f"course/{name}.ipynb", nbformat.writes(new_notebook(cells=cells)))
    for name in ("data/signal.csv", "nougat.png", "marks.csv"):
        put(tmp_path / "course" / name)
    return tmp_path / "course"


def build(course, site):
    return convlab("book", site, "--chapters", course, "--no-run")


@pytest.mark.parametrize("name", ["notebooks/41-kept.ipynb", "index.html", "slides/41-kept.html"])
def test_the_book_stops_before_any_work_at_a_file_of_anothers(course, monkeypatch, name):
    site = course.with_name("site")
    put(site / ".buildinfo")  # as any Sphinx site has
    put(site / name)
    before = everything(site)
    monkeypatch.delattr(chapter, "prepared")
    result = build(course, site)
    assert result.exit_code == 2 and f"{site / name} would be lost" in result.output
    assert everything(site) == before


def test_a_rebuilt_site_shows_what_is_to_be_public_and_nothing_else(course):
    site = course.with_name("site")
    write_output(site / "from-another-command.csv", b"ours too")
    assert build(course, site).exit_code == 0
    assert holding("marzipan", site) and not holding("nougat", site)
    assert (site / "notebooks/data/signal.csv").exists() and not holding("marks.csv", site)
    put(site / "notebooks/CNAME")
    (course / "42-answers.ipynb").unlink()
    edited = site / "notebooks/42-answers.ipynb"
    original = edited.read_text()
    put(edited)
    assert "42-answers.ipynb would be lost" in build(course, site).output
    put(edited, original)
    assert build(course, site).exit_code == 0
    assert not holding("marzipan", site) and not holding("42-answers", site)
    assert (site / "notebooks/CNAME").exists() and (site / "from-another-command.csv").exists()


def test_a_releases_site_is_rebuilt_and_its_files_are_kept_outside_it(course):
    shutil.unpack_archive(RELEASED / "site-1.1.zip", site := course.with_name("site"))
    put(site / "notebooks/41-kept.ipynb", "edited in place")
    assert build(site / "notebooks", site).exit_code == 2  # its own source
    (course / "42-answers.ipynb").unlink()
    assert "site.earlier" in build(course, site).output
    assert not holding("marzipan", site)
    assert holding("edited in place", course.with_name("site.earlier"))


def test_slides_replace_only_their_own(course):
    shutil.unpack_archive(RELEASED / "site-1.1.zip", course)
    decks = course / "slides"
    old = (decks / "41-kept.html").read_bytes()
    arguments = ["slides", course / "41-kept.ipynb", "--no-run", "-o", decks]
    assert [convlab(*arguments).exit_code for _ in range(2)] == [0, 0]
    assert [path.read_bytes() for path in decks.glob("*.earlier*")] == [old]
    put(decks / "41-kept.html")
    assert "41-kept.html would be lost" in convlab(*arguments).output


def test_jupyterlite_gets_only_the_checks_and_data_that_its_chapters_need(course):
    checks = {
        "41-kept": "import helpers\n" + checking("41.1").replace("'41.1'", "f'41.{1}'"),
        "41-hidden": checking("41.9", """"Harder than '41.1'."  # like '41.1'"""),
        "42-answers": checking("42.1"),
    }
    for name, text in (checks | {"helpers": "", "exam": ""}).items():
        put(course / f"checks/{name}.py", text)
    write_sources(work := course.with_name("lite"), [course / "41-kept.ipynb"])
    names = {path.relative_to(work / "files").as_posix() for path in everything(work / "files")}
    assert names == {"41-kept.ipynb", "checks/41-kept.py", "checks/helpers.py", "data/signal.csv"}
    assert not holding("nougat", work / "files")
    shutil.unpack_archive(next(work.glob("pypi/convlab-*")), work / "wheel", "zip")
    assert not list(work.glob("wheel/convlab/notebooks/checks/*"))


def test_a_chapter_that_compiles_a_network_installs_onnx_in_the_browser(tmp_path):
    cells = [new_markdown_cell("# Chips"), new_code_cell('cl.compile_network("resnet18")')]
    put(path := tmp_path / "41-chips.ipynb", nbformat.writes(new_notebook(cells=cells)))
    write_sources(tmp_path / "lite", [path])
    notebook = nbformat.read(tmp_path / "lite/files" / path.name, as_version=4)
    assert notebook.cells[1].source.endswith(" onnx")


def test_an_output_in_svg_is_published_as_a_picture():
    data = {"image/svg+xml": "<svg/>", "text/plain": "<Figure>"}
    cell = new_code_cell(outputs=[nbformat.v4.new_output("display_data", data)])
    assert 'src="data:image/svg+xml;base64,PHN2Zy8+"' in chapter.outputs_as_html(cell)[0]


def test_what_is_published_has_no_saved_widgets_and_finds_a_picture_with_brackets(tmp_path):
    put(tmp_path / "pool (1).png", "pixels")
    saved = new_notebook(cells=[new_markdown_cell("![a](<pool (1).png>) ![b](pool%20(1).png)")])
    saved.metadata["widgets"] = {"state": "nougat"}
    put(path := tmp_path / "41-a.ipynb", nbformat.writes(saved))
    assert chapter.deck(*chapter.prepared([path], run=False)).count(b"base64,cGl4ZWxz") == 2
    assert "nougat" not in nbformat.writes(book.without_notes(saved))
