"""Run nodes on the tiles one after another. Each takes tiled values, and gives tiled values."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from convlab._support.limits import require_memory
from convlab.conv.formats import type_name
from convlab.conv.operations import Array
from convlab.networks.network import Layer
from convlab.networks.reading.onnx.tensors import operator
from convlab.networks.running import costs, layers
from convlab.networks.running.costs import Assignment, Bill, Spread
from convlab.networks.running.differences import largest_ordinary
from convlab.networks.running.evaluation import inputs_of, is_real, results_of
from convlab.networks.running.graph import Graph, Instruction, Values
from convlab.networks.running.nodes import NodeRun
from convlab.networks.running.products import Multiplication, aligned_addend, multiply, products
from convlab.networks.running.residents import Residents
from convlab.planner.plan import Plan
from convlab.planner.planning import best_plan, make_request
from convlab.planner.request.options import Options
from convlab.planner.target import Target
from convlab.simulator.layouts.layout import Tiled
from convlab.simulator.trace import Trace

# Sums of quarter are half, and so is all that lies between two layers.
STORAGE = {"float": np.float32, "half": np.float16, "quarter": np.float16}
IN_THE_CODE = 8  # a constant setting of no more elements, such as a shape, takes no memory
SUMS = ("ReduceMean", "ReduceSum", "GlobalAveragePool")

Placed = tuple[Array, Spread]


class Runner:
    def __init__(
        self,
        graph: Graph,
        target: Target,
        options: Options,
        dtype: str | None,
        dead_tiles: Sequence[int],
    ) -> None:
        self.graph, self.target, self.options, self.dtype = graph, target, options, dtype
        self.dead_tiles, self.is_dead = dead_tiles, np.isin(np.arange(target.tiles), dead_tiles)
        self.residents = Residents(graph, target.tiles)
        self.nodes: list[NodeRun] = []
        self.notes: list[str] = []
        self._planned: dict[Any, tuple[Plan, Spread]] = {}  # networks repeat their layers
        self._host_bytes = 0

    def stored_type(self, dtype: np.dtype) -> np.dtype:
        return np.dtype(STORAGE[self.dtype]) if self.dtype and is_real(dtype) else dtype

    def execute(self, each: Instruction, values: Values) -> list[Array]:
        bill, residents, kind = Bill(self.target), self.residents, each.operator.kind
        if kind == "product":
            dtype = self.dtype or type_name(self.graph.dtype(each.node.input[0]))
            found = products(each, values, dtype)
            results = [self._product(each, product, values, bill) for product in found]
        else:
            results = self._other(each, values, bill)
        for name in sorted(set(each.reads) - set(each.data_names)):
            if not residents.is_constant(name) or values[name].size > IN_THE_CODE:
                residents.operand(name, values[name].shape, values[name].itemsize)
        tensors = {}
        for name, (result, spread) in zip(each.types, results):
            source = each.node.input[0] if kind == "view" else None
            residents.add(name, spread._replace(element_bytes=result.itemsize), source)
            tensors[name] = Tiled(result, spread.layout)
            self._host_bytes += (
                result.nbytes * (kind != "view") * (1 if kind == "elementwise" else 2)
            )
        require_memory("keeping every tensor so far", self._host_bytes)
        trace = Trace(tuple(bill.events), np.zeros(0))  # what is resident is known only at the end
        work = tuple(bill.plans), bill.element_operations, _least_scale(each, values)
        self.nodes.append(NodeRun(each.name, operator(each.written), tensors, trace, *work))
        residents.now += 1
        return [result for result, _ in results]

    def finish(self, inputs: Values, values: Values) -> tuple[NodeRun, ...]:
        """The nodes, each with all that was resident while it ran."""
        for name in self.graph.outputs:  # asking for them keeps them to the end
            self.residents.operand(name, values[name].shape, values[name].itemsize)
        for name, array in inputs.items():
            self.residents.add_idle(name, array)
        return tuple(
            replace(node, trace=Trace(node.trace.events, resident))
            for node, resident in zip(self.nodes, self.residents.resident())
        )

    def _other(self, each: Instruction, values: Values, bill: Bill) -> list[Placed]:
        names, kind, residents = each.data_names, each.operator.kind, self.residents
        held = {name: self._as_stored(values[name]) for name in names}
        placed = (residents.activations[name][0] for name in names if name in residents.activations)
        largest = max(placed, key=lambda spread: prod(spread.layout.shape), default=None)
        like = largest if kind == "elementwise" else None
        operands = [
            residents.operand(name, held[name].shape, held[name].itemsize, like) for name in names
        ]
        if kind in ("reduction", "normalisation"):  # a dead tile adds nothing to its rows
            held[names[0]] = self._silenced(held[names[0]], operands[0])
        known: Any = ChainMap(held, values)
        inputs = inputs_of(each, known, np.float32)
        results = [
            result.astype(self.stored_type(dtype), copy=False)
            for result, dtype in zip(results_of(each, inputs, known), each.types.values())
        ]
        size = max(array.itemsize for array in (*held.values(), *results))
        job = Assignment(each, inputs, operands, [result.shape for result in results], size)
        spreads = costs.KINDS[kind](bill, job)
        return [
            (self._silenced(result, spread), spread) for result, spread in zip(results, spreads)
        ]

    def _product(
        self, each: Instruction, product: Multiplication, values: Values, bill: Bill
    ) -> Placed:
        (plan, sums), addend = self._plan(product.layer), product.names[2]
        dtype = self.stored_type(next(iter(each.types.values())))
        held = {addend: self._as_stored(values[addend])} if addend else {}
        known: Any = ChainMap(held, values)
        # Sums that are not yet in the result's type lie beside it.
        is_in_place = dtype == STORAGE[plan.params.output_type]
        simulated = layers.Simulated(
            plan, self.residents, bill, values, self.dead_tiles, sums.bytes * is_in_place
        )
        result = multiply(each, product, known, simulated).astype(dtype, copy=False)
        sums = costs.rearranged(sums, result.shape, product.restore)
        is_scaled = each.unwrapped.operands or each.attributes.get("alpha", 1) != 1
        if not addend and not is_scaled:
            return result, sums
        bill.buffers["sums"] = sums.bytes * (not is_in_place)
        if addend:
            term = self.residents.operand(addend, held[addend].shape, held[addend].itemsize)
            shape = aligned_addend(each, held[addend], result.ndim).shape
            costs.fetch(bill, "bias", [costs.reshaped(term, shape)], sums)
        name, passes = ("scale sums", 3) if is_scaled else ("add bias", 1)
        bill.work(name, sums.counts * passes, sums.element_bytes)
        return self._silenced(result, sums), sums

    def _plan(self, layer: Layer) -> tuple[Plan, Spread]:
        """The layer's plan, and where it leaves its sums. Its own options come on top."""
        key = layer.params, *layer.options.items()
        if key not in self._planned:
            options = self.options.as_given() | dict(layer.options)
            plan = best_plan(make_request(layer.params, self.target, options, "forward"))
            self._planned[key] = plan, layers.result_of(plan)
        return self._planned[key]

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


def _least_scale(each: Instruction, values: Values) -> float:
    """A sum that cancels is all rounding error, so it cannot be judged by its own size."""
    if each.node.op_type not in SUMS or not is_real(values[each.node.input[0]].dtype):
        return 0
    return largest_ordinary(values[each.node.input[0]]) / 100
