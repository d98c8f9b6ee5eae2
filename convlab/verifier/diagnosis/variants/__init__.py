"""Convolutions that are wrong in known ways: mostly right ones, with their tensors rewired.

A mistake is written once, for the forward pass. Because wiring is linear, the same description
gives both gradients: they run the wires backwards.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convlab.conv import TENSORS, Array, Axis, ConvParams, Line, Shape, shapes
from convlab.conv.operations import as_forward, forward_operands, forward_result
from convlab.conv.padding_modes import can_fill
from convlab.conv.transforms import axis_settings
from convlab.verifier.cases import Case, CaseMaker, NoAnswer, peak
from convlab.verifier.cases.layers import build, keywords, spend
from convlab.verifier.kernels.trials import Trial, differs

STEPS_PER_READING = 1500  # building a variant's parameters, on average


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

    def in_both_shapes(self, real: ConvParams) -> Iterator["Rewiring"]:
        """As it is, and then with its result cropped, or filled with zeros, to the right shape."""
        yield self
        if self.params and self.result_shape(real, "forward") != (shape := real.output_shape):
            own = numbered(self.params.output_shape) if self.output is None else self.output
            kept = own[tuple(map(slice, shape))]
            missing = [(0, wanted - size) for wanted, size in zip(shape, kept.shape)]
            yield self._replace(output=np.pad(kept, missing))

    def compute(self, case: Case) -> Array:
        """The result for a case's operands, with all that is fused into it."""
        assert self.params is not None
        if not can_fill(self.params, case.promise.padding_mode):
            raise NotImplementedError
        *given, wanted = TENSORS[case.operation]
        inner = [
            _scatter(values, self.output, self.params.output_shape)
            if tensor == "output"
            else _gather(values, getattr(self, tensor))
            for tensor, values in zip(given, case.operands)
        ]
        if case.promise.reference:
            operands = (*inner, *case.operands[2:])
            result = replace(case, params=self.params, operands=operands).expected
            if getattr(self, wanted) is not None and not case.has_usual_shape:
                raise NotImplementedError
        else:
            result = case.convolved(self.params, *inner)
        if wanted != "output":
            return _scatter(result, getattr(self, wanted), shapes(case.params, case.operation)[2])
        result = _gather(result, self.output)
        is_finished = case.promise.reference or result.shape[1] != case.params.output_shape[1]
        return result if is_finished else case.finished(case.with_bias(result))


class Variant(NamedTuple):
    """One way to make a mistake. `rewire` gives each reading of it, and none if it is harmless.

    A mistake that is no rewiring has `recompute`, which gives None where it does not apply.
    """

    name: str
    description: str
    rewire: Callable[[ConvParams], Iterable[Rewiring]] = lambda _: ()
    recompute: Callable[[Case], Array | None] | None = None
    in_gradient: bool = False  # at work in the gradient's own convolution, and not in the layer

    def results(self, case: Case, shape: Shape) -> Iterator[Array | None]:
        """What each reading of the variant gives, unless it would be of another size."""
        if self.recompute:
            yield self.recompute(case)
        spend(STEPS_PER_READING)
        inner, layer = case, (case.params, case.operation)
        if self.in_gradient:
            params, operands = as_forward(*layer), forward_operands(*layer, *case.operands)
            inner = replace(case.under(operation="forward"), params=params, operands=operands)
        for rewiring in self.rewire(inner.params):
            own = rewiring.result_shape(inner.params, inner.operation)
            if own and (prod(own) == prod(shape) or not case.has_usual_shape):
                result = rewiring.compute(inner)
                result = forward_result(*layer, result) if self.in_gradient else result
                # A weight gradient may come back in the wrong layout's shape.
                is_relaid = case.operation == "weight_gradient" and rewiring.weights is not None
                yield result.reshape(shape) if is_relaid and case.has_usual_shape else result

    def gives(self, case: Case, got: Array) -> bool:
        # A wrong sum rounds at other places. But one step of an integer is too much to allow.
        is_exact = case.promise.quantization and np.shape(case.tolerance) in ((), got.shape)
        allowed = case.tolerance if is_exact else peak(case.tolerance)
        with suppress(NotImplementedError, NoAnswer):
            wrongs = (y for y in self.results(case, got.shape) if y is not None)
            alike = (y for y in wrongs if y.shape == got.shape)
            return any(np.isnan([got, y])[:, differs(got, y, allowed)].all() for y in alike)
        return False

    def explains(self, trial: Trial) -> bool:
        if trial.got is None:
            return self.breaks(trial.params, trial.case.operation)
        return self.gives(trial.case, trial.got)

    def breaks(self, params: ConvParams, operation: str) -> bool:
        """Wrong settings can give an output that does not fit dy, so a kernel may only raise."""
        first = None if self.in_gradient else next(iter(self.rewire(params)), None)
        return first is not None and first.result_shape(params, operation) is None

    def affects(self, make: CaseMaker, params: ConvParams) -> bool:
        """Whether a kernel with this mistake would have to fail here, whatever the data."""
        inner = as_forward(params, make.operation) if self.in_gradient else params
        if next(iter(self.rewire(inner)), None) is None:
            return False
        case = make(params)
        return not self.gives(case, case.expected)


def numbered(shape: Shape) -> Array:
    """Elements numbered from 1, so that 0 can stand for a zero, as NumPy's padding gives it."""
    return np.arange(1, prod(shape) + 1).reshape(shape)


def with_settings(params: ConvParams, **changes: Any) -> Iterator[Rewiring]:
    """What a kernel may do with wrong settings, which often imply a wrong output size too."""
    if not changes or (settings := keywords(params) | changes) == keywords(params):
        return
    yield from Rewiring(wrong := build(settings)).in_both_shapes(params)
    if wrong is None or wrong.output_shape != params.output_shape:
        # It may loop over the right outputs all the same.
        yield Rewiring(with_output_field(params, settings, params.output_field))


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


def _gather(values: Array, wires: Array | None) -> Array:
    return values if wires is None else np.append(0.0, values)[wires]


def _scatter(values: Array, wires: Array | None, shape: Shape) -> Array:
    if wires is None:
        return values
    sums = np.bincount(wires.ravel(), values.ravel(), minlength=prod(shape) + 1)
    return sums[1:].reshape(shape)
