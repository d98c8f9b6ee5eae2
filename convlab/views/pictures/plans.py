"""A plan, and how it cuts up its work: a strip of chunks for each dimension, linked to tiles."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from convlab._support import counted
from convlab.conv import Array
from convlab.planner import Plan
from convlab.simulator.layouts.tiling import Cut, Tiling
from convlab.views.pictures import gauges
from convlab.views.pictures.chip import IDLE, Bins, Chip, as_slice, series, shades
from convlab.views.pictures.gauges import Banner, figure, figures
from convlab.views.pictures.strips import axis_names
from convlab.views.scene import Column, Grid, Picture, Row, Swatch, Text, small
from convlab.views.scene.palette import RESTING, SERIES
from convlab.views.scene.parts import HALF_PAGE

FADED = {"faded tile: a smaller share": Swatch("series0", 0.2)}
LABEL_WIDTH = 150
MOST_CHUNKS = 56
STRENGTH = 0.45


def draw_plan(plan: Plan) -> Picture:
    """A plan: how it cuts up the work, which tiles it uses, and where its cycles and bytes go."""
    description = f"Plan: {plan.headline()}"
    banner = None if plan.fits else Banner(f"The plan for {plan.shortage()}.")
    if plan.is_empty:
        return Picture(description, banner, Text(f"{description}. It takes no cycles.", 15))
    cuts, choices = Cuts(plan), plan.choices()
    chosen = small(f"Method: {choices['method']}\nRewrites: {choices['rewrites']}", HALF_PAGE)
    title = "What fills the fullest tile, in bytes"
    memory = gauges.memory_gauge(title, plan.contents, plan.target.bytes_per_tile)
    phases = {phase: gauges.by_phase({phase: cycles}) for phase, cycles in plan.phases.items()}
    time = gauges.bars(phases, "Estimated cycles" + ", if it did fit" * (not plan.fits))
    legend = {"idle tile": IDLE} if plan.tiles_used < cuts.chip.bins.count else {}
    legend |= FADED if np.ptp(cuts.work) else {}
    result = Picture(
        description,
        figures(*plan_figures(plan)),
        banner,
        Row(Column(cuts.strips(), chosen, gap=8), cuts.tile_map(), gap=40),
        Row(time, memory, gap=40),
        legend=legend | gauges.MEMORY_LEGEND,
        caption=plan.bound() if plan.fits else "",
    )
    cuts.link(result)
    return result


def plan_figures(plan: Plan) -> list[Column]:
    target = plan.target
    microseconds = plan.cycles / target.clock_ghz / 1000
    tiles = figure(f"{plan.tiles_used:,}", f"of {target.tiles:,} {target.name} tiles")
    if not plan.fits:  # so it has no speed to speak of
        return [figure("Does not fit", f"needs {plan.need()}", "error"), tiles]
    return [
        figure(f"{plan.cycles:,} cycles", f"{plan.operation}, estimated: {microseconds:,.1f} µs"),
        tiles,
        figure(f"{plan.share_of_peak:.1%}", "utilisation"),
        figure(plan.bottleneck, "takes longest"),
        figure("fits", f"in {plan.peak_bytes / target.bytes_per_tile:.0%} of a tile"),
    ]


class Chunked(NamedTuple):
    name: str
    colour: str
    edges: list[int]  # of its chunks, in elements
    chunk: Array  # that of each tile, in the first serial step
    ways: int  # how many chunks are worked on at once
    bins: Bins  # of its chunks, for the cells of its strip


class Cuts:
    """The dimensions are those of the convolution that the tiles run, after any rewrites."""

    def __init__(self, plan: Plan, width: float = HALF_PAGE, height: float = 230) -> None:
        self.plan, self.dimensions = plan, _dimensions(plan)
        self._is_rewritten = bool(plan.rewrites) or plan.operation != "forward"
        sizes = (np.diff(each.edges).astype(float)[each.chunk] for each in self.dimensions)
        self.work = prod(sizes, start=np.ones(plan.tiles_used))  # products, on each tile in use
        self._split = [each for each in self.dimensions if each.bins.count > 1]
        self._chunks = list(zip(*(each.chunk.tolist() for each in self._split)))
        self._key = next((each for each in self._split if each.ways > 1), None)
        run = plan.tiles_used // self._key.ways if self._key else 1  # tiles with the same colour
        self.chip = Chip(plan.target.tiles, "tiles", width, height, used=plan.tiles_used, run=run)

    def describe(self, tile: int) -> str:
        if tile >= self.plan.tiles_used:
            return f"Tile {tile} is idle."
        if not self._split:
            return f"Tile {tile} does all of the work."
        chunks = zip(self._split, self._chunks[tile])
        shares = ", ".join(_share(each.name, *each.edges[at : at + 2]) for each, at in chunks)
        verb = "works on" if self.plan.partition.steps == 1 else "starts with"
        return f"Tile {tile} {verb} {shares}{' of the rewritten layer' * self._is_rewritten}."

    def tile_map(self) -> Grid:
        title = f"Tiles, coloured by {self._key.name}" if self._key else "Tiles"
        colours = series(self._key.chunk, self._key.ways) if self._key else SERIES[0]
        return self.chip.grid(title, colours, shades(self.work, STRENGTH), self.describe)

    def strips(self) -> Column:
        grids = [_strip(each, each is self._key) for each in self.dimensions]
        ways = [f"{each.ways:,}" for each in self._split if each.ways > 1]
        tiles, steps = self.plan.tiles_used, self.plan.partition.steps
        total = f"{' × '.join(ways)} = " * (len(ways) > 1) + counted(tiles, "tile")
        total += f", in {steps:,} serial steps" * (steps > 1)
        title = f"How the {'rewritten ' * self._is_rewritten}work is cut"
        return Column(*grids, Text(total, 15, bold=True, width=HALF_PAGE), gap=3, title=title)

    def link(self, picture: Picture) -> None:
        """A chunk lights the tiles that have it, and a tile lights its chunks."""
        for each in self._split:
            # Serial steps come round to the same tiles again.
            for index, first in enumerate(each.bins.firsts.tolist()):
                has_it = (each.chunk - first) % each.ways < each.bins.each
                picture.link([(each.name, index)], self.chip.cells(np.flatnonzero(has_it).tolist()))
        if self.chip.bins.each == 1:
            for tile, chunks in enumerate(self._chunks):
                cells = [(each.name, at // each.bins.each) for each, at in zip(self._split, chunks)]
                picture.link([(self.chip.name, tile)], cells)


@lru_cache(maxsize=4096)  # many tiles have the same chunk
def _share(name: str, start: int, stop: int) -> str:
    name = name.replace(" channels", "put channels")  # "in channels 0:4" misleads in a sentence
    return f"{name.removesuffix('s') if stop - start == 1 else name} {as_slice(start, stop)}"


def _dimensions(plan: Plan) -> list[Chunked]:
    tiling, problem = Tiling(plan), plan.rewritten.problem
    groups, ins, outs = plan.grouping
    axes = axis_names(len(tiling.field))
    named: list[tuple[str, str, Cut, int, int]] = [
        ("groups", "output", tiling.groups, groups, problem.groups),
        ("batch", "output", tiling.batch, 1, problem.batch),
        *((name, "output", cut, 1, cut.size) for name, cut in zip(axes, tiling.field)),
        *((f"kernel {name}", "kernel", cut, 1, cut.size) for name, cut in zip(axes, tiling.kernel)),
        ("in channels", "input", tiling.in_channels, ins, problem.in_channels),
        ("out channels", "output", tiling.out_channels, outs, problem.out_channels),
    ]
    dimensions = []
    for axis, (name, colour, cut, grain, size) in enumerate(named):
        if size > 1:
            edges = np.minimum(cut.edges * grain, size).tolist()
            chunk, ways = tiling.coordinates[axis], tiling.grid.shape[axis]
            bins = Bins(cut.parts, MOST_CHUNKS)
            dimensions.append(Chunked(name, colour, edges, chunk, ways, bins))
    return dimensions


def _strip(dimension: Chunked, is_key: bool) -> Grid:
    """The key to the tile map takes the tiles' colours. Each chunk shows its size."""
    name, colour, edges, _, ways, bins = dimension
    ends = [edges[first] for first in bins.firsts] + edges[-1:]
    several = f", in up to {bins.each} chunks" * (bins.each > 1)
    notes = [
        f"{_share(name, start, stop).capitalize()} of {edges[-1]:,}{several}"
        + (f", in serial step {first // ways}." if bins.count > ways else ".")
        for first, start, stop in zip(bins.firsts, ends, ends[1:])
    ]
    return Grid(
        name,
        (1, len(bins)),
        series(bins.firsts % ways, ways) if is_key else colour,
        strength=STRENGTH if is_key else RESTING,
        text=np.diff(ends) if len(bins) <= 20 else "",
        notes=notes,
        cell=22,
        cell_width=(HALF_PAGE - LABEL_WIDTH) / len(bins),
        row_labels=[f"{name} ÷ {bins.count:,}" if bins.count > 1 else name],
        label_width=LABEL_WIDTH,
    )
