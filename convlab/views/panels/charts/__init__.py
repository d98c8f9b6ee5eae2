"""Amounts as bars, lines and dots. Start at `gauges.py`."""
