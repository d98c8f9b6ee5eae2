"""Known ways to get a convolution's settings wrong."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from convlab.conv.params import ConvParams
from convlab.conv.transforms import AxisSettings, Pair
from convlab.verifier.cases.layers import (
    NEUTRAL,
    altered,
    keywords,
    net_padding,
    padding_settings,
    spans,
    uses,
    with_entry,
)
from convlab.verifier.diagnosis.variants.rewiring import (
    Rewiring,
    Variant,
    with_output_field,
    with_settings,
)

PAIRS = tuple(name for name, neutral in NEUTRAL.items() if neutral == (0, 0))
NET = "padding"  # stands for input padding and output truncation together, as in a framework
VAST = 2**40
SOME_AXES: dict[str, slice] = {
    "": slice(None),
    " on the first axis": slice(1),
    " on the last axis": slice(-1, None),
}
Edit = Callable[[ConvParams, tuple], Sequence]


def edited(params: ConvParams, names: Sequence[str], edit: Edit, axes: slice) -> Iterator[Rewiring]:
    """Apply `edit` to each of the named per-axis settings, and keep its effect on some axes."""
    changes: dict[str, Any] = {}
    for name in names:
        values = list(net_padding(params) if name == NET else getattr(params, name))
        values[axes] = edit(params, tuple(values))[axes]
        if name != NET:
            changes[name] = tuple(values)
        elif values != net_padding(params):
            changes |= padding_settings(values)
    return with_settings(params, **changes)


def edit_variant(
    name: str, text: str, names: Sequence[str], edit: Edit, where: str = ""
) -> Variant:
    rewire = partial(edited, names=names, edit=edit, axes=SOME_AXES[where])
    return Variant(name, text + where, rewire)


def _each(edit: Callable[..., Pair]) -> Edit:
    return lambda _, pairs: [edit(*pair) for pair in pairs]


def in_words(names: Sequence[str]) -> str:
    return " and ".join(name.replace("_", " ") for name in names)


def _exchanged_somewhere(params: ConvParams) -> Iterator[Rewiring]:
    for pads in product(*({pair, pair[::-1]} for pair in net_padding(params))):
        if list(pads) != net_padding(params):
            yield from with_settings(params, **padding_settings(pads))


def _padding_side() -> Iterator[Variant]:
    exchanged = _each(lambda lower, upper: (upper, lower))
    for where, name in product(SOME_AXES, (NET, *PAIRS)):
        text = f"lower and upper {in_words([name])} are exchanged"
        yield edit_variant("padding-side", text, [name], exchanged, where)
    text = "lower and upper padding are exchanged on some axes"
    yield Variant("padding-side", text, _exchanged_somewhere)
    for names in (PAIRS, PAIRS[1::2], PAIRS[::2], PAIRS[:2]):
        text = f"lower and upper are exchanged in {in_words(names)}"
        yield edit_variant("padding-side", text, names, exchanged)
    resplit: dict[str, Callable[[int, int], Pair]] = {
        "the total padding is halved, with the odd zero at the lower end": (
            lambda lower, upper: ((lower + upper + 1) // 2, (lower + upper) // 2)
        ),
        "the total padding is halved, with the odd zero at the upper end": (
            lambda lower, upper: ((lower + upper) // 2, (lower + upper + 1) // 2)
        ),
        "one zero moves to the end that has fewer": (
            lambda lower, upper: (lower + np.sign(upper - lower), upper - np.sign(upper - lower))
        ),
        "all the padding goes to the lower end": lambda lower, upper: (lower + upper, 0),
        "all the padding goes to the upper end": lambda lower, upper: (0, lower + upper),
        "the upper padding is used at both ends": lambda lower, upper: (upper, upper),
        "the larger padding is used at both ends": lambda low, high: (
            max(low, high),
            max(low, high),
        ),
    }
    for (text, edit), name in product(resplit.items(), ("input_padding", NET)):
        yield edit_variant("padding-side", text, [name], _each(edit))
    for name, slides in product(("input_padding", NET), (False, True)):
        rewire = partial(_lower_at_both_ends, name=name, slides=slides)
        yield Variant("padding-side", "the lower padding is used at both ends", rewire)


def _lower_at_both_ends(params: ConvParams, name: str, slides: bool) -> Iterator[Rewiring]:
    """Sliding on to the right size mostly mends this mistake, so that is a variant of its own.

    Otherwise no right answer could tell it from zeros appended to a transposed layer.
    """
    for wrong in edited(params, [name], _each(lambda lower, _: (lower, lower)), slice(None)):
        has_right_shape = wrong.result_shape(params, "forward") == params.output_shape
        if slides == (has_right_shape and wrong.output is None):
            yield wrong


def _relisted(_: ConvParams, pairs: tuple, written: str, read: str, turn: tuple) -> list[Pair]:
    """Flatten (axis, side) in one of NumPy's orders, "C" or "F", and unpack it in another."""
    flat = np.ravel(np.array(pairs, int).reshape(-1, 2), written)  # type: ignore[call-overload]
    return [tuple(pair) for pair in np.flip(flat.reshape(-1, 2, order=read), turn).tolist()]


def _pad_list_order() -> Iterator[Variant]:
    lists = {"C": "(lower, upper) pairs", "F": "all lower pads and then all upper ones"}
    turns = {(): "", (0,): ", last axis first", (1,): ", upper first", (0, 1): ", backwards"}
    for name, written, read, turn in product(("input_padding", NET), lists, lists, turns):
        if written != read or turn == (0, 1) or (turn, read) == ((0,), "C"):
            manner = f" as {lists[read]}{turns[turn]}" if written != read else turns[turn][1:]
            text = f"a list of {lists[written]} is read{manner}"
            edit = partial(_relisted, written=written, read=read, turn=turn)
            yield edit_variant("pad-list-order", text, [name], edit)


def _axes_swapped() -> Iterator[Variant]:
    orders: dict[str, Callable[[tuple], tuple]] = {
        "in reverse order": lambda values: values[::-1],
        "with the last two axes exchanged": lambda values: values[:-2] + values[-2:][::-1],
        "with the first two axes exchanged": lambda values: values[:2][::-1] + values[2:],
    }
    together = [("stride", "kernel_dilation"), ("input_dilation", "kernel_dilation"), (*NEUTRAL,)]
    for text, order in orders.items():
        for names in [*((name,) for name in (*NEUTRAL, NET)), *together]:
            what = "every setting" if len(names) > 2 else f"the {in_words(names)}"
            edit = partial(_reordered, order=order, side=None)
            yield edit_variant("axes-swapped", f"{what} is read {text}", names, edit)
    for name, side in product(PAIRS, (0, 1)):
        text = f"the {('lower', 'upper')[side]} {in_words([name])} is read in reverse order"
        edit = partial(_reordered, order=orders["in reverse order"], side=side)
        yield edit_variant("axes-swapped", text, [name], edit)
    for name in ("kernel_dilation", "kernel", "stride", "field"):
        text = f"SAME padding is worked out from the {in_words([name])} in reverse order"
        yield Variant("axes-swapped", text, partial(_same_from_reversed, name=name))


def _reordered(_: ConvParams, values: tuple, order: Callable, side: int | None) -> Sequence:
    if side is None:
        return order(values)
    return [(new[0], old[1]) if side == 0 else (old[0], new[1])
            for old, new in zip(values, order(values))]  # fmt: skip


def _same_totals(params: ConvParams) -> list[list[int]]:
    """The padding that SAME asks for before it is clamped, by each reading of the parameters."""
    stored = [(k - 1) * gap + 1 for k, gap in zip(params.kernel, params.kernel_dilation)]
    lengths = [axis.input.length(axis.input_size) - sum(axis.input.padding)
               for axis in params.settings]  # fmt: skip
    readings = [
        [(size - 1) // step * step + span - size for size, span, step in zip(*sizes, params.stride)]
        for sizes in ((params.field, stored), (lengths, spans(params)))
    ]
    if uses(params, "input_dilation") or all(params.kernel_flip):  # a transposed layer
        readings.append([span + step - 2 for span, step in zip(stored, params.input_dilation)])
    return readings


def _miscounted_same(
    params: ConvParams, believed: dict[str, Any], clamp: bool = True
) -> Iterator[Rewiring]:
    """Work SAME padding out as if the layer had the `believed` settings.

    Parameters hold numbers, not the word. So a kernel may take every layer for SAME, or only the
    axes whose padding fits, and may put the odd zero at either end.
    """
    # Room to spare, because only the sizes are read and the kernel need not fit.
    roomy = params.replace(**believed, input_padding=VAST)
    actual, seen, floor = net_padding(params), [], 0 if clamp else -VAST
    for rights, wrongs in zip(_same_totals(params), _same_totals(roomy)):
        changed = [
            axis for axis, wrong in enumerate(wrongs) if max(wrong, floor) != max(rights[axis], 0)
        ]
        fitting = [axis for axis in changed if sum(actual[axis]) == max(rights[axis], 0)]
        for nudge, axes in product(
            range(2 if clamp else 4), (fitting, changed, range(params.rank))
        ):
            pads = list(actual)
            for axis in axes if changed else ():
                total = max(wrongs[axis], floor)
                # C divides towards zero, so halving a negative total can round further up.
                lower = min((total + nudge) // 2, 0) if total < 0 else (total + nudge % 2) // 2
                pads[axis] = lower, total - lower
            if pads != actual and pads not in seen:
                seen.append(pads)
                yield from with_settings(params, **padding_settings(pads))


def _same_from_reversed(params: ConvParams, name: str) -> Iterator[Rewiring]:
    if not uses(params, "input_truncation") and not uses(params, "kernel_truncation"):
        yield from _miscounted_same(params, {name: getattr(params, name)[::-1]})


def _same_ignoring_dilation(params: ConvParams) -> Iterator[Rewiring]:
    if not uses(params, "kernel_dilation"):
        return
    yield from _miscounted_same(params, {"kernel_dilation": 1})
    # The short cuts: half the kernel on each side, whatever the stride.
    for lower, upper in ((1, 0), (0, 1), (0, 0), (1, 1)):
        halves = [((taps - lower) // 2, (taps - upper) // 2) for taps in params.kernel]
        axes = zip(halves, params.input_padding, params.kernel_dilation, spans(params))
        pads = [new if gap > 1 and sum(old) >= span - 1 else old for new, old, gap, span in axes]
        yield from with_settings(params, input_padding=tuple(pads))
    if uses(params, "input_dilation") or all(params.kernel_flip):
        yield from _transposed_ignoring_dilation(params)


def _transposed_ignoring_dilation(params: ConvParams) -> Iterator[Rewiring]:
    """A transposed layer's SAME is a crop of the full result, here by too little."""
    for odd_is_lower, least in product((0, 1), (0, -VAST)):
        pads = []
        for taps, span, step in zip(params.kernel, spans(params), params.input_dilation):
            total = max(taps - step, least)
            lower = max(total + odd_is_lower, 0) // 2
            pads.append((span - 1 - lower, span - 1 - total + lower))
        yield from with_settings(params, **padding_settings(pads))


def _same() -> Iterator[Variant]:
    text = "SAME padding is worked out as if the kernel were not dilated"
    yield Variant("same-ignores-dilation", text, _same_ignoring_dilation)
    text = "a negative total of SAME padding crops the input"
    yield Variant("same-not-clamped", text, partial(_miscounted_same, believed={}, clamp=False))


def _in_steps(params: ConvParams, pairs: tuple, step: str, side: int) -> list[Pair]:
    """One side of each pair, counted in strides or dilations instead of in elements."""
    return [
        with_entry(pair, side, pair[side] * length)
        for pair, length in zip(pairs, getattr(params, step))
    ]


def _transform_order() -> Iterator[Variant]:
    """The order is wrong at one end only. Both ends are among the variants of the tensors."""
    steps = (
        ("output_truncation", "stride"),
        ("output_truncation", "input_dilation"),
        ("input_padding", "input_dilation"),
        ("kernel_padding", "kernel_dilation"),
    )
    for (name, step), side in product(steps, (0, 1)):
        end = ("lower", "upper")[side]
        text = f"the {end} {in_words([name])} is on the wrong side of the {in_words([step])}"
        yield edit_variant(
            "transform-order", text, [name], partial(_in_steps, step=step, side=side)
        )


def _appended_zeros(params: ConvParams, count: Callable[[AxisSettings], int]) -> Iterator[Rewiring]:
    """Turn some of the input's upper padding into zeros after the output."""
    for needs_dilation in (True, False) if uses(params, "input_dilation") else (False,):
        net, after = [], []
        for axis, (lower, upper) in zip(params.settings, net_padding(params)):
            moved = max(count(axis), 0) if axis.input.dilation > needs_dilation else 0
            net.append((lower, upper - moved))
            after.append((axis.output_padding[0], axis.output_padding[1] + moved))
        if net != net_padding(params):
            yield from with_settings(params, **padding_settings(net), output_padding=tuple(after))
            # Padding and truncation do not cancel on a flipped input, so also keep them apart.
            pads = [(low + cut[0], high + cut[1])
                    for (low, high), cut in zip(net, params.output_truncation)]  # fmt: skip
            if uses(params, "output_truncation") and min(map(min, pads)) >= 0:
                yield from with_settings(
                    params, input_padding=tuple(pads), output_padding=tuple(after)
                )


def _output_padding() -> Iterator[Variant]:
    def excess(axis: AxisSettings) -> int:
        return axis.input.padding[1] - axis.input.padding[0]

    counts: list[Callable[[AxisSettings], int]] = [
        excess,
        lambda axis: excess(axis) + axis.output_truncation[0] - axis.output_truncation[1],
        lambda axis: min(excess(axis), axis.input.dilation - 1),
        lambda axis: min(excess(axis), 1),
        lambda axis: excess(axis) * (axis.stride == 1),  # as in every true transposed layer
        lambda axis: axis.input.padding[1] * (axis.input.dilation > 1),
    ]
    for count in counts:
        text = "extra padding at the upper end of the input becomes zeros after the output"
        yield Variant("output-padding-as-zeros", text, partial(_appended_zeros, count=count))


def _sized_by(params: ConvParams, rule: Callable[[int, int], int]) -> Iterator[Rewiring]:
    field = tuple(
        max(rule(axis.window_positions - sum(axis.output_truncation), axis.stride), 0)
        + sum(axis.output_padding)
        for axis in params.settings
    )
    if field != params.output_field:
        yield Rewiring(with_output_field(params, keywords(params), field))


def _output_size() -> Iterator[Variant]:
    # Each rule takes the number of places where the window fits, and the stride.
    rules: dict[str, Callable[[int, int], int]] = {
        "ceil((input - kernel) / stride) + 1": lambda fits, step: -((1 - fits) // step) + 1,
        "round((input - kernel) / stride) + 1": lambda fits, step: (
            (fits - 1 + step // 2) // step + 1
        ),
        "(input - kernel + 1) // stride": lambda fits, step: fits // step,
        "(input - kernel + 1) // stride + 1": lambda fits, step: fits // step + 1,
        "(input - kernel) // stride": lambda fits, step: (fits - 1) // step,
        "ceil((input - kernel) / stride)": lambda fits, step: -((1 - fits) // step),
    }
    for text, rule in rules.items():
        text = f"the output size is taken to be {text}"
        yield Variant("output-size-rule", text, partial(_sized_by, rule=rule))
    text = "a transposed layer's output_padding is left out of the output size"
    yield Variant("output-size-rule", text, _without_output_padding)


def _without_output_padding(params: ConvParams) -> Iterator[Rewiring]:
    axes = zip(net_padding(params), params.input_dilation)
    pads = [(low, low if 0 < high - low < step else high) for (low, high), step in axes]
    if pads != net_padding(params):
        yield Rewiring(altered(params, **padding_settings(pads)))


SETTING_VARIANTS = (
    *_padding_side(),
    *_same(),
    *_axes_swapped(),
    *_pad_list_order(),
    *_transform_order(),
    *_output_padding(),
    *_output_size(),
)
