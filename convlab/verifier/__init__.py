"""Check a kernel against the reference, and name its mistake. Start at `checking.py`."""

from convlab._support.moved import public_name as __getattr__  # noqa: F401
