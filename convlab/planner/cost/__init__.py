"""What a choice costs in cycles and bytes. Start at `estimate.py`, which adds up `prices.py`."""
