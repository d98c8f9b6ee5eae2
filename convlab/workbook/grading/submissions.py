"""Tell which chapter each notebook of a download is, and which files go along with it."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from convlab._support import ConvLabError, notebooks_folder, some
from convlab.exercises import NUMBER
from convlab.workbook.checking import SHIPPED, exercises_of, numbered
from convlab.workbook.grading.download import Download, Received
from convlab.workbook.grading.owners import find_owners

CHECK_CALL = re.compile(rf"""\bcheck\(\s*["']{NUMBER}["'](?:\s*,\s*([^\W\d]\w*)\s*,?\s*\))?""")
MOST_COMPANIONS = 200


class _Cell(BaseModel):
    cell_type: str
    source: str | list[str] = ""


class _Notebook(BaseModel):
    """All that marking needs. Kernel names, tags and stored outputs are left behind."""

    cells: list[_Cell]


class Course:
    """The chapters that can be marked: those that ship, and those of a lecturer's `checks`."""

    def __init__(self, checks: Path | None = None) -> None:
        files = [*numbered(SHIPPED).items(), *numbered(checks).items()]
        # Reading them all now finds a broken file before any student's notebook runs.
        self.exercises = {number: exercises_of(number, checks) for number in sorted(dict(files))}
        stems = {path.stem.lower(): number for number, paths in files for path in paths}
        self.stems = {stem: number for stem, number in stems.items() if not stem.isdecimal()}
        shipped = {path.stem for path in notebooks_folder().rglob("*.ipynb")}
        self.without_exercises = shipped - self.stems.keys()
        self.titles = [*self.stems, *(stem for stem in shipped if stem[0].isdecimal())]

    def submissions(self, source: Path, skip: Collection[Path] = ()) -> list[Received]:
        files = Download(source, skip).files
        for file in files:
            file.note, file.inner = file.problem, file.path  # until more is known
            if file.is_notebook:
                self._read(file)
        find_owners(files, source.resolve().name.removesuffix(".zip"), self.titles)
        return files

    def _read(self, file: Received) -> None:
        named = [number for stem, number in self.stems.items() if stem in file.path.name.lower()]
        try:
            cells = _Notebook.model_validate(json.loads(file.read())).cells
        except (ValueError, RecursionError) as error:
            cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            file.note = file.note or f"this is not a readable notebook ({cause}); ask for it again"
            file.chapter = named[0] if named else None
            return
        file.code = tuple("".join(cell.source) for cell in cells if cell.cell_type == "code")
        prose = "\n".join("".join(cell.source) for cell in cells if cell.cell_type == "markdown")
        calls = CHECK_CALL.findall(code := "\n".join(file.code))
        checked, answers = [int(number) for number, _ in calls], [name for _, name in calls if name]
        titled = [int(number) for number in re.findall(r"^# (\d{1,4}) · ", prose, re.MULTILINE)]
        # By its checks, or else its title, or else its name: students rename files freely.
        clues = [number for number, _ in Counter(checked or titled or named).most_common()]
        chapter = next((number for number in clues if number in self.exercises), None)
        if chapter is None:
            if checked or file.path.stem not in self.without_exercises:
                why = clues and f"there are no checks for chapter {clues[0]}; give --checks"
                file.note = f"not marked: {why or 'it belongs to no known chapter'}"
        elif answers and chapter not in named and self._is_another(chapter, code):
            why = f"its answers ({some(answers)}) are not those of the known chapter {chapter}"
            file.note = f"not marked: {why}; if it is your own, give --checks"
        else:
            file.chapter = chapter
            if others := some(number for number in clues if number != chapter):
                file.note = f"marked as chapter {chapter}, though it also has checks of {others}"

    def _is_another(self, chapter: int, code: str) -> bool:
        """A lecturer's chapter may have a shipped one's number. The answers' names tell which."""
        words = set(re.findall(r"\w+", code))
        known = {exercise.name for exercise in self.exercises[chapter]}
        shipped = {exercise.name for exercise in exercises_of(chapter)}
        return not known & words and (known == shipped or bool(shipped & words))


def companions(notebook: Received, found: Sequence[Received]) -> dict[str, bytes]:
    """A student's modules and data, beside a notebook or below, under the names that it uses."""
    folder, files = notebook.inner.parent, {}
    own = (e for e in found if notebook in e.users or () != e.students == notebook.students)
    useful = (each for each in own if each.is_companion and each.inner.is_relative_to(folder))
    nearest = sorted(useful, key=lambda each: len(each.inner.parts))[:MOST_COMPANIONS]
    for each in sorted(nearest, key=lambda each: each.attempt):
        with suppress(ConvLabError):  # a notebook that needs it will say that it is missing
            if ":" not in (name := str(each.inner.relative_to(folder))):  # no drive, on Windows
                files[name] = each.read()
    if any(student.platform == "Canvas" for student in notebook.students):
        # Canvas calls a second upload of helpers.py helpers-1.py.
        files = {re.sub(r"-\d+(\.\w+)$", r"\1", name): files[name] for name in files} | files
    return files
