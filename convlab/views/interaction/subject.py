"""What widgets accept (parameters, plans or a run), and how they adjust it and plan it again."""

import warnings
from typing import Any

import numpy as np

from convlab._support import ConvLabError, ConvLabWarning
from convlab.conv import FIELD_NAMES, ConvParams, check_params, convolution
from convlab.conv.operations import random_operands
from convlab.planner import Plan, Request, Target, make_request, planning
from convlab.simulator import Run, simulate
from convlab.views.interaction.controls import slider

Subject = ConvParams | Plan | Run | None
_ENDS = {"size": (1, 9), "kernel": (1, 7), "stride": (1, 4), "padding": (0, 3), "dilation": (1, 4)}
_SETTINGS = {"size": "field", "padding": "input_padding", "dilation": "kernel_dilation"}
GivenTarget = Target | str | None


def without_data(subject: Subject) -> ConvParams | Plan | None:
    """A run stands for its plan."""
    return subject.plan if isinstance(subject, Run) else subject


def params_of(subject: Subject, default: ConvParams | None = None) -> ConvParams:
    plan = default if subject is None else without_data(subject)
    return check_params(plan.params if isinstance(plan, Plan) else plan)


def layer_sliders(params: ConvParams, *names: str, axis: int = -1) -> dict[str, Any]:
    """Sliders that start where the layer is on this axis, or at its lower end."""
    starts = {name: getattr(params, _SETTINGS.get(name, name)) for name in names if params.rank}
    return {n: slider(n, int(np.ravel(at[axis])[0]), *_ENDS[n]) for n, at in starts.items()}


def adjusted(params: ConvParams, moved: dict[str, Any]) -> ConvParams:
    """A slider that has moved sets every axis. The rest of the layer stays as it was given."""
    changes = {_SETTINGS.get(name, name): value for name, value in moved.items()}
    own = {name: value for name, value in changes.items() if name in FIELD_NAMES}
    on_axes = [name for name in own if isinstance(getattr(params, name), tuple)]
    return params.replace(**own | {name: [own[name]] * params.rank for name in on_axes})


def plan_of(subject: Subject) -> Plan:
    """Parameters are planned for a Mk2. With nothing given, a small layer runs on eight tiles."""
    if subject is None:
        params = convolution((8, 8), 3, in_channels=8, out_channels=8, padding=1)
        target = Target.named("mk2", tiles=8)
        return planning.plan(params, target, field_split=(2, 2), in_channel_split=2, method="AMP")
    plan = without_data(subject)
    if isinstance(plan, ConvParams):
        plan = planning.plan(plan)
    if not isinstance(plan, Plan):
        raise ConvLabError(f"give parameters, a plan or a run, not a {type(subject).__name__}")
    if plan.is_empty:
        raise ConvLabError("this layer has nothing to multiply, so no tile works; try another")
    return plan


def quietly() -> warnings.catch_warnings:
    """A widget shows an overflow in its picture, where a warning would go astray."""
    return warnings.catch_warnings(action="ignore", category=ConvLabWarning)


def quiet_run(plan: Plan, *operands: Any, **faults: Any) -> Run:
    with quietly():
        return simulate(plan, *operands, **faults)


def sound_run(subject: Subject, plan: Plan) -> Run:
    """A run with no fault, on the operands of the `subject` if it has any, or on random ones."""
    if isinstance(subject, Run):
        return quiet_run(plan, *subject.operands)
    return quiet_run(plan, *random_operands(plan.params, plan.operation))


def free_request(given: Subject, target: GivenTarget, example: ConvParams, tiles: int) -> Request:
    """A plan brings its operation, options and target, but not its constraints.

    With nothing given, the request is `example` on a few `tiles`.
    """
    given = without_data(given)
    if isinstance(given, Plan):
        options = given.request.with_options(plan_constraints={}).options
        request = make_request(given.params, target or given.target, options, given.operation)
    elif given is None:
        request = make_request(example, target or Target.named("mk2", tiles=tiles), None, "forward")
    else:
        request = make_request(given, target or "mk2", None, "forward")
    if request.problem.is_empty:
        raise ConvLabError(
            "this layer multiplies nothing, so there is nothing to plan; give every size at least 1"
        )
    return request
