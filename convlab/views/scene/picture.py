"""A whole picture: its parts, its legend, and which cells belong together."""

from collections.abc import Iterable, Mapping

from convlab._support.drawing import Drawable
from convlab.views.scene.parts import Block, Cell, Column, Part, Row, Swatch, Text

MARGIN = 8


class Picture(Drawable):
    """Parts, one above another.

    `description` stands in for the picture in plain text and for screen readers. `legend` maps
    words to a colour or a `Swatch`. `caption` is written underneath and the cells in `lit` are
    highlighted, until the pointer asks about something else.
    """

    def __init__(
        self,
        description: str,
        *parts: Part,
        legend: Mapping[str, str | Swatch] | None = None,
        caption: str = "",
        lit: Iterable[Cell] = (),
    ) -> None:
        self.description, self.parts, self.caption = description, parts, caption
        self.legend = dict(legend or {})
        self.lit = list(lit)
        self.links: list[tuple[list[Cell], list[Cell]]] = []

    def link(self, cells: Iterable[Cell], to: Iterable[Cell] = ()) -> None:
        """Hovering any of `cells` lights them all or, if given, the cells `to` instead."""
        self.links.append((list(cells), list(to)))

    def lay_out(self, with_caption: bool = False) -> Block:
        parts = list(self.parts)
        if self.legend:
            parts.append(Row(*(_key(*entry) for entry in self.legend.items()), gap=18))
        block = Column(*parts).lay_out()
        if with_caption and self.caption:
            caption = Text(self.caption, 15, width=max(block.width, 560))
            block = Column(*parts, caption).lay_out()
        return Block(block.width + 2 * MARGIN, block.height + 2 * MARGIN, block.at(MARGIN, MARGIN))

    def __repr__(self) -> str:
        return f"<{self.description}>"


def _key(words: str, sample: str | Swatch) -> Row:
    swatch = Swatch(sample) if isinstance(sample, str) else sample
    return Row(swatch, Text(words, 13, "muted"), gap=6, align=0.5)
