"""The mistakes that have names, and the evidence that a name is read from."""

from collections.abc import Callable, Mapping
from math import prod
from typing import NamedTuple

import numpy as np

from convlab.conv import TENSORS, Array, ConvParams, Shape
from convlab.verifier.cases import Case, Size, uses, work
from convlab.verifier.kernels.trials import Bench, Trial, fails, passes
from convlab.verifier.products.table import Products

MOST_WORK = 5_000_000  # for one experiment
SAMPLE = 8  # failures: one or two could come right by luck of the data, but hardly all of these


class Evidence:
    """`failures` has the smallest first. `products` are there only if they reproduce it."""

    def __init__(self, bench: Bench, failures: list[Trial]) -> None:
        self.bench, self.make, self.failures = bench, bench.make, failures
        self.products: Products | None = None
        self.summed_loops = _summed_loops(self.make.operation)

    @property
    def result_loops(self) -> list["Blocked"]:
        return _loops_over(TENSORS[self.make.operation][2], self.failures[0].params.rank)

    @property
    def has_values(self) -> bool:
        return all(trial.kind == "values" for trial in self.failures)

    @property
    def sample(self) -> list[Trial]:
        return self.failures[:: -(-len(self.failures) // SAMPLE)]

    def all_use(self, setting: str) -> bool:
        return all(uses(trial.params, setting) for trial in self.failures)

    def resized(self, sizes: Mapping[Size, int], draw: int = 0) -> Trial | None:
        """Try the smallest case with other sizes, if it can have them and stays light."""
        params: ConvParams | None = self.failures[0].params
        for size, length in sizes.items():
            params = params and size.set(params, length)
        is_light = params and self.bench.is_live and work(params) <= MOST_WORK
        return self.bench.recall(params, self.failures[0].case.style, draw) if is_light else None

    def is_cured(self, change: Callable[[Case], Case]) -> bool:
        """Whether the kernel is right on every changed case that it accepts."""
        trials = [self.bench.ask(change(trial.case)) for trial in self.sample]
        return any(map(passes, trials)) and not any(map(fails, trials))


class Blocked(NamedTuple):
    """A loop that a kernel might cut into blocks: over these axes of a tensor, flattened.

    Axes count in (batch, groups, channels, *field) or (groups, out, in, *kernel), and ... stands
    for the whole field. `size` is a size of the layer that the loop's length is a multiple of.
    """

    label: str
    tensor: str
    axes: tuple
    size: Size

    def _lengths(self, params: ConvParams) -> list[int]:
        shape = split_shape(params, self.tensor)
        field = range(3, len(shape))
        axes = [a for axis in self.axes for a in (field if axis is ... else [axis % len(shape)])]
        return [length if axis in axes else 1 for axis, length in enumerate(shape)]

    def length(self, params: ConvParams) -> int:
        return prod(self._lengths(params))

    def places(self, params: ConvParams) -> Array:
        """For each element of the tensor, its place in the loop."""
        places = np.arange(self.length(params)).reshape(self._lengths(params))
        spread = np.broadcast_to(places, split_shape(params, self.tensor))
        return spread.reshape(getattr(params, f"{self.tensor}_shape"))


def split_shape(params: ConvParams, tensor: str) -> Shape:
    if tensor == "weights":
        return params.weights_shape
    batch, channels, *field = getattr(params, f"{tensor}_shape")
    return batch, params.groups, channels // params.groups, *field


def _loops_over(tensor: str, rank: int) -> list[Blocked]:
    ins, outs, groups, batch = map(Size, ("in_channels", "out_channels", "groups", "batch"))
    along = {"input": "field", "output": "output_field", "weights": "kernel"}[tensor]
    what = "taps" if tensor == "weights" else f"{tensor} positions"
    loops: dict[str, tuple[tuple, Size]]
    if tensor == "weights":
        loops = {"output channels": ((1,), outs), "output channels in all": ((0, 1), outs)}
        loops |= {"input channels": ((2,), ins), "input channels and taps": ((2, ...), ins)}
    else:
        own = ins if tensor == "input" else outs
        loops = {f"{tensor} channels": ((2,), own), f"{tensor} channels in all": ((1, 2), own)}
    for name, axis in [("last", -1), ("first", 0), ("middle", -2)][: rank + (rank == 1)]:
        loops[f"{what} along the {name} axis"] = (axis or 3,), Size(along, axis)
    if tensor != "weights":
        loops |= {"batch items": ((0,), batch), f"batch items and {what}": ((0, ...), batch)}
    last = Size(along) if rank else groups
    loops |= {"groups": ((int(tensor != "weights"),), groups), what: ((...,), last)}
    loops[f"elements of the {tensor}"] = (0, 1, 2, ...), last
    return [Blocked(label, tensor, *rest) for label, rest in loops.items()]


def _summed_loops(operation: str) -> list[Blocked]:
    """Loops over the terms of the sums, the main one first. All are over the second operand."""
    if operation == "weight_gradient":
        return [
            Blocked("batch items", "output", (0,), Size("batch")),
            Blocked("batch items and output positions", "output", (0, ...), Size("batch")),
            Blocked("output positions", "output", (...,), Size("output_field")),
        ]
    axis, size = (2, Size("in_channels")) if operation == "forward" else (1, Size("out_channels"))
    label = size.name.replace("_", "put ")
    ends = {"": (axis,), " and taps": (axis, ...), " of all groups": (0, axis)}
    return [Blocked(label + end, "weights", axes, size) for end, axes in ends.items()]


ADVICE = {
    "padding-side": "Check which end gets which padding: SAME puts an odd zero at the upper end, "
    "and only the lower padding moves the first window.",
    "same-ignores-dilation": "Work SAME padding out from the dilated span, (k - 1) * dilation + "
    "1, and not from k.",
    "same-not-clamped": "Look for a missing max(total, 0) where SAME padding is worked out: it "
    "goes negative when the stride is larger than the kernel.",
    "pad-list-order": "Check how the flat list of pads is unpacked: ONNX lists every lower pad "
    "and then every upper one, while PyTorch's pad lists pairs, last axis first.",
    "axes-swapped": "Look for a (height, width) setting that is read as (width, height).",
    "output-padding-as-zeros": "A transposed layer's output_padding crops less from the upper "
    "end, so compute those elements like any other instead of appending zeros.",
    "kernel-flip": "Check which way the taps are indexed: a forward layer does not reverse them, "
    "while a transposed layer and the input gradient do.",
    "group-weight-layout": "Check each reshape and offset that splits channels into groups: "
    "weights are (groups, out, in, *kernel), and the channels of a group lie next to each other.",
    "transform-order": "Apply the steps in order: truncate, dilate, pad and flip each operand, "
    "then truncate, stride and pad the output; negative padding crops after dilation.",
    "border-overread": "Look for a bounds check that is missing, or is made on the flat offset "
    "instead of on each axis, so that a read runs on into the next row.",
    "padding-value": "Check what a read outside the input returns: look for a buffer that is not "
    "cleared, a clamped or wrapped index, or a zero point.",
    "narrow-accumulator": "Check the type of the running sum and of each stored partial result, "
    "or declare the narrower type with Precision if it is meant.",
    "empty-extent": "Look for an early return or a division by a size: a sum of no terms is zero, "
    "and the result keeps its usual shape.",
    "tile-remainder": "Look for a loop over size // block whose last, partial block is missing or "
    "badly masked.",
    "split-reduction": "Check how the slices of the sum are combined: each must be added exactly "
    "once, with += and not =, and the bias only once in all.",
    "output-size-rule": "Check the output size: it is (padded input - dilated kernel) // stride + "
    "1, rounded down, and an input gradient is as large as the input.",
    "halo-seam": "Check the overlap between blocks: each needs (k - 1) * dilation elements of its "
    "neighbours, and results that overlap must be added.",
    "zero-point": "Check that each operand has its own zero point taken off once, that the "
    "padding holds x's zero point and not 0, and that y's is added after rounding.",
    "requantization": "Check the step from sums to results: each channel's own x_scale * w_scale "
    "/ y_scale, one rounding of the declared kind, then the zero point, then a clamp to the "
    "type's range.",
    "pair-saturation": "Look for an instruction such as pmaddubsw, which adds two products in 16 "
    "bits: widen the operands first, or keep the weights to 7 bits.",
    "activation": "Apply the activation once, on every path, after the whole sum and the bias. In "
    "integers, a real 0 is y's zero point.",
    "bias-index": "Check that every path adds the bias once, and that output channel o of group g "
    "gets bias[g * out_channels + o].",
    "padding-mode": "Check what fills the padding, and how much goes on each side: before 1 2 3, "
    "reflect puts 3 2, replicate 1 1 and circular 2 3.",
    "strides-ignored": "Index every operand by its own strides and offset, or make a dense copy "
    "of it first.",
    "stale-output": "Write or clear every element of the output and of any scratch space in each "
    "call, and keep nothing from an earlier call; or declare what it keeps with assumes=.",
    "nondeterministic": "Look for threads that add into one element with no lock or atomic, a "
    "missing barrier, or a read of memory that is unwritten or past the end of an array.",
    "special-values": "Look for a comparison, a cast or a skipped zero that drops NaN or "
    'infinity. If they never occur, say assumes="finite_operands".',
    "size-limit": "Look for an index or a count in too narrow a type, a buffer of fixed size, or "
    "a launch grid that is capped.",
    "setting-ignored": "Check that every setting is used: output o and tap k meet the padded "
    "input at o * stride + k * dilation.",
    "setting-shared": "Each axis has its own settings: look for a [0] that is used for both.",
    "loop-index": "Look for a 0 where a loop's index belongs, a loop that is missing, or a return "
    "or a store at the wrong depth.",
    "sum-overwritten": "Look for = where += belongs, or a total that is reset inside its loop.",
    "integer-result": "Check that the types of the output and the running sum hold fractions.",
}


class Explanation(NamedTuple):
    """A named mistake and the evidence for it.

    `reproduced` means that the kernel's products, or a convolution made wrong in this way, gave its
    own output on fresh data. Otherwise the name is inferred, and is less sure.
    """

    name: str
    evidence: str
    reproduced: bool = False

    @property
    def advice(self) -> str:
        return ADVICE[self.name]

    def __str__(self) -> str:
        certainty = "reproduced on fresh data" if self.reproduced else "inferred, so less sure"
        return f"{self.name} ({certainty}): {self.evidence}. {self.advice}"
