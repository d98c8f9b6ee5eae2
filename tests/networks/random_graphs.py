"""Seeded random ONNX graphs. onnxruntime runs each node as it is added, and gives the answers."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

OPSETS = (7, 9, 10, 11, 12, 13, 14, 17, 18, 19, 20, 21, 22, 23)
UNARY = (
    "Relu", "LeakyRelu", "Sigmoid", "Tanh", "Erf", "Gelu", "HardSigmoid", "HardSwish", "Elu",
    "Selu", "Softplus", "Softsign", "Mish", "Abs", "Neg", "Sin", "Cos", "Identity", "Dropout",
    "GlobalAveragePool", "GlobalMaxPool",
)  # fmt: skip


def build(nodes, inputs, constants, outputs, opset):
    def typed(name, values):
        kind = helper.np_dtype_to_tensor_dtype(values.dtype)
        return helper.make_tensor_value_info(name, kind, values.shape)

    graph = helper.make_graph(
        nodes,
        "random",
        [typed(*pair) for pair in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def with_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


class RandomGraph:
    def __init__(self, seed, size=12):
        self.random = np.random.default_rng(seed)
        self.opset = self.pick(*OPSETS)
        shape = (self.pick(1, 2), self.pick(2, 4, 6), *self.numbers(3, 9, self.pick(1, 2, 2, 3)))
        self.inputs = {"x": self.normal(*shape)}
        self.tensors, self.constants, self.nodes = dict(self.inputs), {}, []
        recipes = [getattr(self, name) for name in dir(self) if name.startswith("try_")]
        while len(self.nodes) < size:
            name = self.pick(*list(self.tensors)[-4:])
            self.pick(*recipes)(name, self.tensors[name].shape)
        del self.tensors["x"]
        self.model = build(self.nodes, self.inputs, self.constants, self.tensors, self.opset)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def numbers(self, low, high, count):
        return self.random.integers(low, high + 1, count).tolist()

    def normal(self, *shape):
        return np.asarray(self.random.standard_normal(shape), np.float32)

    def axes(self, rank):
        """Some axes, in any order, and negative where the opset allows."""
        chosen = self.random.permutation(rank)[: self.pick(1, 1, 2)]
        return [int(axis) - rank * self.pick(0, self.opset >= 11) for axis in chosen]

    def add(self, operator, *inputs, outputs=1, moved=None, **attributes):
        """`moved` has an opset, and the attributes that became inputs in it."""
        if moved and self.opset >= moved[0]:
            inputs = (*inputs, *moved[1].values())
        elif moved:
            attributes |= moved[1]
        number, constants, names = len(self.nodes), {}, []
        for at, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"constant{number}.{at}")
            if not isinstance(given, str):
                constants[names[-1]] = np.asarray(
                    given, np.float32 if type(given) is float else None
                )
        made = [f"tensor{number}.{at}" for at in range(outputs)]
        node = helper.make_node(operator, names, made, f"node{number}", **attributes)
        feeds = {name: self.tensors[name] for name in names if name in self.tensors}
        try:
            results = with_onnxruntime(build([node], feeds, constants, made, self.opset), feeds)
        except Exception:  # not in this opset, or not for this shape
            return
        # What is nearly constant would turn rounding errors into the whole of a later result.
        if all(
            y.ndim and 1 < y.size < 4000 and 0.01 < y.std() < abs(y).max() < 99 for y in results
        ):
            self.nodes.append(node)
            self.constants |= constants
            self.tensors |= zip(made, results)

    def window(self, rank):
        kernel = self.numbers(1, 3, rank)
        settings = {"kernel_shape": kernel, "strides": [self.pick(1, min(k, 2)) for k in kernel]}
        if self.pick(0, 0, 1):
            return settings | {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
        settings["pads"] = [self.pick(0, taps // 2) for taps in 2 * kernel]
        return settings | self.pick({}, {}, {"dilations": self.numbers(1, 2, rank)})

    def try_unary(self, x, shape):
        self.add(self.pick(*UNARY), x)

    def try_clip(self, x, shape):
        self.add("Clip", x, moved=(11, {"min": -0.5, "max": 1.5}))

    def try_binary(self, x, shape):
        some = [self.pick(size, 1) for size in shape][self.pick(0, 1) :]
        other = self.pick(self.normal(*some), *self.tensors)
        operator = self.pick("Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean", "PRelu")
        self.add(operator, *self.pick((x, other), (other, x)))

    def try_divide(self, x, shape):
        self.add(*self.pick(("Div", x, 2 + abs(self.normal(shape[-1]))), ("Pow", x, 2.0)))

    def try_convolution(self, x, shape):
        if len(shape) > 2:
            groups, window = self.pick(1, 2, shape[1]), self.window(len(shape) - 2)
            outs, kernel = self.pick(1, 3), window["kernel_shape"]
            operator = self.pick("Conv", "Conv", "ConvTranspose")
            sizes = (outs * groups, shape[1] // groups) if operator == "Conv" else (shape[1], outs)
            bias = self.pick([], [self.normal(outs * groups)])
            self.add(operator, x, self.normal(*sizes, *kernel) / 3, *bias, group=groups, **window)

    def try_product(self, x, shape):
        stack = [self.pick(size, 1) if size > 1 else 2 for size in shape[:-2]][self.pick(0, 1, 9) :]
        right = self.pick(self.normal(*stack, shape[-1], 3), self.normal(shape[-1]))
        left = self.pick(self.normal(*stack, 3, shape[-2:][0]), self.normal(shape[-2:][0]))
        self.add("MatMul", *self.pick((x, right), (left, x), (x, self.pick(*self.tensors))))

    def try_gemm(self, x, shape):
        if len(shape) != 2:
            return self.add("Flatten", x, axis=self.pick(1, len(shape) - 1))
        turns = {"transA": self.pick(0, 1), "transB": self.pick(0, 1)}
        rows, inner = shape[:: 1 - 2 * turns["transA"]]
        weights = self.normal(*(inner, 4)[:: 1 - 2 * turns["transB"]]) / 4
        addend = self.normal(*self.pick((4,), (), (rows, 1), (rows, 4)))
        return self.add("Gemm", x, weights, addend, alpha=self.pick(1.0, 0.5), beta=2.0, **turns)

    def try_pool(self, x, shape):
        if len(shape) > 2:
            window = self.window(len(shape) - 2)
            window |= self.pick({}, {} if "auto_pad" in window else {"ceil_mode": 1})
            operator = self.pick("MaxPool", "AveragePool")
            extra = {"count_include_pad": self.pick(0, 1)} if operator == "AveragePool" else {}
            if all(size >= 2 * taps - 1 for size, taps in zip(shape[2:], window["kernel_shape"])):
                self.add(operator, x, **window, **extra)

    def try_resize(self, x, shape):
        factors = np.float32([1, 1, *(self.pick(0.5, 0.75, 1, 1.5, 2, 3) for _ in shape[2:])])
        mode = self.pick("nearest", "linear", "cubic" if self.opset > 10 else "nearest")
        if self.opset < 10:
            return self.add("Upsample", x, mode=mode, moved=(9, {"scales": factors}))
        if self.opset == 10:
            return self.add("Resize", x, factors, mode=mode)
        nothing, sizes = np.float32([]), [*shape[:2], *self.numbers(2, 12, len(shape[2:]))]
        return self.add(
            "Resize",
            *self.pick((x, nothing, factors), (x, nothing, nothing, sizes)),
            mode=mode,
            nearest_mode=self.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
            coordinate_transformation_mode=self.pick(
                "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
            ),
        )

    def try_normalise(self, x, shape):
        channels, axis = shape[:2][-1], self.axes(len(shape))[0]
        scale, bias, mean = (self.normal(channels) for _ in range(3))
        whole = self.normal(*shape[axis:])
        operator, inputs, extra = self.pick(
            ("BatchNormalization", (scale, bias, mean, 1 + abs(mean)), {}),
            ("InstanceNormalization", (scale, bias), {}),
            ("GroupNormalization", (scale, bias), {"num_groups": 2}),
            ("LayerNormalization" if self.opset >= 17 else "", (whole, -whole), {"axis": axis}),
            ("RMSNormalization", (whole,), {"axis": axis}),
        )
        self.add(operator, x, *inputs, epsilon=0.01, **extra)

    def try_softmax(self, x, shape):
        axis = self.pick({}, {"axis": self.axes(len(shape))[0]})
        self.add(self.pick("Softmax", "LogSoftmax"), x, **axis)

    def try_reduce(self, x, shape):
        operator = "Reduce" + self.pick("Sum", "Mean", "Max", "Min", "L1", "L2", "LogSumExp")
        moved = (13 if operator == "ReduceSum" else 18, {"axes": self.axes(len(shape))})
        self.add(operator, x, keepdims=self.pick(0, 1), moved=moved)

    def try_reshape(self, x, shape):
        operator = self.pick("Reshape", "Squeeze", "Unsqueeze", "Transpose", "Transpose")
        if operator == "Reshape":
            self.add(operator, x, self.pick([0, -1], [-1, shape[-1]], [1, 2, -1, shape[-1]]))
        elif operator == "Transpose":
            self.add(operator, x, perm=self.random.permutation(len(shape)).tolist())
        else:
            self.add(operator, x, moved=(13, {"axes": self.axes(len(shape) + 1)}))

    def try_join_or_cut(self, x, shape):
        axis = self.axes(len(shape))[0]
        if self.pick(0, 1):
            self.add("Concat", x, self.pick(self.normal(*shape), *self.tensors), x, axis=axis)
        else:
            self.add("Split", x, outputs=2, axis=axis, moved=(13, {"split": [1, shape[axis] - 1]}))

    def try_slice(self, x, shape):
        axes = self.axes(len(shape))
        starts, ends = (self.numbers(-9, 9, len(axes)) for _ in range(2))
        steps = {"steps": [self.pick(1, 2, -1, -2) for _ in axes]} if self.opset >= 10 else {}
        self.add("Slice", x, moved=(10, {"starts": starts, "ends": ends, "axes": axes} | steps))

    def try_gather(self, x, shape):
        axis = self.axes(len(shape))[0]
        indices = self.random.integers(-shape[axis], shape[axis], self.pick((), (3,), (2, 2)))
        self.add("Gather", x, indices, axis=axis)

    def try_repeat(self, x, shape):
        self.add(
            *self.pick(("Expand", x, [2, *shape]), ("Tile", x, self.numbers(1, 2, len(shape))))
        )

    def try_pad(self, x, shape):
        mode = self.pick("constant", "reflect", "edge")
        pads = [self.pick(0, 0, 1, 2, -(mode == "constant")) for _ in 2 * shape]
        self.add("Pad", x, mode=mode, moved=(11, {"pads": pads, "value": 0.5}))

    def try_pixel_shuffle(self, x, shape):
        self.add(self.pick("DepthToSpace", "SpaceToDepth"), x, blocksize=2)
