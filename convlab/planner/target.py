"""The chip that a plan is made for."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any

from pydantic import Field

from convlab._support.errors import ConvLabError, UnknownKey, one_of
from convlab._support.validation import Count, Positive, Proportion, read_as, whole_number

MOST_TILES = 100_000
# Far beyond any chip, but such that counts of cycles stay exact.
Units = Annotated[Count, Field(le=2**16)]
Cycles = Annotated[Proportion, Field(le=10**12)]
Speed = Annotated[Proportion, Field(ge=1e-9, le=2**62)]


@dataclass(frozen=True, kw_only=True)
class Target:
    """A grid of identical tiles, each with its own memory. What is left out is as on a Mk2."""

    name: str = "custom"
    tiles: Annotated[Positive, Field(le=MOST_TILES)] = 1472
    bytes_per_tile: Annotated[Count, Field(ge=1, le=2**62)] = 638_976
    clock_ghz: Speed = 1.33
    workers: Annotated[Units, Field(ge=1)] = 6  # threads that take turns on a tile

    # Convolution units on a tile, by the type of input and partials. Zero means no support.
    half_units: Units = 16  # half input, half partials
    mixed_units: Units = 8  # half input, float partials
    float_units: Units = 16
    quarter_units: Units = 0

    exchange_bytes_per_cycle: Speed = 4.0  # into or out of one tile
    memory_bytes_per_cycle: Speed = 8.0  # plain copying, zeroing and casting

    # Overheads and rates that calibration fits to measured cycles.
    sync_cycles: Cycles = 78.4  # all tiles wait for each other before an exchange
    vertex_cycles: Cycles = 671.0  # starting a piece of compute on a tile
    worker_cycles: Cycles = 90.7  # starting the workers on a new set of weights
    row_cycles: Cycles = 90.8  # a worker moving on to another row of outputs
    rearrange_cycles_per_element: Cycles = 1.49  # copying halves into another order
    reduce_bytes_per_cycle: Speed = 3.56  # adding up partial sums
    dilation_cycles: Cycles = 76.4  # spacing out one row of one group of a dilated input

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise ConvLabError(f"a target's name must be text, not {self.name!r}")
        for field in fields(self)[1:]:
            value = read_as(field.type, field.name, getattr(self, field.name))
            object.__setattr__(self, field.name, value)

    @classmethod
    def named(cls, chip: str | None = None, /, **overrides: Any) -> "Target":
        """One of "mk1", "mk2" and "c600", given first or as `name`, with any fields overridden."""
        chip = overrides.pop("name", None) if chip is None else chip
        return TARGETS[one_of("target", str(chip).lower(), TARGETS)].replace(**overrides)

    def replace(self, **changes: Any) -> "Target":
        """A copy with some fields changed."""
        for name in changes:
            one_of("target field", name, (field.name for field in fields(self)), UnknownKey)
        return replace(self, **changes)

    def units(self, input_type: str, partials_type: str) -> int:
        if input_type == "half":
            return self.half_units if partials_type == "half" else self.mixed_units
        return self.float_units if input_type == "float" else self.quarter_units

    def __repr__(self) -> str:
        usual = vars(TARGETS.get(self.name, Target()))
        changed = [f"{key}={value!r}" for key, value in vars(self).items() if value != usual[key]]
        if self.name in TARGETS:
            return f"Target.named({', '.join([repr(self.name), *changed])})"
        return f"Target({', '.join(changed)})"


def as_target(target: Target | str | Mapping[str, Any]) -> Target:
    """A target from its name, or from its fields as a file gives them."""
    if isinstance(target, Mapping):
        return TARGETS.get(str(target.get("name")).lower(), Target()).replace(**target)
    return target if isinstance(target, Target) else Target.named(target)


def tile_number(name: str, given: object, target: Target) -> int:
    number = whole_number(name, given)
    if number >= target.tiles:
        raise ConvLabError(
            f"there is no tile {number}; this target's are numbered 0 to {target.tiles - 1}"
        )
    return number


TARGETS = {
    "mk1": Target(
        name="mk1",
        tiles=1216,
        bytes_per_tile=262_144,
        clock_ghz=1.6,
        half_units=8,
        float_units=8,
        sync_cycles=100,
        vertex_cycles=609,
        worker_cycles=133,
        row_cycles=91.2,
        rearrange_cycles_per_element=1.43,
        reduce_bytes_per_cycle=3.83,
        dilation_cycles=675,
    ),
    "mk2": Target(name="mk2"),
    "c600": Target(name="c600", clock_ghz=1.5, quarter_units=16),
}
