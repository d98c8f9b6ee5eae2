"""A function named after each kind of operator: where its results go, and what the tiles pay.

The prices are the planner's. Nothing here was fitted to measured cycles.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from convlab.conv import Array, Shape
from convlab.networks.graph import Node
from convlab.networks.operators.products import Arrangement
from convlab.planner import Plan, Step, Target
from convlab.planner.cost import prices
from convlab.simulator.layouts.placement import Spread
from convlab.simulator.layouts.regions import Regions, concatenate
from convlab.simulator.trace import Event, Trace

FIGURE_BYTES = 4  # partial results of a row are floats, whatever the tensor's type
MOST_BOXES = 2**18  # a view or a shuffle that would leave more crumbs is gathered instead
remembered = lru_cache(maxsize=512)  # networks repeat their blocks, and so their regions
reshaped = remembered(Regions.reshape)
taken = remembered(lambda regions, axis, kept: regions.take(axis, np.array(kept, int)))


@dataclass
class Bill:
    """The steps of one fused node."""

    target: Target
    events: list[Event] = field(default_factory=list)
    plans: list[Plan] = field(default_factory=list)
    element_operations: int = 0  # arithmetic, apart from multiply-accumulates
    memory_bytes: int = 0  # read and written, apart from layers and exchanges
    buffers: dict[str, Any] = field(default_factory=dict)  # these stay until the node is done

    def count(self, regions: Regions) -> Array:
        return regions.counts(self.target.tiles)

    def exchange(self, what: str, sent: Array, received: Array, phase: str = "exchange") -> None:
        """Bytes. A tile keeps what it receives."""
        self.buffers[f"arriving {what}"] = self.buffers.get(f"arriving {what}", 0) + received
        cycles = prices.exchange(self.target, sent, received)
        self.record(Step(f"send {what}", "exchange", phase), cycles, sent, received)

    def work(
        self, name: str, elements: Array, effort: int, size: int, phase: str = "compute"
    ) -> None:
        """One pass. Each operation takes as long as streaming an element of `size` bytes."""
        self.element_operations += int(elements.sum()) * effort
        self.memory_bytes += int(elements.sum()) * 2 * size * (effort > 0)
        step = Step(name, "reduce" if phase == "reduce" else "compute", phase)
        self.record(step, prices.stream(self.target, elements * effort * size))

    def copy(self, elements: Array, size: int) -> None:
        self.memory_bytes += int(elements.sum()) * 2 * size
        self.record(Step("copy", "compute", "rearrange"), prices.rearrange(self.target, elements))

    def include(self, plan: Plan, trace: Trace, copies: Array) -> None:
        """The steps of a layer, during which the tiles hold some working `copies` too."""
        self.plans.append(plan)
        more = {"working copies": copies} if copies.any() else {}
        self.events += [event._replace(buffers=event.buffers | more) for event in trace.events]

    def record(self, step: Step, cycles: Any, sent: Any = 0, received: Any = 0) -> None:
        if cycles.any():
            self.events.append(Event(step, None, cycles, sent, received, dict(self.buffers)))


class Job(NamedTuple):
    node: Node
    operands: Sequence[Spread]  # of the inputs that it works on
    shapes: Sequence[Any]  # of the results
    size: int  # bytes of the widest element, in or out


def effort_of(node: Node) -> int:
    """Operations for each element of the result of an elementwise operator."""
    return node.effort * max(len(node.data) - 1, 1) + coding_effort(node)


def coding_effort(node: Node) -> int:
    """A quantised operator turns its integers into real numbers, and back."""
    return 2 * (len(node.data) + 1) if node.is_quantised else 0


def fetch(bill: Bill, what: str, operands: Sequence[Spread], result: Regions) -> None:
    """Bring each element of the operands to every tile that needs it."""
    moved = np.zeros((2, bill.target.tiles))
    for regions, _, size in operands:
        if size and regions is not result and prod(result.shape):
            moved += size * _fetched(regions, result, bill.target.tiles)
    bill.exchange(what, *moved)


@remembered
def _fetched(operand: Regions, result: Regions, tiles: int) -> Array:
    """The elements that each tile sends, once however many others read them, and receives."""
    shape = (1,) * (result.ndim - operand.ndim) + operand.shape
    axes = [axis for axis, size in enumerate(shape) if size != result.shape[axis]]
    needed = private = result
    if axes:
        needed = result.rows(axes)
        private = needed[np.flatnonzero(_holders(needed)[0] == 1)]
    operand = operand.reshape(needed.shape)
    pairs = (operand, private), (needed, operand)
    return np.array([each.counts(tiles) - (each & other).counts(tiles) for each, other in pairs])


def reduction(bill: Bill, job: Job) -> list[Spread]:
    """Each tile reduces what it has of each row, and one tile for each row combines those."""
    return [Spread(reshaped(_reduce(bill, job, job.node.effort)[0], job.shapes[0]))]


def normalisation(bill: Bill, job: Job) -> list[Spread]:
    """Two figures of each row are reduced and sent back, and then each tile works in place."""
    for _ in range(2):
        owners, sent, received = _reduce(bill, job, 1)
        bill.exchange("figures", received, sent, "reduce")
    result = job.operands[0]
    fetch(bill, "operands", job.operands, result.regions)
    bill.work("elementwise", bill.count(result.regions), effort_of(job.node), job.size)
    figures = (
        reshaped(owners, shape) if (prod(shape),) == owners.shape else evenly(shape, bill.target)
        for shape in job.shapes[1:]
    )
    return [result, *map(Spread, figures)]


def window(bill: Bill, job: Job) -> list[Spread]:
    """Axis by axis, an output goes where the middle of its window is, and the rest is fetched."""
    [(regions, grouping, size)] = job.operands
    moved, reads = np.zeros((2, bill.target.tiles)), 0 * bill.count(regions)
    for number, (axis, inputs, _) in enumerate(job.node.taps):
        if number:
            bill.buffers[f"result of axis {number}"] = bill.count(regions) * job.size
        middles = np.sort(inputs[:, inputs.shape[1] // 2])
        columns = (tuple(each.tolist()) for each in (inputs.min(1), middles, inputs.max(1)))
        regions, halos = _halos(regions, axis, *columns, bill.target.tiles)
        moved, reads = moved + halos, reads + bill.count(regions) * inputs.shape[1]
    bill.exchange("halos", *moved * size)
    bill.work("windows", reads + bill.count(regions) * coding_effort(job.node), 1, job.size)
    return [Spread(regions, grouping)]


@remembered
def _halos(
    source: Regions, axis: int, firsts: Any, middles: Any, lasts: Any, tiles: int
) -> tuple[Regions, Array]:
    """Where the outputs go, and the elements that each tile sends and receives."""
    firsts, middles, lasts = (np.sort(each) for each in (firsts, middles, lasts))
    result, every = source.take(axis, middles), np.arange(source.shape[axis])
    start, stop = result.edges[axis]
    needed = result.along(axis, len(every), (firsts[start], lasts[stop - 1] + 1))
    # An input is not sent if the first and the last output that read it are on its own tile.
    readers = np.searchsorted(lasts, every), np.searchsorted(firsts, every, "right") - 1
    only = {axis: readers[0] <= readers[1]}
    first, last = (result.take(axis, each.clip(0, len(middles) - 1)) for each in readers)
    sent = source.counts(tiles, only) - (source & first & last).counts(tiles, only)
    return result, np.array([sent, needed.counts(tiles) - (needed & source).counts(tiles)])


def view(bill: Bill, job: Job) -> list[Spread]:
    """A new shape for the same memory is free."""
    return [in_shape(job.operands[0], job.shapes[0], MOST_BOXES)]


def shuffle(bill: Bill, job: Job) -> list[Spread]:
    """Each tile copies its own elements. Whoever reads them next pays to move them."""
    node, sources = job.node, [operand.regions for operand in job.operands]
    if node.op_type == "Concat":
        results = [concatenate(sources, range(sources[0].ndim)[node.attributes["axis"]])]
    elif node.arrangement:
        results = [arranged(sources[0], node.arrangement, MOST_BOXES)]
    else:
        results = [sources[0]] * len(node.slices)
        for at, slices in enumerate(node.slices):
            for axis, size in enumerate(sources[0].shape[: len(slices)]):
                results[at] = taken(results[at], axis, range(size)[slices[axis]])
    copied: Any = sum(map(bill.count, results))
    bill.copy(copied, job.size)
    bill.work("elementwise", copied, coding_effort(node), job.size)
    return [Spread(reshaped(*each)) for each in zip(results, job.shapes)]


def gather(bill: Bill, job: Job) -> list[Spread]:
    """The result is spread evenly. Indices may be data, so any tile may be any element's source."""
    result = evenly(job.shapes[0], bill.target)
    held: Any = sum(bill.count(each.regions) * bool(each.element_bytes) for each in job.operands)
    counts, shares = bill.count(result), held / max(held.sum(), 1)
    sent, received = np.ceil(shares * (counts.sum() - counts)), counts * (shares < 1) * held.any()
    bill.exchange("elements", sent * job.size, received * job.size, "rearrange")
    bill.copy(counts, job.size)
    return [Spread(result)]


def host(bill: Bill, job: Job) -> list[Spread]:
    """Nothing is priced. A result comes back to the tiles if its shape is known in advance."""
    return [Spread(evenly((0,) if shape is None else shape, bill.target)) for shape in job.shapes]


@remembered
def evenly(shape: Shape, target: Target) -> Regions:
    return Regions.linear(shape, target.tiles)


def in_shape(spread: Spread, shape: Shape, most: float = inf) -> Spread:
    if spread.regions.shape == shape:
        return spread
    return Spread(reshaped(spread.regions, shape, most=most), None, spread.element_bytes)


@remembered
def arranged(regions: Regions, way: Arrangement, most: float = inf) -> Regions:
    if regions.shape != way.broadcast_to:
        regions = regions.reshape((1,) * (len(way.broadcast_to) - regions.ndim) + regions.shape)
        for axis, size in enumerate(way.broadcast_to):
            regions = regions.take(axis, np.arange(size) * (regions.shape[axis] > 1))
    if list(way.order) != sorted(way.order):
        regions = regions.reshape(way.split).transpose(way.order)
    return regions.reshape(way.shape, most=most)


def _reduce(bill: Bill, job: Job, effort: int) -> tuple[Regions, Array, Array]:
    """Who is left with each row's figure, and the bytes that each tile sent and received."""
    source, axes = job.operands[0].regions, job.node.axes
    if axes is None:  # a row is a group of channels
        rows = source.shape[0] * job.node.attributes["num_groups"]
        source, axes = reshaped(source, (rows, -1)), (1,)
    owners, parts, received = _combiners(source, axes, bill.target)
    sent = parts - bill.count(owners) * parts.any()
    bill.buffers["partial results"] = parts * FIGURE_BYTES
    bill.work("reduce rows", bill.count(source), effort, job.size)
    bill.exchange("partial results", sent * FIGURE_BYTES, received * FIGURE_BYTES, "reduce")
    bill.work("combine", received, 1, FIGURE_BYTES, "reduce")
    return owners, sent * FIGURE_BYTES, received * FIGURE_BYTES


@remembered
def _combiners(source: Regions, axes: Shape, target: Target) -> tuple[Regions, Array, Array]:
    """Tiles that share a run of rows deal it out, so that no one of them combines them all.

    Also returned, for each tile: the rows that it has a part of, and the parts that it is sent.
    """
    rows = source.rows(axes)
    if not prod(source.shape):
        return evenly(rows.shape, target), np.zeros(target.tiles), np.zeros(target.tiles)
    (holders, turn), (start, stop) = _holders(rows), rows.edges[0]
    first, last = (start + at * (stop - start) // holders for at in (turn, turn + 1))
    received = np.bincount(rows.tiles, (last - first) * (holders - 1), target.tiles)
    return rows.along(0, rows.shape[0], (first, last)), rows.counts(target.tiles), received


def _holders(rows: Regions) -> tuple[Array, Array]:
    """For each box, how many tiles share its run, and its turn among them, which rotates."""
    _, firsts, run, counts = np.unique(rows.edges[0, 0], True, True, True)
    return counts[run], (np.arange(len(run)) - firsts[run] + run) % counts[run]
