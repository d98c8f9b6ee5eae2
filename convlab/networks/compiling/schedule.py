"""Go through the fused nodes with a plan for each layer, and count their cycles and memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from convlab.conv import BYTES, Array
from convlab.networks.compiling import costs
from convlab.networks.compiling.costs import Bill, Job, arranged, evenly, in_shape
from convlab.networks.compiling.task import Fused, Task
from convlab.networks.graph import Node, is_real
from convlab.networks.operators.products import Arrangement, Multiplication
from convlab.networks.operators.table import BY_CHANNEL
from convlab.planner import Plan
from convlab.simulator import Trace
from convlab.simulator.fast.program import layer_trace
from convlab.simulator.layouts import placement
from convlab.simulator.layouts.placement import Spread

IN_THE_CODE = 8  # a constant setting of no more elements, such as a shape, takes no memory
Work = tuple[str, int]  # a name, and the operations for each element


@dataclass(eq=False)
class Allocation:
    """Bytes on each tile, from one fused node to another."""

    bytes: Array
    first: int
    last: int


class Schedule:
    """`plans` go by the names of the layers' results. A layer without one is spread evenly, free.

    Weights stay for good. An activation stays until the last node that asks for it. Inputs and
    weights are laid out to suit the first node that reads them, but are there from the start.
    """

    def __init__(self, task: Task, plans: Mapping[str, Plan]) -> None:
        self.task, self.plans, self.graph, self.target = task, plans, task.graph, task.target
        self.spreads: dict[str, Spread] = {}  # of every activation, stored or not
        self.allocations: dict[str, Allocation] = {}
        self.weights: dict[tuple[str, Any], Spread] = {}  # by name, and which copy of it
        self.bills: list[Bill] = []
        for fused in task.fused:
            self._bill = Bill(self.target)  # the one that is being written
            self._price(fused)
            self.bills.append(self._bill)
        for name in self.graph.outputs:  # asking for them keeps them to the end
            self._operand(name)
        for name in set(self.graph.inputs).difference(self.spreads):  # which no node reads
            self._operand(name)
            self.allocations[name].last = 0

        nothing = np.zeros(self.target.tiles, np.int64)
        self.weight_bytes = sum(map(self._bytes, self.weights.values()), nothing)
        self.traces = self._traces()
        self.cycles = sum(trace.total_cycles for trace in self.traces)
        # For each fused node, the bytes that its fullest tile needs beyond what it has.
        self.excess = [trace.peak_bytes - self.target.bytes_per_tile for trace in self.traces]
        self.peak_bytes = max(self.excess) + self.target.bytes_per_tile
        self.overflow = max(0, *self.excess)

    def _traces(self) -> list[Trace]:
        """Of each fused node. Its `resident` has all the weights, and every live activation."""
        changes = np.zeros((len(self.bills) + 2, self.target.tiles), np.int64)
        for each in set(self.allocations.values()):
            changes[each.first] += each.bytes
            changes[each.last + 1] -= each.bytes
        resident = self.weight_bytes + changes.cumsum(axis=0)
        return [Trace(tuple(bill.events), held) for bill, held in zip(self.bills, resident)]

    def _price(self, fused: Fused) -> None:
        first = fused.nodes[0]
        if first.kind == "product":
            for product in self.task.products[first]:
                self._layer(fused, product)
        elif first.kind == "elementwise":
            self._elementwise(fused)
        else:
            self._other(fused)
        for node in fused.nodes:  # settings, and all that a node on the host reads
            priced = node.data_names if node.kind != "host" else ()
            for name in sorted(node.reads.keys() - priced):
                is_code = node.kind == "host" or self.task.elements(name) <= IN_THE_CODE
                is_on_tiles = node.reads[name].shape is not None
                if is_on_tiles and not (is_code and name in self.graph.constants):
                    self._operand(name)

    def _other(self, fused: Fused) -> None:
        [node] = fused.nodes
        operands = [self._aligned(node, name) for name in node.data_names if node.kind != "host"]
        shapes = [tensor.shape for tensor in node.results.values()]
        job, kind = Job(node, operands, shapes, self._widest([node])), node.kind
        try:
            spreads = getattr(costs, kind)(self._bill, job)
        except OverflowError:  # of MOST_BOXES
            spreads, kind = costs.gather(self._bill, job), "gather"
        results, over = list(zip(node.results, spreads)), node.inputs[:1]
        is_free = kind == "view" or (kind == "normalisation" and over[0] in fused.dying)
        self._store(dict(results[:1]), over * is_free)
        self._store(dict(results[1:]))

    def _elementwise(self, fused: Fused) -> None:
        """The result lies as an operand of its size does, and the others come to it."""
        first = fused.nodes[0]
        shape: Any = first.results[first.outputs[0]].shape
        whole = [name for name in first.data_names if self.task.elements(name) == prod(shape)]
        whole.sort(key=lambda name: (name not in self.spreads, name not in fused.dying))
        result = self._operand(whole[0]) if whole else Spread(evenly(shape, self.target))
        result = in_shape(result, shape)
        self._pass(fused, result)
        self._store(dict.fromkeys(fused.kept, result), [x for x in whole[:1] if x in fused.dying])

    def _layer(self, fused: Fused, product: Multiplication) -> None:
        node, plan = fused.nodes[0], self.plans.get(product.output)
        regions, grouping = evenly(product.restore.shape, self.target), None
        if plan:
            regions, grouping, _ = placement.wanted(plan, placement.OUTPUT)
            regions = arranged(regions, product.restore)
        sums = Spread(regions, grouping, BYTES[product.layer.params.output_type])
        # Sums that are not in the type of any result lie beside the results.
        kept = fused.kept if len(fused.nodes) > 1 else [product.output]
        is_in_place = any(self._size(name) == sums.element_bytes for name in kept)
        operands = [self._layer_operand(product, which, plan) for which in (0, 1)]
        if plan:
            self._multiply(product, operands, self._bytes(sums) * is_in_place)
        self._bill.buffers["sums"] = self._bytes(sums) * (not is_in_place)
        bias = []
        if norm := fused.folded:  # the new bias is this layer's own, even if the shift is shared
            shape = (regions.shape[1], *(1 for _ in regions.shape[2:]))
            bias = [Spread(evenly(shape, self.target), None, self._size(norm.outputs[0]))]
            self.weights[norm.inputs[2], norm.name] = bias[0]
        elif product.names[2]:
            bias = [in_shape(self._operand(product.names[2]), node.addend_shape(product))]
        is_scaled = node.is_quantised or node.attributes.get("alpha", 1) != 1
        own = ("scale sums", 3) if is_scaled else ("add bias", len(bias))
        self._pass(fused, sums, own, *bias)
        self._store(dict.fromkeys(kept, sums))

    def _layer_operand(self, product: Multiplication, which: int, plan: Plan | None) -> Spread:
        name, way = product.names[which], product.arrangements[which]
        # Weights are kept in the layer's own type.
        is_weights = name in self.graph.constants and is_real(self.graph.tensors[name].dtype)
        size = BYTES[product.layer.params.input_type] if is_weights else None
        if not plan or self.task.elements(name) != prod(way.shape):
            return self._operand(name, size)
        regions, grouping, _ = placement.wanted(plan, which)
        turned, back = tuple(way.split[at] for at in way.order), tuple(np.argsort(way.order))
        regions = arranged(regions, Arrangement(way.shape, turned, back, way.broadcast_to))
        return self._operand(name, size, Spread(regions, grouping))

    def _multiply(self, product: Multiplication, operands: list[Spread], held: Array) -> None:
        bill, plan = self._bill, self.plans[product.output]
        size, given, casts = BYTES[plan.params.input_type], [], []
        for operand, way, name in zip(operands, product.arrangements, plan.request.names):
            given.append(Spread(arranged(operand.regions, way), operand.grouping))
            if operand.element_bytes == size:
                held = held + self._bytes(operand)
            else:
                wider = max(size, operand.element_bytes)
                casts.append((f"cast {name}", bill.count(operand.regions), 1, wider, "cast"))
        trace = layer_trace(plan, *given)
        for _ in range(product.passes):
            for cast in casts:
                bill.work(*cast)
            # What it holds beyond what is counted already: cast operands, padding and raw sums.
            bill.include(plan, trace, np.maximum(trace.resident - held, 0))

    def _pass(self, fused: Fused, result: Spread, own: Work = ("", 0), *bias: Spread) -> None:
        """One exchange and one pass, for a layer's `own` work and the elementwise operators."""
        nodes = [x for x in fused.nodes if x.kind == "elementwise" and x is not fused.folded]
        made = [name for node in fused.nodes for name in node.results]
        reads = ((node, name) for node in nodes for name in node.data_names if name not in made)
        operands = {name: self._aligned(node, name, result) for node, name in reads}
        what = "operands" if operands else "bias"
        costs.fetch(self._bill, what, [*bias, *operands.values()], result.regions)
        parts = [own, *((node.operator, costs.effort_of(node)) for node in nodes)]
        title, effort = " + ".join(name for name, each in parts if each), sum(x for _, x in parts)
        size = max(self._widest(nodes), result.element_bytes)
        self._bill.work(title, self._bill.count(result.regions), effort, size)
        if len(fused.nodes) > 1:  # all its results lie alike, even those that are never stored
            self.spreads |= {x: result._replace(element_bytes=self._size(x)) for x in made}

    def _store(self, results: Mapping[str, Spread], over: Sequence[str] = ()) -> None:
        """The first result that can takes the memory of a tensor in `over`, if it has any."""
        now, free = len(self.bills), {self._size(x): self.allocations.get(x) for x in over}
        for name, spread in results.items():
            self.spreads[name] = spread = spread._replace(element_bytes=self._size(name))
            own = Allocation(self._bytes(spread), now, now)
            self.allocations[name] = free.pop(spread.element_bytes, None) or own

    def _operand(self, name: str, size: int | None = None, like: Spread | None = None) -> Spread:
        """Where a tensor is. If it is new, it lies `like` one of its own size, or else evenly."""
        if name in self.spreads:
            if name in self.allocations:
                self.allocations[name].last = len(self.bills)
            return self.spreads[name]
        shape, is_constant = self.graph.tensors[name].shape or (), name in self.graph.constants
        is_like = like and prod(like.regions.shape) == prod(shape)
        spread = in_shape(like, shape) if like and is_like else Spread(evenly(shape, self.target))
        if is_constant and prod(shape) == 1 and not size:
            return spread._replace(element_bytes=0)  # a lone number is in every tile's code
        size = self.graph.stored_bytes(name, size or self._size(name))
        spread = spread._replace(element_bytes=size)
        if is_constant:
            return self.weights.setdefault((name, size), spread)
        self.spreads[name] = spread
        self.allocations[name] = Allocation(self._bytes(spread), 0, len(self.bills))
        return spread

    def _aligned(self, node: Node, name: str, like: Spread | None = None) -> Spread:
        """An operand, in the shape in which it broadcasts against the node's result."""
        spread, shape = self._operand(name, None, like), node.reads[node.inputs[0]].shape or ()
        if node.op_type not in BY_CHANNEL or name == node.inputs[0] or len(shape) < 2:
            return spread
        (_, channels, *field), [given] = shape, spread.regions.shape  # which may be for each group
        regions = spread.regions.take(0, np.arange(channels) * given // channels)
        return in_shape(spread._replace(regions=regions), (channels, *(1 for _ in field)))

    def _size(self, name: str) -> int:
        return self.task.stored_type(name).itemsize

    def _widest(self, nodes: Sequence[Node]) -> int:
        names = (name for node in nodes for name in (*node.data_names, *node.results))
        return max(map(self._size, names), default=0)

    def _bytes(self, spread: Spread) -> Array:
        return spread.regions.counts(self.target.tiles).astype(np.int64) * spread.element_bytes
