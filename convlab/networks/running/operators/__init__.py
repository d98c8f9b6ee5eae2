"""What each operator computes. Start at `table.py`."""
