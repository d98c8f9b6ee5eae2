"""Judge one case that the user captured, where the verifier had no say in the data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from convlab._support import ConvLabError, one_of
from convlab.conv import RANGES, TENSORS, Array, ConvParams, Quantization, Scales
from convlab.conv.operations import check_params, checked, require_room
from convlab.conv.padding_modes import can_fill
from convlab.verifier.cases import Case, CaseMaker, Precision, is_whole, peak, rms
from convlab.verifier.cases.case import SPECIAL_STYLES, detached, zero_points
from convlab.verifier.cases.layers import WORKING_COPIES, Supports
from convlab.verifier.diagnosis.circumstances import ignored_strides
from convlab.verifier.kernels.trials import TIGHT, TOO_LOOSE, Bench, Kernel, Trial, judge
from convlab.verifier.verdict import Verdict


def diagnose(
    params: ConvParams,
    a: ArrayLike,
    b: ArrayLike,
    output: ArrayLike,
    operation: str = "forward",
    *,
    bias: ArrayLike | None = None,
    precision: Precision | str = "float",
    activation: Any = None,
    padding_mode: str = "zeros",
    quantization: Quantization | None = None,
    q: Any = None,
    reference: Kernel | None = None,
    out: ArrayLike | None = None,
) -> Verdict:
    """Judge one captured `output` of operands `a` and `b`, and name the mistake if it is wrong.

    `q` holds a quantised layer's scales and zero points, as a dict or as attributes. `out` is what
    the output buffer held before the call. Give operands as the views that the kernel had.
    """
    fused = activation, padding_mode, quantization, reference
    make = CaseMaker(operation, Precision.of(precision), bias is not None, *fused)
    operands = [a, b] + [bias] * make.bias
    trial = judge(captured_case(params, make, operands, q, out), output)
    if trial.doubt == TOO_LOOSE:
        raise ConvLabError(
            f"with {make.precision}, {TOO_LOOSE}; declare "
            'Precision(..., accumulator="float") if that holds, or use verify, which chooses data '
            "that adds up exactly"
        )
    bench = Bench(None, make, Supports())
    bench.record(trial)
    unchecked, bench.has_seen_a_sum = _limits_of(trial)
    verdict = Verdict.of(bench, unchecked)
    if found := ignored_strides(trial, operands):
        return replace(verdict, explanations=(found, *verdict.explanations), notes=())
    return verdict


def captured_case(
    params: ConvParams, make: CaseMaker, given: Sequence, q: Any, out: Any, style: str = "given"
) -> Case:
    """The case for operands as they are stored, once they are seen to fit the layer."""
    require_room(check_params(params), "judging this case", WORKING_COPIES)
    scheme, mode = make.quantization, make.padding_mode
    if not can_fill(params, mode):
        raise ConvLabError(f"the input is too short to fill its {mode} padding; pad it less")
    if (q is None) != (scheme is None):
        raise ConvLabError("a quantised case needs both quantization= and q=; give both or neither")
    *tensors, wanted = TENSORS[make.operation]
    operands = [checked(params, *pair) for pair in zip([*tensors, "bias"], map(detached, given))]
    if style not in SPECIAL_STYLES and not all(np.isfinite(operand).all() for operand in operands):
        raise ConvLabError("an operand holds NaN or infinity; capture a case with finite operands")
    scales = _scales(params, scheme, q) if scheme else Scales()
    if scheme:
        for name, values, kind in zip(("x", "w", "bias"), operands, make.types):
            _require_integers(name, values, kind)
        operands = [values - zero for values, zero in zip(operands, zero_points(params, scales))]
    stale = None if out is None else checked(params, wanted, detached(out))
    return Case(params, make, tuple(operands), style, q=scales, out=stale)


def _scales(params: ConvParams, scheme: Quantization, q: Any) -> Scales:
    """A scale that is left out is 1, and a zero point 0."""
    if not isinstance(q, Mapping):
        q = {name: getattr(q, name) for name in Scales._fields if hasattr(q, name)}
        if not q:
            names = ", ".join(Scales._fields)
            raise ConvLabError(f"q must be a dict, or have attributes, of {names}")
    types = {"x": scheme.input, "w": scheme.weights, "y": scheme.output}
    read: dict[str, Any] = {}
    for name, given in q.items():
        values = np.asarray(detached(given))
        is_per_channel = one_of("entry of q", name, Scales._fields)[0] == "w" and scheme.per_channel
        fits = values.size == 1 or (is_per_channel and values.shape == params.bias_shape)
        if not fits or values.dtype.kind not in "iuf":
            more = f", or {params.bias_shape[0]} with per_channel=True" * (name[0] == "w")
            raise ConvLabError(f"q's {name} must be one number{more}, not {given!r:.60}")
        if name.endswith("zero_point"):
            _require_integers(name, values, types[name[0]])
            values = values.astype(np.int32)
        elif not np.all((values > 0) & np.isfinite(values)):
            raise ConvLabError(f"q's {name} must be above 0 and finite, not {given!r:.60}")
        read[name] = np.resize(values, params.bias_shape) if is_per_channel else values.item()
    return Scales(**read)


def _require_integers(name: str, values: Array, kind: str) -> None:
    low, high = RANGES[kind]
    if not is_whole(values) or not np.all((low <= values) & (values <= high)):
        raise ConvLabError(
            f"{name} must hold integers from {low} to {high}, as {kind} does, but it runs "
            f"from {values.min():g} to {values.max():g}; give the stored integers, or declare "
            "another type"
        )


def _limits_of(trial: Trial) -> tuple[list[str], bool]:
    """What one captured result leaves unchecked, and whether it shows anything at all."""
    case, expected = trial.case, trial.expected
    limits = ["any other layer, or other data"]
    if not trial.failed and expected.any() and peak(case.tolerance) > TIGHT * rms(expected):
        limits.append(
            f"errors up to {peak(case.tolerance):.2g}, which rounding could explain, in values of "
            f"about {rms(expected):.2g}"
        )
    if expected.size and not expected.any():
        limits.append("whether it computes at all, because the right answer is all zeros")
    # A sum of no terms has to be zero, which is a fair question. A blank operand asks nothing,
    # and nor do sums that the steps after them wipe out.
    is_wiped = case.sums.any() and not case.shows_input
    has_data = not case.params.macs or (all(map(np.any, case.stored[:2])) and not is_wiped)
    return limits, bool(expected.size) and has_data
