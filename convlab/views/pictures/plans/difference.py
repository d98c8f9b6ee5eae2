"""Two plans side by side: what each chose, and in which phases the cycles differ."""

from convlab.planner import report
from convlab.planner.explanations import Difference
from convlab.planner.plan import Plan
from convlab.views.panels.charts.gauges import by_phase
from convlab.views.panels.plans.race import Lane, race, race_legend
from convlab.views.scene import HALF_PAGE, Bar, Column, Picture, Row, Table, Text


def picture(difference: Difference) -> Picture:
    first, second = difference.first, difference.second
    lanes = [Lane("first", first), Lane("second", second)]
    facts = _facts(first), _facts(second)
    summary = f"The second is {difference.summary()}."
    if not (first.fits and second.fits):
        which = (
            "The first does not"
            if second.fits
            else "The second does not"
            if first.fits
            else "Neither plan can"
        )
        summary = f"{which} fit, so their cycles cannot be compared."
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
        **(chosen if plan.is_empty else report.choices(plan)),
        "tiles": tiles,
        "temporary bytes": f"{plan.temp_bytes:,}",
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
