"""Timeloop's and ZigZag's workloads. Both describe a layer as loops: start at `nest.py`."""
