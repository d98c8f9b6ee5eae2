"""What to draw, as plain data. Start at `picture.py`, then `parts.py` and `chart.py`."""
# ruff: noqa: F401

from convlab.views.scene.chart import Chart, Patch, Series, stack
from convlab.views.scene.parts import (
    HALF_PAGE,
    PAGE_WIDTH,
    SOLID,
    Bar,
    Cell,
    Column,
    Frame,
    Grid,
    Image,
    Part,
    Row,
    Swatch,
    Table,
    Text,
    small,
)
from convlab.views.scene.picture import Legend, Picture
from convlab.views.scene.scales import Scale, categories, counting, ratios, spanning
