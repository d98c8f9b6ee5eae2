"""What rewrites do to a convolution's sizes, and to the passes that compute it."""

from convlab.planner.plan import Plan
from convlab.planner.rewriting.problem import Problem
from convlab.planner.rewriting.rewritten import Rewritten
from convlab.views.panels.plans.waste import pass_card
from convlab.views.panels.tensors.strips import by
from convlab.views.scene import Column, Row, Table

CARD_WIDTH = 245


def before_and_after(before: Plan, after: Plan, *forms: Rewritten) -> Row:
    """The sizes are those of the plans' own convolutions, unless two other `forms` are given."""
    old, new = (_sizes(form.problem) for form in forms or (before.rewritten, after.rewritten))
    table = Table(
        ("", "before", "after"),
        [(name, old[name], new[name]) for name in old],
        "<>>",
        title="Sizes",
        colours=["muted" if old[name] == new[name] else "ink" for name in old],
    )
    cards = (
        Column(pass_card(word, plan, CARD_WIDTH), title=f"{plan.method}'s passes {word}")
        for word, plan in (("before", before), ("after", after))
    )
    return Row(Column(table, width=350), *(Column(card, width=CARD_WIDTH) for card in cards))


def _sizes(problem: Problem) -> dict[str, str]:
    return {
        "batch": f"{problem.batch:,}",
        "groups": f"{problem.groups:,}",
        "channels in → out": f"{problem.in_channels:,} → {problem.out_channels:,}",
        "kernel": by([axis.kernel.size for axis in problem.axes]) or "1",
        "output field": by([axis.output.size for axis in problem.axes]) or "1",
        "inputs stored": f"{problem.input_elements:,}",
        "weights stored": f"{problem.weight_elements:,}",
    }
