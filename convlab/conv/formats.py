"""Number formats: which values each can hold, and how a result is rounded into it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convlab._support import ConvLabError, is_list, one_of, whole_number

BYTES = {"float": 4, "half": 2, "quarter": 1}
TENSOR_TYPES = tuple(BYTES)
_FRAMEWORK_TYPES = {
    "float32": "float",
    "fp32": "float",
    "float16": "half",
    "fp16": "half",
    "bf16": "bfloat16",
}


def type_name(dtype: object) -> str:
    """Our name for a type, from a framework's name for it or the type itself."""
    word = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.").lower()
    return _FRAMEWORK_TYPES.get(word, word)


def tensor_type(dtype: object) -> str:
    return one_of("type", type_name(dtype), TENSOR_TYPES)


def usual_output_type(input_type: str) -> str:
    return "half" if input_type == "quarter" else input_type  # no sum fits in eight bits


@dataclass(frozen=True)
class Format:
    """A binary floating-point format. A value is a code of the format times 2 ** `scale`."""

    name: str
    fraction_bits: int
    lowest_exponent: int  # of a normal number; below it, numbers are evenly spaced
    largest_code: float
    overflow: str = "infinity"  # or "nan", or "saturate"
    scale: int = 0

    @classmethod
    def named(cls, name: str, *, scale: int = 0, overflow: str | None = None) -> "Format":
        """float, half, bfloat16, tf32, or the quarter formats F143 and F152, which take a scale."""
        chosen = FORMATS[one_of("number format", "F143" if name == "quarter" else name, FORMATS)]
        scale = whole_number("scale", scale, minimum=-32)
        if scale > 31 or (scale and not chosen.is_quarter):
            raise ConvLabError(
                f"only F143 and F152 take a scale, from -32 to 31; {name} got {scale}"
            )
        choices = ("nan", "saturate") if chosen.is_quarter else ("infinity", "nan", "saturate")
        overflow = one_of(f"overflow for {name}", overflow or chosen.overflow, choices)
        return replace(chosen, scale=scale, overflow=overflow)

    @property
    def is_quarter(self) -> bool:
        return self.name in ("F143", "F152")

    @property
    def largest(self) -> float:
        return self.largest_code * 2.0**self.scale

    @property
    def smallest(self) -> float:
        """The least value above zero."""
        return 2.0 ** (self.lowest_exponent - self.fraction_bits + self.scale)

    @property
    def roundoff(self) -> float:
        """The largest relative error of rounding a normal number to the nearest value."""
        return 2.0 ** -(self.fraction_bits + 1)

    def round(
        self, values: ArrayLike, generator: np.random.Generator | None = None
    ) -> NDArray[Any]:
        """The nearest values of this format, ties to even, as float64.

        With a `generator`, rounding is stochastic: it goes up with a probability equal to how
        far up the gap the value lies, so that on average nothing is lost.
        """
        exact = np.asarray(values, dtype=np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            _, exponent = np.frexp(exact)
            gap = np.maximum(np.ldexp(1.0, exponent - 1 - self.fraction_bits), self.smallest)
            if generator is None:
                rounded = np.rint(exact / gap) * gap
            else:
                rounded = np.floor(exact / gap + generator.random(exact.shape)) * gap
        beyond = {"infinity": np.inf, "nan": np.nan, "saturate": self.largest}[self.overflow]
        rounded = np.where(np.abs(rounded) > self.largest, np.copysign(beyond, exact), rounded)
        if self.is_quarter:  # which has no infinity, and no negative zero
            return np.where(np.isinf(exact), np.nan, rounded + 0.0)
        return rounded


def quarter_formats(given: Any, count: int) -> tuple[Format, ...]:
    """Read this many quarter formats, or their names."""
    listed = given if is_list(given) else [given]
    formats = tuple(each if isinstance(each, Format) else Format.named(each) for each in listed)
    if len(formats) != count or not all(each.is_quarter for each in formats):
        raise ConvLabError(
            f"formats takes {count} of F143 and F152, not {[each.name for each in formats]}"
        )
    return formats


FORMATS = {
    "float": Format("float", 23, -126, (2 - 2.0**-23) * 2.0**127),
    "half": Format("half", 10, -14, 65504.0),
    "bfloat16": Format("bfloat16", 7, -126, (2 - 2.0**-7) * 2.0**127),
    "tf32": Format("tf32", 10, -126, (2 - 2.0**-10) * 2.0**127),
    "F143": Format("F143", 3, -7, 240.0, overflow="nan"),
    "F152": Format("F152", 2, -15, 57344.0, overflow="nan"),
}
