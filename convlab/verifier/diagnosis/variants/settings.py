"""Known ways to get a convolution's settings wrong."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from convlab.conv import ConvParams
from convlab.conv.frameworks import padding_settings
from convlab.verifier.cases import NEUTRAL, layers, uses
from convlab.verifier.cases.layers import net_padding, spans
from convlab.verifier.diagnosis.variants import Rewiring, Variant, with_output_field, with_settings

NET = "padding"  # stands for input padding and output truncation together, as in a framework
OFF = NEUTRAL | {NET: (0, 0)}
PAIRS = tuple(name for name, neutral in OFF.items() if neutral == (0, 0))
VAST = 2**40
SOME_AXES = {"": slice(None), " on the first axis": slice(1), " on the last axis": slice(-1, None)}
# From a setting's value on every axis, as an array, and the layer, to the wrong values.
Edit = Callable[[Any, ConvParams], Any]


def edited(name: str, text: str, names: Sequence[str], edit: Edit, where: str = "") -> Variant:
    """Apply `edit` to each of the named settings, which stand for {} in the `text`."""

    def rewire(params: ConvParams) -> Iterator[Rewiring]:
        changes: dict[str, Any] = {}
        for each in names if params.rank else ():
            old = np.array(net_padding(params) if each == NET else getattr(params, each))
            new = old.copy()
            new[SOME_AXES[where]] = np.broadcast_to(edit(old, params), old.shape)[SOME_AXES[where]]
            if (new != old).any():
                values = tuple(tuple(v) if isinstance(v, list) else v for v in new.tolist())
                changes |= padding_settings(values) if each == NET else {each: values}
        return with_settings(params, **changes)

    return Variant(name, text.format(" and ".join(names).replace("_", " ")) + where, rewire)


def _exchanged_somewhere(params: ConvParams) -> Iterator[Rewiring]:
    for pads in product(*({pair, pair[::-1]} for pair in params.input_padding)):
        yield from with_settings(params, input_padding=pads)


def _padding() -> Iterator[Variant]:
    for names in (*zip(PAIRS[::-1]), PAIRS[:-1]):
        text = "lower and upper {} are exchanged"
        yield edited("padding-side", text, names, lambda pads, _: pads[:, ::-1])
    yield Variant("padding-side", text.format("pads") + " on some axes", _exchanged_somewhere)
    splits: dict[str, Edit] = {
        "is halved, with the odd zero first": lambda pads, _: (pads.sum(1)[:, None] + [1, 0]) // 2,
        "is halved, with the odd zero last": lambda pads, _: (pads.sum(1)[:, None] + [0, 1]) // 2,
        "all goes to the lower end": lambda pads, _: pads.sum(1)[:, None] * [1, 0],
        "all goes to the upper end": lambda pads, _: pads.sum(1)[:, None] * [0, 1],
        "of the lower end is used at both": lambda pads, _: pads[:, :1],
        "of the upper end is used at both": lambda pads, _: pads[:, 1:],
        "of the wider end is used at both": lambda pads, _: pads.max(1)[:, None],
        "has its odd zero at the other end": lambda p, _: p + np.sign(p[:, ::-1] - p),
    }
    lists: dict[str, Edit] = {
        "as all lower pads and then all upper ones": lambda pads, _: pads.reshape(2, -1).T,
        "as pairs, but has all lower pads first": lambda pads, _: pads.T.reshape(-1, 2),
        "as PyTorch's, but is ONNX's": lambda pads, _: pads.T.reshape(-1, 2)[::-1],
        "as ONNX's, but is PyTorch's": lambda pads, _: pads[::-1].reshape(2, -1).T,
        "last axis first": lambda pads, _: pads[::-1],
        "backwards": lambda pads, _: pads[::-1, ::-1],
    }
    for names in zip(("input_padding", NET)):
        for text, edit in splits.items():
            yield edited("padding-side", f"the padding {text}", names, edit)
        for text, edit in lists.items():
            yield edited("pad-list-order", f"the list of pads is read {text}", names, edit)


def _axes() -> Iterator[Variant]:
    """A setting that is used on the wrong axis, or on none."""
    for names in (*zip(OFF), ("stride", "kernel_dilation"), (*NEUTRAL,)):
        text = "every setting is" if len(names) > 2 else "the {} is"
        yield edited("axes-swapped", f"{text} read in reverse order", names, lambda v, _: v[::-1])
    for name in (name for name in OFF if name != "kernel_flip"):  # which has a name of its own
        for where in SOME_AXES:
            off = partial(lambda off, *_: off, OFF[name])
            yield edited("setting-ignored", "the {} is ignored", [name], off, where)
        yield edited("setting-shared", "the first axis's {} serves all", [name], lambda v, _: v[0])
        yield edited("setting-shared", "the last axis's {} serves all", [name], lambda v, _: v[-1])
    both = ["stride", "kernel_dilation"]
    yield edited("setting-ignored", "the {} are ignored", both, lambda *_: 1)


def _same_totals(params: ConvParams) -> Any:
    """The padding that SAME asks for, before it is clamped."""
    if uses(params, "input_dilation") or all(params.kernel_flip):  # a transposed layer
        return np.add(spans(params), params.input_dilation) - 2
    field = np.array(params.field)
    return (field - 1) // params.stride * params.stride + spans(params) - field


def _same(params: ConvParams, believed: Callable, least: int = 0) -> Iterator[Rewiring]:
    """Work SAME padding out as if the layer had the `believed` settings.

    Parameters hold numbers, not the word. So a kernel may take every layer for SAME, or only the
    axes whose padding fits, and may put the odd zero at either end.
    """
    if uses(params, "input_truncation") or uses(params, "kernel_truncation") or not params.rank:
        return
    # Room to spare, because only the sizes are read and the kernel need not fit.
    totals = np.maximum(_same_totals(params.replace(**believed(params), input_padding=VAST)), least)
    actual, right = np.array(net_padding(params)), np.maximum(_same_totals(params), 0)
    # Half of a negative total can round further up: C divides towards zero, and some add 1 first.
    for nudge, axes in product(range(4), (actual.sum(1) == right, np.full(params.rank, True))):
        lower = np.minimum((totals + np.where(totals < 0, nudge, nudge % 2)) // 2, totals.clip(0))
        pads = np.where(axes[:, None], np.transpose([lower, totals - lower]), actual)
        if (totals != right).any():
            yield from with_settings(params, **padding_settings(pads.tolist()))


def _same_padding() -> Iterator[Variant]:
    text = "SAME padding is worked out as if the kernel were not dilated"
    undilated = partial(_same, believed=lambda _: {"kernel_dilation": 1})
    yield Variant("same-ignores-dilation", text, undilated)

    def half_the_taps(pads: Any, params: ConvParams) -> Any:
        is_same = (np.array(params.kernel_dilation) > 1) & (pads.sum(1) + 1 >= spans(params))
        return np.where(is_same[:, None], (np.c_[list(params.kernel)] - [1, 0]) // 2, pads)

    yield edited("same-ignores-dilation", text, [NET], half_the_taps)
    unclamped = partial(_same, believed=lambda _: {}, least=-VAST)
    yield Variant("same-not-clamped", "a negative total of SAME padding crops the input", unclamped)
    for name in ("kernel_dilation", "kernel", "stride", "field"):
        text = f"SAME padding is worked out from the {name.replace('_', ' ')} in reverse order"
        believed = partial(lambda name, params: {name: getattr(params, name)[::-1]}, name)
        yield Variant("axes-swapped", text, partial(_same, believed=believed))


def _appended_zeros(params: ConvParams, most: Callable[[int, int], int]) -> Iterator[Rewiring]:
    """Turn some of the input's upper padding into zeros after the output."""
    # A kernel may look at the padding as it is written, or net of the output's truncation.
    for pairs in dict.fromkeys([tuple(net_padding(params)), params.input_padding]):
        pads, after = [], []
        for axis, (lower, upper), net in zip(params.settings, pairs, net_padding(params)):
            moved = min(max(upper - lower, 0), most(axis.input.dilation, axis.stride))
            pads.append((net[0], net[1] - moved))
            after.append((axis.output_padding[0], axis.output_padding[1] + moved))
        if pads != net_padding(params):
            yield from with_settings(params, **padding_settings(pads), output_padding=tuple(after))


def _sized_by(params: ConvParams, rule: Callable[[int, int], int]) -> Iterator[Rewiring]:
    field = tuple(
        max(rule(axis.window_positions - sum(axis.output_truncation) - 1, axis.stride), 0)
        + sum(axis.output_padding)
        for axis in params.settings
    )
    if field != params.output_field:
        yield Rewiring(with_output_field(params, layers.keywords(params), field))


def _without_output_padding(pads: Any, params: ConvParams) -> Any:
    extra = pads[:, 1:] - pads[:, :1]
    return np.where((extra > 0) & (extra < np.c_[list(params.input_dilation)]), pads[:, :1], pads)


def _outputs() -> Iterator[Variant]:
    text = "extra padding at the upper end of the input becomes zeros after the output"
    for most in (lambda gap, _: gap - 1, lambda gap, stride: VAST * (gap > 1 == stride)):
        yield Variant("output-padding-as-zeros", text, partial(_appended_zeros, most=most))
    rules: dict[str, Callable[[int, int], int]] = {
        "ceil((input - kernel) / stride) + 1": lambda room, stride: -(-room // stride) + 1,
        "(input - kernel + 1) // stride": lambda room, stride: (room + 1) // stride,
        "(input - kernel + 1) // stride + 1": lambda room, stride: (room + 1) // stride + 1,
        "(input - kernel) // stride": lambda room, stride: room // stride,
    }
    for text, rule in rules.items():
        text = f"the output size is taken to be {text}"
        yield Variant("output-size-rule", text, partial(_sized_by, rule=rule))
    text = "a transposed layer's output_padding is left out of the output size"
    yield edited("output-size-rule", text, [NET], _without_output_padding)
    # The order is wrong at one end only. Both ends are among the variants of the tensors.
    steps = (("output_truncation", "stride"), ("input_padding", "input_dilation"))
    for name, step in steps:
        early = partial(lambda step, v, p: v * np.c_[list(getattr(p, step)), [1] * p.rank], step)
        text = f"the lower {{}} comes on the wrong side of the {step.replace('_', ' ')}"
        yield edited("transform-order", text, [name], early)


SETTING_VARIANTS = (*_axes(), *_padding(), *_same_padding(), *_outputs())
