"""Drawing a scene: `canvas.py` in the browser, and `still.py` as PNG, SVG or GIF."""
