"""Runs 16-bit models in float32, with the rounding and the range of their own types."""

import onnx
from onnx import TensorProto, helper, numpy_helper

HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


def _widen(tensor):
    if tensor.data_type in HALVES:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype("float32"), tensor.name))


def _emulate(graph, rounds):
    types = {}
    for info in (*graph.input, *graph.value_info, *graph.output):
        tensor = info.type.tensor_type
        if info.type.HasField("sequence_type"):
            tensor = info.type.sequence_type.elem_type.tensor_type
        elif tensor.elem_type in HALVES:
            types[info.name] = tensor.elem_type
        if tensor.elem_type in HALVES:
            tensor.elem_type = TensorProto.FLOAT
    for tensor in graph.initializer:
        _widen(tensor)
    nodes = []
    for node in graph.node:
        nodes.append(node)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _emulate(attribute.g, rounds)
            elif attribute.HasField("t"):
                _widen(attribute.t)
            elif attribute.name in ("to", "dtype") and attribute.i in HALVES:
                attribute.i = TensorProto.FLOAT
        for index, name in enumerate(node.output):
            if rounds and name in types:
                node.output[index] = f"{name} exact"
                nodes.append(helper.make_node("Cast", [f"{name} exact"], [f"{name} rounded"], to=types[name]))
                nodes.append(helper.make_node("Cast", [f"{name} rounded"], [name], to=TensorProto.FLOAT))
    del graph.node[:]
    graph.node.extend(nodes)


def emulated(model, rounds=True):
    """Each node computes in float32, and its 16-bit results are rounded, as on hardware with wide accumulators."""
    model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    _emulate(model.graph, rounds)
    return model
