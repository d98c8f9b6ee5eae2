"""expandDims on a tile, on the layers and with the values that PopLibs tests it with."""

from itertools import combinations
from math import prod

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convlab as cl

TARGET = cl.Target.named("c600", tiles=1)
ROW_32 = [21520, 22048, 22576, 23104, 23632]
ROW_64 = [173600, 175680, 177760, 179840, 181920]
ROW_128 = [1.39373e6, 1.40198e6, 1.41024e6, 1.4185e6, 1.42675e6]


def layer(field, kernel, in_channels=8, **others):
    return cl.ConvParams(field, kernel, in_channels=in_channels, **others)


def run(params, channels_per_group, dims, fill=None):
    untouched = {"expandDims": [], "outChanFlattenDims": [], "swapOperands": False}
    constraints = {
        "method": {"type": "AMP"},
        "inChansPerGroup": str(channels_per_group),
        "0": {"transform": untouched},
        "1": {"transform": untouched | {"expandDims": dims}},
    }
    plan = cl.plan(params, TARGET, {"planConstraints": constraints})
    x, w = (
        np.full(shape, fill) if fill else np.arange(1, prod(shape) + 1).reshape(shape)
        for shape in (params.input_shape, params.weights_shape)
    )
    return cl.simulate(plan, x, w)


def kept_dims(done):
    return done.plan.constraints()["1"]["transform"]["expandDims"]


def steps(*starts, by, count=5):
    return [start + by * index for start in starts for index in range(count)]


KEPT = {
    "the dummy dim of a 1-D layer": (layer(8, 4), 8, [0], ROW_32),
    "float": (layer((2, 8), (2, 4)), 8, [1], ROW_64),
    "half": (layer((2, 8), (2, 4), 16, input_type="half", output_type="float"), 16, [1], ROW_128),
    "larger dims": (layer((4, 8), (4, 4)), 8, [1], ROW_128),
    "the outer dim": (layer((4, 8), (2, 4)), 8, [0], steps(333088, 349728, 366368, by=2080)),
    "a middle dim": (layer((2, 4, 8), (2, 3, 4)), 8, [1], steps(6212320, 6360544, by=18528)),
    "a view and a real dim": (layer((2, 8), (2, 4)), 8, [0, 1], ROW_64),
    "two dims": (layer((3, 8), (2, 4)), 8, [0, 1], steps(253344, 269984, by=2080)),
    "two dims and groups": (
        layer((3, 8), (2, 4), groups=2),
        8,
        [0, 1],
        steps(253344, 269984, by=2080) + steps(1809824, 1859232, by=6176),
    ),
    "kernel dilation": (
        layer((3, 4), (1, 2), kernel_dilation=(1, 2)),
        8,
        [1],
        [8008, 8144, 8552, 8688, 9096, 9232],
    ),
    "padding that cancels": (
        layer(
            (3, 4),
            (1, 3),
            batch=2,
            input_truncation=(0, 1),
            kernel_truncation=(0, 1),
            input_padding=[0, (2, 1)],
            kernel_padding=[0, (2, 1)],
        ),
        8,
        [1],
        steps(5912, 6312, 6712, 15512, 15912, 16312, by=100, count=2),
    ),
    "strides": (
        layer((3, 4), (2, 3), batch=2, out_channels=4, stride=2),
        8,
        [0, 1],
        [72416, 178400, 284384, 390368, 185312, 512480, 839648, 1.16682e6],
    ),
    "3-D": (
        layer((4, 4, 4), (2, 2, 2)),
        8,
        [2, 0],
        steps(*steps(663040, 696320, 729600, by=8320, count=3), by=2080, count=3),
    ),
    "fewest half channels": (layer((2, 8), (2, 4), 4, input_type="half"), 4, [1], ROW_32),
    "fewest float channels": (layer((2, 8), (2, 4), 2), 2, [1], [2632, 2768, 2904, 3040, 3176]),
    "a smaller grouping": (layer((2, 8), (2, 4), 4), 2, [1], ROW_32),
}

DROPPED = {
    "padding on another dim": (
        layer((3, 3), (2, 2), input_padding=[(2, 1), 0]),
        [1],
        [0, 0, 12268, 12548, 24320, 24848, 25904, 26432, 12700, 12948],
    ),
    "padding on the dim": (
        layer((3, 3), (1, 2), batch=2, input_padding=[0, (2, 1)]),
        [1],
        [
            *(0, 3096, 6004, 6140, 2964, 0, 3312, 6412, 6548, 3156),
            *(0, 3528, 6820, 6956, 3348, 0, 8280, 15796, 15932, 7572),
            *(0, 8496, 16204, 16340, 7764, 0, 8712, 16612, 16748, 7956),
        ],
    ),
    "a backward pass with odd channels": (
        layer(4, 3, 9, out_channels=6, input_padding=2),
        [0],
        [
            *(3015, 6012, 8982, 9360, 6183, 3060, 7146, 14517, 22104, 23211, 15660, 7920),
            *(11277, 23022, 35226, 37062, 25137, 12780, 15408, 31527, 48348, 50913, 34614, 17640),
            *(19539, 40032, 61470, 64764, 44091, 22500, 23670, 48537, 74592, 78615, 53568, 27360),
        ],
    ),
}


@pytest.mark.parametrize(("params", "grouping", "dims", "expected"), KEPT.values(), ids=KEPT)
def test_expansion_is_kept_and_copies_no_input(params, grouping, dims, expected):
    done = run(params, grouping, dims)
    assert_allclose(done.output.ravel(), expected, rtol=1e-5)
    assert kept_dims(done) == dims
    assert not done.trace.rearranged("input")


@pytest.mark.parametrize(("params", "dims", "expected"), DROPPED.values(), ids=DROPPED)
def test_input_padding_drops_the_expansion(params, dims, expected):
    done = run(params, 8, dims)
    assert done.output.ravel().tolist() == expected
    assert kept_dims(done) == []


def test_padding_drops_it_from_a_strided_layer():
    params = layer((6, 6), (3, 3), batch=2, input_padding=[(1, 0), (1, 0)], stride=2)
    done = run(params, 8, [0, 1], fill=1)
    assert done.output.tolist() == [[[[32, 48, 48], [48, 72, 72], [48, 72, 72]]]] * 2
    assert kept_dims(done) == []


def test_quarter_input_may_have_a_float_output():
    params = layer((2, 4), (1, 2), 32, input_type="quarter", output_type="float")
    done = run(params, 32, [1], fill=1)
    assert done.output.tolist() == [[[[64] * 3] * 2]]
    assert (kept_dims(done), done.plan.partials_type) == ([1], "half")
    assert not done.trace.rearranged("input")


@pytest.mark.parametrize("grouping", [2, 4, 8])
@pytest.mark.parametrize("dims", [[*c] for size in (1, 2, 3) for c in combinations(range(3), size)])
def test_every_set_of_dims_with_a_batch(dims, grouping):
    params = layer((3, 3, 3), (2, 2, 2), batch=2)
    if 0 in dims and grouping < 8:
        with pytest.raises(cl.ConvLabError, match="dim 0 on level 1 needs inChansPerGroup to be 8"):
            run(params, grouping, dims)
        return
    done, unexpanded = run(params, grouping, dims), run(params, 4, [])
    assert_array_equal(done.output, unexpanded.output)
    assert (kept_dims(done), kept_dims(unexpanded)) == (dims, [])
    assert not done.trace.rearranged("input")


def test_too_few_bytes_of_channels_drop_it():
    assert kept_dims(run(layer((2, 8), (2, 4), 1), 2, [1])) == []


def test_expanding_on_the_chip_does_copy_the_input():
    params = layer((2, 8), (2, 4))
    plan = cl.plan(params, TARGET, method="AMP", expand_dims=[1], tile_expand_dims=[1])
    done = cl.simulate(plan, *cl.random_operands(params))
    assert done.trace.rearranged("input")
    assert kept_dims(done) == []
