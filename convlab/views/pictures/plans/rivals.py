"""The plan that won, above the best plan for each choice that it did not make."""

from convlab.planner import report
from convlab.planner.explanations import Rival, Rivals
from convlab.planner.plan import Plan
from convlab.views.panels.plans.race import Lane, race, race_legend
from convlab.views.scene import Column, Picture, Text, small


def picture(rivals: Rivals) -> Picture:
    plan = rivals.plan
    description = f"Rivals of {report.headline(plan)}"
    if plan.is_empty:
        return Picture(description, Text("A plan with nothing to multiply has no rivals.", 15))
    ranked = sorted(rivals, key=_rank)
    lanes = [Lane("this plan", plan, stands_out=True), *(_lane(plan, rival) for rival in ranked)]
    choices = report.choices(plan)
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
