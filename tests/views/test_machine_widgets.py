"""The widgets of the tour and of chapters 05 and 06."""

import numpy as np
import pytest
from hypothesis import given, settings

import convlab as cl
from tests.strategies import convolutions, operations
from tests.views.driving import click, drive_every_control, grid_of, scene_of

views = cl.views
ON_TILES = [views.tile_count, views.faults, views.machine, views.tile_mapping]


def labels(widget):
    return [mark["text"] for mark in scene_of(widget)["marks"] if mark["kind"] == "Label"]


@pytest.mark.parametrize("make", [*ON_TILES, views.memory_order])
def test_every_control_does_something(make):
    widget = make()
    if make is views.tile_count:  # the default plan's constraints need all its tiles
        widget = make(cl.plan(widget.value.params, widget.value.target))
    drive_every_control(widget)


@settings(max_examples=10)
@given(convolutions(empty=False), operations)
def test_any_plan_can_be_explored(params, operation):
    plan = cl.plan(params, cl.Target.named("mk2", tiles=6), operation=operation)
    if plan.is_empty:
        return
    assert len(views.machine(plan, tile=1).frames()) == len(views.machine(plan).value.trace.steps)
    assert views.faults(plan, "none").comparison.ok
    assert cl.compare(views.tile_mapping(plan, "dealt like cards").run).ok


@pytest.mark.parametrize("make", ON_TILES)
def test_what_cannot_be_shown_is_refused(make):
    with pytest.raises(cl.ConvLabError, match="nothing to multiply"):
        make(cl.convolution(5, 3, batch=0))
    with pytest.raises(cl.ConvLabError, match="not a str"):
        make("resnet")


def test_tile_count_replans_with_the_same_options():
    params = cl.convolution((16, 16), 3, in_channels=8, out_channels=8)
    widget = views.tile_count(cl.plan(params, field_split=(2, 2)))
    widget.set(tiles=16)
    assert widget.value == cl.plan(params, cl.Target.named("mk2", tiles=16), field_split=(2, 2))
    assert np.sum(np.char.startswith(grid_of(widget, "tiles", "colours"), "series")) == (
        widget.value.tiles_used
    )
    widget.set(tiles=2)
    assert "planConstraints" in widget.problem and widget.value.target.tiles == 16


def test_a_click_kills_a_tile():
    widget = views.faults(fault="none")
    assert widget.comparison.ok
    click(widget, "tiles", 1, 2)
    assert widget.value.dead_tiles == (6,) and widget["fault"] == "dead tile"
    assert np.array_equal(widget.comparison.wrong, cl.compare(widget.value).wrong)
    assert "error" in grid_of(widget, "wrong", "colours")[4:, 4:]
    assert "error" not in grid_of(widget, "wrong", "colours")[:4]


@pytest.mark.parametrize("fault", ["dropped halos", "skipped reduction"])
def test_a_fault_that_cannot_bite_says_so(fault):
    widget = views.faults(cl.plan(cl.convolution(9, 3), cl.Target.named("mk2", tiles=1)), fault)
    assert widget.comparison.ok and "his plan" in widget.picture.caption


def test_the_machine_follows_a_tile_through_the_steps():
    widget = views.machine()
    assert "fetched 36" in labels(widget)
    assert np.sum(grid_of(widget, "x", "colours") == "exchange") == 9
    click(widget, "tiles", 0, 3)
    click(widget, "timeline", 0, 2)
    assert (widget["step"], widget["tile"]) == (2, 3)
    assert widget.picture.lit == [("tiles", 2)]
    assert f"{widget.value.trace.sent[2, 3]:,}" in labels(widget) and "holds 128" in labels(widget)
    widget.set(step=3)
    assert "keeps 64" in labels(widget)


@pytest.mark.parametrize("split", ["in_serial_split", "out_serial_split"])
def test_the_machine_plays_serial_plans_and_idle_tiles(split):
    params = cl.convolution(8, 3, in_channels=16, out_channels=16)
    splits = {"field_split": (1, 2), "in_channel_split": 1, "out_channel_split": 1, split: 2}
    plan = cl.plan(params, cl.Target.named("mk2", tiles=4), disable_transformations=True, **splits)
    names = [frame.description for frame in views.machine(plan).frames()]
    assert sum("convolve" in name for name in names) == 2
    assert views.machine(plan, tile=3).picture.caption == "Tile 3 is idle."


def test_memory_order_pads_and_counts_loads():
    widget = views.memory_order(np.arange(1, 11).reshape(5, 2), grouping=4)
    assert widget.value.ravel().tolist() == [1, 3, 5, 7, 2, 4, 6, 8, 9, 0, 0, 0, 10, 0, 0, 0]
    assert grid_of(widget, "memory")[0].tolist() == list(map(str, widget.value.ravel()))
    click(widget, "tensor", 0, 1)
    assert {"2 loads", "to fetch position 1", "6 zeros"} <= set(labels(widget))
    with pytest.raises(cl.ConvLabError, match="take a slice"):
        views.memory_order(np.zeros((64, 56)))


def test_tile_mapping_prices_the_readers_own_layout():
    plan = views.machine().value.plan
    own = cl.Layout.on_tile(plan.params.input_shape, 5)
    widget = views.tile_mapping(plan, own)
    assert widget.value == own and widget.run.trace.rearranged("input")
    assert f"{widget.run.cycles:,}" in labels(widget)
    widget.set(mapping="as the plan wants")
    assert not widget.run.trace.rearranged("input")
    with pytest.raises(cl.ConvLabError, match="one tile for each element"):
        views.tile_mapping(plan, [0, 1])


def test_moving_an_input_has_the_colour_of_an_exchange():
    legend = cl.views.tile_mapping().picture.legend
    assert legend["moving"].colour == "exchange" and legend["convolving"].colour == "muted"
