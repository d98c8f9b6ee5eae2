"""Quantisation, fusion and awkward memory, through the adapters, commands and exported cases."""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import convlab as cl
from tests.verifier import libraries
from tests.verifier.shipped import INT8, LAYERS, RELU, fused, gelu, integer, relu

EVEN = cl.convolution((5, 6), (2, 3), in_channels=3, out_channels=4, batch=2, padding=(1, 2))
ONE = {"layers": EVEN, "probes": False, "progress": False}


def in_style(style, kernel, seen):
    """One of our kernels behind a framework's signature, for the layer EVEN."""

    def call(x, w, bias, **extras):
        seen.append(x.flags.c_contiguous and w.flags.c_contiguous)
        return kernel(EVEN, x, w[None], bias, **{k: extras[k] for k in ("q", "out") if k in extras})

    if style == "onnx":
        return cl.onnx_kernel(lambda x, w, bias, q, **rest: call(x, w, bias, q=q, **rest))
    return getattr(cl, f"{style}_kernel")(call, device="numpy")


@pytest.mark.parametrize("style", ["torch", "jax", "onnx"])
def test_every_adapter_passes_q_views_and_out(style):
    def kernel(params, x, w, bias, q, out, fault=""):
        out[...] = integer(params, x, w, bias, q=q) + (fault == "adds") * out
        return out

    options = (
        ONE | INT8 | {"strided": True, "out": True, "supports": cl.Supports(where=EVEN.__eq__)}
    )
    cl.assert_verified(in_style(style, kernel, seen := []), **options)
    assert not all(seen)
    assert cl.verify(in_style(style, partial(kernel, fault="adds"), []), **options).diagnoses == [
        "stale-output"
    ]


def test_pytorch_gets_real_views_and_the_padding_mode():
    torch = pytest.importorskip("torch")
    functional, offsets = torch.nn.functional, []

    def conv2d(x, w, bias, padding, padding_mode, out):
        offsets.append(x.storage_offset() or not x.is_contiguous())
        x = functional.pad(x, np.repeat(padding[::-1], 2).tolist(), padding_mode)
        return out.copy_(functional.conv2d(x, w, bias).relu())

    options = RELU | {"padding_mode": "circular", "strided": True, "out": True}
    cl.assert_verified(cl.torch_kernel(conv2d), **ONE, **options)
    assert any(offsets)
    adapted = cl.torch_kernel(functional.conv2d)
    cl.assert_verified(cl.reference.forward, reference=adapted, **ONE)


def test_jax_fuses_but_has_no_views():
    jax = pytest.importorskip("jax")
    kernel = cl.jax_kernel(
        lambda x, w, **rest: jax.nn.gelu(jax.lax.conv_general_dilated(x, w, **rest))
    )
    cl.assert_verified(kernel, activation=gelu, **ONE)
    with pytest.raises(cl.ConvLabError, match="never views"):
        cl.verify(kernel, strided=True)


@pytest.mark.parametrize(
    ("operator", "output"), [("QLinearConv", "uint8"), ("ConvInteger", "int32")]
)
def test_onnxruntime_gets_its_own_inputs(operator, output):
    pytest.importorskip("onnxruntime")
    kernel = cl.onnx_kernel(libraries.onnx_function(operator))
    scheme = cl.Quantization("uint8", "uint8", output)  # int8 weights saturate on some processors
    cl.assert_verified(kernel, quantization=scheme, bias=output == "uint8", **ONE)


@pytest.mark.parametrize("adapt", [cl.onnx_kernel, partial(cl.jax_kernel, device="numpy")])
def test_a_function_gets_only_its_rank_and_its_keywords(adapt):
    def conv2d(x, w, pads=None, padding=None, window_strides=None, dimension_numbers=None):
        return cl.reference.forward(EVEN, x, w[None])

    verdict = cl.verify(adapt(conv2d), layers=[EVEN, cl.ConvParams(4, 2)], probes=False)
    assert (verdict.passed, verdict.failed) == (11, 0)
    assert verdict.skipped == {"the signature cannot express 1-D layers": 1}


def run_exported(cases, kernel):
    """A reader of the format that shares no code with its writer."""
    for folder in cases:
        case, operands = json.loads((folder / "case.json").read_text()), []
        for entry in case["operands"]:
            values = np.load(folder / entry["file"])
            if "strides" in entry:
                strides = np.multiply(entry["strides"], values.itemsize)
                values = np.lib.stride_tricks.as_strided(
                    values[entry["offset"] :], entry["shape"], strides
                )
            operands.append(values)
        extras = {"q": type("q", (), case["q"])} if "q" in case else {}
        extras |= {"out": np.load(folder / "out.npy")} if "out" in case else {}
        np.save(
            folder / "y.npy", kernel(cl.ConvParams.from_dict(case["params"]), *operands, **extras)
        )


@pytest.mark.parametrize(
    ("kernel", "options", "fault", "name"),
    [
        (integer, INT8, "pads_with_0", "zero-point"),
        (partial(fused, activate=relu), RELU, "early", "activation"),
        (partial(fused, mode="reflect"), {"padding_mode": "reflect"}, "symmetric", "padding-mode"),
        (fused, {"strided": True}, "dense_weights", "strides-ignored"),
        (fused, {"out": True}, "adds", "stale-output"),
        (partial(fused, activate=gelu), {"activation": gelu}, "flip", "kernel-flip"),
        (
            partial(fused, activate=abs),
            {"reference": partial(fused, activate=abs)},
            "flip",
            "kernel-flip",
        ),
    ],
)
def test_exported_cases_carry_it_all(tmp_path, kernel, options, fault, name):
    cases = cl.export_cases(tmp_path, layers=LAYERS[0], probes=False, **options)
    run_exported(cases, kernel)
    assert cl.judge_cases(tmp_path).ok
    run_exported(cases, partial(kernel, fault=fault))
    assert not cl.judge_cases(tmp_path).ok
    functions = {key: value for key, value in options.items() if callable(value)}
    assert name in cl.judge_cases(tmp_path, **functions).diagnoses


def test_a_plain_case_is_still_written_as_version_1(tmp_path):
    released = Path(__file__).parent / "cases-v1" / "case-0000"
    described = json.loads((released / "case.json").read_text())
    layer = cl.ConvParams.from_dict(described["params"])
    options = {"arrays": "raw", "channels_last": described["channelsLast"]}
    case = cl.export_cases(tmp_path, layers=layer, probes=False, **options)[0]
    assert (case / "params.txt").read_text() == (released / "params.txt").read_text()
    written = json.loads((case / "case.json").read_text())
    assert written.keys() == described.keys() and written["version"] == 1
    assert json.loads((tmp_path / "manifest.json").read_text())["version"] == 2


@pytest.mark.parametrize(("flags", "names"), [([], []), (["-DPADS_WITH_0"], ["zero-point"])])
def test_an_int8_command_reads_its_scales_and_views_from_plain_text(tmp_path, flags, names):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    source, program = Path(__file__).parent / "conv1d_int8.c", tmp_path / "kernel"
    subprocess.run(["gcc", *flags, source, "-o", program, "-lm"], check=True)
    verdict = cl.verify(
        cl.command_kernel(program),
        layers=cl.convolution(6, 3, in_channels=2, out_channels=3, padding=1),
        probes=False,
        supports=cl.Supports(rank=1, only=["input_padding", "uneven_padding"]),
        **INT8 | {"activation": "relu6", "strided": True, "out": True},
    )
    assert (verdict.ok, verdict.diagnoses) == (not names, names)
