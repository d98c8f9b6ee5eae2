"""Start a student's Python where it sees only Python's own files and an empty folder."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from convlab._support import ConvLabError, notebooks_folder, some
from convlab._support.files import PACKAGE
from convlab.workbook.checking import SHIPPED, SOLUTIONS
from convlab.workbook.grading import student
from convlab.workbook.handles import CheckSide

MEMORY, DISK, PROCESSES = 2 * 2**30, 256 * 2**20, 256
LIMITS = {"RLIMIT_DATA": MEMORY, "RLIMIT_FSIZE": DISK, "RLIMIT_NPROC": PROCESSES, "RLIMIT_CORE": 0}
WITHHELD = SHIPPED.with_name(SOLUTIONS).resolve()  # an installed convlab has them inside it
IMAGE = "convlab-marking"
START = ["-P", "-c", f"import {student.__name__} as student; student.main()"]
SETTINGS = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
SETTINGS |= {"MPLBACKEND": "agg", "PYTHONUTF8": "1", "PYTHONHASHSEED": "0"}
SETTINGS |= {"USER": "student"}  # libraries ask for it, and there is no list of users to look in


def _visible() -> list[Path]:
    """Never a whole prefix or entry of `sys.path`: that may be a home, a course or a checkout."""
    pythons = (os.path.realpath(sys.executable), vars(sys)["_base_executable"])  # may be links
    prefixes = ["/", "/usr", "/usr/local", "/opt/homebrew", sys.base_prefix, sys.prefix]
    prefixes += [os.path.dirname(os.path.dirname(python)) for python in pythons]
    parts = ["bin", "lib", "lib64", "libexec", "include", "share/zoneinfo", "pyvenv.cfg"]
    parts += ["Python", "Resources", "Cellar"]  # on macOS
    paths = [Path(prefix, part) for prefix in prefixes for part in parts]
    paths += [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    paths += [Path("/etc/ld.so.cache"), Path("/etc/alternatives"), notebooks_folder() / "digits"]
    return sorted({path for path in (*paths, PACKAGE, SHIPPED) if path.exists()})


def _bubblewrap(folder: Path, user: int, seconds: float) -> list[str]:
    options = ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    if os.getuid():
        options += ["--unshare-all", "--unshare-user", "--disable-userns"]
    else:  # a user namespace would keep root's identity, which `student.confine` must give up
        options += [f"--unshare-{each}" for each in ("ipc", "pid", "net", "uts", "cgroup-try")]
        options += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    options += ["--proc", "/proc", "--dev", "/dev"]
    for place in ("/tmp", "/dev/shm", folder):
        options += ["--perms", "1777", "--size", str(DISK), "--tmpfs", str(place)]
    for path in _visible():
        options += ["--perms", "755", "--dir", str(path.parent), "--ro-bind", str(path), str(path)]
        if WITHHELD.is_relative_to(path.resolve()):
            mask = str(path / WITHHELD.relative_to(path.resolve()))
            options += ["--tmpfs", mask, "--remount-ro", mask]
    options += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(folder)]
    return [*options, sys.executable]


def _seatbelt(folder: Path, user: int, seconds: float) -> list[str]:
    """macOS. Of two rules that match, the later one holds."""
    system = ["/System/Library", "/System/Volumes/Preboot", "/dev/urandom"]
    rules = [("allow file-read* file-map-executable", p) for p in (*map(Path, system), *_visible())]
    rules += [("allow file*", path) for path in (folder, Path(os.devnull))]
    rules += [("deny file*", WITHHELD)]
    profile = """(version 1) (deny default) (allow process-exec process-fork ipc-posix-sem)
        (allow signal (target same-sandbox)) (allow file-read-metadata)
        (allow file-read-data (literal "/")) (allow sysctl-read (sysctl-name-prefix "hw.")
        (sysctl-name-prefix "kern.os") (sysctl-name "kern.hostname" "kern.version"))"""
    profile += "".join(f'({rule} (subpath (param "P{n}")))' for n, (rule, _) in enumerate(rules))
    paths = (f"-DP{n}={path.resolve()}" for n, (_, path) in enumerate(rules))
    return [*paths, "-p", profile, sys.executable]


def _container(folder: Path, user: int, seconds: float) -> list[str]:
    """Docker and Podman. Killing their client leaves the container, so it times itself."""
    options = f"""run --rm --interactive --pull=never --network=none --read-only --cap-drop=ALL
        --security-opt=no-new-privileges --user={user} --memory={MEMORY} --pids-limit={PROCESSES}
        --tmpfs=/tmp:rw,exec,mode=1777,size={DISK} --workdir=/tmp --env=HOME=/tmp"""
    variables = (f"--env={name}={value}" for name, value in SETTINGS.items())
    return [*options.split(), *variables, IMAGE, "timeout", "--signal=KILL", str(seconds), "python"]


SANDBOXES = {
    "bwrap": _bubblewrap,
    "sandbox-exec": _seatbelt,
    "podman": _container,
    "docker": _container,
}


@contextmanager
def started(sandbox: str | None, folder: Path, seconds: float) -> Iterator[CheckSide]:
    """The line to a new Python that works in `folder`. With no `sandbox`, it has all our rights."""
    user = 60_000 + os.getpid() % 5_000  # processes are counted by user, so each run has its own
    command, variables = [sys.executable], dict(os.environ)
    if sandbox:
        options = SANDBOXES[Path(sandbox).stem.lower()]
        command = [sandbox, *options(folder, user, seconds)]
        if options is not _container:  # whose client needs ours, and passes none of them on
            variables = dict.fromkeys(("HOME", "TMPDIR"), str(folder))
            variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    variables |= SETTINGS | {"IPYTHONDIR": str(folder / ".ipython")}
    variables["PYTHONPATH"] = os.pathsep.join(filter(os.path.isabs, sys.path))
    pipes: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process: Any = subprocess.Popen([*command, *START], cwd=folder, env=variables, **pipes)
    try:
        if not process.stdout.readline():
            last_words = process.stderr.read().decode(errors="replace").split()[-60:]
            raise ConvLabError(" ".join(last_words))
        student.connect(side := CheckSide(), process.stdout, process.stdin)
        if sandbox:
            side.ask(student.confine, user, LIMITS | {"RLIMIT_CPU": 4 * int(seconds)})
        yield side
    finally:
        process.kill()
        process.wait()


def find_sandbox(private: list[Path]) -> str:
    """The first that is seen to hide these files, a new one, the solutions and the network."""
    problems = []
    for program in filter(None, map(shutil.which, SANDBOXES)):
        try:
            _prove(program, private)
            return program
        except (ImportError, PermissionError) as error:
            problems.append(f"\n{program} failed: {error}; let every user read Python's files")
        except (Exception, student.Ended) as error:
            problems.append(f"\n{program} failed: {error}")
    raise ConvLabError(
        "students' code needs a sandbox, and none works here. On Linux, install bubblewrap 0.8 or "
        f"later (`apt install bubblewrap`). For Docker or Podman, build the image {IMAGE} as in "
        "docs/marking.md. To let their code run with all your rights, add --trust."
        + "".join(problems)
    )


def _prove(sandbox: str, private: list[Path]) -> None:
    with TemporaryDirectory() as outer, socket.create_server(("127.0.0.1", 0)) as listener:
        (folder := Path(outer, "work")).mkdir()
        (canary := Path(outer, "canary")).touch()
        paths = [str(path.resolve()) for path in (canary, *private)]
        with started(sandbox, folder, 60) as side:
            if (theirs := side.ask(student.versions)) != student.versions():
                raise ConvLabError(f"it has {theirs}, but this is {student.versions()}")
            if reached := side.ask(student.reachable, paths, listener.getsockname()[1]):
                raise ConvLabError(f"a student could reach {some(reached)}")
            side.ask(student.begin, {"written": b""}, None, None)
            side.ask(student.run_cell, "open('../canary', 'w').write('written')")
        if canary.read_bytes():
            raise ConvLabError("a student could write outside their folder")
