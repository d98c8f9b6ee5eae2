"""The cost model: cycles for every step, on the busiest tile.

It takes one partition, or arrays that hold thousands. In an array, either all partitions split
input channels serially, or all split output channels serially, or none does either. `memory.py`
explains grains and sharers.
"""

from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from convlab.conv import BYTES
from convlab.planner.arithmetic import Amount, ceil_divide, product
from convlab.planner.cost import memory, prices
from convlab.planner.rewriting.rewrites import Effort
from convlab.planner.rewriting.rewritten import INPUT, WEIGHTS
from convlab.planner.schedule import steps
from convlab.planner.schedule.partition import Partition, largest_work, stored_grains
from convlab.planner.schedule.scheme import Scheme
from convlab.planner.schedule.steps import Step


class Share(NamedTuple):
    """One operand's elements on a tile, in one serial step."""

    stored: Amount  # the most that any tile stores
    local: Amount  # the least of its own block that a tile already has
    sent: Amount
    slices: Amount  # how many serial steps cut it up


class Estimate:
    """Walks through a program in order, pricing each step as the simulator will run it."""

    def __init__(self, scheme: Scheme, partition: Partition) -> None:
        self.scheme, self.partition = scheme, partition
        self.request, self.target = scheme.request, scheme.request.target
        self.work = largest_work(scheme, partition)
        self.tiles = partition.tiles
        self.step_cycles: dict[Step, Amount] = {}  # summed over the serial steps

        if any(self.request.dilated):
            self._pay(steps.DILATE, prices.dilate(self.request, self.tiles))
        shares = self._input_share(), self._weights_share()
        self._rearrange_operands(shares)
        self._send_operands(*shares)
        self._convolve()
        self._finish(self._gather_slices(self._reduce()))
        self.cycles = memory.total(self.step_cycles)

    @cached_property
    def memory(self) -> memory.FullestTile:
        """Counted only on demand, since most candidates lose on cycles alone."""
        return memory.FullestTile(self.scheme, self.partition)

    def _input_share(self) -> Share:
        """Each block of input is stored by the tiles that read it. Halos live next door."""
        partition, work, grain = self.partition, self.work, self.scheme.input_grain
        stored = stored_grains(self.scheme, partition, work, INPUT) * grain
        read = map(np.minimum, self.scheme.homes(work, np.floor), work.inputs)
        in_block = product(work.groups, work.batch, work.in_groups, *read)
        sharers = partition.sharers(INPUT)
        # With a kernel split the sharers read different rows, so none is sure to have its own.
        local = np.floor(in_block / sharers) * grain * (sharers == partition.out_channels)
        return Share(stored, local, stored * (sharers > 1), partition.in_serial)

    def _weights_share(self) -> Share:
        work, grain, sharers = self.work, self.scheme.input_grain, self.partition.sharers(WEIGHTS)
        channels = self.scheme.vertex.grouping.out_channels
        each = product(channels, work.groups, work.out_groups, work.in_groups, *work.taps) / sharers
        stored = np.ceil(each) * grain
        return Share(stored, np.floor(each) * grain, stored * (sharers > 1), self.partition.steps)

    def _rearrange_operands(self, shares: tuple[Share, Share]) -> None:
        size = self.request.input_bytes
        for which, role in enumerate(self.scheme.roles):
            effort = self.scheme.efforts[role]
            if effort == Effort.NONE:
                continue
            move, copy = self.scheme.rearranging_steps(which)
            elements = shares[role].stored * shares[role].slices
            if effort == Effort.MOVE:
                self._exchange(move, 0, elements * size * (self.tiles > 1))
            self._pay(copy, prices.rearrange(self.target, elements, size, self.scheme.input_grain))

    def _send_operands(self, inputs: Share, weights: Share) -> None:
        size = self.request.input_bytes
        # Neighbouring tiles share a bus. If they need the same input, they receive it together.
        bus = np.where(self.partition.out_channels % 2, size, size / 2)
        sent = [inputs.sent * size, weights.sent * size]
        received = [
            (self.scheme.input_block(self.work) - inputs.local) * bus,
            (self.scheme.weights_block(self.work) - weights.local) * size,
        ]
        sliced = 0
        if np.any(self.partition.out_serial > 1):  # every step reads the same input
            self._exchange(steps.BROADCAST, sent.pop(INPUT), received.pop(INPUT))
            sliced = weights.stored
        elif np.any(self.partition.in_serial > 1):
            sliced = inputs.stored + weights.stored
        if np.any(sliced):
            self._pay(steps.SLICE, prices.rearrange(self.target, sliced, size))
        self._exchange(steps.SEND, reduce(np.add, sent), reduce(np.add, received))

    def _convolve(self) -> None:
        scheme, work = self.scheme, self.work
        if scheme.casts_operands:
            self._pay(steps.CAST_OPERANDS, prices.cast_operands(scheme, work))
        self._pay(steps.CONVOLVE, prices.convolve(scheme, work))

    def _reduce(self) -> Amount:
        """Return the outputs that a tile is left with."""
        depth, size = self.partition.depth, BYTES[self.scheme.travel_type]
        block = piece = self.scheme.partials_block(self.work)
        for number, stage in enumerate(self.scheme.stages(depth)):
            send, add = steps.reducing(number)
            fan_in, held, piece = stage.fan_in, piece, stage.piece(block, depth)
            summed = fan_in * piece
            if number == 0:  # when the copies divide evenly, a tile has one of its pieces already
                moved = np.maximum(summed, held) - piece * (depth % stage.copies_after == 0)
            else:
                moved = np.maximum(summed, held) * (fan_in > 0)
            self._exchange(send, 0, moved * size)
            self._pay(add, prices.add(self.target, summed * size))
        return piece

    def _gather_slices(self, piece: Amount) -> Amount:
        scheme, partition = self.scheme, self.partition
        finished = piece * partition.out_serial
        sums_serially = np.any(partition.in_serial > 1)
        if sums_serially:
            self._pay(steps.ACCUMULATE, prices.add(self.target, piece * scheme.partials_bytes))
        elif np.any(partition.out_serial > 1):
            self._pay(steps.STORE, prices.rearrange(self.target, piece, self.request.output_bytes))
        if scheme.casts_result:
            # The last stage of a reduction casts as it goes, unless more sums are still to come.
            uncast = finished if sums_serially else finished * (partition.depth == 1)
            self._pay(steps.CAST_RESULT, prices.cast_result(self.target, uncast))
        return finished

    def _finish(self, finished: Amount) -> None:
        request, size = self.request, self.request.output_bytes
        effort, share = self.scheme.efforts[2], finished
        move, copy = steps.rearranging(request.names[2])
        if effort == Effort.MOVE:
            share = ceil_divide(request.elements[2], self.tiles)
            arriving = ceil_divide(request.elements[2] - request.idle[2], self.tiles)
            self._exchange(move, 0, np.maximum(finished, arriving) * size * (self.tiles > 1))
        elif request.idle[2]:
            zeros = ceil_divide(request.idle[2], self.tiles)
            self._pay(steps.WRITE_ZEROS, prices.stream(self.target, zeros * size))
        if effort == Effort.NONE:
            return
        self._pay(copy, prices.rearrange(self.target, share, size))
        if request.updates_weights:
            self._pay(steps.UPDATE, prices.add(self.target, share * size))

    def _exchange(self, step: Step, sent_bytes: Amount, received_bytes: Amount) -> None:
        self._pay(step, prices.exchange(self.target, sent_bytes, received_bytes))

    def _pay(self, step: Step, cycles: Amount) -> None:
        repeats = self.partition.steps if step in steps.IN_LOOP else 1
        self.step_cycles[step] = product(cycles, repeats)
