"""What every tile did in every step, and that as a file for Perfetto or chrome://tracing."""

import json
from collections.abc import Collection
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
        return self._table([self._table(event.buffers.values()).sum(0) for event in self.events])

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
        sizes = self._table(buffers.values())[:, tile]
        return {name: int(size) for name, size in zip(buffers, sizes) if size}

    def rearranged(self, tensor: str) -> bool:
        """Whether a tensor, such as "input" or "weights", was copied into another order."""
        copying = f"rearrange {tensor}", f"transpose {tensor}"
        return any(step.name in copying for step in self.steps)

    def _table(self, rows: Collection[Amount]) -> Array:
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


def per_tile(rows: Collection[Amount], tiles: int) -> Array:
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
    events: list[dict[str, Any]] = []

    def at(cycle: int) -> float:
        # Viewers count whole nanoseconds, and would take a rounded end for an overlap.
        return round(cycle / (1000 * target.clock_ghz), 3)

    def add(kind: str, name: str, track: int, facts: dict[str, Any], **more: Any) -> None:
        where = {"ph": kind, "pid": 1, "tid": track, "ts": at(now)}
        events.append({"name": name, **where, **more, "args": facts})

    def span(name: str, category: str, track: int, cycles: int, **facts: Any) -> None:
        duration = round(at(now + cycles) - at(now), 3)
        add("X", name, track, {"cycles": cycles, **facts}, cat=category, dur=duration)

    now = 0
    add("M", "process_name", 0, {"name": title})
    add("M", "thread_name", ENTRIES, {"name": "nodes"})
    add("M", "thread_name", STEPS, {"name": "steps"})
    for name, trace, category, is_fitted in entries:
        estimate = "fitted" if is_fitted else "unfitted"
        span(name, category, ENTRIES, trace.total_cycles, estimate=estimate)
        for step, busy, got, live in zip(trace.steps, trace.cycles, trace.received, trace.live):
            facts = {"busy tiles": int((busy > 0).sum()), "bytes received": int(got.sum())}
            span(step.name, step.phase, STEPS, int(busy.max()), node=name, **facts)
            add("C", "fullest tile", 0, {"bytes": int((trace.resident + live).max())})
            now += int(busy.max())
    content = {"traceEvents": events, "displayTimeUnit": "ns"}
    write_file(Path(path).expanduser(), json.dumps(content).encode())
