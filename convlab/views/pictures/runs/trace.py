"""A trace: the timeline, and each kind of step in figures."""

from convlab._support.wording import counted
from convlab.simulator.trace import Trace
from convlab.views.panels.plans.timeline import LEGEND, Timeline, spans
from convlab.views.scene import Column, Picture, Table, Text

HEADER = ["step", "estimated cycles", "bytes sent", "bytes received", "most temporary bytes"]


def picture(trace: Trace) -> Picture:
    description = f"A trace of {counted(len(trace.steps), 'step')}"
    if not trace.total_cycles:
        return Picture(description, Text("No tile had anything to do.", 15))
    rows = []
    for stage in spans(trace, most=0):
        sent, received, live = (
            each[stage.rows] for each in (trace.sent, trace.received, trace.live)
        )
        amounts = (stage.length, sent.sum(), received.sum(), live.max())
        rows.append([stage.name, *(f"{amount:,}" for amount in amounts)])
    return Picture(
        description,
        Column(Timeline(spans(trace)), title="What each tile does, and when"),
        Table(HEADER, rows, "<>>>>"),
        legend=LEGEND,
        caption="A step lasts as long as its slowest tile. A multicast counts as sent once.",
    )
