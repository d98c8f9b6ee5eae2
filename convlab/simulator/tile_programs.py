"""A small machine for the reader's own programs. `tile_values.py` prices what a tile computes.

A program is a generator that runs once on every tile. In each step every tile computes up to its
next `yield`, and then all the messages travel.
"""

import sys
from collections import UserDict
from collections.abc import Callable, Generator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from inspect import isgenerator
from itertools import pairwise
from linecache import getline
from os import PathLike
from traceback import walk_tb
from types import FrameType
from typing import Any

import numpy as np

from convlab._support import ConvLabError, Drawable, counted, one_of, some
from convlab.conv import BYTES, Array, type_name
from convlab.planner import Step, Target, as_target
from convlab.planner.cost import prices
from convlab.simulator.plain import Message
from convlab.simulator.tile_values import RUNNING, Account, Value, leaves, mapped, operate, whole_of
from convlab.simulator.trace import Entry, Event, Trace, write_trace

MOST_EFFORT = 4_000_000  # of Python's instructions on one tile, where an operation counts as 100
MOST_STEPS, MOST_TURNS = 5_000, 200_000  # a turn is one step on one tile
MOST_DRAWN = 64  # of a larger array, the history keeps only the shape
LIBRARIES = {"convlab", "numpy", "pydantic", *sys.stdlib_module_names}
Memories = Sequence[Mapping[Any, Any]]


@dataclass(eq=False, repr=False)
class TileRun(Drawable):
    """What came of running a program. Its cycles are estimates."""

    target: Target
    memories: list[dict[Any, Array]] = field(default_factory=list)
    exchanges: list[list[Message]] = field(default_factory=list)  # for each step
    events: list[Event] = field(default_factory=list)  # compute, exchange, compute and so on
    history: list[Memories] = field(default_factory=list)  # after each event

    messages = property(lambda run: [message for each in run.exchanges for message in each])
    trace = property(lambda run: Trace(tuple(run.events), np.zeros(len(run.memories), int)))
    cycles = property(lambda run: run.trace.total_cycles)
    peak_bytes = property(lambda run: run.trace.peak_bytes)
    fits = property(lambda run: run.peak_bytes <= run.target.bytes_per_tile)

    def save_trace(self, path: str | PathLike[str]) -> None:
        """Write the steps in Chrome's trace format, which Perfetto opens."""
        write_trace(path, [Entry("program", self.trace)], self.target, "Tiles")

    def __repr__(self) -> str:
        return (
            f"<TileRun: {counted(len(self.messages), 'message')}, an estimated {self.cycles:,} "
            f"cycles, {self.peak_bytes:,} bytes at the peak{', too many' * (not self.fits)}>"
        )


class Missing(KeyError):
    """A name that is not in a tile's memory."""


class Memory(UserDict[Any, Value]):
    _account: Account

    def __setitem__(self, name: Any, value: Any) -> None:
        self.data[name] = self._account.own(value)

    def __missing__(self, name: Any) -> Value:
        raise Missing(name)


@dataclass(frozen=True, eq=False)
class Tile:
    """All that a program is given."""

    number: int
    count: int
    memory: Memory
    _account: Account

    def send(self, receiver: int, name: Any, value: Any) -> None:
        """After the next `yield`, the receiver has a copy of `value` in its memory, as `name`."""
        if not isinstance(receiver, int | np.integer) or not 0 <= receiver < self.count:
            raise ConvLabError(f"{receiver!r:.40} is no tile; send to 0 to {self.count - 1}")
        self._account.outbox.append([int(receiver), name, self._account.own(value)])

    def zeros(self, shape: int | Sequence[int]) -> Value:
        """A new array, to fill in or to add to."""
        return self._account.own(np.zeros(shape))


def run_tiles(
    program: Callable, memories: Memories, target: Target | str = "mk2", dtype: str = "float"
) -> TileRun:
    """Run `program(tile)` on as many tiles as there are `memories`: a dict of arrays for each."""
    target, size = as_target(target), BYTES[one_of("dtype", type_name(dtype), ("float", "half"))]
    if not isinstance(memories, Sequence) or not all(isinstance(m, Mapping) for m in memories):
        raise ConvLabError('memories must be a list with a dict for each tile, as in [{"x": x}]')
    if not 1 <= (count := len(memories)) <= target.tiles:
        raise ConvLabError(f"give 1 to {target.tiles:,} memories, not {count:,}")
    if hasattr(program, "run_there"):  # it is an answer that is being checked
        blanks = [{name: np.zeros_like(x) for name, x in each.items()} for each in memories]
        program = partial(_replay, program.run_there(_record, blanks, target, dtype))
    run, hosts = TileRun(target), {id(whole_of(x)) for each in memories for x in each.values()}
    accounts = [Account(n, count, target, np.dtype(f"f{size}"), hosts) for n in range(count)]
    tiles = [Tile(each.number, count, Memory(), each) for each in accounts]
    with np.errstate(all="ignore"):  # on a tile, overflow is just a value
        for tile, account, given in zip(tiles, accounts, memories):
            tile.memory._account = account
            tile.memory.data = {name: account.store(np.asarray(x)[()]) for name, x in given.items()}
        waiting = {tile: _started(program, tile) for tile in tiles}
        while waiting := _compute(run, tiles, waiting):
            _exchange(run, tiles)
    run.memories = [{name: np.array(x._data) for name, x in t.memory.items()} for t in tiles]
    return run


def _started(program: Callable, tile: Tile) -> Generator:
    """A program that exchanges nothing need not yield."""
    if isgenerator(result := program(tile)):
        result = yield from result
    if result is not None and result is not ...:
        raise ConvLabError("what a program returns is lost; put results in tile.memory")


def _compute(run: TileRun, tiles: list[Tile], waiting: dict) -> dict[Tile, Generator]:
    """Let each tile run to its next yield, and give those that have not finished."""
    failures, unfinished, tracer = [], {}, sys.gettrace()
    for tile, steps in waiting.items():
        token = RUNNING.set(tile._account)
        sys.settrace(_count)
        try:
            if next(steps) is not None:
                raise ConvLabError("yield takes nothing; use tile.send, and then a bare yield")
            if len(run.exchanges) == min(MOST_STEPS, MOST_TURNS // len(tiles)):
                steps.throw(ConvLabError("stopped, as the loop round this yield seems endless"))
            unfinished[tile] = steps
        except StopIteration:
            pass
        except (Exception, Endless) as error:
            failures.append((tile, error))
            if not isinstance(error, Missing):  # for that, see what the others go on to send
                break
        finally:
            RUNNING.reset(token)
            sys.settrace(tracer)
    unsent = ConvLabError("its last messages never left, as no tile yields again; add a yield")
    failures += [(tile, unsent) for tile in tiles if tile._account.outbox and not unfinished]
    if failures:
        raise ConvLabError(_explained(run, tiles, *failures[0]))
    _end_event(run, tiles, "compute", [tile._account.cycles for tile in tiles], 0, 0)
    return unfinished


def _exchange(run: TileRun, tiles: list[Tile]) -> None:
    """Every message takes memory at both ends, until all have arrived."""
    arrivals: dict[tuple[int, Any], Value] = {}
    messages, (sent, received) = [], np.zeros((2, len(tiles)), np.int64)
    for sender, outbox in enumerate(tile._account.outbox for tile in tiles):
        for receiver, name, value in outbox:
            if (receiver, name) in arrivals:
                raise ConvLabError(
                    f"tile {sender}, step {len(run.exchanges)}: a second {name!r} is sent to tile "
                    f"{receiver}; give each a name of its own, such as f'part {{tile.number}}'"
                )
            arrivals[receiver, name] = tiles[receiver]._account.store(value._data)
            messages.append(Message(sender, receiver, value.nbytes, name))
            received[receiver] += value.nbytes
        # What goes to several tiles is sent once, and they all listen: a multicast.
        sent[sender] = sum({each._place: each.nbytes for *_, each in outbox}.values())
    for (receiver, name), value in arrivals.items():
        tiles[receiver].memory.data[name] = value
    for tile in tiles:
        tile._account.outbox.clear()
    _end_event(run, tiles, "exchange", prices.exchange(run.target, sent, received), sent, received)
    run.exchanges.append(messages)


def _end_event(run: TileRun, tiles: list[Tile], kind: str, cycles: Any, *traffic: Any) -> None:
    def glimpse(x: Value) -> Array:
        return np.array(x._data) if x.size <= MOST_DRAWN else np.broadcast_to(np.nan, x.shape)

    step, peaks = Step(kind, kind, kind), {"values": np.array([t._account.peak for t in tiles])}
    run.events.append(Event(step, len(run.exchanges), cycles, traffic[0], traffic[1], peaks))
    run.history.append([{name: glimpse(x) for name, x in tile.memory.items()} for tile in tiles])
    for tile in tiles:
        tile._account.cycles, tile._account.peak = 0, tile._account.held


def _explained(run: TileRun, tiles: list[Tile], tile: Tile, error: BaseException) -> str:
    """Where a program went wrong, and how."""
    place = f"tile {tile.number}, step {len(run.exchanges)}"
    for frame, line in [each for each in walk_tb(error.__traceback__) if _is_readers(each[0])][-1:]:
        source = getline(frame.f_code.co_filename, line).strip()
        place += f", line {line}" + f" (`{source}`)" * bool(source)
    if isinstance(error, Missing):
        return f"{place}: {error} is not in its memory{_why(run, tiles, tile, *error.args)}"
    ours = [each for each in (error, error.__cause__) if isinstance(each, ConvLabError | Endless)]
    return f"{place}: {ours[0] if ours else f'raised {type(error).__name__}: {error}'}".rstrip()


def _why(run: TileRun, tiles: list[Tile], tile: Tile, name: Any) -> str:
    """Who never sent a message? The messages that were sent give clues."""
    me = tile.number
    for other in tiles:
        if any([me, name] == parcel[:2] for parcel in other._account.outbox):
            return f" yet. Tile {other.number} sends it in this step, so yield first, on every tile"
    if any(name in memories[me] for memories in run.history):
        return " any more, as the program has removed it"
    named = [message for message in run.messages if message.tensor == name]
    suspects = set(range(tile.count)) - {me} or {me}
    holders = {other.number for other in tiles if name in other.memory}
    for clue in (
        holders - {message.receiver for message in named},
        {a.sender for a, b in pairwise(named) if a.sender == b.sender and a.receiver != b.receiver},
        suspects - {message.sender for message in named},
        {me + message.sender - message.receiver for message in named},  # the same distance away
        suspects - {message.sender for message in run.messages if message.receiver == me},
    ):
        suspects = suspects & clue or suspects
    routes = some(dict.fromkeys(f"{message.sender} → {message.receiver}" for message in named))
    who = f"tile {min(suspects)} never" if len(suspects) == 1 else "no tile"
    held = some(map(repr, tile.memory))
    return f": {who} sent it here{f' (it went {routes})' * bool(named)}. It holds [{held}]"


class Endless(BaseException):
    """Not an Exception, so that a program does not catch it by accident."""

    def __del__(self) -> None:
        if RUNNING.get(None):  # a bare `except:` caught it after all, which ended the counting
            sys.settrace(_count)
            sys._getframe(1).f_trace = _count


def _count(frame: FrameType, event: str, _: Any) -> Any:
    """Python calls this at every instruction of a program, so even a loop with no yield ends."""
    if (event == "call" and not _is_readers(frame)) or not (account := RUNNING.get(None)):
        return None
    frame.f_trace_opcodes, account.effort = True, account.effort + 1
    if account.effort > MOST_EFFORT and event in ("line", "opcode"):
        raise Endless(
            "stopped, as the program seems endless. See that every loop ends, wait for a message "
            "with yield, and work on whole arrays rather than on one number at a time"
        )
    return _count


def _is_readers(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in LIBRARIES


# A check neither trusts a student's program nor shows it the data. No value can steer a program, so
# its operations depend only on shapes: they are recorded in the student's process, on zeros, and
# then replayed and priced in the check's, on the real data.


def _record(program: Callable, memories: Memories, *chip: Any) -> list[list]:
    """For each tile, a tape with a line for all that it does."""
    tapes: list[list] = [[] for _ in memories]
    write = partial(mapped, lambda x: {"id": id(x)} if isinstance(x, Value) else copy(x))

    def recording(tile: Tile) -> Generator:
        def log(name: str, arguments: Any, keywords: dict[str, Any], result: Any) -> None:
            written = write((arguments, list(keywords.items())))
            tapes[tile.number].append((name, *written, list(map(id, leaves(result)))))

        tile._account.log, steps, yielded = log, _started(program, tile), None
        while yielded is not StopIteration:
            log("begin", list(tile.memory), {}, list(tile.memory.values()))
            yielded = next(steps, StopIteration)
            log("end", [list(tile.memory.items()), tile._account.outbox], {}, [])
            if yielded is not StopIteration:
                yield yielded

    run_tiles(recording, memories, *chip)
    return tapes


def _replay(tapes: list[list], tile: Tile) -> Generator:
    held: dict[int, Value] = {}
    read = partial(mapped, lambda item: held[item["id"]] if isinstance(item, dict) else item)
    for number, (name, arguments, keywords, ids) in enumerate(tapes[tile.number]):
        if name == "begin":
            if number > 0:
                yield  # only now, as what the exchange freed is on the tape before this line
            held.update(zip(ids, map(tile.memory.pop, arguments)))
        elif name == "end":
            tile.memory.update(read(arguments[0]))
            for parcel in arguments[1]:
                tile.send(*read(parcel))
        elif name == "free":
            held.pop(arguments[0]["id"], None)
        elif name == "constant":
            held[ids[0]] = tile._account.own(*arguments)
        else:
            held.update(zip(ids, leaves(operate(name, read(arguments), dict(read(keywords))))))
