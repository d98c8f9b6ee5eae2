"""A plan: plain, immutable data that says how one operation runs on a target."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any

from convlab._support import Drawable
from convlab._support.files import replace_file
from convlab.conv import ConvParams
from convlab.planner.cost import memory
from convlab.planner.cost.estimate import Estimate
from convlab.planner.methods import METHODS
from convlab.planner.methods.base import unit_peak
from convlab.planner.request.request import Request
from convlab.planner.rewriting.rewrites import FREE, Rewrite
from convlab.planner.rewriting.rewritten import Rewritten
from convlab.planner.schedule.partition import Partition
from convlab.planner.schedule.scheme import Form, Grouping, Scheme, Vertex
from convlab.planner.schedule.steps import Step, by_phase
from convlab.planner.search.candidates import GROUPING_KEYS
from convlab.planner.search.search import Search
from convlab.planner.target import Target

FORMAT = "convlab plan"
FORMAT_VERSION = 1
_BOUNDS = {
    "compute": "loading weights and multiplying takes longest",
    "exchange": "fetching input and weights takes longer than any other phase",
    "reduce": "adding up partial sums from different tiles takes longest",
    "rearrange": "copying tensors into the order that the method needs takes longest",
    "transpose": "turning the weights round for the backward pass takes longest",
    "serial": "slicing and gathering for the serial steps takes longest",
    "cast": "changing number formats takes longest",
    "update": "applying the gradient to the weights takes longest",
}


@dataclass(frozen=True, repr=False)
class Plan(Drawable):
    """Made by `convlab.plan`. It holds no arrays. All of its cycles are estimates."""

    scheme: Scheme
    partition: Partition

    # What was asked, and what was chosen. All of it follows from the two above.
    request: Request = field(init=False, compare=False)
    params: ConvParams = field(init=False, compare=False)
    target: Target = field(init=False, compare=False)
    operation: str = field(init=False, compare=False)
    is_empty: bool = field(init=False, compare=False)  # nothing to multiply, so the result is zeros
    method: str = field(init=False, compare=False)
    grouping: Grouping = field(init=False, compare=False)
    partials_type: str = field(init=False, compare=False)
    rewrites: tuple[Rewrite, ...] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        request, form, vertex = self.scheme.request, self.scheme.form, self.scheme.vertex
        keep = vars(self).update  # a frozen dataclass takes no assignment
        keep(request=request, params=request.params, target=request.target)
        keep(operation=request.operation, is_empty=request.problem.is_empty)
        keep(method=vertex.method, grouping=vertex.grouping, partials_type=vertex.partials_type)
        keep(rewrites=form.rewrites)

    @property
    def options(self) -> dict[str, Any]:
        """The options that differ from their defaults, under PopLibs' keys."""
        return self.request.options.to_dict()

    def under(self, request: Request) -> "Plan":
        """The same choices, as the answer to a request with other limits or constraints."""
        return Plan(replace(self.scheme, request=request), self.partition)

    @cached_property
    def rewritten(self) -> Rewritten:
        """The convolution that the tiles really run, and the maps to it and back."""
        return Rewritten(self.params, self.operation, self.rewrites)

    @cached_property
    def tiles_used(self) -> int:
        return 0 if self.is_empty else int(self.partition.tiles)

    @property
    def tiles_holding(self) -> int:
        """The tiles that store its tensors. With nothing to multiply, they lie over all tiles."""
        return self.tiles_used or self.target.tiles

    # What it costs.

    @cached_property
    def _estimate(self) -> Estimate:
        return Estimate(self.scheme, self.partition)

    @property
    def step_cycles(self) -> dict[Step, int]:
        """Cycles for each step that runs, in order, summed over the serial steps."""
        return {} if self.is_empty else _above_zero(self._estimate.step_cycles)

    @property
    def phases(self) -> dict[str, int]:
        """Cycles for each phase that has any."""
        return by_phase(self.step_cycles.items())

    @cached_property
    def cycles(self) -> int:
        return sum(self.step_cycles.values())

    @property
    def resident(self) -> dict[str, int]:
        """The fullest tile's bytes of the operands and the result."""
        held = memory.spread(self.request) if self.is_empty else self._estimate.memory.resident
        return _above_zero(held)

    @property
    def buffers(self) -> dict[str, int]:
        """Its temporary buffers at its fullest moment, largest first."""
        periods = {} if self.is_empty else self._estimate.memory.buffers
        fullest = _above_zero(max(periods.values(), key=memory.total, default={}))
        return dict(sorted(fullest.items(), key=lambda item: -item[1]))

    @property
    def contents(self) -> dict[str, int]:
        """Everything that it holds at that moment."""
        return self.resident | self.buffers

    @cached_property
    def temp_bytes(self) -> int:
        return sum(self.buffers.values())

    @cached_property
    def peak_bytes(self) -> int:
        return sum(self.contents.values())

    @property
    def memory_limit(self) -> int:
        """The most that `temp_bytes` may be: the proportion asked for, or the whole tile."""
        whole = self.target.bytes_per_tile
        return int(min(self.request.memory_limit or whole, whole))

    @property
    def fits(self) -> bool:
        is_held = self.peak_bytes <= self.target.bytes_per_tile
        return is_held and self.temp_bytes <= self.memory_limit

    @property
    def share_of_peak(self) -> float:
        """Real multiply-accumulates, over what the whole target could do in as many cycles."""
        partials = (self.partials_type, self.request.partials_type)
        in_units = max(unit_peak(self.request, each) for each in partials)
        peak = max(in_units, METHODS["HMAC"].peak(self.request))
        return self.params.macs / (self.cycles * self.target.tiles * peak) if self.cycles else 0.0

    @property
    def bottleneck(self) -> str:
        """The phase that takes longest."""
        phases = self.phases
        return max(phases, key=phases.__getitem__, default="none")

    # Telling others.

    def constraints(self) -> dict[str, Any]:
        """The planConstraints that reproduce this plan, given the same other options."""
        if self.is_empty:
            return {}
        made: dict[str, Any] = {rewrite.name: rewrite for rewrite in self.rewrites}
        transform: dict[str, Any] = {"swapOperands": "swapOperands" in made}
        for key in ("expandDims", "outChanFlattenDims"):
            transform[key] = list(made[key].dims) if key in made else []
        key = "combineConvGroupsFactor"
        transform[key] = [made[key].factor if key in made else 1]
        splits = self.partition
        return {
            "method": {"type": self.method, **dict(self.scheme.vertex.settings)},
            **dict(zip(GROUPING_KEYS, self.grouping)),
            "0": {
                "transform": transform,
                "partition": {
                    "convGroupSplit": splits.groups,
                    "batchSplit": splits.batch,
                    "fieldSplit": {str(dim): split for dim, split in enumerate(splits.field)},
                    "kernelSplit": {str(dim): split for dim, split in enumerate(splits.kernel)},
                    "inChanSplit": {"serial": splits.in_serial, "parallel": splits.in_channels},
                    "outChanSplit": {"serial": splits.out_serial, "parallel": splits.out_channels},
                },
            },
            "1": {"transform": {"expandDims": list(self.scheme.tile_expand_dims)}},
        }

    def to_dict(self) -> dict[str, Any]:
        """Everything that `convlab.load_plan` needs, and the estimates for other readers."""
        return {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "params": self.params.to_dict(),
            "target": asdict(self.target),
            "options": self.options,
            "operation": self.operation,
            "constraints": self.constraints(),
            "partialsType": self.partials_type,
            "estimates": {"cycles": self.cycles, "phases": self.phases, "buffers": self.buffers},
        }

    def save(self, path: str | PathLike[str]) -> None:
        replace_file(path, f"{json.dumps(self.to_dict(), indent=2)}\n".encode())

    def headline(self) -> str:
        work = "has nothing to multiply, and gives zeros"
        if not self.is_empty:
            tiles = f"{self.tiles_used:,} of {self.target.tiles:,} {self.target.name} tiles"
            work = f"by {self.method} on {tiles}, an estimated {self.cycles:,} cycles"
        return f"{'' if self.fits else 'does not fit: '}{self.operation} {work}"

    def choices(self) -> dict[str, str]:
        """What the planner decided, line by line."""
        rewrites = [str(rewrite) for rewrite in self.rewrites]
        if self.scheme.tile_expand_dims:
            rewrites.append(f"expandDims {list(self.scheme.tile_expand_dims)} on each tile")
        return {
            "method": f"{self.method} {tuple(self.grouping)}, {self.partials_type} partials",
            "rewrites": ", ".join(rewrites) or "none",
            "splits": self.partition.in_words(),
        }

    def bound(self) -> str:
        share = self.phases[self.bottleneck] / self.cycles
        return (
            f"Utilisation is {self.share_of_peak:.1%} of peak. It is bound by "
            f"{self.bottleneck} ({share:.0%} of its cycles): {_BOUNDS[self.bottleneck]}."
        )

    def need(self) -> str:
        """What a plan that does not fit would take, beside the limit that it breaks."""
        if self.peak_bytes > self.target.bytes_per_tile:
            return f"{self.peak_bytes:,} bytes on a tile of {self.target.bytes_per_tile:,}"
        return f"{self.temp_bytes:,} temporary bytes, of {self.memory_limit:,} allowed"

    def shortage(self) -> str:
        """Why a plan does not fit, and what to change."""
        whole = self.target.bytes_per_tile
        remedies = ["use more tiles", "use a smaller batch or field"]
        if self.peak_bytes <= whole:
            enough = -(-self.temp_bytes * 1000 // whole) / 1000
            remedies.insert(0, f"raise availableMemoryProportion to {enough}")
        sums = sum(size for name, size in self.buffers.items() if "partial" in name)
        can_halve = self.partials_type == "float" and self.params.output_type == "half"
        if can_halve and self.peak_bytes - sums / 2 <= whole:
            remedies.append("set partialsType to half")
        if "planConstraints" in self.options:
            remedies.append("loosen planConstraints")
        return f"{self.operation} does not fit: it needs {self.need()}; {', or '.join(remedies)}"

    def report(self) -> str:
        """What was chosen, where the cycles and the memory go, and what bounds the plan."""
        lines = [f"Plan: {self.headline()}"]
        if not self.is_empty:
            lines += [f"  {name:<10}{text}" for name, text in self.choices().items()]
            lines += ["Estimated cycles", *_table(self.phases, self.cycles)]
            lines.append(f"Bytes on the fullest tile, of {self.target.bytes_per_tile:,}")
            lines += _table(self.contents, self.peak_bytes)
            allowed = f"{self.temp_bytes:>13,} of {self.memory_limit:,} allowed"
            lines += [f"  {'of which temporary':<20}{allowed}", self.bound()]
        if not self.fits:
            lines.append(f"The plan for {self.shortage()}.")
        if ignored := self.request.options.without_effect():
            lines.append(f"Accepted, but with no effect here: {', '.join(ignored)}.")
        return "\n".join(lines)

    __str__ = report

    def __repr__(self) -> str:
        return f"<Plan: {self.headline()}>"


class Plans(Drawable):
    """The figures of several plans on one target. Unless told otherwise, they take turns."""

    def _each_plan(self) -> Sequence[Plan]:
        raise NotImplementedError

    def _moments(self) -> Iterable[dict[str, int]]:
        """For each plan, all that its fullest tile holds at its fullest moment."""
        raise NotImplementedError

    @property
    def cycles(self) -> int:
        return sum(plan.cycles for plan in self._each_plan())

    @property
    def share_of_peak(self) -> float:
        """Each plan counts for as long as it runs."""
        return sum(p.share_of_peak * p.cycles for p in self._each_plan()) / (self.cycles or 1)

    @property
    def temp_bytes(self) -> int:
        return max((plan.temp_bytes for plan in self._each_plan()), default=0)

    @property
    def contents(self) -> dict[str, int]:
        """What the fullest tile holds at the fullest moment of all."""
        return max(self._moments(), key=memory.total, default={})

    @property
    def peak_bytes(self) -> int:
        return sum(self.contents.values())

    @property
    def fits(self) -> bool:
        plans, peak = self._each_plan(), self.peak_bytes
        return bool(plans) and all(p.fits and peak <= p.target.bytes_per_tile for p in plans)


def _table(amounts: dict[str, int], total: int) -> list[str]:
    rows = [f"  {name:<20}{amount:>13,}{amount / total:>6.0%}" for name, amount in amounts.items()]
    return [*rows, f"  {'total':<20}{total:>13,}"]


def _above_zero(amounts: dict) -> dict:
    return {key: int(amount) for key, amount in amounts.items() if amount > 0}


def found_by(search: Search) -> Plan:
    """The plan that a search finds. With nothing to multiply, there is nothing to choose."""
    request = search.request
    if request.problem.is_empty:
        types = request.params.input_type, request.partials_type
        idle = Vertex("none", Grouping(1, 1, 1), *types, position_cycles=0)
        scheme = Scheme(request, Form((), request.problem, FREE), idle)
        return Plan(scheme, Partition(1, 1, (), (), 1, 1))
    found = search.run()
    return Plan(found.scheme, found.partition)
