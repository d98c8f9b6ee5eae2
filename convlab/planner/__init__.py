"""Choose how a convolution is rewritten, computed and split over tiles, from shapes alone.

Start at `planning.py`. A `request/` goes to `search/`, which combines `rewriting/`, `methods/` and
a `schedule/`, and prices each choice with `cost/`. The best becomes the `Plan` of `plan.py`.
"""
