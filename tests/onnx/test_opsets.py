"""Moving whole models between opsets: the changes of meaning, regions, functions, and what is refused."""

import numpy as np
import onnx
import pytest

from harness.onnx_text import parse, random_inputs, saved
from harness.program import assert_same, convert, netgraft, operators_of, refusal, run


def move(folder, model, opset):
    result = convert(saved(model, folder), folder / "moved.onnx", "--opset", opset, "--no-optimize")
    assert result.opset_import[0].version == opset
    return result


def check_move(folder, text, source, target, inputs=None):
    model = parse(text, source)
    result = move(folder, model, target)
    inputs = inputs or random_inputs(model)
    assert_same(run(result, inputs), run(model, inputs))
    return result


def refused(folder, text, source, target):
    return refusal(saved(parse(text, source), folder), folder / "refused.onnx", "--opset", target, "--no-optimize")


def test_softmax_still_sums_over_the_channels_alone(tmp_path):
    text = "g (float[1,3,4,4] x) => (float[1,3,4,4] y) { y = Softmax<axis=1>(x) }"
    model = check_move(tmp_path, text, 13, 11)
    np.testing.assert_allclose(run(model, random_inputs(model))[0].sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
def test_old_softmax_still_runs_over_all_later_axes(op, tmp_path):
    check_move(tmp_path, f"g (float[N,3,M] x) => (float[N,3,M] y) {{ y = {op}(x) }}", 11, 13)


@pytest.mark.parametrize("opset", [9, 17, 19])
def test_average_counts_declared_padding_but_not_overhang(opset, tmp_path):
    text = """g (float[1,1,H,W] x) => (float[1,1,?,?] y) {
      y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1, count_include_pad=1>(x) }"""
    (y,) = run(move(tmp_path, parse(text, 22), opset), [np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)])
    assert y.shape == (1, 1, 3, 3)
    assert y[0, 0, -1, -1] == 4


def test_duplicate_indices_accumulate_without_a_reduction_attribute(tmp_path):
    text = (
        """g (float[3] x, int64[3] i, float[3] u) => (float[3] y) { y = ScatterElements<reduction="add">(x, i, u) }"""
    )
    (y,) = run(move(tmp_path, parse(text, 16), 13), [np.zeros(3, np.float32), [0, 0, 1], np.float32([1, 2, 4])])
    assert y.tolist() == [3, 4, 0]


def test_the_first_resize_stays_asymmetric(tmp_path):
    text = """g (float[1,1,1,4] x) => (float[1,1,1,8] y) <float[4] s = {1,1,1,2}> { y = Resize<mode="linear">(x, s) }"""
    (y,) = run(move(tmp_path, parse(text, 10), 13), [np.float32([[[[0, 1, 2, 3]]]])])
    assert y.ravel().tolist() == [0, 0.5, 1, 1.5, 2, 2.5, 3, 3]


@pytest.mark.parametrize("target", [11, 18])
def test_the_first_resize_rounds_up_only_where_it_shrinks(target, tmp_path):
    text = "g (float[1,1,5,7] x, float[4] s) => (float[?,?,?,?] y) { y = Resize(x, s) }"
    inputs = {"x": np.arange(35, dtype=np.float32).reshape(1, 1, 5, 7), "s": np.float32([1, 1, 1.7, 0.6])}
    check_move(tmp_path, text, 10, target, inputs)


def test_old_roi_align_keeps_its_coordinates(tmp_path):
    text = """g (float[1,2,8,8] x) => (float[1,2,2,2] y) <float[1,4] r = {1,1.5,6,5}, int64[1] i = {0}> {
      y = RoiAlign<output_height=2, output_width=2>(x, r, i) }"""
    assert b"output_half_pixel" in check_move(tmp_path, text, 10, 16).SerializeToString()
    assert "half_pixel" in refused(tmp_path, text, 16, 10)


OLD_MODEL = """g (float[N,2,4,4] x) => (float[N,?] y, int64[N,2] i, float[N,2,4,4] z)
  <float[2,4,4] p = {SLOPES}> {
  a = Upsample<scales=[1.0,1.0,2.0,1.5], mode="linear">(x)
  b = Pad<pads=[0,0,1,0,0,0,0,2], value=0.5>(a)
  c = Clip<min=-1.0>(b)
  d = Slice<starts=[1], ends=[-1], axes=[2]>(c)
  e, f = Split<axis=3, split=[3,5]>(d)
  s = ReduceSum<axes=[1]>(f)
  m = ReduceMax<axes=[3], keepdims=0>(s)
  q = Squeeze<axes=[1]>(m)
  r = Dropout<ratio=0.3>(q)
  y, i = TopK<k=2>(r)
  z = BatchNormalization<spatial=0>(x, p, p, p, p)
}""".replace("SLOPES", ",".join(str(1 + index / 8) for index in range(32)))


@pytest.mark.parametrize("target", range(8, 26))
def test_attributes_of_opset_7_become_inputs(target, tmp_path):
    check_move(tmp_path, OLD_MODEL, 7, target)


@pytest.mark.parametrize("target", [7, 8])
def test_a_plain_network_reaches_the_oldest_opsets(target, tmp_path):
    text = """g (float[N,2,4,4] x) => (float[N,2] y) <float[4] s = {1,1,2,2}, int64[2] a = {-1,-2}, float k = {6}> {
      b = Resize(x, , s)  c = HardSwish(b)  d = Clip(c, , k)  e = ReduceMean<keepdims=0>(d, a)  y = Softmax(e) }"""
    check_move(tmp_path, text, 23, target)


def test_the_first_scan_runs_for_each_entry_of_the_batch(tmp_path):
    text = """g (float[2,3] s, float[2,4,3] x) => (float[2,3] t, float[2,4,3] y) {
      t, y = Scan<num_scan_inputs=1, directions=[1],
        body = b (float[3] sum, float[3] term) => (float[3] next, float[3] out) {
        next = Add(sum, term)  out = Clip<min=0.0>(next) }>("", s, x) }"""
    check_move(tmp_path, text, 8, 13)


def test_regions_are_moved(tmp_path):
    text = """g (float[2,3] x, bool c) => (float[2,3] y) <int64 n = {2}, bool go = {1}, int64[1] axes = {-1}> {
      y = Loop<body = b (int64 i, bool on, float[2,3] v) => (bool still, float[2,3] w) {
        still = Identity(on)
        w = If<then_branch = t () => (float[2,3] p) { p = Gelu(v) },
               else_branch = e () => (float[2,3] q) { m = ReduceMean(v, axes)  q = Sub(x, m) }>(c) }>(n, go, x) }"""
    for condition in (True, False):
        check_move(tmp_path, text, 20, 9, {"x": np.float32([[1, -2, 3], [0, 5, -1]]), "c": condition})


def with_function(body, call="y = local.F(x)", result="float"):
    return f"""<ir_version: 10, opset_import: ["" : 21, "local" : 1]>
      g (float[2,3] x) => ({result}[?,?] y) {{ {call} }}
      <domain: "local", opset_import: ["" : 21]> F <axis> (a) => (b) {{ {body} }}"""


def test_a_function_is_moved_where_it_stands(tmp_path):
    text = with_function("k = Constant<value_ints=[1]>()  m = ReduceMean(a, k)  b = Mish(m)")
    result = check_move(tmp_path, text, 21, 11)
    assert operators_of(result) == ["F"]
    assert result.functions[0].opset_import[0].version == 11


@pytest.mark.parametrize(
    "text",
    [
        with_function("b = Gelu(a)"),
        with_function("b = Softmax<axis: int = @axis>(a)", "y = local.F<axis=0>(x)"),
        with_function("f = Floor(a)  b = Equal(a, f)", result="bool"),
    ],
    ids=["type", "attribute", "type that the target lacks"],
)
def test_a_function_is_inlined_if_the_move_depends_on_the_call(text, tmp_path):
    assert not check_move(tmp_path, text, 21, 10).functions


def test_unknown_operators_and_other_domains_pass_through(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17, "acme" : 3]>
      g (float[2] x) => (float[2] y) <float[2] a, float[2] b> {
        a = acme.Gelu<k=1>(x)  b = HardSwish(a)  y = Plugin(b) }"""
    source, target = saved(text, tmp_path), tmp_path / "moved.onnx"
    netgraft("convert", source, "-o", target, "--opset", 11)
    result = onnx.load(target)
    assert operators_of(result) == ["Gelu", "HardSigmoid", "Mul", "Plugin"]
    assert [(entry.domain, entry.version) for entry in result.opset_import] == [("", 11), ("acme", 3)]


def test_a_plugin_does_not_turn_into_the_standard_operator_of_its_name(tmp_path):
    assert "taken for it" in refused(tmp_path, "g (float[2] x) => (float[2] y) { y = Mish(x) }", 11, 18)


def test_every_node_in_the_way_is_listed(tmp_path):
    text = """g (int32[2] x, float[2,2] m) => (int32[2] y, float d, float[2,2] z) {
      [first] a = BitwiseAnd(x, x)  [second] y = BitwiseOr(a, x)  [third] d = Det(m)  [fine] z = Mish(m) }"""
    message = refused(tmp_path, text, 18, 10)
    assert "opset 10 can't express 3" in message
    assert "node 'first' (BitwiseAnd): BitwiseAnd needs opset 18" in message
    assert "node 'second' (BitwiseOr)" in message
    assert "node 'third' (Det): Det needs opset 11" in message


def test_a_model_from_the_future_is_refused(tmp_path):
    text = '<ir_version: 10, opset_import: ["" : 99]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
    assert "opset 99" in refused(tmp_path, text, 99, 18)


def test_the_ir_version_is_raised_only_as_far_as_the_opset_needs(tmp_path):
    text = '<ir_version: 7, opset_import: ["" : 13]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
    assert [move(tmp_path, parse(text), opset).ir_version for opset in (9, 14, 18, 21)] == [7, 7, 8, 10]


def test_names_and_unused_parts_survive(tmp_path):
    text = """g (float[2,3] x) => (float[2,1] y) <int64[1] axes = {1}, float spare = {1}> {
      [idle] unused = Neg(x)  [act] inner = HardSwish(x)  [mean] y = ReduceMean(inner, axes) }"""
    graph = check_move(tmp_path, text, 18, 13).graph
    assert [node.name for node in graph.node] == ["idle", "act/HardSigmoid", "act/Mul", "mean"]
    assert graph.node[-1].input == ["inner"]
    assert [tensor.name for tensor in graph.initializer] == ["spare"]


@pytest.mark.parametrize(
    ("node", "opset", "operators"),
    [
        ("Softmax(x)", 9, "Softmax"),
        ("Resize(x, , twice)", 9, "Upsample"),
        ("MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)", 9, "MaxPool"),
        ("Gather<axis=1>(x, last)", 9, "Gather"),
        ("Reshape<allowzero=1>(x, sizes)", 9, "Reshape"),
        ("Attention(x, x, x)", 18, "Mul Transpose MatMul Softmax MatMul"),
        ("LayerNormalization(x, w, w)", 11, "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add"),
    ],
)
def test_common_operators_stay_lean(node, opset, operators, tmp_path):
    text = f"""g (float[N,2,H,4] x) => (float[?,?,?,?] y)
      <float[4] twice = {{1,1,2,2}}, int64[1] last = {{-1}}, float[4] w = {{1,2,3,4}}, int64[4] sizes = {{-1,1,2,4}}>
      {{ y = {node} }}"""
    assert operators_of(check_move(tmp_path, text, 23, opset)) == operators.split()
