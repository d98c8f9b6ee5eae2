"""Quick lower bounds on a tile's temporary bytes, period by period as in `cost/memory.py`."""

from functools import reduce
from math import ceil
from typing import NamedTuple

import numpy as np

from convlab.planner.arithmetic import SLACK, Amount, product
from convlab.planner.request.request import Request
from convlab.planner.rewriting.problem import Span
from convlab.planner.rewriting.rewrites import Effort, Efforts
from convlab.planner.schedule.partition import Partition
from convlab.planner.schedule.scheme import Scheme


class Elements(NamedTuple):
    """Elements of the rewritten tensors."""

    inputs: int
    weights: int
    outputs: int
    inputs_read: int  # no more than tiles must really be given


class MemoryFloor(NamedTuple):
    request: Request
    efforts: Efforts
    sizes: Elements
    partials_bytes: int
    grain: int = 1  # operands are stored in whole grains
    grouping: int = 1  # weights that a tile holds at the very least

    def unsliced(self) -> float:
        """What all tiles together hold at some moment, however serial the plan."""
        return self._least([count * self.request.input_bytes for count in self.sizes[:2]], 1, 0)

    def on_a_tile(self, tiles: int) -> int:
        """For any partition over this many tiles or fewer."""
        size = self.request.input_bytes
        shares = [-(-count // (tiles * self.grain)) * self.grain * size for count in self.sizes[:2]]
        return ceil(self._least(shares, tiles, self.grouping * size) / SLACK)

    def _least(self, shares: list[int], tiles: int, weights: int) -> float:
        request, sizes = self.request, self.sizes
        copied = sum(share for share, effort in zip(shares, self.efforts) if effort)
        moved = [share for share, effort in zip(shares, self.efforts) if effort == Effort.MOVE]
        inputs = sizes.inputs_read * request.input_bytes
        sums = sizes.outputs * self.partials_bytes
        running = returning = 0
        if self.efforts[2]:  # while the result is put in order, tiles hold both forms of it
            running = min(sums, sizes.outputs * request.output_bytes)
            is_moved = self.efforts[2] == Effort.MOVE
            returning = (
                request.result_elements if is_moved else sizes.outputs
            ) * request.output_bytes
        # Serial steps cut up the input, and keep a running sum, or else they cut up the output.
        uncut = min(2 * sums, inputs + running) / tiles + weights
        return max(copied + max([*moved, uncut]), (running + returning) / tiles)

    def of_partition(
        self, scheme: Scheme, partition: Partition, tiles: Amount
    ) -> tuple[Amount, Amount]:
        """On at most `tiles`: bytes at the fullest, and those that serial steps cannot save."""
        whole, sizes, request = scheme.whole, self.sizes, self.request
        size = request.input_bytes
        halos = product(*map(_halo, scheme.spans, partition.field, partition.kernel))
        groups, batch = _waste(whole.groups, partition.groups), _waste(whole.batch, partition.batch)
        ins = _waste(whole.in_groups, partition.in_channels * partition.in_serial) * groups
        outs = _waste(whole.out_groups, partition.out_channels * partition.out_serial)
        field = product(*map(_waste, whole.outputs, partition.field)) * batch
        weights = product(ins, outs, *map(_waste, whole.taps, partition.kernel))
        copied, arriving = 0, [0]
        for effort, count, slices in (
            (self.efforts[0], ins * field * sizes.inputs, partition.in_serial),
            (self.efforts[1], weights * sizes.weights, partition.steps),
        ):
            if effort:
                grains = np.ceil(count / (tiles * slices * (self.grain * SLACK)))
                share = grains * (slices * (self.grain * size))
                copied = copied + share
                arriving += [share] * (effort == Effort.MOVE)
        kept, sums = copied + reduce(np.maximum, arriving), product(groups, outs, field)
        if self.efforts[2]:
            running = sums * (sizes.outputs * min(self.partials_bytes, request.output_bytes))
            result = request.result_elements if self.efforts[2] == Effort.MOVE else sizes.outputs
            kept = np.maximum(kept, (running + result * request.output_bytes) / tiles)
        blocks = self._blocks(partition, ins * batch * halos, weights, sums)
        if np.any(partition.in_serial > 1):  # the running sum
            blocks = blocks + sizes.outputs * self.partials_bytes
        return np.maximum(kept, copied + blocks / tiles), kept

    def _blocks(self, splits: Partition, inputs: Amount, weights: Amount, sums: Amount) -> Amount:
        """What all tiles compute on in one serial step, given the waste in each tensor."""
        sizes, size = self.sizes, self.request.input_bytes
        return (
            product(splits.out_channels, inputs, sizes.inputs_read * size, 1 / splits.in_serial)
            + product(splits.positions, weights, sizes.weights * size, 1 / splits.steps)
            + product(
                splits.depth, sums, sizes.outputs * self.partials_bytes, 1 / splits.out_serial
            )
        )


def _halo(span: Span, field_split: Amount, kernel_split: Amount) -> Amount:
    """How many times over the tiles read the input along one dim, at the least."""
    if span.taps == 1 or (span.stride, span.tap_step, span.input_step) != (1, 1, 1):
        return 1
    outputs, taps = np.ceil(span.outputs / field_split), np.ceil(span.taps / kernel_split)
    window = outputs + taps - 1
    # The first window loses the lower padding. The second loses none, if it lies inside the input.
    is_inside = (taps == span.taps) & (outputs >= span.padding)
    is_inside = is_inside & (outputs + window <= span.padding + span.inputs)
    read = np.minimum(window - span.padding * ~is_inside, span.inputs)
    return np.maximum(read * field_split * kernel_split / span.inputs, 1)


def _waste(size: int, parts: Amount) -> Amount:
    """How many times the average chunk the largest one is."""
    return np.ceil(size / parts) * parts / size
