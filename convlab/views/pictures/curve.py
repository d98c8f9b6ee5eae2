"""Estimated cycles against memory or against tiles, with what each plan on the curve chose."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, FixedLocator, NullLocator

from convlab.planner import report
from convlab.planner.explanations import Curve
from convlab.planner.plan import Plan
from convlab.views.parts import Chart, Grid, Row, Table, Text
from convlab.views.picture import Picture

MOST_ROWS = 14
TITLES = {"memory": "Cycles against memory", "tiles": "Cycles against tiles"}


def picture(curve: Curve) -> Picture:
    description = f"{TITLES[curve.against]}, for {len(curve)} plans"
    if curve.plan.is_empty or not len(curve):
        return Picture(description, Text("There are no plans with any work to do.", 15))
    plans = [plan for _, plan in _points(curve)]
    picks = np.unique(np.linspace(0, len(plans) - 1, MOST_ROWS).round().astype(int)).tolist()
    return Picture(
        description,
        Row(chart(curve, 500, 370), _listing(curve, [plans[pick] for pick in picks]), gap=12),
        caption=f"{_summary(curve)} Hover on a dot in the list for that plan's choices.",
    )


def chart(curve: Curve, width: float, height: float, limit: int | None = None) -> Chart:
    """Both axes are logarithmic. `curve.plan` is ringed, and memory over a `limit` is shaded."""
    amounts, plans = zip(*_points(curve))
    cycles, is_memory = [plan.cycles for plan in plans], curve.against == "memory"
    own = _amount(curve, curve.plan), curve.plan.cycles

    def draw(axes: Axes, colours: Mapping[str, str]) -> None:
        label = "frontier" if is_memory else "best plan"
        style = "steps-post" if is_memory else "default"
        axes.plot(amounts, cycles, "o-", drawstyle=style, color=colours["compute"], label=label)
        heights = [*cycles, own[1]]
        if not is_memory:
            ideal = [cycles[0] * amounts[0] / amount for amount in amounts]
            axes.plot(amounts, ideal, "--", color=colours["muted"], lw=1.5, label="perfect sharing")
            heights += ideal
        if spilled := [point for point in zip(amounts, cycles, plans) if not point[2].fits]:
            xs, ys, _ = zip(*spilled)
            axes.plot(xs, ys, "X", ms=11, color=colours["error"], label="does not fit")
        axes.plot(*own, "o", ms=16, mfc="none", mew=2, color=colours["ink"], label="this plan")
        axes.set(xscale="log", yscale="log", ylabel="estimated cycles")
        axes.set_xlabel("temporary bytes on the fullest tile" if is_memory else "tiles")
        axes.set_xlim(_ticked(axes.xaxis, [*amounts, own[0]]))
        axes.set_ylim(_ticked(axes.yaxis, heights))
        if limit is not None:
            axes.axvspan(limit, axes.get_xlim()[1], color=colours["error"], alpha=0.1, lw=0)
            axes.axvline(limit, color=colours["error"], lw=1.5, label="limit")
        axes.grid(True)
        backing = {"frameon": True, "framealpha": 1, "edgecolor": colours["rule"]}
        axes.legend(loc="upper right", fontsize=12, markerscale=0.8, **backing)

    return Chart(draw, width, height, title=TITLES[curve.against], margins=(72, 8, 12, 46))


def _amount(curve: Curve, plan: Plan) -> int:
    return plan.temp_bytes if curve.against == "memory" else plan.target.tiles


def _points(curve: Curve) -> list[tuple[int, Plan]]:
    return sorted(zip(curve.amounts, curve), key=lambda point: point[0])


def _ticked(axis: Axis, values: list[float]) -> tuple[float, float]:
    """Put round ticks on a logarithmic axis, and return ends that leave the values some room."""
    low, high = min(values) / 1.5, max(values) * 1.5
    decades = np.log10(high / low)
    multiples = (1, 2, 5) if decades < 2.4 else (1, 3) if decades < 3.5 else (1,)
    ticks = [multiple * 10.0**power for power in range(19) for multiple in multiples]
    axis.set_major_locator(FixedLocator([tick for tick in ticks if low <= tick <= high], 9))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(EngFormatter(sep=""))
    return low, high


def _listing(curve: Curve, plans: list[Plan]) -> Row:
    if curve.against == "memory":
        header = ("bytes", "cycles", "method", "serial steps")
        lasts = [f"{plan.partition.steps:,}" for plan in plans]
    else:
        header = ("tiles", "cycles", "method", "of peak")
        lasts = [f"{plan.share_of_peak:.0%}" for plan in plans]
    rows = [
        (f"{_amount(curve, plan):,}", f"{plan.cycles:,}", plan.method, last)
        for plan, last in zip(plans, lasts)
    ]
    table = Table(header, rows, ">><>", colours=["ink" if plan.fits else "error" for plan in plans])
    step = table.lay_out().height / (len(rows) + 1)
    notes = [[_choices(plan)] for plan in plans]
    dots = Grid("plans", (len(plans), 1), "compute", strength=0.1, text="●", notes=notes, cell=step)
    return Row(dots, table, gap=8, align=1, title=" ")


def _choices(plan: Plan) -> str:
    choices = report.choices(plan)
    return f"{choices['method']}. Rewrites: {choices['rewrites']}. Splits: {choices['splits']}."


def _summary(curve: Curve) -> str:
    (least, first), *others = _points(curve)
    if not others:
        return "There is only one plan."
    most, last = others[-1]
    return (
        f"With {_factor(most / least)} times the {curve.against}, the plan is "
        f"{_factor(first.cycles / last.cycles)} times as fast."
    )


def _factor(ratio: float) -> str:
    return f"{ratio:,.1f}".removesuffix(".0")
