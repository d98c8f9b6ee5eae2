"""Find a chapter's exercises, in `checks/NN-anything.py` among the notebooks."""

from functools import cache
from pathlib import Path
from runpy import run_path

from convlab._support.errors import ConvLabError
from convlab._support.shipped import notebooks_folder
from convlab.exercises import Exercise


def chapters() -> list[int]:
    """The chapters that have exercises."""
    return sorted(_files())


@cache
def exercises_of(chapter: int) -> list[Exercise]:
    if chapter not in chapters():
        return []
    names = run_path(str(_files()[chapter]))
    return [found for found in names.values() if isinstance(found, Exercise)]


def find(number: object) -> Exercise:
    chapter = str(number).partition(".")[0]
    known = exercises_of(int(chapter)) if chapter.isdecimal() else []
    for candidate in known:
        if candidate.number == str(number):
            return candidate
    choices = ", ".join(repr(candidate.number) for candidate in known)
    remedy = f"chapter {chapter} has {choices}" if known else "give its number first, as in '1.2'"
    raise ConvLabError(f"there is no exercise {number!r:.40}; {remedy}")


def _files() -> dict[int, Path]:
    return {int(path.name[:2]): path for path in notebooks_folder().glob("checks/[0-9]*.py")}
