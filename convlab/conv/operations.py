"""The three operations of a layer, and each of them as one forward convolution."""

from collections.abc import Callable
from math import prod
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convlab._support import ConvLabError, one_of, require_memory, whole_number
from convlab.conv.formats import Format
from convlab.conv.params import ConvParams, Shape

Array = NDArray[Any]

# For each operation: its first operand, its second operand and its result.
TENSORS = {
    "forward": ("input", "weights", "output"),
    "input_gradient": ("output", "weights", "input"),
    "weight_gradient": ("input", "output", "weights"),
}
OPERATIONS = tuple(TENSORS)
_DIMENSIONS = {
    "input": "batch, groups * in_channels, *field",
    "weights": "groups, out_channels, in_channels, *kernel",
    "output": "batch, groups * out_channels, *output field",
    "bias": "groups * out_channels,",
}


def check_params(params: object) -> ConvParams:
    if not isinstance(params, ConvParams):
        raise ConvLabError(
            f"params must be a ConvParams, not a {type(params).__name__}; "
            "make one with convlab.convolution(...) or ConvParams.from_dict(...)"
        )
    return params


def shapes(params: ConvParams, operation: str) -> tuple[Shape, ...]:
    """The shapes of an operation's first operand, second operand and result."""
    tensors = TENSORS[one_of("operation", operation, OPERATIONS)]
    return tuple(getattr(check_params(params), f"{tensor}_shape") for tensor in tensors)


def require_room(params: ConvParams, work: str, copies: int = 1) -> None:
    """Reject `work` if this many float64 copies of the layer's tensors are over the limit."""
    require_memory(work, 8 * copies * sum(prod(shape) for shape in shapes(params, "forward")))


def real_array(name: str, values: ArrayLike) -> Array:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ConvLabError(f"{name} is not a rectangular array: {error}") from None
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise ConvLabError(f"{name} must be an array of real numbers, not {array.dtype}")
    return array


def checked(params: ConvParams, tensor: str, values: ArrayLike, dtype: Any = np.float64) -> Array:
    """`values` as an array, provided that it has the shape of the layer's `tensor`."""
    name = "output gradient" if tensor == "output" else tensor
    array = real_array(name, values)
    expected = getattr(params, f"{tensor}_shape")
    if array.shape != expected:
        raise ConvLabError(
            f"{name} has shape {array.shape}, but these parameters need {expected}, "
            f"which is ({_DIMENSIONS[tensor]}); reshape it or change the parameters"
        )
    with np.errstate(over="ignore"):  # a long double may be too large, and is then infinite
        return np.asarray(array, dtype)


def operand_formats(params: ConvParams, operation: str) -> list[Format]:
    """The formats in which an operation's two operands are stored."""
    formats = params.formats or [Format.named(params.input_type)] * 3
    by_tensor = dict(zip(TENSORS["forward"], formats))
    return [by_tensor[tensor] for tensor in TENSORS[operation][:2]]


def learning_rates(params: ConvParams, given: Any) -> Array:
    """One rate for each group."""
    rates = np.asarray(given, dtype=object)
    are_numbers = all(isinstance(rate, Real) and not isinstance(rate, bool) for rate in rates.flat)
    is_usable = are_numbers and all(abs(rate) < 2**1023 for rate in rates.flat)
    if not is_usable or rates.shape not in ((), (1,), (check_params(params).groups,)):
        raise ConvLabError(
            f"learning_rate must be a finite number, or {params.groups} of them, not {given!r}"
        )
    return np.broadcast_to(rates.astype(float), params.groups)


def descent_step(values: Array, gradient: Array, rates: Array) -> Array:
    """Weights or a bias, after a step against their gradient. Both have the groups outermost."""
    each = np.repeat(rates, values.size // max(len(rates), 1)).reshape(values.shape)
    with np.errstate(all="ignore"):
        return values - each * gradient.reshape(values.shape)


def random_operands(
    params: ConvParams, operation: str = "forward", *, seed: int = 0, integers: int | None = 1
) -> tuple[Array, Array]:
    """Seeded operands: integers up to ±`integers`, or standard normal ones for None.

    Small integers add up without rounding, so results can be compared exactly.
    """
    first, second, _ = shapes(params, operation)
    require_memory("making these operands", 16 * (prod(first) + prod(second)))
    generator = np.random.default_rng(whole_number("seed", seed))
    if integers is None:
        return generator.standard_normal(first), generator.standard_normal(second)
    if (most := whole_number("integers", integers)) > 2**53:
        raise ConvLabError(f"integers must be at most 2**53, as float64 needs, not {integers}")
    x, w = (generator.integers(-most, most + 1, shape).astype(float) for shape in (first, second))
    return x, w


def as_forward(params: ConvParams, operation: str) -> ConvParams:
    """The convolution whose forward pass does `operation`, given `forward_operands`."""
    if one_of("operation", operation, OPERATIONS) == "forward":
        return params
    if operation == "input_gradient":
        axes = [axis.input_gradient() for axis in params.axes]
        ins, outs = params.out_channels, params.in_channels
        return params.with_axes(axes, in_channels=ins, out_channels=outs)
    # The sum runs over the batch, so batch and input channels trade places.
    axes = [axis.weight_gradient() for axis in params.axes]
    return params.with_axes(axes, batch=params.in_channels, in_channels=params.batch)


def forward_operands(
    params: ConvParams, operation: str, first: Array, second: Array
) -> tuple[Array, Array]:
    """Arrange an operation's operands as the input and weights of `as_forward`."""
    tensors = TENSORS[one_of("operation", operation, OPERATIONS)]
    x, w = (checked(params, *each, dtype=None) for each in zip(tensors, (first, second)))
    return forward_operand(params, operation, 0, x), forward_operand(params, operation, 1, w)


def forward_operand(params: ConvParams, operation: str, which: int, values: Array) -> Array:
    if operation == "weight_gradient" and which == 0:
        return merge_groups(split_groups(values, params.groups, params.in_channels).swapaxes(0, 2))
    if operation == "weight_gradient":
        return np.moveaxis(split_groups(values, params.groups, params.out_channels), 0, 2)
    return values.swapaxes(1, 2) if operation == "input_gradient" and which == 1 else values


def forward_result(params: ConvParams, operation: str, output: Array) -> Array:
    """Arrange the output of `as_forward` as the operation's result."""
    if operation == "weight_gradient":
        return np.moveaxis(split_groups(output, params.groups, params.out_channels), 0, 2)
    return output


def split_groups(activations: Array, groups: int, channels: int) -> Array:
    """(batch, groups * channels, *field) as (batch, groups, channels, *field)."""
    batch, _, *field = activations.shape
    return activations.reshape(batch, groups, channels, *field)


def merge_groups(activations: Array) -> Array:
    batch, groups, channels, *field = activations.shape
    return activations.reshape(batch, groups * channels, *field)


def with_special_values(
    convolve: Callable[[Array, Array], Array], first: Array, second: Array
) -> Array:
    """`convolve(first, second)`, in which infinities and NaNs reach only their own results.

    A zero of padding or dilation is no element, so it takes part in no product. Quick code
    multiplies some of those zeros anyway, which makes a NaN where one meets an infinity.
    """
    with np.errstate(all="ignore"):
        result = convolve(first, second)
        # Either test will do, and the one that reads less comes first.
        if result.size < first.size + second.size and not np.isnan(result.max(initial=0)):
            return result
        if np.isfinite(first).all() and np.isfinite(second).all():
            return result
        special = [~np.isfinite(each) for each in (first, second)]

        def over_special_products(left: Array, right: Array) -> Array:
            return convolve(left * special[0], right) + convolve(left, right * special[1])

        # Such products add up to an infinity if all have one sign. Zero and NaN have none.
        count = over_special_products(np.ones_like(first), np.ones_like(second))
        signs = over_special_products(*(np.sign(np.nan_to_num(each)) for each in (first, second)))
        total = np.where(np.abs(signs) == count, signs * np.inf, np.nan)
        finite = convolve(np.where(special[0], 0, first), np.where(special[1], 0, second))
        return np.where(count == 0, finite, finite + total)
