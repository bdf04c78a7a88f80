"""Files that TensorFlow's own converter makes."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras

from harness.cases import ints, weights
from harness.program import (
    assert_same,
    checked,
    convert,
    netgraft,
    operators_of,
    optimised_operators,
    run,
    runtime_session,
)
from harness.tflite_files import float_tensors, interpreter_for, invoke, read_model, run_litert, schema

Ops = tf.lite.OpsSet


def lite(function, path, *shapes, **settings):
    specs = [shape if isinstance(shape, tf.TensorSpec) else tf.TensorSpec(shape) for shape in shapes]
    holder = tf.Module()
    holder.model = function
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [tf.function(function).get_concrete_function(*specs)], holder
    )
    for name, value in settings.items():
        setattr(converter.target_spec if name.startswith("supported") else converter, name, value)
    path.write_bytes(converter.convert())
    return path


def image_network():
    keras.utils.set_random_seed(0)
    layers, image = keras.layers, keras.Input([16, 16, 3])
    x = layers.ReLU(6)(layers.Conv2D(8, 3, 2, "same", bias_initializer="normal")(image))
    gate = layers.Conv2D(8, 1, activation="sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(x))
    y = layers.DepthwiseConv2D(3)(layers.ZeroPadding2D()(x * gate)) * np.linspace(1, 2, 8) + x
    y = layers.Concatenate()([layers.UpSampling2D()(layers.MaxPooling2D()(y)), x])
    y = layers.GlobalAveragePooling2D()(layers.Conv2D(80, 1, activation="relu")(y))
    return keras.Model(image, layers.Dense(16)(y))


def samples():
    return ([x] for x in np.random.default_rng(0).random((8, 1, 16, 16, 3), np.float32))


OPTIMISED = {"optimizations": [tf.lite.Optimize.DEFAULT]}
CALIBRATED = OPTIMISED | {"representative_dataset": samples}
PRECISIONS = {
    "float32": ({}, 1e-5),
    "float16": (OPTIMISED | {"supported_types": [tf.float16]}, 1e-5),
    "offsets": ({"_experimental_use_buffer_offset": True}, 1e-5),
    "dynamic range": (OPTIMISED, 2e-2),
    # Trap 12: each kernel may round its own way, by a step, which is 1/255 of the range.
    "int8": (CALIBRATED, 2e-2),
    "16x8": (CALIBRATED | {"supported_ops": [Ops.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8]}, 2e-3),
}


@pytest.mark.parametrize("precision", PRECISIONS)
def test_an_image_network_has_no_inner_transposes(precision, tmp_path):
    settings, tolerance = PRECISIONS[precision]
    source, target = (
        lite(image_network(), tmp_path / "model.tflite", [None, 16, 16, 3], **settings),
        tmp_path / "m.onnx",
    )
    assert operators_of(convert(source, target)).count("Transpose") == 1
    for batch in (1, 3):
        x = weights(batch, 16, 16, 3, low=0, high=1)
        (expected,) = run_litert(source, [x])
        for model in (target, runtime_session(target)):
            np.testing.assert_allclose(run(model, [x])[0], expected, atol=tolerance * np.abs(expected).max())
    assert "Transpose" not in operators_of(convert(source, target, "--layout", "nchw"))
    checked(source, tmp_path)


@pytest.fixture(scope="module")
def full_integer(tmp_path_factory):
    types = {"inference_input_type": tf.int8, "inference_output_type": tf.int8}
    path = tmp_path_factory.mktemp("int8") / "model.tflite"
    return lite(image_network(), path, [1, 16, 16, 3], **CALIBRATED, **types)


def test_the_runtime_computes_every_layer_in_integers(full_integer, tmp_path):
    convert(full_integer, tmp_path / "model.onnx")
    operators = optimised_operators(tmp_path / "model.onnx")
    assert (operators.count("QLinearConv"), operators.count("QGemm")) == (4, 1)
    checked(full_integer, tmp_path)


def test_fp32_gives_a_plain_model_as_the_old_command_does(full_integer, tmp_path):
    model = convert(full_integer, tmp_path / "model.onnx", "--fp32")
    assert not any("uantize" in op for op in operators_of(model))
    checked(full_integer, tmp_path, "--fp32")
    netgraft("compat", "tf2onnx", "--tflite", full_integer, "--dequantize", "--output", tmp_path / "old.onnx")
    x = weights(1, 16, 16, 3, low=0, high=1)
    assert_same(run(tmp_path / "old.onnx", [x]), run(model, [x]))


def test_branches_inside_a_loop(tmp_path):
    matrix = weights(3, 3)

    def function(x, count):
        for step in tf.range(count):
            x = tf.tanh(x @ matrix) if step % 2 == 0 else x + 1
        return x

    source = lite(function, tmp_path / "model.tflite", [None, 3], tf.TensorSpec([], tf.int32))
    model = convert(source, tmp_path / "model.onnx")
    for batch, count in ((1, 0), (2, 1), (3, 5)):
        inputs = [
            weights(batch, 3) if x["shape"].size else np.int32(count)
            for x in interpreter_for(source).get_input_details()
        ]
        assert_same(run(model, inputs), run_litert(source, list(map(np.asarray, inputs))))


def test_flex_operators_and_tensor_lists(tmp_path):
    layer = keras.layers.GRU(4, return_sequences=True)
    layer.build(tf.TensorShape([None, None, 3]))

    def function(x):
        return tf.math.erf(layer(x))

    settings = {"supported_ops": [Ops.TFLITE_BUILTINS, Ops.SELECT_TF_OPS], "_experimental_lower_tensor_list_ops": False}
    source = lite(function, tmp_path / "model.tflite", [None, None, 3], **settings)
    assert {b"FlexErf", b"FlexTensorListStack"} <= {code.customCode for code in read_model(source).operatorCodes}
    model = convert(source, tmp_path / "model.onnx")
    for x in (weights(1, 1, 3), weights(2, 5, 3)):
        assert_same(run(model, [x]), [function(x).numpy()])


def test_a_fused_lstm_keeps_its_state(tmp_path):
    """Trap 7: it does so although the layer is stateless."""
    network = keras.Sequential([keras.Input([5, 3], 2), keras.layers.LSTM(4, return_sequences=True)])
    source = lite(network, tmp_path / "model.tflite", [2, 5, 3])
    model, interpreter = convert(source, tmp_path / "model.onnx"), interpreter_for(source)
    state = [np.zeros((2, 4), np.float32)] * 2
    for x in weights(3, 2, 5, 3):
        y, *state = run(model, [x, *state])
        assert_same([y], invoke(interpreter, [x]))
    frozen = convert(source, tmp_path / "model.onnx", "--freeze-state")
    assert "LSTM" in operators_of(frozen)
    assert_same(run(frozen, [x]), [network(x).numpy()])


def test_check_names_the_first_node_that_differs(tmp_path):
    source = lite(lambda x: tf.exp(tf.sin(x, name="wave")) + 1, tmp_path / "model.tflite", [2, 3])
    (tmp_path / "library.txt").write_text('<domain: "tflite", opset_import: ["": 18]>\nSIN (x) => (y) { y = Cos(x) }')
    found = checked(source, tmp_path, "--op-library", tmp_path / "library.txt", status=1)
    assert found["first_difference"]["node"] == "wave"


def test_what_netgraft_writes_loads_in_tensorflow_and_comes_back(tmp_path):
    network, x = image_network(), weights(2, 16, 16, 3)
    network.save(tmp_path / "model.h5")
    netgraft("convert", tmp_path / "model.h5", "-o", tmp_path / "model.tflite")
    assert_same(invoke(tf.lite.Interpreter(str(tmp_path / "model.tflite")), [x]), [network(x).numpy()])
    assert_same(run(convert(tmp_path / "model.tflite", tmp_path / "model.onnx"), [x]), [network(x).numpy()])


def round_trip(source, folder, *flags):
    convert(source, folder / "model.onnx", *flags)
    netgraft("convert", folder / "model.onnx", "-o", folder / "back.tflite")
    return folder / "back.tflite"


def test_a_round_trip_keeps_16_bit_activations(tmp_path):
    types = {"inference_input_type": tf.int16, "inference_output_type": tf.int16}
    source = lite(image_network(), tmp_path / "model.tflite", [1, 16, 16, 3], **PRECISIONS["16x8"][0], **types)
    path, x = round_trip(source, tmp_path), ints(1, 16, 16, 3, low=0, high=32767, dtype=np.int16).value
    assert float_tensors(path) == []
    np.testing.assert_allclose(run_litert(path, [x])[0], run_litert(source, [x])[0], atol=1)


@pytest.mark.parametrize("steps", [5, 20])
def test_a_round_trip_keeps_an_lstm_in_integers(steps, tmp_path):
    keras.utils.set_random_seed(0)
    network = keras.Sequential([keras.Input([steps, 3], 2), keras.layers.LSTM(8, return_sequences=True)])
    data = np.random.default_rng(0).uniform(-3, 3, (8, 1, 2, steps, 3)).astype(np.float32)
    settings = {"inference_input_type": tf.int8, "inference_output_type": tf.int8}
    settings["representative_dataset"] = lambda: map(list, data)
    source = lite(network, tmp_path / "model.tflite", [2, steps, 3], **OPTIMISED, **settings)
    path, x = round_trip(source, tmp_path, "--freeze-state"), ints(2, steps, 3, low=-128, high=127, dtype=np.int8).value
    assert float_tensors(path) == []
    for results in (run(tmp_path / "model.onnx", [x]), run_litert(path, [x])):
        np.testing.assert_allclose(results[0].astype(int), run_litert(source, [x])[0], atol=1)


def test_a_round_trip_stays_full_integer(full_integer, tmp_path):
    path = round_trip(full_integer, tmp_path)
    assert {tensor.type for tensor in read_model(path).subgraphs[0].tensors} == {
        schema.TensorType.INT8,
        schema.TensorType.INT32,
    }
    x = ints(1, 16, 16, 3, low=-128, high=127, dtype=np.int8).value
    np.testing.assert_allclose(run_litert(path, [x])[0], run_litert(full_integer, [x])[0], atol=1)
