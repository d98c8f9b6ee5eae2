"""One result of a sweep against one parameter, with a line for each setting of the others."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from convlab.views.scene.palette import SERIES
from convlab.views.scene.parts import Chart, Part, Swatch, Text
from convlab.views.scene.picture import Picture

MOST_TICKS = 12
WIDE_RANGE = 15  # beyond this ratio of largest to smallest, an axis is logarithmic


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def sweep_plot(
    rows: Sequence[Mapping[str, Any]], x: str, y: str, others: Sequence[str], remark: str = ""
) -> Picture:
    rows = [row for row in rows if is_number(row.get(y))]
    description = f"{y} against {x}"
    if not rows:
        return Picture(description, Text("No run has succeeded, so there is nothing to plot."))
    values = list(dict.fromkeys(row[x] for row in rows))
    is_numeric = all(map(is_number, values))
    places = {value: value if is_numeric else index for index, value in enumerate(values)}
    lines: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        label = ", ".join(f"{key.split('.')[-1]} = {_short(row[key], 40)}" for key in others)
        lines.setdefault(label, []).append((places[row[x]], row[y]))
    colour_of = {label: SERIES[index % len(SERIES)] for index, label in enumerate(lines)}

    def draw(axes: Axes, colours: Mapping[str, str]) -> None:
        for label, points in lines.items():
            style = "o-" if is_numeric else "o"  # nothing lies between two categories
            axes.plot(*zip(*sorted(points)), style, color=colours[colour_of[label]])
        axes.set_xscale("log" if is_numeric and _is_wide(values) else "linear")
        axes.set_yscale("log" if _is_wide([row[y] for row in rows]) else "linear")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
            axis.set_minor_formatter(NullFormatter())
        if len(values) <= MOST_TICKS or not is_numeric:
            shown = values[:: -(-len(values) // MOST_TICKS)]
            labels = [_short(value, 90 // len(shown)) for value in shown]
            axes.set_xticks([places[value] for value in shown], labels, parse_math=False)
            axes.tick_params(axis="x", which="minor", length=0)
        axes.set_xlabel(x, parse_math=False)
        axes.grid(axis="y")

    parts: list[Part] = [Chart(draw, 820, 380, title=y, margins=(104, 8, 24, 46))]
    if len(lines) > len(SERIES):
        remark = f"Colours repeat over these {len(lines):,} lines; see the table. {remark}"
    if remark:
        parts.append(Text(remark, colour="error"))
    is_keyed = others and len(lines) <= 2 * len(SERIES)
    legend = {label: Swatch(colour, 1) for label, colour in colour_of.items() if is_keyed}
    return Picture(description, *parts, legend=legend)


def _is_wide(values: Sequence[float]) -> bool:
    return min(values) > 0 and max(values) > WIDE_RANGE * min(values)


def _short(value: object, width: int) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= width else f"…{text[1 - width :]}"
