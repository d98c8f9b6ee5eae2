"""Take the values through a plan's steps: rewrite, gather, multiply, reduce and round.

First each tile's block of input is gathered: what it stores or was sent, and zeros elsewhere.
From then on nothing else is in sight. A tile's sums are a small matrix product of its weights
with the windows of its own block. Setting many tiles' matrices side by side, so that one call
multiplies them all, changes no tile's result.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from convlab.conv.operations import Array, with_special_values
from convlab.planner import FIELD, INPUT, WEIGHTS
from convlab.planner.rewriting.problem import Span
from convlab.planner.rewriting.rewrites import round_up
from convlab.simulator.fast import traffic
from convlab.simulator.fast.rounding import NoRounding, Rounding, round_quickly
from convlab.simulator.layouts.tiling import OUTPUT, Extent, Tiling

STACKED_WINDOWS = 2**19  # elements multiplied in one call
STACKED_SUMS = 2**15  # half partials are gone over again and again, so they must stay in the cache


@dataclass
class Engine:
    tiling: Tiling
    rounding: Rounding
    dead_tiles: Sequence[int] = ()
    reduces: bool = True

    def execute(self, first: Array, second: Array) -> Array:
        """The result as float64, from float32 operands that are already rounded to their type."""
        return with_special_values(self._execute, first, second)

    def _execute(self, *operands: Array) -> Array:
        plan, rounded = self.tiling.plan, self.rounding.to
        kind = plan.scheme.vertex.input_type
        cast = (rounded(kind, each) if plan.scheme.casts_operands else each for each in operands)
        by_role = dict(self.tiling.carry(which, values, 0) for which, values in enumerate(cast))
        tiles = Tiles(self.tiling, by_role.pop(INPUT), by_role.pop(WEIGHTS), self.rounding)
        slices: list[Array] = []
        for step in range(plan.partition.steps):
            total = self._reduce(tiles.partial_sums(step), step)
            if plan.partition.in_serial > 1:
                total = rounded(plan.partials_type, total)
                total = rounded(plan.partials_type, slices.pop() + total) if slices else total
            slices.append(total)
        output = np.concatenate(slices, axis=2) if len(slices) > 1 else slices[0]
        result = plan.rewritten.carry_back(rounded(plan.params.output_type, output), 0)
        return result.astype(np.float64, order="C")

    def _reduce(self, copies: list[Array], step: int) -> Array:
        """Add up the copies in float32, stage by stage. What travels is rounded first."""
        scheme = self.tiling.scheme
        stages = scheme.stages(len(copies)) if self.reduces else []
        self._silence(copies, step, 0)
        for done, stage in enumerate(stages):
            if done or scheme.vertex.partials_type != scheme.travel_type:
                copies = [self.rounding.to(scheme.travel_type, copy) for copy in copies]
            edges = traffic.sum_edges(stage)
            for start, stop in pairwise(edges):
                for other in copies[start + 1 : stop]:
                    copies[start] += other
            copies = [copies[start] for start in edges[:-1]]
            self._silence(copies, step, done + 1)
        return copies[0]

    def _silence(self, copies: list[Array], step: int, stages_done: int) -> None:
        """Zero what the dead tiles have just worked out: a piece of one copy of their block."""
        if not (dead := [tile for tile in self.dead_tiles if tile < self.tiling.grid.size]):
            return
        start, stop = self.tiling.box(OUTPUT, step).swapaxes(0, 1)
        block = (stop - start).prod(axis=0)
        copy, piece = self.tiling.slot, Extent(0 * block, block)
        if stages_done:
            addition = list(traffic.additions(self.tiling, block))[stages_done - 1]
            copy, piece = addition.copy, addition.piece
        for tile in dead:
            starts = start[:, tile] - start[:, 0]  # tile 0 has this serial step's first channels
            lost = np.zeros(stop[:, tile] - start[:, tile], bool)
            lost.flat[piece.start[tile] : piece.stop[tile]] = True
            sums = copies[copy[tile]][tuple(map(slice, starts, starts + lost.shape))]
            sums[lost[tuple(map(slice, sums.shape))]] = 0  # padding channels are not kept


class Slots(NamedTuple):
    """A tile's block along one dim. Output o and tap t read slot o * per_output + t * per_tap."""

    positions: Array  # of each slot, from the start of the tile's window
    per_output: int
    per_tap: int

    @classmethod
    def of(cls, span: Span, outputs: int, taps: int) -> "Slots":
        unit = gcd(span.stride * (outputs > 1), span.tap_step * (taps > 1)) or 1
        window = range(0, span.window(outputs, taps), unit)
        if len(window) <= outputs * taps:
            return cls(np.asarray(window), span.stride // unit, span.tap_step // unit)
        # Big strides or dilations skip most of the window, so keep only what is read.
        read = np.add.outer(np.arange(outputs) * span.stride, np.arange(taps) * span.tap_step)
        return cls(read.ravel(), taps, 1)


class Tiles:
    """Holds the rewritten operands, and computes one serial step at a time."""

    def __init__(self, tiling: Tiling, inputs: Array, weights: Array, rounding: Rounding) -> None:
        self.tiling, self.plan = tiling, tiling.plan
        options = self.plan.request.options
        no_chance = self.plan.method == "AMP" and options.disable_sr_for_amp_vertices
        self.rounding = replace(rounding, seed=None) if no_chance else rounding
        self.channels = tiling.in_channels.chunk * self.plan.grouping.in_channels  # on one tile
        self.taps = [cut.chunk for cut in tiling.kernel]
        outputs = [cut.chunk for cut in tiling.field]
        self.slots = list(map(Slots.of, tiling.scheme.spans, outputs, self.taps))
        self.input_shape = (len(inputs), *inputs.shape[FIELD:])
        self.inputs = _as_rows(inputs, self.channels * tiling.in_channels.parts)
        self.weights = round_up(weights, dict(enumerate(self.taps, start=FIELD)), 0)
        self.output_shape = (len(inputs), *(cut.chunk * cut.parts for cut in tiling.field))
        self.output_slots, self.tap_slots = self._addresses()
        rounds_often = self.plan.partials_type == "half" and not isinstance(rounding, NoRounding)
        self.passes = self._passes() if rounds_often else None

    def partial_sums(self, step: int) -> list[Array]:
        """Every tile's sums: a (batch, groups, channels, *field) array for each slot."""
        splits, grouping = self.plan.partition, self.plan.grouping
        ins = _slice_of(step % splits.in_serial, self.channels * splits.in_channels)
        width = self.tiling.out_channels.chunk * grouping.out_channels * splits.out_channels
        outs = _slice_of(step % splits.out_serial, width)
        inputs, weights = self.inputs[:, ins], self.weights[:, outs, ins]
        groups, channels = weights.shape[:2]
        shape = (prod(splits.kernel), groups * splits.in_channels, channels, len(self.output_slots))
        sums = np.empty(shape, inputs.dtype)
        # A short last chunk of channels is padded on its own, which saves copying all the weights.
        whole = weights.shape[2] // self.channels * self.channels * (groups == 1)
        pieces = [weights[:, :, :whole], round_up(weights[:, :, whole:], {2: self.channels}, 0)]
        for number, part in enumerate(np.ndindex(splits.kernel)):
            blocks, edge = self._gather(inputs, part), whole // self.channels
            for piece, sheets in zip(pieces, (slice(edge), slice(edge, None))):
                if piece.size:
                    matrices = self._weight_blocks(piece, part)
                    self._multiply(matrices, blocks[sheets], sums[number, sheets])
        sums = sums.reshape(-1, groups, splits.in_channels, channels, *self.output_shape)
        sums = np.moveaxis(sums, (2, 4), (1, 2))
        real = (slice(None),) * FIELD + tuple(slice(cut.size) for cut in self.tiling.field)
        return [copy[real] for kernel_part in sums for copy in kernel_part]

    def _gather(self, inputs: Array, kernel_part: tuple[int, ...]) -> Array:
        """The exchange: build the blocks of all tiles that have this part of the kernel."""
        index = np.arange(self.input_shape[0])
        is_delivered = np.ones_like(index, bool)
        for dim, (span, slots) in enumerate(zip(self.plan.scheme.spans, self.slots)):
            field, parts = self.tiling.field[dim], np.arange(self.tiling.field[dim].parts)[:, None]
            start = parts * field.chunk * span.stride
            start += kernel_part[dim] * self.taps[dim] * span.tap_step
            element, between = np.divmod(start + slots.positions - span.padding, span.input_step)
            given = self.tiling.input_extent(dim, parts, kernel_part[dim])
            has_it = (between == 0) & (given.start <= element) & (element < given.stop)
            index = np.add.outer(index * span.inputs, element.ravel())
            is_delivered = np.logical_and.outer(is_delivered, has_it.ravel())
        zero = prod(self.input_shape)
        index = np.where(is_delivered, index, zero).ravel()
        is_in_place = np.array_equal(index, np.arange(zero))  # with no halo or padding
        blocks = inputs[..., :zero] if is_in_place else np.take(inputs, index, -1, mode="clip")
        return blocks.reshape(-1, self.channels, blocks.shape[-1])

    def _weight_blocks(self, weights: Array, kernel_part: tuple[int, ...]) -> Array:
        weights = weights[(slice(None),) * FIELD + tuple(map(_slice_of, kernel_part, self.taps))]
        channels, terms = weights.shape[1], self.channels * prod(self.taps)
        sheets = weights.reshape(len(weights), channels, -1, terms).swapaxes(1, 2)
        return sheets.reshape(-1, channels, terms)

    def _addresses(self) -> tuple[Array, Array]:
        """Where in the gathered blocks each output's window starts, and each tap's offset."""
        outputs, taps = np.arange(self.input_shape[0]), np.zeros(1, int)
        for cut, slots, count in zip(self.tiling.field, self.slots, self.taps):
            size = len(slots.positions)
            own = np.add.outer(np.arange(cut.parts) * size, np.arange(cut.chunk) * slots.per_output)
            outputs = np.add.outer(outputs * cut.parts * size, own.ravel())
            taps = np.add.outer(taps * cut.parts * size, np.arange(count) * slots.per_tap)
        return outputs.ravel(), taps.ravel()

    def _passes(self) -> list[Array]:
        """For each pass, in the order they run, the terms of the sum that it adds."""
        scheme = self.plan.scheme
        steps = (self.plan.grouping.in_channels, *scheme.taps_per_pass)
        keys = np.indices((self.channels, *self.taps)).reshape(len(steps), -1) // np.c_[steps].T
        # Taps that the tile expands count as channels, which change slowest.
        first = [0, *(dim + 1 for dim in sorted(scheme.tile_expand_dims))]
        order = [*first, *(axis for axis in range(len(steps)) if axis not in first)]
        number = np.ravel_multi_index(keys[order], keys[order].max(axis=1) + 1)
        terms = np.argsort(number, kind="stable")
        return np.split(terms, np.flatnonzero(np.diff(number[terms])) + 1)

    def _multiply(self, weights: Array, blocks: Array, sums: Array) -> None:
        """Fill `sums`, a stack at a time. All three have one sheet per group and channel chunk."""
        _, channels, terms = weights.shape
        room = STACKED_WINDOWS // terms
        if self.passes:
            room = min(4 * room, STACKED_SUMS // channels)
            weights = _in_order(weights, self.passes, axis=2)
        for columns in _slices(len(self.output_slots), max(room, 16)):
            for sheets in _slices(len(blocks), max(room // (columns.stop - columns.start), 1)):
                windows = self._windows(blocks[sheets], columns)
                if self.passes:
                    windows = _in_order(windows, self.passes, axis=1)
                    sums[sheets, :, columns] = self._in_passes(weights[sheets], windows)
                else:
                    np.matmul(weights[sheets], windows, out=sums[sheets, :, columns])

    def _windows(self, blocks: Array, columns: slice) -> Array:
        """For each of these outputs, a column of all that it reads from its tile's block."""
        if len(self.tap_slots) == 1:  # a block then holds just what its outputs read, in order
            return blocks[..., columns]
        address = self.tap_slots[:, None] + self.output_slots[columns]
        windows = np.take(blocks, address, axis=-1, mode="clip")
        return windows.reshape(len(blocks), -1, address.shape[1])

    def _in_passes(self, weights: Array, windows: Array) -> Array:
        """Each pass is a float32 dot product, added to the stored half and rounded once."""
        half, total, start = self.rounding.format("half"), np.zeros(1, np.float32), 0
        product, *scratch = np.empty((3, *weights.shape[:2], windows.shape[2]), np.float32)
        for terms in self.passes or ():
            some, start = slice(start, start + len(terms)), start + len(terms)
            np.matmul(weights[..., some], windows[:, some], out=product)
            product += total
            total = round_quickly(product, half, self.rounding.generator, scratch)
        return total


def _as_rows(inputs: Array, channels: int) -> Array:
    """One row for each group and channel, with a zero at its end for whatever is not there."""
    batch, groups, real_channels, *field = inputs.shape
    rows = np.empty((groups, channels, batch * prod(field) + 1), inputs.dtype)
    rows[:, real_channels:] = rows[..., -1] = 0
    real = rows[:, :real_channels, :-1].reshape(groups, real_channels, batch, *field)
    real[...] = np.moveaxis(inputs, 0, 2)
    return rows


def _in_order(values: Array, passes: list[Array], axis: int) -> Array:
    """The terms of each pass side by side. With a single tap, they already are."""
    order = np.concatenate(passes)
    return values if np.all(order[:-1] < order[1:]) else np.take(values, order, axis)


def _slice_of(number: int, width: int) -> slice:
    return slice(number * width, (number + 1) * width)


def _slices(total: int, most: int) -> Iterator[slice]:
    parts = -(-total // most)
    return (_slice_of(number, -(-total // parts)) for number in range(parts))
