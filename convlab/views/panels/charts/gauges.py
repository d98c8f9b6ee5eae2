"""Parts that show amounts: headline figures, bars, a tile's memory, and a banner."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from convlab.planner.schedule.steps import PHASES
from convlab.views.panels.chip import HALF_PAGE
from convlab.views.scene.marks import Box, Label, Mark, text_width
from convlab.views.scene.parts import PAGE_WIDTH, Block, Column, Row, Swatch, Text

SOLID = 0.8
KINDS = {kind: Swatch(kind, SOLID) for kind in ("exchange", "compute", "reduce")}
_PHASE_COLOURS = {"transpose": "series3", "rearrange": "series3"} | {kind: kind for kind in KINDS}
_BUFFER_COLOURS = {
    "input block": "input",
    "weights block": "kernel",
    "partial sums": "output",
    "running output": "output",
    "incoming partials": "reduce",
    "rearranged operands": _PHASE_COLOURS["rearrange"],
}
Segments = Sequence[tuple[str, float]]  # colours and amounts, laid end to end


def phase_colour(phase: str) -> str:
    """The same in every picture. Serial, cast and update are seldom long, and share grey."""
    return _PHASE_COLOURS.get(phase, "muted")


def phase_legend(phases: Iterable[str], strength: float = SOLID) -> dict[str, str | Swatch]:
    """Phases that share a colour share an entry."""
    sharing: dict[str, list[str]] = {}
    for phase in sorted(set(phases), key=PHASES.index):
        sharing.setdefault(phase_colour(phase), []).append(phase)
    return {" or ".join(names): Swatch(colour, strength) for colour, names in sharing.items()}


def figure(value: str, meaning: str, colour: str = "ink") -> Column:
    return Column(Text(value, 24, colour, bold=True), Text(meaning, 13, "muted"), gap=0)


def figures(*entries: Column) -> Row:
    return Row(*entries, gap=36)


@dataclass
class Banner:
    """Something that the reader must not miss."""

    text: str
    colour: str = "error"

    def lay_out(self) -> Block:
        words = Text(self.text, 15, width=PAGE_WIDTH - 60).lay_out()
        width, height = words.width + 32, words.height + 16
        backing = Box(0, 0, width, height, self.colour, 0.12, line=0)
        edge = Box(0, 0, 4, height, self.colour, 1, line=0)
        return Block(width, height, [backing, edge, *words.at(16, 8)])


@dataclass
class Bars:
    """A named bar for each row, with its total. The bars are to the scale of `full`."""

    rows: Mapping[str, Segments]
    full: float = 0  # the longest row, unless this is more
    with_shares: bool = True
    width: float = HALF_PAGE

    def lay_out(self) -> Block:
        totals = {name: sum(amount for _, amount in row) for name, row in self.rows.items()}
        left = max([70.0, *(text_width(name, 14) for name in totals)]) + 8
        right = self.width - 46 * self.with_shares
        numbers = max([56.0, *(text_width(f"{total:,}", 14) for total in totals.values())])
        scale = max(right - numbers - 8 - left, 20) / max([1, self.full, *totals.values()])
        marks: list[Mark] = []
        for row, (name, total) in enumerate(totals.items()):
            top = 23 * row
            marks += [Label(0, top + 15, name), Label(right, top + 15, f"{total:,}", anchor="end")]
            marks += _end_to_end(self.rows[name], left, top + 2, scale, 16)
            if self.with_shares:
                share = f"{total / max(sum(totals.values()), 1):.0%}"
                marks.append(Label(self.width, top + 15, share, 14, "muted", "end"))
        return Block(self.width, 23 * len(totals), marks)


@dataclass
class Tank:
    """How full a tile is. What goes beyond the `limit` is outlined."""

    contents: Segments
    capacity: int
    limit: int
    width: float = HALF_PAGE

    def lay_out(self) -> Block:
        total = sum(amount for _, amount in self.contents)
        scale = self.width / max(total, self.capacity)
        marks: list[Mark] = [Box(0, 2, self.capacity * scale, 18, "muted", 0.06)]
        marks += _end_to_end(self.contents, 0, 2, scale, 18)
        limit, words = self.limit * scale, f"the tile holds {self.capacity:,}"
        if self.limit < self.capacity:
            words = f"limit {self.limit:,} of {self.capacity:,}"
        if total > self.limit:
            marks.append(Box(limit, 2, total * scale - limit, 18, "error", line=3))
        start = min(max(limit - text_width(words, 12) / 2, 0), self.width - text_width(words, 12))
        marks.append(Box(limit - 1, 0, 2, 25, "ink", 1, line=0))
        marks.append(Label(start, 38, words, 12, "muted"))
        return Block(self.width, 42, marks)


def memory_gauge(title: str, buffers: Mapping[str, int], capacity: int, limit: int) -> Column:
    """Each buffer against the others, and all of them against the tile."""
    rows = {name: [(_BUFFER_COLOURS.get(name, "muted"), size)] for name, size in buffers.items()}
    tank = Tank([segment for (segment,) in rows.values()], capacity, limit)
    return Column(Bars(rows), tank, gap=6, title=title)


def _end_to_end(segments: Segments, x: float, y: float, scale: float, height: float) -> list[Mark]:
    marks: list[Mark] = []
    for colour, amount in segments:
        if amount:
            marks.append(Box(x, y, max(amount * scale, 1), height, colour, SOLID, line=0))
            x += amount * scale
    return marks
