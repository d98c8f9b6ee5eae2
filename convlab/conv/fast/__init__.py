"""The reference, written to be quick. Start at `products.py`; `../plain.py` checks it."""
