"""Run a report notebook over a grid of parameters.

`grid` turns a sweep file into jobs, `running` runs one, `pools` runs many, `store` keeps what
they made, and `summary` gathers it into a table, a plot and an index.
"""
