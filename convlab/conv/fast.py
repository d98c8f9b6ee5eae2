"""The reference, written to be quick: matrix products on blocks that fit in the cache.

With the input unfolded into columns, each operation is one product:

    output = weights @ columns                  gather
    columns = weights.T @ output, then folded   scatter
    weights = output @ columns.T                correlate

The same layer can be read backwards, with input and output trading places. The forward pass is
then a scatter and the input gradient a gather. Each operation takes the cheaper direction.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from convlab.conv.columns import Window, as_slice, fold, phases, unfold
from convlab.conv.geometry import Axis
from convlab.conv.operations import Array, split_groups
from convlab.conv.params import ConvParams

BLOCK_ENTRIES = 2**17  # entries in one block of columns
BLOCK_ROWS = 512  # enough for a product to run at full speed, leaving room for many columns

# Rough costs, in units of copying one entry into the columns.
FOLD_COST = 3
WEIGHT_COST = 4
PHASE_COST = 100_000


def forward(params: ConvParams, x: Array, w: Array) -> Array:
    y = np.zeros(params.output_shape)
    layer = Layer.of(params, x, w, y)
    _compute_output(layer, layer.backwards())
    return y


def input_gradient(params: ConvParams, dy: Array, w: Array) -> Array:
    dx = np.zeros(params.input_shape)
    layer = Layer.of(params, dx, w, dy)
    _compute_output(layer.backwards(), layer)
    return dx


def weight_gradient(params: ConvParams, x: Array, dy: Array) -> Array:
    dw = np.zeros(params.weights_shape)
    layer = Layer.of(params, x, dw, dy)
    _correlate(min(layer, layer.backwards(), key=Layer.cost))
    return dw


class Layer(NamedTuple):
    """Views of a convolution's tensors, one of which is the result, to be filled in."""

    inputs: Array  # (groups, in channels, batch, *field)
    weights: Array  # (groups, out channels, in channels, *kernel)
    outputs: Array  # (groups, out channels, batch, *output field)
    axes: Sequence[Axis]
    is_backwards: bool = False

    @classmethod
    def of(cls, params: ConvParams, x: Array, w: Array, y: Array) -> "Layer":
        order = (1, 2, 0, *range(3, 3 + params.rank))
        inputs = split_groups(x, params.groups, params.in_channels).transpose(order)
        outputs = split_groups(y, params.groups, params.out_channels).transpose(order)
        return cls(inputs, w, outputs, params.axes)

    def backwards(self) -> "Layer":
        axes = [axis.input_gradient() for axis in self.axes]
        return Layer(self.outputs, self.weights.swapaxes(1, 2), self.inputs, axes, True)

    def cost(self, entry_cost: int = 1) -> float:
        """An estimate of the time taken, for choosing a direction."""
        split = [phases(axis) for axis in self.axes]
        count = prod(map(len, split))
        entries = prod(self.inputs.shape[:3]) * prod(
            sum(window.entries for window in windows) for windows in split
        )
        taps = prod(self.weights.shape[3:])
        weights_move = taps > 1 and (self.is_backwards or count > 1)
        return (
            entries
            * ((entry_cost if taps > 1 or entry_cost > 1 else 0) + self.outputs.shape[1] / 8)
            + weights_move * self.weights.size * WEIGHT_COST * min(count, 4)
            + count * PHASE_COST
        )


class Block(NamedTuple):
    """The inputs and outputs of one matrix product."""

    inputs: Array
    outputs: Array
    windows: Sequence[Window]

    def columns(self) -> Array:
        """(groups, in channels * taps, batch * outputs)"""
        positions = prod(self.outputs.shape[2:])
        return unfold(self.inputs, self.windows).reshape(len(self.inputs), -1, positions)


def _compute_output(layer: Layer, backwards: Layer) -> None:
    if layer.cost() <= backwards.cost(FOLD_COST):
        _gather(layer)
    else:
        _scatter(backwards)


def _gather(layer: Layer) -> None:
    for weights, blocks, is_first in _slabs(layer):
        matrix = _matrices(weights)
        for block in blocks:
            _store_product(matrix, block.columns(), block.outputs, add=not is_first)


def _scatter(layer: Layer) -> None:
    for weights, blocks, _ in _slabs(layer):
        matrix = _matrices(weights).mT
        for inputs, outputs, windows in blocks:
            shape = (*inputs.shape[:2], *weights.shape[3:], *outputs.shape[2:])
            fold(_product(matrix, _matrices(outputs)).reshape(shape), windows, inputs)


def _correlate(layer: Layer) -> None:
    for weights, blocks, _ in _slabs(layer):
        for number, block in enumerate(blocks):
            _store_product(_matrices(block.outputs), block.columns().mT, weights, add=number > 0)


def _matrices(values: Array) -> Array:
    """One matrix for each group, with a row for each channel."""
    return values.reshape(*values.shape[:2], -1)


def _product(left: Array, right: Array, out: Array | None = None) -> Array:
    # NumPy's matmul is slow when there is nothing to sum over.
    return (np.multiply if left.shape[2] == 1 else np.matmul)(left, right, out=out)


def _store_product(left: Array, right: Array, target: Array, add: bool) -> None:
    if add:
        target += _product(left, right).reshape(target.shape)
    elif target[0, 0].flags.c_contiguous:  # so its matrices are a view, and not a copy
        _product(left, right, out=_matrices(target))
    else:
        target[...] = _product(left, right).reshape(target.shape)


def _slabs(layer: Layer) -> Iterator[tuple[Array, Iterator[Block], bool]]:
    """Cut the weights into slabs, by phase, group and in channel.

    Each comes with the blocks that use it, and whether it is the first to touch their outputs.
    """
    if not (layer.inputs.size and layer.outputs.size):
        return
    groups, in_channels, batch = layer.inputs.shape[:3]
    for windows in product(*map(phases, layer.axes)):
        taps = [as_slice(window.taps) for window in windows]
        tap_count = prod(len(window.taps) for window in windows)
        channel_parts = _cut(in_channels, BLOCK_ROWS // tap_count)
        height = max(channel_parts[0].stop * tap_count, min(layer.outputs.shape[1], BLOCK_ROWS))
        sizes = [groups, batch, *(len(window.outputs) for window in windows)]
        group_parts, batch_parts, *field_parts = _cut_all(sizes, BLOCK_ENTRIES // height)
        parts = [
            [window.part(chosen) for chosen in cuts] if len(cuts) > 1 else [window]
            for window, cuts in zip(windows, field_parts)
        ]
        for some_groups, channels in product(group_parts, channel_parts):
            inputs, outputs = layer.inputs[some_groups, channels], layer.outputs[some_groups]
            blocks = _blocks(inputs, outputs, batch_parts, parts)
            yield layer.weights[some_groups, :, channels, *taps], blocks, channels.start == 0


def _blocks(
    inputs: Array, outputs: Array, batch_parts: list[slice], parts: list[list[Window]]
) -> Iterator[Block]:
    for samples, windows in product(batch_parts, product(*parts)):
        yield Block(
            inputs[:, :, samples, *[as_slice(window.inputs) for window in windows]],
            outputs[:, :, samples, *[as_slice(window.outputs) for window in windows]],
            windows,
        )


def _cut_all(sizes: Sequence[int], most: int) -> list[list[slice]]:
    """Cut a box into parts of at most `most` elements, keeping the last dimensions whole."""
    cuts = []
    for size in reversed(sizes):
        cuts.append(_cut(size, most))
        most //= size
    return cuts[::-1]


def _cut(size: int, most: int) -> list[slice]:
    """Cut range(size) into nearly equal parts of at most `most` elements, and at least one."""
    count = -(-size // max(most, 1))
    length = -(-size // count)
    return [slice(start, start + length) for start in range(0, size, length)]
