"""Widgets about the planner's choices. Start at `methods.py`."""
