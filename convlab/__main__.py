"""`python -m convlab` is the `convlab` command."""

from convlab.workbook.cli import app

app(prog_name="convlab")
