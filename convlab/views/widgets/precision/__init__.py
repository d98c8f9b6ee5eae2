"""Widgets about number formats and rounding. Start at `number_formats.py`."""
