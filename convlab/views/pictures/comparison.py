"""A run beside the reference, and where they differ."""

import numpy as np

from convlab.conv.operations import Array
from convlab.simulator.comparison import Comparison
from convlab.views.mistakes import LEGEND, Mistakes, numbers, verdict
from convlab.views.parts import Grid, Image, Part, Row
from convlab.views.picture import Picture

SIZE = 280
MOST_PIXELS = 140


def picture(comparison: Comparison) -> Picture:
    if not comparison.expected.size:
        return Picture(repr(comparison), verdict(comparison))
    mistakes = Mistakes(comparison)
    tiles, reference = f"From the tiles: {mistakes.name}", "From the reference"
    planes: list[Part]
    if mistakes.is_small:
        got = mistakes.plane(1.5 * SIZE, tiles)
        looks = {"text": numbers(mistakes.expected), "notes": got.notes, "cell": got.cell}
        expected = Grid("expected", got.shape, "muted", strength=0.08, title=reference, **looks)
        planes = [got, expected]
    else:
        planes = [
            _image(mistakes.got, mistakes.expected, tiles),
            _image(mistakes.expected, mistakes.expected, reference),
            mistakes.plane(SIZE, "Compared, value by value"),
        ]
    result = Picture(
        repr(comparison),
        verdict(comparison),
        Row(*planes, gap=32),
        *mistakes.overview(),
        legend=LEGEND,
        caption="" if comparison.ok else f"No plane has more wrong values than {mistakes.name}.",
    )
    for index in range(mistakes.got.size * mistakes.is_small):
        result.link([("wrong", index), ("expected", index)])
    return result


def _image(values: Array, expected: Array, title: str) -> Image:
    """Both images take their greys from the reference, with zero in the middle."""
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0) or 1
    longest = max(values.shape)
    counts = [max(length * min(longest, MOST_PIXELS) // longest, 1) for length in values.shape]
    places = (np.arange(count) * length // count for count, length in zip(counts, values.shape))
    greys = np.clip(values[np.ix_(*places)], -largest, largest) / largest / 2 + 0.5
    return Image(greys, SIZE * counts[1] / max(counts), title)
