"""Pictures of what the simulator returns. Start at `run.py`."""
