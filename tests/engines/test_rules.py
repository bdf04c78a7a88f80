"""What TensorRT computes differently, what older versions lack, and the ONNX file for another machine."""

import shlex
import sys

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from harness.engine_cases import CASES, REFUSED
from harness.engines import build, profile, residual_network
from harness.onnx_text import parse, random_inputs, saved, with_weights
from harness.program import assert_same, convert, netgraft, netgraft_json, operators_of, refusal, run

TARGET = ["--target", "tensorrt", "--trt-version"]


def listed(source, *flags):
    return netgraft_json("inspect", source, "--target", "tensorrt", *flags)["tensorrt"]


@pytest.mark.parametrize("name", CASES)
def test_a_rule_is_met_for_its_version(name, tmp_path, parsed):
    case = CASES[name]
    source = case.save(tmp_path)
    assert {entry["rewritten"] for entry in listed(source, "--trt-version", case.version)} == {
        True
    } or not case.is_listed
    model = convert(source, tmp_path / "out.onnx", *TARGET, case.version, *case.flags)
    assert not listed(tmp_path / "out.onnx", "--trt-version", case.version)
    assert model.opset_import[0].version <= {"8": 17, "10": 24, "11": 24}[case.version.split(".")[0]]
    inputs = random_inputs(onnx.load(source), {"h": 5, "w": 6})
    expected = run(source, inputs)
    assert_same(run(model, inputs), expected)
    if name != "roi_align":
        assert_same(parsed(tmp_path / "out.onnx").run(inputs), expected)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.on_rtx and case.version == "11.1"])
def test_its_engine_is_built_and_checked(name, tmp_path):
    result = build(CASES[name].save(tmp_path), tmp_path / "model.engine", *CASES[name].flags, "--check")
    assert (result["checked"], result["check"]["match"], result["values_compared"]) == ("network", True, False)


@pytest.mark.parametrize(
    "name", ["max_pool_ceil_mode", "uneven_scales", "nms_threshold", "nms_classes", "negative_index"]
)
def test_the_evaluation_shows_the_difference(name, tmp_path, parsed):
    source = CASES[name].save(tmp_path)
    inputs = random_inputs(onnx.load(source))
    with pytest.raises((AssertionError, ValueError), match=r"instead of|Mismatch|undefined"):
        assert_same(parsed(source).run(inputs), run(source, inputs))


@pytest.mark.parametrize("words", REFUSED)
def test_what_has_no_other_form_is_refused(words, tmp_path):
    case = REFUSED[words]
    source = case.save(tmp_path)
    assert words in refusal(source, tmp_path / "out.onnx", *TARGET, case.version)
    if case.on_rtx:
        assert words in listed(source, "--trt-flavor", "rtx")[0]["reason"]
        build(source, tmp_path / "model.engine", status=1)


def test_the_limit_of_nms_can_be_accepted(tmp_path):
    convert(REFUSED["--trt-truncate-nms"].save(tmp_path), tmp_path / "out.onnx", *TARGET, "10.3", "--trt-truncate-nms")


def test_defaults_and_types_are_spelled_out(tmp_path):
    def written(name):
        return convert(CASES[name].save(tmp_path), tmp_path / "out.onnx", *TARGET, CASES[name].version)

    assert "sampling_ratio" in [attribute.name for attribute in written("roi_align").graph.node[0].attribute]
    assert operators_of(written("half_norm")) == ["Mul", "Cast", "LayerNormalization", "Cast"]
    assert operators_of(written("int8_weights")).count("QuantizeLinear") == 2


def test_loops_and_branches_are_evaluated(tmp_path):
    text = """g (float[3] x) => (float[3] last, float[4,3] y) <int64 n = {4}, int64 m = {2}, float two = {2}> {
        last, y = Loop(n, , x) <body = b (int64 i, bool c, float[3] v) => (bool d, float[3] w, float[3] row) {
            d = Identity(c) sum = ReduceSum<keepdims = 0>(v) small = Less(sum, two)
            w = If(small) <then_branch = t () => (float[3] a) { a = Exp(v) },
                           else_branch = e () => (float[3] b) { b = Cos(v) }>
            row = Neg(w) }> }"""
    assert build(saved(text, tmp_path), tmp_path / "model.engine", "--check")["check"]["match"]


def test_a_batch_first_lstm(tmp_path, parsed):
    text = "g (float[a,b,3] x) => (float[c,d,4] y) { all, y = LSTM<hidden_size = 4, layout = %d>(x, w, r) }"
    models = [with_weights(text % layout, w=(1, 16, 3), r=(1, 16, 4)) for layout in (0, 1)]
    convert(saved(models[1], tmp_path), tmp_path / "out.onnx", *TARGET, "1.7")
    x = random_inputs(models[1], {"a": 2, "b": 5})["x"]
    assert_same(parsed(tmp_path / "out.onnx").run({"x": x}), [run(models[0], [x.swapaxes(0, 1)])[0].swapaxes(0, 1)])


class Batches(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = iter({"x": np.random.default_rng(i).random((2, 16, 8, 8), np.float32)} for i in range(3))

    def get_next(self):
        return next(self.left, None)


SYMMETRIC = {"extra_options": {"ActivationSymmetric": True}, "per_channel": True}
UNSIGNED = {"activation_type": quantization.QuantType.QUInt8}


@pytest.mark.parametrize(
    ("options", "flags"),
    [({}, []), (SYMMETRIC, ["--int8"]), (UNSIGNED, ["--int8"]), (UNSIGNED | {"quant_format": "QOperator"}, [])],
)
def test_models_from_quantize_static(options, flags, tmp_path):
    options = options | {"quant_format": quantization.QuantFormat[options.get("quant_format", "QDQ")]}
    quantization.quantize_static(residual_network(tmp_path), tmp_path / "int8.onnx", Batches(), **options)
    flags = [*flags, *profile("x", *([n, 16, 8, 8] for n in (1, 2, 4))), "--check"]
    assert build(tmp_path / "int8.onnx", tmp_path / "model.engine", *flags)["check"]["match"]


def test_a_symmetric_model_stays_quantised(tmp_path):
    model = convert(CASES["int32_bias"].save(tmp_path), tmp_path / "out.onnx", *TARGET, "10.3")
    assert sorted(operators_of(model)) == ["Conv", "DequantizeLinear", "DequantizeLinear", "QuantizeLinear"]


def test_the_installed_version_decides_unless_a_flag_does(tmp_path):
    source = CASES["gelu"].save(tmp_path)
    command = ["convert", source, "-o", tmp_path / "out.onnx", "--target", "tensorrt", "--python", sys.executable]
    assert netgraft_json(*command)["version"] == "TensorRT for RTX 1.7"
    assert netgraft_json(*command, "--trt-version", "10.3.0.26")["version"] == "TensorRT 10.3"
    assert "too old" in netgraft(*command, "--trt-version", "8.4", status=2).stderr
    assert "--target tensorrt" in build(source, tmp_path / "model.engine", "--trt-version", "1.5", status=1)["error"]


FLAGS = "--fp16 --pool-limit workspace:1G dla_managed_sram:512K --hardware-compatibility-level ampere_plus"
FLAGS += " --runtime-platform windows_amd64 --trt-safety-restricted"
POOLS, AMPERE = "--memPoolSize=workspace:1024,dlaSRAM:0.5", "--hardwareCompatibilityLevel=ampere+"


@pytest.mark.parametrize(
    ("version", "words"),
    [
        ("8.5", ["--noTF32", "--fp16", POOLS, "--restricted"]),
        ("10.3", ["--noTF32", "--stronglyTyped", POOLS, AMPERE, "--runtimePlatform=WindowsAMD64", "--restricted"]),
        ("11.1", ["--noTF32", POOLS, AMPERE, "--runtimePlatform=WindowsAMD64"]),
    ],
)
def test_the_line_for_trtexec(version, words, tmp_path):
    out, shapes = tmp_path / "a b.onnx", profile("x", *([n, 16, 8, 8] for n in (1, 2, 4)))
    result = netgraft_json("convert", residual_network(tmp_path), "-o", out, *TARGET, version, *FLAGS.split(), *shapes)
    bounds = ["--minShapes=x:1x16x8x8", "--optShapes=x:2x16x8x8", "--maxShapes=x:4x16x8x8"]
    files = [f"--onnx={out}", f"--saveEngine={out.with_suffix('.engine')}"]
    assert shlex.split(result["trtexec"]) == ["trtexec", *files, *words, *bounds]


def test_tensorrt_8_has_no_int64(tmp_path):
    source = saved(parse("g (float[2,3] x) => (int64[1,3] y) { y = ArgMax(x) }"), tmp_path)
    assert "--tensor-dtypes y:int32" in refusal(source, tmp_path / "out.onnx", *TARGET, "8.5")
    convert(source, tmp_path / "out.onnx", *TARGET, "8.5", "--tensor-dtypes", "y:int32")


@pytest.mark.parametrize(
    ("layer", "gates", "shape"), [("LSTM", 4, "1,1,8"), ("GRU", 3, "10,1,8"), ("GRU", 3, "10,n,8")]
)
def test_recurrent_layers_on_which_the_builder_fails(layer, gates, shape, tmp_path):
    text = f"g (float[{shape}] x) => (float[1,b,4] y) {{ all, y = {layer}<hidden_size = 4>(x, w, r) }}"
    source = saved(with_weights(text, w=(1, 4 * gates, 8), r=(1, 4 * gates, 4)), tmp_path)
    assert listed(source, "--trt-flavor", "rtx")[0]["rewritten"]
    assert build(source, tmp_path / "model.engine", "--check")["check"]["match"]


def test_dynamic_quantisation_of_zeros(tmp_path):
    text = (
        "g (float[3] x) => (float[3] y, float s) { q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z) }"
    )
    model = convert(saved(text, tmp_path), tmp_path / "out.onnx", *TARGET, "10.3")
    for x in np.float32([[0, 0, 0], [-1, 0.3, 2]]):
        assert_same(run(model, [x]), run(tmp_path / "model.onnx", [x]))


def test_a_sequence_of_length_0(tmp_path, parsed):
    text = """g (float[2,3,2] x, int32[3] n) => (float[1,3,4] y) { all, y = LSTM<hidden_size = 4>(x, w, r, , n, h) }"""
    source = saved(with_weights(text, w=(1, 16, 2), r=(1, 16, 4), h=(1, 3, 4)), tmp_path)
    convert(source, tmp_path / "out.onnx", *TARGET, "1.7")
    inputs = random_inputs(onnx.load(source)) | {"n": np.int32([2, 1, 0])}
    assert_same(parsed(tmp_path / "out.onnx").run(inputs), run(source, inputs))


def test_a_node_without_a_name_is_refused_once(tmp_path):
    (entry,) = listed(
        saved("g (float[4,4] x) => (float y) { d = Det(x) y = Sin(d) }", tmp_path), "--trt-version", "10.3"
    )
    assert (entry["place"], entry["rewritten"]) == ("the Det node that makes 'd'", False)
