"""Which elements meet which, along one axis.

Truncation, dilation, padding, flipping and striding only ever do two things: they choose which
elements take part, and they put those elements at evenly spaced positions on a line. So input,
kernel and output are each a `Line`, and one rule gives the whole convolution:

    elements meet where  input position = tap position + output position

Everything here works on `range` objects, so its cost does not grow with the tensors.
"""

from math import gcd
from typing import NamedTuple


class Line(NamedTuple):
    """One tensor along one axis: element `indices[i]` sits at `positions[i]`."""

    size: int
    indices: range
    positions: range

    @classmethod
    def plain(cls, size: int) -> "Line":
        """Every element, each at its own index."""
        return cls(size, range(size), range(size))

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.indices)

    @property
    def step(self) -> int:
        """The distance between neighbours, negative when flipped. A lone element has none."""
        return self.positions.step if self.count > 1 else 1

    @property
    def lowest(self) -> int:
        return min(self.positions[0], self.positions[-1])

    @property
    def highest(self) -> int:
        return max(self.positions[0], self.positions[-1])

    def part(self, start: int, stop: int) -> "Line":
        """Keep the live elements from the `start`-th up to the `stop`-th."""
        return Line(self.size, self.indices[start:stop], self.positions[start:stop])

    def only(self, indices: range) -> "Line":
        """Keep the live elements whose index is among the consecutive `indices`."""
        first = self.indices.start
        return self.part(max(indices.start - first, 0), max(indices.stop - first, 0))

    def mirrored(self) -> "Line":
        return Line(self.size, self.indices, _moved(self.positions, -1, 0))

    def shifted(self, distance: int) -> "Line":
        return Line(self.size, self.indices, _moved(self.positions, 1, distance))


class Axis(NamedTuple):
    """Input, kernel and output along one field dimension."""

    input: Line
    kernel: Line
    output: Line

    @classmethod
    def pointwise(cls, size: int) -> "Axis":
        """One tap, and every input feeding the output with the same index."""
        return cls(Line.plain(size), Line.plain(1), Line.plain(size))

    @property
    def is_empty(self) -> bool:
        return not (self.input.count and self.kernel.count and self.output.count)

    @property
    def padding(self) -> tuple[int, int]:
        """How far the window reaches below the first input, and above the last."""
        return (
            self.input.lowest - self.kernel.lowest - self.output.lowest,
            self.kernel.highest + self.output.highest - self.input.highest,
        )

    def input_gradient(self) -> "Axis":
        """Solve the rule for the input:  output = -kernel + input."""
        return Axis(self.output, self.kernel.mirrored(), self.input)

    def weight_gradient(self) -> "Axis":
        """Solve the rule for the kernel:  input = output + kernel."""
        return Axis(self.input, self.output, self.kernel)

    def swapped(self) -> "Axis":
        """Let input and kernel trade places:  -kernel = -input + output."""
        return Axis(self.kernel.mirrored(), self.input.mirrored(), self.output)

    def products(self) -> int:
        """Count the meetings of a real input with a real tap; zeros from padding do not count."""
        if not self.is_empty and all(abs(line.step) == 1 for line in self):
            # Windows make a rectangle of taps and outputs. Padding cuts two corners off it.
            corners = (_corner(cut, self.kernel.count, self.output.count) for cut in self.padding)
            return self.kernel.count * self.output.count - sum(corners)
        shortest, *others = sorted(self._summing_to_zero(), key=lambda line: line.count)
        return sum(len(_partners(position, *others)) for position in shortest.positions)

    def trimmed(self) -> "Axis":
        """Drop the elements at either end of each line that take part in no product."""
        lines = self._summing_to_zero()
        # The shortest line goes first: if nothing meets at all, it finds out soonest.
        for which in sorted(range(3), key=lambda which: lines[which].count):
            lines[which] = _trim(lines[which], lines[which - 1], lines[which - 2])
        return Axis(lines[0].mirrored(), lines[1], lines[2])

    def canonical(self) -> "Axis":
        """The one way to write this geometry: trimmed, and at the origin."""
        axis = self.trimmed()
        if axis.is_empty:
            return Axis(*(Line(line.size, range(0), range(0)) for line in axis))
        return axis.at_origin()

    def at_origin(self) -> "Axis":
        """Put the output in ascending order, with it and the kernel starting at position 0."""
        leading = next((line for line in (self.output, self.input) if line.count > 1), self.kernel)
        axis = Axis(*(line.mirrored() for line in self)) if leading.step < 0 else self
        tap, output = axis.kernel.lowest, axis.output.lowest
        return Axis(
            axis.input.shifted(-tap - output),
            axis.kernel.shifted(-tap),
            axis.output.shifted(-output),
        )

    def _summing_to_zero(self) -> list[Line]:
        """With the input mirrored, the rule treats all three lines alike."""
        return [self.input.mirrored(), self.kernel, self.output]


def common_positions(first: range, second: range) -> range:
    """The positions in both ranges, ascending. This is the Chinese remainder theorem."""
    first, second = (line if line.step > 0 else line[::-1] for line in (first, second))
    divisor = gcd(first.step, second.step)
    gap = second.start - first.start
    if not first or not second or gap % divisor:
        return range(0)
    period = second.step // divisor
    meeting = first.start + first.step * (gap // divisor) * pow(first.step // divisor, -1, period)
    step, lowest = first.step * period, max(first.start, second.start)
    return range(lowest + (meeting - lowest) % step, min(first[-1], second[-1]) + 1, step)


def _corner(cut: int, rows: int, columns: int) -> int:
    """How many cells of a rectangle lie on its first `cut` diagonals."""
    sides = (cut, cut - rows, cut - columns, cut - rows - columns)
    whole, past_rows, past_columns, past_both = (max(n, 0) * (n + 1) // 2 for n in sides)
    return whole - past_rows - past_columns + past_both


def _moved(positions: range, sign: int, distance: int) -> range:
    start, stop, step = positions.start, positions.stop, positions.step
    return range(sign * start + distance, sign * stop + distance, sign * step)


def _partners(position: int, one: Line, other: Line) -> range:
    """Positions on `one` that sum to zero with `position` and some position on `other`."""
    return common_positions(one.positions, _moved(other.positions, -1, -position))


def _trim(line: Line, one: Line, other: Line) -> Line:
    if not (line.count and one.count and other.count):
        return line.part(0, 0)
    reach = range(-one.highest - other.highest, -one.lowest - other.lowest + 1)
    nearby = common_positions(line.positions, reach)
    lowest = next((position for position in nearby if _partners(position, one, other)), None)
    if lowest is None:
        return line.part(0, 0)
    highest = next(position for position in nearby[::-1] if _partners(position, one, other))
    first, last = sorted(line.positions.index(position) for position in (lowest, highest))
    return line.part(first, last + 1)
