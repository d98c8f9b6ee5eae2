"""Programs, notebooks and files from the first release keep working.

The folder `1` was written by that release. Its notebooks are kept without their text and outputs.
"""

import ast
import csv
import json
import re
import runpy
from importlib import import_module
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell

import convlab as cl
from convlab.views.showing import picture_of
from convlab.workbook.exercises import exercises_of
from tests.release.surface import surface

RELEASE = Path(__file__).with_name("1")
NOTEBOOKS, FILES = RELEASE / "notebooks", RELEASE / "files"
LAYERS = {
    "stem": cl.convolution(
        (9, 8), 3, in_channels=3, out_channels=8, stride=2, padding="same", dtype="half"
    ),
    '=up, "2"': cl.transposed_convolution(
        (4, 4), 3, in_channels=4, out_channels=6, groups=2, stride=2, output_padding=1
    ),
    "dec1": cl.matmul(2, 64, 10),
}

pytestmark = pytest.mark.filterwarnings("ignore::convlab.ConvLabWarning")


def draw(*things):
    for picture in filter(None, map(picture_of, things)):
        picture.lay_out()


def run(path, **parameters):
    """Run a notebook as papermill would, and lay out each picture that it shows."""
    names = {"__name__": "__main__", "In": []}
    cells = nbformat.read(path, as_version=4).cells
    for position, cell in enumerate(list(cells)):
        if "parameters" in cell.metadata.get("tags", []):
            cells.insert(position + 1, new_code_cell(f"globals().update({parameters!r})"))
    for cell in cells:
        names["In"].append(cell.source)
        body = ast.parse(cell.source).body
        shown = body.pop().value if isinstance(body[-1], ast.Expr) else ast.Constant(None)
        exec(compile(ast.Module(body, []), path.name, "exec"), names)
        draw(eval(ast.unparse(shown), names))


def keys(document, path=""):
    if isinstance(document, list):
        return {key for each in document for key in keys(each, path)}
    if not isinstance(document, dict):
        return {path}
    return {key for name, value in document.items() for key in keys(value, f"{path}/{name}")}


def test_every_public_name_takes_its_arguments_as_before():
    now, broken = surface(), []
    for name, before in json.loads((RELEASE / "surface.json").read_text()).items():
        if name not in now:
            broken.append(f"{name} is gone")
            continue
        optional = {each[0] for each in now[name] if each[2] or each[1].startswith("VAR")}
        for position, (argument, kind, has_default) in enumerate(before):
            places = [each[0] for each in now[name]]
            is_moved = kind.startswith("POSITIONAL") and places[position:][:1] != [argument]
            if argument not in places or is_moved or (has_default and argument not in optional):
                broken.append(f"{name} changed {argument}")
        needed = {each[0] for each in now[name]} - optional - {each[0] for each in before}
        broken += [f"{name} now needs {argument}" for argument in needed]
    assert broken == []


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("[0-9]*.ipynb")), ids=lambda path: path.stem)
def test_a_students_copy_of_a_chapter_runs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(path)


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("solutions/*.py")), ids=lambda p: p.stem)
def test_an_answer_that_was_right_still_is(path):
    answers = runpy.run_path(path)
    asked = [each for each in exercises_of(int(path.name[:2])) if each.name in answers]
    assert len(asked) == (NOTEBOOKS / f"{path.stem}.ipynb").read_text().count("cl.check(")
    for exercise in asked:
        assert cl.check(exercise.number, answers[exercise.name]).status == "correct"


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        (
            "reports/layer",
            {
                "tiles": 4,
                "layer": {"field": [6, 6], "kernel": 3, "in_channels": 4, "out_channels": 8},
            },
        ),
        ("reports/network", {"network": str(FILES / "layers.csv"), "tiles": 8, "check": True}),
        ("reports/verify", {"supports": {"rank": 1}}),
        ("benchmarks/simulator", {"quick": True, "repeats": 1}),
    ],
)
def test_a_copy_of_a_report_runs(name, parameters, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("IPython.display.display", draw)
    monkeypatch.setattr("builtins.display", draw, raising=False)
    run(NOTEBOOKS / f"{name}.ipynb", result_path="result.json", **parameters)
    result = json.loads(Path("result.json").read_text())
    assert result["ok"]
    if name == "reports/layer":
        before = keys(json.loads((FILES / "layer-result.json").read_text()))
        # Which phases, buffers and constraints there are depends on the plan that wins.
        fixed = {key for key in before if not re.search("/(phases|buffers|constraints)/", key)}
        assert fixed - keys(result) == set()


def test_every_inner_path_that_a_released_notebook_imports_is_there():
    found = set()
    for path in NOTEBOOKS.rglob("*.ipynb"):
        for cell in nbformat.read(path, as_version=4).cells:
            for node in ast.walk(ast.parse(cell.source)):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("convlab."):
                    found |= {(node.module, each.name) for each in node.names}
    found |= {("convlab.conv.plain", "forward"), ("convlab.workbook.refresh", "main")}
    found |= {("convlab.saving", "_load_jupyter_server_extension")}
    found |= {("convlab.verifier", "verify"), ("convlab.networks", "read_network")}
    assert len(found) > 15
    assert [pair for pair in found if not hasattr(import_module(pair[0]), pair[1])] == []


@pytest.mark.parametrize("ending", ["csv", "tsv", "json", "yaml"])
def test_stored_layers_open_whole(ending):
    network = cl.read_network(FILES / f"layers.{ending}")
    assert {layer.name: layer.params for layer in network} == LAYERS


def test_a_stored_plan_opens_with_its_choices_and_runs():
    plan = cl.load_plan(FILES / "plan.json")
    assert plan.constraints() == json.loads((FILES / "plan.json").read_text())["constraints"]
    assert cl.compare(cl.simulate(plan, *cl.random_operands(plan.params, plan.operation))).is_exact


def test_a_network_plan_is_still_written_with_all_its_keys_and_columns(tmp_path):
    planned = cl.plan_network(LAYERS, cl.Target.named("mk2", tiles=8), training=True).check()
    for name, read in [
        ("network-plan.json", lambda text: keys(json.loads(text))),
        ("network-plan.csv", lambda text: set(next(csv.reader(text.splitlines())))),
    ]:
        planned.save(tmp_path / name)
        assert read((FILES / name).read_text()) <= read((tmp_path / name).read_text())
