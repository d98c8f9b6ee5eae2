"""Write exercises: one file of checks for each chapter, `checks/NN-anything.py`.

A check is named after the variable that holds the student's answer. It gets that answer and a
seeded generator, and raises `Wrong` with a hint unless the answer is right:

    @exercise("41.1", "Twice as much")
    def double(answer, random):
        n = int(random.integers(2, 99))
        expect(answer(n), 2 * n, f"double({n})", hint="Multiply.")

It may return a sentence to show on success. In the notebook, `cl.check("41.1", double)` runs it.
`convlab new` starts a chapter, and docs/own-chapters.md has the rest.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from convlab._support import ConvLabError

__all__ = ["Answer", "Correct", "NotTried", "Wrong", "exercise", "expect", "expect_on_all"]

Answer = Any
Check = Callable[[Answer, Generator], "str | Correct | None"]
NUMBER = r"(\d+)\.\w+"  # the chapter, then the place within it
DEFINED = "__exercises__"  # a list among a checks file's globals
TOLERANCE = 1e-6


class Wrong(Exception):
    """The answer is not right. The notebook shows the hint, and the picture below it."""

    def __init__(self, hint: str = "", picture: object = None) -> None:
        super().__init__(hint)
        self.picture = picture


class NotTried(Exception):
    """The answer is still blank."""


class Correct(NamedTuple):
    """What a check may return in place of a sentence."""

    message: str
    picture: object = None
    score: Mapping[str, float] | None = None


class FaultyCheck(ConvLabError):
    """The check is at fault, whatever the answer."""


@dataclass(frozen=True)
class Exercise:
    number: str  # such as "1.2"
    title: str
    name: str  # the variable that holds the answer in the notebook
    check: Check

    @property
    def chapter(self) -> int:
        return int(self.number.partition(".")[0])

    @property
    def file(self) -> str:
        return unwrap(self.check).__code__.co_filename


def exercise(number: str, title: str) -> Callable[[Check], Exercise]:
    """Make the function below the check of exercise `number`, such as "41.1"."""
    if not isinstance(number, str) or not re.fullmatch(NUMBER, number):
        raise FaultyCheck(f"an exercise's number is text such as '41.1', not {number!r:.40}")

    def define(check: Check) -> Exercise:
        defined = Exercise(number, title, check.__name__, check)
        # Two exercises may try one variable, and the second `def` would then hide the first.
        unwrap(check).__globals__.setdefault(DEFINED, []).append(defined)
        return defined

    return define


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
    cases: Iterable[tuple[Any, ...]],
    name: str,
    hint: str = "",
    mistakes: Mapping[str, Callable[..., Any]] | None = None,
) -> None:
    """Like `expect`, for a function `name` that must agree with `right` on all these arguments.

    Small numbers often coincide, so a mistake is named only if it explains every result.
    """
    if not (cases := list(cases)):
        raise FaultyCheck(f"expect_on_all was given no case for {name}, so anything would pass")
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
        if array.dtype == object:  # it may hold only numbers, as a row of a mixed DataFrame does
            array = np.array(array.tolist())
    except ValueError:
        return None
    return array if array.dtype.kind in "biufc" else None


def _same(got: Any, wanted: Any) -> bool:
    ours, theirs = _numbers(wanted), _numbers(got)
    if ours is not None and theirs is not None:
        return ours.shape == theirs.shape and bool(_close(theirs, ours).all())
    if isinstance(wanted, Mapping) and isinstance(got, Mapping):
        return got.keys() == wanted.keys() and all(_same(got[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list | tuple) and isinstance(got, list | tuple):
        return len(got) == len(wanted) and all(_same(*pair) for pair in zip(got, wanted))
    return ours is theirs and bool(got == wanted)


def _close(got: Any, wanted: Any) -> Any:
    if wanted.dtype.kind not in "fc":
        # Counts must be exact: a relative tolerance would let a large one be out by a few.
        is_whole = got.dtype.kind not in "fc"
        return got == wanted if is_whole else np.isclose(got, wanted, rtol=0, atol=TOLERANCE)
    # The allowance shrinks with the values, or zeros would pass for anything small.
    largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
    return np.isclose(got, wanted, rtol=TOLERANCE, atol=TOLERANCE * min(largest or 1, 1))


def _difference(got: Any, wanted: Any) -> str:
    ours, theirs = _numbers(wanted), _numbers(got)
    if isinstance(wanted, np.ndarray) and theirs is not None:
        if theirs.shape != ours.shape:
            return f"has shape {theirs.shape}, but should have shape {ours.shape}"
        if ours.ndim > 1 or ours.size > 8:
            place = np.argwhere(~_close(theirs, ours))[0].tolist()
            return f"has {theirs[*place]:.8g} at {place}, where {ours[*place]:.8g} belongs"
    return f"gave {_brief(got)}, but should give {_brief(wanted)}"


def _brief(value: Any) -> str:
    with np.printoptions(legacy="1.25"):  # 0.5, and not np.float64(0.5), inside a list too
        text = repr(value.tolist() if isinstance(value, np.ndarray) else value)
    return text if len(text) <= 120 else f"{text[:117]}..."
