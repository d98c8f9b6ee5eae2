"""Many figures in one chart: a sweep's results, and estimated against measured cycles."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from math import isfinite
from typing import Any

from convlab.planner.calibration import CONSTANTS, Calibration
from convlab.views.pictures.gauges import short_name
from convlab.views.scene import Picture, Row, Swatch, Table, Text
from convlab.views.scene.chart import Chart, Scale, Series, around
from convlab.views.scene.palette import SERIES

MOST_TICKS = 12
WIDE_RANGE = 15  # beyond this ratio of largest to smallest, an axis is logarithmic
BAND = 0.2


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def sweep_plot(
    rows: Sequence[Mapping[str, Any]], x: str, y: str, others: Sequence[str], remark: str = ""
) -> Picture:
    rows = [row for row in rows if is_number(row.get(y)) and isfinite(row[y])]
    description = f"{y} against {x}"
    if not rows:
        return Picture(description, Text("No run has succeeded, so there is nothing to plot."))
    values = list(dict.fromkeys(row[x] for row in rows))
    is_numeric = all(is_number(value) and isfinite(value) for value in values)
    places = {value: value if is_numeric else index for index, value in enumerate(values)}
    groups: dict[str, list[Mapping[str, Any]]] = {}
    for row in sorted(rows, key=lambda row: places[row[x]]):
        label = ", ".join(f"{key.split('.')[-1]} = {short_name(row[key], 40)}" for key in others)
        groups.setdefault(label, []).append(row)
    lines = [
        Series(
            [(places[row[x]], row[y]) for row in group],
            colour,
            [f"{y} is {row[y]:,.10g} with {x} = {row[x]}{label and ', '}{label}." for row in group],
            "solid" if is_numeric else "",  # nothing lies between two categories
        )
        for (label, group), colour in zip(groups.items(), cycle(SERIES))
    ]
    across = _scale(values, x) if is_numeric else Scale(-0.5, len(values) - 0.5, {}, x)
    if len(values) <= MOST_TICKS or not is_numeric:
        shown = values[:: -(-len(values) // MOST_TICKS)]
        ticks = {places[value]: short_name(value, 90 // len(shown)) for value in shown}
        across = across._replace(ticks=ticks)
    up = _scale([row[y] for row in rows])
    if len(lines) > len(SERIES):
        remark = f"Colours repeat over these {len(lines):,} lines; see the table. {remark}"
    is_keyed = others and len(lines) <= 2 * len(SERIES)
    return Picture(
        description,
        Chart("sweep", across, up, 700, 320, lines=lines, left=104, title=y),
        Text(remark, colour="error") if remark else None,
        legend={label: Swatch(line.colour, 1) for label, line in zip(groups, lines) if is_keyed},
    )


def _scale(values: Sequence[float], label: str = "") -> Scale:
    return around(values, label, 0 < WIDE_RANGE * min(values) < max(values), "{:,.10g}".format)


def draw_calibration(calibration: Calibration) -> Picture:
    """Predicted against measured cycles, and the constants that were fitted."""
    pairs = [
        (each.target.name, (each.cycles, estimate))
        for each, estimate in zip(calibration.measurements, calibration.predicted.tolist())
    ]
    across = around([cycles for _, point in pairs for cycles in point], "measured cycles")
    up = across._replace(label="estimated cycles")
    ends = across.start, across.stop
    lines = [Series([(end, end) for end in ends], "muted", join="solid")]
    for factor in (1 - BAND, 1 + BAND):
        inside = ends[0] / min(factor, 1), ends[1] / max(factor, 1)
        lines.append(Series([(end, factor * end) for end in inside], "muted"))
    legend = {f"dotted: ±{BAND:.0%}": Swatch("muted", 1)}
    for name, colour in zip(dict(pairs), cycle(SERIES[::2])):
        points = [point for target, point in pairs if target == name]
        notes = [f"On {name}: measured {x:,.0f}, estimated {y:,.0f}." for x, y in points]
        lines.append(Series(points, colour, notes, join=""))
        legend[name] = Swatch(colour, 1)
    title = "Each estimate is of a shape that its fit did not see"
    targets = calibration.targets
    rows = [(name, *(f"{getattr(each, name):g}" for each in targets)) for name in CONSTANTS]
    header = ("constant", *(each.name for each in targets))
    return Picture(
        "Estimated against measured cycles",
        Row(
            Chart("cycles", across, up, 390, 330, lines=lines, dot=6, left=48, title=title),
            Table(header, rows, "<" + ">" * len(targets), title="Fitted to all measurements"),
        ),
        legend=legend,
        caption=repr(calibration).splitlines()[0],
    )
