"""A network's run, node by node: its time, its memory, and how its error grows."""

from convlab.networks.running.run import UNFITTED, NetworkRun
from convlab.views.panels.charts.gauges import Banner, figure, figures, phase_legend
from convlab.views.panels.plans.network_rows import footnotes, plain, short_name
from convlab.views.panels.plans.node_charts import HOLDINGS, NodeCharts
from convlab.views.scene import Picture, Text
from convlab.views.scene.picture import keys


def picture(run: NetworkRun) -> Picture:
    charts, layers = NodeCharts(run), sum(node.cycles for node in run.nodes if node.plans)
    return Picture(
        run.title,
        Text(short_name(run.title, 100), 16, bold=True),
        figures(
            figure(f"{run.cycles:,} cycles", f"estimated; {run.milliseconds:.3g} ms"),
            figure(f"{layers / max(run.cycles, 1):.0%}", "of them in convolutions and products"),
            figure(
                f"{run.peak_bytes / run.target.bytes_per_tile:.0%}",
                "of the fullest tile is needed",
                "ink" if run.fits else "error",
            ),
        ),
        None if run.fits else Banner(plain(run.memory_summary())),
        charts.time(110),
        keys(phase_legend(run.phases)),
        charts.memory(100),
        keys(HOLDINGS),
        charts.errors(80),
        *footnotes(list(run.notes)),
        caption=f"{charts.caption} {UNFITTED}",
        invitation="Point at a column for more.",
    )
