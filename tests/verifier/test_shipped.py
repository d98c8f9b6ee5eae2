"""Quantised and fused kernels, awkward memory and kept state.

By default a sample runs, mostly on a few layers. Set CONVLAB_SEEDS to run all on the probes.
"""

from functools import partial

import numpy as np
import pytest

import convlab as cl
from convlab.conv.operations import OPERATIONS
from convlab.conv.padding_modes import convolve
from convlab.verifier.cases.data import CaseMaker
from convlab.verifier.checking import probes_of
from convlab.verifier.kernels.trials import Bench
from convlab.verifier.probes.stages import Probes
from tests.verifier import beginners, shipped
from tests.verifier.shipped import INT8, LAYERS, PLAIN_2D, RAW, RELU, fused, gelu, integer, relu
from tests.verifier.test_diagnosis import SEEDS

forward = cl.reference.forward
FEW = {"layers": LAYERS, "probes": False, "progress": False}
UINT8, SUMS = cl.Quantization(), cl.Quantization(output="int32")
TWO_GROUPS = cl.convolution(1, 1, in_channels=2, out_channels=2, groups=2)

# Small cases from public bug reports: name, layer, input, weights, options, right and wrong output.
REPORTED = [
    (
        "zero-point",
        cl.ConvParams(2, 2, input_padding=(1, 0)),
        [5, 6],
        [1, 10],
        {"quantization": SUMS, "q": {"x_zero_point": 3}},
        [20, 32],
        [17, 32],
    ),
    (
        "requantization",
        cl.ConvParams(1, 1),
        [5],
        [1],
        {"quantization": UINT8, "q": {"y_scale": 4}},
        [1],
        [2],
    ),
    (
        "pair-saturation",
        cl.ConvParams(1, 1, in_channels=2),
        [255, 255],
        [127, 127],
        {"quantization": SUMS, "q": {"x_zero_point": 0}},
        [64770],
        [32767],
    ),
    (
        "pair-saturation",
        cl.ConvParams(1, 1, in_channels=2),
        [255, 255],
        [127, 127],
        {"quantization": UINT8, "q": {"y_scale": 512}},
        [127],
        [64],
    ),
    ("activation", TWO_GROUPS, [1, 1], [-1, 2], {"activation": "relu"}, [0, 2], [-1, 2]),
    ("bias-index", TWO_GROUPS, [1, 1], [1, 1], {"bias": [10, 20]}, [11, 21], [11, 11]),
    (
        "padding-mode",
        cl.convolution(3, 3, padding=1),
        [1, 2, 3],
        [1, 10, 100],
        {"padding_mode": "circular"},
        [213, 321, 132],
        [212, 321, 232],
    ),
    ("strides-ignored", cl.ConvParams(2, 2), [1, 1], np.array([1, 10, 100])[::2], {}, [101], [11]),
    ("stale-output", cl.ConvParams(2, 1), [1, 2], [3], {"out": [[[50, 70]]]}, [3, 6], [53, 76]),
    (
        "size-limit",
        cl.ConvParams(40_000, 1),
        [1] * 40_000,
        [2],
        {},
        [2] * 40_000,
        [2] * 2**15 + [0] * 7232,
    ),
]


@pytest.mark.parametrize("row", REPORTED, ids=[row[0] for row in REPORTED])
def test_a_reported_case_is_named_from_one_capture(row):
    name, params, x, w, options, *outputs = row
    x, w = np.reshape(x, params.input_shape), np.reshape(w, params.weights_shape)
    right, wrong = (
        cl.diagnose(params, x, w, np.reshape(y, params.output_shape), **options) for y in outputs
    )
    assert right.ok and not wrong.ok and name in wrong.diagnoses


@pytest.mark.parametrize("seed", range(SEEDS or 1))
@pytest.mark.parametrize("row", shipped.WRONG, ids=lambda row: row[1].__name__)
def test_a_wrong_kernel_is_caught_and_named(row, seed):
    name, kernel, options = row
    if not SEEDS and kernel.keywords["fault"] in shipped.SLOW:
        pytest.skip("set CONVLAB_SEEDS")
    verdict = cl.verify(kernel, seed=seed, progress=False, **options)
    assert not verdict.ok and verdict.diagnoses == [name] * bool(name)


RIGHT = [
    (integer, INT8),
    (partial(integer, output="int32"), RAW),
    (
        partial(integer, output="int8", clamp=(0, 6)),
        {"quantization": cl.Quantization("int8", "uint8", "int8"), "activation": "relu6"},
    ),
    (partial(fused, activate=relu, mode="reflect"), RELU | {"padding_mode": "reflect"}),
    (partial(fused, activate=lambda y: y.clip(-0.1, 0.3)), {"activation": (-0.1, 0.3)}),
    (partial(fused, activate=gelu, mode="wrap"), {"activation": gelu, "padding_mode": "circular"}),
    (partial(fused, activate=relu), RELU | {"precision": "half", "strided": True, "out": True}),
    (partial(fused, activate=np.tanh), {"reference": lambda *given: np.tanh(forward(*given))}),
]


@pytest.mark.parametrize(("kernel", "options"), RIGHT)
def test_a_right_kernel_passes_and_zeros_or_a_shifted_answer_do_not(kernel, options):
    for seed in range(3):
        cl.assert_verified(kernel, seed=seed, **FEW, **options)
    make = cl.verify(kernel, **FEW, **options).make
    for spoil in (np.zeros_like, lambda y: np.roll(y, 1, -1)):
        bench = Bench(lambda *a, spoil=spoil, **k: spoil(kernel(*a, **k)), make, cl.Supports())
        assert all(bench.run(layer).failed for layer in LAYERS)


@pytest.mark.parametrize(
    ("fault", "options"), [("seven_bits", INT8), ("pairs", INT8), ("half_up", INT8)]
)
def test_one_layer_is_enough_to_reach_the_ends_of_the_range_and_ties(fault, options):
    make = cl.verify(integer, **FEW, **options).make
    bench = Bench(partial(integer, fault=fault), make, cl.Supports())
    assert any(bench.run(*probe).failed for probe in probes_of(LAYERS[0], make))


@pytest.mark.parametrize("operation", OPERATIONS[1:])
def test_gradients_have_padding_modes_too(operation):
    def kernel(params, a, b):
        return convolve(params, operation, a, b, "replicate")

    assert cl.verify(kernel, operation, padding_mode="replicate", **FEW).ok
    assert cl.verify(kernel, operation, padding_mode="reflect", **FEW).diagnoses == ["padding-mode"]


def test_a_reference_may_change_the_shape_and_still_gets_shrinking_and_names():
    def pooled(params, x, w):
        return forward(params, x, w)[..., :2].sum(1)

    verdict = cl.verify(
        lambda params, x, w: pooled(params, x, w[..., ::-1]), reference=pooled, **FEW
    )
    assert verdict.diagnoses == ["kernel-flip"] and verdict.params == cl.ConvParams(2, 2)


def test_a_reference_that_fails_is_not_held_against_the_kernel():
    with pytest.raises(cl.ConvLabError, match="the reference gave no array.*ZeroDivisionError"):
        cl.verify(forward, reference=lambda *_: 1 / 0, **FEW)


@pytest.mark.parametrize("make", [shipped.with_scratch, shipped.with_packed_weights])
def test_state_that_is_kept_between_calls_is_found_by_default(make):
    assert cl.verify(make(), supports=cl.Supports(rank=1)).diagnoses == ["stale-output"]


def test_thin_probes_pass_65536_and_padding_is_never_too_long_to_fill():
    make = CaseMaker(padding_mode="reflect")
    probes, layers = Probes(make, cl.Supports(rank=2, only=["batch", "input_padding"])), []
    for probe in probes:
        probes.accepted = True
        layers.append(probe.params)
    for size in ("batch", "in_channels", "out_channels", "output_field"):
        assert max(np.max(getattr(params, size)) for params in layers) > 2**16
    assert all(
        max(pad) < size for p in layers for pad, size in zip(p.input_padding, p.field) if any(pad)
    )


@pytest.mark.parametrize(
    ("kernel", "size"),
    [(partial(shipped.limited, axis=0), "batch"), (shipped.short_sums, "in_channels")],
)
def test_a_limit_is_found_exactly(kernel, size):
    verdict = cl.verify(kernel, layers=cl.ConvParams(1, 1, **{size: 65_603}), probes=False)
    assert verdict.diagnoses == ["size-limit"] and getattr(verdict.params, size) in (32_769, 65_537)


@pytest.mark.parametrize("fault", beginners.NAMES)
@pytest.mark.parametrize("kernel", [beginners.by_slices, beginners.by_positions][: 1 + bool(SEEDS)])
def test_a_beginners_mistake_is_named(kernel, fault):
    verdict = cl.verify(partial(kernel, fault=fault), supports=PLAIN_2D, progress=False)
    assert verdict.diagnoses == [beginners.NAMES[fault]]


@pytest.mark.parametrize("index", [0, 1, 5, 6, 7, 26, 27])
def test_the_pasted_test_fails_until_the_kernel_is_mended(index):
    _, kernel, options = shipped.WRONG[index]
    names = {"kernel": kernel, **options}
    exec(cl.verify(kernel, **FEW, **options).pytest_case, names)
    (test,) = (value for name, value in names.items() if name.startswith("test_"))
    with pytest.raises(AssertionError, match="FAILED"):
        test()
    mode = {"mode": "reflect"} if index == 5 else {}
    names["kernel"] = partial(kernel, fault="", **mode)
    test()


def test_a_quantised_failure_is_drawn_with_its_stored_integers():
    verdict = cl.verify(partial(integer, fault="pads_with_0"), **FEW, **INT8)
    assert verdict.smallest.operands[0].min() >= 0 and "x_zero_point" in str(verdict)
    assert "image/png" in str(verdict._repr_mimebundle_())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"quantization": "int8"}, "convlab.Quantization"),
        ({"quantization": UINT8, "precision": "half"}, "leave precision out"),
        (
            {"quantization": cl.Quantization(rounding="tflite_double"), "activation": gelu},
            "only a clamp",
        ),
        ({"activation": "relu", "operation": "input_gradient"}, "only the forward pass"),
        ({"activation": lambda y: y.relu()}, "must take a NumPy array"),
        ({"padding_mode": "wrap"}, "unknown padding mode"),
        ({"reference": "forward"}, "must be a function"),
    ],
)
def test_refusals_say_why(options, words):
    with pytest.raises(cl.ConvLabError, match=words):
        cl.verify(forward, **FEW, **options)


@pytest.mark.parametrize(
    ("x", "q", "words"),
    [
        (5, None, "both quantization= and q="),
        (-5, {"y_scale": 2}, "from 0 to 255"),
        (5, {"y_scal": 2}, "did you mean 'y_scale'"),
        (5, {"y_scale": 0}, "above 0"),
        (5, {"w_scale": [1, 2]}, "per_channel=True"),
    ],
)
def test_a_capture_that_does_not_fit_its_scheme_is_refused(x, q, words):
    with pytest.raises(cl.ConvLabError, match=words):
        cl.diagnose(cl.ConvParams(1, 1), [[[x]]], [[[[1]]]], [[[5]]], quantization=UINT8, q=q)
