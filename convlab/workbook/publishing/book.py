"""The course as a static site. convlab writes Markdown, and Sphinx adds contents and search.

With JupyterLite, the chapters also run in the reader's browser.
"""

import logging
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from html import escape
from importlib.metadata import distribution, version
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from posixpath import dirname
from subprocess import PIPE, STDOUT
from tempfile import TemporaryDirectory
from urllib.parse import quote

import nbformat
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from convlab._support import ConvLabError, counted, files, notebooks_folder
from convlab._support.files import PACKAGE, shipped
from convlab.exercises import NUMBER
from convlab.views.render.canvas import PAGE_ASSETS
from convlab.workbook.chapter_files import chapter_data, find_chapters, read_notebook, without_notes
from convlab.workbook.checking import CHECKS, SHIPPED, numbered, read_checks
from convlab.workbook.publishing import chapter as chapters
from convlab.workbook.publishing.chapter import Chapter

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
OF_A_CHAPTER = ("notebooks/{}.ipynb", "notebooks/{}.html", "slides/{}.html")
PARTS = ("notebooks", "slides", "lite", "docs", "_static", "_images")
NO_KERNEL = "Pictures here answer to the pointer. Controls and exercises need the notebook running."
SVG = re.compile(r"!\[([^\]\n]*)\]\((data:image/svg[^)\s]*)[^)]*\)")
FENCE = "`" * 7  # longer than any that a cell is likely to hold
# Pyodide has these itself.
FROM_PYODIDE = ["numpy", "pillow", "pydantic", "pyyaml", "tqdm"]
# These go into the site as they are installed here, since widgets must match their JavaScript.
FROM_HERE = ["anywidget", "cloudpickle", "comm", "ipywidgets", "lazy_loader", "psygnal"]
# Large, so only a chapter that makes one of these calls asks for the library.
ON_DEMAND = {"onnx": r"(digits|(run|compile)_network|largest_batch)\(", "pandas": r"to_frame\("}
EXERCISE = re.compile(rf"""(?<=["'])({NUMBER})(?=["'])""")  # in code, and not in a remark
KERNEL = {"name": "python", "display_name": "Python (Pyodide)", "language": "python"}


def make_book(
    folder: Path, source: Path | None, run: bool, lite: bool, pyodide: Path | None
) -> str:
    """Build the site elsewhere, so that `folder` changes only if all went well."""
    if pyodide and not (pyodide / "pyodide-lock.json").is_file():
        raise ConvLabError(f"{pyodide} has no pyodide-lock.json; give the unpacked distribution")
    lite = lite or pyodide is not None
    if lite and not all(map(find_spec, ["jupyterlite_pyodide_kernel", "wheel"])):
        raise ConvLabError('JupyterLite needs the lite extra; run `pip install ".[lite]"`')
    paths = find_chapters([], source or notebooks_folder())
    if paths[0].parent.resolve().is_relative_to((folder / "notebooks").resolve()):
        raise ConvLabError(f"the site would replace {paths[0]}; choose another folder for it")
    manual = {f"docs/{path.stem}.html" for path in shipped("docs").glob("*.md")}
    ours = [form.format(path.stem) for path in paths for form in OF_A_CHAPTER]
    data = [f"notebooks/{name}" for path in paths for name in chapter_data(path)]
    _make_room(folder, ["index.html", "search.html", *manual, *ours, *data], clear=False)
    with TemporaryDirectory() as temporary:
        site = Path(temporary, "site")
        warnings = _write_site(site, chapters.prepared(paths, run), lite)
        if lite:
            _write_lite(site, paths, pyodide)
        names = [path.relative_to(site) for path in site.rglob("*") if path.is_file()]
        warnings += _make_room(folder, names, clear=True)
        for name in names:
            files.write_output(folder / name, (site / name).read_bytes(), folder)
    # The ledger is public too, so it must not name a chapter that is gone.
    files.write_file(folder / files.LEDGER, "".join(files.ledger_of(folder)).encode())
    return f"{warnings}Wrote {counted(len(paths), 'chapter')}. Open {folder / 'index.html'}."


def _make_room(folder: Path, names: Collection[str | Path], clear: bool) -> str:
    """Stop if a site with these files would lose one. To `clear` is to remove what it outdates."""
    new, known = {folder / name for name in names}, {*files.ledger_of(folder).values()}
    script = folder / "_static" / "book.js"
    if script not in known and script.is_file() and b"followTheme" in script.read_bytes():
        # An earlier release kept no ledger, so any file may have been edited. They are kept, but
        # outside the site, since they may hold what is no longer to be public.
        stems = [page.stem for page in folder.glob("notebooks/*.html")]
        old = {folder / form.format(stem) for stem in stems for form in OF_A_CHAPTER}
        spare = files.spare_for(folder.resolve())
        for path in filter(Path.is_file, {*new, *old, *folder.glob("lite/**/*")} if clear else ()):
            files.write_file(spare / path.relative_to(folder), path.read_bytes())
            path.unlink()
        return f"Kept the earlier site's files in {spare}.\n"
    # Other commands may have written to this folder too, but not to these parts of it.
    stale = {path for path in known - new if path.relative_to(folder).parts[0] in PARTS}
    files.require_replaceable(*sorted(new | stale), root=folder)
    for path in stale if clear else ():
        path.unlink()
        with suppress(OSError):
            path.parent.rmdir()
    return ""


def _write_site(site: Path, published: Sequence[Chapter], has_lite: bool) -> str:
    """Returns Sphinx's warnings. Its sources and working files go beside `site`."""
    docs, source, warnings = shipped("docs"), site.with_name("source"), StringIO()
    pages = {f"notebooks/{each.path.stem}.md": _page(each, has_lite) for each in published}
    for path in filter(Path.is_file, docs.rglob("*")):
        name = path.relative_to(docs.parent).as_posix()
        if path.suffix == ".md":
            pages[name] = path.read_text("utf-8")
        else:
            files.write_file(source / name, path.read_bytes())
    pages["index.md"] = _front_page(pages)
    for name, text in pages.items():
        files.write_file(source / name, chapters.with_links_to(pages, dirname(name), text).encode())
    with docutils_namespace():
        folders = source, None, site, site.with_name("trees")
        Sphinx(*folders, "html", dict(SETTINGS), status=None, warning=warnings).build()
    for chapter in published:
        for name, path in chapter_data(chapter.path).items():
            files.write_file(site / "notebooks" / name, path.read_bytes())
        download = nbformat.writes(without_notes(read_notebook(chapter.path)))
        files.write_file(site / "notebooks" / chapter.path.name, download.encode())
        files.write_file(site / "slides" / f"{chapter.path.stem}.html", chapters.deck(chapter))
    return warnings.getvalue().replace(f"{source}/", "")


def _front_page(pages: Collection[str]) -> str:
    """The README, and the contents: chapters by number, then the manual in the README's order."""
    readme = shipped("README.md").read_text("utf-8")
    course = sorted(name for name in pages if name.startswith("notebooks/"))
    manual = sorted(set(pages) - set(course), key=lambda name: readme.rfind(f"]({name})"))
    title, introduction, rest = readme.split("\n\n", 2)
    contents = [
        _directive("toctree", f":caption: {caption}\n:titlesonly:\n{option}\n" + "\n".join(names))
        for caption, option, names in [("Chapters", "", course), ("Manual", ":hidden:\n", manual)]
    ]
    return "\n\n".join([title, introduction, *contents, rest])


def _page(chapter: Chapter, has_lite: bool) -> str:
    name = quote(chapter.path.stem)
    ways = {
        "Run it in your browser": has_lite and f"../lite/lab/index.html?path={name}.ipynb",
        "Slides": f"../slides/{name}.html",
        "Download the notebook": f"{name}.ipynb",
    } | {escape(data): quote(data) for data in chapter_data(chapter.path)}
    links = " · ".join(f'<a href="{link}">{words}</a>' for words, link in ways.items() if link)
    start = _directive("raw", f'<p class="ways">{links}<br>{NO_KERNEL}</p>{PAGE_ASSETS}', "html")
    body = "\n\n".join(_blocks(chapter))
    has_title = f"# {chapter.title}".split() in map(str.split, body.splitlines())
    return "\n\n".join([start, *([] if has_title else [f"# {chapter.title}"]), body])


def _blocks(chapter: Chapter) -> Iterator[str]:
    for cell in chapter.cells:
        if cell.cell_type == "markdown":
            # MyST takes an embedded SVG only as HTML.
            yield SVG.sub(lambda it: f'<img alt="{escape(it[1])}" src="{it[2]}">', cell.source)
        elif cell.cell_type == "code":
            yield f"{FENCE}python\n{cell.source}\n{FENCE}"
            yield from (_directive("raw", html, "html") for html in chapters.outputs_as_html(cell))


def _directive(name: str, body: str, argument: str = "") -> str:
    return f"{FENCE}{{{name}}} {argument}\n{body}\n{FENCE}"


def _write_lite(site: Path, paths: Sequence[Path], pyodide: Path | None) -> None:
    """Without a `pyodide` of your own, readers' browsers fetch it from its public network."""
    write_sources(work := site.with_name("lite"), paths)
    if pyodide:
        shutil.copytree(pyodide, work / "static" / "pyodide")
    command = [sys.executable, "-m", "jupyterlite_core", "build", "--no-sourcemaps"]
    command += ["--apps", "lab", "--output-dir", str(site / "lite")]
    done = subprocess.run(command, cwd=work, stdout=PIPE, stderr=STDOUT, text=True)
    if done.returncode:
        raise ConvLabError(f"JupyterLite could not build the site:\n{done.stdout[-2000:]}")


def write_sources(work: Path, paths: Sequence[Path]) -> None:
    """JupyterLite offers what is in `files` to the reader, and what is in `pypi` to `%pip`."""
    ours = {
        f"convlab/{path.relative_to(PACKAGE).as_posix()}": path
        for path in PACKAGE.rglob("*.*")
        if path.suffix != ".pyc" and path.relative_to(PACKAGE).parts[0] not in ("docs", "notebooks")
    }
    digits = (notebooks_folder() / "digits").glob("*.*")
    ours |= {f"convlab/notebooks/digits/{path.name}": path for path in digits}
    for path in paths:
        notebook = without_notes(read_notebook(path))
        text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
        ours |= {f"convlab/notebooks/{name}": file for name, file in _checks(text, SHIPPED)}
        own = [] if path.parent.samefile(SHIPPED.parent) else _checks(text, path.parent / CHECKS)
        for name, file in [*own, *chapter_data(path).items()]:
            files.write_file(work / "files" / name, file.read_bytes())
        wanted = [name for name, calls in ON_DEMAND.items() if re.search(calls, text)]
        install = " ".join([f"%pip install -q convlab=={version('convlab')}", *wanted])
        notebook.cells.insert(1, nbformat.v4.new_code_cell(install, id="install"))
        notebook.metadata["kernelspec"] = KERNEL
        files.write_file(work / "files" / path.name, nbformat.writes(notebook).encode())
    _wheel(work / "pypi", "convlab", ours, [*FROM_PYODIDE, *FROM_HERE])
    for name in FROM_HERE:
        _wheel(work / "pypi", name, _installed(name), [])


def _checks(text: str, folder: Path) -> Iterator[tuple[str, Path]]:
    """The files with an exercise that a chapter's `text` checks, and what those files use."""
    for number, chapter in set(EXERCISE.findall(text)):
        for path in numbered(folder).get(int(chapter), []):
            if any(each.number == number for each in read_checks(int(chapter), [path])):
                needed = {path.name: path} | chapter_data(path)
                yield from ((f"{CHECKS}/{name}", file) for name, file in needed.items())


def _installed(name: str) -> dict[str, Path]:
    """A library's own files and its licence, without what was compiled for this computer."""
    return {
        file.as_posix(): Path(file.locate())
        for file in distribution(name).files or []
        if (file.parts[0] == name or "LICENSE" in file.name)
        and file.parts[0] != ".."
        and file.suffix not in (".pyc", ".so", ".pyd")
    }


def _wheel(folder: Path, name: str, contents: Mapping[str, Path], needs: Sequence[str]) -> None:
    from wheel.wheelfile import WheelFile

    logging.getLogger("wheel").setLevel(logging.WARNING)  # it would list every file
    about = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version(name)}"]
    about += [f"Requires-Dist: {need}" for need in needs]
    folder.mkdir(exist_ok=True)
    with WheelFile(folder / f"{name}-{version(name)}-py3-none-any.whl", "w") as wheel:
        for place, path in contents.items():
            wheel.writestr(place, path.read_bytes())
        wheel.writestr(f"{wheel.dist_info_path}/METADATA", "\n".join(about))
        wheel.writestr(f"{wheel.dist_info_path}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
