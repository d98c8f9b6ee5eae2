"""Several convolutions at once: run by a multi-plan, or combined into one with all their groups.

In a parallel multi-plan, like steps of all the convolutions are a single step.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from os import PathLike
from typing import Any

import numpy as np

from convlab._support import ConvLabError, counted, refusals_at
from convlab.conv import FIELD_NAMES, Array, ConvParams, check_params
from convlab.conv.operations import learning_rates
from convlab.planner import GivenOptions, MultiPlan, Plan, read_options
from convlab.planner.schedule import steps
from convlab.simulator.layouts import placement
from convlab.simulator.layouts.layout import Layout, Tiled, concatenate
from convlab.simulator.refusals import listed
from convlab.simulator.run import ArrayOrTiled, Run, Traced, simulate
from convlab.simulator.trace import Entry, Event, Trace, per_tile, write_trace

# For each tensor of `Arguments`: the shape that it must have, and the axis that holds the groups.
_TENSORS = {
    "input": ("input_shape", 1),
    "weights": ("weights_shape", 0),
    "output_gradient": ("output_shape", 1),
}


@dataclass(frozen=True, eq=False, repr=False)
class MultiRun(Traced):
    plan: MultiPlan
    runs: tuple[Run, ...]  # each counts tiles from its own first one
    trace: Trace  # of the whole target

    @property
    def outputs(self) -> tuple[Array, ...]:
        return tuple(run.output for run in self.runs)

    def save_trace(self, path: str | PathLike[str]) -> None:
        """Write the steps in Chrome's trace format, which Perfetto opens."""
        name = counted(len(self.runs), f"{self.plan.plan_type} convolution")
        write_trace(path, [Entry(name, self.trace)], self.plan.target, name)

    def __repr__(self) -> str:
        steps = f"{len(self.trace.steps)} {self.plan.plan_type} steps"
        return self._in_words(f"{len(self.runs)} convolutions in {steps}")


def operand_layouts(plan: MultiPlan) -> list[tuple[Layout, Layout]]:
    """For each convolution, how the multi-plan would have its two operands stored."""
    wanted = zip(plan.plans, plan.first_tiles, map(placement.operand_layouts, plan.plans))
    return [(_moved(x, first, own), _moved(w, first, own)) for own, first, (x, w) in wanted]


def simulate_multi(
    plan: MultiPlan,
    operands: Sequence[tuple[ArrayOrTiled, ArrayOrTiled]],
    *,
    dead_tiles: Iterable[int] = (),
    **settings: Any,
) -> MultiRun:
    """Run each convolution on its pair of operands. The settings are those of `simulate`."""
    if len(operands) != len(plan.plans) or any(len(pair) != 2 for pair in operands):
        raise ConvLabError(
            f"the plan has {len(plan.plans)} convolutions; give two operands for each"
        )
    tiles, runs = plan.target.tiles, []
    dead = [placement.check_tile(plan.plans[0], tile) for tile in listed(dead_tiles)]
    for member, first, pair in zip(plan.plans, plan.first_tiles, operands):
        own = [
            Tiled(each.values, _moved(each.layout, -first, member))
            if isinstance(each, Tiled)
            else each
            for each in pair
        ]
        own_dead = [(tile - first) % tiles for tile in dead]
        runs.append(simulate(member, *own, dead_tiles=own_dead, **settings))
    whole = MultiRun(plan, tuple(runs), _merged(plan, runs))
    return whole._warned() if all(run.fits for run in runs) else whole  # else a run has said so


def _moved(layout: Layout, distance: int, plan: Plan) -> Layout:
    def make() -> Array:
        placement.check_tile(plan, layout.tiles.max(initial=0))
        return (layout.tiles + distance) % plan.target.tiles

    return Layout.lazy(layout.shape, make, layout.grouping)


def _merged(plan: MultiPlan, runs: list[Run]) -> Trace:
    def placed(rows: Sequence[Any], firsts: Iterable[int]) -> Array:
        """Add up amounts, each moved along to the tile on which its convolution starts."""
        return sum(map(np.roll, per_tile(rows, plan.target.tiles), firsts), np.zeros(1, int))

    order = steps.in_order(*plan.plans[0].request.names)
    together = defaultdict(list)
    for number, (run, first) in enumerate(zip(runs, plan.first_tiles)):
        for event in run.trace.events:
            turn, position = number * (plan.plan_type == "serial"), order.index(event.step)
            loop = order.index(steps.SLICE) if event.step in steps.IN_LOOP else position
            together[turn, loop, event.serial_step or 0, position].append((event, first))
    events = []
    for _, members in sorted(together.items()):
        like, firsts = zip(*members)
        names = dict.fromkeys(name for event in like for name in event.buffers)
        buffers = {name: placed([x.buffers.get(name, 0) for x in like], firsts) for name in names}
        amounts = zip(*((event.cycles, event.sent, event.received) for event in like))
        cycles, sent, received = (placed(rows, firsts) for rows in amounts)
        events.append(Event(like[0].step, like[0].serial_step, cycles, sent, received, buffers))
    return Trace(tuple(events), placed([run.trace.resident for run in runs], plan.first_tiles))


@dataclass(frozen=True, eq=False)
class Arguments:
    """One convolution of several. Tensors are arrays, layouts or tiled values.

    What is filled in makes the kind: nothing, to create tensors; input and weights, to convolve;
    input and output gradient, for a weight gradient; all three and a scale, for an update.
    """

    params: ConvParams
    options: GivenOptions = None
    name: str = ""
    input: Any = None
    weights: Any = None
    output_gradient: Any = None
    scale: Any = None  # the update's learning rate: one, or one for each group

    def __post_init__(self) -> None:
        check_params(self.params)
        read_options(self.options)
        for name, (shape, _) in _TENSORS.items():
            if getattr(self, name) is not None:
                _check_shape(name, getattr(self, name), getattr(self.params, shape))
        if np.ndim(self.scale):
            _check_shape("scale", self.scale, (self.params.groups,))
        if self.scale is not None:
            with refusals_at("scale"):
                learning_rates(self.params, self.scale)


def can_combine(convolutions: Sequence[Arguments | ConvParams]) -> bool:
    return _obstacle(_as_arguments(convolutions)) is None


def combine(convolutions: Sequence[Arguments | ConvParams]) -> Arguments:
    """One convolution that does them all. It takes the first name; every element keeps its tile."""
    members = _as_arguments(convolutions)
    if obstacle := _obstacle(members):
        raise ConvLabError(f"these convolutions cannot be combined: {obstacle}")
    first, scale = members[0], members[0].scale
    tensors = {
        name: concatenate([getattr(each, name) for each in members], axis)
        for name, (_, axis) in _TENSORS.items()
        if getattr(first, name) is not None
    }
    if scale is not None and any(np.ndim(each.scale) or each.scale != scale for each in members):
        scale = np.concatenate([np.broadcast_to(m.scale, m.params.groups) for m in members])
    params = first.params.replace(groups=sum(each.params.groups for each in members))
    return Arguments(params, first.options, first.name, scale=scale, **tensors)


def split_input(convolutions: Sequence[Arguments | ConvParams], tensor: Any) -> list[Any]:
    """Cut the combined input, or its gradient, into that of each convolution."""
    return _split(convolutions, tensor, "input")


def split_weights(convolutions: Sequence[Arguments | ConvParams], tensor: Any) -> list[Any]:
    return _split(convolutions, tensor, "weights")


def split_output(convolutions: Sequence[Arguments | ConvParams], tensor: Any) -> list[Any]:
    return _split(convolutions, tensor, "output_gradient")


def _split(convolutions: Sequence[Arguments | ConvParams], tensor: Any, name: str) -> list[Any]:
    shape, axis = _TENSORS[name]
    layers = [each.params for each in _as_arguments(convolutions)]
    _check_shape("the combined tensor", tensor, getattr(combine(layers).params, shape))
    edges = accumulate((getattr(params, shape)[axis] for params in layers), initial=0)
    return [tensor[*[slice(None)] * axis, start:stop] for start, stop in pairwise(edges)]


def _as_arguments(convolutions: Sequence[Arguments | ConvParams]) -> list[Arguments]:
    if not convolutions:
        raise ConvLabError("give at least one convolution")
    return [each if isinstance(each, Arguments) else Arguments(each) for each in convolutions]


def _obstacle(members: list[Arguments]) -> str | None:
    def traits(member: Arguments) -> dict[str, Any]:
        params, options = member.params.canonical(), read_options(member.options).to_dict()
        given = [name for name in (*_TENSORS, "scale") if getattr(member, name) is not None]
        settings = {name: getattr(params, name) for name in FIELD_NAMES if name != "groups"}
        return settings | {"formats": params.formats, "options": options, "arguments": given}

    first, *others = map(traits, members)
    for number, other in enumerate(others, start=1):
        for name in first:
            if other[name] != first[name]:
                return f"number 0 has {name} {first[name]}, and number {number} has {other[name]}"
    return None


def _check_shape(name: str, tensor: Any, expected: tuple[int, ...]) -> None:
    if (shape := np.shape(tensor)) != expected:
        raise ConvLabError(f"{name} has shape {shape}, but the parameters need {expected}")
