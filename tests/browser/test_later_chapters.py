"""The widgets of chapters 09 to 11, used in JupyterLab with the pointer and the keyboard."""

import pytest

from tests.browser.lab import caption, cell, slider

expect = pytest.importorskip("playwright.sync_api", reason="browser tests need Playwright").expect


# One kernel for them all: nbval runs the chapters themselves, and planning them twice is slow.
CELLS = [
    "import convlab as cl",
    "cl.views.number_formats()",
    "cl.views.running_sum()",
    "errors = cl.views.rounding_error(cl.matmul(2, 256, 2))\nerrors",
    "cl.views.quarter_scale()",
    "cl.views.serial_or_parallel()",
    "mine = cl.views.share_tiles()\nmine",
    'explorer = cl.views.bottlenecks(cl.read_network("resnet50")[-4:])\nexplorer',
    "cl.views.learn_filter(step=3)",
]
LAST = "group => group.grid.columns - 1"


def test_every_widget_answers(lab):
    lab.run(CELLS)
    use_precision(lab)
    use_multi_convolutions(lab)
    use_networks(lab)


def press(output, label):
    output.get_by_role("button", name=label, exact=True).click()


def use_precision(lab):
    formats = lab.output("cl.views.number_formats")
    cell(formats, "bits", 1, 9).hover()
    expect(caption(formats)).to_have_text(
        "half: at this exponent, this bit is worth 2⁻⁵ = 0.03125."
    )
    cell(formats, "bits", 3, 3).click()  # the sign of F152
    expect(formats.get_by_role("spinbutton")).to_have_value("-0.09375")

    total = lab.output("cl.views.running_sum")
    expect(caption(total)).to_contain_text("2,048 + 1 rounds back to 2,048")
    cell(total, "totals", 0, 59).hover()
    expect(caption(total)).to_contain_text("is 2,048 in half, and should be 3,000")
    lab.page.mouse.move(0, 0)
    slider(total, "pieces").press("ArrowRight")
    expect(caption(total)).to_contain_text("No term is lost")

    errors = lab.output("errors = ")
    press(errors, "F143")
    expect(caption(errors)).to_contain_text("storing the operands in F143")
    assert lab.evaluate("errors.value.plan.params.input_type") == "'quarter'"

    scale = lab.output("cl.views.quarter_scale")
    slider(scale, "scale").press("ArrowLeft")
    expect(caption(scale)).to_contain_text("to 120.")


def use_multi_convolutions(lab):
    both = lab.output("cl.views.serial_or_parallel")
    expect(caption(both)).to_contain_text("Parallel is")
    cell(both, "serial", 0, 0).hover()
    expect(caption(both)).to_contain_text("Conv 0 (1×1 on 14×14, 480→192)")
    expect(both.locator("[data-grid^='parallel'] .cl-lit").first).to_be_visible()

    mine = lab.output("mine = ")
    slider(mine, "conv 2").press("ArrowLeft")
    expect(caption(mine)).to_contain_text("leave 66 tiles for conv 1")
    assert lab.evaluate("mine.shares") == "[64, 66, 62, 64]"


def use_networks(lab):
    network = lab.output("explorer = ")
    cell(network, "layers", 0, network.locator("[data-grid=layers]").evaluate(LAST)).click()
    expect(network.get_by_text("▼ fc")).to_be_visible()
    assert lab.evaluate("explorer.layer.layer.name") == "'fc'"

    learning = lab.output("cl.views.learn_filter")
    before = learning.locator("image").last.get_attribute("href")
    slider(learning, "step").press("ArrowRight")
    expect(learning.get_by_text("Learned by step 4")).to_be_visible()
    assert learning.locator("image").last.get_attribute("href") != before
    cell(learning, "learned", 1, 2).hover()
    expect(caption(learning)).to_contain_text("This weight is 2, and has been learned as 1.")
