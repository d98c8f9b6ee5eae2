"""The pieces that several pictures share. Start at `chip.py`."""
