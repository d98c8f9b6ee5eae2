"""Tensors as rows and grids of cells. Start at `strips.py`."""
