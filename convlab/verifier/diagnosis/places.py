"""Names that are read from where a kernel is wrong: in the padding, at a block's end, at a seam.

The products tell exactly where that is. A captured case has only its wrong values to go by.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np

from convlab._support import some
from convlab.conv import Array, ConvParams, reference
from convlab.conv.padding_modes import filled
from convlab.verifier.cases import NEUTRAL, Size, peak, uses
from convlab.verifier.cases.layers import spans
from convlab.verifier.diagnosis.evidence import Blocked, Evidence, Explanation
from convlab.verifier.diagnosis.sums import split_reduction
from convlab.verifier.kernels.trials import UNWRITTEN, Trial, differs, fails, passes
from convlab.verifier.products.measuring import measure
from convlab.verifier.products.table import ONE, whole

POWERS = tuple(2**power for power in range(1, 11))
BLOCKS = (*POWERS, 3, 5, 6, 7, 9, 10, 12, 14, 20, 24, 28, 48, 96, 100, 192)
STRETCHES = (23, 141, 531)  # past each usual block, and a multiple of none above 3
MOST_PAIRS = 12  # of blockings to try
SAMPLED = 64  # wrong elements of each failure, to hold a blocking against
CLEAR_SHARE = 0.4  # of a region must be wrong, where no experiment can back a name up
BORDER_SHARE = 0.2  # a fault on one side of one axis spares the rest of the border
BEYOND_BLOCKS, LEAST_LIMIT = 4096, 127  # no block is as long as the one; a byte holds the other


def overwritten(evidence: Evidence) -> Iterator[Explanation]:
    """Each sum is its last product outside the padding, in the order of either operand."""
    for found, operand in product(filter(None, [evidence.products]), (1, 2)):
        lasts = {term[0]: term for term in sorted(whole(found.due), key=lambda t: t[operand])}
        is_last = set(whole(found.added)) == set(lasts.values())
        is_last &= 0 < len(lasts) <= len(found.miscounted)
        if is_last and not any(split_reduction(evidence)):  # a last slice may be one term long
            yield Explanation("sum-overwritten", "only the last terms of each sum are left", True)


def wiring(evidence: Evidence) -> Iterator[Explanation]:
    """Names that the products decide on their own."""
    if not (found := evidence.products):
        return
    added, sums = found.extras + found.strays, {term[0] for term in whole(found.due)}
    spread = {"forward": "input_dilation", "input_gradient": "stride"}.get(found.operation, "")
    if found.miscounted and not added and spread and evidence.all_use(spread):
        if max(sums) > max(whole(found.added), default=[-1])[0]:
            yield Explanation("output-padding-as-zeros", "the last results get no products", True)
    elif found.miscounted or found.wrong_bias or any(map(found.partner, added)):
        return
    elif all(found.added[term] == UNWRITTEN and term[0] in sums for term in added):
        yield Explanation("stale-output", "it adds to memory that it never cleared", True)
    elif found.extras and evidence.all_use("input_padding"):
        yield Explanation("border-overread", "it reads the input in place of padding", True)
    elif not found.extras and all(term[2] != ONE or term[0] not in sums for term in added):
        yield Explanation("padding-value", "the padding holds a number", True)


def wrong_border(evidence: Evidence) -> Iterator[Explanation]:
    """Without products, as when the padding holds junk: only results that meet it are wrong."""
    if evidence.products or not evidence.has_values or evidence.make.operation != "forward":
        return
    is_clear = False
    for trial in evidence.failures:
        rest, inside = filled(trial.params, np.ones(trial.params.input_shape), "zeros")
        if not np.isfinite(trial.error).all():  # NaN gets through the holes of a dilated kernel
            plain = {name: [off] * rest.rank for name, off in NEUTRAL.items() if "kernel" in name}
            rest = rest.replace(kernel=spans(rest), **plain)
        border = reference.forward(rest, 1 - inside, np.ones(rest.weights_shape)) > 0
        if (trial.wrong & ~border).any():
            return
        is_wide = np.count_nonzero(trial.result[trial.wrong]) >= max(BORDER_SHARE * border.sum(), 2)
        is_clear |= bool(is_wide) and not border.all() and not uses(trial.params, "input_dilation")
    if all(map(_overreads, evidence.sample[-2:])):
        yield Explanation("border-overread", "in place of padding it reads what is next in memory")
    elif is_clear:
        yield Explanation("padding-value", "only results that meet the padding are wrong")


def _overreads(trial: Trial) -> bool:
    """Whether a wrong value is what it would be if rows ran on into their neighbours."""
    case, params = trial.case, trial.params
    (lower, upper), x = params.input_padding[-1], case.operands[0]
    if uses(params, "input_dilation") or uses(params, "input_truncation"):
        return False
    offsets = np.arange(x.size).reshape(x.shape)[..., :1] + np.arange(-lower, x.shape[-1] + upper)
    rows = x.take(offsets, mode="clip")
    rest = params.replace(field=rows.shape[2:], input_padding=[*params.input_padding[:-1], (0, 0)])
    wrong = case.finished(case.with_bias(case.convolved(rest, rows, case.operands[1])))
    is_met = trial.wrong & ~differs(trial.result, wrong, peak(case.tolerance))
    return is_met.sum() >= trial.wrong.sum() / 2


def tile_remainder(evidence: Evidence) -> Iterator[Explanation]:
    """Right whenever a size is a multiple of some block, and otherwise wrong only in the rest."""
    bench, start = evidence.bench, evidence.failures[0]
    loops = results = evidence.result_loops
    # A sum's remainder has no place in the result, so a fault of rare values could pass for one.
    if bench.is_live and (evidence.products or not evidence.has_values):
        loops = results + evidence.summed_loops
    trials = [evidence.resized({loop.size: n}) for loop in loops for n in STRETCHES]
    wide = [loop for loop in results if loop.size.name not in ("batch", "groups")]
    trials.append(evidence.resized({loop.size: 37 for loop in wide}))
    failures = evidence.failures + [trial for trial in trials if trial and trial.failed]
    # The smallest case may be one block of any length, with one left over.
    blocks = {*BLOCKS, *(max(loop.length(start.params) - 1, 2) for loop in loops)}
    in_rest = {}
    for loop in loops:
        places, lengths = np.hstack([_spots(trial, loop, loop in results) for trial in failures])
        for block in blocks if bench.is_live else POWERS[1:]:
            if block < lengths.max():  # or nothing shows that there are blocks
                in_rest[loop, block] = places >= lengths - lengths % block
    cuts = sorted(in_rest, key=lambda cut: cut[1])
    fitting: list[tuple] = [(cut,) for cut in cuts if in_rest[cut].all()]
    # A matrix product may have a remainder along two loops at once.
    others = [cut for cut in cuts if cut[0] in wide and cut[1] in POWERS and (cut,) not in fitting]
    pairs = (two for two in combinations(others, 2) if two[0][0].size != two[1][0].size)
    both = [two for two in pairs if bench.is_live and (in_rest[two[0]] | in_rest[two[1]]).all()]
    for each in fitting + sorted(both, key=lambda two: two[0][1] + two[1][1])[:MOST_PAIRS]:
        if _is_periodic(evidence, each) or any(_fills_rest(evidence, *each[0])):
            words = " and ".join(f"{block} {loop.label}" for loop, block in each)
            yield Explanation("tile-remainder", f"only what blocks of {words} leave over is wrong")
            return


def _spots(trial: Trial, loop: Blocked, is_of_result: bool) -> Array:
    """Where some wrong elements lie in a loop, over its length. If that is unknown, at its end."""
    lengths = np.full(SAMPLED, loop.length(trial.params))
    if trial.kind != "values" or not is_of_result:
        return np.array([lengths - 1, lengths])
    places = loop.places(trial.params)[trial.wrong]
    return np.array([places[np.linspace(0, len(places) - 1, SAMPLED, dtype=int)], lengths])


def _fills_rest(evidence: Evidence, loop: Blocked, block: int) -> Iterator[bool]:
    """Whether a captured result has a whole block right, and much of what is left wrong."""
    for trial in evidence.failures if evidence.has_values and not evidence.bench.is_live else ():
        length = loop.length(trial.params)
        rest = trial.wrong.size * (length % block) / length
        yield length > block and trial.wrong.sum() >= max(CLEAR_SHARE * rest, 2)


def _is_periodic(evidence: Evidence, cuts: Sequence[tuple[Blocked, int]]) -> bool:
    """Two, three and four whole blocks must be right, and a remainder after them wrong again."""

    def run(more: int, draw: int, left: int) -> Trial | None:
        sizes = {}
        for index, (loop, block) in enumerate(cuts):
            count, rest = divmod(loop.size.of(evidence.failures[0].params), block)
            # Each loop has a turn at being the longest, or any fault that spares squares would fit.
            lead = 2 * (len(cuts) > 1 and index == more % 2)
            sizes[loop.size] = (max(count, 1) + more + lead) * block + rest * left
        return evidence.resized(sizes, draw)

    # A fault that needs rare values can fall into the pattern by chance, but not on fresh data.
    rounds = list(product((1, 2, 3), (0, 1)))
    if any(fails(run(*each, 0)) for each in rounds) or not passes(run(1, 0, 0)):
        return False
    failed = [trial for each in rounds[:4] if (trial := run(*each, 1)) and trial.failed]
    if cuts[0][0] in evidence.result_loops:  # whole blocks stay right, or any odd-size fault fits
        failed = [trial for trial in failed if trial.kind != "values" or trial.wrong.mean() < 2 / 3]
    return len(failed) > (1 if evidence.products else 3)


def size_limit(evidence: Evidence, least: int = BEYOND_BLOCKS) -> Iterator[Explanation]:
    """Right up to some length of a loop, and wrong at every length beyond it."""
    bench, failures = evidence.bench, evidence.failures
    # Beyond any block, a size is evidence enough. Otherwise the errors must start at the limit.
    is_vast = bench.is_live and least == BEYOND_BLOCKS
    for loop in evidence.result_loops + evidence.summed_loops * is_vast:
        limit = min(loop.length(trial.params) for trial in failures) - 1
        limit = limit if is_vast or limit < least else _start_of_errors(evidence, loop)
        longest = max(map(loop.length, bench.passes), default=limit)
        if limit >= least and limit / 2 <= longest <= 1.15 * limit:
            yield Explanation("size-limit", f"it is wrong beyond about {limit:,} {loop.label}")
            return
    fewest = min(trial.params.macs for trial in failures)
    if is_vast and fewest >= 2**15 and failures[0].case.style == "digits":
        yield Explanation("size-limit", f"it is wrong only from about {fewest:,} products on")


def _start_of_errors(evidence: Evidence, loop: Blocked) -> int:
    """The place in the loop from which most results are wrong, in all the failures. Or 0."""
    spots = [(loop.places(trial.params), trial.wrong) for trial in evidence.failures]
    start = min(int(places[wrong].min()) for places, wrong in spots) if evidence.has_values else 0
    # An activation or a lucky zero can hide many errors, but not nearly all.
    return start * (np.median([wrong[places >= start].mean() for places, wrong in spots]) > 1 / 3)


def halo_seam(evidence: Evidence) -> Iterator[Explanation]:
    """Wrong only across cuts through the field, along an axis where windows overlap."""
    is_captured = not evidence.bench.is_live and evidence.has_values
    for trial in evidence.failures if is_captured else evidence.failures[: bool(evidence.products)]:
        for axis in (axis for axis, span in enumerate(spans(trial.params)) if span > 1):
            if seams := _seen_seams(trial, axis) if is_captured else _seams(evidence, axis):
                yield Explanation("halo-seam", f"axis {axis} goes wrong at {some(seams, 4)}")
                return


def _seams(evidence: Evidence, axis: int) -> list[int]:
    start, size = evidence.failures[0].params, Size("output_field", axis)
    length = size.of(start)
    found = measure(evidence.bench, size.at_least(start, 3 * length + 11))
    wrong = np.zeros(size.of(found.params), bool)
    wrong[found.coordinates(whole(found.faulty))["output"][2 + axis]] = True
    # Tiles that step too far are right in the first, and wrong in all the others.
    is_adrift = 2 < length < LEAST_LIMIT and wrong.argmax() >= 2 and wrong[length:].mean() > 0.9
    return [int(wrong.argmax())] if is_adrift else _bands(wrong, found.params, axis)


def _seen_seams(trial: Trial, axis: int) -> list[int]:
    if trial.case.operation == "weight_gradient" or trial.wrong.sum() < 2:
        return []
    share = trial.wrong.mean(axis=tuple(np.delete(range(trial.wrong.ndim), 2 + axis)))
    # Seams across other axes put a few errors at every position along this one.
    wrong = share > (share.min() + share.max()) / 2 if share.min() else share > 0
    bands = _bands(wrong, trial.params, axis)
    return bands if bands and share[wrong].mean() > 1.5 * share[~wrong].mean() + 0.25 else []


def _bands(wrong: Array, params: ConvParams, axis: int) -> list[int]:
    """Where narrow, evenly spaced bands of wrong positions start, away from the borders."""
    edges = np.flatnonzero(np.diff(wrong, prepend=False, append=False))
    starts, stops, settings = edges[::2], edges[1::2], params.settings[axis]
    reach = spans(params)[axis] * settings.input.dilation
    inner = starts[(starts > 0) & (stops < len(wrong))]
    if not len(inner) or inner[-1] < reach or inner[0] > len(wrong) - 2 * reach:
        return []
    gaps = np.diff(inner) if len(inner) > 1 else np.array([len(wrong)])
    # With the rhythm of a stride, one tap that is wrong everywhere would look the same.
    is_wide = np.median(gaps) > max(settings.stride, settings.input.dilation, 2)
    is_even = np.mean(np.abs(gaps - np.median(gaps)) <= 1) >= 0.7
    return inner.tolist() if is_wide and is_even and max(stops - starts) <= 2 * reach else []


def output_size(evidence: Evidence) -> Iterator[Explanation]:
    """Right values, but too many or too few of them along the field."""
    for trial in evidence.failures:
        got, expected, rank = trial.got, trial.expected, trial.params.rank
        if got is None or trial.kind != "shape" or got.shape[:-rank] != expected.shape[:-rank]:
            return
        shared = tuple(map(slice, np.minimum(got.shape, expected.shape)))
        if differs(got[shared], expected[shared], peak(trial.case.tolerance)).any():
            return
    otherwise = Explanation("output-size-rule", "the values are right, but not how many there are")
    # A stride that is rounded wrongly repeats as blocks do.
    yield otherwise if evidence.all_use("stride") else next(tile_remainder(evidence), otherwise)
