"""What to draw, as plain data. Start at `picture.py`, then `parts.py` and `chart.py`."""

from convlab.views.scene.parts import Bar, Cell, Column, Grid, Part, Row, Swatch, Table, Text, small
from convlab.views.scene.picture import Legend, Picture
