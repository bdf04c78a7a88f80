"""prune, weight-strip and weight-reconstruct."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

from harness.onnx_text import random_inputs, saved, with_weights
from harness.program import run
from harness.surgeon import Surgeon, weights_of


@pytest.fixture
def surgeon(tmp_path):
    return Surgeon(tmp_path)


def network(dtype="float"):
    model = with_weights(
        f"""g ({dtype}[1,8,5,5] x, int64[1] ids) => ({dtype}[1,6] y) <int64[2] flat = {{1,36}}> {{
            c = Conv(x, kernel, bias)
            f = Reshape(c, flat)
            g = Gemm <transB = 1> (f, dense, offset)
            turned = Transpose <perm = [1,0]> (stored)
            m = MatMul(g, turned)
            e = Gather(table, ids)
            small = Gather(few, ids)
            s = Sum(m, e, small, added)
            y = MatMul(s, odd)
        }}""",
        kernel=(4, 8, 3, 3),
        bias=(4,),
        dense=(8, 36),
        offset=(8,),
        stored=(6, 8),
        table=(200, 6),
        few=(3, 6),
        added=(6,),
        odd=(6, 6),
    )
    for tensor in model.graph.initializer[1:]:
        # Rounding makes ties, which must fall as they do in Polygraphy.
        array = np.round(onnx.numpy_helper.to_array(tensor) * 4) / 4
        tensor.CopyFrom(
            onnx.numpy_helper.from_array(array.astype("float32" if dtype == "float" else dtype), tensor.name)
        )
    return model


def contents(model):
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in weights_of(model).items()}


def marks(model):
    return model.doc_string, {tensor.name: tensor.doc_string for tensor in model.graph.initializer}


def is_sparse(array, axis):
    groups = np.moveaxis(array, axis, -1).reshape(-1, 4)
    return bool(((groups == 0).sum(axis=1) >= 2).all())


@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_prune_zeroes_what_polygraphy_zeroes(surgeon, dtype):
    model = network(dtype)
    result = surgeon(model, "prune")
    assert contents(result) == contents(surgeon.theirs(model, "prune"))
    changed = [name for name, content in contents(model).items() if content != contents(result)[name]]
    assert changed == ["kernel", "dense", "stored"]


@pytest.mark.parametrize(
    ("body", "shape", "axis"),
    [
        ("y = MatMul(x, w)", (4, 8, 8), 1),
        ("y = MatMul(w, x)", (4, 8, 8), 2),
        ("t = Transpose <perm = [1,2,0]> (w)  y = MatMul(x, t)", (8, 4, 8), 2),
        ("t = Transpose(w)  y = MatMul(t, x)", (8, 8, 4), 0),
        ("q = QuantizeLinear(w, s)  d = DequantizeLinear(q, s)  c = Cast <to = 1> (d)  y = MatMul(x, c)", (4, 8, 8), 1),
    ],
)
def test_prune_follows_the_summed_axis(surgeon, body, shape, axis):
    model = with_weights(f"g (float[4,8,8] x) => (float[4,8,8] y) <float s = {{1}}> {{ {body} }}", w=shape)
    result = weights_of(surgeon(model, "prune"))["w"]
    assert [is_sparse(result, each) for each in range(3)] == [each == axis for each in range(3)]


def test_prune_keeps_the_largest_of_large_bfloat16_weights(surgeon):
    weight = np.random.default_rng(0).standard_normal((256, 128)).astype(ml_dtypes.bfloat16)
    model = with_weights("g (bfloat16[1,256] x) => (bfloat16[1,128] y) { y = MatMul(x, w) }", w=weight)
    groups = weight.astype(np.float32).reshape(64, 4, 128)
    np.put_along_axis(groups, np.argsort(np.abs(groups), axis=1, kind="stable")[:, :2], 0, axis=1)
    np.testing.assert_array_equal(weights_of(surgeon(model, "prune"))["w"].astype(np.float32), groups.reshape(256, 128))


@pytest.mark.parametrize("pruned", [False, True])
def test_strip_marks_what_polygraphy_marks(surgeon, pruned):
    model = surgeon(network(), "prune") if pruned else network()
    model.doc_string = "notes" if pruned else ""
    ours, theirs = surgeon(model, "weight-strip", check=False), surgeon.theirs(model, "weight-strip")
    assert marks(ours) == marks(theirs)
    assert ("TRT_WEIGHTLESS/SPARSE_2_4" in marks(ours)[1].values()) == pruned
    for mine, other in zip(ours.graph.initializer, theirs.graph.initializer, strict=True):
        assert (mine.dims, mine.data_type, bool(mine.doc_string and mine.raw_data)) == (
            other.dims,
            other.data_type,
            False,
        )
    assert marks(surgeon(ours, "weight-strip", check=False)) == marks(ours)


@pytest.mark.parametrize(("strips", "fills"), [("ours", "theirs"), ("theirs", "ours"), ("ours", "ours")])
def test_stripped_files_work_in_both_directions(surgeon, strips, fills):
    tools = {"ours": lambda model, command: surgeon(model, command, check=False), "theirs": surgeon.theirs}
    model = surgeon(network(), "prune")
    result = tools[fills](tools[strips](model, "weight-strip"), "weight-reconstruct")
    onnx.checker.check_model(result, full_check=True)
    assert np.isfinite(run(result, random_inputs(result))[0]).all()
    weights = weights_of(result)
    assert is_sparse(weights["kernel"], 1) and is_sparse(weights["dense"], 1) and is_sparse(weights["stored"], 1)
    assert abs(weights["table"].mean()) < 0.2 and abs(weights["table"].std() - 1) < 0.2
    assert contents(result)["few"] == contents(model)["few"]
    if fills == "ours":
        assert marks(result) == marks(model)


@pytest.mark.parametrize("strips", ["ours", "theirs"])
def test_the_real_weights_come_back(surgeon, strips):
    model = network()
    model.doc_string = "notes"
    model.graph.initializer[1].doc_string = "the kernel"
    original = saved(model, surgeon.folder, "original.onnx")
    stripped = (
        surgeon(model, "weight-strip", check=False) if strips == "ours" else surgeon.theirs(model, "weight-strip")
    )
    result = surgeon(stripped, f"weight-reconstruct --weights-from {original}")
    assert (contents(result), marks(result)) == (contents(model), marks(model))


def test_the_wrong_source_of_weights_is_refused(surgeon):
    stripped = surgeon(network(), "weight-strip", check=False)
    itself = saved(stripped, surgeon.folder, "stripped.onnx")
    assert "no weights for 'kernel', 'bias'" in surgeon.refusal(stripped, f"weight-reconstruct --weights-from {itself}")
    half = saved(network("float16"), surgeon.folder, "half.onnx")
    assert "its 'kernel' is float16" in surgeon.refusal(stripped, f"weight-reconstruct --weights-from {half}")
    assert "'kernel' can't be pruned" in surgeon.refusal(stripped, "prune")


def test_strip_erases_typed_fields_and_weights_behind_quantisation(surgeon):
    model = with_weights("""
        g (float[1,1,2,2] x) => (float[1,1,1,1] y) <float[1,1,2,2] w = {1,2,3,4}, float s = {1}, float[1] b = {5}> {
            q = QuantizeLinear(w, s)  d = DequantizeLinear(q, s)  y = Conv(x, d, b) }""")
    result = surgeon(model, "weight-strip", check=False)
    assert marks(result)[1] == {"w": "TRT_WEIGHTLESS/", "s": "", "b": "TRT_WEIGHTLESS/"}
    assert [bool(tensor.raw_data or tensor.float_data) for tensor in result.graph.initializer] == [False, True, False]
    assert weights_of(surgeon(surgeon.theirs(model, "weight-strip"), "weight-reconstruct"))["b"] != 5


def test_strip_takes_the_weights_of_plugins_but_never_uint8(surgeon):
    model = with_weights("g (float[2] x) => (float[2] y) { y = MyPlugin(x, w, codes) }", w=(2,), codes=np.uint8([1]))
    assert marks(surgeon(model, "weight-strip", check=False)) == marks(surgeon.theirs(model, "weight-strip"))


def test_an_excluded_weight_stays_however_often_it_is_used(surgeon):
    model = with_weights(
        "g (float[4,4] x) => (float[4,4] y) { a = MatMul(x, tied)  b = Gemm(a, tied)  y = MatMul(b, w) }",
        tied=(4, 4),
        w=(4, 4),
    )
    (surgeon.folder / "keep.txt").write_bytes(b"\xef\xbb\xbftied \r\n\r\ntide\r\n")
    result = surgeon(model, f"weight-strip --exclude-list {surgeon.folder / 'keep.txt'}", check=False)
    assert marks(result)[1] == {"tied": "", "w": "TRT_WEIGHTLESS/"}
    assert "'tide' was not found" in surgeon.log
    assert "none.txt" in surgeon.refusal(model, "weight-strip --exclude-list none.txt")


@pytest.mark.parametrize("ir_version", [3, 8])
def test_weights_that_are_also_inputs(surgeon, ir_version):
    model = with_weights("g (float[1,4] x, float[4,4] w) => (float[1,4] y) { y = MatMul(x, w) }", opset=8, w=(4, 4))
    model.ir_version = ir_version
    result = surgeon(surgeon(surgeon(model, "prune"), "weight-strip", check=False), "weight-reconstruct")
    assert (result.ir_version, result.graph.input) == (ir_version, model.graph.input)
    assert is_sparse(weights_of(result)["w"], 0)


@pytest.mark.parametrize("name", ["BFLOAT16", "DOUBLE", "INT8", "FLOAT8E4M3FN", "FLOAT8E5M2FNUZ", "INT4"])
def test_stand_ins_are_finite_and_repeatable_in_every_type(surgeon, name):
    dtype = helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, name))
    model = with_weights("g (float[2] x) => (float[2] y) { y = MyPlugin(x, w) }", opset=21, w=np.zeros(40001, dtype))
    stripped = surgeon(model, "weight-strip", check=False)
    first, second = (weights_of(surgeon(stripped, "weight-reconstruct", check=False))["w"] for _ in range(2))
    assert (first.dtype, first.tobytes()) == (dtype, second.tobytes())
    assert np.isfinite(first.astype(np.float32)).all() and first[-100:].astype(np.float32).std() > 0
