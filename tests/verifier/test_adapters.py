from itertools import product

import numpy as np
import pytest

import convlab as cl
from convlab.conv.operations import OPERATIONS
from tests.verifier import libraries

SIZES = {"in_channels": 4, "out_channels": 6, "batch": 2}
FORWARD = [
    cl.convolution(
        (6, 7), (2, 3), stride=(2, 1), dilation=(1, 2), padding=(1, 2), groups=2, **SIZES
    ),
    cl.convolution((6, 7), (2, 3), padding="same", **SIZES),
]
TRANSPOSED = [
    cl.transposed_convolution(
        (3, 4), (4, 3), stride=(3, 2), padding=1, output_padding=(2, 0), **SIZES
    ),
    cl.transposed_convolution((3, 4), (4, 3), stride=(3, 2), padding="same", **SIZES),
    cl.transposed_convolution((3, 4), 2, stride=2, groups=2, **SIZES),
]
WORDS = ["same", "valid", "numbers"]


def check(kernel, transposed, operation="forward", inexpressible=None, **options):
    layers = TRANSPOSED if transposed else FORWARD
    layers = [layer for index, layer in enumerate(layers) if index != inexpressible]
    cl.assert_verified(kernel, operation, layers=layers, probes=False, **options)


def numpy_layer(x, w, bias, transposed, groups, **settings):
    make = cl.transposed_convolution if transposed else cl.convolution
    w = w.reshape(groups, -1, *w.shape[1:])
    w = w.swapaxes(1, 2) if transposed else w
    counts = {"batch": len(x), "in_channels": x.shape[1], "out_channels": groups * w.shape[1]}
    params = make(x.shape[2:], w.shape[3:], groups=groups, **counts, **settings)
    return cl.reference.forward(params, x, w, bias)


@pytest.mark.parametrize(("transposed", "last"), list(product([False, True], repeat=2)))
def test_torch_style_on_numpy_arrays(transposed, last):
    def function(x, w, bias, **settings):
        x, w = (np.moveaxis(array, -1, 1) if last else array for array in (x, w))
        y = numpy_layer(x, w, bias, transposed, **settings)
        return np.moveaxis(y, 1, -1) if last else y

    options = {"transposed": transposed, "channels_last": last, "padding": WORDS}
    check(
        cl.torch_kernel(function, device="numpy", **options),
        transposed,
        inexpressible=1 if transposed else None,
        bias=True,
    )


def test_jax_style_on_numpy_arrays_is_given_the_word_causal():
    def function(x, w, window_strides, padding, rhs_dilation, dimension_numbers, **_):
        assert (padding, dimension_numbers) == ("CAUSAL", ("NWC", "WIO", "NWC"))
        settings = {"stride": window_strides, "padding": padding, "dilation": rhs_dilation}
        return numpy_layer(x.swapaxes(1, 2), w.T, None, False, 1, **settings).swapaxes(1, 2)

    kernel = cl.jax_kernel(function, device="numpy", channels_last=True, padding="causal")
    layer = cl.convolution(9, 3, dilation=2, padding="causal", **SIZES)
    cl.assert_verified(kernel, layers=layer, probes=False)


def test_an_operand_changed_behind_an_adapter_is_noticed():
    def function(x, w, **settings):
        y = numpy_layer(x, w, None, False, **settings)
        w *= 2
        return y

    verdict = cl.verify(cl.torch_kernel(function, device="numpy"), layers=FORWARD, probes=False)
    assert verdict.smallest.message == "the kernel changed its operand w"


def test_one_tensor_for_every_result_is_noticed_though_numpy_gets_copies():
    torch, buffers = pytest.importorskip("torch"), {}

    def conv1d(x, w):
        y = torch.nn.functional.conv1d(x, w)
        return buffers.setdefault(y.shape, y).copy_(y)

    options = {"layers": cl.convolution(5, 2), "probes": False, "precision": "bfloat16"}
    assert cl.verify(cl.torch_kernel(conv1d), **options).diagnoses == ["stale-output"]
    assert cl.verify(cl.torch_kernel(conv1d), assumes="copied_result", **options).ok


@pytest.mark.parametrize(("operation", "transposed"), list(product(OPERATIONS, [False, True])))
def test_pytorch(operation, transposed):
    torch = pytest.importorskip("torch")
    function = torch.conv_transpose2d if transposed else torch.nn.functional.conv2d
    check(cl.torch_kernel(function, transposed=transposed), transposed, operation, inexpressible=1)


@pytest.mark.parametrize(("operation", "transposed"), list(zip(OPERATIONS, [True, False, True])))
def test_jax(operation, transposed):
    lax = pytest.importorskip("jax.lax")
    function = lax.conv_transpose if transposed else lax.conv_general_dilated
    options = {"transposed": transposed, "channels_last": operation != "forward", "padding": WORDS}
    check(cl.jax_kernel(function, **options), transposed, operation, inexpressible=2)


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_onnxruntime(operator):
    pytest.importorskip("onnxruntime")
    transposed = operator != "Conv"
    kernel = cl.onnx_kernel(libraries.onnx_function(operator), transposed=transposed, padding=WORDS)
    check(kernel, transposed, bias=True)
    with pytest.raises(cl.ConvLabError, match="ONNX has no input_gradient"):
        cl.verify(kernel, "input_gradient")


def test_scipy_convolve_flips_and_correlate_does_not():
    pytest.importorskip("scipy")
    options = {"layers": cl.convolution((5, 6), (2, 3), **SIZES), "probes": False}
    options["supports"] = cl.Supports(only="batch")
    assert cl.verify(libraries.scipy_kernel("correlate", "direct"), **options).ok
    flipped = cl.verify(libraries.scipy_kernel("convolve", "direct"), **options)
    assert flipped.diagnoses == ["kernel-flip"]


@pytest.mark.parametrize(
    ("library", "adapt"),
    [
        ("torch", lambda torch: (cl.torch_kernel, torch.nn.functional.conv1d)),
        ("jax", lambda jax: (cl.jax_kernel, jax.lax.conv_general_dilated)),
        ("onnxruntime", lambda _: (cl.onnx_kernel, libraries.onnx_function("Conv"))),
    ],
)
def test_products_are_measured_through_each_adapter(library, adapt):
    adapter, right = adapt(pytest.importorskip(library))
    layer = cl.convolution(4, 2)
    assert cl.products(adapter(right), layer).wrong == []
    doubled = cl.products(adapter(lambda *given, **named: 2 * right(*given, **named)), layer)
    assert len(doubled.wrong) == layer.macs and {row[3:] for row in doubled.wrong} == {(1, 2)}
