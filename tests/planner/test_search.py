"""The search is exact: brute force, with no bound and no pruning, finds nothing better."""

import itertools
import tracemalloc
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convlab as cl
from convlab.planner.cost.estimate import Estimate
from convlab.planner.methods import METHODS
from convlab.planner.planning import best_plan
from convlab.planner.schedule.partition import Partition, largest_work, useful_splits
from convlab.planner.search import bounds, candidates
from convlab.planner.search.candidates import Obstacles
from convlab.planner.search.space import CHANNELS
from tests.strategies import TYPES, any_plans, convolutions, operations, planning_options, targets

pytestmark = pytest.mark.filterwarnings("ignore::convlab.ConvLabWarning")
LAYER = cl.convolution((14, 14), 3, in_channels=64, out_channels=64, padding="same", dtype="half")


def smallest_splits(size):
    """For each chunk size, the smallest split that gives it."""
    return sorted({-(-size // split): split for split in range(size, 0, -1)}.values())


def all_partitions(scheme, tiles):
    """Rows of splits, grouped by which channels are serial."""
    whole, rank = scheme.whole, len(scheme.spans)
    sizes = {"convGroupSplit": whole.groups, "batchSplit": whole.batch}
    sizes |= {f"fieldSplit.{dim}": size for dim, size in enumerate(whole.outputs)}
    sizes |= {f"kernelSplit.{dim}": size for dim, size in enumerate((*whole.taps[:-1], 1))}
    sizes |= {"inChanSplit": whole.in_groups, "outChanSplit": whole.out_groups}
    lone = METHODS[scheme.vertex.method].one_per_tile(rank)
    choices = [[size] if key in lone else smallest_splits(size) for key, size in sizes.items()]
    others = [each for each in itertools.product(*choices[:-2]) if prod(each) <= tiles]
    rows = {}
    for ins, outs in itertools.product(*choices[-2:]):
        serials = [(step, 1) for step in range(1, ins + 1) if ins % step == 0]
        serials += [(1, step) for step in range(2, outs + 1) if outs % step == 0]
        for (in_serial, out_serial), other in itertools.product(serials, others):
            parallel = (*other, ins // in_serial, outs // out_serial)
            if prod(parallel) <= tiles:
                kind = (in_serial > 1, out_serial > 1)
                rows.setdefault(kind, []).append((*parallel, in_serial, out_serial))
    for some in rows.values():
        groups, batch, *rest = np.array(some, float).T
        yield Partition(groups, batch, tuple(rest[:rank]), tuple(rest[rank:-4]), *rest[-4:])


def all_outcomes(request):
    outcomes = []
    for form, method in itertools.product(candidates.forms(request, Obstacles()), METHODS.values()):
        if method.objection(request, form.problem):
            continue
        for scheme in candidates.schemes(request, form, method, Obstacles()):
            for partition in all_partitions(scheme, request.target.tiles):
                estimate = Estimate(scheme, partition)
                temporary = estimate.memory.temp_bytes
                peak = temporary + estimate.memory.resident_bytes
                fits = (peak <= request.target.bytes_per_tile) & (temporary <= request.memory_limit)
                outcomes += zip(np.where(fits, 0, peak), estimate.cycles, temporary, peak)
    return outcomes


def brute_force(request):
    """The cycles and temporary bytes of the fastest plan that fits, or else of the lowest peak."""
    return min(all_outcomes(request))[1:3]


@settings(max_examples=30)
@given(
    convolutions(max_rank=2, max_channels=9, types=TYPES).filter(lambda params: params.macs),
    targets(most_tiles=8),
    planning_options(),
    st.sampled_from([0, 0.3, 0.6, 1, 1]),
    st.floats(-0.1, 1.1),
    operations,
)
def test_the_search_finds_the_optimum(params, target, options, proportion, tightness, operation):
    target = target.replace(sync_cycles=5, vertex_cycles=5)  # or tiny layers would use one tile
    ends = cl.frontier(cl.plan(params, target, options, operation), 0).amounts
    target = target.replace(bytes_per_tile=max(int(ends[0] + tightness * (ends[-1] - ends[0])), 1))
    plan = cl.plan(params, target, options, operation, available_memory_proportion=proportion)
    assert (plan.cycles, plan.temp_bytes) == brute_force(plan.request)


@settings(max_examples=300)
@given(any_plans(most_tiles=200, max_channels=40))
def test_no_bound_exceeds_the_cost(plan):
    scheme, tiles = plan.scheme, plan.tiles_used
    (rough,) = bounds.of_form(plan.request, scheme.form, [METHODS[plan.method]])
    floor, work = bounds.of_scheme(scheme), largest_work(scheme, plan.partition)
    each_pass = bounds.streaming(scheme, work.batch * prod(scheme.positions(work)))
    compute = scheme.passes(work) * plan.partition.steps * (each_pass + floor.pass_cycles)
    cycles = bounds.cycles_of_partition(scheme, floor, plan.partition, tiles, compute) * (tiles > 1)
    for most in (tiles, plan.target.tiles):
        assert max(rough.cycles(most), floor.cycles(most), cycles) <= plan.cycles + 1e-6
    assert floor.least_tiles(plan.cycles + 1e-6) <= tiles
    most, kept, resident = floor.memory.of_partition(scheme, plan.partition, tiles)
    sizes = [each.memory.on_a_tile(tiles) for each in (rough, floor)]
    sizes += [np.divide(floor.memory.unsliced(), tiles), (most, resident), (kept, resident)]
    key = (None, *CHANNELS)[(plan.partition.in_serial > 1) + 2 * (plan.partition.out_serial > 1)]
    for count in (tiles, plan.target.tiles):
        sizes += [(floor.memory.with_copies(scheme.whole, floor.most_copies, count, key), 0)]
    assert np.all(np.array(sizes) <= (plan.temp_bytes, plan.peak_bytes - plan.temp_bytes))


@given(any_plans(most_tiles=200, max_channels=40))
def test_taking_turns_is_never_faster(plan):
    at_once = cl.Plan(plan.scheme, plan.partition._replace(in_serial=1, out_serial=1))
    assert at_once.cycles <= plan.cycles


@given(any_plans())
def test_constraints_reproduce_a_plan_unless_other_partials_do_better(plan):
    options = plan.options | {"planConstraints": plan.constraints()}
    replayed = cl.plan(plan.params, plan.target, options, plan.operation)
    assert replayed.constraints() == plan.constraints()
    assert replayed.cycles == plan.cycles or replayed.partials_type != plan.partials_type


def test_useful_splits_are_the_smallest_for_their_chunk_size():
    for size, most in itertools.product(range(1, 70), (1, 3, 8, 100)):
        wanted = [split for split in smallest_splits(size) if split <= most]
        assert useful_splits(size, most).tolist() == wanted


def test_short_memory_brings_serial_splits():
    target = cl.Target.named("mk2", tiles=4)
    fast, small = (cl.plan(LAYER, target, available_memory_proportion=p) for p in (0.6, 0.03))
    assert small.fits and small.temp_bytes <= 0.03 * target.bytes_per_tile < fast.temp_bytes
    assert small.partition.steps > 1 == fast.partition.steps
    assert small.cycles > fast.cycles


def test_when_nothing_fits_the_smallest_plan_comes_with_a_warning():
    with pytest.warns(cl.ConvLabWarning, match="raise availableMemoryProportion to") as caught:
        plan = cl.plan(LAYER, cl.Target.named("mk2", tiles=4), available_memory_proportion=1e-4)
    assert not plan.fits
    assert f"{plan.temp_bytes:,} temporary bytes" in str(caught[0].message)
    assert "does not fit" in plan.report()


@pytest.mark.parametrize("proportion", [0, 0.6, 50])
def test_when_the_tensors_overflow_every_proportion_gives_the_lowest_peak(proportion):
    target = cl.Target.named("mk2", tiles=4, bytes_per_tile=10_000)
    with pytest.warns(cl.ConvLabWarning, match="bytes on a tile of 10,000"):
        plan = cl.plan(LAYER, target, available_memory_proportion=proportion)
    assert not plan.fits and plan.peak_bytes == cl.frontier(plan)[0].peak_bytes


def test_room_is_as_good_as_a_smaller_tile():
    fastest = cl.plan(LAYER, cl.Target(tiles=64), available_memory_proportion=1)
    for room in (fastest.peak_bytes - 1, 1):
        smaller = cl.plan(LAYER, fastest.target.replace(bytes_per_tile=room), fastest.options)
        assert best_plan(fastest.request, room).constraints() == smaller.constraints()
        assert smaller.peak_bytes < fastest.peak_bytes


def test_planning_does_not_allocate_in_proportion_to_the_tensors():
    huge = cl.convolution((40_000, 40_000), 3, in_channels=16, out_channels=16, dtype="half")
    tracemalloc.start()
    plan = cl.plan(huge, cl.Target(tiles=64), available_memory_proportion=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert plan.tiles_used == 64
    assert peak < 50e6


def test_plans_are_cached_until_the_cache_is_cleared():
    first = cl.plan(LAYER, "mk1", {"partialsType": "half"})
    assert cl.plan(LAYER, cl.Target.named("mk1"), partials_type="half") is first
    cl.clear_plan_cache()
    again = cl.plan(LAYER, "mk1", {"partialsType": "half"})
    assert again is not first
    assert again == first
    assert hash(again) == hash(first)


def test_a_remembered_plan_cannot_be_changed():
    plan = cl.plan(LAYER)
    parts = {"method": plan, "efforts": plan.scheme, "spans": plan.scheme}
    for name, part in (parts | dict.fromkeys(["target", "memory_limit"], plan.request)).items():
        with pytest.raises(AttributeError):
            setattr(part, name, getattr(part, name))
