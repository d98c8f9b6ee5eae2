"""The trace of a run. Costs do not depend on values, so a plan that runs again is counted once."""

from hashlib import sha256

import numpy as np

from convlab.simulator.fast.program import Program
from convlab.simulator.layouts import placement
from convlab.simulator.layouts.layout import Layout
from convlab.simulator.layouts.tiling import Tiling
from convlab.simulator.trace import Trace

# A network's worth of traces, of a megabyte or two each at most.
REMEMBERED_TRACES = 64
LARGEST_REMEMBERED = 40_000  # steps × tiles

_traces: dict[tuple, Trace] = {}


def trace_of(tiling: Tiling, reduces: bool, layouts: list[Layout | None]) -> Trace:
    """`layouts` has None for an operand that is a plain array."""
    key = (tiling.plan, tiling.with_halos, reduces, *map(_fingerprint, layouts))
    trace = _traces.pop(key, None)
    if trace is None:
        first, second = (_if_foreign(tiling, *each) for each in enumerate(layouts))
        trace = Program(tiling, reduces=reduces).trace((first, second))
    if len(trace.events) * len(trace.resident) <= LARGEST_REMEMBERED:
        _traces[key] = trace  # the most recent is last
        for oldest in list(_traces)[:-REMEMBERED_TRACES]:
            _traces.pop(oldest, None)
    return Trace(trace.events, trace.resident.copy())  # whose tables are the caller's to change


def forget_traces() -> None:
    _traces.clear()


def _fingerprint(layout: Layout | None) -> tuple | None:
    if layout is None:
        return None
    return layout.grouping, sha256(np.ascontiguousarray(layout.tiles).data).digest()


def _if_foreign(tiling: Tiling, which: int, layout: Layout | None) -> Layout | None:
    if layout is None:
        return None
    placement.check_tile(tiling.plan, layout.tiles.max())
    return None if placement.is_as_wanted(tiling, which, layout) else layout
