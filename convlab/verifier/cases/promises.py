"""What a kernel promises: its number types, and what it does besides convolving."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, Self

import numpy as np

from convlab._support import ConvLabError, flag, one_of, require
from convlab.conv import FORMATS, OPERATIONS, Array, ConvParams, Quantization, Scales, type_name
from convlab.conv.activations import Activation, Clamp, activation_of
from convlab.conv.padding_modes import PADDING_MODES
from convlab.verifier.cases.layers import listed

FLOAT_TYPES = ("float", "half", "bfloat16", "tf32")
ASSUMPTIONS = ("finite_operands", "constant_weights", "copied_result")  # that a kernel may make


@dataclass(frozen=True)
class Precision:
    """A kernel's number types: "float", "half", "bfloat16" or "tf32".

    `accumulator` and `output` are `dtype` unless given, except that TF32 sums and returns float.
    `inexact` is for Winograd and FFT kernels, which round even when the data is integers.
    """

    dtype: str = "float"
    _: KW_ONLY
    accumulator: str = ""
    output: str = ""
    inexact: bool = False

    def __post_init__(self) -> None:
        usual = "float" if type_name(self.dtype) == "tf32" else self.dtype
        for name in ("dtype", "accumulator", "output"):
            vars(self)[name] = one_of(name, type_name(getattr(self, name) or usual), FLOAT_TYPES)
        vars(self)["inexact"] = flag("inexact", self.inexact)

    @classmethod
    def of(cls, precision: "Precision | str") -> "Precision":
        return precision if isinstance(precision, Precision) else cls(precision)

    @property
    def transform_error(self) -> float:
        """What an inexact kernel may be off by, as a share of the largest sum of magnitudes."""
        roundoff = max(FORMATS[name].roundoff for name in (self.dtype, self.accumulator))
        # The cap keeps one term of a 3 x 3 sum visible in the 16-bit types.
        return min(1024 * roundoff, 1 / 32) if self.inexact else 0.0

    @property
    def result_roundoff(self) -> float:
        return max(FORMATS[name].roundoff for name in (self.accumulator, self.output))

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


@dataclass(eq=False)
class Promise:
    """The options of `verify` that describe a kernel, and what follows from them."""

    operation: str = "forward"
    precision: Precision = Precision()
    bias: bool = False
    activation: Activation | None = None
    padding_mode: str = "zeros"
    quantization: Quantization | None = None
    reference: Callable[..., Any] | None = None  # the user's own word on all the steps above
    strided: bool = False
    out: bool = False
    assumes: Sequence[str] = ()

    def __post_init__(self) -> None:
        one_of("operation", self.operation, OPERATIONS)
        one_of("padding mode", self.padding_mode, PADDING_MODES)
        for name in ("bias", "strided", "out"):
            setattr(self, name, flag(name, getattr(self, name)))
        self.precision = Precision.of(self.precision)
        self.activation = activation_of(self.activation)
        self.assumes = listed("assumption", self.assumes, partial(one_of, known=ASSUMPTIONS))
        self._require_consistent()
        reference = self.reference
        if reference and isinstance(reference, Adapter):  # it gets dense operands, and no buffer
            dense = replace(self, reference=reference.__call__, strided=False, out=False)
            self.reference = reference.bound(dense)
        # Of the two operands, the bias and the result.
        self.types = *[self.precision.dtype] * 3, self.precision.output
        if scheme := self.quantization:
            self.types = scheme.input, scheme.weights, "int32", scheme.output
        self.requantizes = bool(scheme and not scheme.is_raw)
        self.clamp = self.activation if isinstance(self.activation, Clamp) else None
        # Whether the answer goes through the user's code, of which nothing is known.
        self.has_function = bool(reference or (self.activation and not self.clamp))
        self.is_fused = bool(self.activation or scheme or reference) or self.padding_mode != "zeros"

    def _require_consistent(self) -> None:
        extras = {"a bias": self.bias, "an activation": self.activation}
        for what, is_asked in (extras | {"quantization": self.quantization}).items():
            if is_asked and self.operation != "forward":
                raise ConvLabError(
                    f"only the forward pass takes {what}; leave it out for {self.operation}"
                )
        if (reference := self.reference) is not None and not callable(reference):
            raise ConvLabError(
                f"reference must be a function, called as the kernel is, not {reference!r:.60}"
            )
        if (scheme := self.quantization) is not None:
            require(Quantization, scheme, "convlab.Quantization(...)")
            scheme.require_fusable(None if reference else self.activation)
            if self.precision != Precision():
                raise ConvLabError("quantization declares the number types; leave precision out")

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
        fused = ", ".join(words + ["against your reference"] * bool(self.reference))
        parts = [str(self.quantization or self.precision), fused]
        parts += ["views"] * self.strided + ["out="] * self.out
        return "; ".join(filter(None, parts + [f"assumes {name}" for name in self.assumes]))


@dataclass(eq=False)
class Adapter:
    """A kernel that has to be told which operation it is doing, in which types, and with what."""

    promise = Promise()

    def bound(self, promise: Promise) -> Self:
        told = replace(self)
        told.promise = promise
        return told

    def __call__(self, params: ConvParams, *operands: Array, **keywords: Any) -> Any:
        """The keywords are a kernel's `q` and `out`, and the `views` that the operands are."""
        raise NotImplementedError
