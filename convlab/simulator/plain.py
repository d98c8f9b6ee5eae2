"""The machine, written to be read. It shares no computing code with the fast one, and checks it.

Every tile has a memory of its own. It computes from that memory alone, and the only way into it
from another tile is a message. The plan says how to rewrite the convolution and how to cut it up.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import ceil, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from convlab._support import ConvLabError, counted
from convlab.conv import BYTES, Array, Format, shapes
from convlab.planner import INPUT, Effort, Plan
from convlab.planner.rewriting.problem import Span
from convlab.planner.schedule.reduction import stages
from convlab.simulator.refusals import plain_arguments


class Message(NamedTuple):
    sender: int
    receiver: int
    bytes: int
    tensor: str  # what it carries a part of


@dataclass(frozen=True, eq=False, repr=False)
class Story:
    output: Array
    messages: tuple[Message, ...]  # in the order in which they were sent

    def __repr__(self) -> str:
        sent = counted(sum(message.bytes for message in self.messages), "byte")
        return f"<Story: {sent} in {counted(len(self.messages), 'message')}>"


@dataclass(eq=False)
class Variable:
    """A tensor's directory: the tile that stores each element. Only tiles hold values."""

    name: str
    type: str
    homes: dict[Any, int] = field(default_factory=dict)


class Memory(dict[tuple[Variable, Any], float]):
    """All that one tile can see. To read anything else is a KeyError."""

    def read(self, variable: Variable, *block: Sequence[Any]) -> Array:
        """A block of elements. An index of None is a zero of padding, which nobody stores."""
        values = [0 if None in index else self[variable, index] for index in product(*block)]
        return np.array(values, np.float32).reshape([len(side) for side in block])


class Exchange:
    """The tiles' memories, and the wires between them."""

    def __init__(self, lose: set[int]) -> None:
        self.memories: dict[int, Memory] = defaultdict(Memory)
        self.messages: list[Message] = []
        self.lose = lose

    def store(self, tile: int, variable: Variable, indices: Iterable[Any], values: Any) -> None:
        for index, value in zip(indices, np.ravel(values).tolist(), strict=True):
            self.memories[tile][variable, index], variable.homes[index] = value, tile

    def fetch(self, tile: int, variable: Variable, indices: Sequence[Any]) -> Array:
        """Read elements on a tile. Each tile that stores some that it lacks sends one message."""
        memory, lacking = self.memories[tile], defaultdict(list)
        for index in indices:
            if (variable, index) not in memory:
                lacking[variable.homes[index]].append(index)
        for sender, wanted in lacking.items():
            is_lost, size = len(self.messages) in self.lose, len(wanted) * BYTES[variable.type]
            self.messages.append(Message(sender, tile, size, variable.name))
            for index in wanted:
                memory[variable, index] = 0 if is_lost else self.memories[sender][variable, index]
        return np.array([memory[variable, index] for index in indices], np.float32)


class Task(NamedTuple):
    """What one tile computes in one serial step."""

    tile: int
    groups: range
    batch: range
    ins: range  # input channels
    outs: range  # output channels
    outputs: tuple[range, ...]  # along each dim of the field
    taps: tuple[range, ...]


def simulate_plainly(
    plan: Plan, first: ArrayLike, second: ArrayLike, /, lose: Iterable[int] = ()
) -> Story:
    """Run a small plan message by message, on the operands that `simulate` takes.

    `lose` lists positions in the story's `messages`. The receivers of those read zeros.
    """
    operands, lost = plain_arguments(plan, first, second, lose)
    exchange, output = Exchange(lost), np.zeros(shapes(plan.params, plan.operation)[2])
    if not plan.is_empty:
        with np.errstate(over="ignore", invalid="ignore"):  # on a tile, overflow is just a value
            output = _unload(exchange, plan, _run(exchange, plan, operands))
    if max(lost, default=-1) >= len(exchange.messages):
        sent = counted(len(exchange.messages), "message")
        raise ConvLabError(f"cannot lose message {max(lost)}: this plan sends {sent}, from 0 up")
    return Story(output, tuple(exchange.messages))


def _run(exchange: Exchange, plan: Plan, operands: list[Array]) -> Variable:
    """In each serial step: send the operands, convolve, and add up the partial sums."""
    steps = [list(_tasks(plan, step)) for step in range(plan.partition.steps)]
    loaded = [_load(exchange, plan, steps, which, operands[which]) for which in (0, 1)]
    x, w = (loaded[which] for which in plan.scheme.roles)
    result = Variable(plan.request.names[2], plan.params.output_type)
    for tasks in steps:
        for tile, groups, batch, ins, outs, outputs, taps in tasks:
            window = map(_under_window, plan.scheme.spans, outputs, taps)
            exchange.fetch(tile, x, list(product(batch, groups, ins, *window)))
            exchange.fetch(tile, w, list(product(groups, outs, ins, *taps)))
        teams: dict[tuple, dict[int, Array]] = defaultdict(dict)
        for task in tasks:  # tiles that add to the same block of outputs make a team
            block = (task.batch, task.groups, task.outs, *task.outputs)
            teams[block][task.tile] = _convolve(plan, task, exchange.memories[task.tile], x, w)
        for block, team in teams.items():
            total = _reduce(exchange, plan, list(product(*block)), team)
            for tile, indices in _by_tile(total.homes).items():
                sums = exchange.fetch(tile, total, indices)
                if plan.partition.in_serial > 1:  # each step adds to the steps before
                    before = [exchange.memories[tile].get((result, i), 0) for i in indices]
                    sums = _round(plan.partials_type, sums) + np.array(before, np.float32)
                    sums = _round(plan.partials_type, sums)
                exchange.store(tile, result, indices, sums)
    return result


def _tasks(plan: Plan, step: int) -> Iterator[Task]:
    """Cut every dimension into equal chunks. Each choice of one chunk of each is a tile's task."""
    splits, whole, grouping = plan.partition, plan.scheme.whole, plan.grouping

    def cut(size: int, parts: int, grain: int = 1, serial: int = 1) -> list[range]:
        length, first = ceil(size / (parts * serial)) * grain, step % serial * parts
        return [range(size * grain)[n * length :][:length] for n in range(first, first + parts)]

    choices = product(
        cut(whole.groups, splits.groups, grouping.groups),
        cut(whole.batch, splits.batch),
        product(*map(cut, whole.outputs, splits.field)),
        product(*map(cut, whole.taps, splits.kernel)),
        cut(whole.in_groups, splits.in_channels, grouping.in_channels, splits.in_serial),
        cut(whole.out_groups, splits.out_channels, grouping.out_channels, splits.out_serial),
    )
    for tile, (groups, batch, outputs, taps, ins, outs) in enumerate(choices):
        yield Task(tile, groups, batch, ins, outs, outputs, taps)


def _convolve(plan: Plan, task: Task, memory: Memory, x: Variable, w: Variable) -> Array:
    """One tile's partial sums. A pass adds a few channels and taps to them, and rounds once."""
    _, groups, batch, ins, outs, outputs, taps = task
    sums = np.zeros([len(side) for side in (batch, groups, outs, *outputs)], np.float32)
    few = (plan.grouping.in_channels, *plan.scheme.taps_per_pass)
    passes = product(*map(_runs, (ins, *taps), few))
    # Channels change slowest, and after them any taps that the tile treats as channels.
    slowest = [0, *(1 + dim for dim in sorted(plan.scheme.tile_expand_dims))]
    for channels, *some_taps in sorted(passes, key=lambda each: [each[i].start for i in slowest]):
        products = np.zeros_like(sums)
        for tap in product(*some_taps):
            met = map(_met_by_tap, plan.scheme.spans, outputs, tap)
            inputs = memory.read(x, batch, groups, channels, *met)
            weights = memory.read(w, groups, outs, channels, *([number] for number in tap))
            if plan.scheme.casts_operands:  # from quarter, on a chip that cannot multiply it
                inputs, weights = _round("half", inputs), _round("half", weights)
            products += np.einsum("bgi...,goi...->bgo...", inputs, weights)
        sums = _round(plan.partials_type, sums + products)
    return sums


def _reduce(exchange: Exchange, plan: Plan, block: list[Any], team: dict[int, Array]) -> Variable:
    """Add up a team's copies of a block. In each stage, a tile adds one piece of a few copies."""
    tiles, travels_as = list(team), plan.scheme.travel_type
    copies = [Variable("partial sums", travels_as) for _ in tiles]
    for tile, copy in zip(tiles, copies):
        exchange.store(tile, copy, block, team[tile])
    for stage in stages(len(tiles), plan.request.options.enable_multi_stage_reduce):
        for copy in copies:  # each tile narrows what it holds, ready to travel
            for tile, indices in _by_tile(copy.homes).items():
                held = exchange.fetch(tile, copy, indices)
                exchange.store(tile, copy, indices, _round(travels_as, held))
        fewer = [Variable("partial sums", travels_as) for _ in range(int(stage.copies_after))]
        pieces = _runs(block, int(stage.piece(len(block), len(tiles))))
        for n, (total, helpers) in enumerate(zip(fewer, _runs(tiles, len(tiles) // len(fewer)))):
            terms = copies[n * len(copies) // len(fewer) : (n + 1) * len(copies) // len(fewer)]
            for tile, piece in zip(helpers, pieces):
                sums = sum(exchange.fetch(tile, term, piece) for term in terms)
                exchange.store(tile, total, piece, sums)
        copies = fewer
    return copies[0]


def _load(exchange: Exchange, plan: Plan, steps: list[Any], which: int, values: Array) -> Variable:
    """Put an operand on the tiles, and have each tile make its share of the rewritten one."""
    # Rewrites only move elements about, so it is enough to send their numbers through them.
    role, numbers = plan.rewritten.carry(which, np.arange(values.size).reshape(values.shape), -1)
    flipped = [n for n, axis in enumerate(plan.rewritten.problem.axes, 3) if axis[role].step < 0]
    origins = {i: int(n) for i, n in np.ndenumerate(np.flip(numbers, tuple(flipped))) if n >= 0}
    shares = _by_tile(_deal(plan, steps, role))
    stored = {tile: [origins[i] for i in share if i in origins] for tile, share in shares.items()}
    if plan.scheme.efforts[role] == Effort.MOVE:  # no layout would suit, so it starts out even
        stored = _evenly(values.size, plan.tiles_used)
    given = Variable(plan.request.names[which], plan.params.input_type)
    rewritten = Variable(given.name, given.type)
    for tile, own in stored.items():
        exchange.store(tile, given, own, values.flat[own])
    for tile, share in shares.items():
        real = [index for index in share if index in origins]
        exchange.store(tile, rewritten, share, np.zeros(len(share)))
        arrived = exchange.fetch(tile, given, [origins[index] for index in real])
        exchange.store(tile, rewritten, real, arrived)
    return rewritten


def _deal(plan: Plan, steps: list[list[Task]], role: int) -> dict[Any, int]:
    """The home of every element. Each block is dealt out among the tiles that use it."""
    users, (some_groups, some_ins, _) = defaultdict(set), plan.grouping
    for tasks in steps:
        for tile, groups, batch, ins, outs, outputs, taps in tasks:
            nearby = map(_in_proportion, plan.scheme.spans, outputs)
            block = (batch, groups, ins, *nearby) if role == INPUT else (groups, outs, ins, *taps)
            users[block].add(tile)
    grain = (1, some_groups, some_ins) if role == INPUT else (some_groups, 1, some_ins)
    homes: dict[Any, int] = {}
    for block, tiles in users.items():  # the elements of one grain stay together
        grains = list(product(*map(_runs, block, grain + (1,) * len(block))))
        in_order = sorted(tiles)
        for n, together in enumerate(grains):
            homes |= dict.fromkeys(product(*together), in_order[n * len(tiles) // len(grains)])
    return homes


def _unload(exchange: Exchange, plan: Plan, result: Variable) -> Array:
    """Undo the rewrites, moving the result if they need that, and read it off the tiles."""
    problem = plan.rewritten.problem
    shape = (problem.batch, problem.groups, problem.out_channels, *plan.scheme.whole.outputs)
    origins = list(np.ndindex(shape))
    numbers = plan.rewritten.carry_back(np.arange(prod(shape)).reshape(shape), -1)
    origin = {place: origins[n] for place, n in enumerate(numbers.flat) if n >= 0}
    shares = _by_tile({place: result.homes[index] for place, index in origin.items()})
    if plan.scheme.efforts[2] == Effort.MOVE:
        shares = _evenly(numbers.size, plan.tiles_used)
    output = np.zeros(numbers.shape)
    for tile, share in shares.items():
        real = [place for place in share if place in origin]
        output.flat[real] = exchange.fetch(tile, result, [origin[place] for place in real])
    return _round(result.type, output).astype(np.float64)


def _met_by_tap(span: Span, outputs: range, tap: int) -> list[int | None]:
    """For each output, the input that this tap meets, or None in padding and between inputs."""
    positions = (output * span.stride + tap * span.tap_step - span.padding for output in outputs)
    met = (divmod(position, span.input_step) for position in positions)
    return [i if between == 0 and 0 <= i < span.inputs else None for i, between in met]


def _under_window(span: Span, outputs: range, taps: range) -> list[int]:
    """Every input from the first position that a tile reads to the last: its halo included."""
    first, last = (outputs[end] * span.stride + taps[end] * span.tap_step for end in (0, -1))
    return [i for i in range(span.inputs) if first <= span.padding + i * span.input_step <= last]


def _in_proportion(span: Span, outputs: range) -> range:
    return range(
        *(ceil(edge * span.inputs / span.outputs) for edge in (outputs.start, outputs.stop))
    )


def _runs(items: Any, length: int) -> list[Any]:
    return [items[start : start + length] for start in range(0, len(items), max(length, 1))]


def _evenly(size: int, tiles: int) -> dict[int, list[int]]:
    return {tile: run.tolist() for tile, run in enumerate(np.array_split(range(size), tiles))}


def _by_tile(homes: dict[Any, int]) -> dict[int, list[Any]]:
    shares = defaultdict(list)
    for index, tile in homes.items():
        shares[tile].append(index)
    return shares


def _round(kind: str, values: Array) -> Array:
    return Format.named(kind).round(values).astype(np.float32)
