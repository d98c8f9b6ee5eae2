"""How far a run's tensors are from those of another run, or from ones captured elsewhere."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from convlab._support.errors import ConvLabError, ConvLabWarning
from convlab._support.wording import counted, some
from convlab.conv.operations import Array
from convlab.networks.running.inputs import as_array
from convlab.networks.running.nodes import NodeRun

HUGE = 1e30  # an attention mask's number, which would hide every other difference


def node_errors(nodes: Sequence[NodeRun], other: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    """The error of each node that `other` has a tensor for, in the order that they ran."""
    for node in nodes:
        errors = [
            relative_error(tensor.values, as_array(name, other[name]), node._least_scale)
            for name, tensor in node.tensors.items()
            if name in other
        ]
        if errors:
            yield node.name, max(errors)


def require_overlap(nodes: Sequence[NodeRun], other: Mapping[str, Any], rest: set[str]) -> None:
    """No difference must never be the answer because a name was mistaken."""
    names = [name for node in nodes for name in node.tensors]
    if not any(name in other for name in names):
        raise ConvLabError(
            f"nothing can be compared: this run's nodes make {some(map(repr, names))}, "
            f"but the other has {some(map(repr, other)) or 'nothing'}; use the model's tensor names"
        )
    known = rest.union(names)
    if strangers := [name for name in other if name not in known]:
        message = f"{counted(len(strangers), 'tensor')} not in this run, so not compared: "
        warnings.warn(message + some(map(repr, strangers)), ConvLabWarning, stacklevel=4)


def largest_ordinary(values: Array) -> float:
    sizes = np.abs(values, dtype=float)
    return float(sizes.max(where=sizes < HUGE, initial=0))


def relative_error(got: Array, wanted: Array, least_scale: float) -> float:
    """The largest difference, over the largest wanted value. Another shape is infinitely far."""
    if got.shape != wanted.shape:
        return np.inf
    is_mask = _is_held(got, wanted) | _is_held(wanted, got)
    if np.any(is_mask):
        got, wanted = got[~is_mask], wanted[~is_mask]
    with np.errstate(all="ignore"):
        sizes, gaps = np.abs(wanted, dtype=float), np.abs(np.subtract(got, wanted, dtype=float))
        largest = max(largest_ordinary(wanted), least_scale)
        if got.dtype.kind in "iu":  # an index or an exact sum is wrong if it is off by one
            largest = min(largest, 255)
            gaps = np.where(gaps, gaps, 1)  # float64 cannot tell the largest ones apart
        errors = gaps / np.where(sizes < HUGE, largest, sizes)
    differs = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
    worst = errors.max(where=differs, initial=0)
    return np.inf if np.isnan(worst) else float(worst)


def _is_held(half: Array, wide: Array) -> Array | bool:
    """Where a mask's huge number stands near the limit of half, because that cannot hold it."""
    if half.dtype != np.float16 or wide.dtype.itemsize <= 2:
        return False
    return np.isfinite(half) & np.isfinite(wide) & (half < -60_000) & (wide < -HUGE)
