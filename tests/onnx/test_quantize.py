"""--quantize, and what --int8 does to stay within its bound."""

import numpy as np
import onnx
import pytest

from harness.layers import relative_error, trained
from harness.onnx_text import saved
from harness.program import checked, convert, netgraft_json, operators_of, refusal, run, runtime_session

TARGET = ["--target", "onnxruntime"]
both_forms = pytest.mark.parametrize("target", [[], TARGET], ids=["standard", "runtime"])
#: For normal weights, half as much again as one layer's rounding explains.
ERRORS = {"dynamic-int8": 0.04, "weights-int8": 0.02, "weights-int4": 0.12}
every_scheme = pytest.mark.parametrize("scheme", ERRORS)


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def two_layers(terms=64, **weights):
    text = f"""g (float[N,{terms}] x) => (float[N,48] y) {{
        [first] h = MatMul(x, w) [second] y = Gemm<transB = 1>(h, v, b) }}"""
    return trained(text, **{"w": (terms, 70), "v": (48, 70), "b": (48,)} | weights)


def data_flags(folder, x):
    np.save(folder / "x.npy", x)
    return ["--load-inputs", folder / "x.npy"]


def error_of(model, folder, x, *flags):
    convert(saved(model, folder), folder / "small.onnx", *flags)
    return relative_error(run(runtime_session(folder / "small.onnx"), [x])[0], run(model, [x])[0])


@both_forms
@every_scheme
@pytest.mark.parametrize("terms", [64, 77])
def test_products_keep_their_values_in_fewer_bytes(terms, scheme, target, tmp_path):
    model = two_layers(terms)
    assert 0 < error_of(model, tmp_path, normal(9, terms), "--quantize", scheme, *target) < ERRORS[scheme]
    assert (tmp_path / "small.onnx").stat().st_size < 0.42 * model.ByteSize()
    assert run(runtime_session(tmp_path / "small.onnx"), [normal(0, terms)])[0].shape == (0, 48)


@both_forms
@every_scheme
def test_a_tied_table_is_stored_once_in_8_bits(scheme, target, tmp_path):
    text = "g (int64[B,S] x) => (float[B,S,500] y) { e = Gather(table, x) t = Transpose(table) y = MatMul(e, t) }"
    model = trained(text, table=(500, 80))
    tokens = np.array([[0, 499, -1], [7, 7, 250]])
    assert error_of(model, tmp_path, tokens, "--quantize", scheme, *target) < min(ERRORS[scheme], 0.04)
    assert (tmp_path / "small.onnx").stat().st_size < 0.36 * model.ByteSize()


@every_scheme
@pytest.mark.parametrize("size", [1e-20, 1e20])
def test_tiny_huge_and_zero_weights(size, scheme, tmp_path):
    weights = normal(64, 70) * np.float32(size)
    weights[:32, 3] = weights[:, 4] = 0
    model = two_layers(w=weights, b=np.zeros(48, np.float32))
    assert error_of(model, tmp_path, normal(9, 64), "--quantize", scheme) < ERRORS[scheme]


def test_dynamic_weights_cannot_saturate_16_bits(tmp_path):
    result = convert(saved(two_layers(), tmp_path), tmp_path / "small.onnx", "--quantize", "dynamic-int8")
    codes = [onnx.numpy_helper.to_array(t) for t in result.graph.initializer if t.data_type == onnx.TensorProto.INT8]
    assert [np.abs(matrix).max() for matrix in codes] == [64, 64]


def test_the_ends_of_a_deep_network_keep_8_bits_but_for_gates(tmp_path):
    blocks = "".join(
        f"""[gate{i}] g{i} = MatMul(x{i}, a{i}) s{i} = Sigmoid(g{i}) [up{i}] u{i} = MatMul(x{i}, b{i})
        x{i + 1} = Mul(s{i}, u{i}) """
        for i in range(25)
    )
    weights = {f"{letter}{i}": (32, 32) for letter in "ab" for i in range(25)}
    model = trained(f"g (float[N,32] x0) => (float[N,32] y) {{ {blocks} y = MatMul(x25, w) }}", w=(32, 32), **weights)
    result = convert(saved(model, tmp_path), tmp_path / "small.onnx", "--quantize", "weights-int4", *TARGET)
    products = [node for node in result.graph.node if node.op_type == "MatMulNBits"]
    wide = [node.input[1] for node in products if onnx.helper.get_node_attr_value(node, "bits") == 8]
    assert wide == ["b0", "b24", "w"]


def test_flags_set_the_block_and_exclude_nodes(tmp_path):
    flags = ["--quantize", "weights-int4", "--block-size", "16", "--quantize-exclude", "second", *TARGET]
    result = convert(saved(two_layers(), tmp_path), tmp_path / "small.onnx", *flags)
    assert operators_of(result) == ["MatMulNBits", "Gemm"]
    attributes = {attribute.name: attribute.i for attribute in result.graph.node[0].attribute}
    assert (attributes["bits"], attributes["block_size"]) == (4, 16)


def test_data_lowers_the_error_of_4_bits(tmp_path):
    loud = np.where(np.arange(64) % 16 == 0, 30, 1).astype(np.float32)
    flags, x = ["--quantize", "weights-int4"], normal(200, 64) * loud
    blind = error_of(two_layers(), tmp_path, x, *flags)
    assert (
        error_of(two_layers(), tmp_path, x, *flags, *data_flags(tmp_path, normal(50, 64, seed=2) * loud)) < 0.7 * blind
    )


@both_forms
@every_scheme
def test_the_check_knows_each_precision(scheme, target, tmp_path):
    assert checked(saved(two_layers(), tmp_path), tmp_path, "--quantize", scheme, *target)["match"]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--quantize", "weights-int4", "--opset", "18"], 2, "--opset 21"),
        (["--quantize", "weights-int4", "--int8"], 2, "exclude each other"),
        (["--block-size", "32"], 2, "goes with --quantize"),
        (["--quantize", "weights-int8", "--quantize-exclude", "third"], 1, "third"),
        (["--quantize", "weights-int8", "--quantize-exclude", "MatMul", "Gemm"], 1, "no float weights"),
    ],
)
def test_requests_that_cannot_be_met(flags, status, message, tmp_path):
    assert message in refusal(saved(two_layers(), tmp_path), tmp_path / "small.onnx", *flags, status=status)


def with_outliers(size):
    """One channel between the layers is `size` times as large as the rest, and counts no more."""
    factors = np.where(np.arange(70) == 5, size, 1).astype(np.float32)
    return two_layers(w=normal(64, 70) * factors / 8, v=normal(48, 70, seed=3) / factors / 8)


@both_forms
def test_int8_states_its_error_and_smooths_outliers(target, tmp_path):
    model, x = with_outliers(300), normal(200, 64)
    command = [
        "convert",
        saved(model, tmp_path),
        "-o",
        tmp_path / "small.onnx",
        "--int8",
        *data_flags(tmp_path, x),
        *target,
    ]
    assert netgraft_json(*command, "--int8-max-error", "10")["int8_error"] > 0.3
    stated = netgraft_json(*command)["int8_error"]
    measured = relative_error(run(runtime_session(tmp_path / "small.onnx"), [x])[0], run(model, [x])[0])
    assert measured < 0.1 and stated == pytest.approx(measured, rel=0.2)
    assert operators_of(onnx.load(tmp_path / "small.onnx")).count("QuantizeLinear") == 2


def test_int8_leaves_the_worst_layer_in_floats(tmp_path):
    model, x = with_outliers(1e6), normal(200, 64)
    flags = ["--int8", *data_flags(tmp_path, x)]
    assert error_of(model, tmp_path, x, *flags, "--int8-max-error", "0.03") < 0.03
    assert operators_of(onnx.load(tmp_path / "small.onnx")).count("QuantizeLinear") == 1
    assert "--int8-max-error" in refusal(
        tmp_path / "model.onnx", tmp_path / "no.onnx", *flags, "--int8-max-error", "1e-6"
    )


def test_a_quantised_model_needs_no_calibration(tmp_path):
    first = convert(
        saved(two_layers(), tmp_path), tmp_path / "first.onnx", "--int8", *data_flags(tmp_path, normal(50, 64))
    )
    second = convert(tmp_path / "first.onnx", tmp_path / "second.onnx", "--int8")
    assert sorted(operators_of(second)) == sorted(operators_of(first))
    np.testing.assert_array_equal(run(second, [normal(5, 64)])[0], run(first, [normal(5, 64)])[0])


def test_biases_make_up_for_rounded_filters_and_trials_find_the_worst(tmp_path):
    text = "g (float[1,32,6,6] x) => (float[1,8,6,6] y) { h = Conv<group = 2>(x, w) y = Conv(h, v) }"
    w = normal(32, 16, 1, 1)
    # The filters cancel a large mean, and no longer do once they are rounded.
    model = trained(text, w=w - w.mean(1, keepdims=True), v=normal(8, 32, 1, 1))
    x = normal(1, 32, 6, 6) + 12
    flags = ["--int8", "--calibration-method", "minmax", *data_flags(tmp_path, x), "--int8-max-error"]
    assert error_of(model, tmp_path, x, *flags, "9") > 0.08
    assert error_of(model, tmp_path, x, *flags, "0.06") < 0.06
    assert operators_of(onnx.load(tmp_path / "small.onnx")).count("QuantizeLinear") == 2
    assert error_of(model, tmp_path, x, *flags, "0.025") < 0.025
    assert [n.input[0] for n in onnx.load(tmp_path / "small.onnx").graph.node if n.op_type == "QuantizeLinear"] == ["h"]


@both_forms
@pytest.mark.parametrize("flags", [[], ["--fp16"]])
@pytest.mark.parametrize("size", [0, 1e-6, 1e-3])
def test_a_faint_filter_keeps_its_bias_in_a_default_session(size, flags, target, tmp_path):
    text = "g (float[1,8,6,6] x) => (float[1,8,6,6] y) { h = Conv(x, v) i = Conv(h, w, b) y = Conv(i, v) }"
    w = normal(8, 8, 1, 1) / 3
    w[2] *= size
    model = trained(text, w=w, v=normal(8, 8, 1, 1, seed=2) / 3, b=np.full(8, 2, np.float32))
    x = normal(1, 8, 6, 6)
    assert error_of(model, tmp_path, x, "--int8", *data_flags(tmp_path, x), *flags, *target) < 0.1


@both_forms
@every_scheme
def test_a_branch_reads_outer_weights_and_a_scalar_picks_a_row(scheme, target, tmp_path):
    model = trained(
        """g (int64 x) => (float[48] y) <int64 few = {5}> { row = Gather(table, x) low = Less(x, few)
            y = If(low) <then_branch = t () => (float[48] a) { a = MatMul(row, w) },
                         else_branch = e () => (float[48] b) { b = MatMul(row, v) }> }""",
        table=(40, 64),
        w=(64, 48),
        v=(64, 48),
    )
    for x in (2, 9):
        assert error_of(model, tmp_path, np.array(x), "--quantize", scheme, *target) < ERRORS[scheme]


def test_a_table_with_a_mask_stays_in_floats(tmp_path):
    table = normal(40, 40) + np.triu(np.full((40, 40), -1e4, np.float32), 1)
    model = trained("g (int64[N] x) => (float[N,40] y) { s = Gather(table, x) y = Softmax(s) }", table=table)
    assert "no float weights" in refusal(saved(model, tmp_path), tmp_path / "small.onnx", "--quantize", "weights-int8")
