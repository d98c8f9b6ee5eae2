"""The benchmark notebooks run and write their figures. No test judges a time."""

import json
from pathlib import Path

import numpy as np
import papermill
import pytest

from notebooks.benchmarks.timing import best_seconds, peak_bytes

BENCHMARKS = Path(__file__).parents[2] / "notebooks" / "benchmarks"
QUICK = {"quick": True, "repeats": 1}


@pytest.mark.parametrize(
    ("name", "parameters", "figure"),
    [
        ("reference", QUICK, "summary"),
        ("planner", QUICK, "median_seconds"),
        ("simulator", QUICK, "summary"),
        ("cycles", {"folds": 2}, "median_error"),
    ],
)
def test_a_benchmark_writes_its_figures(name, parameters, figure, tmp_path):
    parameters = parameters | {"result_path": str(tmp_path / "result.json")}
    papermill.execute_notebook(
        BENCHMARKS / f"{name}.ipynb", None, parameters, cwd=tmp_path, progress_bar=False
    )
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["ok"]
    assert result[figure]


def test_calls_take_turns():
    calls = []
    best_seconds(lambda: calls.append("a"), lambda: calls.append("b"), repeats=2)
    assert [call for call, before in zip(calls, [None, *calls]) if call != before] == list("abab")


def test_memory_that_was_freed_again_counts_towards_the_peak():
    assert peak_bytes(lambda: np.ones(10**6).sum()) >= 8 * 10**6
