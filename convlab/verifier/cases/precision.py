"""What a kernel says about its number types, and how far from the truth that lets it be."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from convlab._support.errors import one_of
from convlab._support.validation import flag
from convlab.conv import reference
from convlab.conv.formats import FORMATS
from convlab.conv.operations import Array
from convlab.conv.params import ConvParams
from convlab.verifier.cases.layers import terms

STORAGE: dict[str, Any] = {
    "float": np.float32,
    "half": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "tf32": np.float32,
}
_OTHER_NAMES = {"float32": "float", "float16": "half", "fp32": "float", "fp16": "half"}
_OTHER_NAMES |= {"bf16": "bfloat16"}
# A float64 FFT leaves traces about this far below its largest result, even where the answer is 0.
FLOAT64_DUST = 2.0**-40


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
        dtype = _type_name("dtype", dtype)
        usual = "float" if dtype == "tf32" else dtype
        object.__setattr__(self, "dtype", dtype)
        object.__setattr__(self, "accumulator", _type_name("accumulator", accumulator or usual))
        object.__setattr__(self, "output", _type_name("output", output or usual))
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


def whole_limit(name: str) -> int:
    """A type holds every whole number up to this."""
    return 2 ** (FORMATS[name].fraction_bits + 1)


def holds(name: str, values: Array) -> bool:
    return np.array_equal(FORMATS[name].round(values), values)


def is_whole(*arrays: Array) -> bool:
    return all(np.array_equal(array, np.rint(array)) for array in arrays)


def peak(values: Any) -> float:
    return float(np.max(np.abs(values), initial=0))


def tolerance(
    precision: Precision,
    params: ConvParams,
    operation: str,
    operands: tuple[Array, ...],
    expected: Array,
) -> Array | float:
    """The most that each element of a right kernel's result can differ from `expected`."""
    largest_product = peak(operands[0]) * peak(operands[1])
    bias = peak(operands[2]) if len(operands) > 2 else 0.0
    largest_sum = largest_product * terms(params, operation) + bias
    whole = not precision.inexact and is_whole(*operands)
    whole = whole and max(largest_product, bias) <= whole_limit(precision.dtype)

    error: Any = FLOAT64_DUST * largest_sum
    if not whole or largest_sum > whole_limit(precision.accumulator):
        compute = getattr(reference, operation)
        magnitudes = compute(params, *map(np.abs, operands))
        count = compute(params, *(operand != 0 for operand in operands))
        exact = whole & (magnitudes <= whole_limit(precision.accumulator))
        error += np.where(exact, 0, _summing_error(precision, magnitudes, count, expected))
        error += precision.transform_error * max(peak(magnitudes), largest_product)
    elif largest_sum <= whole_limit(precision.output):
        return error
    # The result is rounded once, or twice if the bias is added afterwards.
    size = np.abs(expected) + bias + error
    fits = (error < 0.5) & whole & (size <= whole_limit(precision.output))
    return error + np.where(fits, 0, 2 * FORMATS[precision.output].roundoff * size)


def _summing_error(precision: Precision, magnitudes: Array, count: Array, total: Array) -> Array:
    """A bound that holds for every order of summing `count` products."""
    operand, accumulator = FORMATS[precision.dtype], FORMATS[precision.accumulator]
    # No partial sum is larger than all the terms of one sign together. Each addition loses at
    # most one unit in the last place of that: two roundoffs, as some hardware rounds towards zero.
    one_sign = (magnitudes + np.abs(total)) / 2
    additions = np.expm1(np.minimum(2 * accumulator.roundoff * count, 50)) * one_sign
    products = 5 * operand.roundoff * magnitudes  # both operands cut short, the product rounded
    underflow = count * 2.0 ** max(operand.lowest_exponent, accumulator.lowest_exponent)
    return additions + products + underflow


def _type_name(what: str, name: object) -> str:
    word = str(getattr(name, "__name__", name)).removeprefix("torch.").lower()
    return one_of(what, _OTHER_NAMES.get(word, word), STORAGE)
