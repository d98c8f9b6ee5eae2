"""Widgets that draw a model which the reader builds in their own cells."""
