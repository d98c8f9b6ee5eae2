"""Fitting a target's constants to measured cycles. Start at `cross_validation.py`."""
