"""Pictures of what the planner returns. Start at `plan.py`."""
