"""Convolutions that differ only in their groups are one convolution with all of the groups."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from convlab._support.errors import ConvLabError, refusals_at
from convlab.conv.operations import check_params, learning_rates
from convlab.conv.params import FIELD_NAMES, ConvParams
from convlab.planner.request.options import GivenOptions, read_options
from convlab.simulator.layouts.layout import concatenate

# For each tensor of `Arguments`: the shape that it must have, and the axis that holds the groups.
_TENSORS = {
    "input": ("input_shape", 1),
    "weights": ("weights_shape", 0),
    "output_gradient": ("output_shape", 1),
}


@dataclass(frozen=True, eq=False)
class Arguments:
    """One convolution of several. Tensors are arrays, layouts or tiled values.

    What is filled in makes the kind: nothing, to create tensors; input and weights, to convolve;
    input and output gradient, for a weight gradient; all three and a scale, for an update.
    """

    params: ConvParams
    options: GivenOptions = None
    name: str = ""
    input: Any = None
    weights: Any = None
    output_gradient: Any = None
    scale: Any = None  # the update's learning rate: one, or one for each group

    def __post_init__(self) -> None:
        check_params(self.params)
        read_options(self.options)
        for name, (shape, _) in _TENSORS.items():
            if getattr(self, name) is not None:
                _check_shape(name, getattr(self, name), getattr(self.params, shape))
        if np.ndim(self.scale):
            _check_shape("scale", self.scale, (self.params.groups,))
        if self.scale is not None:
            with refusals_at("scale"):
                learning_rates(self.params, self.scale)


def can_combine(convolutions: Sequence[Arguments | ConvParams]) -> bool:
    return _obstacle(_as_arguments(convolutions)) is None


def combine(convolutions: Sequence[Arguments | ConvParams]) -> Arguments:
    """One convolution that does them all. It takes the first name; every element keeps its tile."""
    members = _as_arguments(convolutions)
    if obstacle := _obstacle(members):
        raise ConvLabError(f"these convolutions cannot be combined: {obstacle}")
    first, groups = members[0], [each.params.groups for each in members]
    tensors = {
        name: concatenate([getattr(each, name) for each in members], axis)
        for name, (_, axis) in _TENSORS.items()
        if getattr(first, name) is not None
    }
    scale = first.scale
    if scale is not None and any(np.ndim(each.scale) or each.scale != scale for each in members):
        scale = np.concatenate(
            [np.broadcast_to(m.scale, count) for m, count in zip(members, groups)]
        )
    params = first.params.replace(groups=sum(groups))
    return Arguments(params, first.options, first.name, scale=scale, **tensors)


def split_input(convolutions: Sequence[Arguments | ConvParams], tensor: Any) -> list[Any]:
    """Cut the combined input, or its gradient, into that of each convolution."""
    return _split(convolutions, tensor, "input")


def split_weights(convolutions: Sequence[Arguments | ConvParams], tensor: Any) -> list[Any]:
    return _split(convolutions, tensor, "weights")


def split_output(convolutions: Sequence[Arguments | ConvParams], tensor: Any) -> list[Any]:
    return _split(convolutions, tensor, "output_gradient")


def _split(convolutions: Sequence[Arguments | ConvParams], tensor: Any, name: str) -> list[Any]:
    shape, axis = _TENSORS[name]
    layers = [each.params for each in _as_arguments(convolutions)]
    _check_shape("the combined tensor", tensor, getattr(combine(layers).params, shape))
    edges = accumulate((getattr(params, shape)[axis] for params in layers), initial=0)
    return [tensor[*[slice(None)] * axis, start:stop] for start, stop in pairwise(edges)]


def _as_arguments(convolutions: Sequence[Arguments | ConvParams]) -> list[Arguments]:
    if not convolutions:
        raise ConvLabError("give at least one convolution")
    return [each if isinstance(each, Arguments) else Arguments(each) for each in convolutions]


def _obstacle(members: list[Arguments]) -> str | None:
    def traits(member: Arguments) -> dict[str, Any]:
        params = member.params.canonical()
        given = [
            field.name for field in fields(member)[3:] if getattr(member, field.name) is not None
        ]
        settings = {name: getattr(params, name) for name in FIELD_NAMES if name != "groups"}
        settings["formats"] = params.formats
        return settings | {"options": read_options(member.options).to_dict(), "arguments": given}

    first, *others = map(traits, members)
    for number, other in enumerate(others, start=1):
        for name in first:
            if other[name] != first[name]:
                return f"number 0 has {name} {first[name]}, and number {number} has {other[name]}"
    return None


def _check_shape(name: str, tensor: Any, expected: tuple[int, ...]) -> None:
    if np.shape(tensor) != expected:
        raise ConvLabError(
            f"{name} has shape {np.shape(tensor)}, but the parameters need {expected}"
        )
