"""The course's machinery: exercises, reports, sweeps and grading. Start at `cli.py`."""

from convlab._support.moved import public_name as __getattr__  # noqa: F401
