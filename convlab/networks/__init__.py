"""Whole networks: read them from ONNX, PyTorch, tables and lists, and plan every layer."""

from convlab.networks.network import Layer, Network
from convlab.networks.sources import read_network, write_network

__all__ = ["Layer", "Network", "read_network", "write_network"]
