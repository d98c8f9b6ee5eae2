"""The cases that a kernel is tried on.

Small layers of every kind come first. The later stages vary whichever of those the kernel
accepted, so that a kernel which handles little still meets large sizes and hard data.
"""

from collections.abc import Iterator
from itertools import islice
from math import prod
from random import Random
from typing import NamedTuple

from convlab.conv import ConvParams, shapes
from convlab.conv.padding_modes import can_fill
from convlab.verifier.cases import COUNTS, NEUTRAL, Size, terms, uses, work
from convlab.verifier.cases.data import STYLES, CaseMaker
from convlab.verifier.cases.layers import Supports, altered, keywords, with_entry, with_room
from convlab.verifier.probes.families import FAMILIES, Family, crossed, fast_path_layers, varied

SMALL_PROBES = 400
MOST_REDRAWS = 1200
PARENTS = 16  # small layers, among which to find a light one to grow
WORK_PER_PROBE = 20_000  # keeps a kernel written as Python loops to seconds
AROUND_BLOCKS = (7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65)
LONG = (*AROUND_BLOCKS, 24, 40, 67, 72, 100, 128, 131, 256, 257, 264, 300, 515, 1027, 2050, 4104)
GROWTH = {
    "in_channels": LONG + (19, 35, 70, 133, 259, 288, 512, 1024),
    "out_channels": LONG + (19, 35, 70, 133, 259, 288, 512, 1024),
    "field": LONG + AROUND_BLOCKS + (19, 35, 37, 70, 75, 133, 140, 270),
    "batch": (4, 5, 8, 9, 16, 17, 33, 65, 131, 259, 2051),
    "groups": (4, 5, 8, 9, 16, 17, 33, 65, 131, 259),
    "kernel": (6, 7, 8, 9, 11, 16, 17, 33, 65),
}
# Fast paths often need several sizes to be large at once. "field" is every axis of it.
LARGE_TOGETHER: tuple[dict[str, int], ...] = (
    {"in_channels": 16, "out_channels": 16, "field": 9},
    {"in_channels": 17, "out_channels": 19, "batch": 5},
    {"in_channels": 32, "out_channels": 32},
    {"in_channels": 67, "out_channels": 69},
    {"in_channels": 264, "out_channels": 259},
    {"in_channels": 35, "batch": 9},
    {"out_channels": 35, "batch": 9},
    {"in_channels": 35, "groups": 9},
    {"out_channels": 35, "groups": 9},
    {"in_channels": 9, "field": 19},
    {"out_channels": 11, "field": 21},
    {"field": 35},
    {"field": 69},
    {"field": 261},
    {"kernel": 17},
)
# Each of these sizes meets a dozen layers that differ in their features.
LARGE_WITH_FEATURES = {
    Size("in_channels"): 259,
    Size("out_channels"): 259,
    Size("field", -1): 133,
    Size("field", 0): 67,
    Size("batch"): 19,
    Size("groups"): 19,
    Size("kernel", -1): 9,
}
VARIED_LAYERS = 12
# Settings far beyond the small layers', as in atrous, patch and upsampling layers.
LARGE_SETTINGS = (8, 19, 70)
REPEAT_EVERY = 12  # of the small layers, one in this many runs again at once, in the same arrays
TWINS = 4  # for each setting: layers that run again at once, with just that setting changed
THIN_LENGTH = 2**16 + 67  # past a 16-bit index, and no multiple of any usual block
MOST_THIN_ELEMENTS = 3_000_000  # in one tensor


class Probe(NamedTuple):
    params: ConvParams
    style: str = "digits"
    draw: int = 0


class Probes:
    """An iterator of probes. Set `accepted` after each one that the kernel did not skip."""

    def __init__(self, make: CaseMaker, supports: Supports) -> None:
        self.make, self.supports, self.random = make, supports, Random(make.seed)
        self.small: list[tuple[ConvParams, Family]] = []
        self.by_rank: dict[int, list[ConvParams]] = {}  # the small layers, lightest first
        self.lightest: dict[int, list[ConvParams]] = {}  # parents for the largest probes
        self.large: list[ConvParams] = []
        self.seen: set[Probe] = set()
        self.accepted = False

    def __iter__(self) -> Iterator[Probe]:
        yield from self._small_layers()
        for params in sorted((params for params, _ in self.small), key=work):
            self.by_rank.setdefault(params.rank, []).append(params)
        for rank, layers in self.by_rank.items():
            with_halo = [_lightened(params, 1) for params in layers if min(params.kernel) > 1]
            self.lightest[rank] = sorted(map(self.supports.nearest, with_halo), key=work)[:1]
        if self.small:
            yield from self._large_layers()
            yield from self._hard_data()
            yield from self._empty_layers()
            for params in fast_path_layers(self.by_rank):
                yield from self._offer(params)
            yield from self._large_with_features()
            yield from self._large_settings()
            yield from self._twins()
            for rank in self.by_rank:
                yield from self._thin_layers(rank)

    def _offer(self, params: ConvParams | None, style: str = "digits") -> Iterator[Probe]:
        self.accepted = False
        probe = params and Probe(self.supports.nearest(params), style)
        is_new = probe and probe not in self.seen
        if probe and is_new and can_fill(probe.params, self.make.padding_mode):
            self.seen.add(probe)
            yield probe._replace(draw=len(self.seen) * self.make.varies_by_seed)

    def _small_layers(self) -> Iterator[Probe]:
        for index in range(SMALL_PROBES + MOST_REDRAWS):
            if len(self.small) >= SMALL_PROBES:
                return
            family = FAMILIES[index % len(FAMILIES)]
            if index < SMALL_PROBES or not self.small:
                params = family(self.random, self.random.choice(self.supports.ranks))
            else:  # make up for what was skipped, with relatives of what was not
                parent, family = self.random.choice(self.small)
                params = family(self.random, parent.rank)
                params = crossed(self.random, parent, params) if index % 3 else params
            yield from self._offer(params)
            if self.accepted:
                self.small.append((self.supports.nearest(params), family))
                if len(self.small) % REPEAT_EVERY == 1:  # to catch what is kept between calls
                    yield Probe(self.small[-1][0], "again", draw=len(self.seen) + 1)

    def _large_layers(self) -> Iterator[Probe]:
        growths = [{name: size} for name, sizes in GROWTH.items() for size in sizes]
        growths.sort(key=lambda growth: max(growth.values()))
        for index, growth in enumerate([*growths, *LARGE_TOGETHER]):
            for rank in self.by_rank:
                yield from self._grown(growth, rank, every_axis=index >= len(growths))

    def _grown(self, growth: dict[str, int], rank: int, every_axis: bool) -> Iterator[Probe]:
        """One probe with these sizes, from the first few layers that are light enough."""
        choices = []
        for parent in self.random.choices(self.by_rank[rank], k=PARENTS) + self.lightest[rank]:
            axes = range(parent.rank)[-2:] if every_axis else [self.random.randrange(parent.rank)]
            sizes = {
                Size(name, axis): size + (axis if every_axis and name == "field" else 0)
                for name, size in growth.items()
                for axis in ([0] if name in COUNTS else axes)
            }
            cost = work(parent) * prod(new / size.of(parent) for size, new in sizes.items())
            # A kernel of one tap has no halo, so it is a poor test of a long field.
            is_dull = any(size.name == "field" and parent.kernel[size.axis] == 1 for size in sizes)
            choices.append((max(cost, WORK_PER_PROBE) * (4 if is_dull else 1), parent, sizes))
        for _, parent, sizes in sorted(choices, key=lambda choice: choice[0])[:4]:
            grown = parent
            for size, new in sizes.items():
                grown = size.set(grown, new) or grown
            yield from self._offer(grown)
            if self.accepted:
                self.large.append(self.supports.nearest(grown))
                return

    def _large_with_features(self) -> Iterator[Probe]:
        originals = {self.supports.nearest(_lightened(p, 2)): p for p, _ in self.small}
        for parent in islice(varied(originals), VARIED_LAYERS):
            for size, length in LARGE_WITH_FEATURES.items():
                yield from self._offer(size.set(parent, length))
                if not self.accepted and size.name.endswith("channels"):
                    # The kernel may take only round sizes, without having said so.
                    yield from self._offer(size.set(originals[parent], length + -length % 16))

    def _large_settings(self) -> Iterator[Probe]:
        for name, neutral in NEUTRAL.items():
            having = [p for p, _ in self.small if uses(p, name) and p.kernel[-1] > 1]
            parents = sorted(having, key=work) if neutral is not False else []
            for parent, value in zip(parents, LARGE_SETTINGS):
                setting = (value, value) if neutral == (0, 0) else value
                changes = {name: with_entry(getattr(parent, name), -1, setting)}
                if name == "stride":  # long enough for a second output
                    changes["field"] = with_entry(parent.field, -1, parent.field[-1] + value)
                yield from self._offer(with_room(keywords(parent) | changes))

    def _twins(self) -> Iterator[Probe]:
        """The same operands' shapes twice, to catch a plan that is kept under too short a key."""
        for name, neutral in NEUTRAL.items():
            for parent in islice((p for p, _ in self.small if uses(p, name)), TWINS):
                old = getattr(parent, name)
                # Exchanging two ends keeps the shape of the result as well.
                exchanged = tuple(pair[::-1] for pair in old) if neutral == (0, 0) else old
                yield Probe(parent)
                new = neutral if exchanged == old else exchanged
                yield from self._offer(altered(parent, **{name: new}))

    def _thin_layers(self, rank: int) -> Iterator[Probe]:
        """One size is very large, and the others as small as the kernel allows."""
        lightest = self.by_rank[rank][:3]
        parents = [ConvParams((1,) * rank, 1), *(_lightened(p, 1) for p in lightest), *lightest]
        axes = [Size("output_field", axis) for axis in range(rank)]
        for size in (*axes, *map(Size, ("batch", "in_channels", "out_channels", "groups"))):
            if size.name == "groups" and self.accepted:  # only depthwise kernels need it
                return
            self.accepted = False
            for parent in map(self.supports.nearest, parents):
                # A lone sum may be hidden by an activation or by rounding.
                if size.name == "in_channels" and self.make.is_fused:
                    parent = parent.replace(out_channels=max(parent.out_channels, 8))
                thin = size.set(parent, THIN_LENGTH)
                thin = thin and self.supports.nearest(thin)
                if thin and max(map(prod, shapes(thin, "forward"))) <= MOST_THIN_ELEMENTS:
                    yield from self._offer(thin)
                if self.accepted:
                    break

    def _hard_data(self) -> Iterator[Probe]:
        by_length = sorted(self.large, key=lambda params: terms(params, self.make.operation))
        for params in by_length[:: -10 * len(self.by_rank)] + by_length[-3:]:
            yield from self._offer(params, "positive")
        for style in (*STYLES[1:], *self.make.special_styles, "again"):
            chosen = [params for params, _ in self.random.choices(self.small, k=10)]
            for params in chosen + self.random.sample(self.large, min(len(self.large), 6)):
                yield from self._offer(params, style)

    def faint(self) -> Iterator[Probe]:
        """For last, since a wrong kernel that passes on zeros would mislead the diagnosis."""
        for params in [params for params, _ in self.small[:6]] + self.large[:3]:
            yield from (Probe(params, style) for style in self.make.faint_styles)

    def _empty_layers(self) -> Iterator[Probe]:
        for parent, _ in self.random.choices(self.small, k=6):
            axis = self.random.randrange(parent.rank)
            settings = parent.settings[axis]
            enough = settings.kernel.length(settings.kernel_size) + sum(settings.output_truncation)
            no_input = {"field": 0, "input_truncation": (0, 0), "input_padding": (enough, enough)}
            no_output = {"output_truncation": (0, settings.window_positions)}
            for name in ("in_channels", "out_channels", "batch"):
                yield from self._offer(altered(parent, **{name: 0}))
            for changes in (no_input, no_output | {"output_padding": (0, 0)}):
                lists = {n: with_entry(getattr(parent, n), axis, v) for n, v in changes.items()}
                yield from self._offer(altered(parent, **lists))


def _lightened(params: ConvParams, most: int) -> ConvParams:
    return altered(params, **{name: min(getattr(params, name), most) for name in COUNTS}) or params


def is_thin(params: ConvParams) -> bool:
    return max(*params.input_shape, *params.output_shape) >= THIN_LENGTH
