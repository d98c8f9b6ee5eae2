"""The tour and chapters 05 and 06, run in JupyterLab and used with the pointer and the keyboard."""

import pytest

from tests.browser.lab import caption, cell, expect_cells, lit, slider
from tests.chapters import chapter_path

expect = pytest.importorskip("playwright.sync_api", reason="browser tests need Playwright").expect


def test_tour(lab):
    lab.run(chapter_path(0))
    expect(lab.output("cl.compare(run)")).to_contain_text("equal the reference exactly")

    plan = lab.output("plan = cl.plan")
    expect_cells(plan, "tiles", 1472)
    cell(plan, "tiles", 1, 0).hover()
    across = plan.locator("[data-grid='tiles']").evaluate("group => group.grid.columns")
    expect(caption(plan)).to_contain_text(f"Tile {across} works on")

    sizes = lab.output("sizes = ")
    sizes.get_by_role("slider").press("ArrowRight")
    expect(caption(sizes)).to_contain_text("from 128 to 1,472 tiles")
    expect(sizes).to_contain_text(lab.evaluate("f'{sizes.value.cycles:,} cycles'").strip("'"))
    expect_cells(sizes, "tiles", int(lab.evaluate("sizes.value.tiles_used")), "[style*='series']")

    faults = lab.output("cl.views.faults")
    cell(faults, "tiles", 0, 0).click()
    expect(faults).to_contain_text("The first is at (0, 0, ")
    faults.get_by_role("button", name="none").click()
    expect(faults.locator("[data-grid] [style*='error']")).to_have_count(0)


def test_layouts(lab):
    lab.run(chapter_path(5))
    order = lab.output("cl.views.memory_order(x)")
    slider(order, "grouping").press("ArrowRight")
    expect(order).to_contain_text("4 loads")
    cell(order, "tensor", 1, 0).hover()
    assert lit(order, "memory") == {(0, 1)}

    tensor = lab.output("tensor = ")
    cell(tensor, "plane 1", 5, 0).hover()
    assert lit(tensor, "tiles") == {(1, 0)}
    cell(tensor, "tiles", 0, 1).hover()
    assert lit(tensor, "plane 0") == {(row, column) for row in (0, 1, 2) for column in (3, 4, 5)}

    mapping = lab.output('tile_mapping(plan, "by row")')
    mapping.get_by_role("combobox").select_option("all on tile 0")
    expect(caption(mapping)).to_contain_text("256 elements on 1 tile.")


def test_the_machine(lab):
    lab.run(chapter_path(6))
    machine = lab.output("cl.views.machine(run")
    assert {(0, 2), (1, 0), (1, 2)} <= lit(machine, "tiles")  # where tile 0's halo comes from
    slider(machine, "step").press("ArrowRight")
    expect(machine).to_contain_text("Step 1: convolve")
    cell(machine, "timeline", 0, 2).click()
    expect(machine).to_contain_text("Step 2: send partials")
    cell(machine, "tiles", 1, 1).click()
    expect(machine).to_contain_text("Bytes on tile 5 in this step")

    seams = lab.output("seams = ")
    expect_cells(seams, "wrong", 56**2 - 50**2, "[style*='error']")
    seams.get_by_role("button", name="skipped reduction").click()
    expect_cells(seams, "wrong", 56**2, "[style*='error']")
