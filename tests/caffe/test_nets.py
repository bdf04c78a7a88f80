"""The interface and the form of converted nets."""

import numpy as np
import pytest

from harness.caffe_cases import inputs_text, layer_text, run_caffe, saved_net
from harness.cases import weights
from harness.program import assert_same, convert, netgraft, operators_of, refusal, run, shape_of

IMAGE = weights(2, 3, 8, 8)
BODY = (
    layer_text("Convolution", "num_output: 4 kernel_size: 3", "data", "conv")
    + layer_text("BatchNorm", "", "conv", "conv", name="norm")
    + layer_text("Scale", "bias_term: true", "conv", "conv", name="scale")
    + layer_text("ReLU", "", "conv", "conv", name="relu")
)
HEAD = layer_text("InnerProduct", "num_output: 5", "conv", "scores")
OBJECTIVES = layer_text("SoftmaxWithLoss", "", "scores label", "loss") + layer_text(
    "Accuracy", "top_k: 2", "scores label", "accuracy", more="include { phase: TEST }"
)


def data_layer(kind, parameters, phase, transform="crop_size: 8"):
    more = f"transform_param {{ {transform} }} include {{ phase: {phase} }}"
    return layer_text(kind, parameters, "", "data label", more=more)


def interface(infos):
    return {info.name: shape_of(info) for info in infos}


def deployed(folder, layers, image=IMAGE):
    """Returns the prototxt, beside which Caffe has saved weights, and what Caffe computes with them."""
    return saved_net(folder, inputs_text(data=image.shape) + layers), run_caffe(folder, {"data": image})


def test_batch_norm_and_scale_fold_into_the_convolution(tmp_path):
    source, expected = deployed(tmp_path, BODY)
    model = convert(source, tmp_path / "net.onnx")
    assert operators_of(model) == ["Conv", "Relu"]
    assert_same(run(model, [IMAGE]), expected)


def test_a_fully_convolutional_net_takes_any_size(tmp_path):
    layers = (
        BODY
        + layer_text("Pooling", "kernel_size: 3 stride: 2", "conv", "pool")
        + layer_text("Deconvolution", "num_output: 2 kernel_size: 8 stride: 2", "pool", "up")
        + layer_text("Crop", "offset: 1", "up data", "map")
    )
    source, _ = deployed(tmp_path, layers)
    model = convert(source, tmp_path / "net.onnx", "--input-shapes", "data:[N,3,H,W]")
    for image in (weights(1, 3, 11, 14), weights(3, 3, 20, 9)):
        assert_same(run(model, [image]), run_caffe(tmp_path, {"data": image}))


def test_a_blob_s_name_means_its_last_version(tmp_path):
    source, _ = deployed(tmp_path, BODY + HEAD)
    model = convert(source, tmp_path / "net.onnx", "--outputs", "conv", "conv_before_relu")
    after, before = run(model, [IMAGE])
    assert before.min() < 0
    assert_same([after], [np.maximum(before, 0)])


def test_an_overwritten_input_keeps_its_name(tmp_path):
    source, _ = deployed(tmp_path, layer_text("ReLU", "", "data", "data", name="relu"))
    graph = convert(source, tmp_path / "net.onnx").graph
    assert [info.name for info in (*graph.input, *graph.output)] == ["data", "data_after_relu"]


def test_shared_weights_are_stored_once(tmp_path):
    tied = 'param { name: "w" }'
    layers = [
        layer_text("InnerProduct", "num_output: 64 bias_term: false", *ends, more=tied)
        for ends in (("data", "a"), "ab")
    ]
    source, _ = deployed(tmp_path, "".join(layers), weights(1, 64))
    assert len(convert(source, tmp_path / "net.onnx").graph.initializer) == 1


@pytest.mark.parametrize(
    ("data_layers", "shape"),
    [
        (
            data_layer("Data", "batch_size: 64", "TRAIN", "") + data_layer("Data", "", "TEST"),
            ["batch", "channels", 8, 8],
        ),
        (data_layer("Data", "", "TRAIN", "mean_value: [1, 2, 3]"), ["batch", 3, "height", "width"]),
        (data_layer("ImageData", "new_height: 8 new_width: 8", "TEST", ""), ["batch", 3, 8, 8]),
        (data_layer("DenseImageData", "", "TEST", ""), ["data_batch", "data_channels", "data_height", "data_width"]),
        (inputs_text(data=IMAGE.shape, label=[2]), [2, 3, 8, 8]),
    ],
)
def test_a_training_net_is_cut_down_to_its_predictions(data_layers, shape, tmp_path):
    _, expected = deployed(tmp_path, BODY + HEAD)
    source = saved_net(tmp_path, data_layers + BODY + HEAD + OBJECTIVES)
    model = convert(source, tmp_path / "net.onnx")
    assert interface(model.graph.input) == {"data": shape}
    assert list(interface(model.graph.output)) == ["scores"]
    assert_same(run(model, [IMAGE]), expected)
    notices = netgraft("convert", source, "-o", tmp_path / "net.onnx").stderr
    assert "'loss', 'accuracy'" in notices
    assert ("Cut off layer 'data'" in notices) == ("Data" in data_layers)


def test_what_only_prepares_labels_or_sums_losses_is_cut_off_too(tmp_path):
    _, expected = deployed(tmp_path, BODY + HEAD)
    objectives = (
        layer_text("Flatten", "", "label", "target")
        + layer_text("EuclideanLoss", "", "scores target", "loss")
        + layer_text("Power", "scale: 2", "loss", "total")
        + layer_text("SoftmaxWithLossOHEM", "", "scores label", "hardest")
        + layer_text("Yolov3", "", "scores label", "boxes", more="loss_weight: 1")
    )
    source = saved_net(tmp_path, data_layer("HDF5Data", "", "TEST") + BODY + HEAD + objectives)
    assert_same(run(convert(source, tmp_path / "net.onnx"), [IMAGE]), expected)


def test_dummy_data_is_the_input_where_there_is_no_other(tmp_path):
    _, expected = deployed(tmp_path, BODY)
    source = saved_net(tmp_path, layer_text("DummyData", "shape { dim: [2, 3, 8, 8] }", "", "data") + BODY)
    assert_same(run(convert(source, tmp_path / "net.onnx"), {"data": IMAGE}), expected)


def test_an_input_without_a_shape_gets_it_from_the_command_line(tmp_path):
    layers = layer_text("InnerProduct", "num_output: 5", "data")
    _, expected = deployed(tmp_path, layers)
    source = saved_net(tmp_path, 'input: "data"' + layers)
    assert "--input-shapes" in refusal(source, tmp_path / "net.onnx")
    assert_same(run(convert(source, tmp_path / "net.onnx", "--input-shapes", "data:[2,3,8,8]"), [IMAGE]), expected)


def test_constant_indicators_give_onnx_s_own_lstm(tmp_path):
    inputs = {"x": weights(3, 1, 4), "continues": np.float32([[0], [1], [1]])}
    text = inputs_text(x=(3, 1, 4), continues=(3, 1)) + layer_text("LSTM", "num_output: 2", "x continues")
    source = saved_net(tmp_path, text)
    expected = run_caffe(tmp_path, inputs)
    model = convert(source, tmp_path / "net.onnx", "--set", "continues=[[0],[1],[1]]")
    assert "LSTM" in operators_of(model)
    assert_same(run(model, [inputs["x"]]), expected)


def test_the_weights_may_be_anywhere_or_be_named_as_the_model(tmp_path):
    source, _ = deployed(tmp_path, BODY)
    model = convert(source, tmp_path / "net.onnx")
    assert convert(tmp_path / "net.caffemodel", tmp_path / "net.onnx") == model
    moved = (tmp_path / "net.caffemodel").rename(tmp_path / "trained.bin")
    assert convert(source.rename(tmp_path / "deploy.txt"), tmp_path / "net.onnx", "--weights", moved) == model
    assert "name the prototxt" in refusal(moved, tmp_path / "refused.onnx")


def test_weights_and_prototxt_of_other_names_find_each_other(tmp_path):
    source, expected = deployed(tmp_path, BODY)
    weights = (tmp_path / "net.caffemodel").rename(tmp_path / "iter_9.caffemodel")
    (tmp_path / "solver.prototxt").write_text("base_lr: 0.1")
    (tmp_path / "empty.caffemodel").touch()
    for named in (source, weights):
        assert_same(run(convert(named, tmp_path / "net.onnx"), [IMAGE]), expected)
    (tmp_path / "iter_5.caffemodel").write_bytes(weights.read_bytes())
    assert "'iter_5.caffemodel', 'iter_9.caffemodel'" in refusal(source, tmp_path / "unclear.onnx")
