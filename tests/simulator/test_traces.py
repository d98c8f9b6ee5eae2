"""Traces that are remembered, and traces that are saved."""

import json

import numpy as np
import pytest

import convlab as cl

LAYER = cl.convolution((12, 12), 3, in_channels=8, out_channels=8)
CHIP = cl.Target.named("mk2", tiles=8)


def test_a_remembered_trace_serves_only_the_same_layouts_and_faults():
    plan, (x, w) = cl.plan(LAYER, CHIP, in_channel_split=2), cl.random_operands(LAYER)

    def received(x, **faults):
        return cl.simulate(plan, x, w, **faults).trace.received.sum(axis=0).tolist()

    usual = received(x)
    on_one, on_two = (received(cl.Tiled(x, np.full(x.shape, tile))) for tile in (1, 2))
    assert usual != on_one != on_two and received(x, skip_reduction=True) != usual
    cl.simulate(plan, x, w).trace.received[...] = 0
    assert received(x) == usual


@pytest.mark.parametrize("kind", ["run", "empty run", "multi-run", "training step"])
def test_a_saved_trace_accounts_for_every_cycle(kind, tmp_path):
    (x, w), dy = cl.random_operands(LAYER), np.ones(LAYER.output_shape)
    done = {
        "run": lambda: cl.simulate(cl.plan(LAYER, CHIP), x, w),
        "empty run": lambda: cl.simulate(cl.plan(LAYER.replace(batch=0), CHIP), x[:0], w),
        "multi-run": lambda: cl.multi.simulate(cl.multi.plan([LAYER] * 2, CHIP), [(x, w)] * 2),
        "training step": lambda: cl.training_step(
            LAYER, x, w, dy, np.ones(8), learning_rate=1, target=CHIP
        ),
    }[kind]()
    done.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    steps = [event for event in events if "node" in event["args"]]
    assert [event["name"] for event in steps] == [step.name for step in done.trace.steps]
    assert sum(event["args"]["cycles"] for event in steps) == done.cycles
