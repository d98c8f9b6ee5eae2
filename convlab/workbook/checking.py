"""Run an exercise's check on a student's answer, and say how it went.

The checks are found in a lecturer's folder, and among those that ship.
"""

import os
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from html import escape
from importlib import invalidate_caches
from pathlib import Path
from runpy import run_path
from traceback import extract_tb
from typing import Any, Literal, NoReturn

import numpy as np

from convlab._support import ConvLabError, notebooks_folder, some, whole_number
from convlab.exercises import DEFINED, Answer, Correct, Exercise, FaultyCheck, NotTried, Wrong
from convlab.workbook.handles import Handle, as_received

CHECKS, SOLUTIONS, WRONG_ANSWERS = "checks", "solutions", "wrong-answers"  # beside the notebooks
SHIPPED = notebooks_folder() / CHECKS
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
    result = judge(find(exercise, variables, names), answer, seed)
    return result if result.picture is None else _Illustrated(**vars(result))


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
            raise _fault(exercise.file, error) from None
        message = f"This is not the kind of answer that was asked for ({_named(error)})."
        return Result(*about, "wrong", message)
    if not isinstance(praise, Correct | str | None):  # or `return answer == 4` would pass anything
        problem = f"{exercise.name} returned {praise!r:.40}; a check rejects by raising Wrong"
        raise _fault(exercise.file, problem)
    correct = praise if isinstance(praise, Correct) else Correct(praise or "")
    return Result(*about, "correct", *correct)


def _run(exercise: Exercise, answer: Answer, seed: int) -> object:
    answer = _Watched(answer) if isinstance(answer, Handle) else answer
    return exercise.check(answer, np.random.default_rng([seed, *exercise.number.encode()]))


def _is_the_checks_own(error: Exception, exercise: Exercise, seed: int) -> bool:
    """Would the check have failed like this on any answer, and not just on an unforeseen one?"""
    is_raised_there = extract_tb(error.__traceback__)[-1].filename == exercise.file
    is_missing = isinstance(error, NameError | ImportError | OSError)
    if isinstance(error, FaultyCheck) or (is_missing and is_raised_there):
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
        given = ", ".join(
            f"an array of shape {each.shape}" if isinstance(each, np.ndarray) else f"{each!r:.200}"
            for each in arguments
        )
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


def _named(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip():.300}"


def numbered(folder: Path | None, suffix: str = ".py") -> dict[int, list[Path]]:
    """The files of a folder that start with a chapter's number, by that number."""
    files: dict[int, list[Path]] = {}
    for path in sorted(folder.glob(f"[0-9]*{suffix}")) if folder else ():
        if match := re.match(r"\d+(?![^\W_])", path.stem):
            files.setdefault(int(match[0]), []).append(path)
    return files


def checks_folder(folder: Path) -> Path:
    """A folder of checks, given as itself or as the course's folder that holds it."""
    for candidate in (folder / CHECKS, folder):
        if numbered(candidate):
            return candidate.resolve()
    raise ConvLabError(f"{folder} has no file of checks, such as 41-anything.py; check the path")


def exercises_of(chapter: int, folder: Path | None = None) -> list[Exercise]:
    """The folder is read afresh each time, so that an edit shows without a restart.

    Its exercises add to a shipped chapter's. They take the chapter's place if their file has the
    shipped file's name, or if they show that they are another chapter with the same number.
    """
    shipped, paths = _shipped(chapter), numbered(folder).get(chapter, [])
    if not folder or not paths or folder.samefile(SHIPPED):
        return shipped
    own = read_checks(chapter, paths)
    names = {each.number: each.name for each in shipped}
    is_another = any(names.get(each.number, each.name) != each.name for each in own)
    if is_another or any((SHIPPED / path.name).exists() for path in paths):
        return own
    return list({each.number: each for each in (*shipped, *own)}.values())


def find(number: object, variables: Mapping[str, Any], names: Collection[str] = ()) -> Exercise:
    """For a notebook with these `variables`. The answer's `names` tell two chapters 13 apart."""
    # IPython lists the folders that it has been in. The first is the notebook's own.
    beside = Path(variables.get("_dh", ["."])[0], CHECKS)
    folder = beside if beside.is_dir() else Path(CHECKS)
    chapter = str(number).partition(".")[0]
    missing = f"there is no exercise {number!r:.40}"
    if not chapter.isdecimal():
        raise ConvLabError(f"{missing}; give its number first, as in '1.2'")
    known = exercises_of(int(chapter), folder)
    named = [each for each in (*known, *_shipped(int(chapter))) if each.name in names]
    for candidate in (*named, *known):
        if candidate.number == str(number):
            return candidate
    remedy = f"chapter {chapter} has {some((repr(each.number) for each in known), 20)}"
    if not known:
        remedy = f"put its checks, {chapter}-anything.py, in {folder.absolute()}"
    raise ConvLabError(f"{missing}; {remedy}")


def variables_of(path: Path) -> dict[str, Any]:
    """Run a lecturer's file. It imports those beside it, and not a student's of the same name."""
    path = path.absolute()
    names = {module.stem for module in path.parent.glob("*.py")}
    hidden = {name: sys.modules.pop(name) for name in names & sys.modules.keys()}
    before = sys.path, sys.dont_write_bytecode
    # Stored bytecode would hide an edit that was made within the same second.
    sys.path, sys.dont_write_bytecode = [str(path.parent), *sys.path], True
    invalidate_caches()
    try:
        return run_path(str(path))
    except (Exception, SystemExit) as error:
        raise _fault(path, error) from None
    finally:
        sys.path, sys.dont_write_bytecode = before
        for name in names:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)


@cache
def _shipped(chapter: int) -> list[Exercise]:
    return read_checks(chapter, numbered(SHIPPED).get(chapter, []))


def read_checks(chapter: int, paths: list[Path]) -> list[Exercise]:
    found: dict[str, Exercise] = {}
    for path in paths:
        variables = variables_of(path)
        imported = (value for value in variables.values() if isinstance(value, Exercise))
        defined = dict.fromkeys([*variables.get(DEFINED, []), *imported])
        if not defined:
            raise _fault(path, "it has no function under @exercise")
        for each in defined:
            if each.chapter != chapter:
                problem = f"exercise {each.number} is not of chapter {chapter}, as the file is"
                raise _fault(path, problem)
            if (first := found.setdefault(each.number, each)) is not each:
                other = Path(first.file).name
                raise _fault(path, f"exercise {each.number} is already defined in {other}")
    return list(found.values())


def _fault(file: str | Path, cause: BaseException | str) -> FaultyCheck:
    frames = extract_tb(getattr(cause, "__traceback__", None))
    lines = [frame.lineno for frame in frames if frame.filename == str(file)]
    place = f"{file}, line {lines[-1]}" if lines else file
    words = cause if isinstance(cause, FaultyCheck | str) else f"{type(cause).__name__}: {cause}"
    return FaultyCheck(
        f"{place}: {words}. The fault is in this file and not in the answer, so the lecturer who "
        "wrote it must fix it"
    )
