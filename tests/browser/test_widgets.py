"""What readers do to widgets, on a laptop's screen. The tests share one notebook and its kernel."""

from itertools import groupby

import pytest

from convlab.workbook.gallery import EXHIBITS
from tests.browser.lab import (
    assert_in_view,
    caption,
    cell,
    expect_cells,
    on_a_laptop,
    slider,
    words,
)

expect = pytest.importorskip("playwright.sync_api", reason="browser tests need Playwright").expect

RESNET = (
    "cl.convolution((56, 56), 3, in_channels=64, out_channels=64, batch=4, padding=1, dtype='half')"
)
DRAWN = """drawing => [...drawing.querySelectorAll("*")].map(node => [
    node.localName,
    node.children.length ? "" : node.textContent,
    [...node.attributes].map(({name, value}) => `${name}=${value.trim()}`).sort(),
])"""


@pytest.fixture(scope="module")
def lab(lab_session):
    lab_session.open(["import convlab as cl\nimport numpy as np", "widget = None"])
    with on_a_laptop(lab_session):
        yield lab_session
    lab_session.close_notebook()


def show(lab, code):
    lab.edit("widget = ", f"widget = {code}\nwidget")
    lab.run()
    return lab.output("widget = ")


def type_beside(output, label, text):
    readout = output.locator(f".widget-slider:has(> label:text-is('{label}')) .widget-readout")
    readout.click()
    readout.press("ControlOrMeta+a")
    readout.press_sequentially(text)
    readout.press("Enter")
    return readout


def colours_of(output, grid):
    return output.locator(f"[data-grid='{grid}']").evaluate("group => group.grid.colours")


def test_every_widget_is_in_view_with_its_controls(lab):
    quicker = {
        "bottlenecks": "cl.read_network('resnet50')[:3]",
        "rounding_error": "cl.matmul(2, 256, 2)",
    }
    calls = ", ".join(f"cl.views.{name}({quicker.get(name, '')}).widget" for name in EXHIBITS)
    every = show(lab, f"__import__('ipywidgets').VBox([{calls}])")
    expect(every.locator(".cl-drawing > svg[viewBox]")).to_have_count(len(EXHIBITS))
    assert_in_view(every)


def test_on_too_few_tiles_does_not_fit_leads(lab):
    sizes = show(lab, "cl.views.tile_count(tiles=8)")
    for tiles in ("4 tiles", "2 tiles", "1 tile,"):
        slider(sizes, "tiles").press("ArrowLeft")
        expect(caption(sizes)).to_contain_text(f"Does not fit on {tiles}")
        assert words(sizes)[0] == "Does not fit" and "times the speed" not in sizes.inner_text()


def test_a_weight_goes_to_the_next_value_and_your_own_kernel_is_kept(lab):
    photo = show(lab, "cl.views.photo_filter('sharpen')")
    menu, centre = photo.locator("select"), photo.locator("[data-grid='w'] text").nth(4)
    cell(photo, "w", 1, 1).click()
    expect(centre).to_have_text("6")
    menu.select_option("blur")
    expect(centre).to_have_text("1")
    cell(photo, "w", 1, 1).click()
    expect(centre).to_have_text("2")
    menu.select_option("your own")
    expect(centre).to_have_text("6")
    menu.press("ArrowUp")  # JupyterLab would keep the key from a closed menu
    expect(menu).to_have_value("copy")


def test_56_parts_make_bands_and_a_small_plan_fills_its_map(lab):
    plan = show(lab, f"cl.plan({RESNET}.replace(batch=1), field_split=(56, 1))")
    assert "rows ÷ 56" in words(plan)
    bands = [name for name, _ in groupby(colours_of(plan, "tiles")) if name.startswith("series")]
    assert len(bands) == len(set(bands)) == 8

    splits = "batch_split=4, field_split=(4, 4), kernel_split=(1, 1)"
    plan = show(lab, f"cl.plan({RESNET}, {splits}, in_channel_split=1, out_channel_split=1)")
    expect_cells(plan, "tiles", 64)
    assert "Not drawn: 1,408 unused tiles." in words(plan)


def test_the_picture_follows_typing_and_a_sum_in_pieces_overflows(lab):
    total = show(lab, "cl.views.running_sum()")
    expect(type_beside(total, "terms times", "30")).to_have_text("30")
    expect(total).to_contain_text("90,000")
    expect(type_beside(total, "pieces", "2.2")).to_have_text("2")  # the nearest stop
    expect(type_beside(total, "pieces", "many")).to_have_text("2")
    assert lab.evaluate("widget['factor'], widget['pieces'], widget.value") == "(30, 2, inf)"
    expect(caption(total)).to_contain_text("passes 65,504")
    assert words(total)[0] == "∞" and "overflow" in words(total)


def test_what_tile_700_fetches_is_not_drawn_as_stored(lab):
    pinned = "batch_split=4, field_split=(14, 1), kernel_split=(3, 1), in_channel_split=1"
    machine = show(lab, f"cl.views.machine(cl.plan({RESNET}, {pinned}), tile=700)")
    title = next(line for line in words(machine) if line.startswith("x["))
    masks = (
        "cl.layouts.footprint(widget.value.plan, 700).first",
        "(cl.layouts.operand_layouts(widget.value.plan)[0].tiles == 700)",
    )
    reads, stores = (f"{mask}{title[1:]}" for mask in masks)
    colours = colours_of(machine, "x")
    rows = [set(colours[start : start + 28]) for start in range(0, len(colours), 28)]
    fetched = lab.evaluate(f"({reads} > {stores}).any(axis=1).tolist()")
    assert "True" in fetched and fetched == str(
        [bool(row & {"exchange", "series6"}) for row in rows]
    )
    stored = lab.evaluate(f"{stores}.any(axis=1).tolist()")
    assert stored == str([bool(row & {"input", "series6"}) for row in rows])


def test_bars_that_exceed_a_count_by_hand_say_why(lab):
    machine = show(lab, "cl.views.machine()")
    assert "own values take 400 and 1,152 bytes. The rest is zeros" in " ".join(words(machine))
    cell(machine, "timeline", 0, 2).click()
    expect(machine).to_contain_text("256 bytes of partials arrive")


def test_by_hand_blames_the_split_that_is_at_fault(lab):
    game = show(lab, "cl.views.by_hand()")
    splits = {"batch": 2, "rows": 2, "in channels": 2, "out channels": 8, "out, serially": 2}
    for name, split in splits.items():
        expect(type_beside(game, f"{name} ÷", str(split))).to_have_text(str(split))
    blame = game.get_by_role("alert")
    expect(blame).to_contain_text("“out channels ÷ 8” and “out, serially ÷ 2” make 16 pieces")
    assert "in channels" not in blame.inner_text() and "Split" not in blame.inner_text()


def test_a_repainted_picture_equals_one_drawn_afresh(lab):
    fresh = show(lab, "cl.views.machine(step=2)").locator(".cl-drawing").evaluate(DRAWN)
    moved = show(lab, "cl.views.machine(step=0)")
    for step in (1, 2):
        slider(moved, "step").press("ArrowRight")
        expect(moved.locator(".cl-drawing")).to_contain_text(f"Step {step}:")
    assert len(fresh) > 100 and moved.locator(".cl-drawing").evaluate(DRAWN) == fresh


def test_a_foreseen_move_is_shown_at_once_and_a_wait_is_announced(lab):
    scale = show(lab, "cl.views.quarter_scale()")
    lab.evaluate("setattr(widget, 'refresh', lambda: None)")  # the kernel will never answer
    slider(scale, "scale").focus()
    slider(scale, "scale").press("ArrowLeft")
    expect(caption(scale)).to_contain_text("to 120.")
    expect(scale.locator(".cl-working")).to_be_visible()
    slider(scale, "scale").press("ArrowRight")
    expect(caption(scale)).to_contain_text("to 240.")
    expect(scale.locator(".cl-working")).to_be_hidden()
