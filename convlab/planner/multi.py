"""Plan several convolutions together: side by side on disjoint tiles, or one after another."""

import warnings
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, chain, pairwise
from typing import Any, Literal

import numpy as np
from pydantic.alias_generators import to_camel

from convlab._support import ConvLabError, ConvLabWarning, is_list, one_of, whole_number
from convlab._support.validation import Count, Proportion, Schema, validate
from convlab.conv import ConvParams
from convlab.planner.arithmetic import Amount
from convlab.planner.cost.estimate import Estimate
from convlab.planner.plan import Plan, Plans, found_by
from convlab.planner.planning import best_plan, make_request, with_warnings
from convlab.planner.request.options import GivenOptions
from convlab.planner.request.request import Request
from convlab.planner.rewriting.rewrites import SwapOperands
from convlab.planner.schedule.scheme import Form
from convlab.planner.schedule.steps import Step
from convlab.planner.search.search import Goal, Search
from convlab.planner.target import Target

Member = ConvParams | tuple[ConvParams, GivenOptions]


class MultiOptions(Schema):
    plan_type: Literal["parallel", "serial"] = "parallel"
    per_conv_reserved_tiles: Count = 50
    cycle_back_off: Proportion = 0.1


@dataclass(frozen=True, repr=False)
class MultiPlan(Plans):
    """One plan for each convolution, in the order given, and the tile on which each starts."""

    plans: tuple[Plan, ...]
    first_tiles: tuple[int, ...]
    plan_type: str
    fallback: str | None = None  # why a parallel plan was asked for in vain

    @property
    def target(self) -> Target:
        return self.plans[0].target

    @property
    def tile_ranges(self) -> tuple[range, ...]:
        pairs = zip(self.first_tiles, self.plans)
        return tuple(range(first, first + plan.tiles_used) for first, plan in pairs)

    @property
    def tiles_used(self) -> int:
        return len(set().union(*self.tile_ranges))

    @property
    def cycles(self) -> int:
        """An estimate. Side by side, each step lasts as long as its slowest convolution."""
        is_serial = self.plan_type == "serial"
        return super().cycles if is_serial else sum(longest_steps(self.plans).values())

    def _each_plan(self) -> Sequence[Plan]:
        return self.plans

    def _moments(self) -> Iterator[dict[str, int]]:
        """A plan's first tile is its fullest, and also stores for all others that start there."""
        placed = list(zip(self.plans, self.first_tiles))
        for plan, first in placed:
            here = (other for other, start in placed if start == first or other.is_empty)
            resident = sum((Counter(other.resident) for other in here), Counter[str]())
            yield {**resident, **plan.buffers}

    def __repr__(self) -> str:
        lines = [f"A {self.plan_type} multi-plan, an estimated {self.cycles:,} cycles"]
        lines[0] += f"; it does not fit, with {self.peak_bytes:,} bytes on a tile" * (not self.fits)
        for number, (plan, first) in enumerate(zip(self.plans, self.first_tiles)):
            lines.append(f"  {number}: from tile {first:,}, {plan.headline()}")
        return "\n".join(lines + ([f"Not parallel: {self.fallback}"] if self.fallback else []))


def plan_multi(
    convolutions: Sequence[Member],
    target: Target | str = "mk2",
    options: GivenOptions = None,
    operation: str = "forward",
    **keywords: Any,
) -> MultiPlan:
    """Plan one operation for several layers, each given as `params` or `(params, options)`.

    `options` or the keywords set `plan_type`, `per_conv_reserved_tiles` and `cycle_back_off`.
    If no parallel plan can be made, the result is serial and its `fallback` says why.
    """
    given = validate(MultiOptions, options or {}, "options").model_dump(by_alias=True)
    for keyword, value in keywords.items():
        given[to_camel(one_of("option", keyword, MultiOptions.model_fields))] = value
    settings = validate(MultiOptions, given, "options")
    convolutions = convolutions if is_list(convolutions) else []
    pairs = [each if isinstance(each, tuple | list) else (each, None) for each in convolutions]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise ConvLabError("give a list of convolutions, each as params or (params, options)")
    requests = [make_request(params, target, own, operation) for params, own in pairs]
    fallback = None
    if settings.plan_type == "parallel":
        try:
            return _parallel(requests, settings)
        except ConvLabError as error:
            fallback = str(error)
    serial = _serial(requests, fallback)
    alone = [plan.fits for plan in map(with_warnings, serial.plans)]
    if all(alone) and not serial.fits:
        message = f"together, the convolutions do not fit: they need {serial.peak_bytes:,} bytes"
        warnings.warn(f"{message} on a tile; use more tiles", ConvLabWarning, stacklevel=2)
    return serial


def _serial(requests: list[Request], fallback: str | None) -> MultiPlan:
    """Each is planned for the room that the others' tensors leave. A new plan moves its own."""
    plans, whole = [best_plan(request) for request in requests], requests[0].target.bytes_per_tile
    for _ in range(3):
        for number, plan in enumerate(plans):
            room = whole - sum(each.peak_bytes - each.temp_bytes for each in plans)
            if plan.temp_bytes > room:
                plans[number] = best_plan(plan.request, room + plan.peak_bytes - plan.temp_bytes)
        if (serial := MultiPlan(tuple(plans), (0,) * len(plans), "serial", fallback)).fits:
            return serial
    smallest = replace(serial, plans=tuple(best_plan(request, room=0) for request in requests))
    return serial if serial.peak_bytes <= max(smallest.peak_bytes, whole) else smallest


@dataclass
class _FewestTiles(Goal):
    cycles: float

    def scores(self, estimate: Estimate) -> tuple[Amount, ...]:
        excess = np.maximum(estimate.cycles - self.cycles, 0)
        return excess, estimate.tiles, *super().scores(estimate)

    def most_cycles(self, best: tuple[float, ...]) -> float:
        return self.cycles + best[0]


@dataclass
class Hiding(Goal):
    """Add as little as possible to steps that take this long anyway."""

    longest: dict[Step, int]
    is_last: bool  # nobody needs the tiles that the last one leaves

    def scores(self, estimate: Estimate) -> tuple[Amount, ...]:
        steps = estimate.step_cycles.items()
        added = sum(np.maximum(cycles - self.longest.get(step, 0), 0) for step, cycles in steps)
        size = estimate.memory.temp_bytes if self.is_last else estimate.tiles
        return added, size, estimate.cycles

    def outcome(self, form: Form) -> tuple:
        return form.outcome(), form.has(SwapOperands)  # which tells the operands' steps apart

    def most_cycles(self, best: tuple[float, ...]) -> float:
        return sum(self.longest.values()) + best[0]


def _parallel(requests: list[Request], settings: MultiOptions) -> MultiPlan:
    """The largest goes first, on as few tiles as it can spare; then the rest, smallest first."""
    empty = [n for n, request in enumerate(requests) if request.problem.is_empty]
    placed = {n: (best_plan(requests[n]), 0) for n in empty}
    by_size = sorted({*range(len(requests))} - {*empty}, key=lambda n: (requests[n].params.macs, n))
    order, tiles = by_size[-1:] + by_size[:-1], requests[0].target.tiles
    reserved = max(settings.per_conv_reserved_tiles, 2)
    if reserved * len(order) > tiles:
        reserved = tiles // len(order)
    plans: list[Plan] = []
    first = 0
    for waiting, number in zip(reversed(range(len(order))), order):
        # Every convolution starts on an even tile, so that the pairs on a bus stay together.
        budget = tiles - first if not waiting else (tiles - first - waiting * reserved) // 2 * 2
        if not reserved or budget < 1:
            raise ConvLabError(f"{tiles} tiles are too few for {len(order)} convolutions")
        if plans:
            request = _with_serial_splits(requests[number], plans[0])
            plan = _fitting(request, budget, Hiding(longest_steps(plans), is_last=not waiting))
        else:
            plan = _fitting(requests[number], budget, Goal())
            allowed = plan.cycles * (1 + waiting * settings.cycle_back_off)
            plan = _fitting(requests[number], budget, _FewestTiles(allowed)) if waiting else plan
        plans.append(plan)
        placed[number] = plan.under(requests[number]), first
        first += plan.tiles_used + plan.tiles_used % 2
    chosen, first_tiles = zip(*(placed[number] for number in range(len(requests))))
    if not (parallel := MultiPlan(chosen, first_tiles, "parallel")).fits:
        raise ConvLabError("the tensors of a convolution that multiplies nothing leave no room")
    return replace(parallel, plans=tuple(map(with_warnings, chosen)))


def _fitting(request: Request, tiles: int, goal: Goal) -> Plan:
    plan = found_by(Search(request, tiles, goal))
    if not plan.fits:
        raise ConvLabError(f"a convolution does not fit in memory on the {tiles} tiles left for it")
    return plan


def _with_serial_splits(request: Request, leader: Plan) -> Request:
    """Convolutions that share steps go round the serial loop together."""
    asked = request.options.plan_constraints.chip.partition
    ins, outs = leader.partition.in_serial, leader.partition.out_serial
    for split, steps in ((asked.in_chan_split, ins), (asked.out_chan_split, outs)):
        if split.serial not in (None, steps):
            raise ConvLabError("convolutions that share steps need the same serial splits")
    return request.with_options(in_serial_split=ins, out_serial_split=outs)


def longest_steps(plans: Sequence[Plan]) -> dict[Step, int]:
    costs = [plan.step_cycles for plan in plans]
    return {step: max(each.get(step, 0) for each in costs) for step in chain(*costs)}


def plan_on_shares(
    layers: Sequence[ConvParams], target: Target, shares: Sequence[int]
) -> MultiPlan:
    """Each layer's forward pass within its own share. The shares are laid end to end.

    Every layer takes its fastest plan but the largest, which adds least to the others' steps.
    """
    if any(share < 2 or share % 2 for share in shares) or sum(shares) > target.tiles:
        raise ConvLabError(
            f"the shares are {list(shares)}; each must be an even number from 2 up, and together "
            f"they must not exceed {target.tiles:,} tiles"
        )
    plans = [plan_within(layer, target, share) for layer, share in zip(layers, shares, strict=True)]
    largest = max(range(len(plans)), key=lambda number: layers[number].macs)
    if len(plans) > 1:
        others = plans[:largest] + plans[largest + 1 :]
        goal = Hiding(longest_steps(others), is_last=True)
        plans[largest] = found_by(Search(plans[largest].request, shares[largest], goal))
    return MultiPlan(tuple(plans), tuple(accumulate(shares[:-1], initial=0)), "parallel")


@lru_cache(maxsize=1024)
def plan_within(layer: ConvParams, target: Target, tiles: int) -> Plan:
    """Convolutions that share steps must share a serial loop, so this plan has none."""
    request = make_request(layer, target, None, "forward", in_serial_split=1, out_serial_split=1)
    return found_by(Search(request, tiles, Goal()))


def weighted_shares(weights: Sequence[int], total: int) -> list[int]:
    """Whole shares of `total`, none of them empty.

    Rounding the running sums, and not the shares, makes sure that they add up.
    """
    weights = [whole_number("a weight", weight) for weight in weights]
    whole = sum(weights)
    if not whole:
        raise ConvLabError("at least one weight must be above zero")
    if whole_number("total", total) < len(weights):
        raise ConvLabError(f"{len(weights)} shares need at least as many to share, not {total}")
    edges = [(2 * running * total + whole) // (2 * whole) for running in accumulate(weights)]
    shares = [stop - start for start, stop in pairwise([0, *edges])]
    for index in range(len(shares)):
        if not shares[index]:
            shares[shares.index(max(shares))] -= 1
            shares[index] = 1
    return shares


def tile_pair_shares(weights: Sequence[int], tiles: int) -> list[int]:
    """Shares of tiles that never part the two on one bus."""
    pairs, odd = divmod(whole_number("tiles", tiles), 2)
    if odd:
        raise ConvLabError(f"{tiles} tiles cannot be shared out in pairs; give an even number")
    return [2 * share for share in weighted_shares(weights, pairs)]


def share_of(shares: Sequence[int], element: int) -> int:
    """Which share an element falls in, when the shares are laid end to end."""
    if whole_number("element", element) >= sum(shares):
        raise ConvLabError(f"there is no element {element}; the shares hold {sum(shares)}, from 0")
    return bisect_right(list(accumulate(shares)), element)
