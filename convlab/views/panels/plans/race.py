"""Several plans as bars of estimated cycles, to one scale and cut up by phase."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from convlab.planner.plan import Plan
from convlab.views.panels.charts.gauges import SOLID, phase_colour, phase_legend
from convlab.views.scene.marks import Box, Label, Mark, text_width
from convlab.views.scene.parts import Block, Swatch, Text

WIDTH = 900
STEP = 26
LONGEST = 4  # times the yardstick; a longer bar is drawn broken, so that the rest stay readable


class Lane(NamedTuple):
    name: str
    plan: Plan | None  # without one, the remark takes the place of the bar
    remark: str = ""
    stands_out: bool = False


@dataclass
class Race:
    """A line runs down through the bars at `yardstick` cycles, and ratios are to that."""

    lanes: Sequence[Lane]
    yardstick: int
    remark_width: float = 110

    @property
    def legend(self) -> dict[str, str | Swatch]:
        return phase_legend(phase for lane in self.lanes if lane.plan for phase in lane.plan.phases)

    def lay_out(self) -> Block:
        cycles = [lane.plan.cycles for lane in self.lanes if lane.plan]
        left = max(text_width(lane.name, 14, bold=True) for lane in self.lanes) + 14
        remarks = WIDTH - self.remark_width
        ratios = remarks - 16
        totals = ratios - max(72, text_width(times(max(cycles), self.yardstick), 14) + 14)
        room = totals - max(text_width(f"{max(cycles):,}", 14, bold=True), 76) - 14 - left
        full = max(min(max(cycles), LONGEST * self.yardstick), 1)
        marks: list[Mark] = []
        top = 0.0
        for name, plan, remark, is_bold in self.lanes:
            line = top + 17
            marks.append(Label(0, line, name, colour="ink" if plan else "muted", bold=is_bold))
            if plan is None:
                words = Text(remark, 13, "muted", width=WIDTH - left).lay_out()
                marks += words.at(left, top + 3)
                top += max(STEP, words.height + 6)
                continue
            marks += _bar(plan, left, top + 4, room * min(plan.cycles / full, 1))
            if plan.cycles > full:
                marks += [Box(left + room - x, top + 2, 3, 22, "paper", 1, 0) for x in (22, 15)]
            marks += [
                Box(left + room * self.yardstick / full - 1, top, 2, STEP, "ink", 1, line=0),
                Label(totals, line, f"{plan.cycles:,}", anchor="end", bold=is_bold),
                Label(ratios, line, times(plan.cycles, self.yardstick), anchor="end"),
                Label(remarks, line, remark, 13, "muted")
                if plan.fits
                else Label(remarks, line, "does not fit", 13, "error"),
            ]
            top += STEP
        return Block(WIDTH, top, marks)


def times(cycles: int, yardstick: int) -> str:
    if not yardstick:
        return ""
    ratio = cycles / yardstick
    return f"{ratio:,.{2 if ratio < 10 else 0}f}×"


def _bar(plan: Plan, x: float, y: float, length: float) -> list[Mark]:
    marks: list[Mark] = []
    for phase, cycles in plan.phases.items():
        width = length * cycles / plan.cycles
        marks.append(Box(x, y, width, 18, phase_colour(phase), SOLID, line=0))
        x += width
    return marks
