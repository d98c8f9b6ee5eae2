"""The fast machine: `engine.py` computes the values, and `program.py` counts their costs."""
