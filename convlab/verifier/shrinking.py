"""Make a failing case as small as it can be while it still fails in the same way."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any

from convlab.conv import ConvParams
from convlab.verifier.cases import COUNTS, NEUTRAL, is_empty, layers, terms, uses, work
from convlab.verifier.cases.layers import PADDING_WORDS, TRIVIAL, has_padding, with_entry
from convlab.verifier.kernels.trials import Bench, Trial

MOST_RUNS = 800
MOST_STEPS, LEAST_RUNS = 60_000_000, 40  # the budget; a large layer may have this many runs' worth
BY_HAND = 32  # terms in a sum
DECIDE_PADDING = {"field", "kernel", "stride", "kernel_dilation", "input_dilation"}
Changes = dict[str, Any]
Move = Callable[[ConvParams], Iterator[Changes]]


def shrink(bench: Bench, start: Trial, plainest: str) -> Trial:
    """Shrink on the plainest data that fails, unless larger numbers make for far fewer of them."""
    best = _descend(bench, _with_data(bench, start, plainest) or start)
    if best.kind == "values" and terms(best.params, best.case.operation) > BY_HAND:
        larger = _with_data(bench, best, "positive")
        shorter = _descend(bench, larger) if larger and larger is not best else best
        return shorter if 2 * work(shorter.params) < work(best.params) else best
    return best


def _with_data(bench: Bench, trial: Trial, style: str) -> Trial | None:
    """The same failure on this kind of data, if it shows there."""
    other = trial if trial.case.style == style else bench.run(trial.params, style)
    return other if other and other.kind == trial.kind else None


def _descend(bench: Bench, start: Trial) -> Trial:
    """Apply each move for as long as it works, and go round again until none does."""
    best, tried = start, {start.params}

    def step(move: Move) -> Trial | None:
        for params in _candidates(best.params, move):
            if params not in tried and len(tried) < MOST_RUNS:
                tried.add(params)
                trial = bench.run(params, best.case.style)
                if trial and _symptom(trial) == _symptom(start):
                    return trial
        return None

    before = None
    with layers.budget(max(MOST_STEPS, LEAST_RUNS * layers.steps(start.params))):
        while best is not before:
            before = best
            for move in MOVES:
                while smaller := step(move):
                    best = smaller
    return best


def _symptom(trial: Trial) -> str:
    """One exception or exit status must not be traded for another on the way down."""
    return trial.message.partition(":")[0] if trial.kind in ("exception", "crash") else trial.kind


def _candidates(params: ConvParams, move: Move) -> Iterator[ConvParams]:
    transposed = uses(params, "input_dilation")
    words = [word for word in PADDING_WORDS[:3] if has_padding(params, word, transposed)]
    for changes in move(params):
        settings = layers.keywords(params) | changes
        options = [layers.build(settings)]
        if "field" not in changes and not is_empty(params):
            options.append(layers.with_room(settings))
        # _keep_only_sizes trades padding for a longer field, so padding again would grow the case.
        if changes.keys() & DECIDE_PADDING and move is not _keep_only_sizes:
            # A kernel that only does "same" padding would skip all of the above.
            options += [layers.repadded(settings, word, transposed) for word in words[:1]]
        # A case in which nothing is multiplied would be another question altogether.
        for option in options:
            if option and is_empty(option) == is_empty(params) and (option.macs or not params.macs):
                yield option


def _below(number: int, least: int) -> list[int]:
    """Smaller numbers, ascending: tiny ones, those at block boundaries, then a bisection."""
    boundaries = {2**power + extra for power in range(number.bit_length()) for extra in (0, 1)}
    halvings = {number - (number >> power) for power in range(1, number.bit_length())}
    chosen = {least, 3, number - 1, number - 2} | boundaries | halvings
    return sorted(value for value in chosen if least <= value < number)


def _drop_axis(params: ConvParams) -> Iterator[Changes]:
    for axis in range(params.rank if params.rank > 1 else 0):
        lists = {name: getattr(params, name) for name in TRIVIAL}
        yield {name: values[:axis] + values[axis + 1 :] for name, values in lists.items()}


def _plain_axis(params: ConvParams) -> Iterator[Changes]:
    """Make a whole axis trivial, where the kernel will not do without it."""
    for axis in range(params.rank):
        yield {n: with_entry(getattr(params, n), axis, off) for n, off in TRIVIAL.items()}


def _switch_off(params: ConvParams) -> Iterator[Changes]:
    return ({name: (off,) * params.rank} for name, off in NEUTRAL.items() if uses(params, name))


def _keep_only_sizes(params: ConvParams) -> Iterator[Changes]:
    """A plain layer with the same output, for faults that depend on nothing but sizes."""
    if any(uses(params, name) for name in NEUTRAL):
        field = [size + taps - 1 for size, taps in zip(params.output_field, params.kernel)]
        yield {name: (value,) * params.rank for name, value in NEUTRAL.items()} | {"field": field}


def _merge_groups(params: ConvParams) -> Iterator[Changes]:
    """For faults that depend on the channels in all, and not on their grouping."""
    if params.groups > 1:
        yield {"groups": 1, "in_channels": params.groups * params.in_channels}
        yield {"groups": 1, "out_channels": params.groups * params.out_channels}


def _one_long_sum(params: ConvParams) -> Iterator[Changes]:
    """Trade taps for channels, for faults that depend on nothing but the length of the sum."""
    single = {name: (value,) * params.rank for name, value in TRIVIAL.items()}
    for taps in (params.kernel, layers.spans(params)):
        if prod(params.kernel) > 1 and params.in_channels * prod(taps) > BY_HAND:
            yield single | {"in_channels": params.in_channels * prod(taps)}


def _reduce_count(params: ConvParams, names: tuple[str, ...]) -> Iterator[Changes]:
    for value in _below(min(getattr(params, name) for name in names), 1):
        yield dict.fromkeys(names, value)


def _reduce_setting(params: ConvParams, name: str) -> Iterator[Changes]:
    values = getattr(params, name)
    if params.rank > 1 and len(set(values)) == 1:  # square layers may have to stay square
        yield from ({name: (smaller,) * params.rank} for smaller in _simpler(values[0]))
    for axis, value in enumerate(values):
        yield from ({name: with_entry(values, axis, smaller)} for smaller in _simpler(value))


def _simpler(value: Any) -> list[Any]:
    if isinstance(value, bool):
        return [False] * value
    if isinstance(value, int):
        return _below(value, 1)
    lower, upper = value
    both = [(lower - cut, upper - cut) for cut in range(min(value), 0, -1)][:4]
    return both + [(n, upper) for n in _below(lower, 0)] + [(lower, n) for n in _below(upper, 0)]


def _reduce_with_field(params: ConvParams) -> Iterator[Changes]:
    """Take one off the kernel or a truncation, and one off the field, so the output stays put."""
    for name in ("kernel", "input_truncation", "output_truncation"):
        for changes in _reduce_setting(params, name):
            moved = [new != old for new, old in zip(changes[name], getattr(params, name))]
            yield changes | {"field": [max(n - cut, 1) for n, cut in zip(params.field, moved)]}


# Sizes go first, because every later run is the quicker for it.
MOVES: tuple[Move, ...] = (
    *(partial(_reduce_count, names=(name,)) for name in COUNTS),
    partial(_reduce_count, names=("in_channels", "out_channels")),
    _merge_groups,
    _drop_axis,
    _plain_axis,
    _switch_off,
    _keep_only_sizes,
    *(partial(_reduce_setting, name=name) for name in ("field", "kernel", *NEUTRAL)),
    _reduce_with_field,
    _one_long_sum,
)
