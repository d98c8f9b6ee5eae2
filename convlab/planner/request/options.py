"""PopLibs' options and `planConstraints`, and their spelling as Python keywords."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from convlab._support import ConvLabError, is_list, one_of, validation
from convlab._support.validation import Count, Flag, Positive, Proportion, Schema, validate

PartialsType = Literal["half", "float"]
LEAST = "least"  # as availableMemoryProportion: the lowest peak, however slow. So is 0.
NO_LIMIT = 1e30  # a proportion that no plan reaches
MatmulPass = Literal["NONE", "INFERENCE_FWD", "TRAINING_FWD", "TRAINING_BWD", "TRAINING_WU"]
FcPass = Literal["FC_INFERENCE_FWD", "FC_TRAINING_FWD", "FC_TRAINING_BWD", "FC_TRAINING_WU"]
TRAINING_PASSES = {
    "forward": "TRAINING_FWD",
    "input_gradient": "TRAINING_BWD",
    "weight_gradient": "TRAINING_WU",
}


def _proportion(value: Any) -> float | str:
    return (str(value) != LEAST and validation.read_as(Proportion, "", value)) or LEAST


def _may_be(empty: Any) -> BeforeValidator:
    """PopLibs writes both an empty list and an empty dict as empty text."""
    return BeforeValidator(lambda value: empty if isinstance(value, str) and not value else value)


_NO_REPEATS = AfterValidator(lambda dims: tuple(dict.fromkeys(dims)))
_ONE_OR_MORE = BeforeValidator(lambda value: value if is_list(value) else [value])
_BY_POSITION = BeforeValidator(lambda value: dict(enumerate(value)) if is_list(value) else value)
Keys = TypeVar("Keys")
Branch = Annotated[Keys, _may_be({})]
Dims = Annotated[tuple[Count, ...], _may_be([]), _NO_REPEATS]
Allowed = Annotated[tuple[Positive, ...], _ONE_OR_MORE, _may_be([])]
ByDim = Branch[Annotated[dict[Count, Positive], _BY_POSITION]]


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
    in_chan_split: Branch[ChannelSplit] = ChannelSplit()
    out_chan_split: Branch[ChannelSplit] = ChannelSplit()


class Level(Schema):
    transform: Branch[TransformConstraint] = TransformConstraint()
    partition: Branch[PartitionConstraint] = PartitionConstraint()


class Constraints(Schema):
    method: MethodConstraint | None = None
    conv_groups_per_group: Positive | None = None
    in_chans_per_group: Positive | None = None
    partial_chans_per_group: Positive | None = None
    chip: Branch[Level] = Field(default=Level(), alias="0")
    tile: Branch[Level] = Field(default=Level(), alias="1")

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


def from_json(value: Any) -> Any:
    """PopLibs passes nested settings as JSON text. Nothing at all means no settings."""
    if not isinstance(value, str):
        return {} if value is None else value
    try:
        return json.loads(value.strip() or "{}")
    except json.JSONDecodeError as error:
        raise ConvLabError(f"must be a dict or JSON text, but this text is not: {error}") from None


class _SharedOptions(Schema):
    partials_type: PartialsType = "float"
    available_memory_proportion: Annotated[Any, BeforeValidator(_proportion)] = 0.6
    plan_constraints: Annotated[Constraints, BeforeValidator(from_json)] = Constraints()
    use_128_bit_conv_unit_load: Flag = Field(False, alias="use128BitConvUnitLoad")
    enable_multi_stage_reduce: Flag = True
    disable_sr_for_amp_vertices: Flag = Field(False, alias="disableSRForAMPVertices")
    enable_fast_reduce: Flag = False
    remap_output_tensor: Flag = True


class Options(_SharedOptions):
    inter_tile_partials_type: PartialsType = Field("float", alias="partialsType.interTile")
    inter_ipu_partials_type: PartialsType = Field("float", alias="partialsType.interIPU")
    pass_: Literal[MatmulPass, "NONE_MATMUL", FcPass] = Field("NONE", alias="pass")
    disable_transformations: Flag = False
    enable_tile_level_expand_dims: Flag = False
    slic_vmac_16: Flag = Field(False, alias="experimental.slicVmac16")
    conv_transforms_estimates: Flag = Field(False, alias="experimental.convTransformsEstimates")
    plan_constraints_output_filename: str = ""
    gather_conv_output: Flag = False
    enable_conv_dithering: Flag = False
    insert_transforms_cycle_count_progs: Flag = False

    def __hash__(self) -> int:
        return hash(json.dumps(self.to_dict(), sort_keys=True))

    def to_dict(self) -> dict[str, Any]:
        """The options that differ from their defaults, under PopLibs' keys."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    def as_given(self) -> dict[str, Any]:
        """The keys that were given, even those that equal their defaults."""
        return self.model_dump(by_alias=True, exclude_unset=True)

    def without_effect(self) -> list[str]:
        """Which of the keys given are accepted but change nothing here."""
        given = self.as_given()
        return [key for key in NO_EFFECT if _is_present(given, key)]


class MatmulOptions(_SharedOptions):
    gather_output: Flag = False
    input_rhs_is_pre_arranged: Flag = Field(False, alias="inputRHSIsPreArranged")
    fully_connected_pass: MatmulPass = "NONE"

    def for_convolution(self) -> dict[str, Any]:
        given = self.model_dump(mode="json", by_alias=True, exclude_unset=True)
        name = given.pop("fullyConnectedPass", "NONE")
        given.pop("inputRHSIsPreArranged", None)
        if "gatherOutput" in given:
            given["gatherConvOutput"] = given.pop("gatherOutput")
        return given | {"pass": "NONE_MATMUL" if name == "NONE" else f"FC_{name}"}


NO_EFFECT = (
    "enableFastReduce",
    "remapOutputTensor",
    "partialsType.interIPU",
    "experimental.slicVmac16",
    "experimental.convTransformsEstimates",
    "planConstraintsOutputFilename",
    "gatherConvOutput",
    "enableConvDithering",
    "insertTransformsCycleCountProgs",
    "planConstraints.method.convUnitChainsRequired",
    "planConstraints.method.useLimitedVersion",
    "planConstraints.1.partition",
    "planConstraints.1.transform.swapOperands",
    "planConstraints.1.transform.outChanFlattenDims",
    "planConstraints.1.transform.combineConvGroupsFactor",
)

# Keywords that stand for one constraint each, and where it goes.
CONSTRAINT_KEYWORDS = {
    "method": "method.type",
    "groups_per_group": "convGroupsPerGroup",
    "in_channels_per_group": "inChansPerGroup",
    "out_channels_per_group": "partialChansPerGroup",
    "swap_operands": "0.transform.swapOperands",
    "expand_dims": "0.transform.expandDims",
    "out_chan_flatten_dims": "0.transform.outChanFlattenDims",
    "combine_groups": "0.transform.combineConvGroupsFactor",
    "tile_expand_dims": "1.transform.expandDims",
    "group_split": "0.partition.convGroupSplit",
    "batch_split": "0.partition.batchSplit",
    "field_split": "0.partition.fieldSplit",
    "kernel_split": "0.partition.kernelSplit",
    "in_channel_split": "0.partition.inChanSplit.parallel",
    "out_channel_split": "0.partition.outChanSplit.parallel",
    "in_serial_split": "0.partition.inChanSplit.serial",
    "out_serial_split": "0.partition.outChanSplit.serial",
}
GivenOptions = Options | Mapping[str, Any] | str | None


def read_options(options: GivenOptions, **keywords: Any) -> Options:
    """Validate options under PopLibs' keys, and lay keywords in Python spelling over them."""
    if not isinstance(options, Options):
        options = validate(Options, options or {}, "options")
    if not keywords:
        return options
    given = options.as_given()
    for keyword, value in keywords.items():
        one_of("option", keyword, [*Options.model_fields, *CONSTRAINT_KEYWORDS])
        if keyword in CONSTRAINT_KEYWORDS:
            path = ["planConstraints", *CONSTRAINT_KEYWORDS[keyword].split(".")]
        else:
            path = [str(Options.model_fields[keyword].alias)]
        if value is not None:
            given = with_value(given, path, value)
    return validate(Options, given, "options")


def from_version_1(options: Mapping[str, Any]) -> dict[str, Any]:
    """In files of version 1, a memory proportion of 0 meant no limit but the tile."""
    key = "availableMemoryProportion"
    with suppress(ConvLabError):  # whoever uses the options reports what is wrong with them
        if validation.amount(key, options.get(key), may_be_zero=True) == 0:
            return {**options, key: 1}
    return dict(options)


def with_value(tree: Any, path: list[str], value: Any) -> Any:
    """A copy of nested dicts with `value` at the end of `path`."""
    if not path:
        return value
    tree = from_json(tree)
    return {**tree, path[0]: with_value(tree.get(path[0]), path[1:], value)}


def _is_present(tree: Any, key: str) -> bool:
    """Only constraints are nested. In any other key, a dot is part of the name."""
    for part in key.split(".") if key.startswith("planConstraints.") else [key]:
        if not tree or part not in tree:
            return False
        tree = tree[part]
    return True
