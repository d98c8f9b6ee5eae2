"""A network, as convlab sees it: a list of convolutions, and notes on what was left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, overload

from convlab._support import ConvLabError, Drawable, counted, one_of, some
from convlab.conv import Array, ConvParams, check_params

MOST_LAYERS = 10_000


@dataclass(frozen=True, eq=False)
class Layer:
    """One convolution. Weights and bias are in convlab's layout, or None if they are unknown.

    `options` holds any planner options that the file gave this layer, under PopLibs' keys.
    `has_weights` is false if its second operand is an activation, as attention's keys are.
    `left_weights` counts the weights in its first operand, as in `W @ x`.
    `shares_with` names an earlier layer that has the very same weights, as a recurrent step does.
    """

    name: str
    params: ConvParams
    weights: Array | None = field(default=None, repr=False)
    bias: Array | None = field(default=None, repr=False)
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    has_weights: bool = field(default=True, repr=False)
    left_weights: int = field(default=0, repr=False)
    shares_with: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        check_params(self.params)


class MultiConv(NamedTuple):
    """Layers that a model runs side by side, by their positions, and the options that it gave."""

    positions: range
    options: Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Network(Drawable, Sequence[Layer]):
    """A sequence of layers. Index it by position, by slice or by a layer's name.

    `notes` say what the reader assumed, and `left_out` counts the operators that are no layers.
    `uncounted` names those among them that may hold products all the same.
    """

    name: str
    layers: Sequence[Layer]
    notes: Sequence[str] = ()
    left_out: Mapping[str, int] = field(default_factory=dict)
    multi_convs: Sequence[MultiConv] = ()
    uncounted: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.layers)

    @overload
    def __getitem__(self, key: int | str) -> Layer: ...

    @overload
    def __getitem__(self, key: slice) -> "Network": ...

    def __getitem__(self, key: int | str | slice) -> "Layer | Network":
        if isinstance(key, slice):
            return replace(self, layers=self.layers[key], multi_convs=())
        if isinstance(key, str):
            names = [layer.name for layer in self.layers]
            return self.layers[names.index(one_of("layer", key, names))]
        return self.layers[key]

    @property
    def macs(self) -> int:
        """Multiply-accumulates in one forward pass of every layer."""
        return sum(layer.params.macs for layer in self.layers)

    def with_params(self, **changes: Any) -> "Network":
        """A copy with the same settings changed in every layer."""
        layers = (replace(layer, params=layer.params.replace(**changes)) for layer in self.layers)
        return replace(self, layers=tuple(layers))

    @property
    def title(self) -> str:
        doubt = "incomplete, " if self.uncounted else ""
        return f"{self.name}: {doubt}{counted(len(self), 'layer')}, {self.macs:,} MACs"

    @property
    def incomplete(self) -> str:
        return incomplete(self.uncounted)

    def __repr__(self) -> str:
        return "\n".join([self.title, *self.notes])


def incomplete(uncounted: Sequence[str]) -> str:
    """What must be said before any total, if there are nodes whose products are not in it."""
    words = f"The totals are incomplete: products in {some(uncounted)} cannot be counted."
    return words if uncounted else ""


def require_layer_count(count: int) -> None:
    if count > MOST_LAYERS:
        raise ConvLabError(
            f"there are {count:,} layers, over the limit of {MOST_LAYERS:,}; split the network"
        )
