"""The course as a static site. convlab writes Markdown, and Sphinx adds contents and search."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from io import StringIO
from pathlib import Path
from posixpath import dirname, join, normpath
from tempfile import TemporaryDirectory
from urllib.parse import quote, unquote

from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from convlab._support.errors import ConvLabError
from convlab._support.files import write_file
from convlab._support.shipped import shipped
from convlab.views.render.canvas import PAGE_ASSETS
from convlab.workbook.publishing.chapter import Chapter, outputs_as_html
from convlab.workbook.publishing.slides import deck

BUILT_BY_SPHINX = ".buildinfo"
SETTINGS = {
    "project": "convlab",
    "html_title": "convlab",
    "extensions": ["myst_parser", "sphinx.ext.githubpages"],
    "html_theme": "furo",
    "html_static_path": [str(Path(__file__).with_name("static"))],
    "html_css_files": ["book.css"],
    "html_js_files": ["book.js"],
    "html_show_copyright": False,
    "html_copy_source": False,
    "myst_heading_anchors": 3,
    "suppress_warnings": ["myst.header", "misc.highlighting_failure"],
}
NO_KERNEL = "Pictures here answer to the pointer. Controls and exercises need the notebook running."
FENCE = "`" * 7  # longer than any that a cell is likely to hold


def require_room_for_book(folder: Path) -> None:
    if (folder / "index.html").exists() and not (folder / BUILT_BY_SPHINX).exists():
        raise ConvLabError(f"{folder} holds another site, which would be lost; choose a new folder")


def write_book(folder: Path, chapters: Sequence[Chapter], has_lite: bool) -> str:
    """Build the site in `folder`, and return Sphinx's warnings."""
    manual = {f"docs/{path.name}": path.read_bytes() for path in shipped("docs").glob("*.*")}
    pages = {name: content.decode() for name, content in manual.items() if name.endswith(".md")}
    pages |= {f"notebooks/{each.path.stem}.md": _page(each, has_lite) for each in chapters}
    pages["index.md"] = _front_page(pages)
    sources = manual | {
        name: _with_links_to(pages, name, text).encode() for name, text in pages.items()
    }
    with TemporaryDirectory() as temporary:
        warnings = _sphinx(sources, Path(temporary))
        copy_site(Path(temporary, "site"), folder)
    for chapter in chapters:
        write_file(folder / "slides" / f"{chapter.path.stem}.html", deck(chapter))
        write_file(folder / "notebooks" / chapter.path.name, chapter.path.read_bytes())
    return warnings


def copy_site(site: Path, folder: Path) -> None:
    for path in filter(Path.is_file, site.rglob("*")):
        write_file(folder / path.relative_to(site), path.read_bytes())


def _sphinx(sources: Mapping[str, bytes], work: Path) -> str:
    for name, content in sources.items():
        write_file(work / "source" / name, content)
    warnings = StringIO()
    with docutils_namespace():
        folders = work / "source", None, work / "site", work / "trees"
        Sphinx(*folders, "html", dict(SETTINGS), status=None, warning=warnings).build()
    return warnings.getvalue().replace(f"{work / 'source'}/", "")


def _front_page(pages: Collection[str]) -> str:
    """The README, and the contents: chapters by number, then the manual in the README's order."""
    readme = shipped("README.md").read_text("utf-8")
    chapters = sorted(name for name in pages if name.startswith("notebooks/"))
    manual = sorted(set(pages) - set(chapters), key=lambda name: readme.rfind(f"]({name})"))
    title, introduction, rest = readme.split("\n\n", 2)
    contents = [
        _directive("toctree", f":caption: {caption}\n:titlesonly:\n{option}\n" + "\n".join(names))
        for caption, option, names in [("Chapters", "", chapters), ("Manual", ":hidden:\n", manual)]
    ]
    return "\n\n".join([title, introduction, *contents, rest])


def _page(chapter: Chapter, has_lite: bool) -> str:
    name = quote(chapter.path.stem)
    ways = {
        "Run it in your browser": has_lite and f"../lite/lab/index.html?path={name}.ipynb",
        "Slides": f"../slides/{name}.html",
        "Download the notebook": f"{name}.ipynb",
    }
    links = " · ".join(f'<a href="{link}">{words}</a>' for words, link in ways.items() if link)
    start = _directive("raw", f'<p class="ways">{links}<br>{NO_KERNEL}</p>{PAGE_ASSETS}', "html")
    body = "\n\n".join(_blocks(chapter))
    has_title = f"# {chapter.title}" in body.splitlines()
    return "\n\n".join([start, *([] if has_title else [f"# {chapter.title}"]), body])


def _blocks(chapter: Chapter) -> Iterator[str]:
    for cell in chapter.cells:
        if cell.cell_type == "markdown":
            yield cell.source
        elif cell.cell_type == "code":
            yield f"{FENCE}python\n{cell.source}\n{FENCE}"
            yield from (_directive("raw", html, "html") for html in outputs_as_html(cell))


def _directive(name: str, body: str, argument: str = "") -> str:
    return f"{FENCE}{{{name}}} {argument}\n{body}\n{FENCE}"


def _with_links_to(pages: Collection[str], name: str, text: str) -> str:
    """Point links at the site's own pages. One to any other file of the project becomes text."""

    def mended(link: re.Match[str]) -> str:
        if not link["path"]:
            return link[0]
        path = link["path"].replace(".ipynb", ".md").replace("README.md", "index.md")
        is_page = normpath(join(dirname(name), unquote(path))) in pages
        return f"[{link['words']}]({path}{link['place']})" if is_page else link["words"]

    # Code is matched too, so that it is passed over: f[i](x) is no link.
    code = r"(?P<ticks>`+).*?(?P=ticks)"
    link = r"(?<!!)\[(?P<words>[^\]\n]+)\]\((?!\w+:)(?P<path>[^)#\s]+)(?P<place>[^)\s]*)\)"
    return re.sub(f"{link}|{code}", mended, text, flags=re.DOTALL)
