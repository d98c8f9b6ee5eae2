"""The program inside the sandbox. It makes the calls that the judge asks for, such as these."""

import os
import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from sysconfig import get_python_version
from typing import IO, Any

from IPython.core.interactiveshell import InteractiveShell

import convlab
from convlab._support import notebooks_folder, write_file
from convlab.workbook.checking import Result
from convlab.workbook.handles import Side, StudentSide

_given: dict[str, Any] = {}  # to `cl.check`, by exercise number
_original: dict[str, Any] = {}  # the code of convlab's functions, before any cell has run


class Ended(BaseException):
    """The other process is gone. This is no `Exception`, which a check would blame on an answer."""


def connect(side: Side, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
    """A message is a line. While one side waits for a reply, it serves the other's requests."""

    def exchange(message: bytes, sign: bytes = b"?") -> bytes:
        while True:
            with suppress(OSError):  # a broken pipe ends the reading too
                outgoing.write(sign + message + b"\n")
                outgoing.flush()
            line = incoming.readline()
            if line.startswith(b"="):
                return line[1:]
            if not line.startswith(b"?"):
                raise Ended("it interfered with marking" if line else "Python crashed or exited")
            sign, message = b"=", side.serve(line[1:])

    side.exchange = exchange


def confine(user: int, limits: Mapping[str, int]) -> None:
    import resource

    if os.getuid() == 0:  # no limit on processes binds root
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    for name, most in limits.items():
        with suppress(ValueError):  # it is lower already
            resource.setrlimit(getattr(resource, name), (most, most))


def reachable(private: list[str], port: int) -> list[str]:
    """What a student could get at: of these files, convlab's solutions, and a local listener."""
    found = []
    for path in (*private, *map(str, notebooks_folder().glob("solutions/*"))):
        with suppress(OSError), open(path, "rb"):
            found.append(path)
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=5):
        found.insert(0, "the network")
    return found


def versions() -> str:
    return f"convlab {version('convlab')} on Python {get_python_version()}"


def begin(files: Mapping[str, bytes], judge: Callable[[str], Any], puzzle: object) -> None:
    def check(exercise: str, answer: Any) -> Result:
        _given[str(exercise)] = answer
        return Result(str(exercise), "", 0, **judge(str(exercise)))

    for name, content in files.items():
        write_file(name, content)
    shell: Any = InteractiveShell.instance()
    shell.enable_gui = lambda *_, **__: None  # `%matplotlib inline` must not stop its cell
    # Nobody will see the outputs, and pictures take time.
    shell.display_formatter.format = lambda *_, **__: ({}, {})
    vars(convlab).update(check=check, puzzle=puzzle)
    _original.update(_code())
    sys.path.insert(0, os.getcwd())


def run_cell(source: str) -> str:
    """Returns the error that it raised, if any."""
    result = InteractiveShell.instance().run_cell(source)
    error = result.error_before_exec or result.error_in_exec
    return "" if error is None else f"{type(error).__name__}: {error!s:.200}"


def answer(key: str) -> Any:
    """What `cl.check` was last given for an exercise's number, or else a variable by its name."""
    return _given.get(key, InteractiveShell.instance().user_ns.get(key))


def patched() -> list[str]:
    now = _code()
    return [name for name, code in _original.items() if now.get(name) != code]


def _code() -> dict[str, Any]:
    spaces = {
        name: vars(each) for name, each in [*sys.modules.items()] if name.startswith("convlab")
    }
    for place, space in list(spaces.items()):
        own = (each for each in space.values() if type(each) is type and each.__module__ == place)
        spaces |= {f"{place}.{kind.__name__}": dict(vars(kind)) for kind in own}
    return {
        f"{place}.{name}": getattr(value, "fget", value).__code__
        for place, space in spaces.items()
        for name, value in space.items()
        if type(value) in (type(_code), property)
    }


def main() -> None:
    """Keep the judge's pipes apart from what the notebook prints, or reads with `input`."""
    side: Any = StudentSide()
    connect(side, os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    side.exchange(b"null", b"=")
