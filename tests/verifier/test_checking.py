import json
from types import SimpleNamespace

import numpy as np
import pytest

import convlab as cl
from convlab.verifier.cases.data import CaseMaker
from convlab.verifier.cases.layers import is_empty
from convlab.verifier.probes.stages import Probes
from tests.verifier import kernels

LAYER = cl.convolution((5, 6), 3, in_channels=3, out_channels=2, padding=1)
ONE_LAYER = {"layers": LAYER, "probes": False}


def flipped(params, x, w):
    return cl.reference.forward(params, x, w[..., ::-1])


def raises(params, x, w):
    raise KeyError("oops")


def changes_its_input(params, x, w):
    y = cl.reference.forward(params, x, w)
    x += 1
    return y


def skips(params, x, w):
    raise NotImplementedError("not today")


@pytest.mark.parametrize(
    ("kernel", "kind", "words"),
    [
        (raises, "exception", "KeyError in raises"),
        (lambda params, x, w: None, "output", "returned None"),
        (lambda params, x, w: np.zeros(3), "shape", "shape (3,)"),
        (lambda params, x, w: np.full(params.output_shape, np.nan), "values", "NaN"),
        (changes_its_input, "operand", "changed its operand x"),
    ],
)
def test_misbehaviour_is_a_finding(kernel, kind, words):
    verdict = cl.verify(kernel, **ONE_LAYER)
    assert not verdict and verdict.smallest.kind == kind and words in verdict.smallest.message
    assert verdict.diagnoses == []
    assert "image/png" in str(verdict._repr_mimebundle_())


@pytest.mark.parametrize("params", [LAYER, LAYER.replace(in_channels=0), cl.ConvParams((), ())])
def test_a_captured_case_of_any_size_is_drawn(params):
    x, w = cl.random_operands(params)
    verdict = cl.diagnose(params, x, w, cl.reference.forward(params, x, w) + 1)
    assert not verdict.ok and "image/png" in str(verdict._repr_mimebundle_())


def test_a_failure_is_shrunk_and_the_first_is_kept():
    verdict = cl.verify(flipped, **ONE_LAYER)
    assert (verdict.params, verdict.first.params) == (cl.ConvParams(2, 2), LAYER)
    assert json.loads(json.dumps(verdict.to_dict()))["params"] == verdict.params.to_dict()
    assert str(verdict) == str(cl.verify(flipped, **ONE_LAYER))


def test_the_printed_test_fails_until_the_kernel_is_mended():
    namespace = {"kernel": flipped}
    exec(cl.verify(flipped, precision="half", **ONE_LAYER).pytest_case, namespace)
    with pytest.raises(AssertionError, match="kernel-flip"):
        namespace["test_forward_kernel_flip"]()
    namespace["kernel"] = cl.reference.forward
    namespace["test_forward_kernel_flip"]()


def test_skipping_everything_is_no_pass():
    verdict = cl.verify(skips)
    assert not verdict.ok and verdict.params is None and "not today" in verdict.skipped


def test_a_network_is_checked_at_full_size_and_shrunk_to_the_threshold():
    wide = cl.convolution((14, 14), 3, in_channels=320, out_channels=8)
    network = [SimpleNamespace(name="stem", params=LAYER), SimpleNamespace(name="a", params=wide)]
    kernel = kernels.kernel_of(kernels.wrong_only_above_256_channels)
    verdict = cl.verify(kernel, layers=network, probes=False)
    assert verdict.first.params == wide and verdict.params == cl.ConvParams(1, 1, in_channels=257)
    narrow = cl.Supports(where=lambda params: params.in_channels < 9)
    verdict = cl.verify(kernel, layers=network, probes=False, supports=narrow)
    assert not verdict.ok and verdict.unchecked[0].startswith("1 of your 2 layers: layers[1] (a)")


def test_a_bias_added_for_each_slice_is_named():
    def kernel(params, x, w, bias):
        return cl.reference.forward(params, x, w, bias * -(-params.in_channels // 16))

    verdict = cl.verify(kernel, bias=True, layers=LAYER.replace(in_channels=40), probes=False)
    assert verdict.diagnoses == ["split-reduction"]


def test_a_kernel_is_given_only_what_it_declares():
    def kernel(params, x, w):
        assert params.kernel == (3, 3) and params.groups == 1 and params.in_channels % 8 == 0
        assert params.output_field == tuple(-(-n // s) for n, s in zip(params.field, params.stride))
        return cl.reference.forward(params, x, w)

    supports = cl.Supports(
        rank=2, kernel=3, stride=[1, 2], padding="same", channel_multiple=8, only="batch"
    )
    verdict = cl.verify(kernel, supports=supports)
    assert verdict.ok and verdict.passed > 400 and verdict.covered["groups"] == 0


def test_probes_break_symmetry_and_cross_boundaries():
    probes, seen = Probes(CaseMaker(seed=5), cl.Supports()), []
    for probe in probes:
        probes.accepted = True
        seen.append(probe.params)
    assert any(len({*np.ravel(params.input_padding)}) == 4 for params in seen)
    assert any(params.stride[0] > params.kernel[0] > 1 for params in seen)
    assert any(p.input_dilation[0] > 1 and p.output_truncation[0][0] for p in seen)
    assert any(map(is_empty, seen))
    for name in ("in_channels", "out_channels"):
        assert {7, 9, 15, 17, 31, 33, 63, 65, 257, 2050} <= {getattr(p, name) for p in seen}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cl.verify("conv"), "must be a function"),
        (lambda: cl.verify(flipped, "backward"), "unknown operation"),
        (lambda: cl.verify(flipped, "input_gradient", bias=True), "only the forward pass"),
        (lambda: cl.verify(flipped, precision="halve"), "did you mean 'half'"),
        (lambda: cl.verify(flipped, layers="net.onnx"), "must be a ConvParams"),
        (lambda: cl.verify(flipped, layers=cl.convolution((10**6,) * 2, 3)), "memory limit"),
        (lambda: cl.verify(flipped, probes=False), "nothing to check"),
        (lambda: cl.Supports(without="group"), "did you mean 'groups'"),
        (lambda: cl.judge_cases("nowhere"), "export_cases"),
    ],
)
def test_refusals_say_why(call, words):
    with pytest.raises(cl.ConvLabError, match=words):
        call()
