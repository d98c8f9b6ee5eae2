"""Convolutions that are wrong in known ways: mostly right ones, with their tensors rewired.

A mistake is written once, for the forward pass. Because wiring is linear, the same description
gives both gradients: they run the wires backwards.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convlab.conv import TENSORS, Array, Axis, ConvParams, Line, Shape, shapes
from convlab.conv.padding_modes import can_fill
from convlab.conv.transforms import axis_settings
from convlab.verifier.cases import Case
from convlab.verifier.cases.layers import build, keywords


class Rewiring(NamedTuple):
    """The convolution really done, or None if there can be no such thing.

    `input` and `weights` say which element of the real operand each of its elements is, and
    `output` says which of its outputs each element of the result is. See `numbered`.
    """

    params: ConvParams | None
    input: Array | None = None
    weights: Array | None = None
    output: Array | None = None

    def result_shape(self, real: ConvParams, operation: str) -> Shape | None:
        """None where it cannot be run at all on the operands of `real`."""
        if self.params is None:
            return None
        output = self.params.output_shape if self.output is None else self.output.shape
        if operation == "forward":
            return output
        return shapes(real, operation)[2] if output == real.output_shape else None

    def compute(self, case: Case) -> Array:
        """The result for a case's operands, with all that is fused into it."""
        assert self.params is not None
        if not can_fill(self.params, case.fusion.padding_mode):
            raise NotImplementedError
        *given, wanted = TENSORS[case.operation]
        inner = [
            _scatter(values, self.output, self.params.output_shape)
            if tensor == "output"
            else _gather(values, getattr(self, tensor))
            for tensor, values in zip(given, case.operands)
        ]
        if case.fusion.reference:
            operands = (*inner, *case.operands[2:])
            result = replace(case, params=self.params, operands=operands).expected
            if getattr(self, wanted) is not None and not case.has_usual_shape:
                raise NotImplementedError
        else:
            result = case.convolved(self.params, *inner)
        if wanted != "output":
            return _scatter(result, getattr(self, wanted), shapes(case.params, case.operation)[2])
        result = _gather(result, self.output)
        is_finished = case.fusion.reference or result.shape[1] != case.params.output_shape[1]
        return result if is_finished else case.finished(case.with_bias(result))


class Variant(NamedTuple):
    """One way to make a mistake. `rewire` gives each reading of it, and none if it is harmless.

    A mistake that is no rewiring has `recompute`, which gives None where it does not apply.
    """

    name: str
    description: str
    rewire: Callable[[ConvParams], Iterable[Rewiring]] = lambda _: ()
    recompute: Callable[[Case], Array | None] | None = None


def numbered(shape: Shape) -> Array:
    """Elements numbered from 1, so that 0 can stand for a zero, as NumPy's padding gives it."""
    return np.arange(1, prod(shape) + 1).reshape(shape)


def with_settings(params: ConvParams, **changes: Any) -> Iterator[Rewiring]:
    """What a kernel may do with wrong settings, which often imply a wrong output size too."""
    if not changes or (settings := keywords(params) | changes) == keywords(params):
        return
    wrong = build(settings)
    yield Rewiring(wrong)
    if wrong is None or wrong.output_shape != params.output_shape:
        # It may loop over the right outputs all the same, or copy its result into the right shape.
        yield Rewiring(with_output_field(params, settings, params.output_field))
        if wrong is not None:
            yield Rewiring(wrong, output=resized(numbered(wrong.output_shape), params.output_shape))


def with_output_field(params: ConvParams, settings: dict[str, Any], field: Shape) -> ConvParams:
    """The convolution that has these settings and slides until it has made this many outputs."""
    axes = []
    for index, size in enumerate(field):
        axis = axis_settings(settings, index)
        live = range(min(axis.output_padding[0], size), max(size - axis.output_padding[1], 0))
        start = axis.output_truncation[0]
        positions = range(start, start + len(live) * axis.stride, axis.stride)
        inputs, taps = axis.input.line(axis.input_size), axis.kernel.line(axis.kernel_size)
        axes.append(Axis(inputs, taps, Line(size, live, positions)))
    return params.with_axes(axes)


def resized(values: Array, shape: Shape) -> Array:
    """Cropped, or filled with zeros, at the upper ends."""
    kept = values[tuple(map(slice, shape))]
    return np.pad(kept, [(0, wanted - size) for wanted, size in zip(shape, kept.shape)])


def _gather(values: Array, wires: Array | None) -> Array:
    return values if wires is None else np.append(0.0, values)[wires]


def _scatter(values: Array, wires: Array | None, shape: Shape) -> Array:
    if wires is None:
        return values
    sums = np.bincount(wires.ravel(), values.ravel(), minlength=prod(shape) + 1)
    return sums[1:].reshape(shape)
