import pytest
import typer

from convlab.workbook.cli import app
from tests.chapters import NOTEBOOKS

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_has_every_option_of_every_command(name):
    page = (NOTEBOOKS.parent / "docs/command-line.md").read_text()
    section = page.split(f"\n## {name}\n")[1].partition("\n## ")[0]
    for option in COMMANDS[name].params:
        if option.param_type_name == "option":
            assert any(f"`{flag}`" in section for flag in option.opts + option.secondary_opts)
