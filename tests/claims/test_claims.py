"""Every chapter's claims hold, and it survives what a reader does. See `__init__.py`."""

from importlib import import_module
from pathlib import Path

import pytest

from tests.chapters import chapter_path, parameters_of
from tests.claims.reader import Reader

FILES = {
    path.stem[-2:]: import_module(f"tests.claims.{path.stem}")
    for path in sorted(Path(__file__).parent.glob("chapter_*.py"))
}
every_chapter = pytest.mark.parametrize("chapter", FILES)


def claims_of(chapter, *kinds):
    return [claim for name, claim in vars(FILES[chapter]).items() if name.startswith(kinds)]


@every_chapter
def test_its_claims_hold_and_cells_can_be_run_again(chapter):
    reader, claims = Reader(chapter_path(int(chapter))), claims_of(chapter, "claim_", "always_")
    assert claims, "the prose must claim something"
    for claim in claims:
        reader.confirm(claim)
    # Backwards, so that each cell is run again after every later one has been.
    for cell, first_time in reversed(list(zip(reader.cells, reader.outputs))):
        assert reader.run(cell) == first_time, f"run again, this cell differs:\n{cell.source}"
    for claim in claims:
        reader.confirm(claim)


@pytest.mark.parametrize(
    ("chapter", "settings"),
    [
        pytest.param(chapter, settings, id=f"{chapter}-{'-'.join(settings)}")
        for chapter, file in FILES.items()
        for settings in file.SETTINGS
    ],
)
def test_it_runs_with_other_numbers(chapter, settings):
    reader = Reader(chapter_path(int(chapter)), settings)
    for claim in claims_of(chapter, "always_"):
        reader.confirm(claim)


@every_chapter
def test_every_parameter_is_tried_with_another_value(chapter):
    shipped = parameters_of(chapter_path(int(chapter)))
    changed = {
        name
        for settings in FILES[chapter].SETTINGS
        for name, value in settings.items()
        if value != shipped[name]
    }
    assert changed == shipped.keys()
