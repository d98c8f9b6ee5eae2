"""Quick lower bounds on cycles and memory. A candidate that cannot win is never priced."""

from math import prod
from typing import NamedTuple

import numpy as np

from convlab.conv.formats import BYTES
from convlab.planner.arithmetic import Amount
from convlab.planner.job import Job
from convlab.planner.methods.base import Method
from convlab.planner.partition import Partition
from convlab.planner.problem import Span
from convlab.planner.rewrites import Effort, Efforts
from convlab.planner.scheme import Form, Scheme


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
    copied_bytes: int
    unsliced_bytes: int  # what all tiles together hold at some moment, however serial the plan

    def cycles(self, tiles: int) -> float:
        """For any partition over this many tiles or fewer."""
        alone = self.compute_cycles + self.copy_cycles + self.start_cycles  # nothing has to move
        return min(alone, self.compute_cycles / tiles + self.overhead(tiles))

    def overhead(self, tiles: Amount) -> Amount:
        moving = (self.move_cycles / tiles + self.sync_cycles) * (tiles > 1)
        return moving + self.copy_cycles / tiles + self.start_cycles


def of_form(job: Job, form: Form, methods: list[Method]) -> list[Floor]:
    """For each method: a floor under all of its variants, before any has been listed."""
    problem, spans = form.problem, [Span.of(axis) for axis in form.problem.axes]
    outputs = problem.output_elements
    read = problem.batch * problem.groups * problem.in_channels * prod(map(_inputs_read, spans))
    sizes = Sizes(problem.input_elements, problem.weight_elements, outputs, read)
    macs = outputs * problem.in_channels * problem.taps / prod(span.period for span in spans)
    floor = _floor(job, form.efforts, sizes, job.output_bytes, 0)
    return [floor._replace(compute_cycles=macs / method.peak(job)) for method in methods]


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
    return _floor(scheme.job, scheme.efforts, sizes, scheme.partials_bytes, compute)


def of_partition(
    scheme: Scheme, floor: Floor, partition: Partition, tiles: Amount, compute: Amount
) -> tuple[Amount, Amount]:
    """Cycles and bytes, given a bound on `compute`. Whatever tiles share, they must exchange."""
    target, sizes, size = scheme.job.target, floor.sizes, scheme.job.input_bytes
    readers, sharers, depth = partition.out_channels, partition.positions, partition.depth
    fetched = (readers - 1) * (sizes.inputs_read * size / 2) + (sharers - 1) * (
        sizes.weights * size
    )
    partials = sizes.outputs * BYTES[scheme.travel_type]
    exchanged = (fetched + (depth - 1) * partials) / target.exchange_bytes_per_cycle
    reducing = depth * (partials / target.reduce_bytes_per_cycle) / tiles
    reducing = (reducing + (target.sync_cycles + target.vertex_cycles)) * (depth > 1)
    syncing = (fetched > 0) * target.sync_cycles
    cycles = compute + floor.overhead(tiles) + exchanged / tiles + reducing + syncing
    blocks = (
        readers * (sizes.inputs_read * size) / partition.in_serial
        + sharers * (sizes.weights * size) / partition.steps
        + depth * (sizes.outputs * scheme.partials_bytes) / partition.out_serial
    )
    return cycles, np.maximum(blocks + floor.copied_bytes, floor.unsliced_bytes) / tiles


def _floor(job: Job, efforts: Efforts, sizes: Sizes, partials_bytes: int, compute: float) -> Floor:
    target = job.target
    operands = list(zip(efforts, sizes[:2]))
    copies = [size for effort, size in operands if effort != Effort.NONE]
    moves = [size * job.input_bytes for effort, size in operands if effort == Effort.MOVE]
    copied_bytes = sum(copies) * job.input_bytes
    arriving = max(moves, default=0)
    if efforts[2] == Effort.MOVE:
        copies.append(job.result_elements)
        moves.append((job.result_elements - job.zeros) * job.output_bytes)
    # Serial steps can cut up the input or the output, but never both.
    uncut = min(sizes.inputs_read * job.input_bytes, sizes.outputs * min(partials_bytes, 2))
    return Floor(
        sizes,
        compute,
        copy_cycles=sum(copies) * target.rearrange_cycles_per_element,
        move_cycles=sum(moves) / target.exchange_bytes_per_cycle,
        start_cycles=(len(copies) + 1) * target.vertex_cycles,
        sync_cycles=len(moves) * target.sync_cycles,
        copied_bytes=copied_bytes,
        unsliced_bytes=copied_bytes + max(arriving, uncut),
    )


def _inputs_read(span: Span) -> int:
    """All of them, unless a stride or a dilation may step over some."""
    taps_fill_gaps = span.tap_step == 1 and span.stride <= span.taps
    outputs_fill_gaps = span.stride == 1 and span.tap_step <= span.outputs
    if taps_fill_gaps or outputs_fill_gaps:
        return span.inputs
    is_unpadded = span.padding == 0 and span.input_step == 1
    return min(span.outputs, -(-span.inputs // span.stride)) if is_unpadded else 1
