"""Mistakes at the edges of the field, told from where the result is wrong."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from convlab.conv import reference
from convlab.conv.operations import TENSORS, Array, as_forward, forward_operands
from convlab.conv.params import ConvParams
from convlab.verifier.cases import budget
from convlab.verifier.cases.case import Case
from convlab.verifier.cases.fusion import Fusion
from convlab.verifier.cases.layers import NEUTRAL, spans, uses
from convlab.verifier.cases.precision import peak
from convlab.verifier.diagnosis.names import Explanation
from convlab.verifier.diagnosis.variants.rewiring import Rewiring, numbered
from convlab.verifier.diagnosis.variants.tensors import (
    STEPS,
    already_transformed,
    apply_steps,
    steps_of,
)
from convlab.verifier.kernels.bench import Bench
from convlab.verifier.kernels.trials import Trial, differs, fails, judge

# Of the results that meet the padding, at least this share are wrong if the padding is. A lucky
# sum, an activation, or a fault on one side of one axis spares the rest.
BORDER_SHARE = 0.2
OUTPUT_PADDING_SHARE = 0.5  # a buffer that is not cleared may be cleared at one end
SEVERAL = 3  # failures, before what they have in common is taken to be more than chance
WITNESSES = 12  # wrong values that an overread predicts exactly, with single digits as data
PATIENCE = 30  # failures without one witness: an overread has them in most, so look elsewhere
FIT = 1e-3  # of the error: what a constant in the padding may leave unexplained, from rounding
UNKNOWN = -1  # in place of an element's number: whatever lies beyond the buffer


def output_size(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """Right values, but too many or too few of them, and only where a division comes into it."""
    misshapen = [trial for trial in failures if trial.kind == "shape"]
    if len(misshapen) == len(failures) and all(map(_only_length_is_wrong, misshapen)):
        yield Explanation("output-size-rule", "the values are right, but not how many there are")


def _only_length_is_wrong(trial: Trial) -> bool:
    got, expected, rank = trial.got, trial.expected, trial.params.rank
    assert got is not None
    if got.ndim != expected.ndim or got.shape[:-rank] != expected.shape[:-rank]:
        return False
    shared = [slice(None)] * (got.ndim - rank)
    for axis, size, right in zip(trial.params.settings, got.shape[-rank:], expected.shape[-rank:]):
        if size != right and max(axis.stride, axis.input.dilation, axis.kernel.dilation) == 1:
            return False
        shared.append(slice(max(min(size, right) - axis.output_padding[1], 0)))
    return not differs(
        got[tuple(shared)], expected[tuple(shared)], peak(trial.case.tolerance)
    ).any()


def appended_zeros(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """A transposed layer, or an input gradient, whose last few elements are zeros."""
    if all(map(_ends_in_zeros, failures)):
        evidence = "the last elements of a transposed convolution are zeros, and the rest is right"
        yield Explanation("output-padding-as-zeros", evidence)


def _ends_in_zeros(trial: Trial) -> bool:
    case, params = trial.case, trial.params
    if trial.kind != "values" or case.operation == "weight_gradient":
        return False
    assert trial.got is not None
    wrong = trial.wrong.copy()
    # The bias may be added before the zeros are appended, or after.
    blanks = [0, case.finished(case.with_bias(np.zeros(wrong.shape)))]
    is_blank = np.any([trial.got == blank for blank in blanks], axis=0)
    for axis, settings in enumerate(params.settings, start=2):
        if case.operation == "forward":
            has_extra = settings.input.padding[1] > 0 or settings.output_truncation[0] > 0
            most = (settings.input.dilation - 1) * has_extra
        else:  # the inputs that a stride leaves over
            most = (
                settings.window_positions - sum(settings.output_truncation) - 1
            ) % settings.stride
        for index in range(wrong.shape[axis])[::-1][:most]:
            if not is_blank.take(index, axis).all():
                break
            wrong.swapaxes(0, axis)[index] = False
    return not wrong.any()


def wrong_border(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """Padding that reads the next row, a constant or junk."""
    if any(trial.kind != "values" for trial in failures):
        return
    views = [failures]
    if bench.make.operation == "input_gradient" and bench.make.fusion == Fusion():
        views.append([_as_forward_trial(trial) for trial in failures])
    for view in views:
        if all(uses(trial.params, "input_padding") for trial in view) and _overreads(bench, view):
            evidence = "where there should be padding, it reads what lies next in memory"
            yield Explanation("border-overread", evidence)
            return
    failures = views[-1]
    if failures[0].case.operation == "input_gradient":  # whose padding is another layer's
        return
    if _is_confined(bench, failures, (1, 1)):
        yield from _what_the_border_holds(bench, failures)
    elif (
        min(shares := list(map(_share_of_output_padding, failures))) > 0
        and max(shares) >= OUTPUT_PADDING_SHARE
    ):
        yield Explanation("padding-value", "the output's padding holds something other than zero")


def _what_the_border_holds(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    constant = _constant_read(failures)
    reads = f"reads {constant:.6g}" if constant else "reads something other than zero"
    evidence = f"only results that involve the padding are wrong, as if it {reads}"
    needs_crop = len(failures) > SEVERAL and all(
        uses(trial.params, "input_truncation") or uses(trial.params, "output_truncation")
        for trial in failures
    )
    if needs_crop:
        yield Explanation("border-overread", "the padding is wrong, but only in a cropped input")
    # Captured and live cases were each made with data of their own.
    yield Explanation("padding-value", evidence, bool(constant) and len(failures) >= SEVERAL)
    if not needs_crop and not constant and _is_confined(bench, failures, (0, 1)):
        yield Explanation("border-overread", "only reads past the upper end of the input are wrong")


def _as_forward_trial(trial: Trial) -> Trial:
    case = trial.case
    operands = forward_operands(case.params, case.operation, *case.operands)
    forward = Case(as_forward(case.params, case.operation), "forward", operands, case.precision)
    return judge(forward, trial.got)


def _reaching(case: Case, marked: Array, other: Array | None = None) -> Array:
    """The result if the transformed input is `marked`, and the other operand is all ones."""
    params = already_transformed(case.params, input=marked).params
    budget.spend(budget.steps(case.params, budget.REFERENCE_MACS_PER_STEP))
    other = np.ones(case.operands[1].shape) if other is None else other
    return getattr(reference, case.operation)(params, marked, other)


def _outputs_reaching(params: ConvParams, marked: Array) -> Array:
    rest = already_transformed(params, input=marked).params
    assert rest is not None
    budget.spend(budget.steps(params, budget.REFERENCE_MACS_PER_STEP))
    return reference.forward(rest, marked, np.ones(params.weights_shape)) > 0


def _zeros_of(params: ConvParams, sides: tuple[int, int], holes: bool = True) -> Array:
    """Where the transformed input has padding on these sides, or holes from dilation."""
    inner = apply_steps(np.ones(params.input_shape), steps_of(params, "input", STEPS[:2])) == 0
    padded = apply_steps(inner & holes, [("padding", params.input_padding)], constant_values=sides)
    return apply_steps(padded, [("flip", params.input_flip)])


def _border(trial: Trial, zeros: Array) -> Array:
    """The results that these zeros of the transformed input take part in."""
    case = trial.case
    if case.operation == "forward" and not np.isfinite(trial.got).all():  # type: ignore[arg-type]
        # NaN times zero is NaN, so it also gets through the holes of a dilated kernel.
        whole = {f"kernel_{step}": [NEUTRAL[f"kernel_{step}"]] * case.params.rank for step in STEPS}
        return _outputs_reaching(case.params.replace(kernel=spans(case.params), **whole), zeros)
    return _reaching(case, zeros) > 0


def is_wrong_only_at_border(trial: Trial) -> bool:
    if trial.case.operation != "forward":
        return False
    return not (trial.wrong & ~_border(trial, _zeros_of(trial.params, (1, 1), holes=False))).any()


def _is_confined(bench: Bench, failures: Sequence[Trial], sides: tuple[int, int]) -> bool:
    """Whether only the border is wrong, and enough of it to be no accident."""
    is_convincing = False
    for trial in failures:
        case, zeros = trial.case, _zeros_of(trial.params, sides)
        border = _border(trial, zeros)
        if (trial.wrong & ~border).any():
            return False
        is_clear = not uses(case.params, "input_dilation") and np.any(trial.got, where=trial.wrong)
        if is_convincing or not is_clear or trial.wrong.sum() < max(BORDER_SHARE * border.sum(), 2):
            continue
        is_convincing = not border.all()
        if case.operation == "weight_gradient" and bench.is_live:
            # Nearly every tap meets the padding somewhere, so silence the outputs where it does.
            inside = ~_outputs_reaching(case.params, zeros)
            if fails(bench.ask(case.scaled(1, inside))):
                return False
            is_convincing = bool(inside.any())
    return is_convincing


def _constant_read(failures: Sequence[Trial]) -> float | None:
    for holes in (False, True):
        errors, slopes = [], []
        for trial in failures:
            zeros = _zeros_of(trial.params, (1, 1), holes)
            errors.append(trial.got - trial.expected)
            slopes.append(_reaching(trial.case, zeros, trial.case.operands[1]))
        error, slope = (np.concatenate(arrays, axis=None) for arrays in (errors, slopes))
        if np.isfinite(error).all() and slope.any():
            constant = float(error @ slope / (slope @ slope))
            if peak(error - constant * slope) <= FIT * peak(error):
                return constant
    return None


def _share_of_output_padding(trial: Trial) -> float:
    """How much of the output's padding is wrong, or 0 if anything else is."""
    params = trial.params
    if trial.case.operation != "forward":
        return 0
    is_padding = np.ones(params.output_field, bool)
    is_padding[np.ix_(*(axis.output.indices for axis in params.axes))] = False
    count = np.broadcast_to(is_padding, trial.wrong.shape).sum()
    return 0 if (trial.wrong & ~is_padding).any() else trial.wrong.sum() / max(count, 1)


def _overreads(bench: Bench, failures: Sequence[Trial]) -> bool:
    """Whether, on some side of some axis, the padding holds the neighbours in memory."""
    witnesses = 0
    for tried, trial in enumerate(failures):
        if tried == PATIENCE and not witnesses:
            return False
        readings = product(range(trial.params.rank), (0, 1), (0, 2), (False, True))
        witnesses += max(_witnesses(bench, trial, *reading) for reading in readings)
        if witnesses >= (WITNESSES if len(failures) > 1 else 1):
            return True
    return False


def _witnesses(bench: Bench, trial: Trial, axis: int, side: int, copied: int, far: bool) -> int:
    """How many wrong values an overread accounts for, or 0 if it mispredicts any value."""
    case, params = trial.case, trial.params
    if not params.input_padding[axis][side] or (not copied and uses(params, "input_dilation")):
        return 0
    wires = _overread_wires(params, axis, side, copied, far)
    is_known = ~_outputs_reaching(params, wires == UNKNOWN)
    compared: Array | bool = is_known
    if case.operation != "forward":
        quietened = bench.ask(case.scaled(TENSORS[case.operation].index("output"), is_known))
        trial, compared = quietened or trial, True
    rewiring: Rewiring = already_transformed(params, input=np.maximum(wires, 0))
    wrong = rewiring.compute(trial.case)
    if trial.got is None or trial.got.shape != wrong.shape:
        return 0
    if (differs(trial.got, wrong, peak(case.tolerance)) & compared).any():
        return 0
    return int((trial.wrong & compared & (trial.got != 0)).sum())


def _overread_wires(params: ConvParams, axis: int, side: int, copied: int, far: bool) -> Array:
    """The transformed input of a kernel that does not check one side of one axis.

    It reads from a buffer made after the first `copied` steps. That holds one channel, or if the
    kernel can read `far`, the whole input.
    """
    source = apply_steps(numbered(params.input_shape), steps_of(params, "input", STEPS[:copied]))
    offsets = apply_steps(numbered(source.shape) - 1, steps_of(params, "input", STEPS[copied:2]))
    length, (lower, upper) = offsets.shape[2 + axis], params.input_padding[axis]
    reach = np.arange(-lower, length + upper).reshape((-1,) + (1,) * (params.rank - 1 - axis))
    starts = offsets.take([0], axis=2 + axis)
    offsets = starts + reach * int(np.prod(source.shape[3 + axis :]))
    buffer = source.size if far else int(np.prod(source.shape[2:]))
    is_known = (offsets // buffer == starts // buffer) & (reach >= 0 if side else reach < length)
    wires = np.where(is_known, source.take(offsets, mode="clip"), UNKNOWN)
    others = [(0, 0) if index == axis else pair for index, pair in enumerate(params.input_padding)]
    wires = apply_steps(wires, [("padding", others)], constant_values=UNKNOWN)
    return apply_steps(wires, [("flip", params.input_flip)])
