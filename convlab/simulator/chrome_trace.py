"""Write traces in Chrome's trace event format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from convlab._support.files import write_file
from convlab.planner.target import Target
from convlab.simulator.trace import Trace

ENTRIES, STEPS = 1, 2  # the two tracks


class Entry(NamedTuple):
    """Something with a trace of its own: a single run, or one node of a network."""

    name: str
    trace: Trace
    category: str = "convolution"
    is_fitted: bool = True


def save(path: str | PathLike[str], entries: Sequence[Entry], target: Target, title: str) -> None:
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
