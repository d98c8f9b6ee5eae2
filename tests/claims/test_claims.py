"""Every chapter's claims hold, and it survives what a reader does. See `__init__.py`."""

import os
from importlib import import_module
from itertools import combinations
from pathlib import Path

import pytest

from tests.chapters import chapter_path, parameters_of
from tests.claims.invited import corners, invited, values_in
from tests.claims.reader import Reader

FILES = {
    path.stem[-2:]: import_module(f"tests.claims.{path.stem}")
    for path in sorted(Path(__file__).parent.glob("chapter_*.py"))
}
SLOW_AT_THE_TOP = {"00", "11", "13"}  # their last values take tens of seconds
every_chapter = pytest.mark.parametrize("chapter", FILES)


def claims_of(chapter, *kinds):
    return [claim for name, claim in vars(FILES[chapter]).items() if name.startswith(kinds)]


def settings_of(chapter):
    every_pair = getattr(FILES[chapter], "EVERY_PAIR", False)
    ends = corners(invited(chapter_path(int(chapter))), every_pair)
    if chapter in SLOW_AT_THE_TOP and not os.environ.get("CONVLAB_ALL_ENDS"):
        ends = ends[:-1]
    return [*getattr(FILES[chapter], "SETTINGS", []), *ends]


def test_a_comment_invites_its_ends_and_examples():
    assert values_in("of the 2-D layers: from 1e-15 to 20,000") == [1e-15, 20_000]
    assert values_in("3×3 ones: try (4, 1), or [1, -2]") == [(4, 1), [1, -2]]
    assert values_in('or "jax", "onnx" or "poplibs"') == ["jax", "onnx", "poplibs"]
    assert values_in("on tile 3: 0 to 47") == [0, 47]
    assert values_in("1 to 16") == [1, 16]


def test_every_pair_of_parameters_meets_at_every_corner():
    settings = corners(dict.fromkeys("abcdefghij", (1, 9)), every_pair=True)
    for one, other in combinations("abcdefghij", 2):
        assert len({(each[one], each[other]) for each in settings}) == 4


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
        for chapter in FILES
        for settings in settings_of(chapter)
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
        for settings in settings_of(chapter)
        for name, value in settings.items()
        if value != shipped[name]
    }
    assert changed == shipped.keys()
