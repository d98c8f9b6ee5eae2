"""Several plans as bars of estimated cycles, to one scale and cut up by phase."""

from collections.abc import Sequence
from typing import NamedTuple

from convlab.planner.plan import Plan
from convlab.views.panels.charts.gauges import by_phase, phase_legend
from convlab.views.scene import Bar, Swatch, Table, Text, small

LONGEST = 4  # times the yardstick; a longer bar is drawn broken, so that the rest stay readable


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
