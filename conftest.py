"""Plain `pytest` reruns every chapter and compares what it shows with the stored outputs.

A chapter's cells share one kernel, so under xdist use `--dist loadfile` or `--dist loadscope`.
"""

from pathlib import Path

import pytest
from nbval.plugin import IPyNbFile


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> IPyNbFile | None:
    nbval_collects = parent.config.option.nbval or parent.config.option.nbval_lax
    if file_path.match("notebooks/[0-9]*.ipynb") and not nbval_collects:
        return IPyNbFile.from_parent(parent, path=file_path)
    return None
