"""Energy: its four parts with the counts behind them, and the layers that cost most."""

from convlab._support.wording import counted, readable_bytes
from convlab.networks.accounts.energy import Energy, joules
from convlab.views.panels.charts.amounts import colours_of, part_bars
from convlab.views.panels.charts.gauges import Banner, figure, figures
from convlab.views.scene import Bar, Picture, Table, small

MOST_LAYERS = 10


def picture(spent: Energy) -> Picture:
    counts, total = spent.counts, spent.picojoules
    headline = [figure(joules(total), "at teaching prices, not a real chip's")]
    if counts.macs:
        headline.append(figure(joules(total / counts.macs), "for each real MAC"))
    caption = ""
    if not spent.off_chip:
        streamed = Energy(spent.ledger, spent.prices, tuple(counts.tensor_bytes)).parts["dram"]
        caption = f"All tensors live on the tiles. In DRAM, they would add {joules(streamed)}."
    warnings = " ".join(spent.ledger.warnings())
    return Picture(
        repr(spent)[1:-1],
        Banner(warnings) if warnings else None,
        figures(*headline),
        _parts(spent),
        _layers(spent) if len(spent.layers) > 1 else None,
        caption=caption,
    )


def _parts(spent: Energy) -> Table:
    counts, parts = spent.counts, spent.parts
    behind = {
        "arithmetic": f"{counts.multiplications.total():,} products and "
        f"{counts.additions.total():,} sums",
        "memory": f"{readable_bytes(counts.memory_bytes)} read or written on tiles",
        "exchange": f"{readable_bytes(counts.exchange_bytes)} received by tiles",
        "dram": f"{readable_bytes(counts.dram_bytes(spent.off_chip))} to or from DRAM",
    }
    rows = [
        [
            name,
            Bar([(colour, parts[name])], max(parts.values())),
            joules(parts[name]),
            f"{parts[name] / (spent.picojoules or 1):.0%}",
            small(behind[name]),
        ]
        for name, colour in colours_of(list(parts)).items()
    ]
    return Table((), rows, "<<>><", width=860, gap=16)


def _layers(spent: Energy) -> Table:
    layers = sorted(spent.layers.items(), key=lambda entry: -entry[1].picojoules)
    title = f"The {MOST_LAYERS} dearest of {counted(len(layers), 'layer')}"
    rows = {name: each.parts for name, each in layers[:MOST_LAYERS]}
    rows = {name if len(name) <= 30 else f"…{name[-26:]} ({place})": parts
            for place, (name, parts) in enumerate(rows.items(), 1)}  # fmt: skip
    return part_bars(rows, joules, title if len(layers) > MOST_LAYERS else "")[0]
