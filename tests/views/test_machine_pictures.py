"""The pictures of plans, runs, traces, comparisons and layouts."""

import json

import numpy as np
import pytest
from hypothesis import given, settings

import convlab as cl
from convlab.views.pictures.chip import MOST_CELLS, Chip
from convlab.views.pictures.comparisons import wrong_map
from convlab.views.pictures.timeline import STRENGTH, spans, timeline
from convlab.views.render.canvas import scene
from convlab.views.scene.parts import PAGE_WIDTH
from convlab.views.showing import picture_of
from tests.strategies import convolutions, operations

pytestmark = pytest.mark.filterwarnings("ignore::convlab.ConvLabWarning")
LAYER = cl.convolution((8, 8), 3, in_channels=8, out_channels=8, padding=1)


def drawn(thing):
    result = scene(picture_of(thing))
    json.dumps(result, allow_nan=False)  # a browser cannot parse NaN
    assert result["width"] <= PAGE_WIDTH + 16
    return result


def words(thing):
    return " ".join(mark["text"] for mark in drawn(thing)["marks"] if mark["kind"] == "Label")


def grid(thing, name, key):
    (found,) = (mark for mark in drawn(thing)["marks"] if mark.get("name") == name)
    return np.array(found[key])


def quartered(tiles=9, **target):
    target = cl.Target.named("mk2", tiles=tiles, **target)
    return cl.plan(LAYER, target, field_split=(2, 2), in_channel_split=2, out_channel_split=1)


def run_of(plan, **faults):
    return cl.simulate(plan, *cl.random_operands(plan.params, plan.operation), **faults)


@settings(max_examples=15)
@given(convolutions(), operations)
def test_any_layer_draws(params, operation):
    plan = cl.plan(params, cl.Target.named("mk2", tiles=5), operation=operation)
    run = run_of(plan, dead_tiles=[0])
    layouts = cl.layouts.operand_layouts(plan)
    for thing in (plan, run, run.trace, cl.compare(run), run.tiled_output, *layouts):
        assert words(thing)


def test_a_plan_shows_its_costs_and_calls_them_estimates():
    plan = quartered()
    text = words(plan)
    assert "estimated" in text and f"{plan.share_of_peak:.1%}" in text and "not fit" not in text
    for name, amount in (plan.phases | plan.contents).items():
        assert f"{name} {amount:,}" in text
    assert "2 × 2 × 2 = 8 tiles" in text


def test_a_tile_is_said_to_work_on_what_it_really_does():
    plan = quartered()
    notes = grid(plan, "tiles", "notes")
    assert notes[3] == "Tile 3 works on rows 0:4, columns 4:8, input channels 4:8."
    assert notes[8] == "Tile 8 is idle."
    footprint = cl.layouts.footprint(plan, 3)
    assert footprint.result[..., 0:4, 4:8].all() and not footprint.first[:, :4].any()


def test_a_shortage_of_memory_is_prominent():
    plan = quartered(bytes_per_tile=200)
    assert f"does not fit: it needs {plan.peak_bytes:,}" in words(plan)
    assert "overflows" in words(run_of(plan))


def test_huge_things_draw_without_allocating():
    huge = cl.convolution((40_000, 40_000), 3, in_channels=64, out_channels=64)
    plan = cl.plan(huge, cl.Target.named("mk2", tiles=9000), field_split=(90, 100), method="AMP")
    assert len(grid(plan, "tiles", "notes")) <= MOST_CELLS
    assert "5 tiles a cell" in words(plan)
    assert "at most" in words(cl.layouts.operand_layouts(plan)[0])


@pytest.mark.parametrize("tiles", [1, 2, 7, 97, 1216, 1472, 2049, 100_000])
def test_a_lone_strong_tile_is_never_lost(tiles):
    chip = Chip(tiles)
    cells = chip.grid("", "error", np.arange(tiles) == tiles - 1, str)
    assert cells.notes[cells.colour == "error"].tolist() == [str(tiles - 1)]
    assert chip.cells([tiles - 1]) == cells.where(cells.strength == 1)


def test_hundreds_of_serial_steps_are_folded():
    params = cl.convolution(4, 1, out_channels=200)
    plan = cl.plan(params, cl.Target.named("mk2", tiles=1), method="HMAC", out_serial_split=200)
    run = run_of(plan)
    assert "convolve ×200" in words(run.trace) and "200 serial steps" in words(plan)
    assert sum(stage.length for stage in spans(run.trace)) == run.cycles
    assert len(drawn(run)["marks"]) < 200


def test_a_comparison_marks_exactly_the_wrong_values():
    run = run_of(quartered(), dead_tiles=[2])
    comparison = cl.compare(run)
    worst = comparison.wrong[0].sum(axis=(1, 2)).argmax()
    marked = grid(comparison, "wrong", "colours") == "error"
    assert marked.any() and np.array_equal(marked, comparison.wrong[0, worst].ravel())
    assert np.flatnonzero(grid(run, "tiles", "colours") == "error").tolist() == [2]


def test_each_step_of_a_timeline_can_be_pointed_at_and_idle_tiles_are_blank():
    run = run_of(quartered())
    notes = grid(run, "timeline", "notes")
    assert [note.partition(":")[0].lower() for note in notes] == [s.name for s in run.trace.steps]
    bands = timeline(spans(run.trace)).patches
    assert max(band.up[1] for band in bands if band.colour == "compute") == 8
    assert f"{run.cycles:,} in all" in words(run.trace)


def test_a_map_of_wrong_values_loses_none_and_says_where_they_are():
    wrong = np.zeros((3, 50, 130), bool)
    wrong[2, 49, 127:] = True
    cells = wrong_map("map", wrong, 16, "y", (1,))
    assert cells.shape == (15, 44) and np.sum(cells.colour == "error") == 2
    assert cells.notes[-1, -2] == "The 10×3 block at y[1, 2, 40, 126]: 2 wrong."


def test_a_comparison_draws_overflowed_values():
    params = cl.convolution(100, 1, dtype="half")
    x, w = np.full(params.input_shape, 1000), np.full(params.weights_shape, 1000)
    comparison = cl.compare(cl.simulate(cl.plan(params, cl.Target.named("mk2", tiles=2)), x, w))
    assert "100 of 100 values are wrong" in words(comparison)


def test_a_layout_is_linked_to_the_chip():
    layout = cl.Layout([[0, 2], [2, 1]])
    assert grid(layout, "plane 0", "texts").tolist() == ["0", "2", "2", "1"]
    assert sorted(cells for cells, _ in drawn(layout)["links"]) == [[0, 4], [1, 2, 6], [3, 5]]
    tiled = cl.Tiled([[5, 6], [7, 8]], layout)
    assert grid(tiled, "plane 0", "texts").tolist() == ["5", "6", "7", "8"]


@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (3000,), (40, 2, 2), (2, 3, 4, 100, 100)])
def test_a_layout_of_any_shape_draws(shape):
    assert words(cl.Layout.linear(shape, 1472))


@pytest.mark.parametrize("most", [0, 100])
def test_convolutions_that_take_turns_are_not_fused(most):
    params = cl.convolution((6, 6), 3, in_channels=4, out_channels=4)
    target, operands = cl.Target.named("mk2", tiles=4), cl.random_operands(params)
    step = cl.training_step(params, *operands, lambda y: y, learning_rate=0.5, target=target)
    serial = cl.multi.plan([params] * 3, target, plan_type="serial")
    for trace in (step.trace, cl.multi.simulate(serial, [operands] * 3).trace):
        shown = spans(trace, most)
        assert [stage.name for stage in shown].count("convolve") == 3
        assert [row for stage in shown for row in stage.rows] == list(range(len(trace.steps)))


@pytest.mark.parametrize(
    "name",
    [
        "sliding_window",
        "transforms",
        "ranges",
        "halos",
        "passes",
        "channels",
        "rewriting",
        "by_hand",
    ],
)
def test_a_widget_about_a_layer_takes_its_plan_or_run(name):
    params = cl.convolution(9, 2, in_channels=2, out_channels=2)
    plan, widget = cl.plan(params, cl.Target.named("mk2", tiles=2)), getattr(cl.views, name)
    from_plan, from_run = widget(plan).value, widget(run_of(plan)).value
    if isinstance(from_plan, cl.Plan):
        assert from_run.params == params and from_run.partition == from_plan.partition
    else:
        assert from_run == from_plan == widget(params).value


def test_a_program_that_has_done_nothing_yet_is_all_to_come():
    def program(tile):
        tile.send(1 - tile.number, "theirs", tile.memory["x"])
        yield
        tile.memory["y"] = tile.memory["x"] + tile.memory["theirs"]

    run = cl.run_tiles(program, [{"x": np.ones(4)}] * 2)
    begun = [
        {band.colour for band in frame.parts[1].patches if band.strength == STRENGTH}
        for frame in cl.views.machine(run).frames()
    ]
    assert begun == [set(), {"exchange"}, {"exchange", "compute"}]


def test_tiles_whose_elements_are_not_drawn_look_like_their_key():
    picture = picture_of(cl.Layout.linear((40, 28, 28), tiles=40))
    (key,), chip = picture.legend.values(), picture.parts[0].parts[1]
    assert (np.ravel(chip.colour)[39], np.ravel(chip.strength)[39]) == (key.colour, key.strength)
