"""The one count of a tile's memory: its part of the operands and the result, and its buffers.

A run counts every tile, and the planner only tile 0, because no tile holds more. It has the
largest chunk of every dimension, and the longest run of whatever is dealt out.

An operand is stored in grains: the few input channels, of a few groups, that a method reads
together. The tiles that read the same block, its sharers, each store a run of its grains.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from convlab.conv import BYTES
from convlab.planner.arithmetic import Amount, ceil_divide, product
from convlab.planner.methods import METHODS
from convlab.planner.request.request import Request
from convlab.planner.rewriting.rewrites import CombineGroups, Effort
from convlab.planner.rewriting.rewritten import INPUT, WEIGHTS
from convlab.planner.schedule.partition import Partition, largest_work, stored_grains
from convlab.planner.schedule.scheme import Scheme, Work

Buffers = dict[str, Amount]  # bytes by name


class Holdings(NamedTuple):
    """Elements on a tile, besides the blocks that it computes on."""

    rearranged: Amount  # its share of the operands that had to be copied
    arriving: Amount  # the largest share that first arrives in the wrong order
    sliced: Amount  # what one serial step cuts out of its shares
    incoming: Amount  # partial sums that it is sent to add up, and their total
    finished: Amount  # its share of the output, over all serial steps
    returning: Amount  # its share of a result that has to be rearranged


def lifetimes(
    scheme: Scheme, partition: Partition, work: Work, held: Holdings
) -> dict[str, Buffers]:
    """The temporary buffers that are live in each of four periods of a program."""
    request = scheme.request
    # A cast keeps both forms of a block until it is done.
    operand_bytes = request.input_bytes + scheme.casts_operands * BYTES[scheme.vertex.input_type]
    input_block = scheme.input_block(work) * operand_bytes
    partials = scheme.partials_block(work) * scheme.partials_bytes
    rearranged = held.rearranged * request.input_bytes
    is_serial, sums_serially = np.any(partition.steps > 1), np.any(partition.in_serial > 1)
    # The result itself is not temporary, but an earlier form of it is.
    running = 0
    if sums_serially or scheme.efforts[2] != Effort.NONE:
        running = held.finished * (scheme.partials_bytes if sums_serially else request.output_bytes)
    kept = {"rearranged operands": rearranged, "running output": running} if is_serial else {}
    if np.any(partition.out_serial > 1):
        kept["input block"] = input_block
    return {
        "before": {
            "rearranged operands": rearranged,
            "arriving operand": held.arriving * request.input_bytes,
        },
        "compute": {
            **kept,
            "rearranged operands": rearranged,
            "serial slices": held.sliced * request.input_bytes,
            "input block": input_block,
            "weights block": scheme.weights_block(work) * operand_bytes,
            "partial sums": partials,
            "method scratch": METHODS[scheme.vertex.method].scratch_bytes(scheme, work),
        },
        "reduce": {
            **kept,
            "partial sums": partials,
            "incoming partials": held.incoming * BYTES[scheme.travel_type],
        },
        "after": {
            "running output": running,
            "arriving result": held.returning * request.output_bytes,
        },
    }


def total(amounts: dict) -> Amount:
    return sum(amount for amount in amounts.values() if isinstance(amount, np.ndarray) or amount)


def spread(request: Request) -> Buffers:
    """The room that every tile sets aside for tensors that no tile works on."""
    sizes = request.input_bytes, request.input_bytes, request.output_bytes
    shares = (ceil_divide(elements, request.target.tiles) for elements in request.elements)
    return {name: share * size for name, share, size in zip(request.names, shares, sizes)}


class FullestTile:
    """The bytes on tile 0, for one partition or for arrays of them."""

    def __init__(self, scheme: Scheme, partition: Partition) -> None:
        self.scheme, self.partition, self.tiles = scheme, partition, partition.tiles
        self.work = largest_work(scheme, partition)
        self.resident: Buffers = {}  # the operands and the result, which stay throughout
        held = Holdings(*self._hold_operands(), *self._hold_result())
        self.buffers = lifetimes(scheme, partition, self.work, held)
        self.resident_bytes = total(self.resident)
        self.temp_bytes = reduce(np.maximum, map(total, self.buffers.values()))

    def _steps(self, ins: Amount, outs: Amount) -> list[tuple[Amount, Work, Amount, Amount]]:
        """The serial steps over so many slices of input and output channels. The last may be short.

        Each kind comes with how often it runs, its work, and the groupings that went before it.
        """
        splits, work, whole, others = self.partition, self.work, self.scheme.whole, ins * outs - 1
        if not np.any(others):
            return [(1, work, 0, 0)]
        ins = (ins - 1) * splits.in_channels * work.in_groups
        outs = (outs - 1) * splits.out_channels * work.out_groups
        last = work._replace(
            in_groups=np.minimum(work.in_groups, whole.in_groups - ins),
            out_groups=np.minimum(work.out_groups, whole.out_groups - outs),
        )
        return [(others, work, 0, 0), (1, last, ins, outs)]

    def _hold_operands(self) -> tuple[Amount, Amount, Amount]:
        scheme, splits, request = self.scheme, self.partition, self.scheme.request
        rearranged, arriving, sliced = 0, 0, 0
        for which, role in enumerate(scheme.roles):
            steps = self._steps(splits.in_serial, splits.out_serial if role == WEIGHTS else 1)
            grains = [stored_grains(scheme, splits, step[1], role) for step in steps]
            stored = sum(step[0] * each for step, each in zip(steps, grains)) * scheme.input_grain
            effort, own = scheme.efforts[role], stored
            if effort == Effort.COPY and scheme.form.has(CombineGroups):
                own = stored / scheme.input_grain * scheme.most_real(role)
            elif effort == Effort.COPY:  # the zeros of padding exist only in the copy
                own = sum(
                    n * self._real(role, each, *rest) for (n, *rest), each in zip(steps, grains)
                )
            spread = request.idle[which]
            if effort == Effort.MOVE:  # it waits, evenly spread, to be moved
                own, spread, arriving = 0, request.elements[which], np.maximum(arriving, stored)
            self._keep(which, own, spread, request.input_bytes)
            rearranged = rearranged + stored if effort else rearranged
            sliced = sliced + grains[0] * scheme.input_grain if len(steps) > 1 else sliced
        return rearranged, arriving, sliced

    def _real(self, role: int, grains: Amount, work: Work, ins: Amount, outs: Amount) -> Amount:
        """The elements that are not padding, in the first so many grains of the tile's block."""
        problem, grouping = self.scheme.form.problem, self.scheme.vertex.grouping
        # For each axis: its grains, the elements in each, and the real elements from its start on.
        groups = work.groups, grouping.groups, problem.groups
        real_channels = problem.in_channels - ins * grouping.in_channels
        channels = work.in_groups, grouping.in_channels, real_channels
        if role == INPUT:
            axes, run = [channels, groups], product(*self.scheme.homes(work))
        else:
            rows = work.out_groups * grouping.out_channels
            real_rows = problem.out_channels - outs * grouping.out_channels
            axes, run = [channels, (rows, 1, real_rows), groups], product(*work.taps)
        # Read the count as digits, fastest first. `whole` is what one more in a digit adds.
        (grains, found), whole = np.divmod(grains, run), run
        for size, grain, real in axes:
            grains, digit = np.divmod(grains, size)
            before, upto = np.minimum(digit * grain, real), np.minimum((digit + 1) * grain, real)
            found = before * whole + (upto - before) * found
            whole = whole * np.minimum(size * grain, real)
        return found + grains * whole

    def _hold_result(self) -> tuple[Amount, Amount, Amount]:
        scheme, request, depth = self.scheme, self.scheme.request, self.partition.depth
        stages, incoming, finished = scheme.stages(depth), 0, 0
        for count, work, *_ in self._steps(1, self.partition.out_serial):
            block = piece = scheme.partials_block(work)
            for stage in stages:
                piece = stage.piece(block, depth)
                incoming = np.maximum(incoming, stage.room(piece))
            finished = finished + count * piece
        if scheme.efforts[2] == Effort.MOVE:
            self._keep(2, 0, request.elements[2], request.output_bytes)
            return incoming, finished, ceil_divide(request.elements[2], self.tiles)
        self._keep(2, finished, request.idle[2], request.output_bytes)
        return incoming, finished, finished if scheme.efforts[2] else 0

    def _keep(self, which: int, own: Amount, spread: int, size: int) -> None:
        """A tensor's `own` elements on this tile, and its part of those `spread` evenly."""
        elements = own + ceil_divide(spread, self.tiles) if spread else own
        self.resident[self.scheme.request.names[which]] = elements * size
