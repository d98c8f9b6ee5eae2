"""Parts that many pictures share: headline figures, bars, a tile's memory, a banner."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import cycle

from convlab._support import figures_of, grouped
from convlab.planner import PHASES
from convlab.views.scene import Bar, Column, Row, Swatch, Table, Text, small
from convlab.views.scene.marks import Box, Label, Mark, rule, text_width
from convlab.views.scene.parts import HALF_PAGE, PAGE_WIDTH, ROOM, SOLID, Block, Segments

KINDS = {kind: Swatch(kind, SOLID) for kind in ("exchange", "compute", "reduce")}
_PHASE_COLOURS = {"transpose": "series3", "rearrange": "series3"} | {kind: kind for kind in KINDS}
# What stays on a tile is solid, and a temporary buffer is a faint shade of the tensor in it.
FAINT = 0.35
_MEMORY = {
    **dict.fromkeys(("input", "input gradient"), Swatch("input", SOLID)),
    **dict.fromkeys(("activations", "saved inputs"), Swatch("input", SOLID)),
    **dict.fromkeys(("weights", "weight gradient"), Swatch("kernel", SOLID)),
    **dict.fromkeys(("other weights", "other weight gradients"), Swatch("kernel", SOLID)),
    **dict.fromkeys(("output", "output gradient"), Swatch("output", SOLID)),
    **dict.fromkeys(("resident tensors", "kept tensors"), Swatch("muted", SOLID)),
    "input block": Swatch("input", FAINT),
    "weights block": Swatch("kernel", FAINT),
    **dict.fromkeys(("partial sums", "running output"), Swatch("output", FAINT)),
    "incoming partials": Swatch("reduce", FAINT),
    "rearranged operands": Swatch("series0", FAINT),
}
MEMORY_LEGEND = {
    "solid: stays on the tile": Swatch("muted", SOLID),
    "faint: temporary": Swatch("muted", FAINT),
}
Rows = Mapping[str, Mapping[str, float]]  # for each bar, its parts by name
# A name that means something elsewhere keeps its colour.
_COLOURS = {
    **{name: name for name in ("exchange", "reduce", "input", "output")},
    **dict.fromkeys(("arithmetic", "compute", "copying"), "series0"),
    "moving": "exchange",
    **dict.fromkeys(("leak", "temporary", "convolving", "waiting", "the rest"), "muted"),
    "memory": "series6",
    "dram": "series1",
    "weights": "kernel",
    "activations": "input",
}
# The first three are dark, because a thin pale line is lost on a white page.
_SPARE = ("series0", "series2", "series4", "series3", "series7", "series6", "series1", "series5")
LONGEST_NAME = 30


def phase_colour(phase: str) -> str:
    """The same in every picture. Serial, cast and update are seldom long, and share grey."""
    return _PHASE_COLOURS.get(phase, "muted")


def phase_legend(phases: Iterable[str], strength: float = SOLID) -> dict[str, str | Swatch]:
    """Phases that share a colour share an entry."""
    in_order = sorted(set(phases), key=PHASES.index)
    sharing = grouped((phase_colour(phase), phase) for phase in in_order)
    return {" or ".join(names): Swatch(colour, strength) for colour, names in sharing.items()}


def by_phase(cycles: Mapping[str, int]) -> Segments:
    return [(phase_colour(phase), cycles[phase]) for phase in sorted(cycles, key=PHASES.index)]


def figure(value: str, meaning: str, colour: str = "ink") -> Column:
    return Column(Text(value, 24, colour, bold=True), small(meaning), gap=0)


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
        edge = rule(0, 0, 4, height, self.colour)
        return Block(width, height, [backing, edge, *words.at(16, 8)])


def bars(rows: Mapping[str, Segments], title: str = "") -> Table:
    """A named bar for each row, with its total and its share of them all."""
    totals = {name: sum(amount for _, amount in row) for name, row in rows.items()}
    longest, whole = max(totals.values(), default=0), sum(totals.values()) or 1
    entries = [
        [name, Bar(rows[name], longest), total, small(f"{total / whole:.0%}")]
        for name, total in totals.items()
    ]
    return Table((), entries, "<<>>", title=title, width=HALF_PAGE, gap=12)


@dataclass
class Tank:
    """How full a tile is. What goes beyond its `capacity` is outlined."""

    contents: Segments
    capacity: int
    width: float = HALF_PAGE

    def lay_out(self) -> Block:
        total = sum(amount for _, amount in self.contents)
        full = max(total, self.capacity)
        limit = self.width * self.capacity / full
        words = f"{total:,} of the tile's {self.capacity:,}"
        marks: list[Mark] = [Box(0, 3, limit, 17, "muted", 0.06)]
        marks += Bar(self.contents, full, self.width, mark=self.capacity).lay_out().marks
        if total > self.capacity:
            marks.append(Box(limit, 3, self.width - limit, 17, "error", line=3))
        start = min(max(limit - text_width(words, 12) / 2, 0), self.width - text_width(words, 12))
        marks.append(Label(start, 36, words, 12, "muted"))
        return Block(self.width, 40, marks)


def memory_gauge(title: str, contents: Mapping[str, int], capacity: int) -> Column:
    """What fills a tile: each of its `contents` against the others, and all against the tile."""
    segments = [(_MEMORY.get(name, Swatch("muted", FAINT)), n) for name, n in contents.items()]
    rows = {name: [segment] for name, segment in zip(contents, segments)}
    return Column(bars(rows, title), Tank(segments, capacity), gap=6)


def colours_of(names: list[str]) -> dict[str, str]:
    taken = {_COLOURS.get(name) for name in names}
    spare = cycle(colour for colour in _SPARE if colour not in taken)
    return {name: _COLOURS.get(name) or next(spare) for name in names}


def part_bars(
    rows: Rows, words: Callable[[float], str] = figures_of, title: str = "", full: float = 0
) -> tuple[Table, dict[str, Swatch]]:
    """The bars and their legend. Where bars have several parts, each part has a column too."""
    colours = colours_of(list(dict.fromkeys(part for parts in rows.values() for part in parts)))
    itemised = list(colours) if 1 < len(colours) <= 5 else []
    full = max(full, *(sum(parts.values()) for parts in rows.values()))
    entries = [
        [
            name,
            Bar([(colours[part], amount) for part, amount in parts.items()], full),
            words(sum(parts.values())) if parts else "",
            *(words(parts[part]) if part in parts else "" for part in itemised),
        ]
        for name, parts in rows.items()
    ]
    header = ["", "", "total", *itemised] if itemised else []
    table = Table(header, entries, "<<>>>>>>", title=title, width=860, gap=16)
    return table, {part: Swatch(colour, SOLID) for part, colour in colours.items() if part}


@dataclass
class SideBySide:
    """The same facts about two things. What they share is greyed out."""

    names: tuple[str, str]
    first: Mapping[str, str]
    second: Mapping[str, str]
    align: str

    def lay_out(self) -> Block:
        width, rows = ROOM.get() / 2 - 70, []  # which leaves room for the facts' names
        for fact in {**self.first, **self.second}:
            pair = self.first.get(fact, ""), self.second.get(fact, "")
            colour = "muted" if pair[0] == pair[1] else "ink"
            rows.append([Text(words, 14, colour, width=width) for words in (fact, *pair)])
        return Table(["", *self.names], rows, self.align).lay_out()


def short_name(name: object, longest: int = LONGEST_NAME) -> str:
    """On one line. Exporters' long names differ at the end, so that is the part to keep."""
    line = "".join(character if character.isprintable() else " " for character in str(name))
    return line if len(line) <= longest else f"…{line[1 - longest :]}"
