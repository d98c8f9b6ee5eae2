"""Faults that need large sizes and features together, odd blocks, or a second look."""

from itertools import product

import numpy as np
import pytest

import convlab as cl
from convlab.verifier.cases.data import CaseMaker
from convlab.verifier.cases.layers import FEATURES
from convlab.verifier.probes.stages import Probes
from tests.verifier.tools import part_of_sum

forward = cl.reference.forward


def verify(kernel, **options):
    return cl.verify(kernel, progress=False, **options)


def test_large_sizes_meet_every_feature_and_large_settings_are_run():
    probes, layers = Probes(CaseMaker(seed=1), cl.Supports()), []
    for probe in probes:
        probes.accepted = True
        layers.append(probe.params)
    large = {
        "in_channels": lambda p: p.in_channels > 256,
        "out_channels": lambda p: p.out_channels > 256,
        "width": lambda p: p.field[-1] > 128,
        "batch": lambda p: p.batch > 16,
    }
    missed = [
        (size, feature)
        for size, feature in product(large, FEATURES.keys() - {"empty"})
        if not any(large[size](p) and FEATURES[feature](p) for p in layers)
    ]
    assert missed == []
    for name in ("stride", "kernel_dilation", "input_dilation", "input_padding"):
        assert max(np.max(getattr(params, name)) for params in layers) > 64


def blocks_of_eleven(params, x, w):
    y = forward(params, x, w)
    y[:, max(y.shape[1] // 11 * 11, 11) :] = 0
    return y


def reshapes_into_blocks(params, x, w):
    if params.in_channels > 8:
        w.reshape(params.groups, params.out_channels, params.in_channels // 8, 8, *params.kernel)
    return forward(params, x, w)


def every_slice_has_the_first_weights(params, x, w):
    return forward(params, x, w[:, :, np.arange(params.in_channels) % 32])


def even_kernels_are_flipped(params, x, w):
    return forward(params, x, np.flip(w, [a for a in range(3, w.ndim) if w.shape[a] % 2 == 0]))


def flips_before_truncating(params, x, w):
    axes = zip(params.input_truncation, params.input_flip)
    cuts = [cut[::-1] if flip else cut for cut, flip in axes]
    return forward(params.replace(input_truncation=cuts), x, w)


def filters_one_apart(params, x, w):
    filters = w.reshape(params.groups * params.out_channels, *w.shape[2:])
    starts = np.arange(params.groups)[:, None]
    return forward(params, x, filters[starts + np.arange(params.out_channels)])


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        (blocks_of_eleven, "tile-remainder"),
        (reshapes_into_blocks, "tile-remainder"),
        (every_slice_has_the_first_weights, "split-reduction"),
        (even_kernels_are_flipped, "kernel-flip"),
        (flips_before_truncating, "transform-order"),
        (filters_one_apart, "group-weight-layout"),
    ],
)
def test_a_less_usual_form_of_a_mistake_is_named(kernel, name):
    assert verify(kernel).diagnoses == [name]


def test_a_weight_gradient_that_convolves_where_it_should_correlate_is_named():
    def kernel(params, x, dy):
        return cl.reference.weight_gradient(params, x, np.flip(dy, range(2, dy.ndim)))

    assert verify(kernel, operation="weight_gradient").diagnoses == ["kernel-flip"]


@pytest.mark.parametrize("field", [9, (9, 9, 9)])
def test_nan_in_the_padding_is_followed_through_the_holes_of_a_dilated_kernel(field):
    params = cl.convolution(field, 2, dilation=3, padding=2, out_channels=2)
    x, w = cl.random_operands(params)
    y = forward(params, x, w)
    y[..., :2] = y[..., -2:] = np.nan
    assert cl.diagnose(params, x, w, y).diagnoses == ["padding-value"]


def test_zeros_appended_to_transposed_layers_alone_get_their_name():
    def kernel(params, x, w):
        keys = params.to_dict()
        before, after = keys["inputTransform"], keys["outputTransform"]
        for axis, (lower, upper) in enumerate(params.input_padding):
            if params.input_dilation[axis] > 1 and params.stride[axis] == 1 and upper > lower:
                before["paddingUpper"][axis] = lower
                after["paddingUpper"][axis] += upper - lower
        return forward(cl.ConvParams.from_dict(keys), x, w)

    # Lower padding used at both ends gives the same wrong results, so the two may tie.
    assert "output-padding-as-zeros" in verify(kernel, seed=3).diagnoses


def raises_unless_the_stride_divides_the_field(params, x, w):
    assert not any(np.remainder(params.field, params.stride))
    return forward(params, x, w)


def clips_its_input(params, x, w):
    return forward(params, x.clip(-128, 127), w)


@pytest.mark.parametrize("kernel", [raises_unless_the_stride_divides_the_field, clips_its_input])
def test_a_fault_that_only_resembles_a_mistake_is_not_named(kernel):
    verdict = verify(kernel, seed=4)
    assert (verdict.ok, verdict.diagnoses) == (False, [])


def test_errors_that_move_with_the_data_are_no_seam():
    def kernel(params, x, w):
        y = forward(params, x, w)
        return y + (y == 17) * (params.kernel[-1] > 1)

    assert verify(kernel, supports=cl.Supports(rank=1, only="batch")).diagnoses == []


def test_experiments_stay_small_when_a_large_fault_has_no_name():
    largest = 0

    def kernel(params, x, w):
        nonlocal largest
        largest = max(largest, x.size, w.size)
        y = forward(params, x, w)
        y[:, 256:] = 0
        return y

    assert verify(kernel).params.out_channels == 257
    assert largest <= 5_000_000


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_narrow_accumulator_shrinks_to_a_sum_that_can_be_done_by_hand():
    verdict = verify(lambda params, x, w: forward(params, x, w).astype(np.float16))
    assert verdict.diagnoses == ["narrow-accumulator"]
    assert verdict.smallest.operands[1].size <= 8


def test_a_long_sum_shrinks_to_channels_alone():
    def kernel(params, x, w):
        kept = 100 // max(int(np.prod(params.kernel)), 1)
        return part_of_sum("forward", params, x, w, slice(kept))

    layer = cl.convolution((4, 4), 3, in_channels=12)
    assert verify(kernel, layers=layer, probes=False).params == cl.ConvParams(1, 1, in_channels=101)


def test_lists_are_results_even_when_they_are_empty():
    empty = cl.ConvParams(3, 2, batch=0)
    layers = [cl.ConvParams(3, 2), empty]
    assert verify(lambda *given: forward(*given).tolist(), layers=layers, probes=False).ok
    assert not cl.diagnose(empty.replace(batch=1), [[[1, 2, 3]]], [[[[1, 1]]]], []).ok


@pytest.mark.parametrize(
    ("kernel", "clue"),
    [
        (lambda x, w: x, "kernel(params, x, w)"),
        (lambda *given: forward(*given).ravel(), "only a reshape"),
        (lambda *given: np.moveaxis(forward(*given), 1, -1), "channels last"),
        (lambda params, x, w: forward(params, x, w) + (params.rank != 2), "Supports(rank=[2])"),
    ],
)
def test_a_kernel_that_only_fits_badly_is_told_how(kernel, clue):
    assert clue in " ".join(verify(kernel).notes)


def test_an_adapter_skips_what_needs_a_keyword_that_the_function_lacks():
    def convolve(x, w, stride=1):
        sizes = {"in_channels": w.shape[1], "out_channels": len(w), "batch": len(x)}
        return forward(cl.convolution(x.shape[2:], w.shape[2:], stride=stride, **sizes), x, w[None])

    layers = [cl.convolution(7, 3, **{name: 2}) for name in ("stride", "dilation", "padding")]
    verdict = verify(cl.torch_kernel(convolve, device="numpy"), layers=layers, probes=False)
    assert (verdict.ok, verdict.passed) == (False, 11)
    assert "the signature cannot express dilation" in verdict.skipped


def test_tensors_and_their_types_are_taken_as_they_are():
    torch = pytest.importorskip("torch")
    params = cl.ConvParams(3, 2)
    x = torch.tensor([[[1.0, 2, 3]]], dtype=torch.bfloat16, requires_grad=True)
    w = torch.tensor([[[1.0, 10]]], dtype=torch.bfloat16)
    y = torch.nn.functional.conv1d(x, w)
    assert cl.diagnose(params, x, w[None], y, precision=x.dtype).ok
    assert not cl.diagnose(params, x, w[None], y + 1, precision=x.dtype).ok
    assert cl.Precision(np.float16) == cl.Precision("half")


def test_a_fault_that_spares_square_fields_is_no_remainder():
    def kernel(params, x, w):
        y = forward(params, x, w)
        y[:, :, y.shape[3] :] = 0
        return y

    verdict = verify(kernel, supports=cl.Supports(rank=2, only="batch"))
    assert verdict.failed and verdict.diagnoses == []
