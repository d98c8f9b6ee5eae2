"""Predicted against measured cycles, and the constants that were fitted."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from convlab.planner.calibration.cross_validation import Calibration
from convlab.planner.calibration.fitting import CONSTANTS
from convlab.views.scene.parts import Chart, Row, Table
from convlab.views.scene.picture import Picture

BAND = 1.2
MARKERS = "os^Dv"


def picture(calibration: Calibration) -> Picture:
    measured = np.array([each.cycles for each in calibration.measurements])
    names = np.array([each.target.name for each in calibration.measurements])

    def draw(axes: Axes, colours: Mapping[str, str]) -> None:
        ends = np.array([measured.min() / 1.5, measured.max() * 1.5])
        axes.fill_between(ends, ends * (2 - BAND), ends * BAND, color=colours["rule"], label="±20%")
        axes.plot(ends, ends, color=colours["muted"], lw=1)
        for number, name in enumerate(dict.fromkeys(names)):
            points = measured[names == name], calibration.predicted[names == name]
            style = {"color": colours[f"series{2 * number % 8}"], "label": name.replace("$", r"\$")}
            axes.plot(*points, MARKERS[number % len(MARKERS)], ms=5, alpha=0.8, **style)
        axes.set(xscale="log", yscale="log", xlabel="measured cycles", ylabel="estimated cycles")
        axes.legend(loc="upper left")

    targets = calibration.targets
    rows = [(name, *(f"{getattr(each, name):g}" for each in targets)) for name in CONSTANTS]
    header = ("constant", *(each.name for each in targets))
    return Picture(
        "Estimated against measured cycles",
        Row(
            Chart(draw, 480, 400, title="Each estimate is of a shape that its fit did not see"),
            Table(header, rows, "<" + ">" * len(targets), title="Fitted to all measurements"),
        ),
        caption=repr(calibration).splitlines()[0],
    )
