"""Slides, the static site, and what JupyterLite is built from."""

import os
import re
import shutil
import subprocess
import sys
from io import BytesIO
from urllib.parse import unquote
from zipfile import ZipFile

import nbformat
import pytest
from nbconvert import SlidesExporter
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from typer.testing import CliRunner

from convlab.workbook.cli import app
from convlab.workbook.publishing.lite import lite_sources
from tests.chapters import CHAPTERS, NOTEBOOKS, chapter_path

AWKWARD = "</script><b id='injected'>"
OWN = [
    new_markdown_cell(
        "# 41 · Mine {{ 7 * 7 }}\n\nSee [the first](01-convolution.ipynb), `a[0](b)`."
    ),
    new_code_cell(f"import convlab as cl\nprint({AWKWARD!r})"),
    new_code_cell(f"cl.plan_network({{{AWKWARD!r}: cl.matmul(1, 4, 4)}})"),
    new_code_cell("print(*range(200), sep='\\n')"),
    new_markdown_cell("\n\n".join(f"Paragraph {number} about marmalade." for number in range(40))),
]


def convlab(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    chapters, site = tmp_path_factory.mktemp("chapters"), tmp_path_factory.mktemp("site")
    shutil.copy(chapter_path(1), chapters)
    nbformat.write(new_notebook(cells=OWN), chapters / "41-mine.ipynb")
    result = convlab("book", site, "--chapters", chapters)
    assert result.exit_code == 0 and "WARNING" not in result.output, result.output
    return site


@pytest.fixture(scope="module")
def page(lab_session):
    # A process can have only one Playwright, so this is another page of JupyterLab's browser.
    page = lab_session.page.context.browser.new_page(viewport={"width": 1280, "height": 720})
    outside = []
    page.route(re.compile("^http"), lambda route: (outside.append(route), route.abort()))
    page.set_default_timeout(120_000)
    yield page
    page.close()
    assert outside == []


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_every_chapter_is_cut_into_slides(path):
    cells = nbformat.read(path, as_version=4).cells
    kinds = [cell.metadata["slideshow"]["slide_type"] for cell in cells]
    assert kinds.count("slide") >= 5


def test_nbconvert_makes_many_slides_of_a_chapter():
    html, _ = SlidesExporter().from_filename(chapter_path(1))
    assert html.count("<section") > 20


def test_a_deck_from_stored_outputs_holds_its_pictures(tmp_path):
    assert convlab("slides", "2", "--no-run", "-o", tmp_path).exit_code == 0
    html = (tmp_path / "02-transforms.html").read_text("utf-8")
    assert html.count("data:image/png") == chapter_path(2).read_text().count('"image/png": "')


def test_every_link_in_the_site_leads_somewhere_and_nothing_is_fetched(book):
    for path in book.rglob("*.html"):
        html = re.sub(r"(?s)(<script[^>]*>).*?</script>", r"\1", path.read_text("utf-8"))
        assert not re.search(r'<(script|link|img)[^>]*(src|href)="(https?:)?//', html), path
        for link in re.findall(r'(?:href|src)="(?!\w+:)([^"#?]+)', html):
            assert (path.parent / unquote(link)).exists(), f"{path}: {link}"
    manual = {path.stem for path in (NOTEBOOKS.parent / "docs").glob("*.md")}
    assert {path.stem for path in (book / "docs").glob("*.html")} == manual


def test_pictures_in_the_site_answer_to_the_pointer(book, page):
    page.goto((book / "notebooks" / "01-convolution.html").as_uri())
    picture = page.locator(".cl-canvas").first
    before = picture.locator(".cl-caption").inner_text()
    picture.locator(".cl-drawing").press("ArrowRight")
    assert picture.locator(".cl-caption").inner_text() != before
    picture.locator(".cl-drawing").press("Escape")
    picture.locator(".cl-drawing").hover(position={"x": 30, "y": 50})
    assert "x[0]" in picture.locator(".cl-caption").inner_text()


def test_search_finds_a_chapter(book, page):
    page.goto(f"{(book / 'search.html').as_uri()}?q=marmalade")
    assert "41 · Mine" in page.locator(".search li").first.inner_text()


@pytest.mark.parametrize("name", ["notebooks/41-mine.html", "slides/41-mine.html"])
def test_a_lecturers_text_stays_text(book, page, name):
    page.goto((book / name).as_uri())
    text = page.locator("body").text_content()
    assert "{{ 7 * 7 }}" in text and "a[0](b)" in text
    assert page.locator("svg text", has_text="</script>").count() > 0
    assert page.locator("#injected").count() == 0


@pytest.mark.parametrize("name", ["01-convolution", "41-mine"])
def test_every_slide_fits_the_screen_and_keys_reach_the_last(book, page, name):
    page.goto((book / "slides" / f"{name}.html").as_uri())
    count = int(page.locator("#place").inner_text().split("/")[1])
    assert count > 4
    for _ in range(count):
        last = page.locator(".shown > *").last.bounding_box()
        assert last["y"] + last["height"] <= 690 and last["x"] + last["width"] <= 1280
        page.keyboard.press("ArrowRight")
    assert page.locator("#place").inner_text() == f"{count} / {count}"


def test_mistakes_are_refused_and_nothing_is_lost(tmp_path):
    (tmp_path / "index.html").write_text("my home page")
    (tmp_path / "07-text.ipynb").write_text("not JSON")
    for arguments, words in [
        (["book", tmp_path], "holds another site"),
        (["book", tmp_path / "new", "--chapters", tmp_path / "none"], "no chapter"),
        (["slides", tmp_path / "07-text.ipynb"], "not a notebook"),
        (["slides", "77"], "no chapter 77"),
    ]:
        result = convlab(*arguments)
        assert result.exit_code == 2 and words in result.output
    assert (tmp_path / "index.html").read_text() == "my home page"


def test_jupyterlites_wheels_run_a_chapter_without_the_libraries_that_it_lacks(tmp_path):
    sources = dict(lite_sources([chapter_path(1)]))
    for name in filter(lambda name: name.endswith(".whl"), sources):
        ZipFile(BytesIO(sources[name])).extractall(tmp_path)
    notebook = nbformat.reads(sources["files/01-convolution.ipynb"].decode(), as_version=4)
    install, *cells = (cell.source for cell in notebook.cells if cell.cell_type == "code")
    assert install.startswith("%pip install -q convlab==")
    absent = ["matplotlib", "PIL", "ml_dtypes", "onnx", "pandas", "psutil", "nbformat", "typer"]
    code = [f"import sys; sys.modules.update(dict.fromkeys({absent}))", *cells]
    code.append("print(cl.__file__, list(window._repr_mimebundle_()[0]))")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", "\n".join(code)]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert str(tmp_path) in printed and "widget-view" in printed
