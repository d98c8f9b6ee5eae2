"""Put controls on the arguments of the reader's own function, and draw what it returns."""

from collections.abc import Callable, Iterable, Mapping
from inspect import Parameter, getdoc, signature
from itertools import chain, compress, repeat
from math import isfinite
from numbers import Real
from typing import Any

import ipywidgets as widgets
import numpy as np

from convlab._support import ConvLabError, figures_of, one_of, whole_number
from convlab.conv import convolution
from convlab.networks.accounts.roofline import Roofline, roofline
from convlab.planner.planning import plan
from convlab.views.interaction import Explorer, choice, steps
from convlab.views.pictures.gauges import colours_of, part_bars
from convlab.views.scene import Picture, Swatch
from convlab.views.scene.chart import Chart, Series, around
from convlab.views.showing import picture_of

EXAMPLE: dict[str, Any] = {"gb_per_second": [10, 100, 300, 1000, 3000], "batch": [2, 4, 8]}
MOST_BARS, MOST_DOTS, MOST_POINTS = 40, 60, 10_000
RESULTS = (
    "return {name: number} or {name: {part: number}} for bars, {name: (xs, ys)} for lines, "
    "{name: {label: (x, y)}} for dots, or something that draws itself"
)


def _two_layers(gb_per_second: float = 30, batch: int = 1) -> Roofline:
    wide = convolution((28, 28), 3, in_channels=128, out_channels=128, batch=batch, dtype="half")
    layers = {"3×3": wide, "1×1": wide.replace(kernel=1)}
    return roofline({name: plan(layer) for name, layer in layers.items()}, gb_per_second)


class what_if(Explorer[Any]):
    """Give each keyword a control over its list of values, and draw `function(**settings)`.

    It may return {name: number} or {name: {part: number}} for bars, {name: (xs, ys)} for lines,
    {name: {label: (x, y)}} for dots, or anything that draws itself. The first line of its docstring
    is the title. Bars are to the scale of `full`, if none is longer. `across` and `up` label the
    axes, and `log` is "x", "y" or "xy". `value` is what the function last returned.
    """

    looks_ahead = False  # the reader's function is called only when the reader asks

    def __init__(
        self,
        function: Callable | None = None,
        /,
        *,
        across: str = "",
        up: str = "",
        log: str = "",
        full: float = 0,
        **options: Iterable[Any],
    ) -> None:
        if function is None:
            function, options = _two_layers, options or EXAMPLE
        if not callable(function):
            raise ConvLabError(f"what_if takes a function, not {function!r:.60}; do not call it")
        if not (isinstance(across, str) and isinstance(up, str) and isinstance(full, float | Real)):
            raise ConvLabError("across, up, log and full set the axes; rename your argument")
        self._function, self._full, self._labels = function, full, (across, up)
        self._logs = [axis in one_of("log", log, ("", "x", "y", "xy")) for axis in "xy"]
        self._title = (getdoc(function) or "").partition("\n")[0]
        parameters = signature(function).parameters
        controls = {
            name: _control(parameters[one_of("argument", name, parameters)], values)
            for name, values in options.items()
        }
        super().__init__(**controls)

    def compute(self) -> Any:
        try:
            return self._function(**{name: self[name] for name in self.controls})
        except Exception as error:
            if isinstance(error, ConvLabError) or not hasattr(self, "value"):
                raise
            # Behind a slider a traceback is lost, and the old picture would pass for the new.
            raise ConvLabError(f"your function raised {type(error).__name__}: {error}") from error

    def draw(self, value: Any) -> Picture:
        if picture := picture_of(value):
            return picture
        if not isinstance(value, Mapping) or not value:
            raise ConvLabError(f"the function returned {value!r:.60}; {RESULTS}")
        named = {str(name): each for name, each in value.items()}
        parts = (each.values() if isinstance(each, Mapping) else [each] for each in named.values())
        return self._lines(named) if any(map(np.iterable, chain(*parts))) else self._bars(named)

    def _bars(self, named: dict[str, Any]) -> Picture:
        whole_number("the number of bars", len(named), maximum=MOST_BARS)
        rows = {name: _parts(name, each) for name, each in named.items()}
        table, legend = part_bars(rows, title=self._title, full=self._full)
        totals = ", ".join(
            f"{name} {figures_of(sum(row.values()))}" if row else name for name, row in rows.items()
        )
        return Picture(f"{self._title or 'Bars'}: {totals}", table, legend=legend)

    def _lines(self, named: dict[str, Any]) -> Picture:
        colours, lines, lost = colours_of(list(named)), [], 0
        for name, given in named.items():
            points, are_dots = _points(name, given), isinstance(given, Mapping)
            has_place = (np.isfinite(points) & ((points > 0) | np.logical_not(self._logs))).all(1)
            places, lost = list(map(tuple, points[has_place].tolist())), lost + sum(~has_place)
            labels = compress(given, has_place) if are_dots else repeat(name)
            notes = [
                f"{label}: {figures_of(y)} at {figures_of(x)}"
                for label, (x, y) in zip(labels, places * (are_dots or len(places) <= MOST_DOTS))
            ]
            lines.append(Series(places, colours[name], notes, "" if are_dots else "solid"))
        if not (every := [point for line in lines for point in line.points]):
            raise ConvLabError("no point can be drawn: each is infinite, or off a logarithmic axis")
        across, up = map(around, zip(*every), self._labels, self._logs)
        return Picture(
            f"{self._title or 'Lines'}: {', '.join(named)}",
            Chart("lines", across, up, 680, 250, lines=lines, title=self._title, dot=8),
            legend={name: Swatch(colour, 1) for name, colour in colours.items()},
            caption=f"Points with no place on these axes, and left out: {lost:,}." * bool(lost),
        )


def _control(parameter: Parameter, values: Any) -> widgets.Widget:
    """It starts at the argument's default, which joins the values if it is not among them."""
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not listed:
        raise ConvLabError(f"{parameter.name} needs a list of values to try, not {values!r:.60}")
    listed = [each.item() if isinstance(each, np.generic) else each for each in listed]
    start = listed[0] if parameter.default is Parameter.empty else parameter.default
    listed += [start] * (start not in listed)
    label = parameter.name.replace("_", " ")
    if all(isinstance(each, Real) and not isinstance(each, bool) for each in listed):
        return steps(label, start, {f"{each:,.10g}": each for each in sorted(listed)})
    return choice(label, start, {str(each): each for each in listed})


def _parts(name: str, given: Any) -> dict[str, float]:
    parts = given if isinstance(given, Mapping) else {"": given}
    for amount in parts.values():
        if not isinstance(amount, Real) or not isfinite(amount) or amount < 0:
            raise ConvLabError(f"the bar {name!r} needs numbers, zero or more, not {amount!r:.60}")
    return {str(part): float(amount) for part, amount in parts.items()}


def _points(name: str, given: Any) -> np.ndarray:
    """A row for each point."""
    try:
        if isinstance(given, Mapping):
            return np.array(list(given.values()), float).reshape(len(given), 2)
        xs, ys = np.array(given, float)
        points = np.stack([xs, ys], axis=1).reshape(len(xs), 2)
    except (TypeError, ValueError):
        raise ConvLabError(f"{name!r} is not two lists of one length; {RESULTS}") from None
    whole_number(f"the number of points in {name!r}", len(points), maximum=MOST_POINTS)
    return points
