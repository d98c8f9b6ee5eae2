"""A reader changes what a chapter invites them to change, and runs it again."""

import pytest

from tests.browser.lab import caption, words
from tests.chapters import cells_of, chapter_path, parameters_of

expect = pytest.importorskip("playwright.sync_api", reason="browser tests need Playwright").expect


def parameters_cell(chapter, **changes):
    values = parameters_of(chapter_path(chapter)) | changes
    return "\n".join(f"{name} = {value!r}" for name, value in values.items())


def test_the_tour_is_of_the_readers_layer(lab):
    lab.open(chapter_path(0))
    narrow = {"in_channels": 8, "out_channels": 16}  # which is only to save time
    for field, batch in (((28, 28), 4), ((112, 112), 1)):
        lab.edit("field = ", parameters_cell(0, field=field, batch=batch, **narrow))
        lab.run()
        assert f"Output {(batch, 16, *field)}" in words(lab.output("layer = "))
        expect(lab.output("cl.compare(run)")).to_contain_text("equal the reference exactly")


def test_chapter_1_uses_the_readers_kernel_and_its_hints_name_the_mistake(lab):
    lab.open(chapter_path(1))
    lab.edit("w = ", parameters_cell(1, w=[1, -2, 1]))
    in_a_corner, doubled = [[0, 0, 1], [0, 0, 0], [0, 0, 0]], [[0, 0, 0], [0, 0, 2], [0, 0, 0]]
    lab.edit('cl.check("1.1"', f'cl.check("1.1", {in_a_corner})')
    lab.edit('cl.check("1.2"', f'cl.check("1.1", {doubled})')
    lab.run()
    expect(caption(lab.output("window = "))).to_have_text("y[1] = 1×1 + 1×(−2) + 5×1 = 4")
    assert lab.evaluate("y.tolist()") == "[0, 4, -4, 0, -3, 3]"
    for answer, hint in ((in_a_corner, "but also down"), (doubled, "a weight of 2 multiplies")):
        expect(lab.output(str(answer))).to_contain_text(hint)
        expect(lab.output(str(answer))).not_to_contain_text("how many weights")


def test_chapter_9_gives_the_same_total_after_all_of_it_has_run(lab):
    cells = [each.source for each in cells_of(chapter_path(9), "code")]
    lab.run([*cells, 'again = total("half", 2)'])
    assert lab.evaluate("again") == lab.evaluate("totals[2]")
