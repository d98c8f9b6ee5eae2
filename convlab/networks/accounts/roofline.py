"""The roofline: work goes no faster than the units multiply, or than its bytes arrive."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any

from convlab._support import ConvLabError, Drawable, figures_of
from convlab._support.validation import WriteOnce, amount
from convlab.networks.accounts.ledger import Ledger, ledger_of, tensors_named

FIGURES = ("macs", "bytes", "intensity", "peak", "bandwidth", "achieved", "bound_by")


@dataclass(repr=False)
class Roofline(Drawable, WriteOnce):
    """Made by `convlab.roofline`. Speeds are multiply-accumulates a cycle, on the whole target."""

    ledger: Ledger
    dram_gb_per_second: float | None  # None for the exchange's roofline
    off_chip: tuple[str, ...]

    def __post_init__(self) -> None:
        counts, target, parts = self.ledger.total, self.ledger.target, self.ledger.layers
        self.layers = {name: replace(self, ledger=each) for name, each in parts.items()}
        self.macs = counts.macs
        # The link is what the bytes cross. Its bandwidth, in bytes a cycle, is the roof's slope.
        if self.dram_gb_per_second is None:
            self.link, self.bytes = "exchange", counts.exchange_bytes
            self.bandwidth: float = target.tiles * target.exchange_bytes_per_cycle
            self.cycles: float = counts.cycles
        else:
            self.link, self.bytes = "DRAM", counts.dram_bytes(self.off_chip)
            self.bandwidth = self.dram_gb_per_second / target.clock_ghz
            self.cycles = self._with_waits(counts.cycles)
        self.intensity = _ratio(self.macs, self.bytes)  # infinite if no byte has to move
        self.peak = _ratio(self.macs, counts.cycles_at_peak)  # the flat part of the roof
        self.ridge = self.peak / self.bandwidth  # the intensity at which the two parts meet
        self.roof = min(self.peak, self.bandwidth * self.intensity)  # the most at this intensity
        self.bound_by = self.link if self.intensity < self.ridge else "compute"
        self.achieved = _ratio(self.macs, self.cycles)
        self._figures = {name: getattr(self, name) for name in FIGURES}

    def _with_waits(self, cycles: float) -> float:
        """An estimate, and any wait for DRAM, which works while the tiles do, layer by layer."""
        layers = self.layers.values()
        if layers and cycles >= sum(each.ledger.total.cycles for each in layers):  # they take turns
            return cycles + sum(each.cycles - each.ledger.total.cycles for each in layers)
        return max(cycles, self.bytes / self.bandwidth)

    def to_dict(self) -> dict[str, Any]:
        layers = [{"name": name} | each._figures for name, each in self.layers.items()]
        return self._figures | {"layers": layers, "not_counted": list(self.ledger.left_out)}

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
    return Roofline(ledger_of(work), dram_gb_per_second, tensors_named(off_chip))


def _ratio(macs: int, cost: float) -> float:
    return macs / cost if cost else inf if macs else 0.0
