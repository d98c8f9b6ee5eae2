"""A run of several convolutions: one timeline, and the chip as they shared it."""

import numpy as np

from convlab._support.wording import counted
from convlab.simulator.multi import MultiRun
from convlab.views.panels.charts.gauges import Banner, figure, figures
from convlab.views.panels.chip import IDLE, Chip
from convlab.views.panels.plans import multi_parts
from convlab.views.panels.plans.timeline import LEGEND, Timeline, spans
from convlab.views.scene import Column, Grid, Picture, Row, Swatch, Table, Text
from convlab.views.scene.picture import keys


def picture(run: MultiRun) -> Picture:
    description, trace, plan = repr(run).strip("<>"), run.trace, run.plan
    if not run.cycles:
        return Picture(description, Text("No tile had anything to do.", 15))
    listed = list(enumerate(run.runs[: multi_parts.MOST_LISTED]))
    rows = [
        [f"conv {number}", f"{own.plan.tiles_used:,}", f"{own.cycles:,}", f"{own.temp_bytes:,}"]
        for number, own in listed
    ]
    table = Table(
        ["", "tiles", "own cycles", "temporary bytes"],
        rows,
        "<>>>",
        title="Each convolution, by itself",
    )
    overflowing = [str(number) for number, own in enumerate(run.runs) if own.overflow]
    warning = f"A tile runs out of memory in conv {', '.join(overflowing)}."
    is_parallel = plan.plan_type == "parallel"
    return Picture(
        description,
        figures(
            figure(f"{run.cycles:,} cycles", f"estimated; the plan said {plan.cycles:,}"),
            figure(counted(len(trace.steps), "step"), f"in a {plan.plan_type} plan"),
            figure(f"{trace.cycles.mean(axis=1).sum() / run.cycles:.0%}", "of tile time is busy"),
        ),
        Banner(warning) if overflowing else None,
        Column(Timeline(spans(run.trace)), title="What each tile does, and when"),
        keys(LEGEND),
        Row(_tile_map(run), table, gap=40),
        legend=(
            multi_parts.names(plan)
            if is_parallel
            else {"used in turn": Swatch("series6", multi_parts.STRONG)}
        )
        | {"unused tile": IDLE}
        | ({"dead tile": Swatch("error", 1)} if _dead_tiles(run) else {}),
        caption="A step lasts as long as its slowest tile.",
        invitation="Point at a step or a tile for more.",
    )


def _dead_tiles(run: MultiRun) -> list[int]:
    """Every member is told of them all, counting from its own first tile."""
    first, tiles = run.plan.first_tiles[0], run.plan.target.tiles
    return [(first + tile) % tiles for tile in run.runs[0].dead_tiles]


def _tile_map(run: MultiRun) -> Grid:
    plan, busy, dead = run.plan, run.trace.cycles.sum(axis=0), _dead_tiles(run)
    users: list[list[int]] = [[] for _ in busy]
    for number, tiles in enumerate(plan.tile_ranges):
        for tile in tiles:
            users[tile].append(number)

    def colour(numbers: list[int]) -> str:
        if not numbers:
            return IDLE.colour
        return "series6" if plan.plan_type == "serial" else multi_parts.colour_of(numbers[0])

    def note(tile: int) -> str:
        whose = ", ".join(map(str, users[tile][: multi_parts.MOST_LISTED]))
        work = f"works on conv {whose}" if whose else "convolves nothing"
        work = f"is dead, {work}" if tile in dead else work
        return f"Tile {tile} {work}, and is busy for an estimated {busy[tile]:,} cycles."

    colours = np.array(list(map(colour, users)), object)
    strengths = np.where([bool(numbers) for numbers in users], multi_parts.STRONG, IDLE.strength)
    colours[dead], strengths[dead] = "error", 1
    chip = Chip(len(busy), used=int(max([*np.flatnonzero(busy), *dead])) + 1)
    return chip.grid("Who has each tile", colours.astype(str), strengths, note)
