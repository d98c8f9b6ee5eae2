"""Help a lecturer to write a chapter: start it from `template/`, and test its checks."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import nbformat
import numpy as np

from convlab._support import ConvLabError, write_file
from convlab.exercises import Answer, Exercise, FaultyCheck
from convlab.workbook import exercises
from convlab.workbook.chapter_files import read_notebook
from convlab.workbook.checking import judge
from convlab.workbook.exercises import CHECKS, SHIPPED, SOLUTIONS, WRONG_ANSWERS, numbered

TEMPLATE = Path(__file__).with_name("template")
NUMBER, TITLE = 41, "Your title"  # as they stand in the template
LONGEST_NAME = 60
SEEDS = range(5)


def start_chapter(words: str, folder: Path) -> list[Path]:
    """`words` is a number and a title, or either: "41 Pooling", "41-pooling" or "Pooling"."""
    taken = numbered(folder / CHECKS)
    match = re.fullmatch(r"(?:(\d{1,4})(?:[-_ .·]+|$))?(.*?)(\.ipynb)?", " ".join(words.split()))
    assert match  # every part is optional
    number = int(match[1] or next(free for free in count(NUMBER) if free not in taken))
    title = match[2] or "My chapter"
    if title.islower() and " " not in title:  # a file's name, such as max-pooling
        title = re.sub("[-_]", " ", title).capitalize()
    stem = "-".join([f"{number:02}", *re.findall(r"[^\W_]+", title.lower()[:LONGEST_NAME])])

    files = {folder / f"{stem}.ipynb": _notebook(number, title)}
    for kind in (CHECKS, SOLUTIONS, WRONG_ANSWERS):
        source = (TEMPLATE / f"{kind.replace('-', '_')}.py").read_text("utf-8")
        files[folder / kind / f"{stem}.py"] = _renumbered(source, number)
    for path in (*taken.get(number, []), *files):
        if os.path.lexists(path):
            raise ConvLabError(f"{path} is there already; choose another number, or move it")
    for path, text in files.items():
        write_file(path, text.encode())
    return list(files)


def _notebook(number: int, title: str) -> str:
    notebook = nbformat.read(TEMPLATE / "chapter.ipynb", as_version=4)
    for cell in notebook.cells:
        source = _renumbered(cell.source, number)
        cell.source = source.replace(f"# {number} · {TITLE}", f"# {number:02} · {title}")
    return f"{nbformat.writes(notebook)}\n"


def _renumbered(text: str, number: int) -> str:
    return re.sub(rf"\b{NUMBER}\b", str(number), text)


def try_chapters(
    folder: Path, checks: Path | None, only: Sequence[int]
) -> Iterator[tuple[Exercise, list[str]]]:
    """Each of the lecturer's own exercises, with what is amiss with it."""
    checks = exercises.checks_folder(checks) if checks else folder / CHECKS
    files = numbered(checks)
    missing = [f"{chapter:02}" for chapter in only if chapter not in files]
    if missing or not files:
        path = checks / f"{missing[0] if missing else 'NN'}-anything.py"
        raise ConvLabError(f"there is no {path}; start one with `convlab new`")
    for chapter in only or files:
        known = exercises.exercises_of(chapter, checks)
        # A hidden exercise on a shipped chapter can try that chapter's own solutions.
        solutions: dict[str, Any] = {}
        for place in (SHIPPED.with_name(SOLUTIONS), folder / SOLUTIONS):
            for path in numbered(place).get(chapter, []):
                solutions |= exercises.variables_of(path)
        paths = numbered(folder / WRONG_ANSWERS).get(chapter, [])
        wrong = [row for path in paths for row in _wrong_answers(path, known)]
        notebooks = numbered(folder, ".ipynb").get(chapter, [])
        for exercise in known:
            own = [row[1:] for row in wrong if row[0] == exercise.number]
            if own or Path(exercise.file).parent.samefile(checks):
                unasked = _unasked(exercise, known, notebooks)
                yield exercise, unasked + _problems(exercise, solutions, own)


def _wrong_answers(path: Path, known: Sequence[Exercise]) -> list[Any]:
    rows = exercises.variables_of(path).get("WRONG")
    if not isinstance(rows, list) or any(not isinstance(r, tuple) or len(r) != 3 for r in rows):
        raise ConvLabError(f"{path} needs a list WRONG of (number, answer, words of its hint)")
    numbers = [exercise.number for exercise in known]
    if unknown := [row[0] for row in rows if row[0] not in numbers]:
        raise ConvLabError(
            f"{path} has a wrong answer numbered {unknown[0]!r}, but the checks are {numbers}; "
            "write one of those in quotes, or give the folder of its check with --checks"
        )
    return rows


def _unasked(exercise: Exercise, known: Sequence[Exercise], notebooks: list[Path]) -> list[str]:
    """Marking finds an answer through `cl.check`, or else by its name. Or else the class gets 0."""
    text = " ".join(cell.source for path in notebooks for cell in read_notebook(path).cells)
    numbers = (re.escape(each.number) for each in known if each.name == exercise.name)
    is_asked = re.search(rf"""\b{exercise.name}\b|check\(\s*["']({"|".join(numbers)})["']""", text)
    problem = f"the notebook neither checks {exercise.number} nor mentions {exercise.name}"
    return [problem] if notebooks and not is_asked else []


def _problems(exercise: Exercise, solutions: Mapping[str, Any], wrong: Sequence[Any]) -> list[str]:
    if exercise.name not in solutions:
        return [f"no file in {SOLUTIONS}/ defines {exercise.name}"]
    solution = solutions[exercise.name]
    found: dict[str, str] = {}  # each problem once, with the first seed that shows it
    try:
        for seed in SEEDS:
            if not (result := judge(exercise, solution, seed)):
                found.setdefault("the solution does not pass", f"seed {seed}: {result.message}")
            for place, (answer, words) in enumerate(wrong, 1):
                if result := judge(exercise, answer, seed):
                    found.setdefault(f"wrong answer {place} passes", f"seed {seed}")
                elif words not in result.message:
                    problem = f"the hint for wrong answer {place} lacks {words!r}"
                    found.setdefault(problem, f"seed {seed}: {result.message}")
            for kind in hollow_passes(exercise, solution, seed):
                found.setdefault(f"it accepts {kind}", f"seed {seed}")
    except FaultyCheck as fault:
        return [str(fault)]
    return [f"{problem} ({detail})" for problem, detail in found.items()]


def hollow_passes(exercise: Exercise, solution: Answer, seed: int) -> list[str]:
    """Which of the answers that can be made from a solution without thought the check accepts."""
    passed = []
    for kind, spoil in SPOILERS.items():
        changes: list[bool] = []
        spoilt = _spoilt(solution, partial(_each_part, spoil=spoil, changes=changes))
        # Where zero is the right answer, zeros are no mistake.
        if judge(exercise, spoilt, seed) and any(changes):
            passed.append(kind)
        if not changes:  # the solution gives no numbers to spoil
            break
    return passed + ["nonsense"] * bool(judge(exercise, object(), seed))


def _spoilt(solution: Answer, spoil: Callable[[Any], Any]) -> Answer:
    if callable(solution):
        return lambda *arguments, **keywords: spoil(solution(*arguments, **keywords))
    return spoil(solution)


def _each_part(value: Any, spoil: Callable[[Any], Any], changes: list[bool]) -> Any:
    """Spoil the numbers in `value`, and note in `changes` whether that made any difference."""
    if isinstance(value, dict):
        return {key: _each_part(part, spoil, changes) for key, part in value.items()}
    try:
        numbers = np.asarray(value)
    except ValueError:  # parts of several shapes
        return [_each_part(part, spoil, changes) for part in value]
    if numbers.dtype.kind not in "biuf":
        return value
    spoilt = spoil(numbers)
    changes.append(not np.array_equal(spoilt, numbers, equal_nan=True))
    return spoilt if isinstance(value, np.ndarray) else spoilt.tolist()


SPOILERS: dict[str, Callable[[Any], Any]] = {
    "zeros": np.zeros_like,
    "the solution shifted by one": lambda values: np.roll(values, 1) if values.ndim else values + 1,
    "an empty answer": lambda values: values.ravel()[:0],
}
