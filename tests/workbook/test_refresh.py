import nbformat
from typer.testing import CliRunner

from convlab.workbook.refresh import app


def refresh(folder, *chapters):
    return CliRunner().invoke(app, [*chapters, "--folder", str(folder)], catch_exceptions=False)


def write(path, *code):
    cells = [nbformat.v4.new_code_cell(source) for source in code]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)


def test_refreshing_twice_stores_the_same_pictures_and_no_widgets(tmp_path, monkeypatch):
    chapter, other = tmp_path / "07-a.ipynb", tmp_path / "08-b.ipynb"
    write(chapter, "import convlab as cl; cl.views.passes()", "cl.check('2.1', lambda *_: 0)")
    write(other, "1 / 0")
    assert refresh(tmp_path, "7").exit_code == 0
    stored = chapter.read_text()
    assert "image/png" in stored and "jupyter.widget" not in stored and "slide_type" in stored

    untouched = other.read_text()
    monkeypatch.setenv("CONVLAB_SEED", "5")
    assert refresh(tmp_path).exit_code == 2
    assert chapter.read_text() == stored and other.read_text() == untouched


def test_an_unknown_chapter_is_refused(tmp_path):
    result = refresh(tmp_path, "42")
    assert result.exit_code == 2 and "no chapter 42" in result.output


def test_a_notebook_that_is_saved_while_it_runs_is_left_as_saved(tmp_path):
    write(tmp_path / "07-a.ipynb", "open('07-a.ipynb', 'w').write('edited')")
    assert refresh(tmp_path, "7").exit_code == 2
    assert (tmp_path / "07-a.ipynb").read_text() == "edited"
