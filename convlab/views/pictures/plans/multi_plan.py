"""A multi-plan: which convolution has which tiles, and when."""

from convlab._support.wording import counted
from convlab.planner.multi.planning import MultiPlan
from convlab.views.panels.charts.gauges import Banner, figure, figures
from convlab.views.panels.plans import multi_parts
from convlab.views.scene import Picture

CAPTIONS = {
    "serial": "The convolutions take turns, and each may use every tile.",
    "parallel": "The convolutions share their steps, and each step lasts as long as its slowest.",
}


def picture(plan: MultiPlan) -> Picture:
    chart = multi_parts.schedule(plan, "Who has which tiles, and when")
    return Picture(
        f"A {plan.plan_type} plan for {counted(len(plan.plans), 'convolution')}",
        figures(
            multi_parts.time_taken(plan, "estimated"),
            figure(plan.plan_type, counted(len(plan.plans), "convolution")),
            figure(counted(plan.tiles_used, "tile"), f"of {plan.target.tiles:,}"),
            figure(f"{plan.temp_bytes:,} bytes", "temporary, on the fullest tile"),
        ),
        Banner(f"Not parallel: {plan.fallback}.") if plan.fallback else None,
        *multi_parts.members(plan),
        chart,
        legend=multi_parts.schedule_legend(plan),
        caption=CAPTIONS[plan.plan_type],
        links=multi_parts.links(chart),
    )
