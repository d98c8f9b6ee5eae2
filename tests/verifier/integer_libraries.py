"""Real libraries' 8-bit convolutions, as functions for the adapters. See `libraries.py`."""

import numpy as np

import convlab as cl

NOT_EMPTY = cl.Supports(rank=2, without="empty")


def torch_function(engine):
    import torch

    def conv2d(x, w, bias=None, *, q, stride, padding, dilation, groups):
        torch.backends.quantized.engine = engine
        x = torch._make_per_tensor_quantized_tensor(x, q.x_scale, q.x_zero_point)
        if np.ndim(q.w_scale):
            scales, zeros = torch.tensor(q.w_scale).double(), torch.tensor(q.w_zero_point).long()
            w = torch._make_per_channel_quantized_tensor(w, scales, zeros, 0)
        else:
            w = torch._make_per_tensor_quantized_tensor(w, q.w_scale, q.w_zero_point)
        if bias is not None:  # PyTorch takes it as real numbers
            bias = (bias * q.x_scale * torch.tensor(q.w_scale).double()).float()
        packed = torch.ops.quantized.conv2d_prepack(w, bias, stride, padding, dilation, groups)
        return torch.ops.quantized.conv2d(x, packed, q.y_scale, q.y_zero_point)

    return conv2d


def litert_function(resolver):
    """CONV_2D in int8, as a model of one operator. `resolver` names the kernels to use."""
    import flatbuffers
    from ai_edge_litert import interpreter
    from ai_edge_litert import schema_py_generated as schema

    def made(kind, **fields):
        table = getattr(schema, f"{kind}T")()
        vars(table).update(fields)
        return table

    def tensor(shape, kind, buffer, scale, zero_point):
        scales = np.ravel(scale).tolist()
        zeros = np.resize(zero_point, len(scales)).tolist()
        q = made("QuantizationParameters", scale=scales, zeroPoint=zeros)
        kind = getattr(schema.TensorType, kind)
        return made("Tensor", shape=list(shape), type=kind, buffer=buffer, quantization=q)

    def conv2d(x, w, bias, *, q, strides, dilations, auto_pad):
        options = made(
            "Conv2DOptions",
            padding=schema.Padding.VALID if auto_pad == "VALID" else schema.Padding.SAME,
            **dict(zip(("strideH", "strideW"), strides)),
            **dict(zip(("dilationHFactor", "dilationWFactor"), dilations)),
        )
        word = "valid" if auto_pad == "VALID" else "same"
        layer = cl.convolution(
            x.shape[1:3], w.shape[1:3], stride=strides, dilation=dilations, padding=word
        )
        tensors = [
            tensor(x.shape, "INT8", 0, q.x_scale, q.x_zero_point),
            tensor(w.shape, "INT8", 1, q.w_scale, 0),
            tensor(bias.shape, "INT32", 2, q.x_scale * q.w_scale, 0),
            tensor((len(x), *layer.output_field, len(w)), "INT8", 0, q.y_scale, q.y_zero_point),
        ]
        kind, code = schema.BuiltinOptions.Conv2DOptions, schema.BuiltinOperator.CONV_2D
        operator = made(
            "Operator",
            inputs=[0, 1, 2],
            outputs=[3],
            builtinOptionsType=kind,
            builtinOptions=options,
        )
        model = made(
            "Model",
            version=3,
            operatorCodes=[
                made("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code, version=3)
            ],
            subgraphs=[
                made("SubGraph", tensors=tensors, inputs=[0], outputs=[3], operators=[operator])
            ],
            buffers=[
                made("Buffer"),
                *(made("Buffer", data=a.ravel().view(np.uint8)) for a in (w, bias)),
            ],
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        runner = interpreter.Interpreter(
            model_content=bytes(builder.Output()),
            experimental_op_resolver_type=interpreter.OpResolverType[resolver],
        )
        runner.allocate_tensors()
        runner.set_tensor(0, x)
        runner.invoke()
        return runner.get_tensor(3)

    return conv2d


def torch_checks():
    scheme = cl.Quantization(per_channel=True, symmetric=True)
    for engine in ("x86", "qnnpack"):
        options = {"quantization": scheme, "supports": NOT_EMPTY}
        yield f"torch quantized {engine}", cl.torch_kernel(torch_function(engine)), options


def litert_checks():
    for resolver, rounding in (("BUILTIN_REF", "tflite_double"), ("AUTO", "half_even")):
        scheme = cl.Quantization("int8", "int8", "int8", True, rounding, symmetric=True)
        kernel = cl.onnx_kernel(
            litert_function(resolver), channels_last=True, padding=["valid", "same"]
        )
        options = {"quantization": scheme, "supports": NOT_EMPTY, "bias": True}
        yield f"LiteRT {resolver}", kernel, options
