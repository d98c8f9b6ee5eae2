"""Run an exercise's check on a student's answer, and say how it went.

For marking, two environment variables reach into a notebook's kernel. `CONVLAB_SEED` changes the
unseen inputs. `CONVLAB_RESULTS` names a file, to which every check adds one line of JSON: a
`Result`'s fields. The last line about an exercise is the one that counts.
"""

import json
import os
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass
from html import escape
from inspect import isroutine
from typing import Any, Literal

import numpy as np

from convlab._support.validation import whole_number
from convlab.exercises import Answer, Exercise, Wrong
from convlab.workbook.exercises import exercises_of, find

SEED_VARIABLE = "CONVLAB_SEED"
RESULTS_VARIABLE = "CONVLAB_RESULTS"

Status = Literal["correct", "wrong", "not tried yet"]
_LOOKS = {  # a sign, a verdict and a colour
    "correct": ("✓", "correct", "output"),
    "wrong": ("✗", "not right yet", "error"),
    "not tried yet": ("○", "not tried yet", "muted"),
}


@dataclass(frozen=True, repr=False)
class Result:
    """How one exercise went. It is true only if the answer was correct."""

    exercise: str
    title: str
    status: Status
    message: str
    seed: int

    def __bool__(self) -> bool:
        return self.status == "correct"

    def __repr__(self) -> str:
        return f"{self._headline()} {self.message}".strip()

    def _headline(self) -> str:
        sign, verdict, _ = _LOOKS[self.status]
        return f"{sign} Exercise {self.exercise}: {verdict}."

    def _repr_html_(self) -> str:
        from convlab.views.scene.palette import THEMES

        colour = THEMES["light"][_LOOKS[self.status][2]]
        return (
            f'<div style="border-left: 4px solid {colour}; padding: 4px 12px; font-size: 15px">'
            f"<b>{escape(self._headline())}</b> {escape(self.message)}</div>"
        )


class _NotTried(Exception):
    pass


def check(exercise: str, answer: Answer) -> Result:
    """Try `answer` to an exercise, such as "1.2", on several inputs. A bad answer never raises."""
    found = find(exercise)
    seed = whole_number(SEED_VARIABLE, os.environ.get(SEED_VARIABLE) or 0)
    result = Result(found.number, found.title, *_judge(found, answer, seed), seed)
    if path := os.environ.get(RESULTS_VARIABLE):
        with open(path, "a", encoding="utf-8") as file:
            print(json.dumps(asdict(result)), file=file)
    return result


def check_chapter(chapter: int, namespace: Mapping[str, Any]) -> list[Result]:
    """Check the answers in a notebook's `globals()`, whatever became of its own check cells."""
    return [check(found.number, namespace.get(found.name)) for found in exercises_of(chapter)]


def _judge(exercise: Exercise, answer: Answer, seed: int) -> tuple[Status, str]:
    if answer is None or answer is ...:
        return "not tried yet", ""
    random = np.random.default_rng([seed, *exercise.number.encode()])
    try:
        praise = exercise.check(_watched(answer) if isroutine(answer) else answer, random)
    except _NotTried as blank:
        return "not tried yet", str(blank)
    except Wrong as hint:
        return "wrong", str(hint)
    except Exception as error:  # the answer is of a kind that the check did not foresee
        return "wrong", f"This is not the kind of answer that was asked for ({_named(error)})."
    return "correct", praise or ""


def _watched(function: Callable[..., Any]) -> Callable[..., Any]:
    """The student's function, given copies of its arguments, with its failures put into words."""
    calls = 0

    def call(*arguments: Any, **keywords: Any) -> Any:
        nonlocal calls
        calls += 1
        given = ", ".join(map(_described, arguments))
        try:
            result = function(*deepcopy(arguments), **deepcopy(keywords))
        except NotImplementedError:
            result = ...
        except Wrong:  # a hint from a function that the exercise lent to the answer
            raise
        except (Exception, SystemExit) as error:
            raise Wrong(f"Given ({given}), your function raised {_named(error)}.") from None
        if result is not None and result is not ...:
            return result
        if calls > 1:
            raise Wrong(f"Given ({given}), your function returned nothing.")
        raise _NotTried("Your function returns nothing so far." if result is None else "")

    return call


def _described(value: Any) -> str:
    return (
        f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else f"{value!r:.200}"
    )


def _named(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip():.300}"
