"""The `convlab` command. Each command imports what it needs, so that `--help` is quick."""

import os
import shlex
import subprocess
import sys
from difflib import get_close_matches
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from convlab._support import ConvLabError, counted, notebooks_folder, some, write_output
from convlab._support.files import is_replaceable
from convlab.workbook.checking import CHECKS, SEED_VARIABLE, SOLUTIONS
from convlab.workbook.stopping import stoppable

app = typer.Typer(
    help="Teach, and verify, how a convolution runs on a tiled accelerator.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

HERE, WORKBOOK, MARKS, SLIDES = map(Path, (".", "convlab-workbook", "marks.csv", "slides"))
TOUR, DEMO = "00-tour.ipynb", "demo.ipynb"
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
    # `cl.check` would prefer a copy of the checks, which no upgrade could then correct.
    copy_workbook(folder, withheld=[CHECKS] if solutions else [CHECKS, SOLUTIONS])
    if launch:
        start = [TOUR] if (folder / TOUR).exists() else []
        run_module(["jupyterlab", *start, *(jupyter_options or [])], folder)


def copy_workbook(folder: Path, withheld: list[str]) -> None:
    """Add or update files, but keep the reader's own."""
    source, written, kept = notebooks_folder(), 0, []
    for name in sorted(path.relative_to(source) for path in source.rglob("*") if path.is_file()):
        if name.parts[0] in withheld or any(part.startswith((".", "__")) for part in name.parts):
            continue
        content, target = (source / name).read_bytes(), folder / name
        if os.access(target, os.R_OK) and target.is_file() and target.read_bytes() == content:
            continue
        if is_replaceable(target, folder) and not target.is_symlink():
            write_output(target, content, folder)
            written += 1
        else:
            kept.append(name)
    typer.echo(f"Wrote {counted(written, 'file')} to {folder}.")
    if kept:
        typer.echo(f"Kept your own {some(kept)}. Move or delete a file to get a fresh copy.")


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
    try:
        address = ip_address("127.0.0.1" if ip == "localhost" else ip)
    except ValueError:
        raise ConvLabError(
            f"{ip!r} is not an IP address; give one of this computer's, or 0.0.0.0 for them all"
        ) from None
    options = [
        f"--Voila.ip={address}",
        f"--port={port}",
        f"--Voila.open_browser={browser}",
        f"--theme={'dark' if dark else 'light'}",
        "--strip_sources=True",
        # voila.json ends the kernels of closed pages, and forbids outside styles. Voila links to
        # icons on the web that it also has itself, and on a network that drops requests the page
        # would stay blank until the browser gave up waiting for them.
        f"--Voila.config_file_paths={Path(__file__).parent}",
        # Every visit starts a kernel, so strangers are kept out.
        f"--Voila.auto_token={not address.is_loopback}",
    ]
    run_module(["voila", DEMO, *options], notebooks_folder())


def run_module(arguments: list[str], folder: Path) -> None:
    """Hand this process over to `python -m ...`, so that Ctrl-C and kill reach the server."""
    command = [sys.executable, "-m", *arguments]
    # A terminal in JupyterLab should find `papermill` and `convlab` without activating anything.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    os.chdir(folder)
    if os.name == "posix":
        sys.stdout.flush()
        os.execv(sys.executable, command)
    raise typer.Exit(subprocess.call(command))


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

    given = {"--output": output, "--jobs": jobs, "--scheduler": scheduler}
    options = [str(word) for pair in given.items() if pair[1] for word in pair]
    again = shlex.join(["convlab", "sweep", str(file), *options])
    with stoppable(f"Finished runs are kept. To resume, run: {again}"):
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
