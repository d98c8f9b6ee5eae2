"""What was saved before stays whole when the next save does not fit."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest

import convlab as cl
from convlab.workbook.sweep.grid import Sweep
from convlab.workbook.sweep.jobs import Outcome, Packer, store
from convlab.workbook.sweep.summary import Summary
from tests.workbook.classes import command, grade, write
from tests.workbook.sweeps import write_sweep
from tests.workbook.test_reports import start

resource = pytest.importorskip("resource")


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with patch("sys.dont_write_bytecode", True):  # Python would store it cut short
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("old", ["short", "long" * 99])
def test_marks(tmp_path, old):
    write(tmp_path / "a_01-convolution.ipynb", "{")
    write(tmp_path / "marks.csv", old)
    before = everything(tmp_path)
    with room_for(50):
        result = grade(tmp_path)
    assert result.exit_code == 2 and "marks.csv" in result.output
    assert everything(tmp_path) == before


def test_a_reports_result(tmp_path):
    start(result_path=str(tmp_path / "result.json"))[0].finish(cycles=1)
    before = everything(tmp_path)
    with pytest.raises(cl.ConvLabError, match="result.json"), room_for(50):
        start(result_path=str(tmp_path / "result.json"))[0].finish(cycles=2)
    assert everything(tmp_path) == before


def test_a_sweeps_runs_tables_and_index(tmp_path):
    sweep, output = Sweep(write_sweep(tmp_path, grid={"size": [1]})), tmp_path / "out"
    [job] = Packer(sweep, output).jobs()
    outcome = Outcome("ok", result={"cycles": 7}, files={"result.json": b"7" * 99})
    summary = Summary(sweep, [job], {job.key: store(output, job, outcome)})
    summary.write(output)
    before = everything(output)
    with pytest.raises(cl.ConvLabError, match="result.json"), room_for(50):
        store(output, job, outcome)
    for name in ("results.csv", "results.json", "plot.png", "index.html"):
        with pytest.raises(cl.ConvLabError, match=name), room_for(len(before[output / name]) - 1):
            summary.write(output)
        assert everything(output) == before


def test_a_workbook_is_left_with_no_cut_file_to_pass_for_an_edit(tmp_path):
    with room_for(50):
        assert command("lab", tmp_path, "--no-open").exit_code == 2
    assert everything(tmp_path) == {}
