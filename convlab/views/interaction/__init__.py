"""Controls, and a picture that follows them. Start at `explorer.py`."""
