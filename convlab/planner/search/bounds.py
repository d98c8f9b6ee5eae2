"""Quick lower bounds on cycles and on bytes. A candidate that cannot win is never priced.

A partition holds the input a times over, the weights b times and the output c times, on
a × b × c tiles for each group. Every copy costs something, and at best the tiles share it equally.
"""

from functools import reduce
from itertools import compress
from math import ceil, inf, prod
from typing import NamedTuple

import numpy as np

from convlab.conv import BYTES
from convlab.planner.arithmetic import SLACK, Amount, product, round_up_to
from convlab.planner.cost import prices
from convlab.planner.methods import METHODS
from convlab.planner.methods.base import Method
from convlab.planner.request.request import Request
from convlab.planner.rewriting.problem import Span
from convlab.planner.rewriting.rewrites import Effort, Efforts
from convlab.planner.schedule import reduction
from convlab.planner.schedule.partition import Partition
from convlab.planner.schedule.scheme import Form, Scheme, Work
from convlab.planner.search.space import CHANNELS

Triple = tuple[float, float, float]  # for input, weights and output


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

    def unsliced(self) -> tuple[float, float]:
        """What all tiles together hold at some moment, however serial the plan."""
        shares = [count * self.request.input_bytes for count in self.sizes[:2]]
        return self._least(shares, 1, 0) / SLACK, sum(self.request.tensor_bytes) / SLACK

    def on_a_tile(self, tiles: int) -> tuple[int, int]:
        """For any partition over this many tiles or fewer."""
        size = self.request.input_bytes
        shares = [-(-count // (tiles * self.grain)) * self.grain * size for count in self.sizes[:2]]
        temporary = ceil(self._least(shares, tiles, self.grouping * size) / SLACK)
        first, second, result = (-(-count // tiles) for count in self.request.elements)
        return temporary, (first + second) * size + result * self.request.output_bytes

    def with_copies(self, whole: Work, most: Triple, tiles: int, serial_key: str | None) -> float:
        """Temporary bytes for one kind of serial split, given that tiles repeat their blocks."""
        sizes, size = self.sizes, self.request.input_bytes
        inputs, weights = sizes.inputs_read * size, sizes.weights * size
        sums, ins, outs = sizes.outputs * self.partials_bytes, whole.in_groups, whole.out_groups
        copied = sum(count * size for count, effort in zip(sizes[:2], self.efforts) if effort)
        running = min(sums, sizes.outputs * self.request.output_bytes) * bool(self.efforts[2])
        kept, blocks = {
            None: (0, [inputs, weights, sums]),
            CHANNELS[0]: (sums, [inputs / ins, weights / ins, sums]),
            CHANNELS[1]: (running, [inputs, weights / outs, sums / outs]),
        }[serial_key]
        used = min(tiles, whole.groups * prod(most))
        repeats = extra_copies(blocks, most, used / whole.groups)
        return (copied + kept + sum(blocks) + repeats) / (used * SLACK)

    def _least(self, shares: list[int], tiles: int, weights: int) -> float:
        request, sizes = self.request, self.sizes
        copied = sum(share for share, effort in zip(shares, self.efforts) if effort)
        moved = [share for share, effort in zip(shares, self.efforts) if effort == Effort.MOVE]
        inputs = sizes.inputs_read * request.input_bytes
        sums = sizes.outputs * self.partials_bytes
        running = returning = 0
        if self.efforts[2]:  # while the result is put in order, tiles hold both forms of it
            running = min(sums, sizes.outputs * request.output_bytes)
            returning = self.result_elements * request.output_bytes
        # Serial steps cut up the input, and keep a running sum, or else they cut up the output.
        uncut = min(2 * sums, inputs + running) / tiles + weights
        return max(copied + max([*moved, uncut]), (running + returning) / tiles)

    @property
    def result_elements(self) -> int:
        """Of a result that has to be put in order."""
        return self.request.elements[2] if self.efforts[2] == Effort.MOVE else self.sizes.outputs

    def of_partition(self, scheme: Scheme, splits: Partition, tiles: Amount) -> list[Amount]:
        """On at most `tiles`: temporary bytes, those that no serial step saves, and resident."""
        whole, sizes, request = scheme.whole, self.sizes, self.request
        size, grain, tiles = request.input_bytes, self.grain, tiles * SLACK
        halos = product(*map(_halo, scheme.spans, splits.field, splits.kernel))
        groups, batch = _waste(whole.groups, splits.groups), _waste(whole.batch, splits.batch)
        ins = _waste(whole.in_groups, splits.in_channels * splits.in_serial) * groups
        outs = _waste(whole.out_groups, splits.out_channels * splits.out_serial)
        last_ins = _last_step(whole.in_groups, splits.in_channels, splits.in_serial)
        last_outs = _last_step(whole.out_groups, splits.out_channels, splits.out_serial)
        field = product(*map(_waste, whole.outputs, splits.field), batch)
        weights = product(ins, outs, *map(_waste, whole.taps, splits.kernel))
        parts = [
            (ins * field, splits.in_serial, last_ins),
            (weights, splits.steps, last_ins * last_outs),
        ]
        copied, arriving, resident = 0, [0], 0
        for which, role in enumerate(scheme.roles):
            (waste, slices, last), effort = parts[role], self.efforts[role]
            grains = waste * (sizes[role] / grain) / (tiles * slices)
            share = (np.ceil(grains) * (slices - 1) + np.ceil(grains * last)) * (grain * size)
            if effort:
                copied = copied + share
                arriving += [share] * (effort == Effort.MOVE)
            own = np.ceil(request.elements[which] / tiles) * size if effort else share
            resident = resident + own
        kept, sums = copied + reduce(np.maximum, arriving), product(groups, outs, field)
        finished = product(sums, sizes.outputs, 1 + (last_outs - 1) / splits.out_serial)
        finished = result = np.ceil(finished / tiles)
        if self.efforts[2] == Effort.MOVE:
            result = np.ceil(request.elements[2] / tiles)
        result = result * request.output_bytes
        if self.efforts[2]:
            running = finished * min(self.partials_bytes, request.output_bytes)
            kept = np.maximum(kept, running + result)
        blocks = self._blocks(splits, product(ins, batch, halos), weights, sums) / tiles
        if np.any(splits.in_serial > 1):  # the running sum
            blocks = blocks + finished * self.partials_bytes
        in_place = [self.efforts[role] == Effort.NONE for role in scheme.roles]
        idle = sum(compress(request.idle, in_place)) * size
        return [np.maximum(kept, copied + blocks), kept, resident + result + idle / tiles]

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


def extra_copies(costs: list[float], most: Triple, tiles: float) -> float:
    """The least cost of the copies beyond the first, if their counts multiply to `tiles`.

    The sum is least when each tensor's copies cost the same. One that cannot have that many
    copies takes what it can, and leaves the rest to the others.
    """
    if tiles <= 1 or not all(costs):
        return 0
    dearest = sorted(zip(costs, most), key=prod)
    spent, left = -sum(costs), tiles * prod(costs)
    for number, (cost, copies) in enumerate(dearest):
        each = min(left ** (1 / (3 - number)), cost * copies)
        spent, left = spent + each, left / each
    return max(spent, 0)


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


def _last_step(size: int, parallel: Amount, serial: Amount) -> Amount:
    """Tile 0's last slice of channels, over its others. It is short only if no tile follows it."""
    if np.ndim(serial) == 0 and serial == 1:
        return 1
    return np.where(parallel == 1, size / np.ceil(size / serial) - (serial - 1), 1)


def _waste(size: int, parts: Amount) -> Amount:
    """How many times the average chunk the largest one is."""
    return np.ceil(size / parts) * parts / size


class Floor(NamedTuple):
    """Costs that no partition escapes. Cycles are those of all tiles together, unless said."""

    memory: MemoryFloor
    groups: int
    copy_cycles: float  # rearranging, and finishing each output once
    move_cycles: float
    start_cycles: float  # overheads, which every tile pays in full
    sync_cycles: float  # likewise
    sharing_cycles: Triple  # for one more copy of each tensor
    compute_cycles: float = 0
    pass_cycles: float = 0  # what one pass costs besides its positions
    loading_cycles: float = 0  # that, for all passes: every copy of the weights pays it again
    most_copies: Triple = (inf, inf, inf)

    def cycles(self, tiles: float) -> float:
        """For any partition over this many tiles or fewer."""
        alone = self.compute_cycles + self.copy_cycles  # nothing has to move
        tiles = min(tiles, self.groups * prod(self.most_copies))
        once = alone + self.move_cycles
        shared = (once + self._sharing(tiles, once)) / tiles
        return min(alone, shared + self.sync_cycles) + self.start_cycles

    def least_tiles(self, cycles: float) -> float:
        """How many a partition needs, if it is to take no longer than this."""
        alone = self.compute_cycles + self.copy_cycles
        if alone + self.start_cycles <= cycles:
            return 1
        once, left = alone + self.move_cycles, cycles - self.start_cycles - self.sync_cycles
        tiles = 1.0
        for _ in range(3):  # more tiles mean more copies, and those need more tiles again
            tiles = (once + self._sharing(tiles, once)) / left if left > 0 else inf
        return tiles

    def _sharing(self, tiles: float, once: float) -> float:
        inputs, weights, output = self.sharing_cycles
        # A copy that cost more than all the rest would make fewer tiles faster than more.
        costs = [min(cost, once) for cost in (inputs, weights + self.loading_cycles, output)]
        return extra_copies(costs, self.most_copies, tiles / self.groups)

    def overhead(self, tiles: Amount) -> Amount:
        """For one tile of several."""
        in_full = self.start_cycles + self.sync_cycles
        return (self.copy_cycles + self.move_cycles) / tiles + in_full


def of_form(request: Request, form: Form, methods: list[Method]) -> list[Floor]:
    """For each method: a floor under all of its variants, before any has been listed."""
    problem, spans = form.problem, [Span.of(axis) for axis in form.problem.axes]
    outputs = problem.output_elements
    read = problem.batch * problem.groups * problem.in_channels * prod(map(_inputs_read, spans))
    sizes = Elements(problem.input_elements, problem.weight_elements, outputs, read)
    macs = outputs * problem.in_channels * problem.taps / prod(span.period for span in spans)
    memory = MemoryFloor(request, form.efforts, sizes, BYTES["half"])
    floor = _floor(memory, problem.groups, BYTES["half"], inf, casts=False)
    return [floor._replace(compute_cycles=macs / way.peak_on(request, problem)) for way in methods]


def of_scheme(scheme: Scheme) -> Floor:
    whole, (groups, ins, outs) = scheme.whole, scheme.vertex.grouping
    pairs = whole.groups * whole.in_groups * whole.out_groups
    positions = whole.batch * prod(whole.outputs)
    channels = whole.batch * whole.groups * groups * whole.in_groups * ins
    sizes = Elements(
        channels * prod(whole.inputs),
        pairs * groups * ins * outs * prod(whole.taps),
        positions * whole.groups * groups * whole.out_groups * outs,
        channels * prod(map(_inputs_read, scheme.spans)),
    )
    grain, least = scheme.input_grain, groups * ins * outs * whole.taps[-1]
    memory = MemoryFloor(scheme.request, scheme.efforts, sizes, scheme.partials_bytes, grain, least)
    floor = _floor(memory, whole.groups, BYTES[scheme.travel_type], grain, scheme.casts_result)
    passes = pairs * prod(-(-taps // step) for taps, step in zip(whole.taps, scheme.taps_per_pass))
    each = METHODS[scheme.vertex.method].least_pass_cycles(scheme)
    compute = passes * (streaming(scheme, positions / prod(scheme.periods)) + each)
    most = (whole.out_groups, positions, whole.in_groups * prod(whole.taps[:-1]))
    return floor._replace(
        compute_cycles=float(compute),
        pass_cycles=each,
        loading_cycles=passes * each,
        most_copies=most,
    )


def streaming(scheme: Scheme, positions: Amount) -> Amount:
    """The least that one pass spends on this many positions."""
    if METHODS[scheme.vertex.method].shares_positions:
        positions = round_up_to(positions, scheme.request.target.workers)
    return positions * scheme.vertex.position_cycles


def cycles_of_partition(
    scheme: Scheme, floor: Floor, partition: Partition, tiles: Amount, compute: Amount
) -> Amount:
    """For a partition over several tiles, given a bound on one tile's `compute` cycles."""
    request, target, depth = scheme.request, scheme.request.target, partition.depth
    inputs, weights, output = floor.sharing_cycles
    fetching = (partition.out_channels - 1) * inputs + (partition.positions - 1) * weights
    stages = reduction.stage_count(depth, request.options.enable_multi_stage_reduce)
    starting = ((fetching > 0) + stages) * target.sync_cycles + stages * target.vertex_cycles
    return compute + floor.overhead(tiles) + (fetching + (depth - 1) * output) / tiles + starting


def _floor(memory: MemoryFloor, groups: int, travel_bytes: int, grain: float, casts: bool) -> Floor:
    """All but the compute. `travel_bytes` is the size of a partial sum between tiles."""
    request, efforts, sizes = memory[:3]
    target, size = request.target, request.input_bytes
    rate = target.exchange_bytes_per_cycle
    travelling = sizes.outputs * travel_bytes
    copies = [count for effort, count in zip(efforts, sizes[:2]) if effort != Effort.NONE]
    moves = [count * size for effort, count in zip(efforts, sizes[:2]) if effort == Effort.MOVE]
    jobs = [count * prices.copy_cycles(target, size, grain) for count in copies]
    if efforts[2] != Effort.NONE:
        result = memory.result_elements
        jobs.append(result * prices.copy_cycles(target, request.output_bytes))
        if request.updates_weights:
            jobs.append(result * request.output_bytes / target.reduce_bytes_per_cycle)
    if efforts[2] == Effort.MOVE:
        moves.append((request.elements[2] - request.idle[2]) * request.output_bytes)
    if dilating := prices.dilating_cycles(request):
        jobs.append(dilating)
    adding = travelling / target.reduce_bytes_per_cycle
    casting = min(sizes.outputs * BYTES["float"] / target.memory_bytes_per_cycle, adding) * casts
    return Floor(
        memory,
        groups,
        copy_cycles=sum(jobs) + casting,
        move_cycles=sum(moves) / rate,
        start_cycles=(len(jobs) + 1) * target.vertex_cycles,
        sync_cycles=len(moves) * target.sync_cycles,
        sharing_cycles=(
            sizes.inputs_read * size / 2 / rate,  # a pair of tiles may share its bus
            sizes.weights * size / rate,
            travelling / rate + adding,
        ),
    )


def _inputs_read(span: Span) -> int:
    """All of them, unless a stride or a dilation may step over some."""
    taps_fill_gaps = span.tap_step == 1 and span.stride <= span.taps
    outputs_fill_gaps = span.stride == 1 and span.tap_step <= span.outputs
    if taps_fill_gaps or outputs_fill_gaps:
        return span.inputs
    is_unpadded = span.padding == 0 and span.input_step == 1
    return min(span.outputs, -(-span.inputs // span.stride)) if is_unpadded else 1
