"""What to draw, as plain data. Start at `picture.py`, then `parts.py`."""
