import json

import numpy as np
import pytest

import convlab as cl
from convlab.exercises import Wrong, expect, expect_on_all
from convlab.workbook.checking import check_chapter

SHIFT_LEFT = [[0, 0, 0], [0, 0, 1], [0, 0, 0]]


def unwritten(*_):
    raise NotImplementedError


@pytest.mark.parametrize("blank", [..., None, lambda *_: None, lambda *_: ..., unwritten])
def test_blanks(blank):
    result = cl.check("1.2", blank)
    assert not result and "Exercise 1.2: not tried yet" in repr(result)


def test_a_crash_is_reported_as_text_with_its_arguments():
    def crashes(x, w):
        raise KeyError("<b>")

    result = cl.check("1.3", crashes)
    assert "an array of shape (1, 1," in result.message and "KeyError" in result.message
    assert "&lt;b&gt;" in result._repr_html_()
    assert cl.check("1.3", lambda x, w: exit()).status == "wrong"


def test_changing_its_arguments_cannot_change_the_right_answer():
    def clears(x, dy, kernel, stride):
        x[:] = 0
        return np.zeros(kernel)

    assert cl.check("4.1", clears).status == "wrong"


def test_the_seed_decides_the_inputs(monkeypatch):
    def first_case(seed):
        monkeypatch.setenv("CONVLAB_SEED", seed)
        return cl.check("2.1", lambda *_: -1).message

    assert first_case("1") == first_case("1") != first_case("2")
    with pytest.raises(cl.ConvLabError, match="CONVLAB_SEED must be a whole number"):
        first_case("soon")


def test_results_are_recorded_for_marking(monkeypatch, tmp_path):
    monkeypatch.setenv("CONVLAB_SEED", "7")
    monkeypatch.setenv("CONVLAB_RESULTS", str(tmp_path / "results"))
    check_chapter(1, {"shift_left": SHIFT_LEFT, "count_macs": lambda *_: 0})
    records = map(json.loads, (tmp_path / "results").read_text().splitlines())
    assert [(record["exercise"], record["status"], record["seed"]) for record in records] == [
        ("1.1", "correct", 7),
        ("1.2", "wrong", 7),
        ("1.3", "not tried yet", 7),
    ]


@pytest.mark.parametrize(("number", "words"), [("1.9", "has '1.1', '1.2'"), (len, "number first")])
def test_an_unknown_exercise_is_refused(number, words):
    with pytest.raises(cl.ConvLabError, match=words):
        cl.check(number, SHIFT_LEFT)


@pytest.mark.parametrize(
    ("got", "wanted"),
    [
        (10**9 + 1, 10**9),
        (np.nan, 1.0),
        ([1], 1),
        ("1", 1),
        ([[1], []], [1, 2]),
        (2**60 + 1, 2**60),
        ([0, 0], [1e-8, 3e-8]),
        ([], [0]),
        ({"a": 0}, {"a": 1}),
        (1j, 2j),
    ],
)
def test_near_misses_are_wrong(got, wanted):
    with pytest.raises(Wrong):
        expect(got, wanted, "it")


def test_a_mistake_is_named_only_if_it_explains_every_result():
    mistakes = {"Doubled.": lambda n: 2 * n, "Squared.": lambda n: n * n}
    with pytest.raises(Wrong, match=r"f\(2\) gave 4, but should give 2. Squared."):
        expect_on_all(lambda n: n**2, lambda n: n, [(2,), (3,)], "f", mistakes=mistakes)


def test_arrays_of_several_shapes_can_be_one_answer():
    expect([[0, 1], {"w": [1.0]}], (np.arange(2), {"w": np.ones(1)}), "it")
    with pytest.raises(Wrong):
        expect([[0, 1], {"w": [0.0]}], (np.arange(2), {"w": np.ones(1)}), "it")
