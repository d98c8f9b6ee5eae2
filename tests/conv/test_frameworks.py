import numpy as np
import pytest

import convlab as cl


def run(build, x, w, **settings):
    params = build(len(x), len(w), **settings)
    return cl.reference.forward(params, [[x]], [[[w]]]).ravel().tolist()


@pytest.mark.parametrize(
    ("x", "w", "settings", "expected"),
    [
        ([1, 2, 3, 4], [1, 10, 100], {"stride": 2, "padding": "same"}, [321, 43]),
        ([1, 2, 3, 4], [1, 10, 100], {"stride": 2, "padding": "SAME_LOWER"}, [210, 432]),
        ([1, 2, 3], [1, 10], {"dilation": 2, "padding": "same"}, [20, 31, 2]),
        ([1, 2, 3, 4], [1], {"stride": 4, "padding": "same"}, [1]),
        ([1, 2, 3], [1, 10], {"padding": "causal"}, [10, 21, 32]),
        ([1, 2], [1, 10], {"padding": "full"}, [10, 21, 2]),
        ([1, 2, 3], [1], {"padding": (-1, 1)}, [2, 3, 0]),
    ],
)
def test_padding_words(x, w, settings, expected):
    assert run(cl.convolution, x, w, **settings) == expected


@pytest.mark.parametrize(
    ("x", "w", "settings", "expected"),
    [
        ([1, 2], [1, 10], {}, [1, 10, 2, 20]),
        ([1, 2], [1, 10, 100], {"padding": "same"}, [1, 10, 102, 20]),
        ([1, 2], [1, 10, 100], {"padding": "same_lower"}, [10, 102, 20, 200]),
        ([1], [1, 10, 100], {"padding": 1, "output_padding": 1}, [10, 100]),
        ([1, 2], [1], {"padding": "same"}, [1, 0, 2, 0]),
    ],
)
def test_transposed_layers_stamp_the_kernel(x, w, settings, expected):
    assert run(cl.transposed_convolution, x, w, stride=2, **settings) == expected


def test_channels_are_totals_that_the_groups_share():
    params = cl.convolution((5, 5), 3, in_channels=8, out_channels=12, groups=4)
    assert params.weights_shape == (4, 3, 2, 3, 3)
    with pytest.raises(cl.ConvLabError, match="multiple of 4"):
        cl.convolution(5, 3, in_channels=6, out_channels=4, groups=4)


def test_a_matmul_is_a_convolution():
    left, right = np.arange(6).reshape(2, 3), np.arange(12).reshape(3, 4)
    output = cl.reference.forward(cl.matmul(2, 3, 4), left[..., None], right.T[None, ..., None])
    assert output[..., 0].tolist() == (left @ right).tolist()
