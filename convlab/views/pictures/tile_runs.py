"""A tile program's run, and a puzzle: what each tile holds, and the messages between them."""

from typing import Any

import numpy as np

from convlab.simulator.tile_programs import MOST_DRAWN, Memories, TileRun
from convlab.views.pictures.comparisons import WRONG, marked
from convlab.views.pictures.gauges import Tank, figure, figures
from convlab.views.pictures.timeline import LEGEND, spans, timeline
from convlab.views.scene import Column, Grid, Picture, Row, Text, small
from convlab.views.scene.chart import Chart, Scale, Series
from convlab.views.scene.marks import Box
from convlab.views.scene.parts import Block

MOST_TILES, MOST_ARRAYS, MOST_MESSAGES = 9, 8, 500


def draw_puzzle(puzzle: Any) -> Picture:
    """Where the data starts and where it must end, in a small example."""
    (start, end, *_), side = puzzle.task(), puzzle.drawn.get("side", 0)
    parts = Row(_tiles("Start", start, side=side), _tiles("End", end, side=side), gap=48)
    return Picture(f"{puzzle.title}: where the data starts and ends", parts, caption=repr(puzzle))


def draw_outputs(run: TileRun, wanted: Memories, wrong: Memories | None, side: int) -> Picture:
    """A wrong answer to a puzzle. `wrong` has a mask for each array that is wanted."""
    got = [{n: x for n, x in held.items() if n in end} for held, end in zip(run.memories, wanted)]
    parts = Row(_tiles("Yours", got, wrong, side=side), _tiles("Wanted", wanted, side=side), gap=48)
    sent = _messages(run, None) if run.messages else None
    legend = {"wrong": WRONG} if wrong else {}
    return Picture("Your outputs, and the right ones", parts, sent, legend=legend)


def draw_tile_run(run: TileRun, event: int | None = None) -> Picture:
    """The messages, the timeline and each tile's memory: at the end, or just after one `event`."""
    trace, at = run.trace, len(run.events) - 1 if event is None else event
    stretches, peaks = spans(trace), trace.held if event is None else trace.live[event]
    # An event that takes no time has no stretch, and lies between two.
    between = None if event is None else sum(each.rows[0] < event for each in stretches) - 0.5
    current = next((n for n, each in enumerate(stretches) if event in each.rows), between)
    when = "at the end" if event is None else f"after step {at // 2}'s {trace.steps[at].name}"
    moment = "at the peak" if event is None else "at most, just now"
    sent, room = trace.received.sum(), run.target.bytes_per_tile
    return Picture(
        repr(run).strip("<>") + f", {when}" * (event is not None),
        figures(
            figure(f"{run.cycles:,} cycles", "estimated"),
            figure(f"{sent:,} bytes", "received by all tiles"),
            figure(f"{peaks.max():,} bytes", moment, "ink" if run.fits else "error"),
            Column(Tank([("series6", peaks.max())], room, 200)),
        ),
        timeline(stretches, "", 48, current) if stretches else None,
        _messages(run, event) if run.messages else None,
        _tiles(f"Memory {when}", run.history[at], peaks=peaks),
        legend={name: look for name, look in LEGEND.items() if name != "reduce"},
    )


class Boxed(Column):
    def lay_out(self) -> Block:
        inside = super().lay_out()
        edge = Box(0, 0, inside.width + 16, inside.height + 12, "muted")
        return Block(edge.width, edge.height, [edge, *inside.at(8, 4)])


def _tiles(title: str, held: Memories, wrong: Any = (), peaks: Any = (), side: int = 0) -> Column:
    """Each tile is a box of arrays. `side` lays them out as a grid."""
    boxes = []
    for tile, memory in enumerate(held[:MOST_TILES]):
        arrays = [
            _array(f"{title} {tile}", name, np.asarray(x), wrong[tile][name] if wrong else False)
            for name, x in list(memory.items())[-MOST_ARRAYS:]
        ]
        heading = f"tile {tile}" + (f" · peak {peaks[tile]:,} bytes" if len(peaks) else "")
        hidden = [small(f"and {len(memory) - len(arrays)} more")] * (len(memory) > len(arrays))
        boxes.append(Boxed(small(heading), *arrays, *hidden, gap=5))
    rows = [Row(*boxes[at:][: side or None], gap=8) for at in range(0, len(boxes), side or 99)]
    more = f" (the first {MOST_TILES} tiles)" * (len(held) > MOST_TILES)
    return Column(*rows, title=title + more, gap=8)


def _array(grid: str, name: Any, x: Any, wrong: Any) -> Grid | Text:
    if not 0 < x.size <= MOST_DRAWN or x.shape[-1:] > (16,):
        return Text(f"{name}: shape {x.shape}", 13, "error" if np.any(wrong) else "ink")
    colour = "kernel" if str(name).startswith("w") else "output" if name == "y" else "input"
    rows = (-1, *x.shape[-1:]) if x.ndim else (1, 1)
    texts = np.char.mod("%.6g", x.astype(float).round(3) + 0.0).reshape(rows)
    width = max(8 * max(map(len, texts.flat)) + 6, 24)
    channels = [f"{name}{list(at) or ''}" for at in np.ndindex(x.shape[:-2])]  # one above another
    labels = [each * (row == 0) for each in channels for row in range(len(texts) // len(channels))]
    looks = {"text": texts, "row_labels": labels, "cell": 24, "cell_width": width}
    return marked(f"{grid} {name}", np.broadcast_to(wrong, x.shape).reshape(rows), colour, **looks)


def _messages(run: TileRun, event: int | None) -> Chart:
    """Time runs across. A line leads from a sender to the dot on its receiver."""
    count, steps, lines = len(run.memories), len(run.exchanges), []
    for step, message in [(n, m) for n, each in enumerate(run.exchanges) for m in each]:
        sender, receiver, size, name = message
        colour = "exchange" if event is None or event // 2 == step else "rule"
        note = f"Step {step}: tile {sender} sends {name!r}, {size:,} bytes, to tile {receiver}."
        ends = [(step + 0.9, -receiver), (step + 0.1, -sender)]
        lines.append(Series(ends, colour, [note], "solid"))
    across = Scale(0, steps, {step + 0.5: f"step {step}" for step in range(steps)})
    up = Scale(0.7 - count, 0.3, {-n: f"tile {n}" for n in range(0, count, -(-count // 8))})
    title = "Messages" + f" (the first {MOST_MESSAGES})" * (len(lines) > MOST_MESSAGES)
    room = min(max(200 * steps, 8 * len(lines)), 830), 16 * min(count, 16)
    return Chart("messages", across, up, *room, lines=lines[:MOST_MESSAGES], title=title, dot=7)
