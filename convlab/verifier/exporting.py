"""Write cases to a folder for a kernel that runs elsewhere, and judge what it writes back."""

from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from convlab._support.errors import ConvLabError
from convlab._support.validation import Count, Flag, Schema, flag, whole_number
from convlab.conv.operations import require_room
from convlab.conv.params import ConvParams
from convlab.verifier.cases.case import STYLES, WORKING_COPIES, Case, CaseMaker
from convlab.verifier.cases.precision import Precision
from convlab.verifier.cases.probes import Probe, Probes
from convlab.verifier.cases.supports import Supports
from convlab.verifier.checking import case_maker, conclude, own_layers
from convlab.verifier.kernels.case_files import (
    VERSION,
    CaseFile,
    Storage,
    check_shapes,
    read_json,
    read_operands,
    read_result,
    write_case,
    write_json,
)
from convlab.verifier.kernels.trials import Bench, KernelFailure, Trial, judge
from convlab.verifier.verdict import Verdict

MOST_NAMED = 10


class _Types(Schema):
    dtype: str
    accumulator: str
    output: str
    inexact: Flag


class _Manifest(Schema):
    format: Literal["convlab-cases"]
    version: int
    operation: str
    seed: Count
    precision: _Types
    bias: Flag
    cases: list[str]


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
    arrays: str = "npy",
    channels_last: bool = False,
    limit: int | None = None,
) -> list[Path]:
    """Write the cases that `verify` would run, a folder each, and return those folders.

    `arrays` is "npy" or "raw". `limit` thins the probes evenly to at most that many.
    """
    folder, supports = Path(folder), Supports.of(supports)
    make, storage = case_maker(operation, precision, bias, seed), Storage.of(arrays, channels_last)
    own = own_layers(layers, flag("probes", probes)).values()
    chosen = _thinned(_supported_probes(make, supports), limit) if probes else []
    chosen += [Probe(p, style) for p in own if not supports.objection(p) for style in STYLES]
    if not chosen:
        raise ConvLabError("no case fits what the kernel supports; loosen it, or give other layers")
    if folder.is_file() or any(folder.glob("*")):
        raise ConvLabError(
            f"{folder} is not an empty folder, and old results in it could be taken for new ones; "
            "choose another, or empty it"
        )
    paths = [folder / f"case-{number:04}" for number in range(len(chosen))]
    for path, probe in zip(paths, chosen):
        case = make(*probe)
        path.mkdir(parents=True)
        write_case(path, case.params, operation, case.operands, make.precision, storage, case.style)
    manifest = {"format": "convlab-cases", "version": VERSION, "operation": operation}
    manifest |= {"seed": make.seed, "precision": asdict(make.precision), "bias": make.bias}
    write_json(folder / "manifest.json", manifest | {"cases": [path.name for path in paths]})
    return paths


def _supported_probes(make: CaseMaker, supports: Supports) -> list[Probe]:
    probes, chosen = Probes(make.operation, supports, make.seed), []
    for probe in probes:
        if not supports.objection(probe.params):
            probes.accept()
            chosen.append(probe)
    return chosen


def _thinned(probes: list[Probe], limit: int | None) -> list[Probe]:
    count = len(probes) if limit is None else min(whole_number("limit", limit, 1), len(probes))
    return [probes[index] for index in np.arange(count) * len(probes) // max(count, 1)]


def judge_cases(folder: str | PathLike) -> Verdict:
    """Judge the results that a kernel wrote into the folders that `export_cases` made."""
    manifest = read_json(Path(folder) / "manifest.json", _Manifest)
    precision = Precision(**manifest.precision.model_dump())
    make = case_maker(manifest.operation, precision, manifest.bias, manifest.seed)
    bench = Bench(None, make, Supports())
    for name in manifest.cases:
        try:
            trial = _judge_folder(Path(folder) / name, precision)
        except NotImplementedError as refusal:
            bench.skips[str(refusal)] += 1
        else:
            bench.record(replace(trial, message=f"{name}: {trial.message}"))
    unread = [trial.message for trial in bench.failures if trial.got is None]
    more = f"; and {len(unread) - MOST_NAMED} more" * (len(unread) > MOST_NAMED)
    notes = [f"No usable result: {'; '.join(unread[:MOST_NAMED])}{more}."] * bool(unread)
    return conclude(bench, notes)


def _judge_folder(folder: Path, precision: Precision) -> Trial:
    described = read_json(folder / "case.json", CaseFile)
    try:
        params = ConvParams.from_dict(described.params)
    except ConvLabError as error:
        raise ConvLabError(f"{folder / 'case.json'}: {error}") from None
    require_room(params, f"judging {folder.name}", WORKING_COPIES)
    check_shapes(described, params, folder / "case.json")
    try:
        operands = read_operands(folder, described)
    except KernelFailure as failure:
        raise ConvLabError(f"{folder}: {failure}; export the cases again") from None
    case = Case(params, described.operation, operands, precision, described.data)
    try:
        return judge(case, read_result(folder, described))
    except KernelFailure as failure:
        return Trial(case, None, failure.kind, str(failure))
