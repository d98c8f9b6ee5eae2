"""Find the best plan there is under the cost model, pricing as few candidates as possible.

Candidates are visited in order of lower bounds on their costs, and share one best so far.
Whatever cannot beat it is skipped, so the result is exact.
"""

import heapq
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from convlab.conv.operations import Array
from convlab.planner.arithmetic import Amount
from convlab.planner.cost.estimate import Estimate
from convlab.planner.methods.base import Method
from convlab.planner.request.request import Request
from convlab.planner.schedule.partition import Partition
from convlab.planner.schedule.scheme import Form, Scheme
from convlab.planner.search import bounds, candidates
from convlab.planner.search.obstacles import Hurdle, Obstacles
from convlab.planner.search.space import CHANNELS, Rows, Space, dimensions

FIRST_BATCH = 512  # the most promising rows go first, to tighten the bound on the rest
BATCH = 8192
SLACK = 1 + 1e-9  # so that rounding in a bound never drops a tie

Choice = Scheme | tuple[Form, Method]  # the second stands for all of the method's variants


class Goal:
    """What to minimise among the plans that fit: by default cycles, and then memory."""

    def scores(self, estimate: Estimate) -> tuple[Amount, ...]:
        return estimate.cycles, estimate.temp_bytes

    def admits(self, form: Form, method: Method) -> bool:
        return True

    def most_cycles(self, best: tuple[float, ...]) -> float:
        """A plan that is slower than this cannot beat the scores `best`."""
        return best[0]


class Candidate(NamedTuple):
    least_overflow: float
    least_cycles: float
    order: tuple[int, ...]  # ties go to the one that is listed first
    floor: bounds.Floor
    choice: Choice


class Found(NamedTuple):
    overflow: float  # bytes over the limit: when nothing fits, the least memory wins
    scores: tuple[float, ...]
    order: tuple[int, ...]
    partition: Partition
    scheme: Scheme


class Search:
    def __init__(self, request: Request, tiles: int, goal: Goal) -> None:
        self.request, self.tiles, self.goal = request, tiles, goal
        self.obstacles = Obstacles()
        self.best: Found | None = None
        self.most_cycles = self.most_bytes = inf

    def run(self) -> Found:
        queue = sorted(self._starting_points())
        while queue:
            candidate = heapq.heappop(queue)
            is_too_big = candidate.floor.unsliced_bytes / self.tiles > self.most_bytes
            if is_too_big or candidate.least_cycles > self.most_cycles:
                break  # and so are all that come after it
            if isinstance(candidate.choice, Scheme):
                Visit(self, candidate.choice, candidate).run()
                continue
            schemes = candidates.schemes(self.request, *candidate.choice, self.obstacles)
            for number, scheme in enumerate(schemes):
                floor, order = bounds.of_scheme(scheme), (*candidate.order, number)
                heapq.heappush(queue, self._candidate(order, floor, scheme))
        if self.best is None:
            raise self.obstacles.error()
        return self.best

    def _starting_points(self) -> Iterator[Candidate]:
        seen, methods = set(), candidates.methods(self.request)
        for form_number, form in enumerate(candidates.forms(self.request, self.obstacles)):
            admitted = [method for method in methods if self.goal.admits(form, method)]
            # Different rewrites often lead to the same convolution, at the same cost.
            if not admitted or form.outcome() in seen:
                continue
            seen.add(form.outcome())
            usable = [method for method in admitted if self._can_run(method, form)]
            for number, floor in enumerate(bounds.of_form(self.request, form, usable)):
                yield self._candidate((form_number, number), floor, (form, usable[number]))

    def _can_run(self, method: Method, form: Form) -> bool:
        if rule := method.objection(self.request, form.problem):
            self.obstacles.note(Hurdle.METHOD, method.name, f"method {method.name} {rule}")
        return not rule

    def _candidate(self, order: tuple[int, ...], floor: bounds.Floor, choice: Choice) -> Candidate:
        overflow = max(floor.unsliced_bytes / self.tiles - self.request.memory_limit, 0)
        return Candidate(overflow, floor.cycles(self.tiles), order, floor, choice)

    def keep(self, found: Found) -> None:
        if self.best is None or found[:4] < self.best[:4]:
            self.best = found
            self.most_bytes = (self.request.memory_limit + found.overflow) * SLACK
            if not found.overflow:
                self.most_cycles = self.goal.most_cycles(found.scores) * SLACK


class Visit:
    """Goes through the partitions of one scheme, and offers the best to the search."""

    def __init__(self, search: Search, scheme: Scheme, candidate: Candidate) -> None:
        self.search, self.scheme = search, scheme
        self.floor, self.order = candidate.floor, candidate.order
        self.spilled: list[float] = []  # bounds on the cycles of partitions that did not fit

    def run(self) -> None:
        dims, search = dimensions(self.scheme), self.search
        self._explore(Space(dims, search.tiles, None))
        # Taking turns is slower than doing the same at once. So a serial split can only help
        # where a fast partition ran out of memory, or where a rule or a constraint calls for it.
        is_called_for = any(dim.rule or (dim.serial or 1) > 1 for dim in dims[-2:])
        if is_called_for or any(cycles <= search.most_cycles for cycles in self.spilled):
            for key in CHANNELS:
                self._explore(Space(dims, search.tiles, key))

    def most_work(self) -> float:
        overhead = self.floor.start_cycles + self.floor.copy_cycles / self.search.tiles
        return (self.search.most_cycles - overhead) / self.scheme.vertex.position_cycles

    def least_tiles(self) -> float:
        return self.floor.unsliced_bytes / self.search.most_bytes

    def hopeful(self, space: Space, rows: Rows) -> Rows:
        tiles = space.most_tiles(rows)
        compute = self.floor.compute_cycles / tiles
        cycles, size = bounds.of_partition(
            self.scheme, self.floor, space.partition(rows), tiles, compute
        )
        # A row that stays on one tile moves nothing, which the bound does not allow for.
        cycles = cycles * (rows.tiles > 1)
        return rows.take(self._sieved(np.arange(len(tiles)), tiles, cycles, size))

    def _sieved(self, left: Array, tiles: Array, cycles: Array, size: Array) -> Array:
        """Those of the rows numbered `left` whose bounds the best so far does not beat."""
        most_cycles, most_bytes = self.search.most_cycles, self.search.most_bytes
        left = left[(cycles[left] <= most_cycles) & (tiles[left] >= self.least_tiles())]
        is_small = size[left] <= most_bytes
        self.spilled += _least(cycles[left[~is_small]])
        return left[is_small]

    def _explore(self, space: Space) -> None:
        vertex, search = self.scheme.vertex, self.search
        if space.is_empty(vertex.method, search.obstacles):
            return
        for rows in space.rows(self):
            compute = rows.passes * (rows.positions * vertex.position_cycles + vertex.pass_cycles)
            splits = space.partition(rows)
            cycles, size = bounds.of_partition(self.scheme, self.floor, splits, rows.tiles, compute)
            left, batch = (
                self._sieved(np.arange(len(cycles)), rows.tiles, cycles, size),
                FIRST_BATCH,
            )
            nothing_fits = search.best is not None and search.best.overflow
            left = left[np.argsort((size if nothing_fits else cycles)[left])]
            while len(left):
                self._price(space, rows.take(left[:batch]))
                left, batch = self._sieved(left[batch:], rows.tiles, cycles, size), BATCH

    def _price(self, space: Space, rows: Rows) -> None:
        estimate, best = Estimate(self.scheme, space.partition(rows)), self.search.best
        overflow = np.maximum(estimate.temp_bytes - self.scheme.request.memory_limit, 0)
        amounts = (rows.tiles, estimate.cycles, overflow, *self.search.goal.scores(estimate))
        _, cycles, *keys = np.broadcast_arrays(*amounts)
        self.spilled += _least(cycles[keys[0] > 0])
        leaders = np.arange(len(cycles))
        for key in keys:
            leaders = leaders[key[leaders] == key[leaders].min()]
        over, *scores = (float(key[leaders[0]]) for key in keys)
        if best is None or (over, tuple(scores), self.order) <= best[:3]:
            splits = min(space.partition(rows.take(row)) for row in leaders.tolist())
            self.search.keep(
                Found(over, tuple(scores), self.order, splits.as_integers(), self.scheme)
            )


def _least(values: Array) -> list[float]:
    return [values.min()] if len(values) else []
