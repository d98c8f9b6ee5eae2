"""The layers of an ONNX model. Start at `model.py`."""
