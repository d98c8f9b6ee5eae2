"""The questions that a kernel is asked. Start at `case.py`, then `probes.py`."""
