import json
from collections import namedtuple
from decimal import Decimal
from fractions import Fraction
from functools import partial
from inspect import isgenerator
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pandas as pd
import pytest

import convlab as cl
from convlab.exercises import Correct, Exercise, Wrong, expect, expect_on_all
from convlab.workbook.checking import exercises_of, judge
from convlab.workbook.handles import CheckSide, StudentSide, as_received
from tests.workbook.test_exercises import solutions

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
    with pytest.raises(cl.ConvLabError, match="CONVLAB_SEED must be an integer"):
        first_case("soon")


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


class Zeroes:
    def __call__(self, x, w):
        x[:] = 0
        rows, columns = np.subtract(x.shape[2:], w.shape[3:]) + 1
        return np.zeros((len(x), w.shape[0] * w.shape[1], rows, columns))


def clear(values, *_):
    values[:] = 0
    return values


@pytest.mark.parametrize(("number", "answer"), [("1.3", Zeroes()), ("2.2", partial(clear))])
def test_any_callable_gets_copies(number, answer):
    assert cl.check(number, answer).status == "wrong"


class Agrees:
    shape, ndim = (), 0
    __eq__ = __le__ = __lt__ = lambda *_: True
    __ne__ = __gt__ = __ge__ = lambda *_: False
    __sub__ = __rsub__ = lambda *_: 0


AGREEABLE = [Agrees(), *(type("A", (Agrees, kind), {})() for kind in (str, int, float, list))]


@pytest.mark.parametrize("result", [np.ma.masked, np.ma.masked_all(3), *AGREEABLE])
def test_a_result_cannot_lie_in_a_comparison(result):
    assert cl.check("13.1", lambda *_: result).status == "wrong"
    assert not judge(checked_by(lambda got: got != 7), lambda: result, 0)
    assert not judge(checked_by(lambda got: abs(got - 7) > 0.1), lambda: result, 0)


def test_a_masked_value_blames_no_tile():
    assert "masked" in cl.check("13.4", lambda *_: np.ma.masked).message


def checked_by(is_wrong):
    def check(answer, _):
        if is_wrong(answer()):
            raise Wrong("No.")

    return Exercise("41.1", "", "answer", check)


LAYER = cl.convolution((4, 4), 3, padding=1)


@pytest.mark.parametrize(
    "value",
    [
        {(1, 2): [b"a", "é", None, ..., 2**70, -np.inf], 3: {frozenset([1j]), Decimal("0.1")}},
        (Fraction(1, 3), range(1, 9, 2), slice(None, 2), np.float16(2), np.bool_(True)),
        np.array([[Fraction(1, 2), "a"]], object),
        np.arange(6, dtype=">i2").reshape(2, 3).T,
        np.ones((0, 2), ml_dtypes.bfloat16),
        np.array("text"),
        LAYER,
        cl.plan(LAYER, cl.Target.named("mk2", tiles=2)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_plain_values_arrive_as_they_are(value):
    received = as_received(value)
    assert type(received) is type(value) and received is not value
    assert repr(received) == repr(value) or received == value


def test_a_check_can_use_objects_that_stay_with_the_student():
    class Counter:
        def __init__(self, step):
            self.step = step

        def __add__(self, other):
            return Counter(self.step + other.step)

        def steps(self):
            return (yield self.step)

    made = as_received(Counter)(2)
    made.step = 3
    assert (made + made).step == 6 and list(made.steps()) == [3] and isgenerator(made.steps())
    assert made.run_there(lambda own, n: type(own).__name__ * n, 2) == "CounterCounter"
    table = as_received(pd.DataFrame({"a": [1, 2]}))
    assert isinstance(table, pd.DataFrame) and len(table) == 2
    assert (table["a"] - 1).tolist() == [0, 1]
    assert as_received(namedtuple("Pair", "low high")(1, 2)).high == 2


@pytest.mark.parametrize(
    "message",
    [
        ["record", "subprocess:Popen", [4, [1, "args", "true"]]],
        ["record", "convlab.conv.params:prod", [4]],
        ["error", [0, "builtins:print"], [1]],
    ],
)
def test_a_message_can_name_nothing_for_the_check_to_run(message):
    assert isinstance(CheckSide().load(json.dumps(message)), tuple | Exception)


def test_a_check_may_give_a_picture_and_a_score():
    def check(answer, _):
        if answer != 1:
            raise Wrong("No.", LAYER)
        return Correct("Yes.", LAYER, {"cycles": 8})

    right, wrong = (judge(Exercise("41.1", "", "answer", check), n, 0) for n in (1, 2))
    assert right and right.picture is wrong.picture is LAYER and right.score == {"cycles": 8}


def test_a_student_can_call_only_what_the_check_has_lent():
    check, student = CheckSide(), StudentSide()
    student.exchange, check.exchange = check.serve, student.serve
    assert student.ask(check.keep(abs), -1) == 1
    with pytest.raises(TypeError):
        student.ask(len, [])


def test_no_handle_passes_for_a_plain_value():
    kinds = [0, "builtins:list", "numpy:ndarray", "convlab.conv.params:ConvParams"]
    handle = CheckSide().load(json.dumps(["handle", 0, kinds]))
    assert not isinstance(handle, list | np.ndarray | cl.ConvParams)


def test_a_comparison_cannot_be_cut_short():
    class Stops:
        def __array__(self, *_, **__):
            raise StopIteration

    ragged = checked_by(lambda got: expect(got, [[1], [2, 3]], "it"))
    assert not judge(ragged, lambda: [Stops(), [1, [2]]], 0)


def test_numbers_count_whatever_holds_them():
    assert cl.check("1.1", np.array(SHIFT_LEFT, object))
    assert not cl.check("1.1", np.array(SHIFT_LEFT, object).T)
    torch = pytest.importorskip("torch")
    weights = torch.tensor(SHIFT_LEFT, dtype=torch.float32, requires_grad=True)
    assert cl.check("1.1", weights) and not cl.check("1.1", weights.T)


@pytest.mark.parametrize("exercise", [*exercises_of(18), *exercises_of(19)], ids=lambda e: e.number)
def test_a_forged_record_of_a_run_earns_nothing(exercise):
    def forged(record, sent, *chip):
        """It holds the right outputs for all that the student's process was told."""
        ends = cl.run_tiles(solutions(exercise.chapter)[exercise.name], sent, *chip).memories
        return record(lambda tile: tile.memory.update(ends[tile.number]), sent, *chip)

    result = judge(exercise, SimpleNamespace(run_there=forged), 0, receive=lambda answer: answer)
    assert "outputs are wrong" in result.message
