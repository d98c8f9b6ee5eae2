"""Chapters 01 to 04, run in JupyterLab and used with the pointer and the keyboard."""

import pytest

from tests.browser.lab import assert_in_view, caption, cell, expect_cells, lit, on_a_laptop, slider
from tests.chapters import chapter_path

expect = pytest.importorskip("playwright.sync_api", reason="browser tests need Playwright").expect


def test_convolution(lab):
    lab.open(chapter_path(1))
    stored = lab.page.locator(".jp-OutputArea img[src^='data:image/png']")
    expect(stored).to_have_count(8)  # an untrusted notebook that has not been run

    lab.run()
    window = lab.output("window = ")
    expect(caption(window)).to_have_text("y[1] = 1×(−1) + 1×0 + 5×1 = 4")
    slider(window, "step").press("ArrowRight")
    expect(caption(window)).to_contain_text("y[2] =")
    window.locator("button:has(.fa-play)").click()
    expect(caption(window)).to_contain_text("y[5] =")

    photo = lab.output("sobel = ")
    before = photo.locator("image").last.get_attribute("href")
    cell(photo, "w", 1, 1).click()
    expect(caption(photo)).to_contain_text("The weights add up to 1.")
    assert photo.locator("image").last.get_attribute("href") != before

    channels = lab.output("cl.views.channels")
    slider(channels, "groups").press("ArrowRight")
    expect_cells(channels, "w", 24, ".cl-hollow")
    slider(channels, "groups").press("ArrowRight")
    expect(channels.get_by_role("alert")).to_contain_text("4 groups cannot share")

    square = lab.output("step=4")
    inputs = square.locator("[data-grid='x'] .cl-cell")
    expect(inputs).to_have_css("fill", "rgb(0, 114, 178)")
    lab.set_theme("dark")
    expect(inputs).to_have_css("fill", "rgb(86, 180, 233)")

    lab.stop_kernel()  # hover and keys must not need it
    cell(square, "x", 0, 1).hover()
    expect(caption(square)).to_contain_text("x[0, 1] = 1 joins 2 sums")
    assert lit(square, "y") == lit(square, "w") == {(0, 0), (0, 1)}
    cell(square, "w", 2, 2).hover()
    assert lit(square, "x") == {(row, column) for row in (2, 3, 4) for column in (2, 3, 4)}
    lab.page.mouse.move(0, 0)
    for key in ("ArrowRight", "PageUp", "ArrowDown"):
        square.get_by_role("application").press(key)
    expect(caption(square)).to_contain_text("y[1, 0] =")
    assert lit(square, "x") == {(row, column) for row in (1, 2, 3) for column in (0, 1, 2)}


def test_transforms(lab):
    lab.run(chapter_path(2))
    with on_a_laptop(lab):
        assert_in_view(lab.page)
    stages = lab.output("input_flip=True")
    cell(stages, "input-given", 0, 1).hover()
    assert lit(stages, "input-pad") == {(0, 2)} and lit(stages, "input-flip") == {(0, 6)}

    everything = lab.output("stages = ")
    slider(everything, "stride").press("ArrowRight")
    expect(everything.locator("[data-grid='output-pad'] text")).to_have_text(["0", "3", "6"])
    assert lab.evaluate("stages.value.stride") == "(3,)"

    plane = lab.output("**rows")
    plane.get_by_text("axis 1 (across)").click()
    slider(plane, "pad lower").last.press("ArrowRight")
    expect(plane.get_by_text("flip: 5×6")).to_be_visible()


def test_ranges(lab):
    lab.run(chapter_path(3))
    plane = lab.output("range(2, 5)")
    cell(plane, "y", 0, 0).drag_to(cell(plane, "y", 1, 2))
    lab.page.mouse.move(0, 0)
    expect(caption(plane)).to_contain_text("y[0:2, 0:3] needs x[0:3, 0:4]")

    line = lab.output("needs = ")
    for key in ("ArrowRight", "PageUp", "Enter", "Escape"):
        line.get_by_role("application").press(key)
    expect(caption(line)).to_contain_text("y[0:1] needs x[0:2] and w[1:3]")
    for key in ("ArrowRight", "PageUp", "Shift+ArrowRight", "Shift+ArrowRight", "Escape"):
        line.get_by_role("application").press(key)
    expect(caption(line)).to_contain_text("y[0:3] needs x[0:4]")
    assert lab.evaluate("needs.value.inputs") == "(range(0, 4),)"

    halos = lab.output("cl.views.halos")
    slider(halos, "tiles").press("ArrowLeft")
    expect(caption(halos)).to_contain_text("read 28 inputs")

    cone = lab.output("receptive_field(plain)")
    cell(cone, "level2", 0, 3).hover()
    assert lit(cone, "level0") == {(0, column) for column in range(1, 6)}


def test_gradients(lab):
    lab.run(chapter_path(4))
    passes = lab.output("passes(params)")
    cell(passes, "weight_gradient-dw", 0, 0).hover()
    expect(caption(passes)).to_have_text("dw[0] = 3×2 + 1×1 + 4×3 = 19")
    slider(passes, "stride").press("ArrowRight")
    expect(passes.get_by_text("slide dy, dilated")).to_be_visible()
    expect(lab.output('cl.check("4.1"')).to_contain_text("not tried yet")
