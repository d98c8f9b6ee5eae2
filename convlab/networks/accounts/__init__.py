"""Where time and energy go. Start at `counts.py`: `roofline.py` and `energy.py` only price it."""
