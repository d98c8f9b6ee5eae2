"""What a kernel does besides convolving, and so what its right answer is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from convlab._support.errors import ConvLabError, one_of
from convlab._support.validation import require
from convlab.conv.activations import Activation, Clamp, activation_of
from convlab.conv.operations import Array
from convlab.conv.padding_modes import PADDING_MODES
from convlab.conv.quantization import Quantization, Scales
from convlab.verifier.cases.precision import Precision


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
