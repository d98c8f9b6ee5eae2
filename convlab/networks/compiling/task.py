"""What is to be compiled: a graph, its types, and which of its nodes run as one."""

from collections import Counter
from math import prod
from typing import NamedTuple

import numpy as np

from convlab.networks.graph import Graph, Node, is_real
from convlab.planner import Target

# Sums of quarter are half, and so is all that lies between two layers.
STORAGE = {"float": np.float32, "half": np.float16, "quarter": np.float16}


class Task:
    def __init__(self, graph: Graph, target: Target, dtype: str | None, fuse: bool) -> None:
        self.graph, self.target, self.fused = graph, target, fused_nodes(graph, fuse)
        self.dtype = dtype  # None is the model's own types
        self.products = {x: x.products(dtype) for x in graph.nodes if x.kind == "product"}

    def stored_type(self, name: str) -> np.dtype:
        dtype = self.graph.tensors[name].dtype
        return np.dtype(STORAGE[self.dtype]) if self.dtype and is_real(dtype) else dtype

    def elements(self, name: str) -> int:
        return prod(self.graph.tensors[name].shape or ())


class Fused(NamedTuple):
    """A node, and the elementwise ones that follow it in one pass."""

    nodes: list[Node]
    kept: list[str]  # the results that are stored, because something outside needs them
    dying: set[str]  # the operands whose memory no later node reads, and so may take a result
    folded: Node | None  # a batch normalisation that has gone into the first node's weights


def fused_nodes(graph: Graph, fuse: bool) -> list[Fused]:
    """An elementwise operator joins the pass that makes its latest operand."""
    chains, made_by = list[list[Node]](), dict[str, int]()
    for node in graph.nodes:
        # All its other operands are ready before the latest one is begun.
        at = max((made_by.get(name, -1) for name in node.reads), default=-1)
        if not (fuse and at >= 0 and _joins(node, chains[at])):
            at = len(chains)
            chains.append([])
        chains[at].append(node)
        made_by |= dict.fromkeys(node.results, at)

    memory, last_read, leaving = dict[str, str](), dict[str, int](), set(graph.outputs)
    for at, chain in enumerate(chains):
        for name in (name for node in chain for name in node.reads):
            last_read[memory.get(name, name)] = at
            leaving.update([name] * (made_by.get(name) != at))
        if chain[0].kind == "view":
            memory[chain[0].outputs[0]] = memory.get(chain[0].inputs[0], chain[0].inputs[0])
    last_read |= {memory.get(name, name): len(chains) for name in graph.outputs}
    readers = Counter([*graph.outputs, *(name for node in graph.nodes for name in node.reads)])

    fused = []
    for at, chain in enumerate(chains):
        kept = [x for node in chain for x in node.results if x in leaving or not readers[x]]
        operands = {name for node in chain for name in node.data_names}
        dying = {name for name in operands if fuse and last_read[memory.get(name, name)] == at}
        fused.append(Fused(chain, kept, dying, chain[1] if _folds(chain, graph, readers) else None))
    return fused


def _joins(node: Node, chain: list[Node]) -> bool:
    first = chain[0]
    if node.kind != "elementwise" or first.kind not in ("product", "elementwise"):
        return False
    shapes = [[tensor.shape for tensor in each.results.values()] for each in (node, first)]
    settings = node.reads.keys() - node.data_names  # which must be whole before the pass starts
    return shapes[0] == shapes[1] and not any(settings & each.results.keys() for each in chain)


def _folds(chain: list[Node], graph: Graph, readers: Counter[str]) -> bool:
    """Scaling a layer's weights must change nothing else, and scale just its output channels."""
    if len(chain) < 2 or chain[0].kind != "product" or chain[1].op_type != "BatchNormalization":
        return False
    layer, product = chain[0], chain[0].multiplications[0]
    _, weights, bias = product.names
    addend = layer.addend_shape(product) if bias else ()
    return (
        not layer.is_quantised
        and weights not in graph.stored
        and readers[weights] == readers[product.output] == 1
        and all(name in graph.constants for name in (weights, bias, *chain[1].inputs[1:]) if name)
        and (layer.op_type != "MatMul" or len(product.restore.shape) == 2)
        and product.restore.shape[1] == product.layer.params.output_shape[1]
        and (layer.op_type != "Gemm" or addend[-2:-1] in ((), (1,)))  # the same for every sample
    )
