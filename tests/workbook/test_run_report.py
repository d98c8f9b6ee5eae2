"""The run report, and the accounts of a network, say what they did not judge."""

import json

import numpy as np
import papermill
import pytest

import convlab as cl
from tests.chapters import NOTEBOOKS

MODEL, IMAGES, _ = cl.digits()
CHIP = cl.Target.named("mk2", tiles=4)


def report(folder, **parameters):
    parameters |= {"tiles": 4, "batch": 1, "result_path": "result.json"}
    notebook = NOTEBOOKS / "reports" / "run.ipynb"
    papermill.execute_notebook(notebook, None, parameters, cwd=folder, progress_bar=False)
    return json.loads((folder / "result.json").read_text())


def test_without_captured_tensors_it_says_that_nothing_was_judged(tmp_path):
    result = report(tmp_path)
    assert result["output_error"] < 1e-5 and result["checked"] is False
    assert result["not_checked"][0].startswith("No value was judged")


def test_a_departure_and_an_overflow_each_fail_it(tmp_path):
    np.savez(tmp_path / "captured.npz", **cl.run_network(MODEL, IMAGES[:1], CHIP).tensors)
    np.save(tmp_path / "huge.npy", IMAGES[:1] * 60_000)
    given = {"model": str(MODEL), "inputs": "huge.npy", "captured": "captured.npz"}
    with pytest.raises(papermill.PapermillExecutionError, match="conv1 differs.*infinite or NaN"):
        report(tmp_path, dtype="half", **given)


def test_agreement_that_stops_short_of_the_last_node_comes_with_a_warning():
    run = cl.run_network(MODEL, IMAGES[:1], CHIP)
    with pytest.warns(cl.ConvLabWarning, match="only 1 of 12 nodes"):
        assert run.first_difference({"conv1": run.tensors["conv1"]}) is None


def test_the_energy_of_a_network_whose_weights_overflow_says_so():
    layers = [cl.matmul(1, 256, 256)] * 12
    assert "not fit" in repr(cl.energy(cl.plan_network(layers, CHIP)))
    assert "not fit" not in repr(cl.energy(cl.plan_network(layers[:2], CHIP)))
