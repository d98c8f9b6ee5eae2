"""The figures of a compiled network, and of each of its nodes. A run of it has the same ones."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from convlab._support import Drawable, counted, figures_of, one_of, readable_bytes, some
from convlab._support.validation import WriteOnce
from convlab.conv import Array
from convlab.planner import PHASES, Target
from convlab.simulator import Layout, Trace
from convlab.simulator.trace import Entry, write_trace

if TYPE_CHECKING:  # which would load ONNX, for whoever only wants a plan's energy
    from convlab.networks.compiling.costs import Bill
    from convlab.networks.compiling.schedule import Schedule

UNFITTED = "Cycles are estimates; for all but convolutions and matrix products, unfitted ones."


@dataclass(eq=False, repr=False)
class CompiledNode(WriteOnce):
    name: str
    operator: str
    layouts: Mapping[str, Layout]  # of its results, by the model's names for them
    element_bytes: int
    bill: "Bill"
    trace: Trace  # whose `resident` has all the weights, and every live activation
    fused_into: str  # the node whose steps include this one's work, or ""
    is_on_host: bool

    def __post_init__(self) -> None:
        self.plans = tuple(self.bill.plans)
        self.macs = sum(plan.params.macs for plan in self.plans)
        self.phases, self.cycles = self.trace.phases, self.trace.total_cycles
        self.tile_bytes = self.trace.held  # the most that each tile holds during this node
        self.peak_bytes = self.trace.peak_bytes
        self.fits = self.peak_bytes <= self.bill.target.bytes_per_tile

    def row(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "operator": self.operator,
            "shape": "x".join(map(str, next(iter(self.layouts.values())).shape)),
            "macs": self.macs,
            "cycles": self.cycles,
            **{f"{phase}_cycles": self.phases.get(phase, 0) for phase in PHASES},
            "estimate": "host" if self.is_on_host else "fitted" if self.plans else "unfitted",
            "method": " ".join(dict.fromkeys(plan.method for plan in self.plans)),
            "fused_into": self.fused_into,
            "bytes_received": int(self.trace.received.sum()),
            "peak_bytes": self.peak_bytes,
            "fullest_tile": int(self.tile_bytes.argmax()),
            "fits": self.fits,
        }

    def __repr__(self) -> str:
        cost = f"an estimated {self.cycles:,} cycles, {self.peak_bytes:,} bytes on the fullest tile"
        cost = f"fused into {self.fused_into!r}" if self.fused_into else cost
        cost = "on the host, and not priced" if self.is_on_host else cost
        return f"<{type(self).__name__}: {self.operator} {self.name!r}, {cost}>"


AnyNode = TypeVar("AnyNode", bound=CompiledNode)


@dataclass(frozen=True, eq=False, repr=False)
class Figures(Drawable, Generic[AnyNode]):
    """Index it by a node's name or position."""

    name: str
    target: Target
    dtype: str | None
    cycles: int
    peak_bytes: int  # on the fullest tile at the fullest moment: weights, activations and buffers
    weight_bytes: Array  # on each tile
    schedule: "Schedule"
    nodes: tuple[AnyNode, ...]
    notes: tuple[str, ...]
    layout_gain: int  # the cycles saved by not giving each layer simply its own fastest plan
    _remedies: Callable[[], str]

    def __getitem__(self, key: int | str) -> AnyNode:
        if not isinstance(key, str):
            return self.nodes[key]
        nodes = {node.name: node for node in self.nodes}
        return nodes[one_of("node", key, nodes)]

    @property
    def milliseconds(self) -> float:
        return self.cycles / self.target.clock_ghz / 1e6

    @property
    def samples_per_second(self) -> float:
        return (self.schedule.graph.batch or 1) * 1000 / self.milliseconds if self.cycles else 0.0

    @property
    def phases(self) -> dict[str, int]:
        return dict(sum((Counter(node.phases) for node in self.nodes), Counter[str]()))

    @property
    def fullest(self) -> AnyNode:
        """The node during which some tile holds most."""
        return max(self.nodes, key=lambda node: node.peak_bytes)

    @property
    def fits(self) -> bool:
        return self.peak_bytes <= self.target.bytes_per_tile and not self.schedule.graph.uncounted

    def rows(self) -> list[dict[str, Any]]:
        return [node.row() for node in self.nodes]

    def to_frame(self) -> Any:
        """A pandas table with a row for each node."""
        import pandas

        return pandas.DataFrame(self.rows())

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the nodes and their steps in Chrome's trace format, which Perfetto opens."""
        spans = [Entry(x.name, x.trace, x.operator, bool(x.plans)) for x in self.nodes]
        write_trace(path, spans, self.target, self.title)

    def holdings(self, node: CompiledNode) -> dict[str, int]:
        """What the fullest tile holds during a node, in bytes."""
        tile = node.tile_bytes.argmax()
        weights, resident = int(self.weight_bytes[tile]), int(node.trace.resident[tile])
        rest = {"activations": resident - weights, "temporary": node.peak_bytes - resident}
        return {"weights": weights, **rest}

    def memory_summary(self, remedies: bool = True) -> str:
        """Where the fullest moment is. Finding `remedies` for an overflow takes more compiling."""
        node, room, needed = self.fullest, self.target.bytes_per_tile, self.peak_bytes
        held = ", ".join(f"{size:,} {what}" for what, size in self.holdings(node).items())
        where = f"during {node.name!r}, tile {node.tile_bytes.argmax()}"
        facts = f"{where} needs {needed:,} of its {room:,} bytes ({held})"
        if needed <= room:
            return f"{'It fits' if self.fits else 'What is counted fits'}: at the fullest, {facts}."
        facts = f"It does not fit: {facts}, which is {needed - room:,} too many."
        weights, chip = int(self.weight_bytes.sum()), room * self.target.tiles
        if weights > chip:
            facts += f" The weights alone are {readable_bytes(weights)}, and the whole chip has "
            facts += f"{readable_bytes(chip)}."
        advice = self._remedies() if remedies else "memory_summary() says what would fit."
        return f"{facts} {advice}"

    @property
    def caveats(self) -> list[str]:
        """What a reader must know before the totals."""
        names = [f"{node.operator} {node.name!r}" for node in self.nodes if node.is_on_host]
        on_host = [f"On the host, and not priced: {some(names, 8)}."] * bool(names)
        return [*filter(None, [self.schedule.graph.incomplete]), *on_host]

    def summary(self, remedies: bool = True) -> str:
        totals = (
            f"{counted(len(self.nodes), 'node')}: {self.cycles:,} cycles, or "
            f"{self.milliseconds:.3g} ms; {figures_of(self.samples_per_second)} samples a second."
        )
        if self.layout_gain:
            totals += f" Choosing plans for their layouts saves {self.layout_gain:,} cycles."
        memory = self.memory_summary(remedies)
        return " ".join([*self.caveats, totals, memory, *self.notes, UNFITTED])

    @property
    def title(self) -> str:
        dtype = f" in {self.dtype}" if self.dtype else ""
        return f"{self.name}{dtype} on {counted(self.target.tiles, f'{self.target.name} tile')}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.title}. {self.summary(remedies=False)}>"
