"""Energy, its prices, and the roofline."""

from math import ceil, floor, isfinite, log10

from convlab._support import counted, figures_of, grouped, readable_bytes, some
from convlab.networks.accounts.energy import Energy, EnergyPrices, joules
from convlab.networks.accounts.roofline import Roofline
from convlab.views.pictures.gauges import Banner, colours_of, figure, figures, part_bars, short_name
from convlab.views.scene import Bar, Column, Picture, Row, Swatch, Table, Text, small
from convlab.views.scene.chart import Chart, Scale, Series, ratios

MOST_LAYERS = 10
MOST_NAMED = 6  # with more layers, a colour tells what bounds a layer, not which it is
OVERLAP = 1.15  # dots that are nearer than this ratio on both axes would hide each other
Dot = tuple[str, Roofline]  # a layer, with its name


def draw_energy(spent: Energy) -> Picture:
    """Energy: its four parts with the counts behind them, and the layers that cost most."""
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
    rows = []
    for name, colour in colours_of(list(parts)).items():
        bar = Bar([(colour, parts[name])], max(parts.values()))
        share = f"{parts[name] / (spent.picojoules or 1):.0%}"
        rows.append([name, bar, joules(parts[name]), share, small(behind[name])])
    return Table((), rows, "<<>><", width=860, gap=16)


def _layers(spent: Energy) -> Table:
    layers = sorted(spent.layers.items(), key=lambda entry: -entry[1].picojoules)
    title = f"The {MOST_LAYERS} most costly of {counted(len(layers), 'layer')}"
    ranked = enumerate(layers[:MOST_LAYERS], 1)
    rows = {f"{place}. {short_name(name)}": each.parts for place, (name, each) in ranked}
    return part_bars(rows, joules, title if len(layers) > MOST_LAYERS else "")[0]


def draw_energy_prices(prices: EnergyPrices) -> Picture:
    """Every price of energy, with where it comes from."""
    sources = prices.sources.items()
    rows = [[name, f"{getattr(prices, name):g}", small(source)] for name, source in sources]
    table = Table(["price", "pJ", "where it comes from"], rows, "<><")
    return Picture(repr(prices), table, caption="These are teaching figures, not a real chip's.")


def draw_roofline(whole: Roofline) -> Picture:
    """A roofline, with a dot for each layer."""
    description = repr(whole)[1:-1]
    clusters = _clusters(whole)
    dots = [dot for members in clusters.values() for dot in members]
    if not dots:
        return Picture(description, Text(description))
    # Layers of different types differ in peak.
    under = grouped((float(f"{each.peak:.9g}"), (name, each)) for name, each in dots)
    peak = max(under, key=lambda top: sum(each.macs for _, each in under[top]))
    ridge = peak / whole.bandwidth
    intensities = [at for _, each in dots for at in (each.intensity, each.ridge)]
    across = _decades([0.3, 3000, *intensities], f"MACs for each byte of {whole.link}")
    up = _decades([10, 1.05 * max(under), *(each.achieved for _, each in dots)], "MACs a cycle")
    start = max(across.start, up.start / whole.bandwidth)
    foot = start, start * whole.bandwidth
    roofs = {top: [foot, (top / whole.bandwidth, top), (across.stop, top)] for top in under}
    lines = [Series(roofs[top], "ink", join="solid" if top == peak else "dotted") for top in under]
    colours = colours_of(list(clusters))
    by_size = sorted(clusters, key=lambda name: -len(clusters[name]))  # the few go on top
    lines += [_dots(clusters[name], colours[name]) for name in by_size]
    marker = (ridge, f"ridge at {figures_of(ridge)}")
    chart = Chart("roofline", across, up, 560, 230, lines=lines, markers=[marker])
    remarks = [
        f"The dotted roof at {figures_of(top)} is for {some(dict(members), most=2)}, whose number "
        "formats (of operands or partial sums) have another peak."
        for top, members in under.items()
        if top != peak
    ]
    if others := sum(not each.macs for each in whole.layers.values()):
        remarks.append(f"With no MACs, and so no dot: {counted(others, 'node')}.")
    warnings = " ".join(whole.ledger.warnings())
    return Picture(
        description,
        Banner(warnings) if warnings else None,
        Row(chart, _headline(whole, peak)),
        small(" ".join(remarks)) if remarks else None,
        legend={name: Swatch(colour, 1) for name, colour in colours.items() if name},
        caption=whole.summary(),
        invitation="Point at a dot.",
    )


def _decades(values: list[float], label: str) -> Scale:
    """Whole powers of ten, so that the axes seldom move while a slider does."""
    powers = [log10(value) for value in values if isfinite(value)]
    return ratios(10.0 ** floor(min(powers)), 10.0 ** ceil(max(powers)), label)


def _clusters(whole: Roofline) -> dict[str, list[Dot]]:
    """The dots of each colour. A few named parts each have one, for all their own layers."""
    parts = {name: each for name, each in (whole.layers or {"": whole}).items() if each.macs}
    if len(parts) > MOST_NAMED:
        ordered = sorted(parts.items(), key=lambda dot: dot[1].bound_by)
        return grouped((f"roof set by {each.bound_by}", (name, each)) for name, each in ordered)
    dots = []
    for name, each in parts.items():
        near = " + ".join(other for other in parts if _overlap(each, parts[other]))
        key = name if each.layers or near == name else f"{near} (overlapping)"
        dots += [(key, dot) for dot in (each.layers or {name: each}).items() if dot[1].macs]
    return grouped(dots)


def _overlap(one: Roofline, other: Roofline) -> bool:
    pairs = (one.intensity, other.intensity), (one.achieved, other.achieved)
    return all(max(pair) <= OVERLAP * min(pair) for pair in pairs)


def _dots(members: list[Dot], colour: str) -> Series:
    """Layers that are alike share a dot."""
    alike = grouped(((each.intensity, each.achieved), (name, each)) for name, each in members)
    notes = []
    for dots in alike.values():
        names, summary = some(dict(dots), most=2), dots[0][1].summary()
        notes.append(f"{names}: {summary}" if names else summary)
    return Series(list(alike), colour, notes, join="")


def _headline(whole: Roofline, peak: float) -> Column:
    intensity = figures_of(whole.intensity) if whole.bytes else "∞"
    return Column(
        figure(intensity, "MACs a byte, in all" if whole.layers else "MACs a byte"),
        figure(figures_of(whole.achieved), "MACs a cycle, estimated"),
        figure(figures_of(peak), "MACs a cycle at peak", "muted"),
        figure(figures_of(whole.bandwidth), f"bytes a cycle of {whole.link}", "muted"),
    )
