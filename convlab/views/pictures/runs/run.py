"""A run: its timeline, how busy and how full each tile was, and what filled the fullest."""

import numpy as np

from convlab._support.wording import counted
from convlab.simulator.run import Run
from convlab.views.panels.charts.gauges import Banner, figure, figures, memory_gauge
from convlab.views.panels.chip import Chip, shades
from convlab.views.panels.plans.timeline import LEGEND, Timeline, spans
from convlab.views.scene import Column, Grid, Picture, Row, Swatch, Text


def picture(run: Run) -> Picture:
    description, trace = repr(run).strip("<>"), run.trace
    if not run.cycles:
        return Picture(description, Text("No tile had anything to do, so the result is zeros.", 15))
    capacity = run.plan.target.bytes_per_tile
    fullest = int((trace.resident + trace.live.max(axis=0)).argmax())
    buffers = trace.buffers(int(trace.live[:, fullest].argmax()), fullest)
    memory = memory_gauge(
        f"Bytes on the fullest tile, number {fullest}",
        {"resident tensors": int(trace.resident[fullest]), **buffers},
        capacity,
        capacity,
    )
    is_faulty = run.dead_tiles or run.overflow
    return Picture(
        description,
        Banner(f"{str(run.overflow).capitalize()}.") if run.overflow else None,
        figures(
            figure(f"{run.cycles:,} cycles", f"estimated; the plan said {run.plan.cycles:,}"),
            figure(counted(len(trace.steps), "step"), f"on {counted(run.plan.tiles_used, 'tile')}"),
            figure(f"{trace.received.sum():,} bytes", "received from other tiles"),
            figure(f"{trace.cycles.mean(axis=1).sum() / run.cycles:.0%}", "of tile time is busy"),
        ),
        Column(Timeline(spans(trace)), title="What each tile does, and when"),
        Row(_tile_map(run), memory, gap=40),
        legend=LEGEND | ({"dead or overflowing tile": Swatch("error", 1)} if is_faulty else {}),
        caption="A step lasts as long as its slowest tile.",
        invitation="Point at a step or a tile for more.",
    )


def _tile_map(run: Run) -> Grid:
    trace, dead = run.trace, set(run.dead_tiles)
    held = trace.resident + trace.live.max(axis=0)
    busy, received = trace.cycles.sum(axis=0), trace.received.sum(axis=0)
    is_faulty = held > run.plan.target.bytes_per_tile
    is_faulty[list(dead)] = True

    def note(tile: int) -> str:
        return (
            f"Tile {tile}{', which is dead,' * (tile in dead)} holds up to {held[tile]:,} bytes, "
            f"receives {received[tile]:,}, and is busy for an estimated {busy[tile]:,} cycles."
        )

    return Chip(len(held), used=int(np.flatnonzero(held + busy + is_faulty)[-1]) + 1).grid(
        "Memory on each tile (stronger: fuller)",
        np.where(is_faulty, "error", np.where(held > 0, "series6", "muted")),
        np.where(is_faulty, 1, shades(held, 0.4)),
        note,
    )
