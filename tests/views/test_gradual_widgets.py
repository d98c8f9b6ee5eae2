"""What the slow widgets show while they are still working."""

import json

import pytest

import convlab as cl
from convlab.views.interaction import explorer as _explorer
from convlab.views.widgets import sums

LAYERS = [cl.matmul(4, 32, 16, dtype="half"), cl.matmul(16, 64, 64, dtype="half")]
NETWORK = [cl.Layer(name, params) for name, params in zip(("small", "large"), LAYERS)]
TARGET = cl.Target.named("mk2", tiles=8)


def frames_after(explorer, wait, monkeypatch, **settings):
    """The words of each picture that the browser is sent."""
    for name in ("FIRST_WAIT", "LATER_WAIT"):
        monkeypatch.setattr(_explorer, name, wait)
    scenes = []
    explorer.canvas.observe(lambda change: scenes.append(json.loads(change.new)), "scene")
    explorer.set(**settings)
    return [
        " ".join([scene["caption"], *(mark.get("text", "") for mark in scene["marks"])])
        for scene in scenes
    ]


@pytest.mark.parametrize(
    ("make", "settings", "words"),
    [
        (lambda: cl.views.bottlenecks(NETWORK, TARGET), {"batch": 2}, "0 of 2 layers so far"),
        (lambda: cl.views.learn_filter([[1, -1]], 2), {"rate": 1}, "Learned by step 0"),
        (lambda: cl.views.serial_or_parallel(LAYERS, TARGET), {"batch": 2}, "Serial: planning"),
        (lambda: cl.views.rounding_error(LAYERS[0]), {"data": "all positive"}, "Most of the error"),
    ],
)
def test_an_unfinished_picture_says_so_and_leaves_no_trace(make, settings, words, monkeypatch):
    first, *_, last = frames_after(make(), 0, monkeypatch, **settings)
    assert words in first and "…" in first and "…" not in last
    assert "memory" not in first  # a layer that waits its turn is not one that does not fit
    assert frames_after(make(), float("inf"), monkeypatch, **settings) == [last]


def test_a_move_that_needs_new_plans_says_so_before_it_plans(monkeypatch):
    first, *_ = frames_after(cl.views.learn_filter([[1, -1]], 1), 60, monkeypatch, dtype="half")
    assert "Planning the three passes…" in first


def test_a_network_counts_its_layers_as_they_are_planned(monkeypatch):
    *waiting, last = frames_after(
        cl.views.bottlenecks(NETWORK, TARGET), 0, monkeypatch, training=True
    )
    assert [words.split()[1] for words in waiting] == ["0", "1"]
    assert "▼ large" in last and "weight gradient:" in last


def test_no_split_or_rounding_runs_the_reference_again(monkeypatch):
    errors = cl.views.rounding_error(LAYERS[0])
    monkeypatch.setattr(sums, "reference", None)
    errors.set(rounding="stochastic")
    assert not errors.problem
