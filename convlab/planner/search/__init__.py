"""Finding the cheapest choice while pricing few. Start at `search.py`."""
