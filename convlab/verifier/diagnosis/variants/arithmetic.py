"""Known ways to get the steps around the sum wrong: zero points, bias, activation and scaling.

These are not linear, so each works out the whole result of a case. It gives None if the case has no
such step.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from math import inf, prod
from typing import Any

import numpy as np

from convlab.conv.activations import CLAMPS, Activation, Clamp
from convlab.conv.operations import Array, split_groups
from convlab.conv.padding_modes import PADDING_MODES, can_fill, filled
from convlab.conv.quantization import RANGES, ROUNDINGS, Scales, by_channel
from convlab.verifier.cases.case import Case, zero_points
from convlab.verifier.cases.layers import uses
from convlab.verifier.diagnosis.variants.rewiring import Variant

INT16 = (-(2**15), 2**15 - 1)
SLICES = (1, 2, 4, 8, 16, 32, 64)  # of input channels, after each of which a kernel may activate
MOST_SLICES = 16  # each is a convolution of its own
MOST_PAIRED = 2_000_000  # products, which are all held at once

# Ways to take the wrong channel's value, from an array of (groups, channels in a group).
WRONG_CHANNELS: dict[str, Callable[[Array], Array]] = {
    "the first group's": lambda values: values[:1],
    "the first channel's": lambda values: values[:1, :1],
    "its group's first": lambda values: values[:, :1],
    "the one at its group's number": lambda values: values.reshape(-1, 1)[: len(values)],
    "the next channel's": lambda values: np.roll(values, -1),
    "the previous channel's": lambda values: np.roll(values, 1),
    "one in reverse order": np.flip,
    "one from interleaved groups": lambda values: values.reshape(values.shape[::-1]).T,
}


def _from_other_channels(case: Case, values: Array, pick: Callable[[Array], Array]) -> Array:
    by_group = values.reshape(case.params.groups, case.params.out_channels)
    return np.broadcast_to(pick(by_group), by_group.shape).ravel()


def _with_q(case: Case, q: Scales) -> Array:
    """The result if the same stored integers are read with this `q`."""
    operands = map(np.subtract, case.stored, zero_points(case.params, q))
    return replace(case, operands=tuple(operands), q=q).expected


def _believed(q: Scales, tensor: str) -> dict[str, Any]:
    """What a tensor's zero point may be taken to be."""
    own = getattr(q, f"{tensor}_zero_point")
    others = {f"{t}'s": np.ravel(getattr(q, f"{t}_zero_point"))[0] for t in "xwy"}
    return {"0": 0, "doubled": 2 * own, "negated": -own} | others


def _zero_point(case: Case, tensors: str, belief: str) -> Array | None:
    if not case.fusion.quantization:
        return None
    changes = {f"{tensor}_zero_point": _believed(case.q, tensor)[belief] for tensor in tensors}
    return _with_q(case, case.q._replace(**changes))


def _padded_with(case: Case, belief: str) -> Array | None:
    if not case.fusion.quantization or not uses(case.params, "input_padding"):
        return None
    value = _believed(case.q, "x")[belief] - case.q.x_zero_point
    rest, x = filled(case.params, case.operands[0] - value, "zeros")
    return case.finished(case.with_bias(case.convolved(rest, x + value, case.operands[1])))


def _other_channels(case: Case, name: str, pick: Callable[[Array], Array]) -> Array | None:
    values = getattr(case.q, name)
    if not np.ndim(values):
        return None
    change: dict[str, Any] = {name: _from_other_channels(case, values, pick)}
    return _with_q(case, case.q._replace(**change))


def _zero_points() -> Iterator[Variant]:
    variant, beliefs = partial(_variant, "zero-point"), _believed(Scales(), "x")
    for belief in beliefs:
        taken = f"taken to be {belief}" if belief[-1] in "0s" else belief
        yield variant(f"in the padding, x's zero point is {taken}", _padded_with, belief=belief)
        for tensors in ("x", "w", "y", "xw"):
            text = f"the zero point of {' and '.join(tensors)} is {taken}"
            yield variant(text, _zero_point, tensors=tensors, belief=belief)
    for text, pick in WRONG_CHANNELS.items():
        yield variant(
            f"each channel's zero point is {text}", _other_channels, name="w_zero_point", pick=pick
        )


def _requantized(
    case: Case, rounding: Callable | None = None, limit: Callable = np.clip, early: bool = False
) -> Array | None:
    """With another rounding, another way to `limit` the range, or the zero point added `early`."""
    scheme, q, clamp = case.fusion.quantization, case.q, case.fusion.clamp
    if not scheme or scheme.is_raw or case.fusion.has_function:
        return None
    multiplier, rounding = (
        by_channel(q.multiplier, case.sums.ndim),
        rounding or ROUNDINGS[scheme.rounding],
    )
    if early:
        steps = rounding(case.sums * multiplier + q.y_zero_point, np.array(1.0)) - q.y_zero_point
    else:
        steps = rounding(case.sums, multiplier)
    steps = np.clip(steps, *np.rint(np.divide(clamp or (-inf, inf), q.y_scale)))
    return limit(steps + q.y_zero_point, *RANGES[scheme.output])


def _requantization() -> Iterator[Variant]:
    variant = partial(_variant, "requantization")
    roundings = {f"as {name} does": rounding for name, rounding in ROUNDINGS.items()} | {
        "down": lambda sums, multiplier: np.floor(sums * multiplier),
        "up": lambda sums, multiplier: np.ceil(sums * multiplier),
        "towards zero": lambda sums, multiplier: np.trunc(sums * multiplier),
        "by adding a half and truncating": lambda sums, m: np.trunc(sums * m + 0.5),
    }
    for early, (text, rounding) in product((False, True), roundings.items()):
        text = f"it rounds {text}" + ", after adding y's zero point" * early
        yield variant(text, _requantized, rounding=rounding, early=early)
    limits = {
        "wraps round instead of saturating": lambda y, low, _: (y - low) % 256 + low,
        "is not clamped to its type's range": lambda y, *_: y,
        "never reaches the lowest value": lambda y, low, high: np.clip(y, low + 1, high),
        "is clamped to 127": lambda y, low, _: np.clip(y, low, 127),
    }
    for text, limit in limits.items():
        yield variant(f"the result {text}", _requantized, limit=limit)
    for text, pick in WRONG_CHANNELS.items():
        yield variant(f"each channel's scale is {text}", _other_channels, name="w_scale", pick=pick)
    for name, power in product(("x_scale", "w_scale", "y_scale"), (0, -1)):
        text = f"{name} is {'inverted' if power else 'left out'}"
        yield variant(text, _with_scale, name=name, power=power)


def _with_scale(case: Case, name: str, power: int) -> Array | None:
    if not case.fusion.requantizes:
        return None
    # Only the multiplier is wrong, so an activation's bounds stay where they are.
    error = np.asarray(getattr(case.q, name), float) ** (
        (power - 1) * (-1 if name == "y_scale" else 1)
    )
    return case.fusion.finish(case.sums, case.q._replace(w_scale=case.q.w_scale * error))


def _paired(case: Case, channels_last: bool, centred: bool) -> Array | None:
    """Products are added in twos, in 16 bits, as x86's pmaddubsw does for uint8 times int8."""
    scheme, params = case.fusion.quantization, case.params
    taps, outputs = prod(params.kernel), prod(params.output_shape)
    if not scheme or not 0 < params.in_channels * taps * max(outputs, taps) <= MOST_PAIRED:
        return None
    x_zero, w_zero, _ = (0, 0, 0) if centred else zero_points(params, case.q)
    if not centred:  # other types are shifted into those two
        x_zero, w_zero = (
            x_zero + 128 * (scheme.input == "int8"),
            w_zero - 128 * (scheme.weights == "uint8"),
        )
    # One filter for each tap picks out the input that the tap meets.
    picking = params.replace(groups=params.input_shape[1], in_channels=1, out_channels=taps)
    picks = np.resize(np.eye(taps), picking.weights_shape)
    met = split_groups(
        case.convolved(picking, case.operands[0], picks), params.groups, params.in_channels * taps
    )
    x = met.reshape(params.batch, params.groups, 1, params.in_channels, taps, -1) + x_zero
    products = x * (case.operands[1] + w_zero).reshape(*params.weights_shape[:3], taps, 1)
    products = products.swapaxes(3, 4) if channels_last else products
    products = products.reshape(*products.shape[:3], params.in_channels * taps, -1)
    pairs = np.add.reduceat(products, np.arange(0, products.shape[3], 2), axis=3)
    lost = (pairs - np.clip(pairs, *INT16)).sum(axis=3)
    return case.finished(case.sums - lost.reshape(case.sums.shape))


def _in_16_bits(case: Case, wraps: bool) -> Array | None:
    """Raw sums show an overflow plainly. Once they are scaled, it has to be reproduced."""
    if not case.fusion.requantizes:
        return None
    return case.finished(
        (case.sums - INT16[0]) % 2**16 + INT16[0] if wraps else np.clip(case.sums, *INT16)
    )


def _activated(case: Case, change: Callable[[Clamp, Case], Any]) -> Array | None:
    if not case.fusion.activation:
        return None
    wrong = change(case.fusion.clamp or Clamp(-inf, inf), case)
    return replace(case.fusion, activation=wrong).finish(case.sums, case.q)


def _on_sums(case: Case) -> Activation:
    """The activation, for sums that are not yet scaled."""
    activation, q = case.fusion.activation, case.q
    assert activation
    scale = by_channel(q.multiplier * q.y_scale, case.sums.ndim) if case.fusion.requantizes else 1
    return lambda sums: activation(sums * scale) / scale


def _before_the_bias(case: Case, again: bool) -> Array | None:
    if not (case.fusion.activation and case.has_bias):
        return None
    sums = case.with_bias(_on_sums(case)(case.convolved(case.params, *case.operands[:2])))
    return (case.fusion if again else replace(case.fusion, activation=None)).finish(sums, case.q)


def _on_partial_sums(case: Case, size: int, is_running: bool, bias_first: bool) -> Array | None:
    params, (x, w, *_) = case.params, case.operands
    if not case.fusion.activation or not size < params.in_channels <= size * MOST_SLICES:
        return None
    slices = (np.arange(params.in_channels) // size).reshape(-1, *[1] * params.rank)
    parts = [case.convolved(params, x, w * (slices == each)) for each in range(slices.max() + 1)]
    parts[bias_first - 1] = case.with_bias(parts[bias_first - 1])
    activate, total = _on_sums(case), np.zeros(case.sums.shape)
    for part in parts:
        total = activate(total + part) if is_running else total + activate(part)
    return replace(case.fusion, activation=None).finish(total, case.q)


def _activation() -> Iterator[Variant]:
    variant = partial(_variant, "activation")
    changes: dict[str, Callable[[Clamp, Case], Clamp | None]] = {
        "is left out": lambda *_: None,
        "is ReLU": lambda *_: CLAMPS["relu"],
        "is ReLU6": lambda *_: CLAMPS["relu6"],
        "has no upper bound": lambda clamp, _: clamp._replace(high=inf),
        "has no lower bound": lambda clamp, _: clamp._replace(low=-inf),
        "clamps the stored integers at its own bounds": lambda clamp, case: Clamp(
            *(np.subtract(clamp, case.q.y_zero_point) * case.q.y_scale)
        ),
    }
    for text, change in changes.items():
        yield variant(f"the activation {text}", _activated, change=change)
    for again in (False, True):
        yield variant("the activation comes before the bias", _before_the_bias, again=again)
    for size, is_running, bias_first in product(SLICES, (True, False), (True, False)):
        text = f"the activation is applied to partial sums, of {size} input channels at a time"
        yield variant(
            text, _on_partial_sums, size=size, is_running=is_running, bias_first=bias_first
        )


def _with_bias(case: Case, pick: Callable[[Array], Array]) -> Array | None:
    if not case.has_bias:
        return None
    return case.with_operand(2, _from_other_channels(case, case.operands[2], pick)).expected


def _padded_as(case: Case, mode: str) -> Array | None:
    if case.fusion.padding_mode in ("zeros", mode) or not can_fill(case.params, mode):
        return None
    return replace(case, fusion=replace(case.fusion, padding_mode=mode)).expected


def _added_to_out(case: Case, before_finishing: bool) -> Array | None:
    if case.out is None or case.out.shape != case.sums.shape:
        return None
    return case.finished(case.sums + case.out) if before_finishing else case.expected + case.out


def _others() -> Iterator[Variant]:
    yield _variant("bias-index", "the bias is left out", _with_bias, pick=np.zeros_like)
    for text, pick in WRONG_CHANNELS.items():
        yield _variant("bias-index", f"each channel's bias is {text}", _with_bias, pick=pick)
    for mode in PADDING_MODES:
        yield _variant(
            "padding-mode", f"the padding is filled as for {mode!r}", _padded_as, mode=mode
        )
    for choice in (False, True):
        text = "the result is added to what out held"
        yield _variant("stale-output", text, _added_to_out, before_finishing=choice)
        text = f"the sums {'wrap round' if choice else 'saturate'} as 16-bit integers do"
        yield _variant("narrow-accumulator", text, _in_16_bits, wraps=choice)
    for channels_last, centred in product((True, False), (False, True)):
        text = "each two products are added in 16 bits, and saturate"
        yield _variant(
            "pair-saturation", text, _paired, channels_last=channels_last, centred=centred
        )


def _variant(name: str, text: str, recompute: Callable[..., Any], /, **choices: Any) -> Variant:
    return Variant(name, text, recompute=partial(recompute, **choices))


ARITHMETIC_VARIANTS = (*_zero_points(), *_requantization(), *_activation(), *_others())
