"""Parts that many pictures share: headline figures, bars, a tile's memory, a banner, footnotes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from convlab._support import figures_of
from convlab.planner import PHASES
from convlab.views.scene import Bar, Column, Row, Swatch, Table, Text, small
from convlab.views.scene.marks import Box, Label, Mark, rule, text_width
from convlab.views.scene.parts import HALF_PAGE, PAGE_WIDTH, SOLID, Block, Segments

KINDS = {kind: Swatch(kind, SOLID) for kind in ("exchange", "compute", "reduce")}
_PHASE_COLOURS = {"transpose": "series3", "rearrange": "series3"} | {kind: kind for kind in KINDS}
# What stays on a tile is solid, and a temporary buffer is a faint shade of the tensor in it.
FAINT = 0.35
_STAYING = {
    **dict.fromkeys(("input", "input gradient", "activations", "saved inputs"), "input"),
    **dict.fromkeys(("weights", "weight gradient"), "kernel"),
    **dict.fromkeys(("other weights", "other weight gradients"), "kernel"),
    **dict.fromkeys(("output", "output gradient"), "output"),
    **dict.fromkeys(("resident tensors", "kept tensors"), "muted"),
}
_TEMPORARY = {
    "input block": "input",
    "weights block": "kernel",
    "partial sums": "output",
    "running output": "output",
    "incoming partials": "reduce",
    "rearranged operands": "series0",
}
_MEMORY = {name: Swatch(colour, SOLID) for name, colour in _STAYING.items()}
_MEMORY |= {name: Swatch(colour, FAINT) for name, colour in _TEMPORARY.items()}
MEMORY_LEGEND = {
    "solid: stays on the tile": Swatch("muted", SOLID),
    "faint: temporary": Swatch("muted", FAINT),
}
Rows = Mapping[str, Mapping[str, float]]  # for each bar, its parts by name
# A name that means something elsewhere keeps its colour.
_COLOURS = {
    "arithmetic": "series0",
    "memory": "series6",
    "exchange": "exchange",
    "dram": "series1",
    "leak": "muted",
    "compute": "series0",
    "reduce": "reduce",
    "input": "input",
    "weights": "kernel",
    "output": "output",
    "activations": "input",
    "temporary": "muted",
}
# The first three are dark, because a thin pale line is lost on a white page.
_SPARE = ("series0", "series2", "series4", "series3", "series7", "series6", "series1", "series5")
MOST_ROWS = 64
LONGEST_NAME = 30


def phase_colour(phase: str) -> str:
    """The same in every picture. Serial, cast and update are seldom long, and share grey."""
    return _PHASE_COLOURS.get(phase, "muted")


def phase_legend(phases: Iterable[str], strength: float = SOLID) -> dict[str, str | Swatch]:
    """Phases that share a colour share an entry."""
    sharing: dict[str, list[str]] = {}
    for phase in sorted(set(phases), key=PHASES.index):
        sharing.setdefault(phase_colour(phase), []).append(phase)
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


def bars(
    rows: Mapping[str, Segments], title: str = "", width: float = HALF_PAGE, shares: bool = True
) -> Table:
    """A named bar for each row, with its total and perhaps its share of them all."""
    totals = {name: sum(amount for _, amount in row) for name, row in rows.items()}
    longest, whole = max(totals.values(), default=0), sum(totals.values()) or 1
    entries = [
        [name, Bar(rows[name], longest), f"{total:,}", *[small(f"{total / whole:.0%}")] * shares]
        for name, total in totals.items()
    ]
    return Table((), entries, "<<>>", title=title, width=width, gap=12)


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
    known = {name: _COLOURS[name] for name in names if name in _COLOURS}
    spare = [each for each in _SPARE if each not in known.values()]
    others = (name for name in names if name not in known)
    chosen = known | {name: spare[place % len(spare)] for place, name in enumerate(others)}
    return {name: chosen[name] for name in names}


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


def short_name(name: str, longest: int = LONGEST_NAME) -> str:
    """On one line. Exporters' long names differ at the end, so that is the part to keep."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= longest else f"…{name[1 - longest :]}"


def plain(sentences: str) -> str:
    """Sentences that quote users' names, made safe to wrap."""
    return " ".join(short_name(word, 80) for word in sentences[:1000].split())


def footnotes(notes: Iterable[str]) -> list[Text]:
    lines = [plain(note) for note in notes]
    return [small("\n".join(lines))] if lines else []
