"""Two plans side by side: what each chose, and in which phases the cycles differ."""

from convlab.planner import report
from convlab.planner.explanations import Difference
from convlab.planner.plan import Plan
from convlab.views.panels.charts.gauges import SOLID, phase_colour
from convlab.views.panels.chip import HALF_PAGE
from convlab.views.panels.plans.race import Lane, Race
from convlab.views.panels.spacing import AtLeast
from convlab.views.scene.marks import Box, Label, Mark
from convlab.views.scene.parts import Block, Column, Row, Table, Text
from convlab.views.scene.picture import Picture

ARM = 170  # the length of the longest bar of change, to either side


def picture(difference: Difference) -> Picture:
    first, second = difference.first, difference.second
    race = Race([Lane("first", first), Lane("second", second)], first.cycles or second.cycles)
    facts = _facts(first), _facts(second)
    summary = f"The second is {difference.summary()}."
    return Picture(
        f"Two plans. {summary}",
        Row(_card("First", *facts), _card("Second", *facts[::-1]), gap=20),
        Column(race, title="Estimated cycles"),
        *([_Changes(difference)] if difference.phases else []),
        legend=race.legend,
        caption=summary,
    )


def _facts(plan: Plan) -> dict[str, str]:
    tiles = f"{plan.tiles_used:,} of {plan.target.tiles:,} {plan.target.name}"
    chosen = {"method": "none, as there is nothing to multiply"}
    return {
        "operation": f"{plan.operation}, {plan.params.macs:,} MACs",
        **(chosen if plan.is_empty else report.choices(plan)),
        "tiles": tiles,
        "temporary bytes": f"{plan.temp_bytes:,}",
    }


def _card(title: str, facts: dict[str, str], others: dict[str, str]) -> AtLeast:
    """What the two plans share is greyed out."""
    lines = (
        Text(
            f"{name.capitalize()}: {fact}",
            colour="muted" if fact == others.get(name) else "ink",
            width=HALF_PAGE,
        )
        for name, fact in facts.items()
    )
    return AtLeast(Column(*lines, gap=1, title=title), HALF_PAGE)


class _Changes:
    """A table of the phases, with a bar to the left for a gain and to the right for a loss."""

    def __init__(self, difference: Difference) -> None:
        self.difference = difference

    def lay_out(self) -> Block:
        changes, plans = self.difference.phases, (self.difference.first, self.difference.second)
        rows = [
            (name, *(f"{plan.phases.get(name, 0):,}" for plan in plans), _signed(change))
            for name, change in changes.items()
        ]
        table = Table(("phase", "first", "second", "change"), rows, "<>>>").lay_out()
        middle, step = table.width + 30 + ARM, table.height / (len(rows) + 1)
        scale = ARM / max(1, *map(abs, changes.values()))
        marks: list[Mark] = [
            Label(middle - 8, 16, "← second is faster", 13, "muted", "end"),
            Label(middle + 8, 16, "second is slower →", 13, "muted"),
        ]
        for row, (name, change) in enumerate(changes.items(), 1):
            start, colour = middle + min(change, 0) * scale, phase_colour(name)
            marks.append(Box(start, row * step + 3, abs(change) * scale, 16, colour, SOLID, line=0))
        marks.append(Box(middle, 2, 1, table.height - 2, "muted", 1, line=0))
        return Block(middle + ARM, table.height, table.marks + marks)


def _signed(change: int) -> str:
    return f"{change:+,}".replace("-", "−") if change else "0"
