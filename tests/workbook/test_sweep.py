import csv
import json
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from signal import SIG_DFL, SIGINT, SIGTERM
from signal import signal as set_handler
from subprocess import PIPE, STDOUT

import psutil
import pytest

import convlab as cl
from convlab.workbook.sweep import running
from convlab.workbook.sweep.grid import Sweep
from convlab.workbook.sweep.jobs import RECORD, Outcome, Packer, finished, store
from convlab.workbook.sweep.summary import Summary
from tests.workbook.sweeps import arguments, runs, started, sweep, wait_for, write_sweep

LABEL = '=1+<script>alert("$\\x$")</script>/../{a}'


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"grid": {"sise": [1]}}, "unknown parameter 'sise'; did you mean 'size'"),
        ({"grid": {}, "parameters": {"lable": "a"}}, "did you mean 'label'"),
        ({"grid": {"size": [1, "many"]}}, "size must be int, not the str 'many'"),
        ({"grid": {"size": 4}}, "must be a list"),
        ({"grid": {"size": []}}, "must be a list"),
        ({"grid": {"size": [1]}, "parameters": {"size": 2}}, "under both"),
        ({"grid": {"size.part": [1]}}, "size is 1"),
        ({"grid": {"result_path": ["a"]}}, "sets result_path itself"),
        ({"grid": {"size": [1] * 101, "label": ["a"] * 100}}, "10,100 points, over the limit"),
        ({"grids": {}}, "did you mean 'grid'"),
        ({"grid": {}, "timeout": 0}, "timeout must be greater than 0"),
        ({"grid": {"size": [1]}, "plot": {"x": "sizes"}}, "did you mean 'size'"),
        ({"grid": {}, "version": 2, "new": 1}, "format version 2"),
        ({"grid": {}, "files": ["absent.txt"]}, "absent.txt: cannot read"),
        ({"grid": {}, "notebook": "sweep.yaml"}, "not a notebook"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_runs(tmp_path, settings, message):
    result = sweep(write_sweep(tmp_path, **settings))
    assert result.exit_code == 2
    assert message in result.output
    assert not (tmp_path / "out").exists()


def test_other_peoples_files_are_not_overwritten(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "index.html").write_text("mine")
    assert sweep(write_sweep(tmp_path, grid={})).exit_code == 2
    assert (tmp_path / "out" / "index.html").read_text() == "mine"


def test_a_dotted_key_changes_part_of_a_default(tmp_path):
    points = Sweep(write_sweep(tmp_path, grid={"options.scale": [2, 3]})).points
    assert [point.parameters for point in points] == [
        {"options": {"scale": scale, "offset": 0}} for scale in (2, 3)
    ]


def test_a_dotted_key_changes_a_named_target(tmp_path):
    path = write_sweep(tmp_path, notebook="layer", grid={"target.bytes_per_tile": [9000]})
    [point] = Sweep(path).points
    assert point.parameters == {"target": {"name": "mk2", "bytes_per_tile": 9000}}


def first_job(folder):
    return Packer(Sweep(folder / "sweep.yaml"), folder / "out").jobs()[0]


def test_a_file_that_a_default_names_is_an_input(tmp_path):
    write_sweep(tmp_path, grid={"size": [1]})
    notebook = tmp_path / "small.ipynb"
    text = notebook.read_text().replace("data: str | None = None", "data = 'data.txt'")
    notebook.write_text(text.replace("size: int", "%matplotlib inline\\nsize: int"))
    (tmp_path / "data.txt").write_text("1")
    assert list(first_job(tmp_path).inputs) == ["data.txt"]


def test_a_sweep_of_its_own_folder_resumes_and_keeps_what_runs_rewrite(tmp_path):
    (tmp_path / "result.json").write_text("{}")
    path = write_sweep(tmp_path, grid={"size": [3]}, files=["."])
    assert sweep(path).exit_code == 0
    assert runs(path)[0]["result"]["cycles"] == {"forward": 3}
    path.write_text(path.read_text() + "timeout: 99\n")
    assert "1 ok; 1 reused" in sweep(path).output


def test_a_job_is_named_by_all_its_inputs_and_nothing_else(tmp_path, monkeypatch):
    def key():
        return first_job(tmp_path).key

    (tmp_path / "helpers").mkdir()
    files = [tmp_path / "data.txt", tmp_path / "helpers" / "more.py"]
    for file in files:
        file.write_text("1")
    settings = {"parameters": {"data": str(files[0])}, "files": ["helpers"]}
    write_sweep(tmp_path, grid={"size": [1]}, **settings)
    keys = [key()]
    write_sweep(tmp_path, grid={"size": [1, 2]}, timeout=5, **settings)
    assert key() == keys[0]
    edits = [(file, "1", "2") for file in files]
    edits += [(tmp_path / "small.ipynb", "0.05", "0.06"), (tmp_path / "sweep.yaml", "- 1", "- 3")]
    for file, old, new in edits:
        file.write_text(file.read_text().replace(old, new))
        keys.append(key())
    monkeypatch.setattr("convlab.workbook.sweep.jobs.code_digest", lambda: "a later convlab")
    assert len({*keys, key()}) == 6


def test_runs_that_fail_or_hang_are_recorded_and_the_rest_go_on(tmp_path):
    grid = {"mode": ["wait", "raise", "die", "work"], "label": [LABEL]}
    path = write_sweep(tmp_path, grid=grid, timeout=20, plot={"x": "label"})
    assert sweep(path, "--jobs", "2").exit_code == 1
    hung, raised, died, worked = runs(path)
    assert [run["status"] for run in runs(path)] == ["timeout", "failed", "failed", "ok"]
    assert raised["error"] == f"ValueError: no such {LABEL}"
    assert "kernel died" in died["error"]
    with (tmp_path / "out" / "results.csv").open() as file:
        row = list(csv.DictReader(file))[3]
    assert (row["cycles.forward"], row["label"], row["name"]) == ("1", f"'{LABEL}", f"'{LABEL}")
    for page in ("index.html", hung["report"], raised["report"], worked["report"]):
        html = (tmp_path / "out" / page).read_text()
        assert "&lt;script&gt;" in html
        assert "<script" not in html
    assert (tmp_path / "out" / "plot.png").read_bytes().startswith(b"\x89PNG")


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_killed_sweep_resumes(tmp_path):
    parameters = {"signals": str(tmp_path)}
    path = write_sweep(tmp_path, grid={"mode": ["work", "wait"]}, parameters=parameters)
    with started("convlab", *arguments(path, "--jobs", "1")):
        [signal] = wait_for(lambda: list(tmp_path.glob("*.started")))
        [first] = wait_for(lambda: list(tmp_path.glob(f"out/runs/{'?' * 16}/result.json")))
        assert "another sweep" in sweep(path).output
    wait_for(lambda: not is_running(int(signal.stem.split("-")[2])))
    before = json.loads(first.read_text())
    (tmp_path / "go").touch()
    result = sweep(path)
    assert result.exit_code == 0
    assert "2 ok; 1 reused" in result.output
    assert runs(path)[0]["result"] == before


def test_a_stored_run_is_reused_only_if_it_is_whole_and_not_too_new(tmp_path):
    folder = tmp_path / "runs" / "key"
    folder.mkdir(parents=True)
    record = Path(shutil.copy(Path(__file__).with_name("run-version-1.json"), folder / RECORD))
    assert finished(tmp_path, "key") is None
    (folder / "result.json").write_text('{"cycles": 7}')
    assert finished(tmp_path, "key")["result"] == {"cycles": 7}
    record.write_text(record.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(cl.ConvLabError, match="format version 2"):
        finished(tmp_path, "key")
    record.write_text(record.read_text()[:20])
    assert finished(tmp_path, "key") is None


@pytest.mark.skipif(sys.platform == "win32", reason="a kernel's parent there is not its worker")
def test_a_cluster_needs_no_shared_files_and_survives_a_lost_worker(tmp_path, tmp_path_factory):
    pytest.importorskip("distributed")
    signals, data = tmp_path_factory.mktemp("signals"), tmp_path / "data.txt"
    data.write_text("10")
    parameters = {"mode": "wait", "signals": str(signals), "data": str(data)}
    path = write_sweep(tmp_path, grid={"size": [1, 2, 3]}, parameters=parameters)
    contact = signals / "scheduler.json"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*command):
            return stack.enter_context(started(*command, cwd=tmp_path_factory.mktemp("node")))

        start(
            "distributed.cli.dask_scheduler", *loopback, "--port", "0", "--scheduler-file", contact
        )
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        worker = (
            "distributed.cli.dask_worker",
            address,
            *loopback,
            "--nthreads",
            "1",
            "--no-nanny",
        )
        workers = [start(*worker), start(*worker)]
        command = start("convlab", *arguments(path, "--scheduler", address))
        for each in workers:
            wait_for(lambda each=each: list(signals.glob(f"*-{each.pid}-*.started")))
        for file in (data, tmp_path / "small.ipynb"):
            file.unlink()  # so later runs can only have had them through the scheduler
        workers[0].kill()
        (signals / "go").touch()
        assert command.wait(timeout=300) == 0
    assert [run["result"]["cycles"]["forward"] for run in runs(path)] == [10, 20, 30]
    assert len(list(signals.glob("*.started"))) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="it cannot send these signals")
@pytest.mark.parametrize("stop", [SIGINT, SIGTERM])
def test_a_stopped_sweep_shows_what_it_has_and_how_to_resume(tmp_path, stop):
    parameters = {"signals": str(tmp_path)}
    path = write_sweep(tmp_path, grid={"mode": ["work", "wait"]}, parameters=parameters)
    keywords = {"stdout": PIPE, "stderr": STDOUT, "preexec_fn": lambda: set_handler(stop, SIG_DFL)}
    with started("convlab", *arguments(path, "--jobs", "1"), **keywords) as command:
        [waiting] = wait_for(lambda: list(tmp_path.glob("*.started")))
        wait_for(lambda: list(tmp_path.glob(f"out/runs/{'?' * 16}/result.json")))
        command.send_signal(stop)
        output = command.communicate(timeout=300)[0].decode()
    assert command.returncode == 128 + stop and "Traceback" not in output
    assert "1 ok, 1 not run" in output and f"To resume, run: convlab sweep {path} " in output
    assert [run["status"] for run in runs(path)] == ["ok", "not run"]
    assert "1 ok, 1 not run" in (tmp_path / "out/index.html").read_text()
    assert not is_running(int(waiting.stem.split("-")[2]))


@pytest.mark.parametrize("result", ["{}", '{"rows": []}', '{"ok": "false", "cycles": 1}', "[]"])
def test_a_hollow_result_is_not_ok(result):
    outcome = Outcome("ok", files={"result.json": result.encode()})
    running._read_result(outcome)
    assert outcome.status == "failed"


@pytest.mark.parametrize(
    ("status", "words"),
    [("failed", "No run succeeded"), ("ok", "Nothing was checked"), ("ok", "does not fit")],
)
def test_the_index_starts_with_what_a_tally_would_hide(tmp_path, status, words):
    read = Sweep(write_sweep(tmp_path, grid={}))
    [job] = Packer(read, tmp_path).jobs()
    outcome = Outcome(status, result={"cycles": 1, "checked": False, "fits": False})
    Summary(read, [job], {job.key: store(tmp_path, job, outcome)}).write(tmp_path)
    assert words in (tmp_path / "index.html").read_text().partition("<table>")[0]
