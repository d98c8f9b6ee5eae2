"""Plain `pytest` reruns every chapter and compares what it shows with the stored outputs."""

from pathlib import Path

import pytest


def pytest_configure(config: pytest.Config) -> None:
    # A chapter's cells share one kernel, so `-n` must not deal them out to different processes.
    if config.getoption("dist", None) == "load":
        config.option.dist = "loadscope"


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.match("notebooks/[0-9]*.ipynb"):
        return None
    from nbval.plugin import IPyNbFile

    nbval_collects = parent.config.option.nbval or parent.config.option.nbval_lax
    return None if nbval_collects else IPyNbFile.from_parent(parent, path=file_path)
