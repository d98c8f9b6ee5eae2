"""A small notebook to sweep, and ways to run and watch the command."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
import yaml
from typer.testing import CliRunner

from convlab.workbook.cli import app

PARAMETERS = """
size: int = 1
label: str = ""
mode: str = "work"
data: str | None = None
options: dict = {"scale": 1, "offset": 0}
signals: str = ""
result_path: str | None = None
"""
# It imports no convlab, to start quickly. With `signals`, it says that it has started, and waits.
WORK = """
# Report(...) would be made here.
import json, os, pathlib, signal, time
if mode == "raise":
    raise ValueError("no such " + label)
if mode == "die":
    os._exit(1)
if mode == "wait":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if signals:
        pathlib.Path(signals, f"{size}-{os.getppid()}-{os.getpid()}.started").touch()
    while not (signals and pathlib.Path(signals, "go").exists()):
        time.sleep(0.05)
factor = int(pathlib.Path(data).read_text()) if data else 1
cycles = {"forward": size * factor * options["scale"]}
result = {"cycles": cycles, "name": label, "pid": os.getpid()}
pathlib.Path(result_path).write_text(json.dumps(result))
"""


def write_sweep(folder, **settings):
    cells = [
        nbformat.v4.new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell(WORK),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), folder / "small.ipynb")
    path = folder / "sweep.yaml"
    path.write_text(yaml.safe_dump({"notebook": "small.ipynb"} | settings, sort_keys=False))
    return path


def arguments(path, *options):
    return ["sweep", str(path), "--output", str(path.parent / "out"), *options]


def sweep(path, *options):
    return CliRunner().invoke(app, arguments(path, *options), catch_exceptions=False)


def runs(path):
    return json.loads((path.parent / "out" / "results.json").read_text())["runs"]


@contextmanager
def started(*module_and_arguments, **keywords):
    process = subprocess.Popen([sys.executable, "-m", *module_and_arguments], **keywords)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)
    return value
