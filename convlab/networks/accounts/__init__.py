"""Where time and energy go. Start at `ledger.py`: `roofline.py` and `energy.py` only price it."""
