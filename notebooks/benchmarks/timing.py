"""Measuring time and memory in the benchmark notebooks."""

import time
import tracemalloc
from collections.abc import Callable, Iterator

from threadpoolctl import threadpool_limits

from convlab import read_network
from convlab._support.validation import whole_number
from convlab.conv.frameworks import convolution
from convlab.conv.params import ConvParams
from convlab.planner.target import Target

Case = tuple[ConvParams, Target]

SHORTEST_SAMPLE = 0.005  # seconds; a quicker call is repeated, so that the clock can resolve it


def best_seconds(*calls: Callable[[], object], repeats: int = 5) -> list[float]:
    """The least CPU time that each call takes on one thread, in `repeats` rounds.

    The calls take turns within a round, so a busy spell on the computer slows them all alike.
    Only libraries that are already loaded can be held to one thread: import a peer first.
    """
    rounds = range(whole_number("repeats", repeats, minimum=1))
    with threadpool_limits(limits=1):
        samples = [[_seconds(call) for call in calls] for _ in rounds]
    return [min(times) for times in zip(*samples)]


def peak_bytes(call: Callable[[], object]) -> int:
    """The most memory that Python and NumPy hold for `call` at once, its result included."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def growth_of(
    small: Callable[[], object], large: Callable[[], object], repeats: int
) -> list[float]:
    """How many times more time, and memory, the large call takes."""
    short, long = best_seconds(small, large, repeats=repeats)
    return [long / short, peak_bytes(large) / peak_bytes(small)]


def distinct_layers(network: str, batch: int, quick: bool) -> list[ConvParams]:
    layers = [layer.params for layer in read_network(network, batch=batch, dtype="half")]
    return layers[-2:] if quick else list(dict.fromkeys(layers))


def growth_cases(quick: bool) -> Iterator[tuple[str, Case, Case]]:
    """What grows tenfold, with a layer and its target before and after."""
    chip = Target.named("mk2", tiles=16 if quick else 1472)
    for kernel, channels in [(1, 16)] if quick else [(3, 128), (1, 512)]:
        layer = convolution(
            (28, 28), kernel, in_channels=128, out_channels=channels, padding="same", dtype="half"
        )
        yield "batch", (layer, chip), (layer.replace(batch=10), chip)
        yield "field", (layer, chip), (layer.replace(field=(280, 28)), chip)
        yield "tiles", (layer, chip), (layer, chip.replace(tiles=10 * chip.tiles))


def _seconds(call: Callable[[], object]) -> float:
    start, elapsed, count = time.process_time(), 0.0, 0
    while elapsed < SHORTEST_SAMPLE:
        call()
        elapsed, count = time.process_time() - start, count + 1
    return elapsed / count
