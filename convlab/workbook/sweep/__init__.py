"""Run a report notebook over a grid of parameters.

Start at `command`. `grid` reads a sweep file, `jobs` packs each point of it, `running` runs one,
`pools` runs many, `store` keeps what they made, and `summary` makes a table, a plot and an index.
"""
