"""Run nodes on the tiles one after another, and keep account of what each tile holds."""

import warnings
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from math import ceil, log2, prod
from typing import Any, NamedTuple

import numpy as np

from convlab._support.errors import ConvLabWarning
from convlab._support.limits import require_memory
from convlab.conv.formats import BYTES, Format
from convlab.conv.operations import Array
from convlab.networks.reading.onnx.tensors import operator
from convlab.networks.running import costs
from convlab.networks.running.costs import Assignment, Bill, Spread
from convlab.networks.running.evaluation import inputs_of, is_real, results_of
from convlab.networks.running.graph import Graph, Instruction, Values
from convlab.networks.running.nodes import NodeRun
from convlab.networks.running.products import Multiplication, aligned_addend, multiply, products
from convlab.planner.plan import Plan
from convlab.planner.planning import best_plan, make_request
from convlab.planner.target import Target
from convlab.simulator.fast import traffic
from convlab.simulator.layouts import placement
from convlab.simulator.layouts.layout import Layout, Tiled
from convlab.simulator.run import simulate
from convlab.simulator.trace import Trace, per_tile

# Sums of quarter are half, and so is all that lies between two layers.
STORAGE = {"float": np.float32, "half": np.float16, "quarter": np.float16}
IN_THE_CODE = 8  # a setting of no more elements, such as a shape, takes no memory


@dataclass(eq=False)
class Allocation:
    """Bytes on each tile, from one node to another. Weights have no `last`: they stay."""

    bytes: Array
    first: int
    last: int | None


class Stored(NamedTuple):
    spread: Spread
    allocation: Allocation


class Runner:
    """Inputs and weights are laid out to suit the first node that reads them."""

    def __init__(
        self,
        graph: Graph,
        target: Target,
        options: Mapping[str, Any],
        dtype: str | None,
        dead_tiles: Sequence[int],
    ) -> None:
        self.graph, self.target, self.options, self.dtype = graph, target, options, dtype
        self.dead_tiles = dead_tiles
        self.is_dead = np.isin(np.arange(target.tiles), dead_tiles)
        self.activations: dict[str, Stored] = {}
        self.weights: dict[tuple[str, int], Spread] = {}  # by name, and bytes of an element
        self.allocations: list[Allocation] = []
        self.nodes: list[NodeRun] = []
        self.notes: list[str] = []
        self.host_bytes = 0
        self.result_of = cache(self._result_of)  # networks repeat their layers

    def stored_type(self, dtype: np.dtype) -> np.dtype:
        return np.dtype(STORAGE[self.dtype]) if self.dtype and is_real(dtype) else dtype

    def execute(self, each: Instruction, values: Values) -> list[Array]:
        bill, plans = Bill(self.target), list[Plan]()
        if each.operator.kind == "product":
            made = [
                self._product(each, one, values, bill, plans) for one in self._layers(each, values)
            ]
        else:
            made = self._other(each, values, bill)
        for name in set(filter(None, each.written.input)).difference(each.data_names):
            if (
                name in self.activations
                or name in self.graph.inputs
                or values[name].size > IN_THE_CODE
            ):
                self._operand(name, values[name].shape, values[name].itemsize, bill)
        tensors = {}
        for name, (result, spread) in zip(each.types, made):
            spread = spread._replace(element_bytes=result.itemsize)
            source = self.activations.get(each.node.input[0])
            if each.operator.kind == "view" and source:
                self.activations[name] = Stored(spread, source.allocation)
            else:
                self.activations[name] = Stored(spread, self._allocate(spread, len(self.nodes)))
                self.host_bytes += result.nbytes + 4 * result.size
            tensors[name] = Tiled(result, spread.layout)
        require_memory("keeping every tensor so far", self.host_bytes)
        trace = Trace(tuple(bill.events), np.zeros(self.target.tiles, int))
        kind = operator(each.written)
        self.nodes.append(
            NodeRun(each.name, kind, tensors, trace, tuple(plans), bill.element_operations)
        )
        return [result for result, _ in made]

    def finish(self, values: Values) -> tuple[tuple[NodeRun, ...], Array]:
        """The nodes, each with all that was resident while it ran, and the weights on each tile."""
        for name in (*self.graph.outputs, *self.graph.inputs.keys() - self.activations.keys()):
            self._operand(name, values[name].shape, values[name].itemsize, Bill(self.target))
            if name not in self.graph.outputs:  # an input that nothing reads
                self.activations[name].allocation.last = 0
        changes = np.zeros((len(self.nodes) + 2, self.target.tiles), np.int64)
        for each in self.allocations:
            changes[each.first] += each.bytes
            changes[-1 if each.last is None else each.last + 1] -= each.bytes
        nodes = (
            replace(node, trace=Trace(node.trace.events, resident))
            for node, resident in zip(self.nodes, changes.cumsum(axis=0))
        )
        weights = per_tile([each.bytes for each in self.weights.values()], self.target.tiles)
        return tuple(nodes), weights.sum(axis=0)

    # Where tensors live.

    def _allocate(self, spread: Spread, first: int, is_weights: bool = False) -> Allocation:
        last = None if is_weights else len(self.nodes)
        self.allocations.append(Allocation(spread.bytes.astype(np.int64), first, last))
        return self.allocations[-1]

    def _is_constant(self, name: str) -> bool:
        return name not in self.activations and name not in self.graph.inputs

    def _find(self, name: str, size: int) -> Spread | None:
        """Where a tensor is, if it has a place yet. Asking keeps it alive until this node."""
        if name not in self.activations:
            return self.weights.get((name, self.graph.code_bytes.get(name, size)))
        self.activations[name].allocation.last = len(self.nodes)
        return self.activations[name].spread

    def _place(self, name: str, spread: Spread, size: int) -> Spread:
        """Put an input or a constant on the tiles, as of the start of the run."""
        spread = spread._replace(element_bytes=self.graph.code_bytes.get(name, size))
        allocation = self._allocate(spread, 0, self._is_constant(name))
        if self._is_constant(name):
            self.weights[name, spread.element_bytes] = spread
        else:
            self.activations[name] = Stored(spread, allocation)
        return spread

    def _operand(
        self, name: str, shape: Any, size: int, bill: Bill, like: Spread | None = None
    ) -> Spread:
        if found := self._find(name, size):
            return found
        if self._is_constant(name) and prod(shape) == 1:
            return bill.evenly(shape)  # a single number is in every tile's code
        suits = like and prod(like.layout.shape) == prod(shape)
        return self._place(
            name, costs.reshaped(like, shape) if like and suits else bill.evenly(shape), size
        )

    def _silenced(self, values: Array, spread: Spread) -> Array:
        if not self.dead_tiles:
            return values
        return np.where(self.is_dead[spread.layout.tiles], values.dtype.type(0), values)

    def _as_stored(self, values: Array) -> Array:
        """A constant in the run's type. A mask's huge number must not turn into infinity."""
        dtype = self.stored_type(values.dtype)
        if dtype == values.dtype:
            return values
        largest = float(np.finfo(dtype).max)
        values = values.astype(np.float64)
        if (is_beyond := np.isfinite(values) & (np.abs(values) > largest)).any():
            self.notes.append(f"Constants beyond {largest:g} are held at that size.")
            values = np.where(is_beyond, np.copysign(largest, values), values)
        return values.astype(dtype)

    # Operators other than layers.

    def _other(self, each: Instruction, values: Values, bill: Bill) -> list[tuple[Array, Spread]]:
        held = {name: self._as_stored(values[name]) for name in each.data_names}
        like = None
        if each.operator.kind == "elementwise":
            placed = (self.activations[name].spread for name in held if name in self.activations)
            like = max(placed, key=lambda spread: prod(spread.layout.shape), default=None)
        operands = [
            self._operand(name, held[name].shape, held[name].itemsize, bill, like)
            for name in each.data_names
        ]
        if each.operator.kind in (
            "reduction",
            "normalisation",
        ):  # a dead tile adds nothing to a row
            held[each.data_names[0]] = self._silenced(held[each.data_names[0]], operands[0])
        known: Any = ChainMap(held, values)
        inputs = inputs_of(each, known, np.float32)
        results = [
            result.astype(self.stored_type(dtype), copy=False)
            for result, dtype in zip(results_of(each, inputs, known), each.types.values())
        ]
        size = max(array.itemsize for array in (*held.values(), *results))
        job = Assignment(each, inputs, operands, [result.shape for result in results], size)
        spreads = costs.KINDS[each.operator.kind](bill, job)
        return [
            (self._silenced(result, spread), spread) for result, spread in zip(results, spreads)
        ]

    # Convolutions and matrix products.

    def _layers(self, each: Instruction, values: Values) -> list[Multiplication]:
        is_half = values[each.node.input[0]].dtype == np.float16
        return products(each, values, self.dtype or ("half" if is_half else "float"))

    def _product(
        self,
        each: Instruction,
        product: Multiplication,
        values: Values,
        bill: Bill,
        plans: list[Plan],
    ) -> tuple[Array, Spread]:
        params, addend = product.layer.params, product.names[2]
        options = {**self.options, **product.layer.options}
        plan = best_plan(make_request(params, self.target, options, "forward"))
        dtype = self.stored_type(next(iter(each.types.values())))
        known: Any = ChainMap({addend: self._as_stored(values[addend])} if addend else {}, values)
        sums = self.result_of(plan)
        # Sums that are not yet in the result's type lie beside it.
        is_in_place = dtype == STORAGE[params.output_type]
        convolve = partial(self._convolve, plan, values, bill, plans, sums.bytes * is_in_place)
        result = multiply(each, product, known, convolve).astype(dtype, copy=False)
        if product.restore is not np.asarray:
            sums = bill.spread(product.restore(sums.layout.tiles), sums.layout.grouping)
        if is_in_place and not addend and each.attributes.get("alpha", 1) == 1:
            return result, sums
        bill.buffers["sums"] = sums.counts * BYTES[params.output_type] * (not is_in_place)
        if addend:
            term = self._operand(addend, known[addend].shape, known[addend].itemsize, bill)
            shape = aligned_addend(each, known[addend], result.ndim).shape
            costs.fetch(bill, [costs.reshaped(term, shape)], sums, by_channel=False)
        name, passes = ("add bias", 1) if is_in_place else ("scale sums", 3)
        bill.work(name, sums.counts * passes, BYTES[params.output_type])
        return self._silenced(result, sums), sums

    def _result_of(self, plan: Plan) -> Spread:
        layout = placement.result_layout(plan)
        counts = traffic.count(layout.tiles, self.target.tiles)
        return Spread(layout, counts, BYTES[plan.params.output_type])

    def _convolve(
        self,
        plan: Plan,
        values: Values,
        bill: Bill,
        plans: list[Plan],
        counted: Array,
        product: Multiplication,
        *arrays: Array,
    ) -> Array:
        size, operands = BYTES[plan.params.input_type], list[Any]()
        for which, (name, array) in enumerate(zip(product.names, arrays)):
            array = array.astype(np.float32, copy=False)
            # Real weights are kept in the layer's own type.
            is_narrowed = self._is_constant(name) and is_real(values[name].dtype)
            own_size = size if is_narrowed else values[name].itemsize
            arrange, shape = product.arrangements[which], values[name].shape
            if self._find(name, own_size) or array.size != prod(shape):
                spread = self._operand(name, shape, own_size, bill)
                tiles = arrange(spread.layout.tiles)
                layout = Layout.lazy(
                    array.shape, partial(np.asarray, tiles), spread.layout.grouping
                )
                operands.append(Tiled(array, layout))
            else:
                spread = self._place(name, _as_wanted(plan, which, shape, arrange), own_size)
                operands.append(array)
            if spread.element_bytes == size:
                counted = counted + spread.bytes
            else:
                wider = max(size, spread.element_bytes)
                bill.work(f"cast {plan.request.names[which]}", spread.counts, wider, "cast")
        is_quarter = plan.params.input_type == "quarter"
        formats: Any = tuple(map(_quarter_format, arrays)) if is_quarter else None
        with warnings.catch_warnings(action="ignore", category=ConvLabWarning):  # of overflow
            run = simulate(plan, *operands, dead_tiles=self.dead_tiles, formats=formats)
        copies = {"working copies": np.maximum(run.trace.resident - counted, 0)}
        for event in run.trace.events:
            buffers = {
                key: per_tile([amount], self.target.tiles)[0]
                for key, amount in event.buffers.items()
            }
            bill.events.append(event._replace(buffers=buffers | copies))
        plans.append(plan)
        return run.output.astype(np.float32)


def _as_wanted(plan: Plan, which: int, shape: Any, arrange: Any) -> Spread:
    """The layout that the plan wants for an operand, in the shape that the model gives it."""
    wanted = placement.operand_layouts(plan)[which]

    def tiles() -> Array:
        flat = np.empty(prod(shape), np.int32)
        flat[arrange(np.arange(flat.size).reshape(shape))] = wanted.tiles
        return flat.reshape(shape)

    return Spread(Layout.lazy(shape, tiles, wanted.grouping), _wanted_counts(plan, which))


@lru_cache(maxsize=2048)
def _wanted_counts(plan: Plan, which: int) -> Array:
    return traffic.count(placement.operand_layouts(plan)[which].tiles, plan.target.tiles)


def _quarter_format(values: Array) -> Format:
    """F143, at the least scale that holds the tensor's largest value."""
    largest = float(np.abs(values).max(where=np.isfinite(values), initial=0))
    scale = ceil(log2(largest / Format.named("F143").largest)) if largest else 0
    return Format.named("F143", scale=min(max(scale, -32), 31))
