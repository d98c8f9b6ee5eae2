"""The `convlab` command. Each command imports what it needs, so that `--help` is quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

import typer

from convlab._support.errors import ConvLabError
from convlab._support.wording import counted, some
from convlab.workbook.checking import SEED_VARIABLE
from convlab.workbook.lab import TOUR, copy_workbook, demo_arguments, notebooks_folder, run_module

app = typer.Typer(
    help="Teach, and verify, how a convolution runs on a tiled accelerator.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

WORKBOOK, MARKS = Path("convlab-workbook"), Path("marks.csv")
LOOPBACK = "127.0.0.1"
FAILED, REFUSED = 1, 2  # exit statuses


@contextmanager
def refusals() -> Iterator[None]:
    """Show a refusal as one message, without a traceback."""
    try:
        yield
    except ConvLabError as error:
        typer.echo(f"convlab: {error}", err=True)
        raise typer.Exit(REFUSED) from None


@app.command(context_settings={"ignore_unknown_options": True})
def lab(
    folder: Annotated[Path, typer.Argument(help="Where the workbook goes.")] = WORKBOOK,
    jupyter_options: Annotated[
        list[str] | None,
        typer.Argument(help="For JupyterLab, such as --no-browser or --port 8890."),
    ] = None,
    solutions: Annotated[bool, typer.Option("--solutions", help="Add the solutions.")] = False,
    launch: Annotated[bool, typer.Option("--open/--no-open", help="Start JupyterLab.")] = True,
) -> None:
    """Put the workbook in a folder and open it. Your edits are never overwritten."""
    if str(folder).startswith("-"):  # no folder was named, so this is JupyterLab's first option
        folder, jupyter_options = WORKBOOK, [str(folder), *(jupyter_options or [])]
    with refusals():
        for option in jupyter_options or []:
            for ours in get_close_matches(option, ["--solutions", "--no-open"], cutoff=0.8):
                raise ConvLabError(f"unknown option {option}; did you mean {ours}?")
        added, kept = copy_workbook(folder, solutions)
    typer.echo(f"Added {counted(len(added), 'file')} to {folder}.")
    if kept:
        typer.echo(f"Kept your own {some(kept)}. Move or delete a file to get a fresh copy.")
    if launch:
        start = [TOUR] if (folder / TOUR).exists() else []
        raise typer.Exit(run_module(["jupyterlab", *start, *(jupyter_options or [])], folder))


@app.command()
def demo(
    ip: Annotated[
        str, typer.Option(help="Where to listen. Beyond loopback, visitors need the printed token.")
    ] = LOOPBACK,
    port: Annotated[int, typer.Option(min=1, max=65535, help="Or the next free one.")] = 8866,
    dark: Annotated[bool, typer.Option("--dark", help="Use the dark theme.")] = False,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Serve every widget full-page, with no code showing. Stop it with Ctrl-C."""
    with refusals():
        arguments = demo_arguments(ip, port, dark, browser)
    raise typer.Exit(run_module(arguments, notebooks_folder()))


@app.command()
def grade(
    folder: Annotated[Path, typer.Argument(help="Notebooks, or a folder for each student.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV of marks.")] = MARKS,
    seed: Annotated[
        int,
        typer.Option(min=0, envvar=SEED_VARIABLE, help="For the unseen inputs. Students have 0."),
    ] = 1,
    chapter: Annotated[
        list[int] | None, typer.Option(help="Mark only this chapter. May be repeated.")
    ] = None,
    timeout: Annotated[int, typer.Option(min=1, help="Seconds for each notebook.")] = 300,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", min=1, help="Notebooks at once.", show_default="one a core"),
    ] = None,
) -> None:
    """Rerun students' notebooks, and write a mark for each exercise.

    This runs their code with your permissions. It is no sandbox.
    """
    from convlab.workbook.grading.marking import grade_folder

    with refusals():
        grade_folder(folder, output, chapter or [], seed, timeout, jobs)


@app.command()
def sweep(
    file: Annotated[Path, typer.Argument(help="A YAML file with a notebook and a grid.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Where results go.", show_default="FILE-results"),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", min=1, help="Local runs at once.", show_default="one a core"),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Run on the Dask cluster at this address.")
    ] = None,
) -> None:
    """Run a report notebook over a grid of parameters. Run it again to resume.

    The exit status is 0 if every run succeeded, 1 if any did not, and 2 if the sweep was refused.
    """
    from convlab.workbook.sweep.command import run_sweep

    with refusals():
        if not run_sweep(file, output or Path(f"{file.stem}-results"), jobs, scheduler):
            raise typer.Exit(FAILED)
