"""Which temporary buffers a tile holds, and when. The planner and the simulator share this."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from convlab.conv.formats import BYTES
from convlab.planner.arithmetic import Amount
from convlab.planner.methods import METHODS
from convlab.planner.rewriting.rewrites import Effort
from convlab.planner.schedule.partition import Partition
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
    """The buffers that are live in each of four periods of a program."""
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


def peak(periods: dict[str, Buffers]) -> Amount:
    return reduce(np.maximum, map(total, periods.values()))
