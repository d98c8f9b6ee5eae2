"""Unfolding an input into columns (im2col), and folding columns back (col2im).

Columns hold one value for every tap and output: the input that the two meet, or zero for padding.
They are shaped (groups, channels, *taps, batch, *outputs). Axes are unfolded one at a time, so a
7x7 kernel takes 7 + 7 copies rather than 49, and the later ones move whole planes at once.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import gcd
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convlab.conv.geometry import Axis, Line
from convlab.conv.operations import Array
from convlab.conv.transforms import Pair

FEW_COPIES = 8  # up to here, copying run by run is quicker than making a padded input


class Window(NamedTuple):
    """An axis with no gaps between its inputs. The ranges say which elements take part.

    Counting within those ranges, tap `t` and output `o` meet input
    `start + t * tap_step + o * output_step`, or padding if there is no such input.
    """

    inputs: range
    taps: range
    outputs: range
    start: int
    tap_step: int
    output_step: int

    @classmethod
    def of(cls, axis: Axis) -> "Window":
        inputs, taps, outputs = axis
        start = taps.positions[0] + outputs.positions[0] - inputs.positions[0]
        steps = (line.step // inputs.step if line.count > 1 else 1 for line in (taps, outputs))
        return cls(inputs.indices, taps.indices, outputs.indices, start // inputs.step, *steps)

    @property
    def reach(self) -> range:
        """From the lowest input that is read to the highest, padding included."""
        by_taps = (len(self.taps) - 1) * self.tap_step
        by_outputs = (len(self.outputs) - 1) * self.output_step
        lowest = self.start + min(by_taps, 0) + min(by_outputs, 0)
        return range(lowest, lowest + abs(by_taps) + abs(by_outputs) + 1)

    @property
    def entries(self) -> int:
        return len(self.taps) * len(self.outputs)

    def part(self, chosen: slice) -> "Window":
        """Some consecutive outputs, with only the inputs that are within their reach."""
        start = self.start + chosen.start * self.output_step
        reach = self._replace(outputs=self.outputs[chosen], start=start).reach
        first, stop = max(reach.start, 0), max(reach.stop, 0)
        steps = self.tap_step, self.output_step
        return Window(
            self.inputs[first:stop], self.taps, self.outputs[chosen], start - first, *steps
        )


@lru_cache(maxsize=1024)
def phases(axis: Axis) -> tuple[Window, ...]:
    """Split an axis into windows that never land between two elements of a dilated input.

    With an input dilated by 2, say, the even outputs use only the even taps and the odd outputs
    only the odd ones. No two phases share a tap or an output.
    """
    inputs, taps, outputs = axis = axis.canonical()
    if axis.is_empty:
        return ()
    tap_period, output_period = (
        abs(inputs.step) // gcd(inputs.step, line.step) for line in (taps, outputs)
    )
    windows = []
    for first in range(min(tap_period, taps.count)):
        some_taps = _every(taps, first, tap_period)
        # These taps are whole input steps apart, so an output suits all of them or none.
        phase = Axis(inputs, some_taps, outputs).trimmed()
        if not phase.is_empty:
            windows.append(Window.of(phase._replace(output=_every(phase.output, 0, output_period))))
    return tuple(windows)


def unfold(inputs: Array, windows: Sequence[Window]) -> Array:
    """(groups, channels, batch, *inputs) as columns. These may be a view of the inputs."""
    values = _with_tap_axes(inputs, len(windows))
    for axis in _unfolding_order(windows):
        values = _unfold_axis(values, windows[axis], (2 + axis, 3 + len(windows) + axis))
    return values


def fold(columns: Array, windows: Sequence[Window], inputs: Array) -> None:
    """Add every entry of `columns` to the element of `inputs` that `unfold` would take it from."""
    order = _unfolding_order(windows)
    for axis in reversed(order):
        window, pair = windows[axis], (2 + axis, 3 + len(windows) + axis)
        if axis == order[0]:
            folded = _with_tap_axes(inputs, len(windows))
        else:
            folded = np.zeros(_replaced(columns.shape, pair, 1, len(window.inputs)))
        source, target = _facing(columns, pair), _facing(folded, pair)[0]
        for entries, met in _runs(window):
            run = target[met]
            run += source[entries]
        columns = folded
    if not windows:
        inputs += columns


def as_slice(indices: range) -> slice:
    # To a slice, a stop of -1 would mean the last element.
    return slice(indices.start, indices.stop if indices.stop >= 0 else None, indices.step)


def _every(line: Line, first: int, period: int) -> Line:
    return Line(line.size, line.indices[first::period], line.positions[first::period])


def _with_tap_axes(inputs: Array, rank: int) -> Array:
    return inputs[:, :, *[np.newaxis] * rank]


def _unfolding_order(windows: Sequence[Window]) -> list[int]:
    """Last axis first, as its short rows are the slowest to copy and the data is still small.

    But axes that shrink the data go before all that grow it, so no stage outgrows both ends.
    """
    axes = reversed(range(len(windows)))
    return sorted(axes, key=lambda axis: windows[axis].entries >= len(windows[axis].inputs))


def _unfold_axis(values: Array, window: Window, pair: Pair) -> Array:
    """Turn the `pair` of dimensions from (1, inputs) into (taps, outputs)."""
    reach, size = window.reach, len(window.inputs)
    if reach.start >= 0 and reach.stop <= size:
        return _sliding_view(values, window, pair)
    counts = len(window.taps), len(window.outputs)
    source = _facing(values, pair)[0]
    # A large stride or dilation skips most of the padding, which must then never be made.
    if min(counts) > FEW_COPIES and len(reach) <= window.entries:
        below = max(-reach.start, 0)
        padded = np.zeros(_replaced(values.shape, pair, 1, below + max(reach.stop, size)))
        _facing(padded, pair)[0, below : below + size] = source
        return _sliding_view(padded, window._replace(start=window.start + below), pair)
    columns = np.zeros(_replaced(values.shape, pair, *counts))
    target = _facing(columns, pair)
    for entries, met in _runs(window):
        target[entries] = source[met]
    return columns


def _sliding_view(values: Array, window: Window, pair: Pair) -> Array:
    """Columns without a copy, for a window that reads no padding."""
    from_start = values[*[slice(None)] * pair[1], window.start :]
    if len(window.taps) == window.output_step == 1 and from_start.shape[pair[1]] == window.entries:
        return from_start
    stride = values.strides[pair[1]]
    return as_strided(
        from_start,
        _replaced(values.shape, pair, len(window.taps), len(window.outputs)),
        _replaced(values.strides, pair, stride * window.tap_step, stride * window.output_step),
        writeable=False,
    )


def _runs(window: Window) -> Iterator[tuple[tuple, slice]]:
    """Evenly spaced (tap, output) entries and the inputs that they meet, without the padding.

    There is one run for each tap, or for each output if those are fewer.
    """
    start, size = window.start, len(window.inputs)
    taps, outputs = len(window.taps), len(window.outputs)
    if taps <= outputs:
        for tap in range(taps):
            if run := _inside(start + tap * window.tap_step, window.output_step, outputs, size):
                yield (tap, run[0]), run[1]
    else:
        for output in range(outputs):
            if run := _inside(start + output * window.output_step, window.tap_step, taps, size):
                yield (run[0], output), run[1]


def _inside(start: int, step: int, count: int, size: int) -> tuple[slice, slice] | None:
    """Which of `count` steps from `start` fall within range(size), and where they fall."""
    near, far = (0, size - 1) if step > 0 else (size - 1, 0)
    first, stop = max(-((start - near) // step), 0), min((far - start) // step + 1, count)
    if first >= stop:
        return None
    return slice(first, stop), as_slice(range(start + first * step, start + stop * step, step))


def _facing(values: Array, pair: Pair) -> Array:
    """A view with the `pair` of dimensions in front."""
    return values.swapaxes(0, pair[0]).swapaxes(1, pair[1])


def _replaced(sizes: Sequence[int], pair: Pair, first: int, second: int) -> list[int]:
    result = list(sizes)
    result[pair[0]], result[pair[1]] = first, second
    return result
