"""Put the workbook in a reader's folder, and open it or its demo."""

import os
import subprocess
import sys
from collections.abc import Sequence
from ipaddress import ip_address
from pathlib import Path

from convlab._support import ConvLabError, notebooks_folder, write_output
from convlab._support.files import is_replaceable
from convlab.workbook.checking import CHECKS, SOLUTIONS

TOUR, DEMO = "00-tour.ipynb", "demo.ipynb"


def copy_workbook(folder: Path, solutions: bool = False) -> tuple[list[Path], list[Path]]:
    """Add or update files. Returns those, and the ones that were kept as the reader's own."""
    source, written, kept = notebooks_folder(), [], []
    # `cl.check` would prefer a copy of the checks, which no upgrade could then correct.
    withheld = [CHECKS] if solutions else [CHECKS, SOLUTIONS]
    for name in sorted(path.relative_to(source) for path in source.rglob("*") if path.is_file()):
        if name.parts[0] in withheld or any(part.startswith((".", "__")) for part in name.parts):
            continue
        content, target = (source / name).read_bytes(), folder / name
        if os.access(target, os.R_OK) and target.is_file() and target.read_bytes() == content:
            continue
        if is_replaceable(target, folder) and not target.is_symlink():
            write_output(target, content, folder)
            written.append(name)
        else:
            kept.append(name)
    return written, kept


def demo_arguments(ip: str, port: int, dark: bool, browser: bool) -> list[str]:
    """Voila's command line.

    `voila.json`, beside this file, ends the kernels of closed pages and forbids outside styles.
    Voila links to icons on the web that it also has itself, and on a network that drops requests
    the page would stay blank until the browser gave up waiting for them.
    """
    try:
        address = ip_address("127.0.0.1" if ip == "localhost" else ip)
    except ValueError:
        raise ConvLabError(
            f"{ip!r} is not an IP address; give one of this computer's, or 0.0.0.0 for them all"
        ) from None
    return [
        "voila",
        DEMO,
        f"--Voila.ip={address}",
        f"--port={port}",
        f"--Voila.open_browser={browser}",
        f"--theme={'dark' if dark else 'light'}",
        "--strip_sources=True",
        f"--Voila.config_file_paths={Path(__file__).parent}",
        # Every visit starts a kernel, so strangers are kept out.
        f"--Voila.auto_token={not address.is_loopback}",
    ]


def run_module(arguments: Sequence[str], folder: Path) -> int:
    """Hand this process over to `python -m ...`, so that Ctrl-C and kill reach the server."""
    command = [sys.executable, "-m", *arguments]
    # A terminal in JupyterLab should find `papermill` and `convlab` without activating anything.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    os.chdir(folder)
    if os.name == "posix":
        sys.stdout.flush()
        os.execv(sys.executable, command)
    return subprocess.call(command)
