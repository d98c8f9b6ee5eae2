"""Cutting a convolution into matrix products that fit in the cache."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from convlab.conv.fast.columns import Windows
from convlab.conv.fast.windows import Window, as_slice, phases
from convlab.conv.geometry import Axis
from convlab.conv.operations import Array

BLOCK_ENTRIES = 2**20  # in a matrix of columns: large enough to hide Python's share
BLOCK_ROWS = 1024  # enough for a product to run at full speed, leaving room for many columns
BLOCK_COLUMNS = 1024  # likewise; copying samples side by side to get more is not worth it


class Tensors(NamedTuple):
    """Views of a convolution's tensors, one of which is the result, to be filled in."""

    inputs: Array  # (groups, in channels, batch, *field)
    weights: Array  # (groups, out channels, in channels, *kernel)
    outputs: Array  # (groups, out channels, batch, *output field)
    axes: Sequence[Axis]

    def backwards(self) -> "Tensors":
        """The layer whose forward pass is this one's input gradient."""
        axes = [axis.input_gradient() for axis in self.axes]
        return Tensors(self.outputs, self.weights.swapaxes(1, 2), self.inputs, axes)

    def by_out_channel(self) -> "Tensors":
        """A layer of one group, with a group made of each out channel. All share the inputs."""
        inputs = np.broadcast_to(self.inputs, (self.outputs.shape[1], *self.inputs.shape[1:]))
        return Tensors(inputs, self.weights.swapaxes(0, 1), self.outputs.swapaxes(0, 1), self.axes)

    def phases(self, split: int) -> list[tuple[Window, ...]]:
        """For each axis, its windows: over the output before `split`, then over the input."""
        return [
            phases(axis.input_gradient() if number < split else axis)
            for number, axis in enumerate(self.axes)
        ]

    def reaches_all(self, split: int, line: str) -> bool:
        """Do the windows cover all "taps", or all "outputs"? Then those need no clearing first."""
        sizes = (self.weights if line == "taps" else self.outputs).shape[3:]
        covered = (sum(len(getattr(each, line)) for each in axis) for axis in self.phases(split))
        return self.inputs.size > 0 and self.outputs.size > 0 and tuple(covered) == sizes


class Side(NamedTuple):
    """A block's inputs or its outputs, and the windows that slide over them."""

    values: Array
    windows: Windows


class Slab(NamedTuple):
    """A part of the weights, and the (inputs, outputs) of every block that uses it."""

    weights: Array  # (groups, out channels, *taps before the split, in channels, *other taps)
    blocks: Iterator[tuple[Side, Side]]
    is_first: bool  # does it hold the first in channels?


def slabs(layer: Tensors, split: int) -> Iterator[Slab]:
    """Cut the weights by phase, group and channel, and each slab's work by batch and field."""
    if not (layer.inputs.size and layer.outputs.size):
        return
    groups, in_channels, batch = layer.inputs.shape[:3]
    out_channels = layer.outputs.shape[1]
    order = (0, 1, *range(3, 3 + split), 2, *range(3 + split, layer.weights.ndim))
    for windows in product(*layer.phases(split)):
        taps = [as_slice(window.taps) for window in windows]
        out_taps, in_taps = _count_taps(windows[:split]), _count_taps(windows[split:])
        out_cut, in_cut = _cut_channels(out_channels, out_taps), _cut_channels(in_channels, in_taps)
        sides = [(out_cut.step, out_taps), (in_cut.step, in_taps)]
        group_cut, *cuts = _cut_positions(groups, batch, windows, sides)
        for some, outs, ins in _parts([group_cut, out_cut, in_cut]):
            weights = layer.weights[some, outs, ins, *taps].transpose(order)
            blocks = _blocks(
                layer.inputs[some, ins], layer.outputs[some, outs], windows, split, cuts
            )
            yield Slab(weights, blocks, is_first=ins.start == 0)


def _blocks(
    inputs: Array, outputs: Array, windows: Sequence[Window], split: int, cuts: Sequence[range]
) -> Iterator[tuple[Side, Side]]:
    for samples, *field in _parts(cuts):
        parts = [window.part(chosen) for window, chosen in zip(windows, field)]
        read = [as_slice(part.inputs) for part in parts]
        positions = [as_slice(part.outputs) for part in parts]
        sliding = [(axis, part) for axis, part in enumerate(parts) if not part.is_pointwise]
        over_inputs = {axis: part for axis, part in sliding if axis >= split}
        over_outputs = {axis: part for axis, part in sliding if axis < split}
        yield (
            Side(inputs[:, :, samples, *positions[:split], *read[split:]], over_inputs),
            Side(outputs[:, :, samples, *read[:split], *positions[split:]], over_outputs),
        )


def _count_taps(windows: Sequence[Window]) -> int:
    return prod(len(window.taps) for window in windows)


def _cut_channels(channels: int, taps: int) -> range:
    # With one tap, columns are no larger than their tensor, and often just a view of it.
    return _cut(channels, BLOCK_ROWS // taps if taps > 1 else channels)


def _cut_positions(
    groups: int, batch: int, windows: Sequence[Window], sides: Sequence[tuple[int, int]]
) -> list[range]:
    """Cuts of the groups, the batch and each axis, given the (channels, taps) of both sides."""
    unfolded_rows = max(channels * taps if taps > 1 else 1 for channels, taps in sides)
    field_cuts = _cut_box(
        [len(window.outputs) for window in windows], BLOCK_ENTRIES // unfolded_rows
    )
    # Small fields share a block. That copies even a side with one tap, so its rows count too.
    rows = max(unfolded_rows, *(min(channels, BLOCK_ROWS) for channels, _ in sides))
    positions = prod(len(window.outputs) for window in windows)
    entries = rows * positions
    samples = BLOCK_ENTRIES // entries
    if unfolded_rows == 1:
        samples = min(samples, BLOCK_COLUMNS // positions)
    # More samples make a larger, quicker product. More groups only make more products, so they
    # stop at a quarter of a block, which stays in a nearer cache.
    group_cut = _cut(groups, BLOCK_ENTRIES // 4 // (entries * batch))
    return [group_cut, _cut(batch, samples), *field_cuts]


def _cut_box(sizes: Sequence[int], most: int) -> list[range]:
    """Cut a box into parts of at most `most` elements, keeping the last dimensions whole."""
    cuts = []
    for size in reversed(sizes):
        cuts.append(_cut(size, most))
        most //= size
    return cuts[::-1]


def _cut(size: int, most: int) -> range:
    """Where nearly equal parts of range(size) start, each of 1 to `most` elements."""
    count = -(-size // max(most, 1))
    return range(0, size, -(-size // count))


def _parts(cuts: Sequence[range]) -> Iterator[list[slice]]:
    for starts in product(*cuts):
        yield [slice(start, start + cut.step) for start, cut in zip(starts, cuts)]
