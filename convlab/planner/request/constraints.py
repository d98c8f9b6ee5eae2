"""PopLibs' `planConstraints`: choices that the user makes for the planner."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from convlab._support.errors import ConvLabError
from convlab._support.validation import Count, Flag, Positive, Schema, is_list


def _or_empty(value: Any, empty: Any) -> Any:
    """PopLibs writes both an empty list and an empty dict as empty text."""
    return empty if isinstance(value, str) and not value else value


def _as_list(value: Any) -> Any:
    return value if is_list(value) else [value]


Dims = Annotated[
    tuple[Count, ...],
    BeforeValidator(lambda value: _or_empty(value, [])),
    AfterValidator(lambda dims: tuple(dict.fromkeys(dims))),  # a dim named twice counts once
]
Allowed = Annotated[
    tuple[Positive, ...], BeforeValidator(lambda value: _as_list(_or_empty(value, [])))
]
ByDim = Annotated[
    dict[Count, Positive],
    BeforeValidator(lambda value: dict(enumerate(value)) if is_list(value) else value),
    BeforeValidator(lambda value: _or_empty(value, {})),
]


class _Branch(Schema):
    @model_validator(mode="before")
    @classmethod
    def _may_be_empty(cls, data: Any) -> Any:
        return _or_empty(data, {})


class MethodConstraint(Schema):
    model_config = ConfigDict(extra="ignore")  # as PopLibs does, within `method` only

    type: str
    conv_units: Positive | None = None
    conv_input_load_elems: Positive | None = None
    window_width: Positive | None = None
    conv_unit_chains_required: Positive | None = None
    use_limited_version: Flag | None = None


class TransformConstraint(_Branch):
    swap_operands: Flag | None = None
    expand_dims: Dims | None = None
    out_chan_flatten_dims: Dims | None = None
    combine_conv_groups_factor: Allowed | None = None


class ChannelSplit(_Branch):
    serial: Positive | None = None
    parallel: Positive | None = None


class PartitionConstraint(_Branch):
    batch_split: Positive | None = None
    conv_group_split: Positive | None = None
    field_split: ByDim = {}
    kernel_split: ByDim = {}
    in_chan_split: ChannelSplit = ChannelSplit()
    out_chan_split: ChannelSplit = ChannelSplit()


class Level(_Branch):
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
