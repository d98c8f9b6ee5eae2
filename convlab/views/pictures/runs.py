"""What tiles did: the timeline of a trace, and the pictures of a run and of a training step."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from convlab._support import counted
from convlab.conv import Array
from convlab.planner import Step
from convlab.simulator import MultiRun, Run, Trace, TrainingStep
from convlab.simulator.run import Traced
from convlab.views.pictures import gauges
from convlab.views.pictures.chip import Bins, Chip, grouped, shades
from convlab.views.pictures.gauges import KINDS, Banner, figure, figures, memory_gauge
from convlab.views.scene import Grid, Legend, Part, Picture, Row, Swatch, Table, Text
from convlab.views.scene.chart import Chart, Patch, Scale, categories, counting

MOST_STAGES, MOST_BANDS = 36, 48
WIDTH, HEADER, NARROWEST = 840, 26, 5  # pixels
STRENGTH = 0.55
TITLE = "What each tile does, and when"
LEGEND = {kind: Swatch(kind, STRENGTH) for kind in KINDS} | {"waiting or idle": Swatch("muted", 0)}
TRACE_HEADER = ["step", "estimated cycles", "bytes sent", "bytes received", "most temporary bytes"]
PASSES_HEADER = ["pass", "method", "tiles", "estimated cycles", "of the step", "peak bytes"]


class Stretch(NamedTuple):
    """One step of a trace or, where there are too many to draw, all the repeats of one."""

    name: str
    kind: str
    rows: list[int]  # of the trace
    length: int  # cycles
    busy: Array  # cycles, for each tile

    def describe(self, total: int) -> str:
        working = np.count_nonzero(self.busy)
        return (
            f"{self.name.capitalize()}: an estimated {self.length:,} cycles "
            f"({self.length / total:.0%} of the run), on {working:,} of {len(self.busy):,} tiles. "
            f"The quickest of them is done after {self.busy[self.busy > 0].min():,}."
        )


def spans(trace: Trace, most: int = MOST_STAGES) -> list[Stretch]:
    """Past `most` steps, serial steps are folded. Convolutions stay apart while there is room."""
    turns = _turns(trace)
    if len(set(zip(trace.steps, turns))) > 2 * MOST_STAGES:
        turns = [0] * len(turns)
    serial = [event.serial_step if len(turns) <= most else None for event in trace.events]
    repeats = grouped((key, row) for row, key in enumerate(zip(trace.steps, turns, serial)))
    lengths, stretches = trace.step_cycles, []
    for (step, _, _), rows in repeats.items():
        name, busy = step.name + f" ×{len(rows):,}" * (len(rows) > 1), trace.cycles[rows].sum(0)
        stretches.append(Stretch(name, step.kind, rows, int(lengths[rows].sum()), busy))
    return [stretch for stretch in stretches if stretch.length]


def _turns(trace: Trace) -> list[int]:
    """Which convolution each step belongs to: the next has begun when a step comes round again."""
    turns, turn = [], 0
    seen: set[tuple[Step, int | None]] = set()
    for event in trace.events:
        if (event.step, event.serial_step) in seen:
            turn, seen = turn + 1, set()
        seen.add((event.step, event.serial_step))
        turns.append(turn)
    return turns


def tiles_down(count: int, height: float, above: float = 0) -> Scale:
    """The upright scale of a chart whose tiles take `height` pixels. It starts `above` tile 0."""
    inset = 6 * count / height
    ticks = {inset: "tile 0", count - inset: f"{count - 1:,}" * (count > 1)}
    return Scale(count, -above, ticks, ruled=False)


def timeline(
    stretches: list[Stretch], title: str = TITLE, height: float = 132, current: int | None = None
) -> Chart:
    """Cycles run across, tiles run down, and a gap is a tile that waits.

    Each stretch has a header, which can be hovered. Those after the `current` one are faint.
    """
    times, tiles = np.cumsum([0, *(span.length for span in stretches)]), len(stretches[0].busy)
    # The shortest steps are widened so that they can be seen, and the axis bends with them.
    widths = np.maximum(np.diff(times) / times[-1] * WIDTH, NARROWEST)
    edges = np.append(0, widths.cumsum())
    across = counting(int(times[-1]), f"estimated cycles, {times[-1]:,} in all", 8)
    across = across._replace(warp=lambda time: float(np.interp(time, times, edges)))
    above, patches = tiles * HEADER / height, []
    for number, (span, start, width) in enumerate(zip(stretches, times.tolist(), widths)):
        end, is_to_come = start + span.length, current is not None and number > current
        words = span.describe(times[-1]), span.name, span.name.split()[0]
        look = (0.9 if number == current else 0.2), *words
        patches.append(Patch((start, end), (-above, -0.1 * above), span.kind, *look))
        for first, last, share in _bands(span, width):
            place = (start, start + share * span.length), (first, last)
            patches.append(Patch(*place, span.kind, 0.15 if is_to_come else STRENGTH))
        patches.append(Patch((end, end), (0, tiles), "muted"))
    down, size = tiles_down(tiles, height, above), (WIDTH, HEADER + height)
    return Chart("timeline", across, down, *size, patches=patches, left=48, title=title)


def _bands(span: Stretch, width: float) -> Iterator[tuple[int, int, float]]:
    """Runs of tiles that are busy for the same share of a stretch, to the nearest pixel."""
    bins = Bins(len(span.busy), MOST_BANDS)  # neighbours share a band, as long as their mean
    counts, last = np.diff(bins.firsts, append=bins.count), 0
    reach = np.ceil(bins.total(span.busy) / counts / span.length * width).clip(max=width)
    for pixels, bands in groupby(zip(reach.tolist(), counts.tolist()), lambda band: band[0]):
        first, last = last, last + sum(count for _, count in bands)
        if pixels:
            yield first, last, pixels / width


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
    sent, received, live = trace.sent.sum(axis=1), trace.received.sum(axis=1), trace.live
    rows = [
        [name, length, sent[steps].sum(), received[steps].sum(), live[steps].max()]
        for name, _, steps, length, _ in spans(trace, most=0)
    ]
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
    names, patches, now = [name.replace("_", " ") for name in step.passes], [], 0
    for row, trace in enumerate(step.passes.values()):
        for name, _, steps, cycles, _ in spans(trace, most=0):
            note = f"{names[row].capitalize()}: {name}, for an estimated {cycles:,} cycles."
            colour = gauges.phase_colour(trace.steps[steps[0]].phase)
            place = (now, now + cycles), (row + 0.1, row + 0.9)
            patches.append(Patch(*place, colour, STRENGTH, note, name))
            now += cycles
    across, height = counting(now, "estimated cycles", 8), 36 * len(names)
    return Chart("step", across, categories(names), 770, height, patches=patches, left=108)
