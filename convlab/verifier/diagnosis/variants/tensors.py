"""Known ways to read a convolution's tensors wrongly."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import permutations, product
from typing import Any

import numpy as np

from convlab.conv.operations import Array, split_groups
from convlab.conv.params import ConvParams
from convlab.conv.transforms import Transform
from convlab.verifier.cases.layers import NEUTRAL, altered, uses
from convlab.verifier.diagnosis.variants.rewiring import (
    Rewiring,
    Variant,
    numbered,
    resized,
    with_settings,
)
from convlab.verifier.diagnosis.variants.settings import SOME_AXES, edited

STEPS = Transform._fields
OUTPUT_STEPS = ("truncation", "stride", "padding")
Rearrange = Callable[[ConvParams, Array], Array]


def _rearranged(params: ConvParams, how: dict[str, Rearrange]) -> Iterator[Rewiring]:
    """The right convolution, on tensors whose elements have been moved about."""
    plain = {tensor: numbered(getattr(params, f"{tensor}_shape")) for tensor in how}
    wires = {name: how[name](params, plain[name]).reshape(plain[name].shape) for name in how}
    if any(not np.array_equal(wires[tensor], plain[tensor]) for tensor in how):
        yield Rewiring(params, **wires)


def _moving(name: str, text: str, **how: Rearrange) -> Variant:
    return Variant(name, text, partial(_rearranged, how=how))


def _transposed(_: ConvParams, values: Array, order: Sequence[int], undo: bool) -> Array:
    """Reorder the leading axes; or `undo` that, for memory wrongly believed to be in that order."""
    order = [*order, *range(len(order), values.ndim)]
    if undo:
        return values.reshape([values.shape[axis] for axis in order]).transpose(np.argsort(order))
    return values.transpose(order)


def _field_transposed(params: ConvParams, values: Array, undo: bool) -> Array:
    first = values.ndim - params.rank
    return _transposed(params, values, [*range(first), *range(first, values.ndim)[::-1]], undo)


def _reversed_taps(params: ConvParams, weights: Array, axes: slice) -> Array:
    return np.flip(weights, tuple(range(3, weights.ndim))[axes])


def _kernel_flip() -> Iterator[Variant]:
    flags: dict[str, Any] = {
        "the kernel is flipped when it should not be, and the other way round": (
            lambda _, flips: [not flip for flip in flips]
        ),
        "the kernel is never flipped": lambda _, flips: [False] * len(flips),
        "the kernel is always flipped": lambda _, flips: [True] * len(flips),
    }
    more_axes = {" on all but the last axis": slice(-1), " on all but the first": slice(1, None)}
    more_axes |= {" on the last two axes": slice(-2, None), " on the last but one": slice(-2, -1)}
    for where, axes in (SOME_AXES | more_axes).items():
        text = f"the stored weights are reversed{where}"
        yield _moving("kernel-flip", text, weights=partial(_reversed_taps, axes=axes))
        for text, edit in flags.items():
            rewire = partial(edited, names=["kernel_flip"], edit=edit, axes=axes)
            yield Variant("kernel-flip", text + where, rewire)
    yield Variant("kernel-flip", "the input is flipped in the kernel's place", _flips_exchanged)


def _flips_exchanged(params: ConvParams) -> Iterator[Rewiring]:
    return with_settings(params, input_flip=params.kernel_flip, kernel_flip=params.input_flip)


def _interleaved(params: ConvParams, activations: Array, undo: bool) -> Array:
    channels = activations.shape[1] // params.groups
    return _transposed(params, split_groups(activations, params.groups, channels), (0, 2, 1), undo)


def _groups_ignored(params: ConvParams, summed: bool) -> Iterator[Rewiring]:
    """The output has one group's worth of channels: the first group, or the sum of them all."""
    if params.groups > 1:
        weights = numbered(params.weights_shape) * (1 if summed else _first_group(params))
        merged = params.replace(groups=1, in_channels=params.groups * params.in_channels)
        yield Rewiring(merged, weights=weights.swapaxes(0, 1).reshape(merged.weights_shape))


def _first_group(params: ConvParams) -> Array:
    return (np.arange(params.groups) == 0).reshape((-1, 1, 1) + (1,) * params.rank)


def _inputs_apart(params: ConvParams, inputs: Array, step: int | str) -> Array:
    return inputs.take(_channels_apart(params, params.in_channels, step), axis=1, mode="wrap")


def _filters_apart(params: ConvParams, weights: Array, step: int | str) -> Array:
    filters = weights.reshape(-1, *weights.shape[2:])
    return filters.take(_channels_apart(params, params.out_channels, step), axis=0, mode="wrap")


def _channels_apart(params: ConvParams, count: int, step: int | str) -> Array:
    """Each group's `count` channels, if they start `step` after those of the group before."""
    step = getattr(params, step) if isinstance(step, str) else step
    return (np.arange(params.groups)[:, None] * step + np.arange(count)).ravel()


def _group_layout() -> Iterator[Variant]:
    name, labels = "group-weight-layout", ("groups", "out", "in")
    for order, undo in product(list(permutations(range(3)))[1:], (True, False)):
        layout = ", ".join(labels[axis] for axis in order)
        text = f"the weights are {'read as' if undo else 'reordered to'} ({layout}, *kernel)"
        yield _moving(name, text, weights=partial(_transposed, order=order, undo=undo))
    for tensors, undo in product((["output"], ["input"], ["input", "output"]), (True, False)):
        text = f"the groups are interleaved in the channels of the {' and the '.join(tensors)}"
        yield _moving(name, text, **dict.fromkeys(tensors, partial(_interleaved, undo=undo)))
    wrong_group: dict[str, Rearrange] = {
        "the first group's weights": lambda params, w: w[[0] * params.groups],
        "weights counted from the last group": lambda _, w: w[::-1],
        "the next group's weights": lambda _, w: np.roll(w, -1, axis=0),
        "the previous group's weights": lambda _, w: np.roll(w, 1, axis=0),
    }
    for text, rearrange in wrong_group.items():
        yield _moving(name, f"every group uses {text}", weights=rearrange)
    text = "every group reads the first group's input"
    yield _moving(name, text, input=partial(_inputs_apart, step=0))
    for step in (1, "out_channels"):
        text = f"group g reads the input from channel g * {step} on"
        yield _moving(name, text, input=partial(_inputs_apart, step=step))
    for step in (1, "in_channels"):
        text = f"group g reads the weights from filter g * {step} on"
        yield _moving(name, text, weights=partial(_filters_apart, step=step))
    for summed, text in ((True, "the groups are summed"), (False, "only one group is computed")):
        yield Variant(name, text, partial(_groups_ignored, summed=summed))


def _axes_swapped() -> Iterator[Variant]:
    for tensor, undo in product(("weights", "input", "output"), (True, False)):
        text = f"the field axes of the {tensor} are taken in reverse order"
        yield _moving("axes-swapped", text, **{tensor: partial(_field_transposed, undo=undo)})
    yield Variant("axes-swapped", "the kernel's shape is read in reverse order", _kernel_reversed)


def _kernel_reversed(params: ConvParams) -> Iterator[Rewiring]:
    if params.kernel != params.kernel[::-1]:
        wrong, plain = altered(params, kernel=params.kernel[::-1]), numbered(params.weights_shape)
        turned = _field_transposed(params, plain, undo=False)
        for weights in (turned, plain.reshape(turned.shape)):
            yield Rewiring(wrong, weights=weights)


def apply_steps(wires: Array, steps: Sequence[tuple[str, Sequence]], **padding: Any) -> Array:
    """Apply (step, setting for each axis) to the trailing axes, in the order given."""
    for step, values in steps:
        for axis, value in enumerate(values, start=wires.ndim - len(values)):
            wires = _step(wires.swapaxes(0, axis), step, value, padding).swapaxes(0, axis)
    return wires


def _step(wires: Array, step: str, value: Any, padding: dict[str, Any]) -> Array:
    if value in (False, (0, 0)):
        return wires
    if step == "truncation":
        return wires[value[0] : max(len(wires) - value[1], 0)]
    if step == "padding":
        return np.pad(wires, [value] + [(0, 0)] * (wires.ndim - 1), **padding)
    if step == "dilation":
        spread = np.zeros((max((len(wires) - 1) * value + 1, 0), *wires.shape[1:]), wires.dtype)
        spread[::value] = wires
        return spread
    return wires[::-1] if step == "flip" else wires[::value]


def steps_of(params: ConvParams, tensor: str, order: Sequence[str]) -> list[tuple[str, Sequence]]:
    """Those of the tensor's steps that do anything, in this order."""
    names = [step if step == "stride" else f"{tensor}_{step}" for step in order]
    return [(step, getattr(params, name)) for step, name in zip(order, names) if uses(params, name)]


def already_transformed(params: ConvParams, **wires: Array) -> Rewiring:
    """The rest of the convolution, once the "input" or the "kernel" has been transformed."""
    changes: dict[str, Any] = {}
    for tensor, values in wires.items():
        changes |= {f"{tensor}_{step}": [NEUTRAL[f"input_{step}"]] * params.rank for step in STEPS}
        changes["field" if tensor == "input" else "kernel"] = values.shape[
            values.ndim - params.rank :
        ]
    return Rewiring(altered(params, **changes), wires.get("input"), wires.get("kernel"))


def _plain(params: ConvParams, tensor: str) -> Array:
    return numbered(params.input_shape if tensor == "input" else params.weights_shape)


def _misordered(params: ConvParams, tensors: Sequence[str], order: tuple) -> Iterator[Rewiring]:
    steps = {tensor: steps_of(params, tensor, order) for tensor in tensors}
    if all(steps[tensor] == steps_of(params, tensor, STEPS) for tensor in tensors):
        return
    wires = {tensor: apply_steps(_plain(params, tensor), steps[tensor]) for tensor in tensors}
    yield from _in_either_shape(params, already_transformed(params, **wires))
    if "input" in wires:  # or it slides over what it has until the right outputs are made
        right = [axis.input.length(axis.input_size) for axis in params.settings]
        wires["input"] = resized(wires["input"], (*params.input_shape[:2], *right))
        yield already_transformed(params, **wires)


def _misordered_output(params: ConvParams, order: tuple) -> Iterator[Rewiring]:
    steps = steps_of(params, "output", order)
    if steps != steps_of(params, "output", OUTPUT_STEPS):
        every_window = params.replace(output_truncation=0, stride=1, output_padding=0)
        output = apply_steps(numbered(every_window.output_shape), steps)
        yield from _in_either_shape(params, Rewiring(every_window, output=output))


def _cropped_before_dilating(params: ConvParams) -> Iterator[Rewiring]:
    if uses(params, "output_truncation") and uses(params, "input_dilation"):
        steps = [("truncation", params.output_truncation), *steps_of(params, "input", STEPS)]
        wires = apply_steps(_plain(params, "input"), steps)
        uncropped = params.replace(output_truncation=0)
        yield from _in_either_shape(params, already_transformed(uncropped, input=wires))


def _in_either_shape(params: ConvParams, wrong: Rewiring) -> Iterator[Rewiring]:
    yield wrong
    if wrong.params and wrong.result_shape(params, "forward") != params.output_shape:
        output = numbered(wrong.params.output_shape) if wrong.output is None else wrong.output
        yield wrong._replace(output=resized(output, params.output_shape))


def _transform_order() -> Iterator[Variant]:
    name = "transform-order"
    # Orders nearest the right one come first, as the first to fit is the one reported.
    orders = sorted(permutations(STEPS), key=lambda order: sum(map(str.__ne__, order, STEPS)))
    for tensors, order in product((["input"], ["kernel"], ["input", "kernel"]), orders[1:]):
        text = f"the {' and the '.join(tensors)} go through {', '.join(order)}, in that order"
        text = text.replace(" go ", " goes ") if len(tensors) == 1 else text
        yield Variant(name, text, partial(_misordered, tensors=tensors, order=order))
    for order in list(permutations(OUTPUT_STEPS))[1:]:
        text = f"the output goes through {', '.join(order)}, in that order"
        yield Variant(name, text, partial(_misordered_output, order=order))
    text = "negative padding crops the input before it is dilated"
    yield Variant(name, text, _cropped_before_dilating)


def _padded_with(params: ConvParams, mode: str, sides: tuple, axes: slice) -> Iterator[Rewiring]:
    """Fill some of the padding with copies of the input, and the rest with zeros."""
    copied = [(0, 0)] * params.rank
    copied[axes] = [(low * sides[0], high * sides[1]) for low, high in params.input_padding[axes]]
    if not any(map(any, copied)):
        return
    wires = apply_steps(_plain(params, "input"), steps_of(params, "input", STEPS[:2]))
    if wires.size:
        zeros = [tuple(pair) for pair in np.subtract(params.input_padding, copied)]
        wires = apply_steps(wires, [("padding", copied)], mode=mode)
        wires = apply_steps(wires, [("padding", zeros), ("flip", params.input_flip)])
        yield already_transformed(params, input=wires)


def _truncated_part_shows(params: ConvParams) -> Iterator[Rewiring]:
    """Padding that lies over truncated elements reads them."""
    settings = np.array([params.input_truncation, params.input_padding], int).reshape(2, -1, 2)
    gaps = np.array(params.input_dilation, int).reshape(-1, 1)
    shown = np.minimum(settings[0], settings[1] // gaps)
    if shown.any():
        moved = settings[0] - shown, settings[1] - shown * gaps
        truncation, padding = (tuple(map(tuple, pairs.tolist())) for pairs in moved)
        yield Rewiring(altered(params, input_truncation=truncation, input_padding=padding))


def _borders() -> Iterator[Variant]:
    modes = {
        "edge": "repeats the edge of the input",
        "wrap": "wraps round to the other end of the input",
        "reflect": "mirrors the input",
        "symmetric": "mirrors the input, edge and all",
    }
    ends = {(1, 1): "padding", (1, 0): "lower padding", (0, 1): "upper padding"}
    for mode, sides, where in product(modes, ends, SOME_AXES):
        rewire = partial(_padded_with, mode=mode, sides=sides, axes=SOME_AXES[where])
        yield Variant("padding-value", f"the {ends[sides]}{where} {modes[mode]}", rewire)
    text = "a negative index counts from the end of the input"
    rewire = partial(_padded_with, mode="wrap", sides=(1, 0), axes=slice(None))
    yield Variant("border-overread", text, rewire)
    text = "the padding reads the elements that were truncated"
    yield Variant("border-overread", text, _truncated_part_shows)


TENSOR_VARIANTS = (
    *_kernel_flip(),
    *_group_layout(),
    *_axes_swapped(),
    *_transform_order(),
    *_borders(),
)
