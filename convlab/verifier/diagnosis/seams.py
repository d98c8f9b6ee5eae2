"""Wrong seams between the blocks of a field, told from where the result is wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from convlab._support.wording import some
from convlab.conv.operations import Array
from convlab.conv.padding_modes import can_fill
from convlab.verifier.cases.case import Case
from convlab.verifier.cases.layers import NEUTRAL, keywords, spans, uses, with_room
from convlab.verifier.cases.precision import peak
from convlab.verifier.diagnosis.borders import WITNESSES, is_wrong_only_at_border
from convlab.verifier.diagnosis.names import Explanation
from convlab.verifier.diagnosis.variants.settings import SOME_AXES
from convlab.verifier.kernels.bench import Bench
from convlab.verifier.kernels.trials import Trial, differs, fails

MOST_LINES = 8  # (failure, axis) pairs to look along, the longest first
# A weight gradient's positions are found by bisection, with a run for each step.
MOST_BISECTED_LINES, LONGEST_BISECTED, MOST_BISECTED_ERRORS = 2, 600, 80
MOST_WRONG = 0.7  # of the positions: beyond this they are no bands, but wrong nearly everywhere
REGULAR = 0.7  # of the gaps between bands must be of the usual length
CONTRAST, LEAST_WRONG = 1.5, 0.25  # a band's share of errors: times the rest's, and then more
GAP_LEEWAY = 20  # a gap may be off by one part in this many, besides one element
TILE_OUTPUTS = (2, 3, 4, 6, 8, 16)  # of Winograd's usual tiles, and of plain blocks
MOST_NAMED = 4


def halo_seam(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """Wrong only in narrow bands across the field, and only if the kernel is wider than 1."""
    if any(trial.kind != "values" for trial in failures):
        return
    if all(max(spans(trial.params), default=1) == 1 for trial in failures):
        return
    if bench.is_live and all(map(is_wrong_only_at_border, failures)):
        return
    lines = [(trial, axis) for trial in failures for axis in range(trial.params.rank)]
    lines = [(trial, axis) for trial, axis in lines if spans(trial.params)[axis] > 1]
    lines.sort(key=lambda line: -line[0].params.field[line[1]])
    if bench.make.operation == "weight_gradient":  # each position costs a run of its own
        lines = [
            (trial, axis) for trial, axis in lines if trial.params.field[axis] < LONGEST_BISECTED
        ]
        lines = lines[:MOST_BISECTED_LINES]
    for trial, axis in lines[:MOST_LINES]:
        seams = _seams(bench, trial, axis)
        if seams and _recur(bench, trial, axis) and not _fails_without_halo(bench, trial, seams):
            places = some(seams, MOST_NAMED)
            evidence = f"on a field of {trial.params.field}, axis {axis} is wrong only at {places}"
            yield Explanation("halo-seam", evidence)
            return


def misstepped_tiles(bench: Bench, failures: Sequence[Trial]) -> Iterator[Explanation]:
    """Tiles of the input do not overlap, so later outputs come from further on."""
    is_plain = all(not uses(t.params, name) for t in failures for name in ("stride", "input_flip"))
    if bench.make.operation != "forward" or bench.make.fusion.reference or not is_plain:
        return
    for outputs, axes in product(TILE_OUTPUTS, SOME_AXES.values()):
        witnesses = 0
        for trial in failures:
            if (count := _misstepped(trial, outputs, axes)) is None:
                break
            witnesses += count
        else:
            if witnesses >= (WITNESSES if bench.is_live else 2):
                evidence = f"tiles of {outputs} outputs step by the size of their input"
                yield Explanation("halo-seam", evidence)
                return


def _misstepped(trial: Trial, outputs: int, axes: slice) -> int | None:
    """How many wrong values that accounts for, or None if it mispredicts one within the input."""
    case, params = trial.case, trial.params
    if trial.got is None or trial.kind != "values":
        return None
    places = [np.arange(size) for size in params.output_field]
    for axis in range(params.rank)[axes]:
        places[axis] += places[axis] // outputs * (spans(params)[axis] - 1)
    beyond = [max(at[-1] + 1 - size, 0) for at, size in zip(places, params.output_field)]
    padding = [(low, high + more) for (low, high), more in zip(params.input_padding, beyond)]
    longer = replace(case, params=params.replace(input_padding=padding))
    if not can_fill(longer.params, case.fusion.padding_mode):
        return 0
    moved: Any = np.ix_(*places)
    is_other = differs(trial.got, longer.expected[..., *moved], peak(case.tolerance))
    inside: Any = np.ix_(*(at < size for at, size in zip(places, params.output_field)))
    return (
        None
        if is_other[..., *inside].any()
        else int((trial.wrong & ~is_other & (trial.got != 0)).sum())
    )


def _seams(bench: Bench, trial: Trial, axis: int) -> list[int]:
    """Where the narrow bands of wrong positions start, if that is what the errors look like."""
    wrong = _wrong_positions(bench, trial, axis)
    edges = np.flatnonzero(np.diff(wrong, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    settings = trial.params.settings[axis]
    reach = 2 * spans(trial.params)[axis] * settings.input.dilation
    inner = starts[(starts > 0) & (stops < len(wrong))]
    if not len(inner) or max(stops - starts) > reach or wrong.mean() > MOST_WRONG:
        return []
    # Blocks are all of one length, give or take one; lucky data can hide a seam or move its start.
    gaps = np.diff(inner)
    if len(gaps) and np.median(gaps) <= max(settings.stride, settings.input.dilation):
        return []  # with this rhythm, one tap that is wrong everywhere would look the same
    gaps = gaps[gaps >= min(reach // 2, peak_gap := int(np.max(gaps, initial=0)))]
    is_even = (
        not len(gaps)
        or np.mean(np.abs(gaps - np.median(gaps)) <= 1 + peak_gap // GAP_LEEWAY) >= REGULAR
    )
    is_border = inner[0] > len(wrong) - reach or inner[-1] < reach // 2
    return inner.tolist() if is_even and not is_border else []


def _recur(bench: Bench, trial: Trial, axis: int) -> bool:
    """Whether fresh data goes wrong in the same places. Chance can make a band out of any fault."""
    if trial.case.operation == "weight_gradient":
        return True
    before = _wrong_positions(bench, trial, axis)
    if not bench.is_live:  # there is no fresh data, so the bands have to stand out
        wrong = np.moveaxis(trial.wrong, 2 + axis, -1)
        return wrong[..., before].mean() > CONTRAST * wrong[..., ~before].mean() + LEAST_WRONG
    for draw in (1, 2):
        fresh = bench.try_out(trial.params, trial.case.style, draw)
        if not fresh or fresh.kind != "values":
            return False
        again = _wrong_positions(bench, fresh, axis)
        if (before & again).sum() <= (before | again).sum() / 2:
            return False
    return True


def _wrong_positions(bench: Bench, trial: Trial, axis: int) -> Array:
    case = trial.case
    if case.operation != "weight_gradient":
        along = np.moveaxis(trial.wrong, 2 + axis, 0)
        share = along.reshape(len(along), -1).mean(axis=1)
        # Seams across other axes put a few errors at every position along this one.
        return share > (share.min() + share.max()) / 2 if share.min() else share > 0
    # A weight gradient has no positions. Find the bad ones by silencing the rest, half at a time.
    wrong = np.zeros(case.params.output_field[axis], bool)
    runs = [range(len(wrong))]
    while runs and bench.is_live and wrong.sum() < MOST_BISECTED_ERRORS:
        run = runs.pop()
        if fails(bench.ask(_only_positions(case, axis, run))):
            wrong[run.start] |= len(run) == 1
            runs += [run[len(run) // 2 :], run[: len(run) // 2]] * (len(run) > 1)
    return wrong[: runs[-1].start] if runs else wrong


def _only_positions(case: Case, axis: int, positions: range) -> Case:
    kept = np.isin(np.arange(case.params.output_field[axis]), positions)
    return case.scaled(1, kept.reshape((-1,) + (1,) * (case.params.rank - 1 - axis)))


def _fails_without_halo(bench: Bench, trial: Trial, seams: list[int]) -> bool:
    """Whether the fault is still there when no block needs anything from its neighbours."""
    params = trial.params
    if len(seams) == 1:  # one band proves little: a lost halo loses nothing if the input is zero
        is_band = trial.case.operation == "weight_gradient" or trial.wrong.sum() > 1
        if fails(bench.ask(trial.case.scaled(0, np.array(0.0)))) or not (is_band or bench.is_live):
            return True
    plain = {name: [NEUTRAL[name]] * params.rank for name in NEUTRAL if "stride" not in name}
    pointwise = with_room(keywords(params) | plain | {"kernel": (1,) * params.rank})
    return fails(bench.try_out(pointwise))
