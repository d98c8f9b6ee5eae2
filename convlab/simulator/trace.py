"""What every tile did in every step, and that as a file for Perfetto or chrome://tracing."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from convlab._support import Drawable, write_file
from convlab.conv import Array
from convlab.planner import Step, Target
from convlab.planner.arithmetic import Amount
from convlab.planner.cost import memory
from convlab.planner.schedule.steps import by_phase

ENTRIES, STEPS = 1, 2  # the two tracks


class Event(NamedTuple):
    """One step as it ran. Amounts are per tile, and may stop at the last tile that took part."""

    step: Step
    serial_step: int | None
    cycles: Amount
    sent: Amount
    received: Amount
    buffers: memory.Buffers


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Drawable):
    """Arrays of steps × tiles. A step lasts as long as its slowest tile; cycles are estimates."""

    events: tuple[Event, ...]
    resident: Array  # bytes of the operands and the result, on each tile of the target

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(event.step for event in self.events)

    @cached_property
    def cycles(self) -> Array:
        return self._table([event.cycles for event in self.events])

    @cached_property
    def sent(self) -> Array:
        """Bytes. What goes to several tiles at once counts once."""
        return self._table([event.sent for event in self.events])

    @cached_property
    def received(self) -> Array:
        return self._table([event.received for event in self.events])

    @cached_property
    def live(self) -> Array:
        """Temporary bytes."""
        return self._table([memory.total(event.buffers) for event in self.events])

    @property
    def step_cycles(self) -> Array:
        return self.cycles.max(axis=1)

    @property
    def total_cycles(self) -> int:
        return int(self.step_cycles.sum())

    @property
    def temp_bytes(self) -> int:
        return int(self.live.max(initial=0))

    @property
    def held(self) -> Array:
        """All the bytes on each tile at its fullest moment."""
        return self.resident + self.live.max(axis=0, initial=0)

    @property
    def peak_bytes(self) -> int:
        return int(self.held.max())

    def contents(self, tile: int | None = None) -> dict[str, int]:
        """What a tile holds at its fullest moment, by name. By default, the fullest tile."""
        tile = int(self.held.argmax()) if tile is None else tile
        buffers = self.buffers(int(self.live[:, tile].argmax()), tile) if self.events else {}
        return {"resident tensors": int(self.resident[tile]), **buffers}

    @property
    def phases(self) -> dict[str, int]:
        """Cycles under the same headings as `Plan.phases`."""
        return by_phase(zip(self.steps, self.step_cycles))

    def buffers(self, step: int, tile: int) -> dict[str, int]:
        """The temporary bytes of one tile in one step, by name."""
        buffers = self.events[step].buffers
        sizes = self._table(list(buffers.values()))[:, tile]
        return {name: int(size) for name, size in zip(buffers, sizes) if size}

    def rearranged(self, tensor: str) -> bool:
        """Whether a tensor, such as "input" or "weights", was copied into another order."""
        return any(
            step.name in (f"rearrange {tensor}", f"transpose {tensor}") for step in self.steps
        )

    def _table(self, rows: Sequence[Amount]) -> Array:
        return per_tile(rows, len(self.resident))

    def __repr__(self) -> str:
        lines = [f"{'step':<30}{'est. cycles':>12}{'bytes received':>16}{'most live':>12}"]
        for step in dict.fromkeys(self.steps):
            rows = [row for row, other in enumerate(self.steps) if other == step]
            name = step.name + (f" (×{len(rows)})" if len(rows) > 1 else "")
            lines.append(
                f"{name:<30}{self.step_cycles[rows].sum():>12,}"
                f"{self.received[rows].sum():>16,}{self.live[rows].max():>12,}"
            )
        return "\n".join(lines)


def per_tile(rows: Sequence[Amount], tiles: int) -> Array:
    """Stack amounts into a table with a column for every tile."""
    table = np.zeros((len(rows), tiles), np.int64)
    for row, amounts in zip(table, rows):
        row[: np.size(amounts)] = amounts
    return table


class Entry(NamedTuple):
    """Something with a trace of its own: a single run, or one node of a network."""

    name: str
    trace: Trace
    category: str = "convolution"
    is_fitted: bool = True


def write_trace(
    path: str | PathLike[str], entries: list[Entry], target: Target, title: str
) -> None:
    """The entries run one after another. Times are in microseconds, by the target's clock."""
    names = [
        ("process_name", 0, title),
        ("thread_name", ENTRIES, "nodes"),
        ("thread_name", STEPS, "steps"),
    ]
    events = [
        {"name": kind, "ph": "M", "ts": 0, "pid": 1, "tid": track, "args": {"name": name}}
        for kind, track, name in names
    ]
    start = 0
    for entry in entries:
        events += _events(entry, start, 1000 * target.clock_ghz)
        start += entry.trace.total_cycles
    content = {"traceEvents": events, "displayTimeUnit": "ns"}
    write_file(Path(path).expanduser(), json.dumps(content).encode())


def _events(entry: Entry, start: int, cycles_per_microsecond: float) -> Iterator[dict[str, Any]]:
    def at(cycle: int) -> float:
        # Viewers count whole nanoseconds, and would take a rounded end for an overlap.
        return round(cycle / cycles_per_microsecond, 3)

    def lasting(name: str, category: str, track: int, cycles: int, **facts: Any) -> dict[str, Any]:
        timing = {"ts": at(start), "dur": round(at(start + cycles) - at(start), 3)}
        where = {"name": name, "cat": category, "ph": "X", "pid": 1, "tid": track}
        return where | timing | {"args": {"cycles": cycles, **facts}}

    trace, estimate = entry.trace, "fitted" if entry.is_fitted else "unfitted"
    yield lasting(entry.name, entry.category, ENTRIES, trace.total_cycles, estimate=estimate)
    for step, cycles, received, live in zip(trace.steps, trace.cycles, trace.received, trace.live):
        longest, memory = int(cycles.max()), int((trace.resident + live).max())
        facts = {"busy tiles": int((cycles > 0).sum()), "bytes received": int(received.sum())}
        yield lasting(step.name, step.phase, STEPS, longest, node=entry.name, **facts)
        counter = {"name": "fullest tile", "ph": "C", "pid": 1, "tid": 0, "ts": at(start)}
        yield counter | {"args": {"bytes": memory}}
        start += longest
