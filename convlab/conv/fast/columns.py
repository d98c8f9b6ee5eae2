"""Unfolding an input into columns (im2col), and folding columns back (col2im).

Columns hold one entry for every tap and output: the input that the two meet, or zero for padding.
They are shaped (groups, channels, *taps, batch, *outputs). Axes are unfolded one at a time, so a
7x7 kernel takes 7 + 7 copies rather than 49, and the later ones move whole planes at once.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convlab.conv.fast.windows import Window
from convlab.conv.operations import Array
from convlab.conv.transforms import Pair

Windows = dict[int, Window]  # by field axis; the axes left out stay as they are

FEW_RUNS = 8  # up to here, copying run by run is quicker than making a padded input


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
        if any(window.overlaps or window.reads_padding for window in windows.values()):
            _fold_in_stages(columns, windows, inputs)
        else:
            view = unfold(inputs, windows)  # every entry has an input to itself
            view += columns


def _fold_in_stages(columns: Array, windows: Windows, inputs: Array) -> None:
    for number, (window, pair) in reversed(list(enumerate(_stages(windows)))):
        if number:
            folded = np.zeros(_replaced(columns.shape, pair, 1, len(window.inputs)))
        else:
            folded = _with_tap_dimensions(inputs, windows)
        source, target = _in_front(columns, pair), _in_front(folded, pair)[0]
        for entries, met in window.runs():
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
    for margin in window.margins():
        target[margin] = 0
    for entries, met in window.runs():
        target[entries] = source[met]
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
