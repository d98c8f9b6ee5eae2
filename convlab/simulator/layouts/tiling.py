"""Which part of the rewritten convolution each tile works on.

Every array here has one entry per tile. Groups and channels count whole groupings, and along
the field everything is in order of position, so flips have been undone.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from convlab.conv import Array
from convlab.planner import FIELD, INPUT, Plan
from convlab.planner.rewriting.problem import Span
from convlab.planner.rewriting.rewrites import round_up, unmerge
from convlab.planner.schedule.scheme import Work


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

    @cached_property
    def coordinates(self) -> tuple[Array, ...]:
        """Each tile's chunk of groups, batch, field dims, kernel dims, in and out channels."""
        return np.unravel_index(self.grid.ravel(), self.grid.shape)

    @cached_property
    def slot(self) -> Array:
        """Each tile's place among those that hold partial sums of the same outputs."""
        return self.grid.ravel() // self.grid.shape[-1] % self.plan.partition.depth

    @cached_property
    def outputs(self) -> list[Extent]:
        return [
            cut.extent(self.coordinates[axis]) for cut, axis in zip(self.field, self.field_axes)
        ]

    @cached_property
    def taps(self) -> list[Extent]:
        pairs = zip(self.kernel, self.kernel_axes)
        return [cut.extent(self.coordinates[axis]) for cut, axis in pairs]

    @cached_property
    def inputs(self) -> list[Extent]:
        pairs = enumerate(zip(self.field_axes, self.kernel_axes))
        return [
            self.input_extent(dim, self.coordinates[field], self.coordinates[kernel])
            for dim, (field, kernel) in pairs
        ]

    def input_extent(self, dim: int, field_part: Any, kernel_part: Any) -> Extent:
        """The inputs that these chunks of output and kernel are given: all under their window."""
        span = self.scheme.spans[dim]
        outputs, taps = self.field[dim].extent(field_part), self.kernel[dim].extent(kernel_part)
        lowest = outputs.start * span.stride + taps.start * span.tap_step
        start = _inputs_below(span, lowest)
        stop = _inputs_below(span, lowest + span.window(outputs.size, taps.size))
        if not self.with_halos:
            home = self.home_edges(dim)
            start, stop = (
                edge.clip(home[field_part], home[field_part + 1]) for edge in (start, stop)
            )
        return Extent(start, stop)

    def home_edges(self, dim: int) -> Array:
        """The input is cut in the same proportions as the output, to decide who stores it."""
        span = self.scheme.spans[dim]
        edges = self.field[dim].edges.astype(np.int64)  # in a browser, an index has only 32 bits
        return (-(-edges * span.inputs // span.outputs)).astype(np.intp)  # tile 0 gets the most

    def channels(self, step: int) -> tuple[Extent, Extent]:
        """The input and the output channels of each tile in one serial step."""
        splits = self.plan.partition
        first_in = step % splits.in_serial * splits.in_channels
        first_out = step % splits.out_serial * splits.out_channels
        return (
            self.in_channels.extent(first_in + self.coordinates[-2]),
            self.out_channels.extent(first_out + self.coordinates[-1]),
        )

    def work(self, step: int) -> Work:
        def sizes(*extents: Extent) -> tuple[Array, ...]:
            return tuple(extent.size.astype(np.int64) for extent in extents)  # to be multiplied

        lines = (sizes(*line) for line in (self.outputs, self.taps, self.inputs))
        return Work._make((*sizes(*self._groups_and_batch, *self.channels(step)), *lines))

    def box(self, role: int, step: int) -> list[Extent]:
        """The block of an operand that each tile needs, in grains, along each of its axes."""
        (groups, batch), (ins, outs) = self._groups_and_batch, self.channels(step)
        if role == INPUT:
            return [batch, groups, ins, *self.inputs]
        return [groups, self._single(outs, self.plan.grouping.out_channels), ins, *self.taps]

    def output_box(self, step: int) -> list[Extent]:
        """The block of output that each tile adds to, in single elements."""
        (groups, batch), grouping = self._groups_and_batch, self.plan.grouping
        outs = self._single(self.channels(step)[1], grouping.out_channels)
        return [batch, self._single(groups, grouping.groups), outs, *self.outputs]

    def in_position_order(self, role: int, values: Array) -> Array:
        axes = enumerate(self.scheme.form.problem.axes, start=FIELD)
        return np.flip(values, tuple(number for number, axis in axes if axis[role].step < 0))

    def in_grains(self, role: int, values: Array, fill: int) -> Array:
        """A rewritten operand, padded, with two more axes at the end for the inside of a grain."""
        groups, ins, outs = self.plan.grouping
        axis = 1 if role == INPUT else 0
        multiples = {1: groups, 2: ins} if role == INPUT else {0: groups, 1: outs, 2: ins}
        values = round_up(self.in_position_order(role, values), multiples, fill)
        return unmerge(unmerge(values, axis, groups, to=-1), 2, ins, to=-1)

    @cached_property
    def _groups_and_batch(self) -> tuple[Extent, Extent]:
        return self.groups.extent(self.coordinates[0]), self.batch.extent(self.coordinates[1])

    @staticmethod
    def _single(groupings: Extent, size: int) -> Extent:
        return Extent(groupings.start * size, groupings.stop * size)


def _inputs_below(span: Span, position: Array) -> Array:
    return np.clip(-((span.padding - position) // span.input_step), 0, span.inputs)
