"""The roofline: work goes no faster than the units multiply, or than its bytes arrive."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any

from convlab._support import ConvLabError, Drawable, figures_of
from convlab._support.validation import amount
from convlab.networks.accounts.ledger import Ledger, ledger_of, tensors_named

FIGURES = ("macs", "bytes", "intensity", "peak", "bandwidth", "achieved", "bound_by")


@dataclass(frozen=True, repr=False)
class Roofline(Drawable):
    """Made by `convlab.roofline`. Speeds are multiply-accumulates a cycle, on the whole target."""

    ledger: Ledger
    dram_gb_per_second: float | None  # None for the exchange's roofline
    off_chip: tuple[str, ...]

    @property
    def link(self) -> str:
        """What the bytes cross."""
        return "exchange" if self.dram_gb_per_second is None else "DRAM"

    @property
    def macs(self) -> int:
        return self.ledger.total.macs

    @property
    def bytes(self) -> int:
        counts = self.ledger.total
        return counts.dram_bytes(self.off_chip) if self.link == "DRAM" else counts.exchange_bytes

    @property
    def intensity(self) -> float:
        """Multiply-accumulates for each byte. It is infinite if no byte has to move."""
        return _ratio(self.macs, self.bytes)

    @property
    def peak(self) -> float:
        """The flat part of the roof."""
        return _ratio(self.macs, self.ledger.total.cycles_at_peak)

    @property
    def bandwidth(self) -> float:
        """Bytes a cycle: the slope of the rest of the roof."""
        target = self.ledger.target
        if self.dram_gb_per_second is None:
            return target.tiles * target.exchange_bytes_per_cycle
        return self.dram_gb_per_second / target.clock_ghz

    @property
    def ridge(self) -> float:
        """The intensity at which the two parts meet."""
        return self.peak / self.bandwidth

    @property
    def roof(self) -> float:
        """The most that work of this intensity could do."""
        return min(self.peak, self.bandwidth * self.intensity)

    @property
    def bound_by(self) -> str:
        """Which part of the roof is overhead: "compute", "exchange" or "DRAM"."""
        return self.link if self.intensity < self.ridge else "compute"

    @property
    def cycles(self) -> float:
        """The estimate, and any wait for DRAM, which works while the tiles do, layer by layer."""
        cycles = self.ledger.total.cycles
        if self.link == "exchange":
            return cycles
        layers = self.layers.values()
        if layers and cycles >= sum(each.ledger.total.cycles for each in layers):  # they take turns
            return cycles + sum(each.cycles - each.ledger.total.cycles for each in layers)
        return max(cycles, self.bytes / self.bandwidth)

    @property
    def achieved(self) -> float:
        return _ratio(self.macs, self.cycles)

    @property
    def layers(self) -> dict[str, "Roofline"]:
        """The roofline of each layer by name, if there are several."""
        return {name: replace(self, ledger=each) for name, each in self.ledger.layers.items()}

    def to_dict(self) -> dict[str, Any]:
        def figures(of: Roofline) -> dict[str, Any]:
            return {name: getattr(of, name) for name in FIGURES}

        layers = [{"name": name} | figures(each) for name, each in self.layers.items()]
        return figures(self) | {"layers": layers, "not_counted": list(self.ledger.left_out)}

    def summary(self) -> str:
        if not self.macs:
            return "Nothing is multiplied."
        traffic = f"{figures_of(self.intensity)} MACs a byte of" if self.bytes else "No bytes of"
        return (
            f"{traffic} {self.link}. An estimated {figures_of(self.achieved)} MACs a cycle, where "
            f"{self.bound_by} allows {figures_of(self.roof)}."
        )

    def __repr__(self) -> str:
        return f"<Roofline: {' '.join([self.summary(), *self.ledger.warnings()])}>"


def roofline(
    work: Any, dram_gb_per_second: float | None = None, *, off_chip: Any = True
) -> Roofline:
    """Place a plan, a run, or a network, list or dict of them, under the exchange's roofline.

    With `dram_gb_per_second`, the roofline is that of off-chip memory instead. Each layer then
    moves the tensors named in `off_chip` ("input", "weights", "output", or True for all) once.
    """
    if dram_gb_per_second is not None:
        dram_gb_per_second = amount("dram_gb_per_second", dram_gb_per_second, may_be_zero=False)
    elif off_chip is not True:
        raise ConvLabError("off_chip is for the roofline of DRAM; give dram_gb_per_second too")
    tensors = tensors_named(off_chip)
    return Roofline(ledger_of(work), dram_gb_per_second, tensors)


def _ratio(macs: int, cost: float) -> float:
    return macs / cost if cost else inf if macs else 0.0
