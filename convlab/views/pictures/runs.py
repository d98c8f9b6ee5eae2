"""What tiles did: a run, its trace, and a training step."""

import numpy as np

from convlab._support import counted
from convlab.simulator import MultiRun, Run, Trace, TrainingStep
from convlab.simulator.run import Traced
from convlab.views.pictures import gauges
from convlab.views.pictures.chip import Chip, shades
from convlab.views.pictures.gauges import Banner, figure, figures, memory_gauge
from convlab.views.pictures.timeline import LEGEND, STRENGTH, spans, timeline
from convlab.views.scene import Grid, Legend, Part, Picture, Row, Swatch, Table, Text
from convlab.views.scene.chart import Chart, Patch, categories, counting

TRACE_HEADER = ["step", "estimated cycles", "bytes sent", "bytes received", "most temporary bytes"]
PASSES_HEADER = ["pass", "method", "tiles", "estimated cycles", "of the step", "peak bytes"]


def draw_run(run: Run) -> Picture:
    """A run: its timeline, how busy and how full each tile was, and what filled the fullest."""
    trace, held = run.trace, run.trace.held
    busy, received = trace.cycles.sum(axis=0), trace.received.sum(axis=0)
    faulty = [*run.dead_tiles, *np.flatnonzero(held > run.target.bytes_per_tile)]

    def note(tile: int) -> str:
        return (
            f"Tile {tile}{', which is dead,' * (tile in run.dead_tiles)} holds up to "
            f"{held[tile]:,} bytes, receives {received[tile]:,}, and is busy for an estimated "
            f"{busy[tile]:,} cycles."
        )

    chip = Chip(len(held), used=int(max([0, *np.flatnonzero(held + busy), *faulty])) + 1)
    title = "Memory on each tile (stronger: fuller)"
    tiles = chip.grid(title, "series6", shades(held, 0.4), note, faulty)
    legend = {"dead or overflowing tile": Swatch("error", 1)} if faulty else {}
    return run_picture(run, tiles, legend)


def run_picture(run: Run | MultiRun, tiles: Grid, legend: Legend, *below: Part) -> Picture:
    """What is shown of any run, around a map of its `tiles` and the `legend` to that."""
    description, trace = repr(run).strip("<>"), run.trace
    if not run.cycles:
        idle = Text("No tile had anything to do, so the result is zeros.", 15)
        return Picture(description, overflow_banner(run), idle)
    title = f"What fills the fullest tile, number {trace.held.argmax()}, in bytes"
    return Picture(
        description,
        overflow_banner(run),
        figures(
            figure(f"{run.cycles:,} cycles", f"estimated; the plan said {run.plan.cycles:,}"),
            figure(counted(len(trace.steps), "step"), f"on {counted(run.plan.tiles_used, 'tile')}"),
            figure(f"{trace.received.sum():,} bytes", "received from other tiles"),
            figure(f"{trace.cycles.mean(axis=1).sum() / run.cycles:.0%}", "of tile time is busy"),
        ),
        timeline(spans(trace)),
        Row(tiles, memory_gauge(title, trace.contents(), run.target.bytes_per_tile), gap=40),
        *below,
        legend={**LEGEND, **legend},
        caption="A step lasts as long as its slowest tile.",
        invitation="Point at a step or a tile for more.",
    )


def overflow_banner(run: Traced) -> Banner | None:
    return Banner(f"{str(run.overflow).capitalize()}.") if run.overflow else None


def draw_trace(trace: Trace) -> Picture:
    """A trace: the timeline, and each kind of step in figures."""
    description = f"A trace of {counted(len(trace.steps), 'step')}"
    if not trace.total_cycles:
        return Picture(description, Text("No tile had anything to do.", 15))
    rows = []
    for stretch in spans(trace, most=0):
        sent, received = trace.sent[stretch.rows].sum(), trace.received[stretch.rows].sum()
        rows.append([stretch.name, stretch.length, sent, received, trace.live[stretch.rows].max()])
    return Picture(
        description,
        timeline(spans(trace)),
        Table(TRACE_HEADER, rows, "<>>>>"),
        legend=LEGEND,
        caption="A step lasts as long as its slowest tile. A multicast counts as sent once.",
    )


def draw_training_step(step: TrainingStep) -> Picture:
    """A training step: its passes one after another, and what each of them costs."""
    total, forward = max(step.cycles, 1), step.runs["forward"]
    rows: list[list[object]] = []
    for name, run in step.runs.items():
        costs = run.cycles, f"{run.cycles / total:.0%}", step.passes[name].peak_bytes
        rows.append([name.replace("_", " "), run.plan.method, run.plan.tiles_used, *costs])
    if adding := step.cycles - sum(run.cycles for run in step.runs.values()):
        rows.insert(1, ["adding the bias", "", "", adding, f"{adding / total:.0%}", ""])
    return Picture(
        repr(step).strip("<>"),
        overflow_banner(step),
        figures(
            figure(f"{step.cycles:,} cycles", "estimated, for the whole step"),
            figure(f"{step.cycles / max(forward.cycles, 1):.1f}×", "the forward pass alone"),
            figure(counted(len(step.runs), "convolution"), "each with a plan of its own"),
        ),
        _waterfall(step),
        Table(PASSES_HEADER, rows, "<<>>>>"),
        legend=gauges.phase_legend((part.phase for part in step.trace.steps), STRENGTH),
        caption="The weight gradient ends by updating the weights.",
        invitation="Point at a step for more.",
    )


def _waterfall(step: TrainingStep) -> Chart:
    names = [name.replace("_", " ") for name in step.passes]
    patches, now = [], 0
    for row, trace in enumerate(step.passes.values()):
        for name, _, steps, cycles, _ in spans(trace, most=0):
            note = f"{names[row].capitalize()}: {name}, for an estimated {cycles:,} cycles."
            colour = gauges.phase_colour(trace.steps[steps[0]].phase)
            place = (now, now + cycles), (row + 0.1, row + 0.9)
            patches.append(Patch(*place, colour, STRENGTH, note, name))
            now += cycles
    across, height = counting(now, "estimated cycles", 8), 36 * len(names)
    return Chart("step", across, categories(names), 770, height, patches=patches, left=108)
