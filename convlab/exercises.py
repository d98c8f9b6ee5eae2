"""The checks behind the chapters' exercises: `chapter_NN.py` for chapter NN, found by its name.

A check is named after the variable that holds the student's answer. It gets that answer and a
seeded generator, and raises `Wrong` with a hint unless the answer is right:

    @exercise("1.1", "How long is the output?")
    def output_length(answer: Answer, random: Generator) -> None:
        for size in random.integers(5, 99, 10).tolist():
            expect(answer(size, 3), size - 2, f"output_length({size}, 3)", hint="Count windows.")

`expect` and `expect_on_all` can also name particular mistakes.
A check may return a sentence to show on success, such as a price in cycles. A chapter also has:

- in the notebook, a blank (`name = ...`, or a function that ends in `return ...`) and then
  `cl.check("1.1", name)`;
- `notebooks/solutions/<the chapter's name>.py`, which defines every name correctly;
- `tests/workbook/wrong_answers/chapter_NN.py`, whose list `WRONG` holds at least one
  (number, typical wrong answer, words of its hint) for each exercise.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

Answer = Any
Check = Callable[[Answer, Generator], str | None]


class Wrong(Exception):
    """The answer is not right. The message is the hint."""


@dataclass(frozen=True)
class Exercise:
    number: str  # such as "1.2": the chapter, then the place within it
    title: str
    name: str  # the variable that holds the answer in the notebook
    check: Check


def exercise(number: str, title: str) -> Callable[[Check], Exercise]:
    return lambda check: Exercise(number, title, check.__name__, check)


def expect(
    got: Any, wanted: Any, case: str, hint: str = "", mistakes: Mapping[str, Any] | None = None
) -> None:
    """Raise `Wrong` unless `got`, the result of `case`, is `wanted` (to rounding, if numeric).

    `mistakes` maps a hint to the result of the mistake that it is about. `hint` serves the rest.
    """
    if _same(got, wanted):
        return
    matching = (words for words, result in (mistakes or {}).items() if _same(got, result))
    raise Wrong(f"{case} {_difference(got, wanted)}. {next(matching, hint)}".strip())


def expect_on_all(
    answer: Answer,
    right: Callable[..., Any],
    cases: Sequence[tuple[Any, ...]],
    name: str,
    hint: str = "",
    mistakes: Mapping[str, Callable[..., Any]] | None = None,
) -> None:
    """Like `expect`, for a function `name` that must agree with `right` on all these arguments.

    Small numbers often coincide, so a mistake is named only if it explains every result.
    """
    results = [answer(*case) for case in cases]
    matching = (
        words
        for words, mistake in (mistakes or {}).items()
        if all(_same(got, mistake(*case)) for case, got in zip(cases, results))
    )
    for case, got in zip(cases, results):
        if not _same(got, wanted := right(*case)):
            expect(got, wanted, f"{name}({', '.join(map(_brief, case))})", next(matching, hint))


def _numbers(value: Any) -> Any:
    """`value` as an array, or None if it is not made of numbers."""
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


def _same(got: Any, wanted: Any) -> bool:
    ours, theirs = _numbers(wanted), _numbers(got)
    if ours is None or theirs is None:
        return ours is theirs and bool(got == wanted)
    return ours.shape == theirs.shape and bool(_close(theirs, ours).all())


def _close(got: Any, wanted: Any) -> Any:
    # Counts must be exact: a relative tolerance would let a large one be out by a few.
    return np.isclose(got, wanted, rtol=1e-6 if wanted.dtype.kind == "f" else 0, atol=1e-6)


def _difference(got: Any, wanted: Any) -> str:
    ours, theirs = _numbers(wanted), _numbers(got)
    if isinstance(wanted, np.ndarray) and theirs is not None:
        if theirs.shape != ours.shape:
            return f"has shape {theirs.shape}, but should have shape {ours.shape}"
        if ours.ndim > 1 or ours.size > 8:
            place = np.argwhere(~_close(theirs, ours))[0].tolist()
            return f"has {theirs[*place]:g} at {place}, where {ours[*place]:g} belongs"
    return f"gave {_brief(got)}, but should give {_brief(wanted)}"


def _brief(value: Any) -> str:
    text = repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
    return text if len(text) <= 120 else f"{text[:117]}..."
