"""Small ONNX models as text, and rewrite tests on them."""

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

from harness.program import assert_same, convert, run, shape_of


def parse(text, opset=18):
    """`text` is one graph in ONNX's syntax, after a header only if it needs more than the standard opset."""
    if isinstance(text, onnx.ModelProto):
        return text
    if text.lstrip().startswith("<"):
        return onnx.parser.parse_model(text)
    version = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
    return onnx.parser.parse_model(f'<ir_version: {max(version, 4)}, opset_import: ["" : {opset}]>\n{text}')


def with_weights(text, opset=18, **weights):
    """A weight is an array, or a shape for seeded floats."""
    model = parse(text, opset)
    rng = np.random.default_rng(0)
    for name, weight in weights.items():
        array = rng.standard_normal(weight, np.float32) if isinstance(weight, tuple) else weight
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def saved(model, folder, name="model.onnx"):
    onnx.save(parse(model), folder / name)
    return folder / name


def random_inputs(model, sizes=None):
    """Floats of both signs, and integers 0 and 1. A symbolic size is 3 unless `sizes` names it."""
    rng = np.random.default_rng(0)
    inputs = {}
    for info in model.graph.input:
        dtype = helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        shape = [size if isinstance(size, int) else (sizes or {}).get(size, 3) for size in shape_of(info)]
        inputs[info.name] = np.asarray(
            rng.uniform(-2, 2, shape) if dtype.kind == "f" else rng.integers(0, 2, shape), dtype
        )
    return inputs


def _tensor(proto):
    array = numpy_helper.to_array(proto)
    values = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in array.ravel().tolist()]
    return f"{array.dtype}{list(array.shape)}{{{','.join(values)}}}"


def _attribute(proto, names):
    if proto.HasField("g"):
        return "{" + "; ".join(structure(proto.g, names)) + "}"
    value = helper.get_attribute_value(proto)
    return _tensor(value) if proto.HasField("t") else f"{value:.4g}" if proto.HasField("f") else str(value)


def structure(graph, outer=None):
    """One line for each node, with values numbered and constants spelled out, so that names don't count."""
    names = dict(outer or {})
    for info in graph.input:
        names[info.name] = info.name if outer is None else f"%{sum(name[0] == '%' for name in names.values())}"
    names |= {tensor.name: _tensor(tensor) for tensor in graph.initializer}
    lines = []
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            names[node.output[0]] = _tensor(node.attribute[0].t)
            continue
        attributes = ", ".join(sorted(f"{item.name}={_attribute(item, names)}" for item in node.attribute))
        lines.append(f"{node.op_type}<{attributes}>({', '.join(names[name] if name else '' for name in node.input)})")
        for name in filter(None, node.output):
            names[name] = f"%{sum(name[0] == '%' for name in names.values())}"
    return [*lines, f"return {', '.join(names[info.name] for info in graph.output)}"]


def check_rewrite(folder, before, after=None, *, opset=18, flags=(), inputs=None):
    """Optimising `before` gives `after` and the same values, and settles. With no `after`, nothing may change."""
    model = parse(before, opset)
    result = convert(saved(model, folder), folder / "once.onnx", *flags)
    found, wanted = structure(result.graph), structure(parse(after or before, opset).graph)
    assert found == wanted, "\n".join(["found:", *found, "wanted:", *wanted])
    inputs = inputs or random_inputs(model)
    assert_same(run(result, inputs), run(model, inputs))
    assert convert(folder / "once.onnx", folder / "twice.onnx", *flags) == result
