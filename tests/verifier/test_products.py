"""The products of a kernel are measured exactly, and put into words."""

import json
from functools import partial

import numpy as np
import pytest

import convlab as cl
from convlab.conv.operations import OPERATIONS, shapes
from convlab.views.render.canvas import scene
from convlab.views.showing import picture_of
from tests.verifier import kernels, shipped

forward = cl.reference.forward
LOOP = """
def conv(params, x, w):
    (stride,), ((left, right),) = params.stride, params.input_padding
    y = np.zeros(params.output_shape)
    for o in range(y.shape[2]):
        for k in range(w.shape[3]):
            i = o * stride + k - left
            if 0 <= i < x.shape[2]:
                y[:, :, o] += x[:, :, i] @ w[0, :, :, k].T
    return y
"""
ONE_D = cl.Supports(rank=1, only=["stride", "input_padding", "uneven_padding"])
FEW = {"layers": cl.convolution(7, 3, stride=2, padding=1), "probes": False, "supports": ONE_D}
LAYER = cl.convolution((3, 4), 2, in_channels=2, out_channels=4, groups=2, padding=[(1, 0), 0])


@pytest.fixture
def loop(tmp_path):
    def edited(old, new):
        assert old in LOOP
        (path := tmp_path / "mine.py").write_text(source := LOOP.replace(old, new))
        exec(compile(source, path, "exec"), names := {"np": np})
        return names["conv"]

    return edited


def one_by_one(kernel, params, operation):
    """The count of every product, by one call for each pair of elements."""
    first, second, _ = shapes(params, operation)
    counts = {}
    for i, j in np.ndindex(np.prod(first), np.prod(second)):
        a, b = np.zeros(first), np.zeros(second)
        a.flat[i] = b.flat[j] = 1
        result = kernel(params, a, b)
        for output in map(tuple, np.argwhere(result)):
            counts[output, np.unravel_index(i, first), np.unravel_index(j, second)] = result[output]
    return counts


@pytest.mark.parametrize("operation", OPERATIONS)
def test_coded_operands_find_what_one_hot_pairs_do_in_fewer_calls(operation):
    right, calls = getattr(cl.reference, operation), []

    def kernel(params, a, b):
        calls.append(1)
        return kernels.sides_exchanged(operation, params, a, b)

    due, added = (one_by_one(each, LAYER, operation) for each in (right, kernel))
    wrong = {(*key, due.get(key, 0), added.get(key, 0)) for key in due.keys() ^ added.keys()}
    pairs = len(calls)
    assert wrong and set(cl.products(kernel, LAYER, operation).wrong) == wrong
    assert len(calls) - pairs < pairs / 3
    assert cl.products(right, LAYER, operation).wrong == []


def test_a_sum_with_several_inputs_for_one_weight_and_fractions_is_measured():
    def kernel(params, x, w):
        return forward(params, x + np.roll(x, 1) / 2, w)

    layer = cl.ConvParams(12, 2)
    assert {row[3:] for row in cl.products(kernel, layer).wrong} == {(0, 0.5)}


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        (partial(shipped.fused, activate=shipped.relu), shipped.RELU),
        (partial(shipped.fused, activate=lambda y: y.clip(0, 6)), {"activation": "relu6"}),
        (partial(shipped.fused, activate=shipped.gelu), {"activation": shipped.gelu}),
        (partial(shipped.fused, mode="reflect"), {"padding_mode": "reflect"}),
        (shipped.fused, {"precision": "half", "strided": True, "out": True}),
        (shipped.integer, shipped.INT8),
        (partial(shipped.integer, output="int32"), shipped.RAW),
    ],
)
def test_products_are_seen_through_what_is_fused(kernel, options):
    assert cl.products(kernel, LAYER, **options).ok
    found = cl.products(partial(kernel, fault="flip"), LAYER, **options)
    plain = {"padding_mode": options.get("padding_mode", "zeros")}
    mode = "reflect" if "padding_mode" in options else "constant"
    same = cl.products(partial(shipped.fused, fault="flip", mode=mode), LAYER, **plain)
    assert found.wrong and found.wrong == same.wrong


def test_a_wrong_bias_is_listed_apart():
    found = cl.products(lambda p, x, w, bias: forward(p, x, w, bias[::-1]), LAYER, bias=True)
    assert not found.ok and not found.wrong
    assert found.wrong_bias[:2] == [((0, 0, 0, 0), (), (0,), 1, 0), ((0, 0, 0, 0), (), (3,), 0, 1)]


def test_an_adapter_is_measured_in_our_layout():
    torch = pytest.importorskip("torch")

    def conv2d(x, w, **settings):
        return torch.nn.functional.conv2d(x, w.flip(3), **settings)

    layer = LAYER.replace(input_padding=1)
    for operation in OPERATIONS[:2]:
        same = cl.products(
            lambda p, a, w, op=operation: kernels.right(op, p, a, w[..., ::-1]), layer, operation
        )
        assert cl.products(cl.torch_kernel(conv2d), layer, operation).wrong == same.wrong


def noisy(params, x, w, random=np.random.default_rng(0)):  # noqa: B008
    return forward(params, x * (random.random(x.shape) < 0.8), w)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda *given: np.maximum(forward(*given), 0), "not bilinear"),
        (lambda *given: forward(*given) + 1, r"not bilinear.*\+= 1"),
        (shipped.with_scratch(), "keeps state"),
        (noisy, "not repeatable"),
        (lambda *given: forward(*given)[0], "has shape"),
        (lambda *given: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_what_products_cannot_reproduce_is_an_error_that_says_why(kernel, words):
    with pytest.raises(cl.ConvLabError, match=words):
        cl.products(kernel, cl.ConvParams(5, 2))


def test_a_large_layer_is_rejected_at_once():
    with pytest.raises(cl.ConvLabError, match="limits are 200,000"):
        cl.products(forward, cl.convolution((56, 56), 3, in_channels=64))


@pytest.mark.parametrize(
    ("old", "new", "sentence"),
    [
        ("range(y.shape[2])", "range(y.shape[2] - 1)", "The last output gets no products."),
        ("range(y.shape[2])", "range(1, y.shape[2])", "Output 0 gets no products."),
        ("range(w.shape[3])", "range(w.shape[3] - 1)", "The last tap is never used."),
        ("range(w.shape[3])", "range(1, w.shape[3])", "Tap 0 is never used."),
        ("0 <= i", "0 < i", "Input 0 is never used."),
        ("- left", "- left - 1", "y[o] multiplies w[k] by x[o + k − 1], where x[o + k] is due"),
        ("o * stride", "o", "by x[o + k], where x[2o + k] is due"),
        ("+=", "-=", "Every product is subtracted."),
    ],
)
def test_different_slips_get_different_sentences(loop, old, new, sentence):
    verdict = cl.verify(loop(old, new), **FEW)
    assert sentence in verdict.findings()[0] and "unknown" not in str(verdict)
    assert verdict.products.params.output_field == (4,) and verdict.products.params.kernel == (3,)
    assert len(json.loads(json.dumps(verdict.to_dict()))["products"]["wrong"]) > 0


def test_an_exception_shows_its_line_and_indices(loop):
    verdict = cl.verify(loop("i < x", "i <= x"), **FEW)
    assert verdict.products is None and "line 9 of mine.py" in verdict.smallest.message
    assert verdict.smallest.line.endswith("@ w[0, :, :, k].T  # with o = 1, i = 1, k = 0")


def test_a_wrong_shape_shows_the_rule_that_it_follows(loop):
    size = "(len(x), w.shape[1], (x.shape[2] + left + right - w.shape[3]) // stride)"
    verdict = cl.verify(loop("params.output_shape", size), **FEW)
    assert "// stride0, where" in verdict.summary and "// stride0 + 1 is due" in verdict.summary


def test_the_picture_has_a_line_for_each_product_and_each_outputs_two_sums(loop):
    verdict = cl.verify(loop("range(w.shape[3])", "range(1, w.shape[3])"), **FEW)
    drawn = scene(picture_of(verdict))
    lines = [mark["dotted"] for mark in drawn["marks"] if mark["kind"] == "Stroke"]
    assert (len(lines), sum(lines)) == (12, 4) and list(drawn["folded"])[-1] == "Coverage"
    (outputs,) = (mark for mark in drawn["marks"] if mark.get("name") == "y")
    due, computed = outputs["notes"][0].split("The kernel computes")
    assert "x[0, 0, 0] * w[0, 0, 0, 0]" in due and "w[0, 0, 0, 0]" not in computed


def test_a_loop_with_pytorchs_arguments_and_no_adapter_is_told_of_the_adapters():
    def conv2d(x, w, stride=1):
        return x.shape

    assert "torch_kernel" in " ".join(cl.verify(conv2d, progress=False).notes)
