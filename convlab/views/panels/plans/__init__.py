"""The parts of a plan or a run. Start at `cuts.py`."""
