"""Which part of the rewritten convolution each tile works on, and which part it stores.

Every array here has one entry per tile. Groups and channels count whole groupings, and along
the field everything is in order of position, so flips have been undone.

Every block is dealt out, in equal runs, among the tiles that use it. Operands are dealt in
grains: the groups and input channels of one grouping always stay together.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convlab.conv import Array, Shape
from convlab.planner import FIELD, INPUT, WEIGHTS, Plan
from convlab.planner.rewriting.problem import Problem
from convlab.planner.schedule.reduction import Stage
from convlab.planner.schedule.scheme import Work
from convlab.simulator.layouts.regions import Regions

OUTPUT = 2  # the role after INPUT and WEIGHTS
START_AND_STOP = np.reshape([0, 1], (2, 1, 1))  # of a part, from its number; then steps × tiles


class Extent(NamedTuple):
    """For each tile, a run of indices along one dimension."""

    start: Array
    stop: Array

    @property
    def size(self) -> Array:
        return self.stop - self.start


@dataclass(frozen=True)
class Cut:
    """A dimension in equal chunks, of which the last may be short."""

    size: int
    parts: int

    @property
    def chunk(self) -> int:
        return -(-self.size // self.parts)

    @cached_property
    def edges(self) -> Array:
        return np.minimum(np.arange(self.parts + 1) * self.chunk, self.size)

    def extent(self, part: Any) -> Extent:
        return Extent(self.edges[part], self.edges[part + 1])


class Tiling:
    def __init__(self, plan: Plan, *, with_halos: bool = True) -> None:
        self.plan, self.scheme, self.with_halos = plan, plan.scheme, with_halos
        splits, whole = plan.partition, plan.scheme.whole
        self.groups = Cut(whole.groups, splits.groups)
        self.batch = Cut(whole.batch, splits.batch)
        self.field = list(map(Cut, whole.outputs, splits.field))
        self.kernel = list(map(Cut, whole.taps, splits.kernel))
        # A serial step takes a run of neighbouring chunks: one for each parallel tile.
        self.in_channels = Cut(whole.in_groups, splits.in_channels * splits.in_serial)
        self.out_channels = Cut(whole.out_groups, splits.out_channels * splits.out_serial)
        # Output channels change fastest, so that the two tiles on a bus need the same input.
        self.grid = np.arange(plan.tiles_used).reshape(
            splits.groups, splits.batch, *splits.field, *splits.kernel,
            splits.in_channels, splits.out_channels,
        )  # fmt: skip
        rank = len(self.field)
        self.field_axes, self.kernel_axes = range(2, 2 + rank), range(2 + rank, 2 + 2 * rank)
        # Each tile's chunk of groups, batch, field dims, kernel dims, in and out channels.
        self.coordinates = np.unravel_index(self.grid.ravel(), self.grid.shape)
        # Its place among the tiles that hold partial sums of the same outputs.
        self.slot = self.grid.ravel() // splits.out_channels % splits.depth
        fields, kernels = self.coordinates[2 : 2 + rank], self.coordinates[2 + rank : -2]
        self.outputs = list(map(Cut.extent, self.field, fields))
        self.taps = list(map(Cut.extent, self.kernel, kernels))
        self.inputs = list(map(self.input_extent, range(rank), fields, kernels))

    def input_extent(self, dim: int, field_part: Any, kernel_part: Any) -> Extent:
        """The inputs that these chunks of output and kernel are given: all under their window."""
        span = self.scheme.spans[dim]
        outputs, taps = self.field[dim].extent(field_part), self.kernel[dim].extent(kernel_part)
        lowest = outputs.start * span.stride + taps.start * span.tap_step
        ends = np.array([lowest, lowest + span.window(outputs.size, taps.size)])  # as positions
        start, stop = np.clip(-((span.padding - ends) // span.input_step), 0, span.inputs)
        if not self.with_halos:
            home = self.home_edges(dim)
            start, stop = np.clip([start, stop], home[field_part], home[field_part + 1])
        return Extent(start, stop)

    def home_edges(self, dim: int) -> Array:
        """The input is cut in the same proportions as the output, to decide who stores it."""
        span = self.scheme.spans[dim]
        edges = self.field[dim].edges.astype(np.int64)  # in a browser, an index has only 32 bits
        return (-(-edges * span.inputs // span.outputs)).astype(np.intp)  # tile 0 gets the most

    def _extents(self, step: int) -> tuple[Extent, Extent, Extent, Extent]:
        """Each tile's groups, batch, input channels and output channels in one serial step."""
        splits, (groups, batch, *_, ins, outs) = self.plan.partition, self.coordinates
        return (
            self.groups.extent(groups),
            self.batch.extent(batch),
            self.in_channels.extent(ins + step % splits.in_serial * splits.in_channels),
            self.out_channels.extent(outs + step % splits.out_serial * splits.out_channels),
        )

    def work(self, step: int) -> Work:
        def sizes(extents: Iterable[Extent]) -> tuple[Array, ...]:
            return tuple(extent.size.astype(np.int64) for extent in extents)  # to be multiplied

        lines = map(sizes, (self.outputs, self.taps, self.inputs))
        return Work._make((*sizes(self._extents(step)), *lines))

    def grain(self, role: int) -> Shape:
        """The shape of the elements of a tensor that always share a tile."""
        groups, ins, _ = self.plan.grouping
        return [(1, groups, ins), (groups, 1, ins), (1, 1, 1)][role] + (1,) * len(self.field)

    def box(self, role: int, step: int) -> Array:
        """The grains of a tensor that each tile works on: axes × (start, stop) × tiles."""
        groups, batch, ins, outs = np.array(self._extents(step))
        grouping = self.plan.grouping
        if role == INPUT:
            return np.array([batch, groups, ins, *self.inputs])
        if role == WEIGHTS:
            return np.array([groups, outs * grouping.out_channels, ins, *self.taps])
        channels = groups * grouping.groups, outs * grouping.out_channels
        return np.array([batch, *channels, *self.outputs])

    def block(self, role: int, step: int, tile: int) -> tuple[slice, ...]:
        """The single elements in one tile's box."""
        return tuple(map(slice, *self.box(role, step)[..., tile].T * self.grain(role)))

    def dealt(self, role: int, steps: Sequence[int] = ()) -> tuple[Array, Array]:
        """Each tile's block of a tensor in each serial step, and the run of it that it stores."""
        splits, place = self.plan.partition, self.coordinates
        steps = steps or range((splits.in_serial, splits.steps, splits.out_serial)[role])
        blocks = np.stack([self.box(role, step) for step in steps], axis=2)
        if role == INPUT:  # which is stored without halos
            for dim, axis in enumerate(self.field_axes):
                blocks[FIELD + dim] = self.home_edges(dim)[place[axis] + START_AND_STOP]
        # The tiles that share a block differ only along these axes of the grid.
        axes = [[*self.kernel_axes, -1], [1, *self.field_axes], [*self.kernel_axes, -2]][role]
        counts = [self.grid.shape[axis] for axis in axes]
        size = np.diff(blocks, axis=1).prod(axis=0, dtype=np.int64)
        turns = np.ravel_multi_index([place[axis] for axis in axes], counts) + START_AND_STOP
        run = -(-turns * size // prod(counts))
        if role == OUTPUT:
            run = np.minimum(turns * Stage(1, 1).piece(size, prod(counts)), size)
        return blocks.reshape(len(blocks), 2, -1), run.reshape(2, -1).astype(int)

    def owners(self, role: int, steps: Sequence[int] = ()) -> Regions:
        """Who stores the grains of a tensor, or those that some serial steps use."""
        blocks, run = self.dealt(role, steps)
        return Regions.runs(tuple(blocks[:, 1].max(axis=1)), blocks, run, self.grid.size)

    def holders(self, role: int) -> Regions:
        """Who stores its single elements, in their own order and without the zeros of grains."""
        shape, grains = shape_of(self.scheme.form.problem, role), self.owners(role)
        edges = np.minimum(grains.edges.T * self.grain(role), shape).T
        regions = Regions.of(shape, edges, grains.tiles)
        for axis in self.flipped(role):
            regions = regions.take(axis, np.arange(shape[axis])[::-1])
        return regions

    def flipped(self, role: int) -> tuple[int, ...]:
        """The axes of a rewritten tensor that run against the order of position."""
        axes = enumerate(self.scheme.form.problem.axes, start=FIELD)
        return tuple(at for at, lines in axes if role != OUTPUT and lines[role].step < 0)

    def carry(self, which: int, values: Array, fill: int) -> tuple[int, Array]:
        """An operand's role after the rewrites, and its values then, in order of position."""
        role, values = self.plan.rewritten.carry(which, values, fill)
        return role, np.flip(values, self.flipped(role))


def shape_of(problem: Problem, role: int) -> Shape:
    batch, groups, ins, outs, axes = problem
    leading = [(batch, groups, ins), (groups, outs, ins), (batch, groups, outs)][role]
    return (*leading, *(lines[role].size for lines in axes))
