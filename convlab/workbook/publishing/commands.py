"""What `convlab slides` and `convlab book` do."""

from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from convlab._support.errors import ConvLabError
from convlab._support.files import write_file
from convlab._support.shipped import notebooks_folder
from convlab._support.wording import counted, some
from convlab.workbook.chapter_files import find_chapters
from convlab.workbook.publishing.book import require_room_for_book, write_book
from convlab.workbook.publishing.chapter import Chapter, prepared
from convlab.workbook.publishing.lite import require_lite, write_lite
from convlab.workbook.publishing.slides import deck


def make_slides(names: Sequence[str], output: Path, run: bool) -> str:
    """A chapter's number means the reader's own copy, if this folder has one."""
    paths = find_chapters(names, Path(), notebooks_folder())
    decks = [output / f"{path.stem}.html" for path in paths]
    if len(set(decks)) < len(decks):
        raise ConvLabError("two notebooks have one name, so one deck would be lost; rename one")
    for path, chapter in zip(decks, _with_progress(paths, run)):
        write_file(path, deck(chapter))
    return f"Wrote {counted(len(decks), 'deck')}: {some(decks, most=2)}."


def make_book(
    folder: Path, chapters: Path | None, run: bool, lite: bool, pyodide: Path | None
) -> str:
    require_room_for_book(folder)
    if lite := lite or pyodide is not None:
        require_lite(pyodide)
    paths = find_chapters([], chapters or notebooks_folder())
    warnings = write_book(folder, _with_progress(paths, run), lite)
    if lite:
        write_lite(folder / "lite", paths, pyodide)
    return f"{warnings}Wrote {counted(len(paths), 'chapter')}. Open {folder / 'index.html'}."


def _with_progress(paths: Sequence[Path], run: bool) -> list[Chapter]:
    return list(tqdm(prepared(paths, run), total=len(paths), unit="chapter", disable=None))
