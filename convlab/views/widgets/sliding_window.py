"""The kernel slides over the input, one output at a time."""

import numpy as np
from numpy.typing import ArrayLike

from convlab.conv import reference
from convlab.conv.operations import checked
from convlab.conv.params import ConvParams
from convlab.validation import whole_number
from convlab.views.controls import Player
from convlab.views.explorer import Explorer
from convlab.views.parts import Column, Part, Row, Swatch, Text
from convlab.views.picture import Picture
from convlab.views.strips import ZERO, by
from convlab.views.widgets._subject import Subject, params_of
from convlab.views.worked import Worked, miniature, require_drawable, small_numbers


class SlidingWindow(Explorer[ConvParams]):
    def __init__(
        self, given: ConvParams, x: ArrayLike | None, w: ArrayLike | None, step: int
    ) -> None:
        self._given = given
        self._params = params = miniature(given) if x is None and w is None else given
        require_drawable(params)
        self.x = small_numbers(params, "input") if x is None else checked(params, "input", x)
        self.w = small_numbers(params, "weights") if w is None else checked(params, "weights", w)
        self.y = reference.forward(params, self.x, self.w)
        steps = len(self._worked().sums)
        super().__init__(step=Player("step", steps, min(step, max(steps - 1, 0))))

    def compute(self) -> ConvParams:
        return self._params

    def draw(self, value: ConvParams) -> Picture:
        worked = self._worked()
        order = list(worked.sums)
        lit, caption = worked.focus(order[self["step"]]) if order else ([], "There is no output.")
        for place in order[self["step"] + 1 :]:  # the window has not been there yet
            grid, at = worked.result.locate(place)
            np.asarray(grid.text)[at] = ""
        inputs, weights, outputs = worked.changes()
        tensors = [
            worked.first.part(f"Input x{inputs}"),
            worked.second.part(f"Weights w{weights}", columns=value.in_channels),
            worked.result.part(f"Output y{outputs}"),
        ]
        if value.rank == 1 and len(worked.second.grids) == 1:
            parts: list[Part] = [Column(*tensors, gap=8)]
        else:
            parts = [Row(*tensors, gap=36)]
        if value != self._given:
            shapes = f"{self._given.input_shape} cut down to {value.input_shape}"
            parts.append(Text(f"A miniature of your layer: input {shapes}.", 13, "muted"))
        legend: dict[str, str | Swatch] = {"input": "input", "weight": "kernel", "output": "output"}
        if any(np.any(grid.hollow) for tensor in worked.tensors for grid in tensor.grids.values()):
            legend["inserted zero"] = ZERO
        description = f"A kernel of {by(value.kernel)} sliding over an input of {by(value.field)}"
        picture = Picture(description, *parts, legend=legend, caption=caption, lit=lit)
        worked.link(picture)
        return picture

    def _worked(self) -> Worked:
        params = self._params
        lengths = [axis.input.length(axis.input_size) for axis in params.settings]
        rows, columns = (1, 1, *lengths)[-2:]
        down = rows * params.batch * params.groups * params.in_channels
        cell = np.clip(
            min(480 // max(down, 1), (860 if params.rank == 1 else 380) // columns), 24, 44
        )
        return Worked(params, "forward", self.x, self.w, float(cell))


def sliding_window(
    params: Subject = None,
    x: ArrayLike | None = None,
    w: ArrayLike | None = None,
    *,
    step: int = 0,
) -> SlidingWindow:
    """Play through a convolution. Hover on any number to see its partners and its sum.

    Without `x` and `w`, small numbers are made up, and a large layer is shown in miniature.
    `value` is the layer on show, and `x`, `w` and `y` are its tensors.
    """
    params = ConvParams((5, 5), 3) if params is None else params_of(params)
    return SlidingWindow(params, x, w, whole_number("step", step))
