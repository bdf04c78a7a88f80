"""Finding a program and its parameters in each layout, and refusing files that don't fit together."""

import numpy as np
import paddle
import pytest

from harness.cases import floats, weights
from harness.paddle_cases import SUFFIX, api
from harness.paddle_files import ProgramDesc, record
from harness.program import assert_same, convert, netgraft, refusal, run, shape_of

X, WEIGHT, BIAS = floats(2, 3), weights(3, 4), weights(4)
EXPECTED = [X.value @ WEIGHT + BIAS]


def dense(weight="fc.w", bias="fc.b"):
    """As Paddle 1 wrote it. The result's stored shape is stale on purpose."""
    program = ProgramDesc()
    product = {"X": [program.feed("x", "float32", [2, 3])], "Y": [program.parameter(weight, WEIGHT)]}
    program.add("mul", product, {"Out": [program.declare("product", shape=[2, 4])]})
    operands = {"X": ["product"], "Y": [program.parameter(bias, BIAS)]}
    program.add("elementwise_add", operands, {"Out": [program.declare("y", shape=[2, 4])]}, {"axis": 1})
    program.fetch("y")
    return program


def save_separately(program, folder):
    folder.mkdir()
    (folder / "__model__").write_bytes(program.desc.SerializeToString())
    for name, value in program.parameters.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(record(value))
    return folder


@pytest.fixture
def exported(tmp_path):
    """Saved by the installed Paddle, in a folder of its own."""
    (tmp_path / "export").mkdir()
    file, expected = api("", lambda x, w, b: x @ w + b, X, WEIGHT, BIAS).save(tmp_path / "export", True, True)
    assert_same(expected, EXPECTED)
    return file


def assert_converts(source, folder, *flags):
    assert_same(run(convert(source, folder / "out.onnx", *flags), [X.value]), EXPECTED)


@pytest.mark.parametrize("name", ["", "model", f"model{SUFFIX}"])
def test_the_folder_the_prefix_or_the_program(exported, tmp_path, name):
    assert_converts(exported.parent / name, tmp_path)


def test_parameters_of_another_name(exported, tmp_path):
    moved = exported.with_suffix(".pdiparams").rename(tmp_path / "other.bin")
    assert "--weights" in refusal(exported, tmp_path / "out.onnx")
    assert_converts(exported, tmp_path, "--weights", moved)


@pytest.mark.parametrize("name", ["", "__model__"])
def test_one_file_for_each_parameter(tmp_path, name):
    assert_converts(save_separately(dense(weight="layers/fc.w"), tmp_path / "old") / name, tmp_path)


def test_params_beside_model(tmp_path):
    dense().save(tmp_path).rename(tmp_path / "__model__")
    (tmp_path / "model.pdiparams").rename(tmp_path / "__params__")
    assert_converts(tmp_path, tmp_path)


def test_several_programs_in_a_folder_are_listed(exported, tmp_path):
    exported.with_stem("second").write_bytes(exported.read_bytes())
    message = refusal(exported.parent, tmp_path / "out.onnx")
    assert f"model{SUFFIX}" in message
    assert f"second{SUFFIX}" in message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (record(BIAS) + record(WEIGHT)[:-1], ["'fc.w'", "cut short"]),
        (record(BIAS), ["'fc.w'", "ends before"]),
        (record(BIAS) + record(WEIGHT) + b"\0\0\0", ["'fc.w'", "3 bytes are left over"]),
        (record(BIAS) + record(WEIGHT.T), ["'fc.w'", "[4,3]", "[3,4]"]),
        (record(BIAS.astype(np.float64)) + record(WEIGHT), ["'fc.b'", "float64"]),
        (b"", ["'fc.b'"]),
    ],
    ids=["short", "missing", "left-over", "shape", "type", "empty"],
)
def test_parameters_that_dont_fit(tmp_path, content, words):
    source = dense().save(tmp_path)
    source.with_suffix(".pdiparams").write_bytes(content)
    message = refusal(source, tmp_path / "out.onnx").replace(", ", ",")
    assert all(word in message for word in ["model.pdiparams", *words]), message


def test_a_missing_parameter_file_is_named(tmp_path):
    folder = save_separately(dense(), tmp_path / "old")
    (folder / "fc.w").unlink()
    assert "'fc.w' has no file" in refusal(folder, tmp_path / "out.onnx")


@pytest.mark.parametrize("absolute", [False, True])
def test_variable_names_stay_inside_the_folder(tmp_path, absolute):
    name = str(tmp_path / "outside") if absolute else "../outside"
    folder = save_separately(dense(weight=name), tmp_path / "old")
    assert (tmp_path / "outside").is_file()
    assert "outside the model's folder" in refusal(folder, tmp_path / "out.onnx")


@pytest.mark.parametrize("name", ["", "net.pdparams"])
def test_a_lone_checkpoint_is_explained(tmp_path, name):
    paddle.save(paddle.nn.Linear(3, 4).state_dict(), str(tmp_path / "net.pdparams"))
    message = refusal(tmp_path / name, tmp_path / "out.onnx")
    assert "weights but no graph" in message
    assert "paddle.jit.save" in message


def test_a_program_cut_short(exported, tmp_path):
    content = exported.read_bytes()
    for share in (0.3, 0.6, 0.9):
        exported.write_bytes(content[: int(len(content) * share)])
        assert exported.name in refusal(exported, tmp_path / "out.onnx")


def test_random_weights_warn_and_leave_a_mark(exported, tmp_path):
    target = tmp_path / "out.onnx"
    assert not convert(exported, target, "--random-weights").metadata_props
    target.unlink()
    exported.with_suffix(".pdiparams").unlink()
    assert "--random-weights" in refusal(exported, target)
    assert "random" in netgraft("convert", exported, "-o", target, "--random-weights").stderr
    model = convert(exported, target, "--random-weights")
    assert any("random" in entry.key for entry in model.metadata_props)
    assert np.isfinite(run(model, [X.value])[0]).all()


@pytest.mark.parametrize("rows", [5, "batch"])
def test_stored_shapes_never_outlive_new_input_shapes(tmp_path, rows):
    model = convert(dense().save(tmp_path), tmp_path / "out.onnx", "--input-shapes", f"x:[{rows},3]")
    assert all(shape_of(info) == [rows, 4] for info in [*model.graph.output, *model.graph.value_info])
    x = weights(5, 3)
    assert_same(run(model, [x]), [x @ WEIGHT + BIAS])


@pytest.mark.parametrize("opset", [7, 8])
def test_the_oldest_opsets(exported, tmp_path, opset):
    assert_converts(exported, tmp_path, "--opset", opset)


def test_the_operator_list_can_be_saved(tmp_path):
    netgraft("ops", "--from", "paddle", "-o", tmp_path / "ops.txt")
    assert (tmp_path / "ops.txt").read_text() == netgraft("ops", "--from", "paddle").stdout
    assert {"conv2d", "pd_op.conv2d"} <= set((tmp_path / "ops.txt").read_text().split())


def test_parameters_and_program_find_each_other(exported, tmp_path):
    assert_converts(exported.with_suffix(".pdiparams"), tmp_path)
    weights = exported.with_suffix(".pdiparams").rename(exported.with_name("best.pdiparams"))
    exported.with_name("other.pdiparams").write_bytes(record(WEIGHT))
    assert_converts(exported, tmp_path)
    assert_converts(weights, tmp_path)
    exported.with_name("last.pdiparams").write_bytes(weights.read_bytes())
    assert "'best.pdiparams', 'last.pdiparams'" in refusal(exported, tmp_path / "unclear.onnx")


def test_random_weights_fill_only_what_is_missing(tmp_path):
    folder = save_separately(dense(), tmp_path / "old")
    (folder / "fc.b").unlink()
    assert "fc.b" in refusal(folder, tmp_path / "out.onnx")
    model = convert(folder, tmp_path / "out.onnx", "--random-weights")
    assert model.metadata_props
    assert_same([run(model, [X.value])[0] - run(model, [X.value * 0])[0]], [X.value @ WEIGHT])
