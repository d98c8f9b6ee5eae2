"""Finding the best plan. Start at `search.py`, which skips whatever the bounds rule out."""
