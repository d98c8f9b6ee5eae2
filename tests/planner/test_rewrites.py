import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import convlab as cl
from convlab.conv import plain
from convlab.rewrites import (
    CombineGroups,
    DilatePostConv,
    ExpandDims,
    ExtraFieldDims,
    FlattenDims,
    OutChanFlattenDims,
    SwapOperands,
)
from tests.strategies import convolutions, operations


def assert_same_values(params, *rewrites, operation="forward"):
    rewritten = cl.rewrite(params, *rewrites, operation=operation)
    operands = cl.random_operands(params, operation, integers=4)
    output = plain.forward(rewritten.params, *rewritten.operands(*operands))
    assert_array_equal(rewritten.result(output), getattr(plain, operation)(params, *operands))
    return rewritten.params


@given(convolutions(max_rank=2).filter(lambda params: params.macs), operations, st.data())
def test_rewrites_keep_the_values_in_any_order(params, operation, data):
    dims = st.lists(st.sampled_from(range(params.rank))) if params.rank else st.just([])
    rewrites = st.one_of(
        st.builds(SwapOperands),
        st.builds(ExpandDims, dims),
        st.builds(OutChanFlattenDims, dims),
        st.builds(CombineGroups, st.integers(1, 3)),
        st.builds(ExtraFieldDims, st.integers(0, 1)),
    )
    assert_same_values(params, *data.draw(st.lists(rewrites, max_size=3)), operation=operation)


def test_what_each_rewrite_does_to_the_shapes():
    layer = cl.convolution((5, 6), (2, 3), in_channels=6, out_channels=12, groups=3, batch=7)

    def weights(*rewrites):
        return assert_same_values(layer, *rewrites).weights_shape

    assert weights(SwapOperands()) == (3, 7, 2, 5, 6)
    assert weights(ExpandDims([1])) == (3, 4, 6, 2, 1)
    assert weights(OutChanFlattenDims([0])) == (3, 16, 10, 1, 3)
    assert weights(CombineGroups(2)) == (2, 8, 4, 2, 3)
    assert weights(ExtraFieldDims()) == (3, 4, 2, 1, 2, 3)
    flat = assert_same_values(layer, ExpandDims([0, 1]), FlattenDims([0, 1]))
    assert flat.input_shape == (1, 36, 1, 7 * 4 * 4)


def test_dilating_afterwards_skips_the_zeros():
    layer = cl.ConvParams((3, 4), (1, 2), input_dilation=(3, 1), input_flip=True, input_padding=1)
    assert assert_same_values(layer, DilatePostConv([0])).output_field[0] == 3
    assert DilatePostConv([0]) in cl.plan(layer, cl.Target(tiles=2)).rewrites


@pytest.mark.parametrize(
    ("rewrite", "message"),
    [
        (FlattenDims([0]), "flattenDims cannot take dim 0: it needs kernel size 1"),
        (DilatePostConv([0]), "needs kernel size 1 and stride 1"),
        (ExpandDims([1]), "names dim 1, but the field has 1"),
        ("expandDims", "is no rewrite"),
    ],
)
def test_a_rewrite_that_does_not_apply_is_refused(rewrite, message):
    with pytest.raises(cl.ConvLabError, match=message):
        cl.rewrite(cl.convolution(8, 3), rewrite)
