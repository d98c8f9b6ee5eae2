"""Layers listed in JSON or YAML, under PopLibs' keys or in framework words."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

import yaml

from convlab._support import ConvLabError, one_of, read_text, refusals_at, some, whole_number
from convlab._support.documents import read_document, read_yaml
from convlab._support.errors import UnknownKey
from convlab._support.files import require_version
from convlab._support.validation import Count, Flag, Schema, validate
from convlab.conv import ConvParams, convolution
from convlab.networks.network import Layer, Network, require_layer_count
from convlab.networks.reading import workloads
from convlab.planner.request.options import from_version_1

LIST_VERSION = 2
FRAMEWORK_WORDS = tuple(signature(convolution).parameters)
# The files that lie beside a workload, each by a key that gives it away.
NOT_WORKLOADS = {
    "architecture": "a Timeloop architecture",
    "arch": "a Timeloop architecture",
    "compound_components": "a list of Timeloop's components",
    "mapper": "the settings of Timeloop's mapper",
    "mapping": "a Timeloop mapping",
    "mapspace": "a Timeloop mapspace",
    "constraints": "a list of Timeloop's constraints",
    "operational_array": "a ZigZag accelerator",
    "spatial_mapping": "a ZigZag mapping",
    "memory_operand_links": "a ZigZag mapping",
}


class _Weights(Schema):
    """The fields of a `Layer` that say which operands are weights."""

    has_weights: Flag = True
    left_weights: Count = 0
    shares_with: str = ""


def read(path: Path) -> Network:
    try:
        return _read(path)
    except ConvLabError:
        text = read_text(path)
        key = re.search(rf"(?m)^(?:  |- )?({'|'.join(NOT_WORKLOADS)}):", text)
        if key is None or re.search(r"\b(problem|equation|kernel\w*):", text):
            raise
        raise ConvLabError(
            f"this is {NOT_WORKLOADS[key[1]]}, which holds no layers; give the workload's file, "
            "and describe a chip with convlab.Target"
        ) from None


def _read(path: Path) -> Network:
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    document = read_yaml(workloads.with_includes(path)) if is_yaml else read_document(path)
    if workloads.is_timeloop(document):
        return workloads.read_timeloop(path.stem, document)
    if workloads.is_zigzag(document):
        return workloads.read_zigzag(path.stem, document)
    entries, ignored = _entries(document)
    require_layer_count(len(entries))
    layers = []
    for number, entry in enumerate(entries, 1):
        with refusals_at(f"layer {number}"):
            layers.append(layer_from(entry, f"layer{number}"))
        if "params" in entry:
            ignored |= entry.keys() - {"name", "params", "options", "weightUse"}
    if isinstance(document, Mapping) and str(document.get("version")) == "1":
        layers = [replace(layer, options=from_version_1(layer.options)) for layer in layers]
    notes = [f"Keys that were not used: {some(sorted(map(str, ignored)))}."] if ignored else []
    return Network(path.stem, tuple(layers), tuple(notes))


def _entries(document: Any) -> tuple[list[Any], set[Any]]:
    """The list of layers in a document, and the keys beside it that mean nothing here."""
    if not document:
        return [], set()
    if not isinstance(document, Mapping):
        if not isinstance(document, list):
            raise ConvLabError(f"expected a list of layers, not {document!r:.60}")
        return document, set()
    require_version("list", whole_number("version", document.get("version", 1)), LIST_VERSION)
    if "layers" in document:
        return _entries(document["layers"])[0], document.keys() - {"format", "version", "layers"}
    if "params" not in document and all(isinstance(entry, Mapping) for entry in document.values()):
        return [{"name": name, **entry} for name, entry in document.items()], set()
    if "layer" in document and "params" not in document:
        raise ConvLabError(
            "the key 'layer' belongs to the layer report, so give this file to papermill with -f; "
            "in a list of layers, a layer's name goes under 'name'"
        )
    return [document], set()


def layer_from(entry: Any, default_name: str) -> Layer:
    """A layer from its parameters, which may stand beside its name or under the key `params`."""
    if not isinstance(entry, Mapping):
        raise ConvLabError(f"expected keys and values such as batchSize: 1, not {entry!r:.60}")
    settings = dict(entry)
    name, options = settings.pop("name", None), settings.pop("options", None) or {}
    if not isinstance(options, Mapping):
        raise ConvLabError(f"options must be keys and values, not {options!r:.60}")
    weights = validate(_Weights, settings.pop("weightUse", {}), "weightUse")
    params = _params(settings.get("params", settings))
    name = default_name if name in (None, "") else str(name)
    return Layer(name, params, options=options, **weights.model_dump())


def _params(settings: Any) -> ConvParams:
    if not isinstance(settings, Mapping) or not settings.keys() & {"field", "kernel"}:
        return ConvParams.from_dict(settings)
    for key in settings:
        one_of("key", key, FRAMEWORK_WORDS, UnknownKey)
    for key in {"field", "kernel"} - settings.keys():
        raise ConvLabError(f"{key} is missing; add it")
    # Sizes may be joined by x, as in a table.
    joined = (key for key in settings if re.fullmatch(r"\d+(x\d+)+", str(settings[key])))
    return convolution(**{**settings, **{key: settings[key].split("x") for key in joined}})


def write(layers: Iterable[Layer], as_json: bool) -> bytes:
    entries = []
    for layer in layers:
        weights = _Weights.model_construct(**{x: getattr(layer, x) for x in _Weights.model_fields})
        unusual = weights.model_dump(by_alias=True, exclude_defaults=True)
        rest = {"options": dict(layer.options), "weightUse": unusual}
        entry = {"name": layer.name, "params": layer.params.to_dict()}
        entries.append(entry | {key: value for key, value in rest.items() if value})
    document = {"format": "convlab-network", "version": LIST_VERSION, "layers": entries}
    if as_json:
        return json.dumps(document, indent=1).encode()
    return yaml.safe_dump(document, sort_keys=False, default_flow_style=None).encode()
