"""The part of the parameter space that a kernel claims to handle."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from convlab._support.errors import ConvLabError, one_of
from convlab._support.validation import is_list
from convlab.conv.params import ConvParams, positive
from convlab.verifier.cases.layers import (
    NEUTRAL,
    PADDING_WORDS,
    has_padding,
    is_empty,
    keywords,
    repadded,
    uses,
    with_room,
)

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
        self._sizes = {"kernel": listed("kernel", kernel, positive)}
        self._sizes["stride"] = listed("stride", stride, positive)
        self._words = listed("padding", padding, partial(one_of, known=PADDING_WORDS))
        self._multiple = positive("channel_multiple", channel_multiple)
        # To list strides or padding words is to say that the kernel has those features.
        had = listed("feature", only, feature) + ("stride",) * bool(self._sizes["stride"])
        had += ("input_padding", "uneven_padding") * bool(self._words)
        lacked = listed("feature", without, feature)
        self._lacks = [
            name for name in FEATURES if name in lacked or (only is not None and name not in had)
        ]
        if where is not None and not callable(where):
            raise ConvLabError(f"where must be a function of the parameters, not {where!r}")
        self._where = where

    @classmethod
    def of(cls, supports: "Supports | None") -> "Supports":
        if not isinstance(supports, Supports | None):
            raise ConvLabError(f"supports must be a convlab.Supports(...), not {supports!r:.60}")
        return supports or cls()

    @property
    def ranks(self) -> tuple[int, ...]:
        """The ranks to draw probes from. Most kernels are 2-D, so that comes twice."""
        return self._ranks or (1, 2, 2, 3)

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
