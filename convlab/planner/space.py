"""All the legal partitions of one scheme, as arrays."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from convlab.conv.operations import Array
from convlab.planner.arithmetic import Amount, product
from convlab.planner.methods import METHODS
from convlab.planner.obstacles import Hurdle, Obstacles
from convlab.planner.partition import Partition
from convlab.planner.scheme import Scheme
from convlab.planner.splits import is_useful, useful_splits

MOST_SERIAL_STEPS = 4096
MOST_ROWS = 200_000  # built at a time, which bounds the planner's memory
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
    """Partitions of the first few dimensions."""

    picks: list[Amount]  # for each of them, indices into its choices, or 0 if it has only one
    tiles: Array
    passes: Array
    positions: Array

    def take(self, index: Array | slice | int) -> "Rows":
        picks = [pick if isinstance(pick, int) else pick[index] for pick in self.picks]
        columns = self[1:]
        return Rows(picks, *(column[index] for column in columns))


def dimensions(scheme: Scheme) -> list[Dimension]:
    asked, whole = scheme.job.options.plan_constraints.chip.partition, scheme.whole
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


class Space:
    """The partitions of `scheme` on at most `tiles` tiles, with one dimension serial, or none."""

    def __init__(self, dims: list[Dimension], tiles: int, serial_key: str | None) -> None:
        self.dims, self.tiles, self.serial_key = dims, tiles, serial_key
        self.choices = [_choices(dim, tiles, dim.key == serial_key) for dim in dims]

    def is_empty(self, method: str, obstacles: Obstacles) -> bool:
        """Whether nothing is legal. If so, note why."""
        innermost = self.dims[-3]
        if innermost.parallel != 1:
            reason = f"{innermost.key} is {innermost.parallel}, but the innermost must be 1"
            obstacles.note(Hurdle.SPLIT, innermost.key, reason)
            return True
        for dim, choices in zip(self.dims, self.choices):
            if not len(choices.parallel):
                if (dim.serial or 1) == 1 or dim.key == self.serial_key:
                    obstacles.note(*_why_no_split(dim, self.tiles, method))
                return True
        least = [int(choices.parallel[0]) for choices in self.choices]
        if prod(least) > self.tiles:
            splits = " × ".join(
                f"{d.key} {split}" for d, split in zip(self.dims, least) if split > 1
            )
            rule = next(
                (f" ({method} allows only {dim.rule})" for dim in self.dims if dim.rule), ""
            )
            reason = f"{splits} needs {prod(least)} tiles, but there are {self.tiles}{rule}"
            obstacles.note(Hurdle.TILES, "tiles", reason)
        return prod(least) > self.tiles

    def rows(self, most_work: Callable[[], float]) -> Iterator[Rows]:
        """Build partitions a dimension at a time, dropping those with too much left for a tile."""
        return self._extend(Rows([], *np.ones((3, 1))), most_work)

    def partition(self, rows: Rows) -> Partition:
        """The splits in `rows`. One that has a single choice stays a plain number."""

        pairs = list(zip(self.choices, rows.picks))
        groups, batch, *spatial, ins, outs = (each.parallel[pick] for each, pick in pairs)
        serial = [
            each.serial[pick] if key == self.serial_key else 1
            for key, (each, pick) in zip(CHANNELS, pairs[-2:])
        ]
        rank = len(spatial) // 2
        field, kernel = tuple(spatial[:rank]), tuple(spatial[rank:])
        return Partition(groups, batch, field, kernel, ins, outs, *serial)

    def _extend(self, rows: Rows, most_work: Callable[[], float]) -> Iterator[Rows]:
        level = len(rows.picks)
        if level == len(self.dims):
            yield rows
            return
        choices = self.choices[level]
        if len(choices.parallel) == 1:  # most dimensions of most layers leave nothing to choose
            yield from self._extend(self._grown(rows, 0), most_work)
            return
        # At best, the later dimensions spread perfectly over the tiles that are left.
        later = prod(dim.size / dim.grain for dim in self.dims[level + 1 :]) / self.tiles
        room = self.tiles // prod(each.parallel[0] for each in self.choices[level + 1 :])
        step = max(MOST_ROWS // len(choices.parallel), 1)
        for start in range(0, len(rows.tiles), step):
            some = rows.take(slice(start, start + step))
            tiles = some.tiles[:, None] * choices.parallel
            work = (some.passes * some.positions)[:, None] * choices.work
            is_hopeful = work * np.maximum(tiles * later, 1) <= most_work()
            old, new = np.nonzero((tiles <= room) & is_hopeful)
            if len(new):
                yield from self._extend(self._grown(some.take(old), new), most_work)

    def _grown(self, rows: Rows, pick: Array | int) -> Rows:
        """The rows with one more dimension split."""
        level = len(rows.picks)
        parallel, _, work = (column[pick] for column in self.choices[level])
        passes, positions = rows.passes, rows.positions
        if self.dims[level].repeats_passes:
            passes = product(passes, work)
        else:
            positions = product(positions, work)
        return Rows([*rows.picks, pick], product(rows.tiles, parallel), passes, positions)


@lru_cache(maxsize=4096)
def _choices(dim: Dimension, tiles: int, is_serial: bool) -> Choices:
    """Ordered by parallel split. For channels, it is serial × parallel that must be useful."""
    most_steps = (dim.serial or MOST_SERIAL_STEPS) if is_serial else 1
    totals = (
        np.array([float(dim.size)]) if dim.rule else useful_splits(dim.size, tiles * most_steps)
    )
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
        return Hurdle.SPLIT, dim.key, f"{reason}, on at most {tiles} tiles"
    if parallel > tiles and is_useful(dim.size, parallel * serial):
        return Hurdle.TILES, "tiles", f"{asked}, but there are only {tiles} tiles"
    legal = useful_splits(dim.size, 4 * parallel * serial)
    nearest = sorted(
        sorted(legal.astype(int), key=lambda split: abs(split - parallel * serial))[:4]
    )
    reason = (
        f"{asked}, but after the rewrites there are {dim.size} {dim.unit} to split, and a split "
        f"must be the smallest that gives its chunk size, such as {', '.join(map(str, nearest))}"
    )
    return Hurdle.SPLIT, dim.key, reason


def _of(count: int) -> str:
    return f"groupings of {count}"
