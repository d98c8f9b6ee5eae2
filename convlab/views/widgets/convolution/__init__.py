"""Widgets about what a convolution is. Start at `sliding_window.py`."""
