"""The loops of a convolution that a kernel might cut into blocks or slices."""

from math import prod
from typing import NamedTuple

import numpy as np

from convlab.conv.operations import Array
from convlab.conv.params import ConvParams, Shape
from convlab.verifier.cases.layers import COUNTS, Size


class Loop(NamedTuple):
    """A loop that a kernel might cut into blocks: over these axes of a tensor, flattened.

    Axes count in (batch, groups, channels, *field) or (groups, out, in, *kernel), and ... stands
    for the whole field. `size` is a size of the layer that the loop's length is a multiple of.
    """

    label: str
    tensor: str
    axes: tuple
    size: Size

    def lengths(self, params: ConvParams) -> list[int]:
        """`split_shape`, with 1 for the axes that the loop does not run over."""
        shape = split_shape(params, self.tensor)
        field = range(3, len(shape))
        axes = [a for axis in self.axes for a in (field if axis is ... else [axis % len(shape)])]
        return [length if axis in axes else 1 for axis, length in enumerate(shape)]

    def length(self, params: ConvParams) -> int:
        return prod(self.lengths(params)) if self.exists(params) else 0

    def places(self, params: ConvParams) -> Array:
        """Each element's place in the loop, in a shape that broadcasts to `split_shape`."""
        return np.arange(prod(lengths := self.lengths(params))).reshape(lengths)

    def exists(self, params: ConvParams) -> bool:
        return self.size.name in COUNTS or -params.rank <= self.size.axis < params.rank

    def spread(self, params: ConvParams, values: Array) -> Array:
        """One value for each place in the loop, as an array of the tensor's own shape."""
        full = np.broadcast_to(values, split_shape(params, self.tensor))
        return full.reshape(getattr(params, f"{self.tensor}_shape"))

    def remainder(self, params: ConvParams, block: int) -> Array:
        if not self.exists(params):
            return self.spread(params, np.array(False))
        index = self.places(params)
        return self.spread(params, index >= index.size - index.size % block)


def split_shape(params: ConvParams, tensor: str) -> Shape:
    if tensor == "weights":
        return params.weights_shape
    batch, channels, *field = getattr(params, f"{tensor}_shape")
    return batch, params.groups, channels // params.groups, *field


def _field_loops(tensor: str) -> list[Loop]:
    name = {"input": "field", "output": "output_field", "weights": "kernel"}[tensor]
    what = "taps" if tensor == "weights" else f"{tensor} positions"
    places = {-1: "last", 0: "first", -2: "last but one"}
    return [
        Loop(f"{what} along the {place} axis", tensor, (axis or 3,), Size(name, axis))
        for axis, place in places.items()
    ] + [Loop(f"{what}, flattened", tensor, (...,), Size(name))]


def result_loops(tensor: str) -> list[Loop]:
    ins, outs = Size("in_channels"), Size("out_channels")
    if tensor == "weights":
        return [
            Loop("output channels", tensor, (1,), outs),
            Loop("input channels", tensor, (2,), ins),
            Loop("output channels of all groups", tensor, (0, 1), outs),
            Loop("groups", tensor, (0,), Size("groups")),
            *_field_loops(tensor),
            Loop("input channels and taps, flattened", tensor, (2, ...), ins),
            Loop("weights, flattened", tensor, (0, 1, 2, ...), ins),
        ]
    channels, field = ins if tensor == "input" else outs, _field_loops(tensor)
    return [
        Loop(f"{tensor} channels", tensor, (2,), channels),
        Loop(f"{tensor} channels of all groups", tensor, (1, 2), channels),
        *field,
        Loop("batch items", tensor, (0,), Size("batch")),
        Loop("groups", tensor, (1,), Size("groups")),
        Loop(f"batch and {tensor} positions, flattened", tensor, (0, ...), field[0].size),
        Loop(f"{tensor}, flattened", tensor, (0, 1, 2, ...), field[0].size),
    ]


def summed_loops(operation: str) -> list[Loop]:
    """Loops over the terms of the sums, the main one first. All are over the second operand."""
    if operation == "weight_gradient":
        flat = Loop("batch and output positions", "output", (0, ...), Size("batch"))
        return [
            Loop("batch items", "output", (0,), Size("batch")),
            flat,
            *_field_loops("output")[::-1],
        ]
    axis, name = (2, "in") if operation == "forward" else (1, "out")
    size = Size(f"{name}_channels")
    return [
        Loop(f"{name}put channels", "weights", (axis,), size),
        Loop(f"{name}put channels and taps", "weights", (axis, ...), size),
        Loop(f"{name}put channels of all groups", "weights", (0, axis), size),
        *_field_loops("weights"),
    ]
