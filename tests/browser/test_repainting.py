"""A repaint takes over the old picture's elements. None of the old picture may show through."""

import pytest

from tests.browser.lab import slider

expect = pytest.importorskip("playwright.sync_api", reason="browser tests need Playwright").expect

DRAWN = """drawing => [...drawing.querySelectorAll("*")].map(node => [
    node.localName,
    node.children.length ? "" : node.textContent,
    [...node.attributes].map(({name, value}) => `${name}=${value.trim()}`).sort(),
])"""


def test_a_repainted_picture_equals_one_drawn_afresh(lab):
    lab.run(["import convlab as cl", "cl.views.machine(step=0)", "cl.views.machine(step=2)"])
    moved, fresh = lab.output("step=0"), lab.output("step=2")
    for step in (1, 2):
        slider(moved, "step").press("ArrowRight")
        expect(moved.locator(".cl-drawing")).to_contain_text(f"Step {step}:")
    drawn = [output.locator(".cl-drawing").evaluate(DRAWN) for output in (moved, fresh)]
    assert len(drawn[0]) > 100
    assert drawn[0] == drawn[1]


def test_arrow_keys_reach_a_closed_dropdown(lab):
    lab.run(["import convlab as cl", "widget = cl.views.photo_filter()\nwidget"])
    menu = lab.output("widget =").locator("select").first
    before = menu.input_value()
    menu.press("ArrowDown")
    expect(menu).not_to_have_value(before)
