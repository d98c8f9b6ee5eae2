"""Find the best plan there is under the cost model, pricing as few candidates as possible.

Candidates are visited in order of lower bounds on their costs, and share one best so far.
Whatever cannot beat it is skipped, so the result is exact.
"""

import heapq
from collections.abc import Iterator
from functools import lru_cache
from math import inf
from typing import NamedTuple

import numpy as np

from convlab._support import ConvLabError
from convlab.conv import Array
from convlab.planner.arithmetic import SLACK, Amount
from convlab.planner.cost.estimate import Estimate
from convlab.planner.cost.memory import total
from convlab.planner.methods.base import Method
from convlab.planner.request.request import Request
from convlab.planner.schedule.partition import Partition
from convlab.planner.schedule.scheme import Form, Scheme
from convlab.planner.search import bounds, candidates
from convlab.planner.search.candidates import Hurdle, Obstacles
from convlab.planner.search.space import Dimension, Rows, Space, dimensions

FIRST_BATCH = 256  # the most promising rows go first, to tighten the bound on the rest
BATCH = 8192
HOPE = 1.35  # a scheme's best partition is mostly within this factor of its floor

Choice = Scheme | tuple[Form, Method]  # the second stands for all of the method's variants


class Goal:
    """What to minimise among the plans that fit: by default cycles, and then memory."""

    def scores(self, estimate: Estimate) -> tuple[Amount, ...]:
        return estimate.cycles, estimate.memory.temp_bytes

    def admits(self, form: Form, method: Method) -> bool:
        return True

    def outcome(self, form: Form) -> tuple:
        """Forms that agree in this get the same scores, so only the first is tried."""
        return form.outcome()

    def most_cycles(self, best: tuple[float, ...]) -> float:
        """A plan that is slower than this cannot beat the scores `best`."""
        return best[0]


class Candidate(NamedTuple):
    least_overflow: float
    least_cycles: float
    order: tuple[int, ...]  # ties go to the one that is listed first
    floor: bounds.Floor
    choice: Choice
    hope: float = HOPE


class Found(NamedTuple):
    overflow: float  # 0 if it fits, or else its peak bytes: when nothing fits, the lowest wins
    scores: tuple[float, ...]
    order: tuple[int, ...]
    partition: Partition
    scheme: Scheme


class Search:
    """On at most `tiles` tiles, of which the plan may fill `room` bytes: by default, all."""

    def __init__(self, request: Request, tiles: int, goal: Goal, room: float | None = None) -> None:
        self.request, self.tiles, self.goal = request, tiles, goal
        self.room = request.target.bytes_per_tile if room is None else room
        self.obstacles = Obstacles()
        self.best: Found | None = None
        self.has_overflowed = False  # until some plan has, bounding memory is not worth the time
        # A winner has no more overflow than this, and less unless it has no more cycles.
        self.most_overflow = self.tying_cycles = self.most_cycles = inf

    def run(self) -> Found:
        queue = sorted(self._starting_points())
        while queue:
            candidate = heapq.heappop(queue)
            if not self.can_win(candidate.least_overflow, candidate.least_cycles):
                break  # and so are all that come after it
            if isinstance(candidate.choice, Scheme):
                # Looking only at fast partitions is quick. The others wait their turn.
                ceiling = candidate.least_cycles * candidate.hope
                if candidate.least_overflow or self.nothing_fits or self.most_cycles < ceiling:
                    ceiling = inf
                Visit(self, candidate.choice, candidate, ceiling).run()
                if ceiling < inf:
                    heapq.heappush(queue, candidate._replace(least_cycles=ceiling, hope=inf))
                continue
            schemes = candidates.schemes(self.request, *candidate.choice, self.obstacles)
            for number, scheme in enumerate(schemes):
                floor, order = bounds.of_scheme(scheme), (*candidate.order, number)
                heapq.heappush(queue, self._candidate(order, floor, scheme))
        if self.best is None:
            cause = f"planConstraints cannot be met: {self.obstacles.reasons()}"
            raise ConvLabError(f"{cause}. Change or drop the constraint")
        return self.best

    def _starting_points(self) -> Iterator[Candidate]:
        seen: dict[tuple, list[Method]] = {}
        methods = candidates.methods(self.request)
        for form_number, form in enumerate(candidates.forms(self.request, self.obstacles)):
            # Different rewrites often lead to the same convolution, at the same cost.
            tried = seen.setdefault(self.goal.outcome(form), [])
            admitted = [way for way in methods if way not in tried and self.goal.admits(form, way)]
            usable = [method for method in admitted if self._can_run(method, form)]
            if not usable:
                continue
            tried += usable
            for number, floor in enumerate(bounds.of_form(self.request, form, usable)):
                yield self._candidate((form_number, number), floor, (form, usable[number]))

    def _can_run(self, method: Method, form: Form) -> bool:
        if rule := method.objection(self.request, form.problem):
            self.obstacles.note(Hurdle.METHOD, method.name, f"method {method.name} {rule}")
        return not rule

    def _candidate(self, order: tuple[int, ...], floor: bounds.Floor, choice: Choice) -> Candidate:
        overflow = self.overflow(*floor.memory.on_a_tile(self.tiles))
        return Candidate(overflow, floor.cycles(self.tiles), order, floor, choice)

    def overflow(self, temporary: Amount, resident: Amount) -> Amount:
        """As in `Found`. It never falls as bytes rise, so floors under them give one under it."""
        peak = temporary + resident
        return peak * ((temporary > self.request.memory_limit) | (peak > self.room))

    def keep(self, found: Found) -> None:
        if self.best is None or found[:4] < self.best[:4]:
            self.best, self.most_overflow = found, found.overflow
            self.tying_cycles = self.goal.most_cycles(found.scores) * SLACK
            if not found.overflow:
                self.most_cycles = self.tying_cycles

    @property
    def nothing_fits(self) -> bool:
        """So far."""
        return self.best is not None and self.best.overflow > 0

    def can_win(self, overflow: Amount, cycles: Amount) -> Amount:
        """Whether a plan with at least so much overflow and so many cycles could be the best."""
        is_fast = cycles <= self.tying_cycles
        if self.nothing_fits:  # then a byte saved is worth any number of cycles
            is_fast = is_fast | (overflow <= self.most_overflow - 1)
        return is_fast & (overflow <= self.most_overflow)

    def least_tiles(self, temporary: float, resident: float) -> float:
        """How many tiles a winner needs, if all of them together hold so many bytes."""
        peak, limit = temporary + resident, self.request.memory_limit
        to_fit = max(temporary / limit, peak / self.room) if limit > 0 < self.room else inf
        return min(to_fit, peak / self.most_overflow) if self.most_overflow else to_fit


class Visit:
    """Goes through the partitions of one scheme that take `ceiling` cycles or fewer."""

    def __init__(
        self, search: Search, scheme: Scheme, candidate: Candidate, ceiling: float
    ) -> None:
        self.search, self.scheme, self.ceiling = search, scheme, ceiling
        self.candidate, self.floor = candidate, candidate.floor
        # For partitions that took too much memory: the overflow and cycles that they would keep.
        self.spilled: list[tuple[Amount, Amount]] = []
        self._least_tiles = lru_cache(1)(self._count_least_tiles)

    @property
    def most_cycles(self) -> float:
        return min(self.search.most_cycles, self.ceiling)

    def run(self) -> None:
        dims, tiles = dimensions(self.scheme), self.search.tiles
        if self.candidate.least_overflow and self.search.best is None:
            self._guess(dims)
        if at_once := self._could_hold(None):
            self._explore(Space(dims, tiles, None))
        # Taking turns is slower than doing the same at once. So a serial split can only help
        # where a fast partition ran out of memory, or where a rule or a constraint calls for it.
        is_called_for = not at_once or any(dim.rule or (dim.serial or 1) > 1 for dim in dims[-2:])
        if is_called_for or any(np.any(self._can_win(*each)) for each in self.spilled):
            best = self.search.best
            if best is not None and best.overflow and best.partition.steps == 1:
                self._guess(dims)
            for dim in dims[-2:]:
                if dim.serial != 1 and self._could_hold(dim.key):
                    self._explore(Space(dims, tiles, dim.key))

    def _guess(self, dims: list[Dimension]) -> None:
        """The smallest plan is nearly always among these few, and rules out most others."""
        for dim in dims[-2:]:
            space = Space(dims, self.search.tiles, dim.key)
            if self._could_hold(dim.key) and not space.is_empty("", Obstacles()):
                self._explore(space.most_serial())

    def _could_hold(self, serial_key: str | None) -> bool:
        """Whether memory allows a winner that takes serial steps over these channels, or none."""
        search, memory = self.search, self.floor.memory
        if not search.has_overflowed:
            return True
        whole, copies = self.scheme.whole, self.floor.most_copies
        temporary = memory.with_copies(whole, copies, search.tiles, serial_key)
        return search.overflow(temporary, memory.on_a_tile(search.tiles)[1]) <= search.most_overflow

    def most_work(self) -> float:
        overhead = self.floor.start_cycles + self.floor.copy_cycles / self.search.tiles
        return (self.most_cycles - overhead) / self.scheme.vertex.position_cycles

    def least_tiles(self) -> float:
        return self._least_tiles(self.search.most_overflow, self.most_cycles)

    def _count_least_tiles(self, _overflow: float, cycles: float) -> float:
        to_hold = self.search.least_tiles(*self.floor.memory.unsliced())
        return max(to_hold, self.floor.least_tiles(cycles))

    def hopeful(self, space: Space, rows: Rows) -> Rows:
        floor, tiles, splits = self.floor, space.most_tiles(rows), space.partition(rows)
        compute = (floor.compute_cycles + (splits.positions - 1) * floor.loading_cycles) / tiles
        return rows.take(self._sieved(space, rows, splits, tiles, compute)[0])

    def _can_win(self, overflow: Amount, cycles: Amount) -> Amount:
        return self.search.can_win(overflow, cycles) & (cycles <= self.ceiling)

    def _sieved(
        self, space: Space, rows: Rows, splits: Partition, tiles: Array, compute: Array
    ) -> tuple[Array, Array, Array]:
        """The numbers of the rows that can win, and floors under all rows' overflow and cycles."""
        cycles = bounds.cycles_of_partition(self.scheme, self.floor, splits, tiles, compute)
        cycles = cycles * (rows.tiles > 1)  # the bound does not allow for moving nothing at all
        if not (self.search.has_overflowed or self.candidate.least_overflow):
            return np.flatnonzero(cycles <= self.most_cycles), np.zeros(len(cycles)), cycles
        temporary, *kept = self.floor.memory.of_partition(self.scheme, splits, tiles)
        overflow = self.search.overflow(temporary, kept[1])
        can_win = self._can_win(overflow, cycles)
        self._spill(space, ~can_win, cycles, *kept)
        return np.flatnonzero(can_win), overflow, cycles

    def _spill(self, space: Space, lost: Array, cycles: Array, *kept: Amount) -> None:
        """Note the rows that lost, if a serial split, which leaves the `kept` bytes, might win."""
        if space.serial_key is None:
            overflow = self.search.overflow(*kept) if kept else 0
            lost = lost & self._can_win(overflow, cycles)
            if lost.any():
                self.spilled.append((np.broadcast_to(overflow, lost.shape)[lost], cycles[lost]))

    def _explore(self, space: Space) -> None:
        if space.is_empty(self.scheme.vertex.method, self.search.obstacles):
            return
        for rows in space.rows(self):
            each_pass = bounds.streaming(self.scheme, rows.positions) + self.floor.pass_cycles
            splits, batch, compute = space.partition(rows), FIRST_BATCH, rows.passes * each_pass
            left, overflow, cycles = self._sieved(space, rows, splits, rows.tiles, compute)
            left = left[np.argsort((overflow if overflow.any() else cycles)[left])]
            while len(left):
                self._price(space, rows.take(left[:batch]), overflow[left[:batch]])
                left, batch = left[batch:], min(4 * batch, BATCH)
                can_win = self._can_win(overflow[left], cycles[left])
                self._spill(space, ~can_win, cycles[left])
                left = left[can_win]

    def _price(self, space: Space, rows: Rows, least_overflow: Array) -> None:
        search, estimate = self.search, Estimate(self.scheme, space.partition(rows))
        cycles = np.broadcast_to(estimate.cycles, least_overflow.shape)
        if not search.can_win(least_overflow, cycles).any():  # so there is no need to count memory
            self._spill(space, least_overflow > 0, cycles)
            return
        held = estimate.memory
        overflow = search.overflow(held.temp_bytes, held.resident_bytes)
        _, *keys = np.broadcast_arrays(cycles, overflow, *search.goal.scores(estimate))
        if keys[0].any():
            search.has_overflowed = True
            kept = np.maximum(*(total(held.buffers[each]) for each in ("before", "after")))
            _, resident = self.floor.memory.on_a_tile(search.tiles)
            self._spill(space, keys[0] > 0, cycles, kept, resident)
        leaders = np.arange(len(cycles))
        for key in keys:
            leaders = leaders[key[leaders] == key[leaders].min()]
        over, *scores = (float(key[leaders[0]]) for key in keys)
        found = (over, tuple(scores), self.candidate.order)
        if search.best is None or found <= search.best[:3]:
            splits = min(space.partition(rows.take(row)) for row in leaders.tolist())
            search.keep(Found(*found, splits.as_integers(), self.scheme))
