"""Something is simply left out: a setting, a loop's index, or the sum so far."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from convlab.conv.operations import Array
from convlab.conv.params import ConvParams
from convlab.verifier.cases.case import Case
from convlab.verifier.cases.layers import NEUTRAL
from convlab.verifier.diagnosis.loops import split_shape
from convlab.verifier.diagnosis.variants.rewiring import Rewiring, Variant, numbered
from convlab.verifier.diagnosis.variants.settings import NET, SOME_AXES, edit_variant, in_words

ENDS = {"first": 0, "last": -1}
# Axes of (batch, groups, channels, *field) or of (groups, out, in, *kernel).
INDICES = (
    ("input", 0, "batch item"),
    ("input", 2, "input channel"),
    ("weights", 1, "output channel's weights"),
    ("weights", 2, "input channel's weights"),
)


def _settings() -> Iterator[Variant]:
    neutral = NEUTRAL | {NET: (0, 0)}
    names = [name for name in neutral if name != "kernel_flip"]  # which has a name of its own
    for where, each in product(SOME_AXES, [*zip(names), ("stride", "kernel_dilation")]):
        edit = partial(_all_of, value=neutral[each[0]])
        yield edit_variant("setting-ignored", f"the {in_words(each)} is ignored", each, edit, where)
    for name, (end, axis) in product(names, ENDS.items()):
        text = f"the {end} axis's {in_words([name])} is used for every axis"
        yield edit_variant("setting-shared", text, [name], partial(_all_like, axis=axis))


def _all_of(_: ConvParams, values: tuple, value: object) -> list:
    return [value] * len(values)


def _all_like(_: ConvParams, values: tuple, axis: int) -> list:
    return [values[axis] for _ in values]


def _stuck(params: ConvParams, tensor: str, axis: int, end: int, rest: str) -> Iterator[Rewiring]:
    """One end of an axis of the tensor is used. The rest "copies" it, or is "zeros" or "absent"."""
    wires = numbered(split_shape(params, tensor))
    if wires.shape[axis] < 2:
        return
    kept, shape = wires.take([end], axis), getattr(params, f"{tensor}_shape")
    if rest == "absent":
        yield Rewiring(params, **{tensor: kept.reshape(len(kept), -1, *shape[2:])})
    else:
        moved = np.broadcast_to(kept, wires.shape) if rest == "copies" else wires * (wires == kept)
        yield Rewiring(params, **{tensor: moved.reshape(shape)})


def _indices() -> Iterator[Variant]:
    for (tensor, axis, what), (which, end) in product(INDICES, ENDS.items()):
        rewire = partial(_stuck, tensor=tensor, axis=axis, end=end, rest="copies")
        yield Variant("loop-index", f"the {which} {what} is read in place of every other", rewire)
    results = {0: "batch item", 1: "group", 2: "output channel"}
    for (axis, what), (which, end), rest in product(
        results.items(), ENDS.items(), ("zeros", "absent")
    ):
        rewire = partial(_stuck, tensor="output", axis=axis, end=end, rest=rest)
        yield Variant("loop-index", f"only the {which} {what} is computed", rewire)


def _last_terms(params: ConvParams, axes: slice) -> Iterator[Rewiring]:
    """Along some of the summed axes, (in, *kernel), only the last weight counts."""
    wires = numbered(params.weights_shape)
    for axis in range(2, wires.ndim)[axes]:
        wires.swapaxes(0, axis)[:-1] = 0
    if not wires.all():
        yield Rewiring(params, weights=wires)


def _last_tap_inside(case: Case, last_channel: bool) -> Array | None:
    """A loop that steps over the padding keeps the last tap that met the input."""
    if case.operation == "weight_gradient" or not case.params.macs:
        return None
    first, w = case.operands[:2]
    if last_channel:
        w = w * (np.arange(w.shape[2]) == w.shape[2] - 1).reshape(-1, *[1] * case.params.rank)
    sums, taps = np.zeros(case.sums.shape), numbered(case.params.kernel)
    for tap in taps.flat:
        is_met = case.convolved(case.params, np.ones(first.shape), np.ones(w.shape) * (taps == tap))
        sums = np.where(is_met, case.convolved(case.params, first, w * (taps == tap)), sums)
    return case.finished(case.with_bias(sums))


def _overwritten() -> Iterator[Variant]:
    kept = {
        "tap": slice(1, None),
        "tap of the last input channel": slice(None),
        "tap along the last axis": slice(-1, None),
        "tap along the first axis": slice(1, 2),
        "input channel": slice(1),
    }
    for what, axes in kept.items():
        text = f"only the last {what} is left of each sum"
        yield Variant("sum-overwritten", text, partial(_last_terms, axes=axes))
    for last_channel in (False, True):
        text = "only the last tap that meets the input is left of each sum"
        recompute = partial(_last_tap_inside, last_channel=last_channel)
        yield Variant("sum-overwritten", text, recompute=recompute)
    # Slices of one channel are slices still.
    text = "each input channel overwrites the sum of those before it"
    yield Variant("split-reduction", text, partial(_last_terms, axes=slice(1)))


OMISSIONS = tuple(
    variant._replace(is_blunt=True) for variant in (*_settings(), *_indices(), *_overwritten())
)
