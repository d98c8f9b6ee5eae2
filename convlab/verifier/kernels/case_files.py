"""One case as a folder of files, for kernels outside Python. See docs/case-format.md."""

import json
from collections.abc import Sequence
from hashlib import sha256
from math import prod
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from convlab._support.errors import ConvLabError, one_of
from convlab._support.validation import Count, Schema, validate
from convlab.conv.operations import TENSORS, Array, shapes
from convlab.conv.params import ConvParams, Shape
from convlab.verifier.cases.case import OPERAND_NAMES, RESULT_NAMES
from convlab.verifier.cases.layers import COUNTS, NEUTRAL
from convlab.verifier.cases.layouts import from_channels_last, to_channels_last
from convlab.verifier.cases.precision import STORAGE, Precision
from convlab.verifier.kernels.trials import KernelFailure

VERSION = 1
SUFFIXES = {"npy": ".npy", "raw": ".bin"}
SKIP_MARKER = "skipped"
Model = TypeVar("Model", bound=BaseModel)


class Storage(NamedTuple):
    """How arrays are kept in files."""

    arrays: str
    channels_last: bool

    @classmethod
    def of(cls, arrays: str, channels_last: bool) -> "Storage":
        return cls(one_of("array format", arrays, SUFFIXES), bool(channels_last))


class ArrayFile(Schema):
    file: str
    type: Literal["float", "half", "bfloat16", "tf32"]
    shape: list[Count]
    sha256: str = ""


class CaseFile(Schema):
    format: Literal["convlab-case"]
    version: int
    operation: Literal["forward", "input_gradient", "weight_gradient"]
    params: dict[str, Any]
    data: str
    channels_last: bool
    operands: list[ArrayFile]
    result: ArrayFile


class _Versioned(Schema):
    model_config = ConfigDict(extra="ignore")
    version: Count


def read_json(path: Path, schema: type[Model]) -> Model:
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise ConvLabError(
            f"cannot read {path} ({error}); give a folder that export_cases wrote, with its JSON "
            "files still in UTF-8"
        ) from None
    version = validate(_Versioned, text, str(path)).version
    if version > VERSION:
        raise ConvLabError(
            f"{path} has format version {version}, but this convlab reads only up to {VERSION}; "
            "upgrade convlab"
        )
    return validate(schema, text, str(path))


def write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=1) + "\n", "utf-8")


def write_case(
    folder: Path,
    params: ConvParams,
    operation: str,
    operands: Sequence[Array],
    precision: Precision,
    storage: Storage,
    style: str = "given",
) -> CaseFile:
    def entry(name: str, tensor: str, number_type: str) -> dict[str, Any]:
        shape = _stored_shape(tensor, getattr(params, f"{tensor}_shape"), storage.channels_last)
        return {"file": name + SUFFIXES[storage.arrays], "type": number_type, "shape": shape}

    *given, wanted = TENSORS[operation]
    entries = []
    for name, tensor, values in zip(OPERAND_NAMES[operation], [*given, "bias"], operands):
        entries.append(entry(name, tensor, precision.dtype))
        path = folder / entries[-1]["file"]
        values = to_channels_last(tensor, values) if storage.channels_last else values
        _write_array(path, values, precision.dtype)
        entries[-1]["sha256"] = _digest(path)
    content = {
        "format": "convlab-case",
        "version": VERSION,
        "operation": operation,
        "params": params.to_dict(),
        "data": style,
        "channelsLast": storage.channels_last,
        "operands": entries,
        "result": entry(RESULT_NAMES[operation], wanted, precision.output),
    }
    write_json(folder / "case.json", content)
    (folder / "params.txt").write_text(_plain_text(params), "ascii")
    return CaseFile.model_validate(content)


def read_operands(folder: Path, case: CaseFile) -> tuple[Array, ...]:
    tensors = [*TENSORS[case.operation][:2], "bias"]
    check_operands(folder, case)
    return tuple(
        _read_array(folder, entry, tensor, case.channels_last).astype(np.float64)
        for entry, tensor in zip(case.operands, tensors)
    )


def check_operands(folder: Path, case: CaseFile) -> None:
    for entry in case.operands:
        path = folder / entry.file
        if not path.is_file() or _digest(path) != entry.sha256:
            raise KernelFailure("operand", f"the operand {entry.file} was changed or removed")


def read_result(folder: Path, case: CaseFile) -> Array:
    """What the kernel wrote. Raises as a kernel would, if it skipped the case or wrote no array."""
    if (folder / SKIP_MARKER).exists():
        raise NotImplementedError("marked as skipped by the kernel")
    return _read_array(folder, case.result, TENSORS[case.operation][2], case.channels_last)


def check_shapes(case: CaseFile, params: ConvParams, path: Path) -> None:
    """Refuse a case whose arrays do not belong to its parameters."""
    tensors = dict(zip(TENSORS[case.operation], shapes(params, case.operation)))
    needed = [_stored_shape(*tensor, case.channels_last) for tensor in tensors.items()]
    if case.operation == "forward" and len(case.operands) == 3:
        needed.insert(2, list(params.bias_shape))
    listed = [entry.shape for entry in (*case.operands, case.result)]
    if listed != needed:
        raise ConvLabError(
            f"{path} lists arrays of shapes {listed}, but its parameters need {needed}; "
            "export the cases again"
        )


def _plain_text(params: ConvParams) -> str:
    """The parameters as lines of a name and whole numbers, for code that has no JSON reader."""
    names = ("rank", *COUNTS, "field", "kernel", "output_field", *NEUTRAL)
    numbers = (np.array(getattr(params, name), np.int64).ravel().tolist() for name in names)
    return "".join(" ".join(map(str, [name, *row])) + "\n" for name, row in zip(names, numbers))


def _stored_shape(tensor: str, shape: Shape, channels_last: bool) -> list[int]:
    blank = np.broadcast_to(0, shape)
    return list(to_channels_last(tensor, blank).shape if channels_last else shape)


def _file_dtype(number_type: str) -> str:
    """Little-endian. NumPy's format has no bfloat16, so that is stored as its 16 bits."""
    return {"half": "<f2", "bfloat16": "<u2"}.get(number_type, "<f4")


def _write_array(path: Path, values: Array, number_type: str) -> None:
    values = np.ascontiguousarray(values, STORAGE[number_type])
    bits = values.view(np.uint16) if number_type == "bfloat16" else values
    if path.suffix == ".npy":
        np.save(path, bits.astype(_file_dtype(number_type)))
    else:
        bits.astype(_file_dtype(number_type)).tofile(path)


def _read_array(folder: Path, entry: ArrayFile, tensor: str, channels_last: bool) -> Array:
    path = folder / entry.file
    if not path.is_file():
        raise KernelFailure("output", f"{entry.file} is missing")
    values = _read_npy(path) if path.suffix == ".npy" else _read_raw(path, entry)
    if entry.type == "bfloat16" and values.dtype == np.uint16:
        values = values.view(STORAGE["bfloat16"])
    is_moved = channels_last and values.ndim == len(entry.shape)
    return from_channels_last(tensor, values) if is_moved else values


def _read_npy(path: Path) -> Array:
    try:
        # Mapping checks the length against the header before anything is allocated.
        return np.array(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, OSError) as error:
        raise KernelFailure("output", f"{path.name} is short, or no .npy file: {error}") from None


def _read_raw(path: Path, entry: ArrayFile) -> Array:
    dtype = np.dtype(_file_dtype(entry.type))
    size, needed = path.stat().st_size, prod(entry.shape) * dtype.itemsize
    if size != needed:
        raise KernelFailure(
            "output",
            f"{entry.file} is too {'short' if size < needed else 'long'}: it has {size:,} bytes, "
            f"but shape {tuple(entry.shape)} in {entry.type} takes {needed:,}",
        )
    return np.fromfile(path, dtype).reshape(entry.shape)


def _digest(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()
