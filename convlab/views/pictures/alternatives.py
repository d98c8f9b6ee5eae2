"""Plans beside other plans: a race of bars, rivals, a difference, or a curve of their cycles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convlab._support import counted
from convlab.planner import Plan
from convlab.planner.explanations import Curve, Difference, Rival, Rivals
from convlab.views.pictures.gauges import SideBySide, by_phase, phase_legend
from convlab.views.scene import Bar, Picture, Row, Swatch, Table, Text, small
from convlab.views.scene.chart import Chart, Series, around

LONGEST = 4  # times the baseline; a longer bar is drawn broken, so that the rest stay readable
MOST_ROWS = 14


class Lane(NamedTuple):
    name: str
    plan: Plan | None  # without one, the remark takes the place of the bar
    remark: str = ""
    stands_out: bool = False


def race(lanes: Sequence[Lane], baseline: Plan, title: str = "Estimated cycles") -> Table:
    """A line runs down through the bars at the `baseline`'s cycles, and ratios are to those."""
    full = min(max(lane.plan.cycles for lane in lanes if lane.plan), LONGEST * baseline.cycles)
    is_contest = sum(lane.plan.fits for lane in lanes if lane.plan) > 1
    rows: list[list[object]] = []
    for name, plan, remark, is_bold in lanes:
        if plan is None:
            rows.append([Text(name, colour="muted"), small(remark, 660)])
            continue
        bar = Bar(by_phase(plan.phases), full, mark=baseline.cycles)
        verdict = small(remark) if plan.fits else Text("does not fit", 13, "error")
        cycles = Text(f"{plan.cycles:,}", bold=is_bold)
        ratio = times(plan, baseline) * is_contest
        rows.append([Text(name, bold=is_bold), bar, cycles, ratio, verdict])
    return Table((), rows, "<<>>", title=title, width=900, gap=16)


def race_legend(lanes: Sequence[Lane]) -> dict[str, str | Swatch]:
    return phase_legend(phase for lane in lanes if lane.plan for phase in lane.plan.phases)


def times(plan: Plan, baseline: Plan) -> str:
    """Nothing, unless both can run: the cycles of a plan that does not fit measure nothing."""
    if not (plan.fits and baseline.fits and baseline.cycles):
        return ""
    ratio = plan.cycles / baseline.cycles
    return f"{ratio:,.{2 if ratio < 10 else 0}f}×"


def draw_rivals(rivals: Rivals) -> Picture:
    """The plan that won, above the best plan for each choice that it did not make."""
    plan = rivals.plan
    description = f"Rivals of {plan.headline()}"
    if plan.is_empty:
        return Picture(description, Text("A plan with nothing to multiply has no rivals.", 15))
    ranked = sorted(rivals, key=_rank)
    lanes = [Lane("this plan", plan, stands_out=True), *(_lane(plan, rival) for rival in ranked)]
    choices = plan.choices()
    return Picture(
        description,
        race(lanes, plan, "Estimated cycles of the best plan for each other choice"),
        small(f"This plan: {choices['method']}. Rewrites: {choices['rewrites']}."),
        legend=race_legend(lanes),
        caption=_closest(plan, ranked),
    )


def _rank(rival: Rival) -> tuple[int, int]:
    return (2, 0) if rival.plan is None else (not rival.plan.fits, rival.plan.cycles)


def _lane(plan: Plan, rival: Rival) -> Lane:
    if rival.plan is None:
        return Lane(rival.choice, None, rival.reason)
    if not plan.fits:
        standing = "fits"
    elif rival.lost_in:
        standing = f"loses in {rival.lost_in}"
    else:
        standing = "ties" if rival.plan.cycles == plan.cycles else "is faster"
    return Lane(rival.choice, rival.plan, standing)


def _closest(plan: Plan, ranked: list[Rival]) -> str:
    if not ranked or ranked[0].plan is None:
        return "No other choice is possible."
    if not plan.fits:
        return "This plan does not fit, so its cycles cannot be compared."
    if not ranked[0].plan.fits:
        return "No other choice fits."
    return f"The best rival is {ranked[0].choice}: {ranked[0].reason}."


def draw_difference(difference: Difference) -> Picture:
    """Two plans side by side: what each chose, and in which phases the cycles differ."""
    first, second = difference.first, difference.second
    lanes = [Lane("first", first), Lane("second", second)]
    summary = f"The second is {difference.summary()}."
    return Picture(
        f"Two plans. {summary}",
        SideBySide(("first", "second"), _facts(first), _facts(second), "<<<"),
        race(lanes, first if first.cycles else second),
        _changes(difference) if difference.phases and first.fits and second.fits else None,
        legend=race_legend(lanes),
        caption=summary,
    )


def _facts(plan: Plan) -> dict[str, str]:
    chosen = {"method": "none, as there is nothing to multiply"}
    return {
        "operation": f"{plan.operation}, {plan.params.macs:,} MACs",
        **(chosen if plan.is_empty else plan.choices()),
        "tiles": f"{plan.tiles_used:,} of {plan.target.tiles:,} {plan.target.name}",
        "peak bytes": f"{plan.peak_bytes:,}",
    }


def _changes(difference: Difference) -> Table:
    """A bar to the left for a gain, and to the right for a loss."""
    arm, rows = max(1, *map(abs, difference.phases.values())), []
    for name, change in difference.phases.items():
        cycles = (plan.phases.get(name, 0) for plan in (difference.first, difference.second))
        bar = Bar(by_phase({name: abs(change)}), 2 * arm, start=arm + min(change, 0), mark=arm)
        rows.append((name, *cycles, f"{change:+,}".replace("-", "−") if change else 0, bar))
    header = ("phase", "first", "second", "change", "← second is faster, or slower →")
    return Table(header, rows, "<>>>", width=0)


def draw_curve(curve: Curve) -> Picture:
    """Estimated cycles against memory or against tiles, with what each plan on the curve chose."""
    description = f"Cycles against {curve.against}, for {len(curve)} plans"
    if curve.plan.is_empty or not len(curve):
        return Picture(description, Text("There are no plans with any work to do.", 15))
    legend = {"the best plan": Swatch("compute", 1), "framed: this plan": Swatch("ink", 0)}
    legend |= {} if curve.against == "memory" else {"dotted: perfect sharing": Swatch("muted", 1)}
    legend |= {} if all(plan.fits for plan in curve) else {"does not fit": Swatch("error", 1)}
    return Picture(
        description,
        Row(chart(curve, 430, 300), _listing(curve), gap=20),
        legend=legend,
        caption=_summary(curve),
        invitation="Point at a dot for that plan's choices.",
    )


def chart(curve: Curve, width: float, height: float, limit: int | None = None) -> Chart:
    """Both axes are logarithmic. `curve.plan` is framed, and memory over a `limit` is shaded."""
    is_memory, plans = curve.against == "memory", _in_order(curve)
    points = [(_amount(curve, plan), plan.cycles) for plan in plans]
    own = _amount(curve, curve.plan), curve.plan.cycles
    lines = [Series(points, "compute", join="stairs" if is_memory else "solid")]
    if not is_memory:
        first = next((plan for plan in plans if plan.fits), curve.plan)
        work = first.target.tiles * first.cycles
        lines.insert(0, Series([(tiles, work / tiles) for tiles, _ in points], "muted"))
    for point, plan in zip(points, plans):
        lines.append(Series([point], "compute" if plan.fits else "error", [_note(curve, plan)], ""))
    amounts, cycles = zip(own, *(point for line in lines for point in line.points))
    across = around(amounts, "bytes on the fullest tile" if is_memory else "tiles")
    scales = across, around(cycles, "estimated cycles")
    title = f"Cycles against {curve.against}"
    return Chart(
        "plans", *scales, width, height, lines=lines, framed=own, limit=limit, left=48, title=title
    )


def _amount(curve: Curve, plan: Plan) -> int:
    return plan.peak_bytes if curve.against == "memory" else plan.target.tiles


def _in_order(curve: Curve) -> list[Plan]:
    return sorted(curve, key=lambda plan: _amount(curve, plan))


def _listing(curve: Curve) -> Table:
    """The plans or, if there are too many, some that are evenly spread among them."""
    picks = np.unique(np.linspace(0, len(curve) - 1, MOST_ROWS).round().astype(int))
    plans = [plan for pick, plan in enumerate(_in_order(curve)) if pick in picks]
    if curve.against == "memory":
        header = ("bytes", "cycles", "method", "serial steps")
        lasts = [f"{plan.partition.steps:,}" for plan in plans]
    else:
        header = ("tiles", "cycles", "method", "utilisation")
        lasts = [f"{plan.share_of_peak:.0%}" for plan in plans]
    rows = [
        (_amount(curve, plan), plan.cycles, plan.method, last) for plan, last in zip(plans, lasts)
    ]
    return Table(header, rows, ">><>", colours=["ink" if plan.fits else "error" for plan in plans])


def _note(curve: Curve, plan: Plan) -> str:
    choices, unit = plan.choices(), "byte" if curve.against == "memory" else "tile"
    return (
        f"{counted(_amount(curve, plan), unit)}, {plan.cycles:,} cycles: {choices['method']}. "
        f"Rewrites: {choices['rewrites']}. Splits: {choices['splits']}."
    )


def _summary(curve: Curve) -> str:
    fitting = [plan for plan in _in_order(curve) if plan.fits]
    if len(fitting) < 2:
        return f"{'Only one' if fitting else 'No'} plan here fits, so there is nothing to compare."
    first, last = fitting[0], fitting[-1]
    ratios = _amount(curve, last) / _amount(curve, first), first.cycles / last.cycles
    more, faster = (f"{ratio:,.1f}".removesuffix(".0") for ratio in ratios)
    start = "" if len(fitting) == len(curve) else " of the smallest that fits"
    return f"With {more} times the {curve.against}{start}, the plan is {faster} times as fast."
