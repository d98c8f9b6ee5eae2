"""Help a lecturer to write a chapter: start it from `template/`, and test its checks."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from convlab._support import ConvLabError, write_file
from convlab.exercises import Answer, Exercise, FaultyCheck
from convlab.workbook import checking
from convlab.workbook.chapter_files import read_notebook, source_of
from convlab.workbook.checking import CHECKS, SHIPPED, SOLUTIONS, WRONG_ANSWERS, judge, numbered

TEMPLATE = Path(__file__).with_name("template")
NUMBER, TITLE = 41, "Your title"  # as they stand in the template
LONGEST_NAME = 60
SEEDS = range(5)
SPOILERS: dict[str, Callable[[Any], Any]] = {
    "zeros": np.zeros_like,
    "the solution shifted by one": lambda values: np.roll(values, 1) if values.ndim else values + 1,
    "an empty answer": lambda values: values.ravel()[:0],
}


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

    templates = {folder / f"{stem}.ipynb": "chapter.ipynb"}
    for kind in (CHECKS, SOLUTIONS, WRONG_ANSWERS):
        templates[folder / kind / f"{stem}.py"] = f"{kind.replace('-', '_')}.py"
    for path in (*taken.get(number, []), *templates):
        if os.path.lexists(path):
            raise ConvLabError(f"{path} is there already; choose another number, or move it")
    heading = json.dumps(f"# {number:02} · {title}", ensure_ascii=False)[1:-1]  # as in a notebook
    for path, name in templates.items():
        text = re.sub(rf"\b{NUMBER}\b", str(number), (TEMPLATE / name).read_text("utf-8"))
        write_file(path, text.replace(f"# {number} · {TITLE}", heading).encode())
    return list(templates)


def try_chapters(
    folder: Path, checks: Path | None, only: Sequence[int]
) -> Iterator[tuple[Exercise, list[str]]]:
    """Each of the lecturer's own exercises, with what is amiss with it."""
    checks = checking.checks_folder(checks) if checks else folder / CHECKS
    files = numbered(checks)
    missing = [f"{chapter:02}" for chapter in only if chapter not in files]
    if missing or not files:
        path = checks / f"{missing[0] if missing else 'NN'}-anything.py"
        raise ConvLabError(f"there is no {path}; start one with `convlab new`")
    for chapter in only or files:
        known = checking.exercises_of(chapter, checks)
        # A hidden exercise on a shipped chapter can try that chapter's own solutions.
        solutions: dict[str, Any] = {}
        for place in (SHIPPED.with_name(SOLUTIONS), folder / SOLUTIONS):
            for path in numbered(place).get(chapter, []):
                solutions |= checking.variables_of(path)
        paths = numbered(folder / WRONG_ANSWERS).get(chapter, [])
        wrong = [row for path in paths for row in _wrong_answers(path, known)]
        notebooks = numbered(folder, ".ipynb").get(chapter, [])
        for exercise in known:
            own = [row[1:] for row in wrong if row[0] == exercise.number]
            if own or Path(exercise.file).parent.samefile(checks):
                unasked = _unasked(exercise, known, notebooks)
                yield exercise, unasked + _problems(exercise, solutions, own)


def _wrong_answers(path: Path, known: Sequence[Exercise]) -> list[Any]:
    rows = checking.variables_of(path).get("WRONG")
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
    text = "\n".join(source_of(read_notebook(path)) for path in notebooks)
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
        # Where zero is the right answer, zeros are no mistake.
        if judge(exercise, _spoilt(solution, spoil, changes), seed) and any(changes):
            passed.append(kind)
        if not changes:  # the solution gives no numbers to spoil
            break
    return passed + ["nonsense"] * bool(judge(exercise, object(), seed))


def _spoilt(solution: Answer, spoil: Callable[[Any], Any], changes: list[bool]) -> Answer:
    """Spoil the numbers that it is or returns, and note in `changes` whether each then differs."""

    def each_part(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: each_part(part) for key, part in value.items()}
        try:
            numbers = np.asarray(value)
        except ValueError:  # parts of several shapes
            return [each_part(part) for part in value]
        if numbers.dtype.kind not in "biuf":
            return value
        spoilt = spoil(numbers)
        changes.append(not np.array_equal(spoilt, numbers, equal_nan=True))
        return spoilt if isinstance(value, np.ndarray) else spoilt.tolist()

    if callable(solution):
        return lambda *arguments, **keywords: each_part(solution(*arguments, **keywords))
    return each_part(solution)
