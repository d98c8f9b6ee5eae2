"""A whole sweep: check, skip what is done, run the rest, and summarise.

Each job runs with papermill, in a kernel and a folder of its own, here or on a Dask cluster.
"""

import json
import logging
import os
import subprocess
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

import filelock
import nbformat
import papermill
import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbconvert.filters import strip_ansi
from tqdm import tqdm

from convlab._support import ConvLabError, refusals_at, write_file, write_output
from convlab._support.files import LEDGER, require_replaceable
from convlab.workbook.chapter_files import strip_widgets
from convlab.workbook.reports import is_empty
from convlab.workbook.stopping import postponed, threads
from convlab.workbook.sweep.grid import OUTPUTS, RESULT, Sweep
from convlab.workbook.sweep.jobs import Job, Outcome, Packer, code_digest, finished, store
from convlab.workbook.sweep.summary import PAGE, Summary, report_page

NOTEBOOK = "report.ipynb"
README = b"Each folder is one run; see ../index.html.\n"
# The runs are the parallelism, so each keeps to one thread unless the user says otherwise.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
LONGEST_SOCKET_PATH = 90
CONNECT_SECONDS, WORKER_SECONDS = 10, 120

Outcomes = Generator[tuple[Job, Outcome], None, None]  # each as it arrives


def run_sweep(path: Path, output: Path, processes: int | None, scheduler: str | None) -> bool:
    """Returns whether every run succeeded."""
    sweep = Sweep(path)
    packer = Packer(sweep, output)
    with refusals_at(path):
        jobs = packer.jobs()
    keys = {job.key for job in jobs}
    with _held(output):
        records = {key: record for key in keys if (record := finished(output, key))}
        reused = len(records)
        waiting = list({job.key: job for job in jobs if job.key not in records}.values())
        if scheduler and waiting:
            outcomes = on_cluster(waiting, packer.contents, scheduler)
        else:
            outcomes = locally(waiting, packer.contents, processes)
        try:
            with closing(outcomes), tqdm(total=len(keys), initial=reused, unit="run") as bar:
                for job, outcome in outcomes:
                    with postponed():
                        records[job.key] = store(output, job, outcome)
                    if outcome.error:
                        bar.write(f"{job.title}: {outcome.status}: {outcome.error}")
                    bar.update()
        finally:  # after Ctrl-C or a full disk too, so that the index shows what there is
            with postponed():
                summary = Summary(sweep, jobs, records)
                summary.write(output)
                tally = f"{summary.tally}; {reused:,} reused. Open {output / 'index.html'}"
                print(*summary.cautions(), tally, sep="\n")
    return all(record["status"] == "ok" for record in records.values())


@contextmanager
def _held(output: Path) -> Iterator[None]:
    """Keep other sweeps out. The system lets go of the lock if this one is killed."""
    readme = output / "runs" / "README.txt"
    if not readme.is_file() or readme.read_bytes() != README:
        require_replaceable(readme, *(output / name for name in OUTPUTS))
        write_file(readme, README)
    elif (output / LEDGER).exists():  # earlier releases kept none, so their files are set aside
        require_replaceable(*(output / name for name in OUTPUTS))
    try:
        lock = filelock.FileLock(output / "runs" / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise ConvLabError(
            f"another sweep is writing to {output}; wait for it, or choose another --output"
        ) from None
    with lock:
        yield


def run(job: Job, contents: Mapping[str, bytes], stop: Event | None = None) -> Outcome:
    """`contents` holds the job's input files by digest. Setting `stop` ends the run early."""
    if job.code != code_digest():
        return Outcome("failed", "the worker has another version of convlab; install the same one")
    with TemporaryDirectory(prefix="convlab-", ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary, "run")
        folder.mkdir()
        for name, key in job.inputs.items():
            # These are copies, so a report may replace those that it takes for its outputs.
            is_named = name.startswith("result.") or name in job.parameters.values()
            (write_output if is_named else write_file)(folder / name, contents[key])
        outcome = _execute(job, folder, stop or Event())
        for path in folder.rglob("*"):
            name = path.relative_to(folder).as_posix()
            if path.is_file() and not {"__pycache__", LEDGER} & {*path.parts}:
                content = path.read_bytes()
                if name not in job.inputs or content != contents[job.inputs[name]]:
                    outcome.files[name] = content
        if "result_path" in job.parameters:
            _read_result(outcome)
        notebook = nbformat.read(Path(temporary, NOTEBOOK), as_version=4)
    strip_widgets(notebook)
    outcome.files[NOTEBOOK] = nbformat.writes(notebook).encode()
    outcome.files[PAGE] = report_page(notebook, job.title, job.parameters, outcome.error)
    return outcome


def _execute(job: Job, folder: Path, stop: Event) -> Outcome:
    source = folder.with_name("source.ipynb")
    write_file(source, job.notebook.encode(errors="replace"))
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # the outcome says what went wrong
    started, outcome, ended, killed = time.monotonic(), Outcome("ok"), Event(), Event()

    def watch(pid: int) -> None:
        """Kill a kernel that runs too long. An interrupt would not do: code can ignore one."""
        deadline = time.monotonic() + job.timeout
        while time.monotonic() < deadline and not stop.is_set():
            if ended.wait(0.1):
                return
        killed.set()
        with suppress(psutil.NoSuchProcess):
            for process in [*(kernel := psutil.Process(pid)).children(True), kernel]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    try:
        papermill.execute_notebook(
            source,
            folder.with_name(NOTEBOOK),
            job.parameters,
            kernel_name="python3",
            language="python",
            progress_bar=False,
            kernel_manager_class=_manager(folder, watch),
            shutdown_kernel="immediate",
        )
    except papermill.PapermillExecutionError as error:
        outcome = Outcome("failed", strip_ansi(f"{error.ename}: {error.evalue}"))
        if error.ename in ("FileNotFoundError", "ModuleNotFoundError"):
            outcome.error += " (a run sees only files named by a parameter or listed under files)"
    except (DeadKernelError, RuntimeError) as error:
        outcome = Outcome("failed", f"the kernel died, perhaps for lack of memory ({error})")
    finally:
        ended.set()
    if killed.is_set() and outcome.status != "ok":
        outcome = Outcome("timeout", f"still running after {job.timeout:g} s; raise the timeout")
    outcome.seconds = round(time.monotonic() - started, 2)
    return outcome


def _manager(folder: Path, watch: Callable[[int], None]) -> type[AsyncKernelManager]:
    class Manager(AsyncKernelManager):
        async def start_kernel(self, **keywords: Any) -> None:  # type: ignore[override]
            # Use this very Python, whatever else the user has installed as "python3".
            self.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
            self.connection_file = str(folder.with_name("kernel.json"))
            # Kernels that start together can pick the same free port, so prefer socket files.
            if os.name == "posix" and len(bytes(folder)) < LONGEST_SOCKET_PATH:
                self.transport, self.ip = "ipc", str(folder.with_name("socket"))
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            place = {"cwd": str(folder), "env": ONE_THREAD | dict(os.environ)}
            await super().start_kernel(**keywords | quiet | place)
            pid = self.provisioner.pid  # type: ignore[union-attr]
            Thread(target=watch, args=(pid,), daemon=True).start()

    return Manager


def _read_result(outcome: Outcome) -> None:
    try:
        outcome.result = dict(json.loads(outcome.files[RESULT], parse_constant=lambda _: None))
        problem = "" if outcome.result.get("ok", True) in (True, "true") else "the result is not ok"
        if not problem and is_empty(outcome.result):
            problem = "the notebook's result is empty, so nothing was checked"
    except (KeyError, TypeError, ValueError):
        problem = "the notebook wrote no JSON object to result_path"
    if problem and outcome.status == "ok":
        outcome.status, outcome.error = "failed", problem


def locally(jobs: Sequence[Job], contents: Mapping[str, bytes], processes: int | None) -> Outcomes:
    with threads(processes) as (pool, stop):
        waiting = {pool.submit(run, job, contents, stop): job for job in jobs}
        for future in as_completed(waiting):
            yield waiting.pop(future), _outcome(future)


def on_cluster(jobs: Sequence[Job], contents: Mapping[str, bytes], address: str) -> Outcomes:
    if find_spec("distributed") is None:
        raise ConvLabError("a scheduler needs the dask extra; run `pip install distributed`")
    import distributed

    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConvLabError(
            f"cannot reach a Dask scheduler at {address} ({error}); check the address"
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise ConvLabError(
                f"the scheduler has had no worker for {WORKER_SECONDS} s; start one with "
                f"`dask worker {address}`"
            ) from None
        # As tasks, the files stay with the scheduler. Scattered data would die with its worker.
        needed = {key for job in jobs for key in job.inputs.values()}
        files = {key: client.submit(bytes, contents[key], key=f"input-{key}") for key in needed}
        waiting = {}
        for job in jobs:
            inputs = {key: files[key] for key in job.inputs.values()}
            waiting[client.submit(run, job, inputs, pure=False)] = job
        for future in distributed.as_completed(waiting, loop=client.loop):
            yield waiting.pop(future), _outcome(future)
            future.release()


def _outcome(future: Any) -> Outcome:
    try:
        return future.result()
    except Exception as error:  # whatever befell one run, the others go on
        return Outcome("failed", f"{type(error).__name__}: {error}")
