"""Several convolutions that share a chip. Start at `planning.py`."""
