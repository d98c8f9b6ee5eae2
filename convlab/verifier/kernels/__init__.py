"""Calling a kernel, wherever it lives. Start at `trials.py`."""
