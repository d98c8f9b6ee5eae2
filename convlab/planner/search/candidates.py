"""List the rewrites and method variants that are allowed, and note why others are not."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import combinations

from convlab._support import one_of
from convlab.planner.methods import METHODS
from convlab.planner.methods.base import Method
from convlab.planner.request.options import Dims
from convlab.planner.request.request import Request
from convlab.planner.rewriting import rewrites
from convlab.planner.rewriting.problem import is_padded, is_pointwise
from convlab.planner.rewriting.rewrites import ExpandDims, OutChanFlattenDims
from convlab.planner.schedule.scheme import Form, Scheme, Vertex

GROUPING_KEYS = ("convGroupsPerGroup", "inChansPerGroup", "partialChansPerGroup")
# Merging groups pays when it fills a convolution unit: by input type and input channels.
COMBINING_FACTORS = {("half", 1): (4, 8, 16), ("half", 2): (2, 4, 8), ("float", 1): (2, 4, 8)}
LEAST_TILE_EXPANSION_BYTES = 8


class Hurdle(IntEnum):
    """The tests that a candidate must pass, in order."""

    REWRITE = 0
    METHOD = 1
    GROUPING = 2
    TILE_REWRITE = 3
    SPLIT = 4
    TILES = 5


class Obstacles:
    """The candidates that got furthest come closest to what the user meant, so they explain."""

    def __init__(self) -> None:
        self._furthest = Hurdle.REWRITE
        self._reasons: dict[str, str] = {}

    def note(self, hurdle: Hurdle, source: str, reason: str) -> None:
        """Keep the first reason from each source: the least rewritten candidate comes first."""
        if hurdle > self._furthest:
            self._furthest, self._reasons = hurdle, {}
        if hurdle == self._furthest:
            self._reasons.setdefault(source, reason)

    def reasons(self) -> str:
        return "; ".join(list(dict.fromkeys(self._reasons.values()))[:5])


def forms(request: Request, obstacles: Obstacles) -> Iterator[Form]:
    """Every allowed chain of rewrites, in PopLibs' order, the least rewritten first."""
    asked = request.options.plan_constraints.chip.transform
    for swapped in _swapped(request, Form.of(request)):
        for wide in _on_dims(request, swapped, ExpandDims, asked.expand_dims):
            for dense in _on_dims(request, wide, OutChanFlattenDims, asked.out_chan_flatten_dims):
                yield from _combined(request, _flattened(dense), obstacles)


def methods(request: Request) -> list[Method]:
    asked = request.options.plan_constraints.method
    return [METHODS[one_of("method.type", asked.type, METHODS)]] if asked else [*METHODS.values()]


def schemes(request: Request, form: Form, method: Method, obstacles: Obstacles) -> Iterator[Scheme]:
    """Every allowed way to run `form` with `method`, which has no objection to it."""
    vertices = list(method.vertices(request, form.problem))
    for key, wanted in _vertex_constraints(request).items():
        offered = [_describe(vertex).get(key, wanted) for vertex in vertices]
        vertices = [vertex for vertex, value in zip(vertices, offered) if value == wanted]
        if not vertices:
            values = ", ".join(map(str, sorted(set(offered))[:8]))
            reason = (
                f"{key} is {wanted}, but {method.name} with {request.params.input_type} input and "
                f"{request.partials_type} partials allows {values} here"
            )
            return obstacles.note(Hurdle.GROUPING, method.name, reason)
    for dims in _tile_expansions(request, form, method):
        for vertex in vertices:
            if 0 in dims and vertex.outer_taps > 1:
                full = vertex.grouping.in_channels * vertex.outer_taps
                reason = f"expandDims of dim 0 on level 1 needs inChansPerGroup to be {full}"
                obstacles.note(Hurdle.TILE_REWRITE, method.name, reason)
            else:
                yield Scheme(request, form, vertex, dims)


def _swapped(request: Request, form: Form) -> Iterator[Form]:
    asked = request.options.plan_constraints.chip.transform.swap_operands
    if not asked:
        yield form
    if asked or (asked is None and not request.options.disable_transformations):
        # For a named pass, two matrices are stored from the start for whichever part they play.
        is_free = form.problem.is_matmul and request.options.pass_ != "NONE"
        yield form.then(rewrites.SwapOperands(), is_free)


def _on_dims(
    request: Request, form: Form, kind: type[ExpandDims | OutChanFlattenDims], asked: Dims | None
) -> Iterator[Form]:
    if asked is not None:
        kind(asked).check(form.problem)
        choices: Iterable[tuple[int, ...]] = [asked]
    elif request.options.disable_transformations:
        choices = [()]
    else:
        efforts = (kind((dim,)).efforts(form.problem) for dim in range(len(form.problem.axes)))
        choices = _subsets([dim for dim, each in enumerate(efforts) if each != rewrites.FREE])
    for dims_chosen in choices:
        yield form.then(kind(dims_chosen)) if dims_chosen else form


def _flattened(form: Form) -> Form:
    dims = tuple(dim for dim, axis in enumerate(form.problem.axes) if is_pointwise(axis))
    flattened = form.then(rewrites.FlattenDims(dims))
    return form if flattened.problem == form.problem else flattened


def _combined(request: Request, form: Form, obstacles: Obstacles) -> Iterator[Form]:
    allowed = request.options.plan_constraints.chip.transform.combine_conv_groups_factor
    channels = form.problem.in_channels
    factors = [1, *COMBINING_FACTORS.get((request.wide_input_type, channels), ())]
    if allowed:
        reason = (
            f"combineConvGroupsFactor allows {list(allowed)}, but {request.params.input_type} "
            f"input with inputChannelsPerConvGroup {channels} can take only {factors}"
        )
        obstacles.note(Hurdle.REWRITE, rewrites.CombineGroups.name, reason)
        factors = [factor for factor in factors if factor in allowed]
    elif form.problem.groups == 1 or request.options.disable_transformations:
        factors = [1]
    for factor in factors:
        yield form.then(rewrites.CombineGroups(factor)) if factor > 1 else form


def _tile_expansions(request: Request, form: Form, method: Method) -> Iterable[tuple[int, ...]]:
    """Expansion by addressing. Where it cannot work it is dropped, even if it was asked for."""
    asked = request.options.plan_constraints.tile.transform.expand_dims
    problem = form.problem
    if asked:
        ExpandDims(asked).check(problem)
    if not (
        (asked or (asked is None and request.options.enable_tile_level_expand_dims))
        and method.expands_on_tile
        and not form.has(*rewrites.EXPANSIONS)
        and problem.in_channels * request.input_bytes >= LEAST_TILE_EXPANSION_BYTES
        and not any(map(is_padded, problem.axes))
    ):
        return [()]
    if asked:
        return [asked]
    return _subsets([dim for dim, axis in enumerate(problem.axes) if axis.kernel.size > 1])


def _vertex_constraints(request: Request) -> dict[str, int]:
    asked = request.options.plan_constraints.model_dump(by_alias=True, exclude={"chip", "tile"})
    settings = (asked.pop("method") or {}) | asked
    return {key: value for key, value in settings.items() if value and key != "type"}


def _describe(vertex: Vertex) -> dict[str, int]:
    return dict([*vertex.settings, *zip(GROUPING_KEYS, vertex.grouping)])


def _subsets(items: list[int]) -> Iterator[tuple[int, ...]]:
    for size in range(len(items) + 1):
        yield from combinations(items, size)
