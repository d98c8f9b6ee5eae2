"""The right answers, in float64, whatever data type the parameters name."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from convlab._support import require_memory
from convlab.conv import operations
from convlab.conv.fast import products
from convlab.conv.operations import TENSORS, Array, check_params, checked, descent_step
from convlab.conv.params import ConvParams

__all__ = ["bias_gradient", "forward", "input_gradient", "update", "weight_gradient"]


def forward(params: ConvParams, x: ArrayLike, w: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """Convolve input `x` with weights `w`, and add one `bias` to each output channel."""
    y = _convolve(params, "forward", x, w)
    if bias is not None:
        with np.errstate(all="ignore"):
            y += checked(params, "bias", bias).reshape(params.bias_shape + (1,) * params.rank)
    return y


def input_gradient(params: ConvParams, dy: ArrayLike, w: ArrayLike) -> Array:
    """The gradient of a loss with respect to the input, from its gradient `dy` at the output."""
    return _convolve(params, "input_gradient", dy, w)


def weight_gradient(params: ConvParams, x: ArrayLike, dy: ArrayLike) -> Array:
    """The gradient of a loss with respect to the weights."""
    return _convolve(params, "weight_gradient", x, dy)


def bias_gradient(params: ConvParams, dy: ArrayLike) -> Array:
    """The gradient of a loss with respect to the bias."""
    operations.require_room(params, "the reference")
    with np.errstate(all="ignore"):
        return np.sum(checked(params, "output", dy), axis=(0, *range(2, 2 + params.rank)))


def update(
    params: ConvParams,
    x: ArrayLike,
    dy: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    learning_rate: float | ArrayLike,
) -> tuple[Array, Array | None]:
    """The weights and bias after one step of gradient descent. The arguments are not changed.

    `learning_rate` is one number, or one for each group.
    """
    rates = operations.learning_rates(params, learning_rate)
    weights = descent_step(checked(params, "weights", w), weight_gradient(params, x, dy), rates)
    if bias is None:
        return weights, None
    return weights, descent_step(checked(params, "bias", bias), bias_gradient(params, dy), rates)


def _convolve(params: ConvParams, operation: str, *given: ArrayLike) -> Array:
    require_memory("the reference", 8 * products.working_elements(check_params(params)))
    operands = map(partial(checked, params), TENSORS[operation], given)
    convolve = partial(getattr(products, operation), params)
    if max(params.kernel, default=1) > 1:
        return operations.with_special_values(convolve, *operands)
    with np.errstate(all="ignore"):  # a lone tap is never made to meet padding
        return convolve(*operands)
