"""A chapter made ready for the public: cut into slides, with no kernel and no speaker's notes.

Its deck is one HTML file, with reveal.js in it, that works offline.
"""

import re
from base64 import b64encode
from collections.abc import Collection, Iterator, Sequence
from html import escape
from mimetypes import guess_type
from pathlib import Path
from posixpath import join, normpath
from typing import NamedTuple
from urllib.parse import unquote

from jinja2 import Template
from nbconvert.filters import markdown2html_mistune, strip_ansi
from nbformat import NotebookNode
from pygments import formatters, highlight, lexers
from tqdm import tqdm

from convlab._support import ConvLabError, counted, refusals_at, some
from convlab._support.files import notebooks_folder, read_bytes, require_replaceable, write_output
from convlab.views.render.canvas import PAGE_ASSETS
from convlab.workbook import chapter_files
from convlab.workbook.stopping import threads

# With this in a kernel's environment, a picture is data that the page draws and lights by itself.
AS_PAGE = {"CONVLAB_PAGE": "1"}
CODE = r"(?P<ticks>`+).*?(?P=ticks)"  # matched so that it is passed over: f[i](x) is no link
LINK = r"(?<!!)\[(?P<words>[^\]\n]+)\]\((?!\w+:)(?P<path>[^)#\s]+)(?P<place>[^)\s]*)\)"
PICTURE = (  # in Markdown, in HTML, or as the target of a reference
    r"""(?P<start>!\[[^\]\n]*\]\(|<img\s[^>]*?src=["']|\n\[[^\]\n]+\]: +)<?(?!https?:|data:|/)"""
    r"""(?P<path>(?:[^()"'<>\n]|\([^()\n]*\))+\.(?i:png|jpe?g|gif|svg|webp))>?"""
)
HERE = Path(__file__).parent
IN_EARLIER_DECKS = b'<button id="theme">Light or dark (D)</button>'
CODE_STYLES = {"light": "default", "dark": "github-dark"}


class Chapter(NamedTuple):
    path: Path
    title: str
    cells: Sequence[NotebookNode]


def prepared(paths: Sequence[Path], run: bool) -> list[Chapter]:
    """Without `run`, pictures are the stills that the notebooks store."""

    def prepare(path: Path) -> Chapter:
        notebook = chapter_files.read_notebook(path)
        add_slide_breaks(notebook)
        if run:
            chapter_files.execute(notebook, path, AS_PAGE)
        for cell in chapter_files.without_notes(notebook).cells:
            if cell.cell_type == "markdown":
                cell.source = _with_pictures(cell, path)
        return Chapter(path, chapter_files.title_of(notebook) or path.stem, notebook.cells)

    with threads() as (pool, _):
        return list(tqdm(pool.map(prepare, paths), total=len(paths), unit="chapter", disable=None))


def _with_pictures(cell: NotebookNode, notebook: Path) -> str:
    """The cell's text, holding the files and attachments that it shows, to work from anywhere."""

    def embedded(found: re.Match[str]) -> str:
        if not (name := unquote(found["path"] or "")):
            return found[0]
        for kind, data in cell.get("attachments", {}).get(name.partition(":")[2], {}).items():
            return f"{found['start']}data:{kind};base64,{''.join(data.split())}"
        with refusals_at(f"{notebook} shows {name}"):
            content = read_bytes(notebook.parent / name, chapter_files.LARGEST_NOTEBOOK)
        return f"{found['start']}data:{guess_type(name)[0]};base64,{b64encode(content).decode()}"

    return re.sub(f"{PICTURE}|{CODE}", embedded, cell.source, flags=re.DOTALL)


def with_links_to(pages: Collection[str], folder: str, text: str) -> str:
    """Point links from `folder` at these pages. One to any other file would be dead, so is text."""

    def fixed(link: re.Match[str]) -> str:
        if not link["path"]:
            return link[0]
        path = link["path"].replace(".ipynb", ".md").replace("README.md", "index.md")
        is_page = normpath(join(folder, unquote(path))) in pages
        return f"[{link['words']}]({path}{link['place']})" if is_page else link["words"]

    return re.sub(f"{LINK}|{CODE}", fixed, text, flags=re.DOTALL)


def add_slide_breaks(notebook: NotebookNode) -> None:
    """Give each cell that has none a slide type. The deck itself breaks a slide that is full."""
    previous = None
    for cell in notebook.cells:
        slideshow = cell.metadata.setdefault("slideshow", {})
        if slideshow.setdefault("slide_type", _slide_type(cell, previous)) not in ("skip", "notes"):
            previous = cell


def _slide_type(cell: NotebookNode, previous: NotebookNode | None) -> str:
    is_text = cell.cell_type == "markdown"
    if previous is None or (is_text and re.search(r"^#{1,3} ", cell.source, re.MULTILINE)):
        return "slide"
    if not is_text and re.fullmatch(r"((import|from) .*\s*)*", cell.source):
        return "skip"
    has_picture = any("image/png" in output.get("data", {}) for output in cell.get("outputs", []))
    if has_picture or (is_text and previous.cell_type == "code"):
        return "subslide"
    # The room must have time to predict before it sees the answer.
    return "fragment" if "**Predict" in previous.source else "-"


def outputs_as_html(cell: NotebookNode) -> list[str]:
    return [f'<div class="output">{_as_html(output)}</div>' for output in cell.get("outputs", [])]


def _as_html(output: NotebookNode) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return str(data["text/html"])
    if "text/markdown" in data:
        return markdown2html_mistune(data["text/markdown"])
    text = data.get("text/plain") or output.get("text") or "\n".join(output.get("traceback", []))
    for kind in filter(data.__contains__, ("image/png", "image/jpeg", "image/svg+xml")):
        width = output.metadata.get(kind, {}).get("width", "")
        content = b64encode(data[kind].encode()).decode() if "svg" in kind else data[kind]
        source = f"data:{kind};base64,{''.join(content.split())}"
        return f'<img src="{escape(source)}" width="{escape(str(width))}" alt="{escape(text)}">'
    return f"<pre>{escape(strip_ansi(text))}</pre>"


def make_slides(names: Sequence[str], output: Path, run: bool) -> str:
    """A chapter's number means the reader's own copy, if this folder has one."""
    paths = chapter_files.find_chapters(names, Path(), notebooks_folder())
    decks = [output / f"{path.stem}.html" for path in paths]
    if len(set(decks)) < len(decks):
        raise ConvLabError("two notebooks have one name, so one deck would be lost; rename one")
    for path in decks:  # an earlier release kept no ledger, so its deck is set aside
        if not (path.is_file() and IN_EARLIER_DECKS in path.read_bytes()):
            require_replaceable(path)
    for path, chapter in zip(decks, prepared(paths, run)):
        write_output(path, deck(chapter))
    return f"Wrote {counted(len(decks), 'deck')}: {some(decks, most=2)}."


def deck(chapter: Chapter) -> bytes:
    slides: list[list[tuple[str, bool]]] = [[]]  # of parts: HTML, and whether it waits for a key
    for cell in chapter.cells:
        slide_type = cell.metadata["slideshow"]["slide_type"]
        if slide_type == "skip":
            continue
        if slide_type.endswith("slide"):
            slides.append([])
        for position, part in enumerate(_parts(cell)):
            if position and re.match(r"<h[123]", part):  # text can end one topic and start the next
                slides.append([])
            slides[-1].append((part, slide_type == "fragment"))
    styles = {theme: formatters.HtmlFormatter(style=style) for theme, style in CODE_STYLES.items()}
    reveal = {path.name: path.read_text("utf-8") for path in (HERE / "reveal").iterdir()}
    template = Template((HERE / "slides.html").read_text("utf-8"), autoescape=True)
    return template.render(
        title=chapter.title, slides=slides, styles=styles, reveal=reveal, pictures=PAGE_ASSETS
    ).encode()


def _parts(cell: NotebookNode) -> Iterator[str]:
    if cell.cell_type == "markdown":
        html = markdown2html_mistune(with_links_to((), "", cell.source))  # a deck stands alone
        yield from filter(None, re.split(r"(?=<h[123])", html))
    elif cell.cell_type == "code":
        yield highlight(cell.source, lexers.PythonLexer(), formatters.HtmlFormatter(linespans="L"))
        yield from outputs_as_html(cell)
