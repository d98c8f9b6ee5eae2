"""Widgets about tiles, layouts and runs. Start at `tile_count.py`."""
