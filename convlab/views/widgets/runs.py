"""Step through a run and follow one tile, or break the machine and see what goes wrong."""

from dataclasses import astuple, replace
from functools import cache, lru_cache, partial

import numpy as np
from traitlets import dlink

from convlab._support import one_of, whole_number
from convlab.conv import TENSORS, Array
from convlab.planner import INPUT, WEIGHTS
from convlab.planner.schedule import steps
from convlab.simulator import Run, Tiling
from convlab.simulator.comparison import compare
from convlab.simulator.layouts import placement
from convlab.simulator.tile_programs import TileRun
from convlab.views.interaction import Explorer, Player, Subject, choice, slider, subject
from convlab.views.pictures import comparisons
from convlab.views.pictures.chip import IDLE, Bins, as_slice, shades
from convlab.views.pictures.gauges import memory_gauge
from convlab.views.pictures.plans import Cuts
from convlab.views.pictures.strips import COLOURS, SYMBOLS, subscript
from convlab.views.pictures.tile_runs import draw_tile_run
from convlab.views.pictures.timeline import LEGEND, Stretch, spans, timeline
from convlab.views.scene import Column, Grid, Picture, Row, Swatch, Table, small
from convlab.views.scene.parts import HALF_PAGE

MOST_ACROSS = 28
TENSOR_SIZE = 124
ELSEWHERE, LACKING = Swatch("rule", 0.15), Swatch("ink", hollow=True)
FETCHED, MIXED = Swatch("exchange", 0.4), Swatch("series6", 0.8)
FOOTPRINT_LEGEND = {"stored": Swatch("input", 0.75), "fetched": FETCHED, "to come": LACKING}
USED, KEPT = np.int8(1), np.int8(2)  # as bits, so that a cell of several elements can be both
NONE, DEAD, HALOS, REDUCTION = FAULTS = ("none", "dead tile", "dropped halos", "skipped reduction")
SIZE = 240


class RunStepper(Explorer[Run]):
    def __init__(self, run: Run, step: int, tile: int) -> None:
        self.value, self._stages = run, spans(run.trace)
        cuts = Cuts(run.plan, height=190)
        self._chip, self._describe = cuts.chip, cache(cuts.describe)  # every repaint asks of all
        layouts = (*placement.operand_layouts(run.plan), placement.result_layout(run.plan))
        self._homes = [layout.tiles for layout in layouts]
        self._used = lru_cache(1)(partial(placement.footprint, run.plan))
        self._tiling = Tiling(run.plan)
        self._owners = [self._tiling.owners(role).to_array() for role in (INPUT, WEIGHTS)]
        super().__init__(
            step=Player("step", len(self._stages), step, 1500),
            tile=slider("tile", tile, 0, self._chip.tiles - 1),
        )

    def select(self, grid: str, rows: range, columns: range) -> None:
        if grid == self._chip.name:
            self.set(tile=self._chip.tile_at(rows[0], columns[0]))
        else:
            self.set(step=columns[0])

    def draw(self, value: Run) -> Picture:
        number, tile = self["step"], self["tile"]
        span = self._stages[number]
        partners, relation = self._partners(span, tile)
        chart = timeline(self._stages, f"Step {number}: {span.name}", 44, number)
        tensors = self._tensors(tile, number)
        legend = LEGEND | {f"tile {tile}": Swatch("ink", 1), **FOOTPRINT_LEGEND}
        if any(np.any(each.colour == MIXED.colour) for each in tensors):
            legend["both"] = MIXED
        return Picture(
            f"Step {number}, {span.name}, on tile {tile}",
            replace(chart, selectable=True),
            Row(
                Column(self._tile_map(span, tile), self._traffic(span, tile)),
                Column(Row(*tensors, gap=18), self._memory(span, tile), gap=8),
                gap=36,
            ),
            legend=legend,
            caption=f"{self._describe(tile)} {relation}".strip(),
            invitation="Click a tile to follow it.",
            lit=self._chip.cells(partners),
        )

    def _tile_map(self, span: Stretch, tile: int) -> Grid:
        is_followed = np.arange(self._chip.tiles) == tile
        colours = np.where(is_followed, "ink", span.kind)
        strengths = np.where(is_followed, 1, shades(span.busy, 0.28))
        marks = {"selectable": True, "frames": self._chip.frames([tile])}
        return self._chip.grid("Tiles", colours, strengths, self._describe, (), **marks)

    def _traffic(self, span: Stretch, tile: int) -> Table:
        trace, busy = self.value.trace, span.busy[tile]
        sent, received = trace.sent[:, tile], trace.received[:, tile]
        total = trace.cycles[:, tile].sum()
        rows = [
            ("bytes sent", sent[span.rows].sum(), sent.sum()),
            ("bytes received", received[span.rows].sum(), received.sum()),
            ("cycles busy (estimated)", busy, total),
            ("cycles waiting (estimated)", span.length - busy, self.value.cycles - total),
        ]
        return Table([f"Tile {tile}", "this step", "whole run"], rows, "<>>")

    def _memory(self, span: Stretch, tile: int) -> Column:
        trace, capacity = self.value.trace, self.value.plan.target.bytes_per_tile
        fullest = span.rows[int(trace.live[span.rows, tile].argmax())]
        buffers = {"resident tensors": int(trace.resident[tile]), **trace.buffers(fullest, tile)}
        gauge = memory_gauge(f"Bytes on tile {tile} in this step", buffers, capacity)
        return Column(gauge, small(self._reckoning(buffers, tile), HALF_PAGE), gap=0)

    def _reckoning(self, buffers: dict[str, int], tile: int) -> str:
        """Why a buffer is larger than a reader who counts the cells above would expect."""
        plan, trace = self.value.plan, self.value.trace
        if "incoming partials" in buffers and plan.partition.steps == 1:
            reducing = [step.phase == "reduce" for step in trace.steps]
            return (
                f"{trace.received[reducing, tile].sum():,} bytes of partials arrive in all. "
                "Its own share, and the totals, need room beside them."
            )
        if "input block" not in buffers or plan.partition.steps > 1:
            return ""
        read = dict(zip(plan.scheme.roles, self._used(tile)))
        inputs, weights = (read[role].sum() * plan.request.input_bytes for role in (INPUT, WEIGHTS))
        if (inputs, weights) == (buffers["input block"], buffers.get("weights block")):
            return ""
        return (
            f"The blocks' own values take {inputs:,} and {weights:,} bytes. "
            f"The rest is zeros or copies, which fill {plan.method}'s passes."
        )

    def _tensors(self, tile: int, number: int) -> list[Grid]:
        """The tile's part of each tensor by this step: what it stores, fetches and adds to."""
        every = [self.value.trace.steps[span.rows[0]] for span in self._stages]
        done, to_do = every[: number + 1], {step.phase for step in every[number + 1 :]}
        summed, operation = steps.CONVOLVE in done, self.value.plan.operation
        tensors = list(zip(SYMBOLS[operation], (COLOURS[each] for each in TENSORS[operation])))
        stored, used, grids = [homes == tile for homes in self._homes], self._used(tile), []
        verb, look = ("fetched", FETCHED) if summed or steps.SEND in done else ("lacks", LACKING)
        for tensor, kept, read in zip(tensors[:2], stored, used):
            words = f"stores {kept.sum():,}\n{verb} {(read > kept).sum():,}"
            grids.append(_grid(*tensor, np.where(kept, KEPT, read), look, words))
        states, look, words = USED * used[2], LACKING, f"will add to {used[2].sum():,}\n"
        if summed and to_do <= {"cast", "update"}:
            states, words = KEPT * stored[2], f"keeps {stored[2].sum():,}\nfinished values"
        elif summed:
            look, words = Swatch(tensors[2][1], 0.25), f"holds {used[2].sum():,}\npartial sums"
        return [*grids, _grid(*tensors[2], states, look, words)]

    def _partners(self, span: Stretch, tile: int) -> tuple[Array, str]:
        """The other tiles that this one deals with in this step, and in what way."""
        event, tiling = self.value.trace.events[span.rows[0]], self._tiling
        tiles, words = np.array([tile]), ""
        if tile >= self.value.plan.tiles_used:
            return tiles[:0], words
        if event.step.phase == "exchange":
            roles = [INPUT] if event.step == steps.BROADCAST else [INPUT, WEIGHTS]
            if event.step == steps.SEND and self.value.plan.partition.out_serial > 1:
                roles = [WEIGHTS]
            boxes = {role: tiling.box(role, event.serial_step or 0)[..., tile] for role in roles}
            sources = [self._owners[role][*map(slice, *box.T)] for role, box in boxes.items()]
            tiles, words = np.concatenate(sources, None), "It fetches from the outlined tiles."
        elif event.step.phase == "reduce":
            # Tiles that add to the same outputs differ only in their slot.
            places = tiling.grid.ravel() - tiling.slot * tiling.grid.shape[-1]
            tiles = np.flatnonzero(places == places[tile])
            words = "The outlined tiles made partial sums of the same outputs."
        others = np.setdiff1d(tiles, [tile])
        return others, words if len(others) else ""


def _grid(symbol: str, colour: str, states: Array, used: Swatch, words: str) -> Grid:
    title, plane = _plane(symbol, states)
    for axis, length in enumerate(plane.shape):
        plane = np.bitwise_or.reduceat(plane, Bins(length, MOST_ACROSS).firsts, axis)
    looks = zip(*map(astuple, (ELSEWHERE, used, Swatch(colour, 0.75), MIXED)))
    colours, strength, hollow = (np.array(look)[plane] for look in looks)
    down, across = (min(TENSOR_SIZE / length, 24) for length in plane.shape)
    grid = Grid(symbol, plane.shape, colours, strength=strength, hollow=hollow, title=title)
    return replace(grid, remark=words, cell=min(down, 3 * across), cell_width=min(across, 3 * down))


def _plane(symbol: str, states: Array) -> tuple[str, Array]:
    """A cell for each kernel of the weights. Of other tensors, the plane that matters most, and
    only the rows near the tile's if there are too many to draw them all one by one."""
    if symbol.endswith("w"):
        kernels = states.reshape(-1, states.shape[2], np.prod(states.shape[3:], dtype=int))
        return f"{symbol}, out × in", np.bitwise_or.reduce(kernels, axis=2)
    totals = states.sum(axis=(-2, -1))
    index = tuple(map(int, np.unravel_index(totals.argmax(), totals.shape)))
    plane = states[index]
    if len(plane) <= MOST_ACROSS or not (rows := np.flatnonzero(plane.any(axis=1))).size:
        return subscript(symbol, index), plane
    start, stop = max(rows[0] - 2, 0), min(rows[-1] + 3, len(plane))
    return subscript(symbol, (*index, as_slice(start, stop))), plane[start:stop]


class ProgramStepper(Explorer[TileRun]):
    def __init__(self, run: TileRun, step: int) -> None:
        self.value = run
        super().__init__(step=Player("compute, exchange", len(run.events), 2 * step, 1500))

    def draw(self, value: TileRun) -> Picture:
        return draw_tile_run(value, self["step"])


def machine(run: Subject | TileRun = None, step: int = 0, tile: int = 0) -> Explorer:
    """Play through the steps of a run, or of a plan on random operands. `value` is the run."""
    if isinstance(run, TileRun):
        return ProgramStepper(run, whole_number("step", step))
    plan = subject.plan_of(run)
    shown = run if isinstance(run, Run) else subject.sound_run(run, plan)
    return RunStepper(shown, whole_number("step", step), placement.check_tile(plan, tile))


class faults(Explorer[Run]):
    """Rerun a run, or a plan on random operands, with one fault.

    `fault` is "none", "dead tile", "dropped halos" or "skipped reduction". `value` is the faulty
    run, and `comparison` says where it is wrong.
    """

    def __init__(self, run: Subject = None, fault: str = DEAD, tile: int = 0) -> None:
        self._plan = plan = subject.plan_of(run)
        kinds = choice("fault", one_of("fault", fault, FAULTS), FAULTS)
        tiles = slider("tile", placement.check_tile(plan, tile), 0, plan.target.tiles - 1)
        self._sound = compare(subject.sound_run(run, plan))
        self._cuts = Cuts(plan, 350, SIZE)
        dlink((kinds, "value"), (tiles, "disabled"), lambda kind: kind != DEAD)
        super().__init__(fault=kinds, tile=tiles)

    def select(self, grid: str, rows: range, columns: range) -> None:
        self.set(fault=DEAD, tile=self._cuts.chip.tile_at(rows[0], columns[0]))

    def compute(self) -> Run:
        fault = self["fault"]
        run = subject.quiet_run(
            self._plan,
            *self._sound.run.operands,
            dead_tiles=[self["tile"]] * (fault == DEAD),
            drop_halos=fault == HALOS,
            skip_reduction=fault == REDUCTION,
        )
        # No fault changes what the answer should be, so the reference runs only once.
        self.comparison = replace(self._sound, run=run)
        return run

    def draw(self, value: Run) -> Picture:
        mistakes = comparisons.WrongValues(self.comparison)
        return Picture(
            repr(self.comparison),
            Row(self._tile_map(value), *mistakes.planes(SIZE, 1.3 * SIZE), gap=28),
            *mistakes.overview(),
            comparisons.verdict(self.comparison),
            legend={"tile at work": Swatch("compute", 0.3), "idle": IDLE, **comparisons.LEGEND},
            caption=self._explanation(),
            invitation="Click a tile to kill it.",
        )

    def _tile_map(self, run: Run) -> Grid:
        chip, dead = self._cuts.chip, run.dead_tiles
        at_work = [0.3] * self._plan.tiles_used
        marks = {"selectable": True, "frames": chip.frames(dead, "error")}
        return chip.grid("Tiles", "compute", at_work, self._cuts.describe, dead, **marks)

    def _explanation(self) -> str:
        splits, tile = self._plan.partition, self["tile"]
        if self["fault"] == DEAD:
            if tile >= self._plan.tiles_used:
                return f"Tile {tile} is idle in this plan, so it is not missed."
            both = ", both when it convolves and when it adds up partial sums" * (splits.depth > 1)
            luck = " With these data, that happens to do no harm."
            dead = f"{self._cuts.describe(tile)} Dead, it gives zeros{both}."
            return dead if self.comparison.wrong.any() else dead + luck
        if self["fault"] == HALOS:
            if max(splits.field, default=1) == 1:
                return "This plan does not cut the field, so it has no halos to drop."
            return "Inputs stored with another piece of the field never arrive, and count as zeros."
        if self["fault"] == REDUCTION:
            if splits.depth == 1:
                return "In this plan one tile makes each whole sum, so there is nothing to skip."
            return f"Each output has {splits.depth:,} partial sums, and only the first is kept."
        return "Every tile works, and every message arrives."
