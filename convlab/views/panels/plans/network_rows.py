"""What the pictures of a network and of its plan share."""

from collections.abc import Iterable

from convlab.views.scene import Text, small

MOST_ROWS = 64
LONGEST_NAME = 30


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
