"""Whole networks: read them from ONNX, PyTorch, tables and lists, and plan every layer."""

from convlab.networks.network import Layer, Network
from convlab.networks.planning import NetworkPlan, plan_network
from convlab.networks.sources import read_network, write_network

__all__ = ["Layer", "Network", "NetworkPlan", "plan_network", "read_network", "write_network"]
