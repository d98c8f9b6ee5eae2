"""Pictures of whole networks. Start at `network.py`."""
