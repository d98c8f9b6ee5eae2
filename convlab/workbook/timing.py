"""Measuring time and memory in the benchmark notebooks."""

import time
import tracemalloc
from collections.abc import Callable

from threadpoolctl import threadpool_limits

from convlab.validation import whole_number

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


def _seconds(call: Callable[[], object]) -> float:
    start, elapsed, count = time.process_time(), 0.0, 0
    while elapsed < SHORTEST_SAMPLE:
        call()
        elapsed, count = time.process_time() - start, count + 1
    return elapsed / count
