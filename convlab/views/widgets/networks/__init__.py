"""Widgets about whole networks, and training. Start at `bottlenecks.py`."""
