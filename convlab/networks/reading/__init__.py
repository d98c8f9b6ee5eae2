"""Finding the layers in users' files and models. Start at `sources.py`."""
