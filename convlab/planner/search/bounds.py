"""Quick lower bounds on cycles and memory. A candidate that cannot win is never priced."""

from math import prod
from typing import NamedTuple

import numpy as np

from convlab.conv.formats import BYTES
from convlab.planner.arithmetic import Amount
from convlab.planner.methods.base import Method
from convlab.planner.request.request import Request
from convlab.planner.rewriting.problem import Span
from convlab.planner.rewriting.rewrites import Effort, Efforts
from convlab.planner.schedule.partition import Partition
from convlab.planner.schedule.scheme import Form, Scheme


class Sizes(NamedTuple):
    """Elements of the rewritten tensors."""

    inputs: int
    weights: int
    outputs: int
    inputs_read: int  # no more than tiles must really be given


class Floor(NamedTuple):
    """Costs that no partition escapes. At best, the tiles share them equally."""

    sizes: Sizes
    compute_cycles: float
    copy_cycles: float
    move_cycles: float
    start_cycles: float  # overheads, which every tile pays in full
    sync_cycles: float
    sharing_cycles: tuple[float, float, float]  # for one more copy of input, weights and output
    groups: int
    copied_bytes: int
    unsliced_bytes: int  # what all tiles together hold at some moment, however serial the plan

    def cycles(self, tiles: int) -> float:
        """For any partition over this many tiles or fewer."""
        alone = self.compute_cycles + self.copy_cycles + self.start_cycles  # nothing has to move
        shared = self.compute_cycles + self._traffic_cycles(tiles)
        return min(alone, shared / tiles + self.overhead(tiles))

    def _traffic_cycles(self, tiles: int) -> float:
        """The least that all tiles together spend on extra copies of blocks.

        Input, weights and output are held a, b and c times over, where a × b × c is the number of
        tiles for each group. The arithmetic mean of what that costs is at least its geometric one.
        """
        once = sum(self.sharing_cycles)
        if once > self.compute_cycles:  # using fewer tiles might then be faster
            return 0
        return max(3 * (prod(self.sharing_cycles) * tiles / self.groups) ** (1 / 3) - once, 0)

    def overhead(self, tiles: Amount) -> Amount:
        moving = (self.move_cycles / tiles + self.sync_cycles) * (tiles > 1)
        return moving + self.copy_cycles / tiles + self.start_cycles


def of_form(request: Request, form: Form, methods: list[Method]) -> list[Floor]:
    """For each method: a floor under all of its variants, before any has been listed."""
    problem, spans = form.problem, [Span.of(axis) for axis in form.problem.axes]
    outputs = problem.output_elements
    read = problem.batch * problem.groups * problem.in_channels * prod(map(_inputs_read, spans))
    sizes = Sizes(problem.input_elements, problem.weight_elements, outputs, read)
    macs = outputs * problem.in_channels * problem.taps / prod(span.period for span in spans)
    floor = _floor(request, form.efforts, sizes, problem.groups, (BYTES["half"],) * 2, 0)
    return [floor._replace(compute_cycles=macs / method.peak(request)) for method in methods]


def of_scheme(scheme: Scheme) -> Floor:
    whole, (groups, ins, outs) = scheme.whole, scheme.vertex.grouping
    pairs = whole.groups * whole.in_groups * whole.out_groups
    positions = whole.batch * prod(whole.outputs)
    channels = whole.batch * whole.groups * groups * whole.in_groups * ins
    sizes = Sizes(
        channels * prod(whole.inputs),
        pairs * groups * ins * outs * prod(whole.taps),
        positions * whole.groups * groups * whole.out_groups * outs,
        channels * prod(map(_inputs_read, scheme.spans)),
    )
    passes = pairs * prod(-(-taps // step) for taps, step in zip(whole.taps, scheme.taps_per_pass))
    each = positions / prod(scheme.periods) * scheme.vertex.position_cycles
    compute = passes * (each + scheme.vertex.pass_cycles)
    partials = (scheme.partials_bytes, BYTES[scheme.travel_type])
    return _floor(scheme.request, scheme.efforts, sizes, whole.groups, partials, compute)


def of_partition(
    scheme: Scheme, floor: Floor, partition: Partition, tiles: Amount, compute: Amount
) -> tuple[Amount, Amount]:
    """Cycles and bytes, given a bound on `compute`. Whatever tiles share, they must exchange."""
    target, sizes, size = scheme.request.target, floor.sizes, scheme.request.input_bytes
    readers, sharers, depth = partition.out_channels, partition.positions, partition.depth
    inputs, weights, output = floor.sharing_cycles
    fetching = (readers - 1) * inputs + (sharers - 1) * weights
    starting = (fetching > 0) * target.sync_cycles
    starting = starting + (depth > 1) * (target.sync_cycles + target.vertex_cycles)
    cycles = compute + floor.overhead(tiles) + (fetching + (depth - 1) * output) / tiles + starting
    blocks = (
        readers * (sizes.inputs_read * size) / partition.in_serial
        + sharers * (sizes.weights * size) / partition.steps
        + depth * (sizes.outputs * scheme.partials_bytes) / partition.out_serial
    )
    return cycles, np.maximum(blocks + floor.copied_bytes, floor.unsliced_bytes) / tiles


def _floor(
    request: Request,
    efforts: Efforts,
    sizes: Sizes,
    groups: int,
    partials: tuple[int, int],
    compute: float,
) -> Floor:
    """`partials` is the bytes of a partial sum on a tile, and on its way between tiles."""
    target, rate = request.target, request.target.exchange_bytes_per_cycle
    operands = list(zip(efforts, sizes[:2]))
    copies = [size for effort, size in operands if effort != Effort.NONE]
    moves = [size * request.input_bytes for effort, size in operands if effort == Effort.MOVE]
    copied_bytes = sum(copies) * request.input_bytes
    arriving, returning = max(moves, default=0), 0
    if efforts[2] == Effort.MOVE:
        # While the result is put in order, tiles hold both forms of it.
        returning = sizes.outputs * min(partials[0], request.output_bytes)
        returning += request.result_elements * request.output_bytes
        copies.append(request.result_elements)
        moves.append((request.result_elements - request.zeros) * request.output_bytes)
    # Serial steps can cut up the input or the output, but never both.
    uncut = min(sizes.inputs_read * request.input_bytes, sizes.outputs * partials[0])
    return Floor(
        sizes,
        compute,
        copy_cycles=sum(copies) * target.rearrange_cycles_per_element,
        move_cycles=sum(moves) / rate,
        start_cycles=(len(copies) + 1) * target.vertex_cycles,
        sync_cycles=len(moves) * target.sync_cycles,
        sharing_cycles=(
            sizes.inputs_read * request.input_bytes / 2 / rate,  # a pair of tiles may share its bus
            sizes.weights * request.input_bytes / rate,
            sizes.outputs * partials[1] * (1 / rate + 1 / target.reduce_bytes_per_cycle),
        ),
        groups=groups,
        copied_bytes=copied_bytes,
        unsliced_bytes=max(copied_bytes + max(arriving, uncut), returning),
    )


def _inputs_read(span: Span) -> int:
    """All of them, unless a stride or a dilation may step over some."""
    taps_fill_gaps = span.tap_step == 1 and span.stride <= span.taps
    outputs_fill_gaps = span.stride == 1 and span.tap_step <= span.outputs
    if taps_fill_gaps or outputs_fill_gaps:
        return span.inputs
    is_unpadded = span.padding == 0 and span.input_step == 1
    return min(span.outputs, -(-span.inputs // span.stride)) if is_unpadded else 1
