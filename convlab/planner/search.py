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
from convlab.planner import bounds, candidates
from convlab.planner.arithmetic import Amount
from convlab.planner.estimate import Estimate
from convlab.planner.job import Job
from convlab.planner.methods.base import Method
from convlab.planner.obstacles import Hurdle, Obstacles
from convlab.planner.partition import Partition
from convlab.planner.scheme import Form, Scheme
from convlab.planner.space import CHANNELS, Rows, Space, dimensions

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
    def __init__(self, job: Job, tiles: int, goal: Goal) -> None:
        self.job, self.tiles, self.goal = job, tiles, goal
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
                self._visit(candidate.choice, candidate)
                continue
            schemes = candidates.schemes(self.job, *candidate.choice, self.obstacles)
            for number, scheme in enumerate(schemes):
                floor, order = bounds.of_scheme(scheme), (*candidate.order, number)
                heapq.heappush(queue, self._candidate(order, floor, scheme))
        if self.best is None:
            raise self.obstacles.error()
        return self.best

    def _starting_points(self) -> Iterator[Candidate]:
        seen, methods = set(), candidates.methods(self.job)
        for form_number, form in enumerate(candidates.forms(self.job, self.obstacles)):
            admitted = [method for method in methods if self.goal.admits(form, method)]
            # Different rewrites often lead to the same convolution, at the same cost.
            if not admitted or form.outcome() in seen:
                continue
            seen.add(form.outcome())
            usable = [method for method in admitted if self._can_run(method, form)]
            for number, floor in enumerate(bounds.of_form(self.job, form, usable)):
                yield self._candidate((form_number, number), floor, (form, usable[number]))

    def _can_run(self, method: Method, form: Form) -> bool:
        if rule := method.objection(self.job, form.problem):
            self.obstacles.note(Hurdle.METHOD, method.name, f"method {method.name} {rule}")
        return not rule

    def _candidate(self, order: tuple[int, ...], floor: bounds.Floor, choice: Choice) -> Candidate:
        overflow = max(floor.unsliced_bytes / self.tiles - self.job.memory_limit, 0)
        return Candidate(overflow, floor.cycles(self.tiles), order, floor, choice)

    def _visit(self, scheme: Scheme, candidate: Candidate) -> None:
        dims = dimensions(scheme)
        spilled = self._explore(scheme, candidate, Space(dims, self.tiles, None))
        # Taking turns is slower than doing the same at once. So a serial split can only help
        # where a fast partition ran out of memory, or where a rule or a constraint calls for it.
        is_called_for = any(dim.rule or (dim.serial or 1) > 1 for dim in dims[-2:])
        if is_called_for or min(spilled, default=np.nan) <= self.most_cycles:
            for key in CHANNELS:
                self._explore(scheme, candidate, Space(dims, self.tiles, key))

    def _explore(self, scheme: Scheme, candidate: Candidate, space: Space) -> list[float]:
        """Price all that might win. Return bounds on the cycles of those that did not fit."""
        spilled: list[float] = []
        if space.is_empty(scheme.vertex.method, self.obstacles):
            return spilled
        floor, vertex = candidate.floor, scheme.vertex
        overhead = floor.start_cycles + floor.copy_cycles / self.tiles
        for rows in space.rows(lambda: (self.most_cycles - overhead) / vertex.position_cycles):
            compute = rows.passes * (rows.positions * vertex.position_cycles + vertex.pass_cycles)
            splits = space.partition(rows)
            cycles, size = bounds.of_partition(scheme, floor, splits, rows.tiles, compute)
            has_room = floor.unsliced_bytes / rows.tiles <= self.most_bytes
            left, batch = np.flatnonzero(has_room & (cycles <= self.most_cycles)), FIRST_BATCH
            left = left[np.argsort((cycles if self._has_fit() else size)[left])]
            while len(left):
                is_small = size[left] <= self.most_bytes
                spilled += _least(cycles[left[~is_small]])
                now, left, batch = *np.split(left[is_small], [batch]), BATCH
                if len(now):
                    spilled += self._price(scheme, candidate.order, space, rows.take(now))
                left = left[cycles[left] <= self.most_cycles]
        return spilled

    def _has_fit(self) -> bool:
        """Whether the race is for cycles. Until something is known not to fit, assume so."""
        return self.best is None or not self.best.overflow

    def _price(
        self, scheme: Scheme, order: tuple[int, ...], space: Space, rows: Rows
    ) -> list[float]:
        estimate = Estimate(scheme, space.partition(rows))
        overflow = np.maximum(estimate.temp_bytes - self.job.memory_limit, 0)
        amounts = (rows.tiles, estimate.cycles, overflow, *self.goal.scores(estimate))
        _, cycles, *keys = np.broadcast_arrays(*amounts)
        leaders = np.arange(len(cycles))
        for key in keys:
            leaders = leaders[key[leaders] == key[leaders].min()]
        over, *scores = (float(key[leaders[0]]) for key in keys)
        if self.best is None or (over, tuple(scores), order) <= self.best[:3]:
            partition = min(space.partition(rows.take(row)) for row in leaders.tolist())
            self._keep(Found(over, tuple(scores), order, partition.as_integers(), scheme))
        return _least(cycles[keys[0] > 0])

    def _keep(self, found: Found) -> None:
        if self.best is None or found[:4] < self.best[:4]:
            self.best = found
            self.most_bytes = (self.job.memory_limit + found.overflow) * SLACK
            if not found.overflow:
                self.most_cycles = self.goal.most_cycles(found.scores) * SLACK


def _least(values: Array) -> list[float]:
    return [values.min()] if len(values) else []
