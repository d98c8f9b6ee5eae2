"""Rerun each notebook that was handed in, in a kernel and a folder of its own."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import nbformat
from tqdm import tqdm

from convlab._support.errors import ConvLabError
from convlab._support.files import read_bytes, write_file
from convlab._support.wording import counted, some
from convlab.exercises import FaultyCheck
from convlab.workbook.checking import FAULTY
from convlab.workbook.exercises import SHIPPED, checks_folder
from convlab.workbook.grading import in_kernel
from convlab.workbook.grading.marks import Marked, Marks
from convlab.workbook.grading.notebooks import Course
from convlab.workbook.grading.submissions import Submission, companions, find_submissions
from convlab.workbook.refresh import METADATA
from convlab.workbook.sweep import pools
from convlab.workbook.sweep.jobs import Job, code_digest, digest
from convlab.workbook.sweep.running import NOTEBOOK, Outcome


def grade_folder(
    source: Path,
    output: Path,
    only: Sequence[int],
    seed: int,
    timeout: float,
    jobs: int | None,
    checks: Path | None = None,
) -> bool:
    """Mark the chapters in `only`, or else all. Returns whether every check could be made."""
    if output.suffix.lower() != ".csv":
        raise ConvLabError(f"the marks are a CSV file, not {output}; end --output with .csv")
    course = Course(checks and checks_folder(checks))
    for chapter in only:
        if chapter not in course.exercises:
            raise ConvLabError(
                f"there are no checks for chapter {chapter}; choose from "
                f"{some(course.exercises, 40)}, or give the folder of your own with --checks"
            )
    found = find_submissions(source, course, skip=[output, *filter(None, [course.checks])])
    notebooks = [each for each in found if each.contents.chapter is not None]
    if not notebooks:
        notes = [f"{each.file.path}: {each.contents.note}" for each in found if each.contents.note]
        raise ConvLabError(
            f"there is no chapter with exercises among the {counted(len(found), 'file')} of "
            f"{source}; " + (some(notes) or "check the path, and unpack any archives but zip files")
        )
    _require_writable(output)
    wanted = [each for each in notebooks if not only or each.contents.chapter in only]
    marked = {each: Marked(set()) for each in wanted}
    runnable = [each for each in wanted if each.contents.code is not None]
    marked |= _run_all(runnable, found, course.checks or SHIPPED, seed, timeout, jobs)
    marks = Marks(found, marked, course, only, seed)
    write_file(output, marks.as_csv())
    print(*marks.remarks(output), sep="\n")
    return bool(runnable) and not marks.faults


def _require_writable(output: Path) -> None:
    """Find out now, and not after a whole class has been run."""
    is_new = not output.exists()
    write_file(output, read_bytes(output, 2**30) if output.is_file() else b"")
    if is_new:
        output.resolve().unlink()


def _run_all(
    notebooks: Sequence[Submission],
    found: Sequence[Submission],
    checks: Path,
    seed: int,
    timeout: float,
    processes: int | None,
) -> Iterator[tuple[Submission, Marked]]:
    contents: dict[str, bytes] = {}
    jobs = []
    for index, submission in enumerate(notebooks):
        files = companions(submission, found)
        inputs = {name: digest(content) for name, content in files.items()}
        contents |= {inputs[name]: content for name, content in files.items()}
        notebook = _for_marking(submission, checks, seed)
        jobs.append(Job(str(index), notebook, {}, inputs, timeout, code_digest()))
    with closing(pools.locally(jobs, contents, processes)) as outcomes:
        for job, outcome in tqdm(outcomes, total=len(jobs), unit="notebook", disable=None):
            yield notebooks[int(job.key)], _marked(outcome, seed)


def _for_marking(submission: Submission, checks: Path, seed: int) -> str:
    """The student's code between two cells of ours. A cell that raises does not stop the rest."""
    ours = f"import {in_kernel.__name__} as _marking, IPython as _ipython\n_marking."
    sources = [
        f"{ours}begin({seed}, {str(checks)!r}, _ipython.get_ipython())",
        *(submission.contents.code or ()),
        f"{ours}finish({submission.contents.chapter}, _ipython.get_ipython())",
    ]
    tags = {"tags": ["raises-exception"]}
    cells = [nbformat.v4.new_code_cell(source, metadata=tags) for source in sources]
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata=METADATA))


def _marked(outcome: Outcome, seed: int) -> Marked:
    last = {}
    for line in outcome.files.get(in_kernel.RESULTS, b"").splitlines():
        with suppress(ValueError, KeyError, TypeError):  # a kill can cut a line short
            result = json.loads(line)
            if result["seed"] == seed:
                last[result["exercise"]] = result["status"], result["message"]
    correct = {number for number, (status, _) in last.items() if status == "correct"}
    faults = {number: message for number, (status, message) in last.items() if status == FAULTY}
    return Marked(correct, _note(outcome), faults)


def _note(outcome: Outcome) -> str:
    """Why the notebook did not reach its end or else its first error, which often causes more."""
    if in_kernel.FINISHED not in outcome.files:
        return f"did not finish: {outcome.error:.200}"
    cells = json.loads(outcome.files[NOTEBOOK])["cells"]
    outputs = (each for cell in cells for each in cell.get("outputs", []))
    errors = [each for each in outputs if each.get("ename") not in (None, FaultyCheck.__name__)]
    if not errors:
        return ""
    first = " ".join(f"{errors[0]['ename']}: {errors[0]['evalue']:.200}".split())
    return f"{counted(len(errors), 'cell')} raised, starting with {first}"
