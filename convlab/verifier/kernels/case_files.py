"""Kernels outside Python: a case as a folder, and a program to run on it. See case-format.md."""

import io
import json
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from hashlib import sha256
from math import prod
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any, Literal, NamedTuple

import numpy as np
from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from convlab._support import ConvLabError, one_of, read_text, refusals_at
from convlab._support.files import replace_file, require_version
from convlab._support.validation import Count, Model, Schema, validate
from convlab.conv import TENSORS, Array, ConvParams, Scales, Shape, shapes
from convlab.conv.padding_modes import PADDING_MODES
from convlab.verifier.cases import COUNTS, NEUTRAL, CaseMaker, Fusion
from convlab.verifier.cases.case import OPERAND_NAMES, RESULT_NAMES
from convlab.verifier.cases.memory import from_channels_last, in_buffer, placed, to_channels_last
from convlab.verifier.cases.promises import storage
from convlab.verifier.kernels.trials import Adapter, KernelFailure

VERSION = 2
SUFFIXES = {"npy": ".npy", "raw": ".bin"}
FUNCTION = "function"  # stands for an activation that is the user's own code
SKIP_STATUS = 77  # as in Automake's and Meson's tests
SKIP_MARKER = "skipped"


class Storage(NamedTuple):
    """How arrays are kept in files."""

    arrays: str
    channels_last: bool

    @classmethod
    def of(cls, arrays: str, channels_last: bool) -> "Storage":
        return cls(one_of("array format", arrays, SUFFIXES), bool(channels_last))


class ArrayFile(Schema):
    file: str
    type: Literal["float", "half", "bfloat16", "tf32", "uint8", "int8", "int32"]
    shape: list[Count]
    sha256: str = ""
    view: str = ""  # with these three, the file holds a flat buffer, and the array lies in it
    strides: list[Count] = []
    offset: Count = 0


class CaseFile(Schema):
    format: Literal["convlab-case"]
    version: int
    operation: Literal["forward", "input_gradient", "weight_gradient"]
    params: dict[str, Any]
    data: str
    channels_last: bool
    operands: list[ArrayFile]
    result: ArrayFile
    out: ArrayFile | None = None
    padding_mode: str = "zeros"
    activation: Any = None
    quantization: dict[str, Any] | None = None
    q: dict[str, Any] | None = None
    seed: Count | None = None


class _Versioned(Schema):
    model_config = ConfigDict(extra="ignore")
    version: Count


def read_json(path: Path, schema: type[Model]) -> Model:
    try:
        text = read_text(path)
    except ConvLabError as error:
        raise ConvLabError(
            f"{path}: {error}, and give a folder that export_cases wrote to the end"
        ) from None
    with refusals_at(path):
        require_version("file", validate(_Versioned, text, "cannot read it").version, VERSION)
    return validate(schema, text, str(path))


def write_json(path: Path, content: dict[str, Any]) -> None:
    replace_file(path, json.dumps(content, indent=1).encode() + b"\n")


def write_case(
    folder: Path,
    make: CaseMaker,
    form: Storage,
    params: ConvParams,
    operands: Sequence[Array],
    *,
    q: Scales | None = None,
    out: Array | None = None,
    views: Sequence[str] = (),
    style: str = "given",
    seed: int | None = None,
) -> CaseFile:
    """Write what a kernel in Python would be called with."""
    *given, wanted = TENSORS[make.operation]
    types = make.fusion.types(make.precision)

    def entry(name: str, tensor: str, number_type: str) -> dict[str, Any]:
        shape = _stored_shape(tensor, getattr(params, f"{tensor}_shape"), form.channels_last)
        return {"file": name + SUFFIXES[form.arrays], "type": number_type, "shape": shape}

    def written(values: Array, name: str, tensor: str, kind: str, view: str = "") -> dict[str, Any]:
        described = entry(name, tensor, kind)
        values = to_channels_last(tensor, values) if form.channels_last else values
        if view:
            values, strides, offset = in_buffer(placed(values, view, tensor))
            described |= {"view": view, "strides": strides, "offset": offset}
        content = _as_bytes(values, kind, form.arrays)
        replace_file(folder / described["file"], content)
        return described | {"sha256": sha256(content).hexdigest()}

    names = OPERAND_NAMES[make.operation]
    entries = list(map(written, operands, names, [*given, "bias"], types, views or [""] * 3))
    extras = described_fusion(make.fusion)
    if q:
        extras["q"] = {name: np.asarray(values).tolist() for name, values in q._asdict().items()}
    if out is not None:
        extras["out"] = written(out, "out", wanted, types[3])
    is_plain = not extras and not views
    content = {
        "format": "convlab-case",
        "version": 1 if is_plain else VERSION,  # a reader of version 1 refuses only what it must
        "operation": make.operation,
        "params": params.to_dict(),
        "data": style,
        "channelsLast": form.channels_last,
        "operands": entries,
        "result": entry(RESULT_NAMES[make.operation], wanted, types[3]),
        **extras,
        **({} if is_plain or seed is None else {"seed": seed}),
    }
    write_json(folder / "case.json", content)
    case = CaseFile.model_validate(content)
    replace_file(folder / "params.txt", _plain_text(params, make.fusion, case).encode())
    return case


def described_fusion(fusion: Fusion) -> dict[str, Any]:
    """Its keys in JSON, but for those that have their usual values."""
    clamp, scheme = fusion.clamp, fusion.quantization
    keys = {
        "paddingMode": fusion.padding_mode != "zeros" and fusion.padding_mode,
        "activation": clamp.written if clamp else fusion.activation and FUNCTION,
        "quantization": scheme and {to_camel(key): each for key, each in asdict(scheme).items()},
    }
    return {key: value for key, value in keys.items() if value}


def read_operands(folder: Path, case: CaseFile) -> tuple[list[Array], Array | None]:
    """The operands, and what the output buffer held before the call."""
    *given, wanted = TENSORS[case.operation]
    check_operands(folder, case)
    operands = [read_array(folder, case, *pair) for pair in zip(case.operands, [*given, "bias"])]
    return operands, read_array(folder, case, case.out, wanted) if case.out else None


def check_operands(folder: Path, case: CaseFile) -> None:
    for entry in filter(None, [*case.operands, case.out]):
        path = folder / entry.file
        if not path.is_file() or sha256(path.read_bytes()).hexdigest() != entry.sha256:
            raise KernelFailure("operand", f"the operand {entry.file} was changed or removed")


def read_result(folder: Path, case: CaseFile) -> Array:
    """What the kernel wrote. Raises as a kernel would, if it skipped the case or wrote no array."""
    if (folder / SKIP_MARKER).exists():
        raise NotImplementedError("marked as skipped by the kernel")
    return read_array(folder, case, case.result, TENSORS[case.operation][2])


def check_shapes(case: CaseFile, params: ConvParams) -> None:
    """Refuse a case whose arrays do not belong to its parameters."""
    tensors = dict(zip(TENSORS[case.operation], shapes(params, case.operation)))
    needed = [_stored_shape(*tensor, case.channels_last) for tensor in tensors.items()]
    if case.operation == "forward" and len(case.operands) == 3:
        needed.insert(2, list(params.bias_shape))
    listed = [entry.shape for entry in (*case.operands, case.result)]
    if listed != needed:
        raise ConvLabError(
            f"it lists arrays of shapes {listed}, but its parameters need {needed}; "
            "export the cases again"
        )


def _plain_text(params: ConvParams, fusion: Fusion, case: CaseFile) -> str:
    """Lines of a name and numbers, for code that has no JSON reader."""
    names = ("rank", *COUNTS, "field", "kernel", "output_field", *NEUTRAL)
    lines = {name: np.array(getattr(params, name), np.int64) for name in names}
    if case.version > 1:
        lines["padding_mode"] = np.array(list(PADDING_MODES).index(fusion.padding_mode))
        lines["activation"] = np.array(fusion.clamp or (-np.inf, np.inf), float)
        lines |= {name: np.array(values) for name, values in (case.q or {}).items()}
        for entry in (each for each in case.operands if each.view):
            name = Path(entry.file).stem
            lines[f"{name}_strides"] = np.array(entry.strides)
            lines[f"{name}_offset"] = np.array(entry.offset)
    rows = ([name, *row.ravel().tolist()] for name, row in lines.items())
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def _stored_shape(tensor: str, shape: Shape, channels_last: bool) -> list[int]:
    blank = np.broadcast_to(0, shape)
    return list(to_channels_last(tensor, blank).shape if channels_last else shape)


def _file_dtype(number_type: str) -> np.dtype:
    """Little-endian. NumPy's format has no bfloat16, so that is stored as its 16 bits."""
    return storage("uint16" if number_type == "bfloat16" else number_type).newbyteorder("<")


def _as_bytes(values: Array, number_type: str, arrays: str) -> bytes:
    values = np.ascontiguousarray(values, storage(number_type))
    values = values.view(np.uint16) if number_type == "bfloat16" else values
    values = values.astype(_file_dtype(number_type))
    if arrays == "raw":
        return values.tobytes()
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def read_array(folder: Path, case: CaseFile, entry: ArrayFile, tensor: str) -> Array:
    path = folder / entry.file
    if not path.is_file():
        raise KernelFailure("output", f"{entry.file} is missing")
    values = read_npy(path) if path.suffix == ".npy" else _read_raw(path, entry)
    if entry.type == "bfloat16" and values.dtype == np.uint16:
        values = values.view(storage("bfloat16"))
    if entry.view:
        steps = map(np.multiply, np.indices(entry.shape, sparse=True), entry.strides)
        values = values.take(sum(steps, np.full(entry.shape, entry.offset)), mode="clip")
    is_moved = case.channels_last and values.ndim == len(entry.shape)
    return from_channels_last(tensor, values) if is_moved else values


def read_npy(path: Path) -> Array:
    try:
        # Mapping checks the length against the header before anything is allocated.
        return np.array(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, OSError) as error:
        raise KernelFailure("output", f"{path.name} is short, or no .npy file: {error}") from None


def _read_raw(path: Path, entry: ArrayFile) -> Array:
    dtype = _file_dtype(entry.type)
    if entry.view:
        return np.fromfile(path, dtype)
    size, needed = path.stat().st_size, prod(entry.shape) * dtype.itemsize
    if size != needed:
        raise KernelFailure(
            "output",
            f"{entry.file} is too {'short' if size < needed else 'long'}: it has {size:,} bytes, "
            f"but shape {tuple(entry.shape)} in {entry.type} takes {needed:,}",
        )
    return np.fromfile(path, dtype).reshape(entry.shape)


@dataclass(frozen=True)
class _Command(Adapter):
    arguments: tuple[str, ...]
    storage: Storage
    timeout: float

    def __call__(self, params: ConvParams, *operands: Array, **keywords: Any) -> Array:
        with TemporaryDirectory(prefix="convlab-") as name, TemporaryFile() as log:
            folder = Path(name)
            case = write_case(folder, self.make, self.storage, params, operands, **keywords)
            self._run(folder, log)
            check_operands(folder, case)
            result = read_result(folder, case)
        if "out" in keywords and result.shape == keywords["out"].shape:
            keywords["out"][...] = result
        return result

    def _run(self, folder: Path, log: IO[bytes]) -> None:
        process = subprocess.Popen(
            [*self.arguments, folder],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            status = process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            message = f"the command was still running after {self.timeout:g} s, and was stopped"
            raise KernelFailure("hang", message) from None
        finally:
            _stop(process)
        if status == SKIP_STATUS:
            raise NotImplementedError(_last_line(log) or f"the command exited with {SKIP_STATUS}")
        if status:
            how = f"exited with {status}"
            if status < 0:
                how = f"died of signal {-status} ({signal.strsignal(-status)})"
            raise KernelFailure("crash", f"the command {how}: {_last_line(log)}".removesuffix(": "))


def _stop(process: subprocess.Popen) -> None:
    """End a command that is still running, with whatever it has started."""
    if process.poll() is None:
        if os.name == "posix":
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()


def _last_line(log: IO[bytes]) -> str:
    log.seek(max(log.seek(0, os.SEEK_END) - 300, 0))
    return log.read().decode(errors="replace").strip().rpartition("\n")[2]


def command_kernel(
    command: str | os.PathLike | Sequence[str | os.PathLike],
    *,
    arrays: str = "raw",
    channels_last: bool = False,
    timeout: float = 10,
) -> Adapter:
    """A kernel that runs `command FOLDER`, where the folder holds one case in the exported format.

    The command writes its result there. It skips a case by exiting with status 77. Any other
    failure, or running for more than `timeout` seconds, is a finding. No shell is involved.
    """
    if isinstance(command, os.PathLike):
        arguments = [os.path.abspath(command)]
    elif isinstance(command, str):  # a program's own name may hold spaces
        arguments = [command] if shutil.which(command) else shlex.split(command)
    else:
        arguments = [os.fspath(word) for word in command]
    if not arguments or not shutil.which(arguments[0]):
        raise ConvLabError(
            f"cannot run {command!r}: there is no such program; build it first, and write one in "
            'the current folder as "./name"'
        )
    if not isinstance(timeout, Real) or not 0 < timeout < float("inf"):
        raise ConvLabError(f"timeout must be a number of seconds above 0, not {timeout!r}")
    return _Command(tuple(arguments), Storage.of(arrays, channels_last), float(timeout))
