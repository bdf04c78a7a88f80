"""--fp16, --quantize and --int8, and sources that are quantised already."""

import sys

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnx import numpy_helper
from onnxruntime import quantization
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from harness.edge_networks import DETECTOR, ENCODER, SHUFFLE, SPOTTER
from harness.litert_runs import KERNELS, operators_in_file, run_in_micro, run_tflite, to_tflite
from harness.onnx_text import random_inputs, saved, with_weights
from harness.program import checked, netgraft, netgraft_json, refusal, run, session_for, shape_of
from harness.tflite_files import float_tensors, read_model

BYTES_AT_BOTH_ENDS = ["--tensor-dtypes", "x:int8", "y:int8"]


def error_of(actual, expected):
    return np.sqrt(np.mean((actual - expected) ** 2)) / np.std(expected)


def with_data(model, folder, samples=None):
    """The flags that calibrate on the samples, and those."""
    if samples is None:
        samples = np.random.default_rng(0).uniform(-2, 2, (16, *shape_of(model.graph.input[0]))).astype(np.float32)
    (folder / "data").mkdir()
    for index, x in enumerate(samples):
        np.save(folder / f"data/{index}.npy", x)
    return ["--int8", "--load-inputs", folder / "data"], samples


def results_for(path, samples, **options):
    return np.array([y for (y,) in run_tflite(path, *({"x": x} for x in samples), **options)])


def expected_for(model, samples):
    session = session_for(model)
    return np.array([run(session, [x])[0] for x in samples])


@pytest.mark.parametrize(
    ("flags", "share", "error", "runtime"),
    [
        (["--fp16"], 0.52, 2e-3, "2.2"),
        # Trap 13: the summary says which apps load it.
        (["--quantize", "dynamic-int8"], 0.28, 0.03, "2.17"),
        (["--quantize", "weights-int8"], 0.28, 0.02, "2.8"),
        (["--quantize", "weights-int4"], 0.22, 0.2, "2.19"),
    ],
)
def test_smaller_weights(flags, share, error, runtime, tmp_path):
    text = """g (int64[N] ids) => (float[N,64] y)
        { x = Gather(table, ids)  a = MatMul(x, w0)  h = Relu(a)  b = MatMul(h, w1)  y = MatMul(b, w2) }"""
    model, feed = (
        with_weights(text, table=(100, 256), w0=(256, 512), w1=(512, 256), w2=(256, 64)),
        {"ids": np.arange(9)},
    )
    full = to_tflite(model, tmp_path).stat().st_size
    report = netgraft_json("convert", tmp_path / "model.onnx", "-o", tmp_path / "model.tflite", *flags)
    assert report["bytes"] < share * full and report["oldest_runtime"] == runtime
    # There is no reference kernel for blocks.
    for kernels in KERNELS[-1:] if "weights-int4" in flags else KERNELS:
        assert error_of(run_tflite(tmp_path / "model.tflite", feed, kernels=kernels)[0][0], run(model, feed)[0]) < error
    checked(tmp_path / "model.onnx", tmp_path, "--to", "tflite", *flags)


def test_float16_leaves_weights_that_it_would_lose(tmp_path):
    model = with_weights("g (float[1,64] x) => (float[1,8] y) { y = MatMul(x, w) }", w=(64, 8))
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.full((64, 8), 1e6, np.float32), "w"))
    assert operators_in_file(to_tflite(model, tmp_path, "--fp16")) == ["FULLY_CONNECTED"]


def test_micro_is_warned_of_dynamic_ranges(tmp_path):
    """Trap 26."""
    flags = ["-o", tmp_path / "model.tflite", "--quantize", "dynamic-int8"]
    assert netgraft_json("convert", saved(SHUFFLE, tmp_path), *flags)["nodes_without_micro"] == 1


@pytest.mark.parametrize("model", [SHUFFLE, SPOTTER], ids=["shuffle", "spotter"])
def test_full_integer_runs_everywhere(model, tmp_path):
    flags, samples = with_data(model, tmp_path)
    path = tmp_path / "model.tflite"
    report = netgraft_json("convert", saved(model, tmp_path), "-o", path, *flags, "--check", "--python", sys.executable)
    assert float_tensors(path) == [b"x", b"y"] and report["nodes_without_micro"] == 0
    expected = expected_for(model, samples)
    for results in (*(results_for(path, samples, kernels=kind) for kind in KERNELS), run_in_micro(path, samples)):
        assert error_of(np.array(results), expected) == pytest.approx(report["int8_error"], rel=0.3)
    # Trap 25: dense layers have one scale, and a version that every runtime has.
    assert max(code.version for code in read_model(path).operatorCodes) <= 4


def digit_classifier():
    """Random features, and a layer on them that is trained. Returns it, and the images that it has and hasn't seen."""
    digits = load_digits()
    images = np.float32(digits.images / 16)[:, None, None]
    text = """g (float[1,1,8,8] x) => (float[1,10] y) {{
        a = Conv(x, w0, b0)  r = Relu(a)  m = MaxPool<kernel_shape = [2,2], strides = [2,2]>(r)  {} }}"""
    features = with_weights(text.format("y = Flatten(m)").replace("[1,10]", "[1,144]"), w0=(16, 1, 3, 3), b0=(16,))
    fit = LogisticRegression(max_iter=300).fit(expected_for(features, images[:1000])[:, 0], digits.target[:1000])
    model = with_weights(text.format("f = Flatten(m)  y = Gemm<transB = 1>(f, w1, b1)"))
    trained = {"w1": np.float32(fit.coef_), "b1": np.float32(fit.intercept_)}
    model.graph.initializer.extend(
        [*features.graph.initializer, *map(numpy_helper.from_array, trained.values(), trained)]
    )
    return model, images[:100], images[1000:]


def test_int8_agrees_on_held_out_digits_in_micro(tmp_path):
    model, seen, unseen = digit_classifier()
    path = to_tflite(model, tmp_path, *with_data(model, tmp_path, seen)[0], *BYTES_AT_BOTH_ENDS)
    assert float_tensors(path) == []
    scale, zero_point = Interpreter(str(path)).get_input_details()[0]["quantization"]
    codes = np.array(run_in_micro(path, np.int8(np.round(unseen / scale) + zero_point)))
    assert np.mean(codes.argmax(-1) == expected_for(model, unseen).argmax(-1)) >= 0.97


def test_boxes_and_scores_do_not_share_a_scale(tmp_path):
    """Trap 24."""
    flags, samples = with_data(DETECTOR, tmp_path)
    results, expected = results_for(to_tflite(DETECTOR, tmp_path, *flags), samples), expected_for(DETECTOR, samples)
    assert error_of(results[:, :, 4:], expected[:, :, 4:]) < 0.2
    assert "--outputs" in refusal(tmp_path / "model.onnx", tmp_path / "bytes.tflite", *flags, *BYTES_AT_BOTH_ENDS)


def test_operators_stay_in_floats_to_keep_the_bound(tmp_path):
    flags, samples = with_data(SHUFFLE, tmp_path)
    arguments = ["convert", saved(SHUFFLE, tmp_path), "-o", tmp_path / "model.tflite", *flags]
    bound = netgraft_json(*arguments)["int8_error"] / 2
    assert netgraft_json(*arguments, "--int8-max-error", bound)["int8_error"] <= bound
    assert error_of(results_for(tmp_path / "model.tflite", samples), expected_for(SHUFFLE, samples)) < 1.2 * bound
    assert "--int8-max-error" in netgraft(*arguments, "--int8-max-error", "1e-9", status=1).stderr


@pytest.mark.parametrize("bounds", [(0, 6), (-0.3, 0.5)])
def test_a_clip_that_no_layer_takes_in(bounds, tmp_path):
    text = f"""g (float[1,4,8,8] x) => (float[1,4,7,7] y) <float low = {{{bounds[0]}}}, float high = {{{bounds[1]}}}>
        {{ p = AveragePool<kernel_shape = [2,2]>(x)  y = Clip(p, low, high) }}"""
    model = with_weights(text)
    flags, samples = with_data(model, tmp_path)
    path = to_tflite(model, tmp_path, *flags)
    for results in (results_for(path, samples), run_in_micro(path, samples)):
        assert error_of(np.array(results), expected_for(model, samples)) < 0.03


def test_an_offset_does_not_hide_the_error(tmp_path):
    text = "g (float[1,16] x) => (float[1,8] y) <float offset = {300}> { p = MatMul(x, w)  y = Add(p, offset) }"
    model = with_weights(text, w=(16, 8))
    flags, samples = with_data(model, tmp_path)
    assert error_of(results_for(to_tflite(model, tmp_path, *flags), samples), expected_for(model, samples)) < 0.1


def test_int8_needs_data(tmp_path):
    assert "--load-inputs" in refusal(saved(ENCODER, tmp_path), tmp_path / "model.tflite", "--int8")


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feed):
        self.waiting = [feed]

    def get_next(self):
        return self.waiting.pop() if self.waiting else None


@pytest.mark.parametrize("form", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator])
@pytest.mark.parametrize("activations", [quantization.QuantType.QInt8, quantization.QuantType.QUInt8])
def test_a_quantised_source_keeps_its_scales(form, activations, tmp_path):
    text = """g (float[1,3,8,8] x) => (float[1,4,2,2] y) { a = Conv<pads = [1,1,1,1]>(x, w0, b0)  r = Relu(a)
        m = MaxPool<kernel_shape = [2,2], strides = [2,2]>(r)  y = Conv(m, w1) }"""
    model = with_weights(text, w0=(8, 3, 3, 3), b0=(8,), w1=(4, 8, 3, 3))
    feed, source = random_inputs(model), tmp_path / "quantised.onnx"
    quantization.quantize_static(
        saved(model, tmp_path),
        source,
        Samples(feed),
        form,
        per_channel=True,
        reduce_range=True,
        activation_type=activations,
    )
    path = to_tflite(onnx.load(source), tmp_path)
    assert float_tensors(path) == [b"x", b"y"]
    step = next(numpy_helper.to_array(x) for x in onnx.load(source).graph.initializer if x.name == "y_scale")
    for kernels in KERNELS:
        np.testing.assert_allclose(
            run_tflite(path, feed, kernels=kernels)[0][0], run(source, feed)[0], atol=1.01 * step
        )
