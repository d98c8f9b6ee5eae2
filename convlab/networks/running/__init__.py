"""Run a whole ONNX graph on tiles. Start at `run.py`.

`graph.py` checks every node, `evaluation.py` rehearses them, `runner.py` runs them one by one, and
`residents.py` keeps account of memory. `operators/` says what each operator computes, and
`costs.py` has a price for each kind.
Convolutions and matrix products go through `products.py` and `layers.py` to the simulator.
"""
