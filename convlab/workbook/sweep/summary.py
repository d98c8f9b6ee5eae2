"""Make a page of each run, and gather the runs into one table, a plot and an index.

The HTML holds its pictures itself, runs no script, and needs no network.
"""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from nbconvert import HTMLExporter
from nbformat import NotebookNode

from convlab._support import ConvLabError, counted, read_text, write_output
from convlab._support.errors import suggestion
from convlab._support.files import as_csv
from convlab.views.pictures.measurements import is_number, sweep_plot
from convlab.views.render import still
from convlab.views.scene.picture import Picture
from convlab.workbook.reports import ENVELOPE, as_json
from convlab.workbook.sweep.grid import Sweep, as_text
from convlab.workbook.sweep.jobs import Job, Record

RESULTS_VERSION = 1
PAGE = "report.html"
TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
NOT_RUN: Record = {"status": "not run", "error": "", "seconds": None, "result": {}, "files": {}}
OWN_COLUMNS = ("run", "status", "seconds", "report", "error")
# JupyterLab lets a page load no other file, so the index holds the reports, up to this size.
MOST_HELD = 24 * 2**20
WIDEST_TABLE = 7  # columns besides the run and its status; more would leave a laptop's screen

Row = dict[str, Any]


def report_page(
    notebook: NotebookNode, title: str, parameters: Mapping[str, Any], error: str
) -> bytes:
    """A run's prose and outputs. Its code is in the notebook beside it."""
    exporter = HTMLExporter(
        template_name="basic",
        exclude_input=True,
        exclude_output_prompt=True,
        exclude_input_prompt=True,
        exclude_anchor_links=True,
    )
    body, _ = exporter.from_notebook_node(notebook)
    body = re.sub(r"<h1\b.*?</h1>", "", body, count=1)  # the title has taken its place
    return _page("report.html", title=title, body=body, parameters=parameters, error=error)


class Summary:
    def __init__(self, sweep: Sweep, jobs: Sequence[Job], records: Mapping[str, Record]) -> None:
        self.sweep = sweep
        self.runs: list[dict[str, Any]] = []
        for number, (point, job) in enumerate(zip(sweep.points, jobs), 1):
            record = records.get(job.key, NOT_RUN)
            report = f"runs/{job.key}/{PAGE}" if PAGE in record["files"] else None
            kept = {key: record[key] for key in ("status", "error", "seconds", "result")}
            self.runs.append({"run": number, "grid": point.varied, "report": report} | kept)
        counts = Counter(run["status"] for run in self.runs)
        self.tally = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
        self.varied = [_column(key, OWN_COLUMNS, "grid") for key in sweep.settings.grid]
        self.rows = [self._row(run) for run in self.runs]
        known = (*OWN_COLUMNS, *self.varied)
        self.measured = list({key: None for row in self.rows for key in row if key not in known})
        columns = (*self.varied, *self.measured, "seconds")
        self.numeric = [key for key in columns if any(is_number(row.get(key)) for row in self.rows)]
        self._choices = [key for key in self.numeric if key not in self.varied] or ["seconds"]
        wanted = sweep.settings.plot.y  # or else cycles
        self.plotted = min(self._choices, key=lambda key: (key != wanted, "cycles" not in key))

    def cautions(self) -> Iterator[str]:
        """What a tally of runs that are ok could hide."""
        results = [run["result"] for run in self.runs if run["status"] == "ok"]
        if not results:
            yield "No run succeeded, so this sweep shows nothing."
        for key, words in {
            "fits": "Something does not fit in the tiles' memory in",
            "weights_fit": "The weights alone overflow the chip in",
            "checked": "Nothing was checked against the reference in",
        }.items():
            if count := sum(result.get(key) is False for result in results):
                yield f"{words} {count:,} of {counted(len(self.runs), 'run')}."

    def _row(self, run: Mapping[str, Any]) -> Row:
        row = {column: run[column] for column in OWN_COLUMNS}
        for column, value in zip(self.varied, run["grid"].values()):
            row[column] = value if is_number(value) else as_text(value)
        result = {key: value for key, value in run["result"].items() if key not in ENVELOPE}
        return row | {_column(key, row, "result"): value for key, value in _flattened(result)}

    def plot(self) -> Picture:
        """By default, against the numeric parameter that has the most values."""
        grid, axes = self.sweep.settings.grid, self.sweep.settings.plot
        lengths = dict(zip(self.varied, map(len, grid.values())))
        x = max(lengths, key=lambda key: (key in self.numeric, lengths[key]), default="run")
        x = x if axes.x is None else _column(axes.x, OWN_COLUMNS, "grid")
        y, remark = self.plotted, ""
        if axes.y not in (None, y):
            remark = f"No run gave a number for {axes.y!r}; {suggestion(axes.y, self._choices)}"
        rows = [row for row in self.rows if row["status"] == "ok"]
        return sweep_plot(rows, x, y, [key for key in self.varied if key != x], remark)

    def tables(self) -> list[list[str]]:
        """The measured columns, in tables that each fit the screen. Verdicts come first."""
        flags = {key for row in self.rows for key, value in row.items() if type(value) is bool}
        verdicts = [key for key in self.measured if key in flags]
        families: dict[str, list[str]] = {}  # cycles.forward stays beside cycles.input_gradient
        for column in dict.fromkeys([*verdicts, self.plotted, *self.measured, "seconds"]):
            families.setdefault(column.partition(".")[0], []).append(column)
        room = max(WIDEST_TABLE - len(self.varied), 3)
        tables: list[list[str]] = [[]]
        for family in families.values():
            for start in range(0, len(family), room):
                part = family[start : start + room]
                if len(tables[-1]) + len(part) > room:
                    tables.append([])
                tables[-1] += part
        return tables

    def _reports(self, output: Path) -> Iterator[tuple[Row, str, str]]:
        """Each run that has a report, its label, and the report itself while there is room."""
        room = MOST_HELD
        for row, point in zip(self.rows, self.sweep.points):
            if row["report"]:
                try:
                    text = read_text(output / row["report"], room)
                except ConvLabError:
                    text = ""
                report = text.partition("<main>")[2].rpartition("</main>")[0]  # under its title
                room -= len(report)
                yield row, point.label, report

    def write(self, output: Path) -> None:
        columns = ["run", "status", *self.varied, *self.measured, *OWN_COLUMNS[2:]]
        write_output(output / "results.csv", as_csv(columns, self.rows))
        document = {"format": "convlab-sweep", "version": RESULTS_VERSION, "runs": self.runs}
        write_output(output / "results.json", as_json(document))
        plot = self.plot()
        png = still.png(plot, "light")
        write_output(output / "plot.png", png)
        picture, reports = b64encode(png).decode(), list(self._reports(output))
        index = _page("index.html", summary=self, plot=plot, png=picture, reports=reports)
        write_output(output / "index.html", index)


def _column(key: str, taken: Any, prefix: str) -> str:
    return f"{prefix}.{key}" if key in taken else key


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Single values under dotted names. Lists stay in the JSON."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif not isinstance(value, list):
            yield prefix + key, value


def _page(template: str, **values: Any) -> bytes:
    return TEMPLATES.get_template(template).render(values).encode(errors="replace")


def _for_reading(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, int | float):
        return "" if value is None else as_text(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


TEMPLATES.filters |= {"text": as_text, "readable": _for_reading}
