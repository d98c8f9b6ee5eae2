"""Turning a convolution into another with the same values. Start at `rewrites.py`."""
