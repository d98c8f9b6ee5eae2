"""The picture of a network's run, and the widget that looks inside it."""

import re
from itertools import pairwise

import numpy as np
import pytest
from onnx.helper import make_node

import convlab as cl
from convlab.views.pictures.networks import NodeCharts, draw_compiled_network
from tests.networks.onnx_models import model
from tests.views.driving import grid_of
from tests.views.reading import words_of

CHIP = cl.Target.named("mk2", tiles=4)


def chain(length, x):
    nodes = [make_node("Exp", [f"t{n}"], [f"t{n + 1}"]) for n in range(length)]
    return cl.run_network(model(nodes, {"t0": x.shape}), x, CHIP, progress=False)


@pytest.fixture(scope="module")
def widget():
    return cl.views.inside_network()


def test_the_charts_show_the_runs_own_figures(widget):
    for run in (widget.run, chain(200, np.ones(5, np.float32))):
        charts = NodeCharts(run)
        assert sum(np.ptp(patch.up) for patch in charts.time(99).patches) == run.cycles
        assert max(patch.up[1] for patch in charts.memory(99).patches) == run.peak_bytes
        assert draw_compiled_network(run).lay_out().width < 950


def test_every_node_can_be_shown_and_a_click_picks_one(widget):
    for number, node in enumerate(widget.run.nodes):
        widget.set(node=number)
        assert widget.value is node and not widget.problem
        assert widget.picture.lay_out().height < 450
    patches = widget.picture.parts[0].patches
    skip = next(n for n, patch in enumerate(patches) if patch.note.startswith("During skip"))
    widget.select("memory", range(1), range(skip, skip + 1))
    widget.set(sample=1, channel=31)
    _, owners, _ = widget.picture.parts[-1].parts
    tensor = widget.run["skip"].output[1, 31]
    assert np.array_equal(owners.parts[0].text, tensor.layout.tiles)
    assert f"is {tensor.values[2, 3]:.4g}," in grid_of(widget, "values", "notes")[2, 3]


def test_the_ten_scores_are_labelled(widget):
    widget.set(node=11)
    widget.set(sample=1)
    scores = widget.picture.parts[-1].parts[0].parts[0]
    assert np.ravel(scores.text).tolist() == [*range(10)] and scores.title == "Number 1 is highest"


def test_the_cells_of_a_small_sheet_have_no_labels():
    small = cl.views.inside_network(chain(1, np.ones((1, 1, 2, 2), np.float32)))
    assert set(grid_of(small, "values").flat) == {""}


@pytest.mark.parametrize("shape", [(), (0, 3), (97,), (2, 3, 400), (1, 2, 3, 40, 40)])
def test_any_tensor_can_be_shown(shape):
    run = chain(1, np.full(shape, 99, np.float32))
    assert cl.views.inside_network(run).picture.lay_out().width < 950
    assert draw_compiled_network(run).lay_out()


@pytest.mark.parametrize("count", [3, 7, 14])
def test_every_column_of_a_short_network_is_named(count):
    names = [f"block/MatMul_WWW_{n}" for n in range(count + 1)]
    nodes = [make_node("Exp", [x], [y], name=y) for x, y in pairwise(names)]
    net = cl.compile_network(model(nodes, {names[0]: (5,)}), CHIP)
    written = [word.rpartition("_")[2] for word in words_of(net) if re.match(r"\S*_\d+$", word)]
    assert written == [str(n + 1) for n in range(count)] * 2  # under both charts
