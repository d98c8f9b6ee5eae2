"""For each kind of operator: where its results go, and what the tiles pay to make them.

The prices are the planner's. Nothing here was fitted to measured cycles.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convlab.conv.operations import Array
from convlab.conv.params import Shape
from convlab.conv.quantization import by_channel
from convlab.networks.running.graph import Instruction
from convlab.networks.running.operators import arithmetic
from convlab.networks.running.operators.table import BY_CHANNEL
from convlab.planner.cost import prices
from convlab.planner.plan import Plan
from convlab.planner.schedule.steps import Step
from convlab.planner.target import Target
from convlab.simulator.fast import traffic
from convlab.simulator.layouts.layout import Layout, even_shares
from convlab.simulator.trace import Event, Trace, per_tile

FIGURE_BYTES = 4  # partial results of a row are floats, whatever the tensor's type


class Spread(NamedTuple):
    """A tensor's place on the chip."""

    layout: Layout
    counts: Array  # its elements on each tile
    element_bytes: int = 0

    @property
    def bytes(self) -> Array:
        return self.counts * self.element_bytes


@dataclass
class Bill:
    """The steps of one node."""

    target: Target
    events: list[Event] = field(default_factory=list)
    plans: list[Plan] = field(default_factory=list)
    element_operations: int = 0
    buffers: dict[str, Any] = field(default_factory=dict)  # these stay until the node is done

    def spread(self, tiles: Array, grouping: Any = None) -> Spread:
        return Spread(Layout.lazy(tiles.shape, lambda: tiles, grouping), self.count(tiles))

    def count(self, tiles: Array) -> Array:
        return np.bincount(tiles.ravel(order="K"), minlength=self.target.tiles)

    def exchange(self, what: str, sent: Array, received: Array, phase: str = "exchange") -> None:
        """Bytes. A tile keeps what it receives."""
        self.buffers[f"arriving {what}"] = self.buffers.get(f"arriving {what}", 0) + received
        cycles = prices.exchange(self.target, sent, received)
        self.record(Step(f"send {what}", "exchange", phase), cycles, sent, received)

    def work(self, name: str, operations: Array, size: int, phase: str = "compute") -> None:
        """Each operation takes as long as streaming an element of `size` bytes."""
        self.element_operations += int(operations.sum())
        step = Step(name, "reduce" if phase == "reduce" else "compute", phase)
        self.record(step, prices.stream(self.target, operations * size))

    def copy(self, elements: Array) -> None:
        self.record(Step("copy", "compute", "rearrange"), prices.rearrange(self.target, elements))

    def include(self, trace: Trace, more: dict[str, Array]) -> None:
        """The steps of a simulated layer, during which the tiles hold some `more` buffers."""
        more = {name: sizes for name, sizes in more.items() if sizes.any()}
        for event in trace.events:
            if more:  # the event's own sizes may stop at the last tile in use
                sizes = per_tile(list(event.buffers.values()), self.target.tiles)
                event = event._replace(buffers=dict(zip(event.buffers, sizes)) | more)
            self.events.append(event)

    def record(self, step: Step, cycles: Any, sent: Any = 0, received: Any = 0) -> None:
        if cycles.any():
            self.events.append(Event(step, None, cycles, sent, received, dict(self.buffers)))


class Assignment(NamedTuple):
    each: Instruction
    inputs: Sequence[Any]  # values, as the operator was given them
    operands: Sequence[Spread]  # of the inputs that it works on
    shapes: Sequence[Shape]  # of the results
    size: int  # bytes of the widest element, in or out


def elementwise(bill: Bill, job: Assignment) -> list[Spread]:
    """The result lies as the first operand of its size does, and the others come to it."""
    shape = job.shapes[0]
    whole = [each for each in job.operands if prod(each.layout.shape) == prod(shape)]
    result = reshaped(whole[0], shape) if whole else evenly(shape, bill.target.tiles)
    fetch(bill, "operands", job.operands, result, job.each.node.op_type in BY_CHANNEL)
    passes = job.each.operator.effort * max(len(job.operands) - 1, 1)
    bill.work("elementwise", result.counts * (passes + _coding_passes(job)), job.size)
    return [result]


def reduction(bill: Bill, job: Assignment) -> list[Spread]:
    """Each tile reduces what it has of each row, and one tile for each row combines those."""
    owners, _ = _reduce(bill, job, job.each.operator.effort)
    return [bill.spread(owners.reshape(job.shapes[0]))]


def normalisation(bill: Bill, job: Assignment) -> list[Spread]:
    """Two figures of each row are reduced and sent back, and then each tile works in place."""
    for _ in range(2):
        owners, gathered = _reduce(bill, job, 1)
        bill.exchange("figures", gathered.received, gathered.sent, "reduce")
    others = (
        bill.spread(np.resize(owners, shape)) if prod(shape) else evenly(shape, bill.target.tiles)
        for shape in job.shapes[1:]
    )
    return [*elementwise(bill, job), *others]


def window(bill: Bill, job: Assignment) -> list[Spread]:
    """Axis by axis, an output goes where the middle of its window is, and the rest is fetched."""
    each, [source] = job.each, job.operands
    tiles, moved, reads = source.layout.tiles, np.zeros((2, bill.target.tiles)), 0 * source.counts
    windows = each.operator.function(*job.inputs, **each.attributes)  # type: ignore[misc]
    for number, taps in enumerate(windows):
        if number:
            bill.buffers[f"result of axis {number}"] = bill.count(tiles) * job.size
        homes = np.take(tiles, taps.inputs[:, taps.inputs.shape[1] // 2], taps.axis)
        moved += _halos(bill, tiles, homes, taps.inputs, taps.axis)
        tiles = homes
        reads = reads + bill.count(tiles) * taps.inputs.shape[1]
    result = bill.spread(tiles, source.layout.grouping)
    bill.exchange("halos", *moved * source.element_bytes)
    bill.work("windows", reads + result.counts * _coding_passes(job), job.size)
    return [result]


def view(bill: Bill, job: Assignment) -> list[Spread]:
    """A new shape for the same memory is free."""
    return [reshaped(job.operands[0], job.shapes[0])]


def shuffle(bill: Bill, job: Assignment) -> list[Spread]:
    """Each tile copies its own elements. Whoever reads them next pays to move them."""
    results = [bill.spread(sources - 1) for sources in _sources(job)]
    copied = sum(result.counts for result in results)
    bill.copy(copied)  # type: ignore[arg-type]
    bill.work("elementwise", copied * _coding_passes(job), job.size)  # type: ignore[arg-type]
    return results


def gather(bill: Bill, job: Assignment) -> list[Spread]:
    """The result is spread evenly, and each element is sent to its place."""
    [sources], result = _sources(job), evenly(job.shapes[0], bill.target.tiles)
    moved = traffic.rearrangement(
        sources.ravel() - 1, result.layout.tiles.ravel(), bill.target.tiles
    )
    bill.exchange("elements", moved.sent * job.size, moved.received * job.size, "rearrange")
    bill.copy(result.counts)
    return [result]


KINDS: dict[str, Callable[[Bill, Assignment], list[Spread]]] = {
    kind.__name__: kind
    for kind in (elementwise, reduction, normalisation, window, view, shuffle, gather)
}


def evenly(shape: Shape, tiles: int) -> Spread:
    return Spread(Layout.linear(shape, tiles), even_shares(prod(shape), tiles))


def reshaped(spread: Spread, shape: Shape) -> Spread:
    if spread.layout.shape == shape:
        return spread
    return spread._replace(layout=Layout.lazy(shape, lambda: spread.layout.tiles.reshape(shape)))


def rearranged(spread: Spread, shape: Shape, arrange: Callable[[Array], Array]) -> Spread:
    """The same elements on the same tiles, with the axes in another order."""
    layout = Layout.lazy(shape, lambda: arrange(spread.layout.tiles), spread.layout.grouping)
    return spread._replace(layout=layout)


def fetch(
    bill: Bill, what: str, operands: Sequence[Spread], result: Spread, per_channel: bool = False
) -> None:
    """Bring each element of the operands to every tile that needs it."""
    moved, shape = np.zeros((2, bill.target.tiles)), result.layout.shape
    for operand in operands:
        if operand.layout is result.layout or not operand.element_bytes or not prod(shape):
            continue
        sources = operand.layout.tiles
        if per_channel and sources.ndim == 1:
            sources = by_channel(np.repeat(sources, shape[1] // len(sources)), len(shape))
        sources = sources.reshape((1,) * (len(shape) - sources.ndim) + sources.shape)
        if sources.shape == shape:
            amounts = traffic.rearrangement(sources, result.layout.tiles, bill.target.tiles)
        else:
            axes = [axis for axis, size in enumerate(shape) if sources.shape[axis] != size]
            elements, readers = _meetings(_as_rows(result.layout.tiles, axes))
            amounts = _deliveries(bill, sources.ravel(), elements, readers)
        moved += np.multiply(amounts, operand.element_bytes)
    bill.exchange(what, *moved)


def _reduce(bill: Bill, job: Assignment, effort: int) -> tuple[Array, traffic.Traffic]:
    """The tile that is left with each row's figure, and the bytes that travelled."""
    source, rows = job.operands[0], _rows(job)
    if not rows.size:
        nothing = 0 * source.counts
        return evenly((len(rows),), bill.target.tiles).layout.tiles, traffic.Traffic(
            nothing, nothing
        )
    # Rows that share their tiles take turns, so that no one tile combines them all.
    numbers = np.arange(len(rows))
    owners = rows[numbers, numbers * 7919 % rows.shape[1]]
    row, holder = _meetings(rows)
    is_away = owners[row] != holder
    sent, received = (bill.count(tiles[is_away]) * FIGURE_BYTES for tiles in (holder, owners[row]))
    bill.buffers["partial results"] = bill.count(holder) * FIGURE_BYTES
    bill.work("reduce rows", source.counts * effort, job.size)
    bill.exchange("partial results", sent, received, "reduce")
    bill.work("combine", received / FIGURE_BYTES, FIGURE_BYTES, "reduce")
    return owners, traffic.Traffic(sent, received)


def _rows(job: Assignment) -> Array:
    """The tiles of the first operand, with a row for each set of elements that belong together."""
    each, tiles = job.each, job.operands[0].layout.tiles
    name, given, every = each.node.op_type, each.attributes, range(tiles.ndim)
    if name == "GroupNormalization":
        return tiles.reshape(len(tiles) * given["num_groups"], -1)
    if name.startswith("Reduce"):
        axes = given.get("axes", [*job.inputs, None][1])
        if axes is None or not len(axes):
            axes = [] if given.get("noop_with_empty_axes") else every
    elif name.startswith(("Global", "Instance")):
        axes = every[2:]
    elif name == "CumSum":
        axes = np.ravel(job.inputs[1])
    elif name.startswith("Arg"):
        axes = [given.get("axis", 0)]
    elif each.operator.function in (arithmetic.softmax, arithmetic.log_softmax):
        axes = [given.get("axis", -1)]
    else:
        first = 0 if name == "DynamicQuantizeLinear" else 1 if name.endswith("Softmax") else -1
        axes = every[given.get("axis", first) :]
    return _as_rows(tiles, sorted({every[axis] for axis in axes}))


def _as_rows(tiles: Array, axes: Sequence[int]) -> Array:
    kept = [axis for axis in range(tiles.ndim) if axis not in axes]
    lengths = (prod(tiles.shape[axis] for axis in group) for group in (kept, axes))
    return tiles.transpose(*kept, *axes).reshape(*lengths)


def _meetings(rows: Array) -> tuple[Array, Array]:
    """Each row with each tile that appears in it, once. Neighbours mostly share a tile."""
    starts = np.flatnonzero(_is_new(rows))
    return _distinct(starts // rows.shape[1], rows.ravel()[starts])


def _is_new(numbers: Array) -> Array:
    """Where a number differs from the one before it in its row."""
    is_new = np.ones(numbers.shape, bool)
    np.not_equal(numbers[..., 1:], numbers[..., :-1], out=is_new[..., 1:])
    return is_new


def _distinct(elements: Array, tiles: Array) -> tuple[Array, Array]:
    pairs = np.sort(elements << 20 | tiles)
    pairs = pairs[_is_new(pairs)]
    return pairs >> 20, pairs & 2**20 - 1


def _deliveries(bill: Bill, sources: Array, elements: Array, readers: Array) -> traffic.Traffic:
    """An element is sent once, however many other tiles read it. `elements` are in order."""
    is_away = sources[elements] != readers
    wanted = elements[is_away]
    sent = sources[wanted[_is_new(wanted)]]
    return traffic.Traffic(bill.count(sent), bill.count(readers[is_away]))


def _halos(bill: Bill, tiles: Array, homes: Array, inputs: Array, axis: int) -> traffic.Traffic:
    elements, readers, after = [], [], prod(tiles.shape[axis + 1 :])
    for column in inputs.T:
        away = np.flatnonzero(np.take(tiles, column, axis) != homes)
        before, output, rest = np.unravel_index(
            away, (prod(tiles.shape[:axis]), len(column), after)
        )
        elements.append((before * tiles.shape[axis] + column[output]) * after + rest)
        readers.append(homes.ravel()[away])
    pairs = _distinct(np.concatenate(elements), np.concatenate(readers))
    return _deliveries(bill, tiles.ravel(), *pairs)


def _sources(job: Assignment) -> list[Array]:
    """Run the operator on tile numbers, counted from 1 so that 0 marks what is new."""
    each, inputs = job.each, list(job.inputs)
    for at, operand in zip(each.data, job.operands):
        inputs[at] = operand.layout.tiles + 1
    if each.node.op_type == "NonZero":  # an index comes from the tile that has its element
        return [np.broadcast_to(inputs[0][job.inputs[0] != 0], job.shapes[0])]
    if each.node.op_type == "Pad":
        inputs[2:3] = [None] * len(inputs[2:3])
    moves = {key: each.attributes[key] for key in each.attributes.keys() - {"value", "reduction"}}
    return replace(each, attributes=moves).compute(inputs)


def _coding_passes(job: Assignment) -> int:
    """A quantised operator turns codes into real numbers, and back."""
    return 2 * (len(job.operands) + 1) if job.each.unwrapped.operands else 0
