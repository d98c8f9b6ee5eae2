"""Every exercise of every chapter. A new chapter needs no change here."""

import runpy
from functools import cache
from importlib import import_module

import pytest

import convlab as cl
from convlab.workbook.authoring import hollow_passes
from convlab.workbook.checking import SHIPPED, exercises_of, numbered
from tests.chapters import NOTEBOOKS

EXERCISES = [exercise for chapter in numbered(SHIPPED) for exercise in exercises_of(chapter)]
pytestmark = pytest.mark.parametrize("exercise", EXERCISES, ids=lambda exercise: exercise.number)
seeds = pytest.mark.parametrize("seed", ["0", "2718"])


@cache
def solutions(chapter):
    (path,) = (NOTEBOOKS / "solutions").glob(f"{chapter:02}-*.py")
    return runpy.run_path(str(path))


@seeds
def test_the_solution_passes(exercise, seed, monkeypatch):
    monkeypatch.setenv("CONVLAB_SEED", seed)
    result = cl.check(exercise.number, solutions(exercise.chapter)[exercise.name])
    assert result.status == "correct", result


def test_a_blank_is_not_tried_yet(exercise):
    is_function = callable(solutions(exercise.chapter)[exercise.name])
    blank = (lambda *_, **__: ...) if is_function else ...
    assert cl.check(exercise.number, blank).status == "not tried yet"


@seeds
def test_typical_wrong_answers_get_their_hints(exercise, seed, monkeypatch):
    monkeypatch.setenv("CONVLAB_SEED", seed)
    module = import_module(f"tests.workbook.wrong_answers.chapter_{exercise.chapter:02}")
    cases = [case for number, *case in module.WRONG if number == exercise.number]
    assert cases, "every exercise needs a typical wrong answer"
    for answer, hint in cases:
        result = cl.check(exercise.number, answer)
        assert result.status == "wrong" and hint in result.message, result


def test_nonsense_is_wrong_and_does_not_raise(exercise):
    for nonsense in (object(), lambda *_, **__: "nonsense", lambda *_, **__: 1 / 0):
        assert cl.check(exercise.number, nonsense).status == "wrong"


def test_zeros_and_shifted_and_empty_answers_do_not_pass(exercise):
    assert hollow_passes(exercise, solutions(exercise.chapter)[exercise.name], seed=0) == []
