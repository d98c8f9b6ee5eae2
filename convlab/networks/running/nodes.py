"""What one node of a network did."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from convlab.conv.operations import Array
from convlab.planner.plan import Plan
from convlab.planner.schedule.steps import PHASES
from convlab.simulator.layouts.layout import Tiled
from convlab.simulator.trace import Trace


@dataclass(frozen=True, eq=False, repr=False)
class NodeRun:
    name: str
    operator: str
    tensors: Mapping[str, Tiled]  # its results, by the model's names for them
    trace: Trace  # whose `resident` has all the weights, and every activation that is alive
    plans: tuple[Plan, ...]  # one for each time that it used the simulator
    element_operations: int  # its arithmetic, apart from multiply-accumulates
    _least_scale: float = 0  # its errors are shares of its largest value, or of this if it is more

    @property
    def output(self) -> Tiled:
        """Its first result."""
        return next(iter(self.tensors.values()))

    @property
    def element_bytes(self) -> int:
        return self.output.values.itemsize

    @property
    def macs(self) -> int:
        return sum(plan.params.macs for plan in self.plans)

    @cached_property
    def phases(self) -> dict[str, int]:
        return self.trace.phases

    @property
    def cycles(self) -> int:
        return sum(self.phases.values())

    @cached_property
    def tile_bytes(self) -> Array:
        """The most that each tile held during this node."""
        return self.trace.resident + self.trace.live.max(axis=0, initial=0)

    @property
    def peak_bytes(self) -> int:
        return int(self.tile_bytes.max())

    def row(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "operator": self.operator,
            "shape": "x".join(map(str, self.output.shape)),
            "macs": self.macs,
            "cycles": self.cycles,
            **{f"{phase}_cycles": self.phases.get(phase, 0) for phase in PHASES},
            "estimate": "fitted" if self.plans else "unfitted",
            "method": " ".join(dict.fromkeys(plan.method for plan in self.plans)),
            "bytes_received": int(self.trace.received.sum()),
            "peak_bytes": self.peak_bytes,
            "fullest_tile": int(self.tile_bytes.argmax()),
        }

    def __repr__(self) -> str:
        return (
            f"<NodeRun: {self.operator} {self.name!r}, {self.output.shape}, an estimated "
            f"{self.cycles:,} cycles, {self.peak_bytes:,} bytes on the fullest tile>"
        )
