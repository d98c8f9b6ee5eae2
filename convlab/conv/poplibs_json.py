"""Translate between PopLibs' JSON keys and the keywords of `ConvParams`."""

from collections.abc import Mapping
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from pydantic.alias_generators import to_camel

from convlab._support import ConvLabError, is_list, whole_number
from convlab._support.validation import Count, Flag, Positive, Schema, validate
from convlab.conv.formats import Format

TensorType = Literal["float", "half", "quarter"]


def _quarter_format(word: object) -> str:
    """PopLibs' tools write quart143, and its library F143."""
    digits = str(word).lower().removeprefix("quarter").removeprefix("quart").removeprefix("f")
    if digits not in ("143", "152"):
        raise ConvLabError(f"must be F143 or F152 (quart143 or quart152), not {word!r}")
    return f"F{digits}"


QuarterFormat = Annotated[str, BeforeValidator(_quarter_format)]
Exponent = Annotated[int, Field(le=31), BeforeValidator(lambda value: whole_number("", value, -32))]


class _Ends(Schema):
    truncation_lower: list[Count] | None = None
    truncation_upper: list[Count] | None = None
    padding_lower: list[Count] | None = None
    padding_upper: list[Count] | None = None


class _OperandTransform(_Ends):
    dilation: list[Positive] | None = None
    flip: list[Flag] | None = None


class _OutputTransform(_Ends):
    stride: list[Positive] | None = None


class _Parameters(Schema):
    data_type: TensorType | None = None
    input_type: TensorType | None = None
    output_type: TensorType | None = None
    batch: Count = Field(alias="batchSize")
    groups: Count = Field(alias="numConvGroups")
    in_channels: Count = Field(alias="inputChannelsPerConvGroup")
    out_channels: Count = Field(alias="outputChannelsPerConvGroup")
    field: list[Count] = Field(alias="inputFieldShape")
    kernel: list[Count] = Field(alias="kernelShape")
    input_transform: _OperandTransform = _OperandTransform()
    kernel_transform: _OperandTransform = _OperandTransform()
    output_transform: _OutputTransform = _OutputTransform()
    fp8_format_fwd: QuarterFormat = "F143"
    fp8_format_weights: QuarterFormat = "F143"
    fp8_format_bwd: QuarterFormat = "F143"
    fp8_scale_fwd: Exponent = 0
    fp8_scale_weights: Exponent = 0
    fp8_scale_bwd: Exponent = 0


# The counts and the shapes, which have no default: our keyword, then PopLibs' key.
_SIZES = {name: key.alias for name, key in _Parameters.model_fields.items() if key.is_required()}
# Settings with one value per axis: our keyword, then PopLibs' transform, key and default.
_PER_AXIS = {
    "input_dilation": ("input", "dilation", 1),
    "input_flip": ("input", "flip", False),
    "kernel_dilation": ("kernel", "dilation", 1),
    "kernel_flip": ("kernel", "flip", False),
    "stride": ("output", "stride", 1),
}
_PER_SIDE = list(product(("input", "kernel", "output"), ("truncation", "padding")))
# How the FP8 keys end, for the input, the weights and the output's gradient.
_FP8_ENDINGS = ("Fwd", "Weights", "Bwd")


def read(description: Mapping[str, Any] | str) -> dict[str, Any]:
    parsed = validate(_Parameters, description, "convolution parameters")
    rank = len(parsed.field)

    def per_axis(place: str, values: list[int]) -> list[int]:
        if (count := len(values)) != rank:
            raise ConvLabError(
                f"{place} has {count} entries, but inputFieldShape has {rank}; give one per axis"
            )
        return values

    def listed(tensor: str, key: str, default: int) -> list[int]:
        values = getattr(getattr(parsed, f"{tensor}_transform"), key)
        place = f"{tensor}Transform.{to_camel(key)}"
        return [default] * rank if values is None else per_axis(place, values)

    per_axis("kernelShape", parsed.kernel)
    keywords = parsed.model_dump(include=set(_SIZES))
    keywords |= {ours: listed(*theirs) for ours, theirs in _PER_AXIS.items()}
    for tensor, setting in _PER_SIDE:
        sides = (listed(tensor, f"{setting}_{side}", 0) for side in ("lower", "upper"))
        keywords[f"{tensor}_{setting}"] = list(zip(*sides))
    keywords["input_type"] = parsed.input_type or parsed.data_type
    keywords["output_type"] = parsed.output_type or parsed.data_type
    if keywords["input_type"] is None:
        raise ConvLabError("convolution parameters: dataType (or inputType) is missing; add it")
    given = parsed.model_dump(by_alias=True)
    keywords["formats"] = tuple(
        Format.named(given[f"fp8Format{ending}"], scale=given[f"fp8Scale{ending}"])
        for ending in _FP8_ENDINGS
    )
    return keywords


def write(keywords: Mapping[str, Any]) -> dict[str, Any]:
    description: dict[Any, Any] = {"dataType": keywords["input_type"]}
    if keywords["output_type"] != keywords["input_type"]:
        description = {to_camel(name): keywords[name] for name in ("input_type", "output_type")}
    for ours, theirs in _SIZES.items():
        description[theirs] = list(keywords[ours]) if is_list(keywords[ours]) else keywords[ours]
    for tensor, setting in _PER_SIDE:
        transform = description.setdefault(f"{tensor}Transform", {})
        transform[f"{setting}Lower"] = [lower for lower, _ in keywords[f"{tensor}_{setting}"]]
        transform[f"{setting}Upper"] = [upper for _, upper in keywords[f"{tensor}_{setting}"]]
    for ours, (tensor, key, _) in _PER_AXIS.items():
        description[f"{tensor}Transform"][key] = list(keywords[ours])
    for ending, form in zip(_FP8_ENDINGS, keywords.get("formats") or ()):
        description |= {f"fp8Format{ending}": form.name, f"fp8Scale{ending}": form.scale}
    return description
