"""A function is simplified by what all its calls agree on, and by nothing else."""

import pytest

from harness.onnx_text import parse, random_inputs, saved
from harness.program import assert_same, convert, run

IMPORTS = 'opset_import: ["" : 20, "local" : 1]'


def simplified_bodies(folder, graph, *functions, ir_version=10):
    """The operators of each function, once the values are compared and a second run has changed nothing."""
    definitions = "".join(f'<domain: "local", {IMPORTS}> {function}\n' for function in functions)
    model = parse(f"<ir_version: {ir_version}, {IMPORTS}> g {graph}\n{definitions}")
    result = convert(saved(model, folder), folder / "once.onnx")
    inputs = random_inputs(model, {"m": 5})
    assert_same(run(result, inputs), run(model, inputs))
    assert convert(folder / "once.onnx", folder / "twice.onnx") == result
    assert [list(function.input) for function in result.functions] == [list(f.input) for f in model.functions]
    return [[node.op_type for node in f.node if node.op_type != "Constant"] for f in result.functions]


ONE_CALL = "(float[n,4] x) => (float[n,4] y) { y = local.f(x) }"


def two_calls(first, second):
    return f"({first} a, {second} b) => ({first} y, {second} z) {{ y = local.f(a)  z = local.f(b) }}"


@pytest.mark.parametrize("ir_version", [9, 10])
def test_no_ops_go_whatever_the_arguments(ir_version, tmp_path):
    function = """f (a) => (b) { axes = Constant<value_ints = [0]>()
        t = Identity(a)  u = Unsqueeze(t, axes)  v = Squeeze(u, axes)  w = Dropout(v)  b = Exp(w) }"""
    graph = two_calls("float[n,4]", "double[2]")
    assert simplified_bodies(tmp_path, graph, function, ir_version=ir_version) == [["Exp"]]


@pytest.mark.parametrize(("second", "left"), [("float[2]", ["Exp"]), ("double[2]", ["Cast", "Exp", "CastLike"])])
def test_a_cast_goes_if_no_call_needs_it(second, left, tmp_path):
    function = "f (a) => (b) { t = Cast<to = 1>(a)  u = Exp(t)  b = CastLike(u, a) }"
    assert simplified_bodies(tmp_path, two_calls("float[n,4]", second), function) == [left]


@pytest.mark.parametrize(("second", "left"), [("float[m,4]", ["Mul"]), ("float[m,2]", ["Shape", "Cast", "Mul"])])
def test_a_size_folds_if_all_calls_have_it(second, left, tmp_path):
    function = "f (a) => (b) { s = Shape<start = -1>(a)  c = Cast<to = 1>(s)  b = Mul(a, c) }"
    assert simplified_bodies(tmp_path, two_calls("float[n,4]", second), function) == [left]


@pytest.mark.parametrize(("other", "left"), [("b", ["Add"]), ("c", ["Shape", "Reshape", "Add"])])
def test_sizes_are_equal_if_they_are_in_each_call(other, left, tmp_path):
    graph = f"""(float[n,4] a, float[m,2] b, float[2,m] c) => (float[n,4] y, float[m,2] z) {{
        y = local.f(a, a)  z = local.f(b, {other}) }}"""
    function = "f (p, q) => (r) { s = Shape(p)  t = Reshape(q, s)  r = Add(p, t) }"
    assert simplified_bodies(tmp_path, graph, function) == [left]


@pytest.mark.parametrize(("second", "left"), [(1, ["Exp"]), (2, ["Mul", "Exp"])])
def test_a_constant_that_all_calls_pass_is_used(second, left, tmp_path):
    graph = f"""(float[n] x) => (float[n] y) <float k = {{1}}, float l = {{{second}}}> {{
        t = local.f(x, k)  y = local.f(t, l) }}"""
    assert simplified_bodies(tmp_path, graph, "f (a, k) => (b) { t = Mul(a, k)  b = Exp(t) }") == [left]


def test_types_reach_a_function_that_another_calls(tmp_path):
    gelu = """gelu (a) => (b) {
        root = Constant<value_float = 1.4142135>()  one = Constant<value_float = 1.0>()
        half = Constant<value_float = 0.5>()
        t = Div(a, root)  e = Erf(t)  g = Add(e, one)  p = Mul(a, g)  b = Mul(p, half) }"""
    outer = "f (a) => (b) { t = Sin(a)  b = local.gelu(t) }"
    assert simplified_bodies(tmp_path, ONE_CALL, gelu, outer) == [["Gelu"], ["Sin", "gelu"]]


def test_layers_fuse(tmp_path):
    function = """f (a) => (b) {
        w = Constant<value = float[2,1,1,1] {2.1, 3.1}>()  k = Constant<value_floats = [0.5, 4.0]>()
        t = Conv(a, w)  b = BatchNormalization(t, k, k, k, k) }"""
    graph = "(float[n,1,3,3] x) => (float[n,2,3,3] y) { y = local.f(x) }"
    assert simplified_bodies(tmp_path, graph, function) == [["Conv"]]


def test_a_node_that_takes_an_attribute_from_its_call_stays(tmp_path):
    graph = "(float[3,3] x) => (float[3,3] y) { t = local.f<p = [0, 1]>(x)  y = local.f<p = [1, 0]>(t) }"
    function = "f <p> (a) => (b) { t = Transpose<perm: ints = @p>(a)  u = Identity(t)  b = Exp(u) }"
    assert simplified_bodies(tmp_path, graph, function) == [["Transpose", "Exp"]]


def test_an_argument_that_one_call_omits_stays_open(tmp_path):
    graph = "(float[n] x) => (float[n] y, float[n] z) <float k = {0.5}> { y = local.f(x, k)  z = local.f(x) }"
    assert simplified_bodies(tmp_path, graph, "f (a, low) => (b) { b = Clip(a, low) }") == [["Clip"]]


def test_a_function_that_only_hands_on_its_argument(tmp_path):
    assert simplified_bodies(tmp_path, ONE_CALL, "f (a) => (b) { t = Neg(a)  b = Neg(t) }") == [["Identity"]]
