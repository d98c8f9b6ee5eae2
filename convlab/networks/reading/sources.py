"""Choose the reader or writer that suits a source."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convlab._support import ConvLabError, one_of, refusals_at, whole_number, write_file
from convlab._support.errors import suggestion
from convlab.conv import ConvParams, tensor_type
from convlab.conv.formats import usual_output_type
from convlab.networks.network import Layer, Network, require_layer_count
from convlab.networks.reading import builtin, lists, tables

if TYPE_CHECKING:
    from convlab.networks.reading.onnx.model import Model

TABLES = (".csv", ".tsv", ".txt")
LISTS = (".json", ".jsonl", ".yaml", ".yml")


def read_network(
    source: Any,
    example: Any = None,
    *,
    batch: int | None = None,
    input_shape: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
    dtype: str | None = None,
) -> Network:
    """Read the convolutions and matrix products of a network.

    `source` is an ONNX model, a layer table, or a JSON or YAML list, by its path; or "resnet18",
    "resnet50", "mobilenetv2" or "vgg16"; or an `onnx.ModelProto`; or a PyTorch module, with an
    `example` input.

    `batch` and `dtype` replace what the source says. `input_shape` settles an ONNX model's
    symbolic sizes, or resizes the example: it is one shape, or a dict of shapes by tensor name.
    """
    batch = None if batch is None else whole_number("batch", batch)
    dtype = None if dtype is None else tensor_type(dtype)
    if _is_module(source):
        from convlab.networks.reading import pytorch

        if batch is not None:
            raise ConvLabError("a module takes its batch from its example input, or input_shape")
        network = pytorch.read(source, example, input_shape)
    elif example is not None:
        raise ConvLabError("only a PyTorch module takes an example; use batch= or input_shape=")
    elif not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() == ".onnx":
        network = load_model(source).network(batch, input_shape)
    else:
        with refusals_at(source):
            if input_shape is not None:
                raise ConvLabError("only an ONNX model or a module takes input_shape; leave it out")
            if not (network := _read_path(Path(source).expanduser(), batch)):
                raise ConvLabError("the file has no layers; add at least one")
    if dtype is not None:
        network = network.with_params(input_type=dtype, output_type=usual_output_type(dtype))
    notes = [network.incomplete, *network.notes]
    if counts := sorted(network.left_out.items(), key=lambda pair: (-pair[1], pair[0])):
        notes.append("Left out: " + ", ".join(f"{count:,} {name}" for name, count in counts) + ".")
    return replace(network, notes=tuple(filter(None, notes)))


def load_model(
    source: Any, example: Any = None, any_batch: bool = False, input_shape: Any = None
) -> "Model":
    """Any source that has a graph. A module is exported, for `any_batch` or for its example's."""
    import onnx

    from convlab.networks.reading.onnx.model import Model

    if _is_module(source):
        from convlab.networks.reading.pytorch import export

        return export(source, example, any_batch, input_shape)
    if isinstance(source, onnx.ModelProto):
        return Model(source.graph.name or "model", source, example)
    if not isinstance(source, str | os.PathLike):
        raise ConvLabError(
            "a network must be a path, a built-in name, an ONNX model or a PyTorch module, "
            f"not a {type(source).__name__}"
        )
    path = Path(source).expanduser()
    if path.suffix.lower() == ".onnx":
        return Model(path.stem, path, example)
    if path.suffix or example is not None:
        raise ConvLabError(
            f"{path}: only a file that ends in .onnx has the weights and every operator; "
            "export the model as one, or give the PyTorch module itself"
        )
    with refusals_at(path):
        built = _built_in(path)
    return Model(built.name, built.as_onnx(), example)


def _is_module(source: Any) -> bool:
    torch = sys.modules.get("torch")  # whoever made a module has imported it
    return torch is not None and isinstance(source, torch.nn.Module | torch.export.ExportedProgram)


def _read_path(path: Path, batch: int | None) -> Network:
    if path.suffix.lower() in TABLES:
        return tables.read(path, batch)
    network = lists.read(path) if path.suffix.lower() in LISTS else _built_in(path).network()
    return network if batch is None else network.with_params(batch=batch)


def _built_in(path: Path) -> builtin.Builder:
    name = re.sub(r"[-_ ]", "", str(path).lower())
    if name in builtin.ARCHITECTURES:
        return builtin.Builder(name)
    kinds = ", ".join((".onnx", *TABLES, *LISTS))
    if path.suffix or os.path.exists(path):
        raise ConvLabError(f"convlab reads files that end in {kinds}; save it as one of those")
    raise ConvLabError(
        f"no built-in network has this name; {suggestion(name, builtin.ARCHITECTURES)} "
        f"(a file's name must end in {kinds})"
    )


def as_network(source: Any) -> Network:
    """A network from itself, from layers or parameters, or from a path or a built-in name."""
    if isinstance(source, Network):
        return source
    if isinstance(source, str | os.PathLike):
        return read_network(source)
    if not isinstance(source, Mapping):
        entries = source if isinstance(source, Iterable) else [source]
        source = {f"layer{number}": entry for number, entry in enumerate(entries, 1)}
    require_layer_count(len(source))
    layers = [Layer(str(key), x) if isinstance(x, ConvParams) else x for key, x in source.items()]
    for name, layer in zip(source, layers):
        if not isinstance(layer, Layer):
            raise ConvLabError(
                f"{name} is a {type(layer).__name__}; give a list of ConvParams or of "
                "Layer(name, params), or a network from read_network"
            )
    return Network("network", tuple(layers))


def write_network(layers: Iterable[Layer | ConvParams], path: str | os.PathLike[str]) -> None:
    """Write the layers' names and parameters as a table (.csv, .tsv) or a list (.json, .yaml)."""
    path = Path(path).expanduser()
    suffix = one_of("file ending", path.suffix.lower(), (".csv", ".tsv", ".json", ".yaml", ".yml"))
    network = as_network(layers)
    if suffix in TABLES:
        write_file(path, tables.write(network, "\t" if suffix == ".tsv" else ","))
    else:
        write_file(path, lists.write(network, as_json=suffix == ".json"))
