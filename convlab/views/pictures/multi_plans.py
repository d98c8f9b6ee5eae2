"""Several convolutions at once: which has which tiles, and when."""

from collections.abc import Iterator, Sequence

import numpy as np

from convlab._support import counted, grouped, some
from convlab.conv import ConvParams
from convlab.planner import MultiPlan
from convlab.planner.schedule import steps
from convlab.simulator import MultiRun
from convlab.views.pictures.chip import IDLE, Chip
from convlab.views.pictures.gauges import Banner, figure, figures
from convlab.views.pictures.runs import run_picture
from convlab.views.pictures.strips import by
from convlab.views.pictures.timeline import tiles_down
from convlab.views.scene import Column, Part, Picture, Swatch, Table, small
from convlab.views.scene.chart import Chart, Patch, counting
from convlab.views.scene.palette import SERIES

CAPTIONS = {
    "serial": "The convolutions take turns, and each may use every tile.",
    "parallel": "The convolutions share their steps, and each step lasts as long as its slowest.",
}
MOST_LISTED = 16
STRONG, PALE = 0.55, 0.14
# The series that look like a kind of step come last.
COLOURS = [SERIES[number] for number in (3, 1, 2, 6, 4, 7, 5, 0)]


def draw_multi_plan(plan: MultiPlan) -> Picture:
    """A multi-plan: which convolution has which tiles, and when."""
    chart = schedule(plan, "Who has which tiles, and when")
    return Picture(
        f"A {plan.plan_type} plan for {counted(len(plan.plans), 'convolution')}",
        figures(
            time_taken(plan, "estimated"),
            figure(plan.plan_type, counted(len(plan.plans), "convolution")),
            figure(counted(plan.tiles_used, "tile"), f"of {plan.target.tiles:,}"),
            figure(f"{plan.peak_bytes:,} bytes", f"of {plan.target.bytes_per_tile:,} on a tile"),
        ),
        Banner(f"Not parallel: {plan.fallback}.") if plan.fallback else None,
        *members(plan),
        chart,
        legend=schedule_legend(plan),
        caption=CAPTIONS[plan.plan_type],
        links=links(chart),
    )


def draw_multi_run(run: MultiRun) -> Picture:
    """A run of several convolutions: one timeline, and the chip as they shared it."""
    plan, busy = run.plan, run.trace.cycles.sum(axis=0)
    # Every member is told of all the dead tiles, counting from its own first tile.
    dead = [(plan.first_tiles[0] + tile) % len(busy) for tile in run.runs[0].dead_tiles]
    is_parallel = plan.plan_type == "parallel"
    colours, strengths = np.full(len(busy), "series6"), np.zeros(len(busy))
    for number, share in enumerate(plan.tile_ranges):
        colours[share] = colour_of(number) if is_parallel else "series6"
        strengths[share] = STRONG

    def note(tile: int) -> str:
        users = [number for number, share in enumerate(plan.tile_ranges) if tile in share]
        work = f"works on conv {some(users, MOST_LISTED)}" if users else "convolves nothing"
        work = f"is dead, {work}" if tile in dead else work
        return f"Tile {tile} {work}, and is busy for an estimated {busy[tile]:,} cycles."

    chip = Chip(len(busy), used=int(max([0, *np.flatnonzero(busy), *dead])) + 1)
    legend = names(plan) if is_parallel else {"used in turn": Swatch("series6", STRONG)}
    legend |= {"unused tile": IDLE} | ({"dead tile": Swatch("error", 1)} if dead else {})
    tiles = chip.grid("Who has each tile", colours, strengths, note, dead)
    return run_picture(run, tiles, legend, *members(plan))


def colour_of(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def in_brief(params: ConvParams) -> str:
    groups = f" in {params.groups} groups" * (params.groups > 1)
    ins, outs = (params.groups * each for each in (params.in_channels, params.out_channels))
    return f"{by(params.kernel)} on {by(params.field)}, {ins}→{outs}{groups}"


def names(plan: MultiPlan) -> dict[str, str | Swatch]:
    """A legend of the convolutions, until the colours come round again."""
    count = min(len(plan.plans), len(COLOURS))
    return {f"conv {number}": Swatch(colour_of(number), STRONG) for number in range(count)}


def schedule_legend(plan: MultiPlan) -> dict[str, str | Swatch]:
    return names(plan) | {
        "faint: exchanging, copying or reducing": Swatch("muted", PALE),
        "blank: idle": Swatch("muted", 0),
    }


def schedule(
    plan: MultiPlan,
    title: str,
    *,
    name: str = "schedule",
    longest: int = 0,
    height: float = 180,
    markers: Sequence[tuple[float, str]] = (),
) -> Chart:
    """Cycles run across and tiles run down. The axis reaches `longest`, if that is further."""
    patches = []
    for number, step, start in _starts(plan):
        tiles, cycles = plan.tile_ranges[number], plan.plans[number].step_cycles[step]
        note = (
            f"Conv {number} ({in_brief(plan.plans[number].params)}): {step.name}, for an "
            f"estimated {cycles:,} cycles on {counted(len(tiles), 'tile')}."
        )
        place = (start, start + cycles), (tiles.start, tiles.stop)
        strength, text = (STRONG, f"conv {number}") if step == steps.CONVOLVE else (PALE, "")
        patches.append(Patch(*place, colour_of(number), strength, note, text))
    across = counting(max(plan.cycles, longest), "estimated cycles", 8)
    scales = across, tiles_down(plan.target.tiles, height)
    return Chart(name, *scales, 820, height, patches=patches, left=48, title=title, markers=markers)


def links(*schedules: Chart) -> list[list]:
    """Pointing at any step of a convolution lights all of it, in every schedule."""
    cells = (
        (patch.note.partition(":")[0], chart[index])  # a note starts with its convolution
        for chart in schedules
        for index, patch in enumerate(chart.patches)
    )
    return list(grouped(cells).values())


def _starts(plan: MultiPlan) -> Iterator[tuple[int, steps.Step, int]]:
    """When each step of each convolution starts. Those that run together wait for the slowest."""
    numbers = range(len(plan.plans))
    turns = [[number] for number in numbers] if plan.plan_type == "serial" else [list(numbers)]
    costs, now = [member.step_cycles for member in plan.plans], 0
    for together in turns:
        for step in steps.in_order(*plan.plans[0].request.names):
            taking_part = [number for number in together if step in costs[number]]
            yield from ((number, step, now) for number in taking_part)
            now += max((costs[number][step] for number in taking_part), default=0)


def time_taken(plan: MultiPlan, meaning: str, colour: str = "ink") -> Column:
    if not plan.fits:
        return figure("Does not fit", meaning.removeprefix("estimated").lstrip(", "), "error")
    return figure(f"{plan.cycles:,} cycles", meaning, colour)


def members(plan: MultiPlan) -> list[Part]:
    """A table with a row for each convolution."""
    macs = max(sum(member.params.macs for member in plan.plans), 1)
    rows: list[list[object]] = []
    for number, (member, tiles) in enumerate(zip(plan.plans[:MOST_LISTED], plan.tile_ranges)):
        layer = f"conv {number}", in_brief(member.params), f"{member.params.macs / macs:.0%}"
        numbered = f"{tiles.start:,} to {tiles.stop - 1:,}" if tiles else ""
        verdict = "" if member.fits else "does not fit"
        rows.append([*layer, len(tiles), numbered, member.method, member.cycles, verdict])
    header = ["", "kernel, field, channels", "of the MACs", "tiles used", "numbered", "method"]
    colours = ["error" if row[-1] else "ink" for row in rows]
    table = Table([*header, "own cycles", ""], rows, "<<>><<>", colours=colours)
    more = len(plan.plans) - len(rows)
    return [table, small(f"…and {more:,} more.")] if more else [table]
