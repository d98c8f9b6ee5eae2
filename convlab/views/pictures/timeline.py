"""A trace as a timeline: cycles run across, tiles run down, and a gap is a tile that waits."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from convlab._support import grouped
from convlab.conv import Array
from convlab.planner import Step
from convlab.simulator import Trace
from convlab.views.pictures.chip import Bins
from convlab.views.pictures.gauges import KINDS
from convlab.views.scene import Swatch
from convlab.views.scene.chart import Chart, Patch, Scale, counting

MOST_STAGES, MOST_BANDS = 36, 48
WIDTH, HEADER, NARROWEST = 840, 26, 5  # pixels
STRENGTH = 0.55
TITLE = "What each tile does, and when"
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
    serial = [event.serial_step if len(turns) <= most else None for event in trace.events]
    repeats = grouped((key, row) for row, key in enumerate(zip(trace.steps, turns, serial)))
    lengths, stretches = trace.step_cycles, []
    for (step, _, _), rows in repeats.items():
        name = step.name + f" ×{len(rows):,}" * (len(rows) > 1)
        busy = trace.cycles[rows].sum(axis=0)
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
    stretches: list[Stretch], title: str = TITLE, height: float = 132, current: float | None = None
) -> Chart:
    """Each stretch has a header, which can be hovered. Those after the `current` one are faint."""
    times = np.cumsum([0, *(span.length for span in stretches)])
    # The shortest steps are widened so that they can be seen, and the axis bends with them.
    widths = np.maximum(np.diff(times) / times[-1] * WIDTH, NARROWEST)
    edges = np.append(0, widths.cumsum())
    across = counting(int(times[-1]), f"estimated cycles, {times[-1]:,} in all", 8)
    across = across._replace(warp=lambda time: float(np.interp(time, times, edges)))
    tiles, patches = len(stretches[0].busy), []
    above = tiles * HEADER / height  # the headers' height, on the scale of tiles
    for number, (span, start, width) in enumerate(zip(stretches, times.tolist(), widths)):
        end = start + span.length
        header = (start, end), (-above, -0.1 * above)
        words = span.describe(times[-1]), span.name, span.name.split()[0]
        patches.append(Patch(*header, span.kind, 0.9 if number == current else 0.2, *words))
        is_to_come = current is not None and number > current
        for first, last, share in _bands(span, width):
            band = (start, start + share * span.length), (first, last)
            patches.append(Patch(*band, span.kind, 0.15 if is_to_come else STRENGTH))
        patches.append(Patch((end, end), (0, tiles), "muted"))  # where the tiles synchronise
    scales = across, tiles_down(tiles, height, above)
    return Chart("timeline", *scales, WIDTH, HEADER + height, patches=patches, left=48, title=title)


def _bands(span: Stretch, width: float) -> Iterator[tuple[int, int, float]]:
    """Runs of tiles that are busy for the same share of a stretch, to the nearest pixel."""
    bins = Bins(len(span.busy), MOST_BANDS)  # neighbours share a band, as long as their mean
    counts, last = np.diff(bins.firsts, append=bins.count), 0
    reach = np.ceil(bins.total(span.busy) / counts / span.length * width).clip(max=width)
    for pixels, bands in groupby(zip(reach.tolist(), counts.tolist()), lambda band: band[0]):
        first, last = last, last + sum(count for _, count in bands)
        if pixels:
            yield first, last, pixels / width
