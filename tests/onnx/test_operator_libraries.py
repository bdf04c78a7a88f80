"""--op-library on the custom operators of ONNX models."""

import numpy as np
import pytest

from harness.onnx_text import saved
from harness.program import assert_same, convert, netgraft, operators_of, refusal, run

X = np.linspace(-2, 2, 6, dtype=np.float32).reshape(2, 3)
SCALE = """
<domain: "acme">
Scale <factor: float = 3.0> (x) => (y) {
  single = Constant <value_float: float = @factor> ()
  factor = CastLike (single, x)
  y = Mul (x, factor)
}
"""


def arguments(folder, body, *libraries, opset=18, functions=""):
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "acme" : 1, "local" : 1]>'
    source = saved(f"{header} g (float[2,3] x) => (float[2,3] y) {{ {body} }} {functions}", folder)
    flags = []
    for index, text in enumerate(libraries):
        (folder / f"library{index}.txt").write_bytes(text.encode() if isinstance(text, str) else text)
        flags += ["--op-library", folder / f"library{index}.txt"]
    return source, folder / "out.onnx", *flags


def check(folder, expected, *texts, **options):
    model = convert(*arguments(folder, *texts, **options))
    assert_same(run(model, [X]), [expected])
    return model


@pytest.mark.parametrize(
    ("attribute", "factor"), [("", 3), ("<factor = 0.5>", 0.5), ("<factor = 2>", 2), ("<factor = [4.0]>", 4)]
)
def test_attributes_bind_by_name(tmp_path, attribute, factor):
    model = check(tmp_path, X * factor, f"y = acme.Scale {attribute} (x)", SCALE)
    assert operators_of(model) == ["Mul"]


@pytest.mark.parametrize("opset", [9, 11, 21])
def test_a_body_keeps_its_meaning_at_the_models_opset(tmp_path, opset):
    library = '<opset_import: ["" : 13]> Columns (x) => (y) { y = Softmax <axis = 0> (x) }'
    model = check(tmp_path, np.exp(X) / np.exp(X).sum(0), "y = acme.Columns (x)", library, opset=opset)
    assert model.opset_import[0].version == opset


def test_later_libraries_outrank_earlier_ones(tmp_path):
    check(tmp_path, -X, "y = acme.Scale (x)", SCALE, "Scale (x) => (y) { y = Neg (x) }")


def test_helpers(tmp_path):
    library = SCALE.replace("acme", "helper") + (
        "Twice <by> (x) => (y) { t = helper.Scale <factor: float = @by> (x) y = helper.Scale (t) }"
    )
    check(tmp_path, X * 6, "y = acme.Twice <by = 2.0> (x)", library)


def test_omitted_inputs_and_unused_outputs(tmp_path):
    library = "Limit (x, low, high) => (y) { y = Clip (x, low, high) }"
    check(tmp_path, np.maximum(X, 1), "low = Constant <value_float = 1.0> () y, spare = acme.Limit (x, low)", library)


def test_a_result_may_be_the_argument(tmp_path):
    model = check(tmp_path, X, "y = acme.Same (x)", "Same (x) => (y) { y = Identity (x) }")
    assert (model.graph.input[0].name, model.graph.output[0].name) == ("x", "y")


def test_inside_branches_and_functions(tmp_path):
    body = """
        total = ReduceMax <keepdims = 0> (x)
        positive = Cast <to = 9> (total)
        y = If (positive) <then_branch = a () => (float[2,3] r) { r = local.Outer <k = 5.0> (x) },
                           else_branch = b () => (float[2,3] s) { s = acme.Scale (x) }>"""
    functions = """<domain: "local", opset_import: ["" : 18, "acme" : 1]>
        Outer <k> (x) => (y) { y = acme.Scale <factor: float = @k> (x) }"""
    check(tmp_path, X * 5, body, SCALE, functions=functions)


def test_a_body_may_hold_a_loop(tmp_path):
    library = """Doubled <times> (x) => (y) {
        count = Constant <value_int: int = @times> ()
        y = Loop (count, "", x) <body = step (i, go, t) => (again, u) { again = Identity (go) u = Add (t, t) }> }"""
    check(tmp_path, X * 8, "y = acme.Doubled <times = 3> (x)", library)


def test_an_unused_library_is_reported(tmp_path):
    source, target, *flags = arguments(tmp_path, "y = Relu (x)", "Relu (x) => (y) { y = Abs (x) }")
    assert "No function of" in netgraft("convert", source, "-o", target, *flags).stderr
    assert_same(run(target, [X]), [np.maximum(X, 0)])


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + SCALE.encode(),
        SCALE.replace("\n", " # größer\r\n").encode(),
        SCALE.replace("  ", "\t").strip().encode() + b"\n# the end",
    ],
    ids=["byte order mark", "comments and CRLF", "tabs and a last comment"],
)
def test_files_as_editors_save_them(tmp_path, content):
    check(tmp_path, X * 3, "y = acme.Scale (x)", content)


@pytest.mark.parametrize(
    ("library", "message"),
    [
        ("", "holds no function"),
        (SCALE.encode("utf-16"), "UTF-8"),
        (SCALE + SCALE, "defines Scale twice"),
        ("Scale <factor> (x) => (y) {\n  y = Neg (x\n}", "line 3, column 1"),
        ("Scale <factor> (x) => (y) { y = Neg (x)", "line 1"),
        ("Scale <factor> (x) => (y) { y = Elu <alpha = 1e999> (x) }", "line 1"),
        ("Scale (x) => (y) { y = Neg (x) }", "doesn't declare the node's attribute factor = 0.5"),
        ("Scale <factor> (x) => (y) { y = Elu <alpha: float = @other> (x) }", "@other"),
        ("Scale <factor> (x) => (y) { y = Softmax <axis: int = @factor> (x) }", "factor = 0.5 doesn't fit"),
        ("Scale <factor, k> (x) => (y) { y = Constant <value_float: float = @k> () }", "'k' is missing"),
        ("Scale <factor> (x) => (y) { y = Negate (x) }", "no such operator"),
        ("Scale <factor> (x) => (y) { y = Neg <axis = 1> (x) }", "axis"),
        ("Scale <factor> (x) => (y) { y = Neg (z) }", "'z'"),
        ("Scale <factor> () => (y) { y = Constant <value_float = 1.0> () }", "it has 1 input"),
        ("Scale <factor> (x, b) => (y) { y = Add (x, b) }", "Add"),
        ("Scale <factor> (x) => (y) { y = Scale (x) }", "calls itself"),
        ("Scale <factor> (x) => (y) { y = Cast <to = 7> (x) }", "int64"),
        ("Scale <factor> (int64[2,3] x) => (y) { y = Neg (x) }", "takes 'x' as"),
        ('<opset_import: ["" : 99]> Scale <factor> (x) => (y) { y = Neg (x) }', "opset is 99"),
        ('<opset_import: ["other" : 1]> Scale <factor> (x) => (y) { y = other.Op (x) }', "must be stated"),
    ],
)
def test_bad_libraries(tmp_path, library, message):
    error = refusal(*arguments(tmp_path, "y = acme.Scale <factor = 0.5> (x)", library))
    assert message in error
    assert "library0.txt" in error


def test_a_missing_library(tmp_path):
    message = refusal(*arguments(tmp_path, "y = Neg (x)"), "--op-library", tmp_path / "absent.txt")
    assert "absent.txt: cannot be opened" in message
