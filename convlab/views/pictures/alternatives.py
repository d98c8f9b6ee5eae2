"""Plans beside other plans: a race of bars, rivals, a difference, or a curve of their cycles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convlab._support import counted
from convlab.planner import Plan
from convlab.planner.explanations import Curve, Difference, Rival, Rivals
from convlab.views.pictures.gauges import by_phase, phase_legend
from convlab.views.scene import Bar, Column, Picture, Row, Swatch, Table, Text, small
from convlab.views.scene.chart import Chart, Scale, Series, ratios
from convlab.views.scene.parts import HALF_PAGE

LONGEST = 4  # times the yardstick; a longer bar is drawn broken, so that the rest stay readable
MOST_ROWS = 14
TITLES = {"memory": "Cycles against memory", "tiles": "Cycles against tiles"}


class Lane(NamedTuple):
    name: str
    plan: Plan | None  # without one, the remark takes the place of the bar
    remark: str = ""
    stands_out: bool = False


def race(lanes: Sequence[Lane], yardstick: Plan, title: str = "Estimated cycles") -> Table:
    """A line runs down through the bars at the `yardstick`'s cycles, and ratios are to those."""
    full = min(max(lane.plan.cycles for lane in lanes if lane.plan), LONGEST * yardstick.cycles)
    is_contest = sum(lane.plan.fits for lane in lanes if lane.plan) > 1
    rows: list[list[object]] = []
    for name, plan, remark, is_bold in lanes:
        if plan is None:
            rows.append([Text(name, colour="muted"), small(remark, 660)])
            continue
        bar = Bar(by_phase(plan.phases), full, mark=yardstick.cycles)
        verdict = small(remark) if plan.fits else Text("does not fit", 13, "error")
        cycles = Text(f"{plan.cycles:,}", bold=is_bold)
        ratio = times(plan, yardstick) * is_contest
        rows.append([Text(name, bold=is_bold), bar, cycles, ratio, verdict])
    return Table((), rows, "<<>>", title=title, width=900, gap=16)


def race_legend(lanes: Sequence[Lane]) -> dict[str, str | Swatch]:
    return phase_legend(phase for lane in lanes if lane.plan for phase in lane.plan.phases)


def times(plan: Plan, yardstick: Plan) -> str:
    """Nothing, unless both can run: the cycles of a plan that does not fit measure nothing."""
    if not (plan.fits and yardstick.fits and yardstick.cycles):
        return ""
    ratio = plan.cycles / yardstick.cycles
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
        Column(
            Text("Estimated cycles of the best plan for each other choice", 16, bold=True),
            small(f"This plan: {choices['method']}. Rewrites: {choices['rewrites']}."),
            gap=2,
        ),
        race(lanes, plan, title=""),
        legend=race_legend(lanes),
        caption=_closest(plan, ranked),
    )


def _rank(rival: Rival) -> tuple[int, int]:
    return (2, 0) if rival.plan is None else (not rival.plan.fits, rival.plan.cycles)


def _lane(plan: Plan, rival: Rival) -> Lane:
    if rival.plan is None:
        return Lane(rival.choice, None, rival.reason)
    if not plan.fits:
        return Lane(rival.choice, rival.plan, "fits")
    if rival.lost_in:
        return Lane(rival.choice, rival.plan, f"loses in {rival.lost_in}")
    return Lane(
        rival.choice, rival.plan, "ties" if rival.plan.cycles == plan.cycles else "is faster"
    )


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
    facts = _facts(first), _facts(second)
    summary = f"The second is {difference.summary()}."
    return Picture(
        f"Two plans. {summary}",
        Row(_card("First", *facts), _card("Second", *facts[::-1]), gap=20),
        race(lanes, first if first.cycles else second),
        _changes(difference) if difference.phases and first.fits and second.fits else None,
        legend=race_legend(lanes),
        caption=summary,
    )


def _facts(plan: Plan) -> dict[str, str]:
    tiles = f"{plan.tiles_used:,} of {plan.target.tiles:,} {plan.target.name}"
    chosen = {"method": "none, as there is nothing to multiply"}
    return {
        "operation": f"{plan.operation}, {plan.params.macs:,} MACs",
        **(chosen if plan.is_empty else plan.choices()),
        "tiles": tiles,
        "peak bytes": f"{plan.peak_bytes:,}",
    }


def _card(title: str, facts: dict[str, str], others: dict[str, str]) -> Column:
    """What the two plans share is greyed out."""
    lines = (
        Text(
            f"{name.capitalize()}: {fact}",
            colour="muted" if fact == others.get(name) else "ink",
            width=HALF_PAGE,
        )
        for name, fact in facts.items()
    )
    return Column(*lines, gap=1, title=title, width=HALF_PAGE)


def _changes(difference: Difference) -> Table:
    """A bar to the left for a gain, and to the right for a loss."""
    arm, rows = max(1, *map(abs, difference.phases.values())), []
    for name, change in difference.phases.items():
        cycles = (f"{plan.phases.get(name, 0):,}" for plan in (difference.first, difference.second))
        bar = Bar(by_phase({name: abs(change)}), 2 * arm, start=arm + min(change, 0), mark=arm)
        rows.append((name, *cycles, _signed(change), bar))
    header = ("phase", "first", "second", "change", "← second is faster, or slower →")
    return Table(header, rows, "<>>>", width=0)


def _signed(change: int) -> str:
    return f"{change:+,}".replace("-", "−") if change else "0"


def draw_curve(curve: Curve) -> Picture:
    """Estimated cycles against memory or against tiles, with what each plan on the curve chose."""
    description = f"{TITLES[curve.against]}, for {len(curve)} plans"
    if curve.plan.is_empty or not len(curve):
        return Picture(description, Text("There are no plans with any work to do.", 15))
    plans = [plan for _, plan in _points(curve)]
    picks = np.unique(np.linspace(0, len(plans) - 1, MOST_ROWS).round().astype(int)).tolist()
    is_memory = curve.against == "memory"
    legend = {"the best plan": Swatch("compute", 1), "framed: this plan": Swatch("ink", 0)}
    legend |= {} if is_memory else {"dotted: perfect sharing": Swatch("muted", 1)}
    legend |= {} if all(plan.fits for plan in plans) else {"does not fit": Swatch("error", 1)}
    return Picture(
        description,
        Row(chart(curve, 430, 300), _listing(curve, [plans[pick] for pick in picks]), gap=20),
        legend=legend,
        caption=_summary(curve),
        invitation="Point at a dot for that plan's choices.",
    )


def chart(curve: Curve, width: float, height: float, limit: int | None = None) -> Chart:
    """Both axes are logarithmic. `curve.plan` is framed, and memory over a `limit` is shaded."""
    points = [(amount, plan.cycles) for amount, plan in _points(curve)]
    is_memory, own = curve.against == "memory", (_amount(curve, curve.plan), curve.plan.cycles)
    lines = [Series(points, "compute", join="stairs" if is_memory else "dotted")]
    if not is_memory:
        first = next((plan for _, plan in _points(curve) if plan.fits), curve.plan)
        work = first.target.tiles * first.cycles
        lines.insert(0, Series([(tiles, work / tiles) for tiles, _ in points], "muted"))
    for fits, colour in ((True, "compute"), (False, "error")):
        some = [(amount, plan) for amount, plan in _points(curve) if plan.fits == fits]
        places = [(amount, plan.cycles) for amount, plan in some]
        lines.append(Series(places, colour, [_note(curve, plan) for _, plan in some], join=""))
    amounts, cycles = zip(own, *(point for line in lines for point in line.points))
    across = _scale(amounts, "bytes on the fullest tile" if is_memory else "tiles")
    up = _scale(cycles, "estimated cycles")
    title = TITLES[curve.against]
    return Chart(
        "plans",
        across,
        up,
        width,
        height,
        lines=lines,
        framed=own,
        limit=limit,
        left=48,
        title=title,
    )


def _amount(curve: Curve, plan: Plan) -> int:
    return plan.peak_bytes if curve.against == "memory" else plan.target.tiles


def _points(curve: Curve) -> list[tuple[int, Plan]]:
    return sorted(zip(curve.amounts, curve), key=lambda point: point[0])


def _scale(values: Sequence[float], label: str) -> Scale:
    return ratios(max(min(values), 1) / 1.5, max(*values, 1) * 1.5, label)


def _listing(curve: Curve, plans: list[Plan]) -> Table:
    if curve.against == "memory":
        header = ("bytes", "cycles", "method", "serial steps")
        lasts = [f"{plan.partition.steps:,}" for plan in plans]
    else:
        header = ("tiles", "cycles", "method", "utilisation")
        lasts = [f"{plan.share_of_peak:.0%}" for plan in plans]
    rows = [
        (f"{_amount(curve, plan):,}", f"{plan.cycles:,}", plan.method, last)
        for plan, last in zip(plans, lasts)
    ]
    return Table(header, rows, ">><>", colours=["ink" if plan.fits else "error" for plan in plans])


def _note(curve: Curve, plan: Plan) -> str:
    choices, unit = plan.choices(), "byte" if curve.against == "memory" else "tile"
    return (
        f"{counted(_amount(curve, plan), unit)}, {plan.cycles:,} cycles: {choices['method']}. "
        f"Rewrites: {choices['rewrites']}. Splits: {choices['splits']}."
    )


def _summary(curve: Curve) -> str:
    fitting = [point for point in _points(curve) if point[1].fits]
    if len(fitting) < 2:
        return f"{'Only one' if fitting else 'No'} plan here fits, so there is nothing to compare."
    (least, first), *others = fitting
    most, last = others[-1]
    start = "" if len(fitting) == len(curve) else " of the smallest that fits"
    return (
        f"With {_factor(most / least)} times the {curve.against}{start}, the plan is "
        f"{_factor(first.cycles / last.cycles)} times as fast."
    )


def _factor(ratio: float) -> str:
    return f"{ratio:,.1f}".removesuffix(".0")
