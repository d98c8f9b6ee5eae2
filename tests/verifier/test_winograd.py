"""A real Winograd F(2, 3), whose results differ from a direct sum's by more than its order."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import convlab as cl

INPUT = np.float32([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
WEIGHTS = np.float32([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
OUTPUT = np.float32([[1, 1, 1, 0], [0, 1, -1, -1]])
DECLARED = {
    "precision": cl.Precision("float", inexact=True),
    "supports": cl.Supports(rank=2, kernel=3, only=["batch", "input_padding"]),
    "layers": cl.convolution((7, 10), 3, in_channels=64, out_channels=8, padding=1),
    "probes": False,
    "progress": False,
}


def winograd(params, x, w, step=2):
    rows, columns = params.output_field
    x = np.pad(x, [(0, 0), (0, 0), *params.input_padding])
    x = np.pad(x, [(0, 0), (0, 0), (0, rows % 2), (0, columns % 2)])
    tiles = sliding_window_view(x, (4, 4), (2, 3))[:, :, ::2]
    tiles = tiles.take(np.arange(0, columns, 2) // 2 * step, axis=3, mode="clip")
    sums = np.einsum("bchwij,ocij->bohwij", INPUT @ tiles @ INPUT.T, WEIGHTS @ w[0] @ WEIGHTS.T)
    y = (OUTPUT @ sums @ OUTPUT.T).swapaxes(3, 4)
    return y.reshape(*y.shape[:2], rows + rows % 2, -1)[..., :rows, :columns]


def test_winograd_passes_when_declared_inexact():
    cl.assert_verified(winograd, **DECLARED)


def test_the_allowance_does_not_hide_a_mistake():
    verdict = cl.verify(lambda params, x, w: winograd(params, x, w[..., ::-1, :]), **DECLARED)
    assert verdict.diagnoses == ["kernel-flip"]


def test_tiles_that_step_by_their_size_are_a_wrong_halo():
    verdict = cl.verify(lambda *given: winograd(*given, step=4), **DECLARED)
    assert verdict.diagnoses == ["halo-seam"]


def test_one_capture_of_such_tiles_is_named():
    x, w = [[[1, 2, 3, 4, 5, 6]]], [[[[1, 10, 100]]]]
    assert "halo-seam" in cl.diagnose(cl.ConvParams(6, 3), x, w, [[[321, 432, 65, 6]]]).diagnoses
