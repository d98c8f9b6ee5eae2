"""The way from a user's operation, through rewrites, to the convolution that tiles run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlab._support import ConvLabError, Drawable, require_memory
from convlab.conv import TENSORS, Array, Axis, ConvParams, Line, checked, operations
from convlab.conv.operations import merge_groups, split_groups
from convlab.planner.rewriting.problem import Problem
from convlab.planner.rewriting.rewrites import FIELD, Rewrite, SwapOperands

INPUT, WEIGHTS = 0, 1  # the two roles of an operand


@dataclass(frozen=True)
class Crop(Rewrite):
    """Leave out the elements that take part in nothing. Every chain of rewrites starts here."""

    # The input gradient meets the taps in reverse. Turning them round as the weights are
    # transposed leaves an unflipped convolution.
    reverse_kernel: bool

    def problem(self, problem: Problem) -> Problem:
        def cropped(line: Line, order: int = 1) -> Line:
            return Line(line.count, range(line.count), line.positions[::order])

        order = -1 if self.reverse_kernel else 1
        axes = (Axis(cropped(x), cropped(k, order), cropped(y)) for x, k, y in problem.axes)
        return problem._replace(axes=tuple(axes))

    def input(self, problem: Problem, values: Array, fill: Any) -> Array:
        return _live(values, [axis.input for axis in problem.axes])

    def weights(self, problem: Problem, values: Array, fill: Any) -> Array:
        values = _live(values, [axis.kernel for axis in problem.axes])
        return np.flip(values, tuple(range(FIELD, values.ndim))) if self.reverse_kernel else values

    def output(self, problem: Problem, values: Array, fill: Any) -> Array:
        lines = [axis.output for axis in problem.axes]
        widths = [(0, 0)] * FIELD + [(y.indices.start, y.size - y.indices.stop) for y in lines]
        return np.pad(values, widths, constant_values=fill) if np.any(widths) else values


@dataclass(frozen=True, repr=False)
class Rewritten(Drawable):
    """An operation on `original`, as the forward pass of the convolution `params`."""

    original: ConvParams
    operation: str
    rewrites: tuple[Rewrite, ...]

    @property
    def params(self) -> ConvParams:
        """The parameters after all the rewrites."""
        counts = self.problem._asdict()
        return self.original.with_axes(counts.pop("axes"), **counts)

    def operands(self, first: ArrayLike, second: ArrayLike) -> tuple[Array, Array]:
        """The input and weights for `params`, from the operation's own two operands."""
        elements = self.problem.input_elements + self.problem.weight_elements
        require_memory("rewriting these operands", 16 * elements)
        tensors = TENSORS[self.operation]
        by_role = dict(
            self.carry(which, checked(self.original, tensors[which], operand), 0)
            for which, operand in enumerate((first, second))
        )
        return merge_groups(by_role[INPUT]), by_role[WEIGHTS]

    def result(self, output: ArrayLike) -> Array:
        """The operation's result, from the output of `params`."""
        values = checked(self.params, "output", output)
        return self.carry_back(split_groups(values, *self.params.weights_shape[:2]), 0)

    @property
    def problem(self) -> Problem:
        return self.problems[-1]

    def carry(self, which: int, values: Array, fill: Any) -> tuple[int, Array]:
        """Send operand 0 or 1 through the rewrites. Return the role that it ends up in, too."""
        role, start = which, self.problems[0]
        values = operations.forward_operand(self.original, self.operation, which, values)
        if role == INPUT:
            values = split_groups(values, start.groups, start.in_channels)
        for rewrite, problem in zip(self._chain, self.problems):
            values = (rewrite.weights if role else rewrite.input)(problem, values, fill)
            role ^= isinstance(rewrite, SwapOperands)
        return role, values

    def carry_back(self, values: Array, fill: Any) -> Array:
        for rewrite, problem in reversed(list(zip(self._chain, self.problems))):
            values = rewrite.output(problem, values, fill)
        return operations.forward_result(self.original, self.operation, merge_groups(values))

    @property
    def _chain(self) -> tuple[Rewrite, ...]:
        return (Crop(reverse_kernel=self.operation == "input_gradient"), *self.rewrites)

    @cached_property
    def problems(self) -> list[Problem]:
        """The problem before each link of the chain, and after the last."""
        params = operations.as_forward(self.original, self.operation)
        axes = tuple(axis.canonical() for axis in params.axes)
        made = [Problem(params.batch, params.groups, params.in_channels, params.out_channels, axes)]
        for rewrite in self._chain:
            rewrite.check(made[-1])
            made.append(rewrite.problem(made[-1]))
        return made

    def __repr__(self) -> str:
        return f"{', '.join(map(str, self.rewrites)) or 'no rewrite'} gives {self.params!r}"


def rewrite(params: ConvParams, *rewrites: Rewrite, operation: str = "forward") -> Rewritten:
    """Apply rewrites from `convlab.rewrites`, in order, to one operation of a layer."""
    for each in rewrites:
        if not isinstance(each, Rewrite):
            raise ConvLabError(f"{each!r} is no rewrite; try convlab.rewrites.ExpandDims([0])")
    if Rewritten(operations.check_params(params), operation, ()).problem.is_empty:
        raise ConvLabError("this convolution multiplies nothing, so there is nothing to rewrite")
    rewritten = Rewritten(params, operation, rewrites)
    _ = rewritten.problem  # a rewrite that does not apply is rejected now, not on first use
    return rewritten


def _live(values: Array, lines: list[Line]) -> Array:
    field = tuple(slice(line.indices.start, line.indices.stop) for line in lines)
    return values[(slice(None),) * FIELD + field]
