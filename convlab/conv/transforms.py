"""One axis of a convolution as settings, and the way to and from its geometry."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from convlab._support import ConvLabError
from convlab.conv.geometry import Axis, Line

Pair = tuple[int, int]  # (lower, upper)


class Transform(NamedTuple):
    """What happens to the input or the kernel along one axis, in this order."""

    truncation: Pair
    dilation: int
    padding: Pair
    flip: bool

    def length(self, size: int) -> int:
        """How long `size` elements are afterwards."""
        kept = size - sum(self.truncation)
        return (kept and (kept - 1) * self.dilation + 1) + sum(self.padding)

    def line(self, size: int) -> Line:
        indices = range(self.truncation[0], size - self.truncation[1])
        start = self.padding[0]
        positions = range(start, start + len(indices) * self.dilation, self.dilation)
        line = Line(size, indices, positions)
        return line.mirrored().shifted(self.length(size) - 1) if self.flip else line

    @classmethod
    def of(cls, line: Line, padding: Pair) -> "Transform":
        """The transform that makes `line`, with `padding` below and above its positions."""
        flip = line.step < 0
        # Flipping comes last, so it also turns the padding round.
        return cls(_unused_ends(line), abs(line.step), padding[::-1] if flip else padding, flip)


@dataclass(frozen=True)
class AxisSettings:
    """Everything that `ConvParams` says about one axis."""

    input_size: int
    input: Transform
    kernel_size: int
    kernel: Transform
    output_truncation: Pair
    stride: int
    output_padding: Pair

    KEYWORDS: ClassVar[tuple[str, ...]] = (
        "field",
        *(f"input_{name}" for name in Transform._fields),
        "kernel",
        *(f"kernel_{name}" for name in Transform._fields),
        *("output_truncation", "stride", "output_padding"),
    )

    @classmethod
    def of(cls, axis: Axis) -> "AxisSettings":
        """The simplest settings with this geometry.

        Once the idle ends are trimmed, the window covers every input, so neither kernel padding
        nor output truncation is ever needed.
        """
        inputs, taps, outputs = axis = axis.canonical()
        if axis.is_empty:
            # Nothing meets: keep one zero of each operand, drop their product, and pad.
            x, w = [Transform((0, line.size), 1, (0, 1), False) for line in (inputs, taps)]
            return cls(inputs.size, x, taps.size, w, (0, 1), 1, (0, outputs.size))
        x, w = Transform.of(inputs, axis.padding), Transform.of(taps, (0, 0))
        return cls(inputs.size, x, taps.size, w, (0, 0), outputs.step, _unused_ends(outputs))

    @property
    def window_positions(self) -> int:
        """In how many places the transformed kernel fits on the transformed input."""
        return self.input.length(self.input_size) - self.kernel.length(self.kernel_size) + 1

    def geometry(self) -> Axis:
        lower, upper = self.output_truncation
        positions = range(lower, self.window_positions - upper, self.stride)
        indices = range(self.output_padding[0], self.output_padding[0] + len(positions))
        output = Line(indices.stop + self.output_padding[1], indices, positions)
        return Axis(self.input.line(self.input_size), self.kernel.line(self.kernel_size), output)

    def keywords(self) -> dict[str, Any]:
        """This axis's share of the arguments of `ConvParams`."""
        output = (self.output_truncation, self.stride, self.output_padding)
        values = (self.input_size, *self.input, self.kernel_size, *self.kernel, *output)
        return dict(zip(self.KEYWORDS, values))

    def check(self, axis: int) -> None:
        _check_truncation("input", self.input.truncation, self.input_size, axis)
        _check_truncation("kernel", self.kernel.truncation, self.kernel_size, axis)
        if self.window_positions < 1:
            raise ConvLabError(
                f"kernel is {self.kernel.length(self.kernel_size)} wide on axis {axis} once "
                f"transformed, but the transformed input is only "
                f"{self.input.length(self.input_size)} wide; pad the input, or reduce the "
                "kernel's size or dilation"
            )
        if self.window_positions + sum(self.output_padding) + self.input_size > LONGEST_AXIS:
            raise ConvLabError(f"axis {axis} is longer than the limit of {LONGEST_AXIS:,} elements")
        _check_truncation("output", self.output_truncation, self.window_positions, axis)


LONGEST_AXIS = 2**48  # leaves room to count positions and bytes in 64 bits


def axis_settings(settings: Mapping[str, Any], axis: int) -> AxisSettings:
    """One axis of the keywords of `ConvParams`, without asking whether it makes sense."""
    values = [settings[name][axis] for name in AxisSettings.KEYWORDS]
    inputs, taps = Transform(*values[1:5]), Transform(*values[6:10])
    return AxisSettings(values[0], inputs, values[5], taps, *values[10:])


def _check_truncation(tensor: str, truncation: Pair, size: int, axis: int) -> None:
    if sum(truncation) > size:
        raise ConvLabError(
            f"{tensor} truncation removes {truncation[0]} + {truncation[1]} elements on axis "
            f"{axis}, but the {tensor} has only {size}; truncate less"
        )


def _unused_ends(line: Line) -> Pair:
    return line.indices.start, line.size - line.indices.stop
