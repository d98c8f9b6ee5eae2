"""Kernels that are right on fresh, finite, dense arrays of modest size, and wrong otherwise."""

import numpy as np
import pytest

import convlab as cl
from convlab.verifier.cases.data import CaseMaker
from convlab.verifier.probes.stages import Probes

forward = cl.reference.forward
LAYER = cl.convolution((5, 6), 2, in_channels=3, out_channels=2, batch=2)
ONE = {"layers": LAYER, "probes": False}
PLAIN = cl.Supports(rank=1, only="batch")


def packing(convolve=forward):
    last = [None, None]

    def kernel(params, x, w):
        if w is not last[0]:
            last[:] = w, 1 * w
        return convolve(params, x, last[1])

    return kernel


def with_one_buffer():
    buffers = {}

    def kernel(params, x, w):
        buffer = buffers.setdefault(params.output_shape, np.zeros(params.output_shape))
        buffer[...] = forward(params, x, w)
        return buffer

    return kernel


def without_nan():
    return lambda params, x, w: forward(params, np.where(np.isnan(x), 0, x), w)


@pytest.mark.parametrize(
    ("make", "name", "assumption", "unchecked"),
    [
        (packing, "stale-output", "constant_weights", "weights that change in place"),
        (with_one_buffer, "stale-output", "copied_result", "past the next call"),
        (without_nan, "special-values", "finite_operands", "NaN and infinity"),
    ],
)
def test_it_fails_unless_it_is_declared_and_the_verdict_then_says_so(
    make, name, assumption, unchecked
):
    for options in (ONE, {"supports": PLAIN}):
        verdict = cl.verify(make(), **options)
        assert verdict.diagnoses == [name]
    with pytest.raises(AssertionError, match=name):
        exec(verdict.pytest_case + f"test_forward_{name.replace('-', '_')}()", {"kernel": make()})
    declared = cl.verify(make(), assumes=assumption, **ONE)
    assert declared.ok and assumption in declared.headline and unchecked in declared.caveat
    assert unchecked not in cl.verify(forward, **ONE).caveat


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_weights_that_are_kept_behind_an_adapter_are_found(device):
    if device == "cpu":
        pytest.importorskip("torch")
    kernel = packing(lambda params, x, w: forward(params, np.asarray(x), np.asarray(w)[None]))
    adapted = cl.torch_kernel(lambda x, w: kernel(LAYER, x, w), device=device)
    options = {"supports": cl.Supports(where=LAYER.__eq__), **ONE}
    assert cl.verify(adapted, **options).diagnoses == ["stale-output"]
    assert cl.verify(adapted, assumes="constant_weights", **options).ok


def test_nan_may_spread_further_but_an_infinity_may_not_be_dropped():
    def spreads(params, x, w):
        return forward(params, x, w) + 0 * (x.sum() + w.sum())

    assert cl.verify(spreads, **ONE).ok
    capped = cl.verify(lambda params, x, w: forward(params, x, w.clip(-1e30, 1e30)), **ONE)
    assert capped.diagnoses == ["special-values"]


@pytest.mark.parametrize("chance", [0.05, 0.5])
def test_a_race_is_nondeterministic(chance):
    random = np.random.default_rng(0)

    def kernel(params, x, dy):
        is_lost = (np.arange(params.batch) > 0) & (random.random(params.batch) < chance)
        return cl.reference.weight_gradient(params, x, dy * ~is_lost[:, None, None])

    verdict = cl.verify(kernel, "weight_gradient", supports=PLAIN)
    assert verdict.diagnoses == ["nondeterministic"] and verdict.products is None


def test_each_rank_meets_each_large_size_and_is_reported_apart():
    probes, layers = Probes(CaseMaker(seed=3), cl.Supports()), []
    for probe in probes:
        probes.accepted = True
        layers.append(probe.params)
    for rank in (1, 2, 3):
        for name in ("batch", "in_channels", "out_channels"):
            assert {33, 65, 259, 65_603} <= {getattr(p, name) for p in layers if p.rank == rank}
    verdict = cl.verify(forward, layers=[LAYER, cl.ConvParams(9, 2, batch=40)], probes=False)
    assert [sizes["batch"] for sizes in verdict.largest_by_rank.values()] == [40, 2]
    assert "Largest in 2-D: batch 2," in str(verdict)


def test_an_index_that_wraps_is_a_size_limit():
    def kernel(params, x, w):
        return forward(params, x[:, np.arange(x.shape[1]).astype(np.uint16)], w)

    verdict = cl.verify(kernel, layers=cl.ConvParams(1, 1, in_channels=65_603), probes=False)
    assert verdict.diagnoses == ["size-limit"]


@pytest.mark.parametrize("seed", range(3))
def test_dense_and_channels_last_operands_are_mixed(seed):
    seen = set()

    def kernel(params, dy, w):
        seen.add(
            tuple(np.moveaxis(a, axis, -1).flags.c_contiguous for a, axis in ((dy, 1), (w, 2)))
        )
        return cl.reference.input_gradient(params, dy, w)

    assert cl.verify(kernel, "input_gradient", seed, strided=True, **ONE).ok and len(seen) == 4


def test_a_failure_too_lists_views_and_buffers_as_not_checked():
    caveat = cl.verify(lambda *given: 2 * forward(*given), **ONE).caveat
    assert "strided=True" in caveat and "out=True" in caveat
