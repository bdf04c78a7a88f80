"""The command lines of tf2onnx, create_onnx and Polygraphy on TensorFlow's files."""

import sys
import zipfile
from unittest import mock

import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf2onnx.convert

from harness.drop_in import assert_interchangeable, interface_of, opset_of
from harness.program import assert_same, netgraft, operators_of, run
from harness.saved_models import graph_mode, sample, save, v1

IMAGE, BIAS, KERNEL = sample(2, 6, 6, 3), sample(4, seed=1), sample(3, 3, 3, 4, seed=2)


def network(image, bias):
    features = tf.nn.relu(tf.nn.conv2d(image, KERNEL, 1, "SAME") + bias, "features")
    return {"scores": tf.reduce_mean(features, [1, 2], name="scores"), "features": features}


class Traced(tf.Module):
    def __init__(self):
        # They share a name.
        self.scale, self.shift = tf.Variable(sample(4, seed=3)), tf.Variable(sample(4, seed=4))
        self.constant = tf.constant(sample(4, seed=5))

    @tf.function
    def __call__(self, image, bias, named):
        results = network(image, (bias + self.shift) * self.scale + self.constant)
        return results if named else (results["scores"], results["features"])


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    image, bias = tf.TensorSpec([None, 6, 6, 3], name="image"), tf.TensorSpec([4], name="bias")
    save(folder / "saved", network, image, bias)
    save(folder / "free", lambda image: network(image, BIAS), tf.TensorSpec([None, None, None, 3], name="image"))
    traced = Traced()
    for named in (False, True):
        traced.__call__.get_concrete_function(image, bias, named)
    tf.saved_model.save(traced, str(folder / "traced"), signatures={})
    with graph_mode() as session:
        network(
            v1.placeholder(tf.float32, [None, None, None, 3], "image"), v1.placeholder_with_default(BIAS, [4], "bias")
        )
        (folder / "graph.pb").write_bytes(session.graph_def.SerializeToString())
    with graph_mode() as session:
        network(v1.placeholder(tf.float32, [None, 6, 6, 3], "image"), v1.get_variable("bias", initializer=BIAS))
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "model.ckpt"))
    return folder


def original(*arguments):
    with mock.patch.object(sys, "argv", ["tf2onnx", *map(str, arguments)]):
        tf2onnx.convert.main()


CHANNELS_FIRST = IMAGE.transpose(0, 3, 1, 2)
LINES = {
    "--saved-model saved": [BIAS, IMAGE],
    "--saved-model saved --opset 13 --tag serve --signature_def serving_default": [BIAS, IMAGE],
    "--saved-model saved --rename-inputs b,x --rename-outputs f,s": [BIAS, IMAGE],
    "--saved-model saved --use-graph-names": [BIAS, IMAGE],
    "--saved-model saved --inputs-as-nchw image:0": [BIAS, CHANNELS_FIRST],
    "--saved-model traced --concrete_function 0": [IMAGE, BIAS],
    "--saved-model traced --concrete_function 1": [IMAGE, BIAS],
    "--graphdef graph.pb --inputs image:0[2,6,6,3] --outputs scores:0,features:0": [IMAGE],
    "--input graph.pb --inputs image:0[-1,6,6,3] --outputs scores:0 --use_default bias": [IMAGE],
    "--graphdef graph.pb --inputs image:0[2,6,6,3],bias:0 --outputs scores:0 --ignore_default bias": [IMAGE, -BIAS],
    "--graphdef graph.pb --inputs image:0[2,6,6,3] --outputs features:0 --inputs-as-nchw image:0 "
    "--outputs-as-nchw features:0": [CHANNELS_FIRST],
    "--checkpoint model.ckpt.meta --inputs image:0 --outputs scores:0": [IMAGE],
}


@pytest.mark.parametrize("line", LINES)
def test_tf2onnx_gives_the_same_interface_and_values(line, sources, tmp_path, monkeypatch):
    monkeypatch.chdir(sources)
    netgraft("compat", "tf2onnx", *line.split(), "--output", tmp_path / "ours.onnx")
    original(*line.split(), "--output", tmp_path / "theirs.onnx")
    assert_interchangeable(tmp_path / "ours.onnx", tmp_path / "theirs.onnx", LINES[line])


def test_a_trace_is_suggested_and_can_be_checked(sources, tmp_path):
    command = ["convert", sources / "traced", "-o", tmp_path / "model.onnx"]
    assert "'__call__:0', '__call__:1'" in netgraft(*command, status=1).stderr
    for trace in ("__call__:0", "__call__:1"):
        netgraft(*command, "--signature", trace, "--check", "--python", sys.executable)


def test_a_large_model_is_a_zip(sources, tmp_path, monkeypatch):
    monkeypatch.setattr(np, "product", np.prod, raising=False)  # tf2onnx still uses it.
    line = ["--saved-model", sources / "saved", "--large_model", "--output"]
    netgraft("compat", "tf2onnx", *line, tmp_path / "ours.zip")
    original(*line, tmp_path / "theirs.zip")
    for name in ("ours", "theirs"):
        zipfile.ZipFile(tmp_path / f"{name}.zip").extractall(tmp_path / name)
    assert_interchangeable(*(tmp_path / name / "__MODEL_PROTO.onnx" for name in ("ours", "theirs")), [BIAS, IMAGE])


def test_custom_ops_are_passed_through(tmp_path):
    source = save(tmp_path / "m", lambda x: {"y": tf.math.bessel_i0e(x)}, tf.TensorSpec([2], name="x"))
    line = ["--saved-model", source, "--custom-ops", "BesselI0e:mine", "--output"]
    netgraft("compat", "tf2onnx", *line, tmp_path / "ours.onnx")
    original(*line, tmp_path / "theirs.onnx")
    for name in ("ours", "theirs"):
        nodes = onnx.load(tmp_path / f"{name}.onnx").graph.node
        assert [(node.domain, node.op_type) for node in nodes] == [("mine", "BesselI0e")]


@pytest.mark.parametrize("flag", ["--load_op_libraries=x"])
def test_a_refusal_names_the_flag(flag, sources, tmp_path):
    done = netgraft("compat", "tf2onnx", "--saved-model", sources / "saved", "--output", tmp_path / "m", flag, status=1)
    assert f"{flag.partition('=')[0]} is not supported" in done.stderr
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize("flag", ["--target=rs6", "--extra_opset=com.microsoft:1", "--output_frozen_graph=x"])
def test_a_flag_without_effect_gets_a_notice(flag, sources, tmp_path):
    done = netgraft("compat", "tf2onnx", "--saved-model", sources / "saved", "--output", tmp_path / "m", flag)
    assert f"{flag.partition('=')[0]} is not needed" in done.stderr


def test_create_onnx_fixes_the_input_at_opset_11(sources, tmp_path):
    netgraft("compat", "create_onnx", "-m", sources / "free", "-o", tmp_path / "new/m.onnx", "-b", 2, "-i", 6)
    model = onnx.load(tmp_path / "new/m.onnx")
    inputs, outputs = interface_of(model)
    assert (opset_of(model), inputs[0][2]) == (11, [2, 6, 6, 3])
    expected = network(IMAGE, BIAS)
    assert_same(run(model, [IMAGE]), [expected[name].numpy() for name, _, _ in outputs])


def test_create_onnx_gives_advice_if_a_size_stays_open(sources, tmp_path):
    assert (
        "--input_size"
        in netgraft("compat", "create_onnx", "-m", sources / "free", "-o", tmp_path / "m", status=1).stderr
    )
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    "model", ["graph.pb --model-type frozen", ". --model-type ckpt --ckpt model.ckpt --freeze-graph"]
)
def test_polygraphy_converts_tensorflow_at_opset_11(model, sources, tmp_path, monkeypatch):
    monkeypatch.chdir(sources)
    netgraft("compat", "polygraphy", "convert", *model.split(), "--tf-outputs", "scores:0", "-o", tmp_path / "m.onnx")
    result = onnx.load(tmp_path / "m.onnx")
    assert opset_of(result) == 11 and "Conv" in operators_of(result)
    assert_same(run(result, {"image:0": IMAGE}), [network(IMAGE, BIAS)["scores"].numpy()])
