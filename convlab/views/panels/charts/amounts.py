"""Bars of amounts that need not be whole, each made of named parts."""

from collections.abc import Callable, Mapping

from convlab._support.wording import figures_of
from convlab.views.scene import SOLID, Bar, Swatch, Table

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
