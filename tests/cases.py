"""Outside cases, read from the folder that CONVLAB_CASES names."""

import json
import os
from pathlib import Path

import pytest


def cases_path(name):
    """The path of an outside file. The calling test is skipped without it."""
    path = Path(os.environ.get("CONVLAB_CASES", ""), name)
    if "CONVLAB_CASES" not in os.environ or not path.exists():
        pytest.skip(f"set CONVLAB_CASES to a folder that holds {name}")
    return path


def rows(name):
    return [json.loads(line) for line in cases_path(name).read_text().splitlines()]
