"""Calibration and Q/DQ, judged in ONNX Runtime. The digits are scikit-learn's copy of the UCI data set."""

import struct
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

from harness.engines import residual_network
from harness.onnx_text import parse, saved
from harness.program import checked, convert, netgraft, refusal, run

PRODUCT = "g (float[n,2] x) => (float[n,2] y) <float[2,2] w = {1,200,3,-400}> { y = MatMul(x, w) }"


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """Returns the model, a folder to calibrate on, and inputs and labels that neither has seen."""
    folder = tmp_path_factory.mktemp("digits")
    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32)
    trained = MLPClassifier((256, 128), random_state=0, max_iter=300).fit(images[:1300], labels[:1300])
    model = parse("""g (float[n,1,8,8] x) => (float[n,10] y) {
        a = Conv(x, w0, b0) r = Relu(a) f = Flatten(r) b = Gemm(f, w1, b1) s = Relu(b)
        m = MatMul(s, w2) y = Add(m, b2) }""")
    weights = [trained.coefs_[0].T.reshape(256, 1, 8, 8), *trained.coefs_[1:]]
    for i, (w, b) in enumerate(zip(weights, trained.intercepts_, strict=True)):
        model.graph.initializer.extend([numpy_helper.from_array(w, f"w{i}"), numpy_helper.from_array(b, f"b{i}")])
    (folder / "data").mkdir()
    for i in range(10):
        np.save(folder / f"data/{i}.npy", images[i * 50 : i * 50 + 50].reshape(-1, 1, 8, 8))
    return saved(model, folder), folder / "data", images[1300:].reshape(-1, 1, 8, 8), labels[1300:]


@pytest.mark.parametrize("method", ["entropy", "minmax", "percentile"])
def test_a_trained_classifier_keeps_its_answers(method, classifier, tmp_path, record_property):
    source, data, images, labels = classifier
    model = convert(source, tmp_path / "int8.onnx", "--int8", "--load-inputs", data, "--calibration-method", method)
    exact, rounded = (run(x, [images])[0].argmax(1) for x in (source, model))
    share = (tmp_path / "int8.onnx").stat().st_size / source.stat().st_size
    record_property("measured", f"{len(images)} {np.mean(exact == rounded):.4f} {share:.3f}")
    assert len(images) >= 200 and np.mean(exact == labels) > 0.9
    assert np.mean(exact == rounded) >= 0.97
    assert share < 0.35


def test_pairs_stand_where_tensorrt_fuses_them(tmp_path):
    graph = convert(residual_network(tmp_path), tmp_path / "int8.onnx", "--int8", "--calibrate-from=random").graph
    makers = {node.output[0]: node.op_type for node in graph.node}
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    operands = [(node.op_type, [makers.get(name) for name in node.input]) for node in graph.node]
    DQ = "DequantizeLinear"
    wanted = [("Conv", [DQ, DQ, None]), ("Conv", [DQ, DQ]), ("Add", ["Conv", DQ]), ("Gemm", [DQ, DQ])]
    assert [entry for entry in operands if entry[0] in ("Conv", "Add", "Gemm")] == wanted
    assert [node.input[0] for node in graph.node if node.op_type == "QuantizeLinear"] == ["x", "r", "f"]
    for node in (node for node in graph.node if node.op_type == DQ):
        assert stored[node.input[2]].dtype == np.int8 and not stored[node.input[2]].any()
        assert stored[node.input[1]].shape == (stored[node.input[0]].shape[:1] if node.input[0] in stored else ())


def scale_in(cache):
    header, line = cache.read_text().splitlines()
    assert header.startswith("TRT-") and line.startswith("x: ")
    return struct.unpack(">f", bytes.fromhex(line[3:]))[0]


@pytest.mark.parametrize(("method", "low", "high"), [("minmax", 50, 50), ("percentile", 3.8, 4.3), ("entropy", 3, 8)])
def test_methods_treat_an_outlier_as_they_should(method, low, high, tmp_path):
    (tmp_path / "loader.py").write_text("""import numpy as np
def load_data():
    rng = np.random.default_rng(0)
    for i in range(20):
        yield {"x": rng.normal(size=(10000, 2)).astype("f") * (0.01 if i == 0 else 1)}
    yield {"x": np.float32([[50, 0]])}""")
    flags = ["--int8", "--calibration-method", method, "--data-loader-script", tmp_path / "loader.py"]
    flags += ["--python", sys.executable, "--calibration-cache", tmp_path / "cache", "--int8-max-error", "1"]
    convert(saved(PRODUCT, tmp_path), tmp_path / "int8.onnx", *flags)
    assert low - 1e-4 <= scale_in(tmp_path / "cache") * 127 <= high + 1e-4


def test_a_cache_gives_the_same_model_again(tmp_path):
    flags = [residual_network(tmp_path), "--int8", "--calibration-cache", tmp_path / "cache"]
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((2, 16, 8, 8), np.float32))
    netgraft("convert", "-o", tmp_path / "first.onnx", *flags, "--load-inputs", tmp_path / "x.npy")
    netgraft("convert", "-o", tmp_path / "second.onnx", *flags)
    assert (tmp_path / "first.onnx").read_bytes() == (tmp_path / "second.onnx").read_bytes()


def test_polygraphys_command_line_keeps_its_meaning_with_a_warning(tmp_path):
    command = ["compat", "polygraphy", "convert", saved(PRODUCT, tmp_path), "-o", tmp_path / "network.onnx", "--int8"]
    command += ["--convert-to=onnx-like-trt-network", "--calibration-cache", tmp_path / "cache"]
    command += ["--python", sys.executable]
    assert "random data" in netgraft(*command).stderr
    scale = scale_in(tmp_path / "cache")
    np.save(tmp_path / "x.npy", np.float32([[200, 200]]))
    assert "data is ignored" in netgraft(*command, "--load-inputs", tmp_path / "x.npy").stderr
    assert scale_in(tmp_path / "cache") == scale


def test_tensorrts_own_cache_is_read(tmp_path):
    source = saved(PRODUCT.replace(" x)", ' "a: b:0")').replace("(x,", '("a: b:0",'), tmp_path)
    cache = tmp_path / "cache"
    cache.write_bytes(
        b"TRT-8XXX-EntropyCalibration2 \r\n(Unnamed Layer* 1) [Shuffle]_output: 3c0\r\na: b:0: 3c010204\r\n"
    )
    model = convert(source, tmp_path / "int8.onnx", "--int8", "--calibration-cache", cache)
    # The weight 1 is 21 of its column's 64 steps of 3/64.
    np.testing.assert_allclose(run(model, [np.float32([[5, 0]])])[0], [[63 / 64, 200]], rtol=0.001)
    for content, message in [
        ("TRT-8600-x\nother: 3c010204\n", "none of this model's"),
        ("TRT-8600-x\nx: hello\n", "line 2"),
    ]:
        cache.write_text(content)
        assert message in refusal(source, tmp_path / "other.onnx", "--int8", "--calibration-cache", cache)


def types_of(model, *nodes):
    infos = onnx.shape_inference.infer_shapes(model).graph
    types = {info.name: info.type.tensor_type.elem_type for info in (*infos.value_info, *infos.input, *infos.output)}
    return [types[node.output[0]] for node in model.graph.node if node.name in nodes]


def test_single_nodes_and_the_interface_get_their_types(tmp_path):
    source, half, single = residual_network(tmp_path), onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT
    model = convert(source, tmp_path / "out.onnx", "--layer-precisions", "second:float16")
    assert types_of(model, "first", "second", "last") == [single, half, single]
    flags = ["--fp16", "--layer-precisions", "second:float32", "--tensor-dtypes", "x:float16", "y:float16"]
    assert checked(source, tmp_path, *flags)["match"]
    model = onnx.load(tmp_path / "checked.onnx")
    assert types_of(model, "first", "second", "last") == [half, single, half]
    assert (model.graph.node[0].op_type, model.graph.node[-1].op_type) == ("Conv", "Gemm")
    assert "no node 'third'" in refusal(source, tmp_path / "other.onnx", "--layer-precisions", "third:float16")


@pytest.mark.parametrize("flags", [[], ["--fp16"], ["--layer-precisions", "first:float32"]])
def test_quantised_networks_pass_the_check(flags, tmp_path):
    result = checked(residual_network(tmp_path), tmp_path, "--int8", "--calibrate-from=random", *flags)
    assert result["precision"] == "8 bits" and 1e-4 < result["outputs"][0]["error"] < 0.03
