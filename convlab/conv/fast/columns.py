"""Unfolding an input into columns (im2col), and folding columns back (col2im).

Columns hold one entry for every tap and output: the input that the two meet, or zero for padding.
They are shaped (groups, channels, *taps, batch, *outputs). Axes are unfolded one at a time, so a
7x7 kernel takes 7 + 7 copies rather than 49, and the later ones move whole planes at once.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import gcd
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convlab.conv.geometry import Axis, Line, common_positions
from convlab.conv.operations import Array
from convlab.conv.transforms import Pair

FEW_RUNS = 8  # up to here, copying run by run is quicker than making a padded input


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
    def entries(self) -> int:
        """How many (tap, output) pairs there are."""
        return len(self.taps) * len(self.outputs)

    @property
    def reach(self) -> range:
        """From the lowest input that is read to the highest, padding included."""
        by_taps = (len(self.taps) - 1) * self.tap_step
        by_outputs = (len(self.outputs) - 1) * self.output_step
        lowest = self.start + min(by_taps, 0) + min(by_outputs, 0)
        return range(lowest, lowest + abs(by_taps) + abs(by_outputs) + 1)

    @property
    def reads_padding(self) -> bool:
        reach = self.reach
        return reach.start < 0 or reach.stop > len(self.inputs)

    @property
    def overlaps(self) -> bool:
        """Does the stretch of inputs under one output run into the next one's?"""
        stretch = (len(self.taps) - 1) * abs(self.tap_step)
        return len(self.outputs) > 1 and abs(self.output_step) <= stretch

    @property
    def is_pointwise(self) -> bool:
        """Does every output just read the input in its own place?"""
        is_in_step = self.start == 0 and len(self.taps) == self.output_step == 1
        return is_in_step and len(self.inputs) == len(self.outputs)

    def part(self, chosen: slice) -> "Window":
        """Some consecutive outputs, with only the inputs that are within their reach."""
        outputs = self.outputs[chosen]
        if outputs == self.outputs:
            return self
        part = self._replace(outputs=outputs, start=self.start + chosen.start * self.output_step)
        first, stop = max(part.reach.start, 0), max(part.reach.stop, 0)
        return part._replace(inputs=self.inputs[first:stop], start=part.start - first)

    def runs(self) -> Iterator[tuple[tuple[int | slice, ...], slice | None]]:
        """Evenly spaced (tap, output) pairs and the inputs that they meet, or None for padding.

        Each run lies along one tap, or along one output if those are fewer.
        """
        by_tap = len(self.taps) <= len(self.outputs)
        sides = (len(self.taps), self.tap_step), (len(self.outputs), self.output_step)
        (lines, spacing), (count, step) = sides if by_tap else sides[::-1]
        near, far = (0, len(self.inputs) - 1) if step > 0 else (len(self.inputs) - 1, 0)
        for line in range(lines):
            start = self.start + line * spacing
            first = min(max(-((start - near) // step), 0), count)
            stop = max(min((far - start) // step + 1, count), first)
            inside = as_slice(range(start + first * step, start + stop * step, step))
            for low, high, met in ((0, first, None), (first, stop, inside), (stop, count, None)):
                if low < high:
                    yield (line, slice(low, high)) if by_tap else (slice(low, high), line), met


Windows = dict[int, Window]  # by field axis; the axes left out stay as they are


@lru_cache(maxsize=1024)
def phases(axis: Axis) -> tuple[Window, ...]:
    """Split an axis into windows that never land between two elements of a dilated input.

    With an input dilated by 2, say, the even outputs use only the even taps and the odd outputs
    only the odd ones. No two phases share a tap or an output.
    """
    inputs, taps, outputs = axis = axis.canonical()
    if axis.is_empty:
        return ()
    spacing = abs(inputs.step)
    if spacing == 1:
        return (Window.of(axis),)
    period = spacing // gcd(spacing, taps.step)
    windows = []
    for first in range(min(period, taps.count)):
        # These taps are whole input steps apart, so an output suits all of them or none.
        some = Line(taps.size, taps.indices[first::period], taps.positions[first::period])
        suited = range(inputs.lowest - some.highest, inputs.highest - some.lowest + 1, spacing)
        phase = Axis(inputs, some, _at(outputs, suited)).trimmed()
        if not phase.is_empty:
            windows.append(Window.of(phase))
    return tuple(windows)


def as_slice(indices: range) -> slice:
    # To a slice, a stop of -1 would mean the last element.
    return slice(indices.start, indices.stop if indices.stop >= 0 else None, indices.step)


def _at(line: Line, positions: range) -> Line:
    """The elements of an ascending line that sit at any of these positions."""
    found = common_positions(line.positions, positions)
    if not found:
        return line.part(0, 0)
    first, period = line.positions.index(found[0]), found.step // abs(line.positions.step)
    return Line(line.size, line.indices[first::period][: len(found)], found)


def unfold(inputs: Array, windows: Windows) -> Array:
    """(groups, channels, batch, *inputs) as columns. These may be a view of the inputs."""
    values = _with_tap_dimensions(inputs, windows)
    for window, pair in _stages(windows):
        values = _unfold_axis(values, window, pair)
    return values


def fold(columns: Array, windows: Windows, inputs: Array) -> None:
    """Add every entry of `columns` to the element of `inputs` that `unfold` would take it from."""
    with np.errstate():  # puts the buffer size back afterwards
        np.setbufsize(1024)  # NumPy adds short rows through buffers; these fit the first cache
        if not any(window.overlaps or window.reads_padding for window in windows.values()):
            view = unfold(inputs, windows)  # every entry has an input to itself
            view += columns
            return
        for number, (window, pair) in reversed(list(enumerate(_stages(windows)))):
            if number:
                folded = np.zeros(_replaced(columns.shape, pair, 1, len(window.inputs)))
            else:
                folded = _with_tap_dimensions(inputs, windows)
            source, target = _in_front(columns, pair), _in_front(folded, pair)[0]
            for entries, met in window.runs():
                if met is not None:
                    run = target[met]
                    run += source[entries]
            columns = folded


def _stages(windows: Windows) -> list[tuple[Window, Pair]]:
    """The windows in unfolding order, each with the dimensions of its taps and of its field.

    The last axis goes first, while the data is small, as its short rows are the slowest to copy.
    But axes that shrink the data go before all that grow it, so no stage outgrows both ends.
    """
    stages = [
        (window, (2 + number, 3 + len(windows) + axis))
        for number, (axis, window) in enumerate(windows.items())
    ]
    stages.reverse()
    return sorted(stages, key=lambda stage: stage[0].entries >= len(stage[0].inputs))


def _unfold_axis(values: Array, window: Window, pair: Pair) -> Array:
    """Turn the `pair` of dimensions from (1, inputs) into (taps, outputs)."""
    if not window.reads_padding:
        return _sliding_view(values, window, pair)
    counts = len(window.taps), len(window.outputs)
    # A large stride or dilation skips most of the padding, which must then never be made.
    if min(counts) > FEW_RUNS and len(window.reach) <= window.entries:
        return _padded_view(values, window, pair)
    columns = np.empty(_replaced(values.shape, pair, *counts))
    source, target = _in_front(values, pair)[0], _in_front(columns, pair)
    for entries, met in window.runs():
        target[entries] = 0 if met is None else source[met]
    return columns


def _padded_view(values: Array, window: Window, pair: Pair) -> Array:
    below, size = max(-window.reach.start, 0), len(window.inputs)
    padded = np.zeros(_replaced(values.shape, pair, 1, below + max(window.reach.stop, size)))
    _in_front(padded, pair)[:, below : below + size] = _in_front(values, pair)
    return _sliding_view(padded, window._replace(start=window.start + below), pair)


def _sliding_view(values: Array, window: Window, pair: Pair) -> Array:
    """Columns without a copy. The window must stay within `values`."""
    stride = values.strides[pair[1]]
    return as_strided(
        values[*[slice(None)] * pair[1], window.start :],
        _replaced(values.shape, pair, len(window.taps), len(window.outputs)),
        _replaced(values.strides, pair, stride * window.tap_step, stride * window.output_step),
    )


def _with_tap_dimensions(inputs: Array, windows: Windows) -> Array:
    return inputs[:, :, *[np.newaxis] * len(windows)]


def _in_front(values: Array, pair: Pair) -> Array:
    return values.swapaxes(0, pair[0]).swapaxes(1, pair[1])


def _replaced(sizes: Sequence[int], pair: Pair, first: int, second: int) -> list[int]:
    result = list(sizes)
    result[pair[0]], result[pair[1]] = first, second
    return result
