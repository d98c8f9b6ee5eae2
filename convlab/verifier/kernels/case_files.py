"""Kernels outside Python: a case as a folder, and a program to run on it. See case-format.md."""

import io
import json
import os
import shlex
import shutil
import signal
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from math import prod
from numbers import Real
from pathlib import Path
from subprocess import DEVNULL, Popen, TimeoutExpired
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from convlab._support import ConvLabError, one_of, read_text, refusals_at
from convlab._support.files import replace_file, require_version
from convlab._support.validation import Count, Model, Schema, validate
from convlab.conv import TENSORS, Array, ConvParams
from convlab.conv.padding_modes import PADDING_MODES
from convlab.verifier.cases import COUNTS, NEUTRAL, Promise
from convlab.verifier.cases.case import OPERAND_NAMES, RESULT_NAMES
from convlab.verifier.cases.memory import from_channels_last, in_buffer, placed, to_channels_last
from convlab.verifier.cases.promises import Adapter, storage
from convlab.verifier.kernels.trials import KernelFailure

VERSION = 2
SUFFIXES = {"npy": ".npy", "raw": ".bin"}
FUNCTION = "function"  # stands for an activation that is the user's own code
SKIP_STATUS = 77  # as in Automake's and Meson's tests
SKIP_MARKER = "skipped"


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

    def check_operands(self, folder: Path) -> None:
        for entry in filter(None, [*self.operands, self.out]):
            path = folder / entry.file
            if not path.is_file() or sha256(path.read_bytes()).hexdigest() != entry.sha256:
                raise KernelFailure("operand", f"the operand {entry.file} was changed or removed")

    def read_operands(self, folder: Path, params: ConvParams) -> tuple[list[Array], Array | None]:
        """The operands, and what the output buffer held before the call."""
        *given, wanted = TENSORS[self.operation]
        given += ["bias"] * (self.operation == "forward" and len(self.operands) == 3)
        needed = [_stored_shape(params, tensor, self.channels_last) for tensor in (*given, wanted)]
        if (listed := [entry.shape for entry in (*self.operands, self.result)]) != needed:
            problem = f"it lists arrays of shapes {listed}, but its parameters need {needed}"
            raise KernelFailure("operand", problem)
        self.check_operands(folder)
        operands = [self._read(folder, *pair) for pair in zip(self.operands, given)]
        return operands, self._read(folder, self.out, wanted) if self.out else None

    def read_result(self, folder: Path) -> Array:
        """Raises as a kernel would, if it skipped the case or wrote no array."""
        if (folder / SKIP_MARKER).exists():
            raise NotImplementedError("marked as skipped by the kernel")
        return self._read(folder, self.result, TENSORS[self.operation][2])

    def _read(self, folder: Path, entry: ArrayFile, tensor: str) -> Array:
        if not (path := folder / entry.file).is_file():
            raise KernelFailure("output", f"{entry.file} is missing")
        values = read_npy(path) if path.suffix == ".npy" else _read_raw(path, entry)
        if entry.type == "bfloat16" and values.dtype == np.uint16:
            values = values.view(storage("bfloat16"))
        if entry.view:
            steps = map(np.multiply, np.indices(entry.shape, sparse=True), entry.strides)
            values = values.take(sum(steps, np.full(entry.shape, entry.offset)), mode="clip")
        is_moved = self.channels_last and values.ndim == len(entry.shape)
        return from_channels_last(tensor, values) if is_moved else values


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


@dataclass(eq=False, kw_only=True)
class CaseWriter(Adapter):
    """Writes what a kernel in Python would be called with."""

    arrays: str = "raw"
    channels_last: bool = False

    def __post_init__(self) -> None:
        one_of("array format", self.arrays, SUFFIXES)

    def write(
        self, folder: Path, params: ConvParams, operands: Sequence[Array], given: Mapping[str, Any]
    ) -> CaseFile:
        """`given` has the call's keywords, and may have the `style` and `seed` of its data."""
        operation, types = self.promise.operation, self.promise.types
        *tensors, wanted = TENSORS[operation]

        def entry(name: str, tensor: str, kind: str) -> dict[str, Any]:
            shape = _stored_shape(params, tensor, self.channels_last)
            return {"file": name + SUFFIXES[self.arrays], "type": kind, "shape": shape}

        def written(values: Array, name: str, tensor: str, kind: str, view: str = "") -> dict:
            described = entry(name, tensor, kind)
            values = to_channels_last(tensor, values) if self.channels_last else values
            if view:
                values, strides, offset = in_buffer(placed(values, view, tensor))
                described |= {"view": view, "strides": strides, "offset": offset}
            replace_file(folder / described["file"], content := as_bytes(values, kind, self.arrays))
            return described | {"sha256": sha256(content).hexdigest()}

        names, views = OPERAND_NAMES[operation], given.get("views") or [""] * 3
        extras = fused_keys(self.promise)
        if q := given.get("q"):
            extras["q"] = {name: np.asarray(each).tolist() for name, each in q._asdict().items()}
        if "out" in given:
            extras["out"] = written(given["out"], "out", wanted, types[3])
        is_plain = not extras and not any(views)
        content = {
            "format": "convlab-case",
            "version": 1 if is_plain else VERSION,  # an old reader rejects only what it must
            "operation": operation,
            "params": params.to_dict(),
            "data": given.get("style", "given"),
            "channelsLast": bool(self.channels_last),
            "operands": list(map(written, operands, names, [*tensors, "bias"], types, views)),
            "result": entry(RESULT_NAMES[operation], wanted, types[3]),
            **extras,
            **({"seed": given["seed"]} if "seed" in given and not is_plain else {}),
        }
        write_json(folder / "case.json", content)
        case = CaseFile.model_validate(content)
        replace_file(folder / "params.txt", _plain_text(params, self.promise, case).encode())
        return case


def fused_keys(promise: Promise) -> dict[str, Any]:
    """The steps around the convolution, as JSON, but for those that have their usual values."""
    clamp, scheme = promise.clamp, promise.quantization
    keys = {
        "paddingMode": promise.padding_mode != "zeros" and promise.padding_mode,
        "activation": clamp.written if clamp else promise.activation and FUNCTION,
        "quantization": scheme and {to_camel(key): each for key, each in asdict(scheme).items()},
    }
    return {key: value for key, value in keys.items() if value}


def _plain_text(params: ConvParams, promise: Promise, case: CaseFile) -> str:
    """Lines of a name and numbers, for code that has no JSON reader."""
    names = ("rank", *COUNTS, "field", "kernel", "output_field", *NEUTRAL)
    lines = {name: np.array(getattr(params, name), np.int64) for name in names}
    if case.version > 1:
        lines["padding_mode"] = np.array(list(PADDING_MODES).index(promise.padding_mode))
        lines["activation"] = np.array(promise.clamp or (-np.inf, np.inf), float)
        lines |= {name: np.array(values) for name, values in (case.q or {}).items()}
        for entry in (each for each in case.operands if each.view):
            name = Path(entry.file).stem
            lines[f"{name}_strides"] = np.array(entry.strides)
            lines[f"{name}_offset"] = np.array(entry.offset)
    rows = ([name, *row.ravel().tolist()] for name, row in lines.items())
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def _stored_shape(params: ConvParams, tensor: str, channels_last: bool) -> list[int]:
    blank = np.broadcast_to(0, getattr(params, f"{tensor}_shape"))
    return list((to_channels_last(tensor, blank) if channels_last else blank).shape)


def _file_dtype(number_type: str) -> np.dtype:
    """Little-endian. NumPy's format has no bfloat16, so that is stored as its 16 bits."""
    return storage("uint16" if number_type == "bfloat16" else number_type).newbyteorder("<")


def as_bytes(values: Array, number_type: str, arrays: str) -> bytes:
    values = np.ascontiguousarray(values, storage(number_type))
    values = values.view(np.uint16) if number_type == "bfloat16" else values
    values = values.astype(_file_dtype(number_type))
    if arrays == "raw":
        return values.tobytes()
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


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


@dataclass(eq=False)
class command_kernel(CaseWriter):
    """A kernel that runs `command FOLDER`, where the folder holds one case in the exported format.

    The command writes its result there. It skips a case by exiting with status 77. Any other
    failure, or running for more than `timeout` seconds, is a finding. No shell is involved.
    """

    command: str | os.PathLike | Sequence[str | os.PathLike]
    timeout: float = field(default=10, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(command := self.command, os.PathLike):
            words = [os.path.abspath(command)]
        elif isinstance(command, str):  # a program's own name may hold spaces
            words = [command] if shutil.which(command) else shlex.split(command)
        else:
            words = [os.fspath(word) for word in command]
        if not words or not shutil.which(words[0]):
            raise ConvLabError(
                f"cannot run {command!r}: there is no such program; build it first, and write one "
                'in the current folder as "./name"'
            )
        if not isinstance(self.timeout, Real) or not 0 < self.timeout < float("inf"):
            raise ConvLabError(f"timeout must be a number of seconds above 0, not {self.timeout!r}")
        self.words: list[str] = words
        self.command = words  # `bound` copies this, perhaps after a change of the current folder

    def __call__(self, params: ConvParams, *operands: Array, **keywords: Any) -> Array:
        with TemporaryDirectory(prefix="convlab-") as name:
            case = self.write(folder := Path(name), params, operands, keywords)
            _run([*self.words, name], float(self.timeout))
            case.check_operands(folder)
            result = case.read_result(folder)
        if "out" in keywords and result.shape == keywords["out"].shape:
            keywords["out"][...] = result
        return result


def _run(words: Sequence[str], timeout: float) -> None:
    with TemporaryFile() as log:
        process = Popen(words, stdin=DEVNULL, stdout=log, stderr=log, start_new_session=True)
        try:
            status = process.wait(timeout)
        except TimeoutExpired:
            message = f"the command was still running after {timeout:g} s, and was stopped"
            raise KernelFailure("hang", message) from None
        finally:
            if process.poll() is None:  # end it, with whatever it has started
                if os.name == "posix":
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
                process.wait()
        log.seek(max(log.seek(0, os.SEEK_END) - 300, 0))
        last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    if status == SKIP_STATUS:
        raise NotImplementedError(last_line or f"the command exited with {SKIP_STATUS}")
    if status:
        how = f"exited with {status}"
        if status < 0:
            how = f"died of signal {-status} ({signal.strsignal(-status)})"
        raise KernelFailure("crash", f"the command {how}: {last_line}".removesuffix(": "))
