"""A whole picture: its parts, its legend, and which cells belong together."""

from collections.abc import Iterable, Mapping

from convlab._support import Drawable
from convlab.views.scene.parts import Block, Cell, Column, Part, Row, Swatch, Text, small

MARGIN = 8
Legend = Mapping[str, str | Swatch]


class Picture(Drawable):
    """Parts, one above another.

    `description` stands in for the picture in plain text and for screen readers. `legend` maps
    words to a colour or a `Swatch`. `caption` is written underneath and the cells in `lit` are
    highlighted, until the pointer asks about something else. `invitation` says what to click or
    point at, and follows the caption only while the picture is live. Each of `links` is a group of
    cells that light up together. `folded` maps titles to text that a live picture shows on a click.
    """

    def __init__(
        self,
        description: str,
        *parts: Part | None,
        legend: Legend | None = None,
        caption: str = "",
        invitation: str = "",
        lit: Iterable[Cell] = (),
        links: Iterable[Iterable[Cell]] = (),
        folded: Mapping[str, str] | None = None,
    ) -> None:
        self.description, self.caption, self.invitation = description, caption, invitation
        self.parts = [part for part in parts if part is not None]
        self.legend, self.folded = dict(legend or {}), dict(folded or {})
        self.lit = list(lit)
        self.links: list[tuple[list[Cell], list[Cell]]] = [(list(cells), []) for cells in links]

    def link(self, cells: Iterable[Cell], to: Iterable[Cell] = ()) -> None:
        """Hovering any of `cells` lights them all or, if given, the cells `to` instead."""
        self.links.append((list(cells), list(to)))

    def lay_out(self, with_caption: bool = False) -> Block:
        block = Column(*self.parts, keys(self.legend) if self.legend else None, gap=12).lay_out()
        if with_caption and self.caption:
            block = Column(block, Text(self.caption, 15, width=max(block.width, 560))).lay_out()
        return Block(block.width + 2 * MARGIN, block.height + 2 * MARGIN, block.at(MARGIN, MARGIN))

    def __repr__(self) -> str:
        return f"<{self.description}>"


def keys(legend: Legend) -> Row:
    looks = (Swatch(look) if isinstance(look, str) else look for look in legend.values())
    return Row(*(Row(*key, gap=6, align=0.5) for key in zip(looks, map(small, legend))), gap=18)
