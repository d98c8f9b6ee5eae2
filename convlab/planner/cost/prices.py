"""What each kind of step costs one tile. The planner and the simulator both pay these prices."""

import numpy as np

from convlab.conv.formats import BYTES
from convlab.planner.arithmetic import Amount
from convlab.planner.methods import METHODS
from convlab.planner.schedule.scheme import Scheme, Work
from convlab.planner.target import Target


def exchange(target: Target, sent_bytes: Amount, received_bytes: Amount) -> Amount:
    """Sending and receiving overlap, so the slower of the two sets the time."""
    busiest = np.maximum(sent_bytes, received_bytes)
    return _started(busiest / target.exchange_bytes_per_cycle, target.sync_cycles)


def convolve(scheme: Scheme, work: Work) -> Amount:
    cycles = METHODS[scheme.vertex.method].cycles(scheme, work)
    return np.ceil(cycles + scheme.request.target.vertex_cycles)


def rearrange(target: Target, elements: Amount) -> Amount:
    cycles = np.ceil(elements * target.rearrange_cycles_per_element + target.vertex_cycles)
    return cycles * (elements > 0)


def stream(target: Target, byte_count: Amount) -> Amount:
    """Copying, zeroing or casting, in order, as fast as memory goes."""
    return _started(byte_count / target.memory_bytes_per_cycle, target.vertex_cycles)


def cast_operands(scheme: Scheme, work: Work) -> Amount:
    elements = scheme.input_block(work) + scheme.weights_block(work)
    return stream(scheme.request.target, elements * BYTES[scheme.vertex.input_type])


def cast_result(target: Target, elements: Amount) -> Amount:
    return stream(target, elements * BYTES["float"])  # one side of the cast is always float


def add(target: Target, byte_count: Amount) -> Amount:
    return _started(byte_count / target.reduce_bytes_per_cycle, target.vertex_cycles)


def _started(cycles: Amount, overhead: float) -> Amount:
    """A step with nothing to do is skipped, overhead and all."""
    return np.ceil(cycles + overhead) * (cycles > 0)
