"""Run a compiled network as the tiles would, and compare what its nodes made with other values."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from math import ceil, log2, prod
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from convlab._support import ConvLabError, ConvLabWarning, counted, flag, require_memory, some
from convlab._support.validation import amount
from convlab.conv import Array, Format
from convlab.conv.operations import operand_formats
from convlab.networks.compiling.network import CompiledNode, Figures
from convlab.networks.compiling.schedule import Schedule
from convlab.networks.compiling.task import Task
from convlab.networks.graph import Node, Values, as_array, converted, is_real
from convlab.networks.operators.products import Multiplication
from convlab.planner import Plan
from convlab.planner.target import tile_number
from convlab.simulator import Layout, Tiled, Tiling
from convlab.simulator.fast.engine import Engine
from convlab.simulator.fast.rounding import Rounding, convert
from convlab.simulator.refusals import host_bytes, listed

SUMS = ("ReduceMean", "ReduceSum", "GlobalAveragePool")
HUGE = 1e30  # an attention mask's number, which would hide every other difference


class Runner:
    def __init__(self, schedule: Schedule, dead_tiles: tuple[int, ...]) -> None:
        self.schedule, self.task, self.dead_tiles = schedule, schedule.task, dead_tiles
        self.folded = {each.nodes[0]: each.folded for each in self.task.fused if each.folded}
        self.ready: dict[Node, list[Array]] = {}  # the results of folded batch normalisations
        self.notes: list[str] = []

    def execute(self, node: Node, values: Values) -> list[Array]:
        names = node.data_names if node.kind != "host" else []
        if node.kind == "product":  # whose plan rounds the two that it multiplies
            names = [each.names[2] for each in node.multiplications if each.names[2]]
        known = values | {name: self._as_stored(name, values[name]) for name in names}
        if node.kind in ("reduction", "normalisation"):  # a dead tile adds nothing to its rows
            known[names[0]] = self._silenced(names[0], known[names[0]])
        if node in self.folded:
            self.ready[self.folded[node]] = [self._folded(node, self.folded[node], known)]
        results = self.ready.pop(node, None) or node.evaluate(known, np.float32, self._convolve)
        stored = dict(zip(node.results, results))
        for name in (name for name in stored if not node.results[name].dtype.hasobject):
            stored[name] = stored[name].astype(self.task.stored_type(name), copy=False)
        if node.kind == "host" or (node.kind == "product" and not (names or node.is_quantised)):
            return list(stored.values())
        return [self._silenced(*each) for each in stored.items()]

    def _convolve(self, product: Multiplication, x: Array, w: Array) -> Array:
        plan = self.schedule.plans[product.output]
        if plan.is_empty:
            return np.zeros(plan.params.output_shape, np.float32)
        operands = [x.astype(np.float32, copy=False), w.astype(np.float32, copy=False)]
        formats = operand_formats(plan.params, "forward")
        if plan.params.input_type == "quarter":
            formats = list(map(_quarter_format, operands))
        engine = Engine(Tiling(plan), Rounding(), self.dead_tiles)
        return engine.execute(*map(convert, operands, formats)).astype(np.float32)

    def _folded(self, layer: Node, norm: Node, values: Values) -> Array:
        """The normalisation's result, from scaled weights and a new bias."""
        settings = {name: self.task.graph.constants[name] for name in norm.inputs[1:]}
        scale, _, _, variance = (settings[name].astype(float) for name in norm.inputs[1:])
        factor = scale / np.sqrt(variance + norm.attributes.get("epsilon", 1e-5))
        params = layer.multiplications[0].layer.params
        factor = factor.reshape(*params.weights_shape[:2], 1, *[1] * params.rank)
        [bias] = layer.evaluate(values, np.float64, lambda *_: np.zeros(params.output_shape))
        [scaled] = layer.evaluate(
            values, np.float64, lambda product, x, w: self._convolve(product, x, w * factor)
        )
        [shift] = norm.evaluate({**settings, norm.inputs[0]: bias}, np.float64)
        return scaled - bias + self._as_stored(norm.outputs[0], shift)

    def _silenced(self, name: str, values: Array) -> Array:
        if not self.dead_tiles or name not in self.schedule.spreads:
            return values
        is_dead = np.isin(self.schedule.spreads[name].regions.to_array(), self.dead_tiles)
        return np.where(is_dead, values.dtype.type(0), values)

    def _as_stored(self, name: str, values: Array) -> Array:
        """A constant in the run's type. A mask's huge number must not turn into infinity."""
        dtype = self.task.stored_type(name)
        if dtype == values.dtype:
            return values
        largest, values = float(np.finfo(dtype).max), values.astype(np.float64)
        if (is_beyond := np.isfinite(values) & (np.abs(values) > largest)).any():
            self.notes.append(f"Constants beyond {largest:g} are held at that size.")
            values = np.where(is_beyond, np.copysign(largest, values), values)
        return values.astype(dtype)


def _quarter_format(values: Array) -> Format:
    """F143, at the least scale that holds the tensor's largest value."""
    largest = float(np.abs(values).max(where=np.isfinite(values), initial=0))
    scale = ceil(log2(largest / Format.named("F143").largest)) if largest else 0
    return Format.named("F143", scale=min(max(scale, -32), 31))


@dataclass(eq=False, repr=False)
class NodeRun(CompiledNode):
    tensors: Mapping[str, Tiled]  # its results, by the model's names for them
    least_scale: float  # its errors are shares of its largest value, or of this if it is more

    @classmethod
    def of(cls, priced: CompiledNode, node: Node, given: Values, made: list[Array]) -> "NodeRun":
        tensors = {}
        for (name, (shape, dtype)), x in zip(node.results.items(), made):
            if not dtype.hasobject:  # what stays on the host has no layout of its own
                layout = Layout.on_tile(x.shape, 0) if shape is None else priced.layouts[name]
                tensors[name] = Tiled(x, layout)
        # A sum that cancels is all rounding error, so it cannot be judged by its own size.
        is_sum = node.op_type in SUMS and is_real(given[node.inputs[0]].dtype)
        least = largest_ordinary(given[node.inputs[0]]) / 100 if is_sum else 0
        figures = {each.name: getattr(priced, each.name) for each in fields(priced)}
        return cls(**figures, tensors=tensors, least_scale=least)

    @property
    def output(self) -> Tiled:
        """Its first result."""
        return next(iter(self.tensors.values()), Tiled(np.zeros(0), Layout.on_tile((0,), 0)))

    def error(self, other: Mapping[str, Any]) -> float:
        shared = [name for name in self.tensors if name in other]
        pairs = ((self.tensors[name].values, as_array(name, other[name])) for name in shared)
        return max((relative_error(*pair, self.least_scale) for pair in pairs), default=0)


@dataclass(frozen=True, eq=False, repr=False)
class NetworkRun(Figures[NodeRun]):
    """Made by `convlab.run_network`, or by a compiled network's `run`."""

    dead_tiles: tuple[int, ...]
    inputs: Values
    outputs: list[Array]

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.schedule.graph.outputs

    @property
    def tensors(self) -> dict[str, Array]:
        """What every node made, as the tiles held it, by the model's names."""
        return {name: each.values for node in self.nodes for name, each in node.tensors.items()}

    def errors(self, other: "NetworkRun | Mapping[str, Any] | None" = None) -> dict[str, float]:
        """For each node, its largest difference from `other`, over the largest value there.

        With no `other`, the network is worked out again in float64, without tiles or faults.
        """
        if other is None:
            return {node.name: self._exact_errors[node.name] for node in self.nodes}
        given = self._comparable(other)
        return {node.name: node.error(given) for node in self.nodes if node.tensors.keys() & given}

    def first_difference(
        self, other: "NetworkRun | Mapping[str, Any]", tolerance: float = 1e-4
    ) -> str | None:
        """The name of the first node whose error is above `tolerance`.

        `other` is a run, or arrays by tensor name. None means that every output agrees.
        """
        tolerance = amount("tolerance", tolerance, may_be_zero=True)
        given, own = self._comparable(other), self.tensors
        if wrong := next((x.name for x in self.nodes if x.error(given) > tolerance), None):
            return wrong
        if any(np.isnan(output).any() for output in self.outputs):  # which agrees with nothing
            return _first(self.nodes, np.isnan)
        if missing := [name for name in self.output_names if name in own and name not in given]:
            raise ConvLabError(
                f"the tensors that were given agree, but the output {some(map(repr, missing))} was "
                "not among them, so a later node may differ; add it, or see errors(other)"
            )
        return None

    def _comparable(self, other: Any) -> Mapping[str, Any]:
        """No difference must never be the answer because a name was mistaken."""
        given, own = other.tensors if isinstance(other, NetworkRun) else other, self.tensors
        if not isinstance(given, Mapping):
            raise ConvLabError(
                "compare with another run of a network, or with a dict of arrays by tensor name, "
                f"not with a {type(other).__name__}"
            )
        if not own.keys() & given:
            raise ConvLabError(
                f"nothing can be compared: this run's nodes make {some(map(repr, own))}, but the "
                f"other has {some(map(repr, given)) or 'nothing'}; use the model's tensor names"
            )
        if strangers := [name for name in given if name not in self.schedule.graph.tensors]:
            message = f"{counted(len(strangers), 'tensor')} not in this run, so not compared: "
            warnings.warn(message + some(map(repr, strangers)), ConvLabWarning, stacklevel=3)
        return given

    @cached_property
    def _exact_errors(self) -> dict[str, float]:
        errors, by_name = dict[str, float](), {node.name: node for node in self.nodes}

        def execute(node: Node, values: Values) -> list[Array]:
            exact = node.evaluate(values, np.float64)
            errors[node.name] = by_name[node.name].error(dict(zip(node.results, exact)))
            return exact

        self.schedule.graph.walk(self.inputs, execute)
        return errors

    @property
    def title(self) -> str:
        return super().title + f", {len(self.dead_tiles):,} of them dead" * bool(self.dead_tiles)


class CompiledNetwork(Figures[CompiledNode]):
    """Made by `convlab.compile_network`."""

    def run(self, inputs: Any, dead_tiles: Iterable[int] = (), progress: bool = True) -> NetworkRun:
        """Work out the values. Whatever `dead_tiles` work out is zero."""
        task, progress = self.schedule.task, flag("progress", progress)
        dead = {tile_number("a dead tile's number", x, self.target) for x in listed(dead_tiles)}
        require_room(task, self.schedule.plans.values())
        runner, given = Runner(self.schedule, tuple(sorted(dead))), task.graph.arrays(inputs)
        nodes: dict[str, Any] = {node.name: node for node in self.nodes}

        def execute(node: Node, values: Values) -> list[Array]:
            results = runner.execute(node, values)
            nodes[node.name] = NodeRun.of(nodes[node.name], node, values, results)
            bar.update()
            return results

        with tqdm(None, self.name, len(nodes), False, delay=2, disable=not progress) as bar:
            stored = {name: converted(name, x, task.stored_type(name)) for name, x in given.items()}
            values = task.graph.walk(stored, execute)
        outputs = [values[name].astype(np.float64) for name in task.graph.outputs]
        ran, notes = tuple(nodes.values()), [*self.notes, *runner.notes]
        if not all(np.isfinite(output).all() for output in outputs):
            broken = _first(ran, lambda values: ~np.isfinite(values))
            notes.append(f"Some outputs are not finite; such values first appear at {broken!r}.")
        figures = {each.name: getattr(self, each.name) for each in fields(self)}
        figures |= {"nodes": ran, "notes": tuple(dict.fromkeys(notes))}
        run = NetworkRun(**figures, dead_tiles=runner.dead_tiles, inputs=given, outputs=outputs)
        if run.peak_bytes > self.target.bytes_per_tile:
            message = f"{run.title}. {run.memory_summary(remedies=False)}"
            warnings.warn(message, ConvLabWarning, stacklevel=2)
        return run


def require_room(task: Task, plans: Iterable[Plan] = ()) -> None:
    """A run keeps every tensor, and works on one node at a time in wider types."""
    results = (each for x in task.graph.nodes if x.kind != "view" for each in x.results.items())
    sizes = {name: prod(tensor.shape or ()) for name, tensor in results}
    kept = sum(size * task.stored_type(name).itemsize for name, size in sizes.items())
    working = max([0, *(16 * size for size in sizes.values()), *map(host_bytes, plans)])
    try:
        require_memory("running this network", kept + working)
    except ConvLabError as error:
        advice = "a smaller batch, or convlab.compile_network, which counts without data"
        raise ConvLabError(str(error).replace("a smaller layer", advice)) from None


def _first(nodes: Iterable[NodeRun], is_odd: Any) -> str:
    """The first node that has made such a value. Otherwise it was in an input or a constant."""
    odd = (x.name for x in nodes if any(is_odd(each.values).any() for each in x.tensors.values()))
    return next(odd, "the inputs")


def largest_ordinary(values: Array) -> float:
    sizes = np.abs(values, dtype=float)
    return float(sizes.max(where=sizes < HUGE, initial=0))


def relative_error(got: Array, wanted: Array, least_scale: float) -> float:
    """The largest difference, over the largest wanted value. Another shape is infinitely far."""
    if got.shape != wanted.shape:
        return np.inf
    is_mask = _is_held(got, wanted) | _is_held(wanted, got)
    if np.any(is_mask):
        got, wanted = got[~is_mask], wanted[~is_mask]
    with np.errstate(all="ignore"):
        sizes, gaps = np.abs(wanted, dtype=float), np.abs(np.subtract(got, wanted, dtype=float))
        largest = max(largest_ordinary(wanted), least_scale)
        if got.dtype.kind in "iu":  # an index or an exact sum is wrong if it is off by one
            largest = min(largest, 255)
            gaps = np.where(gaps, gaps, 1)  # float64 cannot tell the largest ones apart
        errors = gaps / np.where(sizes < HUGE, largest, sizes)
    differs = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
    worst = errors.max(where=differs, initial=0)
    return np.inf if np.isnan(worst) else float(worst)


def _is_held(half: Array, wide: Array) -> Array | bool:
    """Where a mask's huge number stands near the limit of half, because that cannot hold it."""
    if half.dtype != np.float16 or wide.dtype.itemsize <= 2:
        return False
    return np.isfinite(half) & np.isfinite(wide) & (half < -60_000) & (wide < -HUGE)
