"""A run beside the reference, and where they differ."""

from dataclasses import replace

from convlab.simulator.comparison import Comparison
from convlab.views.panels.tensors.wrong_values import LEGEND, WrongValues, numbers, verdict
from convlab.views.scene import Part, Picture, Row

SIZE = 280


def picture(comparison: Comparison) -> Picture:
    if not comparison.expected.size:
        return Picture(repr(comparison), verdict(comparison))
    mistakes = WrongValues(comparison)
    tiles, reference = f"From the tiles: {mistakes.name}", "From the reference"
    planes: list[Part]
    if mistakes.is_small:
        got = mistakes.plane(1.5 * SIZE, tiles)
        expected = replace(got, name="expected", colour="muted", strength=0.08, title=reference)
        planes = [got, replace(expected, text=numbers(mistakes.expected))]
    else:
        planes = [
            mistakes.image(mistakes.got, SIZE, tiles),
            mistakes.image(mistakes.expected, SIZE, reference),
            mistakes.plane(SIZE, "Compared, value by value"),
        ]
    return Picture(
        repr(comparison),
        verdict(comparison),
        Row(*planes, gap=32),
        *mistakes.overview(),
        legend=LEGEND,
        caption=f"No plane has more wrong values than {mistakes.name}."
        * bool(comparison.wrong.any()),
        links=(
            [("wrong", n), ("expected", n)] for n in range(mistakes.got.size * mistakes.is_small)
        ),
    )
