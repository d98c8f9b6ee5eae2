"""What each kind of step costs one tile. The planner and the simulator both pay these prices."""

from math import inf

import numpy as np

from convlab.conv import BYTES
from convlab.planner.arithmetic import Amount
from convlab.planner.methods import METHODS
from convlab.planner.request.request import Request
from convlab.planner.schedule.scheme import Scheme, Work
from convlab.planner.target import Target

RUN_START = 4  # finding the next run of neighbouring elements takes as long as copying this many


def exchange(target: Target, sent_bytes: Amount, received_bytes: Amount) -> Amount:
    """Sending and receiving overlap, so the slower of the two sets the time."""
    busiest = np.maximum(sent_bytes, received_bytes)
    return _started(busiest / target.exchange_bytes_per_cycle, target.sync_cycles)


def convolve(scheme: Scheme, work: Work) -> Amount:
    cycles = METHODS[scheme.vertex.method].cycles(scheme, work)
    return np.ceil(cycles + scheme.request.target.vertex_cycles)


def rearrange(target: Target, elements: Amount, size: int = 2, run: float = inf) -> Amount:
    """Copying elements of `size` bytes into another order, in which `run` stay together."""
    cycles = np.ceil(elements * copy_cycles(target, size, run) + target.vertex_cycles)
    return cycles * (elements > 0)


def copy_cycles(target: Target, size: int, run: float = inf) -> float:
    """For one element. A float is a whole word; anything less has to be merged into one too."""
    accesses = 1 if size == BYTES["float"] else 2
    return target.rearrange_cycles_per_element * accesses / 2 * (1 + RUN_START / run)


def dilate(request: Request, tiles: Amount) -> Amount:
    """Spacing out a dilated input, on each of the `tiles` that share the work."""
    return _started(dilating_cycles(request) / tiles, request.target.vertex_cycles)


def dilating_cycles(request: Request) -> float:
    """A group's channels are handled together, so it is depthwise layers that feel this."""
    (rows, positions), target = request.dilated, request.target
    return rows * target.dilation_cycles + positions * target.rearrange_cycles_per_element


def stream(target: Target, byte_count: Amount) -> Amount:
    """Copying, zeroing or casting, in order, as fast as memory goes."""
    return _started(byte_count / target.memory_bytes_per_cycle, target.vertex_cycles)


def cast_operands(scheme: Scheme, work: Work) -> Amount:
    elements = scheme.input_block(work) + scheme.weights_block(work)
    return stream(scheme.request.target, elements * BYTES[scheme.vertex.input_type])


def cast_result(target: Target, elements: Amount) -> Amount:
    """A tile casts the sums that it has just made, so it has nothing new to start."""
    return np.ceil(elements * BYTES["float"] / target.memory_bytes_per_cycle)  # one side is float


def add(target: Target, byte_count: Amount) -> Amount:
    return _started(byte_count / target.reduce_bytes_per_cycle, target.vertex_cycles)


def _started(cycles: Amount, overhead: float) -> Amount:
    """A step with nothing to do is skipped, overhead and all."""
    return np.ceil(cycles + overhead) * (cycles > 0)
