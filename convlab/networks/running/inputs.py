"""Match what the user gives to the inputs that a model declares."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from convlab._support.errors import ConvLabError, one_of
from convlab._support.wording import counted, some
from convlab.conv.operations import Array


def as_array(name: str, given: Any) -> Array:
    if hasattr(given, "detach"):  # PyTorch's, of which NumPy cannot read bfloat16
        given = given.detach().cpu()
        given = given.float() if "bfloat16" in str(given.dtype) else given
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise ConvLabError(f"{name!r} is not a rectangular array: {error}") from None
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise ConvLabError(f"{name!r} must be an array of real numbers, not {given!r:.60}")
    return array


def by_name(given: Any, names: list[str]) -> dict[str, Array]:
    """From one array, a tuple of them in the model's order, or a dict."""
    if not isinstance(given, Mapping):
        is_several = isinstance(given, tuple) or (isinstance(given, list) and len(names) > 1)
        arrays = given if is_several else [given]
        if len(arrays) != len(names):
            raise ConvLabError(
                f"the model has {counted(len(names), 'input')} ({some(names)}), but got "
                f"{len(arrays)}; give a dict of arrays by name"
            )
        given = dict(zip(names, arrays))
    arrays = {one_of("input", name, names): as_array(name, array) for name, array in given.items()}
    if missing := [name for name in names if name not in arrays]:
        raise ConvLabError(f"the model also needs {some(missing)}; add them to the dict of inputs")
    return arrays


def converted(name: str, array: Array, dtype: np.dtype) -> Array:
    """A copy in the model's type. Real numbers are rounded, but whole ones must survive."""
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
    if dtype.kind in "biu" and not np.array_equal(result, array):
        raise ConvLabError(
            f"the input {name!r} holds {dtype.name}, which cannot take these values, from "
            f"{array.min()} to {array.max()}; give whole numbers in its range"
        )
    return result


def require_shapes(arrays: Mapping[str, Array], declared: Mapping[str, Any]) -> None:
    for name, kind in declared.items():
        if not kind.tensor_type.HasField("shape"):
            continue
        shape, dimensions = arrays[name].shape, kind.tensor_type.shape.dim
        sizes = [
            size.dim_value if size.dim_value > 0 else size.dim_param or "?" for size in dimensions
        ]
        agree = (isinstance(wanted, str) or wanted == size for wanted, size in zip(sizes, shape))
        if len(shape) != len(sizes) or not all(agree):
            raise ConvLabError(
                f"the input {name!r} has shape {shape}, but the model takes "
                f"({', '.join(map(str, sizes))}); reshape it, or export the model for this shape"
            )
