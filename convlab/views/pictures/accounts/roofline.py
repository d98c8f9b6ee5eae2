"""A roofline, with a dot for each layer."""

from collections import Counter
from collections.abc import Mapping
from math import ceil, floor, isfinite, log10

from convlab._support.wording import counted, figures_of, some
from convlab.networks.accounts.roofline import Roofline
from convlab.views.panels.charts.amounts import colours_of
from convlab.views.panels.charts.gauges import Banner, figure
from convlab.views.scene import (
    Chart,
    Column,
    Picture,
    Row,
    Scale,
    Series,
    Swatch,
    Text,
    ratios,
    small,
)

MOST_NAMED = 6  # with more layers, a colour tells what bounds a layer, not which it is


def picture(whole: Roofline) -> Picture:
    description = repr(whole)[1:-1]
    dots = {name: each for name, each in (whole.layers or {"": whole}).items() if each.macs}
    if not dots:
        return Picture(description, Text(description))
    peaks: Counter[float] = Counter()  # layers of different types differ in peak
    for each in dots.values():
        peaks[float(f"{each.peak:.9g}")] += each.macs
    peak = max(peaks, key=peaks.__getitem__)
    ridge = peak / whole.bandwidth
    intensities = [at for each in dots.values() for at in (each.intensity, each.ridge)]
    across = _decades([0.3, 3000, *intensities], f"MACs for each byte of {whole.link}")
    speeds = [10, 1.05 * max(peaks), *(each.achieved for each in dots.values())]
    up = _decades(speeds, "MACs a cycle")
    start = max(across.start, up.start / whole.bandwidth)
    foot = start, start * whole.bandwidth
    lines = [
        Series(
            [foot, (top / whole.bandwidth, top), (across.stop, top)],
            "ink",
            join="solid" if top == peak else "dotted",
        )
        for top in peaks
    ]
    clusters = _clusters(dots)
    colours = colours_of(list(clusters))
    lines += [_dots(members, colours[name]) for name, members in clusters.items()]
    marker = (ridge, f"ridge at {figures_of(ridge)}")
    chart = Chart("roofline", across, up, 560, 230, lines=lines, markers=[marker])
    remarks = ["A dotted roof is for other formats of operands or partials."] * (len(peaks) > 1)
    if (others := len(whole.layers) - len(dots)) > 0:
        remarks.append(
            f"With no MACs, and so no dot: {counted(others, 'node')}, at unfitted cycles."
        )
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


def _clusters(dots: Mapping[str, Roofline]) -> dict[str, dict[str, Roofline]]:
    clusters: dict[str, dict[str, Roofline]] = {}
    for name, each in dots.items():
        key = name if len(dots) <= MOST_NAMED else f"roof set by {each.bound_by}"
        clusters.setdefault(key, {})[name] = each
    return dict(sorted(clusters.items())) if len(dots) > MOST_NAMED else clusters


def _dots(members: Mapping[str, Roofline], colour: str) -> Series:
    """Layers that are alike share a dot."""
    alike: dict[tuple[float, float], list[str]] = {}
    for name, each in members.items():
        alike.setdefault((each.intensity, each.achieved), []).append(name)
    notes = [
        f"{some(names, most=2)}: {members[names[0]].summary()}".removeprefix(": ")
        for names in alike.values()
    ]
    return Series(list(alike), colour, notes, join="")


def _headline(whole: Roofline, peak: float) -> Column:
    intensity = figures_of(whole.intensity) if whole.bytes else "∞"
    return Column(
        figure(intensity, "MACs a byte, in all" if whole.layers else "MACs a byte"),
        figure(figures_of(whole.achieved), "MACs a cycle, estimated"),
        figure(figures_of(peak), "MACs a cycle at peak", "muted"),
        figure(figures_of(whole.bandwidth), f"bytes a cycle of {whole.link}", "muted"),
    )
