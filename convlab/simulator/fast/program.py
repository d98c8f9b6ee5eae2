"""Turn a plan into steps, and count each tile's bytes, cycles and memory in them.

Nothing here is copied from the plan's estimate. Amounts come from where each element is stored
and which tile needs it; only the prices are shared with the planner.
"""

from functools import lru_cache

import numpy as np

from convlab._support import ConvLabError
from convlab.conv import BYTES, Array
from convlab.planner import INPUT, WEIGHTS, Effort, Plan, Step
from convlab.planner.arithmetic import Amount, ceil_divide
from convlab.planner.cost import memory, prices
from convlab.planner.rewriting.rewrites import CombineGroups
from convlab.planner.schedule import steps
from convlab.planner.schedule.partition import largest_work
from convlab.planner.schedule.scheme import Work
from convlab.simulator.fast import traffic
from convlab.simulator.layouts.layout import Layout, even_shares
from convlab.simulator.layouts.placement import Spread, is_as_wanted, undone, wanted
from convlab.simulator.layouts.tiling import OUTPUT, Tiling
from convlab.simulator.trace import Event, Trace, per_tile

MOST_CYCLES = 2**62  # of all tiles together, for a trace counts in 64 bits
_NOT_YET_MADE = ("partial sums", "method scratch")
LARGEST_REMEMBERED = 4000  # serial steps × tiles, for a trace of a megabyte or two
Given = Layout | Spread | None


class Program:
    def __init__(self, tiling: Tiling, reduces: bool = True) -> None:
        self.tiling, self.plan, self.reduces = tiling, tiling.plan, reduces
        self.scheme, self.request, self.target = tiling.scheme, self.plan.request, self.plan.target
        self.tiles, self.splits = self.plan.tiles_used, self.plan.partition
        self.held = dict.fromkeys(memory.Holdings._fields, np.zeros(self.tiles))
        self.resident: list[Array] = []
        self.events: list[tuple[Event, str]] = []  # each with its period in `memory.lifetimes`
        self.serial_step: int | None = None
        self.period = "before"
        self.deliveries: dict[tuple, traffic.Delivery] = {}

    def trace(self, foreign: dict[int, Layout | Spread]) -> Trace:
        """Count everything. `foreign` has the place of an operand that is not as the plan wants."""
        if self.plan.cycles * self.target.tiles > MOST_CYCLES:
            raise ConvLabError(
                f"{self.plan.cycles:,} cycles on each of {self.target.tiles:,} tiles are over the "
                f"{MOST_CYCLES:,} that a run can count; lower the costs in {self.target!r}"
            )
        self._record(steps.DILATE, np.full(self.tiles, prices.dilate(self.request, self.tiles)))
        for which in (0, 1):
            self._rearrange_operand(which, foreign.get(which))
        works = [self.tiling.work(step) for step in range(self.splits.steps)]
        for step, work in enumerate(works):
            self.period = "compute"
            self._send_operands(step, work)
            self._convolve(work)
            self.period = "reduce"
            self._gather_slice(self._reduce(work))
        self.serial_step = None
        is_cast = self.splits.depth > 1 and self.splits.in_serial == 1  # by the reduction
        if self.scheme.casts_result and not is_cast:
            self._record(steps.CAST_RESULT, prices.cast_result(self.target, self.held["finished"]))
        self.period = "after"
        self._finish()
        resident = per_tile(self.resident, self.target.tiles).sum(axis=0)
        return Trace(self._with_buffers(works), resident)

    def _rearrange_operand(self, which: int, given: Given) -> None:
        role, size = self.scheme.roles[which], self.request.input_bytes
        effort = Effort.MOVE if given else self.scheme.efforts[role]
        start, stop = self.tiling.dealt(role)[1].reshape(2, -1, self.tiles)
        stored = (stop - start).sum(axis=0, dtype=float) * self.scheme.input_grain
        move, copy = self.scheme.rearranging_steps(which)
        if effort == Effort.MOVE:
            given = given or wanted(self.plan, which)
            if isinstance(given, Layout):
                moved = traffic.gathering(self.tiling, which, given.tiles)
            else:
                moved = traffic.rearrangement(self.plan, which, given.regions)
            self.resident.append(_counts(given, self.target.tiles) * size)
            self._exchange(move, moved, size)
            self.held["arriving"] = np.maximum(self.held["arriving"], stored)
        else:
            real = stored
            if effort == Effort.COPY and self.scheme.form.has(CombineGroups):
                real = stored / self.scheme.input_grain * self.scheme.most_real(role)
            elif effort == Effort.COPY:  # the zeros of padding exist only in the copy
                real = self.tiling.holders(role).counts(self.tiles)
            idle = even_shares(self.request.idle[which], self.tiles)
            self.resident.append((real + idle) * size)
        if effort != Effort.NONE:
            self._record(copy, prices.rearrange(self.target, stored, size, self.scheme.input_grain))
            self.held["rearranged"] = self.held["rearranged"] + stored

    def _send_operands(self, step: int, work: Work) -> None:
        roles = [INPUT, WEIGHTS]
        if self.splits.out_serial > 1:  # the input is sent once, before the first serial step
            roles.remove(INPUT)
            if step == 0:
                self._deliver(steps.BROADCAST, [INPUT], work)
        self.serial_step = step
        if self.splits.steps > 1:
            grains = sum(self._delivery(role, work).stored for role in roles)
            sliced, size = grains * self.scheme.input_grain, self.request.input_bytes
            self._record(steps.SLICE, prices.rearrange(self.target, sliced, size))
            self.held["sliced"] = np.maximum(self.held["sliced"], sliced)
        self._deliver(steps.SEND, roles, work)

    def _delivery(self, role: int, work: Work) -> traffic.Delivery:
        """Serial steps in which the tiles have the same numbers of channels are alike."""
        alike = role, np.array([work.in_groups, work.out_groups]).tobytes()
        if alike not in self.deliveries:
            self.deliveries[alike] = traffic.delivery(self.tiling, role, self.serial_step or 0)
        return self.deliveries[alike]

    def _deliver(self, step: Step, roles: list[int], work: Work) -> None:
        grain_bytes = self.scheme.input_grain * self.request.input_bytes
        sent, received, on_bus = np.zeros((3, self.tiles))
        for role in roles:
            delivery = self._delivery(role, work)
            block = (self.scheme.input_block, self.scheme.weights_block)[role](work)
            # Zeros that the method needs are not sent, but take as long to write.
            written = block * self.request.input_bytes - delivery.local * grain_bytes
            is_shared = role == INPUT and self.splits.out_channels % 2 == 0
            sent += delivery.sent * grain_bytes
            received += delivery.received * grain_bytes
            on_bus += written / 2 if is_shared else written
        self._record(step, prices.exchange(self.target, sent, on_bus), sent, received)

    def _convolve(self, work: Work) -> None:
        if self.scheme.casts_operands:
            self._record(steps.CAST_OPERANDS, prices.cast_operands(self.scheme, work))
        self._record(steps.CONVOLVE, prices.convolve(self.scheme, work))

    def _reduce(self, work: Work) -> Array:
        """Return how many finished outputs each tile is left with."""
        kept, size = self.scheme.partials_block(work).astype(int), BYTES[self.scheme.travel_type]
        stages = self.scheme.stages(self.splits.depth)
        for number, addition in enumerate(traffic.additions(self.tiling, kept)):
            send, add = steps.reducing(number)
            kept = addition.piece.size
            if self.reduces:
                self._exchange(send, addition.traffic, size)
                self._record(add, prices.add(self.target, addition.summed * size))
                self.held["incoming"] = np.maximum(self.held["incoming"], stages[number].room(kept))
        return kept

    def _gather_slice(self, piece: Array) -> None:
        target, sum_bytes = self.target, self.scheme.partials_bytes
        if self.splits.in_serial > 1:
            self._record(steps.ACCUMULATE, prices.add(target, piece * sum_bytes))
            self.held["finished"] = piece
            return
        if self.splits.out_serial > 1:
            self._record(steps.STORE, prices.rearrange(target, piece, self.request.output_bytes))
        self.held["finished"] = self.held["finished"] + piece

    def _finish(self) -> None:
        request, size = self.request, self.request.output_bytes
        effort, share = self.scheme.efforts[2], self.held["finished"]
        move, copy = steps.rearranging(request.names[2])
        if effort == Effort.MOVE:
            evenly = wanted(self.plan, OUTPUT).regions
            self._exchange(move, traffic.rearrangement(self.plan, OUTPUT, evenly)[::-1], size)
            share, zeros = even_shares(request.elements[2], self.tiles), np.zeros(self.tiles)
        else:
            zeros = even_shares(request.idle[2], self.tiles)
            self._record(steps.WRITE_ZEROS, prices.stream(self.target, zeros * size))
        self.resident.append((share + zeros) * size)
        if effort != Effort.NONE:
            self.held["returning"] = share
            self._record(copy, prices.rearrange(self.target, share, size))
        if request.updates_weights:
            self._record(steps.UPDATE, prices.add(self.target, share * size))

    def _exchange(self, step: Step, moved: traffic.Traffic, size: int) -> None:
        sent, received = np.multiply(moved, size)
        self._record(step, prices.exchange(self.target, sent, received), sent, received)

    def _record(self, step: Step, cycles: Array, sent: Amount = 0, received: Amount = 0) -> None:
        if cycles.any():
            event = Event(step, self.serial_step, cycles, sent, received, {})
            self.events.append((event, self.period))

    def _with_buffers(self, works: list[Work]) -> tuple[Event, ...]:
        held = memory.Holdings(**self.held)
        roomy = map(self._with_margins, works)
        lives = [memory.lifetimes(self.scheme, self.splits, work, held) for work in roomy]
        events = []
        for event, period in self.events:
            buffers = lives[event.serial_step or 0][period]
            if period == "compute" and event.step != steps.CONVOLVE:
                buffers = {name: buffers[name] for name in buffers if name not in _NOT_YET_MADE}
            events.append(event._replace(buffers=buffers))
        return tuple(events)

    def _with_margins(self, work: Work) -> Work:
        """Tiles share a program, so one at the field's edge has as much room for halos as any."""
        most = largest_work(self.scheme, self.splits).inputs
        windows = (
            ceil_divide(span.window(outputs, taps), span.input_step)
            for span, outputs, taps in zip(self.scheme.spans, work.outputs, work.taps)
        )
        return work._replace(inputs=tuple(map(np.minimum, windows, most)))


def trace_of(plan: Plan, *given: Given, with_halos: bool = True, reduces: bool = True) -> Trace:
    """Count a run whose two operands are where `given` says. None stands for a plain array."""
    placed = {which: place for which, place in enumerate(given) if place}
    foreign = {n: place for n, place in placed.items() if not is_as_wanted(plan, n, place)}
    if plan.is_empty:  # there are no steps, but the tensors still have to be stored
        rooms, tiles = dict[str, Amount](plan.resident), plan.target.tiles
        for which, place in foreign.items():
            rooms[plan.request.names[which]] = _counts(place, tiles) * plan.request.input_bytes
        return Trace((), sum(rooms.values(), np.zeros(tiles, int)).astype(int))
    is_usual = reduces and with_halos and not foreign
    if not is_usual or plan.partition.steps * plan.target.tiles > LARGEST_REMEMBERED:
        return Program(Tiling(plan, with_halos=with_halos), reduces).trace(foreign)
    trace = _usual_trace(plan)
    return Trace(trace.events, trace.resident.copy())  # whose tables are the caller's to change


def _counts(place: Layout | Spread, tiles: int) -> Array:
    if isinstance(place, Layout):
        return np.bincount(place.tiles.ravel(), minlength=tiles)
    return place.regions.counts(tiles)


@lru_cache(maxsize=64)
def _usual_trace(plan: Plan) -> Trace:
    return Program(Tiling(plan)).trace({})


layer_trace = lru_cache(maxsize=256)(trace_of)  # for networks, which repeat their layers


def forget_traces() -> None:
    for remembered in (_usual_trace, layer_trace, wanted, undone):
        remembered.cache_clear()
