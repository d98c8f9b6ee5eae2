"""Find the best plan there is under the cost model, pricing as few candidates as possible.

Candidates are visited in order of a lower bound on their cycles, and share one best so far.
Whatever cannot beat it is skipped, so the result is exact.
"""

import heapq
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from convlab.planner import bounds, candidates
from convlab.planner.arithmetic import Amount
from convlab.planner.estimate import Estimate
from convlab.planner.job import Job
from convlab.planner.methods.base import Method
from convlab.planner.obstacles import Hurdle, Obstacles
from convlab.planner.partition import Partition
from convlab.planner.scheme import Form, Scheme
from convlab.planner.space import CHANNELS, Rows, Space, dimensions

FIRST_BATCH = 256  # the most promising rows go first, to tighten the bound on the rest
BATCH = 8192
SLACK = 1 + 1e-9  # so that rounding in a bound never drops a tie


# A lower bound, a place in the fixed order, more bounds, and the candidate.
Entry = tuple[float, tuple[int, ...], bounds.Floor, Scheme | tuple[Form, Method]]


class Goal:
    """What to minimise among the plans that fit: by default cycles, and then memory."""

    def scores(self, estimate: Estimate) -> tuple[Amount, ...]:
        return estimate.cycles, estimate.temp_bytes

    def admits(self, form: Form, method: Method) -> bool:
        return True

    def most_cycles(self, best: tuple[float, ...]) -> float:
        """A plan that is slower than this cannot beat the scores `best`."""
        return best[0]


class Found(NamedTuple):
    overflow: float  # bytes over the limit: when nothing fits, the least memory wins
    scores: tuple[float, ...]
    order: tuple[int, ...]  # ties go to the candidate that is listed first
    partition: Partition
    scheme: Scheme


class Search:
    def __init__(self, job: Job, tiles: int, goal: Goal) -> None:
        self.job, self.tiles, self.goal = job, tiles, goal
        self.obstacles = Obstacles()
        self.best: Found | None = None
        self.most_cycles = self.most_bytes = inf

    def run(self) -> Found:
        queue = list(self._starting_points())
        heapq.heapify(queue)
        while queue and queue[0][0] <= self.most_cycles:
            _, order, floor, candidate = heapq.heappop(queue)
            if floor.spread_bytes / self.tiles > self.most_bytes:
                continue
            if isinstance(candidate, Scheme):
                self._visit(candidate, floor, order)
                continue
            for number, scheme in enumerate(
                candidates.schemes(self.job, *candidate, self.obstacles)
            ):
                floor = bounds.of_scheme(scheme)
                heapq.heappush(queue, (floor.cycles(self.tiles), (*order, number), floor, scheme))
        if self.best is None:
            raise self.obstacles.error()
        return self.best

    def _starting_points(self) -> Iterator[Entry]:
        """Each form with each method. Variants are listed only if these come up in the queue."""
        seen = set()
        methods = list(enumerate(candidates.methods(self.job)))
        for form_number, form in enumerate(candidates.forms(self.job, self.obstacles)):
            # Different rewrites often lead to the same convolution, at the same cost.
            outcome = form.outcome()
            for number, method in methods:
                if (outcome, number) in seen or not self.goal.admits(form, method):
                    continue
                seen.add((outcome, number))
                if rule := method.objection(self.job, form.problem):
                    self.obstacles.note(Hurdle.METHOD, method.name, f"method {method.name} {rule}")
                else:
                    floor = bounds.of_form(self.job, form, method)
                    yield floor.cycles(self.tiles), (form_number, number), floor, (form, method)

    def _visit(self, scheme: Scheme, floor: bounds.Floor, order: tuple[int, ...]) -> None:
        dims = dimensions(scheme)
        spilled = self._price(scheme, floor, order, Space(dims, self.tiles, None))
        # Taking turns is slower than doing the same at once. So a serial split can only help
        # where a fast partition ran out of memory, or where a rule or a constraint calls for it.
        is_called_for = any(dim.rule or (dim.serial or 1) > 1 for dim in dims[-2:])
        if is_called_for or spilled <= self.most_cycles:
            for key in CHANNELS:
                self._price(scheme, floor, order, Space(dims, self.tiles, key))

    def _price(
        self, scheme: Scheme, floor: bounds.Floor, order: tuple[int, ...], space: Space
    ) -> float:
        """Price all that might win. Return the fewest cycles of a partition that did not fit."""
        spilled = np.nan
        if space.is_empty(scheme.vertex.method, self.obstacles):
            return spilled
        overhead = floor.fixed_cycles + floor.spread_cycles / self.tiles
        vertex = scheme.vertex
        for rows in space.rows(lambda: (self.most_cycles - overhead) / vertex.position_cycles):
            compute = rows.passes * (rows.positions * vertex.position_cycles + vertex.pass_cycles)
            least = compute + floor.spread_cycles / rows.tiles + floor.fixed_cycles
            ranking = np.flatnonzero(least <= self.most_cycles)
            ranking = ranking[np.argsort(least[ranking])]
            size = FIRST_BATCH if self.best is None else BATCH
            while len(ranking):
                spilled = np.fmin(
                    spilled, self._offer(scheme, order, space, rows.take(ranking[:size]))
                )
                ranking, size = ranking[size:], BATCH
                ranking = ranking[least[ranking] <= self.most_cycles]
        return spilled

    def _offer(self, scheme: Scheme, order: tuple[int, ...], space: Space, rows: Rows) -> float:
        estimate = Estimate(scheme, space.partition(rows))
        overflow = np.maximum(estimate.temp_bytes - self.job.memory_limit, 0)
        keys = [
            np.broadcast_to(key, rows.tiles.shape)
            for key in (overflow, *self.goal.scores(estimate))
        ]
        leaders = np.arange(len(rows.tiles))
        for key in keys:
            leaders = leaders[key[leaders] == key[leaders].min()]
        first, *scores = (float(key[leaders[0]]) for key in keys)
        if self.best is None or (first, tuple(scores), order) <= self.best[:3]:
            partition = min(_whole(space.partition(rows.take(row))) for row in leaders.tolist())
            self._keep(Found(first, tuple(scores), order, partition, scheme))
        cycles = np.broadcast_to(estimate.cycles, rows.tiles.shape)[keys[0] > 0]
        return cycles.min() if len(cycles) else np.nan

    def _keep(self, found: Found) -> None:
        if self.best is None or found[:4] < self.best[:4]:
            self.best = found
            self.most_bytes = (self.job.memory_limit + found.overflow) * SLACK
            if not found.overflow:
                self.most_cycles = self.goal.most_cycles(found.scores) * SLACK


def _whole(partition: Partition) -> Partition:
    return Partition._make(
        tuple(map(int, split)) if isinstance(split, tuple) else int(split) for split in partition
    )
