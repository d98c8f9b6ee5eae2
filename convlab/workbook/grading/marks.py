"""The table of marks: a row for each student, and one for each file that is nobody's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from convlab._support.files import as_csv
from convlab._support.wording import counted, some
from convlab.workbook.grading.notebooks import Course
from convlab.workbook.grading.platforms import Student
from convlab.workbook.grading.submissions import Submission

LAST_COLUMNS = ("total", "seed", "files", "notes", "id", "platform", "late", "other_files")
MOST_LISTED = 200  # files in one cell; a spreadsheet's cell holds 32,767 characters
UNOWNED = "whose this is cannot be told"


@dataclass(frozen=True)
class Marked:
    correct: set[str]  # exercise numbers
    note: str = ""
    faults: Mapping[str, str] = field(default_factory=dict)  # of the checks, by exercise number


class Marks:
    def __init__(
        self,
        found: Sequence[Submission],
        marked: Mapping[Submission, Marked],
        course: Course,
        only: Sequence[int],
        seed: int,
    ) -> None:
        self.found, self.marked, self.seed = found, marked, seed
        numbers = {*only, *(each.contents.chapter for each in marked)}
        self.exercises = {
            chapter: [exercise.number for exercise in exercises]
            for chapter, exercises in course.exercises.items()
            if chapter in numbers
        }
        self.faults = {key: why for each in marked.values() for key, why in each.faults.items()}
        self.students: dict[Student, list[Submission]] = defaultdict(list)
        for each in found:
            for student in each.origin.students:
                self.students[student].append(each)
        self.unowned = [e for e in found if not e.origin.students and not e.is_bookkeeping]
        order = sorted(self.students, key=lambda each: (each.name.casefold(), each.name, each.id))
        self.rows = [self._row(student, self.students[student]) for student in order]

    def as_csv(self) -> bytes:
        columns = [_column(number) for numbers in self.exercises.values() for number in numbers]
        unowned = [self._row(Student(""), [each]) for each in self.unowned]
        return as_csv(["student", *columns, *LAST_COLUMNS], self.rows + unowned)

    def remarks(self, output: Path) -> Iterator[str]:
        """What the lecturer should know before opening the table, the gravest first."""
        if all(each.contents.code is None for each in self.marked):
            yield "Nothing was marked: no readable notebook of these chapters was handed in."
        for number, fault in self.faults.items():
            yield f"Exercise {number} could not be checked, and is left empty. {fault}."
        noted = sum(bool(row["notes"]) for row in self.rows)
        students = counted(len(self.rows), "student")
        yield f"Wrote the marks of {students} to {output}; {noted:,} with notes."
        unknown = [e for e in self.found if e.contents.chapter is None and e.contents.note]
        for words, files in {
            "Not marked, as no known chapter or not readable": unknown,
            "Listed last, as nobody's": self.unowned,
            "Left out, as the platform's own": [e for e in self.found if e.is_bookkeeping],
        }.items():
            if files:
                yield f"{words}: {some((each.file.path for each in files), 10)}."

    def _row(self, student: Student, own: Sequence[Submission]) -> dict[str, Any]:
        counting = [
            self._counting(copies)
            for chapter in self.exercises
            if (copies := [each for each in own if each.contents.chapter == chapter])
        ]
        marks = {
            _column(number): int(number in self.marked[each].correct)
            for each in counting
            for number in self._numbers(each)
            if number not in self.marked[each].faults
        }
        notes = [
            f"{each.file.path.name}: {note}" for each in own for note in self._notes(each, counting)
        ]
        if not student.name:
            notes.insert(0, UNOWNED)
        elif any(each.contents.chapter is not None for each in own):
            notes += [] if counting else ["none of these chapters was handed in"]
        else:
            sent = some(each.file.path.name for each in own if not each.file.is_folder)
            notes.insert(0, f"no chapter with exercises was handed in, {_only(sent)}")
        return marks | {
            "student": student.name,
            "total": sum(marks.values()),
            "seed": self.seed,
            "files": _listed(counting),
            "notes": " | ".join(notes[:MOST_LISTED]),
            "id": _as_number(student.id),
            "platform": student.platform,
            "late": "late" if any(each.origin.is_late for each in own) else "",
            "other_files": _listed([each for each in own if each not in counting]),
        }

    def _numbers(self, notebook: Submission) -> list[str]:
        chapter = notebook.contents.chapter
        return [] if chapter is None else self.exercises[chapter]

    def _score(self, notebook: Submission) -> int:
        return len(self.marked[notebook].correct.intersection(self._numbers(notebook)))

    def _counting(self, copies: Sequence[Submission]) -> Submission:
        """Of one student's copies of a chapter, the best one of the last attempt."""
        is_dated = all(each.origin.attempt for each in copies)
        return max(copies, key=lambda each: (each.origin.attempt * is_dated, self._score(each)))

    def _notes(self, each: Submission, counting: Sequence[Submission]) -> Iterator[str]:
        if each in counting:
            marked = self.marked[each]
            yield from filter(None, ["handed in late" * each.origin.is_late, marked.note])
            yield from (f"the check of {number} is at fault" for number in marked.faults)
        elif each in self.marked:
            score = counted(self._score(each), "mark")
            yield f"not counted, as another copy is later or no worse; it would get {score}"
        if each.contents.note:
            yield each.contents.note


def _column(exercise: str) -> str:
    return f"exercise_{exercise}"  # a spreadsheet would take a bare 1.1 for a number or a date


def _only(sent: str) -> str:
    return f"only {sent}; ask for the .ipynb" if sent else "nor any other file"


def _listed(files: Sequence[Submission]) -> str:
    names = [str(each.file.path) for each in files]
    if len(names) > MOST_LISTED:
        names[MOST_LISTED:] = [f"and {len(names) - MOST_LISTED:,} more"]
    return " | ".join(names)


def _as_number(text: str) -> int | str:
    """A spreadsheet would drop a leading zero or round a long number, so those stay text."""
    is_safe = text.isascii() and text.isdecimal() and text[0] != "0" and len(text) <= 11
    return int(text) if is_safe else text
