"""The pictures of a rewrite, a difference, rivals and a curve."""

import numpy as np
import pytest

import convlab as cl
from convlab.views.pictures.alternatives import chart
from convlab.views.pictures.gauges import phase_colour
from convlab.views.pictures.rewriting import end_passes, passes, positions, real_share
from convlab.views.render.canvas import scene
from convlab.views.scene.parts import PAGE_WIDTH
from convlab.views.scene.picture import MARGIN, Picture
from convlab.views.showing import picture_of

R = cl.rewrites
CHIP = cl.Target.named("mk2", tiles=8)
LAYER = cl.convolution((8, 8), 3, in_channels=32, out_channels=32, dtype="half")
HUGE = cl.convolution((4096, 4096), 7, in_channels=512, out_channels=512, batch=64)


def drawn(thing):
    found = scene(picture_of(thing))
    assert found["width"] <= PAGE_WIDTH + 2 * MARGIN
    return found


def texts(found, name):
    (grid,) = (mark for mark in found["marks"] if mark.get("name") == name)
    return np.reshape(grid["texts"], (-1, grid["columns"])).tolist()


def words(found):
    return [mark["text"] for mark in found["marks"] if mark["kind"] == "Label"]


def test_im2col_is_drawn_with_each_input_linked_to_its_copies():
    found = drawn(cl.rewrite(cl.convolution(5, 3), R.ExpandDims([0])))
    assert texts(found, "1.0") == [list("012"), list("123"), list("234")]
    assert len(found["lit"]) == 1 + 3
    assert sorted(len(cells) for cells, _ in found["links"])[-3:] == [3, 3, 4]


def test_merged_groups_are_drawn_on_the_diagonal():
    layer = cl.convolution(3, 1, in_channels=2, out_channels=2, groups=2)
    assert texts(drawn(cl.rewrite(layer, R.CombineGroups(2))), "1.1") == [["0", ""], ["", "1"]]


def test_swapped_operands_keep_their_colours_and_the_output_is_transposed():
    found = drawn(cl.rewrite(cl.matmul(2, 1, 3), R.SwapOperands()))
    colours = {mark["name"]: mark["colours"][0] for mark in found["marks"] if "name" in mark}
    assert (colours["0.0"], colours["1.0"], colours["1.1"]) == ("input", "kernel", "input")
    assert texts(found, "1.2") == np.transpose(texts(found, "0.2")).tolist()


@pytest.mark.parametrize("operation", ["forward", "input_gradient", "weight_gradient"])
@pytest.mark.parametrize(
    "layer",
    [
        cl.convolution(7, 3, stride=3, padding=1, batch=2),
        cl.transposed_convolution((2, 3), 2, stride=2),
        cl.convolution((2, 3, 3), 2, in_channels=2, dtype="half"),
        cl.convolution(200, 3),
        HUGE,
    ],
    ids=["strided", "transposed", "3-D", "long", "huge"],
)
def test_any_rewrite_is_drawn(layer, operation):
    for rewrites in ([], [R.ExpandDims([0])], [R.SwapOperands(), R.OutChanFlattenDims([0])]):
        found = drawn(cl.rewrite(layer, *rewrites, operation=operation))
        shares = [float(line.split("%")[0]) for line in words(found) if "real products" in line]
        assert len(shares) == 2 and all(0 <= share <= 100 for share in shares)


def test_waste_counts_the_zeros_that_fill_a_pass():
    layer = cl.convolution((4, 4), 1, in_channels=17, out_channels=9, dtype="half")
    plan = cl.plan(layer, CHIP, method="AMP", in_channels_per_group=16, out_channels_per_group=8)
    assert (passes(plan), positions(plan)) == (4, 16)
    assert real_share(plan) == 17 * 9 / (32 * 16)
    assert {end: mask.sum() for end, mask in end_passes(plan).items()} == {
        "first": 128,
        "last": 1,
    }


def test_a_difference_shows_both_plans_and_each_change():
    first, second = (cl.plan(LAYER, CHIP, method=method) for method in ("AMP", "HMAC"))
    difference = cl.difference(first, second)
    shown = words(drawn(difference))
    assert {f"{first.cycles:,}", f"{second.cycles:,}"} <= set(shown)
    assert f"+{difference.phases['compute']:,}" in shown


def test_rivals_show_where_each_lost_or_why_it_is_impossible():
    rivals = cl.rivals(cl.plan(LAYER, CHIP))
    shown = words(drawn(rivals))
    assert {rival.choice for rival in rivals} <= set(shown)
    assert "loses in compute" in shown and any("impossible" in line for line in shown)


def test_a_rival_that_beats_a_constrained_plan_says_so():
    assert "is faster" in words(drawn(cl.rivals(cl.plan(LAYER, CHIP, method="HMAC"))))


@pytest.mark.parametrize("explain", [cl.frontier, cl.scaling, lambda plan: cl.scaling(plan, [3])])
def test_a_curve_lists_its_plans(explain):
    curve = explain(cl.plan(LAYER, CHIP))
    assert {f"{plan.cycles:,}" for plan in curve} <= set(words(drawn(curve)))


@pytest.mark.filterwarnings("ignore::convlab.ConvLabWarning")
def test_plans_that_do_not_fit_are_marked():
    plan = cl.plan(LAYER, CHIP.replace(bytes_per_tile=64))
    assert "does not fit" in words(drawn(cl.difference(plan, plan)))
    curve = drawn(cl.scaling(plan, [4, 8]))
    dots = [mark["colours"] for mark in curve["marks"] if mark["kind"] == "Cells"]
    assert "does not fit" in words(curve) and dots == [["error"] * 2]


def test_an_empty_plan_explains_itself():
    empty, full = cl.plan(LAYER.replace(batch=0), CHIP), cl.plan(LAYER, CHIP)
    pairs = [(empty, empty), (empty, full), (full, empty)]
    things = [cl.rivals(empty), cl.scaling(empty), empty.rewritten, cl.scaling(full, [])]
    for thing in [*things, *(cl.difference(*pair) for pair in pairs)]:
        assert any("nothing" in line or "no plans" in line for line in words(drawn(thing)))


def test_a_phase_has_one_colour_in_every_picture():
    layer = cl.convolution((16, 16), 5, out_channels=16, dtype="half")
    network = cl.plan_network([cl.Layer("only", layer)], CHIP, expand_dims=[0, 1])
    plan = network.layers[0].plans["forward"]
    assert {"rearrange", "cast", "compute"} <= set(plan.phases)
    wanted = {phase_colour(phase) for phase in plan.phases}
    assert len(wanted) == len(plan.phases)
    for thing in (plan, network, cl.difference(plan, plan), cl.views.bottlenecks(network)):
        bars = scene(Picture("without its legend", *picture_of(thing).parts))["marks"]
        used = {name for mark in bars for name in mark.get("colours") or [mark.get("colour")]}
        assert wanted <= used


def test_only_perfect_sharing_is_dotted():
    lines = chart(cl.scaling(cl.plan(cl.convolution(64, 3)), [1, 2, 4]), 400, 300).lines
    assert [line.colour for line in lines if line.join == "dotted"] == ["muted"]


def test_a_limit_beyond_the_scale_is_not_drawn_at_its_end():
    curve = cl.frontier(cl.plan(cl.convolution(64, 3), cl.Target(tiles=2)))

    def is_marked(limit):
        marks = chart(curve, 400, 300, limit).lay_out().marks
        return any(getattr(mark, "colour", "") == "error" for mark in marks)

    assert is_marked(curve.plan.peak_bytes) and not is_marked(600_000)
