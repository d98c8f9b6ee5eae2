"""Chapter 15: Dataflows."""

from numbers import Real

import numpy as np
from numpy.random import Generator

from convlab.exercises import Answer, Wrong, exercise, expect_on_all


@exercise("15.1", "When do they meet?")
def meeting_cycle(answer: Answer, random: Generator) -> None:
    def right(m: int, k: int, n: int, rows: int) -> int:
        return rows + m + k + n

    cases = [tuple(random.integers((1, 1, 1, 9), (30, 8, 8, 17)).tolist()) for _ in range(6)]
    mistakes = {
        "The weights must be loaded first.": lambda m, k, n, rows: m + k + n,
        "Remember the skew: row k starts k cycles late.": lambda m, k, n, rows: rows + m + n,
        "An input moves one column in a cycle.": lambda m, k, n, rows: rows + m + k,
        "The rows of a enter one after another.": lambda m, k, n, rows: rows + k + n,
        "Cycles count from 0: a[0, 0] is multiplied in cycle `rows`.": lambda *at: right(*at) + 1,
        "The last cycle of loading multiplies nothing.": lambda *at: right(*at) - 1,
    }
    hint = "Find a[0, 0] in the widget. Then ask what one more in m, in k or in n adds."
    expect_on_all(answer, right, [*cases, (0, 0, 0, 4)], "meeting_cycle", hint, mistakes)


def _folds(size: int, room: int) -> int:
    return -(-size // room)


@exercise("15.2", "Count the traffic")
def traffic(answer: Answer, random: Generator) -> None:
    def right(m: int, k: int, n: int, rows: int, columns: int) -> tuple[int, ...]:
        return m * k * _folds(n, columns), k * n * _folds(m, rows), m * n

    def with_zeros(m: int, k: int, n: int, rows: int, columns: int) -> tuple[int, ...]:
        return right(_folds(m, rows) * rows, k, _folds(n, columns) * columns, rows, columns)

    def case(rows: int, columns: int) -> tuple[int, ...]:
        m, k, n = (2 * random.integers(100, 2000, 3) + 1).tolist()  # odd, so that no fold is full
        return m, k, n, rows, columns

    cases = [case(8, 32), case(16, 4), case(128, 64), (64, 50, 96, 32, 16), (3, 7, 2, 8, 4)]
    mistakes = {
        "That fetches everything once. But each fold fetches its own inputs and weights.": (
            lambda m, k, n, rows, columns: (m * k, k * n, m * n)
        ),
        "A block that is only partly full is still a fold: round up.": (
            lambda m, k, n, rows, columns: (m * k * (n // columns), k * n * (m // rows), m * n)
        ),
        "Positions go down the rows, and filters along the columns.": (
            lambda m, k, n, rows, columns: right(m, k, n, columns, rows)
        ),
        "An input is fetched again for each new block of filters, not of positions.": (
            lambda m, k, n, r, c: (m * k * _folds(m, r), k * n * _folds(n, c), m * n)
        ),
        "That is weight-stationary. Here a sum stays until it is finished.": (
            lambda m, k, n, r, c: (m * k * _folds(n, c), k * n, m * n * _folds(k, r))
        ),
        "The zeros that fill up a block are not moved.": with_zeros,
    }
    hint = "Read output_stationary: in how many folds does one input take part? And one weight?"
    expect_on_all(answer, right, cases, "traffic", hint, mistakes)


@exercise("15.3", "Design a cell")
def cell(answer: Answer, random: Generator) -> str:
    for taps in (2, 3, 5):
        x = random.integers(1, 10, 12)
        w = random.choice(np.arange(1, 10), taps, replace=False)
        sums, wanted = _run_line(answer, x.tolist(), w.tolist()), np.correlate(x, w)
        if not _holds(sums, wanted):
            raise Wrong(
                f"With x = {x.tolist()} and w = {w.tolist()}, the last cell gave {sums[:18]}, "
                f"which does not hold {wanted.tolist()}. {_cell_hint(sums, x, w)}"
            )
    return "Your line finishes an output in every cycle, and fetches each input only once."


def _run_line(answer: Answer, x: list[int], w: list[int]) -> list[float]:
    """The last cell's sum in every cycle. All cells work at once, on the last cycle's values."""
    returned: list[tuple] = [(0, 0, 0)] * len(w)
    sums = []
    for entering in x + [0] * 3 * len(w):
        given = [(entering, 0), *(each[:2] for each in returned)]
        returned = [
            _three_numbers(answer(weight, *passed, own[2]))
            for weight, passed, own in zip(w[::-1], given, returned)
        ]
        sums.append(returned[-1][1])
    return sums


def _three_numbers(got: Answer) -> tuple:
    is_three = isinstance(got, tuple | list) and len(got) == 3
    if not is_three or not all(isinstance(each, Real) for each in got):
        raise Wrong(f"Return three numbers, (x_out, sum_out, spare), not {got!r:.60}.")
    return tuple(got)


def _holds(sums: list[float], run: np.ndarray) -> bool:
    return any(sums[start : start + len(run)] == run.tolist() for start in range(len(sums)))


def _cell_hint(sums: list[float], x: np.ndarray, w: np.ndarray) -> str:
    if _holds(sums, x * w.sum()):
        return "Inputs and sums travel together, so a sum meets one input in every cell. Delay one."
    if _holds(sums, np.correlate(x, w[::-1])):
        return "The kernel comes out flipped. A sum must meet older inputs: delay the other stream."
    if _holds(sums, x * w[0]):
        return "Only the last cell's product comes out. Add it to the sum that arrives."
    return "Add weight times input to the sum, and use spare to hold one stream back for a cycle."
