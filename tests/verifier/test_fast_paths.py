"""Faults in code that only a few exact layers reach, and kernels that run only such layers."""

import numpy as np
import pytest

import convlab as cl
from convlab.verifier.cases.data import CaseMaker
from convlab.verifier.cases.layers import has_padding
from convlab.verifier.probes.stages import Probes

PATHS = {
    "strided 1 x 1": lambda p: p.kernel == (1, 1) and p.stride == (2, 2),
    "wide depthwise": lambda p: p.groups > 8 and p.in_channels == 1 and p.kernel == (3, 3),
    "wide 3 x 3": lambda p: (
        (p.kernel, p.stride, p.kernel_dilation) == ((3, 3), (1, 1), (1, 1))
        and min(p.in_channels, p.out_channels) >= 64
    ),
    "first layer": lambda p: (p.kernel, p.stride, p.in_channels) == ((7, 7), (2, 2), 3),
    "upsampling": lambda p: (p.kernel, p.input_dilation, p.in_channels) == ((4, 4), (2, 2), 16),
}


def test_the_probes_reach_the_usual_fast_paths():
    probes, layers = Probes(CaseMaker(seed=0), cl.Supports()), []
    for probe in probes:
        probes.accepted = True
        layers.append(probe.params)
    assert [name for name, is_taken in PATHS.items() if not any(map(is_taken, layers))] == []


def test_a_fault_in_a_depthwise_path_is_caught_and_named():
    def kernel(params, x, w):
        is_taken = PATHS["wide depthwise"](params)
        return cl.reference.forward(params, x, np.flip(w, (3, 4)) if is_taken else w)

    verdict = cl.verify(kernel, progress=False)
    assert verdict.diagnoses == ["kernel-flip"]
    assert verdict.params.groups == 9


@pytest.mark.parametrize("word", ["same", "same_lower"])
def test_shrinking_never_grows_a_case_that_fails_only_with_padding(word):
    def kernel(params, x, w):
        if not has_padding(params, word, transposed=False):
            raise NotImplementedError
        sides = [pair[::-1] for pair in params.input_padding]
        return cl.reference.forward(params.replace(input_padding=sides), x, w)

    verdict = cl.verify(kernel, layers=cl.convolution(5, 2, padding=word), probes=False)
    assert verdict.params.field == (1,)
