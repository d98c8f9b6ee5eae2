"""The reference, written to be quick: matrix products on blocks that fit in the cache.

An axis's taps can be handled on either side of the product. Unfolding the input gives every output
a column of all that it reads. Or each input is multiplied by every tap, and the products are folded
into the output. The axes before `split` take the second way, and the rest the first:

    output = fold(weights @ unfold(input))
    weight gradient = unfold(output gradient) @ unfold(input).T

A split of 0 is the classic im2col. Folding every axis suits transposed layers, and never meets
their zeros. A depthwise 7x7 layer is split in the middle, and moves 7 + 7 copies rather than 49.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from convlab.conv.fast.columns import Window, Windows, as_slice, fold, phases, unfold
from convlab.conv.geometry import Axis
from convlab.conv.operations import Array, shapes, split_groups
from convlab.conv.params import ConvParams

BLOCK_ENTRIES = 2**20  # in a matrix of columns: large enough to hide Python's share
BLOCK_ROWS = 1024  # enough for a product to run at full speed, leaving room for many columns
BLOCK_COLUMNS = 1024  # likewise; copying samples side by side to get more is not worth it

# Rough costs for choosing a split, in units of unfolding one entry. They never change a result.
FOLD_COST = 1.75
ROW_COST = 30  # starting on a row, when the last axis is folded
MULTIPLY_COST = 0.1
WEIGHT_COST = 3
PHASE_COST = 100_000

TENSOR_COPIES = 3  # a tensor, a rearranged part of it, and that part ready for a product
BLOCK_COPIES = 4  # columns on both sides of a product, and two stages of unfolding or folding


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
        # With one tap, columns are no larger than their tensor, and often just a view of it.
        out_cut = _cut(out_channels, BLOCK_ROWS // out_taps if out_taps > 1 else out_channels)
        in_cut = _cut(in_channels, BLOCK_ROWS // in_taps if in_taps > 1 else in_channels)
        sides = [(out_cut.step, out_taps), (in_cut.step, in_taps)]
        group_cut, *cuts = _cut_positions(groups, batch, windows, sides)
        for some, outs, ins in _parts([group_cut, out_cut, in_cut]):
            weights = layer.weights[some, outs, ins, *taps].transpose(order)
            inputs, outputs = layer.inputs[some, ins], layer.outputs[some, outs]
            yield Slab(weights, _blocks(inputs, outputs, windows, split, cuts), ins.start == 0)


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


def _cut_positions(
    groups: int, batch: int, windows: Sequence[Window], sides: Sequence[tuple[int, int]]
) -> list[range]:
    """Cuts of the groups, the batch and each axis, given the (channels, taps) of both sides."""
    unfolded_rows = max(channels * taps if taps > 1 else 1 for channels, taps in sides)
    field = [len(window.outputs) for window in windows]
    # Small fields share a block. That copies even a side with one tap, so its rows count too.
    rows = max(unfolded_rows, *(min(channels, BLOCK_ROWS) for channels, _ in sides))
    positions = prod(field)
    entries = rows * positions
    samples = BLOCK_ENTRIES // entries
    if unfolded_rows == 1:
        samples = min(samples, BLOCK_COLUMNS // positions)
    # More samples make a larger, quicker product. More groups only make more products, so they
    # stop at a quarter of a block, which stays in a nearer cache.
    group_cut = _cut(groups, BLOCK_ENTRIES // 4 // (entries * batch))
    return [group_cut, _cut(batch, samples), *_cut_box(field, BLOCK_ENTRIES // unfolded_rows)]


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


def forward(params: ConvParams, x: Array, w: Array) -> Array:
    y = np.empty(params.output_shape)
    layer = _layer(params, x, w, y)
    if _is_mostly_weights(params):
        _convolve(layer.by_out_channel(), params.rank)
    else:
        _convolve(layer, _best_split(layer, stored=0, folds=True))
    return y


def input_gradient(params: ConvParams, dy: Array, w: Array) -> Array:
    dx = np.empty(params.input_shape)
    layer = _layer(params, dx, w, dy)
    if _is_mostly_weights(params):
        shares = np.empty((params.out_channels, *layer.inputs.shape[1:]))
        _convolve(layer.by_out_channel()._replace(inputs=shares).backwards(), 0)
        layer.inputs[0] = shares.sum(axis=0)
    else:
        layer = layer.backwards()
        _convolve(layer, _best_split(layer, stored=params.rank, folds=True))
    return dx


def weight_gradient(params: ConvParams, x: Array, dy: Array) -> Array:
    dw = np.empty(params.weights_shape)
    layer = _layer(params, x, dw, dy)
    if _is_mostly_weights(params):
        _correlate(layer.by_out_channel().backwards(), 0)
    else:
        _correlate(layer, _best_split(layer, stored=0, folds=False))
    return dw


def working_elements(params: ConvParams) -> int:
    """The most float64 elements that an operation holds at once, with its operands and result."""
    tensors = sum(prod(shape) for shape in shapes(params, "forward"))
    longest = prod(map(max, params.field, params.output_field))
    channels = params.groups * max(params.in_channels, params.out_channels)
    all_columns = params.batch * channels * prod(params.kernel) * longest
    return TENSOR_COPIES * tensors + BLOCK_COPIES * min(all_columns, BLOCK_ENTRIES)


def _is_mostly_weights(params: ConvParams) -> bool:
    """Is this a transposed layer with so few inputs that reordering its weights would not pay?"""
    field = prod(params.field)
    is_growing = field < prod(params.output_field)
    return params.groups == 1 and is_growing and params.batch * field <= prod(params.kernel)


def _layer(params: ConvParams, x: Array, w: Array, y: Array) -> Tensors:
    order = (1, 2, 0, *range(3, 3 + params.rank))
    inputs = split_groups(x, params.groups, params.in_channels).transpose(order)
    outputs = split_groups(y, params.groups, params.out_channels).transpose(order)
    return Tensors(inputs, w, outputs, params.axes)


def _best_split(layer: Tensors, stored: int, folds: bool) -> int:
    """The split that looks quickest. The `stored` one can use the weights as they lie."""
    if prod(layer.weights.shape[3:]) == 1:
        return 0
    splits = range(len(layer.axes) + 1)
    return min(splits, key=lambda split: _cost(layer, split, split == stored, folds))


def _cost(layer: Tensors, split: int, is_stored: bool, folds: bool) -> float:
    groups, inputs, batch = layer.inputs.shape[:3]
    outputs = layer.outputs.shape[1]
    products, phase_count = inputs * outputs, 1
    for axis, windows in enumerate(layer.phases(split)):
        entries = sum(window.entries for window in windows)
        positions = sum(len(window.outputs) for window in windows)
        inputs *= positions if axis < split else entries
        outputs *= entries if axis < split else positions
        products *= entries
        phase_count *= len(windows)
    if folds and split:
        rows_per_entry = 1 / max(layer.inputs.shape[-1], 1) if split == len(layer.axes) else 0
        outputs *= FOLD_COST + ROW_COST * rows_per_entry
    passes_over_weights = 2 if phase_count > 1 else 0 if is_stored else 1
    return (
        groups * batch * (inputs + outputs + products * MULTIPLY_COST)
        + passes_over_weights * layer.weights.size * WEIGHT_COST
        + phase_count * PHASE_COST
    )


def _convolve(layer: Tensors, split: int) -> None:
    if split or not layer.reaches_all(split, "outputs"):
        layer.outputs.fill(0)
    for slab in slabs(layer, split):
        groups, *rows = slab.weights.shape[: 2 + split]
        matrix = slab.weights.reshape(groups, prod(rows), -1)
        for inputs, outputs in slab.blocks:
            if split:
                _fold_product(matrix, _columns(inputs), outputs)
            else:
                _store_product(matrix, _columns(inputs), outputs.values, add=not slab.is_first)


def _correlate(layer: Tensors, split: int) -> None:
    if not layer.reaches_all(split, "taps"):
        layer.weights.fill(0)
    for slab in slabs(layer, split):
        for number, (inputs, outputs) in enumerate(slab.blocks):
            _store_product(_columns(outputs), _columns(inputs).mT, slab.weights, add=number > 0)


def _columns(side: Side) -> Array:
    """(groups, channels * taps, batch * positions)"""
    columns = unfold(side.values, side.windows)
    if not columns[0, 0].flags.c_contiguous:  # BLAS cannot read rows that overlap or have gaps
        columns = columns.copy()
    return columns.reshape(len(columns), prod(columns.shape[1 : 2 + len(side.windows)]), -1)


def _fold_product(left: Array, right: Array, target: Side) -> None:
    groups, channels, batch, *field = target.values.shape
    for axis, window in target.windows.items():
        field[axis] = len(window.outputs)
    taps = [len(window.taps) for window in target.windows.values()]
    columns = _product(left, right).reshape(groups, channels, *taps, batch, *field)
    fold(columns, target.windows, target.values)


def _store_product(left: Array, right: Array, target: Array, add: bool) -> None:
    if add:
        target += _product(left, right).reshape(target.shape)
    elif left.shape[1] == target.shape[1] and target[0, 0].flags.c_contiguous:
        _product(left, right, out=target.reshape(*left.shape[:2], -1))  # a view, not a copy
    else:
        target[...] = _product(left, right).reshape(target.shape)


def _product(left: Array, right: Array, out: Array | None = None) -> Array:
    """One matrix product for each group, steering round sums of one term, where NumPy is slow."""
    rows, (terms, columns) = left.shape[1], right.shape[1:]
    if terms == 1 and min(rows, columns) <= 2:
        return np.multiply(left, right, out=out)
    if terms == 1:  # NumPy hands a sum to BLAS only if it has a second term, so add one of zero
        left = np.concatenate([left, np.zeros(left.shape)], axis=2)
        right = np.concatenate([right, np.zeros(right.shape)], axis=1)
    return np.matmul(left, right, out=out)
