"""Chapter 03: Ranges."""

from numpy.random import Generator

from convlab.conv.frameworks import convolution
from convlab.conv.params import ConvParams
from convlab.exercises import Answer, Wrong, exercise, expect_on_all


@exercise("3.1", "The inputs that a run of outputs needs")
def inputs_needed(answer: Answer, random: Generator) -> None:
    def needed(outputs: range, kernel: int, stride: int, beyond: int = 0) -> range:
        inputs = convolution(200, kernel, stride=stride).input_range(0, outputs)
        return range(inputs.start, inputs.stop + beyond)

    drawn = random.integers((1, 1, 2, 1), (20, 9, 8, 5), (16, 4)).tolist()
    cases = [
        (range(start, start + count), kernel, stride) for start, count, kernel, stride in drawn
    ]
    mistakes: dict[str, Answer] = {
        "The last output is stop - 1, not stop.": lambda run, k, s: needed(run, k, s, beyond=s),
        "A range stops one after its last index.": lambda run, k, s: needed(run, k, s, beyond=-1),
        "Each output moves the window by the stride.": lambda run, k, _: needed(run, k, 1),
        "The ends are right: make a range of them.": lambda *case: (
            needed(*case).start,
            needed(*case).stop,
        ),
    }
    hint = "Where does the first output's window start, and where does the last one's end?"
    expect_on_all(answer, needed, cases, "inputs_needed", hint, mistakes)


@exercise("3.2", "The receptive field of a stack")
def field_width(answer: Answer, random: Generator) -> None:
    stacks = (
        random.integers((2, 1, 1), (6, 4, 4), (depth, 3)) for depth in (1, 2, 2, 3, 3, 4, 5, 6)
    )
    cases = [([tuple(layer) for layer in stack.tolist()],) for stack in stacks]
    mistakes = {
        "A stride widens the layers after it, not those before.": lambda stack: _width(stack[::-1]),
        "Strides matter: they space out the next layer's taps.": lambda stack: _width(
            [(kernel, 1, dilation) for kernel, _, dilation in stack]
        ),
        "Dilation matters: it spreads the taps.": lambda stack: _width(
            [(kernel, stride, 1) for kernel, stride, _ in stack]
        ),
    }
    hint = "Start from one output of the last layer, and work back as in exercise 3.1."
    expect_on_all(answer, _width, cases, "field_width", hint, mistakes)


def _width(layers: list[tuple[int, ...]]) -> int:
    needed = range(1)
    for kernel, stride, dilation in reversed(layers):
        needed = ConvParams(10**6, kernel, stride=stride, kernel_dilation=dilation).input_range(
            0, needed
        )
    return len(needed)


@exercise("3.3", "The halo of a tile")
def halo(answer: Answer, random: Generator) -> str:
    fetched = 0
    for trial in range(30):
        size, kernel, stride, dilation = random.integers((14, 2, 1, 1), (30, 5, 4, 4)).tolist()
        stride, dilation = (1, 1) if trial < 5 else (stride, dilation)
        padding = int(random.integers(0, (kernel - 1) * dilation + 1))
        params = convolution(size, kernel, stride=stride, padding=padding, dilation=dilation)
        count, tiles = params.output_field[0], min(3, params.output_field[0])
        for tile in range(tiles):
            outputs = range(count * tile // tiles, count * (tile + 1) // tiles)
            owned = range(size * tile // tiles, size * (tile + 1) // tiles)
            fetched += _try_tile(answer, params, outputs, owned)
    return f"Your tiles fetched {fetched} inputs for 30 unseen layers: all they need, and no more."


def _try_tile(answer: Answer, params: ConvParams, outputs: range, owned: range) -> int:
    meetings = (
        params.input_range(0, output, tap) for output in outputs for tap in range(params.kernel[0])
    )
    wanted = {index for inputs in meetings for index in inputs} - set(owned)
    settings = (
        params.kernel[0],
        params.stride[0],
        params.input_padding[0][0],
        params.kernel_dilation[0],
    )
    case = (outputs, owned, params.field[0], *settings)
    got = {int(index) if index % 1 == 0 else index for index in answer(*case)}
    if missing := wanted - got:
        problem = (
            f"misses {sorted(missing)}. Tap k of output i reads i * stride + k * dilation - padding"
        )
    elif outside := got - set(range(params.field[0])):
        problem = f"asks for {sorted(outside)}, which are not inputs. Padding is made on the spot"
    elif twice := got & set(owned):
        problem = f"asks for {sorted(twice)}, which the tile already owns"
    elif unread := got - wanted:
        problem = f"asks for {sorted(unread)}, which no tap reads. Stride and dilation leave gaps"
    else:
        return len(got)
    raise Wrong(f"halo{case} {problem}.")
