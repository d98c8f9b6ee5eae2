"""Who does what, and when: the choices in a plan. Start at `scheme.py`, then `partition.py`."""
