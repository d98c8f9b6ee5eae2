"""Convolutions and matrix products, each as one layer and a way to arrange its tensors."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import ceil, log, prod
from typing import Any, NamedTuple

import numpy as np

from convlab._support import ConvLabError
from convlab.conv import Array, Shape, convolution, matmul, transposed_convolution
from convlab.conv.formats import TENSOR_TYPES, type_name
from convlab.networks.network import Layer

EXACT_SUMS = 2**24  # float partials hold every integer up to this
LARGEST_CODE = 255  # a quantised value, once its zero point is taken off

Convolve = Callable[["Multiplication", Array, Array], Array]


class Arrangement(NamedTuple):
    """The same elements in another order: broadcast, reshaped, transposed and reshaped again."""

    broadcast_to: Shape
    split: Shape
    order: tuple[int, ...]
    shape: Shape

    def __call__(self, array: Array) -> Array:
        if array.shape != self.broadcast_to:
            array = np.broadcast_to(array, self.broadcast_to)
        return array.reshape(self.split).transpose(self.order).reshape(self.shape)

    @classmethod
    def reshaping(cls, old: Shape, new: Shape) -> "Arrangement":
        return cls(old, new, tuple(range(len(new))), new)


class Multiplication(NamedTuple):
    layer: Layer
    arrangements: tuple[Arrangement, Arrangement]  # of the two operands, for `layer.params`
    restore: Arrangement  # from the layer's output to the node's
    names: tuple[str, ...] = ()  # of the input, the weights and, unless it is "", what is added
    output: str = ""
    base: int = LARGEST_CODE + 1  # of the digits in which an input of integers goes through

    @property
    def passes(self) -> int:
        return ceil(log(LARGEST_CODE + 0.5, max(self.base, 2)))

    def with_exact_base(self, weights: Array | None) -> "Multiplication":
        """The largest base whose digits give sums that float holds exactly, with these weights."""
        weight = LARGEST_CODE * prod(self.layer.params.weights_shape[2:]) or 1
        if weights is not None:
            sizes = np.abs(self.arrangements[1](weights))
            weight = int(sizes.sum(axis=tuple(range(2, sizes.ndim)), dtype=float).max(initial=1))
        return self._replace(base=EXACT_SUMS // weight + 1)

    def exact_sums(self, first: Array, second: Array, convolve: Convolve) -> Array:
        """If sums could outgrow what float holds exactly, the input goes through digit by digit."""
        if self.base < 2:
            raise ConvLabError(
                f"the weights of one output add up to over {EXACT_SUMS:,}; split the layer"
            )
        total = np.zeros(self.layer.params.output_shape, np.int64)
        for place in (self.base**power for power in range(self.passes)):
            digits = np.sign(first) * (np.abs(first) // place % self.base)
            total += place * convolve(self, digits, second).astype(np.int64)
        return total


def nearest_type(dtype: str, notes: list[str]) -> str:
    if type_name(dtype) in TENSOR_TYPES:
        return type_name(dtype)
    nearest = "half" if dtype == "bfloat16" or dtype.startswith("float8") else "float"
    notes.append(f"Layers of {dtype} are read as {nearest}.")
    return nearest


def conv_product(
    name: str, data: Shape, weights: Shape, settings: Mapping[str, Any], transposed: bool = False
) -> Multiplication:
    """`settings` are keywords of `convolution`, or of `transposed_convolution`.

    Frameworks store weights as (out channels, in channels per group, *kernel), and a transposed
    layer's as (in channels, out channels per group, *kernel).
    """
    if len(data) != len(weights) or len(data) < 2:
        raise ConvLabError(
            f"the input has shape {data} and the weights {weights}; both need two "
            "dimensions and then one for each spatial axis"
        )
    groups = settings["groups"]
    total, per_group, *kernel = weights
    ins, outs = (total, per_group * groups) if transposed else (per_group * groups, total)
    build = transposed_convolution if transposed else convolution
    params = build(data[2:], kernel, batch=data[0], in_channels=ins, out_channels=outs, **settings)
    if data[1] != ins:
        raise ConvLabError(
            f"the input has {data[1]} channels, but weights of shape {weights} with "
            f"groups={groups} need {ins}; correct the model or its input shape"
        )
    split = (groups, total // groups, per_group, *kernel)
    order = (0, *((2, 1) if transposed else (1, 2)), *range(3, len(split)))
    stored = Arrangement(weights, split, order, params.weights_shape)
    restore = Arrangement.reshaping(params.output_shape, params.output_shape)
    return Multiplication(Layer(name, params), (Arrangement.reshaping(data, data), stored), restore)


def matrix_product(
    name: str, left: Shape, right: Shape, dtype: str, turned: tuple[int, int] = (0, 0)
) -> Multiplication:
    """NumPy's `left @ right`, with `right` as the weights. A lone matrix may be `turned` first.

    Each matrix on the right is a group, and all the rows that meet it are the batch. A vector is a
    row on the left, and a column on the right.
    """
    first, second = (shape[::-1] if turn else shape for shape, turn in zip((left, right), turned))
    stacks = zip(first[-3::-1], second[-3::-1])
    do_stack = all(one == other or 1 in (one, other) for one, other in stacks)
    if not (first and second and first[-1] == second[-2:][0] and do_stack):
        raise ConvLabError(
            f"shapes {first} and {second} cannot be multiplied; correct the model or its inputs"
        )
    stack = np.broadcast_shapes(first[:-2], second[:-2])
    kept = first[-2:-1], second[1:][-1:]
    rows, columns, inner, rank = prod(kept[0]), prod(kept[1]), first[-1], len(stack)
    own = (1,) * (rank - len(second[:-2])) + second[:-2]
    batched = (*(axis for axis in range(rank) if own[axis] == 1), rank)
    order = (*batched, *(axis for axis in range(rank) if own[axis] != 1), rank + 1)
    sizes = tuple((*stack, rows, columns)[axis] for axis in order)
    groups = prod(own)
    params = matmul(prod(sizes[: len(batched)]), inner, columns, groups=groups, dtype=dtype)
    whole, stored = (*stack, rows, inner), params.weights_shape
    data = Arrangement(whole, whole, order, params.input_shape)
    weights = Arrangement(right, (groups, inner, columns), (0, 2, 1), stored)
    if turned[0]:
        data = Arrangement(left, left, (1, 0), params.input_shape)
    if turned[1]:
        weights = Arrangement.reshaping(right, stored)
    back = tuple(order.index(axis) for axis in range(rank + 2))
    restore = Arrangement(params.output_shape, sizes, back, (*stack, *kept[0], *kept[1]))
    return Multiplication(Layer(name, params), (data, weights), restore)


def with_values(
    product: Multiplication, weights: Array | None, addend: Array | None, notes: list[str]
) -> Layer:
    """The layer with its weights, and with what is added, if that is the same for every row."""
    bias = None
    if addend is not None:
        rows = addend.reshape(prod(addend.shape[:-1]), prod(addend.shape[-1:]))
        if len(rows) and (rows[1:] == rows[0]).all():
            bias = np.resize(rows[0], product.layer.params.bias_shape)
        else:
            notes.append("A term added to a matrix product differs by row, so it is left out.")
    arranged = None if weights is None else product.arrangements[1](weights)
    return replace(product.layer, weights=arranged, bias=bias)
