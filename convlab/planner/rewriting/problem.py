"""A convolution as the planner sees it: sizes and geometry, with nothing idle at the ends."""

from collections.abc import Sequence
from functools import lru_cache
from math import gcd, prod
from typing import NamedTuple

from convlab.conv import Axis
from convlab.planner.arithmetic import Amount


class Span(NamedTuple):
    """One axis in plain numbers, with every line running upwards.

    Output `o` and tap `t` read position `o * stride + t * tap_step`.
    Input `i` sits at position `padding + i * input_step`.
    """

    inputs: int
    taps: int
    outputs: int
    input_step: int
    tap_step: int
    stride: int
    padding: int

    @classmethod
    @lru_cache(maxsize=1024)
    def of(cls, axis: Axis) -> "Span":
        sizes, steps = (line.size for line in axis), (abs(line.step) for line in axis)
        return cls._make((*sizes, *steps, axis.input.lowest))

    @property
    def period(self) -> int:
        """A tap finds a real input, and not a dilation zero, at one output in this many."""
        return self.input_step // gcd(self.input_step, self.stride)

    def window(self, outputs: Amount, taps: Amount) -> Amount:
        """How many positions lie under this many neighbouring outputs and taps."""
        return outputs * self.stride + (taps * self.tap_step + (1 - self.stride - self.tap_step))


class Problem(NamedTuple):
    batch: int
    groups: int
    in_channels: int
    out_channels: int
    axes: tuple[Axis, ...]

    @property
    def is_empty(self) -> bool:
        return 0 in self[:4] or any(axis.is_empty for axis in self.axes)

    @property
    def is_matmul(self) -> bool:
        """Whether the field and the kernel are a single element, which leaves two matrices."""
        return all(line.size == 1 for axis in self.axes for line in axis)

    @property
    def taps(self) -> int:
        return prod(axis.kernel.size for axis in self.axes)

    @property
    def input_elements(self) -> int:
        field = prod(axis.input.size for axis in self.axes)
        return self.batch * self.groups * self.in_channels * field

    @property
    def weight_elements(self) -> int:
        return self.groups * self.out_channels * self.in_channels * self.taps

    @property
    def output_elements(self) -> int:
        field = prod(axis.output.size for axis in self.axes)
        return self.batch * self.groups * self.out_channels * field

    def with_axes(self, dims: Sequence[int], axes: Sequence[Axis]) -> "Problem":
        changed = dict(zip(dims, axes))
        return self._replace(axes=tuple(changed.get(dim, old) for dim, old in enumerate(self.axes)))


def is_pointwise(axis: Axis) -> bool:
    """Whether each input simply feeds the output with the same index."""
    inputs, taps, outputs = axis
    return taps.size == 1 and inputs.size == outputs.size and inputs.step == outputs.step == 1


def is_padded(axis: Axis) -> bool:
    """Whether the window ever passes over a zero that is not stored."""
    return any(axis.padding) or abs(axis.input.step) > 1
