"""Which layers a kernel is tried on. Start at `stages.py`."""
