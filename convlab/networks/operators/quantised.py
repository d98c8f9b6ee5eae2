"""Quantised operators, each as a plain operator whose tensors are stored as integers, or "codes".

A real value is (code - zero point) x scale. `unwrap` says where a node keeps those two numbers.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx

from convlab._support import ConvLabError
from convlab.conv import Array
from convlab.networks.operators.protos import attributes, operator

# For each operator: the plain one, and its inputs. A digit is the number of an operand, or of the
# scale (s) or zero point (z) of that operand; y is the result.
_ONE, _TWO = "0 0s 0z ys yz", "0 0s 0z 1 1s 1z ys yz"
SIGNATURES = {
    "QLinearConv": ("Conv", f"{_TWO} 2"),
    "QLinearMatMul": ("MatMul", _TWO),
    "ConvInteger": ("Conv", "0 1 0z 1z"),
    "MatMulInteger": ("MatMul", "0 1 0z 1z"),
    # onnxruntime's quantiser writes these between the layers.
    "com.microsoft.QGemm": ("Gemm", "0 0s 0z 1 1s 1z 2 ys yz"),
    "com.microsoft.QLinearConcat": ("Concat", "ys yz"),  # and then any number of operands
    **{f"com.microsoft.QLinear{name}": (name, _TWO) for name in ("Add", "Mul")},
    **{
        f"com.microsoft.QLinear{name}": (name, _ONE)
        for name in ("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool")
    },
}


class Coding(NamedTuple):
    """The names of a tensor's scale and zero point. Either may be absent."""

    scale: str = ""
    zero_point: str = ""


class Unwrapped(NamedTuple):
    plain: onnx.NodeProto
    operands: tuple[Coding, ...] = ()  # empty if the node was not quantised
    result: Coding = Coding()

    def coding(self, which: int, values: Mapping[str, Array], rank: int) -> tuple[Array, Array]:
        """An operand's scale and zero point, in shapes that broadcast against it."""
        names = self.operands[which]
        scale = np.asarray(values[names.scale] if names.scale else np.float32(1))
        zero_point = np.asarray(values[names.zero_point] if names.zero_point else 0)
        if self.plain.op_type == "Conv":  # there may be one for each output channel
            shape, is_one = (-1, *[1] * (rank - 1)), which != 1
        else:  # or for each row on the left, or each column on the right
            is_turned = attributes(self.plain).get(f"trans{'AB'[which % 2]}", 0)
            shape = (-1, 1) if which == is_turned else (-1,)
            is_one = self.plain.op_type not in ("MatMul", "Gemm")
        if is_one and max(scale.size, zero_point.size) > 1:
            raise ConvLabError(f"{self.plain.input[which]!r} takes one scale and one zero point")
        return _aligned(scale, shape), _aligned(zero_point, shape).astype(np.int32)

    def real(self, which: int, values: Mapping[str, Array]) -> Array:
        """The real numbers that an operand's codes stand for."""
        codes = values[self.plain.input[which]]
        if which == 2 and self.plain.op_type in ("Conv", "Gemm"):
            # A bias is added to the sums of codes, so it has their scale.
            first, second = (self.coding(each, values, 1)[0] for each in (0, 1))
            return codes * first * second.ravel() * attributes(self.plain).get("alpha", 1)
        scale, zero_point = self.coding(which, values, codes.ndim)
        return (codes - zero_point).astype(np.float32) * scale

    def coded(self, result: Array, values: Mapping[str, Array], factor: Any = None) -> Array:
        """The nearest codes to `result`, times `factor`, if this node gives codes at all."""
        if not self.result.scale:
            return result * factor
        scale = _aligned(values[self.result.scale], (-1, 1)).astype(np.float32)
        like = values[self.result.zero_point or self.plain.input[0]]
        steps = np.rint(result / scale if factor is None else result * (factor / scale))
        zero_point = _aligned(like, (-1, 1)) if self.result.zero_point else 0
        return saturated(steps + zero_point, like.dtype)

    def result_type(self, types: Mapping[str, onnx.TypeProto]) -> int:
        """The element type of a layer's result, or of any quantised operator's."""
        if self.result.scale or not self.operands:
            return types[self.result.zero_point or self.plain.input[0]].tensor_type.elem_type
        return onnx.TensorProto.FLOAT if self.operands[0].scale else onnx.TensorProto.INT32


def saturated(codes: Array, dtype: np.dtype) -> Array:
    """As in onnxruntime, NaN takes the lowest code. A mask of infinities leads to one."""
    return np.fmax(codes, np.iinfo(dtype).min).clip(max=np.iinfo(dtype).max).astype(dtype)


def unwrap(node: onnx.NodeProto) -> Unwrapped:
    if operator(node) not in SIGNATURES:
        return Unwrapped(node)
    plain, signature = SIGNATURES[operator(node)]
    if plain == "Concat":
        signature += "".join(f" {n} {n}s {n}z" for n in range(len(node.input) // 3))
    names = dict(zip(signature.split(), node.input))
    operands = [key for key in names if key.isdecimal() and names[key]]
    settings = attributes(node)
    if not settings.get("channels_last"):  # otherwise the plain operator is left to refuse it
        settings.pop("channels_last", None)
    if settings.pop("opset", None):
        settings.setdefault("axis", -1)
    inputs = [names[key] for key in operands]
    codings = [Coding(names.get(f"{x}s", ""), names.get(f"{x}z", "")) for x in (*operands, "y")]
    plain_node = onnx.helper.make_node(plain, inputs, node.output, node.name, **settings)
    return Unwrapped(plain_node, tuple(codings[:-1]), codings[-1])


def _aligned(numbers: Array, shape: tuple[int, ...]) -> Array:
    if numbers.size == 1:
        return numbers.reshape(())
    return numbers.reshape(shape) if numbers.ndim == 1 else numbers
