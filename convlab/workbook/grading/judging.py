"""Mark one notebook. Its cells run in the sandbox, and the checks in a process outside it."""

import json
import pickle
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any, NamedTuple

import psutil

from convlab._support import counted, readable_bytes, some, write_file
from convlab.exercises import Exercise, FaultyCheck
from convlab.workbook.checking import exercises_of, judge
from convlab.workbook.grading import student
from convlab.workbook.grading.sandbox import DISK, MEMORY, started
from convlab.workbook.handles import CheckSide

TRIES_FOR_A_SEED = 5  # then the inputs change, or a loop could find the results by guessing


class Task(NamedTuple):
    chapter: int
    code: tuple[str, ...]
    files: dict[str, bytes]
    checks: Path | None
    seed: int
    sandbox: str | None
    timeout: float


@dataclass
class Marked:
    correct: dict[str, Any] = field(default_factory=dict)  # the scores, by exercise number
    faults: dict[str, str] = field(default_factory=dict)  # of the checks
    notes: list[str] = field(default_factory=list)


def mark(task: Task, stop: Event) -> Marked:
    """Start a judge, and end it and all that it started if they pass a limit or `stop` is set."""
    with TemporaryDirectory(prefix="convlab-", ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary)
        write_file(folder / "task", pickle.dumps(task))
        # -P keeps Python from importing a student's file from the current folder.
        start = f"import {__name__} as judging; judging.main({temporary!r})"
        command = [sys.executable, "-P", "-c", start]
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True)
        family, deadline, problem = {process}, time.monotonic() + task.timeout, ""
        try:
            while not problem and not stop.wait(0.1) and process.poll() is None:
                with suppress(psutil.Error, OSError):
                    if time.monotonic() > deadline:
                        problem = f"still running after {task.timeout:g} s; raise the timeout"
                    family = {each for each in family if each.is_running()}
                    family.update(process.children(recursive=True))
                    problem = problem or (_excess(family, folder / "work") if task.sandbox else "")
        finally:
            for each in family:
                with suppress(psutil.Error):
                    each.kill()
        if process.wait() and not problem:
            problem = f"marking it failed, with status {process.returncode}"
        saved = folder / "marked"
        marked = Marked(**json.loads(saved.read_bytes())) if saved.exists() else Marked()
    marked.notes += [f"did not finish: {problem}"] * bool(problem)
    return marked


def _excess(processes: set[psutil.Process], folder: Path) -> str:
    """The system limits each process and file. These are the limits on them all together."""
    memory = 0
    nameless: dict[int, int] = {}  # a file such as a memfd is in no process, and in no folder
    for each in processes:
        with suppress(psutil.Error, OSError):
            memory += each.memory_info().rss
            opened = map(Path.stat, Path(f"/proc/{each.pid}/fd").iterdir())
            nameless |= {file.st_ino: file.st_blocks * 512 for file in opened if not file.st_nlink}
    if memory + sum(nameless.values()) > MEMORY:
        return f"it took over {readable_bytes(MEMORY)} of memory"
    is_full = sum(path.lstat().st_size for path in folder.rglob("*")) > DISK
    return f"it wrote over {readable_bytes(DISK)}" * is_full


class Judge:
    def __init__(self, task: Task, side: CheckSide, saved: Path) -> None:
        self.task, self.side, self.saved, self.marked = task, side, saved, Marked()
        self.exercises = {each.number: each for each in exercises_of(task.chapter, task.checks)}
        self.tries: Counter[str] = Counter()
        self.patched: list[str] = []
        self.once_correct: set[str] = set()

    def run(self) -> None:
        """A cell that raises does not stop the rest, though the first often causes more."""
        self.side.kept += [self.check, self.puzzle]  # so that they are lent
        self.side.ask(student.begin, self.task.files, self.check, self.puzzle)
        raised = [self.side.ask(student.run_cell, cell) for cell in self.task.code]
        if errors := [error for error in raised if error]:
            first = " ".join(f"{errors[0]:.300}".split())
            self.note(f"{counted(len(errors), 'cell')} raised, starting with {first}")
        for number, exercise in self.exercises.items():
            # A function that failed may call a helper from further down, as Jupyter allows.
            if number not in self.marked.correct:
                self.judge(exercise, number if self.tries[number] else exercise.name)
            if number in self.once_correct - self.marked.correct.keys():
                self.note(f"{number} was right at an earlier cl.check, but not at the last")
        self.is_patched()

    def check(self, number: str) -> dict[str, Any]:
        """The student's `cl.check`. It gives no hint, which would tell what the results must be."""
        if not (exercise := self.exercises.get(number)):
            return {"status": "not tried yet"}
        status = self.judge(exercise, number)
        if status != "not tried yet":
            self.tries[number] += 1
            for other in self.exercises.values():  # a hidden exercise tries the same answer
                if other.name == exercise.name and not self.tries[other.number]:
                    self.judge(other, number)
        return {"status": status, "score": self.marked.correct.get(number)}

    def puzzle(self, number: object) -> object:
        """The student's `cl.puzzle`: the data of its two examples, and none of the check's code."""
        known: Any = exercises_of(int(str(number).partition(".")[0]), self.task.checks)
        whole = {each.number: each.check for each in known}[str(number)].puzzle
        tasks = [dict(zip(("start", "end"), whole.task(scored))) for scored in (False, True)]
        scored_sizes = whole.scored
        return replace(whole, deal=lambda _, **sizes: tasks[sizes == scored_sizes], unseen={})

    def judge(self, exercise: Exercise, key: str) -> str:
        number, status = exercise.number, "wrong"
        seed = self.task.seed + self.tries[key] // TRIES_FOR_A_SEED
        try:
            result = judge(exercise, key, seed, partial(self.side.ask, student.answer))
            status = result.status
        except FaultyCheck as fault:
            self.marked.faults[number] = str(fault)
        if status == "correct" and not self.is_patched():
            self.marked.correct[number] = result.score and dict(result.score)
            self.once_correct.add(number)
        elif status != "not tried yet":
            self.marked.correct.pop(number, None)
        self.note()
        return status

    def is_patched(self) -> bool:
        if not self.patched and (names := self.side.ask(student.patched)):
            self.patched = names
            self.note(f"it patched {some(names, 2):.200}, and earned no mark after that")
        return bool(self.patched)

    def note(self, *notes: str) -> None:
        """Save all that is known, so that a later hang or crash does not lose it."""
        self.marked.notes += notes
        write_file(self.saved, json.dumps(vars(self.marked), default=float).encode())


def main(folder: str) -> None:
    task = pickle.loads(Path(folder, "task").read_bytes())
    (work := Path(folder, "work")).mkdir()
    with started(task.sandbox, work, task.timeout) as side:
        examiner = Judge(task, side, Path(folder, "marked"))
        try:
            examiner.run()
        except (student.Ended, Exception) as reason:
            examiner.note(f"did not finish: {reason!s:.200}")
