"""From the reader's layer or plan to a request that a widget can plan again and again."""

from typing import Any

from convlab._support.errors import ConvLabError
from convlab.conv.params import ConvParams
from convlab.planner.plan import Plan
from convlab.planner.planning import best_plan, make_request
from convlab.planner.request.constraints import Constraints
from convlab.planner.request.request import Request
from convlab.planner.target import Target
from convlab.views.interaction.subject import Subject, without_data

GivenTarget = Target | str | None


def free_request(given: Subject, target: GivenTarget, example: ConvParams, tiles: int) -> Request:
    """A plan brings its operation, options and target, but not its constraints.

    With nothing given, the request is `example` on a few `tiles`.
    """
    given = without_data(given)
    if isinstance(given, Plan):
        options = given.request.options.model_copy(update={"plan_constraints": Constraints()})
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


def with_keywords(request: Request, params: ConvParams | None = None, **keywords: Any) -> Request:
    """The request with more of `convlab.plan`'s keywords, and perhaps another layer."""
    return make_request(
        params or request.params, request.target, request.options, request.operation, **keywords
    )


def planned(request: Request, **keywords: Any) -> Plan:
    return best_plan(with_keywords(request, **keywords))
