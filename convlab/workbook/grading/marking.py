"""What `convlab grade` does: mark each notebook, and write a row for each student."""

import os
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from tqdm import tqdm

from convlab._support import ConvLabError, counted, read_bytes, refusals_at, some, write_output
from convlab._support.files import as_csv, require_replaceable
from convlab.workbook.chapter_files import chapter_data, holds_marks
from convlab.workbook.checking import SHIPPED, checks_folder, numbered
from convlab.workbook.grading.download import Received, Student
from convlab.workbook.grading.judging import Marked, Task, mark
from convlab.workbook.grading.sandbox import DISK, find_sandbox
from convlab.workbook.grading.submissions import Course, companions
from convlab.workbook.stopping import threads

LAST_COLUMNS = "total seed files notes id platform late other_files scores"
MOST_LISTED = 200  # files in one cell; a spreadsheet's cell holds 32,767 characters


class Marks:
    """The table: a row for each student, and one for each file that is nobody's."""

    def __init__(
        self, source: Path, output: Path, only: Sequence[int], checks: Path | None, seed: int | None
    ) -> None:
        """Find the notebooks of the chapters in `only`, or else of all. Nothing runs yet."""
        if output.suffix.lower() != ".csv":
            raise ConvLabError(f"the marks are a CSV file, not {output}; end --output with .csv")
        # Marks that were corrected, or that an older convlab wrote, are kept beside the new ones.
        if not (output.is_file() and os.access(output, os.W_OK) and holds_marks(output)):
            require_replaceable(output)
        self.source, self.output, self.checks = source, output, checks and checks_folder(checks)
        self.seed = 1 + secrets.randbelow(10**9) if seed is None else seed
        course = Course(self.checks)
        if unknown := set(only) - course.exercises.keys():
            raise ConvLabError(
                f"there are no checks for chapter {min(unknown)}; choose from "
                f"{some(course.exercises, 40)}, or give the folder of your own with --checks"
            )
        own = [output, *output.parent.glob("*.csv.earlier*"), *filter(None, [self.checks])]
        self.found = course.submissions(source, skip=own)
        notebooks = [each for each in self.found if each.chapter is not None]
        if not notebooks:
            notes = some(f"{each.path}: {each.note}" for each in self.found if each.note)
            raise ConvLabError(
                f"there is no chapter with exercises among the {counted(len(self.found), 'file')} "
                f"of {source}; {notes or 'check the path, and unpack any archives but zip files'}"
            )
        self.marked = {each: Marked() for each in notebooks if not only or each.chapter in only}
        self.exercises: dict[int | None, list[str]] = {  # the numbers, by chapter
            chapter: [exercise.number for exercise in course.exercises[chapter]]
            for chapter in sorted({*only, *(each.chapter or 0 for each in self.marked)})
        }

    def run(self, timeout: float, jobs: int | None, trust: bool) -> None:
        """Mark each readable notebook, in a sandbox unless there is `trust`."""
        if not (runnable := [each for each in self.marked if each.code is not None]):
            print("Nothing was marked: no readable notebook of these chapters was handed in.")
            return
        # The sandbox must be seen to hide a submission: a notebook, or the zip file that holds it.
        handed_in = self.source / runnable[0].path
        private = [path for path in (handed_in, *handed_in.parents) if os.path.isfile(path)]
        private += self.checks.glob("*.py") if self.checks not in (None, SHIPPED.resolve()) else ()
        sandbox = None if trust else find_sandbox(private)
        data = cache(self._handed_out)

        def run_one(each: Received) -> Marked:
            assert each.chapter is not None and each.code is not None
            files = data(each.chapter) | companions(each, self.found)
            task = Task(each.chapter, each.code, files, self.checks, self.seed, sandbox, timeout)
            return mark(task, stop)

        with threads(jobs) as (pool, stop):
            done = pool.map(run_one, runnable)
            shown = tqdm(done, total=len(runnable), unit="notebook", disable=None)
            self.marked |= zip(runnable, shown, strict=True)

    def write(self) -> bool:
        """Write the table, and say what to know of it. Returns whether every check was made."""
        students: dict[Student, list[Received]] = defaultdict(list)
        for each in self.found:
            for student in each.students:
                students[student].append(each)
        order = sorted(students, key=lambda each: (each.name.casefold(), each.name, each.id))
        rows = [self._row(student, students[student]) for student in order]
        unowned = [each for each in self.found if not each.students and not each.is_bookkeeping]
        table = rows + [self._row(Student(""), [each]) for each in unowned]
        columns = [_column(number) for numbers in self.exercises.values() for number in numbers]
        write_output(self.output, as_csv(["student", *columns, *LAST_COLUMNS.split()], table))
        faults = {number: why for e in self.marked.values() for number, why in e.faults.items()}
        self._print_remarks(faults, rows, unowned)
        return any(each.code is not None for each in self.marked) and not faults

    def _print_remarks(self, faults: dict[str, str], rows: list, unowned: list[Received]) -> None:
        """What the lecturer should know before opening the table, the gravest first."""
        for number, fault in faults.items():
            print(f"Exercise {number} could not be checked, and is left empty. {fault}.")
        everyone, noted = counted(len(rows), "student"), sum(bool(row["notes"]) for row in rows)
        print(f"Wrote the marks of {everyone} to {self.output}; {noted:,} with notes.")
        unknown = [each for each in self.found if each.chapter is None and each.note]
        for words, files in {
            "Not marked, as no known chapter or not readable": unknown,
            "Listed last, as nobody's": unowned,
            "Left out, as the platform's own": [e for e in self.found if e.is_bookkeeping],
        }.items():
            if files:
                print(f"{words}: {some((each.path for each in files), 10)}.")

    def _handed_out(self, chapter: int) -> dict[str, bytes]:
        """The data of the lecturer's copy of a chapter. A student's copy could name any file."""
        own = [self.checks.parent, self.checks] if self.checks else []
        here = [] if Path.cwd().is_relative_to(self.source.resolve()) else [Path.cwd()]
        for folder in (*own, *here, SHIPPED.parent):
            for path in numbered(folder, ".ipynb").get(chapter, []):
                with refusals_at(f"the data of {path}"):
                    return {name: read_bytes(at, DISK) for name, at in chapter_data(path).items()}
        return {}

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
        notes = [f"{e.path.name}: {note}" for e in own for note in self._notes(e, counting) if note]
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
        return max(copies, key=lambda e: (e.attempt * is_dated, len(self.marked[e].correct)))

    def _notes(self, each: Received, counting: Sequence[Received]) -> Iterator[str]:
        if each in counting:
            yield from ("handed in late" * each.is_late, *self.marked[each].notes)
            yield from (f"the check of {number} is at fault" for number in self.marked[each].faults)
        elif each in self.marked:
            score = counted(len(self.marked[each].correct), "mark")
            yield f"not counted, as another copy is later or no worse; it would get {score}"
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
