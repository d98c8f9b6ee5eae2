"""The two reports, run by papermill."""

import csv
import json

import papermill
import pytest
import yaml

import convlab as cl
from convlab._support import notebooks_folder
from convlab.conv.operations import OPERATIONS
from convlab.workbook.report_inputs import options_by_operation, read_layer, read_target, table_path
from convlab.workbook.sweep.grid import Sweep
from tests.workbook.sweeps import sweep, write_sweep

REPORTS = notebooks_folder() / "reports"
PARAMS = cl.convolution((8, 8), 3, in_channels=4, out_channels=8, padding=1)


def run(name, folder, **parameters):
    parameters["result_path"] = str(folder / "result.json")
    notebook = papermill.execute_notebook(REPORTS / f"{name}.ipynb", None, parameters)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    pictures = sum("image/png" in output.get("data", {}) for output in outputs)
    return json.loads((folder / "result.json").read_text()), pictures


def test_the_layer_report(tmp_path):
    energy = {"prices": {"exchange_byte": 2}, "dram_gb_per_second": 50}
    result, pictures = run(
        "layer", tmp_path, layer=PARAMS.to_dict(), target="mk1", tiles=4, **energy
    )
    target = cl.Target.named("mk1", tiles=4)
    assert result["ok"]
    assert result["cycles"] == {
        operation: cl.plan(PARAMS, target, operation=operation).cycles for operation in OPERATIONS
    }
    assert pictures == 1 + 2 * len(OPERATIONS) + 3
    moved = {link: each["bytes"] for link, each in result["roofline"].items()}
    assert result["energy"]["parts"]["exchange"] == 2 * moved["exchange"] > 0
    assert result["energy"]["parts"]["dram"] == 162.5 * moved["dram"] > 0


@pytest.mark.parametrize("name", ["layer", "network"])
def test_a_report_on_nothing_fails_and_says_so_first(tmp_path, name):
    empty = PARAMS.replace(in_channels=0)
    cl.write_network([empty], tmp_path / "empty.json")
    with pytest.raises(papermill.PapermillExecutionError, match="nothing was checked"):
        run(name, tmp_path, **{name: str(tmp_path / "empty.json")})
    result = json.loads((tmp_path / "result.json").read_text())
    assert not result["ok"] and result["not_checked"][0].startswith("Nothing was checked")


def test_a_mismatch_fails_the_layer_report(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="forward: .* values are wrong"):
        run("layer", tmp_path, layer=PARAMS.to_dict(), tiles=2, dead_tiles="[0]")
    assert json.loads((tmp_path / "result.json").read_text())["ok"] is False


def test_a_misspelt_parameter_fails_the_run(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="did you mean 'training'"):
        run("network", tmp_path, trainig=True)


def test_the_network_report(tmp_path):
    network = str(REPORTS / "my-network.csv")
    result, pictures = run(
        "network", tmp_path, network=network, tiles=8, check=True, training="false"
    )
    assert (result["ok"], result["checked"], pictures) == (True, True, 4)
    assert len(result["energy"]["layers"]) == len(result["layers"])
    assert result["cycles"] == cl.plan_network(network, cl.Target.named("mk2", tiles=8)).cycles
    with (tmp_path / "result.csv").open() as file:
        assert sum(int(row["cycles"]) for row in csv.DictReader(file)) == result["cycles"]


@pytest.mark.parametrize("name", ["layer", "network"])
def test_papermill_knows_every_parameter(tmp_path, name):
    declared = Sweep(write_sweep(tmp_path, notebook=name, grid={})).defaults
    assert papermill.inspect_notebook(REPORTS / f"{name}.ipynb").keys() == declared.keys()


def test_the_examples_are_valid():
    assert len(Sweep(REPORTS / "my-sweep.yaml").points) == 8
    example = yaml.safe_load((REPORTS / "my-layer.yaml").read_text())
    assert read_layer(example["layer"]).params.input_shape == (4, 64, 56, 56)


@pytest.mark.parametrize(
    ("name", "key", "near"),
    [
        ("layer", "layer.strides", "stride"),
        ("layer", "options.partialType", "partialsType"),
        ("network", "options.partialType", "partialsType"),
        ("network", "target.byte_per_tile", "bytes_per_tile"),
    ],
)
def test_a_sweep_refuses_a_misspelt_inner_key(tmp_path, name, key, near):
    path = write_sweep(tmp_path, notebook=name, parameters={"target": {}}, grid={key: [1]})
    result = sweep(path)
    assert result.exit_code == 2
    assert f"did you mean {near!r}" in result.output


def test_a_layer_file_must_hold_one_layer(tmp_path):
    (tmp_path / "layer.json").write_text(json.dumps(PARAMS.to_dict()))
    assert read_layer(str(tmp_path / "layer.json")).params == PARAMS
    with pytest.raises(cl.ConvLabError, match="4 layers, but this report takes one"):
        read_layer(str(REPORTS / "my-network.csv"))


def test_targets_and_options():
    assert read_target({"name": "mk1", "workers": 4}, 9) == cl.Target.named(
        "mk1", workers=4, tiles=9
    )
    options = options_by_operation({"partialsType": "half", "forward": {"partialsType": "float"}})
    assert [each["partialsType"] for each in options.values()] == ["float", "half", "half"]


def test_the_table_never_replaces_the_network():
    with pytest.raises(cl.ConvLabError, match="would overwrite"):
        table_path(None, "net.json", "net.csv")
