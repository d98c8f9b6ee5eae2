"""Which step of a fused kernel is wrong, told by making the steps harmless one at a time.

This finds the step, whatever form the mistake takes in it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from convlab.conv.operations import Array
from convlab.conv.padding_modes import filled
from convlab.conv.quantization import RANGES, Scales, by_channel
from convlab.verifier.cases.case import Case
from convlab.verifier.cases.layers import Size, terms, uses
from convlab.verifier.cases.precision import peak
from convlab.verifier.diagnosis.experiments import is_cured, is_provoked, is_varied, sample
from convlab.verifier.diagnosis.names import Explanation
from convlab.verifier.kernels.bench import Bench
from convlab.verifier.kernels.trials import Trial, differs, fails, judge, passes

MOST_CALM_TERMS = 24  # of up to 2 * 2 each, which with a bias and a zero point stay under 127
SMALL_ZERO_POINTS = {"x": 3, "w": 5, "y": 8}  # all different, and even where it could tip a tie
NEAR_TIE = 0.1  # of a step: as far as a multiplier with only 12 bits can move a result
SAFE_WEIGHT = 63  # two products of this and 255 fit in 16 bits
LONG_SUM = 64  # channels: enough large products to overflow any 16-bit running total


def wrong_step(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    fusion = bench.make.fusion
    if not bench.is_live or any(trial.kind != "values" for trial in failures):
        return
    if bench.make.bias and is_cured(bench, failures, lambda case: case.scaled(2, 0)):
        yield _wrong_bias(bench, failures)
    elif fusion.quantization:
        yield from _wrong_integers(bench, failures)
    elif _needs_clamping(bench, failures):
        yield Explanation("activation", "it is right whenever no partial sum needs clamping")


def _wrong_bias(bench: Bench, failures: Sequence[Trial]) -> Explanation:
    smallest, size = failures[0].params, Size("in_channels")
    fewer = size.set(smallest, size.of(smallest) // 2) if size.of(smallest) > 1 else None
    if all(passes(bench.try_out(fewer, draw=draw)) for draw in range(4)) and all(
        size.of(trial.params) > size.of(smallest) // 2 for trial in failures
    ):
        return Explanation("split-reduction", "the bias goes wrong once the sum is long enough")
    if _needs_clamping(bench, failures):
        return Explanation("activation", "the bias goes wrong only where something is clamped")
    return Explanation("bias-index", "it is right whenever the bias is zero")


def _needs_clamping(bench: Bench, failures: Sequence[Trial]) -> bool:
    fusion = bench.make.fusion
    if not fusion.clamp or fusion.quantization:
        return False
    return is_cured(bench, failures, _within_the_clamp)


def _within_the_clamp(case: Case) -> Case:
    """Positive numbers, so small that the clamp changes nothing."""
    assert case.fusion.clamp
    first, *rest = operands = tuple(map(np.abs, case.operands))
    room = case.fusion.clamp.high / (peak(replace(case, operands=operands).sums) or 1)
    factor = 2 ** np.floor(np.log2(room)) if 0 < room < 1 else 1
    return replace(case, operands=(first, *(each * factor for each in rest)))


def _wrong_integers(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    fusion = bench.make.fusion
    if not is_cured(bench, failures, _calm):
        return
    if found := list(_provoked_on_small_sums(bench, failures)):
        yield from found
    elif _saturates_in_pairs(bench, failures):
        evidence = "large products are right alone, and in sums if the weights have only 7 bits"
        yield Explanation("pair-saturation", evidence)
    elif fusion.requantizes and all(map(_is_wrong_only_in_scaling, failures)):
        yield Explanation(
            "requantization", "it is wrong only at ties, or where the result saturates"
        )
    elif fusion.activation and all(map(_is_wrong_only_when_activated, failures)):
        yield Explanation("activation", "only results that the activation changes are wrong")


def _provoked_on_small_sums(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    requantizes = bench.make.fusion.requantizes
    for tensors in ("x", "w", "y", "xw") if requantizes else ("x", "w", "xw"):
        if is_provoked(bench, failures, partial(_calm, with_zero_points=tensors)):
            evidence = f"small sums go wrong once there is a zero point for {' and '.join(tensors)}"
            yield Explanation("zero-point", evidence)
            break
    if requantizes and is_provoked(bench, failures, partial(_calm, scaled=True)):
        yield Explanation("requantization", "small sums are right only if scaling them is exact")


def _calm(case: Case, with_zero_points: str = "", scaled: bool = False) -> Case:
    """The same layer on small positive numbers, with no zero points and nothing to round."""
    scheme, q, generator = case.fusion.quantization, case.q, np.random.default_rng(case.seed)
    assert scheme
    x, w, *bias = (generator.integers(1, 3, each.shape).astype(float) for each in case.operands)
    x *= generator.random(x.shape) * terms(case.params, "forward") < MOST_CALM_TERMS
    zero = {name: value * (name in with_zero_points) for name, value in SMALL_ZERO_POINTS.items()}
    channels = np.arange(np.size(q.w_scale)).reshape(np.shape(q.w_scale))
    w_zero = (
        0 * channels + np.ravel(q.w_zero_point)[0]
        if scheme.symmetric
        else zero["w"] * (1 + channels % 7)
    )
    # Halving sums that are even is exact. Eighths are not, and differ from channel to channel.
    multiplier = np.float32((3 + 2 * (channels % 3)) / 16 if scaled else 0 * channels + 0.5)
    x_scale, y_scale = 1 / 4 if scaled else 1.0, 2 ** np.ceil(np.log2(q.y_scale))
    w_scale, w_zero = (
        a if np.ndim(a) else a.item()
        for a in (np.float32(multiplier * y_scale / x_scale), np.int32(w_zero))
    )
    calm = Scales(x_scale, zero["x"], w_scale, w_zero, float(y_scale), zero["y"])
    return replace(case, operands=(x, 2 * w, *(2 * each for each in bias)), q=calm)


def _saturates_in_pairs(bench: Bench, failures: Sequence[Trial]) -> bool:
    longer = bench.try_out(Size("in_channels").set(failures[0].params, LONG_SUM), "positive")
    return (
        is_provoked(bench, failures, partial(_with_weights, keep=lambda w: w))
        and is_cured(bench, failures, partial(_with_weights, keep=_largest_alone))
        and is_cured(bench, failures, partial(_with_weights, keep=_seven_bits))
        and bool(longer)
        and not fails(longer and bench.ask(_with_weights(longer.case, _seven_bits)))
    )


def _with_weights(case: Case, keep: Callable[[Array], Array]) -> Case:
    """Some of the stored weights, about a zero point in the middle of their range."""
    assert case.fusion.quantization
    middle = (sum(RANGES[case.fusion.quantization.weights]) + 1) // 2
    q = case.q._replace(w_zero_point=0 * case.q.w_zero_point + middle)
    moved = replace(case.with_operand(1, keep(case.stored[1] - middle)), q=q)
    # The sums have changed, so scale them back into the result's range.
    growth = 2.0 ** np.ceil(np.log2((peak(moved.sums) or 1) / (peak(case.sums) or 1)))
    return replace(moved, q=q._replace(w_scale=q.w_scale / max(float(growth), 1)))


def _seven_bits(w: Array) -> Array:
    return np.clip(w, -SAFE_WEIGHT, SAFE_WEIGHT)


def _largest_alone(w: Array) -> Array:
    filters = w.reshape(*w.shape[:2], -1)
    is_largest = np.arange(filters.shape[2]) == np.abs(filters).argmax(axis=2, keepdims=True)
    return (filters * is_largest).reshape(w.shape)


def _is_wrong_only_in_scaling(trial: Trial) -> bool:
    case = trial.case
    assert case.fusion.quantization and trial.got is not None
    scaled = case.sums * by_channel(case.q.multiplier, case.sums.ndim)
    is_near_tie = (np.abs(scaled % 1 - 0.5) <= NEAR_TIE) & (np.abs(trial.got - trial.expected) <= 1)
    is_saturated = np.isin(trial.expected, RANGES[case.fusion.quantization.output])
    return not (trial.wrong & ~is_near_tie & ~is_saturated).any()


def _is_wrong_only_when_activated(trial: Trial) -> bool:
    case = trial.case
    bare = replace(case.fusion, activation=None).finish(case.sums, case.q)
    return not (trial.wrong & (bare == trial.expected)).any()


def wrong_where_activated(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """The sums are right, but some path skips the activation, or it clamps at other bounds."""
    if not bench.make.fusion.activation or any(trial.kind != "values" for trial in failures):
        return
    is_skipped, is_misplaced = True, any(map(is_varied, failures))
    for trial in failures:
        assert trial.got is not None
        bare = replace(trial.case, fusion=replace(trial.case.fusion, activation=None))
        is_skipped &= not (trial.wrong & judge(bare, trial.got).wrong).any()
        clamped = np.clip(bare.expected, trial.got.min(), trial.got.max())
        is_misplaced &= not differs(trial.got, clamped, bare.tolerance).any()
        if not (is_skipped or is_misplaced):
            return
    how = "the activation was left out" if is_skipped else "it was clamped at another bound"
    yield Explanation("activation", f"wherever a result is wrong, {how}")


def wrong_filling(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """A kernel that is meant to fill its padding is right only without any."""
    if not all(uses(trial.params, "input_padding") for trial in failures):
        return
    # Unpadded, but with as many outputs, so that a fault which needs large sizes still shows.
    bare = [filled(t.params, np.zeros(t.params.input_shape), "zeros")[0] for t in sample(failures)]
    trials = [bench.try_out(params) for params in bare]
    is_seen = any(not uses(params, "input_padding") for params in bench.passes)
    if not any(map(fails, trials)) and (is_seen or any(map(passes, trials))):
        yield Explanation("padding-mode", "it is right on every layer that has no padding")
