"""The arguments of a layer's call: dicts of inputs, masks that follow a tensor, and `training`."""

import json

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from harness.keras_cases import check_model, randomised, saved
from harness.program import operators_of, refusal

both_releases = pytest.mark.parametrize("k", [tf_keras, keras], ids=["keras2", "keras3"])
A, B = np.random.default_rng(0).uniform(-2, 2, (2, 4, 3)).astype("float32")
TOKENS = np.int32([[4, 1, 0, 0], [0, 2, 3, 0]])


def difference(k, as_dict=False, shape=(3,)):
    """Its inputs are not in the order of their names."""
    z, a = k.Input(shape, name="z.1"), k.Input(shape, name="a")
    y = k.layers.Subtract()([z, k.layers.Dense(3)(a)])
    return k.Model({"z.1": z, "a": a} if as_dict else [z, a], y)


@both_releases
def test_a_dict_meets_a_nested_model_s_inputs_by_name(k, tmp_path):
    p, q = k.Input((3,)), k.Input((3,))
    given = {"z.1": p, "a": q}
    outputs = [difference(k)(given), difference(k, as_dict=True)(given), difference(k)(inputs=given)]
    outputs.append(difference(k)({**given, "b": k.layers.ReLU()(q)}))
    check_model(randomised(k.Model([p, q], outputs)), tmp_path, [A, B], forms=["keras"])


def test_a_dict_passes_through_a_sequential_model(tmp_path):
    x = keras.Input((3,))
    fork = keras.Model(x, {"z.1": keras.layers.ReLU()(x), "a": keras.layers.Dense(3)(x)})
    check_model(
        randomised(keras.Sequential([keras.Input((3,)), fork, difference(keras)])), tmp_path, [A], forms=["keras"]
    )


def test_a_dict_passes_through_time_distributed(tmp_path):
    p, q = tf_keras.Input((4, 3)), tf_keras.Input((4, 3))
    y = tf_keras.layers.TimeDistributed(difference(tf_keras, as_dict=True))({"z.1": p, "a": q})
    check_model(randomised(tf_keras.Model([p, q], y)), tmp_path, [A[None], B[None]], forms=["h5"])


@both_releases
def test_masks_in_a_dict(k, tmp_path):
    z, a = k.Input((4, 3), name="z"), k.Input((4, 3), name="a")
    inner = k.Model([z, a], [k.layers.GlobalAveragePooling1D()(x) for x in (z, a)])
    p, q = k.Input((4,), dtype="int32"), k.Input((4,), dtype="int32")
    y = inner({"z": k.layers.Embedding(5, 3, mask_zero=True)(p), "a": k.layers.Embedding(5, 3)(q)})
    check_model(randomised(k.Model([p, q], y)), tmp_path, [TOKENS, TOKENS[::-1]], forms=["keras"])


def test_a_list_may_be_passed_by_keyword(tmp_path):
    p, q = keras.Input((3,)), keras.Input((3,))
    check_model(keras.Model([p, q], keras.layers.Subtract()(inputs=[p, q])), tmp_path, [A, B])


def test_a_first_layer_may_keep_its_input_shape(tmp_path):
    with pytest.warns(UserWarning, match="input_shape"):
        model = keras.Sequential([keras.layers.ELU(input_shape=(None, 3))])
    check_model(model, tmp_path, [A[None]], forms=["keras"])


@both_releases
def test_a_mask_stays_with_a_tensor_that_is_returned_as_it_is(k, tmp_path):
    tokens = k.Input((4,), dtype="int32")
    x = k.layers.Embedding(5, 3, mask_zero=True)(tokens)
    if k is keras:
        ops = keras.ops
        passed = [ops.cast(x, "float32"), ops.convert_to_tensor(x), ops.swapaxes(x, 1, 1)]
        passed += [
            ops.moveaxis(x, 2, 2),
            ops.swapaxes(ops.swapaxes(x, 1, 2), 1, 2),
            ops.cast(ops.cast(x, "float64"), "float32"),
        ]
    else:
        passed = [tf.cast(x, "float32"), tf.add_n([x]), tf.add_n([x, x]), tf.cast(tf.cast(x, "float64"), "float32")]
        passed.append(k.layers.RandomFlip()(x))
    for dtype in ("float32", "float64"):
        passed.append(k.Sequential([k.Input((4, 3), dtype=dtype), k.layers.Dense(3)])(x))
    model = k.Model(tokens, [k.layers.GlobalAveragePooling1D()(y) for y in passed])
    check_model(randomised(model), tmp_path, [TOKENS], forms=["keras"])


def test_a_mask_that_a_cast_loses_costs_no_scan(tmp_path):
    tokens = keras.Input((4,), dtype="int32")
    x = keras.ops.cast(keras.layers.Embedding(5, 3, mask_zero=True)(tokens), "float64")
    model = randomised(keras.Model(tokens, keras.layers.GRU(2)(x)))
    assert "GRU" in operators_of(check_model(model, tmp_path, [TOKENS], forms=["keras"]))


def test_training_reaches_the_layers_of_nested_models(tmp_path):
    layers = tf_keras.layers
    x, inner = tf_keras.Input((2, 3)), tf_keras.Input((2, 3))
    overridden = tf_keras.Model(inner, layers.Dropout(0.5)(layers.BatchNormalization()(inner), training=0))
    outputs = [
        layers.BatchNormalization()(x, training=1),
        layers.BatchNormalization(axis=1)(x, training=True),
        layers.BatchNormalization(axis=[1, 2], center=False)(x, training=True),
        layers.BatchNormalization(trainable=False)(x, training=True),
        layers.TimeDistributed(layers.BatchNormalization())(x, training=True),
        tf_keras.Sequential([layers.Dense(2), layers.BatchNormalization(), layers.GRU(2)])(x, training=True),
        overridden(x, training=True),
    ]
    check_model(randomised(tf_keras.Model(x, outputs)), tmp_path, [np.stack([A, B], 1)])


def test_training_is_refused_where_it_gives_no_one_result(tmp_path):
    layers = tf_keras.layers
    x, flag = tf_keras.Input((4, 3)), tf_keras.Input((), batch_size=1, dtype="bool")
    shared = layers.BatchNormalization()
    for y in [
        layers.Dropout(0.5)(x, training=1),
        tf_keras.Sequential([layers.GaussianNoise(1)])(x, training=1.0),
        layers.Bidirectional(layers.LSTM(2, dropout=0.1))(x, training=True),
        layers.BatchNormalization()(x, training=flag[0]),
        layers.BatchNormalization()(layers.Masking()(x), training=True),
        shared(shared(x, training=True)),
    ]:
        assert "training" in refusal(saved(tf_keras.Model([x, flag], y), tmp_path / "m.h5"), tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("make", "argument"),
    [
        (lambda layers: layers.Dropout(0.5), "always"),
        (lambda layers: layers.Dense(2), "units"),
        (lambda layers: layers.Dense(2), "mask"),
        (lambda layers: layers.TimeDistributed(layers.Dense(2)), "reverse"),
        (lambda layers: tf_keras.Sequential([layers.Dense(2)]), "scale"),
    ],
)
def test_an_argument_that_nothing_reads_is_refused(make, argument, tmp_path):
    x = tf_keras.Input((4, 3))
    source = saved(tf_keras.Model(x, make(tf_keras.layers)(x)), tmp_path / "m.h5")
    with h5py.File(source, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][1]["inbound_nodes"][0][0][3][argument] = 2
        file.attrs["model_config"] = json.dumps(config)
    assert f"the argument '{argument}'" in refusal(source, tmp_path / "m.onnx")


@both_releases
def test_a_mask_of_none(k, tmp_path):
    x = k.Input((4,), dtype="int32")
    embedded = k.layers.Embedding(5, 3, mask_zero=True)(x)
    outputs = [layer(embedded, mask=None) for layer in (k.layers.LSTM(2), k.layers.GlobalAveragePooling1D())]
    check_model(randomised(k.Model(x, [*outputs, k.layers.GRU(2)(embedded)])), tmp_path, [TOKENS], forms=["keras"])


def test_a_mean_of_integers_is_a_float(tmp_path):
    x = keras.Input((4, 1), dtype="int32")
    check_model(
        keras.Model(x, keras.layers.GlobalAveragePooling1D()(x)), tmp_path, [TOKENS[..., None]], forms=["keras"]
    )


@pytest.mark.parametrize(
    ("k", "kind", "argument"),
    [(keras, "Activation", "linear"), (keras, "Rescaling", 0.5), (tf_keras, "Rescaling", 0.5)],
)
def test_a_layer_that_would_round_to_its_dtype_is_refused(k, kind, argument, tmp_path):
    x = k.Input((3,))
    source = saved(k.Model(x, getattr(k.layers, kind)(argument, dtype="int32")(x)), tmp_path / "m.keras")
    assert "compute in integers" in refusal(source, tmp_path / "m.onnx")
