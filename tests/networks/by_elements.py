"""A compiled network's cycles and bytes, counted again from a tile number for every element.

It takes the plans, the layouts and what is fused from the compiler, and nothing of its counting.
"""

from math import prod
from unittest.mock import patch

import numpy as np

import convlab as cl
from convlab.networks.compiling.costs import _combiners
from convlab.networks.operators.table import BY_CHANNEL
from convlab.planner.cost import prices
from convlab.simulator.fast import program, traffic
from convlab.simulator.layouts import placement
from convlab.simulator.layouts.tiling import OUTPUT, Tiling


def delivery(tiling, role, step):
    """Each tile in turn reads its box, and marks the grains that it needs from the others."""
    homes, tiles = tiling.owners(role).to_array(), tiling.grid.size
    box, is_sent, rows = tiling.box(role, step), np.zeros(homes.shape, bool), []
    for tile in range(tiles):
        block = tuple(map(slice, *box[..., tile].T))
        is_away = homes[block] != tile
        is_sent[block] |= is_away
        rows.append([(homes[block[:3]] == tile).sum(), (~is_away).sum(), is_away.sum()])
    stored, local, received = np.transpose(rows)
    return traffic.Delivery(stored, local, np.bincount(homes[is_sent], minlength=tiles), received)


def made_on(plan):
    """The tile that finishes each element of the result, or -1 if it is only a zero."""
    return plan.rewritten.carry_back(Tiling(plan).holders(OUTPUT).to_array(), -1)


def rearrangement(plan, which, outside):
    if which != OUTPUT:
        return traffic.gathering(Tiling(plan), which, outside.to_array())
    ends = outside.to_array(), made_on(plan)
    is_sent = (ends[0] != ends[1]) & (ends[1] >= 0)
    return [np.bincount(each[is_sent], minlength=plan.target.tiles) for each in ends]


def trace_by_elements(plan, foreign):
    """A layer's trace, with these counts in place of those from regions."""
    counting = program.Program(Tiling(plan))
    counting._delivery = lambda role, _: delivery(counting.tiling, role, counting.serial_step or 0)
    with patch.object(traffic, "rearrangement", rearrangement):
        return counting.trace(foreign)


class Count:
    """For networks in one real type, float or half, that run wholly on the tiles."""

    def __init__(self, net):
        self.net, self.graph, self.target = net, net.schedule.graph, net.target
        self.cycles, temporary = 0, []
        spreads = {name: each for (name, _), each in net.schedule.weights.items()}
        self.weights, spreads = list(spreads), spreads | net.schedule.spreads
        self.tiles = {name: each.regions.to_array() for name, each in spreads.items()}
        self.groupings = {name: each.grouping for name, each in spreads.items()}
        chains = {}
        for node in self.graph.nodes:
            chains.setdefault(net[node.name].fused_into or node.name, []).append(node)
        for first, *rest in chains.values():
            self.held = self.most = np.zeros(self.target.tiles)
            getattr(self, first.kind)(first, *rest)
            temporary.append(np.maximum(self.most, self.held))
        self.peak_bytes = (self.resident(list(chains.values())) + temporary).max()

    def size(self, name):
        return self.net.schedule.task.stored_type(name).itemsize

    def count(self, tiles):
        return np.bincount(np.ravel(tiles), minlength=self.target.tiles)

    def bytes(self, name):
        return self.count(self.tiles[name]) * self.size(name)

    def resident(self, chains):
        """Follow each block of memory. The compiler says which share one; check that they may."""
        blocks, rows = self.net.schedule.allocations, []
        for at, chain in enumerate(chains):
            nodes = [node for earlier in chains[: at + 1] for node in earlier]
            made = {*self.graph.inputs, *(name for node in nodes for name in node.results)}
            reads = [{name for node in later for name in node.reads} for later in chains[at:]]
            own = {name for node in chain for name in node.results}
            later = made & set(self.graph.outputs).union(*reads[1:])
            unread = own - reads[0] | set(self.graph.inputs if at == 0 else ())
            alive = {id(blocks[x]): self.bytes(x) for x in later | unread | (made & reads[0] - own)}
            overwritten = {id(blocks[x]) for x in own & blocks.keys() if chain[0].kind != "view"}
            assert not overwritten & {id(blocks[name]) for name in later - own}
            rows.append(sum(alive.values()) + sum(map(self.bytes, self.weights)))
        return np.array(rows)

    def traffic(self, homes, elements, readers):
        """An element is sent once, and received by every other tile that reads it."""
        elements, readers = np.unique([np.ravel(elements), np.ravel(readers)], axis=1).astype(int)
        is_away = homes.ravel()[elements] != readers
        senders = homes.ravel()[np.unique(elements[is_away])]
        return np.array([self.count(senders), self.count(readers[is_away])])

    def exchange(self, moved):
        self.cycles += prices.exchange(self.target, *moved).max()
        self.held = self.held + moved[1]

    def work(self, byte_counts):
        self.cycles += prices.stream(self.target, byte_counts).max()

    def one_pass(self, nodes, result, operands=(), effort=0, inside=()):
        operands, moved = dict(operands), np.zeros((2, self.target.tiles))
        inside = {*inside, *(name for node in nodes for name in node.results)}
        for node in nodes:
            effort += node.effort * max(len(node.data) - 1, 1)
            for name in set(node.data_names) - inside:
                by_channel = node.op_type in BY_CHANNEL and name != node.inputs[0]
                operands[name] = node.reads[name].shape + (1,) * (result.ndim - 2) * by_channel
        for name in operands.keys() & self.tiles:
            elements = np.arange(self.tiles[name].size).reshape(operands[name])
            elements = np.broadcast_to(elements, result.shape)
            moved += self.size(name) * self.traffic(self.tiles[name], elements, result)
        self.exchange(moved)
        widest = max(map(self.size, [*inside, *(x for node in nodes for x in node.data_names)]))
        self.work(self.count(result) * effort * widest)

    def elementwise(self, *nodes):
        self.one_pass(nodes, self.tiles[nodes[0].outputs[0]])

    def product(self, node, *rest):
        [plan], [product] = self.net[node.name].plans, node.multiplications
        given = [
            cl.Layout(arrange(self.tiles[name]), self.groupings[name])
            for arrange, name in zip(product.arrangements, product.names)
        ]
        foreign = {}
        for which, layout in enumerate(given):
            regions, grouping, _ = placement.wanted(plan, which)
            is_in_place = np.array_equal(layout.tiles, regions.to_array())
            if not is_in_place or layout.grouping not in (None, grouping):
                foreign[which] = layout
        result = self.tiles[product.output]
        assert np.array_equal(result, product.restore(placement.result_layout(plan).tiles))
        trace = program.trace_of(plan) if plan.is_empty else trace_by_elements(plan, foreign)
        counted = sum(map(self.bytes, [*product.names[:2], product.output]))
        self.cycles += trace.total_cycles
        self.most = trace.live.max(axis=0) + np.maximum(trace.resident - counted, 0)
        bias = {product.names[2]: node.addend_shape(product)} if product.names[2] else {}
        effort = 3 if node.attributes.get("alpha", 1) != 1 else len(bias)
        inside = [*node.results]
        if rest and rest[0].op_type == "BatchNormalization" and rest[0].inputs[1] not in self.tiles:
            norm, *rest = rest  # which is folded, and leaves only a bias
            bias, effort = {norm.inputs[2]: (-1, *[1] * (result.ndim - 2))}, max(effort, 1)
            inside += norm.results
        self.one_pass(rest, result, bias, effort, inside)

    def reduction(self, node, effort=None):
        source, axes = self.tiles[node.inputs[0]], node.axes
        if axes is None:
            source, axes = source.reshape(len(source) * node.attributes["num_groups"], -1), (1,)
        length = prod(source.shape[axis] for axis in axes)
        rows = np.moveaxis(source, axes, range(-len(axes), 0)).reshape(-1, length)
        owners = self.tiles[node.outputs[0]].ravel()
        if effort:  # a normalisation keeps its figures to itself
            regions = self.net.schedule.spreads[node.inputs[0]].regions.reshape(source.shape)
            owners = _combiners(regions, axes, self.target)[0].to_array()
        assert all(owner in row for owner, row in zip(owners, rows))
        row, holder = np.unique([np.indices(rows.shape)[0].ravel(), rows.ravel()], axis=1)
        moved = 4 * np.array([self.count(x[owners[row] != holder]) for x in (holder, owners[row])])
        self.held = self.held + 4 * self.count(holder) * (effort != 2)
        widest = max(map(self.size, [*node.data_names, *node.results]))
        self.work(self.count(source) * (1 if effort else node.effort) * widest)
        self.exchange(moved)
        self.work(moved[1])
        return moved

    def normalisation(self, node):
        for turn in (1, 2):
            self.exchange(self.reduction(node, turn)[::-1])
        self.elementwise(node)

    def window(self, node):
        tiles, size, moved, reads = self.tiles[node.inputs[0]], self.size(node.inputs[0]), 0, 0
        for number, (axis, inputs, _) in enumerate(node.taps):
            self.held = self.held + self.count(tiles) * size * (number > 0)
            homes = tiles.take(np.sort(inputs[:, inputs.shape[1] // 2]), axis)
            read = [np.arange(tiles.size).reshape(tiles.shape).take(x, axis) for x in inputs.T]
            moved = moved + self.traffic(tiles, read, [homes] * len(read))
            tiles, reads = homes, reads + self.count(homes) * len(read)
        assert np.array_equal(tiles, self.tiles[node.outputs[0]])
        self.exchange(moved * size + np.zeros((2, self.target.tiles)))
        self.work(reads * size + np.zeros(1))

    def moved(self, node):
        """The operator's results, given the tiles' numbers in place of values. New ones are -1."""
        values = [self.graph.constants.get(name) for name in node.inputs]
        for at in node.data:
            values[at] = self.tiles[node.inputs[at]] + 1
        values[2:3] = [None] * len(values[2:3]) if node.op_type == "Pad" else values[2:3]
        return [result - 1 for result in node.compute(values)]

    def view(self, node):
        for name, tiles in zip(node.results, self.moved(node)):
            assert np.array_equal(tiles, self.tiles[name])

    def shuffle(self, node):
        self.view(node)
        copied = sum(self.count(self.tiles[name]) for name in node.results)
        self.cycles += prices.rearrange(self.target, copied).max()

    def gather(self, node):
        [sources], result = self.moved(node), self.tiles[node.outputs[0]]
        is_away = (sources != result) & (sources >= 0)
        moved = np.array([self.count(each[is_away]) for each in (sources, result)])
        self.exchange(moved * self.size(node.outputs[0]))
        # Indices may be data, so a tile sets aside room for all of its share to arrive.
        others = [self.tiles[name].ravel() for name in node.data_names if name in self.tiles]
        may_arrive = self.count(np.concatenate(others)) < sum(map(len, others)) if others else 0
        self.most = self.bytes(node.outputs[0]) * may_arrive
        self.cycles += prices.rearrange(self.target, self.count(result)).max()
