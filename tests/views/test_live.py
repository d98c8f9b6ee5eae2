"""What goes to the browser: foreseen moves, typing, narrow screens, and pages with no kernel."""

import json
import re
import subprocess
import sys
from base64 import b64decode
from io import BytesIO

import numpy as np
import PIL.Image
import pytest
from matplotlib.textpath import text_to_path

import convlab as cl
from convlab.views import showing
from convlab.views.interaction import explorer
from convlab.views.interaction.controls import slider, value_at
from convlab.views.render import still
from convlab.views.render.canvas import Canvas, scene
from convlab.views.scene import Picture, Text
from convlab.views.scene.chart import counting, ratios, spanning
from convlab.views.scene.marks import text_width
from convlab.views.scene.parts import Image
from tests.views.driving import click, grid_of, scene_of

LAYER = cl.convolution((8, 8), 3, in_channels=16, out_channels=16, dtype="half")
CHIP = cl.Target.named("mk2", tiles=8)
WITHOUT_EXTRAS = """
import sys, threading, subprocess
sys.modules.update(dict.fromkeys(["matplotlib", "ml_dtypes", "pandas"]))
import convlab as cl
from convlab.workbook.gallery import EXHIBITS
threading.Thread.start = subprocess.Popen.__init__ = None
plan = cl.plan(cl.convolution(9, 3), cl.Target.named("mk2", tiles=2))
things = [plan, cl.scaling(plan), cl.views.machine(plan), cl.views.learn_filter(step=1)]
things += [cl.views.photo_filter(), cl.views.number_formats(), cl.views.running_sum()]
for thing in things:
    data, metadata = thing._repr_mimebundle_()
    assert len(data) == 2 and "widget-view" in list(data)[1] and not metadata
try:
    cl.views.save(plan, "plan.png")
except cl.ConvLabError as error:
    print(error)
"""


def tell(widget, **message):
    widget.canvas._handle_custom_msg(message, [])


@pytest.fixture
def foresee(monkeypatch):
    monkeypatch.setattr(explorer, "SLOWEST_GUESS", np.inf)

    def foresee(widget, name):
        sent = []
        widget.canvas.send = sent.append
        tell(widget, ahead=name)
        return sent

    return foresee


@pytest.mark.parametrize(
    "make",
    [
        cl.views.sliding_window,
        cl.views.halos,
        cl.views.receptive_field,
        cl.views.faults,
        cl.views.running_sum,
        cl.views.photo_filter,
        lambda: cl.views.by_hand(LAYER, CHIP),
    ],
)
def test_a_foreseen_move_changes_nothing_until_it_is_made_and_then_is_right(make, foresee):
    widget, plain, foreseen = make(), make(), 0
    for at, (name, control) in enumerate(widget.controls.items()):
        before = widget.value, widget.picture, widget.canvas.scene
        sent = foresee(widget, name)
        assert before == (widget.value, widget.picture, widget.canvas.scene)
        for message in sent:
            for each in (widget, plain):
                each.set(**{name: value_at(control, message["settings"][at])})
            assert message["scene"] == widget.canvas.scene == plain.canvas.scene
            assert widget.canvas.settings == message["settings"]
            assert repr(widget.value) == repr(plain.value)
            foreseen += message["scene"] != before[2]
    assert foreseen


def test_a_wrong_or_outdated_guess_is_dropped(foresee):
    photo = cl.views.photo_filter("outline")
    assert foresee(photo, "stride")
    photo.set(stride=3)
    assert photo.value.stride == (3, 3)
    photo.set(kernel="copy")
    assert "your own" in foresee(photo, "kernel")[0]["scene"]  # which is still all zeros
    click(photo, "w", 0, 0)
    assert photo["kernel"] == "your own" and photo.w.sum() == 2


def test_nothing_slow_illegal_or_the_readers_own_is_done_on_a_guess(foresee):
    calls = []
    own = cl.views.what_if(lambda n: calls.append(n) or {"n": n}, n=[1, 2])
    assert not foresee(own, "n") and calls == [1]
    assert not foresee(cl.views.bottlenecks([cl.Layer("only", LAYER)], CHIP), "batch")
    assert not foresee(channels := cl.views.channels(), "in_channels") and not channels.problem


@pytest.mark.parametrize(
    ("typed", "pieces"), [(" 8 ", 8), ("100", 128), ("1,000", 256), ("", 1), ("nan", 1), ("x", 1)]
)
def test_typing_beside_a_stepped_slider_finds_the_nearest_stop(typed, pieces):
    total = cl.views.running_sum([1, 2])
    tell(total, control="pieces", typed=typed)
    assert total["pieces"] == pieces


def test_a_narrow_screen_gets_a_narrow_picture():
    for widget in (cl.views.photo_filter(), cl.views.running_sum(), cl.views.methods(LAYER, CHIP)):
        widget.canvas.room = 440
        assert scene_of(widget)["width"] < 500 < scene(widget.picture)["width"]


def test_a_narrow_timeline_shortens_the_names_of_steps():
    machine = cl.views.machine()
    assert "add partials" in grid_of(machine, "timeline")
    machine.canvas.room = 440
    assert scene_of(machine)["width"] < 500 and "add" in grid_of(machine, "timeline")


def test_a_narrow_difference_wraps_what_each_plan_chose():
    plans = (cl.plan(LAYER, CHIP, swap_operands=True, expand_dims=dims) for dims in ([0], [0, 1]))
    canvas = Canvas(showing.picture_of(cl.difference(*plans)))
    canvas.room = 440
    assert json.loads(canvas.scene)["width"] < 600  # the table of phases cannot wrap


def test_a_widget_may_move_its_own_controls_while_it_computes(foresee):
    class below(explorer.Explorer):
        def compute(self):
            self.set(low=min(self["low"], self["high"]))
            return self["low"]

        def draw(self, value):
            return Picture(str(value))

    widget = below(low=slider("low", 5, 0, 9), high=slider("high", 3, 0, 9))
    assert widget.value == 3
    foresee(widget, "high")
    widget.set(high=1)
    assert widget.value == widget["low"] == 1


def test_live_pictures_need_no_matplotlib_threads_or_subprocesses():
    said = subprocess.check_output([sys.executable, "-c", WITHOUT_EXTRAS], text=True)
    assert "needs matplotlib" in said


def test_a_still_invites_nothing_and_a_widgets_says_how_to_wake_it(monkeypatch):
    drawn = []
    monkeypatch.setattr(still, "png", lambda picture: drawn.append(still.svg(picture)) or b"")
    photo = cl.views.photo_filter()
    photo._repr_mimebundle_()
    assert showing.WAKE.encode() in drawn[0] and b"Click" not in drawn[0]
    assert "Click" in photo.canvas.scene and b"wake" not in still.svg(photo.picture)


def test_on_a_page_text_stays_text(monkeypatch):
    monkeypatch.setenv(showing.FOR_A_PAGE, "1")
    name = "</script><!-- <img src=x>"
    data, _ = Picture(name, Text(name), invitation="Click.")._repr_mimebundle_()
    inner = re.fullmatch(r"<div[^>]*><script[^>]*>([^<]*)</script></div>", data["text/html"])
    assert json.loads(inner[1])["marks"][0]["text"] == name and "Click" not in inner[1]


@pytest.mark.parametrize("shape", [(3, 5), (3, 5, 3)])
def test_an_image_reaches_the_browser_pixel_for_pixel(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape)
    address = scene(Picture("", Image(pixels / 255, 50)))["marks"][0]["pixels"]
    decoded = PIL.Image.open(BytesIO(b64decode(address.partition(",")[2])))
    np.testing.assert_array_equal(decoded, pixels)


@pytest.mark.parametrize("look", [{}, {"bold": True}, {"code": True}])
def test_text_is_measured_as_the_stills_draw_it(look):
    text = "| 1,472 tiles × (rows ÷ 56) → −3.5 µs |"
    width, *_ = text_to_path.get_text_width_height_descent(text, still.font(100, **look), False)
    assert text_width(text, 100, **look) == pytest.approx(width, rel=0.02)


def test_scales_tick_at_round_numbers():
    assert list(counting(4870).ticks.values()) == ["0", "1,000", "2,000", "3,000", "4,000"]
    assert list(spanning(-0.3, 0.7).ticks.values())[::2] == ["−0.4", "0", "0.4", "0.8"]
    assert list(ratios(800, 2e6).ticks.values())[::2] == ["1k", "10k", "100k", "1M"]
    assert ratios(1, 100).share(10) == 0.5 and spanning(5, 5).share(5) == 0
