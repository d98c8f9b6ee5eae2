"""The forward pass and both gradients, each drawn as the convolution that it is."""

from convlab.conv.operations import OPERATIONS, TENSORS, as_forward
from convlab.conv.params import ConvParams
from convlab.networks.network import counted
from convlab.views.parts import Column, Part, Row, Text
from convlab.views.picture import Picture
from convlab.views.strips import ZERO, by
from convlab.views.widgets._layer import LayerExplorer
from convlab.views.widgets._subject import Subject, params_of
from convlab.views.worked import SYMBOLS, Worked, miniature, require_drawable, small_numbers

HEADINGS = {
    "forward": "Forward",
    "input_gradient": "Input gradient",
    "weight_gradient": "Weight gradient",
}
COLUMN_WIDTH = 280


class Passes(LayerExplorer):
    def __init__(self, given: ConvParams) -> None:
        params = miniature(given, most_channels=1)
        self._remark = "" if params == given else "This is a miniature of your layer. "
        super().__init__(params, ["size", "kernel", "stride", "padding", "dilation"])

    def draw(self, value: ConvParams) -> Picture:
        require_drawable(value)
        layers = [as_forward(value, operation) for operation in OPERATIONS]
        widths = [
            axis.input.length(axis.input_size) for layer in layers for axis in layer.settings[-1:]
        ]
        cell = max(
            min(COLUMN_WIDTH // max([*widths, *value.field[-1:], 1]), 38 if value.rank < 2 else 30),
            16,
        )
        passes, columns, lit = [], [], []
        for operation in OPERATIONS:
            first, second = (small_numbers(value, tensor) for tensor in TENSORS[operation][:2])
            worked = Worked(value, operation, first, second, cell, prefix=f"{operation}-")
            order = list(worked.sums)
            cells, words = worked.focus(order[len(order) // 2]) if order else ([], "")
            passes.append(worked)
            lit += cells
            columns.append(_column(operation, worked, words))
        picture = Picture(
            f"The three passes of a kernel of {by(value.kernel)} on an input of {by(value.field)}",
            Row(*columns, gap=30),
            legend={
                "x and dx": "input",
                "w and dw": "kernel",
                "y and dy": "output",
                "inserted zero": ZERO,
            },
            caption=f"{self._remark}Each pass does the same {counted(value.macs, 'real product')}.",
            lit=lit,
        )
        for worked in passes:
            worked.link(picture)
        return picture


def _column(operation: str, worked: Worked, words: str) -> Part:
    verbs = ("over", "slide", "to get")
    parts = [
        Column(Text(f"{verb} {symbol}{changes}"), tensor.part(""), gap=3)
        for verb, symbol, changes, tensor in zip(
            verbs, SYMBOLS[operation], worked.changes(), worked.tensors
        )
    ]
    total = Text(words.replace("= ", "=\N{NO-BREAK SPACE}"), 13, "muted", width=COLUMN_WIDTH)
    return Column(Text(HEADINGS[operation], 16, bold=True), *parts, total, gap=10)


def passes(params: Subject = None) -> Passes:
    """The forward pass, input gradient and weight gradient side by side. `value` is the layer."""
    return Passes(ConvParams(5, 3) if params is None else params_of(params))
