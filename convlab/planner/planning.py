"""The planner's front door: check the request, search once, and remember the answer."""

import warnings
from functools import lru_cache
from typing import Any

from convlab._support.errors import ConvLabError, ConvLabWarning, one_of
from convlab.conv.operations import OPERATIONS, check_params
from convlab.conv.params import ConvParams
from convlab.planner import report
from convlab.planner.plan import Plan, plan_of
from convlab.planner.request.options import GivenOptions, Options, read_options, warn_of_zero_memory
from convlab.planner.request.request import Request
from convlab.planner.rewriting.rewrites import FREE
from convlab.planner.schedule.partition import Partition
from convlab.planner.schedule.scheme import Form, Grouping, Scheme, Vertex
from convlab.planner.search import candidates
from convlab.planner.search.search import Goal, Search
from convlab.planner.target import Target, as_target

MOST_FIELD_DIMS = 6  # each one that is longer than 1 multiplies the rewrites to try by four
MOST_ELEMENTS = 2**50


def plan(
    params: ConvParams,
    target: Target | str = "mk2",
    options: GivenOptions = None,
    operation: str = "forward",
    **keywords: Any,
) -> Plan:
    """The fastest plan that fits in memory or, with a warning, the one that needs least.

    `options` has PopLibs' keys. Keywords give options and constraints in Python spelling, such
    as `partials_type="half"`, `method="AMP"` or `field_split=(4, 4)`.
    `available_memory_proportion="least"` asks for the plan with the least temporary memory.
    """
    request = make_request(params, target, options, operation, **keywords)
    warn_of_zero_memory(request.options)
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


def best_plan(request: Request) -> Plan:
    # Options that equal their defaults leave no mark on a request, but the report mentions some.
    return _search(request, tuple(request.options.without_effect()))


def with_warnings(chosen: Plan) -> Plan:
    request = chosen.request
    asked = (request.options.partials_type, request.options.inter_tile_partials_type)
    messages = [] if chosen.fits else [report.shortage(chosen)]
    if (
        "half" in asked
        and request.params.output_type == "float"
        and request.partials_type == "float"
    ):
        messages.append("half partials are narrower than the float output, so float ones are used")
    for message in messages:
        warnings.warn(message, ConvLabWarning, stacklevel=3)
    return chosen


@lru_cache(maxsize=1024)
def _search(request: Request, _ignored_options: tuple[str, ...]) -> Plan:
    if request.problem.is_empty:
        idle = Vertex(
            "none", Grouping(1, 1, 1), request.params.input_type, request.partials_type, 0
        )
        return Plan(
            Scheme(request, Form((), request.problem, FREE), idle), Partition(1, 1, (), (), 1, 1)
        )
    return plan_of(Search(request, request.target.tiles, Goal()).run())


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
    largest = max(problem.input_elements, problem.weight_elements, request.result_elements)
    if largest > MOST_ELEMENTS:
        raise ConvLabError(
            f"a tensor has {largest:,} elements, over the planner's limit of {MOST_ELEMENTS:,}"
        )
