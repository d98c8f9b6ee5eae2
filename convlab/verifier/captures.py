"""Judge results that were computed elsewhere: one captured case, or a folder of exported ones."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from convlab._support import ConvLabError, flag, one_of, refusals_at, some, whole_number
from convlab._support.files import replace_file
from convlab._support.validation import Count, Flag, Schema
from convlab.conv import RANGES, TENSORS, Array, ConvParams, Quantization, Scales
from convlab.conv.activations import activation_of
from convlab.conv.operations import check_params, checked, require_room
from convlab.conv.padding_modes import can_fill
from convlab.verifier.cases import Case, CaseMaker, Precision, is_whole, peak, rms
from convlab.verifier.cases.case import SPECIAL_STYLES, detached, zero_points
from convlab.verifier.cases.layers import WORKING_COPIES, Supports
from convlab.verifier.checking import Listed, unchecked_layers
from convlab.verifier.diagnosis.circumstances import ignored_strides
from convlab.verifier.kernels import case_files as files
from convlab.verifier.kernels import trials
from convlab.verifier.kernels.trials import TOO_LOOSE, Bench, Kernel, KernelFailure, Trial, judge
from convlab.verifier.probes.stages import Probe, Probes
from convlab.verifier.verdict import Verdict

ANSWER = "answer.npy"  # the expected result and its tolerance, if they came from the user's code
MOST_NAMED = 10
_OPTIONS = ("operation", "seed", "bias", "strided", "out")  # that a manifest holds as given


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
    trial = judge(_captured(params, make, operands, q, out), output)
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


def _captured(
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
    if not trial.failed and expected.any() and peak(case.tolerance) > trials.TIGHT * rms(expected):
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


class _Types(Schema):
    dtype: str
    accumulator: str
    output: str
    inexact: Flag


class _Manifest(Schema, extra="forbid"):  # which holds for the keys of its quantization too
    format: Literal["convlab-cases"]
    version: int
    operation: str
    seed: Count
    precision: _Types
    bias: Flag
    cases: list[str]
    padding_mode: str = "zeros"
    activation: Any = None
    quantization: Quantization | None = None
    reference: Flag = False
    strided: Flag = False
    out: Flag = False
    layers: dict[str, list[str]] = {}  # the cases of each of the user's layers
    left_out: list[str] = []


def export_cases(
    folder: str | PathLike,
    operation: str = "forward",
    seed: int = 0,
    *,
    layers: Any = (),
    probes: bool = True,
    supports: Supports | None = None,
    precision: Precision | str = "float",
    bias: bool = False,
    activation: Any = None,
    padding_mode: str = "zeros",
    quantization: Quantization | None = None,
    reference: Kernel | None = None,
    strided: bool = False,
    out: bool = False,
    assumes: str | Sequence[str] = (),
    arrays: str = "npy",
    channels_last: bool = False,
    limit: int | None = None,
) -> list[Path]:
    """Write the cases that `verify` would run, a folder each, and return those folders.

    `arrays` is "npy" or "raw". `limit` thins the probes evenly to at most that many.
    """
    folder, supports = Path(folder), Supports.of(supports)
    computes = Precision.of(precision), bias, activation, padding_mode, quantization, reference
    make = CaseMaker(operation, *computes, strided, out, assumes, seed)
    writer = files.CaseWriter(arrays=arrays, channels_last=channels_last).bound(make)
    listed = Listed(layers, make, probes := flag("probes", probes))
    if listed.is_empty_network:
        raise ConvLabError("layers= holds no layer to check; give some, or omit it")
    chosen = [("", probe) for probe in _probes(make, supports, limit)] if probes else []
    for label, own in listed.probes.items():
        if not trials.objection(own[0].params, make, supports):
            chosen += [(label, probe) for probe in own]
    if not chosen:
        raise ConvLabError("no case fits what the kernel supports; loosen it, or give other layers")
    if folder.is_file() or any(folder.glob("*")):
        raise ConvLabError(
            f"{folder} is not an empty folder, and old results in it could be taken for new ones; "
            "choose another, or empty it"
        )
    paths: list[Path] = []
    owners: dict[str, list[str]] = {label: [] for label in listed.probes}
    try:
        for label, probe in chosen:
            if case := _answerable(make, probe):
                paths.append(folder / f"case-{len(paths):04}")
                _write(paths[-1], case, writer)
                owners.get(label, []).append(paths[-1].name)
        # Last, so that an export which was cut short has no manifest and cannot be judged.
        manifest = {"format": "convlab-cases", "version": files.VERSION}
        manifest |= {name: getattr(make, name) for name in _OPTIONS}
        manifest |= {"precision": asdict(make.precision), "reference": bool(reference)}
        contents = {"cases": [p.name for p in paths], "layers": owners, "leftOut": listed.left_out}
        files.write_json(folder / "manifest.json", manifest | files.fused_keys(make) | contents)
    except BaseException:
        for path in paths:
            shutil.rmtree(path, ignore_errors=True)
        raise
    return paths


def _probes(make: CaseMaker, supports: Supports, limit: int | None) -> list[Probe]:
    probes, chosen = Probes(make, supports), []
    for probe in probes:
        if not supports.objection(probe.params):
            probes.accept()
            chosen.append(probe)
    count = len(chosen) if limit is None else min(whole_number("limit", limit, 1), len(chosen))
    return [chosen[index] for index in np.arange(count) * len(chosen) // max(count, 1)]


def _answerable(make: CaseMaker, probe: Probe) -> Case | None:
    if probe.style == "again":  # a file cannot be the same array twice
        probe = probe._replace(style="digits", draw=probe.draw + 1)
    try:
        case = make(*probe)
        return case if not make.reference or case.expected is not None else None
    except NotImplementedError:  # the user's reference skips it
        return None


def _write(folder: Path, case: Case, writer: files.CaseWriter) -> None:
    folder.mkdir(parents=True)
    if case.promise.reference and not case.has_usual_shape:
        raise ConvLabError(
            f"the reference gives shape {case.expected.shape} for {case.params!r}, but a case's "
            "files have the convolution's own shapes; verify this kernel from Python"
        )
    operands, keywords = case.arguments()
    keywords |= {"views": case.views, "style": case.style, "seed": case.seed}
    writer.write(folder, case.params, operands, keywords)
    if case.promise.has_function:
        answer = np.stack(np.broadcast_arrays(case.expected, case.tolerance))
        replace_file(folder / ANSWER, files.as_bytes(answer, "float64", "npy"))


def judge_cases(
    folder: str | PathLike, *, activation: Any = None, reference: Kernel | None = None
) -> Verdict:
    """Judge the results that a kernel wrote into the folders that `export_cases` made.

    Functions cannot be saved, so their answers were. Give the same `activation` or `reference`
    again for a fuller diagnosis.
    """
    path = Path(folder) / "manifest.json"
    manifest = files.read_json(path, _Manifest)
    with refusals_at(path):
        bench = Bench(None, _maker(manifest, activation, reference), Supports())
    skips: dict[str, str] = {}
    doubts: dict[str, str] = {}
    for name in manifest.cases:
        try:
            trial = _judge_folder(Path(folder) / name, bench.make)
        except NotImplementedError as refusal:
            bench.skip(skips.setdefault(name, str(refusal)))
        else:
            trial = bench.record(replace(trial, message=f"{name}: {trial.message}"))
            doubts |= {} if trial.case.has_special_values else {name: trial.doubt}

    def why_unchecked(names: list[str]) -> str:
        own = [doubts[name] for name in names if name in doubts]
        if skipped := skips.keys() & names:
            return skips[min(skipped)]
        if not own or not set(names) <= set(manifest.cases):
            return "not exported"
        return own[0] if all(own) else ""

    missed = unchecked_layers({label: why_unchecked(own) for label, own in manifest.layers.items()})
    unread = [trial.message for trial in bench.failures if trial.got is None]
    notes = [f"No usable result: {some(unread, MOST_NAMED)}."] * bool(unread)
    verdict = Verdict.of(bench, missed + manifest.left_out, is_complete=not missed)
    return replace(verdict, notes=(*verdict.notes, *notes))


def _maker(manifest: _Manifest, activation: Any, reference: Kernel | None) -> CaseMaker:
    is_function = (saved := manifest.activation) == files.FUNCTION
    if reference and not manifest.reference:
        raise ConvLabError("these cases have no reference; export them again with it")
    if activation and not is_function and activation_of(activation) != activation_of(saved):
        raise ConvLabError(f"these cases have activation={saved!r}; leave yours out")
    return CaseMaker(
        precision=Precision(**manifest.precision.model_dump()),
        activation=(activation or _not_at_hand) if is_function else saved,
        reference=(reference or _not_at_hand) if manifest.reference else None,
        **{name: getattr(manifest, name) for name in (*_OPTIONS, "padding_mode", "quantization")},
    )


def _not_at_hand(*_: Any, **__: Any) -> Any:
    raise NotImplementedError


def _judge_folder(folder: Path, make: CaseMaker) -> Trial:
    described = files.read_json(folder / "case.json", files.CaseFile)
    with refusals_at(folder / "case.json"):
        params = ConvParams.from_dict(described.params)
        require_room(params, f"judging {folder.name}", WORKING_COPIES)
        if described.operation != make.operation:
            raise ConvLabError("this case is from another export; export the cases again")
        try:
            operands, out = described.read_operands(folder, params)
            answer = files.read_npy(folder / ANSWER) if make.has_function else None
        except KernelFailure as failure:
            raise ConvLabError(f"{failure}; export the cases again") from None
        case = _captured(params, make, operands, described.q, out, described.data)
    views = tuple(entry.view for entry in described.operands if entry.view)
    seed = make.seed if described.seed is None else described.seed
    case = replace(case, seed=seed, views=views)
    if answer is not None:
        vars(case).update(expected=answer[0], tolerance=answer[1])  # as if they had been worked out
    try:
        return judge(case, described.read_result(folder))
    except KernelFailure as failure:
        return Trial(case, None, failure.kind, str(failure))
