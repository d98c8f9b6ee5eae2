"""The widgets of chapter 11, and the picture of a training step."""

import numpy as np
import pytest

import convlab as cl
from convlab.views.showing import picture_of
from tests.views.driving import click, drive_every_control, grid_of
from tests.views.reading import words_of

TARGET = cl.Target.named("mk2", tiles=8)
SMALL = cl.matmul(4, 32, 16, dtype="half")
LAYERS = [cl.Layer("small", SMALL), cl.Layer("large", cl.matmul(16, 64, 64, dtype="half"))]


def test_every_control_changes_the_picture():
    drive_every_control(cl.views.bottlenecks(LAYERS, TARGET))
    drive_every_control(cl.views.learn_filter([[1, -1]], step=1))


def test_columns_are_as_tall_as_their_layers_and_can_be_clicked():
    network = cl.views.bottlenecks(LAYERS, TARGET)
    assert network.layer is network.value.layers[1]  # the slowest
    patches = network.picture.parts[1].patches
    tops = {int(patch.across[0]): patch.up[1] for patch in patches}
    assert list(tops.values()) == [layer.cycles for layer in network.value.layers]
    click(network, "layers", 0, 0)
    assert network.layer is network.value.layers[0]


def test_replanning_keeps_the_readers_target_and_options():
    network = cl.views.bottlenecks(cl.plan_network(LAYERS, TARGET, partials_type="half"))
    network.set(training=True, batch=2)
    doubled = [
        cl.Layer(each.name, each.params.replace(batch=2 * each.params.batch)) for each in LAYERS
    ]
    wanted = cl.plan_network(doubled, TARGET, training=True, partials_type="half")
    assert [each.plans for each in network.value.layers] == [each.plans for each in wanted.layers]


def test_a_long_network_shows_its_slowest_layers_and_the_chosen_one():
    network = cl.views.bottlenecks([LAYERS[1]] * 130 + [LAYERS[0]], TARGET)
    network.set(layer=130)
    assert "the 120 slowest layers" in words_of(network)
    click(network, "layers", 0, len(network.picture.parts[1].patches) - 1)
    assert network["layer"] == 130


def test_layers_that_do_not_fit_are_pointed_out():
    network = cl.views.bottlenecks(LAYERS, TARGET.replace(bytes_per_tile=16))
    assert "cannot be planned within memory" in " ".join(words_of(network))


def test_the_hidden_filter_is_learned():
    hidden = [[0.5, -2], [3, 0]]
    learning = cl.views.learn_filter(hidden, step=0)
    assert not learning.weights.any()
    learning.set(step=6, rate=1)
    assert np.allclose(learning.weights, hidden, atol=1e-3)
    assert np.array_equal(grid_of(learning, "learned"), grid_of(learning, "hidden"))
    assert len(learning.losses) == 7 and np.all(np.diff(learning.losses) < 0)


def test_too_high_a_rate_is_explained_even_when_it_overflows():
    learning = cl.views.learn_filter(step=0)
    learning.set(step=10, rate=2.2, data="photograph", dtype="half")
    assert not np.isfinite(learning.losses[-1]) and "too high" in learning.picture.caption


@pytest.mark.parametrize("bias", [None, np.ones(16)])
def test_a_training_step_draws_each_pass_in_turn(bias):
    x, w = cl.random_operands(SMALL)
    step = cl.training_step(SMALL, x, w, np.sign, bias, learning_rate=1, target=TARGET)
    patches = picture_of(step).parts[1].patches
    lengths = np.bincount([int(p.up[0]) for p in patches], [np.ptp(p.across) for p in patches])
    _, *later = (run.cycles for run in step.runs.values())
    assert lengths[-len(later) :].tolist() == later and lengths.sum() == step.cycles
    assert patches[-1].across[1] == step.cycles
    assert any("Bias: add bias" in patch.note for patch in patches) == (bias is not None)
    rows = picture_of(step).parts[2].rows
    assert sum(row[3] for row in rows) == step.cycles


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: cl.views.learn_filter(np.ones((9, 9))), "at most 5"),
        (lambda: cl.views.learn_filter([[0]]), "largest weight of 0"),
        (lambda: cl.views.learn_filter("edges"), "vertical edges"),
        (lambda: cl.views.learn_filter(step=31), "step must be at most 30"),
        (lambda: cl.views.bottlenecks([]), "layer"),
    ],
)
def test_refusals_give_a_remedy(make, words):
    with pytest.raises(cl.ConvLabError, match=words):
        make()


def test_replanning_counts_the_other_layers_weights():
    layers, chip = [LAYERS[1]] * 40, TARGET.replace(bytes_per_tile=60_000)
    network = cl.views.bottlenecks(layers, chip)
    assert network.value.fits
    network.set(training=True)
    assert not cl.plan_network(layers, chip, training=True).fits
    assert "Does not fit" in words_of(network)
