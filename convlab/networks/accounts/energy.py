"""Energy is counts times prices. The prices are teaching figures, and describe no real chip."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from convlab._support import ConvLabError, Drawable, one_of
from convlab._support.validation import WriteOnce, amount
from convlab.networks.accounts.ledger import Ledger, ledger_of, tensors_named

HOROWITZ = "sourced: Horowitz, ISSCC 2014, 45 nm"


def _price(picojoules: float, source: str) -> Any:
    return field(default=picojoules, metadata={"source": source})


@dataclass(frozen=True, init=False, repr=False)
class EnergyPrices(Drawable):
    """Picojoules for one operation, or for one byte. Give any of them as keywords."""

    float_multiply: float = _price(3.7, HOROWITZ)
    float_add: float = _price(0.9, HOROWITZ)
    half_multiply: float = _price(1.1, HOROWITZ)
    half_add: float = _price(0.4, HOROWITZ)
    quarter_multiply: float = _price(0.3, "assumed: to half as half is to float")
    memory_byte: float = _price(1.25, f"{HOROWITZ}; 10 pJ for 64 bits from an 8 kB cache")
    exchange_byte: float = _price(10.0, "assumed: eight times a tile's own memory")
    dram_byte: float = _price(162.5, f"{HOROWITZ}; 1.3 nJ for 64 bits, his lower figure")

    def __init__(self, **prices: float) -> None:
        known = [each.name for each in fields(self)]
        for name, price in prices.items():
            one_of("energy price", name, known)
            object.__setattr__(self, name, amount(f"the price {name}", price, may_be_zero=True))

    def replace(self, **changes: float) -> "EnergyPrices":
        """A copy with some prices changed."""
        return EnergyPrices(**asdict(self) | changes)

    @property
    def sources(self) -> dict[str, str]:
        """For each price, words that start with "sourced" or "assumed"."""
        return {
            each.name: each.metadata["source"]
            if getattr(self, each.name) == each.default
            else "assumed: your own figure"
            for each in fields(self)
        }

    def __repr__(self) -> str:
        return f"EnergyPrices({', '.join(f'{key}={pj:g}' for key, pj in asdict(self).items())})"


@dataclass(repr=False)
class Energy(Drawable, WriteOnce):
    """Made by `convlab.energy`. Its `parts` are in picojoules."""

    ledger: Ledger
    prices: EnergyPrices
    off_chip: tuple[str, ...]

    def __post_init__(self) -> None:
        self.counts = counts = self.ledger.total
        prices = asdict(self.prices)
        multiplying = (n * prices[f"{kind}_multiply"] for kind, n in counts.multiplications.items())
        # No sum is kept in quarter: such a result is added in half, and then rounded.
        adding = (
            n * prices["float_add" if kind == "float" else "half_add"]
            for kind, n in counts.additions.items()
        )
        self.parts = {
            "arithmetic": float(sum(multiplying) + sum(adding)),
            "memory": counts.memory_bytes * self.prices.memory_byte,
            "exchange": counts.exchange_bytes * self.prices.exchange_byte,
            "dram": counts.dram_bytes(self.off_chip) * self.prices.dram_byte,
        }
        self.picojoules = sum(self.parts.values())
        self.layers = {name: replace(self, ledger=x) for name, x in self.ledger.layers.items()}

    def to_dict(self) -> dict[str, Any]:
        return {
            "picojoules": self.picojoules,
            "parts": dict(self.parts),
            "layers": [{"name": name} | each.parts for name, each in self.layers.items()],
            "off_chip": list(self.off_chip),
            "prices": asdict(self.prices),
            "not_counted": list(self.ledger.left_out),
        }

    def __repr__(self) -> str:
        parts = ", ".join(f"{name} {joules(pj)}" for name, pj in self.parts.items())
        headline = f"{joules(self.picojoules)} at teaching prices ({parts})."
        return f"<Energy: {' '.join([headline, *self.ledger.warnings()])}>"


def energy(
    work: Any, prices: EnergyPrices | Mapping[str, float] | None = None, *, off_chip: Any = False
) -> Energy:
    """Price all that a plan, a run, or a network, list or dict of them, computes and moves.

    `prices` may be a dict of only those that differ. Tensors live on the tiles, except those named
    in `off_chip` ("input", "weights", "output", or True for all), which cost each layer one trip to
    or from DRAM.
    """
    if prices is None or isinstance(prices, Mapping):
        prices = EnergyPrices(**{str(name): price for name, price in (prices or {}).items()})
    if not isinstance(prices, EnergyPrices):
        raise ConvLabError(
            f"prices must be EnergyPrices or a dict, such as {{'exchange_byte': 5}}, "
            f"not {prices!r:.60}"
        )
    return Energy(ledger_of(work), prices, tensors_named(off_chip))


def joules(picojoules: float) -> str:
    """Three figures, in the unit that suits them."""
    rounded = float(f"{picojoules:.3g}")
    for power, unit in ((12, "J"), (9, "mJ"), (6, "µJ"), (3, "nJ")):
        if rounded >= 10**power:
            return f"{rounded / 10**power:,g} {unit}"
    return f"{rounded:g} pJ"
