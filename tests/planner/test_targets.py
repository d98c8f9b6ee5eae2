"""Any chip makes sense: more of a good thing never hurts, and nothing beats the peak."""

import numpy as np
import pytest

import convlab as cl
from convlab.planner.methods import METHODS
from convlab.planner.request.options import TRAINING_PASSES
from tests.planner.test_search import brute_force

pytestmark = pytest.mark.filterwarnings("ignore::convlab.ConvLabWarning")
UNITS = ("half_units", "mixed_units", "float_units", "quarter_units")
RESOURCES = {
    "tiles": ("tiles",),
    "memory": ("bytes_per_tile",),
    "all units": UNITS,
    **{name: (name,) for name in UNITS},
    "bandwidth": ("exchange_bytes_per_cycle", "memory_bytes_per_cycle", "reduce_bytes_per_cycle"),
}


def random_target(random):
    overheads = ("sync_cycles", "vertex_cycles", "worker_cycles", "row_cycles", "dilation_cycles")
    return cl.Target(
        tiles=random.integers(1, 40),
        bytes_per_tile=2 ** random.integers(11, 18),
        workers=random.integers(1, 9),
        **{name: random.choice([0, 1, 3, 7, 8, 12, 15, 16, 24, 64]) for name in UNITS},
        **{name: 2 ** random.uniform(-1, 5) for name in RESOURCES["bandwidth"]},
        **{name: random.choice([0, 3, 300]) for name in overheads},
    )


def random_question(random):
    """A layer, its options and an operation."""
    groups, kernel = random.choice([1, 1, 8]), random.choice([1, 3, 4])
    ins, outs = random.choice([1, 4, 12, 24, 48] if groups == 1 else [1, 2], 2) * groups
    layer = cl.convolution(
        (random.choice([kernel, 12]),) * 2,
        kernel,
        in_channels=ins,
        out_channels=outs,
        groups=groups,
        batch=random.choice([1, 6]),
        stride=random.choice([1, 1, 2]),
        dtype=random.choice(["half", "half", "float", "quarter"]),
    )
    operation = str(random.choice(list(TRAINING_PASSES)))
    partials = str(random.choice(["half", "float"]))
    return layer, {"partialsType": partials, "pass": TRAINING_PASSES[operation]}, operation


@pytest.mark.parametrize("resource", RESOURCES)
def test_more_is_never_slower(resource):
    random, gains = np.random.default_rng(list(RESOURCES).index(resource)), 0
    for _ in range(14):
        target, (layer, *question) = random_target(random), random_question(random)
        if resource in UNITS[1:]:
            kind = resource.removesuffix("_units").replace("mixed", "half")
            layer = layer.replace(input_type=kind, output_type="float")
        if resource == "memory":
            target = target.replace(bytes_per_tile=cl.plan(layer, target, *question).temp_bytes)
        plans = [cl.plan(layer, target, *question)]
        for factor in (1.1, 3):
            more = {name: int(getattr(target, name) * factor) + 1 for name in RESOURCES[resource]}
            plans.append(cl.plan(layer, target.replace(**more), *question))
        for less, more in zip(plans, plans[1:]):
            assert not less.fits or (more.fits and more.cycles <= less.cycles), (less, more.target)
        gains += plans[-1].cycles < plans[0].cycles
    assert gains  # so the resource is not simply ignored


@pytest.mark.parametrize("seed", range(5))
def test_the_search_is_exact_on_any_chip(seed):
    random = np.random.default_rng(seed)
    (layer, *question), target = random_question(random), random_target(random)
    target = target.replace(tiles=target.tiles % 12 + 1, bytes_per_tile=target.bytes_per_tile // 8)
    plan = cl.plan(layer.replace(in_channels=min(layer.in_channels, 4)), target, *question)
    assert (plan.cycles, plan.temp_bytes) == brute_force(plan.request)


def test_no_method_beats_the_peak():
    random, shares = np.random.default_rng(0), []
    for _ in range(25):
        (layer, *question), target = random_question(random), random_target(random)
        free = {name: 0 for name in vars(target) if name.endswith(("_cycles", "_element"))}
        target = target.replace(**free, tiles=1, workers=1, memory_bytes_per_cycle=1e6)
        for method in METHODS:
            try:
                shares.append(cl.plan(layer, target, *question, method=method).share_of_peak)
            except cl.ConvLabError as error:
                assert "cannot be met" in str(error)
    assert 0.8 < max(shares) <= 1


def test_every_step_up_in_units_is_honoured():
    layer = cl.convolution((28, 28), 3, in_channels=128, out_channels=128, batch=4, dtype="half")
    chips = (cl.Target(tiles=256, half_units=n, mixed_units=n) for n in (1, 8, 12, 16, 64, 256))
    cycles = [cl.plan(layer, chip).cycles for chip in chips]
    assert cycles[:-1] == sorted(set(cycles[:-1]), reverse=True)
    assert cycles[-1] <= cycles[-2]
