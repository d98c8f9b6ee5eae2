"""The layers of well-known networks, which tuned kernels give code of their own.

Such code is chosen by several exact values at once, such as 3 x 3 taps, stride 1 and 16 channels or
more. Random layers seldom meet them all, so every shape here meets every kind of channels.
"""

from collections.abc import Collection, Iterator
from itertools import product
from typing import Any

from convlab.conv.frameworks import convolution, transposed_convolution
from convlab.conv.params import ConvParams
from convlab.verifier.cases.layers import work

MOST_WORK = 500_000  # leaves out the large kernels with many channels, which plain loops find slow
FORWARD: tuple[dict[str, Any], ...] = (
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
# Layers with two axes that are run once each, with few channels unless they say otherwise.
RARE: tuple[dict[str, Any], ...] = (
    {"field": (3, 8), "kernel": (1, 7), "padding": (0, 3)},
    {"field": (8, 3), "kernel": (7, 1), "padding": (3, 0)},
    {"field": (3, 4), "kernel": 9, "padding": 4},
    {"field": (8, 11), "kernel": 11, "padding": 2, "stride": 4},
    {"field": (8, 12), "kernel": 4, "stride": 4},
    {"field": (7, 8), "kernel": 3, "padding": 6, "dilation": 6},
    {"field": (66, 70), "kernel": 3, "padding": 1, "in_channels": 1, "out_channels": 2},
    {"field": (70, 66), "kernel": 3, "padding": 1, "stride": 2, "in_channels": 1},
    {"field": (2, 3), "kernel": 1, "in_channels": 128, "out_channels": 64, "batch": 2},
    {"field": (3, 3), "kernel": 3, "in_channels": 264, "out_channels": 272},
    {"field": (1, 1), "kernel": 1, "in_channels": 528, "out_channels": 520},
)
FEW_CHANNELS: dict[str, Any] = {"in_channels": 3, "out_channels": 4}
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
    {"in_channels": 8, "out_channels": 16, "groups": 8},  # with a channel multiplier
    {"in_channels": 32, "out_channels": 32, "groups": 4},
)


def fast_path_layers(ranks: Collection[int]) -> Iterator[ConvParams]:
    """Every shape in two axes, or else in the fewest, and the usual 3-tap layer in the others."""
    main = 2 if 2 in ranks else min(ranks)
    yield from _usual_layers(main)
    for shape in RARE if main == 2 else ():
        yield convolution(**FEW_CHANNELS | shape)
    for rank, stride in product(sorted(set(ranks) - {main}), (1, 2)):
        yield convolution([3] * rank, 3, padding=1, stride=stride, in_channels=8, out_channels=16)


def _usual_layers(rank: int) -> Iterator[ConvParams]:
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
