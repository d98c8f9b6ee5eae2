"""Known ways to read a convolution's tensors wrongly."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import permutations, product
from typing import Any

import numpy as np

from convlab.conv import Array, ConvParams
from convlab.conv.transforms import Transform
from convlab.verifier.cases.layers import NEUTRAL, altered, spans, uses
from convlab.verifier.diagnosis.evidence import split_shape
from convlab.verifier.diagnosis.variants import Rewiring, Variant, numbered
from convlab.verifier.diagnosis.variants.settings import SOME_AXES, edited

STEPS = Transform._fields
OUTPUT_STEPS = ("truncation", "stride", "padding")


def _moved(name: str, text: str, tensors: str, move: Callable[..., Array], **how: Any) -> Variant:
    """The right convolution, on tensors whose elements have been moved about.

    `move` gets them as (batch, groups, channels, *field) or (groups, out, in, *kernel).
    """

    def rewire(params: ConvParams) -> Iterator[Rewiring]:
        wires = {}
        for tensor in tensors.split(" and "):
            plain = numbered(split_shape(params, tensor))
            moved = move(plain, **how) if plain.size else plain
            moved = moved if moved.size == plain.size else np.broadcast_to(moved, plain.shape)
            if not np.array_equal(moved.ravel(), plain.ravel()):
                wires[tensor] = moved.reshape(getattr(params, f"{tensor}_shape"))
        yield from [Rewiring(params, **wires)] if wires else []

    return Variant(name, text, rewire)


def _transposed(values: Array, order: Sequence[int], undo: bool) -> Array:
    """Reorder the axes, where 3 is the field's and -3 those in reverse. Or `undo` that."""
    field = range(3, values.ndim)
    order = [axis for n in order for axis in {3: field, -3: field[::-1]}.get(n, [n])]
    if undo:  # memory that is wrongly believed to be in that order
        return values.reshape([values.shape[axis] for axis in order]).transpose(np.argsort(order))
    return values.transpose(order)


def _apart(values: Array, axis: int, step: int) -> Array:
    """Each group's channels start `step` after those of the group before."""
    groups, count = values.shape[axis : axis + 2]
    merged = values.reshape(*values.shape[:axis], -1, *values.shape[axis + 2 :])
    return merged.take(np.arange(groups)[:, None] * step + np.arange(count), axis, mode="wrap")


def _groups_summed(params: ConvParams) -> Iterator[Rewiring]:
    if params.groups > 1:
        merged = params.replace(groups=1, in_channels=params.groups * params.in_channels)
        weights = numbered(params.weights_shape).swapaxes(0, 1)
        yield Rewiring(merged, weights=weights.reshape(merged.weights_shape))


def _layouts() -> Iterator[Variant]:
    for where, axes in SOME_AXES.items():
        text = f"the stored weights are reversed{where}"
        flip = partial(lambda axes, w: np.flip(w, tuple(range(3, w.ndim))[axes]), axes)
        yield _moved("kernel-flip", text, "weights", flip)
        yield edited("kernel-flip", "the {} is inverted", ["kernel_flip"], lambda v, _: ~v, where)
    yield edited("kernel-flip", "the kernel is never flipped", ["kernel_flip"], lambda *_: False)
    yield edited("kernel-flip", "the kernel is always flipped", ["kernel_flip"], lambda *_: True)
    name, labels = "group-weight-layout", ("groups", "out", "in", "*kernel")
    orders = [each for each in permutations(range(4)) if each[0] == 0 or each[3] == 3]
    for undo in (True, False):
        for order in orders[1:]:
            text = f"the weights are taken as ({', '.join(labels[n] for n in order)})"
            yield _moved(name, text, "weights", _transposed, order=order, undo=undo)
        for tensors in ("output", "input", "input and output"):
            text = f"the groups are interleaved in the channels of the {tensors}"
            yield _moved(name, text, tensors, _transposed, order=(0, 2, 1, 3), undo=undo)
        for tensor in ("weights", "input", "output"):
            text = f"the field axes of the {tensor} are taken in reverse order"
            yield _moved("axes-swapped", text, tensor, _transposed, order=(0, 1, 2, -3), undo=undo)
    for (tensor, axis), step in product((("weights", 0), ("input", 1)), (0, 1)):
        text = f"group g reads the {tensor} from channel {'0g'[step]} on"
        yield _moved(name, text, tensor, _apart, axis=axis, step=step)
    yield _moved(name, "the groups' weights are used in reverse", "weights", lambda w: w[::-1])
    yield Variant(name, "the groups are summed", _groups_summed)


def _only(values: Array, axes: slice, end: Callable[..., Array]) -> Array:
    """Zeros, except at one end of these axes, where the elements' numbers are least or greatest."""
    return values * (values == end(values, tuple(range(values.ndim)[axes]), keepdims=True))


def _omissions() -> Iterator[Variant]:
    """A loop's index is left out, or the sum so far is."""
    read = [("input", 0, "batch item"), ("input", 2, "input channel")]
    read += [("weights", 1, "output channel's weights"), ("weights", 2, "input channel's weights")]
    for which, end in (("first", np.min), ("last", np.max)):
        for tensor, axis, what in read:
            text = f"the {which} {what} is read in place of every other"
            yield _moved("loop-index", text, tensor, end, axis=axis, keepdims=True)
        for axis, what in enumerate(("batch item", "group", "output channel")):
            text = f"only the {which} {what} is computed"
            yield _moved("loop-index", text, "output", _only, axes=slice(axis, axis + 1), end=end)
    kept = {"tap": slice(3, None), "product": slice(2, None), "input channel": slice(2, 3)}
    for what, axes in (kept | {"tap of each row": slice(-1, None)}).items():
        text = f"only the last {what} is left of each sum"
        yield _moved("sum-overwritten", text, "weights", _only, axes=axes, end=np.max)


def _stepped(wires: Array, steps: Sequence[tuple[str, Any]], mode: Any = "constant") -> Array:
    """Apply (step, setting for each axis) to the trailing axes, in the order given."""
    for step, values in steps:
        for axis, value in enumerate(values, start=wires.ndim - len(values)):
            line = np.arange(1, wires.shape[axis] + 1)  # 0 stands for a zero
            if step == "truncation":
                line = line[value[0] : max(len(line) - value[1], 0)]
            elif step == "padding":
                line = np.pad(line, value, mode if len(line) else "constant")
            elif step == "dilation":
                line = np.kron(line, np.arange(value) == 0)[: (len(line) - 1) * value + 1]
            else:
                line = line[:: value if step == "stride" else 1 - 2 * value]
            wires = np.insert(wires, 0, 0, axis).take(line, axis)
    return wires


def _steps(params: ConvParams, tensor: str, order: Sequence[str]) -> list[tuple[str, Sequence]]:
    """Those of the tensor's steps that do anything, in this order."""
    names = [step if step == "stride" else f"{tensor}_{step}" for step in order]
    return [(step, getattr(params, name)) for step, name in zip(order, names) if uses(params, name)]


def _transformed(params: ConvParams, tensor: str, wires: Array) -> Iterator[Rewiring]:
    """The rest of the convolution once a tensor is transformed."""
    if tensor == "output":
        every_window = params.replace(output_truncation=0, stride=1, output_padding=0)
        return Rewiring(every_window, output=wires).in_both_shapes(params)
    size, name = ("field", "input") if tensor == "input" else ("kernel", "weights")
    changes = {f"{tensor}_{step}": [NEUTRAL[f"input_{step}"]] * params.rank for step in STEPS}
    changes[size] = list(wires.shape[-params.rank :])
    return Rewiring(altered(params, **changes), **{name: wires}).in_both_shapes(params)


def _misordered(params: ConvParams, tensor: str, order: tuple) -> Iterator[Rewiring]:
    steps = _steps(params, tensor, order)
    if steps != _steps(params, tensor, OUTPUT_STEPS if tensor == "output" else STEPS):
        windows = (*params.output_shape[:2], *(axis.window_positions for axis in params.settings))
        shape = {"input": params.input_shape, "kernel": params.weights_shape}.get(tensor, windows)
        yield from _transformed(params, tensor, _stepped(numbered(shape), steps))


def _cropped_before_dilating(params: ConvParams) -> Iterator[Rewiring]:
    if uses(params, "output_truncation") and uses(params, "input_dilation"):
        steps = [("truncation", params.output_truncation), *_steps(params, "input", STEPS)]
        wires = _stepped(numbered(params.input_shape), steps)
        yield from _transformed(params.replace(output_truncation=0), "input", wires)


def _padded_with(params: ConvParams, mode: str, sides: tuple) -> Iterator[Rewiring]:
    """Fill some of the padding with copies of the input, and the rest with zeros."""
    if (copied := np.multiply(params.input_padding or 0, sides)).any():
        first = [*_steps(params, "input", STEPS[:2]), ("padding", copied)]
        rest = [("padding", params.input_padding - copied), ("flip", params.input_flip)]
        wires = _stepped(_stepped(numbered(params.input_shape), first, mode), rest)
        yield from _transformed(params, "input", wires)


def _misstepped(params: ConvParams, outputs: int, axes: slice) -> Iterator[Rewiring]:
    """Tiles of the input do not overlap, so later outputs come from further on."""
    places, pads = [np.arange(size) for size in params.output_field], list(params.input_padding)
    for axis in range(params.rank)[axes]:
        places[axis] += places[axis] // outputs * (spans(params)[axis] - 1)
        pads[axis] = pads[axis][0], pads[axis][1] + int(places[axis].max(initial=0))
    if not uses(params, "stride") and any(len(at) and at[-1] >= len(at) for at in places):
        longer = params.replace(input_padding=pads)
        kept = np.ix_(*map(np.arange, params.output_shape[:2]), *places)
        yield Rewiring(longer, output=numbered(longer.output_shape)[kept])


def _transforms() -> Iterator[Variant]:
    # Orders nearest the right one come first, as the first to fit is the one reported.
    for tensor, right in (("input", STEPS), ("kernel", STEPS), ("output", OUTPUT_STEPS)):
        for order in sorted(permutations(right), key=lambda o: sum(map(str.__ne__, o, right)))[1:]:  # noqa: B023
            text = f"the {tensor} goes through {', '.join(order)}, in that order"
            yield Variant("transform-order", text, partial(_misordered, tensor=tensor, order=order))
    text = "negative padding crops the input before it is dilated"
    yield Variant("transform-order", text, _cropped_before_dilating)
    ends = {(1, 1): "padding", (1, 0): "lower padding", (0, 1): "upper padding"}
    for mode, sides in product(("edge", "wrap", "reflect", "symmetric"), ends):
        text = f"the {ends[sides]} is filled from the input, as by np.pad's {mode!r}"
        yield Variant("padding-value", text, partial(_padded_with, mode=mode, sides=sides))
    text = "a negative index counts from the end of the input"
    yield Variant("border-overread", text, partial(_padded_with, mode="wrap", sides=(1, 0)))
    for outputs, axes in product((2, 4, 6), SOME_AXES.values()):
        text = f"tiles of {outputs} outputs step by the size of their input"
        yield Variant("halo-seam", text, partial(_misstepped, outputs=outputs, axes=axes))


TENSOR_VARIANTS = (*_layouts(), *_transforms(), *_omissions())
