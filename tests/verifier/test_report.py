import json
from pathlib import Path

import papermill
import pytest

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "reports" / "verify.ipynb"
KERNELS = """
import convlab as cl
right = cl.reference.forward
def flipped(params, x, w):
    return right(params, x, w[..., ::-1])
"""


def run(folder, function):
    (folder / "mine.py").write_text(KERNELS)
    parameters = {"kernel": f"mine:{function}", "result_path": "result.json"}
    papermill.execute_notebook(
        NOTEBOOK, folder / "out.ipynb", parameters, cwd=folder, progress_bar=False
    )


def test_the_report_passes_with_the_kernel(tmp_path):
    run(tmp_path, "right")
    assert json.loads((tmp_path / "result.json").read_text())["ok"] is True


def test_the_report_fails_with_the_kernel(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="kernel-flip"):
        run(tmp_path, "flipped")
    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["ok"], result["diagnoses"]) == (False, ["kernel-flip"])
    assert "image/png" in (tmp_path / "out.ipynb").read_text()
