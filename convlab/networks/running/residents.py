"""Where each tensor of a network lives, and from when to when."""

from dataclasses import dataclass
from math import prod

import numpy as np

from convlab.conv.operations import Array
from convlab.conv.params import Shape
from convlab.networks.running.costs import Spread, evenly, reshaped
from convlab.networks.running.graph import Graph
from convlab.simulator.trace import per_tile


@dataclass(eq=False)
class Allocation:
    """Bytes on each tile, from one node to another."""

    bytes: Array
    first: int
    last: int


class Residents:
    """Weights stay for good. An activation stays until the last node that asks for it.

    Inputs and weights have no place until a node first reads them, so that they can be laid out
    to suit it. They then count as having been there from the start.
    """

    def __init__(self, graph: Graph, tiles: int) -> None:
        self.graph, self.tiles = graph, tiles
        self.now = 0  # the number of the node that is running
        self.activations: dict[str, tuple[Spread, Allocation]] = {}
        self.weights: dict[tuple[str, int], Spread] = {}  # by name, and bytes of an element

    def is_constant(self, name: str) -> bool:
        return name not in self.activations and name not in self.graph.inputs

    def find(self, name: str, size: int) -> Spread | None:
        """Where a tensor is, if it has a place yet. `size` is the bytes of an element."""
        if name not in self.activations:
            return self.weights.get((name, self.graph.stored_bytes(name, size)))
        spread, allocation = self.activations[name]
        allocation.last = self.now
        return spread

    def place(self, name: str, spread: Spread, size: int) -> Spread:
        """Give an input or a constant its place."""
        spread = spread._replace(element_bytes=self.graph.stored_bytes(name, size))
        if self.is_constant(name):
            self.weights[name, spread.element_bytes] = spread
        else:
            self.activations[name] = spread, Allocation(spread.bytes, 0, self.now)
        return spread

    def operand(self, name: str, shape: Shape, size: int, like: Spread | None = None) -> Spread:
        """Where a tensor is. If it is new, it lies `like` one of its own size, or else evenly."""
        if found := self.find(name, size):
            return found
        if self.is_constant(name) and prod(shape) == 1:
            return evenly(shape, self.tiles)  # of no bytes: a lone number is in every tile's code
        if like and prod(like.layout.shape) == prod(shape):
            return self.place(name, reshaped(like, shape), size)
        return self.place(name, evenly(shape, self.tiles), size)

    def add_idle(self, name: str, values: Array) -> None:
        """An input whose values no node has read. It was there at the start all the same."""
        spread = evenly(values.shape, self.tiles)._replace(element_bytes=values.itemsize)
        self.activations.setdefault(name, (spread, Allocation(spread.bytes, 0, 0)))

    def add(self, name: str, spread: Spread, view_of: str | None = None) -> None:
        """Enter a result of the running node. A view shares the memory of its source."""
        if view_of in self.activations:
            self.activations[name] = spread, self.activations[view_of][1]
        else:
            self.activations[name] = spread, Allocation(spread.bytes, self.now, self.now)

    def weight_bytes(self) -> Array:
        return per_tile([each.bytes for each in self.weights.values()], self.tiles).sum(axis=0)

    def resident(self) -> Array:
        """The bytes of weights and live activations so far, as nodes x tiles."""
        changes = np.zeros((self.now + 2, self.tiles), np.int64)
        for each in {allocation for _, allocation in self.activations.values()}:
            changes[each.first] += each.bytes.astype(np.int64)
            changes[each.last + 1] -= each.bytes.astype(np.int64)
        return self.weight_bytes() + changes.cumsum(axis=0)[: self.now]
