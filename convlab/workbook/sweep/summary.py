"""Gather a sweep's runs into one table, a plot and an index."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from convlab._support.errors import suggestion
from convlab._support.files import as_csv, write_file
from convlab.views import save
from convlab.views.panels.charts.sweep_plot import is_number, sweep_plot
from convlab.views.scene.picture import Picture
from convlab.workbook.reports import ENVELOPE, as_json
from convlab.workbook.sweep.grid import Sweep
from convlab.workbook.sweep.jobs import Job
from convlab.workbook.sweep.pages import as_text, page
from convlab.workbook.sweep.running import PAGE
from convlab.workbook.sweep.store import Record

RESULTS_VERSION = 1
NOT_RUN: Record = {"status": "not run", "error": "", "seconds": None, "result": {}, "files": {}}
OWN_COLUMNS = ("run", "status", "seconds", "report", "error")

Row = dict[str, Any]


class Summary:
    def __init__(self, sweep: Sweep, jobs: Sequence[Job], records: Mapping[str, Record]) -> None:
        self.sweep = sweep
        self.runs = [
            _run(number, point.varied, job, records.get(job.key, NOT_RUN))
            for number, (point, job) in enumerate(zip(sweep.points, jobs), 1)
        ]
        self.varied = [_column(key, OWN_COLUMNS, "grid") for key in sweep.settings.grid]
        self.rows = [self._row(run) for run in self.runs]
        known = (*OWN_COLUMNS, *self.varied)
        self.measured = list({key: None for row in self.rows for key in row if key not in known})
        self.numeric = [
            column
            for column in (*self.varied, *self.measured, "seconds")
            if any(is_number(row.get(column)) for row in self.rows)
        ]

    @property
    def tally(self) -> str:
        counts = Counter(run["status"] for run in self.runs)
        return ", ".join(f"{count:,} {status}" for status, count in counts.most_common())

    def _row(self, run: Mapping[str, Any]) -> Row:
        row = {column: run[column] for column in OWN_COLUMNS}
        for column, value in zip(self.varied, run["grid"].values()):
            row[column] = value if is_number(value) else as_text(value)
        result = {key: value for key, value in run["result"].items() if key not in ENVELOPE}
        return row | {_column(key, row, "result"): value for key, value in _flattened(result)}

    def plot(self) -> Picture:
        """By default, cycles against the numeric parameter that has the most values."""
        grid, axes = self.sweep.settings.grid, self.sweep.settings.plot
        lengths = dict(zip(self.varied, map(len, grid.values())))
        x = max(lengths, key=lambda key: (key in self.numeric, lengths[key]), default="run")
        x = x if axes.x is None else _column(axes.x, OWN_COLUMNS, "grid")
        choices = [column for column in self.numeric if column not in self.varied] or ["seconds"]
        y = min(choices, key=lambda column: (column != axes.y, "cycles" not in column))
        remark = ""
        if axes.y not in (None, y):
            remark = f"No run gave a number for {axes.y!r}; {suggestion(axes.y, choices)}"
        rows = [row for row in self.rows if row["status"] == "ok"]
        return sweep_plot(rows, x, y, [key for key in self.varied if key != x], remark)

    def write(self, output: Path) -> None:
        columns = ["run", "status", *self.varied, *self.measured, *OWN_COLUMNS[2:]]
        write_file(output / "results.csv", as_csv(columns, self.rows))
        document = {"format": "convlab-sweep", "version": RESULTS_VERSION, "runs": self.runs}
        write_file(output / "results.json", as_json(document))
        plot = self.plot()
        save(plot, output / "plot.png")
        index = page(
            "index.html",
            title=self.sweep.path.stem,
            tally=self.tally,
            plot=plot,
            columns=[*self.varied, *self.measured, "seconds"],
            numeric=self.numeric,
            rows=self.rows,
        )
        write_file(output / "index.html", index)


def _run(number: int, varied: Mapping[str, Any], job: Job, record: Record) -> dict[str, Any]:
    report = f"runs/{job.key}/{PAGE}" if PAGE in record["files"] else None
    kept = {key: record[key] for key in ("status", "error", "seconds", "result")}
    return {"run": number, "grid": varied, "report": report} | kept


def _column(key: str, taken: Any, prefix: str) -> str:
    return f"{prefix}.{key}" if key in taken else key


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Single values under dotted names. Lists stay in the JSON."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif not isinstance(value, list):
            yield prefix + key, value
