"""Models that are float16 or bfloat16 already: running them, widening them, and the kernels that a CPU lacks."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from harness.onnx_text import parse, saved
from harness.program import assert_same, checked, convert, netgraft, netgraft_json, refusal, run, session_for
from harness.random_graphs import random_model
from harness.seeds import seeds

CODES = {"float16": TensorProto.FLOAT16, "bfloat16": TensorProto.BFLOAT16}
NUMPY = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16, "float": np.float32}
both_types = pytest.mark.parametrize("dtype", CODES)
HEADER = '<ir_version: 10, opset_import: ["" : 22, "local" : 1]>'

# Each takes h to r, by way of (h + big) - big and a square.
WORK = "t = Add (h, big) d = Sub (t, big) {} = Mul (d, d)"
PLACES = {
    "graph": WORK.format("r"),
    "branch": f"""s = Size (h) c = Cast <to = 9> (s)
        r = If (c) <then_branch = a () => (T[4] p) {{ {WORK.format("p")} }},
                  else_branch = b () => (T[4] q) {{ q = Neg (h) }}>""",
    "loop": f"""n = Size (big) r = Loop (n, "", h) <body = b (int64 i, bool go, T[4] u) => (bool on, T[4] p) {{
                on = Identity (go) {WORK.format("p")} }}>""",
    "function": "r = local.Work (h, big)",
}
X = np.array([0.3, 1.7, 300, -5.26], np.float32)


def working(place, dtype):
    text = f"""{HEADER} g (float[4] x) => (float[4] y) {{ h = Cast <to = {CODES[dtype]}> (x)
        {PLACES[place]} y = Cast <to = 1> (r) }}
        <domain: "local", opset_import: ["" : 22]> Work (h, big) => (r) {{ {WORK.format("r")} }}"""
    model = parse(text.replace("T[", f"{dtype}["))
    model.graph.initializer.append(numpy_helper.from_array(np.array(64, NUMPY[dtype]), "big"))
    return model


def types_in(model):
    found = set()

    def visit(graph):
        found.update(info.type.tensor_type.elem_type for info in (*graph.input, *graph.value_info, *graph.output))
        found.update(tensor.data_type for tensor in graph.initializer)
        for attribute in (attribute for node in graph.node for attribute in node.attribute):
            if attribute.HasField("g"):
                visit(attribute.g)

    visit(onnx.shape_inference.infer_shapes(model, strict_mode=True).graph)
    return found


@both_types
@pytest.mark.parametrize("place", PLACES)
def test_run_rounds_after_every_node(place, dtype, tmp_path):
    big = NUMPY[dtype](64)
    source = saved(working(place, dtype), tmp_path)
    for x in X[:3]:
        with np.errstate(over="ignore"):
            d = (x.astype(NUMPY[dtype]) + big) - big
            wanted = float(d * d)
        np.save(tmp_path / "x.npy", np.full(4, x))
        [y] = netgraft_json("run", source, "--load-inputs", tmp_path / "x.npy")["outputs"]
        assert y["non_finite"] == 4 if np.isinf(wanted) else y["max"] == wanted


def test_run_agrees_with_the_reference_evaluator_bit_for_bit(tmp_path):
    text = """g (float16[999] x) => (float16[999] y, float16[999] x) {
        a = Mul (x, x) w = Cast <to = 1> (a) h = Cast <to = 10> (w) b = Add (h, x) c = Div (b, a) y = Sub (c, x) }"""
    source = saved(text, tmp_path)
    x = np.random.default_rng(0).uniform(0.5, 20, 999).astype(np.float16)
    np.save(tmp_path / "x.npy", x)
    [wanted, _] = ReferenceEvaluator(parse(text)).run(None, {"x": x})
    stored = parse("g (float16[999] x) => (float16[999] y, float16[999] x) { y = Identity (wanted) }")
    stored.graph.initializer.append(numpy_helper.from_array(wanted, "wanted"))
    exactly = ["--load-inputs", tmp_path / "x.npy", "--atol", 0, "--rtol", 0]
    netgraft("compare", source, saved(stored, tmp_path, "stored.onnx"), *exactly)


def test_the_check_sees_an_overflow(tmp_path):
    text = "g (float[2,2] x) => (float[2,2] y) <float[2,2] w = {2,1,1,2}> { a = MatMul (x, w) y = Softmax (a) }"
    source = saved(text, tmp_path)
    result = checked(source, tmp_path, "--fp16", "--val-range", "[30000,40000]", status=1)
    assert "NaN or infinite" in result["outputs"][0]["objection"]


@both_types
@pytest.mark.parametrize("flags", [[], ["--no-optimize"]])
@pytest.mark.parametrize("place", PLACES)
def test_fp32_widens_everything(place, dtype, flags, tmp_path):
    result = convert(saved(working(place, dtype), tmp_path), tmp_path / "wide.onnx", "--fp32", *flags)
    assert not types_in(result) & set(CODES.values())
    np.testing.assert_allclose(run(result, [X])[0], X * X, rtol=1e-4)


def network(dtype):
    text = """g (T[N,4] x, T[4] b) => (T[N,4] y, T[N,4] noise) {
        s = Shape (x) f = ConstantOfShape (s) k = Constant () a = MatMul (x, w) c = Add (a, b)
        m = Mul (c, k) e = Add (m, f)
        l = SequenceConstruct (e) y = ConcatFromSequence <axis = 0> (l) noise = EyeLike <dtype = CODE> (x) }"""
    model = parse(text.replace("T[", f"{dtype}[").replace("CODE", str(CODES.get(dtype, 1))), 22)
    for node, value in zip(model.graph.node[1:3], ([2], 0.5), strict=True):
        node.attribute.append(helper.make_attribute("value", numpy_helper.from_array(np.array(value, NUMPY[dtype]))))
    for name, value in {"w": np.arange(16).reshape(4, 4) / 8, "b": np.arange(4)}.items():
        model.graph.initializer.append(numpy_helper.from_array(value.astype(NUMPY[dtype]), name))
    return model


@pytest.mark.parametrize(("dtype", "flag"), [("float16", "--fp32"), ("bfloat16", "--fp32"), ("bfloat16", "--fp16")])
def test_inputs_outputs_defaults_and_attributes_follow(dtype, flag, tmp_path):
    result = convert(saved(network(dtype), tmp_path), tmp_path / "out.onnx", flag)
    assert CODES[dtype] not in types_in(result) and (TensorProto.FLOAT16 in types_in(result)) == (flag == "--fp16")
    inputs = {"x": np.random.default_rng(0).uniform(0, 1, (3, 4)).astype(np.float32)}
    for got, wanted in zip(run(result, inputs), run(network("float"), inputs), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-3 if flag == "--fp16" else 1e-6, strict=True)


def test_bf16_converts_float16_and_keeps_its_interface(tmp_path):
    model = network("float16")
    result = convert(saved(model, tmp_path), tmp_path / "out.onnx", "--bf16")
    assert {tensor.name: tensor.data_type for tensor in result.graph.initializer}["w"] == TensorProto.BFLOAT16
    assert (list(result.graph.input), list(result.graph.output)) == (list(model.graph.input), list(model.graph.output))


@pytest.mark.parametrize(("dtype", "flag"), [("float16", "--fp32"), ("bfloat16", "--fp32"), ("bfloat16", "--fp16")])
def test_a_widened_model_passes_the_check(dtype, flag, tmp_path):
    assert checked(saved(network(dtype), tmp_path), tmp_path, flag)["match"]


@pytest.mark.parametrize("stated", ["<float16[4] t>", ""])
def test_an_unknown_operator_keeps_its_types(stated, tmp_path):
    text = f"""{HEADER} g (float16[4] x) => (float16[4] y) {stated} {{
        a = Neg (x) t = local.Plugin (a) y = Add (t, a) }}"""
    done = netgraft("convert", saved(text, tmp_path), "-o", tmp_path / "out.onnx", "--fp32")
    assert "'local.Plugin'" in done.stderr
    result = onnx.load(tmp_path / "out.onnx")
    body = "Plugin (a) => (t) <> { h = Constant <value = float16 {16384}> () t = Mul (a, h) }".replace("<> ", "")
    result.functions.append(onnx.parser.parse_function(f'<domain: "local", opset_import: ["" : 22]> {body}'))
    np.testing.assert_allclose(run(result, [X])[0], -3 * X, rtol=2e-3, strict=True)


def retype(graph, dtype):
    """Rounds the constants to float16, and makes the graph compute in `dtype`."""
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    for node in graph.node:
        if node.op_type == "SequenceEmpty" and not node.attribute:
            node.attribute.append(helper.make_attribute("dtype", TensorProto.FLOAT))
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_type == TensorProto.FLOAT:
            rounded = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(rounded.astype(dtype), tensor.name))
    for info in (*graph.input, *graph.output):
        if info.type.tensor_type.elem_type == TensorProto.FLOAT:
            info.type.tensor_type.elem_type = code
    for attribute in attributes:
        if attribute.HasField("g"):
            retype(attribute.g, dtype)
        elif attribute.name in ("to", "dtype") and attribute.i in (TensorProto.FLOAT, TensorProto.FLOAT16):
            attribute.i = code


@pytest.mark.parametrize("seed", seeds(20))
def test_a_random_float16_graph_widens_to_its_float32_twin(seed, tmp_path):
    (half, feeds), (single, _) = random_model(seed), random_model(seed)
    retype(half.graph, np.float16)
    retype(single.graph, np.float32)
    source = saved(half, tmp_path)
    result = convert(source, tmp_path / "wide.onnx", "--fp32")
    assert TensorProto.FLOAT16 not in types_in(result)
    for feed in feeds:
        assert_same(run(result, feed), run(single, feed))
    np.savez(tmp_path / "inputs.npz", **{name: x.astype(np.float16) for name, x in feeds[0].items()})
    outputs = netgraft_json("run", source, "--load-inputs", tmp_path / "inputs.npz")["outputs"]
    assert [(y["dtype"], y["shape"]) for y in outputs] == [("float16", list(y.shape)) for y in run(single, feeds[0])]


def test_bad_requests(tmp_path):
    source, target = saved(network("float16"), tmp_path), tmp_path / "out.onnx"
    assert "exclude" in refusal(source, target, "--fp32", "--fp16", status=2)
    assert "goes with" in refusal(source, target, "--fp32", "--keep-fp32", "MatMul", status=2)


@pytest.mark.parametrize("place", PLACES)
def test_the_summary_names_missing_kernels_and_the_way_out(place, tmp_path):
    source, target = saved(working(place, "bfloat16"), tmp_path), tmp_path / "out.onnx"
    summary = netgraft("convert", source, "-o", target, "--no-optimize").stdout
    assert "no CPU kernel for Add, Sub, Mul" in summary.replace("Neg, ", "") and "--fp32" in summary
    with pytest.raises(NoKernel):
        session_for(target)
    assert "kernel" not in netgraft("convert", source, "-o", target, "--fp32").stdout


NODES = [
    "Abs (x)", "Add (x, x)", "Clip (x, low)", "Conv (x, x)", "CumSum (x, axis)", "Div (x, x)", "Erf (x)",
    "Expand (x, shape)", "Gelu (x)", "MatMul (x, x)", "Max (x, x)", "Mod <fmod = 1> (x, x)", "Neg (x)", "Pad (x, pads)",
    "ReduceMax (x)", "ReduceProd (x)", "Relu (x)", "Sign (x)", "Softmax (x)", "Tile (x, shape)", "Transpose (x)",
    "Trilu (x)", "Where (c, x, x)",
]  # fmt: skip


@pytest.mark.parametrize("dtype", ["float", "float16", "bfloat16", "double", "int64", "int32", "int16", "bool"])
def test_missing_kernels_are_those_that_the_runtime_lacks(dtype, tmp_path):
    def model_of(nodes):
        outputs = ", ".join(f"{dtype}[A{i},B{i},C{i}] y{i}" for i in range(len(nodes)))
        body = " ".join(f"y{i} = {node}" for i, node in enumerate(nodes))
        inputs = f"{dtype}[2,2,2] x, {dtype} low, int64 axis, int64[3] shape, int64[6] pads, bool[2] c"
        return parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", 20)

    valid, lacking = [], set()
    for node in NODES:
        try:
            onnx.checker.check_model(model_of([node]), full_check=True)
            valid.append(node)
            session_for(model_of([node]))
        except onnx.shape_inference.InferenceError:
            pass
        except NoKernel:
            lacking.add(node.split()[0])
    result = netgraft_json("convert", saved(model_of(valid), tmp_path), "-o", tmp_path / "out.onnx", "--no-optimize")
    assert {kernel["op"] for kernel in result["missing_cpu_kernels"]} == lacking
