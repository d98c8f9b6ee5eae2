"""Run an exercise's check on a student's answer, and say how it went.

For marking, three environment variables reach into a notebook's kernel. `CONVLAB_SEED` changes the
unseen inputs. `CONVLAB_CHECKS` names the only folder that checks may come from, besides convlab's
own. `CONVLAB_RESULTS` names a file, to which every check adds one line of JSON: a `Result`'s
fields. The last line about an exercise is the one that counts.
"""

import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass
from html import escape
from inspect import isroutine
from pathlib import Path
from traceback import extract_tb
from typing import Any, Literal, NoReturn

import numpy as np

from convlab._support.validation import whole_number
from convlab.exercises import Answer, Exercise, FaultyCheck, Wrong
from convlab.workbook.exercises import CHECKS, exercises_of, fault_in, find

SEED_VARIABLE = "CONVLAB_SEED"
RESULTS_VARIABLE = "CONVLAB_RESULTS"
CHECKS_VARIABLE = "CONVLAB_CHECKS"
FAULTY = "faulty"  # recorded in place of a status, when the check itself fails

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
    """Try `answer` to an exercise, such as "1.2", on several inputs. A bad answer never raises.

    The check comes from `checks/NN-anything.py` beside the notebook, or else from convlab.
    """
    variables = sys._getframe(1).f_globals
    names = [name for name, value in variables.items() if value is answer]
    return _recorded(find(exercise, _folder_for(variables), names), answer)


def check_chapter(chapter: int, namespace: Mapping[str, Any]) -> list[Result]:
    """Check the answers in a notebook's `globals()`, whatever became of its own check cells."""
    results = []
    for found in exercises_of(chapter, _folder_for(namespace)):
        with suppress(FaultyCheck):  # it is on record, and must not cost the other marks
            results.append(_recorded(found, namespace.get(found.name)))
    return results


def _folder_for(variables: Mapping[str, Any]) -> Path:
    if folder := os.environ.get(CHECKS_VARIABLE):
        return Path(folder)
    # IPython lists the folders that it has been in. The first is the notebook's own.
    beside = Path(variables.get("_dh", ["."])[0], CHECKS)
    return beside if beside.is_dir() else Path(CHECKS)


def _recorded(exercise: Exercise, answer: Answer) -> Result:
    seed = whole_number(SEED_VARIABLE, os.environ.get(SEED_VARIABLE) or 0)
    try:
        result = judge(exercise, answer, seed)
    except FaultyCheck as fault:
        _record(exercise=exercise.number, status=FAULTY, message=str(fault), seed=seed)
        raise
    _record(**asdict(result))
    return result


def _record(**fields: Any) -> None:
    if path := os.environ.get(RESULTS_VARIABLE):
        with open(path, "a", encoding="utf-8") as file:
            print(json.dumps(fields), file=file)


def judge(exercise: Exercise, answer: Answer, seed: int) -> Result:
    return Result(exercise.number, exercise.title, *_status(exercise, answer, seed), seed)


def _status(exercise: Exercise, answer: Answer, seed: int) -> tuple[Status, str]:
    if answer is None or answer is ...:
        return "not tried yet", ""
    try:
        praise = _run(exercise, _watched(answer) if isroutine(answer) else answer, seed)
    except _NotTried as blank:
        return "not tried yet", str(blank)
    except (Wrong, AssertionError) as hint:
        return "wrong", str(hint)
    except Exception as error:
        if _is_the_checks_own(error, exercise, seed):
            raise fault_in(exercise.file, error) from None
        return "wrong", f"This is not the kind of answer that was asked for ({_named(error)})."
    if not isinstance(praise, str | None):  # or `return answer == 4` would pass everything
        problem = f"{exercise.name} returned {praise!r:.40}; a check rejects by raising Wrong"
        raise fault_in(exercise.file, FaultyCheck(problem))
    return "correct", praise or ""


def _run(exercise: Exercise, answer: Answer, seed: int) -> object:
    return exercise.check(answer, np.random.default_rng([seed, *exercise.number.encode()]))


def _is_the_checks_own(error: Exception, exercise: Exercise, seed: int) -> bool:
    """Would the check have failed like this on any answer, and not just on an unforeseen one?"""
    is_raised_there = extract_tb(error.__traceback__)[-1].filename == exercise.file
    if isinstance(error, FaultyCheck):
        return True
    if isinstance(error, NameError | ImportError | OSError) and is_raised_there:
        return True
    try:
        _run(exercise, _Unreadable(), seed)
    except Exception as again:
        return repr(again) == repr(error)
    return False


class _Unreadable:
    """Stands in for an answer, and for its results. A check that looks at it gets no further."""

    def __call__(self, *_: Any, **__: Any) -> "_Unreadable":
        return self

    def _stop(self, *_: Any, **__: Any) -> NoReturn:
        raise _NotTried

    # Python's other refusals name the class, so they already differ from any real answer's.
    __array__ = __getattr__ = __bool__ = __eq__ = __repr__ = __iter__ = __index__ = _stop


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
