"""Known ways to get the steps around the sum wrong: zero points, bias, activation and scaling.

These are not linear, so each works out the whole result of a case.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from math import inf, prod
from typing import Any

import numpy as np

from convlab.conv import RANGES, Array, by_channel
from convlab.conv.activations import Clamp
from convlab.conv.padding_modes import PADDING_MODES, can_fill, filled
from convlab.conv.quantization import ROUNDINGS
from convlab.verifier.cases.case import Case, zero_points
from convlab.verifier.cases.promises import Promise
from convlab.verifier.diagnosis.variants import Variant

INT16 = (-(2**15), 2**15 - 1)
SLICES = (1, 2, 4, 8, 16, 32, 64, 128)  # of input channels, in which a kernel may take its sum
MOST_SLICES = 16  # each is a convolution of its own
MOST_PAIRED = 2_000_000  # products, which are all held at once
# Ways to take the wrong channel's value, from an array of (groups, channels in a group).
WRONG_CHANNELS: dict[str, Callable[[Array], Array]] = {
    "left out": np.zeros_like,
    "the first group's": lambda values: values[:1],
    "the first channel's": lambda values: values[:1, :1],
    "its group's first": lambda values: values[:, :1],
    "the next channel's": lambda values: np.roll(values, -1),
    "the previous channel's": lambda values: np.roll(values, 1),
    "one in reverse order": np.flip,
    "one from interleaved groups": lambda values: values.reshape(values.shape[::-1]).T,
}


def _variant(name: str, text: str, recompute: Callable[..., Any], /, **choices: Any) -> Variant:
    return Variant(name, text, recompute=partial(recompute, **choices))


def _with_q(case: Case, **changes: Any) -> Array:
    """The result if the same stored integers are read with another `q`."""
    q = case.q._replace(**changes)
    operands = map(np.subtract, case.stored, zero_points(case.params, q))
    return replace(case.with_operands(*operands), q=q).expected


def _other_channels(case: Case, name: str, pick: Callable[[Array], Array]) -> Array | None:
    values = case.operands[-1] if name == "bias" and case.has_bias else getattr(case.q, name, 0)
    if not np.ndim(values):
        return None
    by_group = np.reshape(values, (case.params.groups, case.params.out_channels))
    wrong = np.broadcast_to(pick(by_group), by_group.shape).ravel()
    if name == "bias":
        return case.with_operand(2, wrong).expected
    return _with_q(case, **{name: wrong}) if wrong.any() else None


def _zero_point(case: Case, tensors: str, belief: str) -> Array:
    """The zero point of some tensors, or with none the padding's, is taken to be another."""

    def believed(tensor: str) -> Any:
        own = getattr(case.q, f"{tensor}_zero_point")
        others = {f"{t}'s": np.ravel(getattr(case.q, f"{t}_zero_point"))[0] for t in "xwy"}
        return ({"0": 0, "doubled": 2 * own, "negated": -own} | others)[belief]

    if tensors:
        return _with_q(case, **{f"{tensor}_zero_point": believed(tensor) for tensor in tensors})
    value = believed("x") - case.q.x_zero_point
    rest, x = filled(case.params, case.operands[0] - value, "zeros")
    return case.finished(case.with_bias(case.convolved(rest, x + value, case.operands[1])))


def _requantized(case: Case, rounding: Any = None, limit: Callable = np.clip) -> Array | None:
    """With another rounding, or another way to `limit` the range."""
    scheme, q, clamp = case.promise.quantization, case.q, case.promise.clamp
    if not scheme or scheme.is_raw or case.promise.has_function:
        return None
    rounding = rounding or ROUNDINGS[scheme.rounding]
    steps = rounding(case.sums, by_channel(q.multiplier, case.sums.ndim))
    steps = np.clip(steps, *np.rint(np.divide(clamp or (-inf, inf), q.y_scale)))
    return limit(steps + q.y_zero_point, *RANGES[scheme.output])


def _paired(case: Case, channels_last: bool) -> Array | None:
    """Products are added in twos, in 16 bits, as x86's pmaddubsw does for uint8 times int8."""
    params, (x_type, w_type, *_) = case.params, case.promise.types
    taps, outputs = prod(params.kernel), prod(params.output_shape)
    if not 0 < params.in_channels * taps * max(outputs, taps) <= MOST_PAIRED:
        return None
    # One filter for each tap picks out the input that the tap meets.
    picking = params.replace(groups=params.input_shape[1], in_channels=1, out_channels=taps)
    met = case.convolved(picking, case.operands[0], np.resize(np.eye(taps), picking.weights_shape))
    x = met.reshape(params.batch, params.groups, 1, params.in_channels, taps, -1)
    x = x + case.q.x_zero_point + 128 * (x_type == "int8")  # other types are shifted into those two
    w = case.stored[1].reshape(*params.weights_shape[:3], taps, 1) - 128 * (w_type == "uint8")
    products = (x * w).swapaxes(3, 4) if channels_last else x * w
    products = products.reshape(*products.shape[:3], params.in_channels * taps, -1)
    pairs = np.add.reduceat(products, np.arange(0, products.shape[3], 2), axis=3)
    lost = (pairs - np.clip(pairs, *INT16)).sum(axis=3)
    return case.finished(case.sums - lost.reshape(case.sums.shape))


def _integers() -> Iterator[Variant]:
    beliefs = ("0", "doubled", "negated", "x's", "w's", "y's")
    for belief, tensors in product(beliefs, ("", "x", "w", "y", "xw")):
        text = f"the zero point of {' and '.join(tensors) or 'the padding'} is {belief}"
        yield _variant("zero-point", text, _zero_point, tensors=tensors, belief=belief)
    roundings = {f"as {name} does": rounding for name, rounding in ROUNDINGS.items()} | {
        "down": lambda sums, multiplier: np.floor(sums * multiplier),
        "towards zero": lambda sums, multiplier: np.trunc(sums * multiplier),
        "by adding a half and truncating": lambda sums, m: np.trunc(sums * m + 0.5),
    }
    for text, rounding in roundings.items():
        yield _variant("requantization", f"it rounds {text}", _requantized, rounding=rounding)
    limits = {
        "wraps round instead of saturating": lambda y, low, _: (y - low) % 256 + low,
        "is not clamped to its type's range": lambda y, *_: y,
        "never reaches the lowest value": lambda y, low, high: np.clip(y, low + 1, high),
    }
    for text, limit in limits.items():
        yield _variant("requantization", f"the result {text}", _requantized, limit=limit)
    for text, pick in WRONG_CHANNELS.items():
        for name, what in (("zero-point", "w_zero_point"), ("requantization", "w_scale")):
            yield _variant(name, f"a {what} is {text}", _other_channels, name=what, pick=pick)
    for order in (True, False):
        text = "each two products are added in 16 bits, and saturate"
        yield _variant("pair-saturation", text, _paired, channels_last=order)
    narrow, text = partial(_variant, "narrow-accumulator"), "the sums {} as 16-bit integers do"
    yield narrow(text.format("wrap"), lambda case: case.finished(np.int16(np.int64(case.sums))))
    yield narrow(text.format("saturate"), lambda case: case.finished(case.sums.clip(*INT16)))


def _activated(case: Case, activation: str | None) -> Array:
    return case.under(activation=activation).finished(case.sums)


def _clamped_as_stored(case: Case) -> Array:
    bounds = np.subtract(case.promise.clamp or (-inf, inf), case.q.y_zero_point) * case.q.y_scale
    return case.under(activation=Clamp(*bounds)).finished(case.sums)


def _in_slices(case: Case, size: int, is_running: bool) -> Array | None:
    """The activation acts on each slice's sum, or the total so far. Size 0 leaves out the bias."""
    params, (x, w, *_), promise = case.params, case.operands, case.promise
    if size and not size < params.in_channels <= size * MOST_SLICES or not promise.activation:
        return None
    scale = by_channel(case.q.multiplier * case.q.y_scale, x.ndim) if promise.requantizes else 1
    slices = (np.arange(params.in_channels) // (size or inf)).reshape(-1, *[1] * params.rank)
    parts = [case.convolved(params, x, w * (slices == each)) for each in np.unique(slices)]
    total = np.zeros(case.sums.shape)
    for part in [case.with_bias(parts[0]), *parts[1:]] if size else parts:
        acted = promise.activation((total * is_running + part) * scale) / scale
        total = acted if is_running else total + acted
    rest = case if is_running else case.under(activation=None)
    return rest.finished(total if size else case.with_bias(total))


def _activations() -> Iterator[Variant]:
    for text, other in {"left out": None, "ReLU": "relu", "ReLU6": "relu6"}.items():
        yield _variant("activation", f"the activation is {text}", _activated, activation=other)
    text = "the activation clamps the stored integers at its own bounds"
    yield _variant("activation", text, _clamped_as_stored)
    for size, is_running in product((0, *SLICES), (True, False)):
        text = f"acts on sums of {size} input channels" if size else "comes before the bias"
        recompute = partial(_in_slices, size=size, is_running=is_running)
        yield _variant("activation", f"the activation {text}", recompute)


def _bias_by_slice(case: Case, size: int) -> Array | None:
    slices = -(-case.params.in_channels // size)
    return case.scaled(2, slices).expected if case.has_bias and slices > 1 else None


def _padded_as(case: Case, mode: str) -> Array | None:
    if case.promise.padding_mode in ("zeros", mode) or not can_fill(case.params, mode):
        return None
    return case.under(padding_mode=mode).expected


def _added_to_out(case: Case) -> Array | None:
    is_usable = case.out is not None and case.has_usual_shape
    return case.finished(case.sums + case.out) if is_usable else None


def variants(promise: Promise) -> Iterator[Variant]:
    yield from _integers() if promise.quantization else ()
    yield from _activations() if promise.activation else ()
    for text, pick in WRONG_CHANNELS.items():
        yield _variant("bias-index", f"a bias is {text}", _other_channels, name="bias", pick=pick)
    for size in SLICES:
        text = f"the bias is added again for every {size} input channels"
        yield _variant("split-reduction", text, _bias_by_slice, size=size)
    for mode in PADDING_MODES:
        yield _variant("padding-mode", f"it pads as for {mode!r}", _padded_as, mode=mode)
    yield _variant("stale-output", "the sums are added to what out held", _added_to_out)
