"""Count what plans and runs compute and move: products, sums and bytes, over all their tiles."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from convlab._support import ConvLabError, one_of, require_memory, some
from convlab.conv import BYTES, TENSORS
from convlab.networks.compiling.network import CompiledNode, Figures
from convlab.networks.network import Network
from convlab.networks.planning import NetworkPlan
from convlab.planner import Effort, MultiPlan, Plan, Step, Target
from convlab.planner.schedule import steps
from convlab.planner.schedule.scheme import Work
from convlab.simulator import MatmulRun, MultiRun, Run, Tiling, Trace, TrainingStep
from convlab.simulator.fast.program import trace_of

TENSOR_NAMES = TENSORS["forward"]
HOLD_THEIR_WEIGHTS = ("AMP", "SLIC")  # other methods read a weight again for every product
HOST_BYTES, HOST_BYTES_IF_MOVED = 384, 1024  # of this computer, for a serial step on one tile


@dataclass(frozen=True)
class Counts:
    """Totals over all tiles. They add up, for work that is done one piece after another."""

    cycles: int = 0
    macs: int = 0  # between real elements
    cycles_at_peak: float = 0  # what those would take if no unit on the target ever waited
    multiplications: Counter[str] = field(default_factory=Counter)  # by type; zeros included
    additions: Counter[str] = field(default_factory=Counter)
    memory_bytes: int = 0  # read from the tiles' own memories, or written to them
    exchange_bytes: int = 0  # received, so a value counts once for every tile that listens
    tensor_bytes: Counter[str] = field(default_factory=Counter)  # a gradient has its tensor's name

    def __add__(self, other: "Counts") -> "Counts":
        names = (each.name for each in fields(self))
        return Counts(*(getattr(self, name) + getattr(other, name) for name in names))

    def dram_bytes(self, off_chip: Iterable[str]) -> int:
        """The least traffic for tensors that live off the chip: each crosses its edge once."""
        return sum(self.tensor_bytes[name] for name in off_chip)


def tensors_named(off_chip: Any) -> tuple[str, ...]:
    """True is all three tensors, and False is none."""
    if isinstance(off_chip, bool | np.bool_):
        return TENSOR_NAMES if off_chip else ()
    if not isinstance(off_chip, Iterable):
        raise ConvLabError(f"off_chip must be true, false or names of tensors, not {off_chip!r}")
    names = [off_chip] if isinstance(off_chip, str) else off_chip
    chosen = {one_of("off_chip tensor", name, TENSOR_NAMES) for name in names}
    return tuple(name for name in TENSOR_NAMES if name in chosen)


@lru_cache(maxsize=1024)  # networks repeat their layers, and widgets their plans
def plan_counts(plan: Plan) -> Counts:
    """A plan's estimate follows only its busiest tile, so trace all of them, without values."""
    each = HOST_BYTES_IF_MOVED if Effort.MOVE in plan.scheme.efforts else HOST_BYTES
    require_memory("counting what this plan moves", each * plan.partition.steps * plan.target.tiles)
    return replace(traced(trace_of(plan), plan), cycles=plan.cycles)


def traced(trace: Trace, *plans: Plan) -> Counts:
    """All that a trace moves, and what the tiles do in those of the plans' steps that it has."""
    # What is sent is read from one memory, and written to every memory that receives it.
    sent = sum(int(np.sum(event.sent)) for event in trace.events)
    received = sum(int(np.sum(event.received)) for event in trace.events)
    total = Counts(trace.total_cycles, memory_bytes=sent + received, exchange_bytes=received)
    for plan in (plan for plan in plans if not plan.is_empty):
        by_step = step_counts(plan)
        total += Counts(
            macs=plan.params.macs,
            cycles_at_peak=plan.share_of_peak * plan.cycles,
            tensor_bytes=Counter(dict(zip(TENSORS[plan.operation], plan.request.tensor_bytes))),
        )
        total = sum((by_step[step] for step in by_step.keys() & trace.steps), total)
    return total


def step_counts(plan: Plan) -> dict[Step, Counts]:
    """For each step that is no exchange, its work on all tiles and in all serial steps."""
    scheme, request, splits, tiling = plan.scheme, plan.request, plan.partition, Tiling(plan)
    problem, vertex, travelling = scheme.form.problem, scheme.vertex, BYTES[scheme.travel_type]
    works = [tiling.work(step) for step in range(splits.steps)]
    blocks = sum(int(np.sum(scheme.input_block(w) + scheme.weights_block(w))) for w in works)
    operands = problem.input_elements, problem.weight_elements
    sliced = operands[1] if splits.out_serial > 1 else sum(operands)
    outputs, results = int(scheme.partials_block(scheme.whole)), request.elements[2]
    sums = outputs * splits.in_serial  # each serial step over the input channels makes them anew

    counts = {
        steps.DILATE: _touching(request.problem.input_elements, 2 * request.input_bytes),
        steps.SLICE: _touching(sliced, 2 * request.input_bytes),
        steps.CAST_OPERANDS: _touching(blocks, request.input_bytes + BYTES[vertex.input_type]),
        steps.CONVOLVE: sum((_convolving(plan, work) for work in works), Counts()),
        steps.ACCUMULATE: _adding(sums, vertex.partials_type),
        steps.STORE: _touching(outputs, 2 * request.output_bytes),
        steps.CAST_RESULT: _touching(outputs, scheme.partials_bytes + request.output_bytes),
        steps.WRITE_ZEROS: _touching(request.idle[2], request.output_bytes),
        steps.rearranging(request.names[2])[1]: _touching(results, 2 * request.output_bytes),
        steps.UPDATE: _adding(results, plan.params.output_type),
    }
    for which, role in enumerate(scheme.roles):
        _, copy = scheme.rearranging_steps(which)
        counts[copy] = _touching(operands[role], 2 * request.input_bytes)
    for number, stage in enumerate(scheme.stages(splits.depth)):
        before, after = (sums * int(copies) for copies in stage)
        counts[steps.reducing(number)[1]] = Counts(
            additions=Counter({vertex.partials_type: before - after}),
            memory_bytes=(before + after) * travelling,
        )
    return counts


def _convolving(plan: Plan, work: Work) -> Counts:
    """A pass loads its weights. Each position then brings inputs, and reads and writes its sums."""
    scheme, vertex = plan.scheme, plan.scheme.vertex
    weights = prod(vertex.grouping) * prod(scheme.taps_per_pass)
    inputs = scheme.input_grain * vertex.outer_taps  # a window that slides keeps its older inputs
    sums = vertex.grouping.groups * vertex.grouping.out_channels
    passes = scheme.passes(work)
    streamed = int(np.sum(passes * work.batch * prod(scheme.positions(work))))
    loads = int(np.sum(passes)) if plan.method in HOLD_THEIR_WEIGHTS else streamed
    operand_bytes = (loads * weights + streamed * inputs) * BYTES[vertex.input_type]
    return Counts(
        multiplications=Counter({vertex.input_type: streamed * weights}),
        additions=Counter({vertex.partials_type: streamed * weights}),
        memory_bytes=operand_bytes + 2 * streamed * sums * scheme.partials_bytes,
    )


def _touching(elements: int, bytes_each: int) -> Counts:
    return Counts(memory_bytes=int(elements) * bytes_each)


def _adding(elements: int, kind: str) -> Counts:
    """Read two numbers, and write their sum."""
    return Counts(additions=Counter({kind: elements})) + _touching(elements, 3 * BYTES[kind])


@dataclass(frozen=True)
class Ledger:
    """The counts of some work on one target, and of each of its layers if it has several."""

    target: Target
    total: Counts
    fits: bool
    layers: Mapping[str, "Ledger"] = field(default_factory=dict)
    left_out: Sequence[str] = ()  # what the total lacks, each with the reason

    def warnings(self) -> list[str]:
        """What a reader must know before they trust the total."""
        left_out = some(self.left_out, most=2).rstrip(".")
        sentences = [f"Not counted: {left_out}."] if left_out else []
        if not self.fits:
            too_large = some(name for name, layer in self.layers.items() if not layer.fits)
            sentences.append(f"Does not fit in memory{too_large and f': {too_large}'}.")
        return sentences


def ledger_of(work: Any) -> Ledger:
    match work:
        case Plan():
            return Ledger(work.target, plan_counts(work), work.fits)
        case Run():
            return Ledger(work.plan.target, traced(work.trace, work.plan), work.fits)
        case MatmulRun():
            return ledger_of(work.run)
        case MultiPlan() | MultiRun():  # its members may overlap in time
            members = work.plans if isinstance(work, MultiPlan) else work.runs
            whole = ledger_of({f"conv {number}": each for number, each in enumerate(members)})
            return replace(whole, total=replace(whole.total, cycles=work.cycles), fits=work.fits)
        case TrainingStep():  # which may also send the bias, in a pass that is no run
            whole = ledger_of(work.runs)
            rest = (traced(trace) for name, trace in work.passes.items() if name not in work.runs)
            return replace(whole, total=sum(rest, whole.total), fits=work.fits)
        case NetworkPlan():
            return _network_plan(work)
        case Figures():
            return _in_turn({node.name: _node(node) for node in work.nodes})
        case Mapping():
            return _in_turn({str(name): ledger_of(each) for name, each in work.items()})
        case Sequence() if not isinstance(work, str | Network):
            return ledger_of({f"layer {number}": each for number, each in enumerate(work)})
    raise ConvLabError(
        f"expected a plan, a run, or a network, list or dict of them, not a {type(work).__name__}; "
        "make one with convlab.plan, simulate, plan_network or compile_network"
    )


def _node(node: CompiledNode) -> Ledger:
    """Beside any products, each operation on an element is priced as an addition."""
    bill, kind = node.bill, "float" if node.element_bytes >= 4 else "half"
    additions = Counter({kind: bill.element_operations})
    rest = Counts(additions=additions, memory_bytes=bill.memory_bytes)
    left_out = [f"{node.name} (on the host)"] if node.is_on_host else []
    return Ledger(bill.target, traced(node.trace, *node.plans) + rest, node.fits, {}, left_out)


def _network_plan(planned: NetworkPlan) -> Ledger:
    layers, left_out = dict[str, Ledger](), []
    for each in planned.layers:
        name = each.layer.name
        while name in layers:  # a table may give two layers one name, and neither may be lost
            name += f" #{len(layers)}"
        try:
            if not each.plans:
                raise ConvLabError(each.problem)
            layers[name] = replace(ledger_of(each.plans), layers={}, fits=each.fits)
        except ConvLabError as error:
            left_out.append(f"{name} ({error})")
    return _in_turn(layers, left_out)


def _in_turn(layers: Mapping[str, Ledger], left_out: Sequence[str] = ()) -> Ledger:
    left_out = [*left_out, *(words for layer in layers.values() for words in layer.left_out)]
    if not layers:
        cause = some(left_out, 2) or "no layer was given"
        raise ConvLabError(f"there is nothing to count: {cause}")
    first, *others = dict.fromkeys(layer.target for layer in layers.values())
    if others:
        raise ConvLabError(
            f"work adds up only on one target, but this has {first!r} and {others[0]!r}; "
            "count each by itself"
        )
    total = sum((layer.total for layer in layers.values()), Counts())
    return Ledger(first, total, all(layer.fits for layer in layers.values()), layers, left_out)
