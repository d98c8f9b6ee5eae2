"""Rewrites: each turns a convolution into another that gives the same values.

A rewrite only indexes, reshapes and fills, so it can carry anything that is stored per element:
the simulator sends tile numbers through the same code as values.

Arrays here keep groups apart. Input and output are (batch, groups, channels, *field), and
weights are (groups, out channels, in channels, *kernel). Every method takes the problem as it
was before the rewrite.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from math import prod
from typing import Any, ClassVar

import numpy as np

from convlab._support import ConvLabError, is_list, whole_number
from convlab.conv import Array, Axis, Line
from convlab.planner.rewriting.problem import Problem, is_pointwise

FIELD = 3  # where the field axes start, in all three tensors


class Effort(IntEnum):
    """What it takes to bring a tensor into the form that the tiles need."""

    NONE = 0  # it is only looked at in another way
    COPY = 1  # each tile copies its own share, to add zeros or to transpose it
    MOVE = 2  # elements change tiles, and are then copied into a new order


Efforts = tuple[Effort, Effort, Effort]  # for input, weights and output
FREE = (Effort.NONE, Effort.NONE, Effort.NONE)


class Rewrite:
    """The rewrite that changes nothing. Each real one overrides what it does change."""

    name: ClassVar[str] = ""  # as PopLibs spells it

    def check(self, problem: Problem) -> None:
        """Reject a problem that this rewrite cannot be applied to."""

    def problem(self, problem: Problem) -> Problem:
        return problem

    def efforts(self, problem: Problem) -> Efforts:
        return FREE

    def input(self, problem: Problem, values: Array, fill: Any) -> Array:
        return values

    def weights(self, problem: Problem, values: Array, fill: Any) -> Array:
        return values

    def output(self, problem: Problem, values: Array, fill: Any) -> Array:
        """Map the rewritten convolution's output back."""
        return values

    def __str__(self) -> str:
        settings = (list(each) if is_list(each) else each for each in vars(self).values())
        return " ".join(map(str, [self.name, *settings]))


@dataclass(frozen=True)
class _OnDims(Rewrite):
    dims: tuple[int, ...]

    def __post_init__(self) -> None:
        given = self.dims if is_list(self.dims) else [self.dims]
        dims = dict.fromkeys(whole_number(f"a dim of {self.name}", dim) for dim in given)
        object.__setattr__(self, "dims", tuple(dims))

    def check(self, problem: Problem) -> None:
        for dim in self.dims:
            if dim >= len(problem.axes):
                raise ConvLabError(
                    f"{self.name} names dim {dim}, but the field has {len(problem.axes)} dims, "
                    "counted from 0"
                )
            if rule := self.objection(problem.axes[dim]):
                raise ConvLabError(f"{self.name} cannot take dim {dim}: it needs {rule}")

    @staticmethod
    def objection(axis: Axis) -> str | None:
        return None


@dataclass(frozen=True)
class ExtraFieldDims(Rewrite):
    """Put dims of size 1 in front of the field."""

    count: int = 1
    name = "extraFieldDims"

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", whole_number("the count of extraFieldDims", self.count))

    def problem(self, problem: Problem) -> Problem:
        return problem._replace(axes=(Axis.pointwise(1),) * self.count + problem.axes)

    def input(self, problem: Problem, values: Array, fill: Any) -> Array:
        return np.expand_dims(values, tuple(range(FIELD, FIELD + self.count)))

    weights = input

    def output(self, problem: Problem, values: Array, fill: Any) -> Array:
        return values.squeeze(tuple(range(FIELD, FIELD + self.count)))


class DilatePostConv(_OnDims):
    """With a single tap, dilate the output instead of the input, and skip all the zeros."""

    name = "dilatePostConv"

    @staticmethod
    def objection(axis: Axis) -> str | None:
        return None if axis.kernel.size == axis.output.step == 1 else "kernel size 1 and stride 1"

    def problem(self, problem: Problem) -> Problem:
        sizes = (problem.axes[dim].input.size for dim in self.dims)
        return problem.with_axes(self.dims, [Axis.pointwise(size) for size in sizes])

    def output(self, problem: Problem, values: Array, fill: Any) -> Array:
        for dim in self.dims:
            inputs, _, outputs = problem.axes[dim]
            values = pick(values, FIELD + dim, inputs, np.asarray(outputs.positions), fill)
        return values


@dataclass(frozen=True)
class SwapOperands(Rewrite):
    """Let input and kernel trade places, and with them batch and output channels."""

    name = "swapOperands"

    def problem(self, problem: Problem) -> Problem:
        axes = tuple(axis.swapped().at_origin() for axis in problem.axes)
        return problem._replace(batch=problem.out_channels, out_channels=problem.batch, axes=axes)

    def efforts(self, problem: Problem) -> Efforts:
        return (Effort.MOVE, Effort.MOVE, Effort.MOVE)

    def input(self, problem: Problem, values: Array, fill: Any) -> Array:
        return values.swapaxes(0, 1)

    weights = input

    def output(self, problem: Problem, values: Array, fill: Any) -> Array:
        return values.swapaxes(0, 2)


class ExpandDims(_OnDims):
    """im2col: give every tap its own input channel, holding the inputs that it passes over."""

    name = "expandDims"

    def problem(self, problem: Problem) -> Problem:
        axes = [problem.axes[dim] for dim in self.dims]
        in_channels = problem.in_channels * prod(axis.kernel.size for axis in axes)
        problem = problem._replace(in_channels=in_channels)
        return problem.with_axes(self.dims, [Axis.pointwise(axis.output.size) for axis in axes])

    def efforts(self, problem: Problem) -> Efforts:
        if all(is_pointwise(problem.axes[dim]) for dim in self.dims):
            return FREE
        return (Effort.MOVE, Effort.NONE, Effort.NONE)

    def input(self, problem: Problem, values: Array, fill: Any) -> Array:
        for dim in sorted(self.dims):
            inputs, taps, outputs = problem.axes[dim]
            positions = np.add.outer(taps.positions, outputs.positions)
            values = merge(pick(values, FIELD + dim, inputs, positions, fill), FIELD + dim, into=2)
        return values

    def weights(self, problem: Problem, values: Array, fill: Any) -> Array:
        return _into_channels(values, self.dims)


class OutChanFlattenDims(_OnDims):
    """Turn a dim into a dense matrix: its inputs and its outputs all become channels."""

    name = "outChanFlattenDims"

    def problem(self, problem: Problem) -> Problem:
        axes = [problem.axes[dim] for dim in self.dims]
        return problem._replace(
            in_channels=problem.in_channels * prod(axis.input.size for axis in axes),
            out_channels=problem.out_channels * prod(axis.output.size for axis in axes),
        ).with_axes(self.dims, [Axis.pointwise(1)] * len(axes))

    def efforts(self, problem: Problem) -> Efforts:
        if all(line.size == 1 for dim in self.dims for line in problem.axes[dim]):
            return FREE
        return (Effort.NONE, Effort.MOVE, Effort.MOVE)

    def input(self, problem: Problem, values: Array, fill: Any) -> Array:
        return _into_channels(values, self.dims)

    def weights(self, problem: Problem, values: Array, fill: Any) -> Array:
        for dim in sorted(self.dims):
            inputs, taps, outputs = problem.axes[dim]
            positions = np.subtract.outer(inputs.positions, outputs.positions)
            values = merge(pick(values, FIELD + dim, taps, positions, fill), FIELD + dim, into=2)
            values = np.expand_dims(merge(values, FIELD + dim, into=1), FIELD + dim)
        return values

    def output(self, problem: Problem, values: Array, fill: Any) -> Array:
        for dim in sorted(self.dims, reverse=True):
            size = problem.axes[dim].output.size
            values = unmerge(values.squeeze(FIELD + dim), 2, size, to=FIELD + dim)
        return values


class FlattenDims(_OnDims):
    """Merge the batch and these pointwise field dims into the last of them: one long row."""

    name = "flattenDims"

    @staticmethod
    def objection(axis: Axis) -> str | None:
        return None if is_pointwise(axis) else "kernel size 1 and no stride, dilation or flip"

    def problem(self, problem: Problem) -> Problem:
        if not self.dims:
            return problem
        length = problem.batch * prod(problem.axes[dim].input.size for dim in self.dims)
        axes = [Axis.pointwise(1)] * (len(self.dims) - 1) + [Axis.pointwise(length)]
        return problem._replace(batch=1).with_axes(sorted(self.dims), axes)

    def input(self, problem: Problem, values: Array, fill: Any) -> Array:
        merged, last = self._places()
        values = np.moveaxis(values, merged, last)
        kept = values.shape[: values.ndim - len(merged)]
        values = values.reshape(*kept, *(1,) * (len(merged) - 1), -1)
        return np.moveaxis(values, last, merged)

    def output(self, problem: Problem, values: Array, fill: Any) -> Array:
        merged, last = self._places()
        values = np.moveaxis(values, merged, last)
        sizes = (problem.axes[dim].output.size for dim in sorted(self.dims))
        values = values.reshape(*values.shape[: values.ndim - len(merged)], problem.batch, *sizes)
        return np.moveaxis(values, last, merged)

    def _places(self) -> tuple[list[int], range]:
        merged = [0, *(FIELD + dim for dim in sorted(self.dims))]
        return merged, range(-len(merged), 0)


@dataclass(frozen=True)
class CombineGroups(Rewrite):
    """Merge `factor` groups into one, with their weights on the diagonal and zeros elsewhere."""

    factor: int
    name = "combineConvGroupsFactor"

    def __post_init__(self) -> None:
        object.__setattr__(self, "factor", whole_number(self.name, self.factor, minimum=1))

    def problem(self, problem: Problem) -> Problem:
        return problem._replace(
            groups=-(-problem.groups // self.factor),
            in_channels=problem.in_channels * self.factor,
            out_channels=problem.out_channels * self.factor,
        )

    def efforts(self, problem: Problem) -> Efforts:
        has_spare_groups = problem.groups % self.factor
        return (Effort.COPY if has_spare_groups else Effort.NONE, Effort.COPY, Effort.NONE)

    def input(self, problem: Problem, values: Array, fill: Any) -> Array:
        values = round_up(values, {1: self.factor}, fill)
        return values.reshape(len(values), -1, self.factor * values.shape[2], *values.shape[FIELD:])

    def weights(self, problem: Problem, values: Array, fill: Any) -> Array:
        values = round_up(values, {0: self.factor}, fill)
        groups, outputs, inputs, *kernel = values.shape
        shape = (groups // self.factor, self.factor, outputs, self.factor, inputs, *kernel)
        blocks = np.full(shape, fill, values.dtype)
        for member in range(self.factor):
            blocks[:, member, :, member] = values[member :: self.factor]
        return blocks.reshape(-1, self.factor * outputs, self.factor * inputs, *kernel)

    def output(self, problem: Problem, values: Array, fill: Any) -> Array:
        values = values.reshape(len(values), -1, problem.out_channels, *values.shape[FIELD:])
        return values[:, : problem.groups]


EXPANSIONS = (ExpandDims, OutChanFlattenDims)


def _into_channels(values: Array, dims: tuple[int, ...]) -> Array:
    for dim in sorted(dims):
        values = np.expand_dims(merge(values, FIELD + dim, into=2), FIELD + dim)
    return values


def pick(values: Array, axis: int, line: Line, positions: Array, fill: Any) -> Array:
    """Replace `axis` by the elements of `line` at `positions`, and `fill` where it has none."""
    index, between = np.divmod(positions - line.positions[0], line.step)
    missing = (between != 0) | (index < 0) | (index >= line.size)
    picked = np.take(values, index, axis, mode="clip")
    picked[(slice(None),) * axis + (missing,)] = fill
    return picked


def merge(values: Array, axis: int, into: int) -> Array:
    """Fold `axis` into the earlier axis `into`, as its faster-changing part."""
    values = np.moveaxis(values, axis, into + 1)
    return values.reshape(*values.shape[:into], -1, *values.shape[into + 2 :])


def unmerge(values: Array, axis: int, size: int, to: int) -> Array:
    """Undo `merge`: take a faster-changing part of this `size` out of `axis`."""
    values = values.reshape(*values.shape[:axis], -1, size, *values.shape[axis + 1 :])
    return np.moveaxis(values, axis + 1, to)


def round_up(values: Array, multiples: Mapping[int, int], fill: Any) -> Array:
    """Pad the end of each of these axes until its size is a multiple of the number given."""
    widths = [(0, -size % multiples.get(axis, 1)) for axis, size in enumerate(values.shape)]
    return np.pad(values, widths, constant_values=fill) if np.any(widths) else values
