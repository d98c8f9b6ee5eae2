"""The files that the run report reads and writes."""

import io
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from convlab._support import ConvLabError, read_bytes, refusals_at, whole_number, write_file
from convlab._support.files import as_csv
from convlab.conv import Array
from convlab.networks.compiling.network import Figures
from convlab.networks.reading.builtin import digits
from convlab.networks.running import NetworkRun

LARGEST_FILE = 2**31
USUAL_DIGITS = 10
# How far rounding may take an output from float64, as a share of its largest value.
TOLERANCES = {"float": 0.001, "half": 0.05, "int8": 0.1, "quarter": 0.3}


def read_arrays(path: str) -> Any:
    """The array in a .npy file, or a dict of those in a .npz file."""
    with refusals_at(path):
        content = read_bytes(Path(path).expanduser(), LARGEST_FILE)
        try:
            loaded = np.load(io.BytesIO(content))
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
        except (ValueError, EOFError, BadZipFile):
            raise ConvLabError(
                "this is not a whole NumPy file of numbers; write it with numpy.save or numpy.savez"
            ) from None


def read_example(
    model: str | None, inputs: str | None, labels: str | None, batch: int | None
) -> tuple[Any, Any, Array | None]:
    """The model, and its inputs and their labels if there are any."""
    if model and not inputs:
        return model, None, None
    if inputs:
        samples, classes = read_arrays(inputs), None
    else:
        _, samples, classes = digits()
        batch = USUAL_DIGITS if batch is None else batch
    classes = _only(read_arrays(labels)) if labels else classes
    if batch is not None:
        samples, classes = (_first(batch, each) for each in (samples, classes))
    return model or digits().model, _only(samples), classes


def usual_tolerance(run: NetworkRun) -> float:
    """That of the narrowest type in the run."""
    types = {values.dtype.name for values in run.tensors.values()}
    narrow = {"float16": "half", "int8": "int8", "uint8": "int8"}
    return max(TOLERANCES[x] for x in (run.dtype or "float", *map(narrow.get, types)) if x)


def accuracy(scores: Array, labels: Any) -> float:
    if not scores.ndim or np.shape(labels) != scores.shape[:-1]:
        raise ConvLabError(
            f"the labels have shape {np.shape(labels)}, and the first output {scores.shape}; give "
            "one class for each row of scores"
        )
    is_right = (scores.argmax(axis=-1) == labels) & ~np.isnan(scores).any(axis=-1)
    return float(is_right.mean())


def save_table(run: Figures, path: Path) -> None:
    rows = run.rows()
    write_file(path, as_csv(list(rows[0]), rows))


def _only(arrays: Any) -> Any:
    """A lone array needs no name, and `numpy.savez` may have given it none."""
    return next(iter(arrays.values())) if isinstance(arrays, dict) and len(arrays) == 1 else arrays


def _first(batch: int, arrays: Any) -> Any:
    if isinstance(arrays, dict):
        return {name: _first(batch, array) for name, array in arrays.items()}
    if arrays is None or not arrays.ndim:
        return arrays
    if whole_number("batch", batch, minimum=1) > len(arrays):
        raise ConvLabError(f"batch is {batch:,}, but there are only {len(arrays):,} samples")
    return arrays[:batch]
