"""The mutation benchmark can tell a miss from a mutant that changes nothing."""

import json
from importlib import import_module

import nbformat
import papermill
import pytest

from tests.chapters import NOTEBOOKS

ONE_MUTANT = {"mutants": 1, "seed": 2}  # a seed whose first mutant changes something
INVERTED = """
import dataclasses, convlab
honest = convlab.verify
convlab.verify = lambda *a, **k: dataclasses.replace(v := honest(*a, **k), ok=not v.ok)
"""


@pytest.fixture
def mutation(monkeypatch):
    monkeypatch.syspath_prepend(NOTEBOOKS / "benchmarks")
    return import_module("mutation")


def test_only_a_mutant_that_changes_nothing_is_left_out(mutation):
    kernel = next(each for each in mutation.KERNELS if each.__name__ == "blocked")
    by_line = {each.line: each.kernel() for each in mutation.mutants(kernel)}
    assert mutation.is_equivalent(by_line["rows = min(49, height - top)"], kernel)
    assert not mutation.is_equivalent(by_line["rows = min(47, height - top)"], kernel)


def test_the_benchmark_writes_its_figures(tmp_path):
    few = ONE_MUTANT | {"short_runs": 10, "full_runs": 0, "result_path": "result.json"}
    notebook = NOTEBOOKS / "benchmarks" / "verifier.ipynb"
    papermill.execute_notebook(notebook, None, few, cwd=tmp_path, progress_bar=False)
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["shares"]["caught"] == 1 and result["cases"] >= 50 and not result["alarms"]


def test_the_benchmark_fails_on_a_miss_and_on_a_false_alarm(tmp_path):
    notebook = nbformat.read(NOTEBOOKS / "benchmarks" / "verifier.ipynb", 4)
    notebook.cells[1].source += INVERTED
    nbformat.write(notebook, tmp_path / "inverted.ipynb")
    few = ONE_MUTANT | {"short_runs": 1, "full_runs": 0}
    with pytest.raises(papermill.PapermillExecutionError, match="(?s)were missed.*did not pass"):
        papermill.execute_notebook(tmp_path / "inverted.ipynb", None, few, progress_bar=False)
