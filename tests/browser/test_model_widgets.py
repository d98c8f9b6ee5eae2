"""The widgets of chapters 14 and 15, used in JupyterLab with the pointer and the keyboard."""

import pytest

from tests.browser.lab import caption, cell, slider

expect = pytest.importorskip("playwright.sync_api", reason="browser tests need Playwright").expect

CELLS = [
    "import convlab as cl",
    'cl.views.what_if(lambda size=2: {"inverse": 700 / (4 - size)}, size=[2, 3, 4])',
    "cl.views.loop_nest()",
    "cl.views.systolic_array()",
]


def test_every_widget_answers(lab):
    lab.run(CELLS)
    bars = lab.output("cl.views.what_if")
    slider(bars, "size").press("ArrowRight")
    expect(bars).to_contain_text("700")
    slider(bars, "size").press("ArrowRight")
    expect(bars).to_contain_text("ZeroDivisionError")

    nest = lab.output("cl.views.loop_nest")
    nest.get_by_role("button", name="mnk", exact=True).click()
    expect(caption(nest)).to_contain_text("The sum stayed.")

    array = lab.output("cl.views.systolic_array")
    slider(array, "cycle").press("ArrowRight")
    expect(caption(array)).to_contain_text("Cycle 5: 12 of 12 cells multiply.")
    cell(array, "array", 3, 6).hover()
    expect(caption(array)).to_contain_text("Cell (1, 0)")
