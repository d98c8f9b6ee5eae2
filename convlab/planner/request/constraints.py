"""PopLibs' `planConstraints`: choices that the user makes for the planner."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from convlab._support.errors import ConvLabError
from convlab._support.validation import Count, Flag, Positive, Schema, is_list


def _no_repeats(dims: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(dims)) < len(dims):
        raise ConvLabError(f"must name each dim once, not {list(dims)}")
    return dims


Dims = Annotated[tuple[Count, ...], AfterValidator(_no_repeats)]
Allowed = Annotated[
    tuple[Positive, ...], BeforeValidator(lambda value: value if is_list(value) else [value])
]
ByDim = Annotated[
    dict[Count, Positive],
    BeforeValidator(lambda value: dict(enumerate(value)) if is_list(value) else value),
]


class MethodConstraint(Schema):
    model_config = ConfigDict(extra="ignore")  # as PopLibs does, within `method` only

    type: str
    conv_units: Positive | None = None
    conv_input_load_elems: Positive | None = None
    window_width: Positive | None = None
    conv_unit_chains_required: Positive | None = None
    use_limited_version: Flag | None = None


class TransformConstraint(Schema):
    swap_operands: Flag | None = None
    expand_dims: Dims | None = None
    out_chan_flatten_dims: Dims | None = None
    combine_conv_groups_factor: Allowed | None = None


class ChannelSplit(Schema):
    serial: Positive | None = None
    parallel: Positive | None = None


class PartitionConstraint(Schema):
    batch_split: Positive | None = None
    conv_group_split: Positive | None = None
    field_split: ByDim = {}
    kernel_split: ByDim = {}
    in_chan_split: ChannelSplit = ChannelSplit()
    out_chan_split: ChannelSplit = ChannelSplit()


class Level(Schema):
    transform: TransformConstraint = TransformConstraint()
    partition: PartitionConstraint = PartitionConstraint()


class Constraints(Schema):
    method: MethodConstraint | None = None
    conv_groups_per_group: Positive | None = None
    in_chans_per_group: Positive | None = None
    partial_chans_per_group: Positive | None = None
    chip: Level = Field(default=Level(), alias="0")
    tile: Level = Field(default=Level(), alias="1")

    @model_validator(mode="before")
    @classmethod
    def _read_levels(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = {str(key): value for key, value in data.items()}  # YAML reads 0: as a number
        for key in data:
            if key.isdecimal() and int(key) > 1:
                raise ConvLabError(
                    f'there is no level "{key}": "0" is the chip and "1" is a tile; '
                    "model several chips as one target with more tiles"
                )
        return data
