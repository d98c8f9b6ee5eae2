"""Layout, stills, saving, and what a notebook is handed."""

import subprocess
import sys
from base64 import b64decode
from io import BytesIO
from xml.etree import ElementTree

import matplotlib
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from matplotlib.colors import to_rgb

import convlab as cl
from convlab.views.pictures.gauges import colours_of
from convlab.views.render import canvas, still
from convlab.views.render.canvas import Canvas
from convlab.views.scene.chart import Scale
from convlab.views.scene.marks import Cells, Label
from convlab.views.scene.palette import LIT, THEMES
from convlab.views.scene.parts import PAGE_WIDTH, Grid, Row, Table, Text
from convlab.views.scene.picture import Picture
from convlab.views.showing import WIDGET_VIEW, picture_of
from tests.strategies import convolutions

themes = pytest.mark.parametrize("theme", THEMES)


def rgb(theme, name):
    return np.array(to_rgb(THEMES[theme][name]))


def contrast(first, second):
    def luminance(colour):
        linear = np.where(colour <= 0.04045, colour / 12.92, ((colour + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    return max(luminance(first) / luminance(second), luminance(second) / luminance(first))


@themes
def test_text_is_readable_on_the_page_and_on_lit_cells(theme):
    paper, ink = rgb(theme, "paper"), rgb(theme, "ink")
    for name in ("ink", "muted", "error"):
        assert contrast(rgb(theme, name), paper) >= 4.5
    for name in ("input", "kernel", "output"):
        assert contrast(ink, LIT * rgb(theme, name) + (1 - LIT) * paper) >= 4


@themes
def test_the_first_lines_of_a_chart_stand_out_from_the_page(theme):
    for name in colours_of(list("abc")).values():
        assert contrast(rgb(theme, name), rgb(theme, "paper")) >= 3


def test_a_failure_starts_with_its_mistake_and_a_pass_with_what_was_not_checked():
    def flipped(params, x, w):
        return cl.reference.forward(params, x, w[..., ::-1])

    verdict = cl.verify(flipped, supports=cl.Supports(rank=1, only=[]), progress=False)
    passed = cl.verify(cl.reference.forward, layers=cl.ConvParams(3, 2), probes=False)
    failure, success = (
        [mark.text for mark in picture_of(each).lay_out().marks if hasattr(mark, "text")]
        for each in (verdict, passed)
    )
    assert failure[1] == verdict.summary and success[1].startswith("Not checked")
    assert verdict.caveat in picture_of(verdict).folded["Coverage"]


def test_crowded_ticks_lose_their_words_and_keep_their_marks():
    scale = Scale(0, 4, dict.fromkeys(range(5), "classifier"))
    for width, labelled in ((400, 5), (160, 3)):
        marks = scale.along(0, 0, width)
        assert sum(getattr(mark, "text", "") == "classifier" for mark in marks) == labelled
        assert sum(getattr(mark, "height", 0) == 5 for mark in marks) == 5


@themes
def test_a_still_shows_each_cell_in_its_colour_and_place(theme):
    grid = Grid("cells", (1, 3), ["input", "", "output"], strength=[1, 1, 0.2])
    picture = Picture("three cells", grid, lit=[grid[0, 2]])
    image = PIL.Image.open(BytesIO(still.png(picture, theme)))
    assert image.mode == "P"
    (cells,) = picture.lay_out().marks
    paper = rgb(theme, "paper")
    wanted = [rgb(theme, "input"), paper, LIT * rgb(theme, "output") + (1 - LIT) * paper]
    for column, colour in enumerate(wanted):
        centre = np.array([cells.x + (column + 0.5) * grid.cell, cells.y + grid.cell / 2])
        pixel = image.convert("RGB").getpixel(
            tuple((still.SHARPNESS * centre).astype(int).tolist())
        )
        np.testing.assert_allclose(pixel, 255 * colour, atol=2)


def test_rows_and_text_wrap_at_the_page():
    grids = [Grid(f"grid{number}", (1, 10), "input") for number in range(3)]
    width, _, marks = Picture("wide", Row(*grids), Text("word " * 60)).lay_out()
    first, second, third = (mark for mark in marks if isinstance(mark, Cells))
    assert width <= PAGE_WIDTH + 16
    assert first.y == second.y < third.y and first.x == third.x
    assert sum(isinstance(mark, Label) for mark in marks) == 3


def test_text_stays_text_and_matplotlib_is_left_as_it_was():
    before = dict(matplotlib.rcParams.copy())
    name = r"<b>$\oops$</b> & co"
    picture = Picture(
        "odd names", Table(["layer"], [[name]]), Grid("g", (1, 1), "input", text="$^$")
    )
    assert name in ElementTree.fromstring(still.svg(picture)).itertext()
    assert dict(matplotlib.rcParams.copy()) == before


def test_parameters_give_a_widget_a_png_and_their_repr():
    params = cl.convolution((224, 224), 7, in_channels=3, out_channels=64, stride=2, padding=3)
    data, metadata = params._repr_mimebundle_()
    assert data["text/plain"] == repr(params) and data[WIDGET_VIEW]["model_id"]
    png = b64decode(data["image/png"])
    assert len(png) < 40_000
    assert PIL.Image.open(BytesIO(png)).width == pytest.approx(
        2 * metadata["image/png"]["width"], abs=2
    )
    words = [mark.text for mark in picture_of(params).lay_out().marks if isinstance(mark, Label)]
    assert {"Output (1, 64, 112, 112)", "stride 2×2", "padding (3, 3), (3, 3)"} <= set(words)


@settings(max_examples=40)
@given(convolutions())
def test_any_parameters_have_a_picture(params):
    assert f"{params.macs:,} multiply" in canvas.scene(picture_of(params))["caption"]


def test_the_picture_of_a_huge_layer_stays_small():
    scene = canvas.scene(picture_of(cl.ConvParams((10**9, 10**9), 3)))
    assert sum(len(mark.get("colours", ())) for mark in scene["marks"]) < 600


def test_saving(tmp_path):
    window = cl.views.sliding_window(cl.ConvParams(5, 3), step=1)
    for name in ("window.png", "window.SVG", "window.gif"):
        cl.views.save(window, tmp_path / name, theme="dark")
    assert PIL.Image.open(tmp_path / "window.png").convert("RGB").getpixel((0, 0)) == (17, 17, 17)
    assert window.picture.caption in ElementTree.parse(tmp_path / "window.SVG").getroot().itertext()
    assert PIL.Image.open(tmp_path / "window.gif").n_frames == 3
    assert window["step"] == 1


@pytest.mark.parametrize(
    ("thing", "name", "theme", "words"),
    [
        (cl.ConvParams(3, 1), "layer.bmp", "light", "unknown picture format"),
        (cl.ConvParams(3, 1), "layer.png", "drak", "did you mean 'dark'"),
        (cl.ConvParams(3, 1), "layer.gif", "drak", "did you mean 'dark'"),
        (cl.ConvParams(3, 1), "missing/layer.svg", "light", "cannot write"),
        ([1, 2], "list.png", "light", "a list has no picture"),
    ],
)
def test_saving_refuses(tmp_path, thing, name, theme, words):
    with pytest.raises(cl.ConvLabError, match=words):
        cl.views.save(thing, tmp_path / name, theme=theme)
    assert not list(tmp_path.iterdir())


def test_every_public_name_is_documented():
    assert "sliding_window" in dir(cl.views) and not hasattr(cl.views, "_layer")
    assert all(getattr(cl.views, name).__doc__ for name in cl.views.__all__)


def test_checks_load_no_drawing_code():
    code = "import sys, convlab; convlab.check('1.1', ...); print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_widget_reaches_the_browser_with_its_first_scene(monkeypatch):
    first_scenes, opening = [], Canvas.open
    monkeypatch.setattr(
        Canvas, "open", lambda self: (first_scenes.append(self.scene), opening(self))
    )
    widget = cl.views.channels()
    assert first_scenes == [widget.canvas.scene] and "Channels" in first_scenes[0]
