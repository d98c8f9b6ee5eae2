"""The right answers, in float64, whatever data type the parameters name."""

import numpy as np
from numpy.typing import ArrayLike

from convlab._support.limits import require_memory
from convlab.conv.fast import products
from convlab.conv.operations import Array, checked, require_room
from convlab.conv.params import ConvParams

__all__ = ["bias_gradient", "forward", "input_gradient", "update", "weight_gradient"]


def forward(params: ConvParams, x: ArrayLike, w: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """Convolve input `x` with weights `w`, and add one `bias` to each output channel."""
    _require_working_room(params)
    y = products.forward(params, checked(params, "input", x), checked(params, "weights", w))
    if bias is not None:
        y += checked(params, "bias", bias).reshape(params.bias_shape + (1,) * params.rank)
    return y


def input_gradient(params: ConvParams, dy: ArrayLike, w: ArrayLike) -> Array:
    """The gradient of a loss with respect to the input, from its gradient `dy` at the output."""
    _require_working_room(params)
    return products.input_gradient(
        params, checked(params, "output", dy), checked(params, "weights", w)
    )


def weight_gradient(params: ConvParams, x: ArrayLike, dy: ArrayLike) -> Array:
    """The gradient of a loss with respect to the weights."""
    _require_working_room(params)
    return products.weight_gradient(
        params, checked(params, "input", x), checked(params, "output", dy)
    )


def bias_gradient(params: ConvParams, dy: ArrayLike) -> Array:
    """The gradient of a loss with respect to the bias."""
    require_room(params, "the reference")
    return np.sum(checked(params, "output", dy), axis=(0, *range(2, 2 + params.rank)))


def update(
    params: ConvParams,
    x: ArrayLike,
    dy: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    learning_rate: float,
) -> tuple[Array, Array | None]:
    """The weights and bias after one step of gradient descent. The arguments are not changed."""
    step = learning_rate * weight_gradient(params, x, dy)
    weights = checked(params, "weights", w) - step
    if bias is None:
        return weights, None
    return weights, checked(params, "bias", bias) - learning_rate * bias_gradient(params, dy)


def _require_working_room(params: ConvParams) -> None:
    require_memory("the reference", 8 * products.working_elements(params))
