"""A trace as a timeline: cycles run across, tiles run down, and a gap is a tile that waits."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from convlab.conv import Array
from convlab.planner import Step
from convlab.simulator import Trace
from convlab.views.pictures.chip import Bins
from convlab.views.pictures.gauges import KINDS
from convlab.views.scene import Grid, Swatch
from convlab.views.scene.chart import counting
from convlab.views.scene.marks import Box, Label, Mark, text_width
from convlab.views.scene.parts import PAGE_WIDTH, Block

MOST_STAGES = 36
MOST_BANDS = 48
LEFT, HEADER, NARROWEST = 64, 28, 5
STRENGTH = 0.55
LEGEND = {kind: Swatch(kind, STRENGTH) for kind in KINDS} | {"waiting or idle": Swatch("muted", 0)}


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
    repeats: dict[tuple[Step, int, int | None], list[int]] = {}
    for row, (event, turn) in enumerate(zip(trace.events, turns)):
        key = (event.step, turn, event.serial_step if len(trace.events) <= most else None)
        repeats.setdefault(key, []).append(row)
    lengths = trace.step_cycles
    return [
        Stretch(
            step.name + f" ×{len(rows):,}" * (len(rows) > 1),
            step.kind,
            rows,
            int(lengths[rows].sum()),
            trace.cycles[rows].sum(axis=0),
        )
        for (step, _, _), rows in repeats.items()
        if lengths[rows].any()
    ]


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


@dataclass
class Timeline:
    """Each span has a header, a grid called "step N", that can be hovered and selected."""

    spans: list[Stretch]
    height: float = 132
    current: int | None = None  # the span to outline; those after it are faint
    selectable: bool = False

    def lay_out(self) -> Block:
        lengths = np.array([span.length for span in self.spans])
        # The shortest steps are widened so that they can be seen, and the axis bends with them.
        widths = np.maximum(lengths / lengths.sum() * (PAGE_WIDTH - LEFT), NARROWEST)
        widths *= (PAGE_WIDTH - LEFT) / widths.sum()
        edges, bottom = LEFT + np.append(0, widths.cumsum()), HEADER + self.height
        marks: list[Mark] = []
        for number, (left, width) in enumerate(zip(edges.tolist(), widths.tolist())):
            marks += self._header(number, width, int(lengths.sum())).at(left, 0)
            marks += self._bands(number, left, width)
            marks.append(Box(left + width - 0.5, HEADER, 1, self.height, "muted", 0.6, line=0))
        marks.append(Box(LEFT, HEADER, PAGE_WIDTH - LEFT, self.height, "rule"))
        if self.current is not None:
            marks.append(Box(edges[self.current], 0, widths[self.current], bottom, "ink", line=2.5))
        last = len(self.spans[0].busy) - 1
        marks.append(Label(LEFT - 6, HEADER + 11, "tile 0", 12, "muted", "end"))
        marks += [Label(LEFT - 6, bottom - 2, f"{last:,}", 12, "muted", "end")] * (last > 0)
        times, end = np.append(0, lengths.cumsum()), f"{lengths.sum():,} cycles (estimated)"
        axis = counting(times[-1], ticks=8)._replace(warp=lambda at: np.interp(at, times, edges))
        clear = 1 - (text_width(end, 12) + 40) / (PAGE_WIDTH - LEFT)
        ticks = {time: words for time, words in axis.ticks.items() if axis.share(time) < clear}
        marks += axis._replace(ticks=ticks).along(LEFT, bottom, PAGE_WIDTH - LEFT)
        marks.append(Label(PAGE_WIDTH, bottom + 19, end, 12, "ink", "end"))
        return Block(PAGE_WIDTH, bottom + 22, marks)

    def _header(self, number: int, width: float, total: int) -> Block:
        span = self.spans[number]
        fitting = (name for name in (span.name, span.name.split()[0]) if _fits(name, width))
        return Grid(
            f"step {number}",
            (1, 1),
            span.kind,
            text=next(fitting, ""),
            notes=span.describe(total),
            cell=HEADER - 2,
            cell_width=max(width, 4),
            selectable=self.selectable,
        ).lay_out()

    def _bands(self, number: int, left: float, width: float) -> list[Mark]:
        """Neighbouring tiles share a band, which is as long as their mean."""
        span = self.spans[number]
        bins = Bins(len(span.busy), MOST_BANDS)
        counts = np.diff(bins.firsts, append=bins.count)
        reach = np.ceil(bins.total(span.busy) / counts / span.length * width).clip(max=width)
        is_to_come = self.current is not None and number > self.current
        marks: list[Mark] = []
        top = float(HEADER)
        for length, bands in groupby(zip(reach.tolist(), counts.tolist()), lambda band: band[0]):
            height = sum(count for _, count in bands) / bins.count * self.height
            if length:
                strength = 0.15 if is_to_come else STRENGTH
                marks.append(Box(left, top, length, height, span.kind, strength, line=0))
            top += height
        return marks


def _fits(name: str, width: float) -> bool:
    return text_width(name, 11) <= 0.8 * width
