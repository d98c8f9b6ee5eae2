"""Rerun each submission in a kernel and a folder of its own, and write a row for each student."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
from tqdm import tqdm

from convlab._support.errors import ConvLabError, one_of
from convlab._support.files import as_csv, read_bytes, write_file
from convlab._support.wording import counted
from convlab.workbook.exercises import chapters, exercises_of
from convlab.workbook.grading import in_kernel
from convlab.workbook.grading.submissions import NOTEBOOK_SUFFIX, Submission, find_submissions
from convlab.workbook.refresh import METADATA
from convlab.workbook.sweep import pools
from convlab.workbook.sweep.command import core_count
from convlab.workbook.sweep.jobs import Job, code_digest, digest
from convlab.workbook.sweep.running import NOTEBOOK, Outcome

# Students' own modules and small data files go along with the notebook beside them.
COMPANIONS, LARGEST_COMPANION = (".py", ".npy", ".npz", ".csv", ".json", ".yaml", ".txt"), 2**22


class Marked(NamedTuple):
    submission: Submission
    correct: set[str]  # exercise numbers
    note: str


def grade_folder(
    folder: Path, output: Path, only: Sequence[int], seed: int, timeout: float, jobs: int | None
) -> None:
    """Mark the chapters in `only`, or all that were handed in if it is empty."""
    for chapter in only:
        one_of("chapter", str(chapter), [str(number) for number in chapters()])
    found = find_submissions(folder)
    wanted = [each for each in found if not only or each.chapter in (*only, None)]
    numbers = sorted({*only, *(each.chapter for each in wanted if each.chapter)})
    _require_writable(output)
    marked = [Marked(each, set(), each.problem) for each in wanted if each.problem]
    runnable = [each for each in wanted if not each.problem]
    marked += _run_all(runnable, folder, seed, timeout, jobs or core_count())
    marked.sort(key=lambda each: each.submission.file)

    students = sorted({each.student for each in found}, key=lambda name: (name.casefold(), name))
    rows = [_row(student, marked) | {"seed": seed} for student in students]
    exercises = [_column(each.number) for number in numbers for each in exercises_of(number)]
    write_file(output, as_csv(["student", *exercises, "total", "seed", "files", "notes"], rows))
    noted = sum(bool(row["notes"]) for row in rows)
    print(f"Wrote the marks of {counted(len(rows), 'student')} to {output}; {noted:,} with notes.")


def _require_writable(output: Path) -> None:
    """Find out now, and not after a whole class has been run."""
    if output.suffix.lower() != ".csv":
        raise ConvLabError(f"the marks are a CSV file, not {output}; end --output with .csv")
    write_file(output, read_bytes(output, 2**30) if output.is_file() else b"")


def _run_all(
    submissions: Sequence[Submission], folder: Path, seed: int, timeout: float, processes: int
) -> Iterator[Marked]:
    contents: dict[str, bytes] = {}
    jobs = []
    for index, submission in enumerate(submissions):
        files = dict(_companions((folder / submission.file).parent))
        inputs = {name: digest(content) for name, content in files.items()}
        contents |= {inputs[name]: content for name, content in files.items()}
        notebook = _for_marking(submission, seed)
        jobs.append(Job(str(index), notebook, {}, inputs, timeout, code_digest()))
    with closing(pools.locally(jobs, contents, processes)) as outcomes:
        for job, outcome in tqdm(outcomes, total=len(jobs), unit="notebook", disable=None):
            yield Marked(submissions[int(job.key)], _correct(outcome, seed), _note(outcome))


def _companions(folder: Path) -> Iterator[tuple[str, bytes]]:
    for path in folder.iterdir():
        if path.suffix.lower() in COMPANIONS and not NOTEBOOK_SUFFIX.search(path.name):
            with suppress(ConvLabError):  # a notebook that needs it will say that it is missing
                yield path.name, read_bytes(path, LARGEST_COMPANION)


def _for_marking(submission: Submission, seed: int) -> str:
    """The student's code between two cells of ours. A cell that raises does not stop the rest."""
    ours = f"import {in_kernel.__name__} as _marking, IPython as _ipython\n_marking."
    sources = [
        f"{ours}begin({seed}, _ipython.get_ipython())",
        *submission.code,
        f"{ours}finish({submission.chapter}, _ipython.get_ipython())",
    ]
    tags = {"tags": ["raises-exception"]}
    cells = [nbformat.v4.new_code_cell(source, metadata=tags) for source in sources]
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata=METADATA))


def _correct(outcome: Outcome, seed: int) -> set[str]:
    statuses = {}
    for line in outcome.files.get(in_kernel.RESULTS, b"").splitlines():
        with suppress(ValueError, KeyError, TypeError):  # a kill can cut a line short
            result = json.loads(line)
            if result["seed"] == seed:
                statuses[result["exercise"]] = result["status"]
    return {number for number, status in statuses.items() if status == "correct"}


def _note(outcome: Outcome) -> str:
    """Why the notebook did not reach its end or else its first error, which often causes more."""
    if in_kernel.FINISHED not in outcome.files:
        return f"did not finish: {outcome.error:.200}"
    cells = json.loads(outcome.files[NOTEBOOK])["cells"]
    errors = [each for cell in cells for each in cell.get("outputs", []) if "ename" in each]
    if not errors:
        return ""
    first = " ".join(f"{errors[0]['ename']}: {errors[0]['evalue']:.200}".split())
    return f"{counted(len(errors), 'cell')} raised, starting with {first}"


def _column(exercise: str) -> str:
    return f"exercise_{exercise}"  # a spreadsheet would take a bare 1.1 for a number or a date


def _row(student: str, marked: Sequence[Marked]) -> dict[str, Any]:
    own = [each for each in marked if each.submission.student == student]
    marks = {
        _column(exercise.number): int(exercise.number in each.correct)
        for each in own
        for exercise in exercises_of(each.submission.chapter or 0)
    }
    notes = [f"{each.submission.file.name}: {each.note}" for each in own if each.note]
    return marks | {
        "student": student,
        "total": sum(marks.values()),
        "files": " | ".join(each.submission.file.as_posix() for each in own),
        "notes": " | ".join(notes) if own else "none of these chapters was handed in",
    }
