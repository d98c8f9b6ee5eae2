"""A layer's whole training step on tiles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlab.conv import BYTES, FORMATS, Array, ConvParams, check_params, checked
from convlab.conv.operations import descent_step, learning_rates
from convlab.planner import GivenOptions, Plan, Request, Target, as_target, best_plan, make_request
from convlab.planner.cost import prices
from convlab.planner.planning import with_warnings
from convlab.planner.request.options import TRAINING_PASSES
from convlab.planner.schedule.steps import WRITE_ZEROS, Step
from convlab.simulator.layouts import placement
from convlab.simulator.layouts.layout import linear_tiles
from convlab.simulator.run import ArrayOrTiled, Run, Traced, simulate
from convlab.simulator.trace import Entry, Event, Trace, write_trace

SEND_BIAS = Step("send bias", "exchange", "exchange")
ADD_BIAS = Step("add bias", "compute", "compute")
WAITING = Event(WRITE_ZEROS, None, 0, 0, 0, {})  # a pass with nothing to multiply takes room too


@dataclass(frozen=True, eq=False, repr=False)
class TrainingStep(Traced):
    output: Array  # bias included
    weights: Array  # after the update
    bias: Array | None
    runs: dict[str, Run]  # by operation; with a bias, "bias_gradient" is a convolution too
    passes: dict[str, Trace]  # of the runs and of adding the bias, with all that tiles then hold
    trace: Trace  # of all the passes, one after another

    @property
    def input_gradient(self) -> Array:
        return self.runs["input_gradient"].output

    @property
    def target(self) -> Target:
        return self.runs["forward"].target

    def save_trace(self, path: str | PathLike[str]) -> None:
        """Write the steps in Chrome's trace format, which Perfetto opens."""
        kinds = {"bias": ("bias", False)}  # the other passes are convolutions, with fitted prices
        entries = [Entry(name, trace, *kinds.get(name, ())) for name, trace in self.passes.items()]
        write_trace(path, entries, self.target, repr(self.runs["forward"].plan.params))

    def __repr__(self) -> str:
        parts = (f"{name} {run.cycles:,}" for name, run in self.runs.items())
        return self._in_words(", ".join(parts))


def kept_bytes(params: ConvParams, operation: str) -> int:
    """What a training step holds during one of its passes, besides that pass's own tensors."""
    inputs, weights = prod(params.input_shape), prod(params.weights_shape)
    size, gradient_size = BYTES[params.input_type], BYTES[params.output_type]
    # The input waits for the weight gradient, and the input gradient for the layer before.
    return {
        "forward": 0,
        "input_gradient": inputs * size,
        "weight_gradient": weights * size + inputs * gradient_size,
    }[operation]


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
    stored = FORMATS[params.output_type].round
    stored_bias = None if bias is None else stored(checked(params, "bias", bias))
    chip, runs, passes = as_target(target), {}, {}
    bias_bytes = 0 if stored_bias is None else stored_bias.size * BYTES[params.output_type]

    def run(name: str, request: Request, *operands: ArrayOrTiled, **changes: Any) -> None:
        """What is only kept lies evenly over the chip, and the pass gets the room that is left."""
        kept = -(-(kept_bytes(params, request.operation) + bias_bytes) // chip.tiles)
        chosen = with_warnings(best_plan(request, chip.bytes_per_tile - kept))
        runs[name] = simulate(chosen, *operands, **settings | changes)
        trace = runs[name].trace
        passes[name] = Trace(trace.events or (WAITING,), trace.resident + kept)

    forward, backward, update = (
        make_request(params, chip, options, operation, pass_=name)
        for operation, name in TRAINING_PASSES.items()
    )
    run("forward", forward, x, w)
    output = runs["forward"].output
    if stored_bias is not None:
        with np.errstate(invalid="ignore"):
            output = output + stored_bias.reshape(-1, *[1] * params.rank)
        output = stored(output)
        passes["bias"] = replace(passes["forward"], events=_adding_bias(runs["forward"].plan))
    gradient: Any = dy(output) if callable(dy) else dy
    run("input_gradient", backward, gradient, w)
    run("weight_gradient", update, x, gradient)
    # Quarter steps would round away to nothing, so such weights are kept in the output's type.
    kept_as = params.output_type if params.input_type == "quarter" else params.input_type
    weights = _updated(checked(params, "weights", w), runs["weight_gradient"], rates, kept_as)
    if stored_bias is not None:
        run("bias_gradient", *_bias_gradient(update, gradient), formats=None)
        stored_bias = _updated(stored_bias, runs["bias_gradient"], rates, params.output_type)
    step = TrainingStep(output, weights, stored_bias, runs, passes, _in_turn([*passes.values()]))
    return step._warned() if all(each.fits for each in runs.values()) else step


def _in_turn(traces: list[Trace]) -> Trace:
    """One trace, in which what a pass holds beyond all the others is one of its buffers."""
    resident, events = np.min([trace.resident for trace in traces], axis=0), []
    for trace in traces:
        kept = {"kept tensors": trace.resident - resident}
        events += [event._replace(buffers=event.buffers | kept) for event in trace.events]
    return Trace(tuple(events), resident)


def _updated(values: Array, gradient: Run, rates: Array, kind: str) -> Array:
    """What the last step of a weight update does, on the tile that holds each element."""
    return FORMATS[kind].round(descent_step(FORMATS[kind].round(values), gradient.output, rates))


def _bias_gradient(update: Request, dy: ArrayOrTiled) -> tuple[Request, Array, ArrayOrTiled]:
    """A bias is the weight of a one-tap kernel whose input is all ones."""
    layer, options = update.params, update.options.to_dict()
    params = ConvParams(layer.output_field, [min(size, 1) for size in layer.output_field])
    shared = ("batch", "groups", "out_channels", "output_type")
    params = params.replace(**{name: getattr(layer, name) for name in shared})
    params = params.replace(input_type=update.wide_input_type)
    if 0 in layer.output_field:  # an empty output leaves nothing to add up
        params = params.replace(field=[1] * layer.rank, kernel=1, output_truncation=0, batch=0)
        dy = np.zeros(params.output_shape)
    options.pop("planConstraints", None)
    request = make_request(params, update.target, options, update.operation)
    return request, np.ones(params.input_shape), dy


def _adding_bias(forward: Plan) -> tuple[Event, ...]:
    """Each tile fetches the bias of every channel that it holds outputs of, and adds it."""
    params, target = forward.params, forward.target
    owners, size = placement.result_layout(forward).tiles, BYTES[params.output_type]
    homes = linear_tiles(params.bias_shape, forward.tiles_holding)
    sent, received = np.zeros((2, target.tiles))
    for channel, home in enumerate(homes):
        needing = np.setdiff1d(owners[:, channel], [home])
        received[needing] += size
        sent[home] += size * bool(len(needing))
    adding = prices.add(target, np.bincount(owners.ravel(), minlength=target.tiles) * size)
    sending, buffers = prices.exchange(target, sent, received), {"bias": received}
    events = (
        Event(SEND_BIAS, None, sending, sent, received, buffers),
        Event(ADD_BIAS, None, adding, 0, 0, buffers),
    )
    return tuple(event for event in events if event.cycles.any())
