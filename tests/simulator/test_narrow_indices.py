"""In a browser, NumPy's default integer has only 32 bits."""

import numpy as np

import convlab as cl
from convlab.simulator.layouts.tiling import Tiling


def test_a_long_row_is_shared_out_rightly_with_32_bit_indices(monkeypatch):
    """The square of this row's length does not fit in 32 bits."""
    layer = cl.convolution(60_000, 1, in_channels=8, out_channels=8)
    plan, arange = cl.plan(layer, cl.Target(tiles=32)), np.arange
    monkeypatch.setattr(np, "arange", lambda *ends, dtype=np.int32: arange(*ends, dtype=dtype))
    tiling = Tiling(plan)
    assert tiling.field[-1].edges.dtype == np.int32
    assert tiling.home_edges(1).tolist() == tiling.field[-1].edges.tolist()
    assert cl.compare(cl.simulate(plan, *cl.random_operands(layer))).is_exact


def test_a_long_row_is_laid_out_without_a_view_that_32_bits_cannot_address(monkeypatch):
    """A view takes no memory, but NumPy still rejects one whose bytes it cannot count."""
    plan = cl.plan(cl.convolution(60_000, 1, in_channels=8, out_channels=8), cl.Target(tiles=32))
    asarray = np.asarray

    def addressable(*arguments, **keywords):
        array = asarray(*arguments, **keywords)
        assert array.nbytes < 2**31
        return array

    monkeypatch.setattr(np, "asarray", addressable)  # which makes every strided view
    assert cl.layouts.operand_layouts(plan)[0].elements_per_tile().tolist() == [15_000] * 32
