"""Let a long command end tidily, whether Ctrl-C, `kill` or a closed terminal stops it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NoReturn

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if name in dir(signal)]


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.signal = number


def as_exception() -> AbstractContextManager[None]:
    """In this block, each of the signals raises `Stopped`."""

    def stop(number: int) -> NoReturn:
        raise Stopped(number)

    return _handled_by(stop)


@contextmanager
def postponed() -> Iterator[None]:
    """Finish this block before stopping."""
    received: list[int] = []
    with _handled_by(received.append):
        yield
    if received:
        raise Stopped(received[0])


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
