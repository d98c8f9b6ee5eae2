"""What a kernel promises: its number types, and what it does besides convolving."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from convlab._support import ConvLabError, flag, one_of, require
from convlab.conv import FORMATS, Array, ConvParams, Quantization, Scales, type_name
from convlab.conv.activations import Activation, Clamp, activation_of
from convlab.conv.padding_modes import PADDING_MODES

FLOAT_TYPES = ("float", "half", "bfloat16", "tf32")


@dataclass(frozen=True, init=False)
class Precision:
    """A kernel's number types: "float", "half", "bfloat16" or "tf32".

    `accumulator` and `output` are `dtype` unless given, except that TF32 sums and returns float.
    `inexact` is for Winograd and FFT kernels, which round even when the data is integers.
    """

    dtype: str
    accumulator: str
    output: str
    inexact: bool

    def __init__(
        self,
        dtype: str = "float",
        *,
        accumulator: str | None = None,
        output: str | None = None,
        inexact: bool = False,
    ) -> None:
        dtype = _float_type("dtype", dtype)
        usual = "float" if dtype == "tf32" else dtype
        vars(self).update(dtype=dtype, inexact=flag("inexact", inexact))
        for name, given in (("accumulator", accumulator), ("output", output)):
            vars(self)[name] = _float_type(name, given or usual)

    @classmethod
    def of(cls, precision: "Precision | str") -> "Precision":
        return precision if isinstance(precision, Precision) else cls(precision)

    @property
    def transform_error(self) -> float:
        """What an inexact kernel may be off by, as a share of the largest sum of magnitudes."""
        roundoff = max(FORMATS[name].roundoff for name in (self.dtype, self.accumulator))
        # The cap keeps one term of a 3 x 3 sum visible in the 16-bit types.
        return min(1024 * roundoff, 1 / 32) if self.inexact else 0.0

    def typed(self, params: ConvParams) -> ConvParams:
        """`params` naming these types, as nearly as PopLibs' type names can."""
        types = ["half" if name == "half" else "float" for name in (self.dtype, self.output)]
        if [params.input_type, params.output_type] == types:
            return params
        return params.replace(input_type=types[0], output_type=types[1])

    def __str__(self) -> str:
        words = f"{self.dtype} operands, {self.accumulator} sums, {self.output} results"
        return words + ", inexact" * self.inexact


def storage(name: str) -> np.dtype:
    """The NumPy type that holds a kernel's float or integer type."""
    if name == "bfloat16":
        return np.dtype(import_module("ml_dtypes").bfloat16)
    return np.dtype("float32" if name in ("float", "tf32") else name)


def whole_limit(name: str) -> int:
    """A type holds every integer up to this."""
    return 2 ** (FORMATS[name].fraction_bits + 1)


def holds(name: str, values: Array) -> bool:
    return np.array_equal(FORMATS[name].round(values), values)


def is_whole(*arrays: Array) -> bool:
    return all(np.array_equal(array, np.rint(array)) for array in arrays)


def peak(values: Any) -> float:
    return float(np.max(np.abs(values), initial=0))


def rms(values: Any) -> float:
    return float(np.sqrt(np.mean(np.square(values)))) if np.size(values) else 0.0


def _float_type(what: str, name: object) -> str:
    return one_of(what, type_name(name), FLOAT_TYPES)


@dataclass(frozen=True)
class Fusion:
    """The steps around the convolution. A `reference` is the user's own word on all of them."""

    padding_mode: str = "zeros"
    activation: Activation | None = None
    quantization: Quantization | None = None
    reference: Callable[..., Any] | None = None

    @classmethod
    def of(cls, padding_mode: str, activation: Any, quantization: Any, reference: Any) -> "Fusion":
        activation = activation_of(activation)
        if quantization is not None:
            require(Quantization, quantization, "convlab.Quantization(...)")
            quantization.require_fusable(None if reference else activation)
        if reference is not None and not callable(reference):
            raise ConvLabError(
                f"reference must be a function, called as the kernel is, not {reference!r:.60}"
            )
        mode = one_of("padding mode", padding_mode, PADDING_MODES)
        return cls(mode, activation, quantization, reference)

    @property
    def clamp(self) -> Clamp | None:
        return self.activation if isinstance(self.activation, Clamp) else None

    @property
    def has_function(self) -> bool:
        """Whether the answer goes through the user's code, of which nothing is known."""
        return bool(self.reference or (self.activation and not self.clamp))

    @property
    def requantizes(self) -> bool:
        return bool(self.quantization and not self.quantization.is_raw)

    def types(self, precision: Precision) -> tuple[str, ...]:
        """Of the two operands, the bias and the result."""
        if scheme := self.quantization:
            return scheme.input, scheme.weights, "int32", scheme.output
        return *[precision.dtype] * 3, precision.output

    def finish(self, sums: Array, q: Scales) -> Array:
        """The result, from sums that have the bias in them."""
        activation = self.activation if self.clamp or not self.activation else self._activate
        if self.quantization:
            return self.quantization.requantize(sums, q, activation)
        return activation(sums) if activation else sums

    def _activate(self, values: Array) -> Array:
        assert self.activation
        try:
            with np.errstate(over="ignore"):  # a sigmoid's exponential may overflow harmlessly
                return np.asarray(self.activation(values.copy()), np.float64).reshape(values.shape)
        except NotImplementedError:
            raise
        except Exception as error:
            raise ConvLabError(
                f"the activation raised {type(error).__name__}: {error!s:.200}; it must take a "
                "NumPy array and return one of the same shape"
            ) from error

    def __str__(self) -> str:
        words = [f"{self.padding_mode} padding"] * (self.padding_mode != "zeros")
        if self.activation:
            written = self.clamp.written if self.clamp else "by your function"
            words.append(f"activation {written}")
        return ", ".join(words + ["against your reference"] * bool(self.reference))
