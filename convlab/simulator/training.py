"""A layer's whole training step on tiles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlab._support.drawing import Drawable
from convlab.conv.formats import BYTES, FORMATS
from convlab.conv.operations import Array, check_params, checked, descent_step, learning_rates
from convlab.conv.params import ConvParams
from convlab.planner.cost import prices
from convlab.planner.planning import plan
from convlab.planner.request.options import TRAINING_PASSES, GivenOptions
from convlab.planner.schedule.steps import Step
from convlab.planner.target import Target
from convlab.simulator import chrome_trace
from convlab.simulator.fast import traffic
from convlab.simulator.layouts import placement
from convlab.simulator.layouts.layout import linear_tiles
from convlab.simulator.run import ArrayOrTiled, Run, simulate
from convlab.simulator.trace import Event, Trace

SEND_BIAS = Step("send bias", "exchange", "exchange")
ADD_BIAS = Step("add bias", "compute", "compute")


@dataclass(frozen=True, eq=False, repr=False)
class TrainingStep(Drawable):
    output: Array  # bias included
    weights: Array  # after the update
    bias: Array | None
    runs: dict[str, Run]  # by operation; with a bias, "bias_gradient" is a convolution too
    trace: Trace  # of all the runs, one after another

    @property
    def input_gradient(self) -> Array:
        return self.runs["input_gradient"].output

    @property
    def cycles(self) -> int:
        return self.trace.total_cycles

    def save_trace(self, path: str | PathLike[str]) -> None:
        """Write the steps in Chrome's trace format, which Perfetto opens."""
        forward = self.runs["forward"]
        entries = [chrome_trace.Entry(name, run.trace) for name, run in self.runs.items()]
        if self.bias is not None:
            entries.insert(1, chrome_trace.Entry("bias", _adding_bias(forward), "bias", False))
        chrome_trace.save(path, entries, forward.plan.target, repr(forward.plan.params))

    def __repr__(self) -> str:
        parts = ", ".join(f"{name} {run.cycles:,}" for name, run in self.runs.items())
        return f"<TrainingStep: an estimated {self.cycles:,} cycles ({parts})>"


def training_step(
    params: ConvParams,
    x: ArrayOrTiled,
    w: ArrayOrTiled,
    dy: ArrayOrTiled | Callable[[Array], ArrayLike],
    bias: ArrayLike | None = None,
    *,
    learning_rate: float | ArrayLike,
    target: Target | str = "mk2",
    options: GivenOptions = None,
    **settings: Any,
) -> TrainingStep:
    """Run the forward pass, both gradients and a step of gradient descent, all on tiles.

    `dy` is the loss's gradient at the output, or a function that makes it from the output.
    `learning_rate` is one number, or one for each group. Other settings go to `simulate`.
    """
    rates = learning_rates(check_params(params), learning_rate)
    stored_bias = (
        None if bias is None else FORMATS[params.output_type].round(checked(params, "bias", bias))
    )

    def run(operation: str, first: ArrayOrTiled, second: ArrayOrTiled) -> Run:
        chosen = plan(params, target, options, operation, pass_=TRAINING_PASSES[operation])
        return simulate(chosen, first, second, **settings)

    runs = {"forward": run("forward", x, w)}
    output, traces = runs["forward"].output, [runs["forward"].trace]
    if stored_bias is not None:
        with np.errstate(invalid="ignore"):
            output = output + stored_bias.reshape(-1, *[1] * params.rank)
        output = FORMATS[params.output_type].round(output)
        traces.append(_adding_bias(runs["forward"]))
    gradient: Any = dy(output) if callable(dy) else dy
    runs["input_gradient"] = run("input_gradient", gradient, w)
    runs["weight_gradient"] = run("weight_gradient", x, gradient)
    # Quarter steps would round away to nothing, so such weights are kept in the output's type.
    kept_as = params.output_type if params.input_type == "quarter" else params.input_type
    weights = _updated(checked(params, "weights", w), runs["weight_gradient"], rates, kept_as)
    if stored_bias is not None:
        runs["bias_gradient"] = _bias_gradient(runs["weight_gradient"], gradient, settings)
        stored_bias = _updated(stored_bias, runs["bias_gradient"], rates, params.output_type)
    traces += [each.trace for each in list(runs.values())[1:]]
    resident = np.max([trace.resident for trace in traces], axis=0)
    trace = Trace(tuple(event for each in traces for event in each.events), resident)
    return TrainingStep(output, weights, stored_bias, runs, trace)


def _updated(values: Array, gradient: Run, rates: Array, kind: str) -> Array:
    """What the last step of a weight update does, on the tile that holds each element."""
    return FORMATS[kind].round(descent_step(FORMATS[kind].round(values), gradient.output, rates))


def _bias_gradient(weight_gradient: Run, dy: ArrayOrTiled, settings: dict[str, Any]) -> Run:
    """A bias is the weight of a one-tap kernel whose input is all ones."""
    layer, options = weight_gradient.plan.params, weight_gradient.plan.options
    params = ConvParams(layer.output_field, [min(size, 1) for size in layer.output_field])
    shared = ("batch", "groups", "out_channels", "output_type")
    params = params.replace(**{name: getattr(layer, name) for name in shared})
    params = params.replace(input_type=weight_gradient.plan.request.wide_input_type)
    if 0 in layer.output_field:  # an empty output leaves nothing to add up
        params = params.replace(field=[1] * layer.rank, kernel=1, output_truncation=0, batch=0)
        dy = np.zeros(params.output_shape)
    options.pop("planConstraints", None)
    chosen = plan(params, weight_gradient.plan.target, options, "weight_gradient")
    settings = settings | {"formats": None}
    return simulate(chosen, np.ones(params.input_shape), dy, **settings)


def _adding_bias(forward: Run) -> Trace:
    """Each tile fetches the bias of every channel that it holds outputs of, and adds it."""
    params, target = forward.plan.params, forward.plan.target
    owners, size = placement.result_layout(forward.plan).tiles, BYTES[params.output_type]
    homes = linear_tiles(params.bias_shape, max(forward.plan.tiles_used, 1))
    sent, received = np.zeros((2, target.tiles))
    for channel, home in enumerate(homes):
        needing = np.setdiff1d(owners[:, channel], [home])
        received[needing] += size
        sent[home] += size * bool(len(needing))
    adding = prices.add(target, traffic.count(owners, target.tiles) * size)
    events = (
        Event(
            SEND_BIAS,
            None,
            prices.exchange(target, sent, received),
            sent,
            received,
            {"bias": received},
        ),
        Event(ADD_BIAS, None, adding, 0, 0, {"bias": received}),
    )
    return replace(forward.trace, events=tuple(event for event in events if event.cycles.any()))
