"""What a convolution is: parameters, geometry, number formats and the reference.

Start at `plain.py`, which computes one in the simplest way, and then `params.py` and `geometry.py`.
`reference.py` is the way in to the quick one, in `fast/`.
"""
