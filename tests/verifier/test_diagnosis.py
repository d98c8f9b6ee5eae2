"""Every wrong kernel is caught, and gets its name or none.

By default a sample runs, with a kernel for every name. Set CONVLAB_SEEDS=3 to run them all, for
every operation that they have, over three seeds.
"""

import os

import numpy as np
import pytest

import convlab as cl
from convlab.verifier.diagnosis.evidence import ADVICE
from tests.verifier import beginners, kernels, shipped, written_out

SEEDS = int(os.environ.get("CONVLAB_SEEDS", 0))


def rows():
    chosen = kernels.WRONG + kernels.NAMELESS + written_out.WRONG + written_out.NAMELESS
    if not SEEDS:
        one_per_name = {row[0]: row for row in kernels.WRONG[::-1]}
        chosen = [*one_per_name.values(), *kernels.NAMELESS[::3], *written_out.WRONG[::9]]
    for index, (name, kernel, operations) in enumerate(chosen):
        for operation in operations if SEEDS else [operations[index % len(operations)]]:
            for seed in range(SEEDS or 1):
                label = f"{kernel.__name__}-{operation}-{seed}"
                yield pytest.param(name, kernel, operation, seed, id=label)


def test_a_result_that_ends_at_its_last_whole_block_is_a_remainder():
    kernel = next(each for _, each, _ in kernels.WRONG if each.__name__ == "last_rows_cut_off")
    assert cl.verify(kernels.kernel_of(kernel, "forward")).diagnoses == ["tile-remainder"]


@pytest.mark.parametrize(("name", "kernel", "operation", "seed"), list(rows()))
def test_a_wrong_kernel_is_caught_and_named(name, kernel, operation, seed):
    verdict = cl.verify(kernels.kernel_of(kernel, operation), operation, seed, progress=False)
    assert not verdict.ok
    if name:
        assert name in verdict.diagnoses and len(verdict.diagnoses) <= 2
    else:
        assert verdict.diagnoses == []


def test_a_kernel_that_is_wrong_only_above_256_channels_is_caught():
    verdict = cl.verify(kernels.kernel_of(kernels.wrong_only_above_256_channels))
    assert (verdict.params.in_channels, verdict.diagnoses) == (257, ["split-reduction"])


def test_a_last_slice_of_one_channel_is_no_overwritten_sum():
    verdict = cl.verify(kernels.kernel_of(kernels.slices_overwrite))
    assert "split-reduction" in verdict.diagnoses and "sum-overwritten" not in verdict.diagnoses


def test_a_fruitless_search_for_an_overread_leaves_work_for_the_paddings_value():
    (kernel,) = (row[1] for row in written_out.WRONG if row[1].__name__ == "im2col_zero_point")
    verdict = cl.verify(kernels.kernel_of(kernel, "weight_gradient"), "weight_gradient")
    assert verdict.diagnoses == ["padding-value"]


def test_every_name_has_a_wrong_kernel():
    others = {"size-limit", "special-values", "nondeterministic", *beginners.NAMES.values()}
    assert {row[0] for row in kernels.WRONG + shipped.WRONG} - {None} | others == set(ADVICE)


def test_a_tie_is_reported_as_one():
    @kernels.edits
    def pads_of_the_axes_exchanged(keys, x, w, y):
        x["paddingLower"].reverse()
        x["paddingUpper"].reverse()

    verdict = cl.verify(kernels.kernel_of(pads_of_the_axes_exchanged))
    assert verdict.diagnoses == ["axes-swapped", "pad-list-order"]
    assert "a tie" in str(verdict)


def test_two_mistakes_in_one_kernel_are_both_named():
    def kernel(params, x, w):
        return kernels.sides_exchanged("forward", params, x, w.swapaxes(0, 1).reshape(w.shape))

    assert set(cl.verify(kernel).diagnoses) == {"padding-side", "group-weight-layout"}


def transposed(field, kernel, **settings):
    return cl.transposed_convolution(field, kernel, stride=2, **settings)


# Small cases from public bug reports: (name, parameters, input, weights, the wrong output).
REPORTED = [
    (
        "padding-side",
        cl.convolution(4, 3, stride=2, padding="same"),
        [1, 2, 3, 4],
        [1, 10, 100],
        [[210, 432]],
    ),
    ("padding-side", transposed(2, 3, padding="same"), [1, 2], [1, 10, 100], [[10, 102, 20, 200]]),
    (
        "same-ignores-dilation",
        cl.convolution(3, 2, dilation=2, padding="same"),
        [1, 2, 3],
        [1, 10],
        [[31, 2]],
    ),
    ("same-not-clamped", cl.convolution(4, 1, stride=4, padding="same"), [1, 2, 3, 4], [1], [[2]]),
    ("pad-list-order", cl.convolution((1, 1), 1, padding=[(0, 0), (1, 0)]), [3], [2], [[[6], [0]]]),
    (
        "output-padding-as-zeros",
        transposed(1, 3, padding=1, output_padding=1),
        [1],
        [1, 10, 100],
        [[10, 0]],
    ),
    ("kernel-flip", transposed(2, 2), [1, 2], [1, 10], [[10, 1, 20, 2]]),
    (
        "group-weight-layout",
        transposed(1, 1, in_channels=2, out_channels=4, groups=2),
        [1, 2],
        [1, 10, 100, 1000],
        [[201], [2010]],
    ),
    (
        "transform-order",
        cl.ConvParams(3, 1, input_dilation=2, output_truncation=(1, 0)),
        [1, 2, 3],
        [1],
        [[2, 0, 3]],
    ),
    (
        "border-overread",
        cl.convolution((2, 2), 1, padding=[0, (-1, 1)]),
        [1, 2, 3, 4],
        [1],
        [[[2, 3], [4, 99]]],
    ),
    (
        "narrow-accumulator",
        cl.convolution(1, 1, in_channels=2050),
        [1] * 2050,
        [1] * 2050,
        [[2048]],
    ),
    ("empty-extent", cl.convolution(3, 2, in_channels=0, out_channels=2), [], [], np.zeros((0, 2))),
]


@pytest.mark.parametrize(("name", "params", "x", "w", "y"), REPORTED, ids=[r[0] for r in REPORTED])
def test_reported_cases_are_named_from_one_capture(name, params, x, w, y):
    x, w = np.reshape(x, params.input_shape), np.reshape(w, params.weights_shape)
    verdict = cl.diagnose(params, x, w, [y])
    assert name in verdict.diagnoses
    assert not any(explanation.reproduced for explanation in verdict.explanations)


@pytest.mark.parametrize(
    ("kernel", "names"),
    [
        (kernels.right, []),
        (kernels.doubled, []),
        (kernels.last_tap_dropped, []),
        (kernels.weights_reversed, ["kernel-flip"]),
        (kernels.last_channels_dropped, ["tile-remainder"]),
        (kernels.slices_overwrite, ["split-reduction"]),
        (kernels.blocks_without_halo, ["halo-seam"]),
        (kernels.pads_with_ones, ["padding-value"]),
        (kernels.reads_into_the_next_row, ["border-overread"]),
        (kernels.sums_halves_in_half, ["narrow-accumulator"]),
    ],
)
def test_a_capture_with_real_data_is_diagnosed(kernel, names):
    params = cl.convolution((6, 55), 3, in_channels=40, out_channels=11, padding=1)
    x, w = (a.astype(np.float32) for a in cl.random_operands(params, integers=None))
    verdict = cl.diagnose(params, x, w, kernel("forward", params, x, w).astype(np.float32))
    assert (verdict.ok, verdict.diagnoses) == (kernel is kernels.right, names)
