"""A plan, and how it cuts up its work: a strip of chunks for each dimension, linked to tiles."""

from math import prod
from typing import NamedTuple

import numpy as np

from convlab._support import counted
from convlab.conv import Array
from convlab.planner import Plan
from convlab.simulator.layouts.tiling import Cut, Tiling
from convlab.views.pictures.chip import IDLE, Bins, Chip, as_slice, series, shades
from convlab.views.pictures.gauges import (
    MEMORY_LEGEND,
    Banner,
    bars,
    by_phase,
    figure,
    figures,
    memory_gauge,
)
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
    cuts = Cuts(plan)
    choices = plan.choices()
    chosen = [
        small(f"{name.capitalize()}: {choices[name]}", HALF_PAGE) for name in ("method", "rewrites")
    ]
    title = "What fills the fullest tile, in bytes"
    memory = memory_gauge(title, plan.contents, plan.target.bytes_per_tile)
    phases = {phase: by_phase({phase: cycles}) for phase, cycles in plan.phases.items()}
    legend = {"idle tile": IDLE} if plan.tiles_used < cuts.chip.bins.count else {}
    legend |= FADED if np.ptp(cuts.work) else {}
    result = Picture(
        description,
        figures(*plan_figures(plan)),
        banner,
        Row(
            Column(cuts.strips(), Column(*chosen, gap=0), gap=8),
            cuts.tile_map(),
            gap=40,
        ),
        Row(bars(phases, "Estimated cycles" + ", if it did fit" * (not plan.fits)), memory, gap=40),
        legend=legend | MEMORY_LEGEND,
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


class Cuts:
    """The dimensions are those of the convolution that the tiles run, after any rewrites."""

    def __init__(self, plan: Plan, width: float = HALF_PAGE, height: float = 230) -> None:
        self.plan = plan
        self.dimensions = _dimensions(plan)
        sizes = (np.diff(each.edges).astype(float)[each.chunk] for each in self.dimensions)
        self.work = prod(sizes, start=np.ones(plan.tiles_used))  # products, on each tile in use
        self._split = [each for each in self.dimensions if len(each.edges) > 2]
        self._words = [
            [_share(each.name, *ends) for ends in zip(each.edges, each.edges[1:])]
            for each in self._split
        ]
        self._chunks = list(zip(*(each.chunk.tolist() for each in self._split)))
        self._key = next((each for each in self._split if each.ways > 1), None)
        run = plan.tiles_used // self._key.ways if self._key else 1  # tiles with the same colour
        self.chip = Chip(plan.target.tiles, "tiles", width, height, used=plan.tiles_used, run=run)
        self._bins = [Bins(len(each.edges) - 1, MOST_CHUNKS) for each in self._split]

    def describe(self, tile: int) -> str:
        if tile >= self.plan.tiles_used:
            return f"Tile {tile} is idle."
        if not self._split:
            return f"Tile {tile} does all of the work."
        shares = ", ".join(words[chunk] for words, chunk in zip(self._words, self._chunks[tile]))
        verb = "works on" if self.plan.partition.steps == 1 else "starts with"
        return f"Tile {tile} {verb} {shares}{' of the rewritten layer' * _is_rewritten(self.plan)}."

    def tile_map(self) -> Grid:
        work = self.chip.per_tile(self.work)
        colours = np.full(self.chip.tiles, "muted", object)
        colours[: self.plan.tiles_used], title = SERIES[0], "Tiles"
        if self._key:
            colours[: self.plan.tiles_used] = series(self._key.chunk, self._key.ways)
            title += f", coloured by {self._key.name}"
        return self.chip.grid(title, colours, shades(work, STRENGTH), self.describe)

    def strips(self) -> Column:
        grids = [_strip(each, each is self._key) for each in self.dimensions]
        ways = [f"{each.ways:,}" for each in self._split if each.ways > 1]
        tiles, steps = self.plan.tiles_used, self.plan.partition.steps
        total = f"{' × '.join(ways)} = " * (len(ways) > 1) + counted(tiles, "tile")
        total += f", in {steps:,} serial steps" * (steps > 1)
        title = f"How the {'rewritten ' * _is_rewritten(self.plan)}work is cut"
        return Column(*grids, Text(total, 15, bold=True, width=HALF_PAGE), gap=3, title=title)

    def link(self, picture: Picture) -> None:
        """A chunk lights the tiles that have it, and a tile lights its chunks."""
        for each, bins in zip(self._split, self._bins):
            # Serial steps come round to the same tiles again.
            for index, first in enumerate(bins.firsts.tolist()):
                has_it = (each.chunk - first) % each.ways < bins.each
                picture.link([(each.name, index)], self.chip.cells(np.flatnonzero(has_it).tolist()))
        if self.chip.bins.each == 1:
            for tile, chunks in enumerate(self._chunks):
                places = zip(self._split, self._bins, chunks)
                cells = [(each.name, chunk // bins.each) for each, bins, chunk in places]
                picture.link([(self.chip.name, tile)], cells)


def _share(name: str, start: int, stop: int) -> str:
    name = name.replace(" channels", "put channels")  # "in channels 0:4" misleads in a sentence
    return f"{name.removesuffix('s') if stop - start == 1 else name} {as_slice(start, stop)}"


def _is_rewritten(plan: Plan) -> bool:
    return bool(plan.rewrites) or plan.operation != "forward"


def _dimensions(plan: Plan) -> list[Chunked]:
    tiling, problem, grouping = Tiling(plan), plan.rewritten.problem, plan.grouping
    axes = axis_names(len(tiling.field))
    named: list[tuple[str, str, Cut, int, int]] = [
        ("groups", "output", tiling.groups, grouping.groups, problem.groups),
        ("batch", "output", tiling.batch, 1, problem.batch),
        *((name, "output", cut, 1, cut.size) for name, cut in zip(axes, tiling.field)),
        *((f"kernel {name}", "kernel", cut, 1, cut.size) for name, cut in zip(axes, tiling.kernel)),
        ("in channels", "input", tiling.in_channels, grouping.in_channels, problem.in_channels),
        (
            "out channels",
            "output",
            tiling.out_channels,
            grouping.out_channels,
            problem.out_channels,
        ),
    ]
    return [
        Chunked(name, colour, np.minimum(cut.edges * grain, size).tolist(), chunk, ways)
        for (name, colour, cut, grain, size), chunk, ways in zip(
            named, tiling.coordinates, tiling.grid.shape
        )
        if size > 1
    ]


def _strip(dimension: Chunked, is_key: bool) -> Grid:
    """The key to the tile map takes the tiles' colours. Each chunk shows its size."""
    name, colour, edges, _, ways = dimension
    bins = Bins(len(edges) - 1, MOST_CHUNKS)
    ends = [edges[first] for first in bins.firsts] + edges[-1:]
    several = f", in up to {bins.each} chunks" * (bins.each > 1)
    serially = len(edges) - 1 > ways
    notes = [
        f"{_share(name, start, stop).capitalize()} of {edges[-1]:,}{several}"
        + (f", in serial step {first // ways}." if serially else ".")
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
        row_labels=[f"{name} ÷ {len(edges) - 1:,}" if len(edges) > 2 else name],
        label_width=LABEL_WIDTH,
    )
