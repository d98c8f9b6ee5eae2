"""All the legal partitions of one scheme, as arrays."""

from collections.abc import Iterator
from copy import copy
from functools import lru_cache
from math import prod
from typing import NamedTuple, Protocol

import numpy as np

from convlab._support import counted
from convlab.conv import Array
from convlab.planner.arithmetic import SLACK, Amount
from convlab.planner.methods import METHODS
from convlab.planner.schedule.partition import Partition, is_useful, useful_splits
from convlab.planner.schedule.scheme import Scheme
from convlab.planner.search.candidates import Hurdle, Obstacles

MOST_SERIAL_STEPS = 4096
MOST_ROWS = 50_000  # built at a time, which bounds the planner's memory
FEW_ROWS = 4000  # it is quicker to build these than to sieve first
CHANNELS = ("inChanSplit", "outChanSplit")


class Dimension(NamedTuple):
    """Something to split, and what the user and the method demand of its split."""

    key: str  # as in planConstraints
    size: int
    unit: str
    parallel: int | None
    serial: int | None = 1
    grain: int = 1  # how many of its elements cost no more than one
    rule: str | None = None  # set if a tile may get only one

    @property
    def repeats_passes(self) -> bool:
        """More of it means more passes; more of any other means more positions in a pass."""
        return not self.key.startswith(("batch", "field"))


class Choices(NamedTuple):
    """The legal splits of one dimension."""

    parallel: Array
    serial: Array
    work: Array  # a tile's share over all serial steps, in grains


class Rows(NamedTuple):
    """Partitions of the dimensions that have had their turn."""

    picks: list[Amount]  # for each of them, indices into its choices, or 0 if it has only one
    tiles: Array
    passes: Array
    positions: Array

    def take(self, index: Array | slice | int) -> "Rows":
        picks = [pick if isinstance(pick, int) else pick[index] for pick in self.picks]
        return Rows(picks, self.tiles[index], self.passes[index], self.positions[index])


def dimensions(scheme: Scheme) -> list[Dimension]:
    asked, whole = scheme.request.options.plan_constraints.chip.partition, scheme.whole
    grouping = scheme.vertex.grouping
    found = [
        Dimension("convGroupSplit", whole.groups, _of(grouping.groups), asked.conv_group_split),
        Dimension("batchSplit", whole.batch, "batch items", asked.batch_split),
    ]
    for dim, (size, period) in enumerate(zip(whole.outputs, scheme.periods)):
        parallel = asked.field_split.get(dim)
        found.append(Dimension(f"fieldSplit.{dim}", size, "outputs", parallel, grain=period))
    for dim, (size, taps) in enumerate(zip(whole.taps, scheme.taps_per_pass)):
        parallel = asked.kernel_split.get(dim, 1 if dim == len(whole.taps) - 1 else None)
        found.append(Dimension(f"kernelSplit.{dim}", size, "taps", parallel, grain=taps))
    for key, size, count, split in (
        (CHANNELS[0], whole.in_groups, grouping.in_channels, asked.in_chan_split),
        (CHANNELS[1], whole.out_groups, grouping.out_channels, asked.out_chan_split),
    ):
        found.append(Dimension(key, size, _of(count), split.parallel, split.serial))
    rules = METHODS[scheme.vertex.method].one_per_tile(len(whole.taps))
    return [each._replace(rule=rules[each.key]) if each.key in rules else each for each in found]


class Sieve(Protocol):
    """What the search knows about the best plan so far."""

    def most_work(self) -> float:
        """The passes × positions that a tile may have, if its plan is to stand a chance."""

    def least_tiles(self) -> float:
        """The tiles that a plan needs, to hold what no serial split can cut up."""

    def hopeful(self, space: "Space", rows: Rows) -> Rows:
        """Those of these unfinished rows that might still become the best."""


class Space:
    """The partitions of a scheme on at most `tiles` tiles, with one dimension serial, or none."""

    def __init__(self, dims: list[Dimension], tiles: int, serial_key: str | None) -> None:
        self.dims, self.tiles, self.serial_key = dims, tiles, serial_key
        self.choices = [_choices(dim, tiles, dim.key == serial_key) for dim in dims]
        # Serial steps are settled first, for a bound on memory needs them. The dimension with
        # most choices comes last, when fewest rows are left to multiply by it.
        self.order = sorted(
            range(len(dims)), key=lambda n: (dims[n].key != serial_key, len(self.choices[n].work))
        )

    def most_serial(self) -> "Space":
        """The part of it that takes as many serial steps as each parallel split allows."""
        part, number = copy(self), self.order[0]
        choices = self.choices[number]
        is_last = np.diff(choices.parallel, append=np.inf) > 0
        part.choices = list(self.choices)
        part.choices[number] = Choices(*(column[is_last] for column in choices))
        return part

    def is_empty(self, method: str, obstacles: Obstacles) -> bool:
        """Whether nothing is legal. If so, note why."""
        innermost = self.dims[-3]
        if innermost.parallel != 1:
            reason = f"{innermost.key} is {innermost.parallel}, but the innermost must be 1"
            obstacles.note(Hurdle.SPLIT, innermost.key, reason)
            return True
        for dim, choices in zip(self.dims, self.choices):
            if not len(choices.parallel):
                # Only the space in which the user meant this split to lie can say what is wrong.
                if dim.rule or ((dim.serial or 1) > 1) == (dim.key == self.serial_key):
                    obstacles.note(*_why_no_split(dim, self.tiles, method))
                return True
        least = [int(choices.parallel[0]) for choices in self.choices]
        if prod(least) <= self.tiles:
            return False
        splits = (f"{dim.key} {split}" for dim, split in zip(self.dims, least) if split > 1)
        reason = f"{' × '.join(splits)} needs {prod(least)} tiles, but there are {self.tiles}"
        rules = (f" ({method} allows only {dim.rule})" for dim in self.dims if dim.rule)
        obstacles.note(Hurdle.TILES, "tiles", reason + next(rules, ""))
        return True

    def rows(self, sieve: Sieve) -> Iterator[Rows]:
        """Build partitions a dimension at a time, dropping the hopeless ones on the way."""
        return self._extend(Rows([], *np.ones((3, 1))), sieve)

    def partition(self, rows: Rows) -> Partition:
        """The splits in `rows`. A dimension that has had no turn yet is left whole."""
        parallel: list[Amount] = [1] * len(self.dims)
        for number, pick in zip(self.order, rows.picks):
            parallel[number] = self.choices[number].parallel[pick]
        serial = [
            self.choices[self.order[0]].serial[rows.picks[0]] if key == self.serial_key else 1
            for key in CHANNELS
        ]
        groups, batch, *spatial, ins, outs = parallel
        field, kernel = spatial[: len(spatial) // 2], spatial[len(spatial) // 2 :]
        return Partition(groups, batch, tuple(field), tuple(kernel), ins, outs, *serial)

    def most_tiles(self, rows: Rows) -> Array:
        """How many tiles each row could use once it is finished."""
        return self._most_tiles(rows.tiles, self.order[len(rows.picks) :])

    def _most_tiles(self, so_far: Array, later: list[int]) -> Array:
        most = prod(self.choices[number].parallel[-1] for number in later)
        return so_far * np.minimum(np.floor(self.tiles / so_far), most)

    def _extend(self, rows: Rows, sieve: Sieve) -> Iterator[Rows]:
        if len(rows.picks) == len(self.dims):
            yield rows
            return
        number, *later = self.order[len(rows.picks) :]
        choices = self.choices[number]
        if len(choices.parallel) == 1:  # most dimensions of most layers leave nothing to choose
            yield from self._extend(self._grown(rows, 0), sieve)
            return
        # At best, the later dimensions spread perfectly over the tiles that are left.
        later_work = prod(self.dims[n].size / self.dims[n].grain for n in later) / self.tiles
        room = self.tiles // prod(self.choices[n].parallel[0] for n in later)
        if rows.picks and (self.serial_key or len(rows.tiles) * len(choices.work) > FEW_ROWS):
            rows = sieve.hopeful(self, rows)
        # Choices are in order, so those that leave a row with a fair number of tiles are a run.
        fewest = sieve.least_tiles() / prod(self.choices[n].parallel[-1] for n in later) / SLACK
        first = choices.parallel.searchsorted(fewest / rows.tiles)
        counts = np.maximum(choices.parallel.searchsorted(room / rows.tiles, "right") - first, 0)
        ends = counts.cumsum()
        for start in range(0, int(counts.sum()), MOST_ROWS):
            pairs = np.arange(start, min(start + MOST_ROWS, ends[-1]))
            old = ends.searchsorted(pairs, "right")
            new = pairs + (first + counts - ends)[old]
            tiles = rows.tiles[old] * choices.parallel[new]
            work = (rows.passes * rows.positions)[old] * choices.work[new]
            is_light = work * np.maximum(tiles * later_work, 1) <= sieve.most_work()
            kept = is_light & (self._most_tiles(tiles, later) >= sieve.least_tiles())
            if kept.any():
                yield from self._extend(self._grown(rows.take(old[kept]), new[kept]), sieve)

    def _grown(self, rows: Rows, pick: Array | int) -> Rows:
        """The rows with one more dimension split."""
        number = self.order[len(rows.picks)]
        parallel, work = self.choices[number].parallel[pick], self.choices[number].work[pick]
        passes, positions = rows.passes, rows.positions
        if self.dims[number].repeats_passes:
            passes = passes * work
        else:
            positions = positions * work
        return Rows([*rows.picks, pick], rows.tiles * parallel, passes, positions)


@lru_cache(maxsize=4096)
def _choices(dim: Dimension, tiles: int, is_serial: bool) -> Choices:
    """Ordered by parallel split. For channels, it is serial × parallel that must be useful."""
    most_steps = (dim.serial or MOST_SERIAL_STEPS) if is_serial else 1
    most = tiles * most_steps
    totals = np.array([float(dim.size)]) if dim.rule else useful_splits(dim.size, most)
    parallels = useful_splits(dim.size, tiles)
    if dim.parallel:
        parallels = parallels[parallels == dim.parallel]
    if is_serial:
        which_parallel, which_total = np.nonzero(totals % parallels[:, None] == 0)
        parallel, total = parallels[which_parallel], totals[which_total]
    else:
        parallel = total = np.intersect1d(parallels, totals)
    serial = total / parallel
    keep = ((serial > 1) == is_serial) & (serial <= most_steps)
    if dim.serial:
        keep &= serial == dim.serial
    work = np.ceil(np.ceil(dim.size / total) / dim.grain) * serial
    return Choices(parallel[keep], serial[keep], work[keep])


def _why_no_split(dim: Dimension, tiles: int, method: str) -> tuple[Hurdle, str, str]:
    parallel, serial = dim.parallel or 1, dim.serial or 1
    asked = f"{dim.key} is {parallel}"
    if serial > 1:
        asked = f"{dim.key} is {serial} serial × {dim.parallel or 'any'} parallel"
    if dim.rule:
        reason = f"{method} allows only {dim.rule}, so {dim.key} must be {dim.size} in all"
        return Hurdle.SPLIT, dim.key, f"{reason}, on at most {counted(tiles, 'tile')}"
    if parallel > tiles and is_useful(dim.size, parallel * serial):
        return Hurdle.TILES, "tiles", f"{asked}, but the target has only {counted(tiles, 'tile')}"
    legal = useful_splits(dim.size, 4 * parallel * serial)
    nearest = sorted(sorted(map(int, legal), key=lambda split: abs(split - parallel * serial))[:4])
    reason = (
        f"{asked}, but after the rewrites there are {dim.size} {dim.unit} to split, and a split "
        f"must be the smallest that gives its chunk size, such as {', '.join(map(str, nearest))}"
    )
    return Hurdle.SPLIT, dim.key, reason


def _of(count: int) -> str:
    return f"groupings of {count}"
