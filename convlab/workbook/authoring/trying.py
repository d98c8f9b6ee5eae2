"""Test a chapter's checks: the solution must pass, and wrong or hollow answers must not."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from inspect import isroutine
from pathlib import Path
from typing import Any

import numpy as np

from convlab._support.errors import ConvLabError
from convlab.exercises import Answer, Exercise, FaultyCheck
from convlab.workbook.checking import judge
from convlab.workbook.exercises import (
    CHECKS,
    SHIPPED,
    SOLUTIONS,
    WRONG_ANSWERS,
    checks_folder,
    exercises_of,
    numbered,
    variables_of,
)

SEEDS = range(5)  # students have 0, and marking has 1 unless it is told otherwise


def try_chapters(
    folder: Path, checks: Path | None, only: Sequence[int]
) -> Iterator[tuple[Exercise, list[str]]]:
    """Each of the lecturer's own exercises, with what is amiss with it."""
    checks = checks_folder(checks) if checks else folder / CHECKS
    files = numbered(checks)
    missing = [f"{chapter:02}" for chapter in only if chapter not in files]
    if missing or not files:
        path = checks / f"{missing[0] if missing else 'NN'}-anything.py"
        raise ConvLabError(f"there is no {path}; start one with `convlab new`")
    for chapter in only or files:
        # A hidden exercise on a shipped chapter can try that chapter's own solutions.
        places = (SHIPPED.with_name(SOLUTIONS), folder / SOLUTIONS)
        solutions: dict[str, Any] = {}
        for path in (path for place in places for path in numbered(place).get(chapter, [])):
            solutions |= variables_of(path)
        paths = numbered(folder / WRONG_ANSWERS).get(chapter, [])
        wrong = [row for path in paths for row in _wrong_answers(path)]
        for exercise in exercises_of(chapter, checks):
            if Path(exercise.file).parent.samefile(checks):
                yield exercise, problems(exercise, solutions, wrong)


def _wrong_answers(path: Path) -> list[Any]:
    rows = variables_of(path).get("WRONG")
    if not isinstance(rows, list) or any(not isinstance(r, tuple) or len(r) != 3 for r in rows):
        raise ConvLabError(f"{path} needs a list WRONG of (number, answer, words of its hint)")
    return rows


def problems(exercise: Exercise, solutions: Mapping[str, Any], wrong: Sequence[Any]) -> list[str]:
    if exercise.name not in solutions:
        return [f"no file in {SOLUTIONS}/ defines {exercise.name}"]
    solution = solutions[exercise.name]
    own = [(answer, words) for number, answer, words in wrong if number == exercise.number]
    found: dict[str, str] = {}  # each problem once, with the first seed that shows it
    try:
        for seed in SEEDS:
            if not (result := judge(exercise, solution, seed)):
                found.setdefault("the solution does not pass", f"seed {seed}: {result.message}")
            for place, (answer, words) in enumerate(own, 1):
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
    return passed + ["nonsense"] * bool(judge(exercise, object(), seed))


def _spoilt(solution: Answer, spoil: Callable[[Any], Any]) -> Answer:
    if isroutine(solution):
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
