"""What a run takes of this computer, on plans that are awkward for it."""

import tracemalloc

import numpy as np
import pytest

import convlab as cl
from convlab.simulator.fast.program import forget_traces, trace_of
from convlab.simulator.refusals import host_bytes

pytestmark = pytest.mark.filterwarnings("ignore::convlab.ConvLabWarning")


def peak_of(plan, *operands):
    forget_traces()
    tracemalloc.start()
    try:
        cl.simulate(plan, *operands)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("layer", "choices"),
    [
        (cl.convolution(2200, 200), {"expand_dims": [1]}),
        (cl.convolution(600, 5), {"out_chan_flatten_dims": [1]}),
        (cl.convolution((9, 9), 3, in_channels=255), {"expand_dims": [0], "in_serial_split": 32}),
    ],
)
def test_the_memory_guard_allows_for_rewrites_that_repeat_elements(layer, choices):
    plan = cl.plan(layer, cl.Target(tiles=64), swap_operands=False, **choices)
    assert peak_of(plan, *cl.random_operands(layer)) <= host_bytes(plan)


def test_the_memory_guard_allows_for_scattered_operands():
    layer, random = cl.matmul(1, 2048, 2048), np.random.default_rng(0)
    plan, (x, w) = cl.plan(layer), cl.random_operands(layer)
    scattered = cl.Tiled(w, random.integers(plan.target.tiles, size=w.shape))
    assert peak_of(plan, x, scattered) <= host_bytes(plan)


def test_many_serial_steps_are_not_charged_for_an_input_that_moves_only_once():
    layer = cl.convolution((38, 38), 3, in_channels=8, out_channels=8 * 4096)
    choices = {"method": "AMP", "out_channels_per_group": 8, "swap_operands": False}
    plan = cl.plan(layer, expand_dims=[0, 1], out_serial_split=2048, **choices)
    assert host_bytes(plan) < 4 * 2**30


def test_im2col_of_a_long_kernel_is_not_counted_tap_by_tap(monkeypatch):
    """The kernel of a weight gradient is as long as the layer's output."""
    choices = {"operation": "weight_gradient", "expand_dims": [1], "swap_operands": False}
    plan, calls = cl.plan(cl.convolution(2000, 3), cl.Target(tiles=8), **choices), []
    searchsorted = np.searchsorted
    monkeypatch.setattr(np, "searchsorted", lambda *x: calls.append(x) or searchsorted(*x))
    forget_traces()
    assert trace_of(plan, None, None).received.any()
    assert len(calls) < 100
