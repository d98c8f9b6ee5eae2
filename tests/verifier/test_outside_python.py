import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import convlab as cl

HERE = Path(__file__).parent
C_KERNEL = cl.Supports(rank=2, only=["batch", "stride", "input_padding", "uneven_padding"])
LAYER = cl.convolution((4, 5), (2, 3), in_channels=2, out_channels=3, batch=2, stride=2)
ONE_LAYER = {"layers": LAYER, "probes": False}


@pytest.fixture
def built(tmp_path):
    def build(*flags):
        if not shutil.which("gcc"):
            pytest.skip("needs gcc")
        program = tmp_path / "my kernel"
        defines = [f"-D{flag}" for flag in flags]
        subprocess.run(["gcc", *defines, HERE / "conv2d.c", "-o", program], check=True)
        return program

    return build


def test_a_right_c_kernel_passes_as_a_command(built):
    kernel = cl.command_kernel(built("LAST"), channels_last=True)
    verdict = cl.verify(kernel, supports=C_KERNEL)
    assert verdict.ok and verdict.passed > 500
    grouped = cl.verify(kernel, layers=LAYER.replace(groups=2), probes=False)
    assert not grouped.ok and grouped.skipped == {"no groups": 1}


def test_a_wrong_c_kernel_is_shrunk_and_named(built):
    verdict = cl.verify(cl.command_kernel(built("WRONG_SIDE")), supports=C_KERNEL)
    assert verdict.diagnoses == ["padding-side"]
    assert verdict.params.macs <= 2


@pytest.mark.parametrize(("flag", "words"), [("CRASH", "signal 6"), ("HANG", "after 0.5 s")])
def test_a_crash_or_a_hang_is_a_finding(built, flag, words):
    verdict = cl.verify(cl.command_kernel(built(flag), timeout=0.5), **ONE_LAYER)
    assert verdict.smallest.kind == flag.lower() and words in verdict.smallest.message
    assert verdict.params.in_channels == 1


def test_a_command_that_writes_nothing_is_told_which_file():
    kernel = cl.command_kernel(shutil.which("true") or [sys.executable, "-c", ""])
    assert cl.verify(kernel, **ONE_LAYER).smallest.message == "y.bin is missing"
    with pytest.raises(cl.ConvLabError, match="no such program"):
        cl.command_kernel("./not-built-yet")


def test_a_path_means_the_program_that_it_named_when_the_kernel_was_made(built, monkeypatch):
    monkeypatch.chdir((program := built()).parent)
    kernel = cl.command_kernel(Path(program.name))
    monkeypatch.chdir(HERE)
    assert cl.verify(kernel, **ONE_LAYER).ok


@pytest.mark.parametrize(
    ("flags", "names"),
    [([], []), (["WRONG_SIDE"], ["padding-side"]), (["NO_REMAINDER"], ["tile-remainder"])],
)
def test_exported_cases_are_judged(built, tmp_path, flags, names):
    program, folder = built(*flags), tmp_path / "cases"
    for case in cl.export_cases(folder, supports=C_KERNEL, arrays="raw", limit=80):
        subprocess.run([program, case], check=True)
    verdict = cl.judge_cases(folder)
    assert (verdict.ok, verdict.diagnoses) == (not names, names)


@pytest.mark.parametrize(("arrays", "name"), [("raw", "y.bin"), ("npy", "y.npy")])
def test_missing_and_short_results_are_named(tmp_path, arrays, name):
    cases = cl.export_cases(tmp_path, arrays=arrays, **ONE_LAYER)
    (cases[1] / name).write_bytes(b"1234")
    (cases[2] / "skipped").touch()
    verdict = cl.judge_cases(tmp_path)
    text = " ".join(verdict.findings())
    assert f"case-0000: {name} is missing" in text
    assert f"case-0001: {name} is {'too ' * (arrays == 'raw')}short" in text
    assert not verdict.ok and sum(verdict.skipped.values()) == 1
    with pytest.raises(cl.ConvLabError, match="not an empty folder"):
        cl.export_cases(tmp_path, **ONE_LAYER)


def test_files_have_the_declared_type_and_layout(tmp_path):
    options = {"precision": "bfloat16", "channels_last": True, **ONE_LAYER}
    for case in cl.export_cases(tmp_path, "weight_gradient", **options):
        bits = [np.load(case / name) for name in ("x.npy", "dy.npy")]
        assert bits[0].dtype == np.uint16 and bits[0].shape == (2, 4, 5, 2)
        x, dy = (np.moveaxis((b.astype(np.uint32) << 16).view(np.float32), -1, 1) for b in bits)
        np.save(case / "dw.npy", np.moveaxis(cl.reference.weight_gradient(LAYER, x, dy), 2, -1))
    assert cl.judge_cases(tmp_path).ok


def test_version_1_stays_readable_and_a_newer_one_is_refused(tmp_path):
    assert cl.judge_cases(HERE / "cases-v1").diagnoses == ["kernel-flip"]
    manifest = shutil.copytree(HERE / "cases-v1", tmp_path / "copy") / "manifest.json"
    manifest.write_text(json.dumps({"version": 3, "novelty": True}))
    with pytest.raises(cl.ConvLabError, match="format version 3.*upgrade"):
        cl.judge_cases(manifest.parent)


def test_a_commands_products_are_those_of_the_same_mistake_in_python(built):
    layer = cl.convolution((2, 4), (1, 3), padding=[0, (2, 0)])

    def in_python(params, x, w):
        return cl.reference.forward(params.replace(input_padding=[(0, 0), (0, 2)]), x, w)

    wrong = cl.products(cl.command_kernel(built("WRONG_SIDE")), layer).wrong
    assert wrong and wrong == cl.products(in_python, layer).wrong
