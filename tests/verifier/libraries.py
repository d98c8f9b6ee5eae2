"""Real libraries as kernels. `python -m tests.verifier.libraries` prints what is found in them."""

import sys

import numpy as np

import convlab as cl
from tests.verifier import integer_libraries

ONNX_WORDS = ["same", "same_lower", "valid", "numbers"]
NOT_EMPTY = cl.Supports(without="empty")


def onnx_function(operator):
    import onnxruntime
    from onnx import TensorProto, helper

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4

    def run(*arrays, **attributes):
        names = [f"input{index}" for index in range(len(arrays))]
        types = [helper.np_dtype_to_tensor_dtype(array.dtype) for array in arrays]
        types.append(TensorProto.INT32 if operator == "ConvInteger" else types[0])
        values = [helper.make_tensor_value_info(*pair, None) for pair in zip([*names, "Y"], types)]
        node = helper.make_node(operator, names, ["Y"], **attributes)
        graph = helper.make_graph([node], "layer", values[:-1], values[-1:])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        return session.run(None, dict(zip(names, arrays)))[0]

    return run


def scipy_kernel(function, method):
    from scipy import signal

    def kernel(params, x, w):
        y = np.zeros(params.output_shape, np.float32)
        for item, channel in np.ndindex(y.shape[:2]):
            # The channels are one more axis. Convolving reverses it along with the taps.
            taps = w[0, channel, ::-1] if function == "convolve" else w[0, channel]
            y[item, channel] = getattr(signal, function)(x[item], taps, "valid", method)[0]
        return y

    return kernel


# Each of these yields (title, kernel, options of verify).
def torch_checks():
    from torch.nn import functional, grad

    for rank in (1, 2, 3):
        for name in (f"conv{rank}d", f"conv_transpose{rank}d"):
            kernel = cl.torch_kernel(getattr(functional, name), transposed="transpose" in name)
            for operation in ("forward", "input_gradient", "weight_gradient"):
                supports = cl.Supports(rank=rank)
                yield f"torch {name}", kernel, {"operation": operation, "supports": supports}
    for name, operation in (("input", "input_gradient"), ("weight", "weight_gradient")):
        kernel = cl.torch_kernel(getattr(grad, f"conv2d_{name}"), autograd=False)
        yield f"torch conv2d_{name}", kernel, {"operation": operation, "supports": NOT_EMPTY}
    kernel = cl.torch_kernel(functional.conv2d, padding=["same", "valid", "numbers"])
    for precision in ("float", "half", "bfloat16"):
        yield (
            "torch conv2d, words",
            kernel,
            {"supports": NOT_EMPTY, "precision": precision, "bias": True},
        )


def onnx_checks():
    undilated = cl.Supports(without=["empty", "kernel_dilation"])
    for operator in ("Conv", "ConvTranspose"):
        for padding, supports in (
            ("numbers", None),
            (ONNX_WORDS, NOT_EMPTY),
            (ONNX_WORDS, undilated),
        ):
            kernel = cl.onnx_kernel(
                onnx_function(operator), transposed=operator != "Conv", padding=padding
            )
            title = f"onnxruntime {operator} {padding}" + " undilated" * (supports is undilated)
            yield title, kernel, {"supports": supports, "bias": True}


def onnx_integer_checks():
    for operator, output in (("QLinearConv", "uint8"), ("ConvInteger", "int32")):
        for weights in ("int8", "uint8"):
            options = {"quantization": cl.Quantization("uint8", weights, output)}
            options |= {"bias": output == "uint8", "supports": integer_libraries.NOT_EMPTY}
            yield f"onnxruntime {operator}", cl.onnx_kernel(onnx_function(operator)), options


def scipy_checks():
    plain = cl.Supports(only="batch")
    for function, method in (("correlate", "direct"), ("correlate", "fft"), ("convolve", "direct")):
        yield f"scipy {function} {method}", scipy_kernel(function, method), {"supports": plain}
    inexact = {"supports": plain, "precision": cl.Precision(inexact=True)}
    yield "scipy correlate fft", scipy_kernel("correlate", "fft"), inexact


if __name__ == "__main__":
    libraries = {"torch": torch_checks, "onnx": onnx_checks, "scipy": scipy_checks}
    libraries |= {"onnx-int8": onnx_integer_checks, "torch-int8": integer_libraries.torch_checks}
    libraries |= {"litert": integer_libraries.litert_checks}
    for library in sys.argv[1:] or libraries:
        for title, kernel, options in libraries[library]():
            verdict = cl.verify(kernel, progress=False, **options)
            print(title, verdict.headline, *verdict.findings(), sep="\n    ", flush=True)
