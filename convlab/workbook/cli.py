"""The `convlab` command. Each command imports what it needs, so that `--help` is quick."""

import shlex
import sys
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from convlab._support import ConvLabError, counted, notebooks_folder, some
from convlab.workbook.checking import SEED_VARIABLE
from convlab.workbook.lab import TOUR, copy_workbook, demo_arguments, run_module
from convlab.workbook.stopping import stoppable

app = typer.Typer(
    help="Teach, and verify, how a convolution runs on a tiled accelerator.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

HERE, WORKBOOK, MARKS, SLIDES = map(Path, (".", "convlab-workbook", "marks.csv", "slides"))
FAILED, REFUSED = 1, 2  # exit statuses

Rerun = Annotated[bool, typer.Option(help="Run the chapters, so that pictures answer the pointer.")]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", min=1, help="Runs at once.", show_default="one a core")
]
Checks = Annotated[
    Path | None, typer.Option("--checks", help="The folder of your own checks, NN-anything.py.")
]


class Command(TyperCommand):
    def invoke(self, context: Any) -> Any:
        """Show an error as one message, without a traceback."""
        try:
            return super().invoke(context)
        except ConvLabError as error:
            typer.echo(f"convlab: {error}", err=True)
            raise typer.Exit(REFUSED) from None


@app.command(cls=Command, context_settings={"ignore_unknown_options": True})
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
    for option in jupyter_options or []:
        for ours in get_close_matches(option, ["--solutions", "--no-open"], cutoff=0.8):
            raise ConvLabError(f"unknown option {option}; did you mean {ours}?")
    written, kept = copy_workbook(folder, solutions)
    typer.echo(f"Wrote {counted(len(written), 'file')} to {folder}.")
    if kept:
        typer.echo(f"Kept your own {some(kept)}. Move or delete a file to get a fresh copy.")
    if launch:
        start = [TOUR] if (folder / TOUR).exists() else []
        raise typer.Exit(run_module(["jupyterlab", *start, *(jupyter_options or [])], folder))


@app.command(cls=Command)
def demo(
    ip: Annotated[
        str, typer.Option(help="Where to listen. Beyond loopback, visitors need the printed token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="Or the next free one.")] = 8866,
    dark: Annotated[bool, typer.Option("--dark", help="Use the dark theme.")] = False,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Serve every widget full-page, with no code showing. Stop it with Ctrl-C."""
    raise typer.Exit(run_module(demo_arguments(ip, port, dark, browser), notebooks_folder()))


@app.command(cls=Command)
def new(
    chapter: Annotated[list[str], typer.Argument(help="A number and a title: 41 Pooling.")],
    folder: Annotated[Path, typer.Option(help="Where your chapters are.")] = HERE,
) -> None:
    """Start a chapter of your own, with its checks, solutions and wrong answers."""
    from convlab.workbook.authoring import start_chapter

    for path in start_chapter(" ".join(chapter), folder):
        typer.echo(f"Wrote {path}")
    option = "" if folder == HERE else f" --folder {shlex.quote(str(folder))}"
    typer.echo(f"They work as they are. Edit them, then test the checks with: convlab try{option}")


@app.command("try", cls=Command)
def try_checks(
    chapters: Annotated[list[int] | None, typer.Argument(help="All of yours if none.")] = None,
    folder: Annotated[Path, typer.Option(help="Where your chapters are.")] = HERE,
    checks: Checks = None,
) -> None:
    """Test your own checks: solutions must pass, and wrong or hollow answers must not."""
    from convlab.workbook.authoring import try_chapters

    is_sound = True
    for exercise, problems in try_chapters(folder, checks, chapters or []):
        typer.echo(f"{'FAILED' if problems else 'ok':<7}{exercise.number} {exercise.title}")
        typer.echo("".join(f"         {problem}\n" for problem in problems), nl=False)
        is_sound = is_sound and not problems
    raise typer.Exit(0 if is_sound else FAILED)


@app.command(cls=Command)
def grade(
    folder: Annotated[
        Path, typer.Argument(help="A platform's download, zipped or not, or any folder.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV of marks.")] = MARKS,
    seed: Annotated[
        int | None,
        typer.Option(min=0, envvar=SEED_VARIABLE, help="For the inputs.", show_default="a new one"),
    ] = None,
    chapter: Annotated[
        list[int] | None, typer.Option(help="Mark only this chapter. May be repeated.")
    ] = None,
    timeout: Annotated[int, typer.Option(min=1, help="Seconds for each notebook.")] = 300,
    jobs: Jobs = None,
    checks: Checks = None,
    trust: Annotated[bool, typer.Option("--trust", help="Use no sandbox.")] = False,
) -> None:
    """Rerun students' notebooks in a sandbox, and write a mark for each exercise."""
    from convlab.workbook.grading.marking import Marks

    with stoppable("No marks were written."):
        marks = Marks(folder, output, chapter or [], checks, seed)
        marks.run(timeout, jobs, trust)
        raise typer.Exit(0 if marks.write() else FAILED)


@app.command(cls=Command)
def sweep(
    file: Annotated[Path, typer.Argument(help="A YAML file with a notebook and a grid.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Where results go.", show_default="FILE-results"),
    ] = None,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Run on the Dask cluster at this address.")
    ] = None,
) -> None:
    """Run a report notebook over a grid of parameters. Run it again to resume.

    The exit status is 0 if every run succeeded, 1 if any did not, and 2 if it could not start.
    """
    from convlab.workbook.sweep.running import run_sweep

    with stoppable(f"Finished runs are kept. To resume, run: convlab {shlex.join(sys.argv[1:])}"):
        if not run_sweep(file, output or Path(f"{file.stem}-results"), jobs, scheduler):
            raise typer.Exit(FAILED)


@app.command(cls=Command)
def slides(
    chapters: Annotated[
        list[str] | None, typer.Argument(help="Numbers or paths.", show_default="all")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where the decks go.")] = SLIDES,
    run: Rerun = True,
) -> None:
    """Make a deck of each chapter: one HTML file that works offline."""
    from convlab.workbook.publishing.chapter import make_slides

    typer.echo(make_slides(chapters or [], output, run))


@app.command(cls=Command)
def book(
    folder: Annotated[Path, typer.Argument(help="Where the site goes.")] = Path("convlab-book"),
    chapters: Annotated[
        Path | None, typer.Option(help="A folder of your own.", show_default="the shipped ones")
    ] = None,
    run: Rerun = True,
    lite: Annotated[
        bool, typer.Option("--lite", help="Add JupyterLite, to run chapters in the browser.")
    ] = False,
    pyodide: Annotated[
        Path | None, typer.Option(exists=True, help="A Pyodide distribution to serve with it.")
    ] = None,
) -> None:
    """Build the course as a static site, with contents, search, slides and the manual."""
    from convlab.workbook.publishing.book import make_book

    typer.echo(make_book(folder, chapters, run, lite, pyodide))
