"""A layer at a glance, and a miniature of it for when every number has to be legible."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from math import prod
from operator import add

import numpy as np

from convlab._support import ConvLabError, counted
from convlab.conv import FIELD_NAMES, AxisSettings, ConvParams
from convlab.views.pictures.strips import ZERO, Strip, by, element, operand_strips, plane, subscript
from convlab.views.scene import Cell, Column, Grid, Picture, Row, Swatch, small

MOST = 16  # cells along an axis
LONGEST_KERNEL = 3
_SPACINGS = ("stride", "input_dilation", "kernel_dilation")


def draw_conv_params(params: ConvParams) -> Picture:
    """A layer at a glance: one plane of each tensor, with its shape and transforms."""
    strips = tensor_strips(params, range(params.rank)[-2:], MOST)
    across = sum(len(tensor[-1]) for tensor in strips) if params.rank else 3
    down = len(strips[0][0]) if params.rank > 1 else 1
    cell = min(30, 640 // max(across, 1), 240 // max(down, 1))

    def note(symbol: str, place: tuple) -> str:
        return subscript(symbol, ("…", *(element(place) or ())) if params.rank else ())

    looks = zip("xwy", strips, ("input", "kernel", "output"))
    grids = [plane(*look, notes=partial(note, look[0]), cell=cell) for look in looks]
    titles = ("Input", "Weights", "Output")
    shapes = (params.input_shape, params.weights_shape, params.output_shape)
    parts = [
        Column(grid, small("\n".join(facts), 280), gap=6, title=f"{title} {shape}")
        for grid, facts, title, shape in zip(grids, _facts(params), titles, shapes)
    ]
    windows = _windows(params, strips, grids)
    has_zeros = any(np.any(grid.hollow) for grid in grids)
    legend: dict[str, str | Swatch] = {"one output and what it reads": Swatch("ink", 0.25)}
    shown = "" if params.rank <= 2 else f" The last 2 of {params.rank} axes are drawn."
    result = Picture(
        repr(params),
        Row(*parts, gap=32),
        legend=legend | ({"inserted zero": ZERO} if has_zeros else {}),
        caption=f"{counted(params.macs, 'multiply-accumulate')} with "
        f"{counted(prod(params.weights_shape), 'weight')}, in {params.input_type}.{shown}",
        lit=windows[0] if windows else [],
    )
    for window in windows:
        result.link(window[:1], to=window)
    return result


def tensor_strips(params: ConvParams, axes: range, most: int | None = None) -> list[list[Strip]]:
    """For the input, the kernel and the output: a strip for each of these axes."""
    strips = [operand_strips(params, axis, most) for axis in axes]
    return [[axis[which] for axis in strips] for which in range(3)]


def corner_of(params: ConvParams, output: tuple[int, ...]) -> list[int]:
    """Where the window of an output starts, given its index on the last axes."""
    lines = (axis.output for axis in params.axes[params.rank - len(output) :])
    return [line.positions[line.indices.index(at)] for line, at in zip(lines, output)]


def _windows(params: ConvParams, strips: list[list[Strip]], grids: list[Grid]) -> list[list[Cell]]:
    """For each output on show: its cell, then those of the taps and inputs that it reads."""
    inputs, taps, outputs = (
        {
            tuple(slot.position for slot in place): (grid.name, index)
            for index, place in enumerate(product(*tensor))
            if element(place) is not None
        }
        for tensor, grid in zip(strips, grids)
    )
    windows = []
    for index, output in outputs.items():
        corner = corner_of(params, index)
        read = (tuple(map(add, corner, tap)) for tap in taps)
        windows.append([output, *taps.values(), *(inputs[at] for at in read if at in inputs)])
    return windows


def _facts(params: ConvParams) -> list[list[str]]:
    groups = f"{counted(params.groups, 'group')} of " if params.groups != 1 else ""
    sizes = (
        f"batch {params.batch}, {counted(params.input_shape[1], 'channel')}",
        f"{groups}{params.in_channels} in → {params.out_channels} out",
        f"batch {params.batch}, {counted(params.output_shape[1], 'channel')}",
    )
    return [[size, *done.values()] for size, done in zip(sizes, transforms(params))]


def transforms(params: ConvParams) -> list[dict[str, str]]:
    """For the input, the kernel and the output: each setting that does something, in words."""
    done: dict[str, dict[str, str]] = {"input": {}, "kernel": {}, "output": {}}
    plain = ConvParams((1,) * params.rank, 1)
    for name in FIELD_NAMES:
        tensor, _, setting = ("output_stride" if name == "stride" else name).partition("_")
        value = getattr(params, name)
        if tensor in done and setting not in ("", "type") and value != getattr(plain, name):
            done[tensor][setting] = _in_words(setting, value)
    return list(done.values())


def _in_words(setting: str, values: tuple) -> str:
    if setting == "flip":
        flipped = [str(axis) for axis, flip in enumerate(values) if flip]
        return "flipped" if all(values) else f"flipped on axis {', '.join(flipped)}"
    if setting in ("dilation", "stride"):
        return f"{setting} {by(values)}"
    return f"{setting} {', '.join(map(str, values))}"


def miniature(
    params: ConvParams, is_legible: Callable[[ConvParams], bool], most_channels: int = 2
) -> ConvParams:
    """`params` if it is legible, or else the nearest layer that is, or else the smallest."""
    for candidate in _ever_smaller(params, most_channels):
        if is_legible(candidate):
            break
    return candidate


def remark(given: ConvParams, shown: ConvParams) -> str:
    """What was given up to make `shown`, if anything."""
    if shown == given:
        return ""
    changes = [f"input {given.input_shape} to {shown.input_shape}"]
    for name in ("kernel", *_SPACINGS):
        before, after = getattr(given, name), getattr(shown, name)
        changes += [f"{name.replace('_', ' ')} {by(before)} to {by(after)}"] * (before != after)
    return f"A miniature of your layer, cut down from {', '.join(changes)}."


def _ever_smaller(params: ConvParams, most_channels: int) -> Iterator[ConvParams]:
    """The field and the channels go first, because the window is what makes a layer what it is."""
    yield params
    yield from _cut_down(params, [(12, most_channels), (5, most_channels), (5, 1), (4, 1)])
    with suppress(ConvLabError):  # an odd layer may have no such relative
        params = _with_small_window(params)
    yield from _cut_down(params, [(5, most_channels), (5, 1), (4, 1), (3, 1), (2, 1)])


def _cut_down(params: ConvParams, sizes: list[tuple[int, int]]) -> Iterator[ConvParams]:
    for windows, channels in sizes:
        counts = {"batch": 1, "groups": channels, "in_channels": channels, "out_channels": channels}
        yield params.replace(
            field=[_shortened(axis, windows) for axis in params.settings],
            **{name: min(getattr(params, name), most) for name, most in counts.items()},
        )


def _shortened(axis: AxisSettings, windows: int) -> int:
    """An input size that leaves the kernel about this many places to be in."""
    spare = max(axis.window_positions - sum(axis.output_truncation) - windows, 0)
    least = min(axis.input_size, sum(axis.input.truncation) + 2)
    return max(axis.input_size - spare // axis.input.dilation, least)


def _with_small_window(params: ConvParams) -> ConvParams:
    """Padding shrinks with the window, so that "same" and "causal" layers stay so."""
    small = params.replace(
        kernel=[
            min(axis.kernel_size, LONGEST_KERNEL + sum(axis.kernel.truncation))
            for axis in params.settings
        ],
        **{name: [min(step, 2) for step in getattr(params, name)] for name in _SPACINGS},
    )
    padding = [
        [-(-side * _reach(after) // _reach(before)) for side in before.input.padding]
        for before, after in zip(params.settings, small.settings)
    ]
    return small.replace(input_padding=padding)


def _reach(axis: AxisSettings) -> int:
    return max(axis.kernel.length(axis.kernel_size) - 1, 1)
