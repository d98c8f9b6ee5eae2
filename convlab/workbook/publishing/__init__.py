"""Chapters as slides, as a static site and in JupyterLite. Start at `chapter.py`."""
