"""Every stage that input, kernel and output go through, with a control for each side and axis."""

from math import prod
from typing import Any, NamedTuple

import ipywidgets as widgets
import numpy as np

from convlab._support import ConvLabError, grouped, one_of
from convlab.conv import AxisSettings, ConvParams, Line
from convlab.conv.transforms import Transform
from convlab.views.interaction import Explorer, Subject, params_of, slider, toggle
from convlab.views.pictures import strips
from convlab.views.pictures.strips import UNUSED, ZERO, Place, by, element, strip, subscript
from convlab.views.scene import Cell, Column, Part, Picture, Row, small

LARGEST_CELL = 30
SIDES = ("lower", "upper")
SETTINGS = {  # of each tensor, in the order in which they act
    "input": ("field", *(f"input_{name}" for name in Transform._fields)),
    "kernel": ("kernel", *(f"kernel_{name}" for name in Transform._fields)),
    "output": ("output_truncation", "stride", "output_padding"),
}
LEGEND: dict[str, Any] = {"dropped next": UNUSED, "inserted zero": ZERO}
NOUNS = {"input": "x", "kernel": "w", "output": "window"}


class AxisState(NamedTuple):
    name: str
    line: Line
    length: int


def stages(settings: AxisSettings, tensor: str) -> list[AxisState]:
    """One axis of a tensor, as given and after each of its transforms."""
    if tensor == "output":  # whose elements are the places where the window fits
        count, output = settings.window_positions, settings.geometry().output
        kept = Transform(settings.output_truncation, 1, (0, 0), False).line(count)
        return [
            AxisState("windows", Line.plain(count), count),
            AxisState("truncate", kept, kept.count),
            AxisState("stride", Line(count, output.positions, range(output.count)), output.count),
            AxisState("pad", Line(count, output.positions, output.indices), output.size),
        ]
    size, how = getattr(settings, f"{tensor}_size"), getattr(settings, tensor)
    nothing = Transform((0, 0), 1, (0, 0), False)
    partly = [Transform(*(how[:done] + nothing[done:])) for done in range(5)]
    named = zip(("given", "truncate", "dilate", "pad", "flip"), partly)
    return [AxisState(name, step.line(size), step.length(size)) for name, step in named]


class transforms(Explorer[ConvParams]):
    """Each stage of a layer's transforms, for all tensors or for "input", "kernel" or "output".

    `value` is the layer. Controls are named like `input_padding_lower_0`: setting, side and axis.
    """

    def __init__(self, params: Subject = None, tensor: str | None = None) -> None:
        self._given = params = params_of(params, ConvParams(6, 3, input_padding=1, stride=2))
        self._tensors = tensors = [one_of("tensor", tensor, SETTINGS)] if tensor else [*SETTINGS]
        strips.checked_axis(params, 0)
        self._groups = [
            {tensor: _controls(params, tensor, axis) for tensor in tensors}
            for axis in range(params.rank)
        ]
        groups = (group for axis in self._groups for group in axis.values())
        super().__init__(**{name: control for group in groups for name, control in group.items()})

    def arrange(self, controls: dict[str, widgets.Widget]) -> list[widgets.Widget]:
        pages = [_page(groups) for groups in self._groups]
        hints = (" (down)", " (across)") if len(pages) == 2 else ("",) * len(pages)
        titles = [f"axis {axis}{hint}" for axis, hint in enumerate(hints)]
        tabs = widgets.Tab(pages, titles=titles, layout={"width": "100%"})
        return pages if len(pages) == 1 else [tabs]

    def compute(self) -> ConvParams:
        def setting(name: str, axis: int) -> Any:
            if f"{name}_{axis}" in self.controls:
                return self[f"{name}_{axis}"]
            return [self[f"{name}_{side}_{axis}"] for side in SIDES]

        names = (name for tensor in self._tensors for name in SETTINGS[tensor])
        axes = range(self._given.rank)
        params = self._given.replace(**{n: [setting(n, axis) for axis in axes] for n in names})
        if self._given.macs and not params.macs:
            raise ConvLabError("no weight meets any input now; truncate, pad or stride less")
        return params

    def draw(self, value: ConvParams) -> Picture:
        picture = Picture(
            f"The stages of the {', '.join(self._tensors)} of {value}",
            legend={name: name for name in self._tensors} | LEGEND,
            caption=" ".join(_change(value, tensor) for tensor in self._tensors),
        )
        for axes in [[0, 1]] if value.rank == 2 else [[axis] for axis in range(value.rank)]:
            most, cell = _scale(value, self._tensors, axes)
            stories = [_story(value, tensor, axes, most, cell, picture) for tensor in self._tensors]
            picture.parts.append(Row(*stories, gap=18))
        return picture


def _change(params: ConvParams, tensor: str) -> str:
    steps = zip(*(stages(axis, tensor) for axis in params.settings))
    before, *_, after = (by([stage.length for stage in step]) for step in steps)
    if tensor == "output":
        return f"The output goes from {before} window{'s' * (before != '1')} to {after}."
    change = f"stays {after}" if before == after else f"goes from {before} to {after}"
    return f"The size of the {tensor} {change}."


def _controls(params: ConvParams, tensor: str, axis: int) -> dict[str, widgets.Widget]:
    controls = {}
    for name in SETTINGS[tensor]:
        value, kind = getattr(params, name)[axis], name.rpartition("_")[2]
        if kind in ("truncation", "padding"):
            verb = "pad" if kind == "padding" else "truncate"
            for side, amount in zip(SIDES, value):
                controls[f"{name}_{side}_{axis}"] = slider(f"{verb} {side}", amount, 0, 4)
        elif kind == "flip":
            controls[f"{name}_{axis}"] = toggle("flip", value)
        else:
            label, highest = {"field": ("size", 9), "kernel": ("size", 5)}.get(kind, (kind, 4))
            controls[f"{name}_{axis}"] = slider(label, value, 1, highest)
    for control in controls.values():
        control.style.description_width = "" if isinstance(control, widgets.Checkbox) else "108px"
    return controls


def _page(groups: dict[str, dict[str, widgets.Widget]]) -> widgets.Widget:
    """A column of controls for each tensor. A lone tensor's controls flow across instead."""
    if len(groups) == 1:
        boxes = [control for group in groups.values() for control in group.values()]
    else:
        boxes = [
            widgets.VBox([widgets.HTML(f"<b>{tensor.title()}</b>"), *group.values()])
            for tensor, group in groups.items()
        ]
    return widgets.Box(boxes).add_class("cl-dense")


def _scale(params: ConvParams, tensors: list[str], axes: list[int]) -> tuple[int, float]:
    """The most cells to draw along an axis, and the size at which all the stages fit the page."""
    digits = len(str(params.field[axes[0]]))
    most = 11 if len(axes) == 2 else 15 if len(tensors) > 1 or digits > 3 else 27

    def lengths(axis: int) -> list[list[int]]:
        staged = (stages(params.settings[axis], tensor) for tensor in tensors)
        return [[min(stage.length, most) for stage in story] for story in staged]

    widths, down = lengths(axes[-1]), sum(map(max, lengths(0)))
    if len(axes) == 2:  # a tensor's stages go across the page
        return most, min(32, 720 // max(*map(sum, widths), 1), max(280 // max(down, 1), 18))
    room = (910 - 80 * len(tensors)) // max(sum(map(max, widths)), 1)
    # Rather than lose their numbers, tensors go on to another line.
    return most, max(min(room, LARGEST_CELL), 8 * digits + 4, 20)


def _story(
    params: ConvParams, tensor: str, axes: list[int], most: int, cell: float, picture: Picture
) -> Part:
    """A tensor's stages along one or two axes. The cells of each element light up together."""
    steps = list(zip(*(stages(params.settings[axis], tensor) for axis in axes)))
    sizes, grids = [stage.length for stage in steps[0]], []
    cells: list[tuple[object, Cell]] = []
    for step, following in zip(steps, [*steps[1:], steps[-1]]):
        name = f"{tensor}-{step[0].name}" + (f"-{axes[0]}" if params.rank > 2 else "")
        drawn = [strip(stage.line, stage.length, most) for stage in step]
        grids.append(strips.plane(name, drawn, cell=cell, **_looks(tensor, sizes, following)))
        cells += strips.cells_of(name, drawn).items()
    for same in grouped(cells).values():
        picture.link(same)
    title = tensor.title() + (f", axis {axes[0]}" if params.rank > 2 else "")
    if len(axes) == 2:
        headings = [f"{step[0].name}: {by([stage.length for stage in step])}" for step in steps]
        parts = [Column(small(words), grid, gap=2) for words, grid in zip(headings, grids)]
        return Row(*parts, gap=12, title=title)
    for step, grid in zip(steps, grids):
        grid.row_labels, grid.label_width = [step[0].name], 62
        if cell > LARGEST_CELL:  # long numbers need width, not height
            grid.cell, grid.cell_width = 24, cell
    return Column(*grids, gap=6, title=title)


def _looks(tensor: str, sizes: list[int], following: tuple[AxisState, ...]) -> dict[str, Any]:
    """Elements are numbered and shaded in order, so that the eye can follow them."""

    def order(place: Place) -> int:
        return int(np.ravel_multi_index(element(place) or (), sizes))

    def stays(place: Place) -> bool:
        return all(slot.index in stage.line.indices for slot, stage in zip(place, following))

    def note(place: Place) -> str:
        where = ", ".join(str(slot.position) for slot in place)
        fate = "" if stays(place) else " The next stage drops it."
        return f"{subscript(NOUNS[tensor], element(place))} is at position {where}.{fate}"

    return {
        "colour": lambda place: tensor if stays(place) else "muted",
        "strength": lambda place: (
            0.15 + 0.4 * order(place) / prod(sizes) if stays(place) else UNUSED.strength
        ),
        "text": lambda place: str(order(place)) if len(sizes) == 1 or prod(sizes) <= 100 else "",
        "notes": note,
    }
