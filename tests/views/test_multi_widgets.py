"""The widgets of chapter 10, and the pictures of multi-plans and their runs."""

import numpy as np
import pytest

import convlab as cl
from convlab.views.pictures.multi_plans import schedule
from convlab.views.render.canvas import scene
from convlab.views.showing import picture_of
from tests.views.driving import drive_every_control
from tests.views.reading import words_of

TARGET = cl.Target.named("mk2", tiles=32)
LAYERS = [cl.matmul(8, 32, 16, dtype="half"), cl.matmul(64, 128, 64, dtype="half")]
EMPTY = LAYERS[0].replace(batch=0)


def run_of(plan, **settings):
    return cl.multi.simulate(plan, [cl.random_operands(p.params) for p in plan.plans], **settings)


def test_every_control_of_serial_or_parallel_changes_the_picture():
    layers = [cl.matmul(64, 256, 256, dtype="half"), cl.matmul(256, 256, 256, dtype="half")]
    drive_every_control(cl.views.serial_or_parallel(layers, cl.Target.named("mk2", tiles=512)))


def test_the_faster_plan_is_handed_back():
    both = cl.views.serial_or_parallel(cl.multi.plan(LAYERS, TARGET))
    assert both.serial == cl.multi.plan(LAYERS, TARGET, plan_type="serial")
    assert both.parallel == cl.multi.plan(LAYERS, TARGET)
    assert both.value.cycles == min(both.serial.cycles, both.parallel.cycles)


def test_a_fallback_is_explained():
    both = cl.views.serial_or_parallel(LAYERS, TARGET.replace(tiles=1))
    assert "too few" in " ".join(words_of(both)) and "too few" in " ".join(words_of(both.parallel))


@pytest.mark.parametrize("plan_type", ["serial", "parallel"])
def test_a_schedule_ends_when_the_plan_does_and_no_tile_does_two_things(plan_type):
    plan = cl.multi.plan([*LAYERS, EMPTY], TARGET, plan_type=plan_type)
    uses = np.zeros((plan.cycles, TARGET.tiles), int)
    patches = schedule(plan, "").patches
    for patch in patches:
        uses[slice(*patch.across), slice(*patch.up)] += 1
    assert uses.max() == 1 and max(patch.across[1] for patch in patches) == plan.cycles
    assert uses.sum() == sum(member.cycles * member.tiles_used for member in plan.plans)


def test_shares_by_hand_are_kept_and_really_run():
    mine = cl.views.share_tiles(LAYERS, TARGET)
    drive_every_control(mine)
    mine.set(conv_0=6)
    assert mine.shares == [6, 26] and mine.value.first_tiles == (0, 6)
    assert all(plan.tiles_used <= share for plan, share in zip(mine.value.plans, mine.shares))
    assert all(cl.compare(run).is_exact for run in run_of(mine.value).runs)


def test_impossible_shares_are_explained_in_place():
    mine = cl.views.share_tiles([*LAYERS, LAYERS[0]], TARGET)
    mine.set(conv_0=20, conv_2=12)
    assert "conv 1 needs at least 2" in mine.problem
    mine.set(conv_0=3)
    assert "even number" in mine.problem


@pytest.mark.parametrize("plan_type", ["serial", "parallel"])
def test_a_run_shows_whose_each_tile_is(plan_type):
    plan = cl.multi.plan(LAYERS, TARGET, plan_type=plan_type)
    dead = plan.first_tiles[0]
    marks = scene(picture_of(run_of(plan, dead_tiles=[dead])))["marks"]
    (tiles,) = (mark for mark in marks if mark.get("name") == "tiles")
    assert [n for n, colour in enumerate(tiles["colours"]) if colour == "error"] == [dead]
    assert "is dead, works on conv 0" in tiles["notes"][dead]
    (steps,) = (mark["notes"] for mark in marks if mark.get("name") == "timeline")
    convolving = [note for note in steps if note.startswith("Convolve")]
    assert len(convolving) == (2 if plan_type == "serial" else 1)


@pytest.mark.parametrize("layers", [[EMPTY], [LAYERS[0]] * 20])
def test_no_work_and_many_members_still_draw(layers):
    plan = cl.multi.plan(layers, TARGET)
    for thing in (plan, run_of(plan)):
        assert 0 < scene(picture_of(thing))["width"] < 960


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: cl.views.serial_or_parallel(LAYERS[0]), "from 2 to 8"),
        (lambda: cl.views.share_tiles(LAYERS * 5), "from 2 to 8"),
        (lambda: cl.views.share_tiles(LAYERS, TARGET.replace(tiles=3)), "at least 4"),
    ],
)
def test_refusals_give_a_remedy(make, words):
    with pytest.raises(cl.ConvLabError, match=words):
        make()


def test_plans_stand_for_their_layers_and_a_tie_is_called_one():
    both = cl.views.serial_or_parallel([cl.plan(EMPTY, TARGET)] * 2, TARGET)
    assert "equally long" in both.picture.caption
