"""A plan: how it cuts up the work, which tiles it uses, and where its cycles and bytes go."""

import numpy as np

from convlab.planner import report
from convlab.planner.plan import Plan
from convlab.views.panels.charts.gauges import Banner, bars, by_phase, figure, figures, memory_gauge
from convlab.views.panels.chip import IDLE
from convlab.views.panels.plans.cuts import Cuts
from convlab.views.scene import HALF_PAGE, Column, Picture, Row, Swatch, Text, small

FADED = {"faded tile: a smaller share": Swatch("series0", 0.2)}


def picture(plan: Plan) -> Picture:
    description = f"Plan: {report.headline(plan)}"
    if plan.is_empty:
        return Picture(description, Text(f"{description}. It uses no tiles and no cycles.", 15))
    cuts = Cuts(plan)
    choices = report.choices(plan)
    chosen = [
        small(f"{name.capitalize()}: {choices[name]}", HALF_PAGE) for name in ("method", "rewrites")
    ]
    memory = memory_gauge(
        "Temporary bytes on the fullest tile",
        plan.buffers,
        plan.target.bytes_per_tile,
        plan.memory_limit,
    )
    phases = {phase: by_phase({phase: cycles}) for phase, cycles in plan.phases.items()}
    legend = {"idle tile": IDLE} if plan.tiles_used < cuts.chip.bins.count else {}
    legend |= FADED if np.ptp(cuts.work) else {}
    result = Picture(
        description,
        figures(*_figures(plan)),
        None if plan.fits else Banner(f"The plan for {report.shortage(plan)}."),
        Row(
            Column(cuts.strips(), Column(*chosen, gap=0), gap=8),
            cuts.tile_map(),
            gap=40,
        ),
        Row(bars(phases, "Estimated cycles" + ", if it did fit" * (not plan.fits)), memory, gap=40),
        legend=legend,
        caption=report.bound(plan) if plan.fits else "",
    )
    cuts.link(result)
    return result


def _figures(plan: Plan) -> list[Column]:
    target = plan.target
    microseconds = plan.cycles / target.clock_ghz / 1000
    tiles = figure(f"{plan.tiles_used:,}", f"of {target.tiles:,} {target.name} tiles")
    memory = f"{plan.temp_bytes / max(plan.memory_limit, 1):,.0%} of the memory limit"
    if not plan.fits:  # so it has no speed to speak of
        return [figure("Does not fit", memory, "error"), tiles]
    return [
        figure(f"{plan.cycles:,} cycles", f"{plan.operation}, estimated: {microseconds:,.1f} µs"),
        tiles,
        figure(f"{plan.share_of_peak:.1%}", "of peak speed"),
        figure(plan.bottleneck, "takes longest"),
        figure("fits", memory),
    ]
