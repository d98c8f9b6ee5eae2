"""The layers of well-known networks, which tuned kernels give code of their own.

Such code is chosen by several exact values at once, such as 3 x 3 taps, stride 1 and 16 channels or
more. Random layers seldom meet them all, so every shape here meets every kind of channels.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

from convlab.conv.frameworks import convolution, transposed_convolution
from convlab.conv.params import ConvParams
from convlab.verifier.layers import work

MOST_WORK = 500_000  # leaves out the large kernels with many channels, which plain loops find slow
FORWARD: tuple[dict[str, int], ...] = (
    {"kernel": 1},
    {"kernel": 1, "stride": 2},
    {"kernel": 2, "stride": 2},
    {"kernel": 3},
    {"kernel": 3, "padding": 1},
    {"kernel": 3, "padding": 1, "stride": 2},
    {"kernel": 3, "padding": 2, "dilation": 2},
    {"kernel": 5, "padding": 2},
    {"kernel": 5, "padding": 2, "stride": 2},
    {"kernel": 7, "padding": 3},
    {"kernel": 7, "padding": 3, "stride": 2},
)
TRANSPOSED: tuple[dict[str, int], ...] = (
    {"kernel": 2, "stride": 2},
    {"kernel": 3, "stride": 2, "padding": 1, "output_padding": 1},
    {"kernel": 4, "stride": 2, "padding": 1},
)
CHANNELS: tuple[dict[str, int], ...] = (
    {"in_channels": 3, "out_channels": 16, "batch": 2},  # a first layer
    {"in_channels": 16, "out_channels": 32},
    {"in_channels": 64, "out_channels": 64},
    {"in_channels": 32, "out_channels": 32, "groups": 32, "batch": 2},  # depthwise
    {"in_channels": 32, "out_channels": 32, "groups": 4},
)


def fast_path_layers(rank: int) -> Iterator[ConvParams]:
    kinds: tuple[tuple[Any, tuple, int], ...] = (
        (convolution, FORWARD, 3),
        (transposed_convolution, TRANSPOSED, 2),
    )
    for make, shapes, shortest in kinds:
        for shape, channels in product(shapes, CHANNELS):
            field = [shortest + axis % 2 for axis in range(1, rank + 1)]
            layer = make(field, **shape, **channels)
            if work(layer) <= MOST_WORK:
                yield layer
