"""Plan every layer of a network, one after another, each on the whole target."""

import json
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convlab._support import ConvLabError, ConvLabWarning, flag, one_of, write_file
from convlab._support.files import as_csv
from convlab._support.validation import WriteOnce
from convlab._support.wording import counted, readable_bytes, some
from convlab.conv import BYTES
from convlab.conv.operations import random_operands
from convlab.networks.network import Layer, Network
from convlab.networks.reading.sources import as_network
from convlab.planner import Plan, Target, as_target, best_plan, make_request
from convlab.planner.plan import Plans
from convlab.planner.request.options import TRAINING_PASSES, GivenOptions, read_options
from convlab.simulator import simulate
from convlab.simulator.comparison import compare
from convlab.simulator.training import kept_bytes

if TYPE_CHECKING:
    from pandas import DataFrame

NETWORK_PLAN_VERSION = 1
Bytes = dict[str, int]  # by what they hold
SCOPE = "Totals cover convolutions and matrix products only."
LOWER_BOUND = (
    "That is a lower bound, since a list does not say which other activations are live; "
    "convlab.compile_network counts them, for inference."
)
NO_LAYERS = "No convolution or matrix product was found, so nothing was planned or checked."


@dataclass
class LayerPlan(Plans, WriteOnce):
    """A layer's plans, by operation. Its figures cover them all, run one after another."""

    layer: Layer
    plans: Mapping[str, Plan]
    problem: str = ""  # why it could not be planned, or did not pass its check
    simulated_cycles: int | None = None
    unchecked: str = ""  # what a check that passed could not see
    others: Mapping[str, Bytes] = field(default_factory=dict)  # on each tile, during each plan

    def __post_init__(self) -> None:
        plans = self.plans.values()
        self.phases = sum((Counter(plan.phases) for plan in plans), Counter[str]())
        self.bottleneck = max(self.phases, key=self.phases.__getitem__, default="none")
        # Whether the tiles could hold these plans if the rest of the network were not there.
        self.tensors_fit = all(plan.peak_bytes <= plan.target.bytes_per_tile for plan in plans)

    def _each_plan(self) -> list[Plan]:
        return list(self.plans.values())

    def _moments(self) -> Iterator[Bytes]:
        return (self.others[name] | plan.contents for name, plan in self.plans.items())

    def row(self) -> dict[str, Any]:
        """One row of the table. A layer that could not be planned has no figures."""
        figures = {
            "cycles": self.cycles,
            **{f"{operation}_cycles": plan.cycles for operation, plan in self.plans.items()},
            "share_of_peak": round(self.share_of_peak, 6),
            "peak_bytes": self.peak_bytes,
            "temp_bytes": self.temp_bytes,
            "tensors_fit": self.tensors_fit,
            "bottleneck": self.bottleneck,
            "methods": " ".join(plan.method for plan in self.plans.values()),
            "tiles_used": max((plan.tiles_used for plan in self.plans.values()), default=0),
            "simulated_cycles": self.simulated_cycles,
        }
        known = {"name": self.layer.name, "macs": self.layer.params.macs, "fits": self.fits}
        return known | (figures if self.plans else {}) | {"problem": self.problem}


@dataclass(frozen=True, repr=False)
class NetworkPlan(Plans):
    """Made by `convlab.plan_network`. Its cycles are estimates, for the layers alone."""

    network: Network
    target: Target
    training: bool
    layers: tuple[LayerPlan, ...]
    is_checked: bool = False

    def _each_plan(self) -> list[Plan]:
        return [plan for layer in self.layers for plan in layer.plans.values()]

    def _moments(self) -> Iterator[Bytes]:
        """A lower bound: all weights, one layer's own tensors, and what training keeps."""
        return (layer.contents for layer in self.layers)

    @property
    def fullest(self) -> LayerPlan:
        """The layer during which a tile holds most."""
        return max(self.layers, key=lambda layer: layer.peak_bytes)

    @property
    def fits(self) -> bool:
        """Whether every layer fits beside those. With a layer missing, nobody can say so."""
        is_whole = not self.network.incomplete and all(layer.plans for layer in self.layers)
        return is_whole and super().fits

    @property
    def weight_bytes(self) -> int:
        return _weight_bytes(self.network, "input_type")[1]

    @property
    def weights_fit(self) -> bool:
        return self.weight_bytes <= self.target.tiles * self.target.bytes_per_tile

    @property
    def problems(self) -> list[str]:
        """Layers that could not be planned, or did not pass `check`, each with the reason."""
        if not self.layers:
            return [NO_LAYERS]
        return [f"{each.layer.name}: {each.problem}" for each in self.layers if each.problem]

    def check(self, seed: int = 0) -> "NetworkPlan":
        """A copy in which every plan has been simulated and compared with the reference."""

        @cache  # networks repeat their layers
        def outcome(plan: Plan) -> tuple[int, str, str]:
            run = simulate(plan, *random_operands(plan.params, plan.operation, seed=seed))
            comparison = compare(run)
            if not comparison and not comparison.wrong.any():
                raise ConvLabError(comparison.unchecked)
            mismatch = "" if comparison else f"{plan.operation}: {comparison!r}"
            return run.cycles, mismatch, comparison.unchecked

        def checked(layer: LayerPlan) -> LayerPlan:
            try:
                cycles, mismatches, gaps = zip(*map(outcome, layer.plans.values()))
            except ConvLabError as error:
                return replace(layer, problem=f"not checked: {error}")
            problem, total = "; ".join(filter(None, mismatches)), sum(cycles)
            return replace(layer, problem=problem, simulated_cycles=total, unchecked=max(gaps))

        # The simulator warns of each tile that overflows; here that is one column of a table.
        with warnings.catch_warnings(action="ignore", category=ConvLabWarning):
            layers = tuple(checked(layer) if layer.plans else layer for layer in self.layers)
        return replace(self, layers=layers, is_checked=bool(layers))

    def to_dict(self) -> dict[str, Any]:
        return {
            "network": self.network.name,
            "cycles": self.cycles,
            "milliseconds": self.cycles / self.target.clock_ghz / 1e6,
            "share_of_peak": self.share_of_peak,
            "peak_bytes": self.peak_bytes,
            "temp_bytes": self.temp_bytes,
            "fits": self.fits,
            "weight_bytes": self.weight_bytes,
            "weights_fit": self.weights_fit,
            "checked": self.is_checked,
            "do_not_fit": [each.layer.name for each in self.layers if not each.fits],
            "notes": [*self.caveats(), SCOPE, self._memory(), *self.assumptions],
            "layers": [
                each.row() | {"params": each.layer.params.to_dict()} for each in self.layers
            ],
        }

    def to_frame(self) -> "DataFrame":
        """A pandas table with a row for each layer, and the columns that `save` writes."""
        from pandas import DataFrame

        return DataFrame([layer.row() for layer in self.layers])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one row for each layer as .csv, or everything as .json."""
        path = Path(path).expanduser()
        if one_of("file ending", path.suffix.lower(), (".csv", ".json")) == ".json":
            envelope = {"format": "convlab-network-plan", "version": NETWORK_PLAN_VERSION}
            setting = {"target": asdict(self.target), "training": self.training}
            write_file(path, json.dumps(envelope | setting | self.to_dict(), indent=1).encode())
        else:
            rows = [layer.row() for layer in self.layers]
            columns = dict.fromkeys(column for row in rows for column in row)
            write_file(path, as_csv(list(columns), rows))

    def caveats(self) -> list[str]:
        """What a reader must know before any total: what it leaves out, or that it cannot run."""
        sentences = list(filter(None, [self.network.incomplete, NO_LAYERS * (not self.layers)]))
        if not self.weights_fit:
            room = readable_bytes(self.target.tiles * self.target.bytes_per_tile)
            sentences.append(
                f"The weights alone, {readable_bytes(self.weight_bytes)}, overflow the chip's "
                f"{room}, so the network does not fit as a whole."
            )
        elif too_large := [each.layer.name for each in self.layers if each.plans and not each.fits]:
            is_full = self.peak_bytes > self.target.bytes_per_tile
            limit = "memory" if is_full else "the room that availableMemoryProportion allows"
            sentences.append(f"It does not fit: {limit} runs out in {some(too_large)}.")
        if unplanned := [each.layer.name for each in self.layers if not each.plans]:
            sentences.append(f"Not planned, and in no total: {some(unplanned)}.")
        unchecked = [each for each in self.layers if each.plans and each.simulated_cycles is None]
        if self.is_checked and unchecked:
            sentences.append(f"Not checked: {some(each.layer.name for each in unchecked)}.")
        if partly := [each for each in self.layers if each.unchecked]:
            names = some(each.layer.name for each in partly)
            sentences.append(f"Checked only in part: {names}. {partly[0].unchecked}")
        return sentences

    @property
    def assumptions(self) -> list[str]:
        """What the network's reader noted, beyond the caveats."""
        return [note for note in self.network.notes if note != self.network.incomplete]

    def summary(self) -> str:
        """The totals, and what went wrong, in a few sentences."""
        return " ".join([*self.caveats(), *[self.totals()] * bool(self.layers), *self.assumptions])

    def _memory(self) -> str:
        size, whole = self.peak_bytes, self.target.bytes_per_tile
        return f"The fullest tile needs {size:,} bytes, and has {whole:,}. {LOWER_BOUND}"

    def totals(self) -> str:
        planned = [layer for layer in self.layers if layer.plans]
        sentences = [
            f"{counted(len(planned), 'layer')}: an estimated {self.cycles:,} cycles, at "
            f"{self.share_of_peak:.1%} utilisation.",
            SCOPE,
            self._memory(),
        ]
        if self.problems:
            sentences.append(f"Problems: {some(self.problems, most=2).rstrip('.')}.")
        elif self.is_checked:
            sentences.append("Every layer was simulated, and agrees with the reference.")
        return " ".join(sentences)

    @property
    def title(self) -> str:
        work = "training" if self.training else "inference"
        return f"{self.network.name}, {work} on {self.target.tiles:,} {self.target.name} tiles"

    def __repr__(self) -> str:
        return f"<NetworkPlan: {self.title}. {self.summary()}>"


def plan_network(
    network: Any,
    target: Target | str = "mk2",
    options: GivenOptions = None,
    *,
    training: bool = False,
    **keywords: Any,
) -> NetworkPlan:
    """Plan each layer's forward pass and, for `training`, both of its gradients.

    `network` is a network, a list of layers or of `ConvParams`, a dict of the latter by name, or
    a path or name for `read_network`. `options` and keywords are those of `convlab.plan`; options
    that the file gave a layer come on top. A layer that does not fit, or cannot be planned, is
    reported and does not stop the others.
    """
    target, training = as_target(target), flag("training", training)
    shared, network = read_options(options, **keywords).as_given(), as_network(network)
    others = held_beside(network, target, training)
    layers = (plan_layer(layer, target, shared, held) for layer, held in zip(network, others))
    return NetworkPlan(network, target, training, tuple(layers))


def held_beside(network: Network, target: Target, training: bool) -> list[dict[str, Bytes]]:
    """For each layer and operation: a tile's even share of all that is not the plan's own."""
    weights, all_weights = _weight_bytes(network, "input_type")
    gradients, all_gradients = _weight_bytes(network, "output_type")
    operations = TRAINING_PASSES if training else ["forward"]

    def shares(sizes: Bytes) -> Bytes:
        return {name: -(-size // target.tiles) for name, size in sizes.items() if size}

    found, saved = [], 0
    for layer, own, gradient in zip(network, weights, gradients):
        params, held = layer.params, {"other weights": all_weights - own}
        if training:
            held |= {"other weight gradients": all_gradients - gradient, "saved inputs": saved}
            if not (layer.left_weights and layer.has_weights):  # one operand is an activation
                shape = params.weights_shape if layer.left_weights else params.input_shape
                saved += prod(shape) * BYTES[params.input_type]
        during = {x: held | {"kept tensors": kept_bytes(params, x)} for x in operations}
        found.append({operation: shares(sizes) for operation, sizes in during.items()})
    return found


def plan_layer(layer: Layer, target: Target, shared: dict, others: dict[str, Bytes]) -> LayerPlan:
    """Plan each operation for the room that the `others` leave."""
    plans = {}
    try:
        for operation, held in others.items():
            # Training's passes add the cost of transposing the weights, and of updating them.
            own = {"pass": TRAINING_PASSES[operation]} if len(others) > 1 else {}
            options = own | shared | dict(layer.options)
            request = make_request(layer.params, target, options, operation)
            plans[operation] = best_plan(request)
            room = target.bytes_per_tile - sum(held.values())
            # Where the tensors alone overflow no plan can help, and the fastest says the most.
            if plans[operation].peak_bytes > room > sum(request.tensor_bytes) / target.tiles:
                plans[operation] = best_plan(request, room)
    except ConvLabError as error:
        return LayerPlan(layer, {}, f"not planned: {error}")
    return LayerPlan(layer, plans, others=others)


def _weight_bytes(network: Network, kind: str) -> tuple[list[int], int]:
    """In each layer's `kind` of type: for each layer, and in all, where shared ones count once."""
    sizes, total, seen = [], 0, set[tuple[str, int]]()
    for layer in network:
        size = BYTES[getattr(layer.params, kind)]
        right = prod(layer.params.weights_shape) * layer.has_weights * size
        sizes.append(right + layer.left_weights * size)
        total += sizes[-1] - right * ((layer.shares_with, right) in seen)
        seen |= {(name, right) for name in (layer.name, layer.shares_with) if name}
    return sizes, total
