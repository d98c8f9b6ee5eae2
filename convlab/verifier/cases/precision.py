"""What a kernel says about its number types."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from convlab._support.errors import one_of
from convlab._support.validation import flag
from convlab.conv.formats import FORMATS, type_name
from convlab.conv.operations import Array
from convlab.conv.params import ConvParams

FLOAT_TYPES = ("float", "half", "bfloat16", "tf32")


@dataclass(frozen=True, init=False)
class Precision:
    """A kernel's number types: "float", "half", "bfloat16" or "tf32".

    `accumulator` and `output` are `dtype` unless given, except that TF32 sums and returns float.
    `inexact` is for Winograd and FFT kernels, which round even when the data is whole numbers.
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
        object.__setattr__(self, "dtype", dtype)
        object.__setattr__(self, "accumulator", _float_type("accumulator", accumulator or usual))
        object.__setattr__(self, "output", _float_type("output", output or usual))
        object.__setattr__(self, "inexact", flag("inexact", inexact))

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
    """A type holds every whole number up to this."""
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
