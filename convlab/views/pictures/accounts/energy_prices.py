"""Every price of energy, with where it comes from."""

from convlab.networks.accounts.energy import EnergyPrices
from convlab.views.scene import Picture, Table, small


def picture(prices: EnergyPrices) -> Picture:
    rows = [
        [name, f"{getattr(prices, name):g}", small(source)]
        for name, source in prices.sources.items()
    ]
    table = Table(["price", "pJ", "where it comes from"], rows, "<><")
    return Picture(repr(prices), table, caption="These are teaching figures, not a real chip's.")
