"""Layers: their measures, their neighbours, which a kernel supports, and what they cost to run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from math import inf, prod
from typing import Any, NamedTuple

from convlab._support import ConvLabError, is_list, one_of
from convlab.conv import FIELD_NAMES, ConvParams, Pair
from convlab.conv.frameworks import convolution, padding_settings, transposed_convolution
from convlab.conv.params import positive
from convlab.conv.transforms import axis_settings

COUNTS = ("batch", "groups", "in_channels", "out_channels")
TRIVIAL = ConvParams(1, 1).settings[0].keywords()  # an axis of one element, and no more
# Each setting that an axis can do without, and the value that turns it off.
NEUTRAL = {name: off for name, off in TRIVIAL.items() if name not in ("field", "kernel")}
REMEMBERED = 4096  # layers, of a few kilobytes each
WORKING_COPIES = 6  # operands and result, the kernel's own copies, and the tolerance
PADDING_WORDS = ("same", "same_lower", "causal", "valid")
_params = lru_cache(REMEMBERED)(ConvParams)


def keywords(params: ConvParams) -> dict[str, Any]:
    return {name: getattr(params, name) for name in FIELD_NAMES}


def uses(params: ConvParams, setting: str) -> bool:
    return any(value != NEUTRAL[setting] for value in getattr(params, setting))


def is_empty(params: ConvParams) -> bool:
    return 0 in params.input_shape + params.weights_shape + params.output_shape


def work(params: ConvParams) -> int:
    """Roughly how many steps a kernel made of plain loops takes."""
    channels = prod(getattr(params, name) for name in COUNTS)
    return channels * prod(map(max, params.field, params.output_field)) * prod(params.kernel)


def terms(params: ConvParams, operation: str) -> int:
    """The most products that one element of the result can be the sum of."""
    if operation == "weight_gradient":
        return params.batch * prod(params.output_field)
    channels = params.in_channels if operation == "forward" else params.out_channels
    return channels * prod(params.kernel)


def spans(params: ConvParams) -> list[int]:
    """How wide the transformed kernel is on each axis."""
    return [axis.kernel.length(axis.kernel_size) for axis in params.settings]


def with_entry(values: Sequence[Any], index: int, value: Any) -> tuple:
    return *values[:index], value, *values[index:][1:]


def build(settings: Mapping[str, Any]) -> ConvParams | None:
    """These parameters, or None if there is no such convolution."""
    try:
        return _remembered(settings)
    except ConvLabError:
        return None


def _remembered(settings: Mapping[str, Any]) -> ConvParams:
    """Shrinking and diagnosis come back to the same layers, whose geometry is slow to work out."""
    lists = {name: tuple(value) for name, value in settings.items() if isinstance(value, list)}
    return _params(**{**settings, **lists})


def altered(params: ConvParams, **changes: Any) -> ConvParams | None:
    return build(keywords(params) | changes)


def with_room(settings: Mapping[str, Any]) -> ConvParams:
    """These parameters, with field and kernel grown until something is left of every tensor."""
    settings = dict(settings)
    for name, truncation in (("field", "input_truncation"), ("kernel", "kernel_truncation")):
        sizes = zip(settings[name], settings[truncation])
        settings[name] = [max(size, sum(cut) + 1) for size, cut in sizes]
    for index in range(len(settings["field"])):
        axis = axis_settings(settings, index)
        shortfall = sum(axis.output_truncation) + 1 - axis.window_positions
        settings["field"][index] += max(-(-shortfall // axis.input.dilation), 0)
    return _remembered(settings)


def net_padding(params: ConvParams) -> list[Pair]:
    """Padding as frameworks give it, where a negative number crops."""
    sides = zip(params.input_padding, params.output_truncation)
    return [(pad[0] - cut[0], pad[1] - cut[1]) for pad, cut in sides]


def repadded(settings: Mapping[str, Any], word: str, transposed: bool) -> ConvParams | None:
    """With the padding that a word such as "same" stands for, if the kernel then fits."""
    net = _word_padding(settings, word, transposed)
    return None if net is None else build({**settings, **padding_settings(net)})


def has_padding(params: ConvParams, word: str, transposed: bool) -> bool:
    return net_padding(params) == _word_padding(keywords(params), word, transposed)


def _word_padding(settings: Mapping[str, Any], word: str, transposed: bool) -> list[Pair] | None:
    make: Any = transposed_convolution if transposed else convolution
    field, kernel, dilation = (settings[name] for name in ("field", "kernel", "kernel_dilation"))
    stride = settings["input_dilation" if transposed else "stride"]
    with suppress(ConvLabError):
        return net_padding(make(field, kernel, stride=stride, dilation=dilation, padding=word))
    return None


class Size(NamedTuple):
    """One size of a layer: a count, or an axis of the field, the kernel or the output field."""

    name: str
    axis: int = -1

    def of(self, params: ConvParams) -> int:
        value = getattr(params, self.name)
        return value if self.name in COUNTS else value[self.axis]

    def has_settings(self, params: ConvParams) -> bool:
        """Whether it lies along an axis that is padded, strided or the like."""
        settings = NEUTRAL.items() if self.name not in COUNTS else ()
        return any(getattr(params, name)[self.axis] != off for name, off in settings)

    def set(self, params: ConvParams, size: int) -> ConvParams | None:
        """The same layer with this size changed, or None if it cannot have that size."""
        if self.name in COUNTS:
            return altered(params, **{self.name: size})
        if self.name == "output_field":
            axis = params.settings[self.axis]
            growth = (size - self.of(params)) * axis.stride // axis.input.dilation
            grown = Size("field", self.axis).set(params, max(axis.input_size + growth, 1))
        else:
            changes = {self.name: with_entry(getattr(params, self.name), self.axis, size)}
            if self.name == "kernel":  # the field grows with it, so that no output is lost
                axis = params.settings[self.axis]
                wider = max(size - axis.kernel_size, 0) * axis.kernel.dilation
                longer = axis.input_size - (-wider // axis.input.dilation)
                changes["field"] = with_entry(params.field, self.axis, longer)
            grown = with_room(keywords(params) | changes)
        return grown if grown and self.of(grown) == size else None

    def at_least(self, params: ConvParams, size: int) -> ConvParams:
        """With a dilated input, most output sizes cannot be had."""
        return next(filter(None, (self.set(params, size + more) for more in range(8))), params)


# Shrinking and diagnosis have a budget. It counts work, not seconds, so a verdict is repeatable.
# A step is what it takes to make, copy and compare one element of an array.
STEPS_PER_CALL = 12_000  # what even the smallest convolution costs in Python
KERNEL_MACS_PER_STEP, REFERENCE_MACS_PER_STEP = 3, 60  # a kernel may be slow
_steps_left: ContextVar[float] = ContextVar("steps_left", default=inf)


class OutOfBudget(Exception):
    """Ends an inquiry. An experiment that was not run must not pass for one that went well."""


@contextmanager
def budget(steps: int) -> Iterator[None]:
    """Abandon the block once it has taken these steps."""
    token = _steps_left.set(steps)
    try:
        with suppress(OutOfBudget):
            yield
    finally:
        _steps_left.reset(token)


def steps(params: ConvParams, macs_per_step: int = KERNEL_MACS_PER_STEP) -> int:
    """What one run of this layer costs."""
    elements = sum(map(prod, (params.input_shape, params.weights_shape, params.output_shape)))
    return STEPS_PER_CALL + elements + work(params) // macs_per_step


def spend(cost: int) -> None:
    if cost > _steps_left.get():
        raise OutOfBudget
    _steps_left.set(_steps_left.get() - cost)


FEATURES: dict[str, Callable[[ConvParams], bool]] = {
    "batch": lambda params: params.batch > 1,
    "groups": lambda params: params.groups > 1,
    **{name: partial(uses, setting=name) for name in NEUTRAL},
    "uneven_padding": lambda params: any(lower != upper for lower, upper in params.input_padding),
    "empty": is_empty,
}


class Supports:
    """What a kernel handles. Probes are made to fit, and anything else is skipped.

    `rank`, `kernel`, `stride` and `padding` each take the one value allowed, or a list of them.
    `only` lists the features that the kernel has; `without` lists those that it lacks.
    `channel_multiple` holds for the input and the output channels of each group.
    `where` is any further test of the parameters.
    """

    def __init__(
        self,
        *,
        rank: int | Sequence[int] | None = None,
        kernel: int | Sequence[int] | None = None,
        stride: int | Sequence[int] | None = None,
        padding: str | Sequence[str] | None = None,
        channel_multiple: int = 1,
        only: str | Sequence[str] | None = None,
        without: str | Sequence[str] | None = None,
        where: Callable[[ConvParams], bool] | None = None,
    ) -> None:
        feature = partial(one_of, known=FEATURES)
        self._ranks = listed("rank", rank, positive)
        self.ranks = self._ranks or (1, 2, 2, 3)  # to draw probes from; most kernels are 2-D
        self._sizes = {"kernel": listed("kernel", kernel, positive)}
        self._sizes["stride"] = listed("stride", stride, positive)
        self._words = listed("padding", padding, partial(one_of, known=PADDING_WORDS))
        self._multiple = positive("channel_multiple", channel_multiple)
        # To list strides or padding words is to say that the kernel has those features.
        had = listed("feature", only, feature) + ("stride",) * bool(self._sizes["stride"])
        had += ("input_padding", "uneven_padding") * bool(self._words)
        lacked = listed("feature", without, feature)
        missing = [name for name in FEATURES if only is not None and name not in had]
        self._lacks = [name for name in FEATURES if name in (*lacked, *missing)]
        if where is not None and not callable(where):
            raise ConvLabError(f"where must be a function of the parameters, not {where!r}")
        self._where = where

    @classmethod
    def of(cls, supports: "Supports | None") -> "Supports":
        if not isinstance(supports, Supports | None):
            raise ConvLabError(f"supports must be a convlab.Supports(...), not {supports!r:.60}")
        return supports or cls()

    def objection(self, params: ConvParams) -> str:
        """Why the kernel should not be given `params`, or nothing if it should."""
        if self._ranks and params.rank not in self._ranks:
            return f"declared: not {params.rank}-D"
        for name in self._lacks:
            if FEATURES[name](params):
                return f"declared: no {name}"
        for name, allowed in self._sizes.items():
            if allowed and not set(getattr(params, name)) <= set(allowed):
                return f"declared: {name} only {', '.join(map(str, allowed))}"
        if params.in_channels % self._multiple or params.out_channels % self._multiple:
            return f"declared: channels in multiples of {self._multiple}"
        if self._words and not self._has_padding_word(params):
            return f"declared: padding only {', '.join(self._words)}"
        if self._where and not self._where(params):
            return "declared: where(params) is false"
        return ""

    def nearest(self, params: ConvParams) -> ConvParams:
        """`params`, bent to fit as far as that is possible."""
        if not self.objection(params) or is_empty(params):
            return params
        settings = keywords(params)
        for name in self._lacks:
            if name in NEUTRAL:
                settings[name] = [NEUTRAL[name]] * params.rank
            elif name == "uneven_padding":
                settings["input_padding"] = [(max(pair),) * 2 for pair in settings["input_padding"]]
            elif name != "empty":
                settings[name] = 1
        for name, allowed in self._sizes.items():
            if allowed:
                chosen = settings[name]
                settings[name] = [n if n in allowed else allowed[n % len(allowed)] for n in chosen]
        for name in ("in_channels", "out_channels"):
            settings[name] += -settings[name] % self._multiple
        bent = with_room(settings)
        if self._words and not self._has_padding_word(bent):
            word = self._words[sum(params.field) % len(self._words)]
            return repadded(keywords(bent), word, uses(bent, "input_dilation")) or bent
        return bent

    def _has_padding_word(self, params: ConvParams) -> bool:
        transposed = uses(params, "input_dilation")
        return any(has_padding(params, word, transposed) for word in self._words)


def listed(name: str, value: Any, read: Callable[..., Any]) -> tuple:
    """Read nothing, one value or a list of values."""
    values = [] if value is None else value if is_list(value) or isinstance(value, set) else [value]
    return tuple(read(name, entry) for entry in values)
