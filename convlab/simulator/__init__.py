"""Run a plan tile by tile, and count what every tile does.

Start at `plain.py`, the whole machine in one file. `run.py` is the way in to the fast one, and
`comparison.py` checks a run against the reference.
"""
