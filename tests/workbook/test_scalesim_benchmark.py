"""The comparison with SCALE-Sim. Set CONVLAB_SCALESIM to a Python that has it installed."""

import json
import os

import papermill
import pytest

from tests.chapters import NOTEBOOKS


@pytest.mark.skipif(not os.environ.get("CONVLAB_SCALESIM"), reason="needs SCALE-Sim")
def test_every_difference_is_explained(tmp_path):
    settings = {"python": os.environ["CONVLAB_SCALESIM"], "quick": True, "arrays": [[12, 5]]}
    settings["result_path"] = str(tmp_path / "result.json")
    papermill.execute_notebook(NOTEBOOKS / "benchmarks" / "scalesim.ipynb", None, settings)
    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["ok"], result["compared"]) == (True, 6)
