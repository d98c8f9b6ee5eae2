"""Solutions to chapter 03."""


# 3.1  From the start of the first window to the end of the last.
def inputs_needed(outputs: range, kernel: int, stride: int) -> range:
    return range(outputs[0] * stride, outputs[-1] * stride + kernel)


# 3.2  Work back from one output: `width` outputs need this many inputs.
def field_width(layers: list[tuple[int, int, int]]) -> int:
    width = 1
    for kernel, stride, dilation in reversed(layers):
        width = (width - 1) * stride + (kernel - 1) * dilation + 1
    return width


# 3.3
def halo(
    outputs: range, owned: range, size: int, kernel: int, stride: int, padding: int, dilation: int
) -> set[int]:
    read = {
        output * stride + tap * dilation - padding for output in outputs for tap in range(kernel)
    }
    return {index for index in read if 0 <= index < size and index not in owned}
