"""Nothing passes that was not seen, and a verdict starts with what it did not check."""

import json
from functools import partial

import numpy as np
import pytest

import convlab as cl
from convlab.verifier.cases.data import CaseMaker
from convlab.verifier.cases.layers import KERNEL_MACS_PER_STEP, work
from convlab.verifier.diagnosis import STEPS_PER_RULE
from convlab.verifier.shrinking import MOST_STEPS

forward = cl.reference.forward
LAYER = cl.convolution((5, 6), 3, in_channels=3, out_channels=2, padding=1)
GROUPED = LAYER.replace(groups=2)
FEW_PROBES = cl.Supports(rank=1, only=[], where=lambda params: params.macs < 4)
SPOILT = {"zeros": np.zeros_like, "rolled": lambda y: np.roll(y, 1, -1), "raised": lambda y: y + 1}


def answer(cases, spoil=lambda y: y):
    for case in cases:
        params = cl.ConvParams.from_dict(json.loads((case / "case.json").read_text())["params"])
        np.save(
            case / "y.npy", spoil(forward(params, np.load(case / "x.npy"), np.load(case / "w.npy")))
        )


@pytest.mark.parametrize("spoil", SPOILT.values(), ids=SPOILT)
@pytest.mark.parametrize("precision", ["float", cl.Precision("bfloat16", inexact=True)], ids=str)
def test_zeros_and_shifted_answers_pass_nowhere(spoil, precision, tmp_path):
    options = {"layers": LAYER, "probes": False, "precision": precision}
    answer(cl.export_cases(tmp_path, **options), spoil)
    assert not cl.judge_cases(tmp_path).ok
    x, w = cl.random_operands(LAYER)
    assert not cl.diagnose(LAYER, x, w, spoil(forward(LAYER, x, w)), precision=precision).ok


def test_a_network_without_layers_is_no_pass(tmp_path):
    empty = cl.Network("nothing", ())
    verdict = cl.verify(forward, layers=empty, supports=FEW_PROBES)
    assert verdict.passed and not verdict.ok and "layers= holds none" in str(verdict).split("\n")[1]
    with pytest.raises(cl.ConvLabError, match="holds no layer"):
        cl.export_cases(tmp_path, layers=empty)


def test_one_skipped_layer_is_no_pass_and_comes_first():
    options = {"layers": [GROUPED, LAYER], "probes": False}
    verdict = cl.verify(forward, supports=cl.Supports(without="groups"), **options)
    headline, caveat, *_ = str(verdict).split("\n")
    assert not verdict.ok and headline.startswith("NOT VERIFIED")
    assert caveat.startswith("Not checked: 1 of your 2 layers: layers[0] [declared: no groups]")
    assert verdict.to_dict()["unchecked"] == verdict.unchecked


def test_a_layer_that_was_not_exported_or_was_skipped_is_no_pass(tmp_path):
    options = {"layers": [GROUPED, LAYER], "probes": False}
    answer(cl.export_cases(tmp_path / "one", supports=cl.Supports(without="groups"), **options))
    answer(cases := cl.export_cases(tmp_path / "both", **options))
    assert not cl.judge_cases(tmp_path / "one").ok and cl.judge_cases(tmp_path / "both").ok
    (cases[-1] / "skipped").touch()
    verdict = cl.judge_cases(tmp_path / "both")
    assert not verdict.ok and "layers[1]" in verdict.unchecked[0]


def test_an_exported_layer_that_cannot_be_judged_is_no_pass(tmp_path):
    def reference(params, x, w):
        return forward(params, x, w) * (np.nan if params.groups > 1 else 1)

    options = {"layers": [GROUPED, LAYER], "probes": False, "reference": reference}
    answer(cl.export_cases(tmp_path, **options))
    for verdict in (cl.verify(forward, **options), cl.judge_cases(tmp_path)):
        assert not verdict.ok and "layers[0] [the right answer is NaN" in verdict.unchecked[0]


@pytest.mark.parametrize("layer", [LAYER.replace(batch=0), LAYER.replace(in_channels=0)])
def test_layers_without_sums_are_no_pass(layer, tmp_path):
    assert not cl.verify(forward, layers=layer, probes=False).ok
    answer(cl.export_cases(tmp_path, layers=layer, probes=False))
    assert not cl.judge_cases(tmp_path).ok


def test_a_capture_with_nothing_in_it_is_no_pass():
    for layer, factor in ((LAYER, 0), (LAYER.replace(batch=0), 1)):
        x, w = cl.random_operands(layer)
        verdict = cl.diagnose(layer, factor * x, w, np.zeros(layer.output_shape))
        assert not verdict.ok and not verdict.failed


def test_a_large_error_inside_a_loose_tolerance_is_no_pass():
    layer = cl.convolution((6, 6), 3, in_channels=32, out_channels=8)
    x, w = (a.astype(np.float16) for a in cl.random_operands(layer, integers=None))
    judged = partial(cl.diagnose, layer, x, w, precision="half")
    right = judged(forward(layer, x, w).astype(np.float16))
    assert right.ok and "errors up to" in right.caveat
    lacking = judged(forward(layer, x * (np.arange(32) > 0)[:, None, None], w))
    assert not lacking.ok and "far larger than rounding" in lacking.caveat


def test_cases_that_zeros_would_pass_are_not_counted():
    layer = cl.matmul(4, 5000, 4)
    verdict = cl.verify(forward, layers=layer, probes=False, precision="half")
    assert verdict.ok and "even zeros" in verdict.caveat


@pytest.mark.parametrize("channel", [511, 200])
def test_any_one_of_512_channels_is_missed_by_no_inexact_half_kernel(channel):
    layer = cl.convolution((6, 6), 3, in_channels=512, out_channels=2, padding=1)
    make = CaseMaker("forward", cl.Precision("half", inexact=True), seed=3)

    def kernel(params, x, w):
        if params != make.precision.typed(layer):
            raise NotImplementedError  # which spares the test from shrinking it
        x = x.copy()
        x[:, channel] = 0
        return forward(params, x, w)

    assert cl.verify(kernel, seed=3, layers=layer, probes=False, precision=make.precision).failed


def test_a_trait_that_the_right_answers_share_is_no_clue():
    def kernel(params, x, w):
        if not all(params.kernel_flip):
            raise NotImplementedError
        return forward(params, x, w) + (params.batch > 1) * params.field[0]

    layers = [cl.transposed_convolution(3, 2, batch=batch) for batch in (1, 2)]
    notes = " ".join(cl.verify(kernel, layers=layers, probes=False).notes)
    assert "every failing case has batch" in notes and "kernel_flip" not in notes


def test_diagnosis_keeps_to_its_budget_and_repeats_itself():
    def run():
        done = []

        def kernel(params, x, w):
            done.append(work(params))
            return np.sqrt(np.abs(forward(params, x, w)))

        return str(cl.verify(kernel, layers=cl.ConvParams(3, 2), probes=False)), done

    text, done = run()
    assert (
        sum(done) < KERNEL_MACS_PER_STEP * (2 * STEPS_PER_RULE + MOST_STEPS)
        and (text, done) == run()
    )


def test_an_export_that_fails_midway_leaves_nothing_to_judge(tmp_path, monkeypatch):
    calls = iter(range(9))

    def fsync(_):
        if next(calls, None) is None:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("os.fsync", fsync)
        cl.export_cases(tmp_path, layers=LAYER, probes=False)
    with pytest.raises(cl.ConvLabError, match="export_cases"):
        cl.judge_cases(tmp_path)
    assert cl.export_cases(tmp_path, layers=LAYER, probes=False)
