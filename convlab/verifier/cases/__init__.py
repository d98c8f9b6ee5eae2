"""One question for a kernel: its data, its answer and its tolerance. Start at `case.py`."""
