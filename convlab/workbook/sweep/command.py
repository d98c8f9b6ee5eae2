"""A whole sweep: check, skip what is done, run the rest, and summarise."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import filelock
from tqdm import tqdm

from convlab._support import ConvLabError, refusals_at, write_file
from convlab._support.files import LEDGER, require_replaceable
from convlab.workbook import stopping
from convlab.workbook.sweep import running
from convlab.workbook.sweep.grid import read_sweep
from convlab.workbook.sweep.jobs import OUTPUTS, Packer, finished, store
from convlab.workbook.sweep.summary import Summary

README = b"Each folder is one run; see ../index.html.\n"


def run_sweep(path: Path, output: Path, processes: int | None, scheduler: str | None) -> bool:
    """Returns whether every run succeeded."""
    sweep = read_sweep(path)
    packer = Packer(sweep, output)
    with refusals_at(path):
        jobs = packer.jobs()
    keys = {job.key for job in jobs}
    with _held(output):
        records = {key: record for key in keys if (record := finished(output, key))}
        reused = len(records)
        waiting = list({job.key: job for job in jobs if job.key not in records}.values())
        if scheduler and waiting:
            outcomes = running.on_cluster(waiting, packer.contents, scheduler)
        else:
            outcomes = running.locally(waiting, packer.contents, processes)
        try:
            with closing(outcomes), tqdm(total=len(keys), initial=reused, unit="run") as bar:
                for job, outcome in outcomes:
                    with stopping.postponed():
                        records[job.key] = store(output, job, outcome)
                    if outcome.error:
                        bar.write(f"{job.title}: {outcome.status}: {outcome.error}")
                    bar.update()
        finally:  # after Ctrl-C or a full disk too, so that the index shows what there is
            with stopping.postponed():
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
