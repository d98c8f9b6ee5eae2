"""Run a whole ONNX graph on tiles. Start at `run.py`.

`graph.py` checks every node and puts them in order, and `runner.py` runs them one by one. For each
operator, `operators.py` names its kind and its arithmetic, and `costs.py` has a price for each
kind. Convolutions and matrix products go through `products.py` to the simulator.
"""
