"""Turn the plain values that papermill can pass into layers, targets and options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from convlab._support import ConvLabError, refusals_at
from convlab.conv import OPERATIONS
from convlab.networks.network import Layer
from convlab.networks.reading.lists import layer_from
from convlab.networks.reading.sources import read_network
from convlab.planner import Target, as_target, read_options


def read_layer(layer: Mapping[str, Any] | str) -> Layer:
    """A dict under PopLibs' keys or in framework words, or a file that holds one layer."""
    if not isinstance(layer, str):
        with refusals_at("layer"):
            return layer_from(layer, "layer")
    network = read_network(layer)
    if len(network) != 1:
        raise ConvLabError(
            f"{layer} has {len(network):,} layers, but this report takes one; use network.ipynb"
        )
    return network[0]


def read_target(target: Mapping[str, Any] | str, tiles: int | None = None) -> Target:
    """A name, or a dict of fields. A dict changes the target that it names, or else a Mk2."""
    return as_target(target).replace(**{} if tiles is None else {"tiles": tiles})


def options_by_operation(options: Mapping[str, Any] | None) -> dict[str, dict[str, Any]]:
    """Options for all operations. Those under an operation's name are for that one alone."""
    options = options or {}
    shared = {key: value for key, value in options.items() if key not in OPERATIONS}
    for each in (*map(options.get, OPERATIONS), shared):
        read_options(each)
    return {operation: shared | (options.get(operation) or {}) for operation in OPERATIONS}


def table_path(csv_path: str | None, result_path: str | None, source: str) -> Path | None:
    """Where the network report's CSV goes. It must not replace the table that it was made from."""
    if not csv_path and not result_path:
        return None
    path = Path(csv_path) if csv_path else Path(str(result_path)).with_suffix(".csv")
    if path.suffix.lower() != ".csv":
        raise ConvLabError(f"csv_path must end in .csv, not {path.name!r}")
    if path.resolve() in (Path(source).resolve(), Path(result_path or "").resolve()):
        raise ConvLabError(f"the table would overwrite {path}; set csv_path to another file")
    return path
