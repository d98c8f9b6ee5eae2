"""Chapter 16: Fewer multiplications."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from numpy.random import Generator

from convlab.exercises import Answer, Wrong, exercise, expect, expect_on_all


@exercise("16.1", "Count the products")
def multiplications(answer: Answer, random: Generator) -> None:
    def right(rows: int, columns: int, ins: int, outs: int, m: int) -> int:
        return ceil(rows / m) * ceil(columns / m) * (m + 2) ** 2 * ins * outs

    cases = []
    for m, spare in [(2, 0), (4, 0), (2, 1), (4, 1), (4, 3), (6, 2)]:
        down, across, ins, outs = (2 + random.permutation(9)[:4]).tolist()
        cases.append((down * m + spare, across * m + spare, ins, outs, m))
    mistakes = {
        "That is the plain way's count.": lambda r, c, i, o, m: 9 * r * c * i * o,
        "The last, partial block needs a whole patch: round up.": lambda r, c, i, o, m: right(
            r - r % m, c - c % m, i, o, m
        ),
        "A partial block costs as much as a whole one: round the blocks up, on each axis.": (
            lambda r, c, i, o, m: r * c / m**2 * (m + 2) ** 2 * i * o
        ),
        "Patches are m + 2 wide, but step by m.": lambda r, c, i, o, m: (
            ceil(r / (m + 2)) * ceil(c / (m + 2)) * (m + 2) ** 2 * i * o
        ),
        "A patch has m + 2 places on each of two axes.": lambda *case: (
            right(*case) // (case[4] + 2)
        ),
        "Every pair of channels needs its own products.": lambda r, c, i, o, m: right(
            r, c, 1, 1, m
        ),
    }
    hint = "Count the blocks, then the products for one block and one pair of channels."
    expect_on_all(answer, right, cases, "multiplications", hint, mistakes)


@exercise("16.2", "Derive F(2, 2)")
def two_taps(answer: Answer, random: Generator) -> str:
    shapes = [np.shape(matrix) for matrix in answer]
    if shapes == [(2, 4), (4, 2), (4, 3)]:
        raise Wrong("That is four products. Both outputs use d1: let them share one product of it.")
    if shapes != [(2, 3), (3, 2), (3, 3)]:
        raise Wrong(
            f"The shapes are {shapes}; give A (2×3), G (3×2) and B (3×3), in that order. "
            "Each row of G and of B belongs to one product."
        )
    adding, of_weights, of_inputs = (np.asarray(matrix, float) for matrix in answer)
    # How much of each d[i]·g[j] is in each output: this settles it for all inputs at once.
    terms = np.einsum("op,pi,pj->oij", adding, of_inputs, of_weights)
    wanted = np.array([np.eye(3, 2, -output) for output in range(2)])
    if np.allclose(terms, wanted[:, :, ::-1]):
        raise Wrong("That flips the kernel: g0 meets the first input of each window.")
    for output, i, j in np.argwhere(~np.isclose(terms, wanted))[:1]:
        raise Wrong(
            f"Expanded, your y{output} has {terms[output, i, j] + 0:g} × d{i}·g{j}, and should "
            f"have {wanted[output, i, j]:g}. Take d1·(g0 + g1), and see what each output lacks."
        )
    return "Three multiplications in place of four, for any inputs."


@exercise("16.3", "A signal of any length")
def long_signal(answer: Answer, random: Generator) -> None:
    for length in (4, 10, 8, 7, 3, 2 * int(random.integers(6, 12)) + 1):
        x, g = random.permutation(99)[:length] + 1, random.permutation(9)[:3] + 1
        _try_signal(answer, x.tolist(), g.tolist())


def _try_signal(answer: Answer, x: list[int], g: list[int]) -> None:
    calls = []

    def block(inputs: Sequence[float], weights: Sequence[float]) -> list[float]:
        if len(inputs) != 4:
            raise Wrong(f"block was given {len(inputs)} inputs. Fill the last patch with a zero.")
        calls.append(inputs)
        return list(np.correlate(inputs, weights).tolist())

    got, y = answer(x, g, block), np.correlate(x, g)
    mistakes = {
        "Patches are 4 wide but step by 2, so that they overlap.": y[np.arange(len(y)) % 4 < 2],
        "An odd number of outputs needs one more, partial block.": y[: len(y) // 2 * 2],
        "Cut off the output that the filling zero made.": np.correlate([*x, 0], g),
        "Join the blocks into one flat list.": y[: len(y) // 2 * 2].reshape(-1, 2),
    }
    hint = "Block k reads x[2 * k : 2 * k + 4], and gives outputs 2 * k and 2 * k + 1."
    expect(got, y, f"For {len(x)} inputs, your result", hint, mistakes)
    if len(calls) != ceil(len(y) / 2):
        raise Wrong(
            f"The values are right, but for {len(y)} outputs the least number of calls of block is "
            f"{ceil(len(y) / 2)}, and you made {len(calls)}. Use both outputs of each call."
        )


@exercise("16.4", "Unwrap the circle")
def same_by_fft(answer: Answer, random: Generator) -> None:
    for length, taps in [(6, 3), (9, 5), (7, 7), (4, 1), (int(random.integers(12, 30)), 9)]:
        x, g = random.permutation(99)[:length] + 1, random.permutation(9)[:taps] + 1
        _try_circle(answer, x.tolist(), g.tolist())


def _try_circle(answer: Answer, x: list[int], g: list[int]) -> None:
    calls = []

    def circular(a: Sequence[float], b: Sequence[float]) -> np.ndarray:
        if len(a) != len(b):
            raise Wrong(f"circular was given lengths {len(a)} and {len(b)}. Add zeros to match.")
        calls.append(a)
        return np.fft.ifft(np.fft.fft(a) * np.fft.fft(b)).real

    got, half = answer(x, g, circular), len(g) // 2
    full = np.correlate(x, g, "full")
    wrapped = np.correlate(np.pad(x, half, "wrap"), g)
    wraps = "The window wrapped round the ends. Add zeros to x as well, to keep its ends apart."
    mistakes = {
        "circular flips the kernel, so flip it yourself first.": np.convolve(x, g, "same"),
        wraps: wrapped,
        f"{wraps} ": np.roll(wrapped, half),
        "These are shifted: the first output that you want is at len(g) // 2.": full[: len(x)],
        "Keep only the len(x) outputs in the middle.": full,
    }
    hint = "Give both lists len(x) + len(g) - 1 places, mind the flip, and cut out the middle."
    case = f"For {len(x)} inputs and {len(g)} weights, your result"
    expect(got, np.correlate(x, g, "same").astype(float), case, hint, mistakes)
    if len(calls) != 1:
        raise Wrong(f"The values are right, but you called circular {len(calls)} times, not once.")
