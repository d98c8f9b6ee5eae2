"""The axis of a chart."""

from convlab.views.scene.chart import Scale, categories, counting, ratios, spanning  # noqa: F401
