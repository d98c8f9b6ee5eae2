"""Widgets that draw what the reader's own cells made."""

import numpy as np
import pytest

import convlab as cl
from convlab.views.scene.marks import Cells, Label
from convlab.views.showing import picture_of


def words(widget):
    marks = widget.picture.lay_out(with_caption=True).marks
    labels = [mark.text for mark in marks if isinstance(mark, Label)]
    cells = [mark for mark in marks if isinstance(mark, Cells)]
    return labels + [text for mark in cells for text in (*mark.texts, *mark.notes)]


def test_what_if_follows_its_controls_from_the_functions_own_default():
    def costs(size=7, kind="a"):
        """What it costs"""
        return {kind: {"fixed": 100, "growing": 1000 * size}}

    widget = cl.views.what_if(costs, size=np.array([1, 20]), kind=["a", "b"])
    assert {"What it costs", "7,100"} <= set(words(widget))
    widget.set(size=20, kind="b")
    assert widget.value == costs(20, "b") and {"b", "20,100"} <= set(words(widget))


def test_what_if_says_which_points_it_left_out():
    widget = cl.views.what_if(lambda top: {"y": ([1, 2, 3], [0, 5, top])}, top=[9], log="y")
    assert {"y: 9 at 3", "Points with no place on these axes, and left out: 1."} <= set(
        words(widget)
    )


def test_a_bar_with_no_parts_has_no_figures():
    widget = cl.views.what_if(lambda: {"fits": {"a": 2, "b": 3}, "too large": {}})
    assert "0" not in words(widget) and repr(widget) == "<Bars: fits 5, too large>"


def test_a_second_roof_keeps_the_slope_of_the_first():
    layer = cl.matmul(64, 64, 64, dtype="half")
    plans = [cl.plan(layer, partials_type=each) for each in ("float", "half")]
    chart = picture_of(cl.roofline(plans, dram_gb_per_second=10)).parts[0].parts[0]
    corners = [line.points[1][0] for line in chart.lines if line.join]
    assert len(corners) == 2 and max(corners) <= chart.across.stop


def test_an_error_behind_a_slider_is_shown():
    widget = cl.views.what_if(lambda n=1: {"inverse": 1 / n}, n=[0, 1])
    widget.set(n=0)
    assert "ZeroDivisionError" in widget.problem


def test_the_default_roofline_rises_with_bandwidth():
    widget = cl.views.what_if()
    before = widget.value.achieved
    widget.set(gb_per_second=1000)
    assert widget.value.achieved > 2 * before


@pytest.mark.parametrize(
    ("order", "fetches"), [("knm", (24, 6, 24)), ("mnk", (24, 24, 8)), ("mkn", (12, 24, 24))]
)
def test_the_operand_that_stays_is_fetched_once(order, fetches):
    widget = cl.views.loop_nest()
    widget.set(order=order, step=23)
    assert tuple(widget.value.values()) == fetches
    assert {"13", "16", "19", "23"} <= set(words(widget))  # of the product


def test_the_default_array_gives_the_product():
    a, b = (np.random.default_rng(1).integers(1, 5, shape) for shape in ((6, 4), (4, 3)))
    widget = cl.views.systolic_array(cycle=10)
    left = widget.picture.parts[0].parts[1].parts[1].text
    assert left[:6].astype(int).tolist() == (a @ b).tolist()
    assert "1 of 12 cells" in widget.picture.caption


def test_a_shorter_film_ends_the_slider_sooner():
    frame = ([[2.0]], [[3.0]], [[6.0]], 6.0)
    widget = cl.views.systolic_array(weights=[frame] * 9, input=[frame] * 2, cycle=8)
    assert "Cell (0, 0): 0 so far + input 3 × weight 2 gives the sum 6" in words(widget)
    widget.set(stays="input")
    assert widget["cycle"] == 1
    assert "Cell (0, 0): 0 so far + input 2 × weight 3 gives the sum 6" in words(widget)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cl.views.what_if(lambda size: {}, sise=[1]), "did you mean 'size'"),
        (lambda: cl.views.what_if(lambda size: 3, size=[1]), "returned 3"),
        (lambda: cl.views.what_if(lambda size: {"a": 1}, size=4), "needs a list"),
        (lambda: cl.views.what_if(lambda: {"a": -1}), "zero or more"),
        (lambda: cl.views.what_if(lambda: {"a": ([1, 2], [1])}), "two lists of one length"),
        (lambda: cl.views.what_if({"a": 1}), "takes a function"),
        (lambda: cl.views.loop_nest([[1]], [[1], [2]]), "cannot multiply"),
        (lambda: cl.views.loop_nest([[1]], [[1]], {"mine": [(0, 1, 0)]}), "each below"),
        (lambda: cl.views.systolic_array(weights=[]), "for each cycle"),
        (lambda: cl.views.systolic_array(weight=[]), "did you mean 'weights'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(cl.ConvLabError, match=message):
        call()
