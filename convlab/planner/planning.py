"""The planner's front door: check a request or a saved plan, search once, and keep the answer."""

import warnings
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from convlab._support import ConvLabError, ConvLabWarning, one_of, read_text, refusals_at
from convlab._support.files import require_version
from convlab._support.validation import Positive, Schema, validate
from convlab.conv import OPERATIONS, ConvParams, check_params
from convlab.planner.arithmetic import Amount
from convlab.planner.cost.estimate import Estimate
from convlab.planner.plan import FORMAT_VERSION, Plan, found_by
from convlab.planner.request.options import (
    NO_LIMIT,
    GivenOptions,
    Options,
    from_version_1,
    read_options,
)
from convlab.planner.request.request import Request
from convlab.planner.search import candidates
from convlab.planner.search.search import Goal, Search
from convlab.planner.target import Target, as_target

MOST_FIELD_DIMS = 6  # each one that is longer than 1 multiplies the rewrites to try by four
MOST_ELEMENTS = 2**50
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
    params: ConvParams,
    target: Target | str,
    options: GivenOptions | Options,
    operation: str,
    **keywords: Any,
) -> Request:
    operation = one_of("operation", operation, OPERATIONS)
    request = Request(
        check_params(params), as_target(target), read_options(options, **keywords), operation
    )
    _check(request)
    return request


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


def _check(request: Request) -> None:
    problem, splits = request.problem, request.options.plan_constraints.chip.partition
    candidates.methods(request)
    if request.params.output_type == "quarter":
        raise ConvLabError("outputType is quarter, which cannot hold sums; make it half or float")
    if (splits.in_chan_split.serial or 1) > 1 and (splits.out_chan_split.serial or 1) > 1:
        raise ConvLabError(
            "planConstraints cannot be met: inChanSplit.serial and outChanSplit.serial are both "
            "above 1, but only one kind of channel can be split serially; set one of them to 1"
        )
    rank = sum(any(line.size > 1 for line in axis) for axis in problem.axes)
    if rank > MOST_FIELD_DIMS:
        raise ConvLabError(
            f"the field has {rank} dims longer than 1; the planner's limit is {MOST_FIELD_DIMS}"
        )
    largest = max(problem.input_elements, problem.weight_elements, request.elements[2])
    if largest > MOST_ELEMENTS:
        raise ConvLabError(
            f"a tensor has {largest:,} elements, over the planner's limit of {MOST_ELEMENTS:,}"
        )


class _Header(BaseModel):
    format: Literal["convlab plan"]
    version: Positive


class _Estimates(BaseModel):
    cycles: int


class _Saved(Schema):
    format: str
    version: Positive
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
    """Replay a saved plan from its constraints, so that a damaged one is refused, never run."""
    with refusals_at(path):
        saved = _read(Path(path))
        plan = _replay(saved)
    if plan.cycles != saved.estimates.cycles:
        message = f"{path} records {saved.estimates.cycles:,} cycles"
        message += f"; the estimate is now {plan.cycles:,}"
        warnings.warn(message, ConvLabWarning, stacklevel=2)
    return plan


def _read(path: Path) -> _Saved:
    text, failure = read_text(path, LARGEST_FILE), "this is not a saved plan"
    require_version("plan", validate(_Header, text, failure).version, FORMAT_VERSION)
    return validate(_Saved, text, "this saved plan is damaged")


def _replay(saved: _Saved) -> Plan:
    params, target = ConvParams.from_dict(saved.params), as_target(saved.target)
    options = from_version_1(saved.options)  # today, 0 is saved as "least"
    request = make_request(params, target, options, saved.operation)
    pinned = {"plan_constraints": saved.constraints, "available_memory_proportion": NO_LIMIT}
    replay = make_request(params, target, options, saved.operation, **pinned)
    search = Search(replay, target.tiles, _WithPartials(saved.partials_type), room=inf)
    return found_by(search).under(request)
