"""`run_tiles` computes what NumPy does, and gives nothing away for free."""

import copy
import json
import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import convlab as cl
from convlab.planner.cost import prices
from convlab.simulator import tile_programs
from convlab.views.showing import picture_of

CHIP = cl.Target.named("mk2")
X = np.arange(1.0, 25).reshape(4, 6)


def differences(tile):
    x = tile.memory["x"]
    if tile.number > 0:
        tile.send(tile.number - 1, "halo", x[:1])
    yield
    if tile.number < tile.count - 1:
        x = np.concatenate([x, tile.memory["halo"]])
    tile.memory["y"] = x[1:] - x[:-1]


def checked(program):
    """As a check sees an answer, so that it is recorded and replayed."""
    return SimpleNamespace(run_there=lambda function, *rest: function(program, *rest))


def run(program, tiles=1, x=X, **options):
    """Run it directly and from its tape, which must agree in every respect."""
    direct, replayed = (
        cl.run_tiles(each, [{"x": x + tile} for tile in range(tiles)], **options)
        for each in (program, checked(program))
    )
    np.testing.assert_equal(replayed.memories, direct.memories)
    assert replayed.messages == direct.messages
    assert np.array_equal(replayed.trace.cycles, direct.trace.cycles)
    assert np.array_equal(replayed.trace.live, direct.trace.live)
    return direct


def computing(function):
    return lambda tile: tile.memory.update(y=function(tile.memory["x"]))


def error_of(program, tiles=2):
    with pytest.raises(cl.ConvLabError) as caught:
        cl.run_tiles(program, [{"x": X + tile} for tile in range(tiles)])
    return str(caught.value)


def test_the_example_is_priced_as_by_hand():
    done = run(differences, 2, np.arange(4))
    assert [memory["y"].tolist() for memory in done.memories] == [[1, 1, 1, -2], [1, 1, 1]]
    assert [message[:3] for message in done.messages] == [(1, 0, 4)]
    stream = prices.stream(CHIP, 20) + prices.stream(CHIP, 16)
    assert done.cycles == prices.exchange(CHIP, 4, 4) + stream
    assert done.peak_bytes == 4 * (4 + 1 + 5 + 4) and done.fits
    assert run(differences, 2, np.arange(4), dtype="half").peak_bytes == 2 * 14
    assert not run(differences, 2, np.arange(4), target=CHIP.replace(bytes_per_tile=55)).fits


PRICED = [
    lambda x: -x * 2 + 1 / x - x**2,
    lambda x: x @ x.T,
    lambda x: np.ones((2, 4)) @ x,
    lambda x: x[0].dot(x[1]),
    lambda x: np.exp(x - x.max(axis=1, keepdims=True)).sum(0),
    lambda x: np.maximum(x, 7).mean(),
    lambda x: np.where((x > 3) & (x < 9), x, 0),
    lambda x: np.pad(x, ((1, 0), (0, 2)), constant_values=3),
    lambda x: np.concatenate([np.zeros(2), x[0], [5]]),
    lambda x: np.block([[x, x], [x, x]]),
    lambda x: np.stack(np.split(x, 2)),
    lambda x: sum(row for row in x),
    lambda x: x[[2, 0], 1:],
    lambda x: x.T.reshape(2, -1),
    lambda x: x.flatten().clip(2, 5),
    lambda x: np.correlate(x[0], x[1, :3]),
    lambda x: np.einsum("cnk,ck->n", sliding_window_view(x, 3, axis=1), x[:, :3]),
    lambda x: np.tensordot(x, x, 2),
    lambda x: np.zeros_like(x, dtype=float),
    lambda x: np.full_like(x > 3, 5, dtype=x.dtype),
    lambda x: np.ones_like(x, dtype=bool) & (x > 3),
    lambda x: np.matmul(x > 3, x.T > 5, dtype=float),
]


@pytest.mark.parametrize("function", PRICED)
def test_operations_agree_with_numpy_and_cost_cycles_and_memory(function):
    done = run(computing(function))
    assert np.allclose(done.memories[0]["y"], function(X), rtol=1e-5)
    assert type(done.memories[0]["y"]) is np.ndarray
    assert done.cycles > CHIP.vertex_cycles
    assert done.peak_bytes >= 4 * (X.size + np.size(function(X)))


@pytest.mark.parametrize(
    ("function", "sizes"),
    [
        (lambda x: x @ x.T[:, :8], (64, 48, 8, 1)),
        (lambda x: x[:8] @ x.T, (64, 48, 8, 1)),
        (lambda x: np.dot(x, x.T[:, :8]), (64, 48, 8, 1)),
        (lambda x: np.einsum("ik, jk", x, x[:8]), (64, 48, 8, 1)),
        (lambda x: x.reshape(4, 16, 48) @ x.reshape(4, 48, 16), (16, 48, 16, 4)),
        (lambda x: np.correlate(x[0], x[1, :9]), (40, 9, 1, 1)),
    ],
)
def test_a_product_costs_what_the_planner_says(function, sizes):
    plan = cl.plan(cl.matmul(*sizes[:3], groups=sizes[3]), CHIP.replace(tiles=1))
    assert run(computing(function), x=np.ones((64, 48))).cycles == plan.phases["compute"]


def test_temporaries_take_memory_only_while_they_live():
    def loop(tile):
        x = tile.memory["x"]
        for _ in range(9):
            x += x * 0.5

    assert run(computing(lambda x: (x + 1) * (x + 2))).peak_bytes == 4 * 4 * X.size
    assert run(loop).peak_bytes == 2 * 4 * X.size
    assert run(computing(lambda x: np.outer(x, x).sum())).peak_bytes > 4 * X.size**2


@pytest.mark.parametrize(("keep", "held"), [(lambda row: row, 96), (lambda row: row.copy(), 24)])
def test_a_view_keeps_its_whole_array_alive(keep, held):
    def program(tile):
        tile.memory["x"] = keep(tile.memory["x"][0])
        yield

    assert run(program).trace.live[-1, 0] == held


def test_writing_in_place_costs_cycles_and_overlap_costs_memory():
    def add(tile):
        tile.memory["x"][1:] += 1

    def reverse(tile):
        x = tile.memory["x"]
        x[:] = x[::-1]

    assert (run(add).cycles, run(add).peak_bytes) == (prices.stream(CHIP, 72), 96)
    assert np.array_equal(run(add).memories[0]["x"], X + [[0], [1], [1], [1]])
    assert run(reverse).peak_bytes == 192
    assert np.array_equal(run(reverse).memories[0]["x"], X[::-1])


def swaps(x):
    x[0, 0], x[0, 1] = x[0, 1], x[0, 0]
    return x


def adds_up_a_row(x):
    total = x[0, 0]
    for each in x[0, 1:]:
        total += each
    return x / total


def differences_in_place(x):
    row, before = x[0], 0
    for place, now in enumerate(row):
        row[place], before = now - before, now
    return x


def keeps_the_old_maximum(x):
    old = most = x.max()
    most += x[0]
    return most - old


def keeps_an_edge(x):
    edge = x[0, 0][None]
    x[0, 0, ...] *= 9
    return np.concatenate([edge, x[0]])


@pytest.mark.parametrize(
    "function", [swaps, adds_up_a_row, differences_in_place, keeps_the_old_maximum, keeps_an_edge]
)
def test_a_single_number_never_changes_as_in_numpy(function):
    assert np.allclose(run(computing(function)).memories[0]["y"], function(X.copy()))


def test_single_elements_take_memory_once_their_array_may_have_changed():
    def program(tile):
        tile.memory.update(enumerate(tile.memory["x"][0]))
        yield
        tile.memory["x"] *= 0

    done = run(program)
    assert done.trace.live[:, 0].tolist() == [96, 96, 96 + 24]
    assert type(done.memories[0][5]) is np.ndarray and done.memories[0][5] == 6


@pytest.mark.parametrize("given", [3, np.int64(3), np.array(3)])
def test_a_tile_may_be_given_a_single_number(given):
    def program(tile):
        tile.memory["x"] += 1

    assert cl.run_tiles(checked(program), [{"x": given}]).memories == [{"x": 4}]


def test_a_multicast_needs_one_copy_if_its_array_is_then_written_to():
    def program(tile):
        for other in (1, 2, 3) * (tile.number == 0):
            tile.send(other, "got", tile.memory["x"])
        tile.memory["x"] *= 0
        yield

    done = run(program, 4)
    assert (done.trace.sent.max(), done.peak_bytes) == (96, 2 * 96)
    assert np.array_equal(done.memories[3]["got"], X)


def test_a_message_has_the_numbers_that_were_sent_and_keeping_them_is_paid_for():
    def program(tile):
        x = tile.memory["x"]
        tile.send(1 - tile.number, "got", x)
        x *= 0
        yield

    done = run(program, 2)
    assert np.array_equal(done.memories[1]["got"], X) and done.peak_bytes == 3 * 96


def test_a_plain_array_is_a_priced_copy_and_the_callers_arrays_never_change():
    given = [{"x": X.astype(np.float32)}]

    def program(tile):
        tile.memory["y"] = constant = np.ones(1000)
        constant += 1
        tile.memory["x"] *= 0

    done = cl.run_tiles(program, given)
    assert done.peak_bytes == 4096 and done.cycles > prices.stream(CHIP, 4000)
    assert np.array_equal(given[0]["x"], X) and run(program).memories[0]["y"].max() == 1


def test_a_multicast_is_sent_once_and_tiles_may_finish_early():
    def program(tile):
        if tile.number == 0:
            for other in (1, 2):
                tile.send(other, "row", tile.memory["x"][0])
            return
        yield

    trace = run(program, 3).trace
    assert (trace.sent[1].tolist(), trace.received[1].tolist()) == ([24, 0, 0], [0, 24, 24])


def into_plain(x):
    total = np.zeros(6)
    total += x[0]


def into_one_place(x):
    np.zeros(6)[0] = x[0, 0]


ESCAPES = [
    np.asarray,
    np.array,
    into_plain,
    into_one_place,
    copy.copy,
    copy.deepcopy,
    np.fft.fft,
    np.sort,
    np.nonzero,
    np.add.reduce,
    lambda x: x.tolist(),
    lambda x: x.tobytes(),
    lambda x: x.base,
    lambda x: x[0, 0].item(),
    lambda x: float(x[0, 0]),
    lambda x: int(x[0, 0]),
    lambda x: math.exp(x[0, 0]),
    lambda x: [float(each) for each in x[0]],
    lambda x: max(x[0]),
    lambda x: 1 if x.sum() > 0 else 0,
    lambda x: x[x > 3],
    lambda x: x[: x[0, 0]],
    lambda x: np.where(x > 3),
    lambda x: np.split(x, x[0, 1]),
    lambda x: np.sum([x, x]),
    lambda x: np.sum(x, 0, None, np.zeros(6)),
    lambda x: np.sum(x, 0, out=np.zeros(6)),
    lambda x: np.pad(x, 1, print),
    lambda x: np.einsum("ij,ij,ij", x, x, x),
    lambda x: x.__setitem__([0, 1], 0),
    lambda x: [x[0], x[1]],
]


@pytest.mark.parametrize("function", ESCAPES)
def test_leaving_the_priced_operations_says_what_to_do_instead(function):
    assert "is not one of a tile's priced operations; " in error_of(computing(function))


@pytest.mark.parametrize(
    "use",
    [
        lambda tile, other: other.memory["x"] + 1,
        lambda tile, other: other.memory["x"][0],
        lambda tile, other: tile.memory.update(y=other.memory["x"]),
        lambda tile, other: other.memory.update(y=tile.memory["x"]),
        lambda tile, other: tile.send(1, "y", other.memory["x"]),
        lambda tile, other: other.send(1, "y", tile.memory["x"]),
        lambda tile, other: other.zeros(3),
        lambda tile, other: np.add(tile.memory["x"], 1, out=other.memory["x"]),
    ],
)
def test_tiles_share_no_variables(use):
    seen = []

    def program(tile):
        seen.append(tile)
        if tile.number == 1:
            use(tile, seen[0])

    message = error_of(program)
    assert message.startswith("tile 1, step 0") and "belongs to tile 0" in message
    with pytest.raises(cl.ConvLabError, match="run.memories"):
        seen[0].memory["x"].sum()


def test_the_callers_array_cannot_be_reached():
    whole = np.arange(8)
    with pytest.raises(cl.ConvLabError, match="no tile can reach"):
        cl.run_tiles(computing(lambda x: x + whole[4:]), [{"x": whole[:4]}, {"x": whole[4:]}])


def test_a_checked_program_never_sees_the_data():
    peeking = computing(lambda x: x._data * 2)
    assert not cl.run_tiles(checked(peeking), [{"x": X}]).memories[0]["y"].any()


def test_an_error_gives_the_tile_the_step_and_the_line():
    def program(tile):
        yield
        tile.memory["y"] = tile.memory["x"] + tile.zeros(6 + tile.number)

    line = program.__code__.co_firstlineno + 2
    assert error_of(program).startswith(f'tile 1, step 1, line {line} (`tile.memory["y"] = ')


def shift(silent=None, waits=True):
    def program(tile):
        if tile.number not in (0, silent):
            tile.send(tile.number - 1, "halo", tile.memory["x"])
        yield from [None] * waits
        if tile.number < tile.count - 1:
            tile.memory.pop("halo")

    return program


def forgets_the_last(tile):
    for other in (1, 2) * (tile.number == 0):
        tile.send(other, "w", tile.memory["x"])
    yield
    tile.memory["y"] = tile.memory["w" if tile.number else "x"]


def two_of_a_name(tile):
    tile.send(0, "part", tile.memory["x"])
    yield


def misaddressed(tile):
    tile.send(3, f"part {tile.number}", tile.memory["x"])
    yield
    tile.memory.pop("part 0")


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (shift(silent=2), "memory: tile 2 never sent it here (it went 1 → 0, 3 → 2)"),
        (shift(waits=False), "Tile 1 sends it in this step, so yield first, on every tile"),
        (misaddressed, "memory: no tile sent it here (it went 0 → 3)"),
        (lambda tile: [tile.memory["z"]], "It holds ['x']"),
        (forgets_the_last, "memory: tile 0 never sent it here (it went 0 → 1, 0 → 2)"),
        (two_of_a_name, "a name of its own"),
        (lambda tile: tile.send(-1, "x", 0), "-1 is no tile"),
        (lambda tile: tile.send(1, "x", 0), "add a yield"),
        (lambda tile: tile.memory["x"], "put results in tile.memory"),
        (lambda tile: (yield {0: 1}), "yield takes nothing"),
        (computing(lambda x: np.divmod(x, 4, out=(x * 0, x * 1))), "too many values"),
        (lambda tile: tile.memory.update(y="text"), "real numbers"),
    ],
)
def test_mistakes_are_explained(program, words):
    assert words in error_of(program, 4)


def yields_for_ever(tile):
    while True:
        yield


def spins(tile):
    while True: pass  # fmt: skip  # noqa: E701


def computes_for_ever(tile):
    while True:
        tile.memory["x"] += 1


def polls(tile):
    while True:
        try:
            return tile.memory["halo"]
        except:  # noqa: E722
            pass


@pytest.mark.parametrize("program", [yields_for_ever, spins, computes_for_ever, polls])
def test_an_endless_program_is_stopped(program, monkeypatch):
    monkeypatch.setattr(tile_programs, "MOST_EFFORT", 10_000)
    monkeypatch.setattr(tile_programs, "MOST_STEPS", 50)
    tracer, message = sys.gettrace(), error_of(program)
    assert "endless" in message and ", line " in message and sys.gettrace() is tracer


def test_a_program_that_grows_for_ever_is_stopped_before_this_computer_is_full():
    def doubles(tile):
        while True:
            tile.memory["x"] = np.concatenate([tile.memory["x"]] * 2)
            yield

    before = cl.set_memory_limit(2**20)
    try:
        assert "memory limit" in error_of(doubles, 8)
    finally:
        cl.set_memory_limit(before)


@pytest.mark.parametrize("memories", [[], {"x": X}, [X], [{"x": "text"}], [{}] * 1473])
def test_bad_memories_raise_an_error(memories):
    with pytest.raises(cl.ConvLabError):
        cl.run_tiles(differences, memories)


@pytest.mark.parametrize(("tiles", "size"), [(1, 1), (3, 4), (40, 100)])
def test_a_run_is_drawn_stepped_through_and_saved(tiles, size, tmp_path):
    done = cl.run_tiles(differences, [{"x": np.arange(size)}] * tiles)
    picture = picture_of(done)
    assert repr(picture.lay_out()) == repr(picture.lay_out())  # a widget does it more than once
    frames = cl.views.machine(done).frames()
    assert [frame.lay_out().width > 0 for frame in frames] == [True] * 3
    assert "step 0's exchange" in frames[1].description
    done.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    steps = [each for each in events if each.get("cat") in ("compute", "exchange")]
    assert sum(step["args"]["cycles"] for step in steps) == done.cycles
