"""Read a table of measured cycles, and calibrate against it."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, cast

from convlab._support import ConvLabError, flag, one_of, refusals_at, whole_number
from convlab._support.documents import read_document
from convlab.conv import OPERATIONS, matmul
from convlab.networks.reading import lists
from convlab.networks.reading.rows import MEASURED, Row
from convlab.networks.reading.sources import LISTS
from convlab.networks.reading.tables import read_rows
from convlab.planner import Target, as_target
from convlab.planner.calibration import Calibration, Measurement, cross_validate

MOST_MEASUREMENTS = 10_000
MATRIX_KEYS = ("rows", "inner", "columns")
BESIDE_MATRICES = ("groups", "dtype", "name", "options")
File = str | PathLike[str]
Table = File | Iterable[File | Mapping[str, Any]]


def calibrate(
    table: Table, target: Target | str = "mk2", *, folds: int = 5, seed: int = 0
) -> Calibration:
    """Fit each target's constants to measured cycles, and cross-validate by layer shape.

    `table` is a layer table or list, as for `read_network`, or a list of dicts or of such files.
    A matrix product is given by `rows`, `inner` and `columns`. Every layer has `cycles`, and may
    have a `target` and an `operation`. Without an operation, its cycles are those of all three
    passes of training or, if `training` is false, of the forward pass and a scaled add.
    """
    return cross_validate(read_measurements(table, target), folds, seed)


def read_measurements(table: Table, target: Target | str = "mk2") -> list[Measurement]:
    target = as_target(target)
    if isinstance(table, str | PathLike):
        with refusals_at((path := Path(table)).name):
            if path.suffix.lower() in LISTS:
                return _from_entries(read_document(path), target)
            return _from_entries([_entry(row) for row in read_rows(path)[0]], target)
    parts = list(table)
    if parts and all(isinstance(part, str | PathLike) for part in parts):
        return [each for part in parts for each in read_measurements(cast(File, part), target)]
    return _from_entries(parts, target)


def _entry(row: Row) -> dict[str, Any]:
    """A row of a table, in the form of an entry in a list."""
    if "cycles" not in row.header.positions:
        raise ConvLabError("no column is headed cycles; add one, with each layer's measurement")
    entry: dict[str, Any] = {"name": row.name, "params": row.layer().params.to_dict()}
    entry |= {column: row.text(column).lower() or None for column in MEASURED}
    return entry | {"cycles": row.read("cycles", lambda text: row.number(text, minimum=1))}


def _from_entries(entries: Any, default_target: Target) -> list[Measurement]:
    if not isinstance(entries, list) or not 0 < len(entries) <= MOST_MEASUREMENTS:
        raise ConvLabError(f"expected a list of 1 to {MOST_MEASUREMENTS:,} measured layers")
    measurements = []
    for number, entry in enumerate(entries, 1):
        with refusals_at(f"layer {number}"):
            measurements.append(_measurement(entry, f"layer{number}", default_target))
    return measurements


def _measurement(entry: Any, default_name: str, default_target: Target) -> Measurement:
    if not isinstance(entry, Mapping) or "cycles" not in entry:
        raise ConvLabError("cycles is missing; add it beside the layer's parameters")
    rest = {key: value for key, value in entry.items() if key not in MEASURED}
    if "params" not in rest and rest.keys() & set(MATRIX_KEYS):  # a list of layers has no such form
        for key in rest:
            one_of("key of a matrix product", key, (*MATRIX_KEYS, *BESIDE_MATRICES))
        sizes = [whole_number(key, rest.pop(key, None), minimum=1) for key in MATRIX_KEYS]
        params = matmul(*sizes, groups=rest.pop("groups", 1), dtype=rest.pop("dtype", "float"))
        rest["params"] = params.to_dict()
    layer = lists.layer_from(rest, default_name)
    operation, training = entry.get("operation"), entry.get("training")
    # One product outside training is timed as libraries offer it: C += scale × A × B.
    adds_result = training is not None and not flag("training", training) and not operation
    return Measurement(
        layer.name,
        layer.params,
        as_target(entry.get("target") or default_target),
        whole_number("cycles", entry["cycles"], minimum=1),
        "forward" if adds_result else operation and one_of("operation", operation, OPERATIONS),
        layer.options,
        adds_result,
    )
