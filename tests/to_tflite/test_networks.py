"""Layout, the GPU path, and what the summary and `inspect` say."""

import contextlib
import sys

import numpy as np
import pytest

from harness.edge_networks import ENCODER, NETWORKS, SHUFFLE
from harness.layers import trained
from harness.litert_runs import check_written, operators_in_file, run_in_micro, run_on_gpu, run_tflite, to_tflite
from harness.onnx_text import random_inputs, saved, with_weights
from harness.program import assert_same, netgraft, netgraft_json, run
from harness.tflite_files import read_model


# Trap 16. The transposes that are left are those of the interface.
@pytest.mark.parametrize(("name", "transposes"), [("shuffle", 1), ("detector", 2), ("spotter", 1)])
def test_no_transposes_inside(name, transposes, tmp_path):
    operators = check_written(NETWORKS[name], tmp_path)
    assert operators.count("TRANSPOSE") == transposes and "RELU" not in operators


@pytest.mark.parametrize(
    ("ending", "gathers"),
    [
        ("y = Conv(x3, dense)", 0),
        ("y = Conv<group = 12>(x3, depthwise)", 1),
        ("c = Conv(x3, dense) y = Add(c, x3)", 1),
        ("c = Conv(x3, dense) y = Add(c, x1)", 1),
        ("y = Identity(x3)", 1),
        ("c = Conv(x3, dense) d = Conv(x0, dense) y = Add(c, d)", 1),
    ],
)
def test_convolutions_absorb_shuffles(ending, gathers, tmp_path):
    blocks = "".join(
        f"""left{i}, right{i} = Split<axis = 1, num_outputs = 2>(x{i})  c{i} = Conv(right{i}, w{i})  r{i} = Relu(c{i})
        joined{i} = Concat<axis = 1>(left{i}, r{i})  parts{i} = Reshape(joined{i}, groups)
        mixed{i} = Transpose<perm = [0,2,1,3,4]>(parts{i})  x{i + 1} = Reshape(mixed{i}, whole) """
        for i in range(3)
    )
    model = trained(
        f"""g (float[1,12,3,5] x0) => (float[1,12,3,5] y)
            <int64[5] groups = {{1,2,6,3,5}}, int64[4] whole = {{1,12,3,5}}> {{ {blocks} {ending} }}""",
        dense=(12, 12, 1, 1),
        depthwise=(12, 1, 1, 1),
        **{f"w{i}": (6, 6, 1, 1) for i in range(3)},
    )
    assert check_written(model, tmp_path).count("GATHER") == gathers
    feed = random_inputs(model)
    is_whole, results = run_on_gpu(to_tflite(model, tmp_path), feed)
    assert is_whole
    assert_same(results, run(model, feed))


@pytest.mark.parametrize(
    ("groups", "ending", "stays"),
    [(6, "Relu", False), (12, "Relu", True), (6, "Floor", True)],
    ids=["six slices", "more slices than Micro joins", "the order of the sums matters"],
)
def test_when_half_of_a_shuffle_stays_a_gather(groups, ending, stays, tmp_path):
    model = trained(
        f"""g (float[1,12,3,5] x) => (float[1,12,3,5] y)
            <int64[5] groups = {{1,{groups},-1,3,5}}, int64[4] whole = {{1,24,3,5}}> {{
            c = Conv(x, w0) parts = Reshape(c, groups) mixed = Transpose<perm = [0,2,1,3,4]>(parts)
            shuffled = Reshape(mixed, whole) half, rest = Split<axis = 1, num_outputs = 2>(shuffled)
            a = Conv(half, w1) b = Conv(rest, w2) sum = Add(a, b) y = {ending}(sum) }}""",
        w0=(24, 12, 1, 1),
        w1=(12, 12, 1, 1),
        w2=(12, 12, 1, 1),
    )
    assert ("GATHER" in check_written(model, tmp_path)) == stays


def test_layout_nhwc_removes_the_last(tmp_path):
    path, x = (
        to_tflite(SHUFFLE, tmp_path, "--layout", "nhwc", "--check", "--python", sys.executable),
        random_inputs(SHUFFLE)["x"],
    )
    assert "TRANSPOSE" not in operators_in_file(path)
    assert_same(run_tflite(path, {"x": x.transpose(0, 2, 3, 1)})[0], run(SHUFFLE, [x]))


# Traps 21 and 23 are in the encoder.
@pytest.mark.parametrize("name", NETWORKS)
def test_all_runs_on_the_gpu(name, tmp_path):
    path, feed = to_tflite(NETWORKS[name], tmp_path), random_inputs(NETWORKS[name])
    is_whole, results = run_on_gpu(path, feed)
    assert is_whole
    assert_same(results, run(NETWORKS[name], feed))
    assert netgraft_json("inspect", tmp_path / "model.onnx", "--target", "tflite")["tflite_gpu"] == []


def test_dividing_three_channels_gives_no_nan_on_the_gpu(tmp_path):
    text = "g (float[1,3,8,8] x) => (float[1,4,6,6] y) { d = Div(x, deviations)  r = Tanh(d)  y = Conv(r, w) }"
    model = with_weights(text, deviations=(3, 1, 1), w=(4, 3, 3, 3))
    feed = random_inputs(model)
    assert_same(run_on_gpu(to_tflite(model, tmp_path), feed)[1], run(model, feed))


def test_gathering_and_expanding_stay_on_the_gpu(tmp_path):
    """Traps 21 and 22."""
    text = """g (float[1,4,6] x) => (float[1,4,2,6] y) <int64[2,2] places = {0,3,0,1}, int64[4] shape = {1,4,2,6}>
        { rows = GatherND(x, places)  y = Expand(rows, shape) }"""
    assert not {"GATHER_ND", "BROADCAST_TO"} & set(check_written(text, tmp_path))


def test_inspect_lists_what_the_gpu_and_micro_lack(tmp_path):
    source = saved("g (float[1,4,4,4] x) => (int64[4,n] y) { [found] y = NonZero(x) }", tmp_path)
    report = netgraft_json("inspect", source, "--target", "tflite")
    assert report["tflite"] == [] and "WHERE" in str(report["tflite_gpu"]) and "found" in str(report["tflite_micro"])
    assert "Micro has no GELU" in netgraft("inspect", saved(ENCODER, tmp_path), "--target", "tflite").stdout


@pytest.mark.parametrize(("count", "lacking"), [(10, 0), (11, 1)])
def test_micro_joins_ten_tensors_at_most(count, lacking, tmp_path):
    parts = ", ".join(["x", "n"][i % 2] for i in range(count))
    source = saved(
        f"g (float[1,2] x) => (float[1,{2 * count}] y) {{ n = Neg(x) y = Concat<axis=1>({parts}) }}", tmp_path
    )
    assert netgraft_json("convert", source, "-o", tmp_path / "model.tflite")["nodes_without_micro"] == lacking
    with pytest.raises(RuntimeError) if lacking else contextlib.nullcontext():
        run_in_micro(tmp_path / "model.tflite", [np.ones((1, 2), np.float32)])


def test_versions_are_the_lowest_and_the_summary_states_the_runtime(tmp_path):
    report = netgraft_json("convert", saved(SHUFFLE, tmp_path), "-o", tmp_path / "model.tflite")
    assert report["oldest_runtime"] == "1.15"
    assert {code.version for code in read_model(tmp_path / "model.tflite").operatorCodes} == {1}
    assert "2.9 or later, for GELU" in netgraft("convert", saved(ENCODER, tmp_path), "-o", tmp_path / "m.tflite").stdout


def test_the_interface_is_the_source_s(tmp_path):
    text = "g (float[N,2] z, int64[N] a) => (int64[N] second, float[N,2] first) { first = Neg(z)  second = Neg(a) }"
    model = read_model(to_tflite(text, tmp_path))
    (signature,), tensors = model.signatureDefs, model.subgraphs[0].tensors
    assert signature.signatureKey == b"serving_default"
    assert [entry.name for entry in signature.inputs + signature.outputs] == [b"z", b"a", b"second", b"first"]
    assert [tensors[index].name for index in model.subgraphs[0].outputs] == [b"second", b"first"]
    np.testing.assert_array_equal(tensors[model.subgraphs[0].inputs[0]].shapeSignature, [-1, 2])
