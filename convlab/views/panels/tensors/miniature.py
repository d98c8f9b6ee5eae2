"""A smaller layer of the same kind, for when every number has to be legible on one screen."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from convlab._support.errors import ConvLabError
from convlab.conv.params import ConvParams
from convlab.conv.transforms import AxisSettings
from convlab.views.panels.tensors.strips import by

LONGEST_KERNEL = 3
_SPACINGS = ("stride", "input_dilation", "kernel_dilation")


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
