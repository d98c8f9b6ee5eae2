"""Let a long command end tidily, whether Ctrl-C, `kill` or a closed terminal stops it."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from convlab._support.validation import core_count

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if name in dir(signal)]


@contextmanager
def stoppable(advice: str) -> Iterator[None]:
    """Treat each of the signals as Ctrl-C, and exit with the status that a shell gives it."""
    try:
        with _handled_by(_stop):
            yield
    except KeyboardInterrupt as stop:
        print(f"convlab: stopped. {advice}", file=sys.stderr)
        sys.exit(128 + next(iter(stop.args), signal.SIGINT))


@contextmanager
def postponed() -> Iterator[None]:
    """Finish this block before stopping."""
    received: list[int] = []
    with _handled_by(received.append):
        yield
    if received:
        _stop(received[0])


@contextmanager
def threads(count: int | None = None) -> Iterator[tuple[ThreadPoolExecutor, threading.Event]]:
    """One for each process to wait for. On leaving, the event tells those that remain to end."""
    pool, stop = ThreadPoolExecutor(count or core_count()), threading.Event()
    try:
        yield pool, stop
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _stop(number: int) -> None:
    raise KeyboardInterrupt(number)


@contextmanager
def _handled_by(handler: Callable[[int], None]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()  # no other gets signals
    # Under nohup, a closed terminal is meant to stop nothing.
    heeded = [each for each in SIGNALS if is_main and signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, lambda number, _: handler(number)) for each in heeded}
    try:
        yield
    finally:
        for each, earlier in before.items():
            signal.signal(each, earlier)
