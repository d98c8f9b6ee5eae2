"""Snippets are really run. PopLibs' C++ cannot be, so it is read back into parameters."""

import json
import re

import numpy as np
import pytest
from hypothesis import assume, example, given, settings

import convlab as cl
from convlab.conv.snippets import snippet
from tests.strategies import convolutions

UPSAMPLE = cl.transposed_convolution(
    (4, 3), 3, in_channels=4, out_channels=6, groups=2, stride=2, padding=1, output_padding=1
)


def in_python(params, framework, x, w):
    namespace = {"x": x, "w": w}
    exec(snippet(params, framework), namespace)
    return np.asarray(namespace["y"])


def in_pytorch(params, x, w):
    torch = pytest.importorskip("torch")
    return in_python(params, "pytorch", torch.tensor(x), torch.tensor(w))


def in_jax(params, x, w):
    pytest.importorskip("jax")
    return in_python(params, "jax", x, w)


def in_onnx(params, x, w):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    model = onnx.parser.parse_model(snippet(params, "onnx"))
    onnx.checker.check_model(model, full_check=True)
    return runtime.InferenceSession(model.SerializeToString()).run(None, {"x": x, "w": w})[0]


@pytest.mark.parametrize(("run", "examples"), [(in_onnx, 80), (in_pytorch, 80), (in_jax, 8)])
def test_the_snippet_computes_the_layer(run, examples):
    @settings(max_examples=examples)
    @example(UPSAMPLE)
    @given(convolutions(empty=False))
    def agrees(params):
        assume(params.rank and params.macs)
        x, w = (operand.astype(np.float32) for operand in cl.random_operands(params, integers=3))
        wanted = cl.reference.forward(params, x, w).astype(np.float32)
        np.testing.assert_array_equal(run(params, x, w), wanted, strict=True)

    agrees()


@settings(max_examples=30)
@given(convolutions(types=("float", "half")))
def test_the_poplibs_snippet_holds_every_setting(params):
    code = snippet(params, "poplibs").replace("{", "[").replace("}", "]")
    kind, sizes = re.search(r"params\(poplar::(\w+), (.*)\);", code).groups()
    keys = ["batchSize", "inputFieldShape", "kernelShape", "inputChannelsPerConvGroup"]
    keys += ["outputChannelsPerConvGroup", "numConvGroups"]
    description = dict(zip(keys, json.loads(f"[{sizes}]")), dataType=kind.lower())
    for transform, key, values in re.findall(r"params\.(\w+)\.(\w+) = (.*);", code):
        description.setdefault(transform, {})[key] = json.loads(values)
    assert cl.ConvParams.from_dict(description) == params


def test_common_layers_are_one_call_as_a_person_would_write_it():
    strided = cl.convolution((8, 8), 3, stride=2, padding=1)
    assert snippet(strided, "PyTorch").endswith("F.conv2d(x, w, stride=(2, 2), padding=(1, 1))")
    assert snippet(UPSAMPLE, "pytorch").endswith("padding=(1, 1), output_padding=(1, 1), groups=2)")


def test_refusals():
    with pytest.raises(cl.ConvLabError, match="did you mean 'pytorch'"):
        snippet(UPSAMPLE, "torch")
    with pytest.raises(cl.ConvLabError, match="4 axes"):
        snippet(cl.ConvParams((2, 2, 2, 2), 1), "onnx")
