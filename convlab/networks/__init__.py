"""Whole networks. Start at `network.py`; `reading/` finds layers, and `planning.py` plans them."""

from convlab._support.moved import public_name as __getattr__  # noqa: F401
