"""Par is true, wrong answers are drawn, and a lecturer's puzzle works like a shipped one."""

import re
from pathlib import Path

import numpy as np
import pytest

import convlab as cl
from convlab.views.showing import picture_of
from convlab.workbook.authoring import try_chapters
from convlab.workbook.checking import exercises_of, judge
from tests.workbook.test_exercises import solutions

PUZZLES = [*exercises_of(18), *exercises_of(19)]


@pytest.mark.parametrize("exercise", PUZZLES, ids=lambda exercise: exercise.number)
def test_par_is_what_the_solution_achieves(exercise):
    run = cl.puzzle(exercise.number).run(solutions(exercise.chapter)[exercise.name], scored=True)
    assert (run.cycles, run.trace.received.sum(), run.peak_bytes) == cl.puzzle(exercise.number).par


def test_a_right_answer_is_scored_against_par():
    def in_place(tile):
        x = tile.memory["x"]
        x += tile.memory["b"]
        x *= 1
        tile.memory["y"] = np.maximum(x, 0, out=x)

    result = cl.check("18.1", in_place)
    assert result and result.score["peak bytes"] * 2 == result.score["par peak bytes"]
    assert "(1,183 over par), 0 bytes received (par), 8,192 peak bytes (8,192 under" in repr(result)


def test_just_the_wrong_outputs_are_marked():
    def no_halos(tile):
        tile.memory["y"] = np.correlate(np.pad(tile.memory["x"], 1), tile.memory["w"])

    marks = picture_of(cl.check("18.6", no_halos).picture).lay_out().marks
    yours = [mark.colours for mark in marks if getattr(mark, "name", "").startswith("Yours")]
    marked = (np.array(yours) == "error").astype(int).tolist()
    assert marked == [[0, 0, 0, 1], [1, 0, 0, 1], [1, 0, 0, 0]]


def test_the_answer_to_the_example_is_not_enough():
    ends = cl.puzzle("18.1").task().end
    assert "With tiles=" in cl.check("18.1", lambda t: t.memory.update(ends[t.number % 3])).message


def test_exercise_6_3_still_allows_all_of_numpy_but_no_shared_variables():
    def plain(piece, chunk, pieces, chunks, x, w):
        return solutions(6)["tile_program"](piece, chunk, pieces, chunks, np.array(x), np.array(w))

    def telepathic(piece, chunk, pieces, chunks, x, w, shared={}):  # noqa: B006
        shared[piece, chunk] = np.array(x), np.array(w)
        yield {}
        sums = 0
        for other in range(chunks):
            rows = np.hstack([shared[each, other][0] for each in range(pieces)])
            sums += sum(np.correlate(*pair, "same") for pair in zip(rows, shared[0, other][1]))
        return np.split(sums, pieces)[piece]

    assert "cycles" in cl.check("6.3", solutions(6)["tile_program"]).message
    assert cl.check("6.3", plain) and "leaves out its price" in cl.check("6.3", plain).message
    assert "do not depend on what it is sent" in cl.check("6.3", telepathic).message


def test_the_manuals_puzzle_passes_convlab_try_and_a_wrong_solution_does_not(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/tile-programs.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"^```python\n(.*?)^```", page, re.M | re.S):
        if "tile_puzzle" in example:
            exec(example, {"cl": cl, "np": np})
    solution = tmp_path / "solutions/43-mirror.py"
    solution.parent.mkdir()
    right = (
        "def mirror(tile):\n tile.send(tile.count - 1 - tile.number, 'y', tile.memory['x'][::-1])"
    )
    for source, is_right in ((right, True), (right.replace("[::-1]", ""), False)):
        solution.write_text(f"{source}\n yield\n")
        ((_, problems),) = try_chapters(tmp_path, None, [])
        assert (problems == []) == is_right


@pytest.mark.parametrize(
    "function", [lambda x: np.pad(x, 1, constant_values=-np.inf), lambda x: x > 0]
)
def test_a_puzzle_may_end_with_infinities_or_a_mask(function):
    def deal(random, n):
        x = random.normal(size=n)
        return {"start": [{"x": x}], "end": [{"y": function(x)}]}

    sizes = {"drawn": {"n": 3}, "scored": {"n": 9}, "unseen": {"n": (4, 5)}}
    puzzle = cl.tile_puzzle("43.1", "Title", par=(0, 0, 0), **sizes)(deal)
    assert judge(puzzle, lambda tile: tile.memory.update(y=function(tile.memory["x"])), 0)
    for wrong in (lambda x: function(-x), lambda x: np.maximum(function(x), 0) * 2):
        assert not judge(puzzle, lambda tile, f=wrong: tile.memory.update(y=f(tile.memory["x"])), 0)


@pytest.mark.parametrize(("number", "name"), [("19.5", "x"), ("19.6", "k")])
def test_at_every_seed_some_tile_has_numbers_that_overflow_with_anothers_maximum(
    number, name, monkeypatch
):
    puzzle, gaps = cl.puzzle(number), []

    def attempt(_, task, __):
        gaps.append(task.start[-1][name].max() - task.start[0][name].max())
        return done

    done = puzzle.run(lambda tile: None)
    monkeypatch.setattr(puzzle, "_attempt", attempt)
    for seed in range(20):
        gaps.clear()
        puzzle.check(None, np.random.default_rng(seed))
        assert max(gaps) > np.log(np.finfo(np.float32).max)


def test_an_ordinary_exercise_is_no_puzzle():
    with pytest.raises(cl.ConvLabError, match="not a tile puzzle"):
        cl.puzzle("6.1")


def test_pictures_label_channels_and_count_the_arrays_that_they_leave_out():
    run = cl.run_tiles(lambda tile: None, [dict.fromkeys("abcdefghiy", np.ones((2, 3, 2)))])
    drawn = repr(picture_of(run).lay_out())
    assert "and 2 more" in drawn and "y[0]" in drawn and "y[1]" in drawn
