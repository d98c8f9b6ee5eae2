"""The planner's front door: check a request or a saved plan, search once, and keep the answer."""

import warnings
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from convlab._support import ConvLabWarning, one_of, read_text, refusals_at
from convlab._support.files import require_version
from convlab._support.validation import Positive, Schema, validate
from convlab.conv import OPERATIONS, ConvParams, check_params
from convlab.planner.arithmetic import Amount
from convlab.planner.cost.estimate import Estimate
from convlab.planner.plan import FORMAT_VERSION, Plan, found_by
from convlab.planner.request.options import NO_LIMIT, GivenOptions, from_version_1, read_options
from convlab.planner.request.request import Request
from convlab.planner.search import candidates
from convlab.planner.search.search import Goal, Search
from convlab.planner.target import Target, as_target

LARGEST_FILE = 2**20


def plan(
    params: ConvParams,
    target: Target | str = "mk2",
    options: GivenOptions = None,
    operation: str = "forward",
    **keywords: Any,
) -> Plan:
    """The fastest plan that fits in memory or, with a warning, the one with the lowest peak.

    `options` has PopLibs' keys. Keywords give options and constraints in Python spelling, such
    as `partials_type="half"`, `method="AMP"` or `field_split=(4, 4)`.
    An `available_memory_proportion` of 0, or "least", asks for the lowest peak.
    """
    request = make_request(params, target, options, operation, **keywords)
    return with_warnings(best_plan(request))


def clear_plan_cache() -> None:
    """Forget the plans made so far. Otherwise the latest 1,024 are given again for free."""
    _search.cache_clear()


def make_request(
    params: ConvParams, target: Target | str, options: GivenOptions, operation: str, **keywords: Any
) -> Request:
    operation = one_of("operation", operation, OPERATIONS)
    params, target = check_params(params), as_target(target)
    request = Request(params, target, read_options(options, **keywords), operation)
    candidates.methods(request)  # a misspelt method is an error even with nothing to multiply
    return request.checked()


def best_plan(request: Request, room: float | None = None) -> Plan:
    """The fastest plan whose peak is within `room` bytes, or else the one with the lowest peak."""
    room = request.target.bytes_per_tile if room is None else room
    if room * request.target.tiles < sum(request.tensor_bytes):
        room = 0  # all such rooms have the same answer, so they share one search
    # Options that equal their defaults leave no mark on a request, but the report mentions some.
    return _search(request, room, tuple(request.options.without_effect()))


def with_warnings(chosen: Plan) -> Plan:
    request = chosen.request
    asked = (request.options.partials_type, request.options.inter_tile_partials_type)
    messages = [] if chosen.fits else [chosen.shortage()]
    if "half" in asked and request.params.output_type == request.partials_type == "float":
        messages.append("half partials are narrower than the float output, so float ones are used")
    for message in messages:
        warnings.warn(message, ConvLabWarning, stacklevel=3)
    return chosen


@lru_cache(maxsize=1024)
def _search(request: Request, room: float, _ignored_options: tuple[str, ...]) -> Plan:
    return found_by(Search(request, request.target.tiles, Goal(), room))


class _Header(BaseModel):
    format: Literal["convlab plan"]
    version: Positive


class _Estimates(BaseModel):
    cycles: int


class _Saved(_Header, Schema):
    params: dict[str, Any]
    target: dict[str, Any]
    options: dict[str, Any]
    operation: str
    constraints: dict[str, Any]
    partials_type: str
    estimates: _Estimates


@dataclass
class _WithPartials(Goal):
    """Constraints settle everything, except that some sums may use either type of partials."""

    partials_type: str

    def scores(self, estimate: Estimate) -> tuple[Amount, ...]:
        return (estimate.scheme.vertex.partials_type != self.partials_type,)

    def most_cycles(self, best: tuple[float, ...]) -> float:
        return inf


def load_plan(path: str | PathLike[str]) -> Plan:
    """Replay a saved plan from its constraints, so that a damaged one is never run."""
    with refusals_at(path):
        text = read_text(Path(path), LARGEST_FILE)
        header = validate(_Header, text, "this is not a saved plan")
        require_version("plan", header.version, FORMAT_VERSION)
        saved = validate(_Saved, text, "this saved plan is damaged")
        params, target = ConvParams.from_dict(saved.params), as_target(saved.target)
        options = from_version_1(saved.options)  # today, 0 is saved as "least"
        request = make_request(params, target, options, saved.operation)
        pinned = request.with_options(
            plan_constraints=saved.constraints, available_memory_proportion=NO_LIMIT
        )
        search = Search(pinned, target.tiles, _WithPartials(saved.partials_type), room=inf)
        plan = found_by(search).under(request)
    if plan.cycles != saved.estimates.cycles:
        message = f"{path} records {saved.estimates.cycles:,} cycles"
        message += f"; the estimate is now {plan.cycles:,}"
        warnings.warn(message, ConvLabWarning, stacklevel=2)
    return plan
