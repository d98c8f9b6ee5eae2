"""Small random layers of every kind, with unequal axes and sides."""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any

from convlab._support.errors import ConvLabError
from convlab.conv.frameworks import convolution, transposed_convolution
from convlab.conv.params import ConvParams
from convlab.verifier.cases.layers import COUNTS, NEUTRAL, is_empty, keywords, uses, with_room

Family = Callable[[Random, int], ConvParams]


def relatives(params: ConvParams, seed: int, count: int) -> Iterator[ConvParams]:
    """Small layers with other sizes and settings, but no feature that `params` does not have."""
    random = Random(seed)
    unused = {name: [NEUTRAL[name]] * params.rank for name in NEUTRAL if not uses(params, name)}
    for _ in range(count):
        counts = {name: getattr(params, name) + random.randrange(2) for name in COUNTS[2:]}
        counts |= {"batch": params.batch, "groups": params.groups}
        yield with_room(keywords(_any_layer(random, params.rank, 1)) | unused | counts)


def crossed(random: Random, parent: ConvParams, other: ConvParams) -> ConvParams:
    """`parent` with a few of the settings of `other`."""
    names = [name for name in keywords(parent) if getattr(parent, name) != getattr(other, name)]
    taken = random.sample(names, min(len(names), random.randint(1, 3)))
    return with_room(keywords(parent) | {name: getattr(other, name) for name in taken})


def _counts(random: Random, rank: int, chance: float) -> dict[str, Any]:
    most = 3 if rank > 2 else 4
    return {
        "batch": random.choice((2, 2, 3)) if random.random() < chance else 1,
        "groups": random.choice((2, 2, 3)) if random.random() < chance else 1,
        "in_channels": random.randint(1, most),
        "out_channels": random.randint(1, most),
    }


def _any_layer(random: Random, rank: int, chance: float) -> ConvParams:
    """Every setting that PopLibs has, each switched on with this `chance`."""
    settings = _counts(random, rank, max(chance, 0.5))
    settings["field"] = [random.randint(2, (11, 7, 4)[min(rank, 3) - 1]) for _ in range(rank)]
    settings["kernel"] = [random.randint(1, (5, 4, 3)[min(rank, 3) - 1]) for _ in range(rank)]
    for name, neutral in NEUTRAL.items():
        is_on = random.random() < chance
        settings[name] = [
            _setting(random, name, rank) if is_on and random.random() < 0.8 else neutral
            for _ in range(rank)
        ]
    return with_room(settings)


def _setting(random: Random, name: str, rank: int) -> Any:
    if name.endswith("flip"):
        return True
    if name.endswith(("dilation", "stride")):
        return random.choice((2, 2, 2, 3, 3, 4, 5) if rank == 1 or name == "stride" else (2, 2, 3))
    most = 4 if name == "input_padding" and rank < 3 else 3 if rank == 1 else 2
    return tuple(random.sample(range(most + 1), 2)) if random.random() < 0.8 else (1, 1)


def _framework_layer(random: Random, rank: int, transposed: bool, padding: str) -> ConvParams:
    """A layer that PyTorch, JAX or ONNX can express."""

    def each_axis(*choices: int) -> list[int]:
        return random.choices(choices, k=rank)

    counts = _counts(random, rank, 0.4)
    for name in ("in_channels", "out_channels"):
        counts[name] *= counts["groups"]
    longest = (13, 9, 5)[min(rank, 3) - 1] // (1 + transposed) + transposed
    while True:
        stride = each_axis(1, 2, 2, 3, 4, 5 - transposed) if random.random() < 0.7 else [1] * rank
        sides = {"even": None, "uneven": range(5), "cropping": range(-2, 3)}.get(padding, ())
        settings: dict[str, Any] = counts | {
            "field": each_axis(*range(2, longest + 1)),
            "kernel": each_axis(1, 2, 3, 3, 4, 5) if rank < 3 else each_axis(1, 2, 3),
            "stride": stride,
            "dilation": each_axis(1, 2, 2, 3) if random.random() < 0.45 else 1,
            "padding": [random.sample(sides, 2) for _ in range(rank)] if sides else padding,
        }
        if padding == "even":
            settings["padding"] = each_axis(0, 1, 1, 2)
        if transposed and padding in ("even", "valid"):
            settings["output_padding"] = [random.randrange(step) for step in stride]
        try:
            layer = (transposed_convolution if transposed else convolution)(**settings)
        except ConvLabError:  # the kernel does not fit: draw again
            continue
        if not is_empty(layer):
            return layer


def _common_layer(random: Random, rank: int) -> ConvParams:
    """The square layers that hand-tuned kernels are written for."""
    taps = random.choice((1, 3, 3, 3, 5, 7) if rank < 3 else (1, 3))
    many = random.choice((1, 2, 8, 8, 16) if taps**rank <= 9 else (1, 2))
    groups = random.choice((1, 1, 1, 8)) if many == 1 else 1
    return convolution(
        [random.randint(max(taps, 2), taps + (2 if many > 2 else 5))] * rank,
        taps,
        in_channels=many * groups,
        out_channels=many * groups,
        groups=groups,
        stride=random.choice((1, 1, 2)),
        padding=random.choice((0, taps // 2, taps // 2)),
    )


def _forward(padding: str) -> Family:
    return partial(_framework_layer, transposed=False, padding=padding)


def _transposed(padding: str) -> Family:
    return partial(_framework_layer, transposed=True, padding=padding)


FAMILIES: tuple[Family, ...] = (
    *map(_forward, ("valid", "even", "uneven", "same", "same", "same_lower", "causal", "cropping")),
    *map(_transposed, ("even", "even", "uneven", "same", "same_lower", "valid")),
    *(partial(_any_layer, chance=chance) for chance in (0.1, 0.2, 0.2, 0.3, 0.3, 0.4, 0.5)),
    *(partial(_any_layer, chance=chance) for chance in (0.5, 0.6, 0.7, 0.8, 0.9)),
    _common_layer,
    _common_layer,
)
