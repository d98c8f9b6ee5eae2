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


def node_errors(nodes: Sequence[NodeRun], other: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    """The error of each node that `other` has a tensor for, in the order that they ran."""
    for node in nodes:
        errors = [
            relative_error(tensor.values, as_array(name, other[name]))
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


def relative_error(got: Array, wanted: Array) -> float:
    """The largest difference, over the largest wanted value. Another shape is infinitely far."""
    if got.shape != wanted.shape:
        return np.inf
    with np.errstate(all="ignore"):
        sizes, gaps = np.abs(wanted, dtype=float), np.abs(np.subtract(got, wanted, dtype=float))
        # An attention mask's huge number would hide every other difference.
        is_ordinary = sizes < 1e30
        largest = sizes.max(where=is_ordinary, initial=0)
        if got.dtype.kind in "iu":  # an index or an exact sum is wrong if it is off by one
            largest = min(largest, 255)
        errors = gaps / np.where(is_ordinary, largest, sizes)
    differs = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
    worst = errors.max(where=differs, initial=0)
    return np.inf if np.isnan(worst) else float(worst)
