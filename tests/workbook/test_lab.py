import pytest
from typer.testing import CliRunner

from convlab.workbook import cli, lab


@pytest.fixture(autouse=True)
def notebooks(tmp_path, monkeypatch):
    names = [lab.TOUR, "reports/layer.ipynb", "solutions/01.py", ".ipynb_checkpoints/old.ipynb"]
    names.append("checks/01.py")  # a copy would go stale
    for name in names:
        path = tmp_path / "package" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("ours")
    monkeypatch.setattr(lab, "notebooks_folder", lambda: tmp_path / "package")


def run(*arguments):
    return CliRunner().invoke(cli.app, ["lab", *map(str, arguments)], catch_exceptions=False)


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*.*")}


def test_a_misspelt_option_is_not_passed_to_jupyterlab(tmp_path):
    result = run(tmp_path / "book", "--no-open", "--solution")
    assert (result.exit_code, "did you mean --solutions" in result.output) == (2, True)


def test_solutions_come_only_when_asked_for(tmp_path):
    run(tmp_path / "book", "--no-open")
    assert files(tmp_path / "book") == {lab.TOUR, "reports/layer.ipynb"}
    run(tmp_path / "book", "--no-open", "--solutions")
    assert files(tmp_path / "book") == {lab.TOUR, "reports/layer.ipynb", "solutions/01.py"}


def test_edits_are_kept_and_missing_files_come_back(tmp_path):
    book = tmp_path / "book"
    run(book, "--no-open")
    (book / lab.TOUR).write_text("mine")
    (book / "reports/layer.ipynb").unlink()
    assert f"Kept your own {lab.TOUR}" in run(book, "--no-open").output
    assert (book / lab.TOUR).read_text() == "mine"
    assert (book / "reports/layer.ipynb").read_text() == "ours"


def test_an_upgrade_reaches_only_the_files_that_nobody_changed(tmp_path):
    book = tmp_path / "book"
    run(book, "--no-open")
    (book / lab.TOUR).write_text("mine")
    for name in (lab.TOUR, "reports/layer.ipynb"):
        (tmp_path / "package" / name).write_text("newer")
    run(book, "--no-open")
    assert (book / lab.TOUR).read_text() == "mine"
    assert (book / "reports/layer.ipynb").read_text() == "newer"


def test_jupyterlab_opens_the_tour_with_the_options_given(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(cli, "run_module", lambda *arguments: calls.append(arguments) or 0)
    assert run(tmp_path / "book", "--no-browser", "--port", "8890").exit_code == 0
    assert calls == [
        (["jupyterlab", lab.TOUR, "--no-browser", "--port", "8890"], tmp_path / "book")
    ]


def test_a_folder_that_cannot_be_made_is_refused(tmp_path):
    (tmp_path / "file").touch()
    result = run(tmp_path / "file", "--no-open")
    assert result.exit_code == 2
    assert "choose another folder" in result.output


def test_what_readers_copies_of_release_1_1_import_is_still_there():
    from convlab.verifier.kernels.loading import load_kernel  # in reports/verify.ipynb
    from convlab.workbook.lab import notebooks_folder  # in benchmarks/scalesim.ipynb

    assert callable(load_kernel) and notebooks_folder().is_dir()
