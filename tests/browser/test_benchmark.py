"""The widgets benchmark runs and writes its figures. No test judges a time."""

import json
from pathlib import Path

import papermill
import pytest

from tests.browser.lab import CHROMIUM

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(CHROMIUM is None, reason="browser tests need Chromium on PATH")
def test_the_benchmark_times_every_kind_of_control(tmp_path):
    pytest.importorskip("playwright", reason="browser tests need Playwright")
    parameters = {"quick": True, "result_path": str(tmp_path / "result.json")}
    papermill.execute_notebook(
        ROOT / "notebooks/benchmarks/widgets.ipynb", None, parameters, cwd=ROOT, progress_bar=False
    )
    result = json.loads((tmp_path / "result.json").read_text())
    presses = [press for widget in result["samples"].values() for press in widget]
    assert result["ok"]
    # A menu, a slider and a row of buttons.
    assert {"kernel", "stride", "fault"} <= {
        each["control"] for each in presses if each["frames_ms"]
    }
