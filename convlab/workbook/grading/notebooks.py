"""Read a notebook that was handed in, and tell which chapter it is."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from convlab._support.errors import ConvLabError
from convlab._support.shipped import notebooks_folder
from convlab._support.wording import some
from convlab.exercises import NUMBER
from convlab.workbook.exercises import SHIPPED, chapters, exercises_of, numbered
from convlab.workbook.grading.download import Received

CHECK_CALL = re.compile(rf"""\bcheck\(\s*["']{NUMBER}["'](?:\s*,\s*([^\W\d]\w*)\s*,?\s*\))?""")


@dataclass(frozen=True)
class Contents:
    chapter: int | None = None  # None if there are no checks to mark it with
    code: tuple[str, ...] | None = None  # None if it cannot be read
    note: str = ""


class _Cell(BaseModel):
    cell_type: str
    source: str | list[str] = ""


class _Notebook(BaseModel):
    """All that marking needs. Kernel names, tags and stored outputs are left behind."""

    cells: list[_Cell]


class Course:
    """The chapters that can be marked: those that ship, and those of a lecturer's `checks`."""

    def __init__(self, checks: Path | None = None) -> None:
        self.checks = checks
        # Reading them all now finds a broken file before any student's notebook runs.
        self.exercises = {number: exercises_of(number, checks) for number in chapters(checks)}
        files = numbered(SHIPPED) | numbered(checks)
        self.stems = {
            path.stem.lower(): number
            for number, paths in (*numbered(SHIPPED).items(), *files.items())
            for path in paths
            if not path.stem.isdecimal()
        }
        shipped = {path.stem for path in notebooks_folder().rglob("*.ipynb")}
        self.without_exercises = shipped - self.stems.keys()
        self.titles = [*self.stems, *(stem for stem in shipped if stem[0].isdecimal())]

    def read(self, file: Received) -> Contents:
        name = file.path.name.lower()
        named = [number for stem, number in self.stems.items() if stem in name]
        try:
            cells = _cells(file)
        except ConvLabError as error:
            return Contents(named[0] if named else None, None, str(error))
        code = tuple("".join(cell.source) for cell in cells if cell.cell_type == "code")
        prose = "\n".join("".join(cell.source) for cell in cells if cell.cell_type == "markdown")
        calls = CHECK_CALL.findall("\n".join(code))
        checked = [int(number) for number, _ in calls]
        titled = [int(number) for number in re.findall(r"^# (\d{1,4}) · ", prose, re.MULTILINE)]
        # By its checks, or else its title, or else its name: students rename files freely.
        clues = [number for number, _ in Counter(checked or titled or named).most_common()]
        known = [number for number in clues if number in self.exercises]
        if not known:
            is_ours = file.path.stem in self.without_exercises and not checked
            return Contents(None, code, "" if is_ours else _unknown(clues))
        chapter, answers = known[0], [variable for _, variable in calls if variable]
        if answers and chapter not in named and not self._has_answers(chapter, code):
            note = f"its answers ({some(answers)}) are not those of the known chapter {chapter}"
            return Contents(None, code, f"not marked: {note}; if it is your own, give --checks")
        others = some(number for number in clues if number != chapter)
        note = f"marked as chapter {chapter}, though it also has checks of {others}"
        return Contents(chapter, code, note if others else "")

    def _has_answers(self, chapter: int, code: tuple[str, ...]) -> bool:
        words = set(re.findall(r"\w+", "\n".join(code)))
        return any(exercise.name in words for exercise in self.exercises[chapter])


def _cells(file: Received) -> list[_Cell]:
    content = file.read()
    try:
        return _Notebook.model_validate(json.loads(content)).cells
    except (ValueError, RecursionError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise ConvLabError(f"this is not a readable notebook ({cause}); ask for it again") from None


def _unknown(clues: list[int]) -> str:
    if clues:
        return f"not marked: there are no checks for chapter {clues[0]}; give them with --checks"
    return "not marked: it belongs to no known chapter"
