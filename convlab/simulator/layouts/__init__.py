"""Which tile holds each element, and which works on it. Start at `layout.py`, then `tiling.py`."""
