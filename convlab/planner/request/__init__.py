"""What the user asked for, checked. Start at `request.py`."""
