"""What simplifying must never do to a model."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from harness.onnx_text import check_rewrite, parse, random_inputs, saved, structure
from harness.program import assert_same, convert, netgraft, operators_of, run, shape_of
from harness.short_text import check_simplified, model_of


def simplified(model, folder, *flags):
    return convert(saved(model, folder), folder / "out.onnx", *flags)


@pytest.mark.parametrize(
    "grown", ["Tile([[1.0, 2.0]], [4096, 2048])", "Expand([[1.5]], [4096, 4096])", "ConstantOfShape([4096, 4096])"]
)
def test_a_large_result_stays_unfolded_but_its_shape_is_known(grown, tmp_path):
    result = simplified(model_of("", f"y = {grown}  y2 = Shape(y)"), tmp_path)
    assert operators_of(result) == [grown.split("(")[0]]
    assert structure(result.graph)[-1].endswith("int64[2]{4096,4096}")
    assert (tmp_path / "out.onnx").stat().st_size < 1000


def test_tied_weights_are_stored_once(tmp_path):
    model = model_of("int64[n] ids", "e = Gather(table, ids)  t = Transpose(table)  y = MatMul(e, t)")
    table = np.random.default_rng(0).normal(size=(500, 64)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    result = simplified(model, tmp_path)
    assert (tmp_path / "out.onnx").stat().st_size < 1.1 * table.nbytes
    assert_same(run(result, [[3, 499]]), run(model, [[3, 499]]))


@pytest.mark.parametrize(
    "weights",
    [
        "w = DequantizeLinear([[[[3]]]]:int8, 0.1, 0:int8)",
        "q = QuantizeLinear([[[[0.33]]]], 0.1, 0:int8)  w = DequantizeLinear(q, 0.1, 0:int8)",
    ],
)
def test_quantisation_survives(weights, tmp_path):
    check_simplified(tmp_path, "float[1,1,4,4] x", weights + "  y = Conv(x, w)")


@pytest.mark.parametrize("draw", ["RandomNormal<shape = [50]>()", "RandomUniformLike(x)", "Dropout(x, 0.5, True)"])
def test_random_operators_are_neither_folded_nor_merged(draw, tmp_path):
    result = simplified(model_of("float[50] x", f"a = {draw}  b = {draw}  y = Sub(a, b)"), tmp_path)
    assert operators_of(result) == [draw.split("(")[0].split("<")[0]] * 2 + ["Sub"]


def test_integer_division_folds_towards_zero(tmp_path):
    check_simplified(tmp_path, "int64[1] x", "t = Div([-7], 2)  y = Mul(x, t)", "y = Mul(x, [-3])")


def test_a_folded_bfloat16_product_keeps_its_type(tmp_path):
    model = model_of("", "a = Cast<to = 16>([1.5, 3.0])  y = Mul(a, a)")
    (product,) = simplified(model, tmp_path).graph.initializer
    assert product.data_type == TensorProto.BFLOAT16
    assert numpy_helper.to_array(product).astype(np.float32).tolist() == [2.25, 9]


def test_values_read_only_inside_a_region_stay(tmp_path):
    text = """g (float[2] x, bool c) => (float[2] y) <float[2] k = {{3, 4}}> {{
        e = Exp(x)  {outer}
        y = If(c) <then_branch = a () => (float[2] r) {{ r = Add({read}, k) }},
                   else_branch = b () => (float[2] s) {{ s = Neg({read}) }}> }}"""
    check_rewrite(tmp_path, text.format(outer="i = Identity(e)", read="i"), text.format(outer="", read="e"))


def test_an_inlined_branch_brings_its_weights_and_gives_up_clashing_names(tmp_path):
    before = """g (float[2] x) => (float[2] y) <bool c = {1}> {
        a = If(c) <then_branch = a () => (float[2] r) <float[2] k = {3, 4}> { t = Mul(x, k)  r = Sin(t) },
                   else_branch = b () => (float[2] s) { s = Neg(x) }>
        y = If(c) <then_branch = a () => (float[2] r) <float[2] k = {5, 6}> { t = Mul(a, k)  r = Cos(t) },
                   else_branch = b () => (float[2] s) { s = Neg(x) }> }"""
    after = """g (float[2] x) => (float[2] y) <float[2] k = {3, 4}, float[2] l = {5, 6}> {
        t = Mul(x, k)  a = Sin(t)  u = Mul(a, l)  y = Cos(u) }"""
    check_rewrite(tmp_path, before, after)


def test_a_squeeze_of_a_free_size_stays_an_if_until_that_is_fixed(tmp_path):
    text = """g (float[2,frames] x) => (float[2] y) <int64 one = {1}, int64[1] axes = {1}, int64[2] rows = {2, -1}> {
        s = Shape(x)  n = Gather(s, one)  c = Equal(n, one)
        t = If(c) <then_branch = a () => (float[] r) { r = Squeeze(x, axes) },
                   else_branch = b () => (float[] e) { e = Identity(x) }>
        u = Reshape(t, rows)  y = ReduceMax<keepdims = 0>(u, axes) }"""
    advice = netgraft("convert", saved(text, tmp_path), "-o", tmp_path / "free.onnx").stderr
    assert "frames" in advice and "TensorRT" in advice
    assert "If" in operators_of(onnx.load(tmp_path / "free.onnx"))
    assert "If" not in operators_of(simplified(text, tmp_path, "--input-shapes", "x:[2,1]"))


def weights_listed_as_inputs(ir_version):
    return parse(f"""<ir_version: {ir_version}, opset_import: ["" : 8]>
        g (float[2] x, float[2] w = {{1, 2}}) => (float[2] y) {{ t = Neg(w)  y = Mul(x, t) }}""")


def test_weights_that_had_to_be_listed_as_inputs_fold(tmp_path):
    result = simplified(weights_listed_as_inputs(3), tmp_path)
    assert operators_of(result) == ["Mul"]
    assert_same(run(result, {"x": np.float32([1, 1])}), [np.float32([-1, -2])])


def test_weights_that_can_be_overridden_stay_so(tmp_path):
    result = simplified(weights_listed_as_inputs(7), tmp_path)
    assert_same(run(result, {"x": np.float32([1, 1])}), [np.float32([-1, -2])])
    assert_same(run(result, {"x": np.float32([1, 1]), "w": np.float32([5, 6])}), [np.float32([-5, -6])])


def test_weights_that_can_be_overridden_are_frozen_on_request(tmp_path):
    result = simplified(weights_listed_as_inputs(7), tmp_path, "--freeze-weights")
    assert operators_of(result) == ["Mul"]
    assert [info.name for info in result.graph.input] == ["x"]
    assert_same(run(result, {"x": np.float32([1, 1])}), [np.float32([-1, -2])])


@pytest.mark.parametrize(
    ("producer", "version", "flags", "inputs"),
    [
        ("pytorch", "1.2", [], ["x"]),
        ("pytorch", "1.2", ["--no-optimize"], ["x", "w"]),
        ("pytorch", "1.2", ["--skip-passes", "listed-weights"], ["x", "w"]),
        ("pytorch", "1.3", [], ["x", "w"]),
        ("pytorch", "1.12.1", [], ["x", "w"]),
        ("other", "1.2", [], ["x", "w"]),
    ],
)
def test_weights_that_an_old_pytorch_listed_unasked_fold(producer, version, flags, inputs, tmp_path):
    model = weights_listed_as_inputs(4)
    model.producer_name, model.producer_version = producer, version
    assert [info.name for info in simplified(model, tmp_path, *flags).graph.input] == inputs


def test_free_sizes_keep_their_names(tmp_path):
    text = """g (float[batch,length,4] x) => (float[batch,length,2,2] y) <int64[2] tail = {2, 2}> {
        s = Shape<end = 2>(x)  t = Concat<axis = 0>(s, tail)  y = Reshape(x, t) }"""
    result = simplified(text, tmp_path)
    assert operators_of(result) == ["Reshape"]
    assert shape_of(result.graph.input[0]) == ["batch", "length", 4]
    assert shape_of(result.graph.output[0]) == ["batch", "length", 2, 2]


@pytest.mark.parametrize(("target", "stated"), [("-1, 2", None), ("0, 4", "batch")])
def test_inner_shapes_name_the_batch_unless_windows_are_merged_into_it(target, stated, tmp_path):
    text = f"""g (float[batch,2,2] x) => (float[?,?] y) <int64[2] t = {{{target}}}> {{
        a = Softmax(x)  b = Reshape(a, t)  y = Softmax<axis = 0>(b) }}"""
    result = simplified(text, tmp_path)
    assert [shape_of(info)[0] for info in result.graph.value_info] == [stated, stated]
    assert shape_of(result.graph.input[0])[0] == "batch"


def test_an_empty_batch_still_runs(tmp_path):
    body = "a = Shape<end = 2>(x)  h = Shape<start = 2, end = 3>(x)  w = Shape<start = 3>(x)  p = Mul(h, w)"
    model = model_of("float[n,2,h,w] x", body + "  s = Concat<axis = 0>(a, p)  y = Reshape(x, s)")
    inputs = random_inputs(model, {"n": 0})
    assert_same(run(simplified(model, tmp_path), inputs), run(model, inputs))


@pytest.mark.parametrize(
    ("name", "body"),
    [("no-ops", "t = Mul(x, 1.0)  y = Exp(t)"), ("shape-arithmetic", "t = Exp(x)  y = Shape(t)")],
)
def test_a_skipped_pass_leaves_its_nodes(name, body, tmp_path):
    check_simplified(tmp_path, "float[n] x", body, flags=["--skip-passes", name])
