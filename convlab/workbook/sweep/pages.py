"""A sweep's HTML. It holds its pictures itself, runs no script, and needs no network."""

import json
import re
from collections.abc import Mapping
from typing import Any

import jinja2
from nbconvert import HTMLExporter
from nbformat import NotebookNode


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _for_reading(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, int | float):
        return "" if value is None else as_text(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
_TEMPLATES.filters |= {"text": as_text, "readable": _for_reading}


def page(template: str, **values: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(values).encode(errors="replace")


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
    return page("report.html", title=title, body=body, parameters=parameters, error=error)


def main_part(report: str) -> str:
    """What a report's page shows under its title, for another page to hold."""
    return report.partition("<main>")[2].rpartition("</main>")[0]
