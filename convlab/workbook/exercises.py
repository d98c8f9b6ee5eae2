"""Find a chapter's exercises: in a lecturer's folder of checks, and among those that ship."""

import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import invalidate_caches
from pathlib import Path
from runpy import run_path
from traceback import extract_tb
from typing import Any

from convlab._support import ConvLabError, notebooks_folder, some
from convlab.exercises import DEFINED, Exercise, FaultyCheck

CHECKS, SOLUTIONS, WRONG_ANSWERS = "checks", "solutions", "wrong-answers"  # beside the notebooks
SHIPPED = notebooks_folder() / CHECKS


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


def chapters(folder: Path | None = None) -> list[int]:
    """The chapters that have exercises: those that ship, and those of a folder of checks."""
    return sorted({*numbered(SHIPPED), *numbered(folder)})


def exercises_of(chapter: int, folder: Path | None = None) -> list[Exercise]:
    """The folder is read afresh each time, so that an edit shows without a restart.

    Its exercises add to a shipped chapter's. They take the chapter's place if their file has the
    shipped file's name, or if they show that they are another chapter with the same number.
    """
    shipped, paths = _shipped(chapter), numbered(folder).get(chapter, [])
    if not folder or not paths or folder.samefile(SHIPPED):
        return shipped
    own = _read(chapter, paths)
    names = {each.number: each.name for each in shipped}
    is_another = any(names.get(each.number, each.name) != each.name for each in own)
    if is_another or any((SHIPPED / path.name).exists() for path in paths):
        return own
    return list({each.number: each for each in (*shipped, *own)}.values())


def find(number: object, folder: Path, names: Collection[str] = ()) -> Exercise:
    """`names` are the variables that hold the answer. They tell two chapters 13 apart."""
    chapter = str(number).partition(".")[0]
    if not chapter.isdecimal():
        raise ConvLabError(
            f"there is no exercise {number!r:.40}; give its number first, as in '1.2'"
        )
    known = exercises_of(int(chapter), folder)
    named = [each for each in (*known, *_shipped(int(chapter))) if each.name in names]
    for candidate in (*named, *known):
        if candidate.number == str(number):
            return candidate
    remedy = f"chapter {chapter} has {some((repr(each.number) for each in known), 20)}"
    if not known:
        remedy = f"put its checks, {chapter}-anything.py, in {folder.absolute()}"
    raise ConvLabError(f"there is no exercise {number!r:.40}; {remedy}")


def fault_in(file: str | Path, error: BaseException) -> FaultyCheck:
    lines = [
        frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(file)
    ]
    place = f"{file}, line {lines[-1]}" if lines else file
    cause = error if isinstance(error, FaultyCheck) else f"{type(error).__name__}: {error}"
    return FaultyCheck(
        f"{place}: {cause}. The fault is in this file and not in the answer, so the lecturer who "
        "wrote it must fix it"
    )


def variables_of(path: Path) -> dict[str, Any]:
    """Run a lecturer's file, and give what it defines."""
    path = path.absolute()
    try:
        with _modules_from(path.parent):
            return run_path(str(path))
    except (Exception, SystemExit) as error:
        raise fault_in(path, error) from None


@cache
def _shipped(chapter: int) -> list[Exercise]:
    return _read(chapter, numbered(SHIPPED).get(chapter, []))


def _read(chapter: int, paths: list[Path]) -> list[Exercise]:
    found: dict[str, Exercise] = {}
    for path in paths:
        variables = variables_of(path)
        imported = (value for value in variables.values() if isinstance(value, Exercise))
        defined = dict.fromkeys([*variables.get(DEFINED, []), *imported])
        if not defined:
            raise fault_in(path, FaultyCheck("it has no function under @exercise"))
        for each in defined:
            if each.chapter != chapter:
                problem = f"exercise {each.number} is not of chapter {chapter}, as the file is"
                raise fault_in(path, FaultyCheck(problem))
            if (first := found.setdefault(each.number, each)) is not each:
                problem = f"exercise {each.number} is already defined in {Path(first.file).name}"
                raise fault_in(path, FaultyCheck(problem))
    return list(found.values())


@contextmanager
def _modules_from(folder: Path) -> Iterator[None]:
    """Let a file import those beside it, apart from any that a student has given the same name."""
    names = {path.stem for path in folder.glob("*.py")}
    hidden = {name: sys.modules.pop(name) for name in names & sys.modules.keys()}
    before = sys.path, sys.dont_write_bytecode
    # Stored bytecode would hide an edit that was made within the same second.
    sys.path, sys.dont_write_bytecode = [str(folder), *sys.path], True
    invalidate_caches()
    try:
        yield
    finally:
        sys.path, sys.dont_write_bytecode = before
        for name in names:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)
