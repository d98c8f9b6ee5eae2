"""Run a report notebook over a grid of parameters.

Start at `running`. `grid` reads a sweep file, `jobs` packs each point of it and keeps its run, and
`summary` makes the pages, a table and a plot.
"""
