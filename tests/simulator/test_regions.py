"""Regions against arrays that have a tile for every element."""

from math import prod

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import convlab as cl
from convlab.conv.operations import shapes
from convlab.simulator.fast.program import trace_of
from convlab.simulator.layouts.placement import Spread, wanted
from convlab.simulator.layouts.regions import Regions, concatenate
from tests.networks.by_elements import trace_by_elements
from tests.strategies import any_plans

some_shapes = st.lists(st.sampled_from([1, 2, 3, 4, 6]), max_size=4).map(tuple)


@st.composite
def shuffled(draw, shape, tiles):
    """Runs of equal length, along the axes in any order."""
    order = draw(st.permutations(range(len(shape))))
    runs = Regions.linear(tuple(shape[axis] for axis in order), draw(st.integers(1, tiles)))
    return runs.transpose(np.argsort(order))


@given(some_shapes, st.data())
def test_regions_do_what_numpy_does(shape, data):
    one, other = (data.draw(shuffled(shape, 7)) for _ in range(2))
    tiles, others = one.to_array(), other.to_array()
    assert one.sizes.sum() == prod(shape)
    assert np.array_equal(one.counts(7), np.bincount(tiles.ravel(), minlength=7))
    assert np.array_equal((one & other).counts(7), np.bincount(tiles[tiles == others], minlength=7))
    new = data.draw(st.permutations([*shape, 1]))
    new = (prod(new[:2]), *new[2:])
    assert np.array_equal(one.reshape(new).to_array(), tiles.reshape(new))
    for axis, size in enumerate(shape):
        picks = np.sort(data.draw(st.lists(st.integers(0, size - 1), min_size=1, max_size=5)))
        for indices in (picks, picks[::-1]):
            assert np.array_equal(one.take(axis, indices).to_array(), tiles.take(indices, axis))
        joined = concatenate([one, other], axis)
        assert np.array_equal(joined.to_array(), np.concatenate([tiles, others], axis))
        rows = np.moveaxis(tiles, axis, -1).reshape(-1, size)
        holders = np.concatenate([np.unique(row) for row in rows])
        assert np.array_equal(one.rows([axis]).counts(7), np.bincount(holders, minlength=7))


@settings(max_examples=120)
@given(any_plans(max_channels=20), st.data())
def test_regions_count_any_plan_as_single_elements_do(plan, data):
    operands, foreign = [wanted(plan, which) for which in (0, 1)], {}
    for which, shape in enumerate(shapes(plan.params, plan.operation)[:2]):
        assert operands[which].regions.sizes.sum() == prod(shape)
        if data.draw(st.booleans()):  # a grouping that no plan wants
            operands[which] = Spread(data.draw(shuffled(shape, plan.target.tiles)), (99,))
            foreign[which] = cl.Layout(operands[which].regions.to_array(), (99,))
    got, due = trace_of(plan, *operands), trace_by_elements(plan, foreign)
    assert got.steps == due.steps
    for table in ("cycles", "sent", "received", "live", "resident"):
        assert np.array_equal(getattr(got, table), getattr(due, table)), table
