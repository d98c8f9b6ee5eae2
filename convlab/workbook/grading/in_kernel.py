"""What marking runs inside a student's kernel, before and after the student's own cells."""

import os
import sys
from pathlib import Path
from typing import Any

from convlab.workbook.checking import (
    CHECKS_VARIABLE,
    RESULTS_VARIABLE,
    SEED_VARIABLE,
    check_chapter,
)

RESULTS, FINISHED = "convlab-checks.jsonl", "convlab-finished"
_settings: dict[str, str] = {}


def begin(seed: int, checks: str, shell: Any) -> None:
    """From now on every check is recorded, so a later hang does not lose the earlier marks."""
    _settings.update({SEED_VARIABLE: str(seed), RESULTS_VARIABLE: os.path.abspath(RESULTS)})
    _settings[CHECKS_VARIABLE] = checks
    os.environ.update(_settings)
    # Nobody will see the outputs. Pictures take time, and an endless loop can print gigabytes.
    shell.display_formatter.mimebundle_formatter.enabled = False
    sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115


def finish(chapter: int, shell: Any) -> None:
    os.environ.update(_settings)  # the student may have tried out other seeds
    check_chapter(chapter, shell.user_ns)
    Path(_settings[RESULTS_VARIABLE]).with_name(FINISHED).touch()
