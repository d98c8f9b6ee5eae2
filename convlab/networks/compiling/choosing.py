"""A plan for each layer: the fastest that fits in the room that the rest of the network leaves.

Plans should also suit their neighbours, since an input that lies as wanted need not be moved.
"""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from math import inf
from typing import Any

import numpy as np

from convlab._support import ConvLabError, one_of, refusals_at
from convlab.networks.compiling.schedule import Schedule
from convlab.networks.compiling.task import Task
from convlab.networks.operators.products import Multiplication
from convlab.planner import Effort, Plan, Request, best_plan, make_request, read_options
from convlab.planner.cost import prices
from convlab.planner.request.options import LEAST, Options, from_json
from convlab.planner.rewriting.problem import is_pointwise
from convlab.planner.rewriting.rewrites import FlattenDims
from convlab.simulator.layouts.placement import OUTPUT, is_as_wanted, wanted

PROPORTION = "availableMemoryProportion"
ROUNDS = 5  # of taking room from the layers that overflow
LUCK = 1.03  # leaner plans are slower, but their layouts may happen to win back this much
EFFORT = 3000  # the proportions to try for luck, times the square of the number of fused nodes
NEAR = 0.01  # of a tile: more proportions are tried if one overflows by no more beyond the best
CYCLES_FOR_A_BYTE = 1e6  # of overflow, which is squared so that the worst one counts most


def requests_of(task: Task, options: Any, keywords: Mapping[str, Any]) -> dict[str, Request]:
    """By the name of each layer's result. Options for one node come on top of the model's own."""
    given, keys = from_json(options), [str(each.alias) for each in Options.model_fields.values()]
    named, known = {}, [*(node.name for node in task.products), *keys]
    for key, value in given.items() if isinstance(given, Mapping) else ():
        if isinstance(value, Mapping) and key not in keys:
            named[one_of("layer or option", key, known)] = read_options(value).as_given()
            given = {other: setting for other, setting in given.items() if other != key}
    shared, requests = {PROPORTION: 1} | read_options(given, **keywords).as_given(), {}
    for node, products in task.products.items():
        with refusals_at(f"{node.operator} {node.name!r}"):
            for layer, name in ((each.layer, each.output) for each in products):
                settings = {**shared, **layer.options, **named.get(node.name, {})}
                requests[name] = make_request(layer.params, task.target, settings, "forward")
    return requests


class Chooser:
    """Layers go by the names of their results. A room bounds a plan's peak, in bytes on a tile."""

    def __init__(self, task: Task, options: Any, keywords: Mapping, is_rough: bool = False) -> None:
        self.requests = requests = requests_of(task, options, keywords)
        self.task, self.sources = task, sources_of(task)
        self.wants_least = {request.memory_limit for request in requests.values()} == {0}
        if self.wants_least:  # each layer's own lowest peak need not give the network's
            for name, request in requests.items():
                requests[name] = request.with_options(available_memory_proportion=1)
        # Where the user has set a proportion or constraints, the fastest plan under them stands.
        self.free = {name for name, each in requests.items() if _is_free(each.options)}
        self.places = {x: at for at, each in enumerate(task.fused) for x in each.nodes[0].results}
        self.found: dict[Request, list[tuple[float, float, Plan]]] = defaultdict(list)
        self.rivals = EFFORT // len(task.fused) ** 2  # a large network can afford none
        self.is_hasty = is_rough and not self.rivals  # its overflow may be too high
        self.unplanned = Schedule(task, {})  # in which every tensor is spread evenly
        self.resident = {x: self.unplanned.traces[self.places[x]].resident.mean() for x in requests}
        self.rooms = {name: self._room(name) for name in requests}

    def best(self, is_any_fit_enough: bool = False) -> Schedule:
        """Try plans that suit their neighbours, then one proportion for all, then the leanest."""
        if self.shortfall:  # then the very leanest plans would save little, and take for ever
            more = self.shortfall + 0.03 * self.task.target.bytes_per_tile
            self.rooms = {name: room + more for name, room in self.rooms.items()}
            if not self.wants_least:
                return Schedule(self.task, {x: self.plan(x, y) for x, y in self.rooms.items()})
        best = min(self.attempts(self.rooms, with_layouts=True), key=self._rank)
        limit, turns, is_near, capacity = inf, 0, False, self.task.target.bytes_per_tile
        while self.free and not self.is_hasty and (best.overflow or not is_any_fit_enough):
            tried = self.plain if limit == inf else self.attempts(self.rooms, limit)
            best, fastest = min(best, *tried, key=self._rank), min(x.cycles for x in tried)
            largest, turns = max(plan.temp_bytes for plan in tried[0].plans.values()), turns + 1
            is_near |= min(x.overflow for x in tried) - best.overflow < NEAR * capacity
            is_cramped = best.overflow or (LUCK * fastest < best.cycles and not self.wants_least)
            if not 0 < largest <= limit or (turns > self.rivals and not (is_cramped and is_near)):
                break  # some layer can get no leaner, or there is too little to win
            if best.overflow or self.wants_least or turns > self.rivals:
                limit = 0.9 * largest
            elif len(self.task.fused) > 1 and fastest <= LUCK * best.cycles:
                limit = largest - 0.5  # the next proportion that changes a plan
            else:
                break
        if self.wants_least or (best.overflow and self.free and (self.rivals or is_near)):
            none = dict.fromkeys(self.rooms, 0)
            leanest = *self.attempts(none, with_layouts=True), *self.attempts(none)
            best = min(best, *leanest, key=self._rank)
        return self._mixed(best) if self.wants_least else best

    def attempts(
        self, rooms: Mapping[str, float], limit: float = inf, with_layouts: bool = False
    ) -> list[Schedule]:
        """Plan, take from each layer's room what it overflows by, and plan again."""
        rooms, tried = dict(rooms), []
        for turn in range(ROUNDS):
            plans = {name: self.plan(name, room, limit) for name, room in rooms.items()}
            needs = {name: plan.peak_bytes for name, plan in plans.items()}
            if with_layouts and self.free:
                plans, needs = self._matched(rooms)
            tried.append(Schedule(self.task, plans))
            excess = {x: size for x in rooms if (size := tried[-1].excess[self.places[x]]) > 0}
            if not excess or any(needs[name] > rooms[name] for name in excess):
                break  # all the layers fit, or one cannot
            for name, size in excess.items():  # more each time, and in the end all of it
                rooms[name] = needs[name] - size * 2**turn if turn < ROUNDS - 2 else 0
        return tried

    def plan(self, name: str, room: float, limit: float = inf) -> Plan:
        """The fastest whose peak is within `room`, and whose temporary bytes are within `limit`."""
        request, limit = self.requests[name], limit if name in self.free else inf
        found = self.found[request]
        for had_room, had_limit, plan in found:  # what was the best of more plans is still the best
            is_least = plan.peak_bytes > had_room or plan.temp_bytes > had_limit
            is_within = plan.peak_bytes <= room and plan.temp_bytes <= limit
            if room <= had_room and limit <= had_limit and (is_within or is_least):
                return plan
        if (share := limit / request.target.bytes_per_tile) < 1:
            request = request.with_options(available_memory_proportion=share)
        with refusals_at(repr(self.task.fused[self.places[name]].nodes[0].name)):
            found.append((room, limit, best_plan(request, room)))
        return found[-1][2]

    @cached_property
    def plain(self) -> list[Schedule]:
        """Each layer has its own fastest plan, whatever its neighbours do."""
        return self.attempts(self.rooms)

    @cached_property
    def shortfall(self) -> float:
        """If some layer needs more than its room, however it is planned: by how much."""
        for name, room in sorted(self.rooms.items(), key=lambda each: -self.resident[each[0]]):
            if room and (lack := self.plan(name, room).peak_bytes - room) > 0:
                return lack
        # In haste, also give up if no neighbour's layout spares a copy that overflows.
        needs = self._matched(self.rooms)[1] if self.is_hasty else {}
        lacks = (needs[x] - self.rooms[x] for x in needs if x in self.free and self.rooms[x])
        return max([0, *lacks])

    def _room(self, name: str) -> float:
        """An average tile, less the tensors that are not the layer's own."""
        request, target = self.requests[name], self.task.target
        others = max(self.resident[name] - sum(request.tensor_bytes) / target.tiles, 0)
        return int(target.bytes_per_tile - others) if request.memory_limit else 0

    def _choices(self, rooms: Mapping[str, float]) -> dict[str, list[Plan]]:
        """For each layer, its fastest plan, and then any that may suit its neighbours better."""
        choices = {name: [self.plan(name, room)] for name, room in rooms.items()}
        for name in self.free & self.sources.keys():  # one that leaves room for its input's copy
            copy = choices[name][0].resident.get("input", 0)
            choices[name].append(self.plan(name, max(rooms[name] - copy, 0)))
        for name, source in self.sources.items():  # and those that copy a neighbour's fastest
            for own, other, side in ((source, name, "out"), (name, source, "in")):
                if own in self.free:
                    choices[own] += _like(choices[own][0], choices[other][0], side, rooms[own])
        return choices

    def _matched(self, rooms: Mapping[str, float]) -> tuple[dict[str, Plan], dict[str, int]]:
        """The plans that are fastest together, and the bytes that each needs, copies included."""
        choices = self._choices(rooms)
        # Each layer has at most one source, so the layers form trees. Solve them from the leaves.
        totals = {name: {x: float(x.cycles) for x in plans} for name, plans in choices.items()}

        def after(name: str, earlier: Plan | None) -> tuple[float, Plan, int]:
            costs = []
            for plan, total in totals[name].items():
                cycles, copy = _moving(earlier, plan)
                needs = plan.peak_bytes + copy
                over = max(needs - rooms[name], 0) if name in self.free else 0
                costs.append((total + cycles + CYCLES_FOR_A_BYTE * over**2, plan, needs))
            return min(costs, key=lambda each: each[0])

        for name, source in reversed(self.sources.items()):
            for plan in totals[source]:
                totals[source][plan] += after(name, plan)[0]
        plans, needs = dict[str, Plan](), dict[str, int]()
        for name in [*(name for name in choices if name not in self.sources), *self.sources]:
            _, plans[name], needs[name] = after(name, plans.get(self.sources.get(name, "")))
        return plans, needs

    def _mixed(self, best: Schedule) -> Schedule:
        """While it helps, give a layer at or just before the fullest node another of its plans."""
        at = np.argmax(best.excess)
        for name in (name for name in self.rooms if at - 2 <= self.places[name] <= at):
            for plan in dict.fromkeys(plan for *_, plan in self.found[self.requests[name]]):
                if plan.peak_bytes < best.peak_bytes:
                    other = Schedule(self.task, {**best.plans, name: plan})
                    if other.peak_bytes < best.peak_bytes:
                        return self._mixed(other)
        return best

    def _rank(self, schedule: Schedule) -> tuple[int, int]:
        """Memory comes first, and then speed."""
        return schedule.peak_bytes if self.wants_least else schedule.overflow, schedule.cycles


def _is_free(options: Options) -> bool:
    is_limited = options.available_memory_proportion not in (1, LEAST)
    return not is_limited and "planConstraints" not in options.to_dict()


def sources_of(task: Task) -> dict[str, str]:
    """For each layer whose input still lies as an earlier layer left it, that layer."""
    origins, sources = dict[str, Multiplication](), {}
    for (node, *rest), *_ in task.fused:
        for product in task.products.get(node, ()):
            source, origins[product.output] = origins.get(product.names[0]), product
            if source and source.layer.params.output_shape == product.layer.params.input_shape:
                sources[product.output] = source.output
        first = node.outputs[0]
        if node.kind in ("elementwise", "normalisation", "view"):
            whole = (x for x in node.data_names if task.elements(x) == task.elements(first))
            first = next(whole, first)
        if first in origins:
            origins |= {each.outputs[0]: origins[first] for each in (node, *rest)}
    return sources


@lru_cache(maxsize=1024)
def _like(own: Plan, other: Plan, side: str, room: float) -> list[Plan]:
    """The best plan, if any, that cuts the samples and groups the channels as the other does."""
    is_flat = all(map(is_pointwise, own.request.problem.axes))  # its positions form one long row
    if own.is_empty or other.is_empty or is_flat != other.scheme.form.has(FlattenDims):
        return []
    _, ins, outs = other.grouping
    cuts = {"batch_split": other.partition.batch, "field_split": other.partition.field}
    grouping = {f"{side}_channels_per_group": outs if side == "in" else ins}
    with suppress(ConvLabError):  # no method takes that grouping
        return [best_plan(own.request.with_options(**cuts, **grouping), room)]
    return []


@lru_cache(maxsize=4096)
def _moving(earlier: Plan | None, plan: Plan) -> tuple[float, int]:
    """The cycles and bytes, beyond its own estimate, to take its input from the `earlier` plan."""
    if earlier is None or plan.is_empty:
        return 0, 0
    scheme, target, (groups, ins, _) = plan.scheme, plan.target, plan.grouping
    effort, size = scheme.efforts[scheme.roles[0]], plan.request.input_bytes
    could_match = earlier.tiles_used == plan.tiles_used and earlier.grouping[::2] == (groups, ins)
    if effort == Effort.MOVE or (could_match and is_as_wanted(plan, 0, wanted(earlier, OUTPUT))):
        return 0, 0
    held = plan.resident["input"]
    copied = held * (effort == Effort.NONE)
    copying = prices.rearrange(target, copied / size, size, scheme.input_grain)
    return prices.exchange(target, 0, held) + copying, copied
