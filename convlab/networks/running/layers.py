"""Send one layer through the simulator, from the tiles where its operands already are."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from math import ceil, log2, prod
from typing import Any

import numpy as np

from convlab._support.errors import ConvLabWarning
from convlab.conv.formats import BYTES, Format
from convlab.conv.operations import Array
from convlab.conv.params import Shape
from convlab.networks.running.costs import Bill, Spread
from convlab.networks.running.evaluation import is_real
from convlab.networks.running.graph import Values
from convlab.networks.running.products import Arrangement, Multiplication
from convlab.networks.running.residents import Residents
from convlab.planner.plan import Plan
from convlab.simulator.fast import traffic
from convlab.simulator.layouts import placement
from convlab.simulator.layouts.layout import Layout, Tiled
from convlab.simulator.run import simulate


@dataclass
class Simulated:
    """Call it with a layer's two operands to get their sums. Its steps go on the `bill`."""

    plan: Plan
    residents: Residents
    bill: Bill
    values: Values
    dead_tiles: Sequence[int]
    result_bytes: Array  # of the sums, on each tile, if they become the result itself

    def __call__(self, product: Multiplication, first: Array, second: Array) -> Array:
        plan, bill, size = self.plan, self.bill, BYTES[self.plan.params.input_type]
        operands, counted = [], self.result_bytes
        for which, array in enumerate((first, second)):
            operand, spread = self._operand(product, which, array.astype(np.float32, copy=False))
            operands.append(operand)
            if spread.element_bytes == size:
                counted = counted + spread.bytes
            else:
                wider = max(size, spread.element_bytes)
                bill.work(f"cast {plan.request.names[which]}", spread.counts, wider, "cast")
        is_quarter = plan.params.input_type == "quarter"
        formats = (_quarter_format(first), _quarter_format(second)) if is_quarter else None
        # Whether a tile overflows is judged later, with all else that it holds.
        with warnings.catch_warnings(action="ignore", category=ConvLabWarning):
            run = simulate(plan, *operands, dead_tiles=self.dead_tiles, formats=formats)
        # What the simulator holds beyond the residents: cast operands, padding and raw sums.
        bill.include(run.trace, {"working copies": np.maximum(run.trace.resident - counted, 0)})
        bill.plans.append(plan)
        return run.output.astype(np.float32)

    def _operand(self, product: Multiplication, which: int, array: Array) -> tuple[Any, Spread]:
        name, arrange = product.names[which], product.arrangements[which]
        shape, size = self.values[name].shape, self.values[name].itemsize
        if self.residents.is_constant(name) and is_real(self.values[name].dtype):
            size = BYTES[self.plan.params.input_type]  # weights are kept in the layer's own type
        if not self.residents.find(name, size) and array.size == prod(shape):
            return array, self.residents.place(
                name, _wanted(self.plan, which, shape, arrange), size
            )
        spread = self.residents.operand(name, shape, size)
        tiles = partial(arrange, spread.layout.tiles)
        return Tiled(array, Layout.lazy(array.shape, tiles, spread.layout.grouping)), spread


def result_of(plan: Plan) -> Spread:
    layout = placement.result_layout(plan)
    counts = traffic.count(layout.tiles, plan.target.tiles)
    return Spread(layout, counts, BYTES[plan.params.output_type])


def _wanted(plan: Plan, which: int, shape: Shape, arrange: Arrangement) -> Spread:
    """The layout that the plan wants for an operand, in the shape that the model gives it."""
    wanted = placement.operand_layouts(plan)[which]

    def tiles() -> Array:
        flat = np.empty(prod(shape), np.int32)
        flat[arrange(np.arange(flat.size).reshape(shape))] = wanted.tiles
        return flat.reshape(shape)

    return Spread(Layout.lazy(shape, tiles, wanted.grouping), _wanted_counts(plan, which))


@lru_cache(maxsize=1024)
def _wanted_counts(plan: Plan, which: int) -> Array:
    return traffic.count(placement.operand_layouts(plan)[which].tiles, plan.target.tiles)


def _quarter_format(values: Array) -> Format:
    """F143, at the least scale that holds the tensor's largest value."""
    largest = float(np.abs(values).max(where=np.isfinite(values), initial=0))
    scale = ceil(log2(largest / Format.named("F143").largest)) if largest else 0
    return Format.named("F143", scale=min(max(scale, -32), 31))
