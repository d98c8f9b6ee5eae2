"""Write cases to a folder for a kernel that runs elsewhere, and judge what it writes back."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from convlab._support import ConvLabError, flag, refusals_at, some, whole_number
from convlab._support.files import replace_file
from convlab._support.validation import Count, Flag, Schema
from convlab.conv import ConvParams, Quantization
from convlab.conv.activations import activation_of
from convlab.conv.operations import require_room
from convlab.verifier.captures import captured_case
from convlab.verifier.cases import Case, CaseMaker, Precision
from convlab.verifier.cases.layers import WORKING_COPIES, Supports
from convlab.verifier.checking import Listed, unchecked_layers
from convlab.verifier.kernels import case_files as files
from convlab.verifier.kernels import trials
from convlab.verifier.kernels.trials import Bench, Kernel, KernelFailure, Trial, judge
from convlab.verifier.probes.stages import Probe, Probes
from convlab.verifier.verdict import Verdict

ANSWER = "answer.npy"  # the expected result and its tolerance, if they came from the user's code
MOST_NAMED = 10
_OPTIONS = ("operation", "seed", "bias", "strided", "out")  # that a manifest holds as given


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
            chosen += [(label, probe) for probe in own if probe.style not in make.faint_styles]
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
        contents = {"cases": [p.name for p in paths], "layers": owners, "leftOut": listed.left_out}
        files.write_json(folder / "manifest.json", _described(make) | contents)
    except BaseException:
        for path in paths:
            shutil.rmtree(path, ignore_errors=True)
        raise
    return paths


def _probes(make: CaseMaker, supports: Supports, limit: int | None) -> list[Probe]:
    probes, chosen = Probes(make, supports), []
    for probe in probes:
        if not supports.objection(probe.params):
            probes.accepted = True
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


def _described(make: CaseMaker) -> dict[str, Any]:
    return {
        "format": "convlab-cases",
        "version": files.VERSION,
        **{name: getattr(make, name) for name in _OPTIONS},
        "precision": asdict(make.precision),
        "reference": bool(make.reference),
        **files.fused_keys(make),
    }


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
        case = captured_case(params, make, operands, described.q, out, described.data)
    views = tuple(entry.view for entry in described.operands if entry.view)
    seed = make.seed if described.seed is None else described.seed
    case = replace(case, seed=seed, views=views)
    if answer is not None:
        vars(case).update(expected=answer[0], tolerance=answer[1])  # as if they had been worked out
    try:
        return judge(case, described.read_result(folder))
    except KernelFailure as failure:
        return Trial(case, None, failure.kind, str(failure))
