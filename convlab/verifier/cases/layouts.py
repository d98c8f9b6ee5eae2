"""Channels last: (batch, *field, channels) and (groups, out, *kernel, in). A bias is unchanged."""

import numpy as np

from convlab.conv.operations import Array

_CHANNEL_AXIS = {"input": 1, "output": 1, "weights": 2, "bias": 0}


def to_channels_last(tensor: str, values: Array) -> Array:
    return np.moveaxis(values, _CHANNEL_AXIS[tensor], -1)


def from_channels_last(tensor: str, values: Array) -> Array:
    return np.moveaxis(values, -1, _CHANNEL_AXIS[tensor])
