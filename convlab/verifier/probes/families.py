"""The kinds of layer that a kernel is tried on: small random ones, and those of known networks."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import combinations, product
from random import Random
from typing import Any

from convlab._support import ConvLabError
from convlab.conv import ConvParams, convolution, transposed_convolution
from convlab.verifier.cases import COUNTS, NEUTRAL, is_empty, uses, work
from convlab.verifier.cases.layers import FEATURES, keywords, with_room

Family = Callable[[Random, int], ConvParams]
FREE_WORK = 400  # below this, a lighter layer is no quicker to run


def relatives(params: ConvParams, seed: int, count: int = 24) -> Iterator[ConvParams]:
    """Small layers with other sizes and settings, but no feature that `params` does not have."""
    random = Random(seed)
    unused = {name: [NEUTRAL[name]] * params.rank for name in NEUTRAL if not uses(params, name)}
    for _ in range(count):
        counts = {name: getattr(params, name) + random.randrange(2) for name in COUNTS[2:]}
        counts |= {name: getattr(params, name) for name in COUNTS[:2]}
        counts["batch"] += random.randrange(min(params.batch, 2))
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


def _named_layer(transposed: bool, padding: str, random: Random, rank: int) -> ConvParams:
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


PADDINGS = ("valid", "even", "uneven", "same", "same_lower")
FAMILIES: tuple[Family, ...] = (
    *(partial(_named_layer, False, each) for each in (*PADDINGS, "same", "causal", "cropping")),
    *(partial(_named_layer, True, each) for each in (*PADDINGS, "even")),
    *(partial(_any_layer, chance=chance) for chance in (0.1, 0.2, 0.2, 0.3, 0.3, 0.4, 0.5)),
    *(partial(_any_layer, chance=chance) for chance in (0.5, 0.6, 0.7, 0.8, 0.9)),
    _common_layer,
    _common_layer,
)


def varied(layers: Iterable[ConvParams]) -> Iterator[ConvParams]:
    """Few large layers can be run, so each adds the most combinations of features for its work."""
    left = {params: set(_combinations(params)) for params in layers}
    cost = {params: max(work(params), FREE_WORK) ** 0.5 for params in left}
    while left:
        best = max(left, key=lambda params: len(left[params]) / cost[params])
        yield best
        covered = left[best]
        left = {params: new for params, has in left.items() if (new := has - covered)}


def _combinations(params: ConvParams) -> Iterator[tuple]:
    """Every two and three of the traits that a kernel might branch on."""
    traits = [name for name, has in FEATURES.items() if has(params)]
    traits += [f"no {name}" for name in ("groups", "stride", "input_padding") if name not in traits]
    traits += [f"{params.rank}-D", "taps" if min(params.kernel) > 1 else "one tap"]
    traits += [name for name in ("in_channels", "out_channels") if getattr(params, name) > 1]
    for count in (2, 3):
        yield from combinations(traits, count)


# Tuned kernels choose their code by several exact values at once, such as 3 x 3 taps, stride 1 and
# 16 channels. Random layers seldom meet them all, so every shape here meets every kind of channels.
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
    kinds: Any = (convolution, FORWARD, 3), (transposed_convolution, TRANSPOSED, 2)
    for make, shapes, shortest in kinds:
        field = [shortest + axis % 2 for axis in range(1, main + 1)]
        usual = (make(field, **shape, **channels) for shape in shapes for channels in CHANNELS)
        yield from (layer for layer in usual if work(layer) <= MOST_WORK)
    for shape in RARE if main == 2 else ():
        yield convolution(**FEW_CHANNELS | shape)
    for rank, stride in product(sorted(set(ranks) - {main}), (1, 2)):
        yield convolution([3] * rank, 3, padding=1, stride=stride, in_channels=8, out_channels=16)
