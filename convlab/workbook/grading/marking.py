"""What `convlab grade` does: mark each notebook, and write a row for each student."""

import os
import re
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from convlab._support import ConvLabError, counted, read_bytes, refusals_at, some, write_output
from convlab._support.files import as_csv, require_replaceable
from convlab.workbook.chapter_files import chapter_data
from convlab.workbook.checking import SHIPPED, checks_folder, numbered
from convlab.workbook.grading.download import Received, Student
from convlab.workbook.grading.judging import Marked, Task, mark
from convlab.workbook.grading.sandbox import DISK, find_sandbox
from convlab.workbook.grading.submissions import Course, companions, find_submissions
from convlab.workbook.stopping import threads

MARKS_HEADER = re.compile(rb'(\xef\xbb\xbf)?"?student\W.*\Wtotal\W+seed\W+files\W+notes\b')
LAST_COLUMNS = "total seed files notes id platform late other_files scores"
MOST_LISTED = 200  # files in one cell; a spreadsheet's cell holds 32,767 characters


def grade_folder(
    source: Path,
    output: Path,
    only: Sequence[int],
    seed: int | None,
    timeout: float,
    jobs: int | None,
    checks: Path | None,
    trust: bool,
) -> bool:
    """Mark the chapters in `only`, or else all. Returns whether every check could be made."""
    if output.suffix.lower() != ".csv":
        raise ConvLabError(f"the marks are a CSV file, not {output}; end --output with .csv")
    # Marks that were corrected, or that an older convlab wrote, are kept beside the new ones.
    is_open = output.is_file() and os.access(output, os.R_OK | os.W_OK)
    if not (is_open and MARKS_HEADER.match(output.read_bytes())):
        require_replaceable(output)
    course = Course(checks and checks_folder(checks))
    if unknown := set(only) - course.exercises.keys():
        raise ConvLabError(
            f"there are no checks for chapter {min(unknown)}; choose from "
            f"{some(course.exercises, 40)}, or give the folder of your own with --checks"
        )
    own = [output, *output.parent.glob("*.csv.earlier*"), *filter(None, [course.checks])]
    found = find_submissions(source, course, skip=own)
    notebooks = [each for each in found if each.chapter is not None]
    if not notebooks:
        notes = [f"{each.path}: {each.note}" for each in found if each.note]
        raise ConvLabError(
            f"there is no chapter with exercises among the {counted(len(found), 'file')} of "
            f"{source}; " + (some(notes) or "check the path, and unpack any archives but zip files")
        )
    marked = {each: Marked() for each in notebooks if not only or each.chapter in only}
    runnable = [each for each in marked if each.code is not None]
    private = [source if source.is_file() else source / notebooks[0].path]
    private += course.checks.glob("*.py") if course.checks not in (None, SHIPPED.resolve()) else ()
    sandbox = find_sandbox(private) if runnable and not trust else None
    seed = 1 + secrets.randbelow(10**9) if seed is None else seed
    data = cache(partial(_handed_out, checks=course.checks, source=source))

    def run(notebook: Received) -> Marked:
        assert notebook.chapter is not None and notebook.code is not None
        files = data(notebook.chapter) | companions(notebook, found)
        task = Task(notebook.chapter, notebook.code, files, course.checks, seed, sandbox, timeout)
        return mark(task, stop)

    with threads(jobs) as (pool, stop):
        done = tqdm(pool.map(run, runnable), total=len(runnable), unit="notebook", disable=None)
        marked |= zip(runnable, done, strict=True)
    exercises: dict[int | None, list[str]] = {
        chapter: [exercise.number for exercise in course.exercises[chapter]]
        for chapter in sorted({*only, *(each.chapter or 0 for each in marked)})
    }
    marks = Marks(found, marked, exercises, seed)
    write_output(output, marks.as_csv())
    print(*marks.remarks(output), sep="\n")
    return bool(runnable) and not marks.faults


def _handed_out(chapter: int, checks: Path | None, source: Path) -> dict[str, bytes]:
    """The data of the lecturer's copy of a chapter. A student's copy could name any file."""
    here = [] if Path.cwd().is_relative_to(source.resolve()) else [Path.cwd()]
    for folder in (*([checks.parent, checks] if checks else []), *here, SHIPPED.parent):
        for notebook in numbered(folder, ".ipynb").get(chapter, []):
            with refusals_at(f"the data of {notebook}"):
                return {name: read_bytes(at, DISK) for name, at in chapter_data(notebook).items()}
    return {}


@dataclass
class Marks:
    """The table: a row for each student, and one for each file that is nobody's."""

    found: Sequence[Received]
    marked: dict[Received, Marked]
    exercises: dict[int | None, list[str]]  # the numbers, by chapter
    seed: int

    def __post_init__(self) -> None:
        self.faults = {key: why for e in self.marked.values() for key, why in e.faults.items()}
        students: dict[Student, list[Received]] = defaultdict(list)
        for each in self.found:
            for student in each.students:
                students[student].append(each)
        self.unowned = [e for e in self.found if not e.students and not e.is_bookkeeping]
        order = sorted(students, key=lambda each: (each.name.casefold(), each.name, each.id))
        self.rows = [self._row(student, students[student]) for student in order]

    def as_csv(self) -> bytes:
        columns = [_column(number) for numbers in self.exercises.values() for number in numbers]
        unowned = [self._row(Student(""), [each]) for each in self.unowned]
        return as_csv(["student", *columns, *LAST_COLUMNS.split()], self.rows + unowned)

    def remarks(self, output: Path) -> Iterator[str]:
        """What the lecturer should know before opening the table, the gravest first."""
        if all(each.code is None for each in self.marked):
            yield "Nothing was marked: no readable notebook of these chapters was handed in."
        for number, fault in self.faults.items():
            yield f"Exercise {number} could not be checked, and is left empty. {fault}."
        noted = sum(bool(row["notes"]) for row in self.rows)
        students = counted(len(self.rows), "student")
        yield f"Wrote the marks of {students} to {output}; {noted:,} with notes."
        unknown = [e for e in self.found if e.chapter is None and e.note]
        for words, files in {
            "Not marked, as no known chapter or not readable": unknown,
            "Listed last, as nobody's": self.unowned,
            "Left out, as the platform's own": [e for e in self.found if e.is_bookkeeping],
        }.items():
            if files:
                yield f"{words}: {some((each.path for each in files), 10)}."

    def _row(self, student: Student, own: Sequence[Received]) -> dict[str, Any]:
        counting = [
            self._counting(copies)
            for chapter in self.exercises
            if (copies := [each for each in own if each.chapter == chapter])
        ]
        marks = {
            _column(number): int(number in self.marked[each].correct)
            for each in counting
            for number in self.exercises[each.chapter]
            if number not in self.marked[each].faults
        }
        notes = [
            f"{each.path.name}: {note}" for each in own for note in self._notes(each, counting)
        ]
        scores = [
            f"Exercise {number}: {', '.join(f'{name} {value}' for name, value in score.items())}"
            for each in counting
            for number, score in self.marked[each].correct.items()
            if score
        ]
        if not student.name:
            notes.insert(0, "whose this is cannot be told")
        elif any(each.chapter is not None for each in own):
            notes += [] if counting else ["none of these chapters was handed in"]
        else:
            sent = some(each.path.name for each in own if not each.is_folder)
            instead = f"only {sent}; ask for the .ipynb" if sent else "nor any other file"
            notes.insert(0, f"no chapter with exercises was handed in, {instead}")
        return marks | {
            "student": student.name,
            "total": sum(marks.values()),
            "seed": self.seed,
            "files": _listed(counting),
            "notes": " | ".join(notes[:MOST_LISTED]),
            "id": _as_number(student.id),
            "platform": student.platform,
            "late": "late" if any(each.is_late for each in own) else "",
            "other_files": _listed([each for each in own if each not in counting]),
            "scores": " | ".join(scores),
        }

    def _counting(self, copies: Sequence[Received]) -> Received:
        """Of one student's copies of a chapter, the best one of the last attempt."""
        is_dated = all(each.attempt for each in copies)
        return max(
            copies, key=lambda each: (each.attempt * is_dated, len(self.marked[each].correct))
        )

    def _notes(self, each: Received, counting: Sequence[Received]) -> Iterator[str]:
        if each in counting:
            marked = self.marked[each]
            yield from filter(None, ["handed in late" * each.is_late, *marked.notes])
            yield from (f"the check of {number} is at fault" for number in marked.faults)
        elif each in self.marked:
            score = counted(len(self.marked[each].correct), "mark")
            yield f"not counted, as another copy is later or no worse; it would get {score}"
        if each.note:
            yield each.note


def _column(exercise: str) -> str:
    return f"exercise_{exercise}"  # a spreadsheet would take a bare 1.1 for a number or a date


def _listed(files: Sequence[Received]) -> str:
    names = [str(each.path) for each in files]
    if len(names) > MOST_LISTED:
        names[MOST_LISTED:] = [f"and {len(names) - MOST_LISTED:,} more"]
    return " | ".join(names)


def _as_number(text: str) -> int | str:
    """A spreadsheet would drop a leading zero or round a long number, so those stay text."""
    is_safe = text.isascii() and text.isdecimal() and text[0] != "0" and len(text) <= 11
    return int(text) if is_safe else text
