"""--fp16 and --bf16.

ONNX Runtime's CPU provider computes many float16 nodes in float32 without rounding between them, and has few bfloat16
kernels. So 16 bits are emulated: every value that the model declares as such is rounded to it.
"""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness.half import emulated
from harness.onnx_text import parse, random_inputs, saved
from harness.program import convert, netgraft, operators_of, refusal, run

FLOAT, HALF, BRAIN = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16
# The flag, the type, and a few of its roundings.
FORMATS = [("--fp16", HALF, 4e-3), ("--bf16", BRAIN, 3e-2)]
both_formats = pytest.mark.parametrize(("flag", "dtype", "tolerance"), FORMATS, ids=["fp16", "bf16"])


def with_weights(text, opset=22, **shapes):
    model = parse(text, opset)
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(rng.uniform(-0.5, 0.5, shape).astype(np.float32), name))
    return model


def result_types(model):
    """The type of the first result of each node of the main graph, by operator."""
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    types = {info.name: info.type.tensor_type.elem_type for info in (*graph.value_info, *graph.output)}
    found = {}
    for node in graph.node:
        found.setdefault(node.op_type, []).append(types[node.output[0]])
    return found


def reduced(folder, model, *flags, inputs=None, tolerance=4e-3):
    """Converts, and compares the interface and the values. The error is relative to each output's largest value."""
    result = convert(saved(model, folder), folder / "out.onnx", *flags)
    assert (list(result.graph.input), list(result.graph.output)) == (list(model.graph.input), list(model.graph.output))
    inputs = inputs or random_inputs(model)
    for candidate in [emulated(result)] + ([result] if "--fp16" in flags else []):
        for got, wanted in zip(run(candidate, inputs), run(model, inputs), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max(), equal_nan=False)
    return result


def network():
    text = """g (float[N,3,8,8] x) => (float[N,5] y) {
        [first] a = Conv (x, w) b = Relu (a) [second] c = Conv (b, v) d = Flatten (c) y = MatMul (d, u) }"""
    return with_weights(text, w=(4, 3, 3, 3), v=(2, 4, 3, 3), u=(32, 5))


@both_formats
def test_layers_and_weights_are_reduced(tmp_path, flag, dtype, tolerance):
    result = reduced(tmp_path, network(), flag, tolerance=tolerance)
    assert operators_of(result) == ["Cast", "Conv", "Relu", "Conv", "Flatten", "MatMul", "Cast"]
    assert {tensor.data_type for tensor in result.graph.initializer} == {dtype}


@both_formats
def test_weights_round_to_nearest_even(tmp_path, flag, dtype, tolerance):
    bits = np.random.default_rng(0).integers(0x32000000, 0x45000000, 1 << 15, dtype=np.uint32)
    ties = [bits & 0xFFFFF000, bits & 0xFFFF8000]
    table = np.concatenate([bits, bits | 0x80000000, *ties]).view(np.float32)
    model = parse("g (int64[3] i) => (float[3] y) { y = Gather (table, i) }", 22)
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    (stored,) = convert(saved(model, tmp_path), tmp_path / "out.onnx", flag).graph.initializer
    assert stored.raw_data == table.astype(helper.tensor_dtype_to_np_dtype(dtype)).tobytes()


def test_the_emulation_overflows_and_rounds():
    text = "g (float[2] x) => (float[2] y) {{ h = Cast <to = {}> (x) s = Mul (h, h) y = Cast <to = 1> (s) }}"
    x = np.array([300, 1 + 2**-9], np.float32)
    assert run(emulated(parse(text.format(HALF))), [x])[0].tolist() == [np.inf, 1 + 2**-8]
    assert run(emulated(parse(text.format(BRAIN))), [x])[0].tolist() == [90112, 1]


@pytest.mark.parametrize("square", ["Pow (d, two)", "Mul (d, d)"])
@pytest.mark.parametrize(("center", "spread"), [(300, 1), (0, 300)])
def test_hand_built_layer_norm(tmp_path, square, center, spread):
    text = f"""g (float[4,16] x) => (float[4,8] y) <float two = {{2}}, float eps = {{1e-12}}> {{
        m = ReduceMean <axes = [-1]> (x) d = Sub (x, m) s = {square} v = ReduceMean <axes = [-1]> (s)
        e = Add (v, eps) r = Sqrt (e) n = Div (d, r) y = MatMul (n, w) }}"""
    x = np.random.default_rng(0).normal(center, spread, (4, 16)).astype(np.float32)
    x[0] = center
    types = result_types(reduced(tmp_path, with_weights(text, 13, w=(16, 8)), "--fp16", inputs={"x": x}))
    assert (types[square[:3]], types["ReduceMean"], types["MatMul"]) == ([FLOAT], [FLOAT, FLOAT], [HALF])


MASKS = {
    "product": "f = Cast <to = 1> (keep) hidden = Sub (one, f) m = Mul (hidden, low) t = Add (s, m)",
    "choice": "t = Where (keep, s, low)",
    "twice": "m = Where (keep, zero, low) a = Add (s, m) b = Add (a, m) t = Max (b, low)",
}


@both_formats
@pytest.mark.parametrize("mask", MASKS)
def test_attention_mask_with_a_row_fully_masked(tmp_path, mask, flag, dtype, tolerance):
    text = f"""g (float[3,8] x, bool[3,4] keep) => (float[3,4] p)
        <float one = {{1}}, float zero = {{0}}, float low = {{-3.4028234e38}}> {{
        s = MatMul (x, w) {MASKS[mask]} p = Softmax (t) }}"""
    model = with_weights(text, w=(8, 4))
    inputs = random_inputs(model) | {"keep": np.array([[1, 1, 1, 1], [1, 0, 1, 0], [0, 0, 0, 0]], bool)}
    if (mask, dtype) == ("product", HALF):
        # Float32 rounds a masked score away altogether, and here ONNX Runtime's float16 doesn't. It must be no NaN.
        inputs["x"][2] = 0
    result = reduced(tmp_path, model, flag, inputs=inputs, tolerance=tolerance)
    assert result_types(result)["Softmax"] == [dtype]
    lowest = min(float(numpy_helper.to_array(tensor).min()) for tensor in result.graph.initializer)
    assert {HALF: -65504 / 3, BRAIN: -1e38}[dtype] < lowest < -1e4


def test_resize_scales_and_a_cast_to_float(tmp_path):
    text = """g (uint8[1,3,8,8] image, float[1,4,1,1] x) => (float[1,4,9,9] y) <float[4] scales = {1,1,1.5001,1.5001}> {
        f = Cast <to = 1> (image) a = Conv (f, w) b = Resize <mode = "linear"> (a, "", scales) y = Add (b, x) }"""
    result = reduced(tmp_path, with_weights(text, 18, w=(4, 3, 3, 3)), "--fp16")
    (resize,) = (node for node in result.graph.node if node.op_type == "Resize")
    assert {tensor.name: tensor.data_type for tensor in result.graph.initializer}[resize.input[2]] == FLOAT
    types = result_types(result)
    assert (types["Conv"], types["Resize"], types["Cast"]) == ([HALF], [HALF], [HALF, FLOAT])


HAZARDS = {
    "exponential": "k = Constant <value_float = 8.0> () b = Mul (a, k) e = Exp (b) s = ReduceSum (e) h = Div (e, s)",
    "large factor": "k = Constant <value_float = 1e6> () r = Relu (a) b = Mul (r, k) c = Abs (b) h = Sqrt (c)",
    "tiny epsilon": """k = Constant <value_float = 1e-10> () b = Relu (a) c = Add (b, k) h = Log (c)""",
    "norm": """k = Constant <value_float = 200.0> () b = Mul (a, k) q = Mul (b, b) s = ReduceSum (q) r = Sqrt (s)
               h = Div (b, r)""",
    "positions": """p = Constant <value_ints = [4097, 30001, 70001, 5]> () z = Add (p, i) f = Cast <to = 1> (z)
                    s = Sin (f) h = Mul (a, s)""",
    "running total": """n = Constant <value_int = 5000> () d = Sigmoid (a) k = Constant <value_float = 1e-3> ()
        t = Loop (n, "", d) <body = b (int64 j, bool go, float[3,4] u) => (bool on, float[3,4] next) {
          on = Identity (go) next = Add (u, d) }> h = Mul (t, k)""",
}


@pytest.mark.parametrize("name", HAZARDS)
def test_hazards_stay_float32_between_reduced_layers(tmp_path, name):
    text = f"g (float[3,8] x, int64 i) => (float[3,4] y) {{ a = MatMul (x, w) {HAZARDS[name]} y = MatMul (h, v) }}"
    result = reduced(tmp_path, with_weights(text, w=(8, 4), v=(4, 4)), "--fp16", tolerance=1e-2)
    assert result_types(result)["MatMul"][0] == HALF


def test_a_weight_out_of_range_keeps_its_layer_in_float32(tmp_path):
    model = network()
    model.graph.initializer[2].CopyFrom(numpy_helper.from_array(np.full((32, 5), 1e6, np.float32), "u"))
    types = result_types(reduced(tmp_path, model, "--fp16"))
    assert (types["Conv"], types["MatMul"]) == ([HALF, HALF], [FLOAT])


@both_formats
def test_branches_loops_and_functions(tmp_path, flag, dtype, tolerance):
    text = """<ir_version: 10, opset_import: ["" : 22, "local" : 1]>
        g (float[3,4] x, bool c) => (float[3,4] y) <int64 n = {2}> {
          a = If (c) <then_branch = t () => (float[3,4] p) { p = local.Layer (x, w) },
                      else_branch = e () => (float[3,4] q) { q = MatMul (x, w) }>
          y = Loop (n, "", a) <body = b (int64 i, bool go, float[3,4] s) => (bool on, float[3,4] r) {
            on = Identity (go) r = local.Layer (s, w) }> }
        <domain: "local", opset_import: ["" : 22]> Layer (x, w) => (y) { m = MatMul (x, w) y = Tanh (m) }"""
    model = with_weights(text, w=(4, 4))
    for condition in (False, True):
        result = reduced(tmp_path, model, flag, inputs=random_inputs(model) | {"c": condition}, tolerance=tolerance)
    assert {tensor.data_type for tensor in result.graph.initializer} == {dtype, TensorProto.INT64}


def test_unknown_operators_keep_their_types(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 18, "com.microsoft" : 1]>
        g (float[3,4] x) => (float[3,4] y) { a = MatMul (x, w) y = com.microsoft.Gelu (a) }"""
    result = reduced(tmp_path, with_weights(text, w=(4, 4)), "--fp16")
    assert operators_of(result) == ["Cast", "MatMul", "Cast", "Gelu"]


def test_a_second_run_changes_no_type(tmp_path):
    once = reduced(tmp_path, network(), "--fp16")
    assert result_types(convert(tmp_path / "out.onnx", tmp_path / "twice.onnx", "--fp16")) == result_types(once)


@pytest.mark.parametrize(
    ("kept", "convolutions", "product"),
    [(["second"], [HALF, FLOAT], HALF), (["Conv"], [FLOAT, FLOAT], HALF), (["a", "y"], [FLOAT, HALF], FLOAT)],
)
def test_keep_fp32(tmp_path, kept, convolutions, product):
    types = result_types(reduced(tmp_path, network(), "--fp16", "--keep-fp32", *kept))
    assert (types["Conv"], types["MatMul"]) == (convolutions, [product])


def test_bad_requests(tmp_path):
    source, target = saved(network(), tmp_path), tmp_path / "out.onnx"
    assert "'second'" in refusal(source, target, "--fp16", "--keep-fp32", "secnod")
    assert "goes with" in refusal(source, target, "--keep-fp32", "Conv", status=2)
    assert "exclude" in refusal(source, target, "--fp16", "--bf16", status=2)
    assert "--opset 13" in refusal(source, target, "--bf16", "--opset", 11)
    assert "'Conv' can't be bfloat16" in netgraft("convert", source, "-o", target, "--bf16", "--opset", 18).stderr
