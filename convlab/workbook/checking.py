"""Run an exercise's check on a student's answer, and say how it went."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from traceback import extract_tb
from typing import Any, Literal, NoReturn

import numpy as np

from convlab._support import whole_number
from convlab.exercises import Answer, Correct, Exercise, FaultyCheck, NotTried, Wrong
from convlab.workbook.exercises import CHECKS, fault_in, find
from convlab.workbook.handles import Handle, as_received

SEED_VARIABLE = "CONVLAB_SEED"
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
    seed: int
    status: Literal["correct", "wrong", "not tried yet"]
    message: str = ""
    picture: object = None
    score: Mapping[str, float] | None = None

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


class _Illustrated(Result):
    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(Result(**vars(self)), self.picture)


def check(exercise: str, answer: Answer) -> Result:
    """Try `answer` to an exercise, such as "1.2", on several inputs. A bad answer never raises.

    The check comes from `checks/NN-anything.py` beside the notebook, or else from convlab.
    """
    variables = sys._getframe(1).f_globals
    names = [name for name, value in variables.items() if value is answer]
    seed = whole_number(SEED_VARIABLE, os.environ.get(SEED_VARIABLE) or 0)
    result = judge(find(exercise, _folder_for(variables), names), answer, seed)
    return result if result.picture is None else _Illustrated(**vars(result))


def _folder_for(variables: Mapping[str, Any]) -> Path:
    # IPython lists the folders that it has been in. The first is the notebook's own.
    beside = Path(variables.get("_dh", ["."])[0], CHECKS)
    return beside if beside.is_dir() else Path(CHECKS)


def judge(
    exercise: Exercise, answer: Answer, seed: int, receive: Callable[[Any], Any] = as_received
) -> Result:
    """`receive` brings the answer over to the check's side."""
    about = exercise.number, exercise.title, seed
    try:
        if (answer := receive(answer)) is None or answer is ...:
            raise NotTried
        praise = _run(exercise, answer, seed)
    except NotTried as blank:
        return Result(*about, "not tried yet", str(blank))
    except (Wrong, AssertionError) as hint:
        return Result(*about, "wrong", str(hint), getattr(hint, "picture", None))
    except Exception as error:
        if _is_the_checks_own(error, exercise, seed):
            raise fault_in(exercise.file, error) from None
        message = f"This is not the kind of answer that was asked for ({_named(error)})."
        return Result(*about, "wrong", message)
    if not isinstance(praise, Correct | str | None):  # or `return answer == 4` would pass anything
        problem = f"{exercise.name} returned {praise!r:.40}; a check rejects by raising Wrong"
        raise fault_in(exercise.file, FaultyCheck(problem))
    correct = praise if isinstance(praise, Correct) else Correct(praise or "")
    return Result(*about, "correct", *correct)


def _run(exercise: Exercise, answer: Answer, seed: int) -> object:
    answer = _Watched(answer) if isinstance(answer, Handle) else answer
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
        raise NotTried

    # Python's other errors name the class, so they already differ from any real answer's.
    __array__ = __getattr__ = __bool__ = __eq__ = __repr__ = __iter__ = __index__ = _stop


class _Watched(Handle):
    """The student's function, with its failures put into words."""

    def __init__(self, handle: Handle) -> None:
        vars(self).update(vars(handle), _calls=0)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        vars(self)["_calls"] += 1
        given = ", ".join(map(_described, arguments))
        try:
            result = super().__call__(*arguments, **keywords)
        except NotImplementedError:
            result = ...
        except (Wrong, FaultyCheck):  # a function that the check has lent may give a hint
            raise
        except Exception as error:
            raise Wrong(f"Given ({given}), your function raised {_named(error)}.") from None
        if result is not None and result is not ...:
            return result
        if self._calls > 1:
            raise Wrong(f"Given ({given}), your function returned nothing.")
        raise NotTried("Your function returns nothing so far." if result is None else "")


def _described(value: Any) -> str:
    is_array = isinstance(value, np.ndarray)
    return f"an array of shape {value.shape}" if is_array else f"{value!r:.200}"


def _named(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip():.300}"
