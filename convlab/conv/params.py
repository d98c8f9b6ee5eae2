"""The parameters of a convolution, exactly as the user wrote them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from math import prod
from typing import Any, TypeVar

from convlab._support import ConvLabError, Drawable, flag, is_list, one_of, whole_number
from convlab.conv import poplibs_json
from convlab.conv.formats import TENSOR_TYPES, Format, quarter_formats, usual_output_type
from convlab.conv.geometry import Axis, Line
from convlab.conv.transforms import AxisSettings, Pair, axis_settings

Shape = tuple[int, ...]
PerAxis = int | Sequence[int]
PerSide = int | Sequence[int | Sequence[int]]
Setting = TypeVar("Setting")


@dataclass(frozen=True, init=False, repr=False)
class ConvParams(Drawable):
    """A convolution of any rank. Immutable and hashable.

    Input and kernel are each truncated, dilated, padded and flipped, in that order. The kernel
    then slides over the input, and the result is truncated, strided and padded.

    Channels are counted per group. One number serves every axis. Truncation and padding take,
    for each axis, a number for both sides or a (lower, upper) pair.

    For quarter input, `formats` gives those of the input, the weights and the output's gradient.
    """

    field: Shape
    kernel: Shape
    in_channels: int
    out_channels: int
    batch: int
    groups: int
    input_truncation: tuple[Pair, ...]
    input_dilation: Shape
    input_padding: tuple[Pair, ...]
    input_flip: tuple[bool, ...]
    kernel_truncation: tuple[Pair, ...]
    kernel_dilation: Shape
    kernel_padding: tuple[Pair, ...]
    kernel_flip: tuple[bool, ...]
    output_truncation: tuple[Pair, ...]
    stride: Shape
    output_padding: tuple[Pair, ...]
    input_type: str
    output_type: str
    formats: tuple[Format, ...] | None = None

    def __init__(
        self,
        field: PerAxis,
        kernel: PerAxis,
        *,
        in_channels: int = 1,
        out_channels: int = 1,
        batch: int = 1,
        groups: int = 1,
        input_truncation: PerSide = 0,
        input_dilation: PerAxis = 1,
        input_padding: PerSide = 0,
        input_flip: bool | Sequence[bool] = False,
        kernel_truncation: PerSide = 0,
        kernel_dilation: PerAxis = 1,
        kernel_padding: PerSide = 0,
        kernel_flip: bool | Sequence[bool] = False,
        output_truncation: PerSide = 0,
        stride: PerAxis = 1,
        output_padding: PerSide = 0,
        input_type: str = "float",
        output_type: str | None = None,
        formats: Sequence[Format | str] | None = None,
    ) -> None:
        given = dict(locals())
        given["output_type"] = output_type or usual_output_type(input_type)
        rank = rank_of(field)
        for name in FIELD_NAMES:
            object.__setattr__(self, name, _read(name, given[name], rank))
        object.__setattr__(self, "formats", _unusual_formats(formats, self.input_type))
        for axis, settings in enumerate(self.settings):
            settings.check(axis)

    @classmethod
    def from_dict(cls, description: Mapping[str, Any] | str) -> "ConvParams":
        """Read PopLibs' JSON keys, from a dict or from JSON text."""
        return cls(**poplibs_json.read(description))

    def to_dict(self) -> dict[str, Any]:
        """Write PopLibs' JSON keys."""
        return poplibs_json.write(self._keywords())

    def replace(self, **changes: Any) -> "ConvParams":
        """A copy with some settings changed."""
        keywords = self._keywords()
        for name in changes.keys() - keywords.keys():
            one_of("setting", name, keywords)
        return ConvParams(**keywords | changes)

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        return len(self.field)

    @property
    def output_field(self) -> Shape:
        return tuple(axis.output.size for axis in self.axes)

    @property
    def input_shape(self) -> Shape:
        return (self.batch, self.groups * self.in_channels, *self.field)

    @property
    def weights_shape(self) -> Shape:
        return (self.groups, self.out_channels, self.in_channels, *self.kernel)

    @property
    def output_shape(self) -> Shape:
        return (self.batch, self.groups * self.out_channels, *self.output_field)

    @property
    def bias_shape(self) -> Shape:
        return (self.groups * self.out_channels,)

    @cached_property
    def macs(self) -> int:
        """Multiply-accumulates between real elements. Zeros of padding or dilation do not count."""
        channels = self.batch * self.groups * self.in_channels * self.out_channels
        return channels * prod(axis.products() for axis in self.axes)

    @cached_property
    def settings(self) -> tuple[AxisSettings, ...]:
        """The same settings, gathered by axis."""
        return tuple(axis_settings(vars(self), axis) for axis in range(self.rank))

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """Where every element sits, axis by axis."""
        return tuple(settings.geometry() for settings in self.settings)

    def with_axes(self, axes: Sequence[Axis], **changes: Any) -> "ConvParams":
        """The canonical parameters that have this geometry."""
        rows = [AxisSettings.of(axis).keywords() for axis in axes]
        per_axis = {name: [row[name] for row in rows] for name in AxisSettings.KEYWORDS}
        return self.replace(**per_axis, **changes)

    def canonical(self) -> "ConvParams":
        """The simplest parameters that give the same result from the same operands."""
        return self.with_axes(self.axes)

    def input_range(
        self, axis: int, outputs: int | range | None = None, taps: int | range | None = None
    ) -> range:
        """The inputs, first to last, that these outputs read through these taps (None is all)."""
        return self._touching(axis, None, taps, outputs).input.indices or range(0)

    def kernel_range(
        self, axis: int, outputs: int | range | None = None, inputs: int | range | None = None
    ) -> range:
        """The taps, first to last, that carry these inputs to these outputs (None is all)."""
        return self._touching(axis, inputs, None, outputs).kernel.indices or range(0)

    def output_range(
        self, axis: int, inputs: int | range | None = None, taps: int | range | None = None
    ) -> range:
        """The outputs, first to last, that these inputs reach through these taps (None is all)."""
        return self._touching(axis, inputs, taps, None).output.indices or range(0)

    def _touching(self, axis: int, *chosen: int | range | None) -> Axis:
        if whole_number("axis", axis) >= (rank := self.rank):
            raise ConvLabError(f"there is no axis {axis}; the field has {rank}, counted from 0")
        lines = zip(("inputs", "taps", "outputs"), self.axes[axis], chosen)
        return Axis(*(_only(name, line, choice, axis) for name, line, choice in lines)).trimmed()

    def _keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*FIELD_NAMES, "formats")}

    def __repr__(self) -> str:
        defaults = ConvParams((1,) * self.rank, 1)._keywords()
        defaults["output_type"] = usual_output_type(self.input_type)
        shown = [
            f"{name}={value!r}"
            for name, value in self._keywords().items()
            if name in ("field", "kernel") or value != defaults[name]
        ]
        return f"ConvParams({', '.join(shown)})"


FIELD_NAMES = tuple(field.name for field in fields(ConvParams) if field.name != "formats")


def rank_of(field: Any) -> int:
    return len(field) if is_list(field) else 1


def per_axis(
    name: str, value: Any, rank: int, read: Callable[[str, Any], Setting]
) -> tuple[Setting, ...]:
    """Read one setting for each axis, from a list of them or from one that serves all."""
    values = value if is_list(value) else [value] * rank
    if len(values) != rank:
        raise ConvLabError(
            f"{name} has {len(values)} entries, but the field has {rank} axes; give one per axis"
        )
    return tuple(read(f"{name} on axis {axis}", entry) for axis, entry in enumerate(values))


def per_side(name: str, value: Any, rank: int, minimum: int = 0) -> tuple[Pair, ...]:
    """Read a (lower, upper) pair for each axis."""

    def pair(place: str, entry: Any) -> Pair:
        sides = entry if is_list(entry) else (entry, entry)
        if len(sides) != 2:
            raise ConvLabError(f"{place} must be a number or (lower, upper), not {entry!r}")
        return whole_number(place, sides[0], minimum), whole_number(place, sides[1], minimum)

    # With a single axis, two numbers can only be its two sides.
    is_bare_pair = rank == 1 and is_list(value) and len(value) == 2
    return per_axis(name, [value] if is_bare_pair else value, rank, pair)


def positive(name: str, value: Any) -> int:
    return whole_number(name, value, minimum=1)


def _unusual_formats(given: Any, input_type: str) -> tuple[Format, ...] | None:
    """None where they change nothing, so that equal layers stay equal."""
    formats = None if given is None else quarter_formats(given, 3)
    return formats if input_type == "quarter" and formats != (Format.named("F143"),) * 3 else None


def _read(name: str, value: Any, rank: int) -> Any:
    if name.endswith(("truncation", "padding")):
        return per_side(name, value, rank)
    if name.endswith(("dilation", "stride")):
        return per_axis(name, value, rank, positive)
    if name.endswith("flip"):
        return per_axis(name, value, rank, flag)
    if name.endswith("type"):
        return one_of(name, value, TENSOR_TYPES)
    if name in ("field", "kernel"):
        return per_axis(name, value, rank, whole_number)
    return whole_number(name, value)


def _only(name: str, line: Line, choice: int | range | None, axis: int) -> Line:
    if choice is None:
        return line
    if not isinstance(choice, range):
        index = whole_number(f"{name} (an index or a range)", choice)
        choice = range(index, index + 1)
    if choice.step != 1 or choice.start < 0 or choice.stop > line.size:
        raise ConvLabError(
            f"{name} on axis {axis} must be a run within range({line.size}), not {choice}"
        )
    return line.only(choice)
